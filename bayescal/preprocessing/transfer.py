"""Maps from the spectra of one instrument to those of another, learnt from pairs of scans."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy
from scipy import linalg

from bayescal.preprocessing.banded import Banded
from bayescal.serialization import saveable
from bayescal.spectra import Floats, Ints

_NOISE_WINDOW = 9


@saveable
@dataclass(frozen=True, eq=False)
class Standardisation:
    """Piecewise direct standardisation: each channel from a window of the other instrument's.

    Each window is a ridge regression that shrinks towards plain interpolation rather than towards
    zero, so whatever the few pairs do not show is passed on unchanged.
    """

    #: The input channels by rising wavelength.
    order: Ints
    windows: Banded
    offset: Floats

    @classmethod
    def fit(
        cls, given: Floats, wanted: Floats, axes: tuple[Floats, Floats], reach: int, ridge: float
    ) -> Self:
        """From rows ``given`` to rows ``wanted``, whose wavelengths are ``axes``.

        A window extends ``reach`` channels to each side. ``ridge`` is relative to a window's sum of
        squares; where it is infinite, only the offset is learnt.
        """
        order = np.argsort(axes[0])
        given = given[:, order]
        starts, weights = _interpolation(axes[0][order], axes[1], reach)
        if np.isfinite(ridge):
            centred, target = given - given.mean(axis=0), wanted - wanted.mean(axis=0)
            usual = Banded(starts, weights, len(order))(centred)
            weights *= np.median(target.std(axis=0)) / (np.median(usual.std(axis=0)) or 1.0)
            weights += _window_corrections(centred, target, starts, weights, ridge)
        windows = Banded(starts, weights, len(order))
        return cls(order, windows, np.mean(wanted - windows(given), axis=0))

    @classmethod
    def interpolating(cls, axes: tuple[Floats, Floats]) -> Self:
        """The map that only changes the wavelengths."""
        given, wanted = (np.zeros((1, len(axis))) for axis in axes)
        return cls.fit(given, wanted, axes, 1, np.inf)

    def __call__(self, values: Floats) -> Floats:
        result = self.windows(values.take(self.order, axis=1))
        result += self.offset
        return result


@saveable
@dataclass(frozen=True, eq=False)
class WienerFilter:
    """The best linear estimate of the first instrument's spectrum from a standardised one.

    With S the covariance of the calibration spectra and N that of the differences which
    standardisation leaves, the estimate is m + S (S + N)⁻¹ (x − m). It discounts the directions
    in which the instruments disagree, which a model fitted on one of them may lean on heavily.
    """

    centre: Floats
    #: The map is ``gain @ basis``, which is far smaller in this form when spectra are wide.
    gain: Floats
    basis: Floats

    @classmethod
    def fit(
        cls, centre: Floats, basis: Floats, differences: Floats, noise: float, share: float
    ) -> Self:
        """``centre`` is m, and ``basis`` is the :func:`covariance_root` of S.

        N is the differences' covariance, plus a diagonal for what a few pairs cannot span:
        ``noise`` times their channel-to-channel noise and ``share`` of their variance.
        """
        disagreement = covariance_root(differences)
        diagonal = noise * _channel_noise(disagreement) + share * np.sum(disagreement**2, axis=0)
        diagonal += 0.1 * np.median(diagonal) + 1e-10 * np.sum(basis**2) / len(centre)
        return cls.against(centre, basis, disagreement, diagonal)

    @classmethod
    def against(cls, centre: Floats, basis: Floats, others: Floats, diagonal: Floats) -> Self:
        """For S = basisᵀ basis and N = othersᵀ others + ``diagonal``."""
        # Woodbury's identity keeps the solve to the number of spectra, however many channels.
        roots = np.vstack([basis, others]) / np.sqrt(diagonal)
        inner = roots @ roots.T + np.eye(len(roots))
        columns = linalg.cho_solve(linalg.cho_factor(inner), np.eye(len(roots), len(basis)))
        return cls(centre, (roots / np.sqrt(diagonal)).T @ columns, basis)

    def __call__(self, values: Floats) -> Floats:
        return self.centre + ((values - self.centre) @ self.gain) @ self.basis


@saveable
@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of maps, each a standardisation and perhaps a filter after it."""

    weights: Floats
    maps: tuple[tuple[Standardisation, WienerFilter | None], ...]

    def __call__(self, values: Floats, filtered: bool = True) -> Floats:
        total: Any = 0.0
        for weight, (standardise, wiener) in zip(self.weights, self.maps, strict=True):
            spectra = standardise(values)
            total += weight * (wiener(spectra) if wiener and filtered else spectra)
        return total


def covariance_root(rows: Floats) -> Floats:
    """R with RᵀR the rows' covariance, and no more rows than channels."""
    root = (rows - rows.mean(axis=0)) / np.sqrt(len(rows) - 1)
    return np.linalg.qr(root, mode="r") if len(root) > root.shape[1] else root


def _interpolation(rising: Floats, wanted: Floats, reach: int) -> tuple[Ints, Floats]:
    """Windows around each wanted wavelength, with the weights of linear interpolation."""
    place = np.interp(wanted, rising, np.arange(len(rising)))
    # A finer instrument needs more channels to span the same band.
    fineness = max(1, round(np.ptp(place) / max(len(wanted) - 1, 1)))
    width = min(2 * max(reach, 1) * fineness + 1, len(rising))
    starts = np.clip(np.rint(place).astype(np.intp) - width // 2, 0, len(rising) - width)
    return starts, np.maximum(1 - np.abs(starts[:, None] + np.arange(width) - place[:, None]), 0)


def _window_corrections(
    centred: Floats, target: Floats, starts: Ints, weights: Floats, ridge: float
) -> Floats:
    width = weights.shape[1]
    windows = centred.T[starts[:, None] + np.arange(width)]
    unexplained = target.T - np.einsum("cw,cwn->cn", weights, windows)
    gram = windows @ windows.transpose(0, 2, 1)
    size = np.trace(gram, axis1=1, axis2=2)
    gram += ridge * np.where(size > 0, size, 1.0)[:, None, None] * np.eye(width)
    return np.linalg.solve(gram, windows @ unexplained[..., None])[..., 0]


def _channel_noise(root: Floats) -> Floats:
    """The variance of white noise in each channel, from second differences along the axis."""
    curvature = scipy.ndimage.convolve1d(root, [1.0, -2.0, 1.0], axis=1, mode="mirror")
    variance = np.sum(curvature**2, axis=0) / 6
    return scipy.ndimage.convolve1d(variance, np.full(_NOISE_WINDOW, 1 / _NOISE_WINDOW))
