"""What every preprocessing step shares, and a sequence of steps fitted inside a model."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from bayescal.alignment import align
from bayescal.serialization import saveable
from bayescal.spectra import SAMPLE, WAVELENGTH, Axis, Floats, as_matrix, row_labels


class Step(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that keeps labels. A subclass adds only its mathematics."""

    #: Whether ``_fit`` looks at the spectra, so that each fold must fit the step again.
    learns: ClassVar[bool] = False

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        """Learn what ``_apply`` needs, and return the axis of its output."""
        return axis

    def _apply(self, values: Floats) -> Floats:
        """Transform rows that are on the fitted axis, without changing ``values``."""
        raise NotImplementedError

    def fit_values(self, values: Floats, axis: Axis) -> Self:
        self.axis_in_, self.n_features_in_ = axis, axis.size
        self.axis_out_ = self._fit(values, axis)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self.fit_values(*as_matrix(X))

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        values = self._apply(align(*as_matrix(X), self.axis_in_, type(self).__name__))
        axis = self.axis_out_
        if isinstance(X, xr.DataArray):
            coords = {**row_labels(X, len(values)).coords, WAVELENGTH: axis.coordinate()}
            attrs = {key: value for key, value in X.attrs.items() if key != "quantity"}
            attrs |= {"quantity": axis.quantity} if axis.quantity else {}
            result = xr.DataArray(values, coords, (SAMPLE, WAVELENGTH), X.name, attrs)
            return result[0] if X.ndim == 1 else result
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(values, index=X.index, columns=axis.values)
        return values


@saveable
class Chain:
    """Fitted copies of a model's ``preprocess`` steps, applied to bare arrays.

    Any other scikit-learn transformer works too, but is taken to learn and cannot be saved.
    """

    def __init__(self, steps: Any, values: Floats, axis: Axis, y: Floats | None = None) -> None:
        if not isinstance(steps, Sequence) or isinstance(steps, str):
            steps = [] if steps is None else [steps]
        self.steps: list[Any] = []
        for position, template in enumerate(steps):
            if isinstance(template, type) or not hasattr(template, "transform"):
                raise ValueError(
                    f"preprocess holds {template!r}, which is not a step. "
                    "Give a list such as [bc.SNV(), bc.SavitzkyGolay(window=5, deriv=1)]."
                )
            step = clone(template)
            if isinstance(step, Step):
                axis = step.fit_values(values, axis).axis_out_
                if any(_learns(later) for later in steps[position + 1 :]):
                    values = step._apply(values)
            else:
                values = np.asarray(step.fit_transform(values.copy(), y), dtype=float)
                axis = axis if values.shape[1] == axis.size else Axis(values.shape[1])
            self.steps.append(step)
        #: The axis of the output.
        self.axis = axis

    @property
    def learns(self) -> bool:
        return any(_learns(step) for step in self.steps)

    def apply(self, values: Floats) -> Floats:
        for step in self.steps:
            if isinstance(step, Step):
                values = step._apply(values)
            else:
                values = np.asarray(step.transform(values.copy()), dtype=float)
        return values


def _learns(step: Any) -> bool:
    return getattr(step, "learns", True)


def require_integer(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def require_channels(axis: Axis, least: int, owner: str) -> None:
    if axis.size < least:
        raise ValueError(
            f"{owner} needs at least {least} channels, but the spectra have {axis.size} "
            "feature(s). Give it more channels, or leave the step out."
        )


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown. Choose from {', '.join(choices)}.")
