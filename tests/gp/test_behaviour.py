import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import bayescal as bc
from bayescal.gp.fast import sampling, table
from bayescal.gp.solution import Derivatives, Solution
from tests.gp.reference import toy

STEPS = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]


@pytest.fixture(scope="module")
def meat():
    data = bc.datasets.load_tecator()
    return bc.split(data, n_calibration=120, random_state=0)


@pytest.fixture(scope="module")
def model(meat):
    return bc.GPR(preprocess=STEPS, random_state=0).fit(meat[0].spectra, meat[0].fat)


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))


def test_passes_scikit_learns_checks():
    check_estimator(bc.GPR(inference="map"), on_skip=None)


def test_default_fit_converges_and_predicts_meat(model, meat):
    summary = az.summary(model.idata_, round_to="none")
    assert list(summary.index) == ["length_scale", "signal_sd", "noise_sd"]
    assert summary.r_hat.max() <= 1.01 and summary.ess_bulk.min() >= 1000
    assert not model.idata_["sample_stats"]["diverging"].any()
    assert rmse(model.predict(meat[1].spectra), meat[1].fat) < 0.9
    assert "LogNormal" in str(model) and "Converged" in str(model)


@pytest.mark.parametrize(
    "plot", ["trace", "pair", "energy", "prior_posterior", "loo_pit", "ppc_dist"]
)
def test_arviz_draws_the_tree_as_it_is(model, plot):
    figure = getattr(az, f"plot_{plot}")(model.idata_).get_viz("figure")
    assert any(axes.has_data() for axes in figure.axes)
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_loo_agrees_with_the_cross_validation_group(model, meat):
    loo = az.loo(model.idata_, pointwise=True)
    own = model.idata_["cross_validation"]["log_density"]
    assert np.median(np.abs(loo.elpd_i - own)) < 0.002
    assert loo.elpd == pytest.approx(float(own.sum()), abs=0.5)
    pinned = {"noise_sd": bc.Prior("LogNormal", mu=np.log(5.0), sigma=0.01)}
    worse = bc.GPR(preprocess=STEPS, priors=pinned, random_state=0).fit(meat[0].spectra, "fat")
    assert az.compare({"worse": worse.idata_, "default": model.idata_}).index[0] == "default"
    assert worse.prior_sensitivity().loc["noise_sd", "prior"] > 0.1
    assert model.prior_sensitivity().loc["noise_sd", "prior"] < 0.05


def test_log_prior_is_the_priors_density(model):
    for name, prior in model.priors_.items():
        law = stats.lognorm(prior.parameters["sigma"], scale=np.exp(prior.parameters["mu"]))
        tree = model.idata_
        np.testing.assert_allclose(tree["log_prior"][name], law.logpdf(tree["posterior"][name]))
        assert stats.kstest(tree["prior"][name].values.ravel(), law.cdf).pvalue > 0.001


def test_prior_predictive_has_the_priors_spread():
    X, y = toy()
    priors = {
        name: bc.Prior("LogNormal", mu=np.log(value), sigma=0.001)
        for name, value in {"length_scale": 1e4, "signal_sd": 3.0, "noise_sd": 0.5}.items()
    }
    tree = bc.GPR(priors=priors, random_state=0).sample_prior_predictive(X, y, draws=2000)
    draws = tree["prior_predictive"]["y"]
    assert float(draws.mean("sample_id").std()) == pytest.approx(3.0, rel=0.05)
    assert float(draws.std("sample_id", ddof=1).mean()) == pytest.approx(0.5, rel=0.02)
    assert float(draws.mean()) == pytest.approx(y.mean(), abs=0.3)


def test_same_seed_gives_the_same_draws():
    first, second = (bc.GPR(random_state=3).fit(*toy(80)).trace_.theta for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("inference", ["nuts", "map", "evidence", "loo"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-4, 3e4), (1e4, 1e-5)])
def test_rescaling_changes_only_the_units(inference, x_unit, y_unit):
    (X, y), (new, _) = toy(80), toy(20, seed=1)
    plain = bc.GPR(inference=inference, random_state=0).fit(X, y).predictive(new)
    scaled = bc.GPR(inference=inference, random_state=0).fit(X * x_unit, y * y_unit)
    scaled = scaled.predictive(new * x_unit)
    tolerance = 0.03 if inference == "nuts" else 1e-5  # rounding can send a chain another way
    for name in ("estimate", "sd", "lower", "upper"):
        assert np.abs((scaled[name] / y_unit - plain[name]) / plain.sd).max() < tolerance


@pytest.mark.parametrize("inference", ["nuts", "evidence"])
@pytest.mark.parametrize("n", [30, 100])
def test_autoscaled_wide_spectra_do_not_give_flat_predictions(inference, n):
    data = bc.datasets.simulate(n + 200, 700, random_state=n)
    X, y = bc.SNV().fit_transform(data.spectra.values), data.nitrogen.values
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = bc.GPR(inference=inference, random_state=0).fit(X[:n], y[:n])
    assert rmse(model.predict(X[n:]), y[n:]) < 0.6 * y.std()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("inference", ["nuts", "map", "evidence", "loo"])
@pytest.mark.parametrize("kernel", ["rbf", "matern32"])
@pytest.mark.parametrize("hazard", ["linear", "duplicated", "nearly duplicated"])
def test_degenerate_data_give_finite_positive_variances(inference, kernel, hazard):
    X, y = toy(60)
    rng = np.random.default_rng(0)
    if hazard == "linear":
        y = X @ rng.normal(size=12)
    train, reference = X[:40], y[:40]
    if hazard != "linear":
        nudge = 1e-9 * rng.normal(size=(10, 12)) * (hazard != "duplicated")
        train, reference = np.vstack([train, X[:10] + nudge]), np.append(reference, y[:10] + 0.05)
    model = bc.GPR(inference=inference, kernel=kernel, draws=90, chains=2, random_state=0)
    result = model.fit(train, reference).predictive(X)
    assert (result.sd > 0).all() and np.isfinite(result.sd).all()
    assert rmse(result.estimate[40:], y[40:]) < (0.01 if hazard == "linear" else 0.6) * y.std()


def test_repeated_prediction_does_not_grow_memory(model, meat):
    spectrum = meat[1].spectra.values[:1]
    model.predict(spectrum)
    tracemalloc.start()
    for _ in range(1000):
        model.predict(spectrum)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 100_000


def test_a_search_that_cannot_start_is_an_error(monkeypatch):
    broken = Derivatives(np.nan, np.zeros(3), np.eye(3))
    monkeypatch.setattr(Solution, "derivatives", lambda *_: broken)
    with pytest.raises(ValueError, match="not finite where its search starts"):
        bc.GPR(inference="evidence").fit(*toy())


def test_a_search_that_cannot_move_says_so(monkeypatch):
    stuck = Derivatives(0.0, np.full(3, 10.0), np.eye(3))
    monkeypatch.setattr(Solution, "derivatives", lambda *_: stuck)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        assert not bc.GPR(inference="evidence").fit(*toy()).converged_


def test_short_chains_say_that_they_did_not_converge():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = bc.GPR(draws=10, tune=20, chains=2, random_state=0).fit(*toy())
    assert "did not converge" in str(model)
    assert model.idata_["posterior"].attrs["converged"] == 0


def test_a_table_that_is_too_small_and_coarse_repairs_itself(monkeypatch):
    proper = table.first_grid

    def poor(problem, theta):
        grid = proper(problem, theta)
        centre, half = (grid.high + grid.low) / 2, (grid.high - grid.low) / 8
        return grid.covering(grid.slope, centre - half, centre + half, grid.steps * [4, 1])

    monkeypatch.setattr(table, "first_grid", poor)
    model = bc.GPR(random_state=0).fit(*toy(120))
    exact = [model.process_.solve(t).log_likelihood for t in model.trace_.points[::20]]
    used = model.trace_.statistics["log_marginal_likelihood"].ravel()[::20]
    np.testing.assert_allclose(used, exact, atol=0.01)


def test_sampling_uses_one_blas_thread(monkeypatch):
    from threadpoolctl import threadpool_info, threadpool_limits

    seen, run = [], sampling.run_chains

    def spy(*arguments):
        seen.extend(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")
        return run(*arguments)

    monkeypatch.setattr(sampling, "run_chains", spy)
    with threadpool_limits(2, "blas"):
        bc.GPR(random_state=0).fit(*toy(80))
    assert set(seen) == {1}


def test_an_empty_compile_cache_gives_the_same_draws(tmp_path):
    program = (
        "import bayescal as bc; spectra = bc.datasets.simulate(40, 20).spectra; "
        "print(bc.GPR(random_state=0).fit(spectra, 'nitrogen').trace_.theta.sum())"
    )
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    cold, warm = (subprocess.check_output([sys.executable, "-c", program], env=env) for _ in "12")
    assert cold == warm


def test_fits_in_threads_equal_fits_in_turn():
    sets = [bc.datasets.simulate(n, 30, random_state=n).spectra for n in (40, 50, 60, 70)]

    def draws(spectra):
        return bc.GPR(draws=300, random_state=0).fit(spectra, "nitrogen").trace_.theta

    with threadpool_limits(1), ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(draws, sets)), list(map(draws, sets)))


def test_a_posterior_with_two_arms_converges(shared):
    soil = bc.read_spectra(shared / "sets" / "nirsoil.csv.gz").spectra
    soil = soil[soil.CEC.notnull()]
    few = soil[np.random.default_rng(4).permutation(len(soil))[:30]]
    steps = [bc.SNV(), bc.SavitzkyGolay(5, 2, 1)]
    assert bc.GPR(preprocess=steps, random_state=4).fit(few, "CEC").converged_


def test_custom_priors_load_in_a_new_process_without_pymc(tmp_path):
    priors = {"noise_sd": bc.Prior("Gamma", alpha=2, beta=10)}
    (X, y), path = toy(80), tmp_path / "model.nc"
    model = bc.GPR(priors=priors, random_state=0).fit(X, y)
    model.save(path)
    np.save(tmp_path / "X.npy", X)
    program = (
        "import sys, numpy as np, bayescal as bc\n"
        "model = bc.load('model.nc')\n"
        "np.save('upper.npy', model.predictive(np.load('X.npy')).upper.values)\n"
        "assert model.priors == {'noise_sd': bc.Prior('Gamma', alpha=2, beta=10)}\n"
        "assert 'Gamma(alpha=2, beta=10)' in str(model)\n"
        "assert not {'pymc', 'pytensor', 'arviz', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "upper.npy"), model.predictive(X).upper, rtol=1e-9
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "cubic"}, "rbf, matern32"),
        ({"inference": "vi"}, "nuts, map"),
        ({"draws": 0}, "at least 8"),
        ({"bands": 13}, "12 channels"),
        ({"priors": {"sigma": bc.Prior("HalfNormal")}}, "length_scale, signal_sd, noise_sd"),
        ({"priors": {"noise_sd": 0.1}}, "plain data"),
        ({"priors": {"noise_sd": bc.Prior("Lognorm")}}, "not a continuous PyMC"),
        ({"priors": {"noise_sd": bc.Prior("Normal", mu=1, sigma=1)}}, "negative values"),
        ({"priors": {"noise_sd": bc.Prior("Uniform", lower=-1, upper=1)}}, "negative values"),
        ({"priors": {"noise_sd": bc.Prior("HalfNormal", sd=1)}}, "does not take sd"),
        ({"priors": {"noise_sd": bc.Prior("HalfNormal", sigma=-1)}}, "invalid parameters"),
        ({"priors": {"noise_sd": bc.Prior("HalfNormal")}, "inference": "loo"}, "uses no priors"),
    ],
)
def test_bad_options_get_a_clear_error(options, message):
    with pytest.raises(ValueError, match=message):
        bc.GPR(**options).fit(*toy())


def test_band_relevance_finds_the_band_that_matters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 12))
    y = np.sin(X[:, 4]) + X[:, 5] + 0.05 * rng.normal(size=160)
    banded, plain = (bc.GPR(inference="map", bands=b).fit(X[:80], y[:80]) for b in (6, None))
    relevance = banded.idata_["posterior"]["relevance"].squeeze()
    assert relevance.sel(band="4-5") > 10 * relevance.drop_sel(band="4-5").max()
    assert rmse(banded.predict(X[80:]), y[80:]) < 0.5 * rmse(plain.predict(X[80:]), y[80:])


def test_intervals_for_an_unseen_group_include_the_spread_between_groups():
    X, y = toy(600)
    groups = np.arange(600) // 10
    y = y + np.random.default_rng(0).normal(0, 1.0, 60)[groups]
    model = bc.GPR(inference="map").fit(X[:200], y[:200], groups=groups[:200])
    result = model.predictive(X[200:])
    assert 0.88 < np.mean((result.lower < y[200:]) & (y[200:] < result.upper)) < 0.995
    assert model.idata_["posterior"]["group_sd"].item() == pytest.approx(1.0, abs=0.3)


def test_known_laboratory_error_gives_intervals_for_the_true_value():
    X, true = toy(900, noise=0.05)
    sd = np.random.default_rng(0).uniform(0.2, 0.8, 900)
    measured = true + sd * np.random.default_rng(1).normal(size=900)
    model = bc.GPR(inference="map").fit(X[:300], measured[:300], reference_sd=sd[:300])
    result = model.predictive(X[300:])
    for prefix, value in (("", measured[300:]), ("true_", true[300:])):
        inside = (result[f"{prefix}lower"] < value) & (value < result[f"{prefix}upper"])
        assert 0.9 < inside.mean() < 0.995
    assert result.true_sd.median() < 0.5 * result.sd.median()
