"""From a GP with its data to its parameters, by the method that is asked for."""

import numpy as np

from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import blas_threads_for
from bayescal.gp import search
from bayescal.gp.fast.separable import suits_a_table
from bayescal.gp.least_error import minimise_leave_out_error
from bayescal.gp.pivots import MAX_INDUCING, with_inducing
from bayescal.gp.process import GaussianProcess
from bayescal.gp.trace import Trace

# The bound keeps the parameters near those at which the inducing inputs were chosen. So those come
# from an exact GP on this many samples, to within this gain in log density.
_ROUGH_SAMPLES, _ROUGH_TOLERANCE = 2000, 2.0
# Up to this size the exact GP is affordable, so the sparse one is used only if it loses nothing.
_LARGEST_CHECKED = 4000
# With more inducing inputs than this share of the samples, the exact GP is as quick. The first
# holds for a large set, and the second for one that has few more than ``MAX_INDUCING``.
_MAX_INDUCING_SHARES = np.array([0.5, 0.7])
# Off the fast path the time goes on gradients, and the sparse GP's are the dearer above this share.
_MAX_SHARE_WITH_GRADIENTS = 0.28


def made_sparse(
    process: GaussianProcess,
    n_inducing: int | None,
    rng: np.random.Generator,
    most: int = MAX_INDUCING,
) -> tuple[GaussianProcess, Floats]:
    """The sparse GP, and the rough ``theta`` at which its inducing inputs were chosen."""
    some = search.exact_on_some(process.changed(), _ROUGH_SAMPLES)
    with blas_threads_for(len(some)):
        rough = search.find_mode(some, _ROUGH_TOLERANCE).point
    return with_inducing(process, rough, n_inducing, rng, most), rough


def cheapest_form(
    process: GaussianProcess, rng: np.random.Generator
) -> tuple[GaussianProcess, Floats]:
    """The sparse GP if it is quicker and as good, or else the exact one; and a rough ``theta``."""
    if len(process) > _LARGEST_CHECKED:
        return made_sparse(process, None, rng)
    most = int(np.clip(MAX_INDUCING + 1, *_MAX_INDUCING_SHARES * len(process)))
    if not suits_a_table(process):
        most = int(_MAX_SHARE_WITH_GRADIENTS * len(process))
    sparse, theta = made_sparse(process, None, rng, most)
    return process if len(sparse.anchors) > most else sparse, theta


def point_estimate(
    process: GaussianProcess, inference: str, folds: Ints | None, start: Floats | None
) -> Trace:
    if inference == "loo":
        return Trace(minimise_leave_out_error(process, folds)[None, None], inference)
    find = search.maximise_evidence if inference == "evidence" else search.find_mode
    found = find(process, start=start)
    faults = () if found.converged else ("the search stopped short of an optimum",)
    return Trace(found.point[None, None], inference, faults=faults)
