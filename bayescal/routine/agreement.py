"""How predictions agree with references, and the classical tests of that agreement."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayescal.core.repeats import means_by
from bayescal.core.spectra import Floats, Ints
from bayescal.evaluation.censored import Unseen, scan_weights
from bayescal.evaluation.metrics import ratio


@dataclass(frozen=True)
class Agreement:
    """Summary statistics of single scans, in which a sample counts once."""

    n: int
    #: The mean of the predictions.
    centre: float
    bias: float
    bias_se: float
    sep: float
    rmsep: float
    reference_sd: float
    #: Of the references on the predictions, with its standard error and the residuals' spread.
    slope: float
    slope_se: float
    residual_sd: float
    #: The degrees of freedom of ``sep``, which several scans of a sample raise.
    df: float
    #: The standard deviation of the errors of one sample's scans. NaN if none has several.
    scan_sd: float
    #: How far below 1 that scatter alone brings the slope.
    flattening: float

    @classmethod
    def of(
        cls, estimate: Floats, references: Floats, sample: Ints, unseen: Unseen | None = None
    ) -> Self:
        """``sample`` is 0, 1, ..., equal for the scans of one sample."""
        weights, n = scan_weights(sample), int(sample.max()) + 1
        hidden = 0.0 if unseen is None else weights @ unseen.variance
        informing = weights if unseen is None else weights * unseen.information
        known = informing.sum()
        x, y = (values - weights @ values / n for values in (estimate, references))
        errors = x - y
        # One scoring step from a slope of 1, which is least squares if nothing is censored.
        lever = x - informing @ x / known
        slope = 1 - float(ratio(weights @ (lever * errors), informing @ lever**2))
        residuals = y - slope * x

        def variance_of_means(values: Floats, n_fitted: int) -> float:
            squares = np.sum(means_by(sample, values) ** 2) + hidden
            return float(ratio(squares, max(n - n_fitted * n / known, 0)))

        def variance(values: Floats, n_fitted: int) -> float:
            scatter = weights @ (values - means_by(sample, values)[sample]) ** 2 / n
            return variance_of_means(values, n_fitted) + float(scatter)

        # Scans of a sample share most of their error, so chance is judged from the samples' means.
        between, total = variance_of_means(errors, 1), variance(errors, 1)
        leverage = informing @ means_by(sample, lever)[sample] ** 2
        repeats = len(sample) - n
        within = np.sum((errors - means_by(sample, errors)[sample]) ** 2)
        # Satterthwaite's formula, for the sum of the variances between and within samples.
        spread = ratio(between**2, known - 1) + (total - between) ** 2 / max(repeats, 1)
        return cls(
            n,
            centre=float(weights @ estimate / n),
            bias=float(weights @ (estimate - references) / n),
            bias_se=float(np.sqrt(between / known)),
            sep=float(np.sqrt(total)),
            rmsep=float(np.sqrt((weights @ (estimate - references) ** 2 + hidden) / n)),
            reference_sd=float(np.sqrt(ratio(weights @ y**2 + hidden, n - 1))),
            slope=slope,
            slope_se=float(np.sqrt(ratio(variance_of_means(residuals, 2), leverage))),
            residual_sd=float(np.sqrt(variance(residuals, 2))),
            df=float(total**2 / spread) if spread > 0 else n - 1.0,
            scan_sd=float(np.sqrt(within / repeats)) if repeats else np.nan,
            flattening=float(ratio(within / repeats, weights @ x**2 / n)) if repeats else 0.0,
        )

    @property
    def intercept(self) -> float:
        """Of the line of the references on the predictions."""
        return self.centre - self.bias - self.slope * self.centre

    @property
    def r2(self) -> float:
        """The share of the references' variance that the predictions explain as they stand."""
        return 1 - float(ratio(self.rmsep**2 * self.n, self.reference_sd**2 * (self.n - 1)))

    @property
    def rpd(self) -> float:
        return float(ratio(self.reference_sd, self.sep))

    def bias_limit(self, alpha: float) -> float:
        """The size that the bias of an unbiased model exceeds with probability ``alpha``."""
        return float(-special.stdtrit(self.n - 1, alpha / 2) * self.bias_se)

    def slope_limit(self, alpha: float) -> float:
        """The same for the slope's distance from one."""
        return float(-special.stdtrit(self.n - 2, alpha / 2) * self.slope_se)

    def scan_outlier_limit(self, sample: Ints, alpha: float) -> float:
        """Grubbs' limit, for as many independent errors as these samples' scans are worth."""
        n, sizes = self.n, np.bincount(sample)
        limit = outlier_limit(n, alpha)
        if not self.scan_sd > 0:
            return limit
        own = min(self.scan_sd / self.sep, 1.0)
        shared = np.linspace(-8, 8, 801)
        density = special.softmax(-(shared**2) / 2)
        shared *= np.sqrt(1 - own**2)
        inside = special.ndtr((limit - shared) / own) - special.ndtr((-limit - shared) / own)
        kinds, counts = np.unique(sizes, return_counts=True)
        beyond = (1 - inside ** kinds[:, None]) @ density
        more = counts @ beyond / (n * (1 - inside) @ density)
        # Grubbs' limit is below the normal one because an outlier raises the SEP, which one scan's
        # own noise hardly does. The power is from simulation: see benchmarks/validation_rates.py.
        normal = -special.ndtri(alpha / (2 * n * np.array([1, more])))
        return float(normal[1] - (normal[0] - limit) * (1 - own**2) ** 1.5)


def error_limit(expected: float, df: float, expected_df: int, alpha: float) -> float:
    """The F limit for a root mean square that should equal ``expected``, itself an estimate."""
    return float(expected * np.sqrt(special.fdtri(df, expected_df, 1 - alpha)))


def outlier_limit(n: int, alpha: float) -> float:
    """Grubbs' limit for the largest of ``n`` normal errors, in SEPs from their mean."""
    t = special.stdtrit(n - 2, alpha / (2 * n))
    return float((n - 1) / np.sqrt(n) * np.sqrt(t**2 / (n - 2 + t**2)))


def coverage_limit(n: int, ci_prob: float, alpha: float) -> float:
    """The least coverage that passes. True intervals fail at a rate of ``alpha`` at most."""
    return float(np.argmax(special.bdtr(np.arange(n + 1), n, ci_prob) > alpha) / n)
