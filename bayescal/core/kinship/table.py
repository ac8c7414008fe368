"""The evidence on some rows, and the links between rows that it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayescal.core.distances import squared_distances
from bayescal.core.kinship.neighbours import View
from bayescal.core.repeats import combine
from bayescal.core.spectra import Floats, Ints

NO_LINKS = np.empty((2, 0), dtype=np.intp)
#: A sample seldom has more scans than this, and a product or a designed level often does.
MOST_SCANS = 16
_CONTROLS = 64


@dataclass(frozen=True)
class Links:
    """Pairs of rows, each as (2, pairs): those that are one sample, and those that may be."""

    sure: Ints
    doubtful: Ints

    @classmethod
    def of(cls, sure: list[Ints], doubtful: list[Ints]) -> Links:
        return cls(np.hstack([NO_LINKS, *sure]), np.hstack([NO_LINKS, *doubtful]))

    def among(self, rows: Ints) -> Links:
        """Links that were found in a subset, as those of the whole table."""
        return Links(rows[self.sure], rows[self.doubtful])


@dataclass(frozen=True, eq=False)
class Table:
    """Finite spectra, with finite references or none."""

    views: list[View]
    references: Floats | None
    #: Which references are only limits.
    censored: np.ndarray

    def __len__(self) -> int:
        return len(self.censored)

    def subset(self, rows: Ints) -> Table:
        """Of ascending rows."""
        if len(rows) == len(self):
            return self
        references = None if self.references is None else self.references[rows]
        return Table(
            [View(view.points[rows]) for view in self.views], references, self.censored[rows]
        )

    @cached_property
    def value(self) -> Ints:
        """Codes that are equal where the references are. Without references, all are."""
        if self.references is None:
            return np.zeros(len(self), dtype=np.intp)
        # A value that went through single precision, or through a mean, is still that value.
        values = self.references.astype(np.float32)
        return combine(values, self.censored) if self.censored.any() else combine(values)

    @cached_property
    def ties(self) -> Ints:
        """How many rows have each row's reference."""
        return np.bincount(self.value)[self.value]

    @cached_property
    def telling(self) -> np.ndarray:
        """Whose reference says something of which sample it is, as a zero or a limit does not."""
        if self.references is None:
            return np.zeros(len(self), dtype=bool)
        return (self.references != 0) & ~self.censored

    def gaps(self, pairs: Ints) -> Floats:
        """The differences between references, in standard deviations of them all."""
        if self.references is None:
            return np.zeros(pairs.shape[1])
        gaps = np.abs(self.references[pairs[0]] - self.references[pairs[1]])
        return gaps / (self.references.std() + 1e-300)

    def are_tight(self, pairs: Ints, beside: Ints = NO_LINKS) -> np.ndarray:
        """Which pairs are far closer than independent rows, and than the pairs ``beside``."""
        tight = np.zeros(pairs.shape[1], dtype=bool)
        for view in self.views:
            reach = np.quantile(view.between(beside), 0.25) / 4 if beside.size else np.inf
            tight |= view.between(pairs) < min(view.tight_distance, float(reach))
        return tight

    def ranks(self, kind: Ints, pairs: Ints) -> Floats:
        """For some of the pairs, the share of rows that are nearer to the first than the second.

        Those rows are of another ``kind``. They are second rows too, if there are enough, since all
        of those may come from another instrument. Where nothing can be compared, the rank is 0.
        """
        rng = np.random.default_rng(0)
        pairs = pairs[:, rng.permutation(pairs.shape[1])[: 2 * _CONTROLS]]
        enough = len(np.unique(kind[pairs[1]])) > 15
        controls = (pairs[1] if enough else rng.permutation(len(self)))[:_CONTROLS]
        other = kind[pairs[0], None] != kind[controls]
        other &= controls != pairs[1, :, None]
        ranks = []
        for view in self.views:
            squared = squared_distances(view.points[pairs[0]], view.points[controls])
            nearer = other & (squared < view.between(pairs)[:, None] ** 2)
            ranks.append(nearer.sum(axis=1) / np.maximum(other.sum(axis=1), 1))
        return min(ranks, key=np.mean, default=np.zeros(pairs.shape[1]))


def successive(codes: Ints) -> Ints:
    """Each row with the next row of its code, as (2, pairs)."""
    order = np.argsort(codes, kind="stable")
    return np.array([order[:-1], order[1:]])[:, np.diff(codes[order]) == 0]
