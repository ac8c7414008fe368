"""Kernels that depend on the distance alone (Rasmussen and Williams, section 4.2.1)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.kernels.base import Basic, Derivative, Values
from bayescal.gp.pairs import Pairs, Points
from bayescal.gp.priors import DISTANCE, REFERENCES, Prior, ScaledPrior


@stored(None, "bands")
class Stationary(Basic):
    """A function of the distance over ``length_scale``.

    Parameters
    ----------
    on : tuple of two numbers or str, optional
        A range of the axis, or the name of a numeric covariate. By default, the whole spectrum.
    bands : int or sequence of int, optional
        Learn a ``relevance`` for each of this many equal parts, or for parts of these widths.
    name : str, optional
        What its parameters' names start with, in a model with several kernels.
    **priors : Prior
        For any of its parameters.
    """

    constant = 1.0
    # NIR posteriors lie on a nearly linear ridge, far out in both length scale and signal.
    signal = ScaledPrior(5.0, REFERENCES, 2.0)
    pymc_name: ClassVar[str]

    def __init__(
        self,
        on: Any = None,
        *,
        bands: int | Sequence[int] | None = None,
        name: str | None = None,
        **priors: Prior,
    ) -> None:
        if bands is not None and not all(
            isinstance(b, np.integer) and b > 0 for b in np.ravel(bands)
        ):
            raise ValueError(f"bands={bands!r} must be a whole number of at least 1.")
        self.bands = bands if np.ndim(bands) == 0 else tuple(np.ravel(bands).tolist())  # type: ignore[arg-type]
        super().__init__(on, name=name, **priors)

    def less_one(self, distances: Any, values: Values, xp: Any) -> Any:
        """k − 1 from squared distances, to full relative precision. ``xp`` has ``expm1``."""
        raise NotImplementedError

    def slope(self, distances: Floats, values: Values, less_one: Floats) -> Floats:
        """The derivative of k by the squared distance."""
        raise NotImplementedError

    def parameters(self) -> dict[str, Prior | ScaledPrior]:
        if isinstance(self.on, str):
            # A covariate may not matter at all, which takes a very long length scale.
            return {"length_scale": ScaledPrior(20.0, DISTANCE, 2.0)}
        # Local scales under the length scale's global one, as in the horseshoe: most bands can
        # shrink away while a few grow large.
        relevance = {"relevance": Prior("HalfCauchy", beta=1.0)} if self.bands else {}
        return {"length_scale": ScaledPrior(4.0, DISTANCE, 1.5), **relevance}

    def sizes(self, points: Points) -> dict[str, int]:
        return {"relevance": len(self.widths(points))} if self.bands else {}

    def widths(self, points: Points) -> Ints:
        """The number of columns in each band."""
        n_columns, widths = len(points.variances), np.asarray(self.bands)
        if not widths.ndim:
            widths = np.diff(np.linspace(0, n_columns, widths + 1).round().astype(int))
        if widths.min() < 1 or widths.sum() != n_columns:
            raise ValueError(f"bands={self.bands} does not divide the {n_columns} channels.")
        return widths

    def _stretched(self, values: Values, pairs: Pairs) -> Pairs:
        if not self.bands:
            return pairs
        return pairs.stretched(values["relevance"], self.widths(pairs.a).tolist())

    def value(self, values: Values, pairs: Pairs) -> Any:
        return self.less_one(self._stretched(values, pairs).distances, values, pairs.functions)

    def gradient(self, values: Values, pairs: Pairs, value: Floats) -> dict[str, Derivative]:
        pairs = self._stretched(values, pairs)
        slope = self.slope(pairs.distances, values, value)
        by_length = slope * pairs.distances
        by_length *= -2.0
        if not self.bands:
            return {"length_scale": by_length}
        widths = self.widths(pairs.a).tolist()
        return {
            "length_scale": by_length,
            "relevance": lambda weights: 2.0 * pairs.band_sums(slope * weights, widths),
        }

    def pymc(self, values: Values, points: Points, **dims: Any) -> Any:
        import pymc as pm

        others = dict(values)
        scale = others.pop("length_scale")
        if self.bands:
            widths = self.widths(points)
            scale = scale / others.pop("relevance")[np.repeat(np.arange(len(widths)), widths)]
        return getattr(pm.gp.cov, self.pymc_name)(ls=scale, **others, **dims)


@stored("kernel_rbf")
class RBF(Stationary):
    """The squared exponential exp(−d² / 2ℓ²), for very smooth functions (equation 4.9).

    Examples
    --------
    >>> import bayescal as bc
    >>> RBF(on=(900, 1000), length_scale=bc.Prior("Gamma", alpha=2, beta=1))
    RBF(on=(900, 1000), length_scale=Prior('Gamma', alpha=2.0, beta=1.0))
    """

    pymc_name = "ExpQuad"

    def less_one(self, distances: Any, values: Values, xp: Any) -> Any:
        scaled = distances * (-0.5 / values["length_scale"] ** 2)
        # Most of a prediction's time is spent here.
        if xp is np and isinstance(scaled, np.ndarray):
            return np.expm1(scaled, out=scaled)
        return xp.expm1(scaled)

    def slope(self, distances: Floats, values: Values, less_one: Floats) -> Floats:
        slope = less_one + 1.0
        slope *= -0.5 / values["length_scale"] ** 2
        return slope


def _matern(r: Any, polynomial: Any, xp: Any) -> Any:
    result = xp.expm1(-r)
    result *= 1.0 + polynomial
    result += polynomial
    return result


@stored("kernel_matern32")
class Matern32(Stationary):
    """The Matérn kernel with ν = 3/2, for functions that can bend sharply (equation 4.17).

    Examples
    --------
    >>> Matern32(bands=5)
    Matern32(bands=5)
    """

    pymc_name = "Matern32"

    def less_one(self, distances: Any, values: Values, xp: Any) -> Any:
        r = (distances * (3.0 / values["length_scale"] ** 2)) ** 0.5
        return _matern(r, r, xp)

    def slope(self, distances: Floats, values: Values, less_one: Floats) -> Floats:
        rate = 3.0 / values["length_scale"] ** 2
        return (less_one + 1.0) / (1.0 + np.sqrt(distances * rate)) * (-rate / 2.0)


@stored("kernel_matern52")
class Matern52(Stationary):
    """The Matérn kernel with ν = 5/2, between :class:`Matern32` and :class:`RBF` (equation 4.17).

    Examples
    --------
    >>> Matern52() + RBF(on="temperature")
    Matern52() + RBF(on='temperature')
    """

    pymc_name = "Matern52"

    def less_one(self, distances: Any, values: Values, xp: Any) -> Any:
        r = (distances * (5.0 / values["length_scale"] ** 2)) ** 0.5
        return _matern(r, r * (1.0 + r / 3.0), xp)

    def slope(self, distances: Floats, values: Values, less_one: Floats) -> Floats:
        rate = 5.0 / values["length_scale"] ** 2
        r = np.sqrt(distances * rate)
        return np.exp(-r) * (1.0 + r) * (-rate / 6.0)


@stored("kernel_rational_quadratic")
class RationalQuadratic(Stationary):
    """A blend of length scales, which becomes :class:`RBF` as ``alpha`` grows (equation 4.19).

    Examples
    --------
    >>> RationalQuadratic(name="broad")
    RationalQuadratic(name='broad')
    """

    pymc_name = "RatQuad"

    def parameters(self) -> dict[str, Prior | ScaledPrior]:
        return super().parameters() | {"alpha": Prior("LogNormal", mu=0.0, sigma=1.0)}

    def _ratio(self, distances: Any, values: Values) -> Any:
        return distances * (0.5 / values["alpha"] / values["length_scale"] ** 2)

    def less_one(self, distances: Any, values: Values, xp: Any) -> Any:
        return xp.expm1(xp.log1p(self._ratio(distances, values)) * -values["alpha"])

    def slope(self, distances: Floats, values: Values, less_one: Floats) -> Floats:
        rate = -0.5 / values["length_scale"] ** 2
        return (less_one + 1.0) / (1.0 + self._ratio(distances, values)) * rate

    def gradient(self, values: Values, pairs: Pairs, value: Floats) -> dict[str, Derivative]:
        ratio = self._ratio(self._stretched(values, pairs).distances, values)
        by_alpha = (value + 1.0) * (ratio / (1.0 + ratio) - np.log1p(ratio)) * values["alpha"]
        return super().gradient(values, pairs, value) | {"alpha": by_alpha}
