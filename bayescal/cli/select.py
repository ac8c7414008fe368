"""Pick the spectra whose laboratory values would most improve a calibration.

Without a model file, it picks the first samples for a new calibration.
"""

import argparse
from functools import partial
from pathlib import Path

import bayescal as bc
from bayescal.cli import options, routine
from bayescal.cli.model_files import is_model_file
from bayescal.cli.model_options import add_preprocess_option, parse_steps
from bayescal.core.file_kinds import Kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        metavar="[MODEL.nc] SPECTRA",
        help="the model file, if there is one, then the spectra to choose from",
    )
    parser.add_argument("-k", "--count", type=int, required=True, help="how many to pick")
    routine.add_output_option(parser, routine.TABLE)
    routine.add_plot_option(parser, "the variance left after each pick")
    add_preprocess_option(parser)
    options.add_reading_options(parser, references=False)


def run(args: argparse.Namespace) -> None:
    routine.require_one_model(args.data[0])
    options.check_outputs(
        [routine.output(args, Kind.PICKS), (args.plot, Kind.PLOT)], [args.data], args
    )
    model, sources = None, args.data
    if is_model_file(Path(sources[0]).expanduser()):
        model, sources = bc.load(sources[0]), sources[1:]
    if not sources:
        raise ValueError("There are no spectra to choose from. Name them after the model file.")
    data = options.read(sources, args)
    result = bc.select(model, data.spectra, args.count, preprocess=parse_steps(args.preprocess))
    picks = result["picks"].copy()
    picks["variance_left"] = picks["variance_left"].round(4)
    routine.show_and_write(result, args, partial(routine.write_rows, picks, data))
    routine.write_plot("plot_selection", result, args.plot)
