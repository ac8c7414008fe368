"""From samples to an ensemble, and to estimates of each sample that it had no say in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from bayescal.core.distribution import Mixture
from bayescal.core.folds import assign_folds, fold_rows
from bayescal.core.inputs import Inputs
from bayescal.core.progress import progress
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import blas_threads_for, one_blas_thread
from bayescal.gp.pivots import with_inducing
from bayescal.gp.prediction import Posterior
from bayescal.models.auto.designs import DESIGNS, PILOT, Design
from bayescal.models.auto.ensemble import Ensemble, Member, Moments
from bayescal.models.auto.errors import Errors
from bayescal.models.auto.guided import GuidedPosterior
from bayescal.models.auto.learning import Candidate, Options, learn, left_out, noise_variance
from bayescal.models.auto.metric import Features
from bayescal.models.auto.pretreatments import make_views
from bayescal.models.auto.references import Pilot, noise_scale, with_shared_errors, wrong_references
from bayescal.models.auto.stacking import completed, make_pool, stack
from bayescal.models.auto.views import View, look

MAX_MEMBERS = 4
#: Up to this many samples, the whole fit is repeated without each of ten folds.
MAX_NESTED = 120
#: Candidates are compared on at most this many samples.
MAX_SEARCHED = 400
#: Up to this many, the members then learn from all of them together. A larger set has fewer and
#: lighter members, which learn from up to MAX_LEARNED samples, in blocks of MAX_SEARCHED.
LARGE = 1000
MAX_LEARNED = 2000
#: The largest set on which members are exact GPs. It is below GPR's, as there are several.
MAX_EXACT = 3000
_LARGE_MEMBERS, _LARGE_FEATURES = 3, 192
_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Fit:
    ensemble: Ensemble
    #: Which references were not set aside.
    sound: np.ndarray
    #: For every sample, with the folds over which they are to be cross-validated.
    errors: Errors
    folds: Ints


def fit_ensemble(
    samples: Samples, source: Any, options: Options, n_jobs: int | None, rng: np.random.Generator
) -> Fit:
    """``samples`` holds pretreated spectra, and ``source`` is how those are saved."""
    samples = samples.without_idle_groups()
    searched = _spread_over(samples, MAX_SEARCHED, rng)
    with one_blas_thread:
        views = _views(samples, searched, (PILOT, *DESIGNS))
        viewed = look(views, samples.spectra[searched])
        sound = ~wrong_references(samples, searched, views, viewed)
        # From here on, only the sound samples count.
        rows = np.flatnonzero(sound)
        viewed = {name: values[sound[searched]] for name, values in viewed.items()}
        searched = np.searchsorted(rows, searched[sound[searched]])
        pilot = Pilot.fit(with_shared_errors(samples.subset(rows), views), searched, views, viewed)
        kept = _with_noise(pilot.samples, pilot.left_out(np.arange(len(rows))), options)

    compared, large = kept.subset(searched), len(kept) > LARGE
    tasks: list[Any] = [(design, views, viewed, compared, options) for design in DESIGNS]
    candidates, moments = zip(*_in_parallel(learn, tasks, n_jobs, "Learning metrics"), strict=True)
    order, weights = _choose(compared, np.array(moments), _LARGE_MEMBERS if large else MAX_MEMBERS)
    chosen = [candidates[index] for index in order]
    if len(compared) < len(kept):
        some = rng.permutation(_spread_over(kept, MAX_LEARNED, rng))
        blocks = np.array_split(some, -(-len(some) // MAX_SEARCHED) if large else 1)
        tasks = [(each, [kept.subset(block) for block in blocks], options) for each in chosen]
        chosen = _in_parallel(_retrain, tasks, n_jobs, "Learning from more samples")

    guides = _spread_over(kept, MAX_SEARCHED, rng) if large else None
    with blas_threads_for(len(kept)):
        built = [_member(each, kept, source, rows, guides, options, rng) for each in chosen]
    members, moments = zip(*built, strict=True)
    means, variances = np.stack(moments, axis=1)
    pool = make_pool(kept, weights, means, variances)

    folds = assign_folds(len(samples), _FOLDS, rng, samples.units)
    estimate, variance = np.ones((2, len(samples)))
    estimate[rows], variance[rows] = pooled = pool(means, variances)
    # Learning k parameters from n samples flatters their errors by about 2k / n, as in AIC.
    flattery = 2 * weights @ [each.freedom for each in chosen] / min(len(kept), MAX_LEARNED)
    estimate[rows] -= flattery * (completed(kept, *pooled) - pooled[0])
    if len(kept) <= MAX_NESTED:
        parts = [part for part in fold_rows(folds[rows]) if 0 < 2 * len(part) <= len(kept)]
        tasks = [(candidates, pilot, part, options) for part in parts]
        nested = _in_parallel(_without, tasks, n_jobs, "Cross-validating")
        for part, found in zip(parts, nested, strict=True):
            estimate[rows[part]], variance[rows[part]] = found

    laboratory = samples.reference_variance
    known = np.zeros(len(samples)) if laboratory is None else laboratory
    errors = Errors(samples.y, samples.censoring, estimate, variance, known, rows)
    ensemble = Ensemble(members, pool, errors.spread(), float(known.mean()))
    if not sound.all():
        aside = Inputs(samples.spectra, samples.covariates)[~sound]
        estimate[~sound], variance[~sound] = ensemble.pooled(aside)
    return Fit(ensemble, sound, errors, folds)


def pilot_left_out(samples: Samples) -> Mixture:
    """Each reference given the others, by the quick GP that a fit begins with."""
    rows = np.arange(len(samples))
    with one_blas_thread:
        views = _views(samples, rows, [PILOT])
        pilot = Pilot.fit(samples.without_idle_groups(), rows, views, look(views, samples.spectra))
        mean, latent, noise = pilot.left_out(rows)
    return Mixture.single(mean, np.sqrt(latent + noise))


def _views(samples: Samples, rows: Ints, designs: Sequence[Design]) -> dict[str, View]:
    names = dict.fromkeys(name for design in designs for name in design.views)
    names |= dict.fromkeys(name.removeprefix("log + ") for name in names)
    return make_views(samples.spectra[rows], samples.axis, names)


def _with_noise(samples: Samples, by_pilot: Any, options: Options) -> Samples:
    """Members with Student's t noise allow for single bad references by themselves."""
    tails = options.noise_df == np.inf
    return replace(samples, noise_scale=noise_scale(samples, *by_pilot, tails=tails))


def _choose(samples: Samples, moments: Floats, most: int) -> tuple[Ints, Floats]:
    """Members and their weights, from (candidate, mean or variance, sample)."""
    return stack(np.array([completed(samples, *each) - each[0] for each in moments]), most)


def _retrain(candidate: Candidate, blocks: Sequence[Samples], options: Options) -> Candidate:
    return candidate.trained([candidate.given(block, options) for block in blocks])


def _member(
    candidate: Candidate,
    samples: Samples,
    source: Any,
    rows: Ints,
    guides: Ints | None,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Member, Moments]:
    """The member, and its moments for each sample given the other units."""
    metric, theta = candidate.learned_metric(), candidate.theta[: candidate.n_single]
    if guides is not None:
        metric = metric.compressed(metric(samples.spectra[guides]), _LARGE_FEATURES)
    features, units = Features(metric, source, rows), samples.units
    process = candidate.plain(features.values, samples, options)
    whole = with_inducing(process, theta, None, rng) if len(samples) > MAX_EXACT else process
    if guides is None:
        posterior = Posterior.of(whole, theta)
        mean, variance = left_out(posterior.central, units)
    else:
        some = process.subset(guides).changed(features=Features(metric, source, rows[guides]))
        posterior = GuidedPosterior(whole, theta, some)
        # The spread must be fitted to the variances that new spectra will get.
        mean, guide = posterior.central.leave_out(units)[0], posterior.guide
        blocks = Inputs(features.values, samples.covariates).blocks(LARGE)
        variance = np.concatenate([guide.moments(block)[1] for block in blocks])
        variance[guides] = guide.central.leave_out(None if units is None else units[guides])[1]
        variance += noise_variance(posterior.central)
    member = Member(candidate.design.name, metric, posterior, noise_variance(posterior.central))
    posterior.release(features=features)
    return member, (mean, variance)


def _without(
    candidates: Sequence[Candidate], pilot: Pilot, fold: Ints, options: Options
) -> Moments:
    """The ensemble's moments for a fold, with its noise, relevances and pool learned without it.

    Each sample of the fold is then estimated from all the other units, so from as many samples as
    the final model has, or nearly.
    """
    samples, everything = pilot.samples, np.arange(len(pilot.samples))
    rest = np.setdiff1d(everything, fold)
    by_pilot = np.array(pilot.left_out(everything, np.isin(everything, fold).astype(np.intp)))
    by_pilot[:, rest] = pilot.left_out(rest)
    noise, others = options.noise(_with_noise(samples, by_pilot, options)), samples.subset(rest)
    found = []
    for candidate in candidates:
        process = candidate.process.changed(noise=noise)
        theta = candidate.restarted().trained([process.subset(rest)], tolerance=0.1).theta
        found.append(left_out(process.solve(theta), samples.units))
    moments = np.array(found)
    order, weights = _choose(others, moments[..., rest], MAX_MEMBERS)
    means, variances = moments[order].swapaxes(0, 1)
    pool = make_pool(others, weights, means[:, rest], variances[:, rest])
    return pool(means[:, fold], variances[:, fold])


def _spread_over(samples: Samples, most: int, rng: np.random.Generator) -> Ints:
    """All rows or, of a large set, some that are spread evenly over groups and references."""
    if len(samples) <= most:
        return np.arange(len(samples))
    keys = [rng.random(len(samples)), samples.y]
    order = np.lexsort(keys if samples.groups is None else [*keys, samples.groups])
    return np.sort(order[np.linspace(0, len(samples) - 1, most).astype(int)])


def _in_parallel(work: Callable[..., Any], tasks: list[Any], n_jobs: int | None, what: str) -> Any:
    calls = (delayed(_on_one_thread)(work, task) for task in tasks)
    return Parallel(n_jobs)(progress(calls, what, len(tasks)))


def _on_one_thread(work: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    """The number of BLAS threads changes rounding, and so would change the result."""
    with one_blas_thread:
        return work(*task)
