"""Find the rows of a calibration set that are the same physical sample."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayescal.kernels import squared_distances
from bayescal.spectra import Floats, Ints

# Scans are "far closer" than samples when the nearest other sample is this many times as far.
_FAR = 2.0
# The search is quadratic, so it goes on past a first look only where that look finds repeats.
_FIRST_LOOK = 64
_BLOCK = 512


def combine(*keys: np.ndarray) -> Ints:
    """Codes 0, 1, ... in order of appearance, equal where all the keys are equal."""
    codes = np.zeros(len(keys[0]), dtype=np.intp)
    for key in keys:
        codes = pd.factorize(codes * len(key) + pd.factorize(key, use_na_sentinel=False)[0])[0]
    return codes


def first_rows(codes: Ints) -> Ints:
    """The first row of each code, for codes in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def blank(marks: np.ndarray) -> np.ndarray:
    return pd.isna(marks) | (marks == "" if marks.dtype.kind in "OUT" else False)


def by_label(marks: np.ndarray, *also: np.ndarray) -> Ints:
    """Codes that are equal where the marks and ``also`` are. Rows with no mark stand alone."""
    return combine(marks, np.where(blank(marks), np.arange(len(marks)), -1), *also)


def join(*codings: Ints) -> Ints:
    """Codes that are equal wherever a chain of equal codes, in any coding, links two rows."""
    rows = np.arange(len(codings[0]))
    pairs = [np.array([rows, first_rows(codes)[codes]]) for codes in codings]
    return _connected(np.concatenate(pairs, axis=1), len(rows))


def first_copies(spectra: Floats, *also: np.ndarray) -> Ints:
    """For each row, the first row with exactly its spectrum and its values of ``also``."""
    codes = combine(*also, spectra[:, spectra.shape[1] // 2])
    first = np.arange(len(spectra))
    seen: dict[tuple[int, bytes], int] = {}
    for row in np.flatnonzero(np.bincount(codes)[codes] > 1):
        first[row] = seen.setdefault((codes[row], (spectra[row] + 0.0).tobytes()), int(row))
    return first


def exact_duplicates(spectra: Floats, y: Floats) -> np.ndarray:
    """Which rows repeat an earlier row's spectrum and reference."""
    return first_copies(spectra, y) != np.arange(len(y))


def unmarked_repeats(spectra: Floats, y: Floats) -> Ints:
    """A sample code for each row: shared by rows of one reference with far closer spectra.

    Closeness is judged as measured, and again without each spectrum's offset and scale, which
    change when a sample is repacked.
    """
    reference = combine(y)
    tied = np.flatnonzero(np.bincount(reference)[reference] > 1)
    alone = np.arange(len(y))
    if not tied.size:
        return alone
    look = tied[:: -(-len(tied) // _FIRST_LOOK)]
    # A few dozen channels tell near from far, at a fraction of the cost.
    thinned = spectra[:, :: max(1, spectra.shape[1] // 32)]
    views = [thinned]
    if thinned.shape[1] >= 8:
        level = thinned - thinned.mean(axis=1, keepdims=True)
        views.append(level / np.sqrt(np.einsum("ij,ij->i", level, level) + 1e-300)[:, None])
    pairs = []
    for view in views:
        view = view - view.mean(axis=0)
        ratio = _closeness(view, reference, look)[2]
        # One close pair in a large set is chance: rounded references tie all the time.
        if np.mean(ratio < 1 / _FAR) < 0.1 and np.mean(ratio < 1) < 0.6:
            continue
        pairs.append(_linked(view, reference, tied))
    if not pairs:
        return alone
    return _connected(np.concatenate(pairs, axis=1), len(y))


def _connected(pairs: Ints, n_rows: int) -> Ints:
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(n_rows, n_rows))
    return combine(connected_components(links, directed=False)[1])


def _closeness(view: Floats, reference: Ints, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """Distances to rows of the same reference, to the nearest other, and the ratio of nearests."""
    distances = squared_distances(view[rows], view)
    same = reference[rows, None] == reference
    nearest_other = np.sqrt(np.where(same, np.inf, distances).min(axis=1))
    distances[~same] = np.inf
    distances[np.arange(len(rows)), rows] = np.inf
    return distances, nearest_other, np.sqrt(distances.min(axis=1)) / (nearest_other + 1e-300)


def _linked(view: Floats, reference: Ints, tied: Ints) -> Ints:
    """Pairs of rows that are scans of one sample, in a set that is known to hold some."""
    found, ratios = [], []
    for start in range(0, len(tied), _BLOCK):
        rows = tied[start : start + _BLOCK]
        distances, nearest_other, ratio = _closeness(view, reference, rows)
        own, partners = np.nonzero(distances < (_FAR * nearest_other[:, None]) ** 2)
        gap = np.sqrt(distances[own, partners])
        found.append([rows[own], partners, gap, gap / nearest_other[own]])
        ratios.append(ratio)
    rows, partners, gap, relative = (np.concatenate(part) for part in zip(*found, strict=True))
    close = relative < 1 / _FAR
    if np.mean(np.concatenate(ratios) < 1) >= 0.6:
        # Most rows' nearest neighbour shares their reference, so repeats are the rule here, and
        # the usual gap between scans is a better yardstick than a crowded neighbourhood.
        close |= gap < _FAR * np.median(gap[relative < 1])
    return np.array([rows[close], partners[close]])
