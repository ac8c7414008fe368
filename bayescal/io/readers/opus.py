"""Bruker OPUS files, which hold a spectrum in several blocks, from raw to processed."""

from pathlib import Path
from typing import Any

from bayescal.io.options import NoSpectraError, Options, choose, reading
from bayescal.io.scans import Scans

_UNITS = {"WN": "cm-1", "MI": "um"}
_REFERENCE, _SINGLE_BEAM = 2, 1
# What a block holds, by its code, in order of preference.
_QUANTITIES = {
    4: "absorbance",
    15: "absorbance",
    16: "ATR absorbance",
    12: "reflectance",
    5: "transmittance",
    6: "kubelka-munk",
    19: "absorbance",
    18: "transmittance",
    10: "Raman intensity",
    11: "emission",
    17: "photoacoustic signal",
    14: "power",
    _SINGLE_BEAM: "intensity",
}


def read_opus(path: Path, options: Options) -> Scans:
    from brukeropus import OPUSFile

    with reading(path, "a Bruker OPUS file"):
        opus, size = OPUSFile(str(path)), path.stat().st_size
        if any(entry["start"] + entry["size"] > size for entry in opus.directory.toc):
            raise EOFError("it ends before its last block")
        blocks = {key: getattr(opus, key) for key in opus.all_data_keys}
        ranks = {key: rank for key, block in blocks.items() if (rank := _rank(block.block.type))}
        if options.block is None:
            blocks = {key: blocks[key] for key in ranks if ranks[key] == min(ranks.values())}
        choices = {key: _description(block, blocks) for key, block in blocks.items()}
    if not blocks:
        raise NoSpectraError(f"{path} is an OPUS file without a spectrum. Save it with one.")
    block = blocks[choose(path, choices, options.block, "block")]
    with reading(path, "a Bruker OPUS file"):
        units, quantity = _UNITS.get(block.params.dxu), _quantity(block.block.type)
        scans = Scans(block.y, block.x, units=units, quantity=quantity, percent=False)
        if "snm" in opus.params.keys():  # noqa: SIM118 - not a dict
            scans.columns["name"] = [opus.params.snm] * len(scans)
    return scans


def _rank(kind: tuple[int, ...]) -> tuple[bool, int, int] | None:
    """Lowest for the block to read: a result before the single beam, and its derivatives after."""
    _, source, _, code, derivative, _ = kind
    if source == _REFERENCE or code % 32 not in _QUANTITIES:
        return None
    return code % 32 == _SINGLE_BEAM, derivative, list(_QUANTITIES).index(code % 32)


def _quantity(kind: tuple[int, ...]) -> str | None:
    quantity, order = _QUANTITIES.get(kind[3] % 32), kind[4]
    if not order:
        return quantity
    return f"derivative {order if order < 3 else 'n'} of {quantity or 'a signal'}"


def _description(block: Any, blocks: dict[str, Any]) -> str:
    starts = sorted(other.block.start for other in blocks.values() if other.label == block.label)
    order = f", saved as number {starts.index(block.block.start) + 1} of {len(starts)}"
    return (
        f"{block.label} from {block.y.min():.4g} to {block.y.max():.4g}, {len(block.x)} channels"
        f"{order if len(starts) > 1 else ''}"
    )
