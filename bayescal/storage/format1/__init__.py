"""Format 1, written by 0.1, as today's records.

That format named Python classes and their attributes. They are only strings here: the migration
reads plain data and gives plain data.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import h5py
import numpy as np

from bayescal.core.records import Record
from bayescal.storage.format1 import adjusted, auto, baselines, common, gp
from bayescal.storage.netcdf import checksum

_SPECTRA = "constant_data/spectra"
#: By class name, from the class's attributes, already migrated, to its record.
_CONVERTERS: dict[str, Callable[[Record], Record]] = {
    name: convert
    for module in (common, baselines, gp, auto, adjusted)
    for name, convert in module.CONVERTERS.items()
}


def read(file: h5py.File) -> Record:
    arrays = {name: kept[()] for name, kept in file["model"].items() if not kept.is_scale}
    arrays[_SPECTRA] = file[_SPECTRA][()]
    if checksum("", arrays) != file["model"].attrs["checksum"]:
        raise ValueError("its contents do not match their checksum")
    return migrate(json.loads(arrays["state"].tobytes()), arrays)


def migrate(state: Any, arrays: Mapping[str, np.ndarray]) -> Record:
    """The record of a model, from its JSON state and the packed arrays that the state points to."""
    unpacked: dict[tuple[Any, ...], np.ndarray] = {}

    def converted(data: Any) -> Any:
        match data:
            case list():
                return [converted(item) for item in data]
            case {"tuple": items}:
                return common.as_tuple(converted(items))
            case {"labelled": table}:
                return {"tag": "labelled", "table": converted(table)}
            case {"cache": None}:
                return common.as_mapping({})
            case {"dict": pairs}:
                return common.as_mapping(dict(converted(pairs)))
            case {"times": items, "dtype": dtype}:
                return np.array(items, dtype=dtype)
            case {"items": items}:
                return np.array(items, dtype=object)
            case {"stored": name}:
                return arrays[name]
            case {"array": dtype, "start": start, "shape": shape, "order": order}:
                values = arrays[dtype][start : start + int(np.prod(shape))]
                key = (dtype, start, *shape)
                return unpacked.setdefault(key, values.reshape(shape, order=order))
            case {"class": name, "state": attributes}:
                return _CONVERTERS[name]({k: converted(v) for k, v in attributes.items()})
        return data

    return converted(state)
