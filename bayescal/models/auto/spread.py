"""How wide the errors are: Student's t, with a scale that varies from spectrum to spectrum."""

from dataclasses import dataclass

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.records import stored
from bayescal.core.spectra import Floats


@stored("spread", "coefficients df log_variances estimates estimate_sd")
@dataclass(frozen=True, eq=False)
class Spread:
    """The log of the squared scale is linear in the log of the GPs' variance and in the estimate.

    Variances leave out the laboratory's known part, which is added afterwards.
    """

    coefficients: Floats
    df: float
    #: The centre and ends of the calibration's log variances, and the same for its estimates.
    log_variances: Floats
    estimates: Floats
    estimate_sd: float

    def mixture(self, estimate: Floats, variance: Floats, known: Floats | float) -> Mixture:
        squared = self.own(estimate, variance) + known * (1.0 - 2.0 / self.df)
        return Mixture(estimate[:, None], np.sqrt(squared)[:, None], np.ones(1), self.df)

    def own(self, estimate: Floats, variance: Floats) -> Floats:
        """The squared scale without the known part."""
        constant, by_variance, by_level = self.coefficients
        within, level = self.regressors(estimate, variance)
        return variance * np.exp(constant + (by_variance - 1.0) * within + by_level * level)

    def regressors(self, estimate: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The fitted slopes hold within the calibration's range. Beyond it, the GPs decide."""
        within = np.clip(np.log(variance), *self.log_variances[1:]) - self.log_variances[0]
        level = (np.clip(estimate, *self.estimates[1:]) - self.estimates[0]) / self.estimate_sd
        return within, level
