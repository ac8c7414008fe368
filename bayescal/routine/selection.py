"""Choose the spectra whose laboratory values would teach a calibration most."""

from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.distances import (
    kernel_less_one,
    median_distance,
    squared_distances,
    squared_norms,
)
from bayescal.core.files import PathLike
from bayescal.core.inputs import Inputs
from bayescal.core.kinship import kinship_by_columns
from bayescal.core.memory import require_memory
from bayescal.core.results import Result, result_tree
from bayescal.core.spectra import (
    SAMPLE,
    Floats,
    Ints,
    as_matrix,
    listing,
    row_labels,
)
from bayescal.evaluation.validation_set import same_spectra
from bayescal.models.domain import representative_rows
from bayescal.models.model import Model
from bayescal.preprocessing.base import Chain
from bayescal.routine.adapting.expectation import Expectation, calibration_shape
from bayescal.routine.correction import Corrected
from bayescal.routine.inputs import known_scans, with_samples
from bayescal.routine.junk import junk_reasons
from bayescal.routine.transferring.model import Transferred

#: The choice is quadratic in the candidates, and more than this add little to choose from.
_MAX_CANDIDATES = 3000
#: With no reference yet, the GP is a typical one: this length scale in median distances, and this
#: ratio of noise variance to signal variance.
_TYPICAL_LENGTH_SCALE, _TYPICAL_NOISE = 2.0, 1e-3
_MAX_CALIBRATION_ROWS = 600
#: A candidate's own variance counts as that of this share of the pool, besides itself.
_OWN_SHARE = 0.03


def select(model: Model | PathLike | None, X: Any, k: int, *, preprocess: Any = None) -> Result:
    """Pick the ``k`` spectra whose references would most reduce the variance of predicting ``X``.

    Each pick allows for the earlier ones, so the batch does not repeat itself. Junk spectra,
    replicate scans and calibration samples are not picked.

    Parameters
    ----------
    model : fitted model, path or None
        None chooses the first samples for a calibration that does not exist yet.
    X : DataArray, DataFrame or array of shape (samples, channels)
        Unlabeled spectra, like those that the model is to predict.
    k : int
    preprocess : list of steps, optional
        The steps that the calibration will use, if there is no model.

    Returns
    -------
    xarray.DataTree
        ``picks`` has the ``sample_id`` of each pick, best first, its ``row`` in ``X`` from 0, and
        the share of the variance that is left after it. ``junk`` has what was passed over, and why.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(100, 30, random_state=0).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:60], "nitrogen")
    >>> bc.select(model, X[60:], 5)["picks"]["row"].size
    5
    """
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k is {k!r}. Give the number of samples to pick, at least 1.")
    if model is not None and preprocess is not None:
        raise ValueError("The model has its own preprocessing. Give preprocess only without one.")
    if model is None:
        spectra, axis = as_matrix(X)
        known = spectra[:0]
    else:
        model = with_samples(model, "used to select samples")
        inputs = model.inputs_of(X)
        spectra, known = inputs.values, known_scans(model)
    labels = row_labels(X, len(spectra))
    ids = labels[SAMPLE].values
    rows, junk, notes = _candidates(spectra, known, ids, k)
    sample = (
        kinship_by_columns(spectra[rows], labels.isel({SAMPLE: rows})).sample if rows.size else rows
    )
    if (available := len(np.unique(sample))) < k:
        raise ValueError(
            f"Cannot pick {k}: the {len(ids)} spectra hold {available} different usable sample(s). "
            + " ".join([*notes, "Ask for fewer, or give more spectra."])
        )
    require_memory(32 * len(rows) ** 2, f"Picking {k:,} samples", "Pick them in smaller batches.")
    if model is None:
        features = Chain(preprocess, spectra[rows], axis).apply(spectra[rows])
        covariance, noise = _typical_covariance(features)
    else:
        covariance, noise = _posterior_covariance(model, inputs[rows])
    picked, left = reduce_variance(covariance, noise, k, sample)
    picks = xr.Dataset(
        {
            "rank": (SAMPLE, np.arange(1, k + 1)),
            "row": (SAMPLE, rows[picked]),
            "variance_left": (SAMPLE, left, {"long_name": "left to learn", "format": ".1%"}),
        },
        {SAMPLE: ids[rows[picked]]},
        {"caption": "Picks"},
    )
    verdict = (
        f"Measuring these {k} of {len(ids)} spectra should give {1 - left[-1]:.0%} of what the "
        "model could learn from any number of references."
    )
    return result_tree("Samples to measure", {"picks": picks, "junk": junk}, [verdict], notes)


def reduce_variance(covariance: Floats, noise: float, k: int, sample: Ints) -> tuple[Ints, Floats]:
    """Greedy picks for the least summed variance, and the share of it left after each.

    Observing row j lowers row i's by C[i, j]² / (C[j, j] + noise), whatever the value observed.
    Its own counts for more. The sum alone favours the crowded middle, which says little of the
    slope, and nothing of the hyperparameters or the number of factors that a refit must find.
    """
    variance, reach = covariance.diagonal().copy(), squared_norms(covariance)
    total, free = variance.sum(), np.ones(len(variance), dtype=bool)
    # After each pick C is the original less Σ v vᵀ. It is never formed: one product a pick will do.
    factors = np.zeros((k, len(variance)))
    picked, left = np.empty(k, dtype=np.intp), np.empty(k)
    for step in range(k):
        gain = (reach + _OWN_SHARE * len(variance) * variance**2) / (variance + noise)
        j = picked[step] = np.argmax(np.where(free, gain, -np.inf))
        v = (covariance[j] - factors[:, j] @ factors) / np.sqrt(variance[j] + noise)
        reach += v * (v * (v @ v) - 2 * (covariance @ v - (factors @ v) @ factors))
        variance = np.maximum(variance - v**2, 0.0)
        factors[step], left[step] = v, variance.sum() / total
        free &= sample != sample[j]
    return picked, left


def _candidates(
    spectra: Floats, known: Floats, ids: np.ndarray, k: int
) -> tuple[Ints, xr.Dataset, list[str]]:
    """The rows that may be picked, the junk, and what to say of those left out."""
    rows, notes = np.arange(len(spectra)), []
    if len(known) and (seen := same_spectra(spectra, known)).any():
        notes.append(f"Left out {seen.sum()} calibration spectra: {listing(ids[seen])}.")
        rows = rows[~seen]
    if len(rows) > (most := max(_MAX_CANDIDATES, 2 * k)):
        notes.append(f"Chose among {most:,} spectra, drawn at random from the {len(rows):,}.")
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    reasons = junk_reasons(spectra[rows], known[representative_rows(len(known))])
    bad = reasons != ""
    if bad.any():
        notes.append(f"Passed over {bad.sum()} junk spectra: {listing(ids[rows[bad]], 10)}.")
    junk = {"row": (SAMPLE, rows[bad]), "reason": (SAMPLE, reasons[bad])}
    return rows[~bad], xr.Dataset(junk, {SAMPLE: ids[rows[bad]]}), notes


def _typical_covariance(features: Floats) -> tuple[Floats, float]:
    length_scale = _TYPICAL_LENGTH_SCALE * median_distance(features)
    distances = squared_distances(features - features.mean(axis=0))
    return 1.0 + kernel_less_one("rbf", distances, length_scale), _TYPICAL_NOISE


def _posterior_covariance(model: Model, inputs: Inputs) -> tuple[Floats, float]:
    """The model's own, or else that of the plain GP which an adaptation's shape follows."""
    if isinstance(model, Corrected):
        return _posterior_covariance(model.base, inputs)
    if isinstance(model, Transferred):
        standardised = model.transfer.blend(inputs.values, filtered=False)
        return _posterior_covariance(model.base, inputs.holding(standardised))
    if own := model.predictor_.covariance(inputs):
        return own
    shape = calibration_shape(model, Expectation.of(model), _MAX_CALIBRATION_ROWS)[0]
    return shape.covariance(model.predictor_.features(inputs.values)), 1.0
