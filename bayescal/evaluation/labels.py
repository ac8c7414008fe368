"""The headings and units of the columns of comparisons and studies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.results import common_format
from bayescal.evaluation.scored import Columns, pairs_of

_HEADINGS = {
    "n": "samples",
    "rmsep": "RMSEP",
    "sep": "SEP",
    "r2": "R²",
    "rpd": "RPD",
    "crps": "CRPS",
    "pit": "PIT",
    "width": "interval width",
    "better": "lower RMSEP",
    "rmsep_ratio": "RMSEP ratio",
    "sep_ratio": "SEP ratio",
    "probability": "P(first is lower)",
    "crps_difference": "CRPS difference",
    "rmsep_sd": "its sd over splits",
    "first_better": "splits clearly for the first",
    "second_better": "for the second",
    "quadratic_0": "parabola: constant",
    "quadratic_1": "linear term",
    "quadratic_2": "square term",
    "size": "calibration samples",
}
_IN_REFERENCE_UNITS = frozenset(
    {"reference", "estimate", "sd", "lower", "upper", "rmsep", "rmsep_sd", "bias", "sep", "crps"}
    | {"width", "intercept", "quadratic_0", "bias_difference", "crps_difference"}
)
_FORMATS = {
    **dict.fromkeys(("slope", "r2", "rmsep_ratio", "sep_ratio", "probability"), "z.3f"),
    **dict.fromkeys(("coverage", "coverage_difference"), "z.1%"),
    **dict.fromkeys(("log_score", "log_score_difference"), "z.3f"),
}


def labelled(
    columns: Columns, coords: Mapping[str, Any], units: str | None, caption: str | None = None
) -> xr.Dataset:
    """Columns on the dimensions of ``coords``, as a table if they have a caption.

    The coordinate ``pair`` is given as the models' names.
    """
    dims = tuple(coords)
    variables = {
        name: (dims[-array.ndim :], array, _attributes(name, units))
        for name, array in columns.items()
    }
    for name in variables.keys() & {"bias", "sep", "rmsep_sd"}:
        # Parts of the RMSEP are read against it, so they take its decimals.
        variables[name][2]["format"] = common_format(columns["rmsep"])
    labels = {
        dim: (dim, np.asarray(values), _attributes(dim, None)) for dim, values in coords.items()
    }
    if "pair" in coords:
        labels |= _pair_coordinates(coords["pair"])
    return xr.Dataset(variables, labels, {"caption": caption} if caption else {})


def _attributes(name: str, units: str | None) -> dict[str, str]:
    attrs = {"long_name": _HEADINGS.get(name, name.replace("_", " "))}
    if units and name in _IN_REFERENCE_UNITS:
        attrs["units"] = units
    if name in _FORMATS:
        attrs["format"] = _FORMATS[name]
    return attrs


def _pair_coordinates(names: Sequence[str]) -> dict[str, Any]:
    first, second = np.array(names)[pairs_of(len(names))]
    pairs = np.array([f"{a} / {b}" for a, b in zip(first, second, strict=True)])
    return {"pair": ("pair", pairs), "first": ("pair", first), "second": ("pair", second)}
