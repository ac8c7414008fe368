"""The page of a calibration: how it was made, and what its cross-validation says of each sample."""

from functools import partial

import xarray as xr

from bayescal.core.spectra import SAMPLE, listing
from bayescal.models.model import Model
from bayescal.plots import calibration as plots
from bayescal.report.page import Page
from bayescal.report.record import remarks, sample_table, when
from bayescal.routine.diagnostics import diagnose

_PANEL = (5.0, 3.8)
_COLUMNS = {
    "reference": "Reference",
    "estimate": "Predicted",
    "error": "Error",
    "z": "Error / sd",
    "gh": "GH",
    "q": "Q",
    "n_scans": "Scans",
    "group": "Group",
    "remark": "Remark",
}


def calibration_page(*models: Model, source: str = "") -> Page:
    """The report that ``bayescal fit --report`` writes, on one or several fitted models.

    Parameters
    ----------
    source : str, optional
        Where the data came from.

    Examples
    --------
    >>> import bayescal as bc
    >>> model = bc.PLSR().fit(bc.datasets.simulate(40, 30).spectra, "nitrogen")
    >>> model.fingerprint_ in bc.report.calibration_page(model).render()
    True
    """
    if not models:
        raise ValueError("There is no model to report on. Give at least one fitted model.")
    diagnoses = [diagnose(model) for model in models]
    targets = ", ".join(samples.attrs["target"] for samples in diagnoses)
    identity = f"Model {', '.join(model.fingerprint_ for model in models)}."
    page = Page(f"Calibration of {targets}", f"From {source}." if source else "", identity)
    appendix, several = Page(""), len(models) > 1
    for model, samples in zip(models, diagnoses, strict=True):
        if several:
            page.heading(samples.attrs["target"])
        appendix.heading("Every sample" + (f": {samples.attrs['target']}" if several else ""))
        _section(page, appendix, model, samples, level=2 + several)
    page.extend(appendix)
    return page


def _section(page: Page, appendix: Page, model: Model, samples: xr.Dataset, level: int) -> None:
    found, origin = samples.attrs, model.origin_
    units = samples.estimate.attrs.get("units", "")
    unusual = (samples.gh > found["gh_limit"]) | (samples.q > found["q_limit"])
    suspects = model.suspects_
    page.verdict(
        [
            f"The cross-validated error (RMSECV) is {f'{model.rmsecv_:.3g} {units}'.strip()}, on "
            f"{samples.sizes[SAMPLE]:,} samples.",
            f"R² is {found['r2']:.3f} and the bias is {found['bias']:+z.2g}. The "
            f"{found['ci_prob']:.0%} intervals hold {found['coverage']:.1%} of the references.",
            *([f"References to check, by id: {listing(suspects)}."] if len(suspects) else []),
            "Each sample was predicted as if it had been left out of the fit. Validate the model "
            "on independent samples before you rely on it.",
        ]
    )
    page.record(
        {
            "Model fingerprint": origin.fingerprint,
            "Made": origin.created and when(origin.created),
            "Made from model": origin.parent,
            "Data digest (SHA-256)": model.samples_.digest(),
            "Software": origin.versions,
        }
    )
    page.heading("How well does it predict?", level)
    page.plots(
        [
            partial(plot, samples)
            for plot in (plots.plot_out_of_fold, plots.plot_out_of_fold_errors)
        ],
        "Cross-validated predictions and their errors. A curve or a funnel in the errors means "
        "that some part of the range is predicted worse than the rest.",
        _PANEL,
    )
    page.heading("Which samples stand out?", level)
    page.plots(
        [partial(plots.plot_scores, samples)],
        "Similar spectra lie close together. Separate clouds are kinds of sample, and a gap is "
        "where the model has seen none.",
        _PANEL,
    )
    page.plots(
        [partial(plot, samples) for plot in (plots.plot_distances, plots.plot_influence)],
        "GH says how extreme a spectrum is, and Q how unusual its shape is. Beyond a dashed line, "
        "a new spectrum would be flagged. A sample with both a large GH and a large error pulls "
        "the model most, so check it first.",
        _PANEL,
    )
    samples = remarks(
        samples,
        {
            "set aside": samples.set_aside,
            "suspect reference": samples.suspect & ~samples.set_aside,
            "unusual spectrum": unusual,
        },
    )
    notable = samples.remark.values != ""
    frame = sample_table(samples, _COLUMNS)
    if notable.any():
        page.table(frame[notable], "Samples to check", texts=["Remark"])
    else:
        page.paragraph("No reference is suspect, and no spectrum is unusual.")

    page.heading("What was merged, set aside or left out?", level)
    if not model.notes_:
        page.paragraph("Nothing. Every row was used as one sample.")
    page.notes(model.notes_)
    for reason, ids in {**model.samples_.left_out, **origin.left_out}.items():
        page.small_print(f"All the rows left out {reason}: {', '.join(map(str, ids))}.")
    page.heading("The model", level)
    page.preformatted(str(model))
    appendix.table(frame, marked=notable, texts=["Remark"])
