"""The likelihood as a table of splines, which NUTS evaluates in microseconds, and its checks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import softmax

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats
from bayescal.gp.fast import compiled
from bayescal.gp.fast.grid import Box, along_ridge
from bayescal.gp.fast.separable import LENGTH_STEP, Separable
from bayescal.gp.kernels import RBF
from bayescal.gp.prediction import matrix_root
from bayescal.gp.sampling.chains import LogDensity
from bayescal.gp.solution import NOISE_FLOOR

#: The largest error in log density that a table may have at the draws that are checked.
TOLERANCE = 0.003
_REACH_IN_SD = 6.5
_ROUGH_DRAWS = 1500
# Between nodes, in the log of the noise, and in the groups' log ratio that may follow it.
_NOISE_STEP, _RATIO_STEP = 0.5, 0.8


@dataclass(frozen=True, eq=False)
class EvenGrid(Box):
    """With nodes at multiples of fixed steps, so a wider or finer one reuses factorisations."""

    steps: Floats

    @classmethod
    def covering(cls, slope: float, low: Floats, high: Floats, steps: Floats) -> EvenGrid:
        spans = np.maximum(np.ceil((high - low) / steps - 1e-9), compiled.DEGREE)
        first = np.round((low + high) / 2 / steps - spans / 2)
        sizes = tuple(int(span) + 1 for span in spans)
        return cls(slope, first * steps, (first + spans) * steps, sizes, steps)

    def nodes(self, size: int) -> Floats:
        return np.linspace(-1.0, 1.0, size)

    def to_coefficients(self, size: int) -> Floats:
        return make_interp_spline(np.arange(size), np.eye(size), compiled.DEGREE).c

    def refined(self) -> EvenGrid:
        return self.covering(self.slope, self.low, self.high, self.steps / 2)

    def widened(self, coordinates: Floats, close: float) -> EvenGrid | None:
        """A grid that reaches further on each side that these points come close to, if they do."""
        standard, half = self.standardised(coordinates), (self.high - self.low) / 2
        sides = np.array([-standard.min(axis=0), standard.max(axis=0)])
        if sides.max() < close:
            return None
        reach = (np.minimum(sides, 1.5) - 0.5) * half
        below, above = np.where(sides > close - 0.1, np.ceil(reach / self.steps).clip(1), 0.0)
        low, high = self.low - below * self.steps, self.high + above * self.steps
        return self.covering(self.slope, low, high, self.steps)


class TableDensity:
    """The log posterior on a table, over the vector ``u`` in which NUTS moves.

    If ``sheared``, that holds log ℓ, the log of s over its best value, log σ/s, and the log of
    ``group_sd`` over σ. When the spectra explain little, as after one gross typo, the data fix the
    total variance but not its parts. In log s and log σ that is a thin, sharply bent ridge with
    exponential walls, on which NUTS diverges or crawls. The shear keeps volumes, so the density
    needs no term for it. Otherwise ``u`` is ``z``.
    """

    def __init__(self, model: Separable, grid: EvenGrid, priors: Floats, sheared: bool) -> None:
        process, sizes = model.process, np.array(grid.sizes, dtype=float)
        scalars = [len(process), process.noise.mean_laboratory, process.level_sd**2, NOISE_FLOOR]
        constants = np.array([*scalars, sheared])
        flat = np.moveaxis(_tabulate(model, grid), 0, -1).flatten()
        self._table, self._sheared = (constants, np.vstack(grid.scaling), flat, sizes), sheared
        self.arrays = priors, *self._table
        axes = len(process.layout) - 1
        edges = np.linalg.inv(grid.scaling[0])[:axes, :axes] * [1.0, 0.5, 0.5][:axes]
        #: The covariance of the sheared ``u``, less its signal, if it filled the table evenly.
        self.extent = edges.T @ edges / 3.0
        self.function: LogDensity = partial(compiled.on_table, *self.arrays)

    def from_z(self, z: Floats) -> Floats:
        u = z.copy()
        if self._sheared:
            u[..., 2:] = np.diff(z[..., 1:])
            u[..., 1] -= compiled.best_signal(*self._table, u)
        return u

    def to_z(self, u: Floats) -> Floats:
        z = u.copy()
        if self._sheared:
            z[..., 1] += compiled.best_signal(*self._table, u)
            z[..., 1:] = np.cumsum(z[..., 1:], axis=-1)
        return z


def first_grid(model: Separable, theta: Floats) -> EvenGrid:
    """A grid around draws from a rough approximation of the posterior."""
    slope, points = along_ridge(model.coordinates(theta))
    reach = np.clip(_REACH_IN_SD * points.std(axis=0), 0.05, 9.0)
    # The noise level has a long tail downwards, and more levels cost next to nothing.
    reach[1] = 1.5 * reach[1] + 0.5
    # Few samples leave a long tail of length scales too, which the curvature at the mode misses.
    reach[0] = min(reach[0] + min(250 / len(model.process), 3.0), 5.5)
    centre = np.median(points, axis=0)
    length_step = LENGTH_STEP * (1 if isinstance(model.process.kernel, RBF) else 2)
    if reach[0] < 3 * length_step:  # a narrow posterior has a steep likelihood
        length_step /= 2
    steps = np.array([length_step, min(_NOISE_STEP, reach[1] / 5), _RATIO_STEP])[: len(reach)]
    return EvenGrid.covering(slope, centre - reach, centre + reach, steps)


def _tabulate(model: Separable, grid: EvenGrid) -> Floats:
    """The coefficients of log|C/s²|, the log of the misfit, the level's estimate over its sd, and
    the log of its variance.
    """
    slices = progress(grid.slices(model), "Preparing")
    log_determinant, misfit, level, variance = np.stack(
        [model.reduced(at.log_length_scale)(at.noise, at.ratios) for at in slices], axis=1
    )
    smooth = [log_determinant, np.log(misfit), level / np.sqrt(variance), np.log(variance)]
    return grid.coefficients(model, np.stack(smooth))


def rough_draws(target: TableDensity, u: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
    """Cheap draws of ``u`` from around these, by a few rounds of importance sampling.

    The share of them that is effective comes too. It is small if the posterior is far from normal.
    """
    for _ in range(3):
        root = matrix_root(np.cov(u.T))
        steps = rng.standard_normal((_ROUGH_DRAWS, len(root)))
        steps /= np.sqrt(rng.chisquare(3, (_ROUGH_DRAWS, 1)) / 3)
        proposed = u.mean(axis=0) + 1.3 * steps @ root.T
        log_weights = target.function(proposed)[0]
        log_weights += (3 + len(root)) / 2 * np.log1p(np.vecdot(steps, steps) / 3)
        weights = softmax(log_weights)
        effective = 1.0 / (_ROUGH_DRAWS * weights @ weights)
        weights = np.minimum(weights, np.sort(weights)[-50]) + 1e-300
        u = rng.choice(proposed, _ROUGH_DRAWS, p=weights / weights.sum())
    return u, float(effective)


def error_at_draws(
    model: Separable, grid: EvenGrid, theta: Floats, interpolated: Floats
) -> tuple[float, float]:
    """The table's largest error against the exact likelihood, and what it is allowed to be.

    It is checked at the outermost draws, where it is worst, and at a few ordinary ones.
    """
    standard = grid.standardised(model.coordinates(theta))
    # A large set's factorisations are dear, and only the length scale's nodes are few.
    axes, n_ordinary = (1, 1) if len(model.process) > 1000 else (None, 12)
    ordinary = np.linspace(0, len(theta) - 1, n_ordinary).astype(int)
    rows = np.unique([*standard.argmin(axis=0)[:axes], *standard.argmax(axis=0)[:axes], *ordinary])
    exact = np.array([model.process.solve(point).log_likelihood for point in theta[rows]])
    errors = np.abs(exact - interpolated[rows])
    if errors.max() <= TOLERANCE:
        return float(errors.max()), TOLERANCE
    # No table is better than the rounding of the likelihood itself, which a nudge reveals.
    nudged = [model.process.solve(point + 1e-11).log_likelihood for point in theta[rows]]
    return float(errors.max()), max(TOLERANCE, 10 * float(np.abs(nudged - exact).max()))
