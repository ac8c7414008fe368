"""Unlabeled spectra, read in blocks and reduced to their mean and scatter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import linalg

from bayescal.core.alignment import align
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, as_rows, axis_of, channel_dim, require_finite

_BLOCK_ROWS = 2048
_FINGERPRINT_CHANNELS = 64
_FINGERPRINT_BASE = 0x9E3779B97F4A7C15


def fingerprints(spectra: Floats) -> NDArray[np.uint64]:
    """A hash of each row, from channels across its range.

    They are in single precision, so that a copy that was stored as such is still recognised.
    Model files hold these numbers, so the recipe is part of their format.
    """
    spaced = spectra[:, :: -(-spectra.shape[1] // _FINGERPRINT_CHANNELS)]
    bits = (spaced.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    return np.matmul(bits, np.cumprod(np.full(bits.shape[1], _FINGERPRINT_BASE, dtype=np.uint64)))


@dataclass(frozen=True)
class Scatter:
    """All that the principal components need to know of a block of spectra."""

    count: int
    mean: Floats
    #: Orthogonal rows, longest first, with the same cross products as the centred spectra.
    rows: Floats


class Unlabeled:
    """The user's unlabeled spectra, checked but never copied whole.

    Rows that repeat a labeled spectrum are left out: they would leak into its fold.
    """

    def __init__(self, X: Any, samples: Samples) -> None:
        if isinstance(X, xr.DataArray):
            values = np.atleast_2d(X.transpose(..., channel_dim(X)).values)
            values = values.reshape(-1, values.shape[-1])
        elif isinstance(X, pd.DataFrame) and all(X.dtypes == np.float32):
            values = X.to_numpy()
        elif type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "iuf":
            values = X
        elif not isinstance(X, xr.Dataset) and not np.size(X):
            values = np.empty((0, samples.axis.size))
        else:
            values = _explained(lambda: as_rows(X)[0])
        self._values = values
        self.fingerprints = np.empty(len(values), dtype=np.uint64)
        if len(values):
            axis, channels = axis_of(X), np.arange(values.shape[1], dtype=float)[None]
            order = _explained(lambda: align(channels, axis, samples.axis, "the model"))
            self._channels = slice(None) if order is channels else order[0].astype(np.intp)
            for start in range(0, len(values), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                block = self._block(rows)
                if not np.isfinite(block.sum()):
                    whole, labelled = values[:, self._channels], X if np.ndim(X) == 2 else None
                    require_finite(whole, labelled, samples.axis, "The unlabeled")
                self.fingerprints[rows] = fingerprints(block)
        labeled = [fingerprints(s) for s in (samples.spectra, samples.scans) if s is not None]
        self._kept = ~np.isin(self.fingerprints, np.concatenate(labeled))
        self.fingerprints = self.fingerprints[self._kept]

    def __len__(self) -> int:
        return len(self.fingerprints)

    def subsample(self, most: int, rng: np.random.Generator) -> Floats:
        rows = rng.choice(np.flatnonzero(self._kept), min(most, len(self)), replace=False)
        return self._block(np.sort(rows))

    def scatter(self, preprocess: Callable[[Floats], Floats]) -> Scatter:
        blocks = (preprocess(block) for block in self._blocks())
        if len(self) <= _BLOCK_ROWS:
            spectra = np.vstack(list(blocks))
            mean = spectra.mean(axis=0)
            _, sizes, axes = np.linalg.svd(spectra - mean, full_matrices=False)
            return Scatter(len(self), mean, sizes[:, None] * axes)
        origin: Any = None
        total: Any = 0.0
        products: Any = 0.0
        for block in blocks:
            # Products about any point near the mean lose no digits to the spectra's offset.
            origin = block.mean(axis=0) if origin is None else origin
            block = block - origin
            total += np.ones(len(block)) @ block
            products += block.T @ block
        products -= np.outer(total, total / len(self))
        squares, axes = linalg.eigh(products, driver="evd")
        rows = np.sqrt(np.maximum(squares, 0.0))[:, None] * axes.T
        return Scatter(len(self), origin + total / len(self), rows[::-1][: len(self)])

    def _blocks(self) -> Iterator[Floats]:
        for start in range(0, len(self._values), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            kept = self._kept[rows]
            if kept.any():
                yield self._block(rows) if kept.all() else self._block(rows)[kept]

    def _block(self, rows: Any) -> Floats:
        return np.asarray(self._values[rows][:, self._channels], dtype=float)


def _explained[T](check: Callable[[], T]) -> T:
    try:
        return check()
    except ValueError as error:
        raise ValueError(f"Cannot use the unlabeled spectra. {error}") from None
