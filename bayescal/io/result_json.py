"""A result, such as a validation, as JSON for another program to read."""

import json
from typing import Any

import pandas as pd
import xarray as xr

from bayescal import __version__
from bayescal.core.results import statements
from bayescal.io.write import records

_LISTS = ("verdict", "notes")
_YES_OR_NO = ("passed", "in_control", "batch_moved")


def result_json(result: xr.DataTree) -> str:
    """The result's attributes, and under each group's name its rows, or its single values."""
    document = {"bayescal_version": __version__} | _node(result)
    return json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1) + "\n"


def _node(tree: xr.DataTree) -> dict[str, Any]:
    node = records(pd.DataFrame([dict(tree.attrs)]))[0] if tree.attrs else {}
    node |= {name: statements(tree, name) for name in _LISTS if name in node}
    node |= {name: bool(node[name]) for name in _YES_OR_NO if name in node}
    for name, child in tree.children.items():
        node[name] = _node(child) if child.children else _group(child.to_dataset())
    return node


def _group(group: xr.Dataset) -> Any:
    if group.dims:
        return records(group.to_dataframe().reset_index())
    return records(group.expand_dims("row").to_dataframe())[0]
