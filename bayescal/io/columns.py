"""Find a Dataset's columns by the names that people type, and choose rows by their values."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.spectra import SAMPLE, listing


def name_key(name: object) -> str:
    """A name without its case and spacing."""
    return re.sub(r"[\s_]+", "", str(name)).casefold()


def match_name(name: str, choices: Sequence[str], kind: str = "column") -> str:
    """The one of ``choices`` that ``name`` means, whatever its case and spacing."""
    if name in choices:
        return name
    same = [choice for choice in choices if name_key(choice) == name_key(name)]
    if len(same) == 1:
        return same[0]
    keys = {name_key(choice): choice for choice in choices}
    near = same or [keys[key] for key in difflib.get_close_matches(name_key(name), keys)]
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    raise ValueError(
        f"There is no {kind} {name!r}.{hint} The {kind}s are: {listing(choices, 30) or 'none'}."
    )


def column_names(data: xr.Dataset | xr.DataArray) -> list[str]:
    """The descriptive and reference columns of spectra."""
    return [str(name) for name, c in data.coords.items() if c.dims == (SAMPLE,) and name != SAMPLE]


def column(data: xr.Dataset, name: str) -> xr.DataArray:
    """The column called ``name``, whatever its case and spacing."""
    return data[match_name(name, column_names(data))]


def reference(data: xr.Dataset, name: str) -> xr.DataArray:
    """The column called ``name`` as reference values: numbers, with NaN where there is none."""
    return column(data, name).astype(float)


def select_rows(data: xr.Dataset, conditions: Iterable[str]) -> xr.Dataset:
    """The rows that meet every condition, such as ``instrument=1`` or ``set=C,M``."""
    for condition in conditions:
        name, _, wanted = condition.partition("=")
        values = column(data, name).values
        choices = wanted.split(",")
        keep = np.isin(values, pd.to_numeric(choices) if values.dtype.kind in "if" else choices)
        data = data.isel({SAMPLE: keep})
    return data
