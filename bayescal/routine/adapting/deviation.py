"""The posterior of the deviation between new references and the old model's predictions.

    residual = level + slope * (prediction - centre) + shape(spectrum) + noise

Each of the four parts is normal, with a scale of its own. Given the scales, the first three
integrate out (Rasmussen and Williams 2006, section 2.7), and the scales are integrated by
importance sampling, together with any references that are only limits. ``definition.py`` states
the same model in PyMC.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy import special, stats

from bayescal.core.distribution import Mixture, normal_log_density
from bayescal.core.records import stored
from bayescal.core.spectra import Floats

SCALES = ("level_sd", "slope_sd", "shape_sd", "noise_sd")
#: The log of each scale is that of its median, plus a part of its own, plus a part that all share:
#: conditions that differ much in one way tend to differ in the others. These are their sds.
OWN_SD, SHARED_SD = (1.2, 0.7, 0.45, 0.3), (1.15, 0.7, 0.45, 0.42)

_POINTS = 512
#: A proposal is this many times as wide as the posterior that the round before it found.
_WIDER = 1.3
_ROUNDS = 6
_ORDERS = 60
#: Afresh, the slope, the shape and the noise each have this share of the references' sd.
_AFRESH = 0.75


@stored("deviation", "residuals centred shape noise medians trusted own_sd shared_sd censoring")
@dataclass(frozen=True, eq=False)
class Deviation:
    """What the check samples show, on the response scale, and the prior."""

    #: Each reference less the old model's prediction, and that prediction less its centre.
    residuals: Floats
    centred: Floats
    #: The shape's covariance between the samples, and their noise variances, at scales of one.
    shape: Floats
    noise: Floats
    #: The prior median of each of ``SCALES``.
    medians: Floats
    #: If not, the residuals are from the references' own mean, and the old slope is taken as zero.
    trusted: bool = True
    #: The defaults are the prior of the files that lack these two.
    own_sd: tuple[float, ...] = (1.2, 0.7, 0.25, 0.25)
    shared_sd: tuple[float, ...] = (0.85, 0.7, 0.25, 0.33)
    #: Where it is -1 or +1, the true residual is below or above the one given.
    censoring: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.residuals)

    def subset(self, rows: np.ndarray) -> Self:
        own = {name: getattr(self, name)[rows] for name in ("residuals", "centred", "noise")}
        return replace(
            self, shape=self.shape[np.ix_(rows, rows)], censoring=self.sides[rows], **own
        )

    @property
    def sides(self) -> np.ndarray:
        return np.zeros(len(self), np.int8) if self.censoring is None else self.censoring

    def afresh(self, y: Floats) -> Self:
        """For conditions in which the old model is of no use, with priors from the references.

        Those of one field or one product may vary much less than the calibration's error.
        """
        spread, n = y.std(ddof=1), len(y)
        varying = (np.trace(self.shape) - self.shape.sum() / n) / (n - 1)
        # The level's prior is as wide as the old model's would need to be, to be fair.
        level = max(abs(self.residuals.mean()), self.medians[0])
        sizes = np.sqrt([self.centred.var(), varying, self.noise.mean()]) + 1e-300
        medians = np.append(level, _AFRESH * spread / sizes)
        return replace(self, residuals=y - y.mean(), medians=medians, trusted=False)

    @cached_property
    def diagonalised(self) -> tuple[Floats, Floats]:
        """λ and T for which T shape Tᵀ is diag(λ) and T diag(noise) Tᵀ is the identity.

        With them, no value of the scales needs a factorisation of its own.
        """
        root = self.noise**-0.5
        eigenvalues, vectors = np.linalg.eigh(self.shape * np.outer(root, root))
        return np.maximum(eigenvalues, 0.0), vectors.T * root

    def scales(self, standard: Floats) -> Floats:
        """The scales at points whose prior is the standard normal."""
        covariance = np.diag(np.square(self.own_sd)) + np.outer(self.shared_sd, self.shared_sd)
        return self.medians * np.exp(standard @ np.linalg.cholesky(covariance).T)

    def posterior(self) -> Posterior:
        centre, root = np.zeros(len(SCALES)), np.eye(len(SCALES))
        normal, uniforms = _quasi_random(np.count_nonzero(self.sides))
        for _ in range(_ROUNDS):
            points = centre + _WIDER * normal @ root.T
            given = Conditional(self, self.scales(points), uniforms)
            ratios = (np.vecdot(normal, normal) - np.vecdot(points, points)) / 2
            terms = given.log_likelihood + ratios + np.log(_WIDER * root.diagonal()).sum()
            total = np.logaddexp.reduce(terms)
            weights = np.exp(terms - total)
            centre = weights @ points
            spread = (points - centre).T * weights @ (points - centre)
            # Few effective points understate the spread, so part of the last one is kept.
            effective = 1 / (weights @ weights)
            root = np.linalg.cholesky(spread + 2 / (2 + effective) * root @ root.T)
            if effective > _POINTS / 3:
                break
        return Posterior(given, weights, float(total - np.log(_POINTS)), centre, root)


class Conditional:
    """The deviation given each row of ``scales``. Its arrays have those rows first.

    A spectrum enters through its terms: one, its centred prediction, and the shape's covariance
    between it and each check sample.

    A reference that is only a limit is drawn anew for each row, from its column of ``uniforms``.
    ``log_likelihood`` is then the log of an unbiased estimate.
    """

    def __init__(self, deviation: Deviation, scales: Floats, uniforms: Any = None) -> None:
        self.deviation, self.scales = deviation, scales
        eigenvalues, self._rotation = deviation.diagonalised
        variances = scales**2
        self._shape = variances[:, 2:3]
        self._precision = 1 / (self._shape * eigenvalues + variances[:, 3:])
        line = np.array([np.ones(len(deviation)), deviation.centred]) @ self._rotation.T
        #: Its square is the covariance of the level and the slope.
        self._line_root = _inverse_root(self._precision, line, variances[:, :2])
        self._explained = self._line_root @ (self._precision[:, None] * line)
        #: How far each residual lies beyond its limit, and the log weight of having drawn it there.
        self._beyond, log_weight = self._draw_beyond(uniforms)
        residuals = (deviation.residuals + self._beyond) @ self._rotation.T
        whitened = np.vecdot(self._explained, residuals[:, None])
        self._line = np.einsum("gij,gi->gj", self._line_root, whitened)
        left = residuals - self._line @ line
        self._solved = self._precision * left
        misfit = np.vecdot(self._solved, left) + (self._line**2 / variances[:, :2]).sum(axis=1)
        self.log_likelihood = (
            0.5 * (np.log(self._precision / (2 * np.pi * deviation.noise)).sum(axis=1) - misfit)
            + np.log(self._line_root.diagonal(axis1=1, axis2=2) / scales[:, :2]).sum(axis=1)
            + log_weight
        )

    def _draw_beyond(self, uniforms: Floats) -> tuple[Floats, Floats]:
        """One after another, each given the exact ones and those before it.

        This is the simulator of Geweke, Hajivassiliou and Keane.
        """
        sides, n_rows = self.deviation.sides, len(self.scales)
        beyond, log_weight = np.zeros((n_rows, len(sides))), np.zeros(n_rows)
        if not (limited := np.flatnonzero(sides)).size:
            return beyond, log_weight
        own, explained = self._rotation[:, limited].T, self._explained @ self._rotation
        precision = (self._precision[:, None] * own) @ self._rotation
        precision -= explained[..., limited].mT @ explained
        covariance = np.linalg.inv(precision[..., limited])
        mean = -np.vecdot(covariance, (precision @ self.deviation.residuals)[:, None])
        root, z = np.linalg.cholesky(covariance), np.zeros_like(mean)
        for i, side in enumerate(sides[limited]):
            centre, sd = mean[:, i] + np.vecdot(root[:, i], z), root[:, i, i]
            log_chance = special.log_ndtr(side * centre / sd)
            z[:, i] = -side * special.ndtri_exp(np.log(uniforms[:, i]) + log_chance)
            beyond[:, limited[i]] = centre + sd * z[:, i]
            log_weight += log_chance - normal_log_density(z[:, i]) + np.log(sd)
        return beyond, log_weight

    @cached_property
    def coefficients(self) -> Floats:
        """Of a spectrum's terms, in the mean of its deviation."""
        return np.hstack([self._line, (self._shape * self._solved) @ self._rotation])

    def line_draws(self, rng: np.random.Generator) -> Floats:
        """One draw of the level and the slope for each row of the scales."""
        noise = rng.standard_normal(self._line.shape)
        return self._line + np.einsum("gij,gi->gj", self._line_root, noise)

    def left_out(self) -> tuple[Floats, Floats]:
        """Each residual or limit less its mean given the others, and the sd (equation 5.12)."""
        explained = ((self._explained @ self._rotation) ** 2).sum(axis=1)
        whole = self._precision @ self._rotation**2
        precision = np.maximum(whole - explained, 1e-14 * whole)
        return self._solved @ self._rotation / precision - self._beyond, precision**-0.5

    def quadratic_form(self, weights: Floats) -> Floats:
        """In a spectrum's terms: its deviation's variance, less the shape's prior variance."""
        shape = -self._shape[:, None] * self._explained @ self._rotation
        roots = np.concatenate([self._line_root, shape], axis=2)
        apart = self.coefficients - weights @ self.coefficients
        rows = np.concatenate([roots, apart[:, None]], axis=1) * np.sqrt(weights)[:, None, None]
        rows = rows.reshape(-1, rows.shape[-1])
        form, learned = rows.T @ rows, weights @ (self._shape**2 * self._precision)
        form[2:, 2:] -= (self._rotation.T * learned) @ self._rotation
        return form


@dataclass(frozen=True, eq=False)
class Posterior:
    """Weighted values of the scales."""

    given: Conditional
    weights: Floats
    log_evidence: float
    #: The mean and the covariance's root, where the prior is the standard normal.
    centre: Floats
    root: Floats

    @property
    def variances(self) -> Floats:
        """The mean square of each scale."""
        return self.weights @ self.given.scales**2

    @property
    def noise_df(self) -> float:
        """Of the Student's t that has the noise's kurtosis, since its scale is uncertain."""
        excess = self.weights @ self.given.scales[:, 3] ** 4 / self.variances[3] ** 2 - 1
        return float(4 + 2 / excess)

    def left_out(self) -> Mixture:
        """The distribution of each sample's error, were it left out of the scales' posterior too.

        Zero is the reference. Dividing by a sample's own term takes it out of the weights.
        """
        errors, sd = self.given.left_out()
        own, sides = normal_log_density(errors / sd) - np.log(sd), self.given.deviation.sides
        own[:, sides != 0] = special.log_ndtr((-sides * errors / sd)[:, sides != 0])
        weights = special.softmax(np.log(self.weights + 1e-300)[:, None] - own, axis=0)
        return Mixture(-errors.T, sd.T, weights.T)

    def error_shares(self, more: int) -> tuple[float, float]:
        """The share of the error that is left with ``more`` references, and with no end of them.

        In a random order of the checks, Cholesky's diagonal gives the variance of each one given
        those before it. That learning curve is continued as a power law.
        """
        deviation, (level, slope, shape, noise) = self.given.deviation, self.variances
        n, centred, own = len(deviation), deviation.centred, noise * deviation.noise
        covariance = level + slope * np.outer(centred, centred) + shape * deviation.shape
        covariance += np.diag(own + 1e-12 * covariance.diagonal())
        rng, doubt = np.random.default_rng(0), np.zeros(n)
        for order in (rng.permutation(n) for _ in range(_ORDERS)):
            given = np.linalg.cholesky(covariance[np.ix_(order, order)]).diagonal() ** 2
            doubt += (given - own[order]) / _ORDERS
        half, last = n // 2, n - 1
        power = np.clip(np.log(doubt[half] / doubt[last]) / np.log(last / half), 0.2, 1.0)
        now, then = doubt[last] * (last / np.array([n, n + more])) ** power + own.mean()
        return float(np.sqrt(then / now)), float(np.sqrt(own.mean() / now))

    def draws(self, rng: np.random.Generator, chains: int, n_draws: int) -> Conditional:
        """One chain after another, by Metropolis steps with independent Student's t proposals."""
        deviation, warm_up, thin = self.given.deviation, 20, 3
        proposal = stats.multivariate_t(self.centre, self.root @ self.root.T, df=8, seed=rng)
        points = proposal.rvs((warm_up + thin * n_draws) * chains)
        scales = deviation.scales(points)
        uniforms = rng.random((len(points), np.count_nonzero(deviation.sides)))
        ratios = Conditional(deviation, scales, uniforms).log_likelihood - proposal.logpdf(points)
        ratios += normal_log_density(points).sum(axis=1)
        visited = np.arange(len(points)).reshape(-1, chains)
        for step, slack in enumerate(rng.exponential(size=visited[1:].shape), 1):
            last, new = visited[step - 1], visited[step]
            visited[step] = np.where(ratios[new] + slack > ratios[last], new, last)
        kept = visited[warm_up::thin].T.ravel()
        return Conditional(deviation, scales[kept], uniforms[kept])


def _inverse_root(precision: Floats, line: Floats, prior_variances: Floats) -> Floats:
    """Of the Cholesky factor of the line's precision. Written out, since each is two by two."""
    level, slope = (precision @ line.T**2 + 1 / prior_variances).T
    leaning = precision @ line.prod(axis=0) / level
    last = (slope - leaning**2 * level) ** -0.5
    return np.stack([level**-0.5, 0 * last, -leaning * last, last], axis=1).reshape(-1, 2, 2)


@cache
def _quasi_random(n_limits: int) -> tuple[Floats, Floats]:
    """Normal points for the scales, and uniform ones for the limits."""
    points = stats.qmc.Sobol(len(SCALES) + n_limits, rng=0).random(_POINTS)
    return special.ndtri(points[:, : len(SCALES)]), points[:, len(SCALES) :]
