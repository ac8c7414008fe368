"""NUTS on a table, until the table and the diagnostics both hold."""

from functools import partial

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.fast import table as tables
from bayescal.gp.fast.separable import Separable
from bayescal.gp.prior_density import separable_derivatives
from bayescal.gp.sampling.chains import Effort, Settings, run_chains, trace_of
from bayescal.gp.trace import Trace, diagnose

_MAX_WIDENINGS = 12
# Each doubles the factorisations.
_MAX_REFINEMENTS = 3
# Rough draws that are less effective than this show a posterior on which NUTS would fail.
_LEAST_EFFECTIVE = 0.2
_TRANSPORTED_DRAWS = 10_000
# Below this size, checking a table costs much less than a run that would have to be repeated.
_CHECKED_FIRST = 250
# About twenty ordinary runs.
_MAX_STEPS_PER_DRAW = 80.0


def _suits_the_shear(model: Separable, centre: Floats) -> bool:
    """A prior that limits or pins a parameter, or a known part of the noise, would bend it."""
    process, density = model.process, model.process.prior_density
    pinned = separable_derivatives(density.log_density_of_z, centre).information.max() > 10.0
    known = process.noise.mean_laboratory / process.unknown_variance(process.values(centre))
    return bool(density.unlimited and not pinned and known < 0.1)


class _Table:
    """The density on a table, which grows wider and finer until it holds at the draws of ``z``."""

    def __init__(self, model: Separable, priors: Floats, sheared: bool, z: Floats) -> None:
        self._model, self._prior = model, model.process.prior_density
        self._on = partial(tables.TableDensity, model, priors=priors, sheared=sheared)
        self._widenings, self._refinements = 0, 0
        self._adopt(tables.first_grid(model, self._prior.theta(z)[0]))

    def _adopt(self, grid: tables.EvenGrid) -> None:
        self._grid, self.density = grid, self._on(grid)

    def had_to_widen(self, z: Floats, close: float) -> bool:
        wider = self._grid.widened(self._model.coordinates(self._prior.theta(z)[0]), close)
        if wider is None or self._widenings == _MAX_WIDENINGS:
            return False
        self._widenings += 1
        self._adopt(wider)
        return True

    def had_to_refine(self, z: Floats) -> bool:
        """If it did not, ``error`` and ``allowed`` are those at these draws."""
        posterior = self.density.function(self.density.from_z(z))[0]
        used = posterior - self._prior.log_density_of_z(z).sum(axis=1)
        theta = self._prior.theta(z)[0]
        self.error, self.allowed = tables.error_at_draws(self._model, self._grid, theta, used)
        if self.error <= self.allowed or self._refinements == _MAX_REFINEMENTS:
            return False
        self._refinements += 1
        self._adopt(self._grid.refined())
        return True


def sample_on_table(
    model: Separable, priors: Floats, rough: Floats, settings: Settings, rng: np.random.Generator
) -> Trace:
    """``rough`` are draws of ``z`` from an approximation of the posterior."""
    n, sheared = len(model.process), _suits_the_shear(model, np.median(rough, 0))
    table, effort = _Table(model, priors, sheared, rough), Effort(settings, _MAX_STEPS_PER_DRAW)
    awkward = False
    while True:
        target, transport = table.density, None
        starts, effective = tables.rough_draws(target, target.from_z(rough), rng)
        if awkward := sheared and (awkward or effective < _LEAST_EFFECTIVE):
            # Imported here, since that compiles it.
            from bayescal.gp.fast.transport import Transport

            transport = Transport(target, starts, n)
            starts = transport.to_u(rng.standard_normal((_TRANSPORTED_DRAWS, starts.shape[1])))
        rough = target.to_z(starts)
        if table.had_to_widen(rough, 0.9):
            awkward = True
            continue
        if n < _CHECKED_FIRST and table.had_to_refine(rough):
            continue
        if transport is None:
            u, statistics = run_chains(target.function, starts, effort.settings, rng)
        else:
            u, statistics = transport.run_chains(effort.settings, rng)
        trace = trace_of(model.process.prior_density, z := target.to_z(u), statistics)
        effort.spend(trace)
        drawn = z.reshape(-1, z.shape[-1])
        if table.had_to_widen(drawn, 0.99) or table.had_to_refine(drawn):
            continue
        trace = diagnose(trace, table.error, table.allowed)
        if not trace.faults or table.error > table.allowed:
            return trace
        if sheared and not awkward:
            awkward = True
        elif not effort.try_harder(trace):
            return trace
