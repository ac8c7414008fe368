"""The model file: the fit's ArviZ groups, and a ``model`` group that holds its state."""

from __future__ import annotations

import copy
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayescal.files import PathLike, atomic_path
from bayescal.serialization import Cache, Encoder, decode

FORMAT_VERSION = 1
_SPECTRA = "constant_data/spectra"


def save_model(model: Any, path: PathLike) -> None:
    tree = model.idata_.copy()
    state = copy.copy(model)
    state._on_demand = {"domain": model.domain_}
    encoder = Encoder({_SPECTRA: model.samples_.spectra})
    text = np.frombuffer(json.dumps(encoder.encode(state)).encode(), dtype=np.uint8)
    arrays = {"state": text, **encoder.arrays()}
    tree["model"] = xr.Dataset(
        {name: (f"{name}_index", values) for name, values in arrays.items()},
        attrs={"checksum": _checksum(arrays | {_SPECTRA: tree[_SPECTRA].values})},
    )
    tree.attrs = {**tree.attrs, "bayescal_format": FORMAT_VERSION}
    # HDF5 then notices damage to the draws, which the checksum above does not cover.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.ndim and variable.size and variable.dtype.kind == "f"
        }
        for node in tree.subtree
    }
    with atomic_path(path) as draft:
        tree.to_netcdf(draft, engine="h5netcdf", encoding=encoding)


def load(path: PathLike) -> Any:
    """Read a model that ``save`` wrote. It runs no code from the file and does not import PyMC."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Check the name and the folder.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as opened:
            tree = opened.load()
    except Exception as error:  # HDF5 reports damage through many kinds of exception
        raise _damaged(path, error) from error
    version = tree.attrs.pop("bayescal_format", None)
    if version is None:
        raise ValueError(f"{path} is a netCDF file but not a bayescal model. Give a saved model.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, from a newer bayescal; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade bayescal."
        )
    try:
        arrays = {str(name): stored.values for name, stored in tree["model"].data_vars.items()}
        arrays[_SPECTRA] = tree[_SPECTRA].values
        if _checksum(arrays) != tree["model"].attrs["checksum"]:
            raise ValueError("its contents do not match their checksum")
        model = decode(json.loads(arrays["state"].tobytes()), arrays)
    except (KeyError, ValueError) as error:
        raise _damaged(path, error) from error
    model._on_demand = Cache(model._on_demand, idata=tree.drop_nodes("model"))
    return model


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum


def _damaged(path: Path, error: Exception) -> ValueError:
    return ValueError(
        f"{path} is damaged or is not a bayescal model ({error}). "
        "Restore it from a copy, or fit the model again."
    )
