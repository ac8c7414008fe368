"""Scans of one sample that no id marks.

Scans form a cluster: there is a step from the distances between them to the distance of the next
row, whatever its reference. Samples that merely share a reference show no such step.
"""

import numpy as np

from bayescal.core.kinship.neighbours import Neighbours, View
from bayescal.core.kinship.table import MOST_SCANS, NO_LINKS, Links, Table, successive
from bayescal.core.repeats import connected
from bayescal.core.spectra import Floats, Ints

#: The step that marks a cluster where clusters are common, and where they are rare.
_STEP, _RARE_STEP = 2.0, 5.0
#: Clusters are common if this share of the rows that could be in one are.
_COMMON = 0.4
#: Clusters are scans only if this share of all the clusters have one reference.
_MOSTLY = 0.85
#: A rare cluster of more rows than this may be a material of its own.
_FEW_SCANS = 4
#: Fewer different references than this may be grades or designed levels, each of many samples.
FEW_LEVELS = 10
_MOST_SUSPECTS = 2000


def scan_links(table: Table) -> Links:
    tied = NO_LINKS if table.references is None else successive(table.value)[:, :_MOST_SUSPECTS]
    with_tight = [view for view in table.views if view.may_have_tight_rows(tied)]
    doubtful = [_portions(view) for view in table.views] + [_twins(view) for view in with_tight]
    if table.references is None or table.ties.max() == 1:
        return Links.of([], doubtful)
    if clear := [view for view in table.views if _are_common(table, view)]:
        found = [_common_clusters(table, max(clear, key=lambda view: _usual_step(table, view)))]
    else:
        found = [_rare_clusters(table, view) for view in with_tight]
    sure = np.hstack([NO_LINKS, *(links.sure for links in found)])
    doubtful += [links.doubtful for links in found]
    return Links.of([_of_plausible_size(table, sure)], doubtful)


def _of_any_reference(near: Neighbours, most_rows: int) -> tuple[Ints, Floats]:
    return near.clusters(np.arange(near.partners.shape[1]) < most_rows - 1)


def _portions(view: View) -> Ints:
    """Common clusters whatever their references, such as portions that were analysed apart."""
    # Larger clusters are products.
    most = max(_FEW_SCANS + 1, len(view) // 20)
    if (
        len(view) < 3 * most
        or np.mean(_of_any_reference(view.first_look, most)[1] > _STEP) < _COMMON
    ):
        return NO_LINKS
    if np.mean(view.whole.distances[:, 0] < view.chance_distance / 2) < _COMMON:
        return NO_LINKS
    counts, steps = _of_any_reference(view.whole, most)
    return view.whole.leading(counts * (steps > _STEP))


def _twins(view: View) -> Ints:
    counts, steps = _of_any_reference(view.tight, _FEW_SCANS)
    return view.tight.leading(counts * (steps > _RARE_STEP))


def _same(table: Table, near: Neighbours) -> np.ndarray:
    return table.value[near.partners] == table.value[near.rows, None]


def _clusters_of_tied(table: Table, near: Neighbours) -> tuple[Ints, Ints, Floats]:
    could = (table.telling & (table.ties > 1))[near.rows]
    counts, steps = near.clusters(_same(table, near))
    return near.rows[could], counts[could], steps[could]


def _are_common(table: Table, view: View) -> bool:
    steps = _clusters_of_tied(table, view.first_look)[2]
    if np.sum(steps > _STEP) <= _COMMON / 2 * len(steps):
        return False
    rows, counts, steps = _clusters_of_tied(table, view.whole)
    found = steps > _STEP
    n_values, n_clusters = len(np.unique(table.value[rows[found]])), np.sum(1 / (1 + counts[found]))
    return bool(found.mean() > _COMMON and (n_values >= 3 or n_clusters >= FEW_LEVELS))


def _usual_step(table: Table, view: View) -> float:
    return float(np.median(_clusters_of_tied(table, view.whole)[2]))


def _common_clusters(table: Table, view: View) -> Links:
    near, same = view.whole, _same(table, view.whole)
    counts, steps = near.clusters(same)
    known = (steps > _STEP) & table.telling[near.rows]
    usual, most = np.median(near.distances[known, 0]), 2 * counts[known].max()
    found = known | ((steps > _STEP) & (counts <= most))
    clustered = (_of_any_reference(near, most)[1] > _STEP) & (table.ties[near.rows] > 1)
    if found.sum() < _MOSTLY * clustered.sum():
        # Rows cluster whatever their references, as those of one batch do.
        return Links(NO_LINKS, near.leading(counts * found))
    sure = found & ((steps > _RARE_STEP) | (near.distances[:, 0] < _RARE_STEP * usual))
    # Where other samples crowd in, there is no step, but the usual gap between scans is known.
    reach = min(_STEP * usual, np.median(near.distances[known, counts[known]]) / _STEP)
    close = np.logical_and.accumulate(same & (near.distances < reach), axis=1)
    close[sure | (close.sum(axis=1) > most)] = False
    rare_value = (table.telling & (table.ties <= most + 1))[near.rows, None]
    return Links.of(
        [near.leading(counts * sure), near.links(close & rare_value)],
        [near.leading(counts * found), near.links(close)],
    )


def _rare_clusters(table: Table, view: View) -> Links:
    near = view.tight
    counts, steps = near.clusters(_same(table, near))
    small = counts < _FEW_SCANS
    doubtful = (counts < MOST_SCANS) & (steps > np.where(small, _STEP, _RARE_STEP))
    sure = small & (steps > _RARE_STEP)
    # A tie means little if it is one of many, or if different references lie as close as often.
    any_reference = _of_any_reference(near, _FEW_SCANS)[1]
    sure &= sure.sum() > 0.6 * np.sum(any_reference > _RARE_STEP)
    sure &= (table.telling & (table.ties <= max(_FEW_SCANS, len(table) // 10)))[near.rows]
    return Links(near.leading(counts * sure), near.leading(counts * doubtful))


def _of_plausible_size(table: Table, links: Ints) -> Ints:
    """Without the clusters that are rather a designed level or a class than a sample."""
    if not links.size:
        return links
    cluster = connected(links, len(table))
    sizes = np.bincount(cluster)
    if len(sizes) < _FEW_SCANS + 1:
        return NO_LINKS
    most = MOST_SCANS if len(sizes) < FEW_LEVELS else max(MOST_SCANS, 4 * np.median(sizes))
    return links[:, sizes[cluster[links[0]]] <= most]
