"""Match the scans of two instruments, sample by sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescal.core.alignment import require_same_kind
from bayescal.core.covariates import split_covariates
from bayescal.core.repeats import blank, combine
from bayescal.core.spectra import SAMPLE, Axis, Floats, as_matrix, listing, row_labels
from bayescal.models.model import Model
from bayescal.routine.transferring.model import Pairs

MIN_TRANSFER_SAMPLES = 5


def pair_scans(model: Model, primary: Any, secondary: Any) -> Pairs:
    """Pair by id. Replicate scans on the first instrument are averaged; the second's are kept."""
    first, wanted = model.spectra_of(primary), model.predictor_.covariates
    secondary, covariates = split_covariates(secondary, wanted)
    second, axis = as_matrix(secondary)
    axis = _comparable_axis(axis, model.samples_.axis)
    first_ids = _typed_ids(primary, first, "first")
    second_ids = _typed_ids(secondary, second, "second")
    if first_ids is None or second_ids is None:
        if len(first) != len(second):
            raise ValueError(
                f"There are {len(first)} spectra from the first instrument and {len(second)} from "
                "the second, and no ids to pair them by. Give the same samples in the same order."
            )
        first_ids = second_ids = np.arange(len(first))
    _require_same(first_ids, second_ids)
    means = pd.DataFrame(first).groupby(first_ids).mean()
    if len(means) < MIN_TRANSFER_SAMPLES:
        raise ValueError(
            f"Too few transfer samples: {len(means)}. A transfer needs at least "
            f"{MIN_TRANSFER_SAMPLES} scanned on both instruments, and does well with 20."
        )
    if not (np.ptp(first, axis=0).any() and np.ptp(second, axis=0).any()):
        raise ValueError(
            "One instrument's transfer spectra are all the same. Scan samples that differ."
        )
    ids = row_labels(secondary, len(second))[SAMPLE].values
    paired = np.array(means.loc[second_ids], order="C")
    return Pairs(paired, second.copy(), axis, ids, combine(second_ids), covariates)


def _typed_ids(X: Any, spectra: Floats, which: str) -> np.ndarray | None:
    """The ids as text, or None if the rows have no labels."""
    labels = row_labels(X, len(spectra))
    ids = labels["id" if "id" in labels.coords else SAMPLE].values
    if "id" not in labels.coords and labels.attrs["positional"]:
        return None
    if (empty := blank(ids)).any():
        raise ValueError(
            f"Spectrum {np.argmax(empty) + 1} of the {which} instrument has no id, so it cannot be "
            "paired. Give it one, or leave it out."
        )
    # One file may hold as the number 7 what the other holds as text.
    return np.array([str(label).strip().removesuffix(".0") for label in ids])


def _require_same(first: np.ndarray, second: np.ndarray) -> None:
    alone = {"first": np.setdiff1d(first, second), "second": np.setdiff1d(second, first)}
    found = [
        f"{len(ids)} only on the {which} instrument ({listing(ids)})"
        for which, ids in alone.items()
        if len(ids)
    ]
    if found:
        raise ValueError(
            f"The transfer ids do not pair up: {' and '.join(found)}. "
            "Give each sample the same id on both, and leave out those scanned on only one."
        )


def _comparable_axis(axis: Axis, own: Axis) -> Axis:
    """The second instrument's axis, if it is one that can be mapped onto the model's."""
    require_same_kind(axis, own, "the second instrument's spectra")
    if axis.values is None or own.values is None:
        if axis.size != own.size:
            raise ValueError(
                f"The second instrument has {axis.size} channels and the model {own.size}. They "
                "can be matched only when both sets of spectra carry their wavelengths."
            )
        return replace(axis, values=own.values)
    if len(np.unique(axis.values)) < axis.size:
        raise ValueError("The second instrument's axis repeats wavelengths. Keep one of each.")
    low, high = axis.values.min(), axis.values.max()
    if np.mean((own.values >= low) & (own.values <= high)) < 0.5:
        raise ValueError(
            f"The second instrument covers {low:g} to {high:g}, less than half of the model's "
            f"{own.values.min():g} to {own.values.max():g}. Check the axis unit, or calibrate on "
            "the range that both instruments cover."
        )
    return axis
