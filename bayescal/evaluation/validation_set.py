"""Spectra with references, checked for scoring: which rows count, and which are one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from bayescal.core.censoring import Censoring, as_reported
from bayescal.core.covariates import as_labels
from bayescal.core.kinship import find_kinship, typed_ids
from bayescal.core.references import referenced_rows
from bayescal.core.repeats import combine, first_copies, first_rows, join, means_by
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Floats, Ints, channel_dim

_SEARCH_CHANNELS = 8


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """The rows of ``X`` that have a reference. Each scan keeps its own row."""

    #: The spectra as they were given, and the rows of them that count.
    source: Any
    rows: Ints
    #: The ids and columns of all the rows of ``source``.
    labels: xr.Dataset
    references: Floats
    #: A code 0, 1, ... for each row, shared by the scans of one physical sample.
    sample: Ints
    target: str
    units: str | None
    notes: tuple[str, ...]
    #: The same kind of code, shared by all rows that may not be independent.
    related: Ints
    #: None if every reference is exact. Where it is not zero, ``references`` holds the limit.
    censoring: Censoring | None = None
    #: False if the user has said that every row is a sample of its own.
    seek_scans: bool = True

    @property
    def reported(self) -> np.ndarray:
        """The references as ``fit`` takes them, with text such as ``"<0.1"`` for limits."""
        return as_reported(self.references, self.censoring)

    @property
    def ids(self) -> np.ndarray:
        return self.labels[SAMPLE].values[self.rows]

    @property
    def n_samples(self) -> int:
        return int(self.sample.max(initial=-1)) + 1

    @property
    def spectra(self) -> Any:
        """The spectra of the rows that count, with their labels."""
        if isinstance(self.source, xr.DataArray):
            return self.source[self.rows]
        if isinstance(self.source, pd.DataFrame):
            return self.source.iloc[self.rows]
        return np.asarray(self.source)[self.rows]

    def subset(self, chosen: np.ndarray) -> Self:
        censoring = None if self.censoring is None else self.censoring[chosen]
        return replace(
            self,
            rows=self.rows[chosen],
            references=self.references[chosen],
            sample=combine(self.sample[chosen]),
            related=combine(self.related[chosen]),
            censoring=censoring if censoring is not None and censoring.any() else None,
        )


def collect_validation(
    X: Any,
    y: Any,
    replicates: Any = None,
    covariates: Sequence[str] | Mapping[str, Any] | None = None,
    censored: bool = False,
) -> ValidationSet:
    """Check spectra and references, leave out rows with no reference, and find replicate scans.

    References such as ``"<0.1"`` are refused, unless ``censored`` says that they will be scored.
    """
    if isinstance(X, xr.DataArray):
        X = X.expand_dims(SAMPLE) if X.ndim == 1 else X.transpose(..., channel_dim(X))
    found = referenced_rows(X, y, replicates, covariates, censored)
    if not len(found.rows):
        raise ValueError(
            f"None of the {found.labels.sizes[SAMPLE]} spectra has a reference. Check the column."
        )
    return ValidationSet(
        X,
        found.rows,
        found.labels,
        found.references,
        # Nothing is averaged here, so one spectrum is one sample whatever its references.
        join(found.kinship.sample, combine(first_copies(found.spectra))),
        found.target,
        found.target_units,
        tuple(found.notes),
        found.kinship.related,
        found.censoring,
        seek_scans=replicates is not False,
    )


def seen_in_calibration(model: Any, validation: ValidationSet) -> np.ndarray:
    """Which rows are of a sample that ``model`` was calibrated on. An exported one cannot say."""
    return calibration_rows(model, validation) >= 0


def calibration_rows(model: Any, validation: ValidationSet) -> Ints:
    """For each row, the position of its sample in ``model.samples_``, or -1 if it is new.

    A row is of such a sample if it has one of its spectra, or if ``fit`` would make them one.
    """
    spectra = model.spectra_of(validation.spectra)
    found = np.full(len(spectra), -1)
    if not model.holds_samples:
        return found
    samples: Samples = model.samples_
    if validation.seek_scans:
        found = _by_the_rule(samples, validation, spectra)[validation.sample]
    for known, owner in (
        (samples.scans, samples.scan_rows),
        (samples.spectra, np.r_[: len(samples)]),
    ):
        if known is not None and owner is not None:
            match = matching_rows(spectra, known)
            found = np.where(match < 0, found, owner[match])
    of_sample = np.full(validation.n_samples, -1)
    np.maximum.at(of_sample, validation.sample, found)
    return np.where(found < 0, of_sample[validation.sample], found)


def _by_the_rule(samples: Samples, validation: ValidationSet, spectra: Floats) -> Ints:
    """The same for each sample of ``validation``, from both sets as one table."""
    first, ids = first_rows(validation.sample), typed_ids(validation.labels)
    if ids is not None:
        new = np.where(pd.isna(ids), "", as_labels(ids))[validation.rows[first]]
        # A repeated id carries a suffix in sample_id, which the id as typed does not have.
        own = pd.Index(as_labels(samples.ids))
        ids = np.concatenate(
            [own.where(own.isin(new), own.str.replace(r"#\d+$", "", regex=True)), new]
        )
    sides = np.zeros(len(samples) + len(first), dtype=np.int8)
    if samples.censoring is not None:
        sides[: len(samples)] = samples.censoring
    if validation.censoring is not None:
        sides[len(samples) :] = validation.censoring[first]
    both = find_kinship(
        np.vstack([samples.spectra, means_by(validation.sample, spectra)]),
        ids,
        np.concatenate([samples.references, means_by(validation.sample, validation.references)]),
        censoring=sides,
    ).sample
    heads = first_rows(both)[both[len(samples) :]]
    return np.where(heads < len(samples), heads, -1)


def same_spectra(spectra: Floats, known: Floats) -> np.ndarray:
    """Which rows of ``spectra`` are in ``known``, but for the rounding of an exported file."""
    return matching_rows(spectra, known) >= 0


def matching_rows(spectra: Floats, known: Floats) -> Ints:
    """Where in ``known`` each of the :func:`same_spectra` is, and -1 for the others."""
    step = max(1, known.shape[1] // _SEARCH_CHANNELS)
    few = known[:, ::step]
    tolerance = min(1e-5 * np.abs(few).max(), 1e-3 * few.std(axis=0).max())
    candidates = KDTree(few).query_ball_point(spectra[:, ::step], tolerance, p=np.inf)
    return np.array(
        [
            next((other for other in others if np.abs(known[other] - row).max() <= tolerance), -1)
            for row, others in zip(spectra, candidates, strict=True)
        ],
        dtype=np.intp,
    )
