"""Adapt a model to new conditions from a few references, or from none."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.files import PathLike
from bayescal.core.inputs import Inputs
from bayescal.core.repeats import first_copies
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.core.threads import one_blas_thread
from bayescal.evaluation.validation_set import calibration_rows
from bayescal.models.batch import FEWEST, BatchCheck
from bayescal.models.domain import representative_rows
from bayescal.models.model import Model
from bayescal.routine.adapting.checks import (
    as_samples,
    collect_checks,
    features_of,
    flattery,
    forecast,
    joined,
    require_exact,
    with_scan_noise,
)
from bayescal.routine.adapting.deviation import Deviation
from bayescal.routine.adapting.expectation import (
    Expectation,
    calibration_shape,
    typical,
)
from bayescal.routine.adapting.model import MOST_UNLABELED, Adapted
from bayescal.routine.adapting.moves import FEWEST_FOR_A_SPREAD, Move, candidate_moves, log_prior
from bayescal.routine.adapting.population import of_population
from bayescal.routine.adapting.regression import DeviatedRegression, Noise
from bayescal.routine.adapting.shape import Shape
from bayescal.routine.adapting.slips import find_slips
from bayescal.routine.adapting.weighing import weigh
from bayescal.routine.adjusted import calibration_of
from bayescal.routine.inputs import with_samples
from bayescal.routine.junk import stray_rows

MIN_CHECKS = 3
#: Checks are of one level if their references and their predictions have less than these shares of
#: the sd that is to be expected.
_NARROW_REFERENCES, _NARROW_PREDICTIONS = 0.25, 0.5

logger = logging.getLogger("bayescal")


def adapt(
    model: Model | PathLike,
    X: Any = None,
    y: Any = None,
    *,
    unlabeled: Any = None,
    replicates: Any = None,
    same_population: bool = False,
) -> Adapted:
    """Make a model for a new season, product or instrument, from a few new references.

    The new conditions are the old model plus a deviation in level, slope, shape and noise. Its
    size is inferred, so the result stays near the old model where nothing changed. No sample needs
    to be scanned under both conditions, and nothing is refitted.

    Parameters
    ----------
    model : fitted model or path
        It is not changed. If it is already adapted, its check samples and unlabeled spectra count
        together with these, and a new value for one of those samples replaces the old.
        A correction is left behind, since the level and the slope are found again.
    X, y, replicates
        Check samples under the new conditions, as for ``fit``: at least 3, and usually 10 to 50.
        Rows with no reference count as unlabeled. Beside 3 exact references, others may be limits
        such as "<0.1". Calibration samples that were scanned again may serve.
    unlabeled : DataArray, DataFrame or array, optional
        Any number of further spectra under the new conditions.
    same_population : bool
        Needed to adapt with no references at all. It states that the unlabeled spectra are a fair
        draw from the calibration's population, measured on another instrument.

    Returns
    -------
    model
        Its intervals and flags are for the new conditions. Print it to see its error before and
        after, what changed, and how much ten more references would help.

    Examples
    --------
    >>> import numpy as np
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(120, 30, random_state=0).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:70], "nitrogen")
    >>> new = X[70:] + 0.03 * np.sin(X.wavelength / 30)  # as another instrument sees them
    >>> adapted = bc.adapt(model, new[:10], "nitrogen", unlabeled=new[10:])
    >>> bool(adapted.summary_.error_after < adapted.summary_.error_before)
    True
    """
    parent = with_samples(model, "adapted")
    earlier = parent if isinstance(parent, Adapted) else None
    base = calibration_of(parent)
    checks, pool = (earlier.checks, [earlier.unlabeled]) if earlier else (None, [])
    if y is not None:
        if X is None:
            raise ValueError("There are references but no spectra. Give X as well as y.")
        least = 1 if checks else MIN_CHECKS
        rows = collect_checks(base, X, y, replicates, least, "An adaptation")
        # Rows with no reference are not left out here, as they are elsewhere.
        notes = tuple(note for note in rows.notes if "with no reference" not in note)
        added = as_samples(base, replace(rows, notes=notes))
        if earlier and checks:
            again = calibration_rows(earlier, rows)
            kept = np.setdiff1d(np.arange(len(checks)), again)
            added = joined(checks.subset(kept), added) if len(kept) else added
            if len(added) < MIN_CHECKS:
                raise ValueError(f"These rows leave {len(added)} check sample(s). Add more.")
        checks = added
        pool.append(np.delete(base.spectra_of(X), rows.rows, axis=0))
    elif X is not None:
        raise ValueError("There are spectra but no references. Give y, or give X as unlabeled=.")
    if checks is None:
        _require_population(unlabeled, same_population)
        with one_blas_thread:
            return of_population(base, parent, base.inputs_of(unlabeled))
    require_exact(checks, MIN_CHECKS, "An adaptation")
    if unlabeled is not None:
        pool.append(base.spectra_of(unlabeled))
    with one_blas_thread:
        adapted = _of_checks(base, parent, checks, _thinned(pool, checks))
    for note in adapted.cautions:
        logger.warning(note)
    return adapted


def _thinned(pool: list[Floats | None], checks: Samples) -> Floats | None:
    """The unlabeled spectra, each once, without the checks' own."""
    rows = np.vstack([checks.spectra, *(part for part in pool if part is not None)])
    first = np.flatnonzero(first_copies(rows) == np.arange(len(rows)))
    first = first[first >= len(checks)]
    return rows[first[representative_rows(len(first), MOST_UNLABELED)]] if len(first) else None


def _of_checks(base: Model, parent: Model, checks: Samples, unlabeled: Floats | None) -> Adapted:
    expected, features, y = Expectation.of(base), features_of(base, checks), checks.y
    shape, old = calibration_shape(base, expected)
    new, flattered = features.values, flattery(base, checks)
    if unlabeled is not None:
        new = np.vstack([new, base.predictor_.features(unlabeled)])
    if _of_one_level(base, features, y, new, expected.spread):
        expected = expected.for_one_level()
    moves = candidate_moves(old, new[~stray_rows(new)])
    # One call for all the moves, since a model's overhead exceeds the cost of ten rows.
    each, moved = np.tile(np.arange(len(y)), len(moves)), [move(features.values) for move in moves]
    together = forecast(base, features[each].holding(np.vstack(moved)), flattered[each])
    forecasts = [together[rows] for rows in np.split(np.arange(len(each)), len(moves))]
    prior = log_prior([typical(one.latent_moments()[1]) for one in forecasts])
    candidates = [
        expected.deviation(checks, forecasts[number], shape.covariance(moved[number]))
        for number in range(len(prior))
    ]

    slips, posteriors = find_slips(candidates, prior, y, expected.spread)
    sound = checks.subset(np.flatnonzero(~slips))
    as_before = with_scan_noise(base, sound, forecasts[0][~slips])
    found = weigh(
        posteriors,
        prior,
        sound,
        as_before if _may_be_unchanged(base, new) else None,
        may_be_useless=expected.sloped and len(new) >= len(y) + FEWEST_FOR_A_SPREAD,
    )

    move, features = Move.blend(moves[: len(prior)], found.move_weights), features[~slips]
    features = features.holding(move(features.values))
    blended = forecast(base, features, flattered[~slips])
    deviation = expected.deviation(sound, blended, shape.covariance(features.values))
    deviation = deviation if found.trusted else deviation.afresh(sound.y)
    shape = shape.with_checks(features.values)
    regression = replace(_regression(base, expected, deviation, blended, sound.y, shape), move=move)
    return Adapted.of_checks(
        base,
        parent,
        regression.shrunk(found.unchanged, found.between),
        checks,
        slips,
        found.left_out,
        deviation=deviation,
        move_weights=found.move_weights,
        unlabeled=unlabeled,
    )


def _regression(
    base: Model, expected: Expectation, deviation: Deviation, old: Mixture, y: Floats, shape: Shape
) -> DeviatedRegression:
    posterior, (mean, variance) = deviation.posterior(), old.latent_moments()
    # The deviation's shape is the kernel's times the calibration's noise variance.
    units = np.append([1.0, 1.0], np.full(len(deviation), expected.noise_variance))
    coefficients = units * (posterior.weights @ posterior.given.coefficients)
    if not deviation.trusted:
        coefficients[:2] += y.mean() - mean.mean(), -1.0
    return DeviatedRegression(
        base.regression_,
        float(mean.mean()),
        coefficients,
        np.outer(units, units) * posterior.given.quadratic_form(posterior.weights),
        Noise(float(posterior.variances[3]), expected.typical(variance), df=posterior.noise_df),
        shape=shape,
        shape_variance=float(posterior.variances[2] * expected.noise_variance * shape.variance),
    )


def _may_be_unchanged(base: Model, new: Floats) -> bool:
    """Not for a model whose update already found larger errors in a part of its samples."""
    batch = BatchCheck.of(base.domain_, new)
    return batch.n_samples >= FEWEST and not batch.moved and not base.predictor_.widenings


def _of_one_level(base: Model, checks: Inputs, y: Floats, new: Floats, spread: float) -> bool:
    """Whether the checks cover only a narrow part of what is to be predicted.

    That is the new spectra if there are enough, and else the calibration's range.
    """
    if y.std() > _NARROW_REFERENCES * spread:
        return False
    if len(new) >= len(y) + FEWEST_FOR_A_SPREAD:
        pool = checks[np.zeros(len(new), dtype=np.intp)].holding(new)
        spread = base.regression_.mean(pool).std()
    return bool(base.regression_.mean(checks).std() < _NARROW_PREDICTIONS * spread)


def _require_population(unlabeled: Any, same_population: bool) -> None:
    if unlabeled is None:
        raise ValueError(
            f"There is nothing to adapt to. Give at least {MIN_CHECKS} new spectra with references."
        )
    if not same_population:
        raise ValueError(
            "There are no references, and spectra alone cannot tell a bias from a real change of "
            f"level. Give at least {MIN_CHECKS} references; select picks the samples. Or, if these "
            "samples are of the calibration's own population and only the instrument is new, say "
            "so with same_population=True (--same-population)."
        )
