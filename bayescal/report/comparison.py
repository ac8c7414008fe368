"""The page of a comparison: its verdict first, then the tables and figures."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayescal import plots
from bayescal.core.results import statements
from bayescal.plots import style
from bayescal.report.page import Page

_PANEL = (5.2, 3.4)
_LOW_END = 0.15


def comparison_page(
    comparison: xr.DataTree,
    models: Mapping[str, Any] | None = None,
    studies: Iterable[xr.DataTree] = (),
    *,
    subtitle: str = "",
    notes: Iterable[str] = (),
) -> Page:
    """The report that ``bayescal compare`` writes. Call ``write(path)`` on it.

    Parameters
    ----------
    comparison : xarray.DataTree
        From :func:`bayescal.compare`.
    models : mapping of str to model, optional
        The fitted models, to describe them and their calibration set.
    studies : iterable of xarray.DataTree
        Results of the studies, each of which gets a section. They are read after the rest has
        been drawn, and before ``notes``, so they may still be running.
    subtitle, notes
        Where the data came from, and anything else that a reader should know.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(40, 30).spectra
    >>> models = {"PLSR": bc.PLSR().fit(X, "nitrogen")}
    >>> "PLSR" in bc.report.comparison_page(bc.compare(models)).render()
    True
    """
    page, body, ending = Page(comparison.attrs["title"], subtitle), Page(""), Page("")
    _accuracy(body, comparison)
    _along_the_range(body, comparison)
    if "breakdown" in comparison.children:
        body.heading("Do the errors differ between groups?")
        _tables(body, comparison, "breakdown")
        _tables(body, comparison, "breakdown_pairs", folded=True)
    _distributions(body, comparison)
    calibrations = {n: m for n, m in (models or {}).items() if getattr(m, "holds_samples", False)}
    if calibrations:
        _models(ending, comparison, calibrations)
    for study in studies:
        _study(body, study)
    page.verdict(statements(comparison, "verdict"))
    page.notes([*statements(comparison, "notes"), *notes])
    page.extend(body)
    page.extend(ending)
    return page


def _accuracy(page: Page, comparison: xr.DataTree) -> None:
    page.heading("How large are the errors?")
    page.paragraph(
        "An error is predicted − reference. RMSEP is their root mean square, bias their mean and "
        "SEP their standard deviation. RPD is the references' standard deviation over the SEP. "
        "A model counts as better only if the interval of the RMSEP ratio leaves out 1."
    )
    _tables(page, comparison, "metrics", "pairs")
    if "pairs" in comparison.children:
        size = (style.WIDE[0], 1 + 0.4 * comparison["pairs"].sizes["pair"])
        caption = "Ratios of RMSEP. Grey ones show no clear difference."
        page.plots([partial(plots.plot_ratios, comparison)], caption, size)


def _along_the_range(page: Page, comparison: xr.DataTree) -> None:
    names, reference = comparison["metrics"].model.values, comparison["pointwise"].reference.values
    page.heading("Where are the errors?")
    fits = [partial(plots.plot_fit, comparison, name) for name in names]
    page.plots(
        fits,
        "Predicted against reference. The thin line is perfect agreement; a parabola that leaves "
        "the straight line shows curvature that the model missed.",
        _square(len(names)),
    )
    residuals = [partial(plots.plot_residuals, comparison, name) for name in names]
    page.plots(residuals, "Errors along the range.", _PANEL)
    _tables(page, comparison, "trends", "tails")
    _tables(page, comparison, "tail_pairs", folded=len(names) > 3)
    low_end = (reference.min(), np.quantile(reference, _LOW_END))
    if low_end[0] < low_end[1] and np.sum(reference <= low_end[1]) >= 10:
        page.plots(
            [partial(fit, limits=low_end) for fit in fits],
            f"The lowest {_LOW_END:.0%} of references, with the fits to the whole range.",
            _square(len(names)),
        )


def _square(n_models: int) -> tuple[float, float]:
    """Three fit across the page. Four look better as two rows of two."""
    return (4.0, 4.0) if n_models == 4 else (3.6, 3.6)


def _distributions(page: Page, comparison: xr.DataTree) -> None:
    page.heading("Can the error bars be trusted?")
    page.paragraph(
        "Coverage is the share of references inside their prediction intervals. The log score "
        "(higher is better) and the CRPS (lower is better) reward predictions that are both sharp "
        "and honest. A difference of less than two standard errors may be chance."
    )
    _tables(page, comparison, "scores", "score_pairs")
    page.plots(
        [partial(plots.plot_pit, comparison)],
        "Honest predictive distributions stay mostly inside the grey band. Above it on the left "
        "and below it on the right means too narrow; all to one side means biased.",
    )
    if "scores" in comparison.children:
        page.plots(
            [
                partial(plots.plot_predictive_check, comparison, what)
                for what in ("tails", "spread")
            ],
            "Errors in standard deviations. First, ends that bend away from the line mean more "
            "large errors than the model expects. Second, their size should stay near 1 along the "
            "whole range.",
            _PANEL,
        )


def _study(page: Page, study: xr.DataTree) -> None:
    page.heading(study.attrs["title"])
    for line in statements(study, "verdict"):
        page.paragraph(line)
    if "size" in study["metrics"].dims:
        page.plots(
            [partial(plots.plot_learning_curve, study)],
            "Mean RMSEP. Bands run from the best split to the worst.",
        )
    else:
        page.plots(
            [partial(plots.plot_splits, study)],
            "RMSEP in each split. A grey line joins the models of one split.",
        )
    page.table(study["summary"], folded="size" in study["summary"].dims)
    _tables(page, study, "pair_summary")
    _tables(page, study, "metrics", "pairs", folded=True)


def _models(page: Page, comparison: xr.DataTree, models: Mapping[str, Any]) -> None:
    page.heading("The data and the models")
    samples = next(iter(models.values())).samples_
    reference = comparison["pointwise"].reference
    attrs = reference.attrs | {"long_name": comparison.attrs["target"]}
    sets = {"Calibration": xr.DataArray(samples.references, attrs=attrs)}
    if comparison.attrs["source"] == "validation":
        sets["Validation"] = reference
    drawings = [
        partial(
            plots.plot_spectra, samples.labelled_spectra(), sets["Calibration"], max_spectra=80
        ),
        partial(plots.plot_references, sets),
    ]
    page.plots(drawings, "The calibration spectra, and the references.", _PANEL)
    for name, model in models.items():
        page.preformatted(str(model))
        if hasattr(model, "factors_"):
            drawings = [partial(plots.plot_factors, model), partial(plots.plot_coefficients, model)]
            caption = f"{name}: the choice of factors, and the coefficients after preprocessing."
            page.plots(drawings, caption, _PANEL)


def _tables(page: Page, tree: xr.DataTree, *names: str, folded: bool = False) -> None:
    for name in names:
        if name in tree.children and "caption" in tree[name].attrs:
            page.table(tree[name], folded=folded)
