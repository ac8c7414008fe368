"""Result trees that print as tables.

The tree itself says how it prints, so a saved one prints the same when it is reopened:

- the root's attributes hold a ``title``, and a ``verdict`` and ``notes`` of one statement a line;
- a group with a ``caption`` attribute is a table, with a row for each place along its dimensions;
- a variable is a column, headed by its ``long_name`` and ``units``, and shown in its ``format``;
- ``x_lower`` and ``x_upper``, or ``x_se``, are shown in the column of ``x``.
"""

import textwrap
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.files import (
    FORMAT_VERSION,
    PathLike,
    reading_saved,
    require_format,
    write_bytes,
)

_FORMAT = "bayescal_result_format"
_LINE_WIDTH = 100
_COMPANIONS = ("_lower", "_upper", "_se")


class Result(xr.DataTree):
    """An :class:`xarray.DataTree` that prints its verdict and its tables."""

    __slots__ = ()

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which :func:`load_result` and ArviZ open."""
        stamped = self.copy()
        stamped.attrs = {**self.attrs, _FORMAT: FORMAT_VERSION}
        write_bytes(path, stamped.to_netcdf(engine="h5netcdf"))

    def __repr__(self) -> str:  # type: ignore[override]
        frames = tables(self)
        if not frames and "title" not in self.attrs:
            return super().__repr__()
        parts = [self.attrs.get("title"), _wrapped(statements(self, "verdict"))]
        parts += [f"{caption}\n{_as_text(frame)}" for caption, frame in frames.items()]
        return "\n\n".join(filter(None, [*parts, _wrapped(statements(self, "notes"))]))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        frames = tables(self)
        if not frames and "title" not in self.attrs:
            return super()._repr_html_()
        parts = [f"<h4>{escape(self.attrs.get('title', ''))}</h4>"]
        parts += [f"<p>{escape(line)}</p>" for line in statements(self, "verdict")]
        for caption, frame in frames.items():
            parts += [f"<p><b>{escape(caption)}</b></p>", frame.to_html(index=False, border=0)]
        parts += [f"<p><i>{escape(line)}</i></p>" for line in statements(self, "notes")]
        # Without these classes Jupyter typesets whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def result_tree(
    title: str,
    groups: Mapping[str, xr.Dataset],
    verdict: Iterable[str] = (),
    notes: Iterable[str] = (),
    **attrs: Any,
) -> Result:
    """A tree of ``groups``. The ``attrs`` must be text or numbers, which netCDF can hold."""
    for name, lines in (("title", [title]), ("verdict", verdict), ("notes", notes)):
        # A name from a spreadsheet may hold a line break, which must not start a statement.
        attrs[name] = "\n".join(" ".join(line.splitlines()) for line in lines)
    return Result.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def load_result(path: PathLike) -> Result:
    """Reopen a saved comparison, study or validation, so that it prints as tables again.

    Examples
    --------
    >>> import bayescal as bc
    >>> spectra = bc.datasets.simulate(90, 30).spectra
    >>> model = bc.PLSR(random_state=0).fit(spectra[:60], "nitrogen")
    >>> bc.validate(model, spectra[60:], "nitrogen").save("validation.nc")
    >>> "RMSEP" in str(bc.load_result("validation.nc"))
    True
    """
    path = Path(path).expanduser()
    with reading_saved(path, "result"), xr.open_datatree(path, engine="h5netcdf") as tree:
        result = Result.from_dict(tree.load().to_dict())
    require_format(path, "result", result.attrs.pop(_FORMAT, None))
    return result


def statements(tree: xr.DataTree, name: str) -> list[str]:
    """The lines of a tree's ``verdict`` or ``notes``."""
    return str(tree.attrs.get(name, "")).splitlines()


def tables(tree: xr.DataTree) -> dict[str, pd.DataFrame]:
    """The tables of a result, by caption."""
    nodes = [node for node in tree.subtree if "caption" in node.attrs]
    return {node.attrs["caption"]: table(node.to_dataset()) for node in nodes}


def table(group: xr.Dataset) -> pd.DataFrame:
    """One group as a table of text. A group of single values has a row for each."""
    dims = list(dict.fromkeys(dim for v in group.data_vars.values() for dim in v.dims))
    flat = group.to_dataframe(dims) if dims else group.expand_dims("row").to_dataframe()
    shown = [name for name in map(str, group.data_vars) if not _is_companion(name, group)]
    columns = {heading(group[name]): _cells(flat, name, group[name].attrs) for name in shown}
    if not dims:
        return pd.DataFrame({"": list(columns), "value": [c[0] for c in columns.values()]})
    labels = {
        heading(group[dim]): [_text(label, "g") for label in flat.index.get_level_values(dim)]
        for dim in dims
    }
    frame = pd.DataFrame(labels | columns)
    frame.attrs["labels"] = len(labels)
    return frame


def heading(variable: xr.DataArray) -> str:
    """What a variable is called, with its units, for a column or an axis."""
    name = variable.attrs.get("long_name", variable.name)
    return with_units("" if name is None else str(name), variable.attrs.get("units"))


def with_units(name: str, units: str | None) -> str:
    return f"{name} ({units})" if units else name


def _is_companion(name: str, group: xr.Dataset) -> bool:
    return any(name.endswith(end) and name.removesuffix(end) in group for end in _COMPANIONS)


def _cells(flat: pd.DataFrame, name: str, attrs: Mapping[str, Any]) -> list[str]:
    form = attrs.get("format") or common_format(flat[name].to_numpy())
    cells = [_text(value, form) for value in flat[name]]
    for ends, pattern in ((("_lower", "_upper"), "{} ({} to {})"), (("_se",), "{} ± {}")):
        if all(name + end in flat for end in ends):
            rows = zip(cells, *(flat[name + end] for end in ends), strict=True)
            cells = [
                cell
                if pd.isna(more).any()
                else pattern.format(cell, *(_text(v, form) for v in more))
                for cell, *more in rows
            ]
    return cells


def common_format(column: np.ndarray) -> str:
    """As many decimals as give a typical value three figures, so that a column lines up."""
    sizes = np.abs(column) if column.dtype.kind == "f" else np.empty(0)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return "g"
    decimals = 2 - int(np.floor(np.log10(max(np.median(sizes), sizes.max() / 30))))
    return f"z.{max(decimals, 0)}f" if -6 < decimals < 8 else ".3g"


def _text(value: Any, form: str) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else format(value, form).replace("inf", "infinity")
    return str(value)


def _as_text(frame: pd.DataFrame) -> str:
    """Columns side by side; a table too wide for a terminal goes on below, after its labels."""
    columns = [[name, *frame[name]] for name in frame]
    widths = [max(map(len, cells)) for cells in columns]
    labels = frame.attrs.get("labels", 1)
    blocks = [list(range(labels))]
    for column in range(labels, len(columns)):
        width = sum(widths[c] + 2 for c in [*blocks[-1], column])
        if width > _LINE_WIDTH and len(blocks[-1]) > labels:
            blocks.append(list(range(labels)))
        blocks[-1].append(column)
    return "\n\n".join(
        "\n".join(
            "".join(f"  {columns[c][row]:{'<' if c < labels else '>'}{widths[c]}}" for c in block)
            for row in range(len(frame) + 1)
        )
        for block in blocks
    )


def _wrapped(lines: list[str]) -> str:
    return "\n".join(textwrap.fill(line, _LINE_WIDTH, subsequent_indent="  ") for line in lines)
