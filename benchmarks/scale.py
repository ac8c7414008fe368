"""GPR on large simulated libraries.

uv run --with gpytorch python benchmarks/scale.py [peer] [rows] [sparse] [million]
"""

import sys
import time
import tracemalloc

import numpy as np
from gp_speed import simulated
from harness import peak_gigabytes, report, seconds

import bayescal as bc
from bayescal.evaluation.metrics import rmsep
from bayescal.kernels import median_distance

NEW, TRUTH = simulated(5000, seed=7)


def scored(n_samples: int, **options) -> tuple[float, float]:
    """Fit with defaults, print how it went, and return the seconds and the RMSEP."""
    X, y = simulated(n_samples)
    start = time.perf_counter()
    model = bc.GPR(**options, random_state=0).fit(X, y)
    form = model.idata_["posterior"].attrs["approximation"]
    elapsed, result = time.perf_counter() - start, model.predictive(NEW)
    error = float(rmsep(result.estimate.values - TRUTH))
    coverage = np.mean((result.lower.values < TRUTH) & (result.upper.values > TRUTH))
    points = "" if model.inducing_ is None else f" ({len(model.inducing_)} points)"
    print(
        f"{n_samples:,} rows, {model.inference}, {form}{points}: {elapsed:.1f} s, "
        f"RMSEP {error:.5f}, coverage {coverage:.1%}, converged {model.converged_}",
        file=sys.stderr,
    )
    return elapsed, error


def sgpr(n_samples: int, n_inducing: int, goal: float, patience: float) -> tuple[float, float]:
    """Seconds of GPyTorch's training until its RMSEP is within 1% of ``goal``, and that RMSEP.

    Its inducing points are fixed rows, which spares it their gradients, it starts at a good length
    scale, and it is stopped as soon as the test set says so. Scoring is not timed.
    """
    import gpytorch
    import torch

    X, y = simulated(n_samples)
    centre, unit = X.mean(axis=0), median_distance(X)
    inputs, new = (torch.from_numpy((rows - centre) / unit) for rows in (X, NEW))
    targets = torch.from_numpy((y - y.mean()) / y.std())
    likelihood = gpytorch.likelihoods.GaussianLikelihood()

    class SGPR(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(inputs, targets, likelihood)
            base = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
            base.base_kernel.lengthscale, base.outputscale, likelihood.noise = 4.0, 25.0, 0.04
            points = inputs[:n_inducing].clone()
            self.kernel = gpytorch.kernels.InducingPointKernel(base, points, likelihood)
            self.kernel.inducing_points.requires_grad_(False)

        def forward(self, x):
            mean = torch.zeros(len(x), dtype=x.dtype)
            return gpytorch.distributions.MultivariateNormal(mean, self.kernel(x))

    model, elapsed = SGPR().double(), 0.0
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    free = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.LBFGS(free, max_iter=1, max_eval=10, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        value = -bound(model(inputs), targets)
        value.backward()
        return value

    while True:
        model.train()
        elapsed += seconds(lambda: optimiser.step(loss))
        model.eval()
        with torch.no_grad(), gpytorch.settings.skip_posterior_variances():
            error = float(rmsep(model(new).mean.numpy() * y.std() + y.mean() - TRUTH))
        if error <= 1.01 * goal or elapsed > patience:
            return elapsed, error


def peer() -> None:
    sgpr(500, 50, np.inf, 0)
    times = {name: scored(20_000, inference=name) for name in ("map", "nuts")}
    goal, reached = times["nuts"][1], []
    for n_inducing in (125, 250, 500, 1000):
        elapsed, error = sgpr(20_000, n_inducing, goal, patience=20)
        print(f"SGPR, {n_inducing} points: {elapsed:.1f} s, RMSEP {error:.5f}")
        if error <= 1.01 * goal:
            reached.append(elapsed)
    for name, (elapsed, _) in times.items():
        report(f"{name} fit, 20,000 × 239", elapsed, min(reached), 2)


def rows() -> None:
    for n_samples in (25_000, 100_000):
        warm = "from scale import *; bc.GPR().fit(*simulated(100)); "
        print(f"Peak memory: {peak_gigabytes(f'{warm}scored({n_samples})'):.2f} GB")


def sparse() -> None:
    errors = [scored(5000, inference="map", approximation=form)[1] for form in ("sparse", "exact")]
    print(f"Sparse RMSEP over exact, 5,000 rows: {errors[0] / errors[1]:.4f}")


def million() -> None:
    model = bc.GPR(random_state=0).fit(*simulated(360))
    many = np.tile(NEW.astype(np.float32), (200, 1))
    for method in (model.predict, model.predictive):
        tracemalloc.start()
        elapsed = seconds(lambda method=method: method(many))
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        print(f"A million spectra, {method.__name__}: {elapsed:.1f} s, {peak:.2f} GB beyond them")


if __name__ == "__main__":
    bc.GPR().fit(*simulated(100, seed=2))
    parts = {"peer": peer, "rows": rows, "sparse": sparse, "million": million}
    for part in sys.argv[1:] or parts:
        parts[part]()
