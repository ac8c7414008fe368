"""Find a Dataset's columns by the names that people type, and choose rows by their values."""

import operator
import re
from collections.abc import Iterable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayescal.core.names import match_name, name_key
from bayescal.core.spectra import SAMPLE, Floats, listing, unique_ids
from bayescal.io.numbers import Notation, cell_text, is_missing, why_not_a_number

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def column_names(data: xr.Dataset | xr.DataArray) -> list[str]:
    """The descriptive and reference columns of spectra."""
    return [str(name) for name, c in data.coords.items() if c.dims == (SAMPLE,) and name != SAMPLE]


def column(data: xr.Dataset, name: str) -> xr.DataArray:
    """The column called ``name``, whatever its case and spacing."""
    names = {known: known for known in column_names(data)}
    if "id" in names:
        names.setdefault(data["id"].attrs.get("long_name", "id"), "id")
    if not set(names.values()) - {"id", "file"} and name_key(name) not in map(name_key, names):
        raise ValueError(
            f"{name!r} is not a column: these spectra have no columns besides their ids. If the "
            "laboratory's values are in another file, add it with references= (--references)."
        )
    return data[names[match_name(name, list(names))]]


def reference(data: xr.Dataset, name: str) -> xr.DataArray:
    """The column called ``name`` as reference values: numbers, with NaN where there is none.

    Limits stay among them as text, such as ``"<0.1"``, which models take as censored values.
    """
    values = column(data, name)
    if values.dtype.kind in "fiu":
        return values.astype(float)
    cells = [str(value) for value in values.values]
    notation = Notation(mark=None).judged_by(cells)
    written = list(map(notation.standard, cells))
    if bad := [row for row, text in enumerate(written) if text is None]:
        more = f" {len(bad) - 1} more cells are like it." if len(bad) > 1 else ""
        raise ValueError(
            f"Column {values.name!r}, sample {str(data[SAMPLE].values[bad[0]])!r}:"
            f" {why_not_a_number(cells[bad[0]])}{more}"
        )
    found = [text if text and text[0] in "<>" else float(text or "nan") for text in written]
    censored = any(isinstance(value, str) for value in found)
    return values.copy(data=np.array(found, dtype=object if censored else float))


def select_rows(data: xr.Dataset, conditions: Iterable[str]) -> xr.Dataset:
    """The rows that meet every condition, such as ``set=C,M`` or ``year<2013``."""
    for condition in conditions:
        keep = rows_meeting(data, [condition])
        if not keep.any():
            values = column(data, _parse(condition)[0])
            present = list(dict.fromkeys(values.values.tolist()))
            raise ValueError(
                f"No row has {condition}. The values of {values.name} are: {listing(present, 10)}."
            )
        data = keep_rows(data, keep)
    return data


def keep_rows(data: xr.Dataset, keep: NDArray[np.bool_]) -> xr.Dataset:
    """These rows. An id that repeated only among the others loses its ``#2``."""
    data = data.isel({SAMPLE: keep})
    return data.assign_coords({SAMPLE: unique_ids(data["id"].values)}) if "id" in data else data


def rows_meeting(data: xr.Dataset, conditions: Iterable[str]) -> NDArray[np.bool_]:
    """For each row, whether it meets every condition."""
    keep = np.ones(data.sizes[SAMPLE], dtype=bool)
    for condition in conditions:
        name, relation, wanted = _parse(condition)
        values = column(data, name).values
        if relation in _ORDERINGS:
            bound = Notation().parse(wanted)
            if bound is None:
                raise ValueError(f"In the condition {condition!r}, {why_not_a_number(wanted)}")
            keep &= _ORDERINGS[relation](as_numbers(values), bound)
        else:
            keep &= _is_one_of(values, wanted.split(",")) == (relation != "!=")
    return keep


def _parse(condition: str) -> tuple[str, str, str]:
    found = _CONDITION.fullmatch(condition)
    if found is None:
        raise ValueError(
            f"{condition!r} is not a condition. Write COLUMN=VALUE, such as instrument=1, "
            "or use one of != < <= > >=."
        )
    return found[1].strip(), found[2], found[3].strip()


def _is_one_of(values: np.ndarray, choices: list[str]) -> NDArray[np.bool_]:
    if values.dtype.kind in "fiu":
        missing = np.isnan(values) & any(map(is_missing, choices))
        return np.isin(values, as_numbers(np.array(choices))) | missing
    wanted = {choice.strip().casefold() for choice in choices}
    return np.array([cell_text(str(value)).casefold() in wanted for value in values], dtype=bool)


def as_numbers(values: np.ndarray) -> Floats:
    """A column's numbers, with NaN for each cell that is not one."""
    if values.dtype.kind in "fiu":
        return values.astype(float)
    cells = [str(value) for value in values]
    notation = Notation(mark=None).judged_by(cells)
    return np.array([notation.parse(cell) for cell in cells], dtype=float)
