"""Plots of a PLSR or PCR model."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayescal.core.results import with_units
from bayescal.plots import style

# A step this many times the usual one is a gap in the axis, which no line should cross.
_GAP = 5


def plot_factors(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error against the number of factors (Cui and Fearn's figure 2).

    Parameters
    ----------
    model : PLSR or PCR, fitted, or its ``idata_``
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_factors(model)
    """
    factors = _tree(model)["factors"]
    error, chosen = factors["rmsecv"], int(factors.attrs["chosen"])
    ax = style.axes(ax)
    ax.plot(error.n_components, error, markersize=4, **style.series(0))
    ax.plot(
        chosen,
        error.sel(n_components=chosen),
        "o",
        markersize=11,
        markerfacecolor="none",
        markeredgewidth=1.5,
        color=style.ALERT,
        label=f"Chosen: {chosen}",
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax, "Factors", with_units("RMSECV", error.attrs.get("units")))
    style.legend(ax)
    return ax


def plot_coefficients(model: Any, *, vip: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the regression coefficients, which apply to the preprocessed spectra.

    Parameters
    ----------
    model : PLSR or PCR, fitted, or its ``idata_``
    vip : bool
        Draw the variable importance in projection instead.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_coefficients(model)
    """
    tree = _tree(model)
    values = tree["factors"]["vip" if vip else "coefficients"].sortby("wavelength")
    steps = np.diff(values.wavelength)
    gaps = np.flatnonzero(steps > _GAP * np.median(steps if steps.size else 0)) + 1
    ax = style.axes(ax)
    ax.axhline(1 if vip else 0, **style.GUIDE)
    x, y = (np.insert(part.values, gaps, np.nan) for part in (values.wavelength, values))
    ax.plot(x, y, color=style.color(0), linewidth=1.1)
    ax.margins(x=0)
    units = tree["observed_data"]["y"].attrs.get("units")
    name = "VIP" if vip else with_units("Coefficient", units and f"{units} per unit of signal")
    style.label(ax, style.axis_label(values.wavelength), name)
    return ax


def _tree(model: Any) -> xr.DataTree:
    tree = model if isinstance(model, xr.DataTree) else model.idata_
    if "factors" not in tree.children:
        raise ValueError(
            f"A {tree.attrs.get('model', 'result')} has no factors or coefficients. "
            "This plot is for PLSR and PCR."
        )
    return tree
