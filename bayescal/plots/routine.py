"""Plots of validations, decisions, monitoring, transfers and selections."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayescal.core.results import with_units
from bayescal.core.spectra import SAMPLE
from bayescal.evaluation.metrics import rmsep
from bayescal.plots import style
from bayescal.plots.predictions import point_style

_BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "ncols": 4}


def plot_validation(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw the errors of :func:`bayescal.validate` against the predictions, naming outliers.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_validation(bc.validate(model, X[40:], "nitrogen"))
    """
    samples, tests = _group(result, "samples", "validate"), _group(result, "tests", "validate")
    x, error = samples.estimate.values, samples.error.values
    bias, sep = tests.value.sel(test=["bias", "SEP"]).values
    reach = sep * float(tests.highest.sel(test="outliers"))
    ax = style.axes(ax)
    ax.axhline(0, **style.GUIDE)
    ax.axhline(bias, color=style.color(0), linewidth=1.2, label="Bias")
    ax.axhline(bias + reach, linestyle="--", label="Outlier limit", **style.GUIDE)
    ax.axhline(bias - reach, linestyle="--", **style.GUIDE)
    _points(ax, x, error, samples.outlier.values, "Outlier")
    named = samples.outlier.values
    style.name_points(ax, x[named], error[named], samples[SAMPLE].values[named])
    style.label(ax, _quantity("Predicted", samples), _error_label(samples))
    style.legend(ax, **_BELOW)
    return ax


def plot_decisions(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw each sample's probability from :func:`bayescal.decide` against its estimate.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_decisions(bc.decide(model, X[40:], upper=3))
    """
    samples = _group(result, "samples", "decide")
    ax = style.axes(ax)
    for name, number in (("accept", 2), ("reject", 1), ("undecided", 0)):
        chosen = samples.isel({SAMPLE: samples.decision.values == name})
        marks = point_style(samples.sizes[SAMPLE], number)
        label = f"{name.capitalize()} ({chosen.sizes[SAMPLE]})"
        ax.plot(chosen.estimate, chosen.probability, label=label, **marks)
    limits = [samples.attrs[side] for side in ("lower", "upper") if side in samples.attrs]
    for number, limit in enumerate(limits):
        ax.axvline(limit, linestyle="--", label=None if number else "Limit", **style.GUIDE)
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    style.label(ax, _quantity("Predicted", samples), "Probability within specification")
    style.legend(ax, **_BELOW)
    return ax


def plot_control_chart(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw the check samples' errors from :func:`bayescal.monitor`, with their limits.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_control_chart(bc.monitor(model, X[40:], "nitrogen"))
    """
    checks = _group(result, "checks", "monitor, given references")
    ax = style.axes(ax)
    x = checks.time.values
    ax.axhline(0, **style.GUIDE)
    for name, line in (("warning", ":"), ("action", "--")):
        for side, label in (("high", f"{name.capitalize()} limit"), ("low", None)):
            ax.step(x, checks[f"{name}_{side}"], line, where="mid", label=label, **style.GUIDE)
    ax.plot(x, checks.error, color=style.color(0), linewidth=0.6, alpha=0.5)
    _points(ax, x, checks.error.values, checks.alarm.values, "Breaks a rule")
    if (cell := checks.get("cell")) is not None and cell.mean() > 0.5:
        # The limits of a cell's first scans are the model's, and would flatten its own.
        shown = np.concatenate(
            [checks.error, *(checks[f"warning_{side}"][cell] for side in ("low", "high"))]
        )
        ax.set_ylim(shown.min() - 0.2 * np.ptp(shown), shown.max() + 0.2 * np.ptp(shown))
    _label_chart(ax, result, _error_label(checks))
    return ax


def plot_spectral_drift(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw how far the moving average of the spectra in :func:`bayescal.monitor` has drifted.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_spectral_drift(bc.monitor(model, X[40:]))
    """
    drift = _group(result, "drift", "monitor")
    ax = style.axes(ax)
    x = drift.time.values
    names = {"score_drift": "Known variation", "residual_drift": "New variation"}
    for number, (name, label) in zip((0, 2), names.items(), strict=True):
        marker = "." if len(x) < 30 else None
        ax.plot(x, drift[name], color=style.color(number), marker=marker, label=label)
    ax.axhline(1, linestyle="--", label="Limit", **style.GUIDE)
    if (flagged := drift.out_of_domain.values).any():
        ax.plot(x[flagged], np.zeros(flagged.sum()), "|", color=style.ALERT, label="Out of domain")
    _label_chart(ax, result, "Drift, relative to its limit")
    return ax


def plot_transfer(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the instruments' disagreement before and after :func:`bayescal.transfer`.

    ``model`` is the transferred model or its ``idata_``. The disagreement after is cross-validated.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_transfer(bc.transfer(model, X[40:], X[40:] + 0.01, method="offset"))
    """
    pairs = _group(getattr(model, "idata_", model), "transfer", "transfer")
    ax = style.axes(ax)
    ax.axhline(0, **style.GUIDE)
    before, after = pairs.error.sel(map="none").values, pairs.blended_error.values
    for number, errors, name in ((1, before, "Before"), (0, after, "After")):
        label = f"{name}: RMS {rmsep(errors):.3g}"
        ax.plot(pairs.predicted, errors, label=label, **point_style(len(errors), number))
    scale, units = pairs.attrs["response"], pairs.predicted.attrs.get("units")
    units = units if scale == "identity" else f"{scale} scale"
    style.label(
        ax,
        with_units(f"Predicted {pairs.predicted.attrs['long_name']}, first instrument", units),
        with_units("Second instrument − first", units),
    )
    style.legend(ax, **_BELOW)
    return ax


def plot_selection(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw the variance left after each pick of :func:`bayescal.select`, to judge when to stop.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_selection(bc.select(model, X[40:], 5))
    """
    picks = _group(result, "picks", "select")
    left = np.concatenate([[1.0], picks.variance_left.values])
    ax = style.axes(ax)
    ax.plot(left, markersize=3, **style.series(0))
    ax.set_ylim(0, 1.04)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    style.label(ax, "Samples measured", "Share that is left to learn")
    return ax


def _group(result: xr.DataTree, name: str, source: str) -> xr.Dataset:
    if name not in getattr(result, "children", ()):
        raise ValueError(f"There is no {name!r} group to draw. Give the result of bc.{source}.")
    return result[name].to_dataset()


def _points(ax: Axes, x: Any, y: Any, marked: Any, marked_label: str) -> None:
    ax.plot(x[~marked], y[~marked], **point_style(len(x), 0))
    if marked.any():
        ax.plot(x[marked], y[marked], label=marked_label, **point_style(len(x), 1))


def _quantity(kind: str, samples: xr.Dataset) -> str:
    return with_units(f"{kind} {samples.attrs['target']}", samples.estimate.attrs.get("units"))


def _error_label(samples: xr.Dataset) -> str:
    return with_units("Predicted − reference", samples.estimate.attrs.get("units"))


def _label_chart(ax: Axes, result: xr.DataTree, y_label: str) -> None:
    x = result["drift"]["time"]
    if x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif x.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax, result.attrs["time"], y_label)
    style.legend(ax, **_BELOW)
