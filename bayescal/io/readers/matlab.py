"""MATLAB files: plain matrices, structures, and Eigenvector's DataSet objects."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bayescal.io import limits
from bayescal.io.options import Options, reading
from bayescal.io.readers.variables import Variable, spectra_in, variables_in
from bayescal.io.scans import Scans


def read_matlab(path: Path, options: Options) -> Scans:
    import h5py
    from scipy.io import loadmat, whosmat

    with reading(path, "a MATLAB file"):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                variables = dict(variables_in("", _from_hdf5(file)))
        else:
            limits.check_value_count("it", sum(math.prod(shape) for _, shape, _ in whosmat(path)))
            variables = dict(pair for item in loadmat(path).items() for pair in _unpack(*item))
    return spectra_in(path, variables, options)


def _from_hdf5(node: Any) -> Any:
    """Version 7.3 is HDF5, with each array transposed and each letter a 16-bit number."""
    kind = node.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if hasattr(node, "keys"):
        return {name: _from_hdf5(child) for name, child in node.items() if name[0] != "#"}
    if node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs:
        return np.array([""])
    limits.check_value_count("it", node.size)
    values = np.atleast_2d(node[()].T)
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    if kind == "cell":
        return np.array(_texts([_from_hdf5(node.file[cell]) for cell in values.ravel()]))
    return values


def _unpack(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    if not isinstance(value, np.ndarray) or not value.size or name.startswith("__"):
        return
    fields = value.dtype.names or ()
    if {"data", "axisscale", "label"} <= set(fields):
        if value["data"].item().ndim == 2:
            yield name, _dataset(value)
    elif fields:
        for key in fields if value.size == 1 else ():
            yield from _unpack(f"{name}.{key}", value[key].item())
    else:
        texts = value.dtype.kind in "UO"
        yield from variables_in(name, np.array(_texts(value.ravel())) if texts else value)


def _dataset(value: Any) -> Variable:
    def first_set(name: str, mode: int, part: int = 0) -> np.ndarray:
        table = value[name].item()
        return np.ravel(table.reshape(*table.shape[:2], -1)[mode, part, 0])

    values = np.asarray(value["data"].item(), dtype=float)
    axis = first_set("axisscale", 1).astype(float)
    return Variable(
        values,
        _texts(first_set("label", 0)),
        _texts(first_set("label", 1)),
        axis if len(axis) == values.shape[1] else None,
        "".join(_texts(first_set("axisscale", 1, 1))),
    )


def _texts(items: Any) -> list[str]:
    return ["".join(map(str, np.ravel(item))).strip() for item in items]
