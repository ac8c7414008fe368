"""How far to trust each reference: which are wrong, and how noisy the others are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize, special

from bayescal.core import response as responses
from bayescal.core import student
from bayescal.core.samples import MIN_SAMPLES, Samples
from bayescal.core.spectra import Floats, Ints
from bayescal.models.auto.designs import PILOT
from bayescal.models.auto.learning import Candidate, Options
from bayescal.models.auto.metric import principal_components
from bayescal.models.auto.stacking import completed
from bayescal.models.auto.views import View, look

#: What a typist may have multiplied a reference by, and the prior chance of each.
_SLIPS = np.array([0.1, 10.0, 0.01, 100.0, 0.001, 1000.0])
_SLIP_CHANCES = np.array([1e-3, 1e-3, 3e-4, 3e-4, 3e-4, 3e-4])
#: The prior chance that a reference is any other wrong number.
_OTHER_CHANCE = 2e-3
#: A right reference's error is Student's t, with the degrees of freedom that suit the set best.
_TAILS = (1.0, 2.0, 4.0)
#: However precise the rest are, an error that is small beside the references' spread does no harm.
_LEAST_ERROR = 0.1
#: References beyond this many robust standard deviations are judged on a log scale.
_KNEE = 3.0
_NOISE_DF = 3.0
_TREND_DF, _TREND_SD = 5.0, 0.3
#: The pilot is exact within neighbourhoods of at most this many samples.
_NEIGHBOURHOOD = 700


@dataclass(frozen=True, eq=False)
class Pilot:
    """A quick GP that has seen every reference, and so can tell one from the others like it."""

    candidate: Candidate
    samples: Samples
    features: Floats

    @classmethod
    def fit(
        cls, samples: Samples, rows: Ints, views: Mapping[str, View], viewed: Mapping[str, Floats]
    ) -> Self:
        """Its parameters come from ``rows``, whose views are in ``viewed``."""
        start = Candidate.untrained(PILOT, views, viewed, samples.subset(rows), Options())
        candidate = start.trained(tolerance=0.3)
        return cls(candidate, samples, candidate.learned_metric().in_blocks(samples.spectra))

    def left_out(self, rows: Ints, folds: Ints | None = None) -> tuple[Floats, Floats, Floats]:
        """Among ``rows``: each one's estimate from the rest, its variance, and the usual noise."""
        candidate, samples, features = (
            self.candidate,
            self.samples.subset(rows),
            self.features[rows],
        )
        process = candidate.plain(features, samples, Options())
        mean, latent = np.empty((2, len(rows)))
        for near in _neighbourhoods(features, np.arange(len(rows))):
            solution = process.subset(near).solve(candidate.theta[: candidate.n_single])
            mean[near], latent[near] = solution.leave_out(None if folds is None else folds[near])
        noise = np.broadcast_to(solution.unknown + process.noise.known, len(rows))
        return mean, np.maximum(latent, 1e-6 * noise), noise


def _neighbourhoods(features: Floats, rows: Ints) -> list[Ints]:
    """Halves along the leading component, and their halves, until each is small enough."""
    if len(rows) <= _NEIGHBOURHOOD:
        return [rows]
    some = features[rows[:: len(rows) // 200 + 1]]
    directions = principal_components(some - some.mean(axis=0))[1]
    ordered = rows[np.argsort((features[rows] @ directions[:, :1]).sum(axis=1))]
    return [part for half in np.array_split(ordered, 2) for part in _neighbourhoods(features, half)]


def wrong_references(
    samples: Samples, rows: Ints, views: Mapping[str, View], viewed: Mapping[str, Floats]
) -> np.ndarray:
    """Which references are more likely to be wrong than right, given all the other samples.

    No sample is left out of the fit that judges the others, so a class of high values vouches for
    its members. Far values are compressed, so that one typing error cannot hide the signal.
    """
    centre, spread = np.median(samples.y), _spread(samples.y)

    def compressed(y: Floats) -> tuple[Floats, Floats]:
        """In robust standard deviations near the centre, and the slope of that."""
        far = (y - centre) / (_KNEE * spread)
        return _KNEE * np.arcsinh(far), 1.0 / np.hypot(1.0, far)

    u, slope = compressed(samples.y)
    everything, scale = np.arange(len(u)), None
    for _ in range(2):
        tamed = replace(samples, references=u, response="identity", reference_sd=None)
        pilot = Pilot.fit(replace(tamed, noise_scale=scale), rows, views, viewed)
        mean, latent, noise = pilot.left_out(everything)
        scale = noise_scale(tamed, mean, latent, noise)
    sd = np.sqrt(latent + noise)
    exact = np.ones(len(u), bool) if samples.censoring is None else samples.censoring == 0
    sd = np.maximum(sd * _robust_sd(((u - mean) / sd)[exact]), _LEAST_ERROR)

    # Log densities of the reported value if it is right, if its decimal point slipped, or else.
    meant = samples.references[:, None] * _SLIPS
    with np.errstate(divide="ignore", invalid="ignore"):
        meant_u, meant_slope = compressed(responses.forward(samples.response, meant))
        stretch = responses.slope(samples.response, meant) * _SLIPS * meant_slope
        stretch /= (responses.slope(samples.response, samples.references) * slope)[:, None]
    chances = _SLIP_CHANCES * np.where(meant == 0, 0.0, stretch)
    other = np.log(_OTHER_CHANCE / 10.0) + student.log_density(u / 10.0, 4.0)
    slipped = student.log_density((meant_u - mean[:, None]) / sd[:, None], _TAILS[-1])
    wrong = np.logaddexp(special.logsumexp(slipped, b=chances / sd[:, None], axis=1), other)
    rights = [student.log_density((u - mean) / sd, df) - np.log(sd) for df in _TAILS]
    right = max(rights, key=lambda each: np.logaddexp(each, wrong)[exact].sum())
    verdict = (wrong > right) & exact & (np.abs(u - mean) > 5.0 * sd)
    rest = samples.y[~verdict & exact]
    return verdict & (len(rest) >= MIN_SAMPLES and np.ptp(rest) > 0)


def with_shared_errors(samples: Samples, views: Mapping[str, View]) -> Samples:
    """Related rows with one reference share its error, which their agreement would hide.

    That error is found from one row of each such set. Each of a set's k rows then gets k times its
    variance as known noise, so that together they weigh as one.
    """
    if (shared := samples.shared_references(_NEIGHBOURHOOD)) is None:
        return samples
    (some, counts), everything = shared, np.arange(len(shared[0]))
    noise = Pilot.fit(some, everything, views, look(views, some.spectra)).left_out(everything)[2]
    own = 0.0 if samples.reference_variance is None else samples.reference_variance
    variance = np.maximum(counts * (counts > 1) * noise.mean(), own)
    level = np.maximum(samples.references, np.abs(samples.references).mean() / 100)
    return replace(
        samples, reference_sd=np.sqrt(variance) / responses.slope(samples.response, level)
    )


def noise_scale(
    samples: Samples, mean: Floats, latent: Floats, noise: Floats, *, tails: bool = True
) -> Floats:
    """Relative noise variances with a median of one, from estimates that left each sample out.

    Unusual spectra may have more noise than the rest. With ``tails``, any sample's noise is also
    Student's t: a normal whose variance is estimated here, by EM, from its residual.
    """
    residuals = completed(samples, mean, latent + noise) - mean
    exact = slice(None) if samples.censoring is None else samples.censoring == 0
    score = special.ndtri((latent.argsort().argsort() + 1.0) / (len(latent) + 1))
    trend = np.exp(_growth(residuals[exact] ** 2, score[exact]) * score)
    if not tails:
        return trend
    correction = _robust_sd((residuals / np.sqrt(latent + noise * trend))[exact]) ** 2 or 1.0
    latent, usual = correction * latent, correction * noise * trend
    own = usual
    for _ in range(30):
        share = own / (own + latent)
        own = (_NOISE_DF * usual + (share * residuals) ** 2 + share * latent) / (_NOISE_DF + 1)
    scale = trend * own / usual
    return scale / np.median(scale)


def _growth(squares: Floats, score: Floats) -> float:
    """The slope of the log variance on a score, fitted robustly."""
    squares = squares / (np.median(squares) or 1.0)
    design = np.column_stack([np.ones(len(score)), score])

    def loss(point: Floats) -> tuple[float, Floats]:
        ratio = squares * np.exp(-design @ point) / _TREND_DF
        value = np.sum(design @ point + (_TREND_DF + 1) * np.log1p(ratio))
        gradient = (1.0 - (_TREND_DF + 1) * ratio / (1.0 + ratio)) @ design
        return value + (point[1] / _TREND_SD) ** 2, gradient + [0.0, 2 * point[1] / _TREND_SD**2]

    return float(optimize.minimize(loss, np.zeros(2), jac=True, bounds=[(-20, 20), (-3, 3)]).x[1])


def _spread(y: Floats) -> float:
    """A robust standard deviation that most of the references being equal does not undo."""
    deviations = np.abs(y - np.median(y))
    return _robust_sd(deviations[deviations > 0])


def _robust_sd(centred: Floats) -> float:
    return float(np.median(np.abs(centred)) / special.ndtri(0.75))
