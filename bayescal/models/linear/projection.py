"""Factor models within the principal components of labeled and unlabeled spectra together.

With P the first r loadings of both blocks and b(W) the least-squares fit on the directions W, the
five published methods are three computations:

- Thomas' PCR and the Kalman-filter PCR are b(P);
- the non-sequential Kalman-filter PLSR is b(PPᵀW), for the ordinary PLS weights W;
- the sequential Kalman-filter PLSR and PCA-PLSR are PLSR on XPPᵀ.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayescal.core.spectra import Floats, Ints
from bayescal.models.linear.factors import NEGLIGIBLE, Factors, total_squares
from bayescal.models.linear.pca import leading_components, with_stable_signs
from bayescal.models.linear.pls import fit_pls, fit_pls_on_leading_columns
from bayescal.models.linear.unlabeled import Scatter

#: From labeled X and y, loadings, ranks and the most factors: a fit to X Pᵀ for each rank.
Method = Callable[[Floats, Floats, Floats, Ints, int], list[Factors]]

# Below this share of the first eigenvalue, cross products give a loading to under eight digits.
_ACCURATE_IN_PRODUCTS = 1e-7


def joint_loadings(
    X: Floats, unlabeled: Scatter, pooled: bool, rank: int, exact: bool
) -> tuple[Floats, Floats]:
    """The first principal components of both blocks: their sums of squares, and axes as rows.

    Pooled centring adds the gap between the blocks' means, and with it any drift.
    """
    centre = X.mean(axis=0)
    parts = [X - centre, unlabeled.rows]
    if pooled:
        weight = len(X) * unlabeled.count / (len(X) + unlabeled.count)
        parts.append(np.sqrt(weight) * (unlabeled.mean - centre)[None])
    rows = np.vstack(parts)
    squares, axes = leading_components(rows, centre, rank)
    if exact and len(squares) and squares[-1] < _ACCURATE_IN_PRODUCTS * squares[0]:
        axes = np.linalg.svd(rows, full_matrices=False)[2][: len(squares)]
    return squares, with_stable_signs(axes)


def regress_on(directions: Floats, X: Floats, y: Floats) -> Factors:
    """b(W) for the first k rows of ``directions``, for every k until one adds nothing."""
    centre = X.mean(axis=0)
    centred = X - centre
    weights, lengths = _orthonormal(directions[: min(len(X) - 1, X.shape[1])].T)
    scores, triangle = _orthonormal(centred @ weights)
    sizes = np.diag(triangle) ** 2
    independent = np.diag(lengths) ** 2 > NEGLIGIBLE
    independent &= sizes > NEGLIGIBLE * total_squares(centred, centre)
    k = int(np.argmin(np.append(independent, False)))
    weights, norms = weights[:, :k].T.copy(), np.sqrt(sizes[:k])
    rotations = np.linalg.solve(triangle[:k, :k].T, weights) * norms[:, None]
    y_loadings = (y - y.mean()) @ scores[:, :k] / norms
    return Factors(len(y), centre, float(y.mean()), weights, rotations, y_loadings, sizes[:k])


def _orthonormal(columns: Floats) -> tuple[Floats, Floats]:
    """QR as Gram-Schmidt gives it, with each column keeping its sign."""
    q, r = np.linalg.qr(columns)
    signs = np.where(np.diag(r) < 0, -1.0, 1.0)
    return q * signs, r * signs[:, None]


def thomas_pcr(X: Floats, y: Floats, loadings: Floats, ranks: Ints, most: int) -> list[Factors]:
    return [regress_on(np.eye(len(loadings))[: min(r, most)], X @ loadings.T, y) for r in ranks]


def kalman_plsr(X: Floats, y: Floats, loadings: Floats, ranks: Ints, most: int) -> list[Factors]:
    scores, weights = X @ loadings.T, fit_pls(X, y, most).weights @ loadings.T
    return [regress_on(weights[:r] * (np.arange(len(loadings)) < r), scores, y) for r in ranks]


def pca_plsr(X: Floats, y: Floats, loadings: Floats, ranks: Ints, most: int) -> list[Factors]:
    return fit_pls_on_leading_columns(X @ loadings.T, y, most, ranks)


METHODS: dict[str, Method] = {
    "thomas": thomas_pcr,
    "kf-pcr": thomas_pcr,
    "kf-plsr": kalman_plsr,
    "sequential-kf-plsr": pca_plsr,
    "pca-plsr": pca_plsr,
}


def in_channels(factors: Factors, loadings: Floats, X: Floats) -> Factors:
    """A fit to the scores X Pᵀ, as a fit to X."""
    weights, rotations = factors.weights @ loadings, factors.rotations @ loadings
    return replace(factors, centre=X.mean(axis=0), weights=weights, rotations=rotations)
