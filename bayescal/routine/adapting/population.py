"""Adapt to a second instrument with no references, from samples of the same population."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayescal.core.inputs import Inputs
from bayescal.models.domain import representative_rows
from bayescal.models.model import Model
from bayescal.routine.adapting.deviation import OWN_SD, SHARED_SD
from bayescal.routine.adapting.expectation import (
    Expectation,
    calibration_features,
    sound_rows,
)
from bayescal.routine.adapting.model import MOST_UNLABELED, Adapted
from bayescal.routine.adapting.moves import FEWEST_FOR_A_SPREAD, candidate_moves
from bayescal.routine.adapting.regression import DeviatedRegression, Noise
from bayescal.routine.adjusted import calibration_of
from bayescal.routine.junk import stray_rows

#: With no reference, the doubt about the slope, how many times the model's own variance the noise
#: is taken to be, and the degrees of freedom of that guess.
_UNSEEN_SLOPE_SD, _UNSEEN_NOISE, _UNSEEN_DF = 0.1, 1.5, 6.0


def of_population(base: Model, parent: Model, inputs: Inputs) -> Adapted:
    """The new spectra's predictions are given the calibration's mean, but for chance."""
    inputs = inputs[representative_rows(len(inputs))]
    inputs = inputs[~stray_rows(base.predictor_.features(inputs.values))]
    if len(inputs) < FEWEST_FOR_A_SPREAD:
        raise ValueError(
            f"Too few spectra: {len(inputs)}. Without references, an adaptation needs at least "
            f"{FEWEST_FOR_A_SPREAD}, and does well with 100."
        )
    calibration, features = calibration_of(base), base.predictor_.pretreated(inputs)
    known = calibration.out_of_fold_.latent_moments()[0]
    y = np.where(sound_rows(calibration), calibration.samples_.y, known)
    moves = candidate_moves(calibration_features(base)[0], features.values)
    moments = [
        base.regression_.distribution(features.holding(move(features.values))).latent_moments()
        for move in moves
    ]
    # One population has one spread, so the plainest move that keeps it is taken.
    chance = np.sqrt((1 / len(inputs) + 1 / len(y)) / 2)
    gaps = np.abs(np.log([mean.std() / known.std() + 1e-300 for mean, _ in moments[1:]]))
    chosen = 1 + int(np.maximum(gaps, 2 * chance).argmin())
    mean, variance = moments[chosen]
    gap, sampling = moments[0][0].mean() - y.mean(), 2 * chance**2 * y.var()
    real, doubt = _chance_part(gap, sampling, Expectation.of(base).level_sd)
    slope_doubt = _UNSEEN_SLOPE_SD**2 + max(gaps[chosen - 1] ** 2 - chance**2, 0)
    regression = DeviatedRegression(
        base.regression_,
        float(mean.mean()),
        np.array([y.mean() + real - mean.mean(), 0.0]),
        np.diag([doubt, slope_doubt]),
        Noise(_UNSEEN_NOISE, typical=1.0, power=1.0, df=_UNSEEN_DF),
        moves[chosen],
    )
    expected = replace(regression.distribution(features), response=base.predictor_.response)
    return Adapted.of_population(
        base,
        parent,
        regression,
        move_weights=np.eye(len(moves))[chosen],
        unlabeled=inputs.values[representative_rows(len(inputs), MOST_UNLABELED)],
        expected_error=float(np.sqrt(np.mean(expected.moments()[1] ** 2))),
    )


def _chance_part(gap: float, sampling: float, level_sd: float) -> tuple[float, float]:
    """The mean and variance of the part of a gap between two means that is no bias.

    Two fair draws differ with the variance ``sampling``, and the bias has the level's prior.
    """
    places = special.ndtri((np.arange(200) + 0.5) / 200)
    bias = (level_sd * np.exp(np.hypot(OWN_SD[0], SHARED_SD[0]) * places)) ** 2
    weights = special.softmax(-0.5 * (gap**2 / (bias + sampling) + np.log(bias + sampling)))
    share = sampling / (bias + sampling)
    mean = weights @ share * gap
    return float(mean), float(weights @ (share * bias + (share * gap - mean) ** 2))
