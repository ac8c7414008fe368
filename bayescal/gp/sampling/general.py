"""NUTS for any GP: on a stand-in for the likelihood, with the draws then held to the exact one.

The draws are resampled by their importance weights, which removes the stand-in's error.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import softmax

from bayescal.core.spectra import Floats
from bayescal.gp.sampling.chains import Effort, Settings, run_chains, trace_of
from bayescal.gp.sampling.charts import systematic
from bayescal.gp.sampling.learning import Learner
from bayescal.gp.sampling.target import Target
from bayescal.gp.trace import Trace, diagnose

# Weights are tame if the draws come from a slightly flatter density.
_WEIGHTED_HEAT = 0.9
# The sd of the error in log density that is good enough to be weighted, and that may be left
# where weights would cost too much.
_WEIGHABLE, _TOLERABLE = 0.35, 0.5
# In milliseconds for each exact value: weights are always used below the first, a better stand-in
# is tried first above the second, and they are never used above the third.
_CHEAP, _DEAR, _TOO_DEAR = 0.3, 2.5, 20.0
# Where values are cheap, each step of NUTS offers several draws, each in a chart of its own.
_MOST_OFFERED = 3
# No draw is repeated more often than this. The share of the weight which that cuts off is a fault
# above the first figure, and is worth another run above the second.
_MAX_COPIES, _TOLERABLE_LOSS, _SMALL_LOSS = 8, 0.03, 0.005
_MAX_STEPS_PER_DRAW = 100.0
_MAX_RUNS = 3


def sample_on_stand_in(
    target: Target, priors: Floats, rough: Floats, settings: Settings, rng: np.random.Generator
) -> Trace:
    """``rough`` are draws of ``z`` from an approximation of the posterior."""
    learner, effort = Learner(target, priors, rough, rng), Effort(settings, _MAX_STEPS_PER_DRAW)
    negligible = 0.0 if target.cost < _CHEAP else target.negligible
    # With few parameters, a stand-in that needs no weights is the quicker way.
    unweighted = negligible and (rough.shape[1] <= 5 or target.cost > _DEAR)
    error = learner.explore(negligible if unweighted else _WEIGHABLE)
    while error <= negligible or target.cost > _TOO_DEAR:
        allowed = _TOLERABLE if target.cost > _TOO_DEAR else 2 * negligible
        z, statistics = _run(learner, effort, 1.0, 1, rng)
        some, full = rng.permutation(np.concatenate(z))[: learner.batch], learner.full
        trace = trace_of(target.prior, z, statistics | {"lp": learner.log_posterior(z)})
        gaps = learner.exact(some) - learner.log_posterior(some)
        error = float(np.maximum(gaps, -1e3).std())
        if error <= allowed or (full and target.cost > _TOO_DEAR):
            return diagnose(trace, error, allowed)
        learner.learn(np.unique(some, axis=0))
    return _weighted(learner, effort, rng)


def _weighted(learner: Learner, effort: Effort, rng: np.random.Generator) -> Trace:
    cost, draws = learner.target.cost, effort.settings.draws
    offered = int(np.clip(_CHEAP / cost, 1, _MOST_OFFERED))
    for run in range(1, _MAX_RUNS + 1):
        z, statistics = _run(learner, effort, _WEIGHTED_HEAT, offered, rng)
        exact = learner.exact(z)
        weights = softmax(exact - _WEIGHTED_HEAT * learner.log_posterior(z))
        capped = np.minimum(weights, _MAX_COPIES / (len(z) * draws))
        lost = max(1.0 - float(capped.sum()), 0.0)
        # Each chain is resampled in order, so that ArviZ sees a repeated draw as one.
        chains, kept = np.arange(len(z))[:, None], systematic(capped, draws, rng)
        # A divergence counts even if its draw is dropped.
        own = {"lp": exact[chains, kept], "diverging": statistics["diverging"]}
        statistics = {name: v[chains, kept // offered] for name, v in statistics.items()} | own
        trace = trace_of(learner.target.prior, z[chains, kept], statistics)
        trace = diagnose(trace, lost, _TOLERABLE_LOSS)
        sound = not trace.faults and (lost < _SMALL_LOSS or cost > _CHEAP)
        if sound or draws < 100 or effort.exhausted or run == _MAX_RUNS - (cost > _DEAR):
            break
        # The weights have shown where the stand-in is worst, and more draws make up for the rest.
        learner.learn_from_worst(np.concatenate(z), weights.ravel() ** 3)
        offered += 1
    return trace


def _run(
    learner: Learner, effort: Effort, heat: float, offered: int, rng: np.random.Generator
) -> tuple[Floats, dict[str, Any]]:
    """Draws of ``z`` from the stand-in, ``offered`` for each step, and the steps' statistics."""
    charts = learner.charts(heat)
    surface, size = learner.surface(charts, heat), charts.means.shape[1]
    starts = rng.standard_normal((200, size))
    starts = starts[np.argsort(-surface.density(starts)[0])[:100]]
    while True:
        u, statistics = run_chains(surface.density, starts, effort.settings, rng)
        chosen = rng.permuted(systematic(surface.shares(u), offered, rng), axis=-1)
        z = charts.points(u, chosen)
        trace = diagnose(trace_of(learner.target.prior, z[:, :, 0], statistics))
        effort.spend(trace)
        if not effort.try_harder(trace):
            return z.reshape(len(z), -1, size), statistics
