"""Each spectrum's nearest others, in coordinates in which samples differ and scans hardly do."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayescal.core.distances import squared_distances
from bayescal.core.spectra import Floats, Ints

#: More scans than this of one sample are not seen as a cluster.
MOST_NEIGHBOURS = 40
#: Spectra of fewer channels lie close together by chance too often to say anything.
LEAST_CHANNELS = 6
_BANDS, _COMPONENTS = 32, 16
# Directions within this factor of the median direction's variance are mostly noise.
_ABOVE_NOISE = 100.0
# A row is compared with this many on each side of it, which keeps the time linear in the rows.
_WINDOW = 2000
_BLOCK = 128
#: What is common shows in this many rows, and only then are all the rows searched.
_FIRST_LOOK = 48
#: Rows are tight if they are this much nearer than independent rows' nearest neighbours.
_TIGHT = 0.25


def views(spectra: Floats) -> list[View]:
    """The spectra as measured, and without the offset and scale that change with repacking."""
    if spectra.shape[1] < LEAST_CHANNELS or len(spectra) < 4:
        return []
    n_channels = spectra.shape[1]
    n_bands = min(n_channels, _BANDS)
    members = np.arange(n_channels)[:, None] * n_bands // n_channels == np.arange(n_bands)
    bands = spectra @ (members / members.sum(axis=0))
    shapes = bands - bands.mean(axis=1, keepdims=True)
    shapes /= np.sqrt(np.vecdot(shapes, shapes) + 1e-300)[:, None]
    return [View(points) for points in map(_whitened, (bands, shapes)) if points.size]


def _whitened(bands: Floats) -> Floats:
    """Principal scores, in which a minor constituent counts as much as the scatter does."""
    few = bands[:: -(-len(bands) // 1000)]
    centre = few.mean(axis=0)
    few = few - centre
    variances, axes = np.linalg.eigh(few.T @ few / len(few))
    if not variances[-1] > 1e-24 * (centre @ centre):
        return bands[:, :0]
    variances = variances[::-1][: len(few) - 1]
    floor = max(_ABOVE_NOISE * variances[len(variances) // 2], 1e-10 * variances[0])
    kept = variances[:_COMPONENTS]
    weights = axes[:, ::-1][:, : len(kept)] / np.sqrt(kept + floor)
    points = bands @ weights
    points -= centre @ weights
    return points


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For some rows, the distances to their nearest other rows, ascending, and those rows."""

    rows: Ints
    distances: Floats
    partners: Ints

    def clusters(self, allowed: np.ndarray) -> tuple[Ints, Floats]:
        """How many neighbours come before each row's widest step in distance, and its ratio.

        Only leading neighbours for which ``allowed`` holds may come before it.
        """
        steps = self.distances[:, 1:] / self.distances[:, :-1]
        steps *= np.logical_and.accumulate(np.broadcast_to(allowed, self.partners.shape), 1)[:, :-1]
        return steps.argmax(axis=1) + 1, steps.max(axis=1)

    def links(self, chosen: np.ndarray) -> Ints:
        """Each row with each of its ``chosen`` neighbours, as (2, pairs)."""
        own, place = np.nonzero(chosen)
        return np.array([self.rows[own], self.partners[own, place]])

    def leading(self, counts: Ints) -> Ints:
        """Each row with so many of its nearest."""
        return self.links(np.arange(self.partners.shape[1]) < counts[:, None])


@dataclass(frozen=True, eq=False)
class View:
    """Centred points, one for each row."""

    points: Floats

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def first_look(self) -> Neighbours:
        return self.whole if len(self) <= 1.5 * _FIRST_LOOK else self.nearest(self._few_rows)

    @cached_property
    def whole(self) -> Neighbours:
        return self.nearest(np.arange(len(self)))

    @cached_property
    def tight(self) -> Neighbours:
        """Of the rows whose nearest other is within :attr:`tight_distance`."""
        close = [
            rows[squared.min(axis=1) < self.tight_distance**2]
            for rows, _, squared in self._blocks(np.arange(len(self)))
        ]
        return self.nearest(np.concatenate(close))

    @cached_property
    def chance_distance(self) -> float:
        """How near the nearest row would usually be if the rows were independent."""
        few = self.points[:: -(-len(self) // 1000)]
        shuffled = np.random.default_rng(0).permuted(few, axis=0)
        rows = np.arange(min(len(few), _FIRST_LOOK))
        squared = squared_distances(shuffled[rows], shuffled)
        squared[rows, rows] = np.inf
        # More points lie closer together.
        crowding = (len(few) / len(self)) ** (1 / self.dimension)
        return float(crowding * np.sqrt(np.sort(squared.min(axis=1))[len(rows) // 2]))

    @cached_property
    def dimension(self) -> float:
        """In how many directions the points spread."""
        variances = np.einsum("ij,ij->j", self.points, self.points) + 1e-30
        return float(variances.sum() ** 2 / (variances @ variances))

    @cached_property
    def tight_distance(self) -> float:
        """In few dimensions, independent rows fall close together more often."""
        return self.chance_distance * min(_TIGHT, (0.01 / len(self)) ** (1 / (1 + self.dimension)))

    def may_have_tight_rows(self, suspects: Ints) -> bool:
        """A full search costs more than a fit, so a large table needs a sign of such rows first."""
        if len(self) <= 4 * _FIRST_LOOK:
            return bool(self.tight.rows.size)
        nearest = np.concatenate([self.first_look.distances[:, 0], self.between(suspects)])
        return bool(nearest.min() < self.tight_distance)

    def between(self, pairs: Ints) -> Floats:
        gaps = self.points.take(pairs[0], axis=0) - self.points.take(pairs[1], axis=0)
        return np.sqrt(np.vecdot(gaps, gaps))

    def nearest(self, rows: Ints) -> Neighbours:
        k = min(MOST_NEIGHBOURS + 1, len(self) - 1)
        parts = [(rows[:0], np.empty((0, k)), np.empty((0, k), dtype=np.intp))]
        for block, others, squared in self._blocks(rows):
            best = np.argpartition(squared, k - 1, axis=1)[:, :k]
            each = np.arange(len(block))[:, None]
            best = best[each, squared[each, best].argsort(axis=1)]
            parts.append((block, np.sqrt(squared[each, best] + 1e-14), others[best]))
        return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def _few_rows(self) -> Ints:
        # Not evenly spaced, since tables repeat their layout.
        return np.random.default_rng(0).choice(len(self), _FIRST_LOOK, replace=False)

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The order along the main direction, each row's place in it, points and squared norms."""
        order = place = np.arange(len(self))
        points = self.points
        if len(self) > _WINDOW:
            order, place = np.argsort(points[:, 0]), np.empty_like(place)
            points, place[order] = points.take(order, axis=0), np.arange(len(self))
        return order, place, points, np.vecdot(points, points)

    def _blocks(self, rows: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Blocks of the rows, the rows that they are compared with, and the squared distances."""
        order, place, points, norms = self._sorted
        places = np.sort(place[rows])
        # Rows that are far apart in the order share no neighbours.
        size = _BLOCK if len(rows) * _WINDOW > _BLOCK * len(self) or len(self) <= 2 * _WINDOW else 4
        for start in range(0, len(rows), size):
            block = places[start : start + size]
            near = slice(max(block[0] - _WINDOW, 0), block[-1] + _WINDOW)
            squared = squared_distances(points[block], points[near], norms[near])
            squared[np.arange(len(block)), block - near.start] = np.inf
            yield order[block], order[near], squared
