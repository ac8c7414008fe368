"""Choose the inducing points of a sparse GP."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from bayescal.models.gp.optimise import maximise_evidence
from bayescal.models.gp.problem import Problem
from bayescal.spectra import Floats

_CANDIDATES = 4000


def choose_inducing(
    features: Floats, y: Floats, kernel: str, n_inducing: int, rng: np.random.Generator
) -> Floats:
    rows = rng.permutation(len(y))[: max(_CANDIDATES, 2 * n_inducing)]
    candidates = Problem(features[rows], y[rows], kernel)
    theta = maximise_evidence(candidates.subset(min(len(rows), 1000)), 1e-2).point
    matrix, _ = candidates.split_kernel(candidates.metric(theta))
    _, pivots, rank, _ = lapack.dpstrf(matrix, lower=1, overwrite_a=1)
    return features[rows[pivots[: min(rank, n_inducing)] - 1]]
