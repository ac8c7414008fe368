"""Records as netCDF groups: arrays are in variables, and the rest is the group's layout.

A variable takes milliseconds to write or open, whatever its size. So the many arrays in lists of
records, such as an ensemble's members, lie end to end in one variable for each type of number.
"""

import json
import math
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from bayescal.core.records import Record

_SCALARS = (bool, int, float, str, type(None))


def pack(parts: Mapping[str, Record], elsewhere: Mapping[str, np.ndarray]) -> dict[str, xr.Dataset]:
    """A group for each part. What comes twice, or the file holds ``elsewhere``, is referred to."""
    places = {id(array): _variable(path, array) for path, array in elsewhere.items()}
    written = dict(elsewhere)

    def laid_out(data: Any, part: str, name: str) -> Any:
        if isinstance(data, list):
            return [laid_out(item, part, f"{name}.{i}") for i, item in enumerate(data)]
        if isinstance(data, _SCALARS):
            return data
        if isinstance(data, np.ndarray) and data.dtype.kind not in "biuf":
            return _labels(data)
        if id(data) not in places:
            path = f"{part}/{name}"
            if isinstance(data, dict):
                places[id(data)] = {"same_as": path}
                prefix = f"{name}." if name else ""
                return {key: laid_out(item, part, prefix + key) for key, item in data.items()}
            array, place = _storable(data), _variable(path, data)
            if re.search(r"\.\d+\.", name):
                row = in_line.setdefault(path := f"{part}/listed_{array.dtype}", [])
                place |= {"variable": path, "start": sum(map(len, row)), "shape": array.shape}
                row.append(array.ravel())
            else:
                written[path] = array
            places[id(data)] = place
        used[places[id(data)].get("variable")] = None
        return places[id(data)]

    groups = {}
    for part, record in parts.items():
        used: dict[Any, None] = {}
        in_line: dict[str, list[np.ndarray]] = {}
        layout = json.dumps(laid_out(record, part, ""))
        written |= {path: np.concatenate(row) for path, row in in_line.items()}
        arrays = {path: written[path] for path in used if path is not None}
        variables = {
            path.removeprefix(f"{part}/"): (_dimensions(array.shape), array)
            for path, array in arrays.items()
            if path.startswith(f"{part}/")
        }
        attrs = {"layout": layout, "checksum": checksum(layout, arrays)}
        groups[part] = xr.Dataset(variables, attrs=attrs)
    return groups


def unpack(file: h5py.File, parts: list[str]) -> dict[str, Record]:
    """The inverse of :func:`pack`. It reads HDF5 directly, which is many times quicker."""
    found: dict[Any, Any] = {}
    as_stored: dict[str, np.ndarray] = {}

    def read(data: Any, part: str, name: str) -> Any:
        match data:
            case list():
                return [read(item, part, f"{name}.{i}") for i, item in enumerate(data)]
            case {"tag": _}:
                prefix = f"{name}." if name else ""
                record = {key: read(item, part, prefix + key) for key, item in data.items()}
                found[f"{part}/{name}"] = record
                return record
            case {"same_as": path}:
                return found[path]
            case {"variable": path, "dtype": dtype, "order": order}:
                if (key := (path, data.get("start"))) not in found:
                    if path not in as_stored:
                        as_stored[path] = file[path][()]
                    found[key] = np.asarray(_own(as_stored[path], data), dtype=dtype, order=order)
                arrays[path] = as_stored[path]
                return found[key]
            case {"labels": labels, "dtype": dtype}:
                return np.array(labels, dtype=dtype)
        return data

    records = {}
    for part in parts:
        arrays: dict[str, np.ndarray] = {}
        attrs = file[part].attrs
        records[part] = read(json.loads(attrs["layout"]), part, "")
        if checksum(attrs["layout"], arrays) != attrs["checksum"]:
            raise ValueError("its contents do not match their checksum")
    return records


def _own(variable: np.ndarray, place: Mapping[str, Any]) -> np.ndarray:
    if "start" not in place:
        return variable
    return variable[place["start"] :][: math.prod(place["shape"])].reshape(place["shape"]).copy()


def read_tree(path: Path, without: Collection[str]) -> xr.DataTree:
    """The file's groups in memory. Those ``without`` which it is wanted are never opened."""
    import h5netcdf

    def datasets(group: Any) -> Iterator[tuple[str, xr.Dataset]]:
        yield group.name, xr.open_dataset(xr.backends.H5NetCDFStore(group), engine="store").load()
        for name in group.groups:
            if group.parent is not None or name not in without:
                yield from datasets(group.groups[name])

    with h5netcdf.File(path, decode_vlen_strings=True) as file:
        return xr.DataTree.from_dict(dict(datasets(file)))


def checksum(text: str, arrays: Mapping[str, np.ndarray]) -> int:
    """The CRC-32 of the text, and then of the arrays in the order of their names."""
    total = zlib.crc32(text.encode())
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total


def _variable(path: str, array: np.ndarray) -> dict[str, Any]:
    # The memory order is kept because it decides how BLAS rounds.
    order = "F" if np.isfortran(array) else "C"
    return {"variable": path, "dtype": array.dtype.name, "order": order}


def _labels(array: np.ndarray) -> dict[str, Any]:
    if array.dtype.kind in "mM":
        return {"labels": array.astype(str).tolist(), "dtype": array.dtype.name}
    items = [item.item() if isinstance(item, np.generic) else item for item in array]
    return {"labels": [v if isinstance(v, _SCALARS) else str(v) for v in items], "dtype": "object"}


def _dimensions(shape: tuple[int, ...]) -> list[str]:
    """Named by their size, so that variables share them: each one is slow to write."""
    return [f"size_{n}" + "_again" * shape[:axis].count(n) for axis, n in enumerate(shape)]


def narrowest(array: np.ndarray) -> np.ndarray:
    """The array in the smallest type that holds every value exactly."""
    if array.dtype == bool or not array.size:
        return array
    for dtype in (np.int8, np.int16, np.float32):
        with np.errstate(all="ignore"):
            # A few values show at once that a library's spectra will not fit.
            fits = (array.flat[:64].astype(dtype) == array.flat[:64]).all()
            if fits and ((narrow := array.astype(dtype)).astype(array.dtype) == array).all():
                return narrow
    return array


def _storable(array: np.ndarray) -> np.ndarray:
    return array.view(np.int8) if array.dtype == bool else narrowest(array)
