"""Steps that change the axis: choosing a range, and resampling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats, listing
from bayescal.preprocessing.banded import Banded, gaps
from bayescal.preprocessing.base import Step, require_channels
from bayescal.preprocessing.operations import (
    Channels,
    Operation,
)

_NM_PER_CM = 1e7
# Files round their wavelengths, so an end of the axis is met this closely, in channels.
_ROUNDING = 0.02


@stored("select_range", "low high exclude", channels="channels_")
class SelectRange(Step):
    """Keep the channels between two wavelengths, ends included.

    Parameters
    ----------
    low, high : float, optional
        In the unit of the axis, or channel numbers from 0 for a bare array. None leaves that end.
    exclude : list of (low, high), optional
        Bands to leave out, such as those of water.

    Examples
    --------
    >>> import bayescal as bc
    >>> meat = bc.datasets.load_tecator().spectra
    >>> bc.SelectRange(900, 1000, exclude=[(960, 980)]).fit_transform(meat).shape
    (215, 40)
    """

    def __init__(
        self,
        low: float | None = None,
        high: float | None = None,
        *,
        exclude: Sequence[tuple[float, float]] | None = None,
    ) -> None:
        self.low = low
        self.high = high
        self.exclude = exclude

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        positions = axis.positions
        ends = [
            -np.inf if self.low is None else self.low,
            np.inf if self.high is None else self.high,
        ]
        bands = np.reshape([] if self.exclude is None else self.exclude, (-1, 2))
        limits = np.sort(np.vstack([ends, bands]).astype(float))
        inside = (limits[:, :1] <= positions) & (positions <= limits[:, 1:])
        self.channels_ = np.flatnonzero(inside[0] & ~inside[1:].any(axis=0))
        if not self.channels_.size:
            unit = "as channel numbers" if axis.values is None else axis.units or ""
            raise ValueError(
                f"{self!r} keeps no channel. The axis runs from {positions.min():g} to "
                f"{positions.max():g} {unit}".rstrip()
                + ". Give a range within it."
            )
        return replace(axis, size=len(self.channels_), values=positions[self.channels_])

    @property
    def operation(self) -> Operation:
        return Channels(self.channels_)


@stored("resample", "wavelengths step units", filter="filter_")
class Resample(Step):
    """Interpolate linearly onto other wavelengths, but never past an end or across a gap.

    Parameters
    ----------
    wavelengths : array-like, optional
        The new axis, such as another set's ``wavelength``.
    step : float, optional
        Instead, the spacing of an even, rising axis over the measured range.
    units : str, optional
        The unit of the new axis, if it is not that of the spectra. By default, that of
        ``wavelengths``, if it has one.

    Examples
    --------
    >>> import bayescal as bc
    >>> meat = bc.datasets.load_tecator().spectra
    >>> bc.Resample(step=50).fit_transform(meat).wavelength.values
    array([ 850.,  900.,  950., 1000.])
    """

    def __init__(
        self, wavelengths: Any = None, *, step: float | None = None, units: str | None = None
    ) -> None:
        self.wavelengths = wavelengths
        self.step = step
        self.units = units

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        require_channels(axis, 2, "Resample")
        units = self.units or getattr(self.wavelengths, "attrs", {}).get("units") or axis.units
        positions = self._in_units(axis, units)
        wanted = self._new_axis(positions)
        rising = slice(None, None, 1 if positions[-1] > positions[0] else -1)
        ascending = positions[rising]
        left = np.clip(np.searchsorted(ascending, wanted) - 1, 0, axis.size - 2)
        spacing = np.diff(ascending)
        share = (wanted - ascending[left]) / spacing[left]
        weights = np.clip(np.column_stack([1 - share, share]), 0.0, 1.0)[:, rising]
        starts = np.minimum(*np.arange(axis.size)[rising][[left, left + 1]])

        beyond = ~(np.abs(share - 0.5) <= 0.5 + _ROUNDING)
        from_channel = weights.min(axis=1) * spacing[left] / np.median(spacing)
        in_gap = np.isin(starts + 1, gaps(axis, "Resample")) & (from_channel > _ROUNDING)
        unmeasured = beyond | in_gap
        if self.step is None and unmeasured.any():
            raise ValueError(
                f"Cannot resample to {listing(wanted[unmeasured].tolist())}: nothing was measured "
                f"there. The spectra cover {ascending[0]:g} to {ascending[-1]:g}"
                f"{', with a gap' if in_gap.any() else ''}. Leave those wavelengths out."
            )
        self.filter_ = Banded(starts[~unmeasured], weights[~unmeasured], axis.size)
        return Axis(int(np.sum(~unmeasured)), wanted[~unmeasured], units, axis.quantity)

    def _in_units(self, axis: Axis, units: str | None) -> Floats:
        if units == axis.units or axis.units is None:
            return axis.positions
        if {units, axis.units} != {"nm", "cm-1"}:
            raise ValueError(
                f"Cannot resample from {axis.units} to {units}. Only nm and cm-1 convert."
            )
        return _NM_PER_CM / axis.positions

    def _new_axis(self, positions: Floats) -> Floats:
        if self.step is None and np.ndim(self.wavelengths) == 1 and len(self.wavelengths):
            return np.array(self.wavelengths, dtype=float)
        if self.wavelengths is None and self.step is not None and 0 < self.step < np.ptp(positions):
            first, last = positions.min() / self.step, positions.max() / self.step
            return self.step * np.arange(np.ceil(first - 1e-9), np.floor(last + 1e-9) + 1)
        raise ValueError(
            "Resample needs either a list of wavelengths, or a step= above zero and below the "
            f"range of the axis, {np.ptp(positions):g}."
        )
