"""The figures of a validation as tables: of all the samples, of parts, and by a column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.distribution import Mixture
from bayescal.core.repeats import combine
from bayescal.core.results import common_format
from bayescal.core.spectra import SAMPLE, Floats, Ints
from bayescal.evaluation.censored import Unseen, fill_censored, scan_weights
from bayescal.routine.agreement import Agreement

#: Each column's heading, and its format. None is in the references' units, like the RMSEP.
_COLUMNS = {
    "n_samples": ("Samples", "d"),
    "rmsep": ("RMSEP", None),
    "bias": ("Bias", None),
    "sep": ("SEP", None),
    "slope": ("Slope", "z.3f"),
    "intercept": ("Intercept", None),
    "r2": ("R²", "z.3f"),
    "rpd": ("RPD", "z.2f"),
    "coverage": ("Coverage", ".1%"),
    "log_score": ("Log score", "z.2f"),
    "repeatability": ("Repeatability", None),
}


def scored(
    predictions: xr.Dataset,
    distribution: Mixture,
    references: Floats,
    censoring: np.ndarray | None,
    sample: Ints,
) -> xr.Dataset:
    """Predictions with their references. The error from a limit is the least that it allows."""
    side = np.zeros(len(references), dtype=np.int8) if censoring is None else censoring
    error, units = predictions.estimate.values - references, predictions.estimate.attrs
    above = (predictions.lower.values <= references) | (side > 0)
    below = (references <= predictions.upper.values) | (side < 0)
    return predictions.assign(
        reference=(SAMPLE, references, units),
        censoring=(SAMPLE, side),
        error=(SAMPLE, np.where(side * error > 0, 0.0, error), units),
        inside=(SAMPLE, above & below),
        log_score=(SAMPLE, distribution.log_density(references, side)),
        sample_number=(SAMPLE, sample),
    )


def completed(rows: xr.Dataset, sample: Ints) -> tuple[Floats, Unseen | None]:
    """:func:`~bayescal.evaluation.censored.fill_censored` for :func:`scored` rows."""
    estimate, sd, limits, sides = (
        rows[n].values for n in ("estimate", "sd", "reference", "censoring")
    )
    return fill_censored(estimate, sd, limits, sides, sample)


def agreement_of(rows: xr.Dataset, sample: Ints) -> Agreement:
    references, unseen = completed(rows, sample)
    return Agreement.of(rows.estimate.values, references, sample, unseen)


def share(values: Any, sample: Ints) -> float:
    """A mean in which each sample counts once. Rounded, since weights do not add up exactly."""
    return round(float(scan_weights(sample) @ np.asarray(values)), 9) / (int(sample.max()) + 1)


def figures_of(rows: xr.Dataset) -> dict[str, float]:
    """One row of a table, from :func:`scored` rows. What too few samples cannot show is NaN."""
    sample = combine(rows["sample_number"].values)
    n, n_exact = len(np.unique(sample)), len(np.unique(sample[rows.censoring.values == 0]))
    figures = dict.fromkeys(_COLUMNS, np.nan) | {"n_samples": n}
    if n:
        figures |= {
            "coverage": share(rows.inside, sample),
            "log_score": share(rows.log_score, sample),
        }
    if n_exact >= min(max(n, 1), 3):
        found = agreement_of(rows, sample)
        fewest = {"rmsep": 1, "bias": 1, "sep": 2, "slope": 3, "intercept": 3, "r2": 3, "rpd": 3}
        names = [name for name, least in fewest.items() if n >= least]
        figures |= {name: getattr(found, name) for name in names}
    if (repeats := len(sample) - n) > 0:
        estimates = pd.Series(rows.estimate.values)
        scatter = estimates - estimates.groupby(sample).transform("mean")
        figures["repeatability"] = float(np.sqrt(np.sum(scatter**2) / repeats))
    return figures


def figure_table(
    parts: Mapping[str, Mapping[str, float]],
    dim: str,
    heading: str,
    caption: str,
    units: str | None,
) -> xr.Dataset:
    """A row for each part. Repeatability is there only if some sample was scanned again."""
    frame = pd.DataFrame(list(parts.values()))
    like_rmsep = {"format": common_format(frame.rmsep.to_numpy())} | (
        {"units": units} if units else {}
    )
    columns = {
        name: (
            dim,
            frame[name].to_numpy(),
            {"long_name": title} | ({"format": form} if form else like_rmsep),
        )
        for name, (title, form) in _COLUMNS.items()
        if name != "repeatability" or frame[name].notna().any()
    }
    labels = (dim, np.array(list(parts), dtype=object), {"long_name": heading})
    return xr.Dataset(columns, {dim: labels}, {"caption": caption})
