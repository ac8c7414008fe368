"""Affine maps that bring new spectra nearer to the calibration's, learned without references.

Spectra alone cannot tell an instrument's offset from a real change of level, nor a disturbance
from a real variation (Gujral et al. 2011). So these are candidates, which the references weigh.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.domain import principal_axes

#: What each map does to the spectra.
MOVES = (
    "left as they are",
    "moved to the calibration's mean",
    "moved, and damped where they vary in new ways",
    "moved, and given the calibration's spread",
)
#: Their prior odds, where moving the spectra does not make the model any surer of them.
_ODDS = np.array([1.0, 0.06, 0.02, 0.015])
_MOST_FAVOURED = 40.0
#: No move is a candidate if that to the mean multiplies the model's variance by more than this.
_LESS_SURE = 1.15
#: Fewer spectra than this say too little of their covariance.
FEWEST_FOR_A_SPREAD = 20
_COMPONENTS = 12
#: This share of a set's whole variance is added in every direction, so small ones stay as they are.
_RIDGE = 1e-3
#: A direction is new if it has more than this many times the calibration's variance.
_NEW = 2.0


@stored("spectral_move", "gain offset basis mixing")
@dataclass(frozen=True, eq=False)
class Move:
    """gain * x + offset + x basis mixing basisᵀ."""

    gain: float
    offset: Floats
    basis: Floats
    mixing: Floats

    def __call__(self, features: Floats) -> Floats:
        moved = self.gain * features + self.offset
        if not self.mixing.size:
            return moved
        return moved + (features @ self.basis @ self.mixing) @ self.basis.T

    @classmethod
    def blend(cls, moves: list[Self], weights: Floats) -> Self:
        """The weighted mean of maps that share their basis."""
        gain, offset, mixing = (
            np.tensordot(weights, [getattr(move, name) for move in moves], 1)
            for name in ("gain", "offset", "mixing")
        )
        return cls(float(gain), offset, moves[0].basis, mixing)


def candidate_moves(old: Floats, new: Floats) -> list[Move]:
    """The first few of ``MOVES``: as many as these pretreated spectra can support."""
    old_mean, new_mean = old.mean(axis=0), new.mean(axis=0)
    old, new = old - old_mean, new - new_mean
    basis, maps = np.empty((old.shape[1], 0)), []
    if len(new) >= FEWEST_FOR_A_SPREAD and new.any():
        axes = [principal_axes(rows, _COMPONENTS)[0] for rows in (old, new)]
        basis = np.linalg.qr(np.hstack(axes))[0]
        maps = _spread_maps(old, new, basis)
    same = np.eye(basis.shape[1])
    moves = [Move(1.0, np.zeros_like(old_mean), basis, 0 * same)]
    for gain, within in [(1.0, same), *maps]:
        mixing = within - gain * same
        offset = old_mean - gain * new_mean - new_mean @ basis @ mixing @ basis.T
        moves.append(Move(gain, offset, basis, mixing))
    return moves


def log_prior(variances: list[float]) -> Floats:
    """Of each candidate, from the model's mean predictive variance after it.

    An offset is likely to be the instrument's if the spectra are ordinary without it. Those of a
    new product stay strange, or become stranger, and then only the first candidate is left.
    """
    if variances[1] > _LESS_SURE * variances[0]:
        return np.zeros(1)
    odds = _ODDS[: len(variances)].copy()
    odds[1:] *= min((variances[0] / variances[1]) ** 2, _MOST_FAVOURED)
    return np.log(odds / odds.sum())


def _spread_maps(old: Floats, new: Floats, basis: Floats) -> list[tuple[float, Floats]]:
    """For each map, its gain outside ``basis`` and its matrix within."""
    ridges = [_RIDGE * rows.var(axis=0).sum() for rows in (old, new)]
    spreads = [(rows @ basis).T @ (rows @ basis) / len(rows) for rows in (old, new)]
    own, other = (c + r * np.eye(len(c)) for c, r in zip(spreads, ridges, strict=True))
    colour, whiten = _power(own, 0.5), _power(own, -0.5)
    ratios, directions = np.linalg.eigh(whiten @ spreads[1] @ whiten)
    damping = (directions * np.sqrt(_NEW / np.maximum(ratios, _NEW))) @ directions.T
    return [
        (1.0, whiten @ damping @ colour),
        (float(np.sqrt(ridges[0] / ridges[1])), _power(other, -0.5) @ colour),
    ]


def _power(matrix: Floats, exponent: float) -> Floats:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return (vectors * eigenvalues**exponent) @ vectors.T
