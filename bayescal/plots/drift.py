"""The drift study: where unlabeled spectra help, where they hurt, and why."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from bayescal.core.results import heading
from bayescal.evaluation.drift import METHODS, regions
from bayescal.plots import style
from bayescal.preprocessing.base import require_choice

_PARTS = ("modelling", "drift", "disturbance", "bias", "sd")


def plot_drift(
    study: xr.DataTree, what: str = "rmsep", *, shade: str = METHODS[1], ax: Axes | None = None
) -> Axes:
    """One figure of each method against the size of the drift.

    Parameters
    ----------
    study : Result
        From :func:`bayescal.drift_study`.
    what : {"rmsep", "ratio", "angle", "modelling", "drift", "disturbance", "bias", "sd"}
        The angle is between the drift and the coefficients. The last five are parts of the error.
    shade : str
        The method whose regions of help and harm are shaded.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> ax = bc.plots.plot_drift(bc.drift_study(drifts=[0, 1], n_repeats=2, random_state=0))
    """
    require_choice("what", what, ("rmsep", "ratio", "angle", *_PARTS))
    require_choice("shade", shade, METHODS[1:])
    values = study.children["parts" if what in _PARTS else "errors"].dataset[what]
    ax = style.axes(ax)
    for number, method in enumerate(METHODS):
        line = values.sel(model=method)
        ax.plot(line["drift_size"], line, label=method, markersize=4, **style.series(number))
    for low, high, helps in regions(study.children["errors"].dataset["ratio"].sel(model=shade)):
        label = f"{shade} {'helps' if helps else 'hurts'}"
        color = style.color(2) if helps else style.ALERT
        ax.axvspan(low, high, color=color, alpha=0.1, linewidth=0, label=label)
    if what in ("rmsep", "ratio"):
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    style.label(ax, "Size of the drift, ‖d‖ (absorbance)", heading(values))
    style.legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax
