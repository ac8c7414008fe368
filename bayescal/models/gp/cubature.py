"""Stand in for thousands of draws with a few dozen weighted ones."""

from __future__ import annotations

from itertools import product
from math import comb

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import factorial

from bayescal.spectra import Floats, Ints

_MAX_MOMENTS = 70
_THINNED = 100


def evenly_thinned(n_draws: int) -> tuple[Ints, Floats]:
    rows = np.unique(np.linspace(0, n_draws - 1, _THINNED).astype(np.intp))
    return rows, np.full(len(rows), 1 / len(rows))


def matching_moments(points: Floats) -> tuple[Ints, Floats]:
    """Rows and positive weights with the same moments as all the points, to degree 4 or 5.

    One row for each moment is enough (Carathéodory), and non-negative least squares finds them.
    An average of any smooth function over these rows is then that over all of them.
    """
    from scipy.optimize import nnls

    n_points, size = points.shape
    if n_points <= _THINNED:
        return evenly_thinned(n_points)
    degree = max(d for d in range(2, 6) if comb(size + d, d) <= _MAX_MOMENTS)
    white = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0] * np.sqrt(n_points)
    powers = np.array([p for p in product(range(degree + 1), repeat=size) if sum(p) <= degree])
    each = hermite_e.hermevander(white.T, degree) / np.sqrt(factorial(np.arange(degree + 1)))
    moments = np.prod([each[axis].T[powers[:, axis]] for axis in range(size)], axis=0)
    # Unit columns stop the solver from preferring the outermost draws.
    norms = np.linalg.norm(moments, axis=0)
    weights = nnls(moments / norms, moments.mean(axis=1), maxiter=50 * n_points)[0] / norms
    rows = np.flatnonzero(weights > 0)
    return rows, weights[rows] / weights.sum()
