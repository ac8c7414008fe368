"""Models that are made from a fitted one without refitting it."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin

from bayescal.core.distribution import Mixture
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.evaluation.validation_set import ValidationSet, same_spectra, seen_in_calibration
from bayescal.models.model import Model
from bayescal.models.origin import Origin


@stored(None, "base", steps="preprocess_", samples="samples_", out_of_fold="out_of_fold_")
class Adjusted(Model, RegressorMixin, BaseEstimator):
    """Another predictor, made from that of a fitted model, ``base``."""

    #: Whether ``samples_`` and ``out_of_fold_`` are measurements of this very model.
    cross_validated = False
    #: Whether it rests on check samples, under the conditions of which it takes ``base``'s place.
    on_checks = False

    def _wrap(
        self, base: Model, parent: Model, samples: Samples, out_of_fold: Mixture, **changes: Any
    ) -> None:
        self._origin = Origin.now(parent=parent.fingerprint_)
        self.base = copy.copy(base)  # refitting the original must not change this model
        self.samples_, self.out_of_fold_ = samples, out_of_fold
        self.seed_, self.preprocess_ = base.seed_, base.preprocess_
        self._predictor = replace(base.predictor_, widenings=(), **changes)

    def __sklearn_clone__(self) -> Self:
        return self

    @property
    def known_scans(self) -> Floats:
        """The spectra, on this model's axis, of the samples whose references it rests on."""
        return scans_of(self.samples_)

    def used_rows(self, rows: ValidationSet) -> np.ndarray:
        """Which rows are of samples whose reference this model rests on."""
        return used_rows(self, rows)

    @property
    def _scale_note(self) -> str:
        response = self.samples_.response
        return "" if response == "identity" else f", on the {response} scale"

    def adjustments(self) -> list[str]:
        """Sentences on what was done to which model, in order."""
        if isinstance(self.base, Adjusted):
            return self.base.adjustments()
        return [f"Model: {type(self.base).__name__} on {len(self.base.samples_)} samples"]

    def _describe(self) -> list[str]:
        return self.adjustments()


def same_instrument(model: Model) -> list[Model]:
    """The model and those under it that take the same spectra. The last has the calibration."""
    if isinstance(model, Adjusted) and model.on_checks:
        return [model, *same_instrument(model.base)]
    return [model]


def calibration_of(model: Model) -> Model:
    """The model without its corrections and adaptations."""
    return same_instrument(model)[-1]


def used_rows(model: Model, rows: ValidationSet, checks: bool = True) -> np.ndarray:
    """Which rows are of the model's calibration samples or, with ``checks``, its check samples."""
    seen, layers = np.zeros(len(rows.rows), dtype=bool), same_instrument(model)
    for layer in layers if checks else layers[-1:]:
        if layer is layers[-1] or getattr(layer, "cross_validated", False):
            seen |= seen_in_calibration(layer, rows)
        if isinstance(layer, Adjusted) and len(layer.known_scans):
            seen |= same_spectra(model.spectra_of(rows.spectra), layer.known_scans)
    return np.isin(rows.sample, rows.sample[seen])


def scans_of(samples: Samples) -> Floats:
    return samples.spectra if samples.scans is None else np.vstack([samples.spectra, samples.scans])


def inherited_groups(model: Model) -> dict[str, xr.Dataset]:
    """The groups of a model's ``idata_`` for one made from it."""
    groups = {name: group.to_dataset() for name, group in model.idata_.children.items()}
    groups["cross_validation"] = groups["cross_validation"].assign_attrs(
        {"of_model": model.fingerprint_} | groups["cross_validation"].attrs
    )
    return {name: group for name, group in groups.items() if name != "constant_data"}
