"""Choose the LS-SVM's γ and ℓ: coupled simulated annealing, then a local search."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import blas_threads_for
from bayescal.models.lssvm.system import FoldErrors, SummedErrors

_CHAINS = 5
_ROUNDS = 20
#: Annealing has only to find the right valley, which this many samples show.
_ANNEALING_SAMPLES = 160
#: The most that a failed factorisation may cost; the costs of all other points are logs near 0.
_SINGULAR = 1e3
_LIMITS = np.log([[0.1, 1e3], [1e-11, 1e2]])


@dataclass(frozen=True)
class SearchSpace:
    """Coordinates for those of ℓ and the ridge 1/γ that are not given.

    They are log(ℓ / typical distance), and log(ridge) + twice the first. A long ℓ shrinks the
    kernel's variation as 1/ℓ², so the valley of good fits lies along the first coordinate.
    """

    distance: float
    length_scale: float | None
    ridge: float | None

    @property
    def free(self) -> list[bool]:
        return [self.length_scale is None, self.ridge is None]

    def parameters(self, point: Floats) -> tuple[float, float]:
        length_scale = self.length_scale or self.distance * np.exp(point[0])
        ridge = self.ridge or np.exp(point[-1]) * (self.distance / length_scale) ** 2
        return float(length_scale), float(ridge)

    def gradient(self, in_logs: Floats) -> Floats:
        along_valley = in_logs[0] - (2 * in_logs[1] if self.ridge is None else 0.0)
        return np.array([along_valley, in_logs[1]])[self.free]


def tune(
    whole: FoldErrors | SummedErrors,
    rough: FoldErrors,
    folds: Ints,
    space: SearchSpace,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The ℓ and ridge of least cross-validated error. Annealing uses the ``rough`` errors."""
    limits = _LIMITS[space.free]
    rows = _annealing_rows(folds, rng)
    subset = rough.subset(rows)

    def cost(errors: FoldErrors | SummedErrors, point: Floats) -> float:
        try:
            return errors.cost(*space.parameters(point))
        except np.linalg.LinAlgError:
            return _SINGULAR

    def cost_and_gradient(point: Floats) -> tuple[float, Floats]:
        bar.update()
        try:
            value, gradient = whole.cost_and_gradient(*space.parameters(point))
        except np.linalg.LinAlgError:
            return _SINGULAR, np.zeros(len(point))
        return value, space.gradient(gradient)

    with progress(None, "Tuning the LS-SVM") as bar:
        with blas_threads_for(len(rows)):
            starts = anneal(lambda point: cost(subset, point), limits, rng)
        start = min(starts, key=lambda point: cost(whole, point))
        result = scipy.optimize.minimize(
            cost_and_gradient,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=limits,
            options={"ftol": 1e-7, "gtol": 5e-4, "maxfun": 30, "maxls": 8},
        )
    return space.parameters(result.x)


def _annealing_rows(folds: Ints, rng: np.random.Generator) -> Ints:
    """A random subset that has at least two folds."""
    shuffled = rng.permutation(len(folds))
    other = shuffled[np.argmax(folds[shuffled] != folds[shuffled[0]])]
    return np.union1d(shuffled[:_ANNEALING_SAMPLES], [other])


def anneal(cost: Callable[[Floats], float], limits: Floats, rng: np.random.Generator) -> Floats:
    """The best point of each chain of coupled simulated annealing, within (low, high) rows.

    A chain accepts an uphill move with the softmax of the chains' current costs, so the worst
    chains explore while the best ones stay. See Xavier-de-Souza, Suykens, Vandewalle and Bollé
    (2010), whose control of the variance of those probabilities sets the temperature.
    """
    low, width = limits[:, 0], np.ptp(limits, axis=1)
    strata = rng.permuted(np.tile(np.arange(_CHAINS), (len(limits), 1)), axis=1).T
    points = (strata + rng.random(strata.shape)) / _CHAINS
    costs = np.array([cost(low + width * point) for point in points])
    best, best_costs = points.copy(), costs.copy()
    temperature, wanted_variance = 0.1, 0.99 * (_CHAINS - 1) / _CHAINS**2
    for step in range(1, _ROUNDS):
        moved = points + 0.5 / step * rng.standard_cauchy(points.shape)
        moved = 1 - np.abs(1 - moved % 2)  # reflected at the limits
        new_costs = np.array([cost(low + width * point) for point in moved])
        acceptance = special.softmax(costs / temperature)
        accepted = (new_costs < costs) | (rng.random(_CHAINS) < acceptance)
        points[accepted], costs[accepted] = moved[accepted], new_costs[accepted]
        improved = costs < best_costs
        best[improved], best_costs[improved] = points[improved], costs[improved]
        temperature *= 0.9 if np.var(acceptance) < wanted_variance else 1.1
    return low + width * best
