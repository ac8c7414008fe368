"""Refit a stand-in to exact results at its own draws, until it predicts them well."""

from typing import Any

import numpy as np
from scipy.special import softmax

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats
from bayescal.gp.sampling import stand_in
from bayescal.gp.sampling.chains import Settings, run_chains
from bayescal.gp.sampling.charts import Charts, systematic
from bayescal.gp.sampling.stand_in import Evaluations, Surface
from bayescal.gp.sampling.target import Target

_PILOT, _PILOT_OFFERS = Settings(draws=150, tune=50, chains=2, target_accept=0.7), 4
_MAX_ROUNDS = 12
# Fitting factorises a matrix of this order: one row for each value and each slope.
# Where values are cheap, more of them are quicker than a larger matrix.
_MAX_EQUATIONS, _MAX_EQUATIONS_IF_CHEAP = 5500, 3200
# The milliseconds that a round may spend on values alone, to find where slopes are needed.
_PROBING, _MOST_PROBES, _MOST_STEPS = 300.0, 1200, 3
# An error so large is no worse for being larger, and a failed evaluation counts as this.
_GROSS = 4.0
# In milliseconds for each value.
_VERY_DEAR = 30.0


class Learner:
    """The stand-in, and the exact results that it rests on."""

    def __init__(
        self, target: Target, priors: Floats, rough: Floats, rng: np.random.Generator
    ) -> None:
        self.target, self._priors, self._rng = target, priors, rng
        size = rough.shape[1]
        self._plain = Charts.plain(size)
        self.batch = min(3 * size + 20, max(size + 10, _MAX_EQUATIONS // (3 * size + 3)))
        #: Values are this dear only with many samples, whose posterior is near a normal.
        self.sparing = target.cost > _VERY_DEAR
        if self.sparing:
            self.batch = min(self.batch, 2 * size + 10)
        # Pilot runs explore a flatter posterior, so that the stand-in is known beyond the draws.
        self._heat = 1.0 / (1.0 + 1.6 / np.sqrt(size))
        self._z, self._known, self._recent = rough[:0], list[Evaluations](), [rough]
        affordable = int(_PROBING / target.cost)
        self._probes = affordable if affordable >= 2 * self.batch else 0
        self.learn(rough[: self.batch])

    @property
    def full(self) -> bool:
        equations = (len(self._z) + self.batch) * (len(self.target.mixing) + 1)
        cheap = self._probes >= _MOST_PROBES and len(self._known) > 2
        most = _MAX_EQUATIONS_IF_CHEAP if cheap else _MAX_EQUATIONS
        return len(self._known) >= _MAX_ROUNDS or equations > most

    def log_posterior(self, z: Floats) -> Floats:
        """By the stand-in."""
        return np.asarray(Surface(self._stand_in, self._priors, self._plain, 1.0).density(z)[0])

    def _log_prior(self, z: Floats) -> Floats:
        return self.target.prior.log_density_of_z(z).sum(axis=-1)

    def exact(self, z: Floats) -> Floats:
        """The log posterior. A repeated row is evaluated once."""
        points, inverse = np.unique(z.reshape(-1, z.shape[-1]), return_inverse=True, axis=0)
        values = self.target.values(self.target.prior.theta(points)[0]) + self._log_prior(points)
        return np.where(np.isfinite(values), values, -np.inf)[inverse].reshape(z.shape[:-1])

    def learn(self, z: Floats) -> Floats:
        """Refit with exact values and slopes at these rows too. It gives their log posterior."""
        theta = self.target.prior.theta(z)[0]
        results = [self.target.derivatives(point) for point in progress(theta, "Preparing")]
        new = Evaluations(theta, *map(np.array, zip(*results, strict=True)))
        sound = np.isfinite(new.values) & np.isfinite(new.informations).all(axis=(1, 2))
        self._known.append(Evaluations(*(part[sound] for part in new)))
        self._z = np.vstack([self._z, z[sound]])
        known = Evaluations(*map(np.concatenate, zip(*self._known, strict=True)))
        self._stand_in = stand_in.fit(self.target.mixing, known, self.target.slope_error)
        posterior = known.values + self._log_prior(self._z)
        self._best = self._z[posterior >= np.median(posterior)]
        return np.where(sound, new.values + self._log_prior(z), -np.inf)

    def learn_from_worst(self, z: Floats, harm: Floats) -> None:
        """From distinct rows, each chosen with a chance that grows with its ``harm``."""
        z, first = np.unique(z, return_index=True, axis=0)
        keys = np.log(harm[first] + 1e-300) + self._rng.gumbel(size=len(z))
        self.learn(z[np.argsort(-keys)[: self.batch]])

    def run(self, settings: Settings, heat: float, offered: int) -> tuple[Floats, dict[str, Any]]:
        """NUTS on the stand-in's posterior, times ``heat``, in charts that are fitted to it.

        Each step offers several draws of ``z``, as (chain, step, draw, parameter).
        """
        rng = self._rng
        charts = Charts.around(np.vstack([*self._recent[-2:], self._best]), rng)
        for _ in range(1 if settings is _PILOT else 2):
            charts = charts.improved(lambda z: heat * self.log_posterior(z), rng)
        surface = Surface(self._stand_in, self._priors, charts, heat)
        starts = rng.standard_normal((100, charts.means.shape[1]))
        starts = starts[np.argsort(-surface.density(starts)[0])[:50]]
        u, statistics = run_chains(surface.density, starts, settings, rng)
        z = charts.points(u, rng.permuted(systematic(surface.shares(u), offered, rng), axis=-1))
        flat = z.reshape(-1, z.shape[-1])
        self._recent.append(flat[:: len(flat) // 2000 + 1])
        return z, statistics

    def _wander(self, z: Floats, exact: Floats, heat: float, steps: int) -> tuple[Floats, Floats]:
        """Metropolis steps on the exact density, which may go where the stand-in is far too low.

        Each step is along the difference of two other draws (ter Braak 2006).
        """
        rng = self._rng
        for _ in range(steps):
            lengths = np.exp(rng.uniform(-2.0, 0.0, (len(z), 1)))
            proposed = z + lengths * (rng.permutation(z) - rng.permutation(z))
            there = self.exact(proposed)
            moved = heat * there + rng.exponential(size=len(z)) > heat * exact
            z, exact = np.where(moved[:, None], proposed, z), np.where(moved, there, exact)
        return z, exact

    def study(self, z: Floats, heat: float, wanted: float = 0.0) -> float:
        """The sd of the error over the posterior, from draws of the stand-in times ``heat``.

        It learns from them, unless values alone have shown that sd to be below ``wanted``.
        """
        z = self._rng.permutation(np.unique(z.reshape(-1, z.shape[-1]), axis=0))
        if self._probes:
            z = z[: min(self._probes, _MOST_PROBES)]
            steps = min(self._probes // len(z) - 1, _MOST_STEPS)
            z, exact = self._wander(z, self.exact(z), heat, steps)
            used = self.log_posterior(z)
        else:
            used, exact = self.log_posterior(z[: self.batch]), self.learn(z[: self.batch])
        errors = np.nan_to_num(exact - used, nan=0.0, neginf=-1e3, posinf=1e3)
        errors -= np.median(errors)
        # A place matters if either density has its mass there.
        highest = used + np.maximum(errors, 0.0)
        weights = softmax((1.0 - heat) * highest + np.clip(heat * errors, 0.0, 1.0))
        errors = np.clip(errors - weights @ np.clip(errors, -1.0, 1.0), -_GROSS, _GROSS)
        error = float(np.sqrt(weights @ errors**2))
        if self._probes and error >= wanted:
            self.learn_from_worst(z, np.sqrt(weights) * errors**2)
        return error

    def explore(self, wanted: float) -> float:
        """Learn until the error is this small: twice running, if values are of middling cost."""
        good, error = 0, np.inf
        while not self.full and good < (1 if self._probes or self.sparing else 2):
            z = self.run(_PILOT, self._heat, _PILOT_OFFERS)[0]
            enough = wanted if len(self._known) > 2 or not self._probes else 0.0
            error = self.study(z, self._heat, enough)
            good = (good + 1) * (error < enough)
        return error
