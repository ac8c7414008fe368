"""Predict new spectra, with intervals. Spectra unlike the calibration's are flagged.

A bad spectrum or file gets a row with its reason, and the rest are still predicted.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from bayescal.cli import Status, options, routine
from bayescal.cli.model_files import load_models, models_and_spectra
from bayescal.core.file_kinds import Kind

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from bayescal.cli.batch import Batch, Results
    from bayescal.cli.predicting import Predicting

#: A terminal has no room for these. A file or a pipe gets them.
_DETAILS = r"(^|_)((gh|nh|q|fault)(_limit)?|n_flagged|status|model|bayescal_version)$"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.nc", help="a model file; more may follow it")
    parser.add_argument("data", nargs="+", metavar="SPECTRA", help="files, folders or patterns")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv, .tsv, .xlsx or .json table, or a .nc file, which also takes the maps of an "
        "image cube (default: print the table)",
    )
    parser.add_argument("--json", action="store_true", help="print the table as JSON")
    parser.add_argument(
        "--ci-prob", type=float, default=0.95, metavar="P", help="of the intervals (default: 0.95)"
    )
    parser.add_argument(
        "--per-sample", action="store_true", help="give one row for each sample, from all its scans"
    )
    for side in ("lower", "upper"):
        parser.add_argument(
            f"--{side}",
            action="append",
            default=[],
            metavar="[TARGET=]LIMIT",
            help=f"the {side} specification limit; adds a probability and a decision",
        )
    routine.add_batch_options(parser)
    routine.add_strict_option(parser, "there is any warning about the spectra")
    options.add_reading_options(parser, references=False)


def run(args: argparse.Namespace) -> Status:
    from bayescal.cli.batch import Batch
    from bayescal.cli.predicting import Predicting
    from bayescal.io.cubes import is_cube

    paths, sources = models_and_spectra(args.model, args.data)
    models = load_models(paths)
    options.check_outputs([(args.output, Kind.PREDICTIONS)], [*paths, sources], args)
    limits = _limits(args, list(models))
    if args.json and args.output:
        raise ValueError("--json prints the table. For a JSON file, give -o FILE.json alone.")
    combined = args.per_sample or any(limits.values())
    if args.replicates and not combined:
        raise ValueError("--replicates says which scans to combine. Add --per-sample.")
    job, batch = Predicting(models, limits, args), Batch(sources, models, args, combined)

    first = Path(sources[0]).expanduser()
    as_netcdf = Path(args.output or "").suffix.lower() == ".nc"
    if as_netcdf and len(sources) == 1 and is_cube(first, **options.reading_options(args)):
        _write_maps(job, first, args)
    else:
        # A sample's scans may lie anywhere in the files.
        whole = as_netcdf or combined
        blocks = _results(job, batch, whole)
        if as_netcdf or routine.as_json(args):
            blocks = _with_batch_moved(blocks, job)
        (_write_netcdf if as_netcdf else _write_rows)(blocks, args)
    if args.output:
        made_by = " and ".join(f"{name} (model {m.fingerprint_})" for name, m in models.items())
        print(f"Wrote {job.count:,} predictions of {made_by} to {args.output}.")
    warned = job.report()
    batch.report_failures()
    if batch.failures:
        return Status.SOME_FAILED
    return Status.ALARM if args.strict and warned else Status.DONE


def _limits(args: argparse.Namespace, targets: list[str]) -> dict[str, dict[str, float]]:
    sides = {side: options.by_target(args, side, targets) for side in ("lower", "upper")}
    return {t: {side: each[t] for side, each in sides.items() if t in each} for t in targets}


def _results(job: Predicting, batch: Batch, whole: bool) -> Iterator[Results]:
    from bayescal.core.progress import progress

    blocks = batch.results(job.predict, whole, job.args.per_sample)
    yield next(blocks)
    for second in islice(blocks, 1):  # most batches are one block, and need no bar
        with progress(None, "Spectra predicted") as bar:
            for results in chain([second], blocks):
                yield results
                bar.update(job.count - bar.n)


def _with_batch_moved(blocks: Iterable[Results], job: Predicting) -> Iterator[Results]:
    """For a program, which will not read the warning. It is known only after the last block."""
    for results in list(blocks):
        yield {
            target: rows.assign(
                batch_moved=(rows.status.dims, [target in job.moved] * rows.status.size)
            )
            for target, rows in results.items()
        }


def _write_rows(blocks: Iterable[Results], args: argparse.Namespace) -> None:
    from bayescal.io.write import write_json, write_table, write_text

    tables = (routine.table_of(results, args) for results in blocks)
    if args.output:
        write_table(tables, args.output)
    elif args.json:
        write_json(tables, args.json_stream)
    elif sys.stdout.isatty():
        for table in tables:
            _show(table)
    else:
        write_text(tables, sys.stdout)


def _show(table: pd.DataFrame) -> None:
    table = table.drop(columns=table.filter(regex=_DETAILS).columns)
    flags = table.filter(regex="out_of_domain$")
    table[flags.columns] = flags.map({True: "OUT OF DOMAIN", False: ""}.get)
    print(table.to_string(index=False, na_rep=""))


def _write_netcdf(blocks: Iterable[Results], args: argparse.Namespace) -> None:
    from bayescal.core.files import write_bytes
    from bayescal.io.netcdf import with_netcdf_names
    from bayescal.io.write import merge_targets

    (results,) = blocks
    write_bytes(args.output, with_netcdf_names(merge_targets(results)).to_netcdf(engine="h5netcdf"))


def _write_maps(job: Predicting, path: Path, args: argparse.Namespace) -> None:
    from bayescal.core.progress import progress
    from bayescal.io.cubes import open_cube, slabs
    from bayescal.io.maps import write_maps
    from bayescal.io.write import merge_targets

    if args.where or args.per_sample:
        raise ValueError("--where and --per-sample are for tables. Leave them out for a cube.")
    cube: xr.DataArray
    with open_cube(path, **options.reading_options(args)) as cube:
        regions = progress(slabs(cube), "Predicting")
        parts = ((region, merge_targets(job.predict(cube[region].load()))) for region in regions)
        write_maps(cube, parts, args.output)
