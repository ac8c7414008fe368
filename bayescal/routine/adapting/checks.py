"""Check samples: collecting them, and what the old model makes of them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescal.core import response as responses
from bayescal.core.covariates import as_labels
from bayescal.core.distances import squared_distances
from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.repeats import connected, first_rows, join, means_by
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, Ints, unique_ids
from bayescal.evaluation.validation_set import ValidationSet, same_spectra
from bayescal.models.domain import representative_rows
from bayescal.models.model import Model
from bayescal.routine.adjusted import calibration_of
from bayescal.routine.inputs import independent_samples, known_scans

#: Spectra with one reference are of one material if they differ by this share of the variance.
_ONE_MATERIAL = 0.002


def as_samples(model: Model, rows: ValidationSet) -> Samples:
    """New rows as a set like the model's own, with the scans of each sample averaged."""
    predictor, inputs = model.predictor_, model.inputs_of(rows.spectra)
    responses.require_valid(predictor.response, rows.references, rows.ids)
    first, repeated = first_rows(rows.sample), np.bincount(rows.sample)[rows.sample] > 1
    return Samples(
        np.array(means_by(rows.sample, inputs.values)),
        means_by(rows.sample, rows.references),
        predictor.axis,
        rows.ids[first],
        predictor.target,
        predictor.target_units,
        predictor.response,
        scans=inputs.values[repeated] if repeated.any() else None,
        scan_rows=rows.sample[repeated] if repeated.any() else None,
        notes=rows.notes,
        covariates={name: column[first] for name, column in inputs.covariates.items()},
        censoring=None if rows.censoring is None else rows.censoring[first],
    )


def joined(old: Samples, new: Samples) -> Samples:
    """One set after the other, with the notes of the second."""

    def both(name: str, otherwise: Any = None) -> Any:
        parts = [getattr(part, name) for part in (old, new)]
        if otherwise is not None and any(part is not None for part in parts):
            parts = [
                otherwise(part) if own is None else own
                for part, own in zip((old, new), parts, strict=True)
            ]
        return None if any(part is None for part in parts) else _concatenated(*parts)

    rows = [
        part.scan_rows + start
        for part, start in ((old, 0), (new, len(old)))
        if part.scan_rows is not None
    ]
    return replace(
        old,
        **{name: both(name) for name in ("spectra", "references", "group_labels", "reference_sd")},
        ids=unique_ids(both("ids")),
        scans=both("scans", lambda part: part.spectra[:0]),
        scan_rows=np.concatenate(rows) if rows else None,
        censoring=both("censoring", lambda part: np.zeros(len(part), np.int8)),
        covariates={n: np.append(c, new.covariates[n]) for n, c in old.covariates.items()},
        notes=new.notes,
        noise_scale=None,
        related=None,
    )


def _concatenated(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Labels become text, unless both sets are numbers or both are dates."""
    kinds = {old.dtype.kind, new.dtype.kind}
    if kinds <= set("iuf") or kinds == {"M"}:
        return np.concatenate([old, new])
    # Missing labels stay missing, for the checks to find.
    return np.array([v if pd.isna(v) else str(v) for v in (*old, *new)], dtype=object)


def _by_material(model: Model, rows: ValidationSet) -> ValidationSet:
    """With all the scans of a sealed cell as one sample, whatever their ids and days.

    They share the model's error for that one material, so they cannot tell a bias from it.
    """
    known = calibration_of(model).samples_.spectra
    known = model.predictor_.features(known[representative_rows(len(known), 200)])
    features = model.predictor_.features(model.spectra_of(rows.spectra))
    near = (
        squared_distances(features - known.mean(axis=0)) < _ONE_MATERIAL * known.var(axis=0).sum()
    )
    near &= rows.references[:, None] == rows.references
    return replace(rows, sample=join(rows.sample, connected(np.array(near.nonzero()), len(near))))


def collect_checks(
    model: Model, X: Any, y: Any, replicates: Any, least: int, purpose: str
) -> ValidationSet:
    """The rows of at least ``least`` different materials, in spectra that are new to the model."""

    def scanned_again(rows: ValidationSet) -> np.ndarray:
        twins = twins_in(calibration_of(model).samples_, rows.ids, rows.references)
        return (twins >= 0) & ~same_spectra(model.spectra_of(rows.spectra), known_scans(model))

    rows = independent_samples(model, X, y, replicates, least, purpose, True, scanned_again)
    rows = _by_material(model, rows)
    if rows.n_samples < least:
        raise ValueError(
            f"These {len(rows.rows)} scans are of {rows.n_samples} material(s), such as a sealed "
            f"cell, whose own error would be taken for a bias. {purpose} needs at least {least} "
            "different samples."
        )
    return rows


def features_of(model: Model, samples: Samples, rows: Any = slice(None)) -> Inputs:
    return model.predictor_.pretreated(Inputs(samples.spectra, samples.covariates)[rows])


def require_exact(checks: Samples, least: int, purpose: str) -> None:
    if (n_exact := np.count_nonzero(sides_of(checks) == 0)) < least:
        raise ValueError(
            f"Only {n_exact} of the {len(checks)} check samples have an exact reference, and the "
            f"others are limits. {purpose} needs at least {least} exact ones. Add samples that lie "
            "within the laboratory's range."
        )


def sides_of(samples: Samples) -> np.ndarray:
    """Zero for an exact reference, and -1 or +1 for a true value below or above it."""
    return np.zeros(len(samples), np.int8) if samples.censoring is None else samples.censoring


def twins_in(known: Samples, ids: np.ndarray, references: Floats) -> Ints:
    """Where ``known`` has a sample of the same id and the same reference, or -1."""

    def keys(ids: np.ndarray, references: Floats) -> list[tuple[str, str]]:
        pairs = zip(as_labels(ids), references, strict=True)
        return [(re.sub(r"#\d+$", "", name), f"{value:.9g}") for name, value in pairs]

    rows = {key: row for row, key in enumerate(keys(known.ids, known.references))}
    return np.array([rows.get(key, -1) for key in keys(ids, references)], dtype=np.intp)


def flattery(model: Model, checks: Samples) -> Floats:
    """How far each prediction is drawn towards its reference, because the model has learned it.

    That is zero, except for a calibration sample that was scanned again.
    """
    calibration, found = calibration_of(model), np.zeros(len(checks))
    twins = twins_in(calibration.samples_, checks.ids, checks.references)
    if (rows := twins[twins >= 0]).size:
        fitted = calibration.regression_.mean(features_of(calibration, calibration.samples_, rows))
        found[twins >= 0] = fitted - calibration.out_of_fold_[rows].latent_moments()[0]
    return found


def forecast(model: Model, features: Inputs, flattered: Floats) -> Mixture:
    """The old model's distribution of pretreated checks, as if it had not learned from them."""
    mixture = model.regression_.distribution(features)
    return replace(mixture, loc=mixture.loc - flattered[:, None])


def with_scan_noise(model: Model, checks: Samples, old: Mixture) -> Mixture:
    """The distribution ``old`` of the checks, widened as the model would for their scans."""
    if (scan_noise := model.predictor_.scan_noise) is None:
        return old
    owners = np.zeros(0, np.intp) if checks.scan_rows is None else checks.scan_rows
    return old.widened(scan_noise.added(np.bincount(owners, minlength=len(checks)).clip(1)))
