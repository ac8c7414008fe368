from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayescal as bc
from bayescal.core.samples import collect_samples
from bayescal.models.gpr import estimator
from tests.gp.reference import draws_of, toy

EXTRAS = {
    "plain": {},
    "groups": {"groups": np.arange(150) % 3},
    "laboratory sds": {"reference_sd": np.linspace(0.02, 0.2, 150)},
}


@pytest.mark.parametrize("extras", EXTRAS.values(), ids=EXTRAS)
def test_nuts_used_the_density_of_marginal_approx(extras):
    model = bc.GPR(n_inducing=40, random_state=0).fit(*toy(150), **extras)
    stock = model.pymc_model()
    assert isinstance(stock.gp, pm.gp.MarginalApprox)
    logp = stock.compile_logp(mode="FAST_COMPILE")
    draws = draws_of(model)[::200]
    expected = [logp({f"{k}_log__": np.log(v) for k, v in draw.items()}) for draw in draws]
    used = model.idata_["sample_stats"]["lp"].values.ravel()[::200]
    # Uneven noise is sampled on a stand-in, which is allowed more error than a table.
    uneven = np.ndim(extras.get("reference_sd")) > 0
    np.testing.assert_allclose(used, expected, atol=0.05 if uneven else 0.01)


def test_predictions_are_marginal_approx_conditionals():
    model = bc.GPR(n_inducing=20, inference="map").fit(*toy(150))
    new, point, stock = toy(10, seed=1)[0], draws_of(model)[0], model.pymc_model()
    mean, variance = stock.gp._predict_at(model.pymc_inputs(new), True, True, jitter=1e-12)
    given = {stock[name]: value for name, value in point.items()}
    result = model.predictive(new)
    np.testing.assert_allclose(result.estimate, mean.eval(given, mode="FAST_COMPILE"), rtol=1e-6)
    np.testing.assert_allclose(result.sd**2, variance.eval(given, mode="FAST_COMPILE"), rtol=1e-5)


@pytest.mark.parametrize("extras", EXTRAS.values(), ids=EXTRAS)
def test_every_sample_as_an_inducing_point_gives_the_exact_gp(extras):
    exact, sparse = (
        bc.GPR(inference="map", kernel="matern52", n_inducing=m).fit(*toy(150), **extras)
        for m in (None, 150)
    )
    np.testing.assert_allclose(sparse.trace_.theta, exact.trace_.theta, atol=0.01)
    for name in ("estimate", "sd"):
        ours, theirs = (m.idata_["cross_validation"][name] for m in (sparse, exact))
        np.testing.assert_allclose(ours, theirs, rtol=0.01)


def test_a_large_set_turns_sparse_by_itself_and_saves(monkeypatch, tmp_path):
    monkeypatch.setattr(estimator, "MAX_EXACT", 200)
    monkeypatch.setattr("bayescal.gp.inference._LARGEST_CHECKED", 200)
    monkeypatch.setattr(estimator, "MAX_POINTWISE_VALUES", 1000)
    (X, y), (new, truth) = toy(300), toy(300, seed=1)
    model = bc.GPR(random_state=0).fit(X, y)
    assert model.idata_["posterior"].attrs["approximation"] == "sparse" and "sparse" in str(model)
    exact = bc.GPR(inference="map", approximation="exact").fit(X, y)
    assert np.std(model.predict(new) - truth) < 1.03 * np.std(exact.predict(new) - truth)
    assert "log_likelihood" not in model.idata_

    model.save(tmp_path / "model.nc")
    loaded = bc.load(tmp_path / "model.nc")
    np.testing.assert_allclose(
        loaded.predictive(new).upper, model.predictive(new).upper, rtol=1e-10
    )
    own = float(model.idata_["cross_validation"]["log_density"].sum())
    assert az.loo(loaded.pointwise_idata(draws=200)).elpd == pytest.approx(own, abs=1.0)


def test_an_exact_gp_that_cannot_fit_is_refused_at_once():
    small = collect_samples(*toy(10, channels=2))
    huge = replace(small, spectra=np.zeros((2_000_000, 2)), references=np.arange(2e6))
    with pytest.raises(ValueError, match="GB of memory.*sparse GP"):
        bc.GPR(approximation="exact").fit_samples(huge)


def test_a_middling_set_gets_more_inducing_points_and_only_then_the_exact_gp(monkeypatch):
    monkeypatch.setattr(estimator, "MAX_EXACT", 200)
    for module in ("inference", "pivots"):
        monkeypatch.setattr(f"bayescal.gp.{module}.MAX_INDUCING", 20)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    fits = {}
    for frequency in (0.7, 2.0):
        y = np.sin(frequency * X).sum(axis=1) + 0.1 * rng.normal(size=600)
        fits[frequency] = bc.GPR(inference="map", random_state=0).fit(X, y)
        exact = bc.GPR(inference="map", approximation="exact").fit(X, y)
        assert fits[frequency].rmsecv_ < 1.02 * exact.rmsecv_
    assert 20 < len(fits[0.7].process_.inducing) < 300
    assert fits[2.0].approximation_ == "exact"


def test_with_limits_the_gradient_is_that_of_the_bound():
    X, y = toy(200)
    limit = np.quantile(y, 0.2)
    reported = np.array([f"<{limit}" if value < limit else value for value in y], dtype=object)
    model = bc.GPR(n_inducing=15, inference="map", response="identity").fit(X, reported)
    process, theta = model.process_, model.trace_.points[0]
    found = process.solve(theta).derivatives()
    assert process.solve(theta).factorisation.spectrum.missed > 5
    steps = 0.5 * np.linalg.cholesky(np.linalg.inv(found.information)).T
    up, down = ([process.solve(at).log_likelihood for at in theta + s] for s in (steps, -steps))
    np.testing.assert_allclose(2 * steps @ found.gradient, np.subtract(up, down), atol=0.15)
