"""Fit a calibration to spectra with laboratory values, and save it as a model file."""

from __future__ import annotations

import argparse
import inspect
import logging
import shlex
import sys
from contextlib import ExitStack
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayescal as bc
from bayescal.cli import options, routine
from bayescal.cli.model_files import target_paths, write_model_list
from bayescal.cli.model_options import (
    KERNEL_FORMS,
    MODELS,
    add_covariates_option,
    add_preprocess_option,
    parse_kernel,
    parse_steps,
    with_covariates,
)
from bayescal.cli.workers import add_jobs_option, n_jobs, started
from bayescal.core.file_kinds import Kind

if TYPE_CHECKING:
    import xarray as xr

# Each is passed to the model's constructor under its own name, if it is given.
_SETTINGS: dict[str, dict[str, Any]] = {
    "response": {
        "choices": ["identity", "log", "sqrt"],
        "help": "the scale to model the references on; log and sqrt keep limits positive",
    },
    "noise": {
        "choices": ["gaussian", "student_t"],
        "help": "auto, gpr: student_t resists wrong references (default: gaussian)",
    },
    "kernel": {"metavar": "KERNEL", "help": f"gpr: {KERNEL_FORMS} (default: rbf)"},
    "inference": {"choices": ["nuts", "map", "evidence", "loo"], "help": "gpr (default: nuts)"},
    "draws": {"type": int, "metavar": "N", "help": "gpr: NUTS draws in each chain"},
    "tune": {"type": int, "metavar": "N", "help": "gpr: NUTS tuning steps"},
    "chains": {"type": int, "metavar": "N", "help": "gpr: NUTS chains"},
    "target_accept": {"type": float, "metavar": "P", "help": "gpr: NUTS acceptance rate"},
    "bands": {"type": int, "metavar": "N", "help": "gpr: learn the relevance of N bands"},
    "approximation": {
        "choices": ["auto", "exact", "sparse"],
        "help": "gpr (default: exact unless the set is large)",
    },
    "n_inducing": {"type": int, "metavar": "N", "help": "gpr: inducing points of the sparse GP"},
    "n_components": {
        "type": int,
        "metavar": "N",
        "help": "plsr, pcr: factors (default: by cross-validation)",
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="SPECTRA", help="files, folders or patterns")
    parser.add_argument(
        "-t",
        "--target",
        action="append",
        required=True,
        metavar="COLUMN",
        help="the reference values' column; repeat it, or write fat,protein, for several",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="MODEL.nc",
        help="the model file; several targets each get one, as MODEL.TARGET.nc",
    )
    parser.add_argument(
        "--report",
        metavar="PAGE.html",
        type=routine.ending_in(*routine.PAGE),
        help="also write a page with every sample's error, and what was merged or left out",
    )
    add_jobs_option(parser, "targets to fit")
    model = parser.add_argument_group("the model")
    model.add_argument(
        "--model", choices=list(MODELS), type=str.lower, default="auto", help="(default: auto)"
    )
    add_preprocess_option(model)
    model.add_argument("--seed", type=int, default=0, help="(default: 0)")
    for name, settings in _SETTINGS.items():
        model.add_argument(options.flag(name), **settings)
    samples = parser.add_argument_group("the samples")
    samples.add_argument(
        "--groups", metavar="COLUMN", help="years, batches or sites, to be left out whole"
    )
    add_covariates_option(samples)
    samples.add_argument(
        "--replicates", metavar="COLUMN", help="equal for scans of one sample (default: the ids)"
    )
    samples.add_argument(
        "--reference-sd",
        metavar="SD|COLUMN",
        help="auto, gpr: the laboratory's standard deviation, as a number or a column",
    )
    samples.add_argument(
        "--unlabeled", metavar="SPECTRA", help="plsr, pcr: more spectra, without references"
    )
    samples.add_argument(
        "--unlabeled-rows",
        action="store_true",
        help="plsr, pcr: use the rows that have no reference as unlabeled spectra",
    )
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from bayescal.core.files import atomic_path
    from bayescal.io import reference, select_rows
    from bayescal.io.columns import rows_meeting

    everything = options.read(args.data, args, where=[])
    unchosen = everything.sample_id.values[~rows_meeting(everything, args.where)]
    data, covariates = with_covariates(select_rows(everything, args.where), args.covariates)
    columns = (reference(data, name) for name in options.column_names(data, args.target))
    targets = {str(values.name): values for values in columns}
    paths = target_paths(args.output, list(targets))
    output = Path(args.output).expanduser()
    outputs: list[Any] = [(output, Kind.MODEL_LIST)] if len(paths) > 1 else []
    outputs += [*((path, Kind.MODEL) for path in paths), (args.report, Kind.PAGE)]
    options.check_outputs(outputs, [args.data, args.unlabeled], args)
    if args.reference_sd and len(targets) > 1:
        raise ValueError("--reference-sd describes one target. Fit the targets one at a time.")
    if both := [name for name in covariates if name in targets]:
        raise ValueError(f"{both[0]} is a target, so it cannot be a covariate too. Choose one.")

    more = options.read(args.unlabeled, args, [], references=False) if args.unlabeled else None
    left_out = {f"by --where {' '.join(args.where)}": unchosen} if len(unchosen) else {}
    tasks = []
    for values in targets.values():
        model, arguments = _build_model(args, covariates), _fit_arguments(args, data, values, more)
        _require_options(args.model, arguments, "fit")
        tasks.append(partial(_fit_target, model, data.spectra, values, left_out, arguments))
    models, n_workers = [], min(n_jobs(args), len(tasks))
    # Each worker saves its own model, and no file takes its place until every fit has ended.
    with ExitStack() as stack:
        drafts = [stack.enter_context(atomic_path(path)) for path in paths]
        tasks = [partial(task, draft) for task, draft in zip(tasks, drafts, strict=True)]
        for model, logged in stack.enter_context(started(tasks, n_workers * (n_workers > 1))):
            describe(model, logged)
            models.append(model)
    if len(paths) > 1:
        write_model_list(output, list(targets))
    print(f"Saved {', '.join(map(str, paths))}.")
    if args.report:
        source = ", ".join(routine.input_names(args.data))
        bc.report.calibration_page(*models, source=source).write(args.report)
        print(f"Wrote the calibration report {args.report}.")
    print(f"To use it: bayescal predict {shlex.quote(args.output)} SPECTRA -o predictions.csv")


def _fit_target(
    model: Any, X: Any, y: Any, left_out: dict[str, Any], arguments: dict[str, Any], path: Path
) -> tuple[Any, list[str]]:
    try:
        logged = fit_quietly(model, X, y, **arguments)
    except ValueError as error:
        raise ValueError(f"Cannot fit {y.name}. {error}") from error
    for reason, ids in left_out.items():
        model.record_left_out(ids, reason)
    model.save(path)
    return model, logged


def fit_quietly(model: Any, X: Any, y: Any, **arguments: Any) -> list[str]:
    """Fit a model, and return what it logged."""
    logger, held = logging.getLogger("bayescal"), BufferingHandler(capacity=1000)
    logger.addHandler(held)
    try:
        model.fit(X, y, **arguments)
    finally:
        logger.removeHandler(held)
    return list(dict.fromkeys(record.getMessage() for record in held.buffer))


def describe(model: Any, logged: list[str]) -> None:
    """Print a model, and then whatever its fit logged that the description lacks."""
    from bayescal.models.auto.description import without_members

    print(description := without_members(str(model)), flush=True)
    for message in logged:
        if message not in description:
            print(f"warning: {message}", file=sys.stderr)


def _build_model(args: argparse.Namespace, covariates: list[str]) -> Any:
    settings = {name: getattr(args, name) for name in _SETTINGS}
    settings["kernel"] = parse_kernel(args.kernel)
    settings |= {"preprocess": parse_steps(args.preprocess), "covariates": covariates or None}
    given = {name: value for name, value in settings.items() if value is not None}
    _require_options(args.model, given, "__init__")
    return getattr(bc, MODELS[args.model])(random_state=args.seed, **given)


def _require_options(model: str, given: dict[str, Any], method: str) -> None:
    def accepts(choice: str, name: str) -> bool:
        return name in inspect.signature(getattr(getattr(bc, MODELS[choice]), method)).parameters

    for name in given:
        if not accepts(model, name):
            able = [choice for choice in MODELS if accepts(choice, name)]
            raise ValueError(
                f"--model {model} does not take {options.flag(name)}. "
                f"Leave it out, or use --model {' or '.join(able)}."
            )


def _fit_arguments(
    args: argparse.Namespace, data: xr.Dataset, values: xr.DataArray, more: xr.Dataset | None
) -> dict[str, Any]:
    import numpy as np

    from bayescal.core.alignment import align
    from bayescal.core.spectra import as_matrix, axis_of
    from bayescal.io import column, reference
    from bayescal.io.numbers import Notation

    names = {"groups": args.groups, "replicates": args.replicates}
    arguments: dict[str, Any] = {key: column(data, name) for key, name in names.items() if name}
    if args.reference_sd:
        number = Notation().parse(args.reference_sd.replace(",", "."))
        arguments["reference_sd"] = reference(data, args.reference_sd) if number is None else number
    unlabeled = [data.spectra.values[values.isnull().values]] if args.unlabeled_rows else []
    if more is not None:
        try:
            unlabeled.append(align(*as_matrix(more.spectra), axis_of(data.spectra), "the model"))
        except ValueError as error:
            raise ValueError(f"--unlabeled {args.unlabeled}: {error}") from error
    if unlabeled:
        arguments["unlabeled"] = unlabeled[0] if len(unlabeled) == 1 else np.vstack(unlabeled)
    return arguments
