"""What a regression sees of some rows: their features, and the columns that describe them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayescal.core.spectra import Floats


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows of numbers, such as spectra before or after pretreatment, with their side columns."""

    values: Floats
    #: By name, a number or a label for each row.
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: Each row's group, as text. Without them, the rows are of one group that has not been seen.
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(
            self.values[rows],
            {name: column[rows] for name, column in self.covariates.items()},
            None if self.groups is None else self.groups[rows],
        )

    def holding(self, values: Floats) -> Self:
        """The same rows and columns, with other values."""
        return replace(self, values=values)

    def blocks(self, n_rows: int) -> list[Self]:
        if self.values.shape[0] <= n_rows:
            return [self]
        return [self[start : start + n_rows] for start in range(0, len(self), n_rows)]
