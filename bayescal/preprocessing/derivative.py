"""Savitzky-Golay smoothing and derivatives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import factorial

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats, Ints
from bayescal.preprocessing.banded import Banded, gaps
from bayescal.preprocessing.base import Step, require_channels, require_integer


@stored("savitzky_golay", "window polyorder deriv breaks", filter="filter_")
class SavitzkyGolay(Step):
    """Smooth or differentiate by fitting a polynomial around each channel.

    The polynomials are fitted to the real wavelengths, so a derivative is per unit of the axis
    (per channel for a bare array), and is right on a descending or uneven axis too. No window
    spans a gap in the axis. At an end, the last whole window's polynomial is used.

    Parameters
    ----------
    window : int
        Channels in each fit, an odd number.
    polyorder : int
        Degree of the polynomial, below ``window``.
    deriv : int
        Order of the derivative, at most ``polyorder``. Zero only smooths.
    breaks : sequence of float, optional
        Wavelengths at which the detector changes, where the axis itself shows no gap. Give the
        first channel of the new detector or the last of the old: the spectra show on which side
        of that channel the step is.

    Examples
    --------
    >>> import bayescal as bc
    >>> squares = [[0.0, 1, 4, 9, 16, 25]]
    >>> bc.SavitzkyGolay(window=5, polyorder=2, deriv=2).fit_transform(squares).round(6).tolist()
    [[2.0, 2.0, 2.0, 2.0, 2.0, 2.0]]
    """

    def __init__(
        self,
        window: int = 5,
        polyorder: int = 2,
        deriv: int = 0,
        *,
        breaks: Sequence[float] | None = None,
    ) -> None:
        self.window = window
        self.polyorder = polyorder
        self.deriv = deriv
        self.breaks = breaks

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        self._check_options()
        require_channels(axis, self.window, f"SavitzkyGolay(window={self.window})")
        starts = self._window_starts(values, axis)
        layout = tuple(axis.positions.tolist()), tuple(starts.tolist())
        weights = _polynomial_weights(*layout, self.window, self.polyorder, self.deriv).copy()
        self.filter_ = Banded(starts, weights, axis.size)
        if self.deriv and axis.quantity:
            return replace(axis, quantity=f"derivative {self.deriv} of {axis.quantity}")
        return axis

    def _apply(self, values: Floats) -> Floats:
        return self.filter_(values)

    def _check_options(self) -> None:
        for name, least in (("window", 1), ("polyorder", 0), ("deriv", 0)):
            require_integer(name, getattr(self, name), least)
        if self.window % 2 == 0:
            raise ValueError(
                f"window={self.window} is even, so it has no middle channel and would shift the "
                f"spectrum. Use an odd window, such as {self.window + 1}."
            )
        if not self.deriv <= self.polyorder < self.window:
            raise ValueError(
                f"Got deriv={self.deriv}, polyorder={self.polyorder} and window={self.window}. "
                "Choose them so that deriv <= polyorder < window."
            )

    def _window_starts(self, values: Floats, axis: Axis) -> Ints:
        positions, channels = axis.positions, np.arange(axis.size)
        breaks = np.ravel([] if self.breaks is None else self.breaks)
        breaks = np.sort([_at_the_step(values, positions, given) for given in breaks])
        detector = np.searchsorted(breaks, positions, side="right")
        cuts = np.union1d(gaps(axis, "SavitzkyGolay"), 1 + np.flatnonzero(np.diff(detector)))
        edges = np.concatenate([[0], cuts, [axis.size]])
        lengths = np.diff(edges)
        if lengths.min() < self.window:
            first = edges[lengths.argmin()]
            raise ValueError(
                f"A gap in the axis cuts off {lengths.min()} channel(s) from {positions[first]:g} "
                f"to {positions[first + lengths.min() - 1]:g}, fewer than window={self.window}. "
                "Use a smaller window, or leave those channels out with SelectRange."
            )
        lowest, highest = edges[:-1].repeat(lengths), edges[1:].repeat(lengths) - self.window
        return np.clip(channels - self.window // 2, lowest, highest)


def _at_the_step(values: Floats, positions: Floats, given: float) -> float:
    """The wavelength from which the next detector holds: ``given``, or the channel after it."""
    order = np.argsort(positions)
    nearest = int(np.abs(positions[order] - given).argmin())
    if not 2 <= nearest < len(order) - 2:
        return given
    around = order[nearest - 2 : nearest + 3]
    steps = np.diff(positions[around])
    if not steps.all() or abs(positions[around[2]] - given) > steps.min() / 4:
        return given  # it lies between two channels, and so leaves no doubt
    slopes = np.diff(values[:, around]) / steps
    before, after = np.abs(slopes[:, 1:3] - slopes[:, [0, 3]]).sum(axis=0)
    # Without a plain step on either side, the channel named is the new detector's first.
    return positions[around[3 if after > 2 * before else 2]]


@lru_cache(maxsize=16)  # a study fits the same few filters hundreds of times
def _polynomial_weights(
    wavelengths: tuple[float, ...], firsts: tuple[int, ...], window: int, degree: int, deriv: int
) -> Floats:
    """For each channel, the weights that give its window's least-squares derivative there."""
    positions, starts = np.array(wavelengths), np.array(firsts)
    offsets = positions[starts[:, None] + np.arange(window)] - positions[:, None]
    reach = np.abs(offsets).max(axis=1, keepdims=True) if window > 1 else np.ones_like(offsets)
    scaled = offsets / reach
    # On an even axis nearly every window is the same problem as the one before it.
    new = np.append(True, np.diff(scaled.round(12), axis=0).any(axis=1))
    powers = scaled[new, :, None] ** np.arange(degree + 1)
    coefficient = np.linalg.pinv(powers)[np.cumsum(new) - 1, deriv]
    return factorial(deriv) * coefficient / reach**deriv
