"""Corrections for baseline and path length: SNV, detrending, MSC and EMSC."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayescal.core.alignment import align
from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats, as_matrix
from bayescal.preprocessing.base import Step, require_channels, require_integer
from bayescal.preprocessing.operations import (
    Operation,
    ScatterCorrection,
    WithoutShapes,
    standard_normal,
)


@stored("snv")
class SNV(Step):
    """Standard normal variate: centre each spectrum and divide it by its standard deviation.

    The standard deviation divides by n − 1. A flat spectrum becomes zeros.

    Examples
    --------
    >>> SNV().fit_transform([[1.0, 2.0, 3.0]])
    array([[-1.,  0.,  1.]])
    """

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        require_channels(axis, 2, "SNV")
        return replace(axis, quantity=axis.quantity and f"SNV of {axis.quantity}")

    @property
    def operation(self) -> Operation:
        return standard_normal


@stored("detrend", "order", baselines="baselines_")
class Detrend(Step):
    """Subtract from each spectrum its least-squares polynomial in wavelength.

    Parameters
    ----------
    order : int
        Degree of the polynomial. The usual companion of SNV is 2.

    Examples
    --------
    >>> Detrend(order=1).fit_transform([[1.0, 5.0, 3.0]]).round(6)
    array([[-1.,  2., -1.]])
    """

    def __init__(self, order: int = 2) -> None:
        self.order = order

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        self.baselines_ = _baselines(axis, self.order, "Detrend")
        return axis

    @property
    def operation(self) -> Operation:
        return WithoutShapes(self.baselines_)


@stored(
    "emsc",
    "order reference interferents",
    fitted_reference="reference_",
    shapes="shapes_",
    scale_weights="scale_weights_",
    offset="offset_",
)
class EMSC(Step):
    """Extended multiplicative scatter correction.

    Each spectrum is regressed on a reference spectrum, a polynomial in wavelength and any
    interferents. The last two are subtracted, and the rest is divided by the reference's
    coefficient. A flat spectrum becomes zeros.

    Parameters
    ----------
    order : int
        Degree of the polynomial.
    reference : spectrum, optional
        By default, the mean of the spectra that the step is fitted on.
    interferents : spectra, optional
        Known shapes to remove, such as that of water, one in each row.

    Examples
    --------
    >>> sloping = [[2.0, 7.0, 6.0, 5.0]]
    >>> EMSC(order=1, reference=[1.0, 3.0, 2.0, 1.0]).fit_transform(sloping).round(6)
    array([[1., 3., 2., 1.]])
    """

    learns = True

    def __init__(self, order: int = 2, *, reference: Any = None, interferents: Any = None) -> None:
        self.order = order
        self.reference = reference
        self.interferents = interferents

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        name = type(self).__name__
        shapes = _baselines(axis, self.order, name)
        if self.interferents is not None:
            stacked = np.vstack([shapes, _on_axis(self.interferents, axis, name)])
            stacked /= np.maximum(np.linalg.norm(stacked, axis=1, keepdims=True), 1e-300)
            _, sizes, directions = np.linalg.svd(stacked, full_matrices=False)
            shapes = directions[sizes > 1e-10]
        given = values if self.reference is None else _on_axis(self.reference, axis, name)
        self.reference_ = given.mean(axis=0)
        distinct = WithoutShapes(shapes)(self.reference_)
        if np.linalg.norm(distinct) <= 1e-10 * np.linalg.norm(given[0]):
            raise ValueError(
                f"{name}'s reference spectrum is nothing but baseline, so no spectrum can be "
                "scaled to it. Apply it to spectra that are not centred, or give reference=."
            )
        self.shapes_ = shapes
        self.scale_weights_ = distinct / (distinct @ distinct)
        # Adding this back leaves the reference's own baseline in every corrected spectrum.
        self.offset_ = self.reference_ - distinct
        return axis

    @property
    def operation(self) -> Operation:
        return ScatterCorrection(self.shapes_, self.scale_weights_, self.offset_)


@stored("msc")
class MSC(EMSC):
    """Multiplicative scatter correction: remove each spectrum's offset and slope on a reference.

    Parameters
    ----------
    reference : spectrum, optional
        By default, the mean of the spectra that the step is fitted on.

    Examples
    --------
    >>> MSC(reference=[1.0, 3.0, 2.0]).fit_transform([[12.0, 16.0, 14.0]]).round(6)
    array([[1., 3., 2.]])
    """

    order = 0
    interferents = None

    def __init__(self, *, reference: Any = None) -> None:
        self.reference = reference


def _baselines(axis: Axis, order: int, owner: str) -> Floats:
    """Orthonormal rows that span the polynomials in wavelength."""
    require_integer("order", order, 0)
    require_channels(axis, order + 2, f"{owner} of order {order}")
    positions = axis.positions
    scaled = 2 * (positions - positions.min()) / np.ptp(positions) - 1
    return np.array(
        np.linalg.qr(np.polynomial.legendre.legvander(scaled, order))[0].T, float, order="C"
    )


def _on_axis(spectra: Any, axis: Axis, owner: str) -> Floats:
    labelled = hasattr(spectra, "dims") or hasattr(spectra, "columns")
    return align(*as_matrix(spectra if labelled else np.atleast_2d(spectra)), axis, owner)
