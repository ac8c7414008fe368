"""Regression on nested factors, the form that PLSR, PCR and their variants all take."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints

#: A direction whose sum of squares is below this share of the total holds only rounding error.
NEGLIGIBLE = 1e-22
#: The same for a sum of squares that was computed from cross products, with half the digits.
NEGLIGIBLE_IN_PRODUCTS = 1e-14


@stored("factors", "n_samples centre y_mean weights rotations y_loadings sizes")
@dataclass(frozen=True, eq=False)
class Factors:
    """Factors whose scores are orthogonal over the calibration set, one in each row.

    The model of k factors is the first k rows, so one fit holds every number of them.
    """

    n_samples: int
    centre: Floats
    y_mean: float
    #: Orthonormal directions, whose first k span what the first k factors look at.
    weights: Floats
    #: Scores are ``(X - centre) @ rotations.T``.
    rotations: Floats
    y_loadings: Floats
    #: The sum of squares of each score.
    sizes: Floats

    def __len__(self) -> int:
        return len(self.sizes)

    def scores(self, X: Floats, k: int | None = None) -> Floats:
        rotations = self.rotations[:k]
        return X @ rotations.T - rotations @ self.centre

    def coefficients(self) -> Floats:
        """Row k holds the coefficients of the model of k + 1 factors."""
        return np.cumsum(self.y_loadings[:, None] * self.rotations, axis=0)

    def path(self, X: Floats, n_models: int) -> Floats:
        """Predictions and leverages, as (2, rows, models). Models past the rank repeat the last."""
        scores = self.scores(X, n_models)
        k = scores.shape[1]
        included = np.arange(k)[:, None] <= np.arange(n_models)
        path = np.empty((2, len(X), n_models))
        np.matmul(scores, included * self.y_loadings[:k, None], out=path[0])
        np.matmul(scores**2, included / self.sizes[:k, None], out=path[1])
        path[0] += self.y_mean
        path[1] += 1 / self.n_samples
        return path


def held_out_paths(fits: Iterable[tuple[Ints, Floats, Factors]], n: int, n_models: int) -> Floats:
    """Every sample's out-of-fold :meth:`Factors.path`, from each fold's rows, spectra and fit."""
    paths = np.empty((2, n, n_models))
    for rows, spectra, factors in fits:
        paths[:, rows] = factors.path(spectra, n_models)
    return paths


def total_squares(centred: Floats, centre: Floats) -> float:
    """The sum of squares that rounding error is relative to, which a large offset raises."""
    return float(np.vdot(centred, centred) + 1e-6 * len(centred) * (centre @ centre))
