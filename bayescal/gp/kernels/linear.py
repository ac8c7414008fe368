"""The dot product kernel (Rasmussen and Williams, section 4.2.2)."""

from typing import Any

from bayescal.core.records import stored
from bayescal.gp.kernels.base import Basic, Values
from bayescal.gp.pairs import Pairs, Points
from bayescal.gp.priors import REFERENCES, ScaledPrior


@stored("kernel_linear")
class Linear(Basic):
    """A linear function of the centred spectrum, of a range of it, or of a covariate.

    Alone it is Bayesian ridge regression. It is scaled so that ``signal_sd`` is the prior sd of
    that function at a typical calibration sample.

    Examples
    --------
    >>> Linear(on=(1100, 1300)) + Linear(on="temperature")
    Linear(on=(1100, 1300)) + Linear(on='temperature')
    """

    signal = ScaledPrior(2.0, REFERENCES, 2.0)

    def value(self, values: Values, pairs: Pairs) -> Any:
        return pairs.products / float(pairs.a.variances.sum())

    def pymc(self, values: Values, points: Points, **dims: Any) -> Any:
        import pymc as pm

        return pm.gp.cov.Linear(c=0.0, **dims) * (1.0 / points.variances.sum())
