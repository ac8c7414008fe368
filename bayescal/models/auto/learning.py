"""Learn a candidate member: the relevance of each piece of its metric, at the posterior mode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg

from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.kernels import Kernel
from bayescal.gp.kernels.defaults import with_covariates
from bayescal.gp.noise import Noise
from bayescal.gp.prior_density import separable_derivatives
from bayescal.gp.priors import Prior
from bayescal.gp.process import GaussianProcess
from bayescal.gp.search import maximise
from bayescal.gp.solution import Derivatives, Solution
from bayescal.models.auto.designs import Design
from bayescal.models.auto.ensemble import Moments
from bayescal.models.auto.metric import Metric
from bayescal.models.auto.views import View

# Keeps the information invertible under a flat prior.
_TINY = 1e-9


@dataclass(frozen=True)
class Options:
    """What the user chose for every member."""

    noise_df: float = np.inf
    priors: Mapping[str, Prior] | None = None

    def noise(self, samples: Samples) -> Noise:
        laboratory = samples.reference_variance
        return Noise(laboratory, samples.noise_scale, self.noise_df, samples.censoring)

    def process(self, kernel: Kernel, features: Floats, samples: Samples) -> GaussianProcess:
        kernel, inputs = with_covariates(kernel, samples.covariates), samples.inputs
        return GaussianProcess.of(
            kernel,
            inputs.holding(features),
            samples.y,
            noise=self.noise(samples),
            priors=self.priors,
        )


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design at some setting of its parameters.

    ``point`` has the GP's single parameters as its search sees them, and then the standard normal
    values that ``basis`` turns into log relevances.
    """

    design: Design
    #: Before the relevances, and the number of features that share each one.
    metric: Metric
    widths: Ints
    basis: Floats
    #: The GP with a relevance for each piece, on the samples that were searched.
    process: GaussianProcess
    point: Floats
    #: How many parameters the data, and not the priors, decided.
    freedom: float = 0.0

    @classmethod
    def untrained(
        cls,
        design: Design,
        views: Mapping[str, View],
        viewed: Mapping[str, Floats],
        samples: Samples,
        options: Options,
    ) -> Self:
        """At the centre of its priors. ``viewed`` holds the views of ``samples``."""
        metric, pieces = design.metric(views, viewed)
        kernel = design.kernel(bands=pieces.widths)
        priors = design.priors(samples.covariates, samples.groups is not None) | dict(
            options.priors or {}
        )
        process = replace(options, priors=priors).process(kernel, metric.project(viewed), samples)
        density, basis = process.prior_density, design.relevance_basis(pieces)
        point = density.unconstrained(np.median(density.draw(201, np.random.default_rng(0)), 0))
        point[-len(basis) :] = 0.0
        return cls(design, metric, pieces.widths, basis, process, point)

    @property
    def n_single(self) -> int:
        return len(self.point) - len(self.basis)

    def _theta(self, point: Floats) -> tuple[Floats, Floats]:
        """The GP's log parameters, and their derivatives by ``point``."""
        (theta, slope), k = self.process.prior_density.theta(point), self.n_single
        jacobian = linalg.block_diag(np.diag(slope[:k]), self.basis)
        return np.append(theta[:k], self.basis @ point[k:]), jacobian

    @property
    def theta(self) -> Floats:
        return self._theta(self.point)[0]

    def _log_prior(self, point: Floats) -> Floats:
        terms = self.process.prior_density.log_density_of_z(point)
        terms[..., self.n_single :] = -0.5 * point[..., self.n_single :] ** 2
        return terms

    def trained(
        self, parts: Sequence[GaussianProcess] = (), tolerance: float | None = None
    ) -> Self:
        """At the mode given ``process``, or given other data in ``parts`` taken as independent."""
        parts = parts or [self.process]
        likelihoods = [part.changed().likelihood() for part in parts]
        # The last fraction of a unit of log density matters less the more samples share it.
        tolerance = tolerance or 0.05 + sum(map(len, parts)) / 1000

        def log_posterior(point: Floats) -> Derivatives:
            prior = separable_derivatives(self._log_prior, point)
            theta, jacobian = self._theta(point)
            each = [likelihood(theta) for likelihood in likelihoods]
            value, gradient, information = (sum(terms) for terms in zip(*each, strict=True))
            return Derivatives(
                value + prior.value,
                gradient @ jacobian + prior.gradient,
                jacobian.T @ information @ jacobian + prior.information,
            )

        mode = maximise(log_posterior, self.point, tolerance)
        prior = separable_derivatives(self._log_prior, mode.point).information
        left_to_prior = np.trace(
            np.linalg.solve(mode.information + _TINY * np.eye(len(prior)), prior)
        )
        return replace(self, point=mode.point, freedom=len(mode.point) - left_to_prior)

    def restarted(self) -> Self:
        """Without its relevances, since a search that began at them would remember their data."""
        return replace(self, point=self.point * (np.arange(len(self.point)) < self.n_single))

    def given(self, samples: Samples, options: Options) -> GaussianProcess:
        """``process`` with its priors, on other samples."""
        data: dict[str, Any] = {
            "covariates": samples.covariates,
            "groups": samples.group_labels,
            "y": samples.y,
        }
        features = self.metric(samples.spectra)
        return replace(self.process, features=features, noise=options.noise(samples), **data)

    def learned_metric(self) -> Metric:
        return self.metric.scaled(np.repeat(np.exp(self.theta[self.n_single :]), self.widths))

    def plain(self, features: Floats, samples: Samples, options: Options) -> GaussianProcess:
        """The GP on features of the learned metric. Its ``theta`` is this one's single ones."""
        priors = {n: p for n, p in self.process.priors.items() if not n.endswith("relevance")}
        return replace(options, priors=priors).process(self.design.kernel(), features, samples)


def learn(
    design: Design,
    views: Mapping[str, View],
    viewed: Mapping[str, Floats],
    samples: Samples,
    options: Options,
) -> tuple[Candidate, Moments]:
    """The trained candidate, and its moments for each sample given the other units."""
    candidate = Candidate.untrained(design, views, viewed, samples, options)
    candidate = candidate.trained()
    return candidate, left_out(candidate.process.changed().solve(candidate.theta), samples.units)


def left_out(solution: Solution, folds: Ints | None) -> Moments:
    """Of a new reference of each sample given the other folds, less the known variance."""
    mean, variance = solution.leave_out(folds)
    return mean, variance + noise_variance(solution)


def noise_variance(solution: Solution) -> float:
    return float(solution.unknown / (1.0 - 2.0 / solution.process.noise.df))
