"""What each kind of model says about the validation samples."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.pipeline import Pipeline

from bayescal.core.covariates import split_covariates
from bayescal.core.distribution import Mixture
from bayescal.core.spectra import SAMPLE, Floats, per_row
from bayescal.evaluation.validation_set import ValidationSet
from bayescal.models.base import Calibration
from bayescal.models.model import Model

MIN_DRAWS = 50


def covariates_of(models: Iterable[Any]) -> list[str]:
    """The columns that any of these models needs beside the spectra, fitted or not."""
    names: list[str] = []
    for model in models:
        if isinstance(model, Calibration):
            own = model.covariate_names()
            names += [own] if isinstance(own, str) else own
        elif isinstance(model, Model):
            names += model.predictor_.covariates
    return list(dict.fromkeys(names))


def without_others(model: Any, validation: ValidationSet, covariates: list[str]) -> ValidationSet:
    """The set without those ``covariates`` of a DataFrame that are only for other models."""
    own = [*covariates_of([model]), *getattr(model, "feature_names_in_", ())]
    others = [name for name in covariates if name not in own]
    if not others or not isinstance(validation.source, pd.DataFrame):
        return validation
    return replace(validation, source=split_covariates(validation.source, others)[0])


def forecast(
    name: str, model: Any, validation: ValidationSet, groups: np.ndarray | None = None
) -> Mixture | Floats:
    """A distribution, draws of shape (draws, rows), or point predictions of shape (rows,)."""
    if isinstance(model, xr.DataTree | xr.Dataset) or "draw" in getattr(model, "dims", ()):
        return _draws(name, model, validation)
    model, validation = last_step(model, validation)
    if isinstance(model, Model):
        return model.distribution(validation.spectra, groups=groups)
    if hasattr(model, "predict"):
        values = np.asarray(model.predict(validation.spectra), float).reshape(len(validation.rows))
    elif np.ndim(model) == 1:
        values = per_row(model, validation.labels, f"predictions of {name!r}")
        values = values.astype(float)[validation.rows]
    else:
        raise ValueError(
            f"{name!r} is a {type(model).__name__}. Give a fitted model, a tree with a "
            "predictions group, or one predicted value for each spectrum."
        )
    return _finite(name, values, validation)


def last_step(model: Any, validation: ValidationSet) -> tuple[Any, ValidationSet]:
    """Our model at the end of a pipeline, with the spectra that reach it. Others stay as given."""
    if not (isinstance(model, Pipeline) and isinstance(model[-1], Model)):
        return model, validation
    if len(model) == 1:
        return model[-1], validation
    labels = validation.labels.isel({SAMPLE: validation.rows})
    source, rows = model[:-1].transform(validation.spectra), np.arange(len(validation.rows))
    return model[-1], replace(validation, source=source, rows=rows, labels=labels)


def _draws(name: str, source: Any, validation: ValidationSet) -> Floats:
    if isinstance(source, xr.DataTree):
        if source.children and "predictions" not in source.children:
            raise ValueError(
                f"The tree {name!r} has no predictions group, only {', '.join(source.children)}. "
                "Draw the validation samples with pm.sample_posterior_predictive(..., "
                "predictions=True), or give a fitted bayescal model itself, not its idata_."
            )
        source = (source["predictions"] if source.children else source).to_dataset()
    if isinstance(source, xr.Dataset):
        if "y" not in source and len(source) != 1:
            raise ValueError(
                f"The predictions of {name!r} hold {', '.join(map(str, source))}. Give the one "
                "that is a new reference measurement, as tree.predictions[name], or call it y."
            )
        source = source["y"] if "y" in source else next(iter(source.values()))
    rows = [dim for dim in source.dims if dim not in ("chain", "draw")]
    if len(rows) != 1 or source.size < MIN_DRAWS * source.sizes[rows[0]]:
        raise ValueError(
            f"The predictions of {name!r} have sizes {dict(source.sizes)}. Give at least "
            f"{MIN_DRAWS} draws of each sample, on chain, draw and one dimension of samples."
        )
    draws = source.transpose(..., rows[0]).values.reshape(-1, source.sizes[rows[0]])
    position, labels = np.arange(draws.shape[1]), source.indexes.get(rows[0])
    # PyMC numbers a dimension that was given no labels, and those numbers are not ids.
    labelled = labels is not None and not labels.equals(pd.Index(position))
    places = xr.DataArray(position, {SAMPLE: np.asarray(labels)}, SAMPLE) if labelled else position
    order = per_row(places, validation.labels, f"predictions of {name!r}")
    return _finite(name, draws[:, order[validation.rows]].astype(float), validation)


def _finite(name: str, values: Floats, validation: ValidationSet) -> Floats:
    if (bad := ~np.isfinite(np.atleast_2d(values)).all(axis=0)).any():
        raise ValueError(
            f"The prediction of {name!r} for sample {str(validation.ids[bad][0])!r} is not a "
            "finite number. Every model must predict every sample: correct it, or leave it out."
        )
    return values
