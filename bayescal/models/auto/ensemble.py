"""The weighted members of an AutoGPR, as the regression of a predictor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.auto.metric import Metric
from bayescal.models.auto.plausible import Plausible
from bayescal.models.auto.spread import Spread
from bayescal.models.auto.views import View, look

#: Means and variances.
type Moments = tuple[Floats, Floats]


@stored("ensemble_member", "name metric posterior noise_variance")
@dataclass(frozen=True, eq=False)
class Member:
    """A GP on the features of a learned metric."""

    name: str
    metric: Metric
    #: A regression that also has ``moments``, the mean and variance of its function.
    posterior: Any
    #: Of a new reference, without the laboratory's known part.
    noise_variance: float

    def moments(self, features: Inputs) -> Moments:
        """Of a new reference, without the laboratory's known variance."""
        mean, variance = self.posterior.moments(features)
        return mean, variance + self.noise_variance


@stored("ensemble_pool", "weights usual plausible")
@dataclass(frozen=True, eq=False)
class Pool:
    """How the members' means and variances become one."""

    weights: Floats
    #: Each member's variance for a usual spectrum. Where a member is less sure than that, it loses
    #: weight in proportion. With None, the weights are the same for every spectrum.
    usual: Floats | None = None
    plausible: Plausible | None = None

    def __call__(self, means: Floats, variances: Floats) -> Moments:
        """From (member, row). The members' disagreement adds to the variance."""
        weights = self.weights[:, None]
        if self.usual is not None:
            weights = weights * self.usual[:, None] / variances
            weights = weights / np.sum(weights, axis=0)
        mean = np.sum(weights * means, axis=0)
        variance = np.sum(weights * (variances + (means - mean) ** 2), axis=0)
        return (mean, variance) if self.plausible is None else self.plausible(mean, variance)


@stored("ensemble", "members pool spread laboratory_variance")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """Views, then each member's linear map and kernel, then the pool and the spread."""

    members: Sequence[Member]
    pool: Pool
    spread: Spread
    laboratory_variance: float = 0.0

    @property
    def views(self) -> Mapping[str, View]:
        return {name: view for m in self.members for name, view in m.metric.views.items()}

    def projected(self, inputs: Inputs) -> Iterator[tuple[Member, Inputs]]:
        """Each member with its own features of the rows."""
        viewed = look(self.views, inputs.values)
        return ((m, inputs.holding(m.metric.project(viewed))) for m in self.members)

    def pooled(self, inputs: Inputs) -> Moments:
        """The estimate, and the variance that the spread starts from."""
        means, variances = zip(*(m.moments(own) for m, own in self.projected(inputs)), strict=True)
        return self.pool(np.stack(means), np.stack(variances))

    def mean(self, inputs: Inputs) -> Floats:
        return self.pooled(inputs)[0]

    def distribution(self, inputs: Inputs) -> Mixture:
        return self.spread.mixture(*self.pooled(inputs), self.laboratory_variance)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """Each row has the ensemble's own distribution, and the leading member's ranks."""
        leader, own = next(self.projected(inputs))
        draws, mixture = leader.posterior.joint_draws(own, rng), self.distribution(inputs)
        order = draws.reshape(-1, len(inputs)).argsort(axis=0)
        quantiles = scipy.special.stdtrit(mixture.df, (np.arange(len(order)) + 0.5) / len(order))
        unit = np.empty(order.shape)
        np.put_along_axis(unit, order, quantiles[:, None], axis=0)
        return mixture.loc[:, 0] + mixture.scale[:, 0] * unit.reshape(draws.shape)

    def covariance(self, inputs: Inputs) -> tuple[Floats, float]:
        """The weighted means of the members'."""
        covariance, noise = np.zeros((len(inputs), len(inputs))), 0.0
        for (member, own), weight in zip(self.projected(inputs), self.pool.weights, strict=True):
            own_covariance, own_noise = member.posterior.covariance(own)
            covariance += weight * own_covariance
            noise += weight * own_noise
        return covariance, noise
