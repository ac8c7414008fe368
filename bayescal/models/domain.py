"""Limits within which a calibration can be trusted.

Every limit is set from cross-validated values: a calibration spectrum lies closer to a space that
it helped to build than a new spectrum does.

What runs at prediction uses only the array API, and nothing in place, so that it can be traced.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayescal.core.folds import assign_folds, fold_rows
from bayescal.core.records import stored
from bayescal.core.repeats import combine
from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import blas_threads_for
from bayescal.models.batch import BatchCheck, usual_distances

#: Reason i is bit i of a flag.
REASONS = (
    "spectral residual",
    "score distance",
    "predictive variance",
    "outside calibrated range",
    "flat or saturated",
)
#: The columns of :meth:`Space.distances`.
DISTANCES = ("scores", "minor_scores", "residuals", "largest_residual", "axis_shift")
#: The distances in laboratories' terms, which are the columns of :meth:`Domain.check`.
MEASURES = {
    "gh": "Global H: Hotelling's T² over the number of leading components",
    "nh": "Neighbourhood H: the same distance, to the nearest calibration sample",
    "q": "Q: the mean squared spectral residual, in units of the noise",
    "fault": "The worst of the tests for a spike, a shifted axis and rare shapes",
}

_MAX_COMPONENTS = 40
_LEADING_COMPONENTS = 8
_MAX_ROWS = 2000
_FOLDS = 5
#: The share of ordinary spectra that one limit may flag.
_FALSE_ALARMS = 0.009
#: No limit is further out than the largest of n distances times the first plus the second over n.
_BEYOND_ALL, _BEYOND_FEW = 1.3, 30.0
#: How many times the limit a spectrum must be from all the rest to count as alone.
_ALONE = 3.0
#: Less for the variance, which seldom finds what the distances miss.
_FALSE_SD_ALARMS = 0.001
#: Variation below this share of the whole is rounding, however regular the calibration spectra.
_RESOLUTION = 1e-4
#: A distance is never unusual below this, in standard deviations. It matters for noiseless data.
_LEAST_LIMITS = np.array([2.0, 1.0, 1.0, 4.0, 4.0])
#: An interval less than this many times the usual width is not worth a flag.
_LEAST_SD_RATIO = 1.25
#: The same, where the usual width is known from a few check samples only.
_FEW_SD_RATIO = 2.5
#: New conditions keep the old limits if those flag no more than this share of their spectra.
_STILL_ORDINARY = 0.06
#: A flat spectrum has less than this share of the lowest ordinary contrast.
_FLAT_SHARE = 0.3
#: Rounding alone may put this share of the channels at a spectrum's highest or lowest value.
_TIED_SHARE = 0.02
#: An exported model knows only the centres of groups of at least this many samples.
_LEAST_AVERAGED = 4


@stored("principal_space", "mean weights loadings score_sd shift_filter")
@dataclass(frozen=True, eq=False)
class Space:
    """Principal components of spectra, with each channel weighted by the inverse of its noise.

    Without the weights, a noisy end of the range would hide a fault anywhere else.
    """

    mean: Floats
    weights: Floats
    #: (channels, components)
    loadings: Floats
    score_sd: Floats
    #: The weighted channels' matched filter for a shift along the axis.
    shift_filter: Floats

    @classmethod
    def fit(cls, rows: Floats, like: int | None = None, weights: Floats | None = None) -> Self:
        """With as many components as suit these rows, or a set of ``like`` rows."""
        n_components = max(1, min(_MAX_COMPONENTS, (like or len(rows)) // 4, rows.shape[1] // 3))
        mean = rows.mean(axis=0)
        centred = rows - mean
        if weights is None:
            floor = _RESOLUTION * (centred.std() or np.abs(mean).max() or 1.0)
            loadings, _ = principal_axes(centred, n_components)
            noise = np.mean((centred - centred @ loadings @ loadings.T) ** 2, axis=0)
            weights = 1.0 / np.sqrt(noise + 0.25 * np.median(noise) + floor**2)
        loadings, score_sd = principal_axes(centred * weights, n_components)
        score_sd = np.maximum(score_sd, 1.0)
        # A shift adds a multiple of the spectrum's slope, which is too little of the whole
        # residual to show there. Its filter is that slope times the inverse covariance.
        slope = weights * np.gradient(mean) if len(mean) > 1 else np.zeros(1)
        matched = slope - loadings @ ((1 - score_sd**-2) * (slope @ loadings))
        size = np.sqrt(max(float(matched @ slope), 1e-300))
        return cls(mean, weights, loadings, score_sd, matched / size)

    def distances(self, rows: Floats) -> Floats:
        """One column for each of ``DISTANCES``, in standard deviations of the calibration."""
        return self.locate(rows)[1]

    def leading_scores(self, rows: Floats) -> Floats:
        """The first result of :meth:`locate`, more quickly."""
        leading = (self.loadings / self.score_sd)[:, :_LEADING_COMPONENTS]
        return (rows - self.mean) @ (self.weights[:, None] * leading)

    def locate(self, rows: Any) -> tuple[Any, Any]:
        """The leading scores, in standard deviations, and :meth:`distances`."""
        xp = rows.__array_namespace__()
        loadings = xp.asarray(self.loadings)
        weighted = (rows - xp.asarray(self.mean)) * xp.asarray(self.weights)
        scores = weighted @ loadings
        shift = xp.abs(weighted @ xp.asarray(self.shift_filter[:, None]))[:, 0]
        squares = (weighted - scores @ loadings.T) ** 2
        scores = scores / xp.asarray(self.score_sd)
        # Kept apart, so that many small components do not dilute an extreme leading score.
        n_leading = min(_LEADING_COMPONENTS, len(self.score_sd))
        leading = scores[:, :n_leading]
        minor = scores[:, n_leading:] if len(self.score_sd) > n_leading else 0.0 * leading
        spreads = [xp.sqrt(xp.mean(block, axis=1)) for block in (leading**2, minor**2, squares)]
        return leading, xp.stack([*spreads, xp.sqrt(xp.max(squares, axis=1)), shift], axis=1)


@stored(
    "domain",
    "space n_independent distance_limits least_contrast most_clipped largest_sd lowest highest",
    "neighbours neighbour_limit usual",
)
@dataclass(frozen=True, eq=False)
class Domain:
    """What is ordinary for a calibration's spectra, and for its predictions."""

    space: Space
    #: How many samples, or groups of them, the space was built from.
    n_independent: int
    distance_limits: Floats
    least_contrast: float
    most_clipped: float
    largest_sd: float
    lowest: float
    highest: float
    #: The calibration's leading scores. Files of format 1 lack them, and so give no NH.
    neighbours: Floats | None = None
    neighbour_limit: float = np.nan
    #: The median and the robust sd of each log distance, held out. Files of format 1 lack them.
    usual: Floats | None = None

    @property
    def limits(self) -> dict[str, float]:
        """The limit of each of ``MEASURES``. All but that of NH raise a flag."""
        scores, _, residuals = self.distance_limits[:3].tolist()
        return {"gh": scores**2, "nh": self.neighbour_limit, "q": residuals**2, "fault": 1.0}

    def check(self, spectra: Floats, features: Floats, estimate: Floats, sd: Floats) -> Floats:
        """A column for each of ``MEASURES``, and a last one with a bit for each reason."""
        scores, distances = self.space.locate(features)
        nearest = np.full(len(scores), np.nan)
        if self.neighbours is not None:
            nearest = _nearest(scores, self.neighbours)
        fault = (distances / self.distance_limits)[:, [1, 3, 4]].max(axis=1)
        reasons = self.reasons(spectra, distances, estimate, sd)
        flags = sum(found * 2**bit for bit, found in enumerate(reasons))
        return np.column_stack([distances[:, 0] ** 2, nearest, distances[:, 2] ** 2, fault, flags])

    def anonymous(self) -> Self:
        """Without any one sample's scores: NH is then the distance to a small group's centre."""
        if (scores := self.neighbours) is None:
            return self
        exact, coarse = np.empty((2, len(scores)))
        for rows in fold_rows(assign_folds(len(scores), _FOLDS, np.random.default_rng(0))):
            others = np.delete(scores, rows, axis=0)
            exact[rows] = _nearest(scores[rows], others)
            coarse[rows] = _nearest(scores[rows], _group_centres(others))
        # The limit moves out by as much as the coarser map adds to an ordinary spectrum's NH.
        added = _upper_limit(coarse, _FALSE_ALARMS) - _upper_limit(exact, _FALSE_ALARMS)
        limit = self.neighbour_limit + max(float(added), 0.0)
        return replace(self, neighbours=_group_centres(scores), neighbour_limit=limit)

    def moved_to(self, old: Floats, spectra: Floats, features: Floats) -> Self:
        """For new conditions, from their spectra (as measured, and pretreated) and the old ones.

        A few new spectra cannot span a space. So it is that of the old spectra, moved to the new
        ones, and of the new ones; and each limit lets both kinds pass.
        """
        contrast, clipped = contrast_and_clipping(spectra)
        domain = replace(
            self,
            least_contrast=min(
                self.least_contrast, _FLAT_SHARE * float(np.quantile(contrast, 0.02))
            ),
            most_clipped=max(self.most_clipped, 2.0 * float(np.quantile(clipped, 0.98))),
        )
        beyond = (self.space.distances(features) > self.distance_limits).any(axis=1)
        if beyond.mean() <= _STILL_ORDINARY and not BatchCheck.of(self, features).moved:
            return domain
        # Samples may well differ by one deviation along a leading component and be of one kind.
        space, gap = self.space, features.mean(axis=0) - old.mean(axis=0)
        leading = (space.loadings * space.score_sd)[:, :_LEADING_COMPONENTS]
        ordinary = np.clip(space.leading_scores(space.mean + gap[None]), -1, 1) @ leading.T
        rows = np.vstack([old + gap - ordinary / space.weights, features])
        kinds = slice(len(old)), slice(len(old), None)
        space, distances, nearest = _quick_space(rows)
        alone = lone_rows(distances[kinds[1]], distances[kinds[0]])
        if alone.any():  # faulty, and not merely new
            kept = np.append(np.ones(len(old), bool), ~alone)
            rows, distances, nearest = rows[kept], distances[kept], nearest[kept]
            space = Space.fit(rows)
        return replace(
            domain,
            space=space,
            n_independent=len(rows) - len(old),
            distance_limits=np.maximum(*(distance_limits(distances[kind]) for kind in kinds)),
            neighbours=space.leading_scores(rows),
            neighbour_limit=max(
                float(_upper_limit(nearest[kind], _FALSE_ALARMS)) for kind in kinds
            ),
            usual=np.maximum(*(usual_distances(distances[kind]) for kind in kinds)),
        )

    def reaching(self, references: Floats, estimate: Floats, sd: Floats) -> Self:
        """With the range of further samples too, and with a limit for their kind of ``sd``."""
        lowest, highest = _range_limits(references, estimate)
        return replace(
            self,
            lowest=min(self.lowest, lowest),
            highest=max(self.highest, highest),
            largest_sd=max(_FEW_SD_RATIO * float(np.median(sd)), _LEAST_SD_RATIO * float(sd.max())),
        )

    def reasons(self, spectra: Any, distances: Any, estimate: Any, sd: Any) -> tuple[Any, ...]:
        """Whether each of ``REASONS`` holds for each spectrum. ``sd`` is on the response scale."""
        xp = spectra.__array_namespace__()
        # Negated, so that NaN from a step that could not handle the spectrum is flagged too.
        beyond = ~(distances <= xp.asarray(self.distance_limits))
        contrast, clipped = contrast_and_clipping(spectra)
        return (
            xp.any(beyond[:, 1:], axis=1),
            beyond[:, 0],
            sd > self.largest_sd,
            (estimate < self.lowest) | (estimate > self.highest),
            (contrast < self.least_contrast) | (clipped > self.most_clipped),
        )


def _nearest(scores: Floats, neighbours: Floats) -> Floats:
    """Each row's least mean squared difference from a neighbour."""
    gaps = scores @ (-2 * neighbours.T)
    gaps += np.vecdot(neighbours, neighbours)
    return np.maximum(gaps.min(axis=1) + np.vecdot(scores, scores), 0.0) / scores.shape[1]


def _group_centres(scores: Floats) -> Floats:
    """The means of groups of neighbours, found by halving across the widest direction."""
    centre = scores.mean(axis=0, keepdims=True)
    if len(scores) < 2 * _LEAST_AVERAGED:
        return centre
    along = scores @ np.linalg.svd(scores - centre, full_matrices=False)[2][0]
    halves = np.array_split(scores[np.argsort(along)], 2)
    return np.vstack([_group_centres(half) for half in halves])


def representative_rows(n_rows: int, most: int = _MAX_ROWS) -> Ints:
    """Rows enough to set limits from. A large library needs no more."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def fit_domain(
    spectra: Floats,
    features: Floats,
    groups: Ints | None,
    references: Floats,
    estimate: Floats,
    sd: Floats,
) -> Domain:
    """Limits from calibration spectra (as measured, and preprocessed) and out-of-fold results.

    ``groups`` labels the rows of ``spectra`` and ``features``, which may be fewer than the rest.
    """
    units = np.arange(len(features)) if groups is None or not np.ptp(groups) else combine(groups)
    with blas_threads_for(_MAX_COMPONENTS):
        space = Space.fit(features)
        distances, nearest = _held_out(features, units)
    lowest, highest = _range_limits(references, estimate)
    largest_sd = min(float(_upper_limit(sd, _FALSE_SD_ALARMS)), _LEAST_SD_RATIO * float(sd.max()))
    contrast, clipped = contrast_and_clipping(spectra)
    return Domain(
        space,
        n_independent=int(units.max()) + 1,
        distance_limits=distance_limits(distances),
        least_contrast=_FLAT_SHARE * float(np.quantile(contrast, 0.02)),
        most_clipped=2.0 * float(np.quantile(clipped, 0.98)) + _TIED_SHARE * spectra.shape[1],
        largest_sd=max(largest_sd, _LEAST_SD_RATIO * float(np.median(sd))),
        lowest=lowest,
        highest=highest,
        neighbours=space.leading_scores(features),
        neighbour_limit=float(_upper_limit(nearest, _FALSE_ALARMS)),
        usual=usual_distances(distances),
    )


def held_out_distances(features: Floats, units: Ints | None = None) -> Floats:
    """Each row's distances in a space fitted without the rows of its unit."""
    return _held_out(features, units)[0]


def _quick_space(rows: Floats) -> tuple[Space, Floats, Floats]:
    """A space, and :func:`_held_out` with its weights in every fold, which halves the work."""
    with blas_threads_for(_MAX_COMPONENTS):
        space = Space.fit(rows)
        return space, *_held_out(rows, None, space.weights)


def _held_out(
    features: Floats, units: Ints | None, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each row's distances and NH, as a new spectrum would get them."""
    distances, nearest = np.empty((len(features), len(DISTANCES))), np.empty(len(features))
    folds = assign_folds(len(features), _FOLDS, np.random.default_rng(0), units)
    for rows in fold_rows(folds):
        others = np.delete(features, rows, axis=0)
        space = Space.fit(others, len(features), weights)
        scores, distances[rows] = space.locate(features[rows])
        nearest[rows] = _nearest(scores, space.leading_scores(others))
    return distances, nearest


def distance_limits(distances: Floats) -> Floats:
    """A limit for each column of held-out distances."""
    # Distances that come in clusters, as by batch, look like a long tail and yet end abruptly.
    most = (_BEYOND_ALL + _BEYOND_FEW / len(distances)) * distances.max(axis=0)
    return np.maximum(np.minimum(_upper_limit(distances, _FALSE_ALARMS), most), _LEAST_LIMITS)


def lone_rows(distances: Floats, *others: Floats) -> np.ndarray:
    """Which held-out distances are far beyond the limits of their own kind, and of any others."""
    limits = np.max([distance_limits(kind) for kind in (distances, *others)], axis=0)
    return (distances > _ALONE * limits).any(axis=1)


def contrast_and_clipping(spectra: Any) -> tuple[Any, Any]:
    """Each spectrum's range, and how many of its channels lie exactly at an end of that range."""
    xp = spectra.__array_namespace__()
    low, high = xp.min(spectra, axis=1, keepdims=True), xp.max(spectra, axis=1, keepdims=True)
    at_an_end = xp.astype((spectra == low) | (spectra == high), xp.float64)
    return (high - low)[:, 0], xp.sum(at_an_end, axis=1)


def _range_limits(references: Floats, estimate: Floats) -> tuple[float, float]:
    """The references' range, widened as far as ordinary estimates go, but by two RMSECV at most."""
    low, high = references.min(), references.max()
    # A small set's extremes are soon passed by chance.
    spacing = 2 * (high - low) / (len(references) - 1)
    overshoot = np.quantile(estimate, [0.01, 0.99]) - [low, high]
    most = 2 * np.sqrt(np.mean((estimate - references) ** 2))
    below, above = np.minimum(np.maximum(overshoot * [-1, 1], spacing), most)
    return float(low - below), float(high + above)


def _upper_limit(values: Floats, false_alarms: float) -> Floats:
    """What a new value exceeds with probability ``false_alarms``, if the tail is a power law.

    The tail is fitted to two quantiles, so that a few faulty calibration spectra do not set the
    limit, and so that a small set gets one beyond its largest value.
    """
    near, far = 0.4, 0.07
    low, high = np.quantile(np.log(np.maximum(values, 1e-300)), [1 - near, 1 - far], axis=0)
    slope = (high - low) / np.log(near / far)
    # An estimated exponential tail predicts as a Lomax one, which is longer when values are few.
    count = max(0.06 * len(values), 2.0)
    return np.exp(high + slope * count * ((far / false_alarms) ** (1 / count) - 1))


def principal_axes(centred: Floats, n_components: int) -> tuple[Floats, Floats]:
    """Leading loadings and score deviations, roughly and quickly."""
    from sklearn.utils.extmath import randomized_svd  # an exported model predicts without it

    size = min(n_components, *centred.shape)
    _, singular, axes = randomized_svd(centred, size, n_oversamples=0, n_iter=1, random_state=0)
    return np.ascontiguousarray(axes.T), singular / np.sqrt(len(centred))
