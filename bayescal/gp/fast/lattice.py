"""A sparse GP's likelihood for a search, from few passes over the data."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.fast.separable import LENGTH_STEP, Separable
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solution import Derivatives
from bayescal.gp.solvers.trend import log_likelihood

_STEP = 0.02


class LatticeLikelihood:
    """A cubic through the nearest four of evenly spaced log length scales, each of which takes one
    pass. The likelihood is a sharp ridge, so every move in length scale carries the signal along.
    """

    def __init__(self, process: GaussianProcess) -> None:
        self._model = Separable(process)
        self._along = process.layout.stacked({"length_scale": 1.0, "signal_sd": 1.0})

    def _value(self, theta: Floats, first: int) -> float:
        process, total = self._model.process, 0.0
        place = theta[process.layout["length_scale"]] / LENGTH_STEP - first
        for node in range(4):
            moved = theta + (node - place) * LENGTH_STEP * self._along
            shape = np.exp(self._model.coordinates(moved))
            ratios = shape[2:] if self._model.grouped else np.zeros(1)
            summaries = self._model.reduced((first + node) * LENGTH_STEP)(shape[1:2], ratios)
            size = process.values(moved)["signal_sd"] ** 2
            value = log_likelihood(len(process), summaries, process.level_sd**2, size).item()
            total += value * np.prod([(place - k) / (node - k) for k in range(4) if k != node])
        return float(total)

    def __call__(self, theta: Floats) -> Derivatives:
        length = self._model.process.layout["length_scale"]
        first, moves = (
            int(np.floor(theta[length] / LENGTH_STEP)) - 1,
            0.1 * _STEP * np.eye(len(theta)),
        )
        moves[length] = _STEP * self._along

        def at(move: Floats) -> float:
            return self._value(theta + move, first)

        centre = at(0.0 * theta)
        ahead, behind = (np.array([at(sign * move) for move in moves]) for sign in (1.0, -1.0))
        curvature = np.diag(ahead + behind - 2.0 * centre)
        for i, j in zip(*np.triu_indices(len(theta), 1), strict=True):
            both = at(moves[i] + moves[j]) + at(-moves[i] - moves[j]) - 2.0 * centre
            curvature[i, j] = curvature[j, i] = (both - curvature[i, i] - curvature[j, j]) / 2.0
        back = np.linalg.inv(moves)
        sizes, axes = np.linalg.eigh(-back @ curvature @ back.T)
        return Derivatives(centre, back @ (ahead - behind) / 2.0, (axes * np.abs(sizes)) @ axes.T)
