"""The log posteriors that NUTS calls tens of thousands of times, compiled by Numba.

Each gives its value and gradient. The priors come as tables, so nothing is compiled for a fit.
"""

from __future__ import annotations

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.compiling import compiled, ufunc
from bayescal.gp.prior_density import PriorDensity

_PRIOR_STEP = 0.01
_PRIOR_REACH = 30.0
# Outside its table a function is held at the edge's value, and this turns the sampler back.
_WALL = 20.0
# Beyond this, exponentials would overflow.
FAR = 60.0


def prior_table(density: PriorDensity, centre: Floats) -> Floats:
    """For each element of ``z``: its limit, its width, a start, and log densities from there."""
    z = centre + np.arange(-_PRIOR_REACH, _PRIOR_REACH, _PRIOR_STEP)[:, None]
    values = np.nan_to_num(density.log_density_of_z(z), nan=-1e100, neginf=-1e100, posinf=-1e100)
    return np.ascontiguousarray(np.vstack([density.lower, density.width, z[0], values]).T)


@compiled
def log_prior(priors: Floats, z: Floats, gradient: Floats) -> float:
    """By cubics through four entries of each table. The slopes are added to ``gradient``."""
    total = 0.0
    for k in range(len(z)):
        place = (z[k] - priors[k, 2]) / _PRIOR_STEP + 3.0
        if not 4.0 <= place < priors.shape[1] - 2.0:
            return -np.inf
        i = int(place)
        t, before, here, after = place - i, priors[k, i - 1], priors[k, i], priors[k, i + 1]
        square = (before + after) / 2.0 - here
        cube = (priors[k, i + 2] - before) / 6.0 + (here - after) / 2.0
        line = (after - before) / 2.0 - cube
        total += here + t * (line + t * (square + t * cube))
        gradient[k] += (line + t * (2.0 * square + 3.0 * t * cube)) / _PRIOR_STEP
    return total


@compiled
def parameters(priors: Floats, z: Floats) -> tuple[Floats, Floats]:
    """As ``PriorDensity.theta``: the parameters, and the slopes of their logs by ``z``."""
    values, slopes = np.empty(len(z)), np.empty(len(z))
    for k in range(len(z)):
        above = priors[k, 1] / (1.0 + np.exp(-z[k])) if priors[k, 1] < np.inf else np.exp(z[k])
        values[k] = priors[k, 0] + above
        slopes[k] = above * (1.0 - above / priors[k, 1]) / values[k]
    return values, slopes


@compiled
def _series(table: Floats, sizes: Floats, x: Floats) -> Floats:
    """Chebyshev series in several variables: a row of values, then their slopes along each axis."""
    state = table.reshape(1, -1)
    for axis in range(len(sizes)):
        rest = state.shape[1] // int(sizes[axis])
        reduced = np.zeros((axis + 2, rest))
        value, earlier, slope, earlier_slope = 1.0, x[axis], 0.0, 1.0
        for degree in range(int(sizes[axis])):
            for row in range(axis + 2):
                source = state[row if row <= axis else 0, degree * rest : (degree + 1) * rest]
                target, factor = reduced[row], value if row <= axis else slope
                for j in range(rest):
                    target[j] += factor * source[j]
            slope, earlier_slope = 2.0 * (value + x[axis] * slope) - earlier_slope, slope
            value, earlier = 2.0 * x[axis] * value - earlier, value
        state = reduced
    return state


@compiled
def _look_up(table: Floats, sizes: Floats, scaling: Floats, shape: Floats) -> Floats:
    """The table's four summaries and then the wall: their values, and their slopes by ``shape``."""
    n_axes = len(sizes)
    x, outside = np.empty(n_axes), np.empty(n_axes)
    for axis in range(n_axes):
        place = -scaling[-1, axis]
        for row in range(n_axes):
            place += shape[row] * scaling[row, axis]
        x[axis] = min(max(place, -1.0), 1.0)
        outside[axis] = place - x[axis]
    series, result = _series(table, sizes, x), np.zeros((n_axes + 1, 5))
    for k in range(4):
        result[0, k] = series[0, k]
    for axis in range(n_axes):
        result[0, 4] += _WALL * outside[axis] ** 2
        for row in range(n_axes):
            result[row + 1, 4] += 2.0 * _WALL * outside[axis] * scaling[row, axis]
            for k in range(0 if outside[axis] else 4):
                result[row + 1, k] += series[axis + 1, k] * scaling[row, axis]
    return result


@compiled
def _best_signal(
    constants: Floats, scaling: Floats, table: Floats, sizes: Floats, u: Floats
) -> tuple[float, Floats, Floats]:
    """The log ``signal_sd`` that suits the ratios in ``u`` best, its slopes, and the look-up."""
    shape = np.full(len(sizes), constants[4])
    shape[0], shape[1] = u[0], np.log(np.exp(2.0 * u[2]) + constants[3])
    if len(u) == 4:
        shape[2] = 2.0 * (u[3] + u[2]) - shape[1]
    found, slopes = _look_up(table, sizes, scaling, shape), np.zeros(len(u))
    if len(u) == 4:
        slopes[3] = found[3, 1]
    slopes[0] = 0.5 * found[1, 1]
    by_group = slopes[3] if len(u) == 4 else 0.0
    slopes[2] = by_group + (found[2, 1] - by_group) * np.exp(2.0 * u[2] - shape[1])
    return 0.5 * (found[0, 1] - np.log(constants[0])), slopes, found


@ufunc("(c),(r,a),(t),(a),(k)->()")
def best_signal(
    constants: Floats, scaling: Floats, table: Floats, sizes: Floats, u: Floats, out: Floats
) -> None:
    out[0] = _best_signal(constants, scaling, table, sizes, u)[0]


@ufunc("(k,p),(c),(r,a),(t),(a),(k)->(),(k)")
def on_table(
    priors: Floats,
    constants: Floats,
    scaling: Floats,
    table: Floats,
    sizes: Floats,
    u: Floats,
    density: Floats,
    gradient: Floats,
) -> None:
    """With a separable GP's table. ``fast.table.TableDensity`` says what ``u`` is."""
    density[0], gradient[:] = -np.inf, 0.0
    if not np.abs(u).max() < FAR:
        return
    n, laboratory, level_variance, floor, _, sheared = constants
    z, size, n_axes, signal_slopes = u.copy(), len(u), len(sizes), u
    found = scaling
    if sheared:
        best, signal_slopes, found = _best_signal(constants, scaling, table, sizes, u)
        z[1] += best
        for k in range(2, size):
            z[k] += z[k - 1]
    values, stretch = parameters(priors, z)
    squares = values**2

    # As Separable.coordinates, and then as solvers.trend.log_likelihood.
    signal, unknown = squares[1], squares[2] + floor * squares[1]
    total, uneven, shape = unknown + laboratory, n_axes == size, np.empty(n_axes)
    shape[0], shape[1] = 0.5 * np.log(squares[0]), np.log(total / signal)
    if size == 4:
        shape[2] = np.log(squares[3] / total)
    if uneven:
        shape[-1] = np.log(laboratory / unknown)
    if laboratory or not sheared:  # otherwise the shear has looked up this very shape
        found = _look_up(table, sizes, scaling, shape)
    misfit, own = np.exp(found[0, 1]) / signal, np.exp(found[0, 3])
    spread = own * signal + level_variance
    level = found[0, 2] ** 2 * own / spread
    logs = n * np.log(2.0 * np.pi) + (n - 1.0) * np.log(signal) + np.log(spread) + found[0, 0]
    value = -0.5 * (logs + misfit + level) - found[0, 4]

    share, by_level = own * signal / spread * (1.0 - level), 2.0 * found[0, 2] * own / spread
    by_shape = np.empty(n_axes)
    for axis in range(n_axes):
        slopes = found[axis + 1]
        slope = slopes[0] + misfit * slopes[1] + by_level * slopes[2] + (share + level) * slopes[3]
        by_shape[axis] = -0.5 * slope - slopes[4]
    by_total = by_shape[1]
    if size == 4:
        gradient[3], by_total = 2.0 * by_shape[2], by_total - by_shape[2]
    by_unknown = 2.0 * (by_total / total - (by_shape[-1] / unknown if uneven else 0.0))
    gradient[0], gradient[2] = by_shape[0], by_unknown * squares[2]
    gradient[1] = misfit - (n - 1.0) - share - 2.0 * by_shape[1] + by_unknown * floor * signal
    for k in range(size):
        gradient[k] *= stretch[k]
    density[0] = value + log_prior(priors, z, gradient)
    if sheared:
        for k in range(size - 1, 1, -1):
            gradient[k - 1] += gradient[k]
        for k in range(size):
            gradient[k] += gradient[1] * signal_slopes[k]
