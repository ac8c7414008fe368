"""The samples on which models are compared, and what makes that comparison less than fair."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayescal.core.samples import Samples
from bayescal.core.spectra import listing, per_row
from bayescal.evaluation.forecasts import covariates_of, forecast, last_step, without_others
from bayescal.evaluation.paired import MIN_SAMPLES
from bayescal.evaluation.scored import Scored
from bayescal.evaluation.scoring import pointwise
from bayescal.evaluation.validation_set import (
    ValidationSet,
    collect_validation,
    seen_in_calibration,
)
from bayescal.evaluation.verdict import in_words
from bayescal.models.elpd import column_by_id, require_cross_validated, set_aside_rows
from bayescal.models.model import Model
from bayescal.models.results import gross_errors, out_of_fold_errors

# A fit is spoiled if so few of its samples make up so much of its squared error.
_FEW, _MOST = 0.05, 0.75
# Tuning flatters some models' cross-validation more than others', and the folds' errors are not
# independent. A log ratio's interval grows by this over the number of samples, at each end.
# benchmarks/verdict_rates.py measures what that does.
_TUNING_MARGIN = 8.0
#: The models that know their own samples, each with the validation set as it reaches them.
_Calibrations = dict[str, tuple[Model, ValidationSet]]


@dataclass(frozen=True, eq=False)
class Evidence:
    scored: Scored
    ids: np.ndarray
    #: The columns to break the results down by.
    columns: dict[str, np.ndarray]
    source: str
    target: str
    units: str | None
    notes: list[str]
    #: Why no model can be called better from this test.
    flaws: list[str]
    #: What else a reader must know before the verdict.
    caveats: list[str] = field(default_factory=list)


def from_validation_set(
    models: dict[str, Any],
    X: Any,
    y: Any,
    by: Any,
    replicates: Any,
    groups: Any,
    ci_prob: float,
    keep: bool,
) -> Evidence:
    """Each model's predictions of the validation samples. ``keep`` keeps those it has seen."""
    covariates = covariates_of(models.values())
    validation = collect_validation(X, y, replicates, covariates, censored=True)
    calibrations = _calibrations(models, validation, covariates)
    notes, flaws = list(validation.notes), []
    seen = {name: _used_rows(*found) for name, found in calibrations.items()}
    if owners := [name for name, rows in seen.items() if rows.any()]:
        rows = np.any(list(seen.values()), axis=0)
        found = (
            f"{rows.sum()} of the {len(rows)} validation spectra are of samples in the "
            f"calibration set of {in_words(owners)}"
        )
        fresh = validation.subset(~rows)
        if keep or fresh.n_samples < MIN_SAMPLES:
            notes.append(f"{found}: {listing(validation.ids[rows])}.")
            flaws.append(f"This is not an independent test: {found}, which flatters a model.")
        else:
            notes.append(f"{found}, and were left out: {listing(validation.ids[rows])}.")
            validation, calibrations = fresh, _calibrations(models, fresh, covariates)
    if exported := [name for name, (model, _) in calibrations.items() if not model.holds_samples]:
        notes.append(
            "An exported model holds no calibration samples, so it could not be checked that these "
            f"samples are new to {in_words(exported)}."
        )
    notes += _unlabeled_notes(calibrations)
    target, units = validation.target, validation.units
    for name, (model, _) in calibrations.items():
        own = model.predictor_
        if target == "y":
            target = own.target
        if own.target.lower() not in ("y", target.lower()):
            notes.append(f"{name} was calibrated for {own.target}, but is scored on {target}.")
        elif units is None:
            units = own.target_units

    def column(values: Any, name: str) -> np.ndarray:
        return per_row(values, validation.labels, name)[validation.rows]

    groups = None if groups is None else column(groups, "groups")
    forecasts = {
        name: forecast(name, model, without_others(model, validation, covariates), groups)
        for name, model in models.items()
    }
    scored = score_validation(forecasts, validation, ci_prob)
    columns = {name: column(values, "by") for name, values in _requested(by).items()}
    caveats = _spoiled_calibrations(calibrations)
    return Evidence(
        scored, validation.ids, columns, "validation", target, units, notes, flaws, caveats
    )


def score_validation(
    forecasts: dict[str, Any], validation: ValidationSet, ci_prob: float
) -> Scored:
    references, censoring = validation.references, validation.censoring
    each = {name: pointwise(own, references, ci_prob, censoring) for name, own in forecasts.items()}
    related = validation.related
    return Scored.stack(
        each, references, validation.sample, ci_prob, censoring=censoring, related=related
    )


def _calibrations(
    models: dict[str, Any], validation: ValidationSet, covariates: list[str]
) -> _Calibrations:
    steps = {
        name: last_step(model, without_others(model, validation, covariates))
        for name, model in models.items()
    }
    ours = {name: step for name, step in steps.items() if isinstance(step[0], Model)}
    for model, _ in ours.values():
        model.require_fitted()
    return ours


def _used_rows(model: Model, validation: ValidationSet) -> np.ndarray:
    """A model that was made from another knows that one's samples too."""
    own = getattr(model, "used_rows", None)
    return own(validation) if own else seen_in_calibration(model, validation)


def _spoiled_calibrations(calibrations: _Calibrations) -> list[str]:
    """A mistyped calibration reference ruins a fit, and says nothing about the method."""
    spoiled = {}
    for name, (model, _) in calibrations.items():
        if not model.holds_samples or getattr(model, "noise", None) == "student_t":
            continue
        samples, counted = model.samples_, ~set_aside_rows(model)
        suspect = np.isin(samples.ids, model.suspects_) & counted
        errors = out_of_fold_errors(model.out_of_fold_, samples) * counted
        few = suspect.sum() <= max(1, _FEW * len(samples))
        if few and np.sum(errors[suspect] ** 2) > _MOST * np.sum(errors**2):
            spoiled[name] = samples.ids[suspect]
    if not spoiled:
        return []
    return [
        f"This may not be a fair test: most of the calibration error of {in_words(list(spoiled))} "
        "comes from a few samples. Check their references and spectra: "
        f"{listing(pd.unique(np.concatenate(list(spoiled.values()))))}."
    ]


def _unlabeled_notes(calibrations: _Calibrations) -> list[str]:
    return [
        f"{name} used {rows.sum()} of the validation spectra as unlabeled data, so its error here "
        f"may not hold for new spectra: {listing(validation.ids[rows])}."
        for name, (model, validation) in calibrations.items()
        if hasattr(model, "used_as_unlabeled")
        and (rows := model.used_as_unlabeled(validation.spectra)).any()
    ]


def from_cross_validation(models: dict[str, Any], by: Any, ci_prob: float) -> Evidence:
    """Each model's out-of-fold predictions of the calibration samples that all of them have."""
    for name, model in models.items():
        if not isinstance(model, Model):
            raise ValueError(
                f"{name!r} is a {type(model).__name__}, which holds no cross-validation. Give "
                "validation spectra and their references, as compare(models, X, y)."
            )
        require_cross_validated(model, repr(name))
    sets: dict[str, Samples] = {name: model.samples_ for name, model in models.items()}
    indexes = {name: pd.Index(samples.ids) for name, samples in sets.items()}
    common = reduce(lambda a, b: a.intersection(b, sort=False), indexes.values())
    rows = {name: index.get_indexer(common) for name, index in indexes.items()}
    # A baseline can only have been given substitutes for limits, and is scored on the limits.
    lead = min(sets, key=lambda name: sets[name].censoring is None)
    first = sets[lead].subset(rows[lead])
    exact = slice(None) if first.censoring is None else first.censoring == 0
    for name, samples in sets.items():
        own = samples.references[rows[name]]
        same = np.allclose(own[exact], first.references[exact], rtol=1e-9, atol=0)
        if not same or 2 * len(common) < len(samples):
            raise ValueError(
                f"The models were not calibrated on the same samples and references ({name} has "
                f"{len(samples)}, and all share {len(common) if same else 'none'}), so their "
                "cross-validations cannot be paired. Fit them on one set, or give a validation set."
            )
    notes = [
        "Errors are out-of-fold. The models were tuned on these same samples, so the intervals of "
        "the ratios are widened for that, and a validation set is the firmer test."
    ]
    lost = reduce(lambda a, b: a.union(b, sort=False), indexes.values()).difference(common)
    if len(lost):
        notes.append(f"Left out {len(lost)} sample(s) that not every model has: {listing(lost)}.")
    each = {
        name: pointwise(model.out_of_fold_[rows[name]], first.references, ci_prob, first.censoring)
        for name, model in models.items()
    }
    units = [own.units[rows[name]] for name, own in sets.items() if own.units is not None]
    scored = Scored.stack(
        each,
        first.references,
        np.arange(len(common)),
        ci_prob,
        censoring=first.censoring,
        related=min(units, key=np.max, default=None),
        margin=_TUNING_MARGIN / len(common),
    )
    aside = np.any([set_aside_rows(model)[rows[name]] for name, model in models.items()], axis=0)
    kept = ~(aside & missed_by_all(scored))
    if not kept.all():
        notes.append(
            f"Left out {np.sum(~kept)} sample(s) that a model set aside and every model misses "
            f"grossly: {listing(first.ids[~kept])}."
        )
    columns = {name: _calibration_column(own, first)[kept] for name, own in _requested(by).items()}
    return Evidence(
        scored[kept],
        first.ids[kept],
        columns,
        "cross-validated",
        first.target,
        first.target_units,
        notes,
        _unequal_groups({name: own.subset(rows[name]) for name, own in sets.items()}),
    )


def missed_by_all(scored: Scored) -> np.ndarray:
    """The rows whose reference lies further from every model's estimate than chance allows."""
    sides = scored.censoring
    return np.all(
        [gross_errors(scored.reference - row, sides) for row in scored.values["estimate"]], axis=0
    )


def _unequal_groups(sets: dict[str, Samples]) -> list[str]:
    grouped = {name: own.groups for name, own in sets.items() if own.groups is not None}
    if 0 < len(grouped) < len(sets):
        fault = f"only {in_words(list(grouped))} left whole groups out, which is harder"
    elif len({groups.tobytes() for groups in grouped.values()}) > 1:
        fault = "the models left different groups out"
    else:
        return []
    return [f"This is not a fair test: {fault}. Give every fit the same groups."]


def _requested(by: Any) -> dict[str, Any]:
    """``by`` as columns by name. Names do not repeat, so a list of text that does is a column."""
    if by is None:
        return {}
    several = isinstance(by, list | tuple) and (
        all(np.ndim(item) == 1 for item in by)
        or (all(isinstance(item, str) for item in by) and len(set(by)) == len(by))
    )
    return {
        column if isinstance(column, str) else str(getattr(column, "name", None) or "group"): column
        for column in (by if several else [by])
    }


def _calibration_column(column: Any, samples: Samples) -> np.ndarray:
    """A model keeps no columns but its groups and covariates, so others are matched by ids."""
    if not isinstance(column, str):
        return column_by_id(column, samples.ids, "by")
    kept = {"group": samples.group_labels, **samples.covariates}.get(column)
    if kept is None:
        raise ValueError(
            f"by={column!r} names a column, but a model keeps none. Give the values, as "
            f'by=data[{column!r}], or by="group" for the groups of the fit.'
        )
    return kept
