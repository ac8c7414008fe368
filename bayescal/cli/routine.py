"""What the commands that start from a saved model share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayescal.cli import Status
from bayescal.cli.model_files import model_paths
from bayescal.core.file_kinds import Kind
from bayescal.core.files import write_bytes

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

PAGE, TABLE = (".html",), (".csv", ".tsv", ".xlsx")
_WHOLE = (".json", ".nc")
_MOST_NAMED = 5


def add_model_and_spectra(parser: argparse.ArgumentParser, what: str) -> None:
    """Declare the model, the spectra, and the column of their references."""
    parser.add_argument("model", metavar="MODEL.nc", help="a model file")
    parser.add_argument("data", nargs="+", metavar="SPECTRA", help=what)
    parser.add_argument(
        "-t", "--target", metavar="COLUMN", help="the references' column (default: the model's)"
    )


def add_replicates_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replicates", metavar="COLUMN", help="equal for scans of one sample (default: the ids)"
    )


def add_groups_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--groups",
        metavar="COLUMN",
        help="each row's year, batch or site; a GP uses what it learned of those that it has seen",
    )


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    """What ``predict`` and ``decide`` share."""
    parser.add_argument(
        "--confidence",
        type=float,
        default=0.95,
        metavar="P",
        help="how sure a decision to accept or reject must be (default: 0.95)",
    )
    add_replicates_option(parser)
    add_groups_option(parser)
    parser.add_argument(
        "--no-rounding", action="store_true", help="keep every digit in a table, as JSON does"
    )


def require_one_model(name: str) -> None:
    """The name that a fit of several targets was given stands for all their files."""
    if (paths := model_paths(name)) != [Path(name).expanduser()]:
        raise ValueError(
            f"{name} stands for one file for each target: {', '.join(map(str, paths))}. "
            "This command takes one of them."
        )


def references(data: xr.Dataset, model: Any, args: argparse.Namespace) -> xr.DataArray:
    from bayescal.io import reference

    return reference(data, args.target or model.predictor_.target)


def optional_column(data: xr.Dataset, name: str | None) -> xr.DataArray | None:
    from bayescal.io import column

    return column(data, name) if name else None


def add_output_option(parser: argparse.ArgumentParser, endings: Sequence[str]) -> None:
    text = f"the result as {', '.join(endings)}, or all its numbers as .json or .nc"
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=ending_in(*endings, *_WHOLE), help=text
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def output(args: argparse.Namespace, kind: Kind) -> tuple[str | None, Kind]:
    """For ``check_outputs``: ``--output`` is of this kind, unless it is the result's whole tree."""
    return args.output, Kind.RESULT if (args.output or "").lower().endswith(_WHOLE) else kind


def add_strict_option(parser: argparse.ArgumentParser, when: str) -> None:
    parser.add_argument(
        "--strict", action="store_true", help=f"exit with status {Status.ALARM} if {when}"
    )


def add_plot_option(parser: argparse.ArgumentParser, what: str) -> None:
    image = ending_in(".png", ".svg", ".pdf")
    parser.add_argument("--plot", metavar="IMAGE", type=image, help=f"draw {what}")


def ending_in(*endings: str) -> Callable[[str], str]:
    def checked(name: str) -> str:
        if not name.lower().endswith(endings):
            message = f"cannot write {name}: end its name in one of {', '.join(endings)}"
            raise argparse.ArgumentTypeError(message)
        return name

    return checked


def show_and_write(result: Any, args: argparse.Namespace, write: Callable[[str], None]) -> None:
    """Print a result, and put it in the output file: whole, or else with ``write``."""
    from bayescal.io.result_json import result_json

    result.attrs["source"] = ", ".join(input_names([getattr(args, "model", ""), *args.data]))
    if args.where:
        result.attrs["source"] += f", the rows with {' and '.join(args.where)}"
    name = (args.output or "").lower()
    if name.endswith(".json"):
        write_bytes(args.output, result_json(result).encode())
    elif name:
        (result.save if name.endswith(".nc") else write)(args.output)
    if args.json:
        print(result_json(result), end="", file=args.json_stream)
        return
    print(result)
    if args.output:
        print(f"\nWrote {args.output}.")


def input_names(paths: Sequence[str]) -> list[str]:
    names = [Path(path).name for path in paths if path]
    return names if len(names) <= _MOST_NAMED else [*names[:_MOST_NAMED], "…"]


def write_rows(group: xr.DataTree, data: xr.Dataset, path: str) -> None:
    """Write a group on ``sample_id`` as a table, with what identifies each row in ``data``."""
    from bayescal.io import write_predictions

    rows = group.to_dataset().drop_vars("row", errors="ignore")
    write_predictions(labelled(rows, data.spectra), path)


def labelled(rows: xr.Dataset, spectra: xr.DataArray, id_column: str | None = None) -> xr.Dataset:
    """``rows`` with the columns of their spectra, and with ``id_column`` as their ids."""
    labels = spectra.isel(wavelength=0, drop=True).sel(sample_id=rows["sample_id"].values).coords
    columns = {name: each.variable for name, each in labels.items() if name not in rows.variables}
    return rows.assign_coords(columns | ({"id": labels[id_column].variable} if id_column else {}))


def as_json(args: argparse.Namespace) -> bool:
    return args.output.lower().endswith(".json") if args.output else args.json


def table_of(results: dict[str, xr.Dataset], args: argparse.Namespace) -> pd.DataFrame:
    """Predictions as the command's table, which is rounded unless a program will read it."""
    from bayescal.io.write import prediction_table, rounded

    if not (args.no_rounding or as_json(args)):
        results = {target: rounded(result) for target, result in results.items()}
    return prediction_table(results)


def write_plot(name: str, source: Any, path: str | None) -> None:
    """Draw ``source`` with this function of ``bayescal.plots``, if a path was given."""
    if not path:
        return
    from bayescal import plots

    figure, axes = plots.style.panels()
    getattr(plots, name)(source, ax=axes[0])
    plots.style.save_figure(figure, path)
    print(f"Wrote {path}.")
