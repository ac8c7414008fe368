"""Rows that share one laboratory analysis, though their spectra differ too much to form clusters.

They are told from rounded references by comparing equal references with the next different ones.
"""

import numpy as np

from bayescal.core.kinship.table import NO_LINKS, Links, Table, successive
from bayescal.core.repeats import first_rows
from bayescal.core.spectra import Ints

#: Spectra are alike if no more than this share of the others is nearer.
_ALIKE = 0.06
_LEAST_PAIRS = 8
#: Fewer tied values than this may be designed levels, each of many samples.
_MANY_VALUES = 20


def tie_links(table: Table) -> Links:
    nothing = Links(NO_LINKS, NO_LINKS)
    if table.references is None or not table.views:
        return nothing
    heads = first_rows(table.value)
    sizes = table.ties[heads]
    tied = table.telling[heads] & (sizes > 1) & (sizes <= len(table) // 4)
    if tied.sum() < 3:
        return nothing
    usual = np.median(sizes[tied])
    tied &= sizes <= 4 * usual
    pairs = successive(table.value)
    pairs = pairs[:, tied[table.value[pairs[0]]]]
    if pairs.shape[1] < _LEAST_PAIRS:
        return nothing
    alike = np.mean(table.ranks(table.value, pairs) < _ALIKE)
    if alike < 0.3 + 1 / pairs.shape[1] or alike < 3 * _alike_at_the_next_value(table, pairs):
        return nothing
    if alike > 0.7 and tied.sum() >= _MANY_VALUES and _excess_of_ties(table, heads, tied) > 10:
        # Twice the usual number of rows may be two samples that tie by chance.
        return Links(pairs[:, table.ties[pairs[0]] < 1.75 * usual], pairs)
    return Links(NO_LINKS, pairs)


def _alike_at_the_next_value(table: Table, pairs: Ints) -> float:
    """The same share, with each pair's second row exchanged for one of the next reference."""
    assert table.references is not None
    order = np.argsort(table.references, kind="stable")
    after = np.searchsorted(table.references[order], table.references[pairs[0]], side="right")
    some = after < len(order)
    # Rows that are near in a file are often alike, so the row is a random one of its value.
    after = after[some] + np.random.default_rng(0).integers(table.ties[order[after[some]]])
    crossed = np.array([pairs[0, some], order[np.minimum(after, len(order) - 1)]])
    return float(np.mean(table.ranks(table.value, crossed) < _ALIKE))


def _excess_of_ties(table: Table, heads: Ints, tied: np.ndarray) -> float:
    """Pairs of equal references, over the pairs that are one step of rounding apart."""
    assert table.references is not None
    order = np.argsort(table.references[heads])
    values, sizes = table.references[heads[order]], table.ties[heads[order]]
    sizes = np.where(tied[order], sizes, 1)
    gaps = np.diff(values)
    if not (gaps > 0).any():
        return 0.0
    step, by_chance = gaps[gaps > 0].min(), 0
    # Laboratories round to halves, fifths and tenths, and not all to the same.
    for gap in step * np.array([1, 2, 4, 5, 10, 100]):
        above = np.minimum(np.searchsorted(values, values + gap - step / 4), len(values) - 1)
        apart = np.abs(values[above] - values - gap) < step / 4
        by_chance = max(by_chance, sizes[apart] @ sizes[above[apart]])
    return float(sizes @ (sizes - 1) / (by_chance + 3))
