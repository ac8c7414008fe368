"""What an AutoGPR's predictions rest on."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayescal.core.spectra import SAMPLE, WAVELENGTH
from bayescal.plots import style

_NAMED = 5


def plot_relevance(idata: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Each band's share of the prediction, by pretreatment, under the mean spectrum.

    Parameters
    ----------
    idata : xarray.DataTree
        The ``idata_`` of a fitted AutoGPR.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> model = bc.AutoGPR().fit(bc.datasets.simulate(30, 20).spectra, "nitrogen")
    >>> ax = bc.plots.plot_relevance(model.idata_)
    """
    if not isinstance(idata, xr.DataTree) or "relevance" not in idata.children:
        raise ValueError(
            f"This {type(idata).__name__} has no relevance group. "
            "Give the idata_ of a fitted AutoGPR."
        )
    table, ax = idata["relevance"].to_dataset(), style.axes(ax, (7.6, 3.8))
    share = table["share"].sortby(-table["share"].sum(WAVELENGTH))
    named = min(_NAMED, int((share.sum(WAVELENGTH) >= 0.005).sum()))
    layers = {str(row.pretreatment.item()): row.values for row in share[:named]}
    if len(share) > named:
        layers["others"] = share[named:].sum("pretreatment").values
    middle, spans = table[WAVELENGTH].values, (table.band_stop - table.band_start).values
    width = np.maximum(spans, 0.6 * np.diff(middle).min() if len(middle) > 1 else 1.0)
    top = np.zeros(len(middle))
    for number, (name, values) in enumerate(layers.items()):
        color = style.color(number) if number < named else "0.7"
        ax.bar(middle, values, width, top, color=color, label=f"{name} ({values.sum():.0%})")
        top = top + values

    spectrum = idata["constant_data"]["spectra"].mean(SAMPLE).sortby(WAVELENGTH)
    shape = (spectrum.values - spectrum.values.min()) / (np.ptp(spectrum.values) or 1.0)
    height = top.max() * (1.03 + 0.35 * shape)
    ax.plot(spectrum[WAVELENGTH], height, label="mean spectrum, not to scale", **style.GUIDE)
    ax.set_ylim(0, 1.42 * top.max())
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    along = style.axis_label(table[WAVELENGTH]) if table.attrs["axis"] == WAVELENGTH else "Channel"
    title = f"What carries the prediction of {idata.attrs['target']}"
    style.label(ax, along, "Share of the prediction", title)
    style.legend(ax, loc="upper left", bbox_to_anchor=(1.0, 1.0))
    return ax
