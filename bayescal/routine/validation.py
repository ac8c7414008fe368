"""Test a calibration on independent samples."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.files import PathLike
from bayescal.core.repeats import first_rows, means_by
from bayescal.core.results import Result, result_tree, statements
from bayescal.core.spectra import SAMPLE, column_name, listing, per_row, unique_ids
from bayescal.evaluation.levels import levels_of
from bayescal.evaluation.metrics import ratio
from bayescal.evaluation.validation_set import ValidationSet
from bayescal.models.model import Model
from bayescal.routine import criteria, figures
from bayescal.routine.inputs import fitted, independent_samples, model_record, require_probability

MIN_VALIDATION_SAMPLES = 10
_USUAL_SAMPLES = 20
#: Fewer exact references, or fewer independent sets of rows, give no usable limits.
_FEWEST, _FEWEST_SETS = 5, 4
_ALL = "all"


def validate(
    model: Model | PathLike | Sequence[Model | PathLike] | Mapping[str, Model | PathLike],
    X: Any,
    y: Any = None,
    *,
    replicates: Any = None,
    groups: Any = None,
    by: Any = None,
    alpha: float = 0.05,
    ci_prob: float = 0.95,
    max_rmsep: float | Mapping[str, float] | None = None,
    min_rpd: float | Mapping[str, float] = 2.0,
) -> Result:
    """Test bias, SEP, slope, RMSEP, RPD, outliers and interval coverage on independent samples.

    Samples that were in the calibration are named and left out.

    Parameters
    ----------
    model : fitted model or path, or a list or dict of them
        Several models are for several targets.
    X, y, replicates
        Spectra and their references, as for ``fit``. At least 10 samples; 20 or more is usual.
        By default ``y`` is the column of the model's target. For several models it is a list in
        their order, or a dict, DataFrame or Dataset with a column for each target.
    groups : array-like or str, optional
        As for the model's ``predictive``: test it as it is used, with the groups that it knows.
    by : str or list of str, optional
        Columns, such as product or instrument, for each value of which the figures are given.
    alpha : float
        How often each test fails a sound calibration.
    ci_prob : float
        The intervals whose coverage is tested.
    max_rmsep : float or dict, optional
        The RMSEP that the application needs, or that of each target. By default the RMSEP is
        tested against the model's own stated error.
    min_rpd : float or dict
        The RPD that the application needs, or that of each target.

    Returns
    -------
    xarray.DataTree
        ``tests`` has each ``value``, its ``lowest`` and ``highest`` limit, ``passed`` and a
        ``finding``. ``figures`` has R², the intercept and more, also without flagged spectra and
        for the mean of each sample's scans. ``samples`` has every prediction. ``attrs["passed"]``
        is 1 if all passed. Several models give a ``summary``, and such a tree under each target.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(120, 30)
    >>> model = bc.PLSR(random_state=0).fit(data.spectra[:80], "nitrogen")
    >>> result = bc.validate(model, data.spectra[80:])
    >>> int(result["figures"]["n_samples"].sel(part="all"))
    40
    """
    require_probability("alpha", alpha, 0.05)
    several = isinstance(model, Mapping | list | tuple)
    models = _by_target(model if several else [model])
    references = _references_by_target(y, models) if several else dict.fromkeys(models, y)
    needs = {"max_rmsep": _needs("max_rmsep", max_rmsep, models, None)}
    needs["min_rpd"] = _needs("min_rpd", min_rpd, models, 2.0)
    if isinstance(groups, str) and isinstance(X, pd.DataFrame) and groups in X:
        X, groups = X.drop(columns=groups), X[groups]
    results = {}
    for name, own in models.items():
        given = own.predictor_.target if references[name] is None else references[name]
        try:
            checks = independent_samples(
                own, X, given, replicates, MIN_VALIDATION_SAMPLES, "A validation", censored=True
            )
            limits = {option: values[name] for option, values in needs.items()}
            of_rows = None if groups is None else own.inputs_of(X, groups).groups[checks.rows]  # type: ignore[index]
            results[name] = _validation(own, checks, of_rows, by, alpha, ci_prob, **limits)
        except ValueError as error:
            if not several:
                raise
            raise ValueError(f"For {name}: {error}") from error
    return _together(results) if several else results.popitem()[1]


def _by_target(models: Any) -> dict[str, Model]:
    if not models:
        raise ValueError("There is no model to validate. Give at least one.")
    if isinstance(models, Mapping):
        return {str(name): fitted(model) for name, model in models.items()}
    loaded = [fitted(model) for model in models]
    names = unique_ids([model.predictor_.target for model in loaded]).tolist()
    return dict(zip(names, loaded, strict=True))


def _references_by_target(y: Any, models: dict[str, Model]) -> dict[str, Any]:
    if isinstance(y, Mapping | pd.DataFrame):
        keys = {name: name if name in y else m.predictor_.target for name, m in models.items()}
        if absent := [name for name, key in keys.items() if key not in y]:
            raise ValueError(f"y has no column for {listing(absent)}. Give one for each model.")
        return {name: y[key] for name, key in keys.items()}
    if isinstance(y, np.ndarray) and y.ndim == 2:
        y = list(y.T)
    if isinstance(y, list | tuple) and len(y) == len(models):
        return dict(zip(models, y, strict=True))
    if y is not None and len({model.predictor_.target for model in models.values()}) > 1:
        raise ValueError(
            f"The models are of {listing(list(models))}, but y is one column. Give a list or a "
            "dict with one for each, or leave y out to use the spectra's own columns."
        )
    return dict.fromkeys(models, y)


def _needs(option: str, given: Any, models: dict[str, Model], default: Any) -> dict[str, Any]:
    values = given if isinstance(given, Mapping) else dict.fromkeys(models, given)
    for name, value in values.items():
        if name not in models:
            raise ValueError(f"{option} names {name!r}, but the targets are {listing([*models])}.")
        if value is not None and not value >= 0:
            raise ValueError(f"{option} is {value}. Give a number that is not negative.")
    return dict.fromkeys(models, default) | dict(values)


def _validation(
    model: Model,
    checks: ValidationSet,
    groups: np.ndarray | None,
    by: Any,
    alpha: float,
    ci_prob: float,
    max_rmsep: float | None,
    min_rpd: float,
) -> Result:
    sample, predictor = checks.sample, model.predictor_
    rows = _scored(model, checks, groups, ci_prob)
    if (n_exact := len(np.unique(sample[rows.censoring.values == 0]))) < _FEWEST:
        raise ValueError(
            f"Only {n_exact} of the {checks.n_samples} references are numbers, and the others are "
            f"limits. A validation needs at least {_FEWEST} numbers. Add samples within the limits."
        )
    blocks = checks.related if checks.related.max() + 1 >= _FEWEST_SETS else sample
    found, chance = figures.agreement_of(rows, sample), figures.agreement_of(rows, blocks)
    errors = rows.estimate.values - figures.completed(rows, sample)[0]
    deviation = np.nan_to_num(ratio(np.abs(errors - found.bias), found.sep))
    limit = chance.scan_outlier_limit(blocks, alpha)
    rows["outlier"] = (SAMPLE, deviation > limit)
    tests = [
        *criteria.error_tests(found, chance, predictor, alpha, max_rmsep, min_rpd),
        criteria.outlier_test(deviation, checks.ids, limit),
        criteria.coverage_test(figures.share(rows.inside, sample), chance.n, ci_prob, alpha),
    ]
    nodes = {"tests": criteria.as_group(tests), "samples": rows}
    parts = {_ALL: rows}
    if (flagged := rows.out_of_domain.values).any():
        parts["not flagged"] = rows.isel({SAMPLE: ~flagged})
    if found.n < len(sample):
        nodes["sample_means"] = _scored(model, checks, groups, ci_prob, averaged=True)
        parts["mean of each sample's scans"] = nodes["sample_means"]
    nodes["figures"] = _table(parts, "part", "Spectra", "Figures", predictor.target_units)
    for name, column in _columns(by, checks).items():
        parts = {level: rows.isel({SAMPLE: own}) for level, own in levels_of(column).items()}
        table = _table(parts, "level", name, f"By {name}", predictor.target_units)
        nodes[f"by_{_group_name(name)}"] = table

    failed = [test for test in tests if not test.passed]
    opening = f"Failed {len(failed)} of" if failed else "Passed all"
    counted = f"{found.n} independent samples"
    if chance.n < found.n:
        counted = f"{found.n} new samples, in {chance.n} independent sets"
    return result_tree(
        f"Validation of the calibration of {predictor.target}",
        nodes,
        verdict=[
            f"{opening} {len(tests)} tests on {counted}.",
            *(test.finding for test in failed),
        ],
        notes=[*checks.notes, *_cautions(model, rows, found.n, alpha)],
        passed=int(not failed),
        n_samples=found.n,
        alpha=alpha,
        rmsecv=predictor.rmsecv,
        target=predictor.target,
        **model_record(model),
    )


def _scored(
    model: Model, checks: ValidationSet, groups: Any, ci_prob: float, averaged: bool = False
) -> xr.Dataset:
    """A row for each scan, or for the mean of each sample's scans."""
    X, sample, references = checks.spectra, checks.sample, checks.references
    rows, marks = (first_rows(sample), sample) if averaged else (slice(None), None)
    predictions, distribution = model.forecast(X, ci_prob, groups=groups, replicates=marks)
    return figures.scored(
        # Without the user's other columns, which a result file may be unable to hold.
        predictions.reset_coords(drop=True).assign_coords({SAMPLE: checks.ids[rows]}),
        distribution,
        means_by(sample, references) if averaged else references,
        None if checks.censoring is None else checks.censoring[rows],
        sample[rows],
    )


def _table(parts: dict[str, xr.Dataset], *labels: Any) -> xr.Dataset:
    return figures.figure_table({name: figures.figures_of(p) for name, p in parts.items()}, *labels)


def _columns(by: Any, checks: ValidationSet) -> dict[str, np.ndarray]:
    """``by`` is a name, a list of names, a dict of columns or one column."""
    if by is None:
        return {}
    labels = checks.labels
    names = [by] if isinstance(by, str) else by
    if isinstance(names, list | tuple) and len(names) != labels.sizes[SAMPLE]:
        by = {column_name(str(name), labels, "by"): str(name) for name in names}
    elif not isinstance(by, Mapping):
        by = {str(getattr(by, "name", None) or "group"): by}
    return {name: per_row(column, labels, "by")[checks.rows] for name, column in by.items()}


def _group_name(name: str) -> str:
    """A slash would start another level of the tree."""
    return re.sub(r"/|^\.+$", "_", name)


def _together(results: dict[str, Result]) -> Result:
    rows = {
        name: {"repeatability": np.nan}
        | result["figures"].to_dataset().to_dataframe().loc[[_ALL]].to_dict("records")[0]
        for name, result in results.items()
    }
    summary = figures.figure_table(rows, "target", "Target", "Summary", None)
    # The targets' units, and so their sizes, differ.
    for name in ("rmsep", "bias", "sep", "intercept", "repeatability"):
        if name in summary:
            summary[name].attrs["format"] = "z#.3g"
    passed = [bool(result.attrs["passed"]) for result in results.values()]
    summary["passed"] = ("target", passed, {"long_name": "Passed"})
    opening = f"{sum(passed)} of {len(passed)} calibrations passed all their tests."
    lines = {
        kind: [f"{name}: {line}" for name, own in results.items() for line in statements(own, kind)]
        for kind in ("verdict", "notes")
    }
    nodes = unique_ids(["summary", *map(_group_name, results)])[1:]
    tree = result_tree(
        f"Validation of the calibrations of {', '.join(results)}",
        {"summary": summary.assign_coords(group=("target", nodes))},
        verdict=[opening, *lines["verdict"]],
        notes=lines["notes"],
        passed=int(all(passed)),
    )
    for group, (name, result) in zip(nodes, results.items(), strict=True):
        for table in result.children.values():
            if "caption" in table.attrs:
                table.attrs["caption"] += f" ({name})"
        tree[group] = result
    return tree


def _cautions(model: Model, rows: xr.Dataset, n: int, alpha: float) -> Iterator[str]:
    if n < _USUAL_SAMPLES:
        yield f"With {n} samples only a large fault can be seen. {_USUAL_SAMPLES} or more is usual."
    if (flagged := rows.out_of_domain.values).any():
        yield (
            f"Flagged as out of domain, but counted in the tests ({flagged.sum()} of "
            f"{len(flagged)}): {listing(rows[SAMPLE].values[flagged])}."
        )
    if (limits := rows.censoring.values != 0).any():
        yield (
            f"{limits.sum()} references are only limits. Each counts with the error that is to be "
            "expected beyond its limit, and as inside its interval if that reaches past the limit."
        )
    if not model.holds_samples:
        yield (
            "An exported model holds no calibration samples, so it could not be checked that none "
            "of these was among them."
        )
    elif (spread := float(rows.reference.std() / model.samples_.references.std())) < 0.5:
        yield (
            f"The references vary only {spread:.0%} as much as the calibration's, so this says "
            "little about the rest of the range, and the RPD and R² are low for that reason."
        )
    yield f"Each statistical test fails a sound calibration {100 * alpha:g}% of the time."
