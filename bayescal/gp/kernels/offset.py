"""The kernel that gives each label an offset of its own."""

from typing import Any

from bayescal.core.records import stored
from bayescal.gp.kernels.base import Basic, Values
from bayescal.gp.pairs import Pairs, Points
from bayescal.gp.priors import REFERENCES, Prior, ScaledPrior


@stored("kernel_offset")
class Offset(Basic):
    """An independent offset for each level of a column, such as a product or an instrument.

    A level that the calibration did not have gets a new offset, so its intervals are wider.
    Multiplied by another kernel, it gives each level a function of its own.

    Examples
    --------
    >>> Offset(on="product")
    Offset(on='product')
    """

    labelled = True
    signal = ScaledPrior(0.2, REFERENCES, 1.0)

    def __init__(self, on: str, *, name: str | None = None, **priors: Prior) -> None:
        if not isinstance(on, str):
            raise ValueError(f"Offset needs the name of a column, but on={on!r}.")
        super().__init__(on, name=name, **priors)

    def value(self, values: Values, pairs: Pairs) -> Any:
        return pairs.equal

    def pymc(self, values: Values, points: Points, **dims: Any) -> Any:
        from bayescal.gp.same_code import SameCode

        return SameCode(**dims)
