"""A solved LS-SVM with classical intervals, as the regression of a predictor."""

from dataclasses import dataclass

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.memory import require_memory
from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.classical import student_draws
from bayescal.models.lssvm.machine import Machine
from bayescal.models.results import N_DRAWS


@stored("lssvm_regression", "machine error_scale df")
@dataclass(frozen=True, eq=False)
class LSSVMRegression:
    machine: Machine
    error_scale: float
    df: float

    def mean(self, inputs: Inputs) -> Floats:
        return self.machine.predict(inputs.values)

    def distribution(self, inputs: Inputs) -> Mixture:
        mean, leverage = self.machine.predict_with_leverage(inputs.values)
        return Mixture.single(mean, self.error_scale * np.sqrt(1 + leverage), self.df)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        n = len(inputs)
        require_memory(
            8 * n**2 * 4, f"Joint draws for {n:,} spectra", "Draw for one lot at a time."
        )
        values, vectors = np.linalg.eigh(self.machine.leverage_matrix(inputs.values))
        spread = self.error_scale * np.sqrt(1 + np.maximum(values, 0.0))
        errors = (spread * rng.standard_normal((N_DRAWS, n))) @ vectors.T
        return student_draws(self.mean(inputs), errors, self.df, rng)
