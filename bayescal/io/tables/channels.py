"""Find which of a row of headers are the channels of a spectrum."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayescal.core.spectra import Floats, Ints
from bayescal.io.labels import parse_channel, quantity_in
from bayescal.io.numbers import Cell
from bayescal.io.options import choose

NO_AXIS, NUMBERING, WAVELENGTHS = range(3)
_SPECTRAL_RANGE = (180, 60_000)  # from the ultraviolet in nm to the same in cm-1
LEAP_IN_STEPS = 20
_MOST_STRAYS = 3
_FEWEST_REGULAR = 16
_FEWEST_RIVAL_CHANNELS = 20


@dataclass(frozen=True)
class Channels:
    """A family of headers, such as X1100 and X1102, with their columns and numbers."""

    family: str
    columns: Ints
    positions: Floats
    strays: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def rank(self) -> int:
        return axis_rank(self.positions, named=self.family != "#")


def axis_rank(positions: Floats, named: bool = False) -> int:
    """Whether numbers could be wavelengths, channel numbers (or micrometres), or neither."""
    if len(positions) < 2:
        return NO_AXIS
    steps, gaps = np.diff(positions), np.diff(np.unique(positions))
    if not len(gaps) or 2 * (len(gaps) + 1) < len(positions):
        return NO_AXIS
    ordered = max((steps > 0).mean(), (steps < 0).mean()) >= 0.8
    even = len(gaps) > 1 and np.ptp(gaps) <= 0.05 * gaps.max()
    if _SPECTRAL_RANGE[0] <= positions.min() and positions.max() <= _SPECTRAL_RANGE[1]:
        return WAVELENGTHS if ordered or even or named else NO_AXIS
    if not even and _SPECTRAL_RANGE[0] < positions.max() and is_regular(positions):
        return WAVELENGTHS  # the pixels of a detector that begins lower, or of a Raman shift
    if even and len(gaps) >= (4 if named or gaps[0] == 1 else 10):
        return NUMBERING
    return NUMBERING if named and ordered and len(gaps) >= _FEWEST_RIVAL_CHANNELS else NO_AXIS


def is_regular(positions: Floats) -> bool:
    """Whether many numbers run one way in steps that change slowly, as only an axis does."""
    steps = np.diff(positions)
    if len(positions) < _FEWEST_REGULAR or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(np.quantile(np.abs(np.diff(steps) / steps[1:]), 0.75) < 0.15)


def channel_families(cells: Sequence[Cell], mark: str | None = None) -> list[Channels]:
    """The families of headers that could be an axis, largest first."""
    return _families(tuple(cells), mark)


@lru_cache(maxsize=16)  # the files of a folder have one header
def _families(cells: tuple[Cell, ...], mark: str | None) -> list[Channels]:
    members: dict[str, dict[int, float]] = defaultdict(dict)
    for column, cell in enumerate(cells):
        if (channel := parse_channel(cell, mark)) is not None:
            members[channel.family][column] = channel.position
    families = (
        _without_strays(family, np.array(list(found)), np.array(list(found.values())))
        for family, found in members.items()
        if len(found) > 1
    )
    return sorted((found for found in families if found.rank), key=len, reverse=True)


def choose_family(where: str, families: list[Channels], block: str | None) -> Channels:
    """The family that is the spectrum. Two that both could be are the user's choice."""
    largest = families[0]
    rivals = [
        found
        for found in families
        if len(found) >= min(_FEWEST_RIVAL_CHANNELS, len(largest))
        or (found.rank > largest.rank and len(found) > _MOST_STRAYS)
    ]
    if len(rivals) == 1:
        return largest
    if block is None:
        # An instrument's raw signals stand beside the spectrum that it computed from them.
        computed = [f for f in rivals if "raw" not in f.family]
        rivals = [f for f in computed if quantity_in(f.family) != "intensity"] or rivals
    named = {found.family.strip("#") or "numbers": found for found in rivals}
    sizes = {
        name: f"{len(found)} columns from {found.positions[0]:g} to {found.positions[-1]:g}"
        for name, found in named.items()
    }
    return named[choose(where, sizes, block, "block")]


def _without_strays(family: str, columns: Ints, positions: Floats) -> Channels:
    """Drop the few headers at either end, such as a year, that lie far from all the others."""
    steps = np.abs(np.diff(positions))
    start, stop = 0, len(positions)
    if len(positions) > 3 * _MOST_STRAYS:
        for leap in map(int, np.flatnonzero(steps > LEAP_IN_STEPS * np.median(steps)) + 1):
            # Wavenumbers as wavelengths have wide steps at one end, but those grow slowly.
            if leap <= _MOST_STRAYS and steps[leap - 1] > 2 * steps[leap]:
                start = leap
            elif len(positions) - leap <= _MOST_STRAYS and steps[leap - 1] > 2 * steps[leap - 2]:
                stop = min(stop, leap)
    strays = (*columns[:start].tolist(), *columns[stop:].tolist())
    return Channels(family, columns[start:stop], positions[start:stop], strays)
