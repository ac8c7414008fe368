"""FOSS WinISI .CAL and .NIR files: two headers, then a record of fixed size for each sample."""

from pathlib import Path

import numpy as np

from bayescal.io.decoding import decode_names
from bayescal.io.numbers import Cell
from bayescal.io.options import Options, reading
from bayescal.io.scans import Scans, typed_ids

_EVEN_SPACING = 1
_MOST_CONSTITUENTS = 32


def _record(size: int, **fields: tuple[str, int]) -> np.dtype:
    """A record of ``size`` bytes, from the type and the offset of each field."""
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": size})


_HEADER = _record(
    896,
    counts=("(4,)<u2", 2),  # samples, deleted samples, channels, constituents
    segments=("<u2", 160),
    points=("(20,)<u2", 162),
    spacing=("<u2", 202),
    starts=("(7,)<f4", 204),
    steps=("(7,)<f4", 232),
    constituents=(f"({_MOST_CONSTITUENTS},)S16", 384),
)


def read_foss(path: Path, options: Options) -> Scans:
    with reading(path, "a FOSS .CAL or .NIR file"):
        data = path.read_bytes()
        header = np.frombuffer(data, _HEADER, 1)[0]
        n_kept, n_deleted, n_channels, n_constituents = header["counts"].tolist()
        end = 256 + 128 * -(-n_channels // 32)  # the spectrum is padded to 32 values
        record = _record(
            end + 4 * _MOST_CONSTITUENTS,
            id=("S13", 0),
            deleted=("?", 15),
            spectrum=(f"({n_channels},)<f4", 256),
            constituents=(f"({_MOST_CONSTITUENTS},)<f4", end),
        )
        samples = np.frombuffer(data, record, n_kept + n_deleted, _HEADER.itemsize)
        samples = samples[~samples["deleted"]]
        segments = zip(header["starts"], header["steps"], header["points"], strict=False)
        axes = [start + step * np.arange(float(n)) for start, step, n in segments]
        axis = np.concatenate(axes[: header["segments"]])
        if header["spacing"] != _EVEN_SPACING or len(axis) != n_channels:
            raise ValueError("its wavelengths are not those of a scanning instrument")
    names = header["constituents"][:n_constituents].tolist()
    texts = decode_names([*names, *samples["id"].tolist()], options.encoding, path)
    columns: dict[str, list[Cell]] = {
        # The format stores 0 for a value that was not measured.
        name: [str(value or np.nan) for value in samples["constituents"][:, index]]
        for index, name in enumerate(texts[: len(names)])
        if name
    }
    ids = typed_ids(texts[len(names) :], range(1, len(samples) + 1))
    return Scans(samples["spectrum"], axis, ids, columns, units="nm", quantity="absorbance")
