"""What PLSR, PCR and the LS-SVM all promise."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from chemotools.derivative import SavitzkyGolay
from chemotools.scatter import MultiplicativeScatterCorrection
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayescal as bc

DATA = bc.datasets.simulate(1080, 30)
CAL, VAL = DATA.isel(sample_id=slice(80)), DATA.isel(sample_id=slice(80, None))
X, Y = CAL.spectra.values, CAL.nitrogen.values

pytestmark = pytest.mark.parametrize("model", [bc.PLSR, bc.PCR, bc.LSSVM])


def settled(fit):
    """An unfitted copy with the choices that ``fit`` made."""
    names = ["noise_precision", "length_scale"] if isinstance(fit, bc.LSSVM) else ["n_components"]
    return clone(fit).set_params(**{name: getattr(fit, name + "_") for name in names})


def assert_out_of_fold(fit, X, y):
    expected = cross_val_predict(settled(fit), X, y, cv=PredefinedSplit(fit.folds_))
    np.testing.assert_allclose(fit.idata_["cross_validation"]["estimate"], expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_estimator_checks_pass(model):
    check_estimator(model())


def test_it_ends_a_pipeline_of_chemotools_steps(model):
    steps = [
        MultiplicativeScatterCorrection(),
        SavitzkyGolay(window_length=5, polyorder=2, deriv=1),
    ]
    pipeline = make_pipeline(*steps, model(random_state=0)).fit(X, Y)
    inside = settled(pipeline[-1]).set_params(preprocess=steps).fit(X, Y)
    new = VAL.spectra.values[:50]
    np.testing.assert_allclose(pipeline.predict(new), inside.predict(new), rtol=1e-6)
    assert pipeline.score(new, VAL.nitrogen[:50]) > 0.9


def test_steps_that_learn_are_refitted_in_each_fold(model):
    assert_out_of_fold(model(preprocess=[bc.EMSC()], cv=4, random_state=0).fit(X, Y), X, Y)


def test_choosing_channels_from_noise_does_not_flatter_the_error(model):
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(50, 1000)), rng.normal(size=50)
    fit = model(preprocess=[SelectKBest(f_regression, k=15)], cv=5, random_state=0).fit(noise, y)
    assert fit.rmsecv_ > 0.9 * y.std()


@pytest.mark.parametrize("cv", [3, "loo"])
def test_groups_are_left_out_whole(model, cv):
    groups = np.array(list("abcde"))[np.arange(80) % 5]
    fit = model(cv=cv, random_state=0).fit(X, Y, groups=groups)
    assert len(set(zip(groups, fit.folds_, strict=True))) == 5
    assert_out_of_fold(fit, X, Y)


@pytest.mark.parametrize("marked", [True, False])
def test_scans_of_a_sample_are_one_observation(model, marked):
    sample = np.tile(np.arange(80), 3)
    scans = X[sample] + np.random.default_rng(0).normal(0, 3e-4, (240, 30))
    fit = model(random_state=0).fit(scans, Y[sample], replicates=sample if marked else None)
    averaged = model(random_state=0).fit(scans.reshape(3, 80, 30).mean(axis=0), Y)
    np.testing.assert_allclose(fit.predict(X), averaged.predict(X), rtol=1e-5)
    assert len(fit.folds_) == 80 and fit.rmsecv_ > 0.95 * averaged.rmsecv_


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-4, 1e4), (1e4, 1e-4)])
def test_units_change_nothing_else(model, x_unit, y_unit):
    new = VAL.spectra.values[:20]
    expected = model(random_state=0).fit(X, Y).predictive(new)
    found = model(random_state=0).fit(X * x_unit, Y * y_unit).predictive(new * x_unit)
    for name in ("estimate", "sd"):
        np.testing.assert_allclose(found[name] / y_unit, expected[name], rtol=1e-4)


def test_constant_spectra_or_references_are_refused(model):
    with pytest.raises(ValueError, match="all the same"):
        model().fit(0 * X + X[0], Y)
    with pytest.raises(ValueError, match="references are constant"):
        model().fit(X, 0 * Y + 0.1)


def test_intervals_cover_new_samples(model):
    covered = []
    for seed in range(1, 7):
        cal = bc.datasets.simulate(120, 30, seed)
        fit = model(preprocess=[bc.SNV()], random_state=0).fit(cal.spectra, "nitrogen")
        below = fit.distribution(VAL.spectra).cdf(VAL.nitrogen.values)
        covered.append(np.mean(np.abs(below - 0.5) < 0.475))
    assert 0.92 < np.mean(covered) < 0.97


def test_joint_draws_match_the_intervals_and_share_the_models_error(model):
    fit = model(random_state=0).fit(X[:25], Y[:25])
    lot = np.repeat(VAL.spectra.values[:1], 60, axis=0)
    draws = fit.sample_posterior_predictive(lot)["predictions"]["y"].values[0]
    sd = float(fit.predictive(lot).sd[0])
    assert draws.std() == pytest.approx(sd, rel=0.06)
    assert draws.mean(axis=1).std() > 2 * sd / np.sqrt(60)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    steps = [bc.MSC(), bc.SavitzkyGolay(5, 2, 1)]
    fit = model(preprocess=steps, response="log", cv=3).fit(CAL.spectra, "nitrogen")
    fit.save(tmp_path / "model.nc")
    loaded, new = bc.load(tmp_path / "model.nc"), VAL.spectra[:20]
    xr.testing.assert_identical(loaded.predictive(new), fit.predictive(new))
    assert str(loaded) == str(fit)
    groups = set(az.from_netcdf(tmp_path / "model.nc").children)
    assert groups >= {"observed_data", "constant_data", "cross_validation", "posterior_predictive"}
    assert "posterior" not in groups


def test_results_follow_the_seed(model):
    first, again, other = (model(random_state=seed).fit(X, Y) for seed in (4, 4, 5))
    xr.testing.assert_identical(first.idata_, again.idata_)
    assert first.rmsecv_ != other.rmsecv_
