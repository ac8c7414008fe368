"""The likelihood as a Chebyshev table, which NUTS evaluates in microseconds, and its checks."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayescal.models.gp import likelihood
from bayescal.models.gp.grid import Grid, along_ridge
from bayescal.models.gp.problem import Problem
from bayescal.progress import progress
from bayescal.spectra import Floats

#: The largest error in log density that a table may have at the draws that are checked.
TOLERANCE = 0.003
_REACH_IN_SD = 6.5
_MAX_SIZE = 96
_MAX_POINTS = 150_000


@dataclass(frozen=True)
class Surrogate:
    grid: Grid
    #: The coefficients of log|C/s²| and of log yᵀ(C/s²)⁻¹y.
    table: Floats

    def tails(self, n_samples: int) -> Floats:
        """For each axis, about the error in log density that its last coefficients stand for."""
        size = 0.5 * np.abs(self.table[0]) + 0.5 * n_samples * np.abs(self.table[1])
        return np.array([np.take(size, [-2, -1], axis).max() for axis in range(size.ndim)])


def first_grid(problem: Problem, theta: Floats) -> Grid:
    """A grid around draws from a rough approximation of the posterior."""
    slope, points = along_ridge(problem.coordinates(theta))
    reach = np.clip(_REACH_IN_SD * points.std(axis=0), 0.05, 9.0)
    # The noise level has a long tail downwards, and more levels cost next to nothing.
    reach[1] = 1.5 * reach[1] + 0.5
    centre = np.median(points, axis=0)
    return _sized(problem, slope, centre - reach, centre + reach)


def _sized(problem: Problem, slope: float, low: Floats, high: Floats) -> Grid:
    per_unit = np.array([2.2, 1.5, 1.2, 1.2])[: len(low)]
    return _capped(Grid(slope, low, high, ()), 5 + per_unit * (high - low))


def _capped(grid: Grid, sizes: Floats) -> Grid:
    sizes = np.minimum(sizes, _MAX_SIZE)
    sizes *= min(1.0, (_MAX_POINTS / sizes.prod()) ** (1 / len(sizes)))
    return replace(grid, sizes=tuple(int(size) for size in np.ceil(sizes)))


def tabulate(problem: Problem, grid: Grid) -> Surrogate:
    metrics = progress(grid.factorisations(problem), "Preparing", grid.n_factorisations(problem))
    values = np.array(
        [
            likelihood.terms(likelihood.reduce(problem, metric), noise, ratios)
            for metric, noise, ratios in metrics
        ]
    )
    both = (values[:, 0], np.log(values[:, 1]))
    return Surrogate(grid, np.stack([grid.coefficients(problem, term) for term in both]))


def widened(problem: Problem, grid: Grid, theta: Floats) -> Grid | None:
    """A grid that reaches further on each side that the draws came close to, if they did."""
    standard = grid.standardised(problem.coordinates(theta))
    below, above = -standard.min(axis=0), standard.max(axis=0)
    if max(below.max(), above.max()) < 0.97:
        return None
    half = (grid.high - grid.low) / 2
    low, high = (np.where(side > 0.8, (side - 0.4) * half, 0.0) for side in (below, above))
    return _sized(problem, grid.slope, grid.low - low, grid.high + high)


def refined(problem: Problem, surrogate: Surrogate) -> Grid:
    """A grid with more points along the axes that have the most error."""
    tails = surrogate.tails(len(problem))
    growth = np.where(tails > 0.1 * tails.max(), 1.6, 1.0)
    return _capped(surrogate.grid, growth * surrogate.grid.sizes)


def error_at_draws(
    problem: Problem, grid: Grid, theta: Floats, interpolated: Floats
) -> tuple[float, float]:
    """The table's largest error against the exact likelihood, and what it is allowed to be.

    It is checked at the outermost draws, where it is worst, and at a few ordinary ones.
    """
    standard = grid.standardised(problem.coordinates(theta))
    ordinary = np.linspace(0, len(theta) - 1, 1 if len(problem) > 1000 else 12).astype(int)
    rows = np.unique([*standard.argmin(axis=0), *standard.argmax(axis=0), *ordinary])
    exact = np.array([likelihood.log_likelihood(problem, point) for point in theta[rows]])
    errors = np.abs(exact - interpolated[rows])
    if errors.max() <= TOLERANCE:
        return float(errors.max()), TOLERANCE
    # No table is better than the rounding of the likelihood itself, which a nudge reveals.
    nudged = [likelihood.log_likelihood(problem, point + 1e-11) for point in theta[rows]]
    return float(errors.max()), max(TOLERANCE, 10 * float(np.abs(nudged - exact).max()))
