"""Point estimates of the parameters: the evidence maximum and the posterior mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.fast.lattice import LatticeLikelihood
from bayescal.gp.fast.separable import suits_a_table
from bayescal.gp.prior_density import separable_derivatives
from bayescal.gp.priors import ScaledPrior
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solution import Derivatives
from bayescal.gp.solvers.base import Sites
from bayescal.gp.solvers.trend import Trend, log_likelihood

_SCAN_SAMPLES = 150
# Multiples of each length scale's default.
_SCANNED_LENGTHS = (0.25, 1.0, 4.0)
_NOISE_LEVELS = np.logspace(-11, 1, 13)
# The search ends when a Newton step promises less than this gain in log density.
_TOLERANCE = 1e-5
_MAX_STEPS = 200


@dataclass(frozen=True)
class Optimum:
    point: Floats
    value: float
    information: Floats
    converged: bool


def maximise(
    objective: Callable[[Floats], Derivatives], start: Floats, tolerance: float
) -> Optimum:
    """Damped Newton steps. With a few parameters and their information at hand, this needs about
    a quarter of the factorisations that a quasi-Newton method does.
    """
    point, here, radius = start, objective(start), 2.0
    if not np.isfinite(here.value) or not np.isfinite(here.gradient).all():
        raise ValueError(
            "The GP's density is not finite where its search starts. Check that the priors are in "
            "the units of the data, and that no spectrum or reference is absurdly large."
        )
    information = here.information
    for _ in range(_MAX_STEPS):
        step = _step_within(information, here.gradient, radius)
        promised = step @ here.gradient - 0.5 * step @ information @ step
        if promised < tolerance:
            # A search that shrank to nothing far from a stationary point has failed.
            remaining = _step_within(here.information, here.gradient, 1.0) @ here.gradient
            return Optimum(
                point, here.value, here.information, bool(remaining < max(0.5, 4 * tolerance))
            )
        there = objective(point + step)
        gain = there.value - here.value if np.isfinite(there.gradient).all() else -np.inf
        length = float(np.linalg.norm(step))
        radius = min(max(radius, 2 * length), 4.0) if gain > 0.5 * promised else length / 2
        if gain > 0:
            information = _secant(there.information, step, here.gradient - there.gradient)
            point, here = point + step, there
        else:
            radius = length / 4
    return Optimum(point, here.value, here.information, False)


def _step_within(information: Floats, gradient: Floats, radius: float) -> Floats:
    sizes, axes = np.linalg.eigh(information)
    along = axes.T @ gradient
    damping = np.linalg.norm(gradient) / radius * np.logspace(-8, 0, 65)[:, None] + 1e-300
    steps = along / (np.maximum(sizes, 0.0) + damping)
    return axes @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius * (1 + 1e-9))]


def _secant(information: Floats, step: Floats, change: Floats) -> Floats:
    """The information is only near the curvature, so after a short step correct it as BFGS does."""
    expected = information @ step
    if np.linalg.norm(step) > 0.5 or min(step @ change, step @ expected) <= 1e-12:
        return information
    seen, assumed = np.outer(change, change), np.outer(expected, expected)
    return information + seen / (step @ change) - assumed / (step @ expected)


def exact_on_some(process: GaussianProcess, size: int) -> GaussianProcess:
    """An exact GP on evenly spread samples, to start a search from."""
    if size >= len(process) and process.inducing is None:
        return process
    rows = np.linspace(0, len(process) - 1, min(size, len(process))).astype(int)
    return process.subset(rows).changed(inducing=None)


def starting_point(process: GaussianProcess) -> Floats:
    """A ``theta`` from a coarse scan, so that the search cannot begin where all is noise."""
    if len(process) > 4 * _SCAN_SAMPLES:
        return find_mode(exact_on_some(process, min(len(process) // 3, 1500)), 0.05).point
    small = exact_on_some(process, _SCAN_SAMPLES)
    if np.ptp(small.y) == 0 or not np.ptp(small.inputs.values, axis=0).any():
        small = exact_on_some(process, len(process))
    start = _scan(process, small, _SCANNED_LENGTHS)
    if process.noise.df == np.inf:
        return start
    # One gross error can hide the signal from the scan, and all noise is a mode of its own.
    error = np.abs(small.y - small.solve(start).leave_out()[0])
    # Without the worst few, or just the gross ones: the highest and lowest may carry the signal.
    counts = {len(error) * 17 // 20, int(np.sum(error <= 10.0 * np.median(error)))} - {len(error)}
    subsets = [small.subset(np.argsort(error)[: max(count, 4)]) for count in sorted(counts)]
    scans = (_scan(process, some, [multiple]) for some in subsets for multiple in _SCANNED_LENGTHS)
    starts = [start, *scans]
    return max((find_mode(small, 0.1, each) for each in starts), key=lambda mode: mode.value).point


def _scan(process: GaussianProcess, small: GaussianProcess, multiples: Sequence[float]) -> Floats:
    covariance, y = process.covariance, small.tamed_y
    lengths = {
        factor.names[own]: prior.multiple * process.distance(factor.names[own])
        for factor in covariance.factors
        for own, prior in factor.kernel.parameters().items()
        if isinstance(prior, ScaledPrior)
    }
    sizes = {
        signal: min(covariance.factors[index].kernel.signal.multiple for index in term)
        for signal, term in covariance.terms.items()
    }
    largest = max(sizes, key=sizes.__getitem__)
    # Small terms, such as offsets, do not grow with the length scale as the main ones do.
    main = {s: size / sizes[largest] for s, size in sizes.items() if size >= min(sizes[largest], 1)}
    sites = Sites(y, np.broadcast_to(small.noise.shares, len(y)))
    best, found = -np.inf, dict[str, float]()
    for multiple in multiples:
        values = process.values(np.zeros(process.layout.size)) | dict.fromkeys(sizes, 0.0) | main
        values |= {name: multiple * length for name, length in lengths.items()}
        solver = small.solver(values)
        log_determinant, gram = solver.reduce(sites)(_NOISE_LEVELS)
        trend = Trend(gram, solver.split.root, _NOISE_LEVELS[:, None], 0.0)
        summaries = trend.summaries(log_determinant)[..., 0]
        size = summaries[1] / len(y)
        noise = np.sqrt(size * _NOISE_LEVELS)
        value = log_likelihood(len(y), summaries, process.level_sd**2, size)
        # Where the noise has gone to nothing the evidence is flat, and a search would stay there.
        value -= 0.5 * np.abs(np.log(noise / (0.2 * process.tamed_y.std())))
        if not found or value.max() > best:
            best, at = value.max(), value.argmax()
            found = {name: noise[at] for name in process.layout if name.endswith("_sd")}
            found = values | found | {s: share * np.sqrt(size[at]) for s, share in main.items()}
    return np.log(process.layout.stacked(found))


def _worth(process: GaussianProcess, tolerance: float) -> float:
    """A large set's steps are dear, and its last thousandths of log density change no prediction.
    Expectation propagation is no more exact than that either.
    """
    if len(process) > 4000 or process.inducing is not None and len(process) > 1000:
        return max(tolerance, 0.02)
    return tolerance if process.noise.gaussian else max(tolerance, 2e-3)


def _likelihood(process: GaussianProcess) -> Callable[[Floats], Derivatives]:
    if process.inducing is not None and suits_a_table(process):
        return LatticeLikelihood(process)
    return process.likelihood()


def maximise_evidence(
    process: GaussianProcess, tolerance: float = _TOLERANCE, start: Floats | None = None
) -> Optimum:
    start = starting_point(process) if start is None else start
    return maximise(_likelihood(process), start, _worth(process, tolerance))


def find_mode(
    process: GaussianProcess, tolerance: float = _TOLERANCE, start: Floats | None = None
) -> Optimum:
    """The posterior mode of ``theta``, which does not depend on units."""
    density = process.prior_density

    def prior(z: Floats) -> Floats:
        theta = density.theta(z)[0]
        return density.log_density(theta) + theta

    found = find_mode_of_z(process, tolerance, start, prior)
    return replace(found, point=density.theta(found.point)[0])


def posterior_of_z(
    process: GaussianProcess, prior: Callable[[Floats], Floats] | None = None
) -> Callable[[Floats], Derivatives]:
    """The log posterior. By default ``prior`` gives the terms of the density of ``z``."""
    density, likelihood = process.prior_density, _likelihood(process)

    def posterior(z: Floats) -> Derivatives:
        belief = separable_derivatives(prior or density.log_density_of_z, z)
        theta, slope = density.theta(z)
        if not np.isfinite(belief.value) or np.abs(theta).max() > 150:
            return belief._replace(value=-np.inf)
        data = likelihood(theta)
        return Derivatives(
            data.value + belief.value,
            data.gradient * slope + belief.gradient,
            data.information * np.outer(slope, slope) + belief.information,
        )

    return posterior


def find_mode_of_z(
    process: GaussianProcess,
    tolerance: float,
    start: Floats | None = None,
    prior: Callable[[Floats], Floats] | None = None,
) -> Optimum:
    """``start`` is a ``theta``."""
    z = process.prior_density.unconstrained(starting_point(process) if start is None else start)
    return maximise(posterior_of_z(process, prior), z, _worth(process, tolerance))
