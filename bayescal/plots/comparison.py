"""Plots of a comparison's result."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter
from numpy.polynomial import polynomial

from bayescal.core.results import with_units
from bayescal.evaluation.verdict import amount, percent
from bayescal.plots import style
from bayescal.plots.predictions import agreement_axes, point_style


def plot_fit(
    comparison: xr.DataTree,
    model: str | None = None,
    *,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw predicted against reference, with its line and parabola (Cui and Fearn's figure 3).

    Parameters
    ----------
    comparison : xarray.DataTree
        From :func:`bayescal.compare`.
    model : str, optional
        By default the first.
    limits : (float, float), optional
        Show only this range of references, as the paper's figure 4 does for the low end.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> result = bc.compare({"PLSR": model}, X[40:], "nitrogen")
    >>> ax = bc.plots.plot_fit(result, "PLSR")
    """
    number, name, points = _one_model(comparison, model)
    reference, estimate = points.reference.values, points.estimate.values
    low, high = (reference.min(), reference.max()) if limits is None else limits
    shown = (low <= reference) & (reference <= high)
    if not shown.any():
        raise ValueError(
            f"No reference is between {low:g} and {high:g}. They run from {reference.min():g} to "
            f"{reference.max():g}."
        )
    ax = style.axes(ax, style.SQUARE)
    every_model = comparison["pointwise"].estimate.values[:, shown]
    span = np.concatenate([reference[shown], every_model.ravel()])
    units = points.reference.attrs.get("units")
    agreement_axes(ax, span, comparison.attrs["target"], units)
    _draw_points(ax, points.isel(sample_id=shown), estimate[shown], number)
    trend = comparison["trends"].to_dataset().sel(model=name)
    x = np.linspace(max(low, reference.min()), min(high, reference.max()), 100)
    line = trend.intercept.item() + trend.slope.item() * x
    parabola = polynomial.polyval(x, [trend[f"quadratic_{power}"].item() for power in range(3)])
    ax.plot(x, line, "--", color="k", linewidth=1.1, label=f"Line, slope {trend.slope.item():.2f}")
    ax.plot(x, parabola, color="#B2182B", linewidth=1.3, label="Parabola")
    # As in the tables, a sample counts once however often it was scanned.
    counted = shown & (_sides(points) == 0)
    squares = pd.Series((estimate - reference)[counted] ** 2)
    rmsep = np.sqrt(squares.groupby(points.replicate_of.values[counted]).mean().mean())
    if shown.all():
        rmsep = comparison["metrics"].rmsep.values[number]
    style.headline(ax, f"{name}: RMSEP {amount(rmsep, units)}")
    style.legend(ax, loc="upper left" if limits is None else "lower right")
    return ax


def plot_residuals(
    comparison: xr.DataTree, model: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one model's errors against the references, with their mean along the range.

    Parameters
    ----------
    comparison : xarray.DataTree
        From :func:`bayescal.compare`.
    model : str, optional
        By default the first.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> result = bc.compare({"PLSR": model}, X[40:], "nitrogen")
    >>> ax = bc.plots.plot_residuals(result, "PLSR")
    """
    number, name, points = _one_model(comparison, model)
    reference = points.reference.values
    errors = points.estimate.values - reference
    ax = style.axes(ax)
    ax.axhline(0, **style.GUIDE)
    _draw_points(ax, points, errors, number)
    exact = np.flatnonzero(_sides(points) == 0)
    order = exact[np.argsort(reference[exact])]
    bins = np.array_split(order, int(np.clip(len(order) // 10, 1, 10)))
    means = [[values[rows].mean() for rows in bins] for values in (reference, errors)]
    ax.plot(*means, color="k", marker=".", linewidth=1.1, label="Local mean")
    # Every model of a comparison gets the same scale.
    every_model = comparison["pointwise"].estimate.values - reference
    ax.update_datalim([(reference[0], every_model.min()), (reference[0], every_model.max())])
    units = points.reference.attrs.get("units")
    x = with_units(f"Reference {comparison.attrs['target']}", units)
    style.label(ax, x, with_units("Predicted − reference", units), name)
    style.legend(ax)
    return ax


def plot_ratios(comparison: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw each pair's RMSEP ratio with its interval. One that spans 1 shows no clear difference.

    Parameters
    ----------
    comparison : xarray.DataTree
        From :func:`bayescal.compare`, with at least two models.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> models = {"PLSR": bc.PLSR().fit(X, "nitrogen"), "PCR": bc.PCR().fit(X, "nitrogen")}
    >>> ax = bc.plots.plot_ratios(bc.compare(models))
    """
    pointwise_of(comparison)
    if "pairs" not in comparison.children:
        raise ValueError("This comparison has one model, so it has no ratios. Compare two or more.")
    pairs = comparison["pairs"].to_dataset()
    ratio, lower, upper = (pairs[f"rmsep_ratio{end}"].values for end in ("", "_lower", "_upper"))
    known = np.concatenate([ratio, lower, upper, [0.9, 1.1]])
    known = known[np.isfinite(known) & (known > 0)]
    edges = known.min() / 1.08, known.max() * 1.08
    ax = style.axes(ax, (style.WIDE[0], 1.2 + 0.4 * len(ratio)))
    ax.axvline(1, **style.GUIDE)
    rows, clear = np.arange(len(ratio)), pairs.better.values != "unclear"
    shades = [style.color(0) if is_clear else "0.55" for is_clear in clear]
    ax.hlines(rows, np.clip(lower, *edges), np.clip(upper, *edges), colors=shades, linewidth=2)
    ax.scatter(ratio, rows, c=shades, zorder=3)
    if edges[1] > 5 * edges[0]:
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    ax.set(xlim=edges, ylim=(len(ratio) - 0.5, -0.5))
    ax.set_yticks(rows, [style.wrapped(pair) for pair in pairs.pair.values])
    level = percent(comparison.attrs["ci_prob"])
    style.label(ax, f"RMSEP ratio and {level} interval (below 1 favours the first)", "")
    return ax


def _sides(points: xr.Dataset) -> np.ndarray:
    return points.get("censoring", xr.zeros_like(points.reference)).values


def _draw_points(ax: Axes, points: xr.Dataset, values: np.ndarray, number: int) -> None:
    """Against the references. One that is only a limit points to the side where the truth is."""
    reference, sides = points.reference.values, _sides(points)
    look = point_style(len(values), number)
    ax.plot(reference[sides == 0], values[sides == 0], **look)
    for side, marker, label in ((-1, "<", "Below this limit"), (1, ">", "Above this limit")):
        if (rows := sides == side).any():
            look.update(marker=marker, markerfacecolor="none", markeredgewidth=0.8)
            ax.plot(reference[rows], values[rows], label=label, **look)


def pointwise_of(comparison: xr.DataTree) -> xr.Dataset:
    if "pointwise" not in getattr(comparison, "children", ()):
        raise ValueError("This plot draws the result of bc.compare(models, X, y). Pass that.")
    return comparison["pointwise"].to_dataset()


def _one_model(comparison: xr.DataTree, model: str | None) -> tuple[int, str, xr.Dataset]:
    points = pointwise_of(comparison)
    names = [str(name) for name in points.model.values]
    if model is not None and model not in names:
        raise ValueError(f"The comparison has no model {model!r}. It has {', '.join(names)}.")
    number = 0 if model is None else names.index(model)
    return number, names[number], points.isel(model=number)
