"""A linear calibration with classical intervals, as the regression of a predictor."""

from dataclasses import dataclass

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.classical import student_draws
from bayescal.models.linear.factors import Factors
from bayescal.models.results import N_DRAWS


@stored("linear_regression", "factors n_factors coefficients intercept error_scale df")
@dataclass(frozen=True, eq=False)
class LinearRegression:
    factors: Factors
    n_factors: int
    coefficients: Floats
    intercept: float
    error_scale: float
    df: float

    def standard_scores(self, features: Floats) -> Floats:
        """Scores whose squares, with 1 / n, add up to the leverage."""
        k = self.n_factors
        return self.factors.scores(features, k) / np.sqrt(self.factors.sizes[:k])

    def mean(self, inputs: Inputs) -> Floats:
        return inputs.values @ self.coefficients + self.intercept

    def distribution(self, inputs: Inputs) -> Mixture:
        scores = self.standard_scores(inputs.values)
        spread = np.sqrt(1 + 1 / self.factors.n_samples + np.vecdot(scores, scores))
        return Mixture.single(self.mean(inputs), self.error_scale * spread, self.df)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        level = np.full(len(inputs), self.factors.n_samples**-0.5)
        shared = np.vstack([level, self.standard_scores(inputs.values).T])
        errors = rng.standard_normal((N_DRAWS, len(shared))) @ shared
        errors += rng.standard_normal(errors.shape)
        return student_draws(self.mean(inputs), self.error_scale * errors, self.df, rng)
