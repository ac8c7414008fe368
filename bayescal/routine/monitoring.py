"""Watch a calibration in use: the errors of check samples, and drift in the spectra alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from bayescal.core.files import PathLike
from bayescal.core.kinship import find_kinship, typed_ids
from bayescal.core.repeats import combine, first_rows, join, means_by
from bayescal.core.results import Result, result_tree
from bayescal.core.spectra import SAMPLE, Floats, Ints, counted, listing, row_labels
from bayescal.evaluation.validation_set import ValidationSet, collect_validation, same_spectra
from bayescal.models.model import Model
from bayescal.routine import cells, charts, figures
from bayescal.routine.agreement import Agreement
from bayescal.routine.inputs import fitted, known_scans, model_record, used_rows
from bayescal.routine.times import times_of

#: An alarm among this many latest check samples means that the model is out of control now.
_LATEST = 5
#: Monitoring tests again and again, so its tests are stricter than a validation's.
_ALPHA = 0.01
#: The fewest check samples whose bias is tested, and whose slope is.
_FOR_BIAS, _FOR_SLOPE = 5, 10


def monitor(
    model: Model | PathLike,
    X: Any,
    y: Any = None,
    *,
    time: Any = None,
    dayfirst: bool | None = None,
) -> Result:
    """Control charts for routine spectra, and for those of them that have a reference.

    Parameters
    ----------
    model : fitted model or path
    X : DataArray, DataFrame or array of shape (samples, channels)
        Spectra in the order of measurement, unless ``time`` gives it.
    y : array-like or str, optional
        References of the check samples, and NaN for the other rows.
    time : array-like or str, optional
        Numbers or dates.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. It is needed only if no date shows the order.

    Returns
    -------
    xarray.DataTree
        ``drift`` has each spectrum's ``score_drift`` and ``residual_drift``, whose limit is 1.
        ``checks`` has each check sample's ``error``, its limits, the ``rule`` that it breaks, and
        whether it is ``current``: measured since the errors last changed their level.
        ``cells`` has the level and repeatability of each sealed check cell, if there are any.
        ``attrs["in_control"]`` is 1 if no chart is in alarm at its end.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(120, 30)
    >>> model = bc.PLSR(random_state=0).fit(data.spectra[:90], "nitrogen")
    >>> bc.monitor(model, data.spectra[90:], data.nitrogen[90:] + 0.5).attrs["in_control"]
    0
    """
    model = fitted(model)
    predictor, spectra, domain = model.predictor_, model.spectra_of(X), model.domain_
    labels = row_labels(X, len(spectra))
    if columns := model.inputs_of(X).covariates:
        labels = labels.assign_coords(
            {n: (SAMPLE, c) for n, c in columns.items() if n not in labels}
        )
    times = np.arange(1, len(spectra) + 1) if time is None else times_of(time, labels, dayfirst)
    order = np.argsort(times, kind="stable")
    # Without the user's other columns, which a result file may be unable to hold.
    predictions = model.predictive(X).reset_coords(drop=True).assign_coords(time=(SAMPLE, times))
    features, ids = predictor.features(spectra)[order], typed_ids(labels)
    sample = find_kinship(spectra[order], None if ids is None else ids[order]).sample
    sample = join(sample, cells.unchanged(domain.space, features))
    nodes: dict[str, xr.Dataset] = {}
    findings: list[tuple[bool, str]] = []
    notes = []

    if y is not None:
        checks = collect_validation(X, y, covariates=predictor.covariates, censored=True)
        if model.holds_samples:
            # The model was fitted to these very scans, so their errors would dilute a real bias.
            fitted_to = same_spectra(spectra[checks.rows], known_scans(model))
            if fitted_to.any() and not fitted_to.all():
                notes.append(
                    f"Left out {counted(fitted_to.sum(), 'reference')} that the model was made "
                    f"from: {listing(checks.ids[fitted_to])}."
                )
                checks = checks.subset(~fitted_to)
        checks = checks.subset(np.argsort(times[checks.rows], kind="stable"))
        places = np.argsort(order)[checks.rows]
        nodes, findings = _check_samples(model, checks, predictions, features[places], places)
        material = -1 - np.arange(len(sample))
        material[places] = nodes["checks"]["sample_number"].values
        sample = join(sample, combine(material))
        if (seen := used_rows(model, checks)).any():
            notes.append(
                "These check samples helped to make the model, so their errors may look better "
                f"than a new sample's would: {listing(checks.ids[seen])}."
            )
    drift, ratios = (
        predictions.isel({SAMPLE: order}),
        charts.spectral_drift(domain, features, sample),
    )
    drift["score_drift"] = (SAMPLE, ratios[:, 0])
    drift["residual_drift"] = (SAMPLE, ratios[:, 1:].max(axis=1))
    drift["alarm"] = (SAMPLE, ratios.max(axis=1) > 1)
    findings.append(_drift_finding(drift))
    if (flagged := drift.out_of_domain.values).any():
        notes.append(
            f"Flagged as out of domain ({flagged.sum()} of {len(flagged)}): "
            f"{listing(drift[SAMPLE].values[flagged])}."
        )
    in_control = not any(alarm for alarm, _ in findings)
    return result_tree(
        f"Monitoring of the calibration of {predictor.target}",
        {"drift": drift, **nodes},
        verdict=["In control." if in_control else "Out of control.", *(t for _, t in findings)],
        notes=notes,
        in_control=int(in_control),
        time="Spectrum number" if time is None else time if isinstance(time, str) else "Time",
        **model_record(model),
    )


def _check_samples(
    model: Model, checks: ValidationSet, predictions: xr.Dataset, features: Floats, places: Ints
) -> tuple[dict[str, xr.Dataset], list[tuple[bool, str]]]:
    """The nodes that the check samples give, and each finding with whether it is an alarm."""
    rows, distribution = predictions.isel({SAMPLE: checks.rows}), model.distribution(checks.spectra)
    estimate, sd, references = rows.estimate.values, rows.sd.values, checks.references
    material = cells.materials(
        checks.sample, references, estimate, sd, model.domain_.space, features
    )
    visit, is_cell = cells.visits(material, places, rows.time.values)
    chart = figures.scored(rows, distribution, references, checks.censoring, material)
    first = first_rows(visit)
    ids, of_visit = checks.ids[first], material[first]

    widths = {"warning_low": -charts.WARNING, "warning_high": charts.WARNING}
    widths |= {"action_low": -charts.ACTION, "action_high": charts.ACTION}
    limits = {
        name: means_by(visit, estimate - distribution.quantile(special.ndtr(-width)))
        for name, width in widths.items()
    }
    z = means_by(visit, -charts.normal_scores(distribution, references, checks.censoring))
    rule, ordinary = np.empty(len(z), dtype=object), np.ones(len(z), dtype=bool)
    errors, findings, records = means_by(visit, estimate - references), [], {}
    for code in np.flatnonzero(is_cell):
        own = np.flatnonzero(of_visit == code)
        cell, later = cells.CellChart.of(errors[own], 1e-4 * sd.min()), own[cells.WARM_UP :]
        z[later], rule[later], ordinary[later] = cell.z, cell.rule, False
        for name, width in widths.items():
            limits[name][later] = cell.limit(width)
        records[ids[own[0]]] = (len(own), cell.level[-1], cell.repeatability[-1], errors[own[-1]])
        in_use = len(z) - 1 - own[-1] <= max(_LATEST, 2 * np.diff(own).max())
        # What has moved a cell stays, so one odd scan that others have followed is no alarm.
        lasting = bool(cell.rule[-1]) or np.count_nonzero(cell.rule[-_LATEST:]) > 1
        text = _rule_finding(ids[later], cell.rule, f"later scans of cell {ids[own[0]]}")[1]
        findings.append((bool(lasting and in_use), text))
    rule[ordinary] = charts.broken_rules(z[ordinary], of_visit[ordinary])
    findings.insert(0, _rule_finding(ids[ordinary], rule[ordinary], "check samples"))

    # A sample that comes again brings the same error, which is no evidence of a step.
    fresh = first_rows(of_visit)
    current = np.arange(len(z)) >= fresh[charts.latest_step(z[fresh])]
    by_visit = {"z": z, "rule": rule.astype(str), "alarm": rule != "", "current": current}
    chart = chart.assign({name: (SAMPLE, values[visit]) for name, values in by_visit.items()})
    chart = chart.assign(
        {name: (SAMPLE, v[visit], chart.error.attrs) for name, v in limits.items()}
    )
    chart = chart.assign(row=(SAMPLE, checks.rows), cell=(SAMPLE, ~ordinary[visit]))
    summary, systematic = _summary(chart, model.predictor_.n_samples)
    nodes = {"checks": chart, "summary": summary}
    if records:
        nodes["cells"] = _cell_table(records, chart.error.attrs)
    return nodes, [*findings, *systematic]


def _rule_finding(ids: np.ndarray, rule: np.ndarray, what: str) -> tuple[bool, str]:
    alarms, n = np.flatnonzero(rule != ""), len(rule)
    if not alarms.size:
        return False, f"None of the {n} {what} broke a rule of the control chart."
    now = bool(alarms[-1] >= n - _LATEST)
    return now, (
        f"{len(alarms)} of {n} {what} broke a rule of the control chart"
        f"{'' if now else f', but none of the last {_LATEST} did'}. The first was sample "
        f"{ids[alarms[0]]} ({rule[alarms[0]]})"
        + (f" and the latest was {ids[alarms[-1]]}." if len(alarms) > 1 else ".")
    )


def _cell_table(records: dict[Any, Any], units: dict[str, Any]) -> xr.Dataset:
    headings = {"visits": "Times scanned", "level": "Usual error"}
    headings |= {"repeatability": "Repeatability", "latest": "Latest error"}
    columns = {
        name: (
            "cell_id",
            list(values),
            {"long_name": heading, **({} if name == "visits" else units)},
        )
        for (name, heading), values in zip(
            headings.items(), zip(*records.values(), strict=True), strict=True
        )
    }
    labels = ("cell_id", [str(name) for name in records], {"long_name": "Cell"})
    return xr.Dataset(columns, {"cell_id": labels}, {"caption": "Check cells"})


def _summary(chart: xr.Dataset, n_calibration: int) -> tuple[xr.Dataset, list[tuple[bool, str]]]:
    current = chart.isel({SAMPLE: chart.current.values})
    sample, shown = combine(current["sample_number"].values), figures.figures_of(current)
    units, stepped = chart.error.attrs, not chart.current.values.all()
    which = f"Check samples from {current[SAMPLE].values[0]} on" if stepped else "The check samples"
    varied = np.ptp(current.reference.values) > 0
    summary = xr.Dataset(
        {
            "n_samples": ((), shown["n_samples"], {"long_name": "Check samples"}),
            "bias": ((), shown["bias"], {"long_name": "Bias", **units}),
            "sep": ((), shown["sep"], {"long_name": "SEP", **units}),
            "rmsep": ((), shown["rmsep"], {"long_name": "RMSEP", **units}),
            "slope": (
                (),
                shown["slope"] if varied else np.nan,
                {"long_name": "Slope of reference on predicted"},
            ),
        },
        attrs={"caption": which},
    )
    if len(np.unique(sample[current.censoring.values == 0])) < _FOR_BIAS:
        return summary, []
    faults = _systematic_errors(figures.agreement_of(current, sample), n_calibration)
    return summary, [
        (True, f"{which} have {fault}, more than chance explains.") for fault in faults
    ]


def _systematic_errors(found: Agreement, n_calibration: int) -> Iterator[str]:
    # A long record would otherwise find the small error that any finite calibration has.
    allowance = np.sqrt(1 + found.n / n_calibration)
    if abs(found.bias) > allowance * found.bias_limit(_ALPHA):
        yield f"a bias of {found.bias:+.3g}"
    if found.n < _FOR_SLOPE or not found.reference_sd > 0:
        return
    # In a narrow range, the predictions' own noise flattens the line. The line of predictions on
    # references is free of that, and steeper by 1 / r², so a true slope of 1 lies between them.
    explained = max(1 - (found.residual_sd / found.reference_sd) ** 2, 1e-12)
    limit = allowance * found.slope_limit(_ALPHA)
    if found.slope - limit > 1 or (found.slope + limit) / explained < 1:
        yield f"a slope of {found.slope:.3g} in place of 1"


def _drift_finding(drift: xr.Dataset) -> tuple[bool, str]:
    alarm, ids = drift.alarm.values, drift[SAMPLE].values
    if not alarm[-1]:
        earlier = f" now, but earlier it was above its limit for {counted(alarm.sum(), 'scan')}"
        return False, f"The spectra show no drift{earlier if alarm.any() else ''}."
    since = ids[np.flatnonzero(~alarm).max(initial=-1) + 1]
    cause = (
        "in a way that the calibration did not see: suspect the instrument or a new material"
        if drift.residual_drift.values[-1] > 1
        else "in a way that the calibration's samples also vary: suspect a change in the samples"
    )
    return True, f"The spectra have drifted since sample {since}, {cause}."
