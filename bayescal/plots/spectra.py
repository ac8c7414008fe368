"""Spectra, and the references that go with them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.stats import gaussian_kde

from bayescal.core.censoring import parse_censored
from bayescal.core.results import heading
from bayescal.core.spectra import axis_of, per_row, row_labels
from bayescal.plots import style

_MAX_LEVELS = len(style.COLORS)


def plot_spectra(
    spectra: Any, color: Any = None, *, max_spectra: int = 300, ax: Axes | None = None
) -> Axes:
    """Draw spectra against wavelength.

    Parameters
    ----------
    spectra : Dataset, DataArray, DataFrame or array
    color : str or array-like, optional
        A column, or one value for each spectrum. A few levels get a legend and numbers a scale.
    max_spectra : int
        Of a larger set, this many are drawn, evenly spaced through it.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> ax = bc.plots.plot_spectra(bc.datasets.load_tecator(), color="fat")
    """
    if isinstance(spectra, xr.Dataset):
        spectra = spectra["spectra"]
    if isinstance(spectra, xr.DataArray):
        spectra = spectra.transpose(..., "wavelength", missing_dims="ignore")
    values, axis = np.atleast_2d(spectra), axis_of(spectra)
    rows = np.linspace(0, len(values) - 1, min(len(values), max_spectra)).round().astype(int)
    order = np.argsort(axis.positions)
    points = np.stack(np.broadcast_arrays(axis.positions[order], values[rows][:, order]), axis=-1)
    lines = LineCollection(
        list(points),
        linewidths=0.6 if len(rows) > 10 else 1.2,
        alpha=float(np.clip(6 / np.sqrt(len(rows)), 0.35, 1)),
        rasterized=points.size > 20 * style.MANY,
    )
    ax = style.axes(ax)
    ax.add_collection(lines)
    ax.margins(x=0)
    ax.autoscale_view()
    if color is None:
        lines.set_color(style.color(0))
    else:
        labels = row_labels(spectra, len(values))
        marks = per_row(color, labels, "color")[rows]
        source = spectra[color] if isinstance(color, str) else color
        name = heading(source) if isinstance(source, xr.DataArray) else getattr(color, "name", "")
        _color_lines(ax, lines, marks, str(name or ""))
    x = "Channel" if axis.values is None else style.axis_label(xr.DataArray(axis.coordinate()))
    title = f"{len(rows)} of {len(values)} spectra" if len(rows) < len(values) else None
    style.label(ax, x, (axis.quantity or "signal").capitalize(), title)
    return ax


def _color_lines(ax: Axes, lines: LineCollection, marks: np.ndarray, name: str) -> None:
    if marks.dtype == object and (parsed := parse_censored(marks))[1].any():
        marks = parsed[0]  # a limit takes the colour of its number
    codes, levels = pd.factorize(marks, sort=True)
    if marks.dtype.kind in "iuf" and len(levels) > _MAX_LEVELS:
        lines.set_array(marks)
        lines.set_cmap(lines.get_cmap().with_extremes(bad="0.75"))
        ax.figure.colorbar(lines, ax=ax, label=style.wrapped(name), alpha=1)
        return
    lines.set_color([style.color(code) if code >= 0 else "0.75" for code in codes])
    if len(levels) <= _MAX_LEVELS:
        for code, level in enumerate(levels):
            text = f"{level:g}" if isinstance(level, float) else str(level)
            ax.plot([], [], color=style.color(code), label=text)
        style.legend(ax, name)


def plot_references(references: Mapping[str, Any] | Any, *, ax: Axes | None = None) -> Axes:
    """Draw the distribution of the references in each set (Cui and Fearn's figure 1).

    Parameters
    ----------
    references : mapping of str to array-like, or array-like
        Such as ``{"Calibration": cal.protein, "Validation": val.protein}``.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> ax = bc.plots.plot_references(bc.datasets.load_tecator().fat)
    """
    sets = references if isinstance(references, Mapping) else {"All": references}
    parsed = {name: parse_censored(np.ravel(values)) for name, values in sets.items()}
    known = {name: pd.Series(v[sides == 0]).dropna() for name, (v, sides) in parsed.items()}
    if empty := [str(name) for name, values in known.items() if values.empty]:
        raise ValueError(f"No reference of {', '.join(empty)} is a number. Check the column.")
    edges = np.histogram_bin_edges(np.concatenate(list(known.values())), "rice")
    grid = np.linspace(edges[0], edges[-1], 200)
    ax = style.axes(ax)
    for number, (name, values) in enumerate(known.items()):
        shade = style.color(number)
        density = np.histogram(values, edges, density=True)[0]
        limits = np.count_nonzero(parsed[name][1])
        text = f"{name} ({len(values)}" + (f"; {limits} limits not shown)" if limits else ")")
        ax.stairs(density, edges, fill=True, color=shade, alpha=0.3, label=text)
        if values.nunique() > 1:
            ax.plot(grid, gaussian_kde(values)(grid), color=shade)
    first = next(iter(sets.values()))
    name = heading(first) if isinstance(first, xr.DataArray) else ""
    style.label(ax, name or "Reference", "Density")
    style.legend(ax)
    return ax
