"""Linear maps in which each output channel depends on a few neighbouring input channels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats, Ints

# Dense tiles this wide waste some arithmetic on zeros, but run at the speed of BLAS.
_TILE_CHANNELS, _SMALL_TILE = 32, 16
_TILE_ROWS = 256
_FEW_TILES = 6
# A step this many times those on both sides of it is a gap, not a dropped channel or two.
_GAP = 3.5


@stored("banded", "starts weights n_inputs")
@dataclass(frozen=True, eq=False)
class Banded:
    """Output channel j is ``weights[j]`` times the input channels from ``starts[j]`` on."""

    starts: Ints
    weights: Floats
    n_inputs: int

    def __call__(self, values: Floats) -> Floats:
        if not isinstance(values, np.ndarray) or len(values) == 1:
            return self._at_once(values)
        result = np.empty((len(values), len(self.starts)))
        for start in range(0, len(values), _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            for inputs, outputs, tile in self._tiles:
                np.matmul(values[rows, inputs], tile, out=result[rows, outputs])
        return result

    def _at_once(self, values: Floats) -> Floats:
        """For one spectrum, or in a trace for ONNX, all the tiles are best taken in one product."""
        (channels, tiles), n_outputs = self._stacked_tiles, len(self.starts)
        if self._changes_nothing:
            return values.copy()
        windows = np.take(values, channels, axis=1)
        distinct, which = self._distinct_tiles
        if len(distinct) > min(_FEW_TILES, len(tiles) / 2):
            products = (windows.transpose(1, 0, 2) @ tiles).transpose(1, 0, 2)
            return products.reshape(-1, len(tiles) * _SMALL_TILE)[:, :n_outputs]
        # On an even axis only the tiles at the ends differ, so every window meets every kind.
        size = len(tiles) * len(distinct) * _SMALL_TILE
        wanted = np.arange(size).reshape(len(tiles), len(distinct), -1)[range(len(tiles)), which]
        products = (windows @ np.hstack(list(distinct))).reshape(-1, size)
        return np.take(products, wanted.ravel()[:n_outputs], axis=1)

    @cached_property
    def _changes_nothing(self) -> bool:
        """As with a parabola through three points, up to rounding."""
        places = self.starts[:, None] + np.arange(self.weights.shape[1])
        same = places == np.arange(len(places))[:, None]
        return same.sum() == len(same) == self.n_inputs and _alike(self.weights, same)

    @cached_property
    def _distinct_tiles(self) -> tuple[Floats, Ints]:
        """One tile for each run of tiles that are alike, and the run of each."""
        tiles = self._stacked_tiles[1]
        opens = np.array([True, *(not _alike(*pair) for pair in pairwise(tiles))])
        return tiles[opens], np.cumsum(opens) - 1

    @cached_property
    def _stacked_tiles(self) -> tuple[Ints, Floats]:
        """The input channels of each small tile, and the tiles, padded with zeros to one shape."""
        parts = self._cut_into(_SMALL_TILE)
        span = max(len(tile) for _, _, tile in parts)
        tiles = np.zeros((len(parts), span, _SMALL_TILE))
        for padded, (_, _, tile) in zip(tiles, parts, strict=True):
            padded[: len(tile), : tile.shape[1]] = tile
        first = np.array([inputs.start for inputs, _, _ in parts])
        return np.minimum(first[:, None] + np.arange(span), self.n_inputs - 1), tiles

    @cached_property
    def _tiles(self) -> list[tuple[slice, slice, Floats]]:
        return self._cut_into(_TILE_CHANNELS)

    def _cut_into(self, width: int) -> list[tuple[slice, slice, Floats]]:
        tiles, offsets = [], np.arange(self.weights.shape[1])
        for first in range(0, len(self.starts), width):
            outputs = slice(first, first + width)
            starts = self.starts[outputs]
            inputs = slice(starts.min(), starts.max() + len(offsets))
            tile = np.zeros((inputs.stop - inputs.start, len(starts)))
            columns = np.arange(len(starts))[:, None]
            tile[starts[:, None] - inputs.start + offsets, columns] = self.weights[outputs]
            tiles.append((inputs, outputs, tile))
        return tiles


def _alike(a: Floats, b: Floats) -> bool:
    return bool(np.abs(a - b).max() <= 1e-10 * np.abs(a).max())


def gaps(axis: Axis, owner: str) -> Ints:
    """The channels that follow a gap in an axis, which must run in one direction."""
    positions = axis.positions
    steps = np.diff(positions) * np.sign(positions[-1] - positions[0])
    if (turns := np.flatnonzero(~(steps > 0))).size:
        before, after = positions[turns[0] : turns[0] + 2]
        raise ValueError(
            f"{owner} needs wavelengths that only rise or only fall, but {before:g} is followed "
            f"by {after:g}. Drop the channels where detectors overlap, or put the channels in "
            "order with .sortby('wavelength')."
        )
    if len(steps) < 3:
        return np.empty(0, dtype=np.intp)
    # The median of a few steps on each side, so that a change of resolution is not a gap.
    sides = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 3, "reflect"), 3)
    usual = np.median(sides, axis=1)
    return 1 + np.flatnonzero(steps > _GAP * np.maximum(usual[:-4], usual[4:]))
