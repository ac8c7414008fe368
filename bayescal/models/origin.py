"""Which model this is: its fingerprint, when and by what it was made, and from which other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Self

import numpy as np

from bayescal import __version__
from bayescal.core.records import stored


@stored("origin", "versions created parent fingerprint left_out")
@dataclass(frozen=True)
class Origin:
    versions: str
    #: In UTC. Files of format 1 did not record it.
    created: str | None = None
    #: The fingerprint of the model that this one was made from.
    parent: str | None = None
    #: Of the predictor. It is found when first needed, and then stays whatever the file format.
    fingerprint: str | None = None
    #: By reason, the ids of rows that the user kept from the fit.
    left_out: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def now(cls, parent: str | None = None) -> Self:
        return cls(_versions(), datetime.now(UTC).isoformat(timespec="seconds"), parent)


@cache
def _versions() -> str:
    libraries = ("numpy", "scipy", "scikit-learn", "xarray", "pymc", "nutpie")
    return ", ".join([f"bayescal {__version__}", *(f"{n} {version(n)}" for n in libraries)])
