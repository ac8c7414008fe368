import joblib
import numpy as np
import pytest
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin

import bayescal as bc

MODELS = {"PLSR": bc.PLSR(), "LS-SVM": bc.LSSVM(), "GPR": bc.GPR(inference="evidence")}


class Spy(RegressorMixin, BaseEstimator):
    """Predicts the mean, and records the samples on each side."""

    seen = []

    def fit(self, X, y):
        self.calibration_, self.mean_ = X, np.mean(y)
        return self

    def predict(self, X):
        self.seen.append((self.calibration_, X))
        return np.full(len(X), self.mean_)


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


@pytest.fixture(scope="module")
def serial(seeds):
    return bc.repeated_splits(MODELS, seeds.spectra, "nitrogen", n_splits=3)


def test_each_split_equals_a_fit_and_a_comparison_by_hand(seeds, seen):
    models = {"spy": Spy(), "PLSR": bc.PLSR(n_components=5)}
    study = bc.repeated_splits(models, seeds.spectra, "nitrogen", n_splits=2, n_calibration=50)
    assert [(len(cal), len(val)) for cal, val in seen] == [(50, 110)] * 2
    for number, (cal, val) in enumerate(seen):
        errors = bc.PLSR(n_components=5).fit(cal, "nitrogen").predict(val) - val.nitrogen.values
        assert study.metrics.rmsep[number, 1] == pytest.approx(np.sqrt(np.mean(errors**2)))
    np.testing.assert_allclose(study.summary.rmsep, study.metrics.rmsep.mean("split"))
    assert study.pair_summary.second_better.item() == 2
    assert not hasattr(models["PLSR"], "coef_")


def test_scans_of_one_sample_stay_on_one_side(seeds, seen):
    scans = seeds.spectra[np.repeat(np.arange(40), 3)].assign_coords(sample_id=np.arange(120))
    scans = scans + np.random.default_rng(0).normal(0, 1e-5, scans.shape)
    study = bc.repeated_splits([Spy()], scans, "nitrogen", n_calibration=25)
    assert (study.metrics.n == 15).all()
    assert not any(np.isin(val.nitrogen, cal.nitrogen).any() for cal, val in seen)


@pytest.mark.parametrize("size", [10, 100])
def test_groups_stay_on_one_side(seeds, seen, size):
    spectra = seeds.spectra.assign_coords(year=("sample_id", np.arange(160) % 5))
    bc.repeated_splits([Spy(), bc.PLSR()], spectra, "nitrogen", groups="year", n_calibration=size)
    assert len(seen) == 5
    assert not any(np.isin(val.year, cal.year).any() for cal, val in seen)


def test_learning_curve_nests_its_sets_and_keeps_one_validation_set(seeds, seen):
    models = [Spy(), bc.PLSR()]
    curve = bc.learning_curve(models, seeds.spectra, "nitrogen", sizes=[90, 10], n_splits=2)
    (small, first), (large, second), _, _ = seen
    assert (len(small), len(large)) == (10, 90)
    assert np.isin(small.sample_id, large.sample_id).all()
    assert first.sample_id.equals(second.sample_id)
    expected = np.sqrt(np.mean((large.nitrogen.values.mean() - second.nitrogen.values) ** 2))
    assert curve.metrics.rmsep.sel(split=1, size=90, model="Spy") == pytest.approx(expected)
    assert curve.summary.rmsep.sel(model="PLSR").diff("size") < 0


def test_a_learning_curve_ends_at_the_repeated_splits(seeds, serial):
    curve = bc.learning_curve(MODELS, seeds.spectra, "nitrogen", sizes=[20, 112], n_splits=3)
    for group in ("metrics", "pairs"):
        end = curve[group].to_dataset().sel(size=112, drop=True)
        xr.testing.assert_equal(end, serial[group].to_dataset())


def test_preprocessing_is_chosen_only_for_models_without_any(seeds):
    models = {"open": bc.PLSR(), "fixed": bc.PLSR(preprocess=[])}
    plain, chosen = (
        bc.repeated_splits(
            models, seeds.spectra, "nitrogen", choose_preprocess=choose
        ).summary.rmsep
        for choose in (False, True)
    )
    assert chosen[0] < plain[0]
    assert chosen[1] == plain[1]


def test_inference_study_is_the_same_gp_under_each_method(seeds):
    gpr = bc.GPR(preprocess=[bc.SNV()], draws=400)
    study = bc.inference_study(gpr, seeds.spectra, "nitrogen", n_splits=1)
    assert study.summary.model.values.tolist() == ["loo", "evidence", "nuts"]
    assert (study.metrics.n == 100).all()
    alone = [bc.GPR(preprocess=[bc.SNV()], inference="evidence")]
    expected = bc.repeated_splits(alone, seeds.spectra, "nitrogen", n_splits=1, n_calibration=60)
    assert study.summary.rmsep[1] == expected.summary.rmsep[0]
    assert len(np.unique(study.summary.rmsep)) == 3


def test_result_does_not_depend_on_n_jobs(seeds, serial):
    options = {"n_splits": 3, "n_jobs": 2}
    assert bc.repeated_splits(MODELS, seeds.spectra, "nitrogen", **options).identical(serial)
    other = bc.repeated_splits(MODELS, seeds.spectra, "nitrogen", n_splits=3, random_state=1)
    assert not other.metrics.equals(serial.metrics)


def test_studies_on_a_dask_cluster_equal_the_serial_ones(seeds, serial):
    distributed = pytest.importorskip("distributed")
    arguments = (seeds.spectra, "nitrogen")
    curve = bc.learning_curve(MODELS, *arguments, sizes=[20, 40], n_splits=2)
    gpr = bc.GPR(preprocess=[bc.SNV()], draws=500)
    methods = bc.inference_study(gpr, *arguments, n_splits=2)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert bc.repeated_splits(MODELS, *arguments, n_splits=3).identical(serial)
        assert bc.learning_curve(MODELS, *arguments, sizes=[20, 40], n_splits=2).identical(curve)
        assert bc.inference_study(gpr, *arguments, n_splits=2).identical(methods)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 9


def test_studies_save_and_print(seeds, serial, tmp_path):
    for study in (serial, bc.learning_curve([bc.PLSR()], seeds.spectra, "nitrogen", n_splits=1)):
        study.save(tmp_path / "study.nc")
        reopened = bc.load_result(tmp_path / "study.nc")
        assert isinstance(reopened, xr.DataTree)
        assert reopened.identical(study)
        assert "RMSEP (%)" in str(reopened)


@pytest.mark.parametrize(
    ("study", "models", "options", "message"),
    [
        (bc.repeated_splits, MODELS, {"n_calibration": 160}, "160 of 160 samples"),
        (bc.repeated_splits, MODELS, {"n_splits": 0}, "n_splits is 0"),
        (bc.repeated_splits, MODELS, {"groups": np.zeros(160)}, "more groups"),
        (bc.repeated_splits, [np.zeros(160)], {}, "cannot be fitted again"),
        (bc.learning_curve, MODELS, {"sizes": [2, 50]}, "at least 5"),
        (bc.learning_curve, MODELS, {"sizes": [90], "n_calibration": 50}, "only 50"),
        (bc.inference_study, bc.PLSR(), {}, "needs a GPR"),
    ],
)
def test_bad_input_gets_a_clear_error(seeds, study, models, options, message):
    with pytest.raises(ValueError, match=message):
        study(models, seeds.spectra, "nitrogen", **options)


def test_choosing_the_preprocessing_for_each_split_logs_no_notes(caplog):
    data, rng = bc.datasets.simulate(40, 30), np.random.default_rng(0)
    X = np.tile(data.spectra.values, (2, 1)) + rng.normal(0, 1e-6, (80, 30))
    y = np.tile(data.nitrogen.values, 2) + rng.normal(0, 0.05, 80)
    bc.choose_preprocessing(X, y, random_state=0)
    assert "may not be independent" in caplog.text
    caplog.clear()
    bc.repeated_splits([bc.PLSR()], X, y, n_splits=2, choose_preprocess=True)
    assert not caplog.text
