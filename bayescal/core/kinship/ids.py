"""What a repeated id means: scans of one sample, or a number that is used again, such as a cup's.

The table itself shows which. Where ids name samples, rows with one id agree in their references
and spectra far more often than other rows do.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayescal.core.kinship.table import MOST_SCANS, Links, Table, successive
from bayescal.core.repeats import combine, connected, first_rows
from bayescal.core.spectra import Ints

#: The most that chance may explain of the pairs that are averaged for their id and reference.
_BY_CHANCE = 0.02
#: Mean ranks of spectra that are alike, and of those that are no more alike than any others.
_ALIKE, _UNRELATED = 0.2, 0.38
#: Fewer pairs than this show no pattern.
_PATTERN = 5
#: Two analyses of a sample usually differ by less than this share of what two samples do.
_AGREE = 0.4
_MOST_ANALYSES = 4
#: Ties are to be expected under an id whose references take this share of the possible values.
_OCCUPIED = 0.1


def id_links(table: Table, name: Ints) -> Links:
    """``name`` is equal where the ids are."""
    if name.max() + 1 == len(name):
        return Links.of([], [])
    name = combine(name, np.where(_is_heading(table, name), np.arange(len(name)), -1))
    if table.references is None:
        sure = list(_without_references(table, name))
        return Links.of(sure, [_maybe_one_name(table, name, successive(name))])
    cell = combine(name, table.value)
    heads = first_rows(cell)
    differing = heads[successive(name[heads])]
    analysed_again = _analysed_again(table, name, differing)
    within = successive(cell)
    within = within[:, _may_be_scans(table, cell)[within[0]]]
    merged = connected(np.hstack([analysed_again, successive(cell)]), len(table))
    again = _scanned_again(table, name, cell, within, differing, first_rows(merged))
    return Links.of(
        [analysed_again, again.sure], [again.doubtful, _maybe_one_name(table, name, differing)]
    )


def _is_heading(table: Table, name: Ints) -> np.ndarray:
    """Which rows have an id such as "wheat" or "sample", which much of the table is under."""
    large = np.bincount(name) > max(MOST_SCANS, len(name) / 8)
    if table.references is not None:
        large &= np.bincount(name[first_rows(combine(name, table.value))]) > 1
    return large[name]


def _by_kind(pairs: Ints) -> Iterator[tuple[bool, Ints]]:
    """Pairs of consecutive rows apart from the others: a cup may be both rescanned and refilled."""
    consecutive = pairs[1] - pairs[0] == 1
    for kind in (True, False):
        if (consecutive == kind).any():
            yield kind, pairs[:, consecutive == kind]


def _without_references(table: Table, name: Ints) -> Iterator[Ints]:
    for consecutive, pairs in _by_kind(successive(name)):
        rank = table.ranks(name, pairs).mean()
        trusted = consecutive and (rank < _UNRELATED or pairs.shape[1] < 4 * _PATTERN)
        yield pairs if trusted or rank < _ALIKE else pairs[:, table.are_tight(pairs)]


def _may_be_scans(table: Table, cell: Ints) -> np.ndarray:
    """Not the rows of an id such as "blank", which many samples share along with their zero."""
    sizes = np.bincount(cell)
    telling = table.telling[first_rows(cell)]
    usual = sizes[telling].max(initial=1)
    if np.sum(sizes[~telling] > 1) >= 3 or not telling.any():
        usual = max(usual, np.median(sizes[~telling & (sizes > 1)]) if sizes.max() > 1 else 1)
    return (telling | (sizes < 2 * usual))[cell]


def _scanned_again(
    table: Table, name: Ints, cell: Ints, within: Ints, differing: Ints, heads: Ints
) -> Links:
    """Of the pairs with one id and one reference, those that are no coincidence."""
    uses = np.bincount(name[heads])
    # The share of the other ids' rows that have each row's reference.
    others = len(table) - np.bincount(name)[name]
    share = (table.ties - np.bincount(cell)[cell]) / np.maximum(others, 1)
    any_tie = min(share.mean() + 1 / len(table) ** 2, 0.999)
    # So many pairs of different samples share an id, and each may share a reference too.
    reuses = uses @ (uses - 1) / 2 / (1 - any_tie)
    # References may be alike within an id, so their rounding counts too.
    assert table.references is not None
    step = np.diff(np.unique(table.references[first_rows(table.value)])).min(initial=np.inf)
    spans = pd.Series(table.references).groupby(name).agg(["min", "max"]).diff(axis=1)["max"]
    crowded = (uses > 1) & (uses > _OCCUPIED * (spans.to_numpy() / step + 1))
    certain, doubtful = [], []
    for consecutive, pairs in _by_kind(within):
        tie = np.maximum(share[pairs[0]], any_tie)
        by_chance = reuses * tie / pairs.shape[1]
        sure = (by_chance < _BY_CHANCE) | table.are_tight(pairs)
        if consecutive and not sure.all() and pairs.shape[1] >= _PATTERN:
            sure |= table.ranks(name, pairs).mean() < _ALIKE
        if (among := crowded[name[pairs[0]]]).any():
            sure[among] = table.are_tight(pairs[:, among], beside=differing)
        certain.append(pairs[:, sure])
        doubtful.append(pairs[:, by_chance < 0.5])
    return Links.of(certain, doubtful)


def _analysed_again(table: Table, name: Ints, differing: Ints) -> Ints:
    """Of the pairs with one id and two references, those that are one sample."""
    sure = [differing[:, (table.gaps(differing) < 1) & table.are_tight(differing)]]
    for _, pairs in _by_kind(differing):
        if (
            name.max() + 1 >= _PATTERN
            and _references_agree(table, pairs)
            and table.ranks(name, pairs).mean() < _ALIKE
        ):
            gaps = table.gaps(pairs)
            sure.append(pairs[:, gaps < max(6 * np.median(gaps), 0.25)])
    links = np.hstack(sure)
    if not links.size:
        return links
    # Many values with similar spectra are rather the samples of one field or product.
    cluster = connected(links, len(table))
    counts = np.bincount(cluster)
    usual = np.median(counts[counts > 1]) < _MOST_ANALYSES
    return links[:, usual & (counts[cluster[links[0]]] <= _MOST_ANALYSES)]


def _references_agree(table: Table, pairs: Ints) -> bool:
    if pairs.shape[1] < _PATTERN or table.references is None:
        return False
    crossed = np.array([pairs[0], np.random.default_rng(0).permutation(pairs[1])])
    return bool(np.median(table.gaps(pairs)) < _AGREE * np.median(table.gaps(crossed)))


def _maybe_one_name(table: Table, name: Ints, pairs: Ints) -> Ints:
    """All the pairs but those of ids that are plainly used again, or that name a whole product."""
    pairs = pairs[:, np.bincount(name)[name[pairs[0]]] <= max(6, len(table) // 10)]
    doubtful = [
        some
        for _, some in _by_kind(pairs)
        if some.shape[1] < 4 * _PATTERN
        or _references_agree(table, some)
        or table.ranks(name, some).mean() < _UNRELATED
    ]
    return np.hstack([pairs[:, :0], *doubtful])
