"""The log posterior by a stand-in, compiled by Numba.

``stand_in.StandIn`` and ``charts.Charts`` say what the arguments are.
"""

from typing import Any

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.compiling import compiled, reordered, ufunc
from bayescal.gp.sampling.compiled import FAR, log_prior, parameters

_ARGUMENTS = "(k,p),(f,k),(w,f),(f,f),(h,h),(f,m),(h,m),(c),(j),(j,k),(j,k,k),(j,k,k),(k)"


@reordered
def _interpolant(
    quadratic: Floats, centres: Floats, weights: Floats, x: Floats, slopes: Floats, high: int
) -> tuple[float, int, float]:
    """Its value, the nearest of the ``high`` centres and the distance to it. It sets ``slopes``."""
    size, count = centres.shape
    squares, along, thirds = np.ones(count), np.zeros(count), np.empty(count)
    fitted: Any = quadratic[size, size]
    for k in range(size):
        line, place = 0.0, x[k]
        for j in range(size):
            line += quadratic[k, j] * x[j]
        fitted += place * (line + 2.0 * quadratic[k, size])
        slopes[k] = 2.0 * (line + quadratic[k, size])
        for i in range(count):
            gap = place - centres[k, i]
            squares[i] += gap * gap
            along[i] += gap * weights[k + 1, i]
    for i in range(count):
        first = 1.0 / np.sqrt(squares[i])
        third = first * first * first
        fitted += weights[0, i] * first + along[i] * third
        thirds[i], along[i] = third, -third * (weights[0, i] + 3.0 * along[i] * first * first)
    for k in range(size):
        slope, place = 0.0, x[k]
        for i in range(count):
            slope += along[i] * (place - centres[k, i]) + thirds[i] * weights[k + 1, i]
        slopes[k] += slope
    nearest = 0
    for i in range(high):
        if squares[i] < squares[nearest]:
            nearest = i
    return fitted, nearest, np.sqrt(squares[nearest] - 1.0)


@compiled
def _log_posterior(surface: Any, z: Floats, gradient: Floats) -> float:
    priors, mixing, warp, metric, quadratic, centres, weights, constants = surface
    top, compression, leak, reach, width, high, heat = constants
    gradient[:] = 0.0
    for place in z:
        if not abs(place) < FAR:
            return -np.inf
    (values, by_z), size = parameters(priors, z), len(metric)
    theta, (x, stretch, slopes) = np.log(values), np.zeros((3, size))
    for k in range(size):
        feature = 0.0
        for j in range(len(z)):
            feature += mixing[k, j] * theta[j]
        past = 1.0 + np.exp(min(2.0 * (feature - warp[0, k]), 600.0))
        stretch[k] = 1.0 - 1.0 / past + leak
        warped = np.log(past) / 2.0 + leak * feature - warp[1, k]
        for j in range(size):
            x[j] += warped * metric[k, j]
    fitted, nearest, distance = _interpolant(quadratic, centres, weights, x, slopes, int(high))

    # Where it has no points to go by, it must not rise above the best that is known, and it falls.
    over, below = np.tanh(max(fitted - 1.0, 0.0)), min(fitted, 1.0) / compression
    distance = distance * width + 1e-12
    beyond = max(distance - reach, 0.0)
    # Far down, both slopes stay as they are, since steeper walls would only make NUTS diverge.
    bent, push = max(below, -1.5), min(beyond, 2.0)
    steepness = np.cosh(bent)
    value = top + compression * (np.sinh(bent) + steepness * (below - bent)) + over
    value -= push * (beyond - push / 2.0)
    for j in range(size):
        slopes[j] *= steepness * (1.0 - over**2)
        slopes[j] -= push * width**2 * (x[j] - centres[j, nearest]) / distance
    for k in range(size):
        slope = 0.0
        for j in range(size):
            slope += metric[k, j] * slopes[j] * stretch[k]
        for j in range(len(z)):
            gradient[j] += mixing[k, j] * slope * by_z[j]
    value += log_prior(priors, z, gradient)
    gradient *= heat
    return heat * value


@reordered
def _log_share(charts: Any, own: int, z: Floats, gradient: Floats) -> float:
    """The log of one normal's share of the mixture at ``z``. Its slope is added to ``gradient``."""
    log_heights, means, _, precisions = charts
    count, size = means.shape
    logs, pulls = log_heights.copy(), np.empty((count, size))
    for c in range(count):
        for k in range(size):
            pull = 0.0
            for j in range(size):
                pull += precisions[c, k, j] * (means[c, j] - z[j])
            pulls[c, k] = pull
            logs[c] -= 0.5 * pull * (means[c, k] - z[k])
    top = logs.max()
    shares = np.exp(logs - top)
    total = shares.sum()
    for c in range(count):
        for k in range(size):
            gradient[k] += pulls[c, k] * ((c == own) - shares[c] / total)
    return logs[own] - top - np.log(total)


@compiled
def _terms(surface: Any, charts: Any, u: Floats, logs: Floats) -> Floats:
    """It sets each chart's term of the density of ``u``, as a log, and gives their gradients."""
    _, means, roots, _ = charts
    count, size = means.shape
    gradients, z, by_z = np.zeros((count, size)), np.empty(size), np.empty(size)
    for c in range(count):
        volume = 1.0
        for k in range(size):
            z[k], volume = means[c, k], volume * roots[c, k, k]
            for j in range(k + 1):
                z[k] += roots[c, k, j] * u[j]
        logs[c] = _log_posterior(surface, z, by_z) + np.log(volume)
        if logs[c] > -np.inf:
            logs[c] += _log_share(charts, c, z, by_z)
            for k in range(size):
                for j in range(k + 1):
                    gradients[c, j] += roots[c, k, j] * by_z[k]
    return gradients


@ufunc(_ARGUMENTS + "->(j)")
def terms(
    priors: Floats,
    mixing: Floats,
    warp: Floats,
    metric: Floats,
    quadratic: Floats,
    centres: Floats,
    weights: Floats,
    constants: Floats,
    log_heights: Floats,
    means: Floats,
    roots: Floats,
    precisions: Floats,
    u: Floats,
    logs: Floats,
) -> None:
    surface = priors, mixing, warp, metric, quadratic, centres, weights, constants
    _terms(surface, (log_heights, means, roots, precisions), u, logs)


@ufunc(_ARGUMENTS + "->(),(k)")
def density(
    priors: Floats,
    mixing: Floats,
    warp: Floats,
    metric: Floats,
    quadratic: Floats,
    centres: Floats,
    weights: Floats,
    constants: Floats,
    log_heights: Floats,
    means: Floats,
    roots: Floats,
    precisions: Floats,
    u: Floats,
    value: Floats,
    gradient: Floats,
) -> None:
    surface = priors, mixing, warp, metric, quadratic, centres, weights, constants
    logs = np.empty(len(means))
    gradients = _terms(surface, (log_heights, means, roots, precisions), u, logs)
    top, total = logs.max(), 0.0
    value[0], gradient[:] = -np.inf, 0.0
    if top > -np.inf:
        for c in range(len(logs)):
            share = np.exp(logs[c] - top)
            total += share
            for k in range(len(u)):
                gradient[k] += share * gradients[c, k]
        value[0] = top + np.log(total)
        gradient /= total
