"""Refit a stand-in to exact results at its own draws, until it predicts them well."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats
from bayescal.gp.sampling import stand_in
from bayescal.gp.sampling.chains import Settings, run_chains
from bayescal.gp.sampling.charts import Charts
from bayescal.gp.sampling.stand_in import Evaluations, Surface
from bayescal.gp.sampling.target import Target

_PILOT = Settings(draws=120, tune=80, chains=4, target_accept=0.7)
_MAX_ROUNDS = 12
# Fitting factorises a matrix of this order: one row for each value and each slope.
_MAX_EQUATIONS = 5500
# The milliseconds that a round may spend on values alone, to find where slopes are needed.
_PROBING = 300.0
# An error so large is no worse for being larger, and a failed evaluation counts as this.
_GROSS = 30.0


class Learner:
    """The stand-in, and the exact results that it rests on."""

    def __init__(
        self, target: Target, priors: Floats, rough: Floats, rng: np.random.Generator
    ) -> None:
        self.target, self._priors, self._rng = target, priors, rng
        size = rough.shape[1]
        self._plain, self.batch = Charts.plain(size), 3 * size + 20
        # Pilot runs explore a flatter posterior, so that the stand-in is known beyond the draws.
        self._heat = 1.0 / (1.0 + 1.6 / np.sqrt(size))
        self._z, self._known, self._pilots = rough[:0], list[Evaluations](), list[Floats]()
        self.learn(rough[: self.batch])

    @property
    def full(self) -> bool:
        equations = (len(self._z) + self.batch) * (len(self.target.mixing) + 1)
        return len(self._known) >= _MAX_ROUNDS or equations > _MAX_EQUATIONS

    def surface(self, charts: Charts, heat: float) -> Surface:
        return Surface(self._stand_in, self._priors, charts, heat)

    def log_posterior(self, z: Floats) -> Floats:
        """By the stand-in."""
        return self.surface(self._plain, 1.0).density(z)[0]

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
        self._stand_in = stand_in.fit(self.target.mixing, known)
        posterior = known.values + self._log_prior(self._z)
        self._starts = self._z[posterior >= np.median(posterior)]
        return np.where(sound, new.values + self._log_prior(z), -np.inf)

    def learn_from_worst(self, z: Floats, harm: Floats) -> None:
        """From distinct rows, each chosen with a chance that grows with its ``harm``."""
        z, first = np.unique(z, return_index=True, axis=0)
        keys = np.log(harm[first] + 1e-300) + self._rng.gumbel(size=len(z))
        self.learn(z[np.argsort(-keys)[: self.batch]])

    def _pilot(self) -> Floats:
        density = self.surface(self._plain, self._heat).density
        z = run_chains(density, self._starts, _PILOT, self._rng)[0]
        self._pilots.append(z.reshape(-1, z.shape[-1]))
        return self._rng.permutation(np.unique(self._pilots[-1], axis=0))

    def explore(self, wanted: float) -> float:
        """Learn until the sd of the error over the posterior is this small. It gives that sd."""
        probes, good, error = int(_PROBING / self.target.cost), 0, np.inf
        probing = probes >= 2 * self.batch
        while not self.full and good < 2:
            z = self._pilot()[: probes if probing else self.batch]
            used = self.log_posterior(z)
            exact = self.exact(z) if probing else self.learn(z)
            errors = np.clip(exact - used, -_GROSS, _GROSS)
            # A place matters if either density has its mass there.
            weights = softmax((1.0 - self._heat) * used + np.clip(errors, 0.0, 5.0))
            errors -= weights @ errors
            error = float(np.sqrt(weights @ errors**2))
            good = (good + 1) * (error < wanted)
            if probing:
                if good and len(self._known) > 2:
                    break
                self.learn_from_worst(z, np.sqrt(weights) * errors**2)
        return error

    def charts(self, heat: float) -> Charts:
        """For the stand-in's posterior, times ``heat``."""
        charts = Charts.around(np.vstack(self._pilots[-3:] or [self._pilot()]), self._rng)
        for _ in range(2):
            charts = charts.improved(lambda z: heat * self.log_posterior(z), self._rng)
        return charts
