"""All that it takes to turn spectra into predictions, and nothing of how it was fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayescal.core import response as responses
from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats
from bayescal.models.domain import MEASURES, Domain
from bayescal.models.scan_filter import ScanFilter, ScanNoise
from bayescal.models.widening import Widening

if TYPE_CHECKING:
    from bayescal.preprocessing.base import Chain


class Regression(Protocol):
    """A model's mathematics: from pretreated spectra to references on the response scale.

    One that has a posterior over functions also has ``covariance(inputs)``, which gives the
    covariance of the noise-free function between the rows, and the noise variance.
    """

    def mean(self, inputs: Inputs) -> Floats:
        """The mean of :meth:`distribution`."""

    def distribution(self, inputs: Inputs) -> Mixture:
        """The distribution of a new reference measurement of each row."""

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """(chains, draws, rows) of new measurements, with the errors that the rows share."""


@stored(
    "predictor",
    "axis steps scan_filter regression scan_noise domain covariates target target_units response",
    "laboratory_variance rmsecv n_samples feature_names widenings",
)
@dataclass(frozen=True, eq=False)
class Predictor:
    """Its methods take finite spectra on ``axis``, as measured."""

    axis: Axis
    steps: Chain
    regression: Regression
    #: The out-of-fold error for a single scan, and how many samples it was measured on.
    rmsecv: float
    n_samples: int
    target: str = "y"
    target_units: str | None = None
    response: str = "identity"
    #: The columns that the regression needs beside the spectra, each as an empty one of its kind.
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)
    scan_filter: ScanFilter | None = None
    scan_noise: ScanNoise | None = None
    #: The laboratory's known variance, on the response scale.
    laboratory_variance: float | None = None
    #: None only inside a fitted estimator, which finds the limits when they are first needed.
    domain: Domain | None = None
    #: The headers of a DataFrame whose columns were not wavelengths.
    feature_names: np.ndarray | None = None
    #: For each batch that an update added with larger errors than the regression expects.
    widenings: tuple[Widening, ...] = ()

    @property
    def block_rows(self) -> int:
        """Blocks of about a megabyte stay in cache; fewer rows than 512 would starve BLAS."""
        return max(512, 2**17 // max(self.axis.size, self.n_samples))

    def features(self, spectra: Floats) -> Floats:
        """Spectra as the regression takes them: pretreated, and then filtered."""
        features = self.steps.apply(spectra)
        return self.scan_filter(features) if self.scan_filter else features

    def pretreated(self, inputs: Inputs) -> Inputs:
        return inputs.holding(self.features(inputs.values))

    def regress(self, features: Inputs) -> Mixture:
        """The regression's distribution of pretreated rows, with the widenings."""
        mixture = self.regression.distribution(features)
        if not self.widenings:
            return mixture
        return mixture.widened(
            (self._width(features.values) ** 2 - 1) * mixture.latent_moments()[1]
        )

    def regress_jointly(self, features: Inputs, rng: np.random.Generator) -> Floats:
        """The same for the regression's joint draws."""
        draws = self.regression.joint_draws(features, rng)
        if not self.widenings:
            return draws
        mean = self.regression.mean(features)
        return mean + self._width(features.values) * (draws - mean)

    def _width(self, features: Floats) -> Any:
        """How many times as wide as the regression's own each row's interval is."""
        factors: list[Any] = [widening(features) for widening in self.widenings]
        return reduce(np.maximum, factors, 1.0)

    def mean(self, inputs: Inputs) -> Floats:
        """The predictive mean on the response scale."""
        blocks = inputs.blocks(self.block_rows)
        return np.concatenate([self.regression.mean(self.pretreated(block)) for block in blocks])

    def estimate(self, inputs: Inputs) -> Floats:
        """The predictive mean in the units of the references."""
        if self.response == "identity":
            return self.mean(inputs)
        return self.distribution(inputs).moments()[0]

    def distribution(self, inputs: Inputs, n_scans: Any = 1) -> Mixture:
        """Of a new reference measurement, for spectra that are each a mean of ``n_scans``."""
        blocks = inputs.blocks(self.block_rows)
        parts = [self.regress(self.pretreated(block)) for block in blocks]
        return self._new_measurement(Mixture.concatenate(parts), n_scans)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """(chains, draws, rows) of new measurements, in the units of the references."""
        draws = self.regress_jointly(self.pretreated(inputs), rng)
        if self.scan_noise:
            draws = draws + np.sqrt(self.scan_noise.added(1)) * rng.standard_normal(draws.shape)
        return responses.backward(self.response, draws)

    def covariance(self, inputs: Inputs) -> tuple[Floats, float] | None:
        """The regression's ``covariance``, or None if it has no posterior over functions."""
        covariance = getattr(self.regression, "covariance", None)
        return None if covariance is None else covariance(self.pretreated(inputs))

    @property
    def columns(self) -> list[str]:
        """The names of what :meth:`summary` gives, in its order."""
        true = [] if self.laboratory_variance is None else ["true_sd", "true_lower", "true_upper"]
        return ["estimate", "sd", "lower", "upper", *true, *MEASURES, "flags"]

    def summary(self, inputs: Inputs, ci_prob: float, mixture: Mixture | None = None) -> Floats:
        """One row of :attr:`columns` for each spectrum, from ``mixture`` if that is at hand."""
        assert self.domain is not None
        features = self.pretreated(inputs)
        if mixture is None:
            mixture = self._new_measurement(self.regress(features), 1)
        columns = [*mixture.moments(), *mixture.interval(ci_prob)]
        if self.laboratory_variance is not None:
            true = mixture.widened(-self.laboratory_variance)
            columns += [true.moments()[1], *true.interval(ci_prob)]
        # The limit is for the regression's own doubt, which a widening does not add to.
        sd = np.sqrt(mixture.latent_moments()[1]) / self._width(features.values)
        checks = self.domain.check(inputs.values, features.values, columns[0], sd)
        return np.column_stack([*columns, checks])

    def summary_in_blocks(self, inputs: Inputs, ci_prob: float, mixture: Mixture) -> Floats:
        size = self.block_rows
        blocks = (slice(start, start + size) for start in range(0, len(inputs), size))
        return np.vstack([self.summary(inputs[rows], ci_prob, mixture[rows]) for rows in blocks])

    def _new_measurement(self, mixture: Mixture, n_scans: Any) -> Mixture:
        mixture = replace(mixture, response=self.response)
        return mixture.widened(self.scan_noise.added(n_scans)) if self.scan_noise else mixture
