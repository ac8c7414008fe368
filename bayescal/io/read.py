"""Read spectra."""

from __future__ import annotations

import pandas as pd
import xarray as xr

from bayescal.files import PathLike
from bayescal.spectra import make_dataset


def read_spectra(
    source: PathLike, *, units: str | None = None, quantity: str | None = None
) -> xr.Dataset:
    """Read a CSV file with one row for each spectrum and one column for each wavelength."""
    table = pd.read_csv(source, dtype={"id": str})
    wavelength = pd.to_numeric(table.columns, errors="coerce")
    others = {name: table[name].to_numpy() for name in table.columns[wavelength.isna()]}
    return make_dataset(
        table.loc[:, wavelength.notna()],
        wavelength.dropna(),
        ids=others.pop("id", None),
        columns=others,
        units=units,
        quantity=quantity,
    )
