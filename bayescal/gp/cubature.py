"""Stand in for thousands of draws with a few dozen weighted ones."""

from itertools import combinations_with_replacement, islice

import numpy as np
from numpy.polynomial import chebyshev

from bayescal.core.spectra import Floats, Ints


def matching_moments(points: Floats, degrees: Ints) -> tuple[Ints, Floats]:
    """Rows and positive weights that have the same polynomial moments as all the points.

    One row for each moment is enough (Carathéodory), and non-negative least squares finds them.
    An average of any smooth function over these rows is then that over all of them.
    ``degrees`` gives each variable's highest power.
    """
    n_points, size = points.shape
    powers = np.indices((degrees + 1).tolist()).reshape(size, -1).T
    powers = powers[(powers / degrees).sum(axis=1) <= 1 + 1e-9]
    if n_points <= len(powers):
        return np.arange(n_points), np.full(n_points, 1 / n_points)
    standard = 2 * (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-300) - 1
    each = chebyshev.chebvander(standard.T, degrees.max())
    moments = np.prod([each[axis][:, powers[:, axis]] for axis in range(size)], axis=0)
    return _matching(moments)


def matching_low_moments(points: Floats, limit: int) -> tuple[Ints, Floats]:
    """As :func:`matching_moments`, with as many moments as ``limit`` rows allow, lowest first."""
    n_points = len(points)
    if n_points <= limit:
        return np.arange(n_points), np.full(n_points, 1 / n_points)
    scores = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0].T
    scores *= np.sqrt(n_points)
    products = (
        chosen
        for degree in range(5)
        for chosen in sorted(
            combinations_with_replacement(range(len(scores)), degree), key=lambda c: len(set(c))
        )
    )
    return _matching(np.array([scores[list(c)].prod(axis=0) for c in islice(products, limit)]).T)


def _matching(moments: Floats) -> tuple[Ints, Floats]:
    from scipy.optimize import nnls

    n_points = len(moments)
    moments = np.linalg.qr(moments)[0].T
    # Unit columns stop the solver from preferring the outermost draws.
    norms = np.linalg.norm(moments, axis=0)
    weights = nnls(moments / norms, moments.mean(axis=1), maxiter=50 * n_points)[0] / norms
    rows = np.flatnonzero(weights > 0)
    return rows, weights[rows] / weights.sum()
