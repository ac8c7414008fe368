"""Find the spectra, their axis and their columns among named arrays, as MATLAB and R save them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bayescal.core.names import match_name
from bayescal.core.spectra import Floats
from bayescal.io.labels import described_by, names_axis, names_id
from bayescal.io.numbers import Cell
from bayescal.io.options import NoSpectraError, Options, choose
from bayescal.io.scans import Scans, column_titles, typed_ids
from bayescal.io.tables.channels import WAVELENGTHS, axis_rank, channel_families, is_regular
from bayescal.io.tables.layout import is_smooth

_FEWEST_CHANNELS = 16
_ROW_LABELS = re.compile(r"(obj(ect)?|row|sample)s?_?(label|name|id)s?\d*$|\bids$", re.IGNORECASE)


@dataclass
class Variable:
    """A matrix, or a list of texts as one column, with what its file says about it."""

    values: np.ndarray
    row_labels: list[str] = field(default_factory=list)
    column_labels: list[str] = field(default_factory=list)
    axis: Floats | None = None
    axis_name: str = ""


def variables_in(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    """The matrices and vectors in an array, or in a mapping of them."""
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from variables_in(f"{name}.{key}" if name else str(key), member)
    elif isinstance(value, Variable):
        yield name, value
    elif isinstance(value, np.ndarray) and value.size and value.dtype.kind in "USO":
        yield name, Variable(np.char.strip(value.astype(str)).astype(object).reshape(-1, 1))
    elif isinstance(value, np.ndarray) and value.ndim in (1, 2) and value.dtype.kind in "fiub":
        yield name, Variable(value.astype(float).reshape(len(value), -1 if value.size else 0))


def spectra_in(path: Path, variables: dict[str, Variable], options: Options) -> Scans:
    """The one matrix of spectra, with every variable that has a value for each of them."""
    axes = axes_in(variables)
    lists = [v.values[:, 0].tolist() for v in variables.values() if v.values.dtype.kind == "O"]
    others = {name: _labelled(v, lists) for name, v in variables.items() if name not in axes}
    found = {name: _as_spectra(v, axes) for name, v in others.items() if v.values.dtype.kind == "f"}
    # A vector as long as the axis is a spectrum, unless it has a value for each of a matrix's.
    counts = {len(scans) for scans in found.values() if scans}
    spectra = {n: s for n, s in found.items() if s and (len(s) > 1 or s.values.size not in counts)}
    if not spectra:
        raise NoSpectraError(f"{path} holds no matrix of spectra. Save one, a spectrum to a row.")
    sizes = {name: "{} x {}".format(*scans.values.shape) for name, scans in spectra.items()}
    name = choose(path, sizes, options.block, "block")
    scans = spectra[name]
    scans.quantity = described_by([name])["quantity"]
    for key, variable in others.items():
        if key not in spectra:
            scans.columns |= _columns(key, variable, len(scans))
    named = (key for key in scans.columns if names_id(key) or _ROW_LABELS.search(key))
    id_name = next(named, None)
    if options.id_column:
        id_name = match_name(options.id_column, list(scans.columns), where=path)
    labels = scans.columns.pop(id_name) if id_name else scans.ids
    scans.ids = typed_ids(labels, range(1, len(scans) + 1)) if labels else None
    return scans


def axes_in(variables: dict[str, Variable]) -> dict[str, Floats]:
    return {name: axis for name, v in variables.items() if (axis := _as_axis(name, v)) is not None}


def _as_axis(name: str, variable: Variable) -> Floats | None:
    values = variable.values
    if min(values.shape) > 1 or values.size < _FEWEST_CHANNELS or values.dtype.kind == "O":
        return None
    named = names_axis(name.rpartition(".")[2]) and name.casefold() not in ("x", "w")
    rank = axis_rank(values.ravel(), named)
    fits = rank == WAVELENGTHS or (rank and names_axis(name.rpartition(".")[2]))
    return values.ravel() if fits and not names_id(name) else None


def _labelled(variable: Variable, lists: list[list[str]]) -> Variable:
    """A matrix with the list of texts that names its columns, or its rows as channels."""
    n_rows, n_columns = variable.values.shape
    if variable.column_labels or variable.axis is not None or n_columns == 1:
        return variable
    for labels in lists:
        families = channel_families(labels) if len(labels) in (n_rows, n_columns) else []
        if families and families[0].rank == WAVELENGTHS and not names_id(families[0].family):
            turned = len(labels) != n_columns
            if not turned or not any(len(other) == n_columns for other in lists):
                values = variable.values.T if turned else variable.values
                return replace(variable, values=values, column_labels=labels)
    fitting = [labels for labels in lists if len(labels) == n_columns != n_rows and n_rows > 1]
    return replace(variable, column_labels=fitting[0]) if len(fitting) == 1 else variable


def _as_spectra(variable: Variable, axes: dict[str, Floats]) -> Scans | None:
    """A matrix with the axis that fits it, turned over if its spectra are in columns."""
    values, labels, ids = variable.values, variable.column_labels, variable.row_labels
    if variable.axis is not None and len(variable.axis) >= _FEWEST_CHANNELS:
        return Scans(values, variable.axis, ids, **described_by([variable.axis_name]))
    fitting = (
        (turned, name)
        for turned in (values, values.T)
        for name in sorted(axes, key=names_axis, reverse=True)
        if len(axes[name]) == turned.shape[1] and (len(turned) > 1 or names_axis(name))
    )
    turned, name = next(fitting, (values, ""))
    families = channel_families(labels) if turned is values else []
    if families and len(channels := families[0]) >= _FEWEST_CHANNELS:
        rest = {c: labels[c] for c in sorted(set(range(len(labels))) - set(channels.columns))}
        columns = {title: values[:, c].tolist() for c, title in column_titles(rest, "").items()}
        axis = axes[name][channels.columns] if name else channels.positions
        stated = described_by([name], [labels[channels.columns[0]]])
        return Scans(values[:, channels.columns], axis, ids, columns, **stated)
    if name:
        return Scans(
            turned, axes[name], ids if turned is values else labels, **described_by([name])
        )
    for turned in (values, values.T) if min(values.shape) > 1 else ():
        if _begins_with_axis(turned):
            return Scans(turned[1:], turned[0])
    named = not all(any(map(str.isdigit, label)) for label in labels)
    if named or len(values) < 2 or values.shape[1] < _FEWEST_CHANNELS:
        return None
    return Scans(values, np.arange(1.0, values.shape[1] + 1), ids)


def _begins_with_axis(values: Floats) -> bool:
    """Whether the first row of a bare matrix is surely wavelengths, and not sample numbers."""
    axis, below = values[0], values[1:]
    if not is_regular(axis) or axis_rank(axis) != WAVELENGTHS or axis_rank(below[0]) == WAVELENGTHS:
        return False
    return is_smooth(below) and (axis[1] - axis[0] != 1 or not is_smooth(below.T))


def _columns(name: str, variable: Variable, n_rows: int) -> dict[str, list[Cell]]:
    values = variable.values.T if variable.values.shape == (1, n_rows) else variable.values
    if len(values) != n_rows:
        return {}
    numbered = [f"{name}_{i + 1}" for i in range(values.shape[1])]
    names = variable.column_labels or (numbered if len(numbered) > 1 else [name])
    return dict(zip(names, values.T.tolist(), strict=False))
