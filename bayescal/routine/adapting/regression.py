"""The prediction of a corrected or adapted model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.predictor import Regression
from bayescal.models.results import N_DRAWS
from bayescal.routine.adapting.moves import Move
from bayescal.routine.adapting.shape import Shape, rbf

#: The noise follows the old model's variance to this power. The whole of that variance would count
#: again the doubt about the new conditions, which the check samples have settled.
NOISE_POWER = 0.4


@stored("deviation_noise", "variance typical power excess df kept")
@dataclass(frozen=True, eq=False)
class Noise:
    """``variance * (v / typical) ** power + kept * v + excess``, for an old variance v."""

    variance: float
    typical: float
    power: float = NOISE_POWER
    excess: float = 0.0
    #: The most degrees of freedom that the doubt about ``variance`` allows.
    df: float = np.inf
    #: The probability that nothing has changed, so that the old variance holds.
    kept: float = 0.0

    @property
    def usual(self) -> float:
        return self.variance + self.kept * self.typical + self.excess

    def scaled(self, old_variance: Floats) -> Floats:
        return (
            self.variance * (old_variance / self.typical) ** self.power + self.kept * old_variance
        )


@stored(
    "deviated_regression", "base centre coefficients quadratic_form noise move shape shape_variance"
)
@dataclass(frozen=True, eq=False)
class DeviatedRegression:
    """The old regression plus a deviation that is linear in a few terms of each spectrum.

    The terms are one, the old prediction less ``centre``, and the covariance of ``shape`` with each
    check sample.
    """

    base: Regression
    centre: float
    coefficients: Floats
    #: With the shape's prior variance, this form in the terms is the deviation's variance.
    quadratic_form: Floats
    noise: Noise
    move: Move | None = None
    shape: Shape | None = None
    #: The prior variance of the shape, on the response scale, before the calibration is known.
    shape_variance: float = 0.0

    def shrunk(self, unchanged: float, excess: float) -> Self:
        """The moments of its mixture with the old regression, whose weight is ``unchanged``."""
        share, noise = max(1 - unchanged, 1e-9), self.noise
        between = unchanged * np.outer(self.coefficients, self.coefficients)
        return replace(
            self,
            coefficients=share * self.coefficients,
            quadratic_form=share * (self.quadratic_form + between),
            noise=replace(
                noise,
                variance=share * noise.variance,
                excess=excess,
                df=noise.df / share,
                kept=unchanged,
            ),
            shape_variance=share * self.shape_variance,
        )

    def mean(self, inputs: Inputs) -> Floats:
        moved = self.moved(inputs)
        old = self.base.mean(moved)
        return old + self._terms(moved, old)[0] @ self.coefficients

    def distribution(self, inputs: Inputs) -> Mixture:
        moved = self.moved(inputs)
        mixture = self.base.distribution(moved)
        old, old_variance = mixture.latent_moments()
        terms, explained = self._terms(moved, old)
        variance = np.vecdot(terms @ self.quadratic_form, terms)
        if explained is not None:
            variance = variance + self.shape_variance * (1 - np.vecdot(explained, explained))
        df = min(mixture.df, self.noise.df)
        ratio = np.sqrt(self.noise.scaled(old_variance) / old_variance)[:, None]
        mean = old + terms @ self.coefficients
        noisy = replace(
            mixture,
            loc=mean[:, None] + ratio * (mixture.loc - old[:, None]),
            scale=ratio * mixture.scale * np.sqrt((1 - 2 / df) / (1 - 2 / mixture.df)),
            df=df,
        )
        return noisy.widened(np.maximum(variance, 0.0) + self.noise.excess)

    def covariance(self, inputs: Inputs) -> tuple[Floats, float]:
        """Of the deviation, since the old function's own doubt is part of it or of the noise."""
        moved = self.moved(inputs)
        terms, explained = self._terms(moved, self.base.mean(moved))
        covariance = terms @ self.quadratic_form @ terms.T
        if self.shape is not None and explained is not None:
            places = self.shape.place(moved.values)
            covariance += self.shape_variance * (rbf(places, places) - explained @ explained.T)
        return covariance, self.noise.usual

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """Each row has its own mean and variance, and they share the deviation's covariance."""
        mixture, shared = self.distribution(inputs), self.covariance(inputs)[0]
        mean, variance = mixture.latent_moments()
        np.fill_diagonal(shared, variance)
        draws = rng.multivariate_normal(
            0 * mean, shared, (1, N_DRAWS), check_valid="ignore", method="eigh"
        )
        if mixture.df < np.inf:
            draws *= np.sqrt((mixture.df - 2) / rng.chisquare(mixture.df, draws.shape))
        return mean + draws

    def moved(self, inputs: Inputs) -> Inputs:
        """As the old regression gets them. The deviation takes the place of a group's offset."""
        return Inputs(self.move(inputs.values) if self.move else inputs.values, inputs.covariates)

    def _terms(self, moved: Inputs, old: Floats) -> tuple[Floats, Floats | None]:
        """The terms, and the part of the shape that the calibration explains."""
        line = np.stack([0.0 * old + 1.0, old - self.centre], axis=1)
        if self.shape is None:
            return line, None
        projected = self.shape.project(self.shape.place(moved.values))
        edge = self.shape.projection.shape[1] - (len(self.coefficients) - 2)
        return np.concatenate([line, projected[:, edge:]], axis=1), projected[:, :edge]
