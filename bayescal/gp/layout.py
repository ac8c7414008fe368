"""Where each named parameter lies in ``theta``, the vector of their logs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayescal.core.spectra import Floats


class Layout(dict[str, int | slice]):
    """Single parameters come first, in the order given, and then the vectors."""

    def __init__(self, names: Iterable[str], sizes: Mapping[str, int]) -> None:
        super().__init__({n: i for i, n in enumerate(n for n in names if n not in sizes)})
        self.size = len(self)
        for name, size in sizes.items():
            self[name] = slice(self.size, self.size + size)
            self.size += size

    def named(self, vector: Any) -> dict[str, Any]:
        """The parts of the last axis, by name."""
        if vector.ndim == 1:
            return {name: vector[where] for name, where in self.items()}
        return {name: vector[..., where] for name, where in self.items()}

    def stacked(self, parts: Mapping[str, Any], *shape: int) -> Floats:
        """The parts along a new first axis, with zeros for those that are missing."""
        result = np.zeros((self.size, *shape))
        for name, part in parts.items():
            result[self[name]] = part
        return result
