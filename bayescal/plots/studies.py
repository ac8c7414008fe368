"""Plots of the studies' results."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayescal.core.results import heading
from bayescal.plots import style


def plot_learning_curve(
    study: xr.DataTree, metric: str = "rmsep", *, ax: Axes | None = None
) -> Axes:
    """Draw a metric against the size of the calibration set (Cui and Fearn's figure 5).

    Lines are means over the splits, and bands run from the lowest split to the highest.

    Parameters
    ----------
    study : xarray.DataTree
        From :func:`bayescal.learning_curve`.
    metric : str
        A variable of ``study.metrics``, such as "rmsep", "coverage" or "crps".
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> curve = bc.learning_curve({"PLSR": bc.PLSR()}, X, "nitrogen", sizes=[20, 40], n_splits=2)
    >>> ax = bc.plots.plot_learning_curve(curve)
    """
    values = _metric(study, metric, {"split", "size", "model"}, "learning_curve")
    ax = style.axes(ax)
    for number, name in enumerate(values.model.values):
        own = values.sel(model=name).transpose("split", "size").values
        sizes, look = values["size"].values, style.series(number)
        ax.fill_between(sizes, own.min(0), own.max(0), color=look["color"], alpha=0.12, linewidth=0)
        ax.plot(sizes, own.mean(0), markersize=4.5, label=str(name), **look)
    style.label(ax, "Calibration samples", heading(values))
    style.legend(ax)
    return ax


def plot_splits(study: xr.DataTree, metric: str = "rmsep", *, ax: Axes | None = None) -> Axes:
    """Draw each model's metric in each split. A line joins the models of one split.

    Parameters
    ----------
    study : xarray.DataTree
        From :func:`bayescal.repeated_splits` or :func:`bayescal.inference_study`.
    metric : str
        A variable of ``study.metrics``, such as "rmsep", "coverage" or "crps".
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> study = bc.repeated_splits({"PLSR": bc.PLSR()}, X, "nitrogen", n_splits=2)
    >>> ax = bc.plots.plot_splits(study)
    """
    values = _metric(study, metric, {"split", "model"}, "repeated_splits")
    table = values.transpose("model", "split").values
    ax = style.axes(ax)
    ax.plot(table, color="0.75", linewidth=0.8)
    for number, own in enumerate(table):
        ax.plot(np.full(len(own), number), own, linestyle="none", **style.series(number))
    places, means = np.arange(len(table)), table.mean(axis=1)
    ax.hlines(means, places - 0.12, places + 0.12, color="k", zorder=3)
    for place, mean in enumerate(means):
        ax.annotate(f" mean\n {mean:.3g}", (place + 0.12, mean), va="center", fontsize="small")
    ax.set_xlim(-0.4, len(table) - 0.45)
    ax.set_xticks(places, [style.wrapped(name, 16) for name in values.model.values])
    style.label(ax, "", heading(values))
    return ax


def _metric(study: xr.DataTree, metric: str, dims: set[str], maker: str) -> xr.DataArray:
    if "metrics" not in getattr(study, "children", ()) or set(study["metrics"].dims) != dims:
        raise ValueError(f"This plot draws the result of bc.{maker}. Pass that.")
    metrics = study["metrics"].to_dataset()
    if metric not in metrics.data_vars:
        raise ValueError(
            f"metric={metric!r} is unknown. Choose from {', '.join(map(str, metrics))}."
        )
    return metrics[metric]
