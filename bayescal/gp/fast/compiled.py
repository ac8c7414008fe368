"""A separable GP's log posterior and its gradient, looked up in a table. Compiled by Numba."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.compiling import compiled, ufunc
from bayescal.gp.sampling.compiled import FAR, log_prior, parameters

#: Of the table's splines.
DEGREE = 5
# Outside its table a function is held at the edge's value, and this turns the sampler back.
_WALL = 20.0


@compiled
def _knot(index: int, size: int) -> int:
    """Of SciPy's interpolating spline through 0 ... size − 1, whose ends are "not a knot"."""
    return 0 if index <= DEGREE else size - 1 if index >= size else index - (DEGREE + 1) // 2


@compiled
def _basis(x: float, size: int, values: Floats, slopes: Floats) -> int:
    """De Boor's recursion for the B-splines that are not zero at ``x``. Returns the first one."""
    stretch = (size - 1) / 2.0
    place = (x + 1.0) * stretch
    last = min(max(int(place) + (DEGREE + 1) // 2, DEGREE), size - 1)
    values[0] = 1.0
    for degree in range(1, DEGREE + 1):
        carried, earlier = 0.0, 0.0
        for i in range(degree):
            left, right = _knot(last + i + 1 - degree, size), _knot(last + i + 1, size)
            part = values[i] / (right - left)
            values[i], slopes[i] = carried + (right - place) * part, earlier - part
            carried, earlier = (place - left) * part, part
        values[degree], slopes[degree] = carried, earlier
    for i in range(DEGREE + 1):
        slopes[i] *= DEGREE * stretch
    return last - DEGREE


@compiled
def _spline(table: Floats, sizes: Floats, x: Floats) -> Floats:
    """Four splines in two or three variables: a row of values, then their slopes by each."""
    work = np.zeros((10, DEGREE + 1))
    values, slopes, result = work[:3], work[3:6], work[6:, :4]
    rows, columns = int(sizes[1]), int(sizes[2]) if len(sizes) == 3 else 1
    first = _basis(x[0], int(sizes[0]), values[0], slopes[0]) * rows
    first = (first + _basis(x[1], rows, values[1], slopes[1])) * columns
    values[2, 0] = 1.0
    if columns > 1:
        first += _basis(x[2], columns, values[2], slopes[2])
    for i in range(DEGREE + 1):
        for j in range(DEGREE + 1):
            both = values[0, i] * values[1, j]
            by_first, by_second = slopes[0, i] * values[1, j], values[0, i] * slopes[1, j]
            for summary in range(4):
                value, slope = 0.0, 0.0
                for k in range(min(columns, DEGREE + 1)):
                    entry = table[4 * (first + (i * rows + j) * columns + k) + summary]
                    value, slope = value + entry * values[2, k], slope + entry * slopes[2, k]
                result[0, summary] += value * both
                result[1, summary] += value * by_first
                result[2, summary] += value * by_second
                result[3, summary] += slope * both
    return result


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
    series, result = _spline(table, sizes, x), np.zeros((n_axes + 1, 5))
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
    shape = np.empty(len(sizes))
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


@compiled
def log_density(
    priors: Floats,
    constants: Floats,
    scaling: Floats,
    table: Floats,
    sizes: Floats,
    u: Floats,
    gradient: Floats,
) -> float:
    """``table.TableDensity`` says what ``u`` is. The slopes are written to ``gradient``."""
    gradient[:] = 0.0
    if not np.abs(u).max() < FAR:
        return -np.inf
    n, laboratory, level_variance, floor, sheared = constants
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
    total, shape = unknown + laboratory, np.empty(n_axes)
    shape[0], shape[1] = 0.5 * np.log(squares[0]), np.log(total / signal)
    if size == 4:
        shape[2] = np.log(squares[3] / total)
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
    by_unknown = 2.0 * by_total / total
    gradient[0], gradient[2] = by_shape[0], by_unknown * squares[2]
    gradient[1] = misfit - (n - 1.0) - share - 2.0 * by_shape[1] + by_unknown * floor * signal
    for k in range(size):
        gradient[k] *= stretch[k]
    value += log_prior(priors, z, gradient)
    if sheared:
        for k in range(size - 1, 1, -1):
            gradient[k - 1] += gradient[k]
        for k in range(size):
            gradient[k] += gradient[1] * signal_slopes[k]
    return value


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
    density[0] = log_density(priors, constants, scaling, table, sizes, u, gradient)
