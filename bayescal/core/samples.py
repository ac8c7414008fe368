"""From the rows that a user gives to one observation for each physical sample."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core import response as responses
from bayescal.core.censoring import Censoring, as_reported
from bayescal.core.covariates import Covariates
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.references import numbers_per_row, referenced_rows
from bayescal.core.repeats import blank, combine, first_rows, means_by
from bayescal.core.spectra import (
    SAMPLE,
    WAVELENGTH,
    Axis,
    Floats,
    Ints,
    listing,
    per_row,
)

MIN_SAMPLES = 5
# With more sets than this share of the rows, the single rows show the laboratory's error anyway.
_MOSTLY_DISTINCT = 0.8
_LEAST_WITHIN = 1e-3
#: A group is too large to leave out if the others hold less than this share and this many samples.
_LEAST_SHARE_LEFT, _LEAST_LEFT = 0.25, 100
_TINY_SHARE = 0.1


@stored(
    "samples",
    "spectra references axis ids target target_units response group_labels reference_sd",
    "noise_scale scans scan_rows notes covariates censoring related left_out",
)
@dataclass(frozen=True, eq=False)
class Samples:
    """A checked calibration set, with one row for each physical sample."""

    #: As measured, with the scans of one sample averaged.
    spectra: Floats
    references: Floats
    axis: Axis
    ids: np.ndarray
    target: str = "y"
    target_units: str | None = None
    response: str = "identity"
    group_labels: np.ndarray | None = None
    #: The laboratory's standard deviation, in the units of the references.
    reference_sd: Floats | None = None
    #: Each sample's noise variance relative to a typical one's, for a GP that knows it.
    noise_scale: Floats | None = None
    #: The single scans of those samples that have several, and each scan's row above.
    scans: Floats | None = None
    scan_rows: Ints | None = None
    #: What was left out or merged, in sentences.
    notes: tuple[str, ...] = ()
    #: By name, a float or a text label for each sample.
    covariates: Covariates = field(default_factory=dict)
    #: None if every reference is exact. Where it is not zero, ``references`` holds the limit.
    censoring: Censoring | None = None
    #: Equal for samples that may not be independent. None if there are none such.
    related: Ints | None = None
    #: The ids of all the rows that did not count, by the reason, such as "with no reference".
    left_out: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.references)

    @property
    def y(self) -> Floats:
        """The references on the scale that the model works on."""
        return responses.forward(self.response, self.references)

    @property
    def groups(self) -> Ints | None:
        return None if self.group_labels is None else combine(self.group_labels)

    @property
    def units(self) -> Ints | None:
        """Codes 0, 1, ... of the blocks that every cross-validation leaves out whole.

        They are the groups if there are any, or else the related samples. None means that each
        sample is left out alone. The :attr:`dominant` group counts as if it had no group.
        """
        related = np.arange(len(self)) if self.related is None else combine(self.related)
        if (groups := self.groups) is not None:
            return combine(groups, np.where(self.dominant, related, -1))
        return related if 1 < related.max() + 1 < len(self) else None

    @property
    def n_independent(self) -> int:
        """How many samples there are, if related ones count as one."""
        return len(self) if self.related is None else len(np.unique(self.related))

    @property
    def dominant(self) -> np.ndarray:
        """Which samples are of a group so large that the others alone make no calibration."""
        if (groups := self.groups) is None:
            return np.zeros(len(self), dtype=bool)
        left = len(self) - np.bincount(groups)[groups]
        return left < min(_LEAST_SHARE_LEFT * len(self), _LEAST_LEFT)

    @property
    def in_tiny_group(self) -> np.ndarray:
        """Which samples are of groups too small beside the others to have a say in tuning."""
        if (groups := self.groups) is None:
            return np.zeros(len(self), dtype=bool)
        sizes = np.bincount(groups)[groups]
        tiny = (sizes < _TINY_SHARE * len(self)) & (4 * sizes < np.median(sizes))
        # Many small groups together are the data.
        return tiny & (tiny.mean() < 2 * _TINY_SHARE)

    @property
    def inputs(self) -> Inputs:
        """The spectra as measured, with their covariates and groups."""
        return Inputs(self.spectra, self.covariates, self.group_labels)

    @property
    def reference_variance(self) -> Floats | None:
        """The laboratory's variance on the scale of ``y``, to first order."""
        if self.reference_sd is None:
            return None
        level = np.maximum(self.references, self.reference_sd + 1e-300)
        return (self.reference_sd * responses.slope(self.response, level)) ** 2

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in (self.spectra, self.references, self.axis.positions):
            digest.update(np.ascontiguousarray(array, dtype="<f8").data)
        if self.censoring is not None:
            digest.update(self.censoring.astype("i1").tobytes())
        for name, column in self.covariates.items():
            digest.update(repr((name, column.tolist())).encode())
        return digest.hexdigest()

    def subset(self, rows: Ints) -> Self:
        """The samples at the distinct positions ``rows``."""
        changes: dict[str, Any] = {
            name: getattr(self, name)[rows]
            for name in (
                "spectra",
                "references",
                "ids",
                "group_labels",
                "reference_sd",
                "noise_scale",
                "related",
            )
            if getattr(self, name) is not None
        }
        changes["covariates"] = {name: column[rows] for name, column in self.covariates.items()}
        if self.censoring is not None:
            changes["censoring"] = self.censoring[rows] if self.censoring[rows].any() else None
        if self.scans is not None and self.scan_rows is not None:
            position = pd.Index(rows).get_indexer(self.scan_rows)
            kept = position >= 0
            changes["scans"] = self.scans[kept] if kept.any() else None
            changes["scan_rows"] = position[kept] if kept.any() else None
        return replace(self, **changes)

    def without_idle_groups(self) -> Self:
        """Groups that each have one reference are only left out whole, and get no offsets.

        Offsets would explain such references exactly, and leave nothing to the spectra.
        """
        if (groups := self.groups) is None:
            return self
        within = self.y - (np.bincount(groups, self.y) / np.bincount(groups))[groups]
        if within.std() > _LEAST_WITHIN * self.y.std():
            return self
        return replace(self, group_labels=None, related=groups)

    def shared_references(self, most: int) -> tuple[Self, Ints] | None:
        """If many related rows share a reference, as one sample at several temperatures does.

        Gives one row of at most ``most`` such sets, and for every row the size of its set.
        """
        if self.related is None:
            return None
        keys = np.column_stack([self.related, self.y])
        _, first, sets, sizes = np.unique(keys, True, True, True, axis=0)
        if not MIN_SAMPLES <= len(first) <= _MOSTLY_DISTINCT * len(self):
            return None
        some = self.subset(np.sort(first)[:: -(-len(first) // most)])
        varying = {name: column for name, column in some.covariates.items() if len(set(column)) > 1}
        return replace(some, covariates=varying), sizes[sets]

    def require_exact(self, model: str) -> None:
        """Refuse censored references, for a model that has no likelihood for them."""
        if self.censoring is not None:
            rows = np.flatnonzero(self.censoring)
            reported = as_reported(self.references, self.censoring)
            raise ValueError(
                f"{model} cannot use censored references, and {len(rows)} are only limits: "
                f"{listing([f'{self.ids[row]} ({reported[row]})' for row in rows])}. "
                "Use GPR or AutoGPR, which take them as they are."
            )

    def one_scan_each(self) -> tuple[Ints, Ints]:
        """The samples that have several scans, and the position in ``scans`` of one for each.

        It is a random one, since the first scans may all be from one instrument or cup.
        """
        assert self.scan_rows is not None
        order = np.random.default_rng(0).permutation(len(self.scan_rows))
        repeated, first = np.unique(self.scan_rows[order], return_index=True)
        return repeated, order[first]

    def single_scans(self) -> Inputs:
        """One scan of each sample, as new spectra will be: that of :meth:`one_scan_each`."""
        spectra = self.spectra
        if self.scans is not None:
            spectra, (repeated, chosen) = spectra.copy(), self.one_scan_each()
            spectra[repeated] = self.scans[chosen]
        return Inputs(spectra, self.covariates)

    def labelled_spectra(self) -> xr.DataArray:
        coords = {SAMPLE: self.ids, WAVELENGTH: self.axis.coordinate()}
        attrs = {"quantity": self.axis.quantity} if self.axis.quantity else {}
        return xr.DataArray(self.spectra, coords, (SAMPLE, WAVELENGTH), "spectra", attrs)


def collect_samples(
    X: Any,
    y: Any,
    replicates: Any = None,
    groups: Any = None,
    reference_sd: Any = None,
    response: str = "identity",
    covariates: Sequence[str] | Mapping[str, Any] | None = None,
    censored: bool = False,
) -> Samples:
    """Check the arguments of ``fit``, drop rows that add nothing, and merge replicate scans."""
    response = "identity" if response == "auto" else response  # the model may then change it
    found = referenced_rows(X, y, replicates, covariates, censored)
    _require_distinct(found.axis)
    labels, rows, notes = found.labels, found.rows, found.notes
    sample, related = found.kinship.sample, found.kinship.related
    ids, first = labels[SAMPLE].values[rows], first_rows(sample)
    responses.require_valid(response, found.references, ids)
    if len(first) < MIN_SAMPLES:
        raise ValueError(
            f"Too few samples: {len(first)} sample(s) with a reference, out of "
            f"{labels.sizes[SAMPLE]} row(s). A calibration needs at least {MIN_SAMPLES}, and a "
            "useful one some dozens."
        )
    references = means_by(sample, found.references)
    if np.ptp(references) <= 1e-13 * np.abs(references).max():
        raise ValueError(
            f"The references are constant: every sample has {references[0]:g}. "
            "Calibration needs values that differ. Check that this is the right column."
        )
    repeated = np.bincount(sample)[sample] > 1
    samples = Samples(
        means_by(sample, found.spectra),
        references,
        found.axis,
        ids[first],
        target=found.target,
        target_units=found.target_units,
        response=response,
        group_labels=_group_labels(groups, labels, rows, sample, notes),
        reference_sd=_laboratory_sd(reference_sd, labels, rows[first]),
        scans=found.spectra[repeated] if repeated.any() else None,
        scan_rows=sample[repeated] if repeated.any() else None,
        covariates={name: column[first] for name, column in found.covariates.items()},
        censoring=None if found.censoring is None else found.censoring[first],
        left_out=found.left_out,
        related=related[first] if related.max() < sample.max() else None,
    )
    if samples.group_labels is not None and (dominant := samples.dominant).any():
        notes.append(
            f"Group {str(samples.group_labels[dominant][0])!r} holds {dominant.sum()} of the "
            f"{len(samples)} samples, so cross-validation leaves it out in parts and not whole. "
            "The error for a new group may be larger than the cross-validated one."
        )
    return replace(samples, notes=tuple(notes))


def _require_distinct(axis: Axis) -> None:
    ascending = np.sort(axis.positions)
    repeated = ascending[1:][~(np.diff(ascending) > 0)]
    if repeated.size:
        raise ValueError(
            f"The axis repeats or lacks wavelengths: {listing(repeated.tolist())}. "
            "Give each channel its own."
        )


def _group_labels(
    groups: Any, labels: xr.Dataset, rows: Ints, sample: Ints, notes: list[str]
) -> np.ndarray | None:
    if groups is None:
        return None
    marks = per_row(groups, labels, "groups")[rows]
    if (empty := blank(marks)).any():
        raise ValueError(
            f"groups is empty for sample(s) {listing(labels[SAMPLE].values[rows][empty])}. "
            "Give every sample a group."
        )
    chosen = marks[first_rows(sample)]
    straddles = (chosen[sample] != marks).any()
    if straddles:
        notes.append("A sample scanned in several groups counts in the group of its first scan.")
    if len(pd.unique(chosen)) < 2:
        raise ValueError(
            f"Every sample is in group {str(chosen[0])!r}"
            + (", where its first scan is" if straddles else "")
            + ", so no group can be left out. Give at least two groups, or none."
        )
    return chosen


def _laboratory_sd(reference_sd: Any, labels: xr.Dataset, rows: Ints) -> Floats | None:
    if reference_sd is None:
        return None
    if np.ndim(reference_sd) == 0 and not isinstance(reference_sd, str):
        reference_sd = np.full(labels.sizes[SAMPLE], float(reference_sd))
    sd = numbers_per_row(reference_sd, labels, "reference_sd")[0][rows]
    if (bad := ~(sd >= 0)).any():
        raise ValueError(
            f"reference_sd is {sd[bad][0]:g} for sample "
            f"{str(labels[SAMPLE].values[rows][bad][0])!r}. Give a value of zero or more."
        )
    return sd
