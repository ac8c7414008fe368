"""Choose the inducing points of a sparse GP."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from bayescal.models.gp.optimise import maximise_evidence
from bayescal.models.gp.problem import Problem
from bayescal.models.gp.sparse import JITTER
from bayescal.spectra import Floats

#: Unless the user sets their number, there are at most this many.
MAX_INDUCING = 1000
_CANDIDATES = 4000
# Further points are not worth their time once they miss this little, next to the noise variance.
_MISSED_SHARE = 0.01


def choose_inducing(
    features: Floats, y: Floats, kernel: str, n_inducing: int | None, rng: np.random.Generator
) -> Floats:
    """Rows of ``features``, each the one that those before it explain least.

    That is the pivot order of a Cholesky factorisation, at a length scale fitted to a subset.
    """
    limit = n_inducing or MAX_INDUCING
    rows = rng.permutation(len(y))[: max(_CANDIDATES, 2 * limit)]
    candidates = Problem(features[rows], y[rows], kernel)
    theta = maximise_evidence(candidates.subset(min(len(rows), 1500)), 1e-2).point
    matrix, _ = candidates.split_kernel(candidates.metric(theta))
    total = matrix.trace()
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=JITTER, lower=1, overwrite_a=1)
    count = min(rank, limit)
    if n_inducing is None:
        missed = total - np.cumsum(np.square(np.tril(factor[:, :count])).sum(axis=0))
        allowed = _MISSED_SHARE * len(rows) * candidates.noise_ratios(theta)[0]
        count = min(count, 1 + int(np.sum(missed > allowed)))
    return features[rows[pivots[: max(count, 1)] - 1]]
