"""The labelled results of a factor model."""

import numpy as np
import xarray as xr

from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, WAVELENGTH, Axis, Floats
from bayescal.models.linear.factors import Factors
from bayescal.models.results import units_of

COMPONENT = "component"
N_COMPONENTS = "n_components"


def scores_in_form(factors: Factors, features: Floats, k: int, form: str) -> Floats:
    """Wold's orthogonal scores, or Martens' coordinates on the orthonormal weights."""
    if form == "wold":
        return factors.scores(features, k)
    return (features - factors.centre) @ factors.weights[:k].T


def factor_table(
    factors: Factors,
    k: int,
    form: str,
    rmsecv: Floats,
    features: Floats,
    axis: Axis,
    samples: Samples,
) -> xr.Dataset:
    """The k chosen factors, and the coefficients and error of every number of factors."""
    weights, coefficients = factors.weights[:k], factors.coefficients()
    scores = scores_in_form(factors, features, k, form)
    if form == "wold":
        loadings = scores.T @ (features - factors.centre) / factors.sizes[:k, None]
        y_loadings = factors.y_loadings[:k]
    else:
        loadings, y_loadings = weights, weights @ coefficients[k - 1]
    explained = factors.y_loadings[:k] ** 2 * factors.sizes[:k]
    vip = np.sqrt(axis.size * (explained @ weights**2) / max(explained.sum(), 1e-300))
    return xr.Dataset(
        {
            "scores": ((SAMPLE, COMPONENT), scores),
            "loadings": ((COMPONENT, WAVELENGTH), loadings),
            "weights": ((COMPONENT, WAVELENGTH), weights),
            "y_loadings": (COMPONENT, y_loadings),
            "coefficients": (WAVELENGTH, coefficients[k - 1]),
            "vip": (WAVELENGTH, vip),
            "centre": (WAVELENGTH, factors.centre),
            "coefficient_path": ((N_COMPONENTS, WAVELENGTH), coefficients),
            "intercept_path": (N_COMPONENTS, factors.y_mean - coefficients @ factors.centre),
            "rmsecv": (N_COMPONENTS, rmsecv[: len(factors)], units_of(samples)),
        },
        {
            SAMPLE: samples.ids,
            WAVELENGTH: axis.coordinate(),
            COMPONENT: np.arange(1, k + 1),
            N_COMPONENTS: np.arange(1, len(factors) + 1),
        },
        {"chosen": k, "form": form},
    )


def pretreatment_table(ranked: dict[str, tuple[float, int]], samples: Samples) -> xr.Dataset:
    errors, counts = map(list, zip(*ranked.values(), strict=True))
    return xr.Dataset(
        {"rmsecv": ("candidate", errors, units_of(samples)), "factors": ("candidate", counts)},
        {"candidate": list(ranked)},
    )
