"""A smooth stand-in for the log likelihood of any GP, fitted to exact values and gradients.

It is a concave quadratic plus inverse multiquadrics and their derivatives (Hermite interpolation).
Three changes of scale make the likelihood nearly quadratic first:

- The features are the log sizes of the kernel's parts, such as its linear part s/ℓ.
- A part that is too small to show no longer matters, so each feature is flattened below a knee.
- The likelihood falls exponentially at its edges, so the inverse sinh of its drop is fitted.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from bayescal.core.spectra import Floats
from bayescal.gp.process import GaussianProcess
from bayescal.gp.sampling import compiled_stand_in
from bayescal.gp.sampling.chains import LogDensity
from bayescal.gp.sampling.charts import Charts

# The drop in log likelihood at which the inverse sinh begins to bend.
_COMPRESSION = 15.0
# The slope that a feature keeps below its knee, and how far below the fitted place that is put.
_LEAK, _KNEE_MARGIN = 0.05, 0.4
# The width of the basis functions, over the root mean square radius of the points.
_WIDTH = 1.4
# How closely it must pass through a point near the top, and through one far below it.
_DOUBT, _DOUBT_BELOW = 4e-4, 0.02


class Evaluations(NamedTuple):
    """Exact results at rows of ``theta``."""

    theta: Floats
    values: Floats
    gradients: Floats
    informations: Floats


class StandIn(NamedTuple):
    #: From ``theta`` to the features.
    mixing: Floats
    #: Each feature's knee, and its mean after flattening.
    warp: Floats
    #: From there to the points ``x``, in which the basis functions are round and of unit width.
    metric: Floats
    #: Over ``x`` followed by a one.
    quadratic: Floats
    #: A column for each.
    centres: Floats
    #: A column for each centre: of its basis function and then of that function's derivatives.
    weights: Floats
    #: The highest value known.
    top: float
    #: How many of the centres, which come first, are not far below that.
    high: int
    #: How far from the nearest of those it is trusted, and the unit of ``x``, in sds.
    reach: float
    width: float


@dataclass(frozen=True)
class Surface:
    """The log posterior by a stand-in, times ``heat``, as NUTS sees it through some charts."""

    stand_in: StandIn
    priors: Floats
    charts: Charts
    heat: float

    @property
    def _arguments(self) -> list[Floats]:
        own = self.stand_in
        walls = own.reach, own.width, own.high
        constants = np.array([own.top, _COMPRESSION, _LEAK, *walls, self.heat])
        return [np.ascontiguousarray(a) for a in (self.priors, *own[:6], constants, *self.charts)]

    @property
    def density(self) -> LogDensity:
        return partial(compiled_stand_in.density, *self._arguments)

    def shares(self, u: Floats) -> Floats:
        """The chance of each chart, given ``u``."""
        return special.softmax(compiled_stand_in.terms(*self._arguments, u), axis=-1)


def feature_mixing(process: GaussianProcess) -> Floats:
    """(feature, element of ``theta``)."""
    layout, covariance = process.layout, process.covariance
    unit = np.eye(layout.size)
    mixing, done, redundant = unit.copy(), set[int](), list[Any]()
    for signal, term in covariance.terms.items():
        size, first = unit[layout[signal]], True
        for index in term:
            names = covariance.factors[index].names
            if "length_scale" not in names:
                continue
            length = layout[names["length_scale"]]
            linear = size - unit[length]
            if "relevance" in names and index not in done:
                mixing[layout[names["relevance"]]] += linear
                redundant.append(length)
            elif first and "relevance" not in names:
                mixing[layout[signal]] = linear
                if index not in done:
                    mixing[length] = linear - unit[length]
            elif index not in done:
                mixing[length] = linear
            first = False
            done.add(index)
    return np.delete(mixing, redundant, axis=0)


def _knees(features: Floats, curvatures: Floats, trust: Floats) -> Floats:
    """Where the root of each feature's information falls off as a logistic curve, if it does."""
    knees = features.min(axis=0) - 10.0
    for k, (column, curvature) in enumerate(zip(features.T, curvatures.T, strict=True)):
        logs = 0.5 * np.log(curvature + 1e-6 * curvature.max() + 1e-300)
        places = np.linspace(column.min() - 2.0, column.max() + 1.0, 40)
        errors = logs - np.log(special.expit(2.0 * (column - places[:, None])) + 1e-3)
        spreads = np.cov(errors, aweights=trust).diagonal()
        if spreads.min() < 0.8 * spreads[0]:
            knees[k] = places[spreads.argmin()] - _KNEE_MARGIN
    return knees


def fit(mixing: Floats, known: Evaluations, slope_error: float = 0.0) -> StandIn:
    known = Evaluations(*(part[np.argsort(-known.values)] for part in known))
    back, top = np.linalg.pinv(mixing), known.values.max()
    features, informations = known.theta @ mixing.T, back.T @ known.informations @ back
    size, drop = len(mixing), top - known.values
    trust = 1.0 / (1.0 + (drop / (size + 3.0)) ** 4)
    trust = np.maximum(trust, 0.02 * (drop <= np.sort(drop)[size + 2]))
    knees = _knees(features, np.abs(informations.diagonal(0, 1, 2)), trust)
    past = 2.0 * (features - knees)
    warped, stretch = np.logaddexp(0.0, past) / 2.0 + _LEAK * features, special.expit(past) + _LEAK
    mean = np.average(warped, axis=0, weights=trust)
    average = np.average(informations / stretch[:, None] / stretch[..., None], 0, trust)
    spread = np.cov(warped.T, aweights=trust)
    root = np.linalg.cholesky(average + np.diag(0.5 / spread.diagonal()))
    width = _WIDTH * np.sqrt(np.trace(root.T @ spread @ root))
    metric = root / width
    x = (warped - mean) @ metric
    slopes = known.gradients @ back / stretch / np.hypot(1.0, drop / _COMPRESSION)[:, None]
    values = -_COMPRESSION * np.arcsinh(drop / _COMPRESSION)
    observed = np.column_stack([values, np.linalg.solve(metric, slopes.T).T])
    doubt = _DOUBT + _DOUBT_BELOW * (drop / (size + 10.0)) ** 2
    doubts = np.column_stack([doubt, *[width * (doubt + slope_error)] * size])
    quadratic, weights = _hermite(x, observed, doubts)
    gaps = np.partition(cdist(x, x), 1, axis=1)[trust >= min(0.5, np.median(trust)), 1] * width
    # A low point that extended the reach would let a false peak grow beside it.
    high = max(int(np.sum(drop < 2.0 * (size + 5.0))), min(size + 2, len(drop)))
    reach = np.quantile(gaps, 0.95) + 1.0
    return StandIn(
        mixing, np.array([knees, mean]), metric, quadratic, x.T, weights.T, top, high, reach, width
    )


def _hermite(x: Floats, observed: Floats, doubt: Floats) -> tuple[Floats, Floats]:
    """The quadratic and the weights that give each point's value and slopes, within ``doubt``."""
    n_points, size = x.shape
    gap = x[:, None] - x
    square = 1.0 + np.vecdot(gap, gap)
    third = square**-1.5
    matrix = np.empty((n_points, size + 1, n_points, size + 1))
    matrix[:, 0, :, 0] = square**-0.5
    matrix[:, 0, :, 1:] = third[..., None] * gap
    matrix[:, 1:, :, 0] = -matrix[:, 0, :, 1:].mT
    fifth = (gap * (-3.0 * third / square)[..., None]).mT
    np.multiply(fifth[..., None], gap[:, None], out=matrix[:, 1:, :, 1:])
    for k in range(1, size + 1):
        matrix[:, k, :, k] += third
    matrix = matrix.reshape(observed.size, -1)
    matrix[np.diag_indices(len(matrix))] += doubt.ravel() ** 2 + 1e-12
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)

    extended, unit = np.column_stack([x, np.ones(n_points)]), np.eye(size + 1)[:-1]
    a, b = np.triu_indices(size + 1)
    by_x = unit[:, a] * extended[:, None, b] + unit[:, b] * extended[:, None, a]
    terms = np.hstack([(extended[:, a] * extended[:, b])[:, None], by_x]).reshape(len(matrix), -1)
    both = np.column_stack([terms, observed.ravel()])
    solved = linalg.solve_triangular(factor, both, lower=True, check_finite=False)
    quadratic = np.zeros((size + 1, size + 1))
    quadratic[a, b] = np.linalg.lstsq(solved[:, :-1], solved[:, -1])[0] / 2.0
    quadratic += quadratic.T
    sizes, axes = np.linalg.eigh(quadratic[:-1, :-1])
    quadratic[:-1, :-1] = (axes * np.minimum(sizes, 0.0)) @ axes.T
    residuals = observed.ravel() - terms @ (quadratic * (2.0 - np.eye(size + 1)))[a, b]
    weights = linalg.cho_solve((factor, True), residuals, check_finite=False)
    return quadratic, weights.reshape(n_points, -1)
