"""Find the mode of the parameters of the user's GP, and sample around it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import optimize

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats
from bayescal.gp.cubature import matching_low_moments
from bayescal.gp.layout import Layout
from bayescal.gp.prior_density import PriorDensity
from bayescal.gp.priors import Prior
from bayescal.gp.sampling.chains import Settings, run_chains
from bayescal.gp.sampling.compiled import prior_table
from bayescal.gp.sampling.general import sample_on_stand_in
from bayescal.gp.sampling.target import Target
from bayescal.gp.search import Optimum
from bayescal.gp.solution import Derivatives
from bayescal.gp.trace import Trace, diagnose
from bayescal.models.custom.likelihood import log_density, log_posterior

if TYPE_CHECKING:
    from bayescal.models.custom.graphs import Graphs

_N_TRIALS, _N_SEARCHES = 30, 3
_STEP = 1e-3
# With more parameters, a stand-in for the density takes too many exact values to learn.
_MOST_LEARNED = 16
_WIDE = 10.0
# Each stand-in keeps a matrix of samples by samples, and together they hold this many values.
_KEPT_VALUES = 2**25
_FEWEST_STAND_INS, _MOST_STAND_INS = 10, 60


def infer(graphs: Graphs, settings: Settings | None, rng: np.random.Generator) -> Trace:
    """Draws by NUTS or, without settings, the mode. ``theta`` is on the unconstrained scale."""
    mode = find_mode(graphs, rng)
    if settings is None or not graphs.layout:
        faults = () if mode.converged else ("the search stopped short of an optimum",)
        return Trace(mode.point[None, None], "map", faults=faults)
    sizes, axes = np.linalg.eigh(mode.information)
    spread = axes / np.sqrt(np.maximum(sizes, 0.1))
    # A hierarchy may have no mode, since its density grows without end as a spread goes to zero.
    if mode.converged and len(sizes) <= _MOST_LEARNED:
        trace = _on_stand_in(graphs, mode.point, spread, settings, rng)
        if not trace.faults or settings.draws < 100:
            return trace
    jitter = rng.uniform(-1, 1, (100, len(sizes)))
    starts = mode.point + jitter @ spread.T if mode.converged else graphs.start + jitter
    z, statistics = run_chains(partial(log_posterior, graphs), starts, settings, rng)
    return diagnose(Trace(z, "nuts", statistics), logs=False)


def _on_stand_in(
    graphs: Graphs, centre: Floats, spread: Floats, settings: Settings, rng: np.random.Generator
) -> Trace:
    """As GPR samples, in the coordinates x of z = centre + spread x.

    The user's priors need not be independent, so the stand-in learns them with the likelihood. It
    is given a wide normal prior for x, which is divided out of what it learns.
    """
    size, n = len(centre), len(graphs.definition.y)
    prior = PriorDensity(Layout(["x"], {"x": size}), {"x": Prior("LogNormal", mu=0, sigma=_WIDE)})

    def derivatives(x: Floats) -> Derivatives:
        value, gradient = log_posterior(graphs, centre + spread @ x)
        value -= prior.log_density_of_z(x).sum()
        return Derivatives(value, gradient @ spread + x / _WIDE**2, np.eye(size))

    def values(x: Floats) -> Floats:
        found = [log_density(graphs, z) for z in progress(centre + x @ spread.T, "Checking")]
        return found - prior.log_density_of_z(x).sum(axis=1)

    target = Target(prior, np.eye(size), derivatives, values, 1.2 + 4.0 * (n / 360) ** 2.4)
    rough = np.vstack([np.zeros(size), rng.standard_normal((500, size))])
    found = sample_on_stand_in(target, prior_table(prior, rough[0]), rough, settings, rng)
    statistics = {k: v for k, v in found.statistics.items() if k != "log_marginal_likelihood"}
    trace = Trace(centre + found.theta @ spread.T, "nuts", statistics)
    error = found.diagnostics["likelihood_error"]
    trace = diagnose(trace, error, np.inf, logs=False)
    return replace(trace, faults=trace.faults or found.faults)


def stand_ins(draws: Floats, n_samples: int) -> tuple[Floats, Floats]:
    """A few of the draws, and weights with which they have the moments of all."""
    most = int(np.clip(_KEPT_VALUES // n_samples**2, _FEWEST_STAND_INS, _MOST_STAND_INS))
    rows, weights = matching_low_moments(draws, most)
    return draws[rows], weights


def find_mode(graphs: Graphs, rng: np.random.Generator) -> Optimum:
    """The best of a few searches, since one from the priors' centre may end at "all is noise"."""
    density, size = partial(log_posterior, graphs), len(graphs.start)
    trials = graphs.start + np.vstack([np.zeros(size), rng.uniform(-3, 3, (_N_TRIALS, size))])
    values = np.array([density(z)[0] for z in trials])
    if not np.isfinite(values).any():
        raise ValueError(
            "The model gives the references no density at any starting value: its covariance is "
            "not positive definite, or it holds NaN. Check the covariance function, and that the "
            "noise is above zero."
        )
    if not size:
        return Optimum(graphs.start, values[0], np.empty((0, 0)), True)
    best = [0, *(1 + np.argsort(-values[1:]))][:_N_SEARCHES]

    def cost(z: Floats, wall: float) -> tuple[float, Floats]:
        value, gradient = density(z)
        # The line search gives up at an infinite cost, and steps back from a high one.
        return min(-value, wall), -gradient

    searches = [
        optimize.minimize(cost, trials[row], (abs(values[row]) * 2 + 1e3,), "L-BFGS-B", jac=True)
        for row in best
        if np.isfinite(values[row])
    ]
    point = min(searches, key=lambda search: search.fun).x
    value, gradient = density(point)
    slopes = [density(point - step)[1] - density(point + step)[1] for step in _STEP * np.eye(size)]
    information = (slopes + np.transpose(slopes)) / (4 * _STEP)
    sizes, axes = np.linalg.eigh(information)
    left_to_gain = np.sum((gradient @ axes) ** 2 / np.maximum(sizes, 1e-6)) / 2
    return Optimum(point, value, information, bool(left_to_gain < 0.05))
