"""A permutation test of whether two blocks of spectra have the same mean."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.models.linear.factors import NEGLIGIBLE_IN_PRODUCTS

#: Rows of each block that the test needs at most; more add cost and little power.
MOST_ROWS = 400
_PERMUTATIONS = 999
# Ridges, relative to the mean eigenvalue. The small one sees a shift in a quiet direction, and the
# large one a shift along the main variation.
_RIDGES = np.array([0.01, 1.0, 30.0])


def shift_p_value(a: Floats, b: Floats, rng: np.random.Generator) -> float:
    """The share of random divisions of the rows whose means differ as much as these two do.

    The measure is Hotelling's T² with a ridge, at whichever ridge it is most unusual. The scatter
    of all rows together is the same for every division, so one decomposition serves them all.
    """
    rows = np.vstack([a, b])
    rows -= rows.mean(axis=0)
    tall = len(rows) > rows.shape[1]
    squares, vectors = np.linalg.eigh(rows.T @ rows if tall else rows @ rows.T)
    kept = squares > NEGLIGIBLE_IN_PRODUCTS * squares[-1]
    squares, vectors = squares[kept], vectors[:, kept]
    scores = rows @ vectors if tall else vectors * np.sqrt(squares)
    in_a = np.tile(np.arange(len(rows)) < len(a), (1 + _PERMUTATIONS, 1)).astype(float)
    rng.permuted(in_a[1:], axis=1, out=in_a[1:])
    measures = (in_a @ scores) ** 2 @ (1 / (squares[:, None] + _RIDGES * squares.mean()))
    unusual = ((measures - measures.mean(axis=0)) / (measures.std(axis=0) + 1e-300)).max(axis=1)
    return float(np.mean(unusual >= unusual[0] - 1e-9))
