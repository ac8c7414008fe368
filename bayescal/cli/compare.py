"""Compare PLSR, LS-SVM and the Gaussian processes on your data, and write one HTML page.

The models are fitted on a calibration set and scored on a validation set: a random 30% of the
samples, your own split, or a second file. Repeated splits and a learning curve follow.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayescal as bc
from bayescal.cli import options
from bayescal.cli.model_options import (
    MODELS,
    add_covariates_option,
    add_preprocess_option,
    parse_steps,
    with_covariates,
)
from bayescal.cli.workers import add_jobs_option, n_jobs, started
from bayescal.core.file_kinds import Kind

if TYPE_CHECKING:
    import xarray as xr

#: By name, a study or why it failed.
type _Outcome = dict[str, xr.DataTree | str]

_SPLITS_AND_CURVE = ["repeated_splits", "learning_curve"]
_DEFAULT_MODELS = ("plsr", "lssvm", "gpr", "auto")
_GAUSSIAN_PROCESSES = ("gpr", "auto")
_SPLIT_METHODS = ("random", "kennard-stone", "duplex")
_CROSS_VALIDATION = "none"
#: The paper's calibration size, which keeps the quick studies quick on a large file.
_QUICK_CALIBRATION = 360
_MAX_LSSVM_SAMPLES = 4000
_SMALL_CALIBRATION = 60
_LEAST_FOR_STUDIES = 20
_CHOSEN = (
    "The preprocessing is what PLSR's cross-validation prefers on the calibration samples; "
    "--preprocess sets it instead."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="SPECTRA", help="files, folders or patterns")
    options.add_target_option(parser)
    parser.add_argument(
        "-o", "--output", default="comparison.html", metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument("--results", metavar="FILE", help="also save the numbers, as netCDF")
    parser.add_argument(
        "--models",
        default="",
        metavar="NAMES",
        help=f"some of {', '.join(MODELS)}; default: {','.join(_DEFAULT_MODELS)}",
    )
    add_preprocess_option(parser)
    add_covariates_option(parser)
    parser.add_argument(
        "--by", action="append", metavar="COLUMN", help="break the results down; may be repeated"
    )
    parser.add_argument(
        "--studies",
        choices=("quick", "full", "none"),
        default="quick",
        help=f"quick (the default) calibrates on at most {_QUICK_CALIBRATION} samples, with GPR at "
        "its posterior mode and without AutoGPR; full uses every model as it is",
    )
    parser.add_argument("--n-splits", type=int, default=5, metavar="N", help="default: 5")
    add_jobs_option(parser, "fits")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")

    group = parser.add_argument_group("the validation set")
    source = group.add_mutually_exclusive_group()
    source.add_argument(
        "--validation",
        nargs="+",
        metavar="SPECTRA",
        help="its own files, read with the same options",
    )
    source.add_argument(
        "--split",
        metavar="HOW",
        help="its rows, such as set=test or 'year>=2013'; random (the default), kennard-stone or "
        "duplex; or none, to compare by cross-validation",
    )
    group.add_argument(
        "--n-calibration", type=int, metavar="N", help="spectra to calibrate on; default: 70%%"
    )
    group.add_argument("--replicates", metavar="COLUMN", help="equal for scans of one sample")
    group.add_argument(
        "--groups", metavar="COLUMN", help="years, batches or sites, which are held out whole"
    )
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    options.check_outputs(
        [(args.output, Kind.PAGE), (args.results, Kind.RESULT)], [args.data, args.validation], args
    )

    from bayescal.core.threads import one_blas_thread
    from bayescal.evaluation.resampling import with_chosen_preprocessing

    if args.n_splits < 1:
        raise ValueError(f"--n-splits is {args.n_splits}. Give 1 or more, or use --studies none.")
    steps = parse_steps(args.preprocess)
    notes: list[str] = []
    data, covariates = with_covariates(_read(args.data, args, notes), args.covariates)
    calibration, validation, how = _divide(data, args, notes)
    for name in args.by or ():  # a misspelt name is found before the fits
        options.column_name(calibration if validation is None else validation, name)
    templates = _models(args, steps, covariates, calibration, notes)
    own_split = args.validation or (args.split or "random") not in _SPLIT_METHODS
    plan = _plan_studies(templates, calibration if own_split else data, args, steps is None, notes)
    if plan and own_split and validation is not None:
        notes.append("The repeated splits and the learning curve use the calibration rows only.")

    # A worker runs the first study, since the second needs the sampler compiled here. It fits
    # AutoGPR too, unless on a small set that study is longer than all the rest.
    samples = _samples(templates, calibration, args)
    has_time = not plan or len(samples) > 2 * _QUICK_CALIBRATION or n_jobs(args) > 2
    apart = [name for name in templates if name == "AutoGPR" and len(templates) > 1 and has_time]
    tasks: list[Any] = [*(partial(_fitted, templates[name], samples) for name in apart), *plan[:1]]
    studies: dict[str, xr.DataTree] = {}
    # Idle BLAS threads spin, and would take the worker's core.
    threads = nullcontext() if has_time else one_blas_thread
    with started(tasks, int(n_jobs(args) > 1)) as from_worker, threads:
        here = {name: model for name, model in templates.items() if name not in apart}
        if steps is None and set(here) != {"AutoGPR"}:
            X, y, marks = _arguments(calibration, args)
            here = with_chosen_preprocessing(here, X, y, **marks, random_state=args.seed)
            notes.append(_CHOSEN)
        here = {name: _fitted(model, samples) for name, model in here.items()}
        models = {name: next(from_worker) if name in apart else here[name] for name in templates}
        comparison = _compare(models, calibration, validation, args, notes)
        second = [task() for task in plan[1:]]
        page = bc.report.comparison_page(
            comparison,
            models,
            _finished(chain(from_worker, second), studies, notes),
            subtitle=f"{_names(args.data)}: {how}.",
            notes=notes,
        )
    page.write(args.output)
    if args.results:
        comparison.assign(studies).save(args.results)
    print(f"Wrote {' and '.join(filter(None, [args.output, args.results]))}.")


def _samples(templates: dict[str, Any], data: xr.Dataset, args: argparse.Namespace) -> Any:
    """Cross-validations can be compared only on the same samples, which covariates help to tell."""
    from bayescal.core.samples import collect_samples

    X, y, marks = _arguments(data, args)
    covariates = max((model.covariate_names() for model in templates.values()), key=len)
    return collect_samples(X, y, **marks, covariates=covariates, censored=True)


def _fitted(template: Any, samples: Any) -> Any:
    from sklearn.base import clone

    own = samples if template.covariate_names() else replace(samples, covariates={})
    model = clone(template).fit_samples(own)
    str(model)  # finds the limits and the relevance that the page needs, on this core
    return model


def _compare(
    models: dict[str, Any],
    calibration: xr.Dataset,
    validation: xr.Dataset | None,
    args: argparse.Namespace,
    notes: list[str],
) -> Any:
    """The comparison, whose verdict is printed at once."""
    from bayescal.core.results import statements
    from bayescal.io import column

    scored = calibration if validation is None else validation
    by = [column(scored, name) for name in args.by or ()]
    for note in dict.fromkeys(note for model in models.values() for note in model.notes_):
        _tell(f"Calibration set: {note}", notes)
    if validation is None:
        comparison = bc.compare(models, by=by)
    else:
        grouped = options.column_name(calibration, args.groups) in validation
        X, y, marks = _arguments(validation, args, with_groups=grouped)
        comparison = bc.compare(models, X, y, by=by, **marks)
        if args.groups:
            notes.append(f"The verdict is for the {args.groups} held out here; others may differ.")
    print(*statements(comparison, "verdict"), sep="\n", flush=True)
    return comparison


def _tell(note: str, notes: list[str]) -> None:
    """What bears on the result goes both to the terminal and on the page."""
    print(note)
    notes.append(note)


def _read(paths: list[str], args: argparse.Namespace, notes: list[str]) -> xr.Dataset:
    """The rows with a reference, so that a split's shares are shares of those."""
    from bayescal.io import reference

    data = options.read(paths, args)
    known = reference(data, args.target).notnull().values
    if not known.any():
        raise ValueError(
            f"No row of {_names(paths)} has a value of {args.target}. Check the column."
        )
    if not known.all():
        _tell(f"Left out {(~known).sum()} row(s) with no {args.target}.", notes)
    return data.isel(sample_id=known)


def _divide(
    data: xr.Dataset, args: argparse.Namespace, notes: list[str]
) -> tuple[xr.Dataset, xr.Dataset | None, str]:
    """The calibration set, the validation set if there is one, and how they came about."""
    from bayescal.core.repeats import blank
    from bayescal.io import column, select_rows

    method = args.split or "random"
    if args.n_calibration is not None and (args.validation or method not in _SPLIT_METHODS):
        raise ValueError("--n-calibration has no use with your own split. Leave it out.")
    if args.validation:
        validation = with_covariates(_read(args.validation, args, notes), args.covariates)[0]
        return data, validation, f"validated on {_names(args.validation)}"
    if method == _CROSS_VALIDATION:
        return data, None, "compared by cross-validation"
    if method in _SPLIT_METHODS:
        whole = args.groups or args.replicates
        calibration, validation = bc.split(
            data,
            args.n_calibration,
            method=method,
            random_state=args.seed,
            replicates=column(data, whole) if whole else None,
        )
        kept = f" that keeps each {args.groups} whole" if args.groups else ""
        return calibration, validation, f"a {method} split{kept}"
    if not set(method) & set("=<>"):
        raise ValueError(
            f"--split is {method!r}. Name the validation rows, as in set=test, or give one of "
            f"{', '.join(_SPLIT_METHODS)} or {_CROSS_VALIDATION}."
        )
    validation = select_rows(data, [method])
    if validation.sizes["sample_id"] == data.sizes["sample_id"]:
        raise ValueError(f"Every row has {method}, which leaves none to calibrate on.")
    calibration = data.drop_sel(sample_id=validation.sample_id)
    if args.replicates:
        # A fitted model does not keep these marks, so compare could not notice the overlap.
        marks = column(data, args.replicates)
        shared = marks.isin(column(calibration, args.replicates).values).values
        shared = (shared & ~blank(marks.values))[data.sample_id.isin(validation.sample_id)]
        if shared.all():
            raise ValueError(
                f"Every row with {method} shares its {args.replicates} with a calibration row, "
                "so none is an independent test. Choose another split."
            )
        if shared.any():
            what = f"{shared.sum()} validation row(s) whose {args.replicates}"
            _tell(f"Left out {what} is also in the calibration set.", notes)
            validation = validation.isel(sample_id=~shared)
    return calibration, validation, f"validated on the rows with {method}"


def _models(
    args: argparse.Namespace,
    steps: list[Any] | None,
    covariates: list[str],
    data: xr.Dataset,
    notes: list[str],
) -> dict[str, Any]:
    from bayescal.core.censoring import parse_censored
    from bayescal.io import reference

    names = [name.strip().lower().replace("-", "") for name in args.models.split(",") if name]
    if unknown := [name for name in names if name not in MODELS]:
        raise ValueError(f"--models has no {unknown[0]!r}. Choose from {', '.join(MODELS)}.")
    if not names:
        names = list(_DEFAULT_MODELS)
        if parse_censored(reference(data, args.target).values)[1].any():
            names = list(_GAUSSIAN_PROCESSES)
            _tell("Some references are only limits, which PLSR and LS-SVM cannot use.", notes)
        elif data.sizes["sample_id"] > _MAX_LSSVM_SAMPLES:
            names.remove("lssvm")
            notes.append("LS-SVM is slow on so many samples. Name it in --models to include it.")
    if "auto" in names and (steps is not None or len(names) > 1):
        notes.append("AutoGPR takes the spectra as they are, and chooses its own preprocessing.")
    if covariates and not set(names) & set(_GAUSSIAN_PROCESSES):
        raise ValueError("Only gpr and auto take --covariates. Add one of them to --models.")
    if covariates:
        notes.append(f"The Gaussian processes also use {', '.join(covariates)}.")
    return {
        "LS-SVM" if name == "lssvm" else MODELS[name]: getattr(bc, MODELS[name])(
            preprocess=None if name == "auto" else steps,
            random_state=args.seed,
            **({"covariates": covariates} if covariates and name in _GAUSSIAN_PROCESSES else {}),
        )
        for name in names
    }


def _arguments(
    data: xr.Dataset, args: argparse.Namespace, with_groups: bool = True
) -> tuple[xr.DataArray, xr.DataArray, dict[str, Any]]:
    from bayescal.io import column, reference

    names = {"replicates": args.replicates} | ({"groups": args.groups} if with_groups else {})
    marks = {option: column(data, name) if name else None for option, name in names.items()}
    return data.spectra, reference(data, args.target), marks


def _plan_studies(
    models: dict[str, Any],
    data: xr.Dataset,
    args: argparse.Namespace,
    choose: bool,
    notes: list[str],
) -> list[Callable[[], _Outcome]]:
    from sklearn.base import clone

    from bayescal.evaluation.studies import inference_study, splits_and_curve
    from bayescal.evaluation.validation_set import collect_validation

    if args.studies == "none":
        return []
    X, y, marks = _arguments(data, args)
    n_samples = collect_validation(X, y, marks["replicates"], censored=True).n_samples
    if n_samples < _LEAST_FOR_STUDIES:
        notes.append(f"{n_samples} samples are too few for repeated splits or a learning curve.")
        return []
    size = int((args.n_calibration or 0.7 * len(y)) / len(y) * n_samples + 1e-9)
    gpr = models.get("GPR")
    if args.studies == "quick":
        size = size if args.n_calibration else min(size, _QUICK_CALIBRATION)
        if "AutoGPR" in models:
            notes.append("The studies leave out AutoGPR, to save time. --studies full includes it.")
        models = {name: model for name, model in models.items() if not name.endswith("GPR")}
        if gpr is not None:
            models["GPR (MAP)"] = clone(gpr).set_params(inference="map")
    if not models:
        return []
    shared = marks | {
        "n_splits": args.n_splits,
        "choose_preprocess": choose,
        "random_state": args.seed,
    }
    curve = shared | {"n_calibration": size, "n_jobs": max(n_jobs(args) - 1, 1)}
    plan = [partial(_study, _SPLITS_AND_CURVE, splits_and_curve, models, X, y, **curve)]
    if gpr is not None:
        small = shared | {"n_calibration": min(size, _SMALL_CALIBRATION)}
        plan.append(partial(_study, ["inference_study"], inference_study, gpr, X, y, **small))
    return list(plan)


def _study(names: list[str], study: Callable[..., Any], *given: Any, **options: Any) -> _Outcome:
    try:
        found = study(*given, **options)
    except ValueError as error:
        # A small subset may not calibrate where the whole set did. The comparison stands.
        outcome: _Outcome = {}
        if len(names) > 1:
            outcome = _study(names[:1], bc.repeated_splits, *given, **options)
        return outcome | {names[-1]: str(error)}
    return dict(zip(names, found if len(names) > 1 else [found], strict=True))


def _finished(
    outcomes: Iterable[_Outcome], studies: dict[str, xr.DataTree], notes: list[str]
) -> Iterator[xr.DataTree]:
    """The studies as they end. Each also joins ``studies``, or ``notes`` if it failed."""
    for name, found in chain.from_iterable(outcome.items() for outcome in outcomes):
        if isinstance(found, str):
            _tell(f"No {name.replace('_', ' ')}, since one of its fits failed: {found}", notes)
        else:
            studies[name] = found
            yield found


def _names(paths: list[str]) -> str:
    first = Path(paths[0]).name
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1} more"
