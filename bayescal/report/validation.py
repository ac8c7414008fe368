"""The page of a validation, which is made to be printed and signed."""

from functools import partial

import numpy as np
import xarray as xr

from bayescal.core.censoring import as_reported
from bayescal.core.results import statements, table
from bayescal.core.spectra import SAMPLE
from bayescal.plots.predictions import plot_predictions
from bayescal.plots.routine import plot_validation
from bayescal.report.page import Page
from bayescal.report.record import model_entries, remarks, sample_table, subtitle

_PANEL = (5.0, 4.2)
_COLUMNS = {
    "reference": "Reference",
    "estimate": "Predicted",
    "lower": "Lower",
    "upper": "Upper",
    "error": "Error",
    "n_scans": "Scans",
    "gh": "GH",
    "nh": "NH",
    "q": "Q",
    "remark": "Remark",
}


def validation_page(result: xr.DataTree) -> Page:
    """The result of :func:`bayescal.validate` as a page, whose ``write(path)`` saves it.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(80, 30).spectra
    >>> result = bc.validate(bc.PLSR().fit(X[:60], "nitrogen"), X[60:], "nitrogen")
    >>> "Sign-off" in bc.report.validation_page(result).render()
    True
    """
    parts = [child for child in result.children.values() if "tests" in child.children] or [result]
    several = parts[0] is not result
    names = ", ".join(filter(None, (part.attrs.get("model_fingerprint") for part in parts)))
    page = Page(result.attrs["title"], subtitle(result), f"Model {names}." if names else "")
    if several:
        page.verdict(statements(result, "verdict")[:1], _tone(result))
        page.table(result["summary"])
    for part in parts:
        if several:
            page.heading(part.attrs["title"])
        _findings(page, part, level=2 + several)
    page.sign_off(
        "This report gives statistics of the kind that ISO 12099 and ASTM E1655 describe, and "
        "certifies compliance with neither. The signatures below apply to "
        f"{'the models' if several else 'model'} {names or 'described above'}."
    )
    for part in parts:
        page.heading("Every sample" + (f": {part.attrs['target']}" if several else ""))
        if "sample_means" in part.children:
            _samples(page, part["sample_means"].to_dataset(), "The mean of each sample's scans")
        caption = "Each scan" if "sample_means" in part.children else ""
        _samples(page, part["samples"].to_dataset(), caption)
    return page


def _tone(result: xr.DataTree) -> str:
    return "good" if result.attrs["passed"] else "bad"


def _findings(page: Page, result: xr.DataTree, level: int) -> None:
    tests, samples = result["tests"].to_dataset(), result["samples"].to_dataset()
    page.verdict(statements(result, "verdict"), _tone(result))
    page.record(model_entries(result))
    page.heading("Tests", level)
    frame = table(tests).iloc[:, :-1].rename(columns={"test": "Test"})
    frame["Test"] = [name[0].upper() + name[1:] for name in frame["Test"]]
    frame["Result"] = np.where(tests["passed"], "pass", "FAIL")
    frame["Finding"] = tests["finding"].values
    page.table(frame, marked=~tests["passed"].values, texts=["Finding"])
    page.notes(statements(result, "notes"))
    for name, group in result.children.items():
        if name != "tests" and "caption" in group.attrs:
            page.table(group)
    page.heading("Predictions", level)
    page.plots(
        [
            partial(plot_predictions, samples, samples.reference.values),
            partial(plot_validation, result),
        ],
        "Predictions with their intervals, and their errors.",
        _PANEL,
    )


def _samples(page: Page, rows: xr.Dataset, caption: str) -> None:
    if "censoring" in rows and rows.censoring.any():
        reported = as_reported(rows.reference.values, rows.censoring.values)
        rows = rows.assign(reported=(SAMPLE, reported))
    kinds = {"outside its interval": ~rows.inside}
    for remark, name in (("outlier", "outlier"), ("scans disagree", "scans_disagree")):
        if name in rows:
            kinds[remark] = rows[name]
    rows = remarks(rows, kinds)
    if "gh_limit" in rows:
        limits = {name: float(rows[f"{name}_limit"][0]) for name in ("gh", "nh", "q")}
        known = [f"{name.upper()} {v:.3g}" for name, v in limits.items() if np.isfinite(v)]
        page.small_print(
            "GH, NH and Q say how far a spectrum is from the calibration's centre, from its "
            f"nearest sample, and from its shapes. Their limits are {', '.join(known)}."
        )
    page.table(sample_table(rows, _COLUMNS), caption, marked=rows.remark.values, texts=["Remark"])
