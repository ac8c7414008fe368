"""Add new laboratory values to a calibration, refit it, and save the result as a new model.

A sample that the model already has is not added again, but a new value for it replaces the old.
"""

import argparse

import bayescal as bc
from bayescal.cli import options, routine
from bayescal.core.file_kinds import Kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.nc", help="a model file")
    parser.add_argument(
        "data",
        nargs="*",
        metavar="SPECTRA",
        help="new spectra; rows with no reference are left out",
    )
    parser.add_argument(
        "-t", "--target", metavar="COLUMN", help="the references' column (default: the model's)"
    )
    parser.add_argument(
        "--reanalysed",
        action="append",
        default=[],
        type=_id_and_value,
        metavar="ID=VALUE",
        help="a new laboratory value for one of the model's samples; it needs no spectrum",
    )
    parser.add_argument("-o", "--output", required=True, metavar="NEW.nc", help="the new model")
    routine.add_replicates_option(parser)
    parser.add_argument(
        "--groups", metavar="COLUMN", help="if the model has groups (default: one new group)"
    )
    parser.add_argument(
        "--reference-sd", metavar="COLUMN", help="if the model has one for each sample"
    )
    parser.add_argument("--unlabeled", metavar="SPECTRA", help="plsr, pcr: as for 'bayescal fit'")
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from bayescal.io import reference

    routine.require_one_model(args.model)
    options.check_outputs(
        [(args.output, Kind.MODEL)], [args.model, args.data, args.unlabeled], args
    )
    model, new = bc.load(args.model), {}
    if args.data:
        data = options.read(args.data, args)
        new = {
            "X": data.spectra,
            "y": routine.references(data, model, args),
            "replicates": routine.optional_column(data, args.replicates),
            "groups": routine.optional_column(data, args.groups),
            "reference_sd": reference(data, args.reference_sd) if args.reference_sd else None,
        }
    if args.unlabeled:
        new["unlabeled"] = options.read(args.unlabeled, args, [], references=False).spectra
    updated = bc.update(model, **new, reanalysed=dict(args.reanalysed))
    updated.save(args.output)
    print(updated)
    print(f"Saved {args.output}. The earlier model's RMSECV was {model.rmsecv_:.4g}.")


def _id_and_value(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not like S12=4.3, an id and its new value")
    return name, value
