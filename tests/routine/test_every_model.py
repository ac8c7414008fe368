"""Every step works for every model, from its file, and its result saves and draws."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayescal as bc
from bayescal.evaluation.metrics import rmsep

STEPS = [bc.SNV()]
MODELS = {
    "AutoGPR": lambda: bc.AutoGPR(),
    "nuts": lambda: bc.GPR(preprocess=STEPS),
    "map log": lambda: bc.GPR(preprocess=STEPS, inference="map", response="log"),
    "evidence": lambda: bc.GPR(preprocess=STEPS, inference="evidence"),
    "loo": lambda: bc.GPR(preprocess=STEPS, inference="loo"),
    "PLSR sqrt": lambda: bc.PLSR(preprocess=STEPS, response="sqrt"),
    "PCR": lambda: bc.PCR(preprocess=STEPS),
    "LSSVM": lambda: bc.LSSVM(preprocess=STEPS),
}


@pytest.fixture(scope="module", params=list(MODELS))
def path(request, seeds, tmp_path_factory):
    name = tmp_path_factory.mktemp("model") / "model.nc"
    MODELS[request.param]().set_params(random_state=0).fit(seeds(60, 0), "nitrogen").save(name)
    return name


def test_the_steps_that_make_a_result(path, seeds):
    model, X = bc.load(path), seeds(40, 1)
    y = X.nitrogen.values
    tests = bc.validate(path, X, y)["tests"]["value"]
    assert tests.sel(test="RMSEP") == pytest.approx(rmsep(model.predict(X) - y))
    met = bc.decide(model, X, lower=3.2)["samples"]["probability"] > 0.5
    assert np.mean(met == (y >= 3.2)) > 0.85
    assert bc.monitor(model, X, y + 1).attrs["in_control"] == 0
    assert len(set(bc.select(model, X, 5)["picks"]["row"].values)) == 5


def test_the_steps_that_make_a_model_follow_each_other(path, seeds, rescan, tmp_path):
    def second(n, seed):
        X = rescan(seeds(n, seed), seed)
        return X.assign_coords(nitrogen=X.nitrogen + 0.3)

    first, new = seeds(20, 1), second(60, 3)
    corrected = bc.correct(bc.transfer(path, first, rescan(first)), second(20, 2), "nitrogen")
    corrected.save(tmp_path / "corrected.nc")
    loaded = bc.load(tmp_path / "corrected.nc")
    predicted = loaded.predictive(new)
    xr.testing.assert_identical(predicted, corrected.predictive(new))
    assert str(loaded) == str(corrected)
    assert {"transfer", "correction"} <= set(loaded.idata_.children)
    assert bc.validate(loaded, new, "nitrogen")["tests"]["value"].sel(test="RMSEP") < 0.2
    draws = loaded.sample_posterior_predictive(new[:5])["predictions"]["y"]
    np.testing.assert_allclose(draws.std(["chain", "draw"]), predicted.sd[:5], rtol=0.15)
    below = bc.decide(loaded, new, upper=predicted.upper[0].item())["samples"]["probability"]
    assert below[0] == pytest.approx(0.975, abs=0.025)
    assert bc.monitor(loaded, new, new.nitrogen + 1).attrs["in_control"] == 0
    rows = bc.select(loaded, new, 4)["picks"]["row"].values
    updated = bc.update(loaded, new[rows], "nitrogen")
    assert len(updated.samples_) == len(loaded.samples_) + 4
    assert rmsep(updated.predict(new) - new.nitrogen.values) < 0.25


@pytest.mark.parametrize(
    ("step", "plot"),
    [
        (lambda model, X: bc.validate(model, X, "nitrogen"), "plot_validation"),
        (lambda model, X: bc.decide(model, X, lower=3, upper=4), "plot_decisions"),
        (lambda model, X: bc.monitor(model, X, "nitrogen"), "plot_control_chart"),
        (lambda model, X: bc.monitor(model, X), "plot_spectral_drift"),
        (lambda model, X: bc.select(model, X, 24), "plot_selection"),
    ],
)
def test_a_result_prints_and_draws_the_same_after_saving(model, seeds, tmp_path, step, plot):
    result = step(model, seeds(25, 1))
    result.save(tmp_path / "result.nc")
    loaded, draw = bc.load_result(tmp_path / "result.nc"), getattr(bc.plots, plot)
    assert str(loaded) == str(result)
    axes = [draw(tree, ax=Figure().subplots()) for tree in (result, loaded)]
    for before, after in zip(*(ax.lines for ax in axes), strict=True):
        np.testing.assert_array_equal(before.get_xydata(), after.get_xydata())
    assert sum(len(line.get_xydata()) for line in axes[0].lines) >= 25
    with pytest.raises(ValueError, match="Give the result of"):
        draw(model.idata_)
