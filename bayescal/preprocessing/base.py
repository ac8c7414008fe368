"""What every preprocessing step shares, and a sequence of steps fitted inside a model."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from bayescal.core.alignment import align
from bayescal.core.records import stored
from bayescal.core.spectra import SAMPLE, WAVELENGTH, Axis, Floats, as_matrix, row_labels
from bayescal.preprocessing.operations import (
    Operation,
    Operations,
)


class _Brief(str):
    __repr__ = str.__str__


@stored(None, axis_in="axis_in_", axis_out="axis_out_")
class Step(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that keeps labels. A subclass adds only its mathematics."""

    #: Whether ``_fit`` looks at the spectra, so that each fold must fit the step again.
    learns: ClassVar[bool] = False
    #: Whether ``_fit`` looks at them only to check them, or to tell their unit.
    inspects: ClassVar[bool] = False

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        """Learn what ``_apply`` needs, and return the axis of its output."""
        return axis

    def _apply(self, values: Floats) -> Floats:
        """Transform rows that are on the fitted axis, without changing ``values``."""
        return self.operation(values)

    @property
    def operation(self) -> Operation:
        """What the fitted step does. For most steps that is a linear ``filter_``."""
        return self.filter_

    def _check(self, values: Floats, axis: Axis) -> None:
        """Refuse, in ``transform``, values that a model would pass on and flag."""

    def fit_values(self, values: Floats, axis: Axis) -> Self:
        self.axis_in_ = axis
        self.axis_out_ = self._fit(values, axis)
        return self

    @property
    def n_features_in_(self) -> int:
        return self.axis_in_.size

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_values(*as_matrix(X))
        self.__dict__.pop("feature_names_in_", None)
        unlabelled = isinstance(X, pd.DataFrame) and self.axis_in_.values is None
        if unlabelled and (names := column_names(X)) is not None:
            self.feature_names_in_ = names
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        values = align(*as_matrix(X), self.axis_in_, type(self).__name__)
        self._check(values, self.axis_in_)
        values, axis = self._apply(values), self.axis_out_
        if isinstance(X, xr.DataArray):
            coords = {**row_labels(X, len(values)).coords, WAVELENGTH: axis.coordinate()}
            attrs = {key: value for key, value in X.attrs.items() if key != "quantity"}
            attrs |= {"quantity": axis.quantity} if axis.quantity else {}
            result = xr.DataArray(values, coords, (SAMPLE, WAVELENGTH), X.name, attrs)
            return result[0] if X.ndim == 1 else result
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(values, X.index, X.columns if axis.values is None else axis.values)
        return values

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        """One line, even where an option is a whole spectrum."""
        brief = {
            name: _Brief(f"<{np.size(value)} values>")
            for name, value in self.get_params(deep=False).items()
            if hasattr(value, "shape") and np.size(value) > 4
        }
        return BaseEstimator.__repr__(copy(self).set_params(**brief), N_CHAR_MAX)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The output's wavelengths as text, for scikit-learn's ``set_output``."""
        check_is_fitted(self)
        if self.axis_out_.values is None:
            return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return self.axis_out_.values.astype(str).astype(object)


@stored("steps", "steps axis")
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
                if any(_learns(later) or later.inspects for later in steps[position + 1 :]):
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

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(repr, self.steps))

    def anonymous(self) -> Operations:
        """Without the steps' options, which may be whole spectra."""
        operations = (step.operation if isinstance(step, Step) else step for step in self.steps)
        return Operations(tuple(operations), self.names, self.axis)

    def apply(self, values: Floats) -> Floats:
        for step in self.steps:
            if isinstance(step, Step):
                values = step._apply(values)
            else:
                values = np.asarray(step.transform(values.copy()), dtype=float)
        return values


@stored("pretreated", "steps spectra")
@dataclass(frozen=True, eq=False)
class Pretreated:
    """Pretreated spectra that are saved as measured, so that a file holds them only once."""

    steps: Chain
    spectra: Floats

    @cached_property
    def values(self) -> Floats:
        return self.steps.apply(self.spectra)


def column_names(X: pd.DataFrame) -> np.ndarray | None:
    """What scikit-learn takes for feature names: headers that are all text."""
    return np.asarray(X.columns, object) if all(isinstance(c, str) for c in X.columns) else None


def _learns(step: Any) -> bool:
    return step.learns if isinstance(step, Step) else True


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
