"""Reflectance or transmittance to absorbance."""

from dataclasses import replace

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats
from bayescal.preprocessing.base import Step
from bayescal.preprocessing.operations import (
    LogReciprocal,
    Operation,
)

# A white sample can read somewhat above its reference, but a whole set cannot read twice it.
_MOST = 2.0


@stored("absorbance", "percent", white="white_")
class Absorbance(Step):
    """Turn reflectance or transmittance into absorbance, log10(1 / value).

    Parameters
    ----------
    percent : bool, optional
        Whether the values are percentages. By default they are if the fitted spectra's highest
        values are typically above 2.

    Examples
    --------
    >>> Absorbance().fit_transform([[1.0, 0.1, 0.01]])
    array([[0., 1., 2.]])
    """

    inspects = True

    def __init__(self, *, percent: bool | None = None) -> None:
        self.percent = percent

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        if axis.quantity and not any(word in axis.quantity for word in ("reflect", "transmi")):
            raise ValueError(
                f"Absorbance takes reflectance or transmittance, but these spectra are "
                f"{axis.quantity}. Leave the step out, or correct the quantity that they carry."
            )
        self._check(values, axis)
        top = float(np.median(values.max(axis=1)))
        self.white_ = 100.0 if (top > _MOST if self.percent is None else self.percent) else 1.0
        if top > _MOST * self.white_:
            raise ValueError(
                f"The spectra typically reach {top:g}, where a white sample gives {self.white_:g}. "
                "If they are raw counts, divide them by the white reference first."
            )
        return replace(axis, quantity="absorbance")

    def _check(self, values: Floats, axis: Axis) -> None:
        if values.min() <= 0:
            row, column = np.argwhere(values <= 0)[0]
            raise ValueError(
                f"Absorbance needs values above zero, but spectrum {row + 1} has "
                f"{values[row, column]:g} at {axis.positions[column]:g}. Leave out such spectra, "
                "or such channels with SelectRange."
            )

    @property
    def operation(self) -> Operation:
        return LogReciprocal(self.white_)
