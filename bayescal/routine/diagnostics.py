"""What a calibration's own cross-validation says of each of its samples."""

import numpy as np
import xarray as xr

from bayescal.core.censoring import as_reported
from bayescal.core.spectra import SAMPLE
from bayescal.evaluation.metrics import coverage
from bayescal.models.domain import held_out_distances
from bayescal.models.model import Model

CI_PROB = 0.95


def diagnose(model: Model) -> xr.Dataset:
    """For each calibration sample, its error and distances when it was left out, and its scores.

    The attributes have the ``r2``, ``bias`` and ``coverage`` of the exact references that were not
    set aside.
    """
    model.require_fitted()
    if not model.holds_samples:
        raise ValueError("An exported model holds no calibration samples. Give the full model.")
    samples, out_of_fold, domain = model.samples_, model.out_of_fold_, model.domain_
    (estimate, sd), (lower, upper) = out_of_fold.moments(), out_of_fold.interval(CI_PROB)
    exact = np.ones(len(samples), bool) if samples.censoring is None else samples.censoring == 0
    error = np.where(exact, estimate - samples.references, np.nan)
    features = model.predictor_.features(samples.spectra)
    units = np.arange(len(samples)) if samples.units is None else samples.units
    distances, scores = held_out_distances(features, units), domain.space.leading_scores(features)
    scans = np.empty(0, int) if samples.scan_rows is None else samples.scan_rows
    set_aside = np.isin(samples.ids, getattr(model, "set_aside_", samples.ids[:0]))
    reported = samples.references
    if samples.censoring is not None:
        reported = as_reported(reported, samples.censoring)
    measured = {"reference": samples.references, "estimate": estimate, "sd": sd, "error": error}
    measured |= {"lower": lower, "upper": upper}
    columns = {
        "reported": reported,
        "exact": exact,
        "z": error / sd,
        "gh": distances[:, 0] ** 2,
        "q": distances[:, 2] ** 2,
        "first_score": scores[:, 0],
        "second_score": scores[:, 1] if scores.shape[1] > 1 else np.zeros(len(scores)),
        "n_scans": np.maximum(np.bincount(scans, minlength=len(samples)), 1),
        "suspect": np.isin(samples.ids, model.suspects_),
        "set_aside": set_aside,
        **({} if samples.group_labels is None else {"group": samples.group_labels}),
    }
    unit = {"units": samples.target_units} if samples.target_units else {}
    counted = exact & ~set_aside
    references = samples.references[counted]
    return xr.Dataset(
        {name: (SAMPLE, values, unit) for name, values in measured.items()}
        | {name: (SAMPLE, values) for name, values in columns.items()},
        {SAMPLE: samples.ids},
        {
            "target": samples.target,
            "ci_prob": CI_PROB,
            "r2": 1 - np.mean(error[counted] ** 2) / references.var(),
            "bias": error[counted].mean(),
            "coverage": coverage(lower[counted], upper[counted], references),
            **{f"{name}_limit": limit for name, limit in domain.limits.items()},
        },
    )
