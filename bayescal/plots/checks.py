"""Predictive checks: do the references fall where the models' distributions say that they will?"""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import special, stats

from bayescal.core.results import with_units
from bayescal.evaluation import metrics
from bayescal.evaluation.comparison import compare
from bayescal.plots import style
from bayescal.plots.comparison import pointwise_of
from bayescal.preprocessing.base import require_choice

_CHANCE: dict[str, Any] = {"color": "0.88", "linewidth": 0, "label": "Chance (95%)"}
_LEGEND: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 3,
    "columnspacing": 0.8,
    "handlelength": 1.2,
}
#: An error is drawn at this many standard deviations at most.
_FURTHEST = 6.0
_SAMPLES_PER_BIN, _MOST_BINS = 15, 8


def plot_pit(comparison: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Draw how far each model's probability integral transform (PIT) is from uniform.

    Honest predictive distributions stay near zero. A curve that is above zero on the left and
    below on the right means intervals that are too narrow; one all to one side means bias.

    Parameters
    ----------
    comparison : xarray.DataTree
        From :func:`bayescal.compare`.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(60, 30).spectra
    >>> model = bc.PLSR().fit(X[:40], "nitrogen")
    >>> result = bc.compare({"PLSR": model}, X[40:], "nitrogen")
    >>> ax = bc.plots.plot_pit(result)
    """
    points = pointwise_of(comparison)
    _, sample, scans = np.unique(points.replicate_of, return_inverse=True, return_counts=True)
    n = len(scans)
    grid = np.linspace(0, 1, min(n, 200) + 1)
    low, high = np.array(stats.binom.interval(0.95, n, grid)) / n - grid
    ax = style.axes(ax)
    ax.fill_between(grid, low, high, **_CHANCE)
    ax.axhline(0, **style.GUIDE)
    for number, name, own in _with_distributions(points):
        counts = np.histogram(np.clip(own.pit, 0, 1), grid, weights=1 / scans[sample])[0]
        share = np.append(0, np.cumsum(counts)) / n
        ax.plot(grid, share - grid, color=style.color(number), linewidth=1.3, label=name)
    ax.margins(x=0)
    # A step of 2.5% would need a decimal in every label.
    ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * round(share, 9):zg}%".replace("-", "−"))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.label(ax, "Predictive quantile", "Share below it, less the expected")
    style.legend(ax, **_LEGEND)
    return ax


def plot_predictive_check(models: Any, what: str = "tails", *, ax: Axes | None = None) -> Axes:
    """Check several models' predictive distributions against references that they did not see.

    Each error (predicted less reference) is put in standard deviations, as the normal score of the
    reference's place in its own predictive distribution. So heavy tails and response scales are
    judged as the model states them.

    Parameters
    ----------
    models : mapping of str to model, list of models, or xarray.DataTree
        Fitted models, checked by their cross-validation, or a result of :func:`bayescal.compare`.
    what : {"tails", "bias", "spread"}
        "tails" draws the sorted errors against those that the model expects. Ends that bend away
        from the line are heavy tails, and a steeper line means intervals that are too narrow.
        "bias" draws the errors' mean along the range of the estimates, which should stay at 0, and
        "spread" their size, which should stay at 1.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import bayescal as bc
    >>> spectra = bc.datasets.simulate(60, 30).spectra
    >>> models = [model.fit(spectra, "nitrogen") for model in (bc.PLSR(), bc.LSSVM())]
    >>> ax = bc.plots.plot_predictive_check(models, "spread")
    """
    require_choice("what", what, ("tails", "bias", "spread"))
    comparison = models if isinstance(models, xr.DataTree) else compare(models)
    points = pointwise_of(comparison)
    # The bands are for independent errors, so one scan stands for each sample.
    order = np.random.default_rng(0).permutation(points.sizes["sample_id"])
    first = np.unique(points.replicate_of[order], return_index=True)[1]
    points = points.isel(sample_id=order[first])
    points["error"] = np.clip(-special.ndtri(points.pit.clip(0, 1)), -_FURTHEST, _FURTHEST)
    if not _with_distributions(points):
        raise ValueError(
            "None of these models has a predictive distribution to check. Compare fitted bayescal "
            "models, or trees of draws."
        )
    ax = style.axes(ax)
    if what == "tails":
        _draw_tails(ax, points)
    else:
        _draw_along_range(ax, points, comparison.attrs["target"], what == "bias")
    style.legend(ax, **_LEGEND)
    return ax


def _draw_tails(ax: Axes, points: xr.Dataset) -> None:
    n = points.sizes["sample_id"]
    ranks = stats.beta(np.arange(1, n + 1), np.arange(n, 0, -1))
    expected = special.ndtri(ranks.median())
    ax.fill_between(expected, *special.ndtri(ranks.interval(0.95)), **_CHANCE)
    ax.plot(expected, expected, **style.GUIDE)
    look: dict[str, Any] = {"markersize": 3.5, "markeredgewidth": 0, "rasterized": n > style.MANY}
    for number, name, own in _with_distributions(points):
        ax.plot(expected, np.sort(own.error), ls="none", label=name, **style.series(number), **look)
    style.label(ax, "Expected error (standard deviations)", "Error (sd), sorted")


def _draw_along_range(ax: Axes, points: xr.Dataset, target: str, bias: bool) -> None:
    n, estimate = points.sizes["sample_id"], points.estimate.mean("model").values
    # By estimate: sorted by reference, the ends would hold large errors however honest the model.
    bins = np.array_split(np.argsort(estimate), np.clip(n // _SAMPLES_PER_BIN, 2, _MOST_BINS))
    centres, sizes = [np.median(estimate[rows]) for rows in bins], np.array(list(map(len, bins)))
    chance = stats.norm(scale=sizes**-0.5) if bias else stats.chi(sizes, scale=sizes**-0.5)
    ax.fill_between(centres, *chance.interval(0.95), **_CHANCE)
    ax.axhline(0 if bias else 1, **style.GUIDE)
    for number, name, own in _with_distributions(points):
        found = [(metrics.bias if bias else metrics.rmsep)(own.error.values[rows]) for rows in bins]
        ax.plot(centres, found, markersize=4.5, linewidth=1.3, label=name, **style.series(number))
    x = with_units(f"Predicted {target}", points.reference.attrs.get("units"))
    style.label(ax, x, "Mean error (sd)" if bias else "Size of errors, over that claimed")


def _with_distributions(points: xr.Dataset) -> list[tuple[int, str, xr.Dataset]]:
    """Each model's number, name and points, but for models that give only estimates."""
    each = [(i, str(name), points.isel(model=i)) for i, name in enumerate(points.model.values)]
    return [(number, name, own) for number, name, own in each if own.pit.notnull().all()]
