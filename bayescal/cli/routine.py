"""What the commands that start from a saved model share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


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


def references(data: xr.Dataset, model: Any, args: argparse.Namespace) -> xr.DataArray:
    from bayescal.io import reference

    return reference(data, args.target or model.samples_.target)


def optional_column(data: xr.Dataset, name: str | None) -> xr.DataArray | None:
    from bayescal.io import column

    return column(data, name) if name else None


def require_report_name(output: str | None) -> None:
    if output and Path(output).suffix.lower() not in (".html", ".htm", ".nc"):
        raise ValueError(
            f"Cannot write a report as {output}. End its name in .html for a page, or in .nc for "
            "the result tree."
        )


def show_and_write(result: Any, output: str | None, page: str) -> None:
    """Print a result, and write it as a tree or as this page of ``bayescal.report``."""
    print(result)
    if not output:
        return
    if Path(output).suffix.lower() == ".nc":
        result.save(output)
    else:
        from bayescal import report

        getattr(report, page)(result).write(output)
    print(f"\nWrote {output}.")


def write_plot(name: str, source: Any, path: str | None) -> None:
    """Draw ``source`` with this function of ``bayescal.plots``, if a path was given."""
    if not path:
        return
    from bayescal import plots

    figure, axes = plots.style.panels()
    getattr(plots, name)(source, ax=axes[0])
    plots.style.save_figure(figure, path)
    print(f"Wrote {path}.")
