"""Predictions and leave-out terms, averaged over the draws of the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.memory import require_memory
from bayescal.core.progress import progress
from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import blas_threads_for
from bayescal.gp.cubature import matching_low_moments
from bayescal.gp.kernels.base import Values
from bayescal.gp.pairs import OwnPairs, Pairs
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solution import Solution
from bayescal.gp.solvers.base import Factorisation, Sites
from bayescal.gp.solvers.conditional import Conditional

#: Above this many rows, each one's out-of-fold distribution is one normal, and joint draws share
#: one correlation matrix.
MANY_ROWS = 2000
_POINT_ESTIMATE_DRAWS = 1000

#: Means and variances of the function.
type Moments = tuple[Floats, Floats]


@stored("gp_mean", "values weights offsets")
@dataclass(frozen=True, eq=False)
class Mean:
    """The predictive mean: a sum, over settings of the kernel, of weights on the anchors."""

    values: list[Values]
    #: (setting, anchor), for the kernel less its constant.
    weights: Floats
    #: The constant, and then each seen group's offset.
    offsets: Floats


@stored("gp_draws", "process theta rows weights chains one_t sites kept", mean="_mean")
class Posterior:
    """A GP given its data. A few weighted draws stand in for all, each with its own conditional.

    ``theta`` is (draw, parameter), and a point estimate is one draw.
    """

    #: Whether a new reference is one Student's t, as a response with no finite mean needs.
    one_t = False
    chains = 1

    def __init__(self, process: GaussianProcess, theta: Floats) -> None:
        self.process, self.theta = process, theta
        # Each conditional is a matrix, and with heavy tails it is many components.
        most = 64 if process.noise.df == np.inf else 24
        # A small set has a wide posterior, and its matrices cost little.
        most *= 1 + (len(process) <= 100)
        limit = int(np.clip(4e7 / len(process.anchors) ** 2, 12, most))
        self.rows, self.weights = matching_low_moments(theta, limit)

    @staticmethod
    def of(process: GaussianProcess, theta: Floats) -> Posterior:
        """By the fast path, where the model allows it."""
        from bayescal.gp.fast.interpolation import InterpolatedPosterior, suits_a_grid

        theta = np.atleast_2d(theta)
        fast = len(theta) > 1 and suits_a_grid(process, theta)
        return (InterpolatedPosterior if fast else Posterior)(process, theta)

    @property
    def centre(self) -> Floats:
        """The posterior mean of ``theta``."""
        return self.theta.mean(axis=0)

    # The conditionals, and the way from their results to the draws'

    @cached_property
    def central(self) -> Solution:
        with blas_threads_for(len(self.process.anchors)):
            start = self.sites[0] if len(self.theta) == 1 and "sites" in vars(self) else None
            return self.process.solve(self.centre, start)

    @cached_property
    def sites(self) -> list[Any]:
        """For each of the weighted draws, the values and variances of its sites, if it has any."""
        if self.process.noise.gaussian:
            return [None] * len(self.rows)
        start = self.central.sites
        if len(self.theta) == 1:
            return [np.array(start)]
        return [np.array(self.process.solve(at, start).sites) for at in self.theta[self.rows]]

    def _factorisations(self) -> Iterator[Factorisation]:
        if len(self.theta) == 1:
            yield self.central.factorisation
            return
        for theta, sites in zip(self.theta[self.rows], self.sites, strict=True):
            yield Solution(self.process, theta, sites, sweeps=0).factorisation

    def _each[T](self, work: Callable[[Factorisation], T]) -> list[T]:
        with blas_threads_for(len(self.process.anchors)):
            return [work(each) for each in progress(self._factorisations(), "Conditioning")]

    @cached_property
    def conditionals(self) -> list[Conditional]:
        return vars(self).get("kept") or self._each(lambda each: each.conditional)

    @cached_property
    def kept(self) -> list[Conditional] | None:
        """An exact GP's conditionals are large and quick to rebuild; a sparse one's are neither."""
        return None if self.process.inducing is None else self.conditionals

    def _basis(self, draws: Ints) -> Floats:
        """(draw, point of any conditional's grid): the weights that give each draw's results."""
        spread = self.theta.std(axis=0) + 1e-300
        nearest = cdist(self.theta[draws] / spread, self.theta[self.rows] / spread).argmin(axis=1)
        return np.eye(len(self.rows))[nearest]

    @cached_property
    def _own_basis(self) -> Floats:
        return np.eye(len(self.rows))

    def _at_draws(self, parts: list[Moments], draws: Ints | None = None) -> Moments:
        """(draw, row) from each conditional's results. By default, for the weighted draws."""
        mean, variance = (joined(part) for part in zip(*parts, strict=True))
        chosen = slice(None) if draws is None else self._basis(draws).argmax(axis=1)
        return mean[chosen], variance[chosen]

    def _unknown(self, draws: Ints) -> Floats:
        return self.process.unknown_variance(self.process.values(self.theta[draws]))

    # Prediction

    @cached_property
    def _mean(self) -> Mean:
        conditionals = self.conditionals
        shares = np.split(self.weights @ self._own_basis, len(conditionals))
        terms = [each.mean_weights(own) for each, own in zip(conditionals, shares, strict=True)]
        offsets = np.sum([offsets for _, offsets in terms], axis=0)
        offsets[0] += self.process.offset
        return Mean(
            [each.values for each in conditionals], np.array([w for w, _ in terms]), offsets
        )

    def _pairs(self, inputs: Inputs) -> Pairs:
        return Pairs(self.process.columns.points(inputs), self.process.anchors)

    def _from_anchors(self, pairs: Pairs) -> Floats:
        terms = zip(self._mean.values, self._mean.weights, strict=True)
        return sum(self.process.covariance(values, pairs).rest @ w for values, w in terms)  # type: ignore[return-value]

    def mean(self, inputs: Inputs) -> Floats:
        offsets = self._mean.offsets
        total = self._from_anchors(self._pairs(inputs)) + offsets[0]
        if (codes := self.process.codes_of(inputs.groups)) is not None:
            total += np.append(offsets[1:], 0.0)[np.minimum(codes, len(offsets) - 1)]
        return total

    def _predict(self, inputs: Inputs, draws: Ints | None = None) -> Moments:
        pairs, covariance = self._pairs(inputs), self.process.covariance
        own, codes = OwnPairs(pairs.a, pairs.a), self.process.codes_of(inputs.groups)
        parts = [
            c.predict(covariance(c.values, pairs).rest, covariance(c.values, own).rest[:, 0], codes)
            for c in self.conditionals
        ]
        mean, variance = self._at_draws(parts, draws)
        return mean + self.process.offset, variance

    def moments(self, inputs: Inputs) -> Moments:
        """The mean and variance of the function, with the offset of each row's group."""
        means, variances = self._predict(inputs)
        mean = self.weights @ means
        return mean, self.weights @ (variances + (means - mean) ** 2)

    def distribution(self, inputs: Inputs) -> Mixture:
        (mean, variance), noise = self._predict(inputs), self.process.noise
        variance += noise.mean_laboratory
        unknown = self._unknown(self.rows)
        return noise.distribution(mean.T, variance.T, unknown, self.weights, one_t=self.one_t)

    def _covariance(self, conditional: Conditional, inputs: Inputs, point: int = 0) -> Floats:
        pairs, covariance = self._pairs(inputs), self.process.covariance
        both = (covariance(conditional.values, p).rest for p in (pairs, Pairs(pairs.a, pairs.a)))
        return conditional.covariance(*both, self.process.codes_of(inputs.groups), point)  # type: ignore[call-arg,arg-type]

    def covariance(self, inputs: Inputs) -> tuple[Floats, float]:
        """Of the function between the rows, and the variance of the noise, at :attr:`centre`."""
        conditional = self.conditionals[0] if len(self.theta) == 1 else self._central_conditional
        unknown = self.process.unknown_variance(self.process.values(self.centre))
        return self._covariance(conditional, inputs), float(
            self.process.noise.new_variance(unknown)
        )

    @cached_property
    def _central_conditional(self) -> Conditional:
        return self.central.factorisation.conditional

    def _draws_for(self, n_draws: int, rng: np.random.Generator) -> Ints:
        return rng.choice(self.rows, n_draws, p=self.weights)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """(chain, draw, row) of new references. Rows of one new group share its offset."""
        n_rows, process = len(inputs), self.process
        n_draws = len(self.theta) if len(self.theta) > 1 else _POINT_ESTIMATE_DRAWS
        what = f"Drawing {n_rows:,} spectra jointly"
        require_memory(8 * n_rows * (4 * n_rows + 4 * n_draws), what, "Draw one lot at a time.")
        codes = process.codes_of(inputs.groups)
        same_new: Any = 1.0
        if codes is not None:
            same_new = (codes[:, None] == codes) & (codes >= len(process.group_levels))

        def covariance(conditional: Conditional, point: int) -> Floats:
            between = conditional.trend.group_variances.flat[point]
            return self._covariance(conditional, inputs, point) + between * same_new

        draws = self._draws_for(n_draws, rng)
        shared = n_rows > (MANY_ROWS if process.groups is None else MANY_ROWS // 10)
        values = self._correlated(self._predict(inputs, draws), draws, covariance, shared, rng)
        values += np.sqrt(self._unknown(draws))[:, None] * process.noise.draw(values.shape, rng)
        if laboratory := process.noise.mean_laboratory:
            values += np.sqrt(laboratory) * rng.standard_normal(values.shape)
        return values.reshape(self.chains, -1, n_rows)

    def group_offsets(self, rng: np.random.Generator) -> Floats:
        """(draw, seen group). A point estimate gives their means."""
        if len(self.theta) == 1:
            return self._mean.offsets[None, 1:]
        draws, trends = np.arange(len(self.theta)), [each.trend for each in self.conditionals]
        parts = [(t.mean[..., 2:], t.covariance.diagonal(0, -2, -1)[..., 2:]) for t in trends]

        def covariance(conditional: Conditional, point: int) -> Floats:
            whole = conditional.trend.covariance
            return whole.reshape(-1, *whole.shape[2:])[point, 2:, 2:]

        return self._correlated(self._at_draws(parts, draws), draws, covariance, False, rng)

    def _correlated(
        self,
        moments: Moments,
        draws: Ints,
        covariance: Callable[[Conditional, int], Floats],
        shared: bool,
        rng: np.random.Generator,
    ) -> Floats:
        """Each draw has its own means and variances, and the correlations of its nearest point."""
        basis = self._basis(draws)
        nearest = basis.argmax(axis=1)
        if shared:
            nearest[:] = np.bincount(nearest).argmax()
        z = rng.standard_normal(moments[0].shape)
        for point in np.unique(nearest):
            index, within = divmod(int(point), basis.shape[1] // len(self.conditionals))
            root = matrix_root(covariance(self.conditionals[index], within))
            root /= np.linalg.norm(root, axis=1, keepdims=True) + 1e-300
            z[nearest == point] = z[nearest == point] @ root.T
        return moments[0] + np.sqrt(moments[1]) * z

    # The calibration samples, each without its fold

    def left_out(self, folds: Ints | None, draws: Ints | None = None) -> Moments:
        """(draw, sample): the function given the other folds. By default, at the weighted draws."""
        if draws is None:
            both = self._each(lambda each: (each.conditional, each.leave_out(folds)))
            vars(self).setdefault("conditionals", [conditional for conditional, _ in both])
            mean, variance = self._at_draws([moments for _, moments in both])
            return mean + self.process.offset, variance
        from bayescal.gp.solvers.stack import Stacks

        theta, first, inverse = np.unique(self.theta[draws], True, True, axis=0)
        sites = None if self.process.noise.gaussian else self._sites_near(draws[first])
        moments = Stacks(self.process).left_out(theta, folds, sites)
        return moments[inverse, 0] + self.process.offset, moments[inverse, 1]

    def _sites_near(self, draws: Ints) -> Sites:
        """For each draw, the sites of the nearest weighted draw, scaled to its own noise."""
        nearest, noise = self._basis(draws).argmax(axis=1), self.process.noise
        own, other = (
            noise.variances(self._unknown(d)[:, None]) for d in (draws, self.rows[nearest])
        )
        values, variances = np.array(self.sites)[nearest].transpose(1, 0, 2)
        return Sites(values, variances * own / other)

    def leaving_out_cost(self, n_draws: int) -> float:
        """About how many multiplications :meth:`left_out` takes for that many draws."""
        return float(n_draws) * len(self.process) * len(self.process.anchors) ** 2

    def out_of_fold(self, folds: Ints | None = None) -> Mixture:
        """Each reference given the other folds or samples, with its own noise."""
        process, noise = self.process, self.process.noise
        if len(self.theta) == 1 or process.groups is not None or len(process) > MANY_ROWS:
            # Importance weights cannot carry the posterior to one without a whole group, and a
            # large set leaves too little doubt about the parameters to need them.
            mean, variance = (part[None] for part in self.central.leave_out(folds))
            unknown, weights = np.array([self.central.unknown]), np.ones(1)
        else:
            (mean, variance), unknown = self.left_out(folds), self._unknown(self.rows)
            terms = noise.log_density(process.y, mean, variance, unknown)
            # Dividing by a sample's own term takes it out of the parameters' posterior too.
            weights = softmax(np.log(self.weights) - terms.T, axis=1)
        own = np.outer(np.broadcast_to(noise.shares, len(process)), unknown)
        return noise.distribution(
            mean.T, (variance + noise.known).T, own, weights, one_t=self.one_t
        )

    def release(self, **changes: Any) -> None:
        """Settle what is saved, and free the matrices that only a fit needs."""
        _ = self.sites, self._mean
        self.process = self.process.changed(**changes)
        vars(self).pop("central", None)


def joined(parts: Any) -> Floats:
    """(point of any conditional's grid, row)."""
    return np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])


def matrix_root(covariance: Floats, jitter: float = 1e-9) -> Floats:
    """A matrix that gives the covariance when multiplied by its own transpose."""
    try:
        return np.linalg.cholesky(covariance + jitter * np.diag(covariance.diagonal()))
    except np.linalg.LinAlgError:  # rounding, where rows nearly repeat
        sizes, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(sizes, 0.0))
