"""Test a calibration on independent samples: bias, SEP, slope, RMSEP, RPD, outliers, coverage.

Several models, or the name that a fit of several targets was given, make one report. A bad
spectrum or file is left out, and the report names it.
"""

import argparse
from typing import Any

import bayescal as bc
from bayescal.cli import Status, options, routine
from bayescal.cli.model_files import load_models, models_and_spectra
from bayescal.core.file_kinds import Kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.nc", help="a model file; more may follow it")
    parser.add_argument(
        "data", nargs="+", metavar="SPECTRA", help="spectra with references, new to the model"
    )
    parser.add_argument(
        "-t",
        "--target",
        action="append",
        metavar="COLUMN",
        help="the references' column (default: each model's own); of several models, those to test",
    )
    routine.add_output_option(parser, routine.PAGE)
    routine.add_replicates_option(parser)
    routine.add_groups_option(parser)
    parser.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="also give the figures for each product, instrument or the like; may be repeated",
    )
    routine.add_strict_option(parser, "a test fails")
    tests = parser.add_argument_group("the tests")
    for name, default, text in (
        ("--alpha", 0.05, "how often a test fails a sound calibration (default: 0.05)"),
        ("--ci-prob", 0.95, "of the intervals (default: 0.95)"),
    ):
        tests.add_argument(name, type=float, default=default, metavar="P", help=text)
    for name, text in (
        ("--max-rmsep", "the RMSEP needed (default: what cross-validation allows)"),
        ("--min-rpd", "the RPD needed (default: 2)"),
    ):
        tests.add_argument(name, action="append", default=[], metavar="[TARGET=]X", help=text)
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> Status:
    from bayescal.cli.batch import Batch
    from bayescal.io import reference

    paths, sources = models_and_spectra(args.model, args.data)
    options.check_outputs([routine.output(args, Kind.PAGE)], [*paths, sources], args)
    models = load_models(paths)
    batch = Batch(sources, models, args, combined=False)
    data = batch.sound_spectra().to_dataset(name="spectra")
    models, columns = _paired(models, options.column_names(data, args.target))
    y: Any = {name: reference(data, column) for name, column in columns.items()}
    needs: dict[str, Any] = {
        "max_rmsep": options.by_target(args, "max_rmsep", list(models)),
        "min_rpd": options.by_target(args, "min_rpd", list(models), shared=True),
    }
    subject: Any = models
    if len(models) == 1:
        (subject,), (y,) = models.values(), y.values()
        needs = {option: value for option, each in needs.items() for value in each.values()}
    result = bc.validate(
        subject,
        data.spectra,
        y,
        replicates=routine.optional_column(data, args.replicates),
        groups=options.column_name(data, args.groups),
        by={
            str(name): data[name]
            for name in (options.column_name(data, n) for n in options.column_names(data, args.by))
        },
        alpha=args.alpha,
        ci_prob=args.ci_prob,
        **needs,
    )
    batch.note_failures(result)
    routine.show_and_write(result, args, lambda path: bc.report.validation_page(result).write(path))
    batch.report_failures()
    if args.strict and not result.attrs["passed"]:
        return Status.ALARM
    return Status.SOME_FAILED if batch.failures else Status.DONE


def _paired(models: dict[str, Any], named: list[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The models to test, and each one's column of references."""
    from bayescal.core.names import name_key

    own = {name: model.predictor_.target for name, model in models.items()}
    if not named:
        return models, own
    keys = set(map(name_key, named))
    if keys <= set(map(name_key, own.values())):
        chosen = {name: target for name, target in own.items() if name_key(target) in keys}
        return {name: models[name] for name in chosen}, chosen
    if len(named) == 1 and len(set(own.values())) == 1:
        return models, dict.fromkeys(models, named[0])
    pairs = zip(map(name_key, named), map(name_key, own.values()), strict=False)
    crossed = any(given != target and target in keys for given, target in pairs)
    if crossed or len(named) != len(models):
        raise ValueError(
            f"--target names {', '.join(named)}, but the models are of {', '.join(own.values())}. "
            "Name some of those, or give one column for each model, in that order."
        )
    return models, dict(zip(models, named, strict=True))
