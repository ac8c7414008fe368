"""Codes 0, 1, ... that say which rows go together, and exact copies among rows."""

import numpy as np
import pandas as pd
import scipy

from bayescal.core.spectra import Floats, Ints


def combine(*keys: np.ndarray) -> Ints:
    """Codes 0, 1, ... in order of appearance, equal where all the keys are equal."""
    codes, *others = (pd.factorize(key, use_na_sentinel=False)[0] for key in keys)
    for other in others:
        codes = pd.factorize(codes * len(other) + other)[0]
    return codes


def first_rows(codes: Ints) -> Ints:
    """The first row of each code, for codes in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def means_by(codes: Ints, values: Floats) -> Floats:
    """A new array with the mean of the rows of each code. Equal values give exactly that value."""
    first = values[first_rows(codes)]
    if len(first) == len(values):
        return first
    weights = scipy.sparse.coo_array(
        (1 / np.bincount(codes)[codes], (codes, np.arange(len(codes))))
    )
    return first + weights.tocsr() @ (values - first[codes])


def blank(marks: np.ndarray) -> np.ndarray:
    return pd.isna(marks) | (marks == "" if marks.dtype.kind in "OUT" else False)


def by_label(marks: np.ndarray, *also: np.ndarray) -> Ints:
    """Codes that are equal where the marks and ``also`` are. Rows with no mark stand alone."""
    return combine(marks, np.where(blank(marks), np.arange(len(marks)), -1), *also)


def join(*codings: Ints) -> Ints:
    """Codes that are equal wherever a chain of equal codes, in any coding, links two rows."""
    rows = np.arange(len(codings[0]))
    pairs = [np.array([rows, first_rows(codes)[codes]]) for codes in codings]
    return connected(np.concatenate(pairs, axis=1), len(rows))


def first_copies(spectra: Floats, *also: np.ndarray) -> Ints:
    """For each row, the first row with exactly its spectrum and its values of ``also``."""
    codes, first = combine(spectra[:, spectra.shape[1] // 2]), np.arange(len(spectra))
    if codes.max(initial=-1) + 1 == len(spectra):
        return first
    codes = combine(codes, *also)
    seen: dict[tuple[int, bytes], int] = {}
    for row in np.flatnonzero(np.bincount(codes)[codes] > 1):
        first[row] = seen.setdefault((codes[row], (spectra[row] + 0.0).tobytes()), int(row))
    return first


def connected(pairs: Ints, n_rows: int) -> Ints:
    """Codes that are equal wherever a chain of the (2, links) ``pairs`` joins two rows."""
    if not pairs.size:
        return np.arange(n_rows)
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(n_rows, n_rows))
    return combine(scipy.sparse.csgraph.connected_components(links, directed=False)[1])
