"""Make a model for a new season, product or instrument from a few new laboratory values.

Give all the new spectra. Those with a reference are the check samples (at least 3, usually 10),
and the rest show how the spectra have changed. Run it again on the result as more values come.
"""

import argparse

import bayescal as bc
from bayescal.cli import options, routine
from bayescal.core.file_kinds import Kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    routine.add_model_and_spectra(parser, "spectra under the new conditions, some with a reference")
    parser.add_argument("-o", "--output", required=True, metavar="NEW.nc", help="the new model")
    parser.add_argument(
        "--unlabeled", metavar="SPECTRA", help="more spectra under the new conditions"
    )
    parser.add_argument(
        "--same-population",
        action="store_true",
        help="use no references: these samples are a fair draw from the calibration's population, "
        "and only the instrument is new",
    )
    routine.add_replicates_option(parser)
    routine.add_plot_option(parser, "the check samples before and after")
    options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    routine.require_one_model(args.model)
    inputs = [args.model, args.data, args.unlabeled]
    options.check_outputs([(args.output, Kind.MODEL), (args.plot, Kind.PLOT)], inputs, args)
    if args.same_population and (args.unlabeled or args.plot or args.target):
        raise ValueError(
            "--same-population uses no references, so it takes no --unlabeled, --target or --plot. "
            "Name all the spectra after the model."
        )
    model, data = bc.load(args.model), options.read(args.data, args)
    if args.same_population:
        adapted = bc.adapt(model, unlabeled=data.spectra, same_population=True)
    else:
        try:
            references = routine.references(data, model, args)
        except ValueError as error:
            raise ValueError(f"{error} If there are none, see --same-population.") from error
        more = options.read(args.unlabeled, args, [], references=False) if args.unlabeled else None
        adapted = bc.adapt(
            model,
            data.spectra,
            references,
            unlabeled=None if more is None else more.spectra,
            replicates=routine.optional_column(data, args.replicates),
        )
    adapted.save(args.output)
    print(f"{adapted}\nSaved {args.output}, for spectra under the new conditions.")
    routine.write_plot("plot_adaptation", adapted, args.plot)
