"""Coordinates in which a posterior with bent arms or several modes is nearly a standard normal.

The table makes the posterior cheap enough to evaluate on a fine grid of cells. Each coordinate is
then the normal score of its distribution given those before it (Rosenblatt's transformation).
NUTS follows the normal's gradient, and weighs each point by the true density with the
transformation's Jacobian. So the cells decide only how quickly it mixes, and not what it samples.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import logit

from bayescal.core.spectra import Floats
from bayescal.gp.compiling import compiled, ufunc
from bayescal.gp.fast.compiled import log_density
from bayescal.gp.fast.table import TableDensity
from bayescal.gp.prediction import matrix_root
from bayescal.gp.sampling.chains import Settings, run_chains

# The leapfrog step that suits a standard normal in three or four dimensions.
_STEP_SIZE = 0.9
# Along each axis, by the number of axes.
_CELLS = {2: 100, 3: 32}
# A cell beside a steep wall is not empty just because its centre is.
_SPILL = 0.1
# Beyond this score, the normal distribution function rounds to 0 or 1.
_FARTHEST = 7.5


class Transport:
    """From normal scores ``w`` to the sheared ``u`` of a :class:`TableDensity`.

    The cells are even in a logistic distribution, so the outer ones reach to infinity. It has the
    spread of the ``rough`` draws and some of the table's, where modes may lie that those missed.
    The signal needs no cells: given the rest it is nearly normal.
    """

    def __init__(self, target: TableDensity, rough: Floats, n_samples: int) -> None:
        shape = np.delete(rough, 1, axis=1)
        n_axes, signal_sd = shape.shape[1], (2.0 * (n_samples - 1)) ** -0.5
        frame = np.vstack(
            [1.2 * matrix_root(np.cov(shape.T) + 0.1 * target.extent).T, shape.mean(axis=0)]
        )
        frame, cells = np.insert(frame, 1, 0.0, axis=1).copy("C"), _CELLS[n_axes]
        shares = (np.indices([cells] * n_axes).reshape(n_axes, -1).T + 0.5) / cells
        value, gradient = target.function(logit(shares) @ frame[:-1] + frame[-1])
        # One Newton step takes the signal to its mode, from the one that it has without a prior.
        score = np.clip(signal_sd * gradient[:, 1], -3.0, 3.0)
        value += score**2 / 2.0 - np.log(shares * (1.0 - shares)).sum(axis=1)
        mass = np.exp(value - value.max()).reshape([cells] * n_axes)
        mass = np.maximum(mass, _SPILL * maximum_filter(mass, 3))
        self._map = np.array([cells, signal_sd]), frame, np.append(0.0, mass.cumsum()), score
        self._target = target

    def to_u(self, w: Floats) -> Floats:
        return _to_u(*self._map, w)

    def run_chains(
        self, settings: Settings, rng: np.random.Generator
    ) -> tuple[Floats, dict[str, Any]]:
        """Draws of ``u``, and their statistics, in which ``lp`` is the density of ``u``."""
        density = partial(_on_scores, *self._target.arrays, *self._map)
        # nutpie takes its first scales from the gradient at the start, and a fixed step needs 1.
        starts = rng.choice(np.array([-1.0, 1.0]), (100, len(self._map[1])))
        w, statistics = run_chains(density, starts, replace(settings, step_size=_STEP_SIZE), rng)
        u = self.to_u(w)
        return u, statistics | {"lp": self._target.function(u)[0]}


@compiled
def _mapped(
    layout: Floats, frame: Floats, totals: Floats, scores: Floats, w: Floats, u: Floats
) -> float:
    """Writes ``u``, and returns the log of the Jacobian, less a constant."""
    cells, start, stride, log_jacobian = int(layout[0]), 0, len(scores), 0.0
    u[:] = frame[-1]
    for axis in range(len(w) - 1):
        within = math.erfc(-w[axis] / math.sqrt(2.0)) / 2.0
        total = totals[start] + within * (totals[start + stride] - totals[start])
        stride //= cells
        edges = totals[start : start + cells * stride + 1 : stride]
        cell = min(max(np.searchsorted(edges, total) - 1, 0), cells - 1)
        share = (cell + (total - edges[cell]) / (edges[cell + 1] - edges[cell])) / cells
        start += cell * stride
        for k in range(len(u)):
            u[k] += np.log(share / (1.0 - share)) * frame[axis, k]
        log_jacobian -= np.log(share * (1.0 - share)) + w[axis] ** 2 / 2.0
    u[1] = layout[1] * (scores[start] + w[-1])
    return log_jacobian - np.log(totals[start + 1] - totals[start])


@ufunc("(l),(k,k),(m),(n),(k)->(k)")
def _to_u(
    layout: Floats, frame: Floats, totals: Floats, scores: Floats, w: Floats, u: Floats
) -> None:
    _mapped(layout, frame, totals, scores, w, u)


@ufunc("(k,p),(c),(r,a),(t),(a),(l),(k,k),(m),(n),(k)->(),(k)")
def _on_scores(
    priors: Floats,
    constants: Floats,
    scaling: Floats,
    table: Floats,
    sizes: Floats,
    layout: Floats,
    frame: Floats,
    totals: Floats,
    scores: Floats,
    w: Floats,
    density: Floats,
    gradient: Floats,
) -> None:
    density[0], u = -np.inf, np.empty(len(w))
    if np.abs(w).max() < _FARTHEST:
        density[0] = _mapped(layout, frame, totals, scores, w, u)
        density[0] += log_density(priors, constants, scaling, table, sizes, u, gradient)
    for k in range(len(w)):
        gradient[k] = -w[k]
