"""What the routine functions take: a fitted model, and spectra as that model sees them."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayescal import __version__
from bayescal.core.files import PathLike
from bayescal.core.spectra import Floats, listing
from bayescal.evaluation.validation_set import (
    ValidationSet,
    collect_validation,
)
from bayescal.models.file import load
from bayescal.models.model import Model
from bayescal.routine.adjusted import Adjusted, same_instrument, scans_of, used_rows


def fitted(model: Model | PathLike) -> Model:
    """A fitted model, given itself or the name of its file."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not isinstance(model, Model):
        raise ValueError(
            f"Expected a fitted bayescal model or its file first, but got a {type(model).__name__}."
        )
    model.require_fitted()
    return model


def with_samples(model: Model | PathLike, done: str) -> Model:
    """A fitted model that still has its calibration samples, and so can be ``done``."""
    model = fitted(model)
    if not model.holds_samples:
        raise ValueError(
            f"An exported model holds no calibration samples, so it cannot be {done}. Use the "
            "model file that it was exported from, and then export the result."
        )
    return model


def model_record(model: Model) -> dict[str, Any]:
    """Attributes that say which model a result is about, such as "Corrected PLSR"."""
    names, origin = [type(model).__name__], model.origin_
    while isinstance(model, Adjusted):
        model = model.base
        names.append(type(model).__name__)
    record = {
        "model": " ".join(names),
        "data_digest": model.samples_.digest() if model.holds_samples else None,
        "model_fingerprint": origin.fingerprint,
        "model_created": origin.created,
        "model_parent": origin.parent,
        "bayescal_version": __version__,
    }
    return {name: value for name, value in record.items() if value is not None}


def known_scans(model: Model) -> Floats:
    """Every spectrum that ``model`` holds of a sample with a reference, on its axis."""
    layers = same_instrument(model)
    return np.vstack(
        [m.known_scans if isinstance(m, Adjusted) else scans_of(m.samples_) for m in layers]
    )


def require_probability(name: str, value: float, example: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} is {value}. Give a probability between 0 and 1, like {example}.")


def independent_samples(
    model: Model,
    X: Any,
    y: Any,
    replicates: Any,
    least: int,
    purpose: str,
    censored: bool = False,
    spared: Callable[[ValidationSet], np.ndarray] | None = None,
) -> ValidationSet:
    """The rows that have a reference and are not :func:`used_rows`: ``least`` samples or more.

    ``spared`` says which rows may stay although they were used.
    """
    model.spectra_of(X)
    checks = collect_validation(X, y, replicates, model.predictor_.covariates, censored)
    seen, advice = used_rows(model, checks), "Add more."
    if spared and seen.any():
        seen &= ~spared(checks)
    if seen.any():
        names = listing(checks.ids[seen])
        also = " or its correction or adaptation" if len(same_instrument(model)) > 1 else ""
        note = f"Left out {seen.sum()} row(s) that were in the calibration{also}: {names}."
        checks = replace(checks.subset(~seen), notes=(note, *checks.notes))
        advice = f"{note} Give samples that the model has not seen."
    if checks.n_samples < least:
        raise ValueError(
            f"Too few samples: {checks.n_samples} new sample(s) with a reference. "
            f"{purpose} needs at least {least}. {advice}"
        )
    return checks
