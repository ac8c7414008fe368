"""Fit a small stand-in to what a kernel model answers for made-up spectra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from bayescal.core.distances import (
    kernel_less_one,
    median_distance,
    squared_distances,
    squared_norms,
)
from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.prediction import Posterior
from bayescal.models.anchored import (
    LEVERAGE_BANDS,
    AnchoredRegression,
    AnchoredSpread,
    Anchors,
    Embedding,
    Location,
    Remoteness,
)
from bayescal.models.lssvm.regression import LSSVMRegression
from bayescal.routine.exporting.synthetic import UNSEEN

_FAMILIES = ("matern32", "matern52", "rbf")
#: The length scales that are tried first, in median distances.
_SCALES = (0.5, 1.5, 4.5, 13.5, 40.0)
_RIDGES = np.logspace(-23, -3, 11)
#: Large weights magnify rounding, which differs in ONNX. So that counts a thousand times over.
_ROUNDING = 1e-13
#: Every so many questions are kept out of the fit, to choose among those.
_CHECKED = 6
#: An ordinary spectrum's variance is at most this many times the median.
_ORDINARY = 10.0
#: No question is nearer to a calibration spectrum than this share of those are to another.
_NEAREST_SHARE = 0.05
#: The kernel and the covariates' weight are chosen with this many anchors.
_TRIAL_ANCHORS = 150
#: So that a coordinate of an anchor takes one byte, and one of an axis two.
_ANCHOR_LEVELS, _AXIS_LEVELS = 127, 32767
#: A covariate's standard deviation, or a change of category, in median distances.
_COVARIATE_GAINS = (0.03, 0.1, 0.3, 1.0)

#: A family and a length scale.
type Kernel = tuple[str, float]


class Listener:
    """Stands where a regression stood, and keeps what it is asked and what it answers."""

    def __init__(self, regression: Any) -> None:
        self.regression, self.df = regression, np.inf
        self._heard: list[tuple[Inputs, Floats, Floats]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.regression, name)

    def moments(self, inputs: Inputs) -> tuple[Floats, Floats]:
        mean, variance = self.regression.moments(inputs)
        self._heard.append((inputs, mean, variance))
        return mean, variance

    def distribution(self, inputs: Inputs) -> Mixture:
        mixture = self.regression.distribution(inputs)
        mean, variance = mixture.latent_moments()
        self._heard.append((inputs, mean, variance))
        self.df = _matching_df(mixture)
        return mixture

    def answers(self) -> Answers:
        """All since the last call."""
        (inputs, mean, variance), self._heard = zip(*self._heard, strict=True), []
        columns = {
            name: np.concatenate([part.covariates[name] for part in inputs])
            for name in inputs[0].covariates
        }
        joined = Inputs(np.vstack([part.values for part in inputs]), columns)
        return Answers(
            joined,
            np.concatenate(mean),
            np.concatenate(variance),
            self.df,
            _own_kernel(self.regression),
        )


def _matching_df(mixture: Mixture) -> float:
    """Of the Student's t whose 95% interval is as wide, in standard deviations."""
    if mixture.loc.shape[1] == 1:
        return mixture.df
    some, choices = mixture[:50], [np.inf, 100, 50, 30, 20, 14, 10, 8, 6, 5, 4, 3]
    mean, variance = some.latent_moments()
    levels = (0.8, 0.95, 0.99)
    wanted = [np.median(np.ptp(some.interval(p), axis=0) / np.sqrt(variance)) for p in levels]

    def misfit(df: float) -> float:
        unit = Mixture.single(np.zeros(1), np.sqrt(1 - 2 / df), df)
        return float(
            np.sum(np.log([np.ptp(unit.interval(p)) for p in levels] / np.array(wanted)) ** 2)
        )

    return float(min(choices, key=misfit))


@dataclass(frozen=True, eq=False)
class Answers:
    inputs: Inputs
    mean: Floats
    variance: Floats
    df: float
    #: The regression's own family and length scale, if its kernel is as simple as that.
    kernel: Kernel | None

    def away_from(self, known: Floats) -> Answers:
        """Without questions much nearer to a calibration spectrum than those are to each other.

        A GP is surer there than it will be of a new spectrum, and an export must not show where.
        """
        centre = known.mean(axis=0)
        among = squared_distances(known - centre)
        np.fill_diagonal(among, np.inf)
        nearest = squared_distances(self.inputs.values - centre, known - centre).min(axis=1)
        limit = min(np.quantile(among.min(axis=1), _NEAREST_SHARE), np.quantile(nearest, 0.3))
        kept = nearest >= limit
        return replace(
            self, inputs=self.inputs[kept], mean=self.mean[kept], variance=self.variance[kept]
        )


def _own_kernel(regression: Any) -> Kernel | None:
    if isinstance(regression, LSSVMRegression):
        return "rbf", regression.machine.length_scale
    posterior = getattr(regression, "posterior", regression)
    # An average over draws may be unlike the GP at any one length scale.
    if not isinstance(posterior, Posterior) or len(posterior.theta) > 1:
        return None
    kernel, values = posterior.process.kernel, posterior.process.values(posterior.centre)
    family = type(kernel).__name__.lower()
    plain = family in _FAMILIES and kernel.on is None and not kernel.bands  # type: ignore[attr-defined]
    return (family, float(values["length_scale"])) if plain and "length_scale" in values else None


class Distiller:
    """Weighted least squares, in which an error counts in the model's own standard deviations."""

    def __init__(
        self, answers: Answers, known: Inputs, mixes: Inputs, n_axes: int, covariate_gain: float
    ) -> None:
        self.answers, self.embedding = answers, _embedding(mixes, covariate_gain)
        self.rows, points = self.embedding(answers.inputs), self.embedding(mixes)
        self.known = self.embedding(known)
        self.weights = (answers.variance + np.median(answers.variance)) ** -0.5
        self.checked = np.arange(len(self.rows)) % _CHECKED == 0
        # A GP's slope lies in the span of its calibration, so the linear term stays there.
        self._span = _principal(points, most=len(self.rows) // 5)[1]
        self.candidates = _rounded(points, self._span[:, :n_axes])
        self._trial = self.candidates[:_TRIAL_ANCHORS].locate(self.rows)
        self.kernel = self._best_kernel()
        self._linear = self._linear_basis(self.kernel, self._span)

    @classmethod
    def best(cls, answers: Answers, known: Inputs, mixes: Inputs, n_axes: int) -> Distiller:
        """With the covariates, if there are any, weighted as suits this regression."""
        answers = answers.away_from(known.values)
        if not mixes.covariates:
            return cls(answers, known, mixes, n_axes, 0.0)
        each = (cls(answers, known, mixes, n_axes, gain) for gain in _COVARIATE_GAINS)
        return min(each, key=cls.trial_error)

    def trial_error(self) -> float:
        return self._solve(self._trial, self.kernel, *self._linear)[0]

    def stand_ins(self, counts: Sequence[int]) -> Iterator[AnchoredRegression]:
        """One for each number of anchors, with the candidates that help most."""
        location = self.candidates.locate(self.rows)
        left = self._beyond_linear(location, self.kernel, self._linear[0])[0][~self.checked]
        order = most_useful(left.T @ left, counts[-1])
        del location, left  # which are large, and would last as long as this generator
        for count in counts:
            yield self._fit(self.candidates[order[:count]])

    def _fit(self, anchors: Anchors) -> AnchoredRegression:
        location = anchors.locate(self.rows)
        _, weights, linear = self._solve(location, self.kernel, *self._linear)
        unfitted: Any = None
        stand_in = AnchoredRegression(
            self.embedding,
            anchors,
            *self.kernel,
            weights,
            linear[1:],
            float(linear[0]),
            unfitted,
            self.answers.df,
        )
        spread = _spread(stand_in, location, self.answers.variance, self.known)
        return replace(stand_in, spread=spread)

    def _best_kernel(self) -> Kernel:
        """The regression's own, or the best of a grid and then of ever nearer length scales."""
        if own := self.answers.kernel:
            return own[0], float(own[1] * self.embedding.gains[0])

        @cache
        def error(kernel: Kernel) -> float:
            linear = self._linear_basis(kernel, self._span[:, :50])
            return self._solve(self._trial, kernel, *linear)[0]

        family, scale = min(product(_FAMILIES, _SCALES), key=error)
        for step in (3**0.5, 3**0.25):
            family, scale = min(product([family], scale * step ** np.arange(-1, 2)), key=error)
        return family, float(scale)

    def _linear_basis(self, kernel: Kernel, span: Floats) -> tuple[Floats, Floats]:
        """Weighted columns, orthonormal over the fitted rows, and their constants and slopes."""
        fading = 1.0 + kernel_less_one(kernel[0], self._trial.from_centre, kernel[1])
        design = np.column_stack([np.ones(len(fading)), fading * (self.rows @ span)])
        design *= self.weights[:, None]
        norms = np.linalg.norm(design, axis=0) + 1e-300
        sizes, axes = _principal(design[~self.checked] / norms, most=len(design) // 4)
        axes = axes / sizes / norms[:, None]
        return design @ axes, np.vstack([axes[:1], span @ axes[1:]])

    def _beyond_linear(
        self, location: Location, kernel: Kernel, basis: Floats
    ) -> tuple[Floats, Floats]:
        """The kernel's columns and, last, the answers, less their parts along the basis."""
        columns = kernel_less_one(kernel[0], location.distances, kernel[1])
        both = np.column_stack([columns, self.answers.mean])
        both *= self.weights[:, None]
        along = (basis.T * ~self.checked) @ both
        both -= basis @ along
        return both, along

    def _solve(
        self, location: Location, kernel: Kernel, basis: Floats, to_linear: Floats
    ) -> tuple[float, Floats, Floats]:
        """The error on the checked rows, the anchors' weights, and the linear coefficients."""
        both, along = self._beyond_linear(location, kernel, basis)
        fitted, checked = both[~self.checked], both[self.checked]
        # The normal equations would lose the minor shapes of raw spectra, which hold the signal.
        triangle = np.linalg.qr(fitted, mode="r")
        left, sizes, axes = np.linalg.svd(triangle[:, :-1], full_matrices=False)
        shrunk = sizes[:, None] / (sizes[:, None] ** 2 + _RIDGES * sizes[0] ** 2 + 1e-300)
        weights = axes.T @ (shrunk * (triangle[:, -1] @ left)[:, None])
        errors = np.mean(np.abs(checked[:, :-1] @ weights - checked[:, -1:]), axis=0)
        errors += _ROUNDING * np.linalg.norm(weights, axis=0) * np.median(self.weights)
        best = weights[:, errors.argmin()]
        return float(errors.min()), best, to_linear @ (along[:, -1] - along[:, :-1] @ best)


def most_useful(gram: Floats, count: int) -> Ints:
    """Forward selection for least squares, from the products of the columns and, last, the target.

    It is a Cholesky factorisation that pivots on the column that removes most squared error.
    """
    sizes, gains = gram.diagonal()[:-1].copy(), gram[-1, :-1].copy()
    count, floor = min(count, len(sizes)), 1e-12 * sizes.max() + 1e-300
    factor, order = np.zeros((count, len(sizes))), np.zeros(count, dtype=np.intp)
    for step in range(count):
        removed = gains**2 / (np.maximum(sizes, 0.0) + floor)
        removed[order[:step]] = -1.0
        order[step] = best = removed.argmax()
        pivot = np.sqrt(max(sizes[best], 0.0) + floor)
        factor[step] = (gram[best, :-1] - factor[:step, best] @ factor[:step]) / pivot
        gains -= factor[step] * gains[best] / pivot
        sizes -= factor[step] ** 2
    return order


def _principal(rows: Floats, most: int) -> tuple[Floats, Floats]:
    """The leading singular values that stand above rounding, and their right vectors."""
    wide = rows.shape[1] > len(rows)
    squares, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(squares > 1e-13 * squares[-1])[::-1][:most]
    sizes, vectors = np.sqrt(squares[kept]), vectors[:, kept]
    return sizes, rows.T @ vectors / sizes if wide else vectors


def _embedding(inputs: Inputs, covariate_gain: float) -> Embedding:
    levels = {
        name: np.setdiff1d(column, [UNSEEN])
        for name, column in inputs.covariates.items()
        if column.dtype.kind != "f"
    }
    plain = Embedding(np.zeros(0), np.zeros(0), tuple(inputs.covariates), levels)
    rows, n_features = plain.unscaled(inputs), inputs.values.shape[1]
    sd = rows.std(axis=0)
    gains = covariate_gain / np.where((sd > 0) & (rows % 1).any(axis=0), sd, np.maximum(sd, 1.0))
    gains[:n_features] = 1 / median_distance(inputs.values)
    return replace(plain, centre=rows.mean(axis=0), gains=gains)


def _rounded(points: Floats, axes: Floats) -> Anchors:
    """Anchors are made up, so rounding them loses little: their weights are fitted afterwards."""
    scores = points @ axes
    steps = np.abs(scores).max(axis=0) / _ANCHOR_LEVELS + 1e-300
    counts, whole_axes = np.rint(scores / steps).T + 0.0, np.rint(axes * _AXIS_LEVELS) + 0.0
    anchors = Anchors(counts, steps / _AXIS_LEVELS, np.zeros(0), whole_axes)
    return replace(anchors, norms=squared_norms(anchors.points))


def _remoteness(stand_in: AnchoredRegression, known: Floats) -> Remoteness:
    """The known rows' principal components, within the span of the first anchors."""
    count = max(len(stand_in.weights) // 3, LEVERAGE_BANDS[-1])
    anchors = stand_in.anchors[: 2 * count]
    kernel, of_known = (
        stand_in.kernel_at(anchors.locate(rows).distances) for rows in (anchors.points, known)
    )
    means = kernel.mean(axis=0)
    sizes, axes = np.linalg.eigh(kernel - means - means[:, None] + means.mean())
    kept = sizes > 1e-11 * sizes[-1]
    basis = (axes[:, kept] - axes[:, kept].mean(axis=0)) / np.sqrt(sizes[kept])
    scores = (of_known - means) @ basis
    # The anchors' own spread fills in the directions that a small set lacks.
    scatter = scores.T @ scores / len(scores) + np.diag(0.02 * sizes[kept] / len(kernel))
    variances, turn = (part[..., ::-1][..., :count] for part in np.linalg.eigh(scatter))
    directions, missing = basis @ turn / np.sqrt(variances), count - len(variances)
    if variances[-1] > 1e-5 * variances[0]:  # otherwise rounding would drown the last of them
        directions = single_precision(directions)
    return Remoteness(
        means, np.pad(directions, [(0, 0), (0, missing)]), np.pad(variances, (0, missing))
    )


def single_precision(values: Floats) -> Floats:
    """A file stores these in half the room."""
    return values.astype(np.float32).astype(float)


def _spread(
    stand_in: AnchoredRegression, location: Location, variance: Floats, known: Floats
) -> AnchoredSpread:
    remoteness = _remoteness(stand_in, known)
    measures, shares = remoteness(location, *stand_in.evaluate(location))
    low, high = np.quantile(measures, [0.001, 0.999], axis=0)
    blank = AnchoredSpread(remoteness, (low + high) / 2, (high - low) / 2 + 1e-12, low, low, 0.0)
    design, level = np.hstack([blank.design(measures), shares]), np.log(variance).mean()
    ridge = 1e-2 * np.eye(design.shape[1])
    # How very wide an odd spectrum's interval is matters less than the width of an ordinary one.
    weighted = design.T * np.minimum(_ORDINARY * np.median(variance) / variance, 1.0)
    found = np.linalg.solve(weighted @ design + ridge, weighted @ (np.log(variance) - level))
    weights, local = np.split(found, [-shares.shape[1]])
    return replace(blank, weights=weights, local=local + level, least=float(variance.min()))
