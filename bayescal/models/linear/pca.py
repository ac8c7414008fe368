"""Principal components, and regression on them."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from bayescal.core.folds import fold_rows
from bayescal.core.spectra import Floats, Ints
from bayescal.models.linear.factors import (
    NEGLIGIBLE,
    NEGLIGIBLE_IN_PRODUCTS,
    Factors,
    held_out_paths,
    total_squares,
)


def leading_eigenvectors(products: Floats, k: int, floor: float = 0.0) -> tuple[Floats, Floats]:
    """Up to k largest eigenvalues that stand above rounding error, and their vectors as rows."""
    size = len(products)
    if not size:
        return np.empty(0), np.empty((0, 0))
    values, vectors = linalg.eigh(
        products, subset_by_index=(max(size - k, 0), size - 1), check_finite=False
    )
    kept = np.flatnonzero(values > max(floor, NEGLIGIBLE_IN_PRODUCTS * values[-1]))[::-1]
    return values[kept], vectors.T[kept]


def leading_components(centred: Floats, centre: Floats, k: int) -> tuple[Floats, Floats]:
    """Up to k sums of squares and their axes, from cross products: quick, with half the digits."""
    floor = NEGLIGIBLE * total_squares(centred, centre)
    if len(centred) >= centred.shape[1]:
        return leading_eigenvectors(centred.T @ centred, k, floor)
    squares, vectors = leading_eigenvectors(centred @ centred.T, k, floor)
    return squares, vectors @ centred / np.sqrt(squares)[:, None]


def fit_pcr_to_fold(X: Floats, y: Floats, n_factors: int) -> Factors:
    """As :func:`fit_pcr`, to the precision that cross-validation needs."""
    centre = X.mean(axis=0)
    centred = X - centre
    sizes, axes = leading_components(centred, centre, min(n_factors, len(X) - 1))
    y_loadings = axes @ ((y - y.mean()) @ centred) / sizes
    return Factors(len(y), centre, float(y.mean()), axes, axes, y_loadings, sizes)


def fit_pcr(X: Floats, y: Floats, n_factors: int) -> Factors:
    """Up to ``n_factors`` components: fewer where the rank of ``X`` runs out."""
    return _fit(X, y, n_factors)[0]


def cross_validate_pcr(X: Floats, y: Floats, n_factors: int, folds: Ints) -> tuple[Factors, Floats]:
    """The fit to all rows, and the out-of-fold paths."""
    whole, scores = _fit(X, y, n_factors)
    return whole, held_out_paths(_fold_fits(scores, y, n_factors, folds), len(y), n_factors)


def _fit(X: Floats, y: Floats, n_factors: int) -> tuple[Factors, Floats]:
    """The fit, and the scores on every component."""
    centre = X.mean(axis=0)
    centred = X - centre
    tall = len(X) > 1.5 * X.shape[1]
    _, singular, axes = np.linalg.svd(np.linalg.qr(centred, "r") if tall else centred, False)
    rank = min(int(np.sum(singular**2 > NEGLIGIBLE * total_squares(centred, centre))), len(X) - 1)
    axes = with_stable_signs(axes[:rank])
    scores, k = centred @ axes.T, min(rank, n_factors)
    axes, sizes = axes[:k].copy(), singular[:k] ** 2
    y_loadings = (y - y.mean()) @ scores[:, :k] / sizes
    return Factors(len(y), centre, float(y.mean()), axes, axes, y_loadings, sizes), scores


def with_stable_signs(axes: Floats) -> Floats:
    """Rows with their largest element positive, whichever sign LAPACK gave."""
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def _fold_fits(
    scores: Floats, y: Floats, n_factors: int, folds: Ints
) -> Iterator[tuple[Ints, Floats, Factors]]:
    """Each fold's fit, in the coordinates of the whole set's components."""
    whole, deviations = scores.T @ scores, y - y.mean()
    covariance, floor = deviations @ scores, NEGLIGIBLE_IN_PRODUCTS * np.trace(whole)
    for rows in fold_rows(folds):
        held, n = scores[rows], len(y) - len(rows)
        centre, shift = -held.sum(axis=0) / n, -deviations[rows].sum() / n
        removed = np.vstack([held, np.sqrt(n) * centre])
        sizes, axes = leading_eigenvectors(whole - removed.T @ removed, n_factors, floor)
        y_loadings = axes @ (covariance - deviations[rows] @ held - n * shift * centre) / sizes
        yield rows, held, Factors(n, centre, y.mean() + shift, axes, axes, y_loadings, sizes)
