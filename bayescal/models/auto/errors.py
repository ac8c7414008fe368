"""The Bayesian model of the out-of-fold errors, which gives the intervals their width.

Its data are errors on samples that had no say in their own estimate. So its posterior, unlike that
of a member whose metric was learned from the same samples, can be taken at its word.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize

from bayescal.core import student
from bayescal.core.distribution import Mixture, normal_log_density
from bayescal.core.spectra import Floats, Ints
from bayescal.models.auto.spread import Spread

#: Normal priors of the three coefficients, and of the log of the degrees of freedom above their
#: least. Without evidence against it, the GPs' own variance stands.
PRIOR_MEAN = np.array([0.0, 1.0, 0.0, np.log(4.0)])
PRIOR_SD = np.array([0.5, 0.25, 0.5, 1.0])
#: Above this, the variance is finite.
LEAST_DF = 2.5
_STEP = 1e-4
_PROPOSAL_DF = 8.0


@dataclass(frozen=True, eq=False)
class Errors:
    """References with their out-of-fold estimates, the GPs' variances and the known variances.

    A *point* holds the parameters in the order of ``PRIOR_MEAN``. Methods take a row for each.
    """

    y: Floats
    censoring: np.ndarray | None
    estimate: Floats
    variance: Floats
    known: Floats
    #: Which rows are evidence.
    rows: Ints

    @cached_property
    def frame(self) -> Spread:
        """A spread with the right centres and ranges, whose coefficients are not fitted yet."""
        return Spread(
            PRIOR_MEAN[:3],
            np.inf,
            np.quantile(np.log(self.variance[self.rows]), [0.5, 0.0, 1.0]),
            np.quantile(self.estimate[self.rows], [0.5, 0.02, 0.98]),
            float(self.y[self.rows].std()) or 1.0,
        )

    def scales(self, points: Floats) -> tuple[Floats, Floats]:
        """The scale of each reference's t distribution, and its degrees of freedom."""
        df = LEAST_DF + np.exp(points[:, 3:])
        each = replace(self.frame, coefficients=points.T[:3, :, None])
        return np.sqrt(each.own(self.estimate, self.variance) + self.known * (1 - 2 / df)), df

    def log_densities(self, points: Floats) -> Floats:
        """Of each reference on the response scale, or the log probability of a censored one."""
        scale, df = self.scales(points)
        z = (self.y - self.estimate) / scale
        result = student.log_density(z, df) - np.log(scale)
        if self.censoring is not None:
            limits = np.flatnonzero(self.censoring)
            result[:, limits] = student.log_cdf(-self.censoring[limits] * z[:, limits], df)
        return result

    def log_posterior(self, points: Floats) -> Floats:
        return log_priors(points).sum(axis=1) + self.log_densities(points)[:, self.rows].sum(axis=1)

    def _slope(self, point: Floats) -> tuple[float, Floats]:
        """Minus the log posterior, and its gradient."""
        values = -self.log_posterior(
            point + _STEP * np.vstack([np.zeros(4), np.eye(4), -np.eye(4)])
        )
        return values[0], (values[1:5] - values[5:]) / (2 * _STEP)

    @cached_property
    def mode(self) -> Floats:
        bounds = [(-30.0, 30.0), (-1.0, 3.0), (-3.0, 3.0), (-3.0, 6.0)]
        options = {"ftol": 1e-10, "gtol": 0.01}
        return optimize.minimize(
            self._slope, PRIOR_MEAN, jac=True, bounds=bounds, options=options
        ).x

    def spread(self) -> Spread:
        """The one Student's t that stands for the average over the posterior.

        An unsure scale gives heavier tails: a variance from n errors adds 1/n to the reciprocal of
        the degrees of freedom, and here three coefficients decide it.
        """
        df = 1.0 / (1.0 / (LEAST_DF + np.exp(self.mode[3])) + 3.0 / len(self.rows))
        return replace(self.frame, coefficients=self.mode[:3], df=max(float(df), LEAST_DF))

    def out_of_fold(self, folds: Ints) -> Mixture:
        """Each reference's distribution, with a scale that was fitted without its fold."""
        spread = self.spread()
        whole = spread.mixture(self.estimate, self.variance, self.known)
        scale = whole.scale.copy()
        for fold in np.unique(folds):
            rest, inside = self.rows[folds[self.rows] != fold], folds == fold
            if 2 * len(rest) >= len(self.rows):
                without = replace(replace(self, rows=rest).spread(), df=spread.df)
                scale[inside] = without.mixture(self.estimate, self.variance, self.known).scale[
                    inside
                ]
        return replace(whole, scale=scale)

    def sample(self, chains: int, draws: int, rng: np.random.Generator) -> Floats:
        """(chain, draw, parameter), by independence Metropolis.

        The proposal is a Student's t about the mode, with the curvature there. Every third step
        is kept.
        """
        gradients = [self._slope(self.mode + 0.01 * step)[1] for step in [*np.eye(4), *-np.eye(4)]]
        curvature = (np.array(gradients[:4]) - gradients[4:]) / 0.02
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        root = axes / np.sqrt(np.maximum(sizes, 0.5 / PRIOR_SD.max() ** 2))
        shape = (3 * draws + 30, chains)
        stretch = np.sqrt(_PROPOSAL_DF / rng.chisquare(_PROPOSAL_DF, (*shape, 1)))
        z = rng.standard_normal((*shape, 4)) * stretch
        proposals = self.mode + 1.1 * z @ root.T
        blocks = np.array_split(proposals.reshape(-1, 4), z.size * len(self.y) // 2**21 + 1)
        density = np.concatenate([self.log_posterior(block) for block in blocks]).reshape(shape)
        ratio = density + (_PROPOSAL_DF + 4) / 2 * np.log1p(np.vecdot(z, z) / _PROPOSAL_DF)
        chain, at = np.arange(chains), np.zeros(shape, dtype=np.intp)
        for step, luck in enumerate(rng.exponential(size=shape)[1:], start=1):
            accepted = ratio[step] + luck > ratio[at[step - 1], chain]
            at[step] = np.where(accepted, step, at[step - 1])
        return proposals[at[30::3].T, chain[:, None]]


def log_priors(points: Floats) -> Floats:
    return normal_log_density((points - PRIOR_MEAN) / PRIOR_SD) - np.log(PRIOR_SD)
