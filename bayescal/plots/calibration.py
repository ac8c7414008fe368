"""Plots of a calibration's own samples, from :func:`bayescal.routine.diagnostics.diagnose`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from bayescal.core.results import with_units
from bayescal.core.spectra import SAMPLE, Floats
from bayescal.plots import style
from bayescal.plots.predictions import agreement_axes, point_style


def plot_out_of_fold(samples: xr.Dataset, *, ax: Axes) -> None:
    """Each sample's prediction when it was left out, against its reference."""
    x, y = samples.reference.values, samples.estimate.values
    units = samples.estimate.attrs.get("units")
    agreement_axes(style.axes(ax), np.concatenate([x, y]), samples.attrs["target"], units)
    _points(ax, samples, x, y, samples.suspect.values)


def plot_out_of_fold_errors(samples: xr.Dataset, *, ax: Axes) -> None:
    style.axes(ax).axhline(0, **style.GUIDE)
    units = samples.estimate.attrs.get("units")
    predicted = with_units(f"Predicted {samples.attrs['target']}", units)
    style.label(ax, predicted, with_units("Predicted − reference", units))
    _points(ax, samples, samples.estimate.values, samples.error.values, samples.suspect.values)


def plot_scores(samples: xr.Dataset, *, ax: Axes) -> None:
    """The first two principal components, coloured by reference."""
    marks = point_style(samples.sizes[SAMPLE])
    low, high = np.quantile(samples.reference, [0.01, 0.99])
    points = style.axes(ax).scatter(
        samples.first_score,
        samples.second_score,
        (1.2 * marks["markersize"]) ** 2,
        samples.reference,
        vmin=low,
        vmax=high,
        linewidths=0,
        rasterized=marks["rasterized"],
    )
    name = with_units(samples.attrs["target"], samples.reference.attrs.get("units"))
    ax.figure.colorbar(points, ax=ax, label=style.wrapped(name))
    style.label(ax, "First component (standard deviations)", "Second component")


def plot_distances(samples: xr.Dataset, *, ax: Axes) -> None:
    """Q against GH, with the limits at which a new spectrum is flagged."""
    gh, q = (np.maximum(samples[name].values, 1e-3) for name in ("gh", "q"))
    limits = samples.attrs["gh_limit"], samples.attrs["q_limit"]
    _gh_axis(ax, limits[0])
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.axhline(limits[1], linestyle="--", **style.GUIDE)
    style.label(ax, ax.get_xlabel(), "Spectral residual, Q")
    _points(ax, samples, gh, q, (gh > limits[0]) | (q > limits[1]))


def plot_influence(samples: xr.Dataset, *, ax: Axes) -> None:
    """Standardised error against GH. A sample that is far out in both pulls the fit most."""
    _gh_axis(ax, samples.attrs["gh_limit"])
    ax.axhline(0, **style.GUIDE)
    style.label(ax, ax.get_xlabel(), "Error (standard deviations)")
    gh = np.maximum(samples.gh.values, 1e-3)
    named = samples.suspect.values | (gh > samples.attrs["gh_limit"])
    _points(ax, samples, gh, samples.z.values, named)


def _gh_axis(ax: Axes, limit: float) -> None:
    style.axes(ax).set(xscale="log", xlabel="Distance from the centre, GH")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.axvline(limit, linestyle="--", **style.GUIDE)


def _points(ax: Axes, samples: xr.Dataset, x: Floats, y: Floats, named: np.ndarray) -> None:
    aside, limits = samples.set_aside.values, ~samples.exact.values
    suspect = samples.suspect.values & ~aside
    kinds = {
        "": ~(aside | suspect | limits),
        "Suspect reference": suspect,
        "Only a limit": limits & ~(aside | suspect),
        "Set aside": aside,
    }
    for number, (label, rows) in enumerate(kinds.items()):
        if (rows := rows & np.isfinite(y)).any():
            ax.plot(x[rows], y[rows], label=label, **point_style(len(x), number))
    style.name_points(ax, x[named], y[named], samples[SAMPLE].values[named])
    if not kinds[""].all():
        style.legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
