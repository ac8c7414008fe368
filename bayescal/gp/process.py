"""A GP model with its data: a kernel, noise, priors, and the solver that suits its size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayescal.core.covariates import as_labels
from bayescal.core.distances import median_distance
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.columns import Columns, codes_among
from bayescal.gp.covariance import Covariance, Parameters
from bayescal.gp.kernels.base import Kernel, Values
from bayescal.gp.layout import Layout
from bayescal.gp.noise import Noise
from bayescal.gp.pairs import Points
from bayescal.gp.prior_density import PriorDensity
from bayescal.gp.priors import DISTANCE, REFERENCES, Prior, ScaledPrior
from bayescal.gp.solution import NOISE_FLOOR, Derivatives, Solution
from bayescal.gp.solvers.base import Sites, Solver, Training
from bayescal.gp.solvers.exact import ExactSolver
from bayescal.gp.solvers.sparse import SparseSolver

#: The sd of the level's prior, over that of the references: so wide that its centre does not count.
LEVEL_WIDTH = 1000.0
_NOISE_PRIOR = ScaledPrior(0.2, REFERENCES, 1.0)


def unscaled_priors(
    parameters: Parameters, grouped: bool, given: Mapping[str, Any] | None
) -> dict[str, Prior | ScaledPrior]:
    """The prior of each parameter, before the data give the defaults their scale."""
    priors = {name: prior for name, (prior, _) in parameters.priors.items()}
    priors |= dict.fromkeys(["noise_sd", "group_sd"][: 1 + grouped], _NOISE_PRIOR)
    for name in given or {}:
        if name not in priors:
            raise ValueError(
                f"priors names {name!r}, but this model's parameters are {', '.join(priors)}. "
                "group_sd needs groups=, and relevance needs bands=."
            )
    priors |= given or {}
    for name, prior in priors.items():
        if not isinstance(prior, Prior | ScaledPrior):
            raise ValueError(
                f"The prior for {name} is {prior!r}. Give it as plain data, such as "
                'bc.Prior("LogNormal", mu=0.0, sigma=1.0).'
            )
    return priors


@stored(
    "gp_process",
    "kernel features covariates groups y noise offset level_sd positions inducing priors",
    "columns group_levels",
)
@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """y = level + f(x) + the offset of its group + noise, where f has the kernel as its covariance.

    ``theta`` holds the logs of the parameters, in the places that :attr:`layout` gives.
    """

    kernel: Kernel
    #: A matrix, or an object whose ``values`` is one, which is then computed only if it is needed.
    features: Any
    y: Floats
    #: The level is normal about ``offset``. An sd of zero plugs that in.
    offset: float
    level_sd: float = 0.0
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None
    noise: Noise = field(default_factory=Noise)
    positions: Floats | None = None
    #: Rows as ``columns.matrix`` gives them, which make it a sparse GP.
    inducing: Floats | None = None
    priors: Mapping[str, Prior] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        inputs: Inputs,
        y: Floats,
        *,
        noise: Noise | None = None,
        priors: Mapping[str, Prior] | None = None,
        level: bool = True,
        positions: Floats | None = None,
    ) -> Self:
        """With priors scaled from the data. ``level`` integrates the level out."""
        noise = noise or Noise()
        typical = y if noise.df == np.inf else _tamed(y)
        spread = float(typical.std(ddof=1))
        process = cls(
            kernel,
            inputs.values,
            y,
            offset=float(typical.mean()),
            level_sd=LEVEL_WIDTH * spread * level,
            covariates={name: inputs.covariates.get(name) for name in kernel.covariates()},  # type: ignore[misc]
            groups=inputs.groups,
            noise=noise,
            positions=positions,
        )
        unscaled = unscaled_priors(process.covariance, inputs.groups is not None, priors)
        scaled = {}
        for name in process.layout:
            prior = unscaled[name]
            if isinstance(prior, ScaledPrior):
                prior = prior.at(process.distance(name) if prior.of == DISTANCE else spread)
            scaled[name] = prior
        object.__setattr__(process, "priors", scaled)
        return process

    def __len__(self) -> int:
        return len(self.y)

    def changed(self, **changes: Any) -> Self:
        """A copy with the same centre and codes, and with none of the cached matrices."""
        copy = replace(self, **changes)
        vars(copy).update(columns=self.columns, group_levels=self.group_levels)
        return copy

    def subset(self, rows: Ints) -> Self:
        """The same model and priors on some of the samples."""
        inputs = self.inputs[rows]
        data = {"features": inputs.values, "covariates": inputs.covariates, "groups": inputs.groups}
        return self.changed(**data, y=self.y[rows], noise=self.noise[rows])

    # The data

    @property
    def inputs(self) -> Inputs:
        values = self.features if isinstance(self.features, np.ndarray) else self.features.values
        given = {name: column for name, column in self.covariates.items() if column is not None}
        return Inputs(values, given, self.groups)

    @cached_property
    def columns(self) -> Columns:
        numeric, labelled = self.kernel.covariates(False), self.kernel.covariates(True)
        return Columns.of(self.inputs, numeric, labelled, self.positions)

    @cached_property
    def anchors(self) -> Points:
        """What predictions are measured from: the origin, then the training or inducing inputs."""
        columns = self.columns
        rows = columns.matrix(self.inputs) if self.inducing is None else self.inducing
        anchors = np.vstack([columns.centre, rows])
        anchors -= columns.centre
        return Points(anchors, columns.variances)

    @cached_property
    def group_levels(self) -> np.ndarray:
        return pd.unique(as_labels([] if self.groups is None else self.groups))

    def codes_of(self, groups: np.ndarray | None) -> Ints | None:
        """Each label's position in ``group_levels``, or a later one for a new group."""
        if groups is None or self.groups is None:
            return None
        return codes_among(self.group_levels, groups)

    @cached_property
    def group_codes(self) -> Ints | None:
        return self.codes_of(self.groups)

    @cached_property
    def tamed_y(self) -> Floats:
        """The references less ``offset``. Under heavy tails, gross values are drawn in."""
        return (self.y if self.noise.df == np.inf else _tamed(self.y)) - self.offset

    @cached_property
    def training(self) -> Training:
        points = self.anchors[1:] if self.inducing is None else self.columns.points(self.inputs)
        groups = self.group_codes, len(self.group_levels)
        return Training(self.covariance, self.layout, points, self.anchors, *groups)

    def distance(self, name: str) -> float:
        """The median distance in the columns that a parameter's kernel acts on."""
        on = self.covariance.columns[self.covariance.priors[name][1]]
        if on not in self._distances:
            rows = self.inputs[:: -(-len(self) // 500)] if len(on) > 1 else self.inputs
            values = self.columns.points(rows).on(on).values
            self._distances[on] = median_distance(
                values if len(on) > 1 else np.unique(values)[:, None]
            )
        return self._distances[on]

    @cached_property
    def _distances(self) -> dict[range, float]:
        return {}

    @cached_property
    def reductions(self) -> dict[Any, Any]:
        """Where the fast path keeps factorisations that it will need again."""
        return {}

    # The parameters

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.kernel, self.columns)

    @cached_property
    def layout(self) -> Layout:
        names = unscaled_priors(self.covariance, self.groups is not None, None)
        return Layout(names, self.covariance.sizes)

    @cached_property
    def prior_density(self) -> PriorDensity:
        return PriorDensity(self.layout, self.priors)

    def log_prior(self, theta: Floats) -> Derivatives:
        """The log density of ``theta`` under the priors."""
        return self.prior_density.of_logs(theta)

    def values(self, theta: Floats) -> dict[str, Any]:
        return self.layout.named(np.exp(theta))

    def unknown_variance(self, values: Values) -> Any:
        """The square of ``noise_sd``, with its floor. It also takes PyTensor variables."""
        return values["noise_sd"] ** 2 + NOISE_FLOOR * self.covariance.signal_variance(values)

    # The likelihood

    def solver(self, values: Values) -> Solver:
        return (ExactSolver if self.inducing is None else SparseSolver)(self.training, values)

    def solve(self, theta: Floats, start: Sites | None = None) -> Solution:
        return Solution(self, theta, start)

    def likelihood(self, start: Sites | None = None) -> Likelihood:
        """The log marginal likelihood as a function of ``theta``, for a search."""
        return Likelihood(self.solve, start)


class Likelihood:
    """Each call starts expectation propagation from the sites of the best call so far."""

    def __init__(self, solve: Callable[[Floats, Sites | None], Solution], sites: Sites | None):
        self._solve, self._best, self.sites = solve, -np.inf, sites

    def __call__(self, theta: Floats) -> Derivatives:
        try:
            with np.errstate(all="ignore"):
                solution = self._solve(theta, self.sites)
                result = solution.derivatives()
        except np.linalg.LinAlgError:  # so far out that the kernel overflows
            return Derivatives(-np.inf, np.zeros(len(theta)), np.eye(len(theta)))
        if result.value > self._best - 5.0:
            self._best, self.sites = max(result.value, self._best), solution.sites
        return result


def _tamed(y: Floats) -> Floats:
    low, high = np.quantile(y, [0.1, 0.9])
    return np.clip(y, 2 * low - high, 2 * high - low) if high > low else y
