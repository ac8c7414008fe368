"""What a calibration's own samples say of how it will fare under new conditions: the prior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.models.domain import representative_rows
from bayescal.models.model import Model
from bayescal.routine.adapting.deviation import OWN_SD, SHARED_SD, Deviation
from bayescal.routine.adapting.regression import NOISE_POWER
from bayescal.routine.adapting.shape import Shape
from bayescal.routine.adjusted import calibration_of

#: Prior medians of the four scales. The level's and the noise's are in the calibration's errors.
_LEVEL, _SLOPE, _SHAPE, _NOISE = 1.2, 0.1, 1.2, 1.05
#: The noise's prior holds where the model's variance is the checks' typical one, but no more than
#: this many times the calibration's. Checks are often chosen as extremes.
_MOST_TYPICAL = 3.0
_FEWEST_FOR_A_SLOPE = 5
#: More spectra than these add little to the shape's kernel.
_MOST_ANCHORS = 200


@dataclass(frozen=True)
class Expectation:
    """What the old model's own samples say of how it will fare, on the response scale."""

    #: The out-of-fold error's variance within one group.
    noise_variance: float
    level_sd: float
    slope_sd: float
    #: Of the references, which a slip is measured against.
    spread: float
    #: The model's own predictive variance for a calibration sample that is left out.
    usual_variance: float
    shape_sd: float = _SHAPE
    #: Whether the checks can show a slope. If not, its doubt stays that of the prior.
    sloped: bool = True

    @classmethod
    def of(cls, model: Model) -> Self:
        calibration = calibration_of(model)
        samples, rows = calibration.samples_, sound_rows(calibration)
        estimate, stated = calibration.out_of_fold_[rows].latent_moments()
        errors, spread = samples.y[rows] - estimate, float(samples.y[rows].std())
        levels, slopes, groups = [], [], () if samples.groups is None else samples.groups[rows]
        for group in np.unique(groups):
            if (own := groups == group).sum() >= _FEWEST_FOR_A_SLOPE:
                levels.append(errors[own].mean())
                errors[own] -= levels[-1]
                centred = estimate[own] - estimate[own].mean()
                # A group with a narrow range says little of its slope.
                ridge = errors[own].var() / _SLOPE**2 / 4 + 1e-300
                slopes.append(centred @ errors[own] / (centred @ centred + ridge))
        # A transfer or an earlier correction has its own error, where that is the larger.
        worse = max(model.rmsecv_ / _own_error(calibration), 1.0) ** 2
        variance = max(worse * float(np.mean(errors**2)), (1e-6 * spread) ** 2)
        # The default counts as one group more.
        level_sd = np.sqrt(np.mean(np.square([_LEVEL * np.sqrt(variance), *levels])))
        slope_sd = np.sqrt(np.mean(np.square([_SLOPE, *slopes])))
        return cls(variance, float(level_sd), float(slope_sd), spread, worse * typical(stated))

    def for_one_level(self) -> Self:
        """Checks that all have one level would be explained best by a model that is flat."""
        return replace(self, sloped=False, shape_sd=0.02 * self.shape_sd)

    def typical(self, variances: Floats) -> float:
        return min(typical(variances), _MOST_TYPICAL * self.usual_variance)

    def deviation(self, checks: Samples, old: Mixture, shape: Floats | None = None) -> Deviation:
        """For check samples that the old model gave the distribution ``old``."""
        y, (mean, variance) = checks.y, old.latent_moments()
        noise_sd = _NOISE * np.sqrt(self.noise_variance)
        return Deviation(
            y - mean,
            (mean - mean.mean()) * self.sloped,
            np.zeros((len(y), len(y))) if shape is None else self.noise_variance * shape,
            (variance / self.typical(variance)) ** NOISE_POWER,
            np.array([self.level_sd, self.slope_sd, self.shape_sd, noise_sd]),
            own_sd=OWN_SD,
            shared_sd=SHARED_SD,
            censoring=checks.censoring,
        )


def typical(variances: Floats) -> float:
    return float(np.exp(np.log(variances).mean()))


def sound_rows(model: Model) -> np.ndarray:
    """Which of a model's samples have an exact reference that it did not set aside."""
    samples = model.samples_
    exact = True if samples.censoring is None else samples.censoring == 0
    return exact & ~np.isin(samples.ids, getattr(model, "set_aside_", ()))


def _own_error(model: Model) -> float:
    errors = model.out_of_fold_.moments()[0] - model.samples_.references
    return float(np.sqrt(np.mean(errors[sound_rows(model)] ** 2))) + 1e-300


def calibration_shape(
    model: Model, expected: Expectation, most: int = _MOST_ANCHORS
) -> tuple[Shape, Floats]:
    """The shape's kernel, and the pretreated calibration spectra that it was fitted to."""
    features, y = calibration_features(model, most)
    axis = model.predictor_.steps.axis
    return Shape.fit(features, axis, y / np.sqrt(expected.noise_variance)), features


def calibration_features(model: Model, most: int = _MOST_ANCHORS) -> tuple[Floats, Floats]:
    """Some of the calibration's pretreated spectra, and their references."""
    calibration = calibration_of(model)
    samples, rows = calibration.samples_, representative_rows(len(calibration.samples_), most)
    y = np.where(sound_rows(calibration), samples.y, calibration.out_of_fold_.latent_moments()[0])
    return model.predictor_.features(samples.spectra[rows]), y[rows]
