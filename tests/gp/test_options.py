"""Kernels, covariates, seen groups, heavy tails and limits, through GPR."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from sklearn.base import clone

import bayescal as bc
from bayescal.gp.pymc_priors import INTERPRETED
from bayescal.gp.sampling import nuts
from bayescal.gp.sampling.chains import Settings
from tests.gp.dense import KERNELS, Dense, process_of
from tests.gp.reference import draws_of, toy

k = bc.kernels
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table(n=40, seed=0):
    X, y = toy(n, seed=seed)
    rng = np.random.default_rng(seed + 50)
    X = pd.DataFrame(X, columns=np.arange(12.0))
    X = X.assign(heat=rng.normal(20, 3, n), kind=rng.choice(list("abc"), n))
    return X, y + 0.2 * X.heat.to_numpy() + (X.kind == "a").to_numpy()


def limited(y, share=0.3):
    limit = np.quantile(y, share)
    return np.array([f"<{limit}" if value < limit else value for value in y], dtype=object)


GROUPED = {"groups": np.arange(40) % 4, "reference_sd": np.linspace(0.02, 0.2, 40)}


@pytest.mark.parametrize("n_inducing", [None, 15])
def test_the_pymc_recipe_gives_our_density_and_predictions(n_inducing, tmp_path):
    (X, y), new = table(), table(6, seed=1)[0].assign(kind=list("abcabz"))
    kernel = KERNELS["sum and product"][0] + k.Linear(on=(6, 11))
    fitted = bc.GPR(kernel=kernel, inference="map", n_inducing=n_inducing).fit(X, y, **GROUPED)
    fitted.save(tmp_path / "model.nc")
    model, theta = bc.load(tmp_path / "model.nc"), fitted.trace_.points[0]
    assert str(model) == str(fitted) and clone(model).kernel == kernel
    point, definition = draws_of(model)[0], model.pymc_model()
    logp = definition.compile_logp(mode=INTERPRETED)
    ours = model.process_.solve(theta).log_likelihood + model.process_.log_prior(theta).value
    assert logp({f"{n}_log__": np.log(v) for n, v in point.items()}) == pytest.approx(
        ours, abs=1e-3
    )

    groups = [0, 1, 2, 3, 9, 9]
    with definition:
        inputs = model.pymc_inputs(new, groups)
        law = definition.gp.conditional("new", inputs, pred_noise=True, jitter=1e-10)
    moments = law.owner.inputs[-2:]
    if n_inducing:
        mean, covariance = definition["new_function"].owner.inputs[-2:]
        moments = mean, covariance + np.eye(6) * moments[1] ** 2
    mean, covariance = pm.compile([definition[n] for n in point], moments, mode=INTERPRETED)(
        *point.values()
    )
    result = model.predictive(new, groups=groups)
    np.testing.assert_allclose(result.estimate, mean, atol=1e-3)
    np.testing.assert_allclose(result.sd**2, covariance.diagonal(), rtol=1e-3)


def test_the_definition_of_heavy_tails_and_limits_is_a_normal_given_its_extra_variables():
    X, y = toy(20)
    model = bc.GPR(noise="student_t", inference="map").fit(X, limited(y))
    process, rng = model.process_, np.random.default_rng(0)
    multiples, beyond = rng.lognormal(size=20), rng.lognormal(size=6)
    dense = Dense("rbf", process, model.trace_.points[0])
    dense.covariance += np.diag(dense.noise * (multiples - 1))
    dense.y[process.noise.censoring != 0] -= beyond
    point = draws_of(model)[0] | {"noise_multiple": multiples, "beyond_limit": beyond}
    logp = model.pymc_model().compile_logp(jacobian=False, mode=INTERPRETED)
    expected = dense.log_likelihood() + stats.invgamma.logpdf(multiples, 2, scale=2).sum()
    expected += process.prior_density.log_density(model.trace_.points[0]).sum()
    assert logp({f"{n}_log__": np.log(v) for n, v in point.items()}) == pytest.approx(expected)


@pytest.mark.parametrize("noise", ["gaussian", "student_t"])
def test_sites_predict_as_gibbs_sampling_does(noise):
    (X, y), new, rng = toy(30), toy(10, seed=1)[0], np.random.default_rng(0)
    y[[4, 11]] += 1.5 * (noise == "student_t")
    model = bc.GPR(noise=noise, inference="map").fit(X, limited(y))
    process, result = model.process_, model.predictive(new)
    dense, low = Dense("rbf", process, model.trace_.points[0]), process.noise.censoring != 0
    prior, y, variances, kept = dense.covariance - np.diag(dense.noise), dense.y, dense.noise, []
    limit, inputs = y[low], model.inputs_of(new)
    cross, own = dense.prior(inputs, process.inputs), dense.prior(inputs, inputs).diagonal()
    root = np.linalg.cholesky(prior + 1e-7 * np.eye(30))
    for _ in range(3000):
        inverse = np.linalg.inv(prior + np.diag(variances))
        f, sd = root @ rng.standard_normal(30), np.sqrt(variances)
        gain = np.linalg.solve(prior + np.diag(variances), cross.T).T
        kept.append([gain @ y, own - np.vecdot(gain, cross)])
        f = y - variances * (inverse @ (y - f - sd * (e := rng.standard_normal(30)))) - sd * e
        below = stats.norm.cdf((limit - f[low]) / sd[low]) * rng.random(low.sum())
        y[low] = f[low] + sd[low] * stats.norm.ppf(below)
        if noise == "student_t":
            variances = (4 * dense.noise + (y - f) ** 2) / rng.chisquare(5, 30)
    means, spreads = np.array(kept[200:]).transpose(1, 0, 2)
    added = dense.noise[0] * (2 if noise == "student_t" else 1)
    sd = np.sqrt(spreads.mean(axis=0) + means.var(axis=0) + added)
    assert np.abs((result.estimate.values - process.offset - means.mean(axis=0)) / sd).max() < 0.1
    np.testing.assert_allclose(result.sd, sd, rtol=0.1)


def test_draws_on_the_stand_in_have_the_moments_that_quadrature_gives():
    X, y = toy(25)
    model = bc.GPR(kernel=k.Linear(), random_state=0).fit(X, y)
    process, draws = model.process_, model.trace_.points
    axes = [
        np.linspace(c - 7 * s, c + 7 * s, 25)
        for c, s in zip(draws.mean(0), draws.std(0), strict=True)
    ]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    density = np.exp([process.solve(t).log_likelihood + process.log_prior(t).value for t in grid])
    mean, sd = (
        np.average(grid, 0, density),
        np.sqrt(np.cov(grid.T, aweights=density, ddof=0).diagonal()),
    )
    assert model.converged_ and np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.08
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.07)


@pytest.mark.parametrize("priors", [None, {"noise_sd": bc.Prior("Uniform", lower=0.01, upper=2)}])
@pytest.mark.parametrize("name", ["rbf", "bands"])
def test_compiled_gradients_equal_finite_differences(name, priors, monkeypatch):
    class Checked(Exception):
        pass

    def check(density, starts, *_):
        for point in starts[:5]:
            moves = 1e-6 * np.eye(len(point))
            expected = (density(point + moves)[0] - density(point - moves)[0]) / 2e-6
            np.testing.assert_allclose(density(point)[1], expected, rtol=1e-3, atol=1e-3)
        raise Checked

    monkeypatch.setattr("bayescal.gp.sampling.learning.run_chains", check)
    monkeypatch.setattr("bayescal.gp.fast.table.rough_draws", lambda t, u, _: check(t.function, u))
    noise = {"laboratory": np.linspace(0.02, 0.05, 30) ** 2} if priors else {}
    process = process_of(name, 30, grouped=not noise, **noise)
    process = process.changed(priors={**process.priors, **(priors or {})})
    with pytest.raises(Checked):
        nuts.sample(process, Settings(10, 20, 1, 0.9), np.random.default_rng(0), None)


def test_heavy_tails_ignore_a_typo_and_a_log_response_keeps_a_finite_mean():
    (X, y), (new, truth) = toy(100), toy(200, seed=1)
    clean = np.std(bc.GPR(inference="map").fit(X, y).predict(new) - truth)
    y[3] *= 10
    for response in ("identity", "log"):
        result = (
            bc.GPR(noise="student_t", inference="map", response=response).fit(X, y).predictive(new)
        )
        assert np.std(result.estimate - truth) < 1.2 * clean and result.sd.median() < 2 * clean


def test_covariates_help_and_an_unseen_level_is_wider():
    (X, y), (new, truth) = table(120), table(100, seed=1)
    model = bc.GPR(covariates=["heat", "kind"], inference="map").fit(X, y)
    plain = bc.GPR(inference="map").fit(X.iloc[:, :12], y).predict(new.iloc[:, :12])
    assert np.std(model.predict(new) - truth) < 0.5 * np.std(plain - truth)
    assert (model.predictive(new.assign(kind="z")).sd > model.predictive(new).sd).all()
    assert all(name in str(model) for name in ("heat_length_scale", "Offset(kind)", "LogNormal"))
    with pytest.raises(ValueError, match="heat"):
        model.predict(new.drop(columns="heat"))


@pytest.fixture(scope="module")
def by_year():
    (X, y), years = toy(96), np.arange(96) % 6
    offsets = np.array([1.0, -1.2, 0.4, 0.0, -0.6, 0.9])
    return bc.GPR(draws=300, random_state=0).fit(X, y + offsets[years], groups=years), offsets


def test_seen_groups_have_offsets_and_narrower_intervals(by_year):
    (model, offsets), (new, truth) = by_year, toy(100, seed=1)
    found = model.idata_["posterior"]["group_offset"]
    gaps = (found - found.mean("group")).mean(["chain", "draw"]).sel(group=list("012345"))
    np.testing.assert_allclose(gaps, offsets - offsets.mean(), atol=0.15)
    seen, unseen = (model.predictive(new, groups=np.full(100, year)) for year in (1, 7))
    assert abs(np.mean(seen.estimate - truth) - offsets[1]) < 0.15
    assert seen.sd.median() < 0.5 * unseen.sd.median()
    np.testing.assert_allclose(unseen.sd, model.predictive(new).sd)


def test_the_trees_check_the_prediction_for_a_new_group(by_year):
    model, tree = by_year[0], by_year[0].idata_
    spread = tree["posterior_predictive"]["y"].std(["chain", "draw"])
    assert float((spread / tree["cross_validation"]["sd"]).median()) == pytest.approx(1, abs=0.2)
    priors = {"group_sd": bc.Prior("LogNormal", mu=9.0, sigma=0.01)}
    X, y = toy(24)
    prior = bc.GPR(priors=priors).sample_prior_predictive(X, y, 50, 0, groups=np.arange(24) % 2)
    draws = prior["prior_predictive"]["y"].values[0]
    assert np.median(np.abs(draws[:, 1] - draws[:, 0])) > 50 * np.median(
        np.abs(draws[:, 2] - draws[:, 0])
    )
    with pytest.raises(ValueError, match="prior_sensitivity"):
        az.psense_summary(tree)
    assert list(model.prior_sensitivity().index) == list(model.priors_)


def test_arviz_summarises_bands_and_group_offsets():
    model = bc.GPR(bands=2, inference="map").fit(*toy(40), groups=np.arange(40) % 2)
    rows = az.summary(model.idata_, kind="stats").index
    assert {"relevance[0-5]", "group_offset[1]", "noise_sd"} <= set(rows)


@pytest.mark.parametrize("inference", ["map", "loo"])
def test_a_tiny_group_does_not_decide_the_intervals(inference):
    (X, y), (new, truth) = toy(100), toy(300, seed=1)
    model = bc.GPR(inference=inference).fit(X, y, groups=np.arange(100) < 1)
    plain, result = bc.GPR(inference=inference).fit(X, y), model.predictive(new)
    assert np.mean((result.lower < truth) & (truth < result.upper)) > 0.88
    assert result.sd.median() < 2.5 * plain.predictive(new).sd.median()
    assert model.rmsecv_ < 1.3 * plain.rmsecv_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"noise_sd": bc.Prior("HalfFlat")}}, "improper"),
        ({"priors": {"noise_sd": bc.Prior("Uniform", lower=0, upper=np.inf)}}, "improper"),
        ({"kernel": k.RBF(on=(500, 600))}, "axis goes from 0 to 11"),
        ({"kernel": k.RBF() * k.RBF(on="kind")}, "Use Offset"),
        ({"kernel": k.RBF(), "bands": 3}, "Give it to the kernel"),
        ({"noise": "cauchy"}, "gaussian, student_t"),
        ({"noise": "student_t", "inference": "loo"}, "Choose 'nuts'"),
    ],
)
def test_bad_options_get_a_clear_error(options, message):
    X, y = table()
    model = bc.GPR(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X[[*X.columns[:12], *model.covariate_names()]], y)


def test_groups_that_each_have_one_reference_get_no_offsets():
    (X, y), (new, truth), ids = toy(40), toy(200, seed=1), np.repeat(np.arange(40), 3)
    scans = X[ids] + np.random.default_rng(0).normal(0, 0.1, (120, 12))
    model = bc.GPR(inference="map").fit(scans, y[ids], replicates=np.arange(120), groups=ids)
    assert "group_sd" not in model.priors_
    assert model.rmsecv_ == pytest.approx(np.std(model.predict(new) - truth), rel=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_under_heavy_tails_a_typo_leaves_the_noise_as_it_is_without_that_sample(seed):
    X, y = toy(25, seed=seed, noise=0.3)
    clean = bc.GPR(noise="student_t", inference="map").fit(X[1:], y[1:])
    y[0] *= 10
    model = bc.GPR(noise="student_t", inference="map").fit(X, y)
    assert draws_of(model)[0]["noise_sd"] == pytest.approx(draws_of(clean)[0]["noise_sd"], rel=0.08)
    assert list(model.suspects_) == [model.samples_.ids[0]]
