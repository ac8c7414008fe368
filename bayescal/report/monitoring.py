"""The page of a calibration's control charts."""

from functools import partial

import xarray as xr

from bayescal.core.results import statements
from bayescal.core.spectra import SAMPLE
from bayescal.plots.routine import plot_control_chart, plot_spectral_drift
from bayescal.report.page import Page
from bayescal.report.record import model_entries, sample_table, subtitle

_MOST_ROWS = 200


def monitoring_page(result: xr.DataTree) -> Page:
    """The result of :func:`bayescal.monitor` as a page, whose ``write(path)`` saves it.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(80, 30).spectra
    >>> result = bc.monitor(bc.PLSR().fit(X[:60], "nitrogen"), X[60:], "nitrogen")
    >>> "Check samples" in bc.report.monitoring_page(result).render()
    True
    """
    name = result.attrs.get("model_fingerprint")
    page = Page(result.attrs["title"], subtitle(result), f"Model {name}." if name else "")
    page.verdict(statements(result, "verdict"), "good" if result.attrs["in_control"] else "bad")
    page.record(model_entries(result))
    page.notes(statements(result, "notes"))
    if "checks" in result.children:
        checks = result["checks"].to_dataset()
        page.heading("Check samples")
        caption = "The limits are wider where the model was less sure of its prediction."
        if "cells" in result.children:
            caption += " A check cell's limits come from its earlier scans."
        page.plots([partial(plot_control_chart, result)], caption)
        for group in result.children.values():
            if "caption" in group.attrs:
                page.table(group)
        titles = {"reference": "Reference", "estimate": "Predicted", "error": "Error"}
        _rows(page, checks, "alarm", titles | {"rule": "Rule"}, "Check samples that break a rule")
    page.heading("Spectra")
    caption = (
        "How far the recent spectra, on average, are from the calibration's. New variation above "
        "the limit points to the instrument or a new material, and known variation to the samples."
    )
    page.plots([partial(plot_spectral_drift, result)], caption)
    titles = {"estimate": "Predicted", "gh": "GH", "nh": "NH", "q": "Q", "reason": "Reason"}
    _rows(page, result["drift"].to_dataset(), "out_of_domain", titles, "Spectra out of domain")
    return page


def _rows(page: Page, group: xr.Dataset, flag: str, titles: dict[str, str], caption: str) -> None:
    rows = group.isel({SAMPLE: group[flag].values})
    if (count := rows.sizes[SAMPLE]) > _MOST_ROWS:
        caption += f" (the last {_MOST_ROWS} of {count:,})"
    if count:
        frame = sample_table(rows.tail({SAMPLE: _MOST_ROWS}), titles)
        page.table(frame, caption, texts=["Rule", "Reason"])
