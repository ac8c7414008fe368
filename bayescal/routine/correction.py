"""Correct a calibration's bias and slope from check samples."""

import logging
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from bayescal.core.distribution import Mixture
from bayescal.core.files import PathLike
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.evaluation.censored import Unseen, fill_censored
from bayescal.models.model import Model
from bayescal.routine.adapting.checked import Checked
from bayescal.routine.adapting.checks import (
    as_samples,
    collect_checks,
    features_of,
    flattery,
    forecast,
    require_exact,
    sides_of,
)
from bayescal.routine.adapting.expectation import Expectation, typical
from bayescal.routine.adapting.regression import DeviatedRegression, Noise
from bayescal.routine.adapting.slips import find_slips
from bayescal.routine.adjusted import inherited_groups
from bayescal.routine.agreement import Agreement
from bayescal.routine.inputs import with_samples

MIN_FOR_BIAS = 5
MIN_FOR_SLOPE = 10
#: A slope is worse to correct without need than a bias: its error grows towards the extremes.
_SLOPE_ALPHA = 0.01
#: In the noise that the intervals rest on, the calibration's error counts as this many checks.
_PRIOR_CHECKS = 3

logger = logging.getLogger("bayescal")


def correct(
    model: Model | PathLike,
    X: Any,
    y: Any,
    *,
    slope: bool | None = None,
    replicates: Any = None,
) -> Corrected:
    """Make a model whose predictions are corrected for the bias and slope of check samples.

    Its stated error, intervals and flags are for spectra like the check samples. A reference that
    is far off, as after a typo, is named and left out.

    Parameters
    ----------
    model : fitted model or path
    X, y, replicates
        Check samples, as for ``fit``: at least 5 for a bias and 10 for a slope. Further references
        may be limits, such as "<0.1".
    slope : bool, optional
        Whether to correct the slope too. By default, only if it differs from 1 at the 1% level.

    Returns
    -------
    model
        It predicts and saves like any other.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(80, 30, random_state=0).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:60], "nitrogen")
    >>> corrected = bc.correct(model, X[60:], X.nitrogen[60:] + 2)
    >>> round(corrected.correction.bias)
    -2
    """
    least, what = (MIN_FOR_SLOPE, "slope") if slope else (MIN_FOR_BIAS, "bias")
    model = with_samples(model, "corrected")
    rows = collect_checks(model, X, y, replicates, least, f"A {what} correction")
    require_exact(checks := as_samples(model, rows), least, f"A {what} correction")
    corrected = Corrected(model, checks, slope, parent=model)
    for note in corrected.cautions:
        logger.warning(note)
    return corrected


@stored("correction", "centre bias bias_sd slope slope_sd")
@dataclass(frozen=True, eq=False)
class Correction:
    """A line from predictions to references, through (``centre``, ``centre - bias``)."""

    centre: float
    bias: float
    bias_sd: float
    slope: float
    slope_sd: float

    def __call__(self, predicted: Floats) -> Floats:
        return self.centre - self.bias + self.slope * (predicted - self.centre)

    @classmethod
    def fit(
        cls, estimate: Floats, y: Floats, tilted: bool, noise_sd: float, unseen: Unseen | None
    ) -> Self:
        """By least squares. An expected value in place of a limit tells less than an exact one."""
        weights = np.ones(len(y)) if unseen is None else unseen.information
        centre, errors = np.average(estimate, weights=weights), estimate - y
        squares = weights @ (estimate - centre) ** 2
        slope: Any = 1.0
        slope_sd: Any = 0.0
        if tilted:
            slope = 1 - (estimate - centre) @ (errors - errors.mean()) / squares
            slope_sd = noise_sd / np.sqrt(squares)
        line = centre, errors.mean(), noise_sd / np.sqrt(weights.sum()), slope, slope_sd
        return cls(*map(float, line))


@stored("corrected", "correction option")
class Corrected(Checked):
    """What :func:`bayescal.correct` returns.

    ``idata_["correction"]`` holds the line, and ``idata_["checks"]`` each check sample's error
    before and after. The other groups, and ``samples_``, are those of the uncorrected model.
    """

    checks: Samples
    _remedy = "a bias and a slope are not enough, so use adapt"

    def __init__(self, base: Model, checks: Samples, option: bool | None, parent: Model) -> None:
        self.option, expected = option, Expectation.of(base)
        old = forecast(base, features_of(base, checks), flattery(base, checks))
        candidates = [expected.deviation(checks, old)]
        slips = find_slips(candidates, np.zeros(1), checks.y, expected.spread)[0]
        (estimate, variance), given = old[~slips].latent_moments(), checks.y[~slips]
        sides, each = sides_of(checks)[~slips], np.arange(len(given))
        sd = np.full(len(given), np.sqrt(expected.noise_variance))
        y, unseen = fill_censored(estimate, sd, given, sides, each)
        found = Agreement.of(estimate, y, each, unseen)
        tilted = _needs_slope(found, option, int(np.sum(sides_of(checks) == 0)))
        own_df = (len(y) if unseen is None else unseen.information.sum()) - 1 - tilted
        squares = own_df * (found.residual_sd if tilted else found.sep) ** 2
        # The calibration's error guards against a scatter that is small by chance, and no more.
        prior = max(expected.noise_variance, squares / own_df)
        df = own_df + _PRIOR_CHECKS
        noise = (squares + _PRIOR_CHECKS * prior) / (df - 2)
        self.correction = line = Correction.fit(estimate, y, tilted, np.sqrt(noise), unseen)
        regression = DeviatedRegression(
            base.regression_,
            line.centre,
            np.array([-line.bias, line.slope - 1]),
            np.diag([line.bias_sd**2, line.slope_sd**2]),
            Noise(float(noise), typical(variance), df=float(df)),
        )
        leverage = (line.bias_sd**2 + (line.slope_sd * (estimate - line.centre)) ** 2) / noise
        kept = np.maximum(1 - leverage, 1e-9)
        left_out = Mixture.single((line(estimate) - y) / kept + y - given, np.sqrt(noise / kept))
        self._rest_on(base, parent, regression, checks, slips, left_out)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"base": self.base, "slope": self.option}

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        attrs = {"caption": "Correction", "n_samples": int(np.sum(~self.slips))}
        line = xr.Dataset(asdict(self.correction), attrs=attrs)
        return inherited_groups(self.base) | {"correction": line, "checks": self.errors_}

    def adjustments(self) -> list[str]:
        line = self.correction
        slope = f" and a slope of {line.slope:.4g}" if line.slope_sd else ""
        return [
            *super().adjustments(),
            f"Corrected for a bias of {line.bias:+.4g}{slope}, from {np.sum(~self.slips)} check "
            f"samples{self._scale_note}",
            *self._describe_errors(),
        ]


def _needs_slope(found: Agreement, option: bool | None, n_given: int) -> bool:
    # A slope that is not clearly positive would flatten or reverse the predictions.
    usable = n_given >= MIN_FOR_SLOPE and found.slope > found.slope_limit(_SLOPE_ALPHA)
    if option and not usable:
        raise ValueError(
            "The check samples' references do not clearly rise with their predictions, so no slope "
            "can be found. Use samples that span the range, or correct the bias alone."
        )
    if option is None:
        return bool(usable and abs(found.slope - 1) > found.slope_limit(_SLOPE_ALPHA))
    return option
