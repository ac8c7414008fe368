"""Instrument formats. Libraries parse them; here we pick the spectrum and say what it is."""

from __future__ import annotations

from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bayescal.io.labels import quantity_in, units_in
from bayescal.io.numbers import Cell
from bayescal.io.options import NoSpectraError, Options, choose, reading
from bayescal.io.scans import Scans, concatenate, typed_ids

_OPUS_UNITS = {"WN": "cm-1", "MI": "um"}
_OPUS_BLOCKS = {"a": "absorbance", "logr": "absorbance", "r": "reflectance", "t": "transmittance"}
_OPUS_BLOCKS |= {"km": "kubelka-munk", "sm": "intensity"}
_SPC_UNITS = {"XWAVEN": "cm-1", "XNMETR": "nm", "XUMETR": "um"}
_SPC_QUANTITIES = {
    **dict.fromkeys(["YABSRB", "YLOGDR"], "absorbance"),
    **dict.fromkeys(["YCOUNT", "YVOLTS", "YINTENS", "YRELINT", "YENERGY"], "intensity"),
    "YTRANS": "transmittance",
    "YREFLEC": "reflectance",
    "YKMONK": "kubelka-munk",
}
_SPC_OLD_HEADER = 0x4D
_FOSS_EVEN_SPACING = 1


def read_opus(path: Path, options: Options) -> Scans:
    with reading(path, "a Bruker OPUS file"):
        from brukeropus import read_opus

        opus = read_opus(str(path))
        if any(
            entry["start"] + entry["size"] > path.stat().st_size for entry in opus.directory.toc
        ):
            raise EOFError("it ends before its last block")
        blocks = {key: getattr(opus, key) for key in opus.all_data_keys}
    kinds = {key: key.partition("_")[0] for key in blocks}
    if options.block is None:
        best = next((kind for kind in _OPUS_BLOCKS if kind in kinds.values()), None)
        blocks = {key: block for key, block in blocks.items() if kinds[key] == best}
    if not blocks:
        raise NoSpectraError(f"{path} is an OPUS file without a spectrum. Save it with one.")
    key = choose(path, {key: block.label for key, block in blocks.items()}, options.block, "block")
    with reading(path, "a Bruker OPUS file"):
        block = blocks[key]
        scans = Scans(block.y, block.x, units=_OPUS_UNITS.get(block.params.dxu))
        if "snm" in opus.params.keys():  # noqa: SIM118 - not a dict
            scans.columns["name"] = [opus.params.snm] * len(scans)
    scans.quantity = _OPUS_BLOCKS.get(kinds[key])
    return scans


def read_spc(path: Path, options: Options) -> Scans:
    with path.open("rb") as file:
        if file.read(2)[1:] == bytes([_SPC_OLD_HEADER]):
            raise ValueError(
                f"{path} is an SPC file with the old (LabCalc) header, which is not supported. "
                "Save it again as a new SPC file, or export it as CSV."
            )
        file.seek(0)
        with reading(path, "an SPC file"):
            from spc_io import SPC

            spc = SPC.from_bytes_io(file)
            units, quantity = _SPC_UNITS.get(str(spc.xtype)), _SPC_QUANTITIES.get(str(spc.ytype))
            parts = [Scans(sub.yarray, sub.xarray, units=units, quantity=quantity) for sub in spc]
    return one_kind(path, parts, options)


def read_omnic(path: Path, options: Options) -> Scans:
    with reading(path, "an OMNIC file"):
        from spectrochempy_omnic import OMNICReader

        omnic = OMNICReader(path.read_bytes(), suffix=path.suffix.lower())
        scans = Scans(omnic.data, omnic.x, units=units_in(omnic.x_units or ""))
        if scans.values.shape[1] != len(scans.wavelength):
            raise EOFError("it ends within the spectrum")
        if len(scans) == 1:
            scans.columns["name"] = [omnic.original_name or ""]
    scans.quantity = quantity_in(omnic.title or "")
    return scans


def read_foss(path: Path, options: Options) -> Scans:
    with reading(path, "a FOSS .CAL or .NIR file"), path.open("rb") as file:
        # The library's high-level reader drops unnamed samples and lower-cases constituents.
        from wai.spectralio.foss.serialisers import FossFileSerialiser

        parser = FossFileSerialiser()
        # Otherwise the first missing constituent passes for padding, and hides those after it.
        parser._constituent_values_serialiser.PAD_VALUE = b""
        foss = parser.deserialise(file)
        header = foss.instrument_header
        if header.spacing_mode != _FOSS_EVEN_SPACING:
            raise ValueError("its wavelengths are not evenly spaced")
        segments = zip(header.starts, header.increments, header.points_per_segment, strict=False)
        axis = np.concatenate(
            [start + step * np.arange(n) for start, step, n in segments][: header.num_seg]
        )
        samples = [sample for sample in foss.samples if not sample[0].deleted]
        values = np.array([sample[1].amplitudes for sample in samples])
        if values.shape != (len(samples), len(axis)):
            raise ValueError("its spectra do not fit its axis")
    columns: dict[str, list[Cell]] = {
        # The format stores 0 for a value that was not measured.
        name.strip(): [
            str(np.float32(sample[2].constituents[index] or np.nan)) for sample in samples
        ]
        for index, name in enumerate(header.constituents[: foss.general_header.num_consts])
        if name.strip()
    }
    ids = typed_ids([sample[0].sample_no for sample in samples], range(1, len(samples) + 1))
    return Scans(values, axis, ids, columns, units="nm", quantity="absorbance")


def read_asd(path: Path, options: Options) -> Scans:
    if find_spec("specdal") is None:
        raise ValueError(
            f"{path} is an ASD file, which needs bayescal's extra 'asd'. "
            "Install it with: pip install specdal"
        )
    with reading(path, "an ASD file"):
        from specdal.reader import read_asd

        table, metadata = read_asd(str(path))
        target, white = table.to_numpy(dtype=float).T
    kind = metadata["measurement_type"]
    # Files that hold a white reference store counts, even when they call them reflectance.
    if kind in ("RAW_TYPE", "REF_TYPE") and np.isfinite(white).all() and white.any():
        target = np.divide(target, white, out=np.full_like(target, np.nan), where=white != 0)
        kind = "REF_TYPE"
    elif kind == "REF_TYPE" and np.median(target) > 100:
        kind = "RAW_TYPE"
    quantity = "reflectance" if kind == "REF_TYPE" else "intensity"
    return Scans(target, table.index.to_numpy(), units="nm", quantity=quantity)


def one_kind(path: Path, parts: list[Scans], options: Options) -> Scans:
    """The spectra that share an axis and a quantity. Where they differ, the user chooses."""
    if not parts:
        raise NoSpectraError(f"{path} holds no spectrum that can be read. Export it as CSV.")
    kinds = defaultdict(list)
    for part in parts:
        kinds[part.wavelength.tobytes(), part.quantity].append(part)
    groups = {str(number): concatenate(same) for number, same in enumerate(kinds.values(), 1)}
    if len(groups) == 1:
        return groups["1"]
    choices = {
        name: f"{len(scans)} of {scans.quantity or 'unknown quantity'}, {scans.describe()}"
        for name, scans in groups.items()
    }
    return groups[choose(path, choices, options.block, "block")]
