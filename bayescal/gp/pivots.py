"""Choose the inducing inputs of a sparse GP."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.pairs import OwnPairs, Pairs, Points
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solvers.sparse import JITTER
from bayescal.gp.solvers.trend import Split

#: Unless the user sets their number, a large set has at most this many.
MAX_INDUCING = 1000
_CANDIDATES = 4000
# Further points are not worth their time once they miss this little, next to the noise variance.
# Past ``MAX_INDUCING`` each costs more, and the second share holds: it loses 1 to 2% of RMSEP.
_MISSED_SHARE, _MISSED_BY_MANY = 0.01, 0.02
# The kernel is computed for this many of the likeliest next pivots at once.
_BATCH = 32


def with_inducing(
    process: GaussianProcess,
    theta: Floats,
    n_inducing: int | None,
    rng: np.random.Generator,
    most: int = MAX_INDUCING,
) -> GaussianProcess:
    """A sparse GP, each of whose inducing inputs is the sample that those before it explain least.

    That is the pivot order of a Cholesky factorisation of the kernel at ``theta``.
    """
    limit, covariance, values = (
        n_inducing or most,
        process.covariance,
        process.values(theta),
    )
    rows = rng.permutation(len(process))[: max(_CANDIDATES, 2 * limit)]
    matrix = process.columns.matrix(process.inputs[rows])
    points = Points(matrix - process.columns.centre, process.columns.variances)
    at_origin = covariance(values, Pairs(covariance.origin, covariance.origin))
    split = Split(at_origin.rest.item(), np.sqrt(at_origin.constant + at_origin.rest.item()))
    with_origin = covariance(values, Pairs(points, covariance.origin)).rest[:, 0]
    w = split.w(with_origin)
    missed = split.own(covariance(values, OwnPairs(points, points)).rest[:, 0], w)
    noise = process.unknown_variance(values) + process.noise.mean_laboratory
    floor = JITTER * covariance.signal_variance(values)

    factor, pivots = np.empty((min(limit, len(rows)), len(rows))), list[int]()
    ready, done = dict[int, Floats](), 0
    for count, column in enumerate(factor):
        pivot = int(missed.argmax())
        share = _MISSED_SHARE if count < MAX_INDUCING else _MISSED_BY_MANY
        allowed = 0.0 if n_inducing else share * noise
        if count and (missed[pivot] <= floor or missed.mean() <= allowed):
            break
        if pivot not in ready:
            batch = np.union1d(np.argsort(missed)[-_BATCH:], pivot)
            block = covariance(values, Pairs(points[batch], points)).rest - with_origin
            block -= np.outer(w[batch], split.root + w) + factor[:count, batch].T @ factor[:count]
            ready, done = dict(zip(batch.tolist(), block, strict=True)), count
        column[:] = ready[pivot] - factor[done:count, pivot] @ factor[done:count]
        column /= np.sqrt(max(missed[pivot], floor))
        missed -= column**2
        pivots.append(pivot)
    return process.changed(inducing=matrix[pivots])
