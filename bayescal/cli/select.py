"""Pick the spectra whose laboratory values would most improve a calibration.

Without a model file, it picks the first samples for a new calibration.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import bayescal as bc
from bayescal.cli import options, routine
from bayescal.cli.model_files import is_model_file
from bayescal.cli.model_options import add_preprocess_option, parse_steps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="[MODEL.nc] SPECTRA",
        help="the model file, if there is one, then the spectra to choose from",
    )
    parser.add_argument("-k", "--count", type=int, required=True, help="how many to pick")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a .csv, .tsv or .xlsx table for the laboratory"
    )
    parser.add_argument("--plot", metavar="IMAGE", help="draw the variance left after each pick")
    add_preprocess_option(parser)
    options.add_reading_options(parser, references=False)


def run(args: argparse.Namespace) -> None:
    from bayescal.io import write_table

    options.check_outputs([args.output, args.plot], [args.files], args)
    model, sources = None, args.files
    if is_model_file(Path(sources[0]).expanduser()):
        model, sources = bc.load(sources[0]), sources[1:]
    if not sources:
        raise ValueError("There are no spectra to choose from. Name them after the model file.")
    data = options.read(sources, args)
    result = bc.select(model, data.spectra, args.count, preprocess=parse_steps(args.preprocess))
    print(result)
    if args.output:
        table = result["picks"].to_dataset().to_dataframe()
        rows = table.pop("row").to_numpy()
        table.insert(0, "id", data["id" if "id" in data.coords else "sample_id"].values[rows])
        table["spectrum_number"] = rows + 1
        write_table(table, args.output)
        print(f"\nWrote {args.output}.")
    routine.write_plot("plot_selection", result, args.plot)
