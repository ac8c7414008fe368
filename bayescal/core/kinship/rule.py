"""Put the evidence of marks, ids, references and spectra together."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.censoring import parse_censored
from bayescal.core.kinship.ids import id_links
from bayescal.core.kinship.neighbours import views
from bayescal.core.kinship.scans import FEW_LEVELS, scan_links
from bayescal.core.kinship.series import series_links
from bayescal.core.kinship.table import NO_LINKS, Links, Table, successive
from bayescal.core.kinship.ties import tie_links
from bayescal.core.repeats import by_label, combine, connected, first_copies, first_rows, join
from bayescal.core.spectra import SAMPLE, Floats, Ints, counted, listing, per_row

#: Related rows that make up more than this share of a table are cut into stretches.
_LARGEST = 1 / 3
_STRETCHES = 4
_SERIES = "a series of similar spectra"


@dataclass(frozen=True, eq=False)
class Kinship:
    """Codes 0, 1, ... for each row, in order of appearance. Rows of one sample are related."""

    #: Equal for scans of one sample.
    sample: Ints
    #: Equal for rows that may not be independent.
    related: Ints
    #: The evidence for each, in a few words.
    why_sample: tuple[str, ...] = ()
    why_related: tuple[str, ...] = ()

    @property
    def is_series(self) -> bool:
        """Whether related rows include stretches of a series, whose ends are arbitrary."""
        return _SERIES in self.why_related

    def notes(self, ids: np.ndarray) -> list[str]:
        """What was decided, in sentences."""
        notes, first = [], first_rows(self.sample)
        scans = np.bincount(self.sample)
        if (repeated := scans > 1).any():
            notes.append(
                f"Treated {scans[repeated].sum()} scans as replicates of "
                f"{counted(repeated.sum(), 'sample')} "
                f"({'; '.join(self.why_sample)}): {listing(ids[first[repeated]])}."
            )
        members = np.bincount(self.related[first])
        if (joined := members > 1).any():
            notes.append(
                f"{members[joined].sum()} samples may not be independent "
                f"({'; '.join(self.why_related)}), so they are kept together with their "
                f"relatives when errors are estimated: "
                f"{listing(ids[first[joined[self.related[first]]]])}."
            )
        return notes


def find_kinship(
    spectra: Floats,
    ids: np.ndarray | None = None,
    references: Floats | None = None,
    *,
    marks: Any = None,
    censoring: np.ndarray | None = None,
    apart: Iterable[np.ndarray] = (),
) -> Kinship:
    """Which rows of finite spectra are one sample, and which are related.

    ``ids`` are as typed, and ``references`` are finite. ``marks`` say outright which rows are one
    sample, and ``marks=False`` that all are independent. Rows that differ in a column of ``apart``
    are at most related.
    """
    n = len(spectra)
    alone = np.arange(n)
    if marks is False or n < 2:
        return Kinship(alone, alone)
    censored = np.zeros(n, dtype=bool) if censoring is None else censoring != 0
    table = Table(views(spectra), references, censored)
    original = first_copies(spectra)
    copies = np.array([original, alone])[:, original != alone]
    # In a few channels, different samples can read exactly alike.
    agree = (table.gaps(copies) < 1) & bool(table.views)
    found = {"the same spectrum": Links(copies[:, agree], copies if table.views else NO_LINKS)}
    sample = alone
    why_sample: tuple[str, ...] = ()
    if marks is not None:
        sample, why_sample = by_label(marks), ("as marked",)
    elif ids is not None:
        found = {"the same id": id_links(table, by_label(ids)), **found}

    def settle(evidence: dict[str, Links]) -> Ints:
        """Join what is sure, unless marks have settled it, and give one row for each sample."""
        nonlocal sample, why_sample
        found.update(evidence)
        if marks is None:
            sample, why = _linked(sample, {why: links.sure for why, links in evidence.items()})
            why_sample += why
        return first_rows(sample)

    # Each kind of evidence is sought among the samples that the kinds before it have left.
    first = settle(dict(found))
    if marks is None and ids is not None and len(first) > 1.1 * (by_label(ids).max() + 1):
        first = alone  # the ids have found only some scans, and those show what the rest are like
    scans = scan_links(table.subset(first)).among(first)
    first = settle({"nearly the same spectrum": scans})
    samples = table.subset(first)
    steps, order = series_links(samples.views, len(first))
    place = np.argsort(order, kind="stable")[sample]
    found[_SERIES] = Links(NO_LINKS, first[steps])
    settle({"the same reference and a similar spectrum": tie_links(samples).among(first)})

    every = {why: np.hstack([links.sure, links.doubtful]) for why, links in found.items()}
    related, why_related = _linked(sample, every)
    if len(why_related) > 1:
        twins = connected(np.hstack([copies, scans.doubtful]), n)
        place = place[first_rows(twins)[twins]]
    related = _in_stretches(related, sample, place)

    limits = [] if censoring is None else [censoring, np.where(censored, table.value, 0)]
    keys = [*limits, *apart]
    parted = combine(sample, *keys) if keys else sample
    why_parted = ("one sample under other conditions",) * bool(parted.max() > sample.max())
    return Kinship(parted, related, why_sample, (*why_related, *why_parted))


def _linked(codes: Ints, evidence: dict[str, Ints]) -> tuple[Ints, tuple[str, ...]]:
    """The codes after each kind of link, and the kinds that joined anything."""
    reasons = []
    for reason, links in evidence.items():
        if (codes[links[0]] != codes[links[1]]).any():
            codes = connected(codes[links], int(codes.max()) + 1)[codes]
            reasons.append(reason)
    return codes, tuple(reasons)


def _in_stretches(related: Ints, sample: Ints, place: Ints) -> Ints:
    """Cut what is too large to leave out, in the order of each row's ``place``."""
    if related.max() == sample.max():
        return related
    first = first_rows(sample)
    of_sample, order = related[first], np.argsort(place[first], kind="stable")
    stretch = np.zeros(len(order), dtype=np.intp)
    for code in np.flatnonzero(np.bincount(of_sample) > max(_LARGEST * len(order), 2)):
        members = order[of_sample[order] == code]
        pieces = max(2, round(_STRETCHES * len(members) / len(order)))
        stretch[members] = np.arange(len(members)) * pieces // len(members)
    return combine(related, stretch[sample])


def typed_ids(labels: xr.Dataset) -> np.ndarray | None:
    return labels["id"].values if "id" in labels.coords else None


def marks_of(replicates: Any, labels: xr.Dataset, rows: Any = slice(None)) -> Any:
    """The ``replicates`` argument as :func:`find_kinship` takes it."""
    if replicates is None or replicates is False:
        return replicates
    return per_row(replicates, labels, "replicates")[rows]


def kinship_by_columns(spectra: Floats, labels: xr.Dataset, replicates: Any = None) -> Kinship:
    """The rule where no target is named. Each column that may be one is tried as the references.

    ``labels`` come from :func:`~bayescal.core.spectra.row_labels`. A spectrum may hold NaN.
    """
    ids, marks = typed_ids(labels), marks_of(replicates, labels)
    usable = np.isfinite(spectra.sum(axis=1))
    n = len(spectra)
    samples, relations, found = [np.arange(n)], [np.arange(n)], []

    def apply(rows: Ints, references: Floats | None, sides: np.ndarray | None) -> None:
        own = find_kinship(
            spectra if len(rows) == n else spectra[rows],
            None if ids is None else ids[rows],
            references,
            marks=marks if marks is None or marks is False else marks[rows],
            censoring=sides,
        )
        found.append(own)
        for codings, codes in ((samples, own.sample), (relations, own.related)):
            codings.append(connected(rows[successive(codes)], n))

    columns = [] if marks is False else _measurements(labels)
    known = [usable & np.isfinite(values) for values, _ in columns]
    for rows, (values, sides) in zip(map(np.flatnonzero, known), columns, strict=True):
        apply(rows, values[rows], sides[rows])
    unknown = usable & ~np.any([np.zeros(n, dtype=bool), *known], axis=0)
    if unknown.any():
        apply(np.flatnonzero(usable), None, None)
        # Where there are references, they have had the last word.
        pairs = successive(samples.pop())
        samples.append(connected(pairs[:, unknown[pairs].any(axis=0)], n))
    if marks is not None and marks is not False:
        samples.append(by_label(marks))
    sample = join(*samples)
    return Kinship(
        sample,
        _in_stretches(join(sample, *relations), sample, relations[-1]),
        tuple(dict.fromkeys(why for own in found for why in own.why_sample)),
        tuple(dict.fromkeys(why for own in found for why in own.why_related)),
    )


def _measurements(labels: xr.Dataset) -> list[tuple[Floats, np.ndarray]]:
    """The columns that may be references. Whole numbers count only where there is nothing else."""
    columns = [
        parse_censored(column.values)
        for name, column in labels.coords.variables.items()
        if name not in (SAMPLE, "id") and column.dtype.kind in "iufO"
    ]
    fractional = [
        column for column in columns if (np.nan_to_num(column[0], posinf=0, neginf=0) % 1).any()
    ]
    return fractional or [c for c in columns if len(np.unique(c[0])) >= FEW_LEVELS]
