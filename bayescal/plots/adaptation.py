"""A plot of what a correction or an adaptation did to its check samples."""

from typing import Any

from matplotlib.axes import Axes

from bayescal.core.results import with_units
from bayescal.core.spectra import SAMPLE
from bayescal.evaluation.metrics import rmsep
from bayescal.plots import style
from bayescal.plots.predictions import point_style


def plot_adaptation(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the check samples' errors before and after :func:`bayescal.adapt` or ``correct``.

    ``model`` is the new model or its ``idata_``. Each error after is found without that sample.
    Samples that were set aside are named in the title, and not drawn.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> ax = bc.plots.plot_adaptation(bc.adapt(model, 1.05 * X[40:50], "nitrogen"))
    """
    tree = getattr(model, "idata_", model)
    if "checks" not in getattr(tree, "children", ()):
        raise ValueError("Give the result of bc.adapt or bc.correct, made with references.")
    checks = tree["checks"].to_dataset()
    aside = checks[SAMPLE].values[checks.set_aside.values]
    checks = checks.isel({SAMPLE: ~checks.set_aside.values})
    ax = style.axes(ax)
    ax.axhline(0, **style.GUIDE)
    ax.vlines(checks.reference, checks.before, checks.after, color="0.85", linewidth=1, zorder=1)
    for number, name in ((1, "before"), (0, "after")):
        errors = checks[name].values
        label = f"{name.capitalize()}: RMS {rmsep(errors):.3g}"
        ax.plot(checks.reference, errors, label=label, **point_style(len(errors), number))
    units = checks.reference.attrs.get("units")
    style.label(
        ax,
        with_units(f"Reference {tree.attrs['target']}", units),
        with_units("Predicted − reference", units),
        f"Set aside: {', '.join(map(str, aside))}" if len(aside) else None,
    )
    style.legend(ax, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    return ax
