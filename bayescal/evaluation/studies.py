"""The three studies of Cui and Fearn, on any data and any models."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone

from bayescal.core.results import Result, result_tree
from bayescal.core.samples import MIN_SAMPLES
from bayescal.core.spectra import counted
from bayescal.evaluation import metrics
from bayescal.evaluation.comparison import named
from bayescal.evaluation.labels import labelled
from bayescal.evaluation.resampling import CI_PROB, Resampler, Split
from bayescal.evaluation.scored import Columns, Scored, pairs_of, stack_columns
from bayescal.evaluation.verdict import curve_verdict, percent, splits_verdict
from bayescal.models.gpr import GPR

_SMALLEST_SIZE, _N_SIZES = 20, 6
_SCORES = ("coverage", "log_score", "crps")


def repeated_splits(
    models: Any,
    X: Any,
    y: Any,
    *,
    n_splits: int = 5,
    n_calibration: int | float | None = None,
    replicates: Any = None,
    groups: Any = None,
    choose_preprocess: bool = False,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Result:
    """Compare models on several random splits (Cui and Fearn's tables 1 to 3).

    Parameters
    ----------
    models : mapping of str to model, or list of models
        Copies are fitted, so these stay as they are.
    X : DataArray, DataFrame or array
    y : array-like or str
        References, which may be limits such as ``"<0.1"`` if every model takes them. Here and
        below, a string names a coordinate of ``X``.
    n_splits : int
    n_calibration : int or float, optional
        Physical samples in each calibration set, or their share; by default 70%.
    replicates : array-like, str or False, optional
        Equal for scans of one sample, which stay together. By default they are found.
    groups : array-like or str, optional
        Years, batches or sites. Each goes whole to one side, and the fits are given them.
    choose_preprocess : bool
        Give the models that have no ``preprocess`` the steps that PLSR's cross-validation prefers,
        chosen afresh on each calibration set.
    n_jobs : int, optional
        As in joblib, whose backend it uses. The result does not depend on it.
    random_state : int
        Seed of the splits, and of the models that have none.

    Returns
    -------
    xarray.DataTree
        ``summary`` and ``pair_summary`` over the splits; ``metrics`` and ``pairs`` for each.

    Examples
    --------
    >>> import bayescal as bc
    >>> spectra = bc.datasets.simulate(80, 30).spectra
    >>> study = bc.repeated_splits([bc.PLSR(), bc.PCR()], spectra, "nitrogen", n_splits=3)
    >>> study.metrics.rmsep.shape
    (3, 2)
    """
    resampler = Resampler(named(models), X, y, replicates, groups, random_state)
    splits = resampler.splits(n_splits, n_calibration)
    scored = resampler.run([(split, None) for split in splits], choose_preprocess, n_jobs)
    return _splits_study(resampler, splits, scored)


def _splits_study(resampler: Resampler, splits: list[Split], scored: list[Scored]) -> Result:
    n_splits, sizes = len(splits), sorted({len(split.calibration) for split in splits})
    tables = _split_tables(scored, resampler.data.units)
    span = " to ".join(map(str, dict.fromkeys([sizes[0], sizes[-1]])))
    title = f"{counted(n_splits, 'random split')} with {span} calibration samples"
    return _study(title, tables, splits_verdict(tables), resampler)


def learning_curve(
    models: Any,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[int] | None = None,
    n_splits: int = 5,
    n_calibration: int | float | None = None,
    replicates: Any = None,
    groups: Any = None,
    choose_preprocess: bool = False,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Result:
    """The error against the size of the calibration set (Cui and Fearn's figure 5).

    Within a split, each calibration set holds the smaller ones, and all share one validation set.

    Parameters
    ----------
    sizes : sequence of int, optional
        Numbers of physical samples; by default six from 20 to ``n_calibration``.
    n_calibration : int or float, optional
        The samples that are not for validation: by default the largest size, or else 70%.
    models, X, y, n_splits, replicates, groups, choose_preprocess, n_jobs, random_state
        As in :func:`repeated_splits`.

    Returns
    -------
    xarray.DataTree
        ``summary`` by size and model, and ``metrics`` and ``pairs`` for each split and size.

    Examples
    --------
    >>> import bayescal as bc
    >>> spectra = bc.datasets.simulate(80, 30).spectra
    >>> curve = bc.learning_curve([bc.PLSR()], spectra, "nitrogen", sizes=[10, 50], n_splits=2)
    >>> bool(curve.summary.rmsep[1] < curve.summary.rmsep[0])
    True
    """
    resampler = Resampler(named(models), X, y, replicates, groups, random_state)
    if sizes is not None:
        if not len(sizes) or not all(isinstance(n, Integral) and n >= MIN_SAMPLES for n in sizes):
            raise ValueError(f"sizes is {sizes!r}. Give whole numbers of at least {MIN_SAMPLES}.")
        n_calibration = max(sizes) if n_calibration is None else n_calibration
    splits = resampler.splits(n_splits, n_calibration)
    most = min(len(split.calibration) for split in splits)
    steps = _default_sizes(most) if sizes is None else sorted({int(size) for size in sizes})
    if steps[-1] > most:
        raise ValueError(
            f"sizes goes up to {steps[-1]}, but a split has only {most} calibration samples. "
            "Ask for smaller sizes, or raise n_calibration."
        )
    trials = [(split, size) for split in splits for size in steps]
    return _curve_study(resampler, steps, resampler.run(trials, choose_preprocess, n_jobs))


def splits_and_curve(
    models: Any,
    X: Any,
    y: Any,
    *,
    n_splits: int = 5,
    n_calibration: int | float | None = None,
    replicates: Any = None,
    groups: Any = None,
    choose_preprocess: bool = False,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> tuple[Result, Result]:
    """:func:`repeated_splits` and :func:`learning_curve`, which share their largest fits."""
    resampler = Resampler(named(models), X, y, replicates, groups, random_state)
    splits = resampler.splits(n_splits, n_calibration)
    steps = _default_sizes(min(len(split.calibration) for split in splits))
    whole = [(split, len(split.calibration)) for split in splits]
    parts = [(split, size) for split in splits for size in steps]
    trials = list(dict.fromkeys(whole + parts))
    scored = dict(zip(trials, resampler.run(trials, choose_preprocess, n_jobs), strict=True))
    return (
        _splits_study(resampler, splits, [scored[trial] for trial in whole]),
        _curve_study(resampler, steps, [scored[trial] for trial in parts]),
    )


def _curve_study(resampler: Resampler, steps: list[int], scored: list[Scored]) -> Result:
    names, units, n_splits = scored[0].names, resampler.data.units, len(scored) // len(steps)
    grid = {"split": 1 + np.arange(n_splits), "size": steps}

    def on_grid(columns: Columns) -> Columns:
        return {name: v.reshape(n_splits, len(steps), -1) for name, v in columns.items()}

    columns, by_size = on_grid(_metrics(scored)), {"size": steps, "model": names}
    tables = {
        "summary": labelled(_summary(columns), by_size, units, "Means over the splits"),
        "metrics": labelled(columns, grid | {"model": names}, units),
    }
    if len(names) > 1:
        tables["pairs"] = labelled(on_grid(_pairs(scored)), grid | {"pair": names}, units)
    title = f"Learning curve on {counted(n_splits, 'random split')}"
    return _study(title, tables, curve_verdict(tables["summary"].rmsep), resampler)


def inference_study(
    model: Any,
    X: Any,
    y: Any,
    *,
    methods: Sequence[str] = ("loo", "evidence", "nuts"),
    n_calibration: int | float = 60,
    **options: Any,
) -> Result:
    """One GP under each way of setting its hyperparameters (Cui and Fearn's table 5).

    Parameters
    ----------
    model : GPR
        Its ``inference`` is replaced by each of ``methods``.
    methods : sequence of {"loo", "evidence", "map", "nuts"}
    n_calibration : int or float
        The methods differ most on small calibration sets.
    X, y, **options
        As in :func:`repeated_splits`.

    Returns
    -------
    xarray.DataTree
        As from :func:`repeated_splits`, with the methods as the models.

    Examples
    --------
    >>> import bayescal as bc
    >>> spectra = bc.datasets.simulate(80, 30).spectra
    >>> methods = ["loo", "evidence"]
    >>> study = bc.inference_study(bc.GPR(), spectra, "nitrogen", methods=methods, n_splits=1)
    >>> study.summary.model.values.tolist()
    ['loo', 'evidence']
    """
    if not isinstance(model, GPR):
        raise ValueError(f"inference_study needs a GPR, but got a {type(model).__name__}.")
    models = {method: clone(model).set_params(inference=method) for method in methods}
    for method in models.keys() & {"loo", "evidence"}:
        models[method].set_params(priors=None)
    study = repeated_splits(models, X, y, n_calibration=n_calibration, **options)
    study.attrs["title"] = f"Inference methods on {study.attrs['title']}"
    return study


def _default_sizes(most: int) -> list[int]:
    least = max(min(_SMALLEST_SIZE, most // 2), MIN_SAMPLES)
    sizes = np.geomspace(least, most, _N_SIZES)[:-1]
    rounded = 5 * np.round(sizes / 5).astype(int)
    return sorted({*rounded[rounded < most].tolist(), most})


def _metrics(scored: list[Scored]) -> Columns:
    parts = [(part.accuracy(), part.scores()) for part in scored]
    return stack_columns([own | {name: scores[name] for name in _SCORES} for own, scores in parts])


def _pairs(scored: list[Scored]) -> Columns:
    return stack_columns([part.paired_accuracy() for part in scored])


def _summary(columns: Columns) -> Columns:
    """Means over the splits, which lie along the first axis."""
    means = {name: columns[name].mean(axis=0) for name in ("rmsep", "bias", "sep", *_SCORES)}
    spread = metrics.sep(np.moveaxis(columns["rmsep"], 0, -1))
    return {"rmsep": means["rmsep"], "rmsep_sd": spread} | means


def _split_tables(scored: list[Scored], units: str | None) -> dict[str, xr.Dataset]:
    names, splits = scored[0].names, {"split": 1 + np.arange(len(scored))}
    columns = _metrics(scored)
    summary = _summary(columns)
    tables = {"summary": labelled(summary, {"model": names}, units, "Means over the splits")}
    each_split = {"metrics": labelled(columns, splits | {"model": names}, units, "Each split")}
    if len(names) > 1:
        pairs = _pairs(scored)
        first, second = pairs_of(len(names))
        tally = {
            "rmsep_ratio": metrics.ratio(summary["rmsep"][first], summary["rmsep"][second]),
            "first_better": np.sum(pairs["rmsep_ratio_upper"] < 1, axis=0),
            "second_better": np.sum(pairs["rmsep_ratio_lower"] > 1, axis=0),
        }
        tables["pair_summary"] = labelled(tally, {"pair": names}, units, "Ratios of the means")
        caption = f"Each split and pair, with {percent(CI_PROB)} intervals"
        each_split["pairs"] = labelled(pairs, splits | {"pair": names}, units, caption)
    return tables | each_split


def _study(
    title: str, tables: dict[str, xr.Dataset], verdict: list[str], resampler: Resampler
) -> Result:
    data = resampler.data
    return result_tree(
        title, tables, verdict, data.notes, target=data.target, seed=resampler.seed, ci_prob=CI_PROB
    )
