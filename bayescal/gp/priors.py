"""Priors as plain data, and their defaults."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from bayescal.core.records import stored


@stored("prior", "distribution parameters")
class Prior:
    """A PyMC distribution by name, with its parameters in the units of the data.

    Examples
    --------
    >>> Prior("HalfNormal", sigma=0.5)
    Prior('HalfNormal', sigma=0.5)
    """

    def __init__(self, distribution: str, **parameters: float) -> None:
        for name, value in parameters.items():
            if not isinstance(value, Real) or np.isnan(value):
                raise ValueError(f"{name}={value!r} in a {distribution} prior is not a number.")
        self.distribution = distribution
        self.parameters = {name: float(value) for name, value in parameters.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and vars(self) == vars(other)

    def __repr__(self) -> str:
        parameters = "".join(f", {name}={value!r}" for name, value in self.parameters.items())
        return f"Prior({self.distribution!r}{parameters})"

    def __str__(self) -> str:
        parameters = ", ".join(f"{name}={value:.3g}" for name, value in self.parameters.items())
        return f"{self.distribution}({parameters})"


REFERENCES = "the sd of the references"
DISTANCE = "the median distance"


@dataclass(frozen=True)
class ScaledPrior:
    """A log-normal default, whose median is a multiple of a scale of the data."""

    multiple: float
    of: str
    sigma: float

    def at(self, scale: float) -> Prior:
        return Prior("LogNormal", mu=float(np.log(self.multiple * scale)), sigma=self.sigma)

    def __str__(self) -> str:
        return f"LogNormal(median {self.multiple:g} × {self.of}, sigma={self.sigma:g})"
