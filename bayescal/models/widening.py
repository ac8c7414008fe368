"""Wider intervals for spectra like one batch, whose errors were larger than the model expected.

A refit has one noise level, which its many old samples decide. A few new ones cannot change it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.batch import FEWEST

#: The prior of the batch's errors over the expected ones: one with this probability, and otherwise
#: log-normal.
_UNCHANGED, _LOG_RATIO_SD = 0.4, 0.7
_LOG_RATIOS = np.linspace(0.0, 5.0, 101)
#: So that one typo does not set the width, the errors are taken as Student's t.
_DF = 6.0
#: Ordinary batches reach a ratio below this by chance.
_LEAST_RATIO = 1.2
_MOST_ROWS = 300
#: Ridge penalties of the discriminant, as shares of the spectra's whole sum of squares.
_RIDGES = np.logspace(-8, -1, 8)


@stored("widening", "ratio direction start centre size")
@dataclass(frozen=True, eq=False)
class Widening:
    """Intervals grow ``ratio``-fold as ``x @ direction - start`` goes from 0 to 1."""

    ratio: float
    direction: Floats
    start: float
    #: The batch's mean and its number of samples, so that the next one like it raises no alarm.
    centre: Floats
    size: int

    def likeness(self, features: Floats) -> Floats:
        """Zero for a spectrum like the other samples, and one for one like the batch."""
        return np.clip(features @ self.direction - self.start, 0.0, 1.0)

    def __call__(self, features: Floats) -> Floats:
        return 1.0 + (self.ratio - 1.0) * self.likeness(features)

    @classmethod
    def fit(cls, features: Floats, batch: np.ndarray, scores: Floats, moved: bool) -> Self | None:
        """From a mask of the batch's rows, and its out-of-fold errors in expected sds.

        None if they are as expected, unless the batch has ``moved`` away from the other samples.
        """
        ratio = found if (found := _error_ratio(scores)) >= _LEAST_RATIO else 1.0
        if not (ratio > 1 or moved) or batch.all():
            return None
        rng = np.random.default_rng(0)
        own, others = (rng.permutation(features[rows])[:_MOST_ROWS] for rows in (batch, ~batch))
        direction, constant, held_out = _discriminant(own, others)
        low, high = np.quantile(held_out[len(own) :], 0.7), np.quantile(held_out[: len(own)], 0.3)
        centre = own.mean(axis=0), len(own)
        if high <= low:  # nothing tells them apart, so any new spectrum may be like the batch
            return cls(ratio, 0 * direction, -1.0, *centre)
        return cls(ratio, direction / (high - low), float((low - constant) / (high - low)), *centre)

    def anonymous(self) -> Self:
        """The mean of a very few spectra is too like one of them."""
        return self if self.size >= FEWEST else replace(self, centre=0 * self.centre)


def _error_ratio(scores: Floats) -> float:
    """The root of the posterior mean of the squared ratio."""
    standard = scores[:, None] * np.exp(-_LOG_RATIOS)
    log_likelihood = -(_DF + 1) / 2 * np.log1p(standard**2 / (_DF - 2)) - _LOG_RATIOS
    prior = np.exp(-0.5 * (_LOG_RATIOS / _LOG_RATIO_SD) ** 2)
    prior *= (1 - _UNCHANGED) / prior.sum()
    prior[0] += _UNCHANGED
    weights = scipy.special.softmax(log_likelihood.sum(axis=0) + np.log(prior))
    return float(np.sqrt(weights @ np.exp(2 * _LOG_RATIOS)))


def _discriminant(own: Floats, others: Floats) -> tuple[Floats, float, Floats]:
    """Ridge regression of 1 on ``own`` and 0 on ``others``, with its leave-one-out values."""
    rows, wanted = np.vstack([own, others]), np.repeat([1.0, 0.0], [len(own), len(others)])
    mean, share = rows.mean(axis=0), wanted.mean()
    eigenvalues, vectors = np.linalg.eigh((rows - mean) @ (rows - mean).T)
    inverse = 1 / (eigenvalues[:, None] + _RIDGES * eigenvalues.sum())
    rotated, kept = vectors.T @ (wanted - share), eigenvalues[:, None] * inverse
    residuals = (wanted - share)[:, None] - vectors @ (kept * rotated[:, None])
    residuals /= 1 - 1 / len(rows) - vectors**2 @ kept
    best = np.argmin((residuals**2).sum(axis=0))
    direction = (rows - mean).T @ (vectors @ (inverse[:, best] * rotated))
    return direction, float(share - mean @ direction), wanted - residuals[:, best]
