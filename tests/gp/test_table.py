"""The table of splines, and NUTS on it where the data are hard."""

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline
from scipy.special import softmax

import bayescal as bc
from bayescal.gp.fast import compiled, sampling, transport
from bayescal.gp.sampling.chains import run_chains


@pytest.mark.parametrize("sizes", [(6, 9), (14, 7), (8, 6, 11)])
def test_the_compiled_spline_equals_scipys(sizes):
    rng = np.random.default_rng(0)
    table = values = rng.normal(size=(*sizes, 4))
    for axis, size in enumerate(sizes):
        spline = make_interp_spline(np.arange(size), table, 5, axis=axis)
        table = np.moveaxis(spline.c, 0, axis)
    for x in [*rng.uniform(-1, 1, (10, len(sizes))), -np.ones(len(sizes)), np.ones(len(sizes))]:
        found = compiled._spline(table.flatten(), np.array(sizes, float), x)
        for row in range(len(sizes) + 1):
            expected = values
            for axis, size in enumerate(sizes):
                spline = make_interp_spline(np.linspace(-1, 1, size), expected, 5)
                expected = spline(x[axis], nu=int(row == axis + 1))
            np.testing.assert_allclose(found[row], expected, atol=1e-8)


def hard(kind, n):
    data = bc.datasets.simulate(n, 30)
    X, y = data.spectra.values, data.nitrogen.values
    if kind == "no signal":
        return X, np.random.default_rng(0).permutation(y)
    return X, y * np.where(np.arange(n) == 3, kind, 1)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", [10, 100, "no signal"])
def test_hard_data_converge_in_a_few_times_the_steps_of_clean_data(kind, grouped, monkeypatch):
    steps = []

    def counted(density, starts, settings, rng):
        draws, statistics = run_chains(density, starts, settings, rng)
        steps.append(settings.thin * statistics["n_steps"].mean())
        return draws, statistics

    for module in (sampling, transport):
        monkeypatch.setattr(module, "run_chains", counted)
    groups = np.arange(60) % 4 if grouped else None
    assert bc.GPR(random_state=0).fit(*hard(kind, 60), groups=groups).converged_
    assert sum(steps) < 15  # a clean fit takes about 4


@pytest.mark.parametrize("kind", [10, "no signal"])
def test_transported_draws_have_the_quantiles_of_the_prior_weighted_by_the_likelihood(
    kind, monkeypatch
):
    monkeypatch.setattr(sampling, "_LEAST_EFFECTIVE", 1.0)
    X, y = hard(kind, 16)
    model = bc.GPR(random_state=0).fit(X, y)
    assert model.converged_ and np.ptp(model.trace_.statistics["step_size"]) < 0.5

    rng = np.random.default_rng(1)
    priors = [prior.parameters for prior in model.priors_.values()]
    theta = np.column_stack([rng.normal(p["mu"], p["sigma"], 100_000) for p in priors])
    length, signal, noise = np.exp(theta).T[..., None, None]
    squares = np.square(X[:, None] - X).sum(axis=2)
    covariance = signal**2 * np.exp(-squares / (2 * length**2)) + model.process_.level_sd**2
    covariance += (noise**2 + 1e-12 * signal**2) * np.eye(16)
    misfit = np.linalg.solve(covariance, y - y.mean()) @ (y - y.mean())
    weights = softmax(-(np.linalg.slogdet(covariance)[1] + misfit) / 2)
    assert 1 / (weights @ weights) > 3000

    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    for level, bounds in zip(levels, np.quantile(model.trace_.points, levels, axis=0), strict=True):
        error = np.sqrt(level * (1 - level) * (1 / 2000 + weights @ weights))
        np.testing.assert_allclose(weights @ (theta < bounds), level, atol=3 * error)


def test_uneven_laboratory_errors_and_no_signal_take_few_factorisations():
    X, y = hard("no signal", 300)
    sds = y.std() * np.linspace(0.03, 0.1, 300)
    model = bc.GPR(random_state=0).fit(X, y, reference_sd=sds)
    assert model.converged_ and len(model.regression_.conditionals) <= 80
