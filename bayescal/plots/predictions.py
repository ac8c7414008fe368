"""Predictions with their intervals."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayescal.core.results import with_units
from bayescal.core.spectra import SAMPLE, Floats, per_row
from bayescal.evaluation import metrics
from bayescal.plots import style


def plot_predictions(
    predictions: xr.Dataset, reference: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw predictions with their intervals, against the references if there are any.

    Parameters
    ----------
    predictions : xarray.Dataset
        From ``model.predictive(X)``. Spectra outside the model's domain are marked.
    reference : str or array-like, optional
        A column, or the laboratory values. Without them, samples are ranked by their estimate.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_predictions(model.predictive(X[40:]), "nitrogen")
    """
    estimate, lower, upper = (predictions[name].values for name in ("estimate", "lower", "upper"))
    target, units = predictions.attrs.get("target", "y"), predictions.estimate.attrs.get("units")
    outside = np.asarray(predictions.get("out_of_domain", np.zeros(len(estimate))), dtype=bool)
    ax = style.axes(ax, style.WIDE if reference is None else style.SQUARE)
    if reference is None:
        x = np.argsort(np.argsort(estimate)) + 1.0
        style.label(ax, "Sample, ranked by estimate", with_units(f"Predicted {target}", units))
        summary = None
    else:
        x = per_row(reference, predictions[SAMPLE].coords.to_dataset(), "reference").astype(float)
        known = np.isfinite(x + estimate)
        if not known.any():
            raise ValueError("No sample has a reference. Leave reference out to rank them.")
        agreement_axes(ax, np.concatenate([x[known], lower[known], upper[known]]), target, units)
        error = metrics.rmsep((estimate - x)[known])
        inside = metrics.coverage(lower[known], upper[known], x[known])
        summary = f"RMSEP {error:.3g}, {inside:.0%} inside their intervals"
    level = f"{100 * predictions.attrs.get('ci_prob', 0.95):g}% interval"
    kinds = (
        (~outside, 0, f"Estimate and {level}"),
        (outside, 1, "Outside the model's domain"),
    )
    for rows, number, name in kinds:
        if rows.any():
            marks = point_style(len(x), number)
            ax.vlines(
                x[rows],
                lower[rows],
                upper[rows],
                color=marks["color"],
                alpha=0.45 * marks["alpha"],
                linewidth=0.9,
                rasterized=marks["rasterized"],
            )
            ax.plot(x[rows], estimate[rows], label=name, **marks)
    style.legend(ax, summary, loc="upper left", alignment="left")
    return ax


def point_style(n_points: int, number: int = 0) -> dict[str, Any]:
    """Marks that shrink and fade as they crowd."""
    crowding = float(np.clip(np.log10(n_points) - 1.5, 0, 2))
    return style.series(number) | {
        "linestyle": "none",
        "markersize": 4.5 - 1.3 * crowding,
        "markeredgewidth": 0,
        "alpha": 0.9 - 0.25 * crowding,
        "rasterized": n_points > style.MANY,
    }


def agreement_axes(ax: Axes, values: Floats, target: str, units: str | None) -> None:
    """Equal scales that span ``values``, for predicted against reference, and the line y = x."""
    low, high = np.min(values), np.max(values)
    margin = 0.04 * ((high - low) or abs(high) or 1.0)
    limits = (low - margin, high + margin)
    ax.plot(limits, limits, **style.GUIDE)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    style.label(ax, *(with_units(f"{kind} {target}", units) for kind in ("Reference", "Predicted")))
