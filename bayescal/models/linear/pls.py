"""Partial least squares for one response, with all the folds advancing together.

The recurrence is Dayal and MacGregor's improved kernel algorithm, which gives the NIPALS
factors and needs the spectra only through products with XᵀX. Stacking the folds turns many small
matrix-vector products into a few matrix products.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from bayescal.core.folds import fold_rows
from bayescal.core.spectra import Floats, Ints
from bayescal.models.linear.factors import (
    NEGLIGIBLE,
    NEGLIGIBLE_IN_PRODUCTS,
    Factors,
    held_out_paths,
    total_squares,
)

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
    if p > 3 * n + 200:
        # The folds need only the rows' inner products, which n columns can carry.
        centred = X - centre
        root, order, rank, _ = lapack.dpstrf(centred @ centred.T, lower=True)
        narrow = np.tril(root)[np.argsort(order), : max(rank, 1)]
        whole = next(_factors(_Rows(centred, centre, y, [_NO_ROWS]), n_factors))
        return whole, cross_validate_pls(narrow, y, n_factors, folds)[1]
    if n > max(1000, 3 * p) and len(held_out) <= _FITS_AT_ONCE:
        products = _Products(X, centre, y, held_out)
        *fits, whole = _factors(products, n_factors)
        shares = whole.sizes / np.vecdot(whole.rotations, whole.rotations) / products.total
        if len(whole) < min(n_factors, p) or shares.min() < _ACCURATE_IN_PRODUCTS:
            whole = fit_pls(X, y, n_factors)
    else:
        centred = X - centre
        *fits, whole = (
            fit
            for start in range(0, len(held_out), _FITS_AT_ONCE)
            for fit in _factors(
                _Rows(centred, centre, y, held_out[start : start + _FITS_AT_ONCE]), n_factors
            )
        )
    tests = ((rows, X.take(rows, axis=0), fit) for rows, fit in zip(held_out, fits, strict=False))
    # Views would keep every fold's factors alive.
    whole = replace(whole, weights=whole.weights.copy(), rotations=whole.rotations.copy())
    return whole, held_out_paths(tests, n, n_factors)


def fit_pls_on_leading_columns(X: Floats, y: Floats, n_factors: int, counts: Ints) -> list[Factors]:
    """For each count, the fit that sees only that many of the first columns."""
    centre = X.mean(axis=0)
    columns = np.arange(X.shape[1]) < counts[:, None]
    return list(
        _factors(_Rows(X - centre, centre, y, [_NO_ROWS] * len(counts), columns), n_factors)
    )


class _Rows:
    """Training sets as masks over the rows, and perhaps the columns, of one centred matrix."""

    def __init__(
        self,
        centred: Floats,
        centre: Floats,
        y: Floats,
        held_out: list[Ints],
        columns: np.ndarray | None = None,
    ) -> None:
        self.origin, self._columns = centre, columns
        self._X, self._mask = centred, np.ones((len(held_out), len(y)))
        for mask, rows in zip(self._mask, held_out, strict=True):
            mask[rows] = 0.0
        self.counts = self._mask.sum(axis=1)
        self.centres = self._mask @ centred / self.counts[:, None]
        self.y_means = self._mask @ y / self.counts
        self.covariances = self._spread(self._mask * (y - self.y_means[:, None]))
        self.floor = NEGLIGIBLE * total_squares(centred, centre)

    def times(self, directions: Floats) -> tuple[Floats, Floats]:
        """XᵀXr and rᵀXᵀXr for each set's own centred X and direction r."""
        scores = directions @ self._X.T
        scores -= np.vecdot(directions, self.centres)[:, None]
        scores *= self._mask
        return self._spread(scores), np.vecdot(scores, scores)

    def _spread(self, scores: Floats) -> Floats:
        products = scores @ self._X
        return products if self._columns is None else products * self._columns


class _Products:
    """Training sets as cross products, which is quicker for many more rows than channels.

    ``held_out`` must cover every row once.
    """

    def __init__(self, X: Floats, centre: Floats, y: Floats, held_out: list[Ints]) -> None:
        deviations = y - y.mean()
        self.origin = centre
        self._grams = np.empty((len(held_out), len(centre), len(centre)))
        moments = np.empty((len(held_out), 2, len(centre)))
        for fold, rows in enumerate(held_out):
            block = X.take(rows, axis=0)
            block -= centre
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
    """Each training set's factors. A set whose rank runs out goes on with zeros."""
    covariances = sets.covariances.copy()
    n_sets, n_channels = covariances.shape
    n_factors = min(n_factors, n_channels, int(sets.counts.max()) - 1)
    weights, rotations = np.empty((2, n_sets, n_factors, n_channels))
    y_loadings, sizes = np.empty((2, n_sets, n_factors))
    explained = 1e-28 * np.vecdot(covariances, covariances)
    alive, ranks = np.ones(n_sets, dtype=bool), np.zeros(n_sets, dtype=np.intp)
    rotation, product, inverse = np.zeros_like(covariances), covariances, np.zeros(n_sets)
    for k in range(n_factors):
        # Exact arithmetic would leave nothing along the earlier weights; rounding does.
        earlier = weights[:, :k]
        covariances -= ((earlier @ covariances[:, :, None]).mT @ earlier)[:, 0]
        squared = np.vecdot(covariances, covariances)
        alive &= squared > explained
        weight = covariances * (alive / np.sqrt(np.where(alive, squared, 1.0)))[:, None]
        # With one response, a weight is orthogonal to every loading but the one before it.
        rotation = weight - rotation * (np.vecdot(product, weight) * inverse)[:, None]
        product, size = sets.times(rotation)
        alive &= size > sets.floor * np.vecdot(rotation, rotation)
        if not alive.any():
            break
        ranks += alive
        inverse = alive / np.where(alive, size, 1.0)
        weights[:, k], rotations[:, k], sizes[:, k] = weight, rotation, size
        y_loadings[:, k] = y_loading = np.vecdot(covariances, rotation) * inverse
        covariances -= product * y_loading[:, None]
    for fit, n in enumerate(sets.counts.astype(int).tolist()):
        parts = (
            part[fit, : min(ranks[fit], n - 1)] for part in (weights, rotations, y_loadings, sizes)
        )
        yield Factors(n, sets.origin + sets.centres[fit], float(sets.y_means[fit]), *parts)
