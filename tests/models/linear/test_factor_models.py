"""PLSR and PCR on labeled samples, against other implementations and on awkward sets."""

import numpy as np
import pytest
import xarray as xr
from ikpls.numpy import PLS
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

import bayescal as bc

MODELS = [bc.PLSR, bc.PCR]
# Between them, these take each of the three ways of cross-validating PLS.
SHAPES = [(40, 150), (90, 30), (130, 200), (1100, 20)]


def arrays(n, p, seed=0):
    data = bc.datasets.simulate(n, p, seed)
    return data.spectra.values, data.nitrogen.values


def peer(model, k):
    if model is bc.PLSR:
        return PLSRegression(k, scale=False)
    return make_pipeline(PCA(k, svd_solver="full"), LinearRegression(tol=0))


def assert_close(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_one_fit_holds_scikit_learns_model_for_every_number_of_factors(model, shape):
    (X, y), new = arrays(*shape), arrays(20, shape[1], 1)[0]
    fit = model(max_components=15, random_state=0).fit(X, y)
    path = new @ fit.factors_.coefficient_path.values.T + fit.factors_.intercept_path.values
    for k in (1, 2, 7, 15):
        assert_close(path[:, k - 1], peer(model, k).fit(X, y).predict(new))
    assert_close(fit.predict(new), path[:, fit.n_components_ - 1])
    assert_close(fit.predict(new), new @ fit.coef_ + fit.intercept_, 1e-14)


@pytest.mark.parametrize("algorithm", [1, 2])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_plsr_equals_ikpls(shape, algorithm):
    X, y = arrays(*shape)
    X = bc.SNV().fit_transform(X)
    other = PLS(algorithm=algorithm, scale_X=False, scale_Y=False)
    other.fit(X, y, 12)
    assert_close(bc.PLSR(max_components=12).fit(X, y).factors_.coefficient_path, other.B[:, :, 0])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_cross_validation_equals_refitting(model, shape):
    X, y = arrays(*shape)
    fit = model(n_components=9, cv=4, random_state=0).fit(X, y)
    for k in (1, 14, 9):
        expected = cross_val_predict(peer(model, k), X, y, cv=PredefinedSplit(fit.folds_))
        assert fit.rmsecv_path_[k - 1] == pytest.approx(np.mean((expected - y) ** 2) ** 0.5, 1e-6)
    assert_close(fit.idata_["cross_validation"]["estimate"], expected, 1e-7)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_intervals_are_students_t_with_the_leverage_of_the_scores(model, shape):
    from scipy import stats

    def spread(training, rows):
        factors = peer(model, 5).fit(X[training], y[training])
        scores = (factors if model is bc.PLSR else factors[0]).transform
        design, at = (np.c_[np.ones(len(part)), scores(part)] for part in (X[training], rows))
        return np.sqrt(1 + np.sum((at @ np.linalg.pinv(design)) ** 2, axis=1))

    (X, y), new = arrays(*shape), arrays(9, shape[1], 1)[0]
    fit = model(n_components=5, cv=3, random_state=0).fit(X, y)
    errors = fit.idata_["cross_validation"]["estimate"].values - y
    for held in fit.folds_ == np.arange(3)[:, None]:
        errors[held] /= spread(~held, X[held])
    half = stats.t.ppf(0.95, len(y) - 6) * np.mean(errors**2) ** 0.5 * spread(slice(None), new)
    result = fit.predictive(new, ci_prob=0.9)
    assert_close(result.upper - result.estimate, half, 1e-6)


def test_the_simpler_of_comparable_models_is_preferred():
    chosen = []
    for seed in range(6):
        X, y = arrays(100, 40, seed)
        simplest, least = (
            bc.PLSR(selection=rule, random_state=0).fit(X, y) for rule in ("simplest", "minimum")
        )
        squared, k = simplest.rmsecv_path_**2, simplest.n_components_
        assert least.n_components_ == 1 + squared.argmin()
        assert squared[k - 1] <= 1.05 * squared.min() < squared[: k - 1].min()
        chosen.append(least.n_components_ - k)
    assert max(chosen) > 0


def test_labelled_factors_equal_scikit_learns():
    data = bc.datasets.simulate(50, 40)
    steps = [bc.SelectRange(1000, 1600)]
    fit = bc.PLSR(n_components=4, preprocess=steps).fit(data.spectra, "nitrogen")
    kept = data.spectra.sel(wavelength=slice(1000, 1600))
    other, found = PLSRegression(4, scale=False).fit(kept.values, data.nitrogen), fit.factors_
    signs = np.sign(np.diag(found.weights.values @ other.x_weights_))
    assert_close(found.weights.T * signs, other.x_weights_)
    assert_close(found.loadings.T * signs, other.x_loadings_)
    assert_close(found.scores * signs, other.x_scores_)
    explained = other.y_loadings_[0] ** 2 * np.sum(other.x_scores_**2, axis=0)
    squared_vip = kept.shape[1] * other.x_weights_**2 @ explained / explained.sum()
    assert_close(found.vip**2, squared_vip)
    np.testing.assert_array_equal(found.wavelength, kept.wavelength)
    assert found.wavelength.units == "nm"
    assert_close(fit.scores(data.spectra), found.scores)


def test_wolds_and_martens_forms_predict_alike_and_share_the_consistent_residuals():
    X, y = arrays(40, 60)
    wold, martens = (bc.PLSR(n_components=5, form=form).fit(X, y) for form in ("wold", "martens"))
    left, weights = X - X.mean(axis=0), []
    residual = y - y.mean()
    for _ in range(5):  # Martens' algorithm
        weights.append(left.T @ residual / np.linalg.norm(left.T @ residual))
        left = left - np.outer(left @ weights[-1], weights[-1])
        scores = (X - X.mean(axis=0)) @ np.transpose(weights)
        residual = y - y.mean() - scores @ np.linalg.lstsq(scores, y - y.mean())[0]
    assert_close(martens.factors_.scores, scores)
    assert_close(martens.factors_.loadings, np.array(weights))
    for fit in (wold, martens):
        assert_close(fit.predict(X), y - residual)
        assert_close(
            y.mean() + fit.factors_.scores.values @ fit.factors_.y_loadings.values, y - residual
        )
        assert_close(fit.spectral_residuals(X), left)
    products = wold.factors_.scores.values.T @ wold.factors_.scores.values
    assert_close(products, np.diag(np.diag(products)))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(30, 50), (130, 200), (1100, 12)], ids=str)
def test_more_factors_than_the_rank_give_least_squares(model, shape):
    rng = np.random.default_rng(0)
    X = 5 + rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    y = X[:, 0] + rng.normal(0, 0.1, len(X))
    fit = model(n_components=10, random_state=0).fit(X, y)
    assert fit.n_components_ == 3 and "only 3 factor(s)" in str(fit)
    assert_close(fit.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y)
    assert fit.rmsecv_ == pytest.approx(0.1, rel=0.35)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(12, 50), (130, 200), (1100, 12)], ids=str)
def test_a_fold_of_lower_rank_stops_at_its_own(model, shape):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(shape[0], 4))
    scores[1:, 3] = 0  # only the first sample has the last species
    X, y = scores @ rng.normal(size=(4, shape[1])), scores.sum(axis=1) + rng.normal(size=shape[0])
    fit = model(n_components=4, max_components=4, random_state=0).fit(X, y)
    expected = cross_val_predict(LinearRegression(tol=1e-10), X, y, cv=PredefinedSplit(fit.folds_))
    assert_close(fit.idata_["cross_validation"]["estimate"], expected, 1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_a_constant_channel_gets_no_weight(model):
    X, y = arrays(40, 20)
    plain, padded = (model(random_state=0).fit(x, y) for x in (X, np.c_[X, np.full(40, 3.3)]))
    assert_close(padded.coef_, np.append(plain.coef_, 0))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(20, 8), (130, 200)], ids=str)
def test_references_that_are_constant_in_one_fold_give_that_constant(model, shape):
    X = np.random.default_rng(0).normal(size=shape)
    fit = model(random_state=0).fit(X, np.r_[9.0, np.full(len(X) - 1, 0.3)])
    assert fit.idata_["cross_validation"]["estimate"][0] == pytest.approx(0.3)
    assert np.isfinite(fit.predictive(X).upper).all()


@pytest.mark.parametrize("model", MODELS)
def test_exactly_linear_references_are_recovered(model):
    rng = np.random.default_rng(0)
    X, b = rng.normal(size=(40, 6)), rng.normal(size=6)
    fit = model().fit(X, X @ b + 2)
    assert_close(fit.coef_, b)
    assert (fit.predictive(X).sd > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components is 0"),
        ({"n_components": 2.5}, "whole number"),
        ({"selection": "best"}, "simplest, minimum"),
        ({"form": "simpls"}, "wold, martens"),
        ({"cv": 1}, "at least 2"),
        ({"unlabeled_method": "thomas"}, "auto, pca-plsr"),
        ({"pca_rank": 2, "n_components": 3}, "at least 3"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bc.PLSR(**options).fit(*arrays(20, 10))


def test_the_chosen_pretreatment_has_the_least_error_on_common_folds(tmp_path):
    data = bc.datasets.simulate(60, 40)
    candidates = {"raw": [], "scatter": [bc.MSC()], "narrow": [bc.SelectRange(high=1000)]}
    best = bc.choose_preprocessing(data.spectra, "nitrogen", candidates, random_state=3)
    errors = {
        name: bc.PLSR(preprocess=steps, random_state=3).fit(data.spectra, "nitrogen").rmsecv_
        for name, steps in candidates.items()
    }
    assert best.preprocess == candidates[min(errors, key=errors.get)]
    assert best.idata_["preprocessing"]["rmsecv"].to_series().to_dict() == errors
    best.save(tmp_path / "best.nc")
    assert str(bc.load(tmp_path / "best.nc")) == str(best)
    xr.testing.assert_identical(bc.load(tmp_path / "best.nc").factors_, best.factors_)


def test_usual_pretreatments_that_do_not_suit_the_axis_are_passed_over():
    X, y = arrays(30, 10)
    assert len(bc.choose_preprocessing(X, y).pretreatments_) == 6
    with pytest.raises(ValueError, match="at least 15 channels"):
        bc.choose_preprocessing(X, y, [[], [bc.SavitzkyGolay(15)]])
