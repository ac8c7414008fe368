"""What fitted steps do to spectra, apart from how they were fitted.

These are all that an exported model keeps of its pretreatment. They can be traced to ONNX, and
they do not import scikit-learn.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats, Ints

type Operation = Callable[[Floats], Floats]

# Variation this far below a spectrum's level is rounding error: the spectrum is flat.
_FLAT = 1e-13
# One dead pixel must not stop an image: a value that has no logarithm becomes absorbance 10.
_DARKEST = 1e-10


@stored("operations", "operations names axis")
@dataclass(frozen=True, eq=False)
class Operations:
    """A fitted chain of steps, with the name of each."""

    operations: tuple[Operation, ...]
    names: tuple[str, ...]
    #: The axis of the output.
    axis: Axis

    def apply(self, values: Floats) -> Floats:
        for operation in self.operations:
            values = operation(values)
        return values


@stored("standard_normal")
@dataclass(frozen=True)
class StandardNormal:
    def __call__(self, values: Floats) -> Floats:
        mean = np.mean(values, axis=1, keepdims=True)
        centred, root = values - mean, np.sqrt(values.shape[1] - 1)
        size = np.sqrt(np.vecdot(centred, centred, keepdims=True))  # type: ignore[call-overload]
        centred *= root / np.where(size > _FLAT * root * np.abs(mean), size, np.inf)
        return centred


standard_normal = StandardNormal()


@stored("without_shapes", "shapes")
@dataclass(frozen=True, eq=False)
class WithoutShapes:
    #: Orthonormal rows.
    shapes: Floats

    def __call__(self, values: Floats) -> Floats:
        fitted = (values @ self.shapes.T) @ self.shapes
        return np.subtract(values, fitted, out=fitted)


@stored("scatter_correction", "shapes scale_weights offset")
@dataclass(frozen=True, eq=False)
class ScatterCorrection:
    shapes: Floats
    scale_weights: Floats
    offset: Floats

    def __call__(self, values: Floats) -> Floats:
        corrected = WithoutShapes(self.shapes)(values)
        level = values[:, 0] * np.abs(self.scale_weights).sum()
        factor = _reciprocal(corrected @ self.scale_weights, level)[:, None]
        corrected *= factor
        corrected += self.offset
        corrected *= factor != 0
        return corrected


@stored("channels", "channels")
@dataclass(frozen=True, eq=False)
class Channels:
    channels: Ints

    def __call__(self, values: Floats) -> Floats:
        return np.take(values, self.channels, axis=1)


@stored("log_reciprocal", "white")
@dataclass(frozen=True)
class LogReciprocal:
    white: float

    def __call__(self, values: Floats) -> Floats:
        result = np.maximum(values, _DARKEST * self.white)
        result = np.log10(result, out=result)
        return np.subtract(np.log10(self.white), result, out=result)


def _reciprocal(scale: Floats, level: Floats) -> Floats:
    """1 / scale, and zero where the scale is lost in the rounding of ``level``."""
    return 1.0 / np.where(np.abs(scale) > _FLAT * np.abs(level), scale, np.inf)
