"""Options and checks that the commands share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Declare ``--where`` and the options of ``read_spectra``."""
    group = parser.add_argument_group("reading spectra")
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only these rows, such as instrument=1, set=C,M or 'year<2013'; may be repeated",
    )


def add_target_option(parser: argparse.ArgumentParser, required: bool = True) -> None:
    """Declare ``--target``, the name of one reference column."""
    parser.add_argument(
        "-t", "--target", required=required, metavar="COLUMN", help="the reference values' column"
    )


def read(
    source: str | Sequence[str], args: argparse.Namespace, where: Sequence[str] | None = None
) -> xr.Dataset:
    """Spectra read with the reading options. ``where`` takes the place of ``--where``."""
    from bayescal.io import read_spectra, select_rows

    path = source if isinstance(source, str) else source[0]
    return select_rows(read_spectra(path), args.where if where is None else where)


def check_outputs(
    outputs: Iterable[str | None], inputs: Iterable[str | None], args: argparse.Namespace
) -> None:
    """Before any work, refuse an output that is one of the inputs or cannot be written."""
    sources = [Path(name) for name in inputs if name]
    for output in map(Path, filter(None, outputs)):
        if output.exists() and any(s.exists() and output.samefile(s) for s in sources):
            raise ValueError(f"{output} is an input of this command. Choose another output name.")
