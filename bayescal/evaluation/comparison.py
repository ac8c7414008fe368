"""Compare models on the same samples."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.repeats import first_rows
from bayescal.core.results import Result, result_tree
from bayescal.core.spectra import SAMPLE, listing
from bayescal.evaluation import paired
from bayescal.evaluation.evidence import (
    Evidence,
    from_cross_validation,
    from_validation_set,
    missed_by_all,
)
from bayescal.evaluation.labels import labelled
from bayescal.evaluation.levels import levels_of
from bayescal.evaluation.scored import Scored, stack_columns
from bayescal.evaluation.verdict import comparison_verdict, percent

logger = logging.getLogger("bayescal")

_BRIEF = ("n", "rmsep", "bias", "sep")


def compare(
    models: Any,
    X: Any = None,
    y: Any = None,
    *,
    by: Any = None,
    replicates: Any = None,
    groups: Any = None,
    ci_prob: float = 0.95,
    tail: float = 0.05,
    keep_seen: bool = False,
) -> Result:
    """Compare models on a common validation set or, without one, by their cross-validation.

    Parameters
    ----------
    models : mapping of str to model, or list of models
        Each is a fitted model, a tree whose ``predictions`` group holds draws of the validation
        samples' references, a fitted scikit-learn regressor, or one prediction for each spectrum.
        The last two have no predictive distribution to score.
    X : DataArray, DataFrame or array, optional
        Validation spectra. Without them, the models must share their calibration samples.
    y : array-like or str, optional
        Their references, which may be limits such as ``"<0.1"``. Here and below, a string names a
        coordinate of ``X``. So do the models' covariates, which may also be a DataFrame's columns.
    by : str, array-like or list of str, optional
        Columns to break the results down by. A measurement is cut into quarters.
    replicates : array-like, str or False, optional
        Equal for scans of one sample, which count once. By default they are found as in ``fit``.
    groups : array-like or str, optional
        As in ``predictive``: a GP uses the offset of a group that it has seen.
    ci_prob : float
        The level of the paired intervals and of the prediction intervals.
    tail : float
        The share of samples, at least three, to report at each end of the references' range.
    keep_seen : bool
        Score validation samples that are in a model's calibration set. By default they are left
        out, since they flatter a flexible model.

    Returns
    -------
    xarray.DataTree
        It prints its verdict and tables, and ``save(path)`` writes it. The groups are
        ``metrics``, ``pairs``, ``scores``, ``score_pairs``, ``tails``, ``tail_pairs``, ``trends``,
        ``pointwise`` and, with ``by``, ``breakdown`` and ``breakdown_pairs``.

    Examples
    --------
    >>> import bayescal as bc
    >>> cal, val = bc.split(bc.datasets.simulate(100, 30), 60, random_state=0)
    >>> models = [bc.PLSR(n_components=n).fit(cal.spectra, "nitrogen") for n in (1, 8)]
    >>> result = bc.compare({"few": models[0], "many": models[1]}, val.spectra, "nitrogen")
    >>> result.pairs.better.item()
    'many'
    """
    models = named(models)
    for name, value, limit in (("ci_prob", ci_prob, 1), ("tail", tail, 0.5)):
        if not 0 < value < limit:
            raise ValueError(f"{name} is {value}. Give a share between 0 and {limit}.")
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither to compare by cross-validation.")
    if X is not None:
        evidence = from_validation_set(models, X, y, by, replicates, groups, ci_prob, keep_seen)
    elif replicates is not None or groups is not None:
        name = "groups" if replicates is None else "replicates"
        raise ValueError(f"{name} marks validation scans. Without X, give it to each fit.")
    else:
        evidence = from_cross_validation(models, by, ci_prob)
    scored = evidence.scored
    if (n_exact := len(set(scored.sample[scored.exact]))) < paired.MIN_SAMPLES:
        raise ValueError(
            f"Too few samples to compare on: {n_exact} with a reference"
            + ("" if scored.exact.all() else " that is not a limit")
            + f". It takes at least {paired.MIN_SAMPLES}, and some dozens to tell models apart."
        )
    gross = _gross_errors(evidence)
    notes = [*evidence.notes, *_how_counted(scored), *gross]
    for note in notes:
        logger.warning(note)
    tables = _tables(evidence, tail)
    opening = [*evidence.flaws, *evidence.caveats]
    if gross:
        opening.append("The errors below are mostly those of a few samples, which a note names.")
    return result_tree(
        f"Comparison for {evidence.target} on {scored.n_samples} {evidence.source} samples",
        tables,
        [*opening, *comparison_verdict(tables, ci_prob, fair=not evidence.flaws)],
        notes,
        target=evidence.target,
        source=evidence.source,
        ci_prob=ci_prob,
    )


def named(models: Any) -> dict[str, Any]:
    """Models by name. Those in a list take their class's."""
    if isinstance(models, Mapping) and not isinstance(models, xr.DataTree | xr.Dataset):
        names, items = [str(name) for name in models], list(models.values())
    else:
        items = list(models) if isinstance(models, list | tuple) else [models]
        names = [type(model).__name__ for model in items]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"The models are {names}. Give each a name of its own, as in "
            '{"GPR": gpr, "PLSR": pls}.'
        )
    return dict(zip(names, items, strict=True))


def _how_counted(scored: Scored) -> list[str]:
    notes = []
    if not scored.exact.all():
        notes.append(
            f"{np.sum(~scored.exact)} references are only limits. In a model's RMSEP each counts "
            "with the error that is to be expected beyond its limit, and in a pair's ratios with "
            "the least error that it allows. The ends of the range and the trends leave them out."
        )
    if scored.blocks is not None and len(scored.names) > 1:
        notes.append(
            f"The {scored.n_samples} samples fall into {scored.blocks.max() + 1} groups or runs of "
            "related samples, which may share their errors. The pairs' intervals allow for that."
        )
    return notes


def _gross_errors(evidence: Evidence) -> list[str]:
    """A mistyped reference swamps every model's error alike, and hides their differences."""
    scored = evidence.scored
    suspect, squares = missed_by_all(scored), scored.least_errors**2
    if not np.any(squares[:, suspect].sum(axis=1) > squares[:, ~suspect].sum(axis=1)):
        return []
    return [
        f"Every model misses {suspect.sum()} sample(s) by so much that they dominate the errors. "
        f"Check their references and spectra: {listing(evidence.ids[suspect])}."
    ]


def _tables(evidence: Evidence, tail: float) -> dict[str, xr.Dataset]:
    scored, units = evidence.scored, evidence.units
    each, pairs = {"model": scored.names}, {"pair": scored.names}
    level = percent(scored.ci_prob)
    tables = {
        "metrics": (scored.accuracy(), each, "Accuracy"),
        "pairs": (scored.paired_accuracy(), pairs, f"Each pair, with {level} intervals"),
        "scores": (scored.scores(), each, f"Predictive distributions and {level} intervals (± se)"),
        "score_pairs": (scored.paired_scores(), pairs, "First less second (± paired se)"),
        "trends": (scored.trends(), each, "Line and parabola of predicted on reference"),
    }
    groups = {
        name: labelled(columns, coords, units, caption)
        for name, (columns, coords, caption) in tables.items()
    }
    ends = {
        f"{end} {percent(tail)}": scored.extreme(tail, end == "highest")
        for end in ("lowest", "highest")
    }
    groups["tails"], groups["tail_pairs"] = _by_subset(ends, units, "At the ends of the range")
    subsets = {
        f"{name} = {level}": scored[rows]
        for name, column in evidence.columns.items()
        for level, rows in levels_of(column).items()
    }
    if subsets:
        caption = f"By {', '.join(evidence.columns)}"
        groups["breakdown"], groups["breakdown_pairs"] = _by_subset(subsets, units, caption)
    points = scored.values | {"reference": scored.reference}
    if scored.censoring is not None:
        points["censoring"] = scored.censoring
    groups["pointwise"] = labelled(points, each | {SAMPLE: evidence.ids}, units).assign_coords(
        replicate_of=(SAMPLE, evidence.ids[first_rows(scored.sample)[scored.sample]])
    )
    return {name: g for name, g in groups.items() if len(scored.names) > 1 or "pair" not in g.dims}


def _by_subset(
    subsets: dict[str, Scored], units: str | None, caption: str
) -> tuple[xr.Dataset, xr.Dataset]:
    parts = list(subsets.values())
    names, labels = parts[0].names, {"subset": list(subsets)}
    columns = stack_columns([part.accuracy() | part.scores() for part in parts])
    brief = {name: columns[name] for name in (*_BRIEF, "coverage", "log_score", "crps")}
    pairs = stack_columns([part.paired_accuracy() for part in parts])
    return (
        labelled(brief, labels | {"model": names}, units, caption),
        labelled(pairs, labels | {"pair": names}, units, f"{caption}: each pair"),
    )
