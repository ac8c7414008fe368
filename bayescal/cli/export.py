"""Write a model for handing over, with no calibration spectrum, reference or id in it.

The ending of the output's name gives its form: .nc for bayescal, .onnx for an instrument or a
LIMS, and .csv or .xlsx for the coefficients of PLSR or PCR.
"""

import argparse
from pathlib import Path

import bayescal as bc
from bayescal.cli import options
from bayescal.cli.model_files import load_models, model_paths, target_paths, write_model_list
from bayescal.core.file_kinds import Kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.nc", help="a model file")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .nc, .onnx, .csv or .xlsx file"
    )
    parser.add_argument(
        "--confidence",
        type=float,
        default=0.95,
        help="of the intervals in an ONNX file (default: 0.95)",
    )


def run(args: argparse.Namespace) -> None:
    from bayescal.routine.exporting import kind_for

    kind, sources = kind_for(args.output), model_paths(args.model)
    models = load_models(sources)
    paths = target_paths(args.output, list(models))
    listed = len(paths) > 1 and kind is Kind.EXPORTED
    outputs = [(path, kind) for path in paths] + [(args.output, Kind.MODEL_LIST)] * listed
    options.check_outputs(outputs, [args.model, *map(str, sources)], args)
    for model, path in zip(models.values(), paths, strict=True):
        exported = bc.export(model, path, ci_prob=args.confidence)
        print(f"{exported}\nSaved {path} ({path.stat().st_size / 1e6:.2g} MB).")
    if listed:
        write_model_list(Path(args.output).expanduser(), list(models))
