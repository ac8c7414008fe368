"""Partial least squares for one response, with all the folds advancing together.

The recurrence is Dayal and MacGregor's improved kernel algorithm, which gives the NIPALS
factors and needs the spectra only through products with XᵀX. Stacking the folds turns many small
matrix-vector products into a few matrix products.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayescal.folds import fold_rows
from bayescal.models.linear.factors import (
    NEGLIGIBLE,
    NEGLIGIBLE_IN_PRODUCTS,
    Factors,
    held_out_paths,
    total_squares,
)
from bayescal.spectra import Floats, Ints

_FITS_AT_ONCE = 32
_NO_ROWS = np.empty(0, dtype=np.intp)
# Cross products lose digits in proportion to 1 / (a factor's share of the variance).
_ACCURATE_IN_PRODUCTS = 1e-9


def fit_pls(X: Floats, y: Floats, n_factors: int) -> Factors:
    """Up to ``n_factors`` factors: fewer where the rank of ``X`` runs out."""
    return fit_pls_on_leading_columns(X, y, n_factors, np.array([X.shape[1]]))[0]


def cross_validate_pls(X: Floats, y: Floats, n_factors: int, folds: Ints) -> tuple[Factors, Floats]:
    """The fit to all rows, and the out-of-fold paths."""
    held_out = [*fold_rows(folds), _NO_ROWS]
    centre = X.mean(axis=0)
    n, p = X.shape
    if n > max(1000, 3 * p) and len(held_out) <= _FITS_AT_ONCE:
        products = _Products(X, centre, y, held_out)
        *fits, whole = _factors(products, n_factors)
        shares = whole.sizes / np.vecdot(whole.rotations, whole.rotations) / products.total
        if len(whole) < min(n_factors, p) or shares.min() < _ACCURATE_IN_PRODUCTS:
            whole = fit_pls(X, y, n_factors)
        blocks = products.blocks
    else:
        centred = X - centre
        *fits, whole = (
            fit
            for start in range(0, len(held_out), _FITS_AT_ONCE)
            for fit in _factors(
                _Rows(centred, centre, y, held_out[start : start + _FITS_AT_ONCE]), n_factors
            )
        )
        blocks = [centred[rows] for rows in held_out]
    paths = held_out_paths(zip(held_out, blocks, fits, strict=False), n, n_factors)
    return replace(whole, centre=centre), paths


def fit_pls_on_leading_columns(X: Floats, y: Floats, n_factors: int, counts: Ints) -> list[Factors]:
    """For each count, the fit that sees only that many of the first columns."""
    centre = X.mean(axis=0)
    columns = np.arange(X.shape[1]) < counts[:, None]
    sets = _Rows(X - centre, centre, y, [_NO_ROWS] * len(counts), columns)
    return [replace(fit, centre=centre) for fit in _factors(sets, n_factors)]


class _Rows:
    """Training sets as masks over the rows, and perhaps the columns, of one centred matrix."""

    def __init__(
        self,
        centred: Floats,
        centre: Floats,
        y: Floats,
        held_out: list[Ints],
        columns: np.ndarray | float = 1.0,
    ) -> None:
        self._columns = columns
        self._X, self._mask = centred, np.ones((len(held_out), len(y)))
        for mask, rows in zip(self._mask, held_out, strict=True):
            mask[rows] = 0.0
        self.counts = self._mask.sum(axis=1)
        self.centres = self._mask @ centred / self.counts[:, None]
        self.y_means = self._mask @ y / self.counts
        self.covariances = (self._mask * (y - self.y_means[:, None])) @ centred * columns
        self.floor = NEGLIGIBLE * total_squares(centred, centre)

    def times(self, directions: Floats) -> tuple[Floats, Floats]:
        """XᵀXr and rᵀXᵀXr for each set's own centred X and direction r."""
        scores = directions @ self._X.T
        scores -= np.vecdot(directions, self.centres)[:, None]
        scores *= self._mask
        return scores @ self._X * self._columns, np.vecdot(scores, scores)


class _Products:
    """Training sets as cross products, which is quicker for many more rows than channels.

    ``held_out`` must cover every row once.
    """

    def __init__(self, X: Floats, centre: Floats, y: Floats, held_out: list[Ints]) -> None:
        deviations = y - y.mean()
        self.blocks = []
        self._grams = np.empty((len(held_out), len(centre), len(centre)))
        moments = np.empty((len(held_out), 2, len(centre)))
        for fold, rows in enumerate(held_out):
            block = X[rows]
            block -= centre
            self.blocks.append(block)
            np.matmul(block.T, block, out=self._grams[fold])
            moments[fold] = np.array([np.ones(len(rows)), deviations[rows]]) @ block
        whole = self._grams.sum(axis=0)
        np.subtract(whole, self._grams, out=self._grams)
        moments = moments.sum(axis=0) - moments
        self.counts = len(y) - np.array([len(rows) for rows in held_out], dtype=float)
        shifts = np.array([-deviations[rows].sum() for rows in held_out]) / self.counts
        self.centres, self.y_means = moments[:, 0] / self.counts[:, None], y.mean() + shifts
        self.covariances = moments[:, 1] - shifts[:, None] * moments[:, 0]
        self.total = float(np.trace(whole))
        self.floor = NEGLIGIBLE_IN_PRODUCTS * self.total

    def times(self, directions: Floats) -> tuple[Floats, Floats]:
        products = (self._grams @ directions[:, :, None])[:, :, 0]
        products -= self.centres * (self.counts * np.vecdot(directions, self.centres))[:, None]
        return products, np.vecdot(products, directions)


def _factors(sets: _Rows | _Products, n_factors: int) -> Iterator[Factors]:
    """Each training set's factors, with its centre relative to that of all rows."""
    covariances = sets.covariances.copy()
    n_sets, n_channels = covariances.shape
    n_factors = min(n_factors, n_channels)
    weights, rotations, loadings = np.zeros((3, n_sets, n_factors, n_channels))
    y_loadings, sizes = np.zeros((2, n_sets, n_factors))
    explained = 1e-28 * np.vecdot(covariances, covariances)
    alive, ranks = np.ones(n_sets, dtype=bool), np.zeros(n_sets, dtype=np.intp)
    for k in range(n_factors):
        # Exact arithmetic would leave nothing along the earlier weights; rounding does.
        covariances -= _combination(weights[:, :k], weights[:, :k], covariances)
        squared = np.vecdot(covariances, covariances)
        alive &= (squared > explained) & (k < sets.counts - 1)
        weight = covariances * (alive / np.sqrt(np.where(alive, squared, 1.0)))[:, None]
        rotation = weight - _combination(rotations[:, :k], loadings[:, :k], weight)
        product, size = sets.times(rotation)
        alive &= size > sets.floor * np.vecdot(rotation, rotation)
        if not alive.any():
            break
        ranks += alive
        inverse = alive / np.where(alive, size, 1.0)
        weights[:, k], rotations[:, k], sizes[:, k] = weight, rotation, size
        loadings[:, k] = product * inverse[:, None]
        y_loadings[:, k] = np.vecdot(covariances, rotation) * inverse
        covariances -= product * y_loadings[:, k, None]
    for fit, k in enumerate(ranks):
        parts = (part[fit, :k].copy() for part in (weights, rotations, y_loadings, sizes))
        yield Factors(int(sets.counts[fit]), sets.centres[fit], float(sets.y_means[fit]), *parts)


def _combination(rows: Floats, probes: Floats, vectors: Floats) -> Floats:
    """For each set, the sum over k of ``rows[k] * (probes[k] @ vector)``."""
    return ((probes @ vectors[:, :, None]).mT @ rows)[:, 0]
