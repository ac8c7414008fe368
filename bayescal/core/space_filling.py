"""Kennard and Stone's selection of the most different points, and Snee's duplex."""

from collections.abc import Iterator

import numpy as np

from bayescal.core.distances import squared_distances, squared_norms
from bayescal.core.spectra import Floats, Ints

_BLOCK = 512
_SHORTLIST = 1024


def kennard_stone(points: Floats, free: np.ndarray | None = None) -> Iterator[int]:
    """The two most distant rows, then each time the row farthest from those already given.

    Only rows that are ``free`` are given, and they are struck off in place, so that several
    selections can draw on one pool. ``points`` should be centred.
    """
    free = np.ones(len(points), dtype=bool) if free is None else free
    norms, nearest = squared_norms(points), np.full(len(points), np.inf)
    run: Iterator[int] = iter(_farthest_pair(points, norms, np.flatnonzero(free)))
    while True:
        given = []
        for row in run:
            free[row] = False
            given.append(row)
            yield row
        pool = np.flatnonzero(free)
        if not pool.size:
            return
        # One product for a whole run of choices is many times quicker than one for each.
        doubled, own = -2 * points[given], norms[given, None]
        for rows in np.split(pool, range(_BLOCK, len(pool), _BLOCK)):
            partial = doubled @ points[rows].T
            partial += own
            nearest[rows] = np.minimum(nearest[rows], partial.min(axis=0) + norms[rows])
        run = _certain_choices(points, nearest, pool, free)


def _certain_choices(
    points: Floats, nearest: Floats, pool: Ints, free: np.ndarray
) -> Iterator[int]:
    """The next choices, for as long as a shortlist must hold them: distances only shrink."""
    bound = -np.inf
    if len(pool) > _SHORTLIST:
        order = np.argpartition(-nearest[pool], _SHORTLIST)
        bound, pool = nearest[pool[order[_SHORTLIST]]], np.sort(pool[order[:_SHORTLIST]])
    listed, far = points[pool], nearest[pool]
    norms = squared_norms(listed)
    while (available := free[pool]).any():
        best = np.where(available, far, -np.inf).argmax()
        if far[best] < bound:
            return
        yield int(pool[best])
        np.minimum(far, squared_distances(listed[[best]], listed, norms)[0], out=far)


def _farthest_pair(points: Floats, norms: Floats, rows: Ints) -> list[int]:
    rows = rows[np.argsort(-norms[rows], kind="stable")]
    radius = np.sqrt(norms[rows])
    best, pair = 0.0, rows[:2].tolist()
    for start in range(0, len(rows), _BLOCK):
        first = rows[start : start + _BLOCK]
        for other in range(start, len(rows), _BLOCK):
            # By the triangle inequality, rows near the centre cannot beat the best pair so far.
            if radius[start] + radius[other] <= np.sqrt(best):
                break
            second = rows[other : other + _BLOCK]
            distances = squared_distances(points[first], points[second], norms[second])
            i, j = np.unravel_index(distances.argmax(), distances.shape)
            if distances[i, j] > best and first[i] != second[j]:
                best, pair = distances[i, j], [int(first[i]), int(second[j])]
    return sorted(pair)


def duplex(points: Floats, sizes: Ints, wanted: int) -> list[int]:
    """Points, of ``sizes`` rows each, in the order of the calibration set's claim on them."""
    free = np.ones(len(points), dtype=bool)
    selections = [kennard_stone(points, free), kennard_stone(points, free)]
    dealt: tuple[list[int], list[int]] = ([], [])
    room = [wanted, int(sizes.sum()) - wanted]
    turn = 0
    while min(room) > 0:
        side = turn // 2 if turn < 4 else turn % 2  # each side opens with a pair
        dealt[side].append(next(selections[side]))
        room[side] -= sizes[dealt[side][-1]]
        turn += 1
    return [*dealt[0], *np.flatnonzero(free), *reversed(dealt[1])]
