"""Maps from the spectra of one instrument to those of another, learnt from pairs of scans."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.models.predictor import Predictor
from bayescal.preprocessing.banded import Banded
from bayescal.preprocessing.wiener import WienerFilter


@stored("standardisation", "order windows offset")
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
        result = self.windows(np.take(values, self.order, axis=1))
        result += self.offset
        return result


@stored("blend", "weights maps")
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


@stored("standardised_regression", "base blend variance n_pairs")
@dataclass(frozen=True, eq=False)
class StandardisedRegression:
    """Takes the second instrument's spectra as measured, and gives them to the first's predictor.

    The flags must see them before the map, whose filter would smooth a fault away.
    """

    base: Predictor
    blend: Blend
    variance: float
    n_pairs: int

    def _as_first(self, inputs: Inputs) -> Inputs:
        return self.base.pretreated(inputs.holding(self.blend(inputs.values)))

    def mean(self, inputs: Inputs) -> Floats:
        return self.base.regression.mean(self._as_first(inputs))

    def distribution(self, inputs: Inputs) -> Mixture:
        return self.base.regress(self._as_first(inputs)).widened(self.variance)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        draws = self.base.regress_jointly(self._as_first(inputs), rng)
        # The offset was estimated from the pairs, and every spectrum shares its error.
        shared = 1 / (self.n_pairs + 1)
        errors = np.sqrt(shared) * rng.standard_normal((*draws.shape[:2], 1))
        errors = errors + np.sqrt(1 - shared) * rng.standard_normal(draws.shape)
        return draws + np.sqrt(self.variance) * errors
