"""Rows that follow a drifting material so closely that each nearly repeats its neighbours."""

import numpy as np
import scipy

from bayescal.core.kinship.neighbours import View
from bayescal.core.kinship.table import NO_LINKS
from bayescal.core.spectra import Ints

_LEAST_ROWS = 30
#: In a series, this share of the rows are nearest to the row before or after them.
_IN_ORDER = 0.6
#: Along a path, this share of the rows have neighbours on opposite sides.
_ON_A_PATH = 0.4


def series_links(views: list[View], n_rows: int) -> tuple[Ints, Ints]:
    """Links between the rows that follow each other, and an order in which they do."""
    order = np.arange(n_rows)
    if n_rows < _LEAST_ROWS:
        return NO_LINKS, order
    steps = np.array([order[:-1], order[1:]])
    if any(_runs_in_order(view, steps) for view in views):
        return steps[:, np.any([_are_short(view, steps) for view in views], axis=0)], order
    for view in views:
        if _lies_on_a_path(view):
            near = view.whole
            links = near.links(near.distances < 0.8 * view.chance_distance)
            graph = scipy.sparse.coo_array(
                (np.ones(links.shape[1]), tuple(links)), shape=(n_rows, n_rows)
            )
            return links, scipy.sparse.csgraph.reverse_cuthill_mckee(graph.tocsr()).astype(np.intp)
    return NO_LINKS, order


def _runs_in_order(view: View, steps: Ints) -> bool:
    near = view.first_look
    apart = np.abs(near.partners[:, 0] - near.rows)
    # Where noise exceeds the drift, the nearest row is any of several, but steps are still short.
    return bool(
        np.mean(apart == 1) > _IN_ORDER
        or np.median(view.between(steps[:, :: -(-len(view) // 256)])) < view.chance_distance / 2
    )


def _are_short(view: View, steps: Ints) -> np.ndarray:
    """All but the jumps, as from one batch to the next."""
    lengths = view.between(steps)
    return lengths < max(
        view.chance_distance, min(4 * np.quantile(lengths, 0.25), 1.5 * view.chance_distance)
    )


def _lies_on_a_path(view: View) -> bool:
    """For a series that was shuffled. In a cloud, a row's neighbours lie towards the middle."""
    near = view.first_look
    if np.median(near.distances[:, 0]) > 0.6 * view.chance_distance:
        return False
    ways = view.points[near.partners] - view.points[near.rows, None]
    ways /= near.distances[..., None]
    # Some rank of neighbour lies beyond the noise and before the path bends.
    for first in (0, 2, 6, 14, 28):
        some = ways[:, first : first + 3]
        if some.shape[1] == 3 and np.mean((some @ some.mT).min(axis=(1, 2)) < -0.5) > _ON_A_PATH:
            return True
    return False
