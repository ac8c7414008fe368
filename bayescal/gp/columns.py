"""Features, covariates and labels as one matrix of numbers, which is what kernels act on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayescal.core.covariates import as_labels
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.pairs import Points


def codes_among(levels: np.ndarray, labels: np.ndarray) -> Ints:
    """Each label's position in ``levels``. Other labels are numbered on from there."""
    return pd.factorize(np.concatenate([levels, as_labels(labels)]))[0][len(levels) :]


@stored("gp_columns", "positions numeric levels centre variances")
@dataclass(frozen=True, eq=False)
class Columns:
    """The features, then the numeric covariates, then a code for each labelled covariate.

    Numbers are centred. Codes start at one, so the row of zeros, the origin, has no label.
    """

    #: Where each feature lies, such as its wavelength.
    positions: Floats
    numeric: Sequence[str]
    levels: Mapping[str, np.ndarray]
    centre: Floats
    variances: Floats

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        numeric: Sequence[str],
        labelled: Sequence[str],
        positions: Floats | None,
    ) -> Self:
        for name in [*numeric, *labelled]:
            if name not in inputs.covariates:
                raise ValueError(f"The kernel needs the covariate {name!r}, which is not given.")
        for name in numeric:
            if inputs.covariates[name].dtype.kind not in "iuf":
                raise ValueError(
                    f"The covariate {name!r} holds labels, which have no distances. "
                    f"Use Offset(on={name!r}) for it."
                )
            if np.ptp(inputs.covariates[name]) == 0:
                raise ValueError(
                    f"The covariate {name!r} is {inputs.covariates[name][0]:g} for every sample, "
                    "so its effect cannot be learned. Leave it out."
                )
        parts = [inputs.values, *(inputs.covariates[name][:, None] for name in numeric)]
        codes = np.zeros(len(labelled))
        return cls(
            np.arange(inputs.values.shape[1], dtype=float) if positions is None else positions,
            list(numeric),
            {name: pd.unique(as_labels(inputs.covariates[name])) for name in labelled},
            np.concatenate([*(part.mean(axis=0) for part in parts), codes]),
            np.concatenate([*(part.var(axis=0) for part in parts), codes]),
        )

    def matrix(self, inputs: Inputs) -> Floats:
        """The columns side by side, not yet centred."""
        if not self.numeric and not self.levels:
            return inputs.values
        numbers = [inputs.covariates[name] for name in self.numeric]
        codes = [codes_among(seen, inputs.covariates[n]) + 1 for n, seen in self.levels.items()]
        return np.column_stack([inputs.values, *numbers, *codes])

    def points(self, inputs: Inputs) -> Points:
        return Points(self.matrix(inputs) - self.centre, self.variances)

    def select(self, on: Any, labelled: bool) -> range:
        """The columns that a kernel's ``on`` stands for."""
        features = range(len(self.positions))
        if on is None:
            return features
        if isinstance(on, str):
            before = len(self.numeric) if labelled else 0
            start = (
                len(features) + before + list(self.levels if labelled else self.numeric).index(on)
            )
            return range(start, start + 1)
        inside = np.flatnonzero((self.positions >= min(on)) & (self.positions <= max(on)))
        if not len(inside) or np.ptp(inside) + 1 != len(inside):
            raise ValueError(
                f"on={on} must cover a run of channels, but after preprocessing the axis goes from "
                f"{self.positions.min():g} to {self.positions.max():g}. Give a range within that."
            )
        return range(inside[0], inside[-1] + 1)
