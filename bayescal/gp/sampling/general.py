"""NUTS for any GP: on a stand-in for the likelihood, with the draws then held to the exact one.

The draws are resampled by their importance weights, which removes the stand-in's error.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from bayescal.core.spectra import Floats
from bayescal.gp.sampling.chains import Effort, Settings, trace_of
from bayescal.gp.sampling.charts import systematic
from bayescal.gp.sampling.learning import Learner
from bayescal.gp.sampling.target import Target
from bayescal.gp.trace import Trace, diagnose, wanted_ess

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
_MAX_COPIES, _TOLERABLE_LOSS, _SMALL_LOSS = 8, 0.03, 0.01
_MAX_STEPS_PER_DRAW = 100.0
_MAX_RUNS = 3
# Shorter chains cannot pass the diagnostics, and are not run again.
_FEWEST_JUDGED = 100


def sample_on_stand_in(
    target: Target, priors: Floats, rough: Floats, settings: Settings, rng: np.random.Generator
) -> Trace:
    """``rough`` are draws of ``z`` from an approximation of the posterior."""
    learner, effort = Learner(target, priors, rough, rng), Effort(settings, _MAX_STEPS_PER_DRAW)
    negligible = 0.0 if target.cost < _CHEAP else target.negligible
    if learner.sparing:  # the check of the draws still follows, and learns from a failure
        negligible = max(negligible, _TOLERABLE / 2)
    # With few parameters, a stand-in that needs no weights is the quicker way.
    unweighted = negligible and (rough.shape[1] <= 4 or target.cost > _DEAR)
    error = learner.explore(negligible if unweighted else _WEIGHABLE if negligible else _TOLERABLE)
    while error <= negligible or target.cost > _TOO_DEAR:
        z, statistics = _run(learner, effort, 1.0, 1)
        allowed = _TOLERABLE if target.cost > _TOO_DEAR else 2 * negligible
        some = rng.permutation(np.concatenate(z))[: learner.batch]
        error = float(np.maximum(learner.exact(some) - learner.log_posterior(some), -1e3).std())
        if error <= allowed or (learner.full and target.cost > _TOO_DEAR):
            statistics["lp"] = learner.log_posterior(z)
            return diagnose(trace_of(target.prior, z, statistics), error, allowed)
        learner.learn(np.unique(some, axis=0))
    return _weighted(learner, effort, rng)


def _weighted(learner: Learner, effort: Effort, rng: np.random.Generator) -> Trace:
    cost, prior, draws = learner.target.cost, learner.target.prior, effort.settings.draws
    offered, runs_left = int(np.clip(_CHEAP / cost, 1, _MOST_OFFERED)), _MAX_RUNS - (cost > _DEAR)
    while True:
        z, statistics = _run(learner, effort, _WEIGHTED_HEAT, offered)
        exact = learner.exact(z)
        weights = softmax(exact - _WEIGHTED_HEAT * learner.log_posterior(z))
        capped = np.minimum(weights, _MAX_COPIES / (len(z) * draws))
        lost = max(1.0 - float(capped.sum()), 0.0)
        # Each chain is resampled in order, so that ArviZ sees a repeated draw as one.
        chains, kept = np.arange(len(z))[:, None], systematic(capped + 1e-300, draws, rng)
        # A divergence counts even if its draw is dropped.
        diverging = statistics["diverging"].reshape(len(z), draws, -1).any(axis=2)
        statistics = {name: v[chains, kept // offered] for name, v in statistics.items()}
        statistics |= {"lp": exact[chains, kept], "diverging": diverging}
        trace = diagnose(trace_of(prior, z[chains, kept], statistics), lost, _TOLERABLE_LOSS)
        runs_left -= 1
        sound = not trace.faults and lost < _SMALL_LOSS
        if sound or draws < _FEWEST_JUDGED or effort.exhausted or not runs_left:
            return trace
        # The weights have shown where the stand-in is worst, and more draws make up for the rest.
        learner.learn_from_worst(np.concatenate(z), weights.ravel() ** 3)
        shortfall = wanted_ess(len(z) * draws) / trace.diagnostics["min_ess_bulk"]
        last, longer = effort.settings, int(np.clip(1.0 + 1.5 * np.nan_to_num(shortfall), 1, 3))
        thin = -(-last.thin // longer)
        effort.settings = replace(last, draws=longer * last.draws, thin=thin)


def _run(
    learner: Learner, effort: Effort, heat: float, offered: int
) -> tuple[Floats, dict[str, Any]]:
    """Draws of the stand-in that pass the diagnostics, ``offered`` for each step of each chain."""
    studied = False
    while True:
        z, statistics = learner.run(effort.settings, heat, offered)
        trace = diagnose(trace_of(learner.target.prior, z[:, :, 0], statistics))
        effort.spend(trace)
        if trace.faults and not studied and effort.settings.draws >= _FEWEST_JUDGED:
            # A false peak in the stand-in traps NUTS, and is quicker to remove than to outlast.
            learner.study(z, heat)
            accept = effort.settings.more_careful(trace).target_accept
            effort.settings, studied = replace(effort.settings, target_accept=accept), True
        elif not effort.try_harder(trace):
            return z.reshape(len(z), -1, z.shape[-1]), statistics
