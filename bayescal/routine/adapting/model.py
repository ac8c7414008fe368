"""An adapted model as users meet it: what changed, how it fares, and its tree for ArviZ."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from bayescal.core.distribution import Mixture
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Floats
from bayescal.evaluation.metrics import rmsep
from bayescal.models import results
from bayescal.models.model import Model
from bayescal.routine.adapting.checked import Checked
from bayescal.routine.adapting.checks import (
    features_of,
    flattery,
    forecast,
    sides_of,
    with_scan_noise,
)
from bayescal.routine.adapting.deviation import SCALES, Deviation
from bayescal.routine.adapting.expectation import Expectation
from bayescal.routine.adapting.moves import MOVES
from bayescal.routine.adapting.regression import DeviatedRegression
from bayescal.routine.adjusted import calibration_of, inherited_groups

if TYPE_CHECKING:
    import pymc as pm

#: More spectra than these add little to a mean and a covariance.
MOST_UNLABELED = 400
_CHAINS, _DRAWS = 4, 500
_MORE = 10
_AFRESH = (
    "The old model is of little use here, so the predictions rest on the check samples. They hold "
    "only for samples in the range of those."
)


@stored("adapted", "deviation move_weights")
class Adapted(Checked):
    """What :func:`bayescal.adapt` returns.

    Its ``samples_``, and the groups of its ``idata_``, are those of the check samples. The model
    that it came from is ``base``.

    Attributes
    ----------
    summary_ : xarray.Dataset
        The error before and after, what changed, and what ten more references would bring.
    errors_ : xarray.Dataset
        Each check sample's error before and after.
    set_aside_ : numpy.ndarray
        Ids of the check samples whose reference is taken for a slip.
    """

    #: Of the sound checks. None if the model was adapted without references.
    deviation: Deviation | None
    #: The posterior probability of each of ``MOVES`` that was a candidate.
    move_weights: Floats

    @classmethod
    def of_checks(
        cls,
        base: Model,
        parent: Model,
        regression: DeviatedRegression,
        checks: Samples,
        slips: np.ndarray,
        left_out: Mixture,
        *,
        deviation: Deviation,
        move_weights: Floats,
        unlabeled: Floats | None,
    ) -> Self:
        model = cls()
        model.deviation, model.move_weights, model.unlabeled = deviation, move_weights, unlabeled
        model._rest_on(base, parent, regression, checks, slips, left_out)
        return model

    @classmethod
    def of_population(
        cls,
        base: Model,
        parent: Model,
        regression: DeviatedRegression,
        *,
        move_weights: Floats,
        unlabeled: Floats,
        expected_error: float,
    ) -> Self:
        model, calibration = cls(), calibration_of(base)
        model.deviation, model.move_weights, model.unlabeled = None, move_weights, unlabeled
        model.checks, model.slips = None, np.zeros(0, dtype=bool)
        own = calibration.samples_, calibration.out_of_fold_
        model._wrap(base, parent, *own, regression=regression, rmsecv=expected_error, domain=None)
        return model

    @property
    def cross_validated(self) -> bool:  # type: ignore[override]
        return self.deviation is not None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"base": self.base}

    def pymc_model(self) -> pm.Model:
        """The definition of the deviation, given that there is one, and the spectra as moved.

        Examples
        --------
        >>> import bayescal as bc
        >>> X = bc.datasets.simulate(70, 30, random_state=0).spectra
        >>> model = bc.PLSR(random_state=0).fit(X[:60], "nitrogen")
        >>> definition = bc.adapt(model, X[60:], "nitrogen").pymc_model()
        >>> [variable.name for variable in definition.free_RVs]
        ['change', 'level_sd', 'slope_sd', 'shape_sd', 'noise_sd']
        """
        from bayescal.routine.adapting.definition import build_model

        checks = self.samples_
        return build_model(self._inferred(), checks.y[~self.slips], checks.ids[~self.slips])

    def _inferred(self) -> Deviation:
        if self.deviation is None:
            raise ValueError(
                "This model was adapted without references, so it has no posterior and no measured "
                "error. Adapt it again with a few references."
            )
        return self.deviation

    @cached_property
    def summary_(self) -> xr.Dataset:
        deviation, checks = self._inferred(), self.samples_.subset(np.flatnonzero(~self.slips))
        features = features_of(self, checks)
        old, new = self.base.regression_.mean(features), self.regression_.mean(features)
        centred = old - old.mean()
        slope = 1 + centred @ (new - old) / (centred @ centred + 1e-300)
        shares = deviation.posterior().error_shares(_MORE)
        figures = {
            "error_before": (rmsep(self.errors_.before.values[~self.slips]), "Error before"),
            "error_after": (self.rmsecv_, "Error after, out of fold"),
            "error_with_ten_more": (shares[0] * self.rmsecv_, "Expected with ten more references"),
            "error_at_best": (shares[1] * self.rmsecv_, "The part that is noise"),
            "bias": (np.mean(old - new), "Bias of the old model"),
            "slope": (slope, "Slope on its predictions"),
            "shape": (rmsep(new - new.mean() - slope * centred), "Change beyond that line"),
            "unchanged": (self.regression_.noise.kept, "Probability that nothing has changed"),
            "noise_ratio": (
                # Without the doubt between the moves, which more references would settle.
                np.sqrt(replace(self.regression_.noise, excess=0.0).usual)
                / np.sqrt(Expectation.of(self.base).noise_variance),
                "Noise, over the calibration's error",
            ),
        }
        return xr.Dataset(
            {
                name: ((), float(value), {"long_name": text})
                for name, (value, text) in figures.items()
            },
            attrs={"caption": "Adaptation"},
        )

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        names = {"move": list(MOVES[: len(self.move_weights)])}
        groups = {"moves": xr.Dataset({"probability": ("move", self.move_weights)}, names)}
        if self.deviation is None:
            return inherited_groups(calibration_of(self)) | groups
        checks = self.samples_.subset(np.flatnonzero(~self.slips))
        given = self.deviation.posterior().draws(rng, _CHAINS, _DRAWS)
        (level, tilt), (errors, sd) = given.line_draws(rng).T, given.left_out()
        changed = rng.random(len(level)) >= self.regression_.noise.kept
        drawn = dict(zip(SCALES, given.scales.T, strict=True)) | {
            "level": changed * level,
            "slope": self.deviation.trusted + changed * tilt,
        }
        each = Mixture.single((checks.y - errors).ravel(), sd.ravel())
        each, old = replace(each, response=checks.response), self._if_unchanged(checks)
        references, sides = (np.tile(v, len(level)) for v in (checks.references, sides_of(checks)))
        both = {
            "log_likelihood": (
                each.log_density(references, sides),
                old.log_density(checks.references, checks.censoring),
            ),
            "posterior_predictive": (each.sample(rng, 1), old.sample(rng, len(level))),
        }
        for name, (own, otherwise) in both.items():
            values = np.where(changed[:, None], own.reshape(errors.shape), otherwise)
            by_draw = {"y": values.reshape(_CHAINS, _DRAWS, -1)}
            groups[name] = results.draws_dataset(by_draw, {SAMPLE: checks.ids})
        posterior = {name: values.reshape(_CHAINS, _DRAWS) for name, values in drawn.items()}
        return groups | {
            "posterior": results.draws_dataset(posterior, inference="metropolis"),
            "observed_data": results.observed_data(checks),
            "adaptation": self.summary_,
            "checks": self.errors_,
        }

    def _if_unchanged(self, checks: Samples) -> Mixture:
        old = forecast(self.base, features_of(self, checks), flattery(self.base, checks))
        return replace(with_scan_noise(self.base, checks, old), response=checks.response)

    def adjustments(self) -> list[str]:
        n_unlabeled = 0 if self.unlabeled is None else len(self.unlabeled)
        if self.deviation is None:
            return [
                *super().adjustments(),
                f"Adapted without references, from {n_unlabeled} spectra that you said are of the "
                "calibration's population. If their true mean is different, every prediction is "
                "off by that difference. The error below is expected, and was not measured.",
                f"New spectra are first {MOVES[self.move_weights.argmax()]}.",
            ]
        found = {str(name): float(value) for name, value in self.summary_.items()}
        gain = 1 - found["error_with_ten_more"] / (found["error_after"] + 1e-300)
        return [
            *super().adjustments(),
            f"Adapted to new conditions, from {np.sum(~self.slips)} check samples and "
            f"{n_unlabeled} spectra without a reference.",
            *self._describe_errors(),
            *([] if self.deviation.trusted else [_AFRESH]),
            *self._describe_change(found),
            f"Ten more references should lower the error by about {gain:.0%}, to "
            f"{found['error_with_ten_more']:.3g}.",
        ]

    def _describe_change(self, found: dict[str, float]) -> list[str]:
        if found["unchanged"] > 0.5:
            return [
                f"Probably nothing has changed (probability {found['unchanged']:.0%}), so the "
                "predictions stay close to the old model's."
            ]
        likeliest = int(self.move_weights.argmax())
        lines = [
            f"What changed{self._scale_note}: the old model read {abs(found['bias']):.3g} too "
            f"{'high' if found['bias'] > 0 else 'low'} on average, and its predictions needed a "
            f"slope of {found['slope']:.2f}. Beyond that, each prediction is corrected by about "
            f"{found['shape']:.2g} according to its spectrum.",
            f"The scatter that no correction can remove is {found['noise_ratio']:.1f} times the "
            "calibration's error.",
        ]
        if rmsep(self.errors_.after.values[~self.slips]) > found["error_before"]:
            lines.append(
                "Adapting has not lowered the error of these check samples, and the intervals "
                "allow for that. If select chose them, they are the hardest ones, and others may "
                "fare better. To lower it, have a few dozen samples analysed and update the model."
            )
        if likeliest:
            lines.append(
                f"The check samples favour ({self.move_weights[likeliest]:.0%}) that new spectra "
                f"are {MOVES[likeliest]} before the old model reads them."
            )
        return lines
