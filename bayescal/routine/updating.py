"""Add new reference values to a fitted calibration, or replace some of its own."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core import response as responses
from bayescal.core.censoring import as_reported, parse_censored
from bayescal.core.covariates import as_labels
from bayescal.core.files import PathLike
from bayescal.core.repeats import combine, first_rows, join
from bayescal.core.samples import Samples, collect_samples
from bayescal.core.spectra import SAMPLE, WAVELENGTH, Floats, Ints, listing, per_row
from bayescal.evaluation.metrics import rmsep
from bayescal.evaluation.validation_set import (
    ValidationSet,
    calibration_rows,
    collect_validation,
    same_spectra,
)
from bayescal.models import results
from bayescal.models.base import Calibration
from bayescal.models.batch import judge_batch
from bayescal.models.model import Model
from bayescal.models.widening import Widening
from bayescal.routine.adapting.checks import as_samples, joined, require_exact, twins_in
from bayescal.routine.adapting.expectation import sound_rows
from bayescal.routine.adapting.model import Adapted
from bayescal.routine.adjusted import calibration_of, same_instrument
from bayescal.routine.correction import MIN_FOR_BIAS, MIN_FOR_SLOPE, Corrected
from bayescal.routine.inputs import used_rows, with_samples
from bayescal.routine.transferring.model import Transferred
from bayescal.routine.transferring.search import fit_transfer

#: The earlier samples' error is clearly worse at this many times what it was.
_WORSE = 1.25
#: New samples that stay this many times as far off as the earlier ones were have not been learned.
_UNEXPLAINED = 2.5

logger = logging.getLogger("bayescal")


@dataclass(frozen=True, eq=False)
class _Change:
    """What an update brings, with spectra on the axis of the model that is being refitted."""

    added: Samples | None
    #: By the id of one of the model's samples, its new reference as reported.
    reanalysed: Mapping[str, Any]
    unlabeled: Floats | None
    notes: list[str]


def update(
    model: Model | PathLike,
    X: Any = None,
    y: Any = None,
    *,
    replicates: Any = None,
    groups: Any = None,
    reference_sd: Any = None,
    unlabeled: Any = None,
    reanalysed: Mapping[Any, Any] | pd.Series | None = None,
) -> Model:
    """A new model with the same options, fitted on the model's own samples and these.

    Its notes give the new samples' error before and after, and say if they made the model worse.
    If their errors stay larger than the others', intervals are wider for spectra like them.

    A corrected or transferred model is refitted inside, and its correction or transfer is then
    found again. An adapted model's check samples join the calibration, which takes its place.

    Parameters
    ----------
    model : fitted model or path
        It is not changed.
    X, y, replicates
        The new samples, as for ``fit``. One is enough. A sample that the model already has is not
        added again, but a different reference for it replaces the old one.
    groups : array-like or str, optional
        For a model fitted with groups. By default the new samples are one new group.
    reference_sd : float, array-like or str, optional
        For a model fitted with it. It can be left out if it was the same for every sample.
    unlabeled : DataArray, DataFrame or array, optional
        For PLSR and PCR, as for ``fit``. A model does not keep those that it was given.
    reanalysed : mapping or Series, optional
        New references for samples that the model has, by id. They need no spectra.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(70, 30, random_state=0).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:60], "nitrogen")
    >>> updated = bc.update(model, X[60:], "nitrogen")
    >>> len(updated.samples_), updated.origin_.parent == model.fingerprint_
    (70, True)
    """
    model = with_samples(model, "updated")
    given = {} if reanalysed is None else dict(reanalysed)
    values = dict(zip(as_labels(np.array(list(given), dtype=object)), given.values(), strict=True))
    added, notes = None, list[str]()
    if X is not None:
        rows = collect_validation(X, y, replicates, model.predictor_.covariates, censored=True)
        seen, notes = used_rows(model, rows, checks=False), list(rows.notes)
        changed, unchanged = _new_values(calibration_of(model), rows, seen)
        values = changed | values
        if unchanged.any():
            names = listing(rows.ids[unchanged])
            notes.insert(
                0, f"Left out {unchanged.sum()} row(s) that were in the calibration: {names}."
            )
        if not seen.all():
            added = _added(model, rows.subset(~seen), groups, reference_sd, notes)
    more = None if unlabeled is None else model.spectra_of(unlabeled)
    if added is None and not values and not isinstance(model, Adapted):
        raise ValueError(
            " ".join(["There is no new sample and no new reference to update with.", *notes[:1]])
            + " Give samples that the model has not seen, or re-analysed values."
        )
    updated = _refitted(model, _Change(added, values, more, notes), model)
    for note in notes:
        logger.warning(note)
    return updated


def _new_values(
    model: Model, rows: ValidationSet, seen: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The references that differ from the model's for its own samples, and the rows that do not."""
    samples, unchanged, values = model.samples_, seen.copy(), {}
    position = calibration_rows(model, rows) if seen.any() else np.full(len(seen), -1)
    sides = [
        np.zeros(len(s.references)) if s.censoring is None else s.censoring for s in (rows, samples)
    ]
    for row in np.unique(position[position >= 0]):
        own = position == row
        value, side = rows.references[own].mean(), sides[0][own][0]
        if side != sides[1][row] or not np.isclose(value, samples.references[row], 1e-6, 0):
            values[as_labels(samples.ids[[row]])[0]] = rows.reported[own][0] if side else value
            unchanged[own] = False
    return values, unchanged


def _added(
    model: Model, rows: ValidationSet, groups: Any, reference_sd: Any, notes: list[str]
) -> Samples:
    old, first = calibration_of(model).samples_, rows.rows[first_rows(rows.sample)]
    if (flagged := model.predictive(rows.spectra).out_of_domain.values).any():
        notes.append(
            f"{flagged.sum()} added spectra were outside the earlier model's domain, which is "
            f"right for new material and wrong for a faulty scan: {listing(rows.ids[flagged])}."
        )

    def column(name: str, values: Any, own: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        if own is None:
            raise ValueError(
                f"The model was fitted without {name}, so its own samples have none. "
                "Leave it out, or fit a new model on all the samples."
            )
        if np.isscalar(values) and not isinstance(values, str):
            return np.full(len(first), values)
        return per_row(values, rows.labels, name)[first]

    return replace(
        as_samples(model, rows),
        group_labels=column("groups", groups, old.group_labels),
        reference_sd=column("reference_sd", reference_sd, old.reference_sd),
    )


def _refitted(model: Model, change: _Change, parent: Model) -> Model:
    if isinstance(model, Transferred):
        return _transferred_again(model, change, parent)
    if isinstance(model, Corrected):
        return _corrected_again(model, change, parent)
    if isinstance(model, Adapted):
        return _refitted(model.base, _with_checks(model, change), parent)
    if not isinstance(model, Calibration):
        raise ValueError(f"A {type(model).__name__} cannot be refitted. Use adapt or correct.")
    options = {}
    if change.unlabeled is not None:
        if not hasattr(model, "unlabeled_"):
            raise ValueError(f"{type(model).__name__} does not use unlabeled spectra. Give none.")
        options["unlabeled"] = change.unlabeled
    elif getattr(model, "unlabeled_", None):
        change.notes.append(
            "The earlier model had unlabeled spectra, which a model does not keep. "
            "This one is fitted without, unless you give them again."
        )
    samples = _with_new_values(model.samples_, change)
    n_added = 0 if change.added is None else len(change.added)
    if change.added is not None:
        samples = _extended(samples, change.added)
    notes = (f"Updated: added {n_added} sample(s) to {len(model.samples_)}.", *change.notes)
    updated = model.refitted(replace(samples, notes=notes, noise_scale=None), **options)
    findings = list(_findings(model, updated))
    change.notes.extend(findings)
    updated.record_update(parent, _widenings(model, updated), findings)
    return updated


def _transferred_again(model: Transferred, change: _Change, parent: Model) -> Model:
    # Not filtered, since the filter would remove whatever is new in them.
    found, added = model.transfer, change.added
    standardise, seen = partial(found.blend, filtered=False), found.seen
    if added is not None:
        seen = np.vstack([seen, added.spectra, *(() if added.scans is None else [added.scans])])
        scans = None if added.scans is None else standardise(added.scans)
        axis = model.base.predictor_.axis
        added = replace(added, spectra=standardise(added.spectra), scans=scans, axis=axis)
    unlabeled = None if change.unlabeled is None else standardise(change.unlabeled)
    base = _refitted(model.base, replace(change, added=added, unlabeled=unlabeled), model.base)
    return fit_transfer(base, found.pairs, found.option, parent, seen)


def _corrected_again(model: Corrected, change: _Change, parent: Model) -> Model:
    """From the checks that have not joined the calibration, where they would fit too well."""
    checks, change = _own_new_values(model.checks, change)
    if change.added is not None:
        checks = checks.subset(np.flatnonzero(~same_spectra(checks.spectra, change.added.spectra)))
    if len(checks) < (MIN_FOR_SLOPE if model.option else MIN_FOR_BIAS):
        change.notes.append("The correction is dropped, since its samples joined the calibration.")
        return _refitted(model.base, change, parent)
    base = model.base
    if change.added is not None or change.reanalysed:
        base = _refitted(base, change, base)
    require_exact(checks, MIN_FOR_BIAS, "The correction")
    return Corrected(base, checks, model.option, parent)


def _with_checks(model: Adapted, change: _Change) -> _Change:
    if model.checks is None:
        if change.added is None:
            raise ValueError("The model was adapted without references. Give some to update it.")
        return change
    checks, rest = _own_new_values(model.checks, change)
    slips = model.slips & (checks.references == model.checks.references)
    # A model that judges its references gets them all; another would be spoiled by a slip.
    if slips.any() and not hasattr(same_instrument(model)[-1], "set_aside_"):
        change.notes.append(f"Left out the check(s) set aside: {listing(checks.ids[slips])}.")
        checks = checks.subset(np.flatnonzero(~slips))
    added = change.added
    if added is not None:
        checks = checks.subset(np.flatnonzero(~same_spectra(checks.spectra, added.spectra)))
        if added.group_labels is not None:  # they are of the same conditions
            checks = replace(checks, group_labels=np.repeat(added.group_labels[:1], len(checks)))
        if added.reference_sd is not None:
            checks = replace(checks, reference_sd=np.full(len(checks), added.reference_sd.mean()))
    return replace(rest, added=checks if added is None else joined(checks, added))


def _own_new_values(checks: Samples, change: _Change) -> tuple[Samples, _Change]:
    """Check samples with their re-analysed values, and the change without those."""
    ids = set(as_labels(checks.ids))
    own = {name: value for name, value in change.reanalysed.items() if name in ids}
    others = {name: value for name, value in change.reanalysed.items() if name not in ids}
    checks = _with_new_values(checks, replace(change, reanalysed=own))
    return checks, replace(change, reanalysed=others)


def _with_new_values(old: Samples, change: _Change) -> Samples:
    if not change.reanalysed:
        return old
    names = np.array(list(change.reanalysed))
    rows = pd.Index(as_labels(old.ids)).get_indexer(names)
    if (rows < 0).any():
        raise ValueError(
            f"The model has no sample {listing(names[rows < 0])} to re-analyse. Its ids are like "
            f"{listing(old.ids, 3)}. To add a sample, give its spectrum."
        )
    if len(rows) > max(len(old) / 2, MIN_FOR_SLOPE):
        raise ValueError(
            f"{len(rows)} of the model's {len(old)} samples would get another reference. Check "
            f"that the column is {old.target}. If it is, fit a new model."
        )
    values, sides = parse_censored(np.array(list(change.reanalysed.values()), dtype=object))
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(f"The re-analysed value of {listing(names[bad])} is not a number.")
    responses.require_valid(old.response, values, names)
    references = old.references.copy()
    censoring = np.zeros(len(old), np.int8) if old.censoring is None else old.censoring.copy()
    before = as_reported(references[rows], censoring[rows])
    references[rows], censoring[rows] = values, sides
    changes = zip(names, before, as_reported(values, sides), strict=True)
    named = [f"{name} ({_text(was)} is now {_text(now)})" for name, was, now in changes]
    change.notes.append(f"Replaced {len(rows)} reference(s): {listing(named, len(named))}.")
    return replace(old, references=references, censoring=censoring if censoring.any() else None)


def _text(reference: Any) -> str:
    return reference if isinstance(reference, str) else f"{reference:g}"


def _extended(old: Samples, new: Samples) -> Samples:
    """The old samples and the new, checked as if they had been given together."""
    if old.group_labels is not None and new.group_labels is None:
        new = replace(new, group_labels=np.full(len(new), f"added to {len(old)} samples", object))
    if old.reference_sd is not None and new.reference_sd is None:
        if np.ptp(old.reference_sd):
            raise ValueError(
                "The model was fitted with a reference_sd for each sample. Give the new samples'."
            )
        new = replace(new, reference_sd=np.full(len(new), old.reference_sd[0]))
    both = joined(old, new)
    scans, own = _as_scans(both)
    coords = {SAMPLE: both.ids[own]} | {n: (SAMPLE, c[own]) for n, c in both.covariates.items()}
    samples = collect_samples(
        xr.DataArray(scans, coords, (SAMPLE, WAVELENGTH)),
        as_reported(both.references, both.censoring)[own],
        replicates=own,
        groups=None if both.group_labels is None else both.group_labels[own],
        reference_sd=None if both.reference_sd is None else both.reference_sd[own],
        response=old.response,
        covariates=old.covariates,
        censored=True,
    )
    related = samples.related
    # Calibration samples that were scanned again, as an adaptation's checks, stay with themselves.
    twins = twins_in(old, new.ids, new.references)
    if (old.related is not None or (twins >= 0).any()) and len(samples) == len(both):
        sets = np.arange(len(old)) if old.related is None else old.related
        added = np.where(twins < 0, sets.max() + 1 + np.arange(len(new)), sets[twins])
        known = combine(np.append(sets, added))
        related = known if related is None else join(known, related)
    own_labels = {name: getattr(old, name) for name in ("axis", "target", "target_units")}
    return replace(samples, related=related, **own_labels)


def _as_scans(samples: Samples) -> tuple[Floats, Ints]:
    """The single scans of a calibration set in its order, and the sample of each."""
    own = np.arange(len(samples))
    if samples.scans is None or samples.scan_rows is None:
        return samples.spectra, own
    single = np.setdiff1d(own, samples.scan_rows)
    own = np.concatenate([single, samples.scan_rows])
    order = np.argsort(own, kind="stable")
    return np.vstack([samples.spectra[single], samples.scans])[order], own[order]


def _is_new(earlier: Model, updated: Model) -> np.ndarray:
    return ~np.isin(as_labels(updated.samples_.ids), as_labels(earlier.samples_.ids))


def _findings(earlier: Model, updated: Model) -> Iterator[str]:
    """The new samples' error before and after, and whether they did harm."""
    samples, new, sound = updated.samples_, _is_new(earlier, updated), sound_rows(updated)
    after = results.out_of_fold_errors(updated.out_of_fold_, samples)
    doubt = (
        f"Check that the new references are {samples.target}, in the same units, and belong to "
        "these spectra. If they do, adapt the earlier model in place of updating it."
    )
    aside = np.isin(samples.ids, getattr(updated, "set_aside_", ()))
    was, now = earlier.rmsecv_, float(rmsep(after[~new & ~aside]))
    if now > _WORSE * was:
        yield (
            f"The update made the model WORSE: the error on its earlier samples rose from "
            f"{was:.3g} to {now:.3g}. {doubt}"
        )
        doubt = ""
    if (aside & new).sum() > new.sum() / 2:
        yield f"The update FAILED: most of the new references were set aside. {doubt}".rstrip()
    elif (rows := new & sound).any():
        inputs = replace(samples.single_scans(), groups=None)[rows]
        before = rmsep(earlier.predictor_.estimate(inputs) - samples.references[rows])
        how = "each left out in turn" if samples.groups is None else "with their group left out"
        error = float(rmsep(after[rows]))
        yield (
            f"Error on the {rows.sum()} new sample(s): {before:.3g} before, and {error:.3g} after "
            f"({how}). The earlier model's cross-validated error was {was:.3g}."
        )
        scatter = after[rows].std() if samples.groups is not None else error
        if (
            doubt
            and rows.sum() > 2
            and scatter > max(_UNEXPLAINED * was, samples.references[rows].std())
        ):
            yield f"The model is WORSE on the new samples than their own mean would be. {doubt}"


def _widenings(earlier: Model, updated: Model) -> list[Widening]:
    """For the new batch, and again for the samples like each earlier one that needed it."""
    samples, sound = updated.samples_, sound_rows(updated)
    batches, old = [_is_new(earlier, updated)], earlier.predictor_
    moved = [judge_batch(replace(old, widenings=()), samples.spectra[batches[0]]).moved]
    if old.widenings:
        known = old.features(samples.spectra)
        batches += [(widening.likeness(known) > 0.9) & ~batches[0] for widening in old.widenings]
        moved += [bool(widening.direction.any()) for widening in old.widenings]
    features = updated.preprocess_.apply(samples.spectra)
    features = updated.scan_filter_(features) if updated.scan_filter_ else features
    mean, variance = updated.out_of_fold_.latent_moments()
    found = []
    for batch, apart in zip(batches, moved, strict=True):
        errors = (samples.y - mean)[rows := batch & sound]
        if samples.groups is not None and rows.sum() > 1:
            # Left out as a group, they show an offset that the model has since learned.
            errors = errors - errors.mean()
        if rows.any():
            found.append(Widening.fit(features, batch, errors / np.sqrt(variance[rows]), apart))
    return [widening for widening in found if widening]
