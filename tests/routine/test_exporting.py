"""An export predicts as the model does, in Python and in ONNX Runtime, and gives nothing away."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.preprocessing import StandardScaler

import bayescal as bc
from bayescal.cli import main
from bayescal.core import records
from bayescal.models.anchored import AnchoredRegression

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")

USUAL = [bc.SNV(), bc.SavitzkyGolay(5, 2, 1)]
N = 70


@pytest.fixture(scope="module")
def data():
    meat = bc.datasets.load_tecator().spectra[:, ::2]
    ids = [f"secret-{row}" for row in range(len(meat))]
    meat = meat.drop_vars("id", errors="ignore").assign_coords(sample_id=ids)
    batch = np.array(["a", "b"])[np.arange(len(meat)) % 2]
    return meat.assign_coords(batch=("sample_id", batch))


def second_instrument(X):
    return (1.03 * X + 0.02 * np.sin(X.wavelength / 40)).assign_attrs(X.attrs)


def fitted(model, data, **marks):
    return model.set_params(random_state=0).fit(data[:N], "protein", **marks)


def gp(data, **options):
    return fitted(bc.GPR(preprocess=USUAL, inference="map", **options), data)


def with_replicates(data):
    scans = xr.concat([data[:N], second_instrument(data[:N])], "sample_id")
    return bc.PLSR(preprocess=USUAL, random_state=0).fit(scans, "protein", np.tile(range(N), 2))


EVERY_STEP = [bc.SelectRange(860), bc.Resample(step=5), bc.MSC(), bc.EMSC(1), bc.Detrend(1)]
MODELS = {
    "plsr": lambda data: fitted(bc.PLSR(preprocess=EVERY_STEP, response="sqrt"), data),
    "pcr": lambda data: fitted(bc.PCR(), data, unlabeled=data[N : N + 30]),
    "replicates": with_replicates,
    "lssvm": lambda data: fitted(bc.LSSVM(preprocess=USUAL), data),
    "nuts": lambda data: fitted(bc.GPR(preprocess=USUAL, response="log", draws=200), data),
    "raw": lambda data: fitted(bc.GPR(inference="map"), data),
    "sparse": lambda data: gp(data, n_inducing=30),
    "covariates": lambda data: gp(data, covariates=["batch", "moisture"]),
    "autogpr": lambda data: fitted(bc.AutoGPR(), data),
    "corrected": lambda data: bc.correct(gp(data), data[N:90], data.protein[N:90] + 1),
    "transferred": lambda data: bc.transfer(
        gp(data), data[:20], second_instrument(data[:20]), method="wiener"
    ),
    "adapted": lambda data: bc.adapt(
        gp(data),
        second_instrument(data[N:85]),
        "protein",
        unlabeled=second_instrument(data[85:110]),
    ),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request, data, tmp_path_factory):
    model, path = MODELS[request.param](data), tmp_path_factory.mktemp("export") / "out.nc"
    bc.export(model, path)
    moved = request.param in ("transferred", "adapted")
    return model, path, second_instrument(data[110:]) if moved else data[110:]


def session_outputs(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def test_the_export_predicts_new_spectra_as_the_model_does(case):
    model, path, new = case
    full, found = model.predictive(new), bc.load(path).predictive(new)
    ordinary = ~full.out_of_domain.values
    gaps = ((found.estimate - full.estimate) / full.sd)[ordinary]
    assert np.sqrt(np.mean(gaps**2)) < 0.07
    widths = (found.upper - found.lower) / (full.upper - full.lower)
    # These draws have two modes, whose disagreement makes the variance rough.
    most = 0.12 if getattr(model, "inference", "") == "nuts" else 0.07
    assert np.median(np.abs(widths[ordinary] - 1)) < most
    assert np.mean(found.out_of_domain != full.out_of_domain) < 0.05


def test_onnx_runtime_agrees_with_python(case, tmp_path):
    _, path, new = case
    exported = bc.export(path, tmp_path / "out.onnx", ci_prob=0.9)
    new, agreement = new.copy(), 3e-4 * float(new.protein.std())
    new[0, 20] += 0.05
    new[1] = 3.0
    inputs = {"spectra": new.values} | dict(exported.inputs_of(new).covariates)
    found, wanted = session_outputs(tmp_path / "out.onnx", **inputs), exported.predictive(new, 0.9)
    assert list(found) == ["estimate", "sd", "lower", "upper", "out_of_domain"]
    assert found["out_of_domain"][:2].all()
    for name, values in found.items():
        np.testing.assert_allclose(values, wanted[name], rtol=1e-6, atol=agreement, err_msg=name)

    inputs = {name: values[2:3].copy() for name, values in inputs.items()}
    alone = session_outputs(tmp_path / "out.onnx", **inputs)
    np.testing.assert_allclose(alone["estimate"], found["estimate"][2], atol=agreement)
    inputs["spectra"][0, 10] = np.nan
    assert session_outputs(tmp_path / "out.onnx", **inputs)["out_of_domain"][0]


def stored_arrays(path):
    """Every array of the model in this file, and its anchors as they can be put together."""
    model = bc.load(path)
    parts = records.parts(model)
    fields = (getattr(p, own, None) for p in parts for own in records.fields_of(type(p)).values())
    arrays = [field for field in fields if isinstance(field, np.ndarray)]
    for part in (part for part in parts if isinstance(part, AnchoredRegression)):
        points = part.anchors.points / part.embedding.gains
        arrays += [points, points + part.embedding.centre]
    return as_tables(arrays)


def onnx_arrays(path):
    return as_tables(map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer))


def as_tables(arrays):
    numeric = (a for a in arrays if a.size > 1 and a.dtype.kind in "iuf")
    return [np.nan_to_num(a.reshape(-1, a.shape[-1]).astype(float)) for a in numeric]


def closest_match(arrays, secrets):
    """The highest correlation of any stored row or column with any of the secrets."""
    secrets = secrets - secrets.mean(axis=1, keepdims=True)
    secrets /= np.linalg.norm(secrets, axis=1, keepdims=True)
    best = 0.0
    for rows in (r for array in arrays for r in (array, array.T) if r.shape[1] == secrets.shape[1]):
        rows = rows - rows.mean(axis=1, keepdims=True)
        rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
        best = max(best, np.abs(rows @ secrets.T).max())
    return best


def test_the_file_holds_no_spectrum_reference_or_id(case, data, tmp_path):
    model, path, _ = case
    known = data.values[:N]
    model.save(tmp_path / "full.nc")
    # The search does find them in the full model's file.
    assert closest_match(stored_arrays(tmp_path / "full.nc"), known) > 1 - 1e-12
    assert b"secret-" in (tmp_path / "full.nc").read_bytes()

    bc.export(path, tmp_path / "out.onnx")
    arrays = stored_arrays(path) + onnx_arrays(tmp_path / "out.onnx")
    assert b"secret-" not in path.read_bytes() + (tmp_path / "out.onnx").read_bytes()
    moved = second_instrument(data[:110]).values  # the standards and the check samples
    pretreated = USUAL[1].fit_transform(USUAL[0].fit_transform(np.vstack([known, moved])))
    for secrets in (known, known - known.mean(axis=0), data.values[N:110], moved, pretreated):
        assert closest_match(arrays, secrets) < 1 - 1e-7
    assert closest_match(arrays, data.protein.values[None, :N]) < 0.9
    exported = bc.load(path)
    assert exported.origin_.parent == model.fingerprint_ != exported.fingerprint_


def test_no_anchor_is_near_one_calibration_spectrum():
    from bayescal.core.inputs import Inputs
    from bayescal.routine.exporting.synthetic import Synthesiser

    # With each spectrum its own axis, a mix's coordinates are its weights.
    weights = Synthesiser(Inputs(np.eye(40)), np.random.default_rng(0)).mixes(500).values
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.abs(weights).max() < 0.6 and (np.count_nonzero(weights, axis=1) == 8).all()


def test_an_adapted_models_anchors_cannot_be_unmixed_with_the_weights_for_other_data():
    from bayescal.routine.adapting.shape import Shape

    def mixes(anchors):
        return Shape((), None, None, anchors, 1.0, np.eye(30)).anonymous().anchors

    secret = np.random.default_rng(1).normal(0, 0.1, (30, 60))
    # Spectra this close have the same neighbours, which is the most that a reader could guess.
    guess = secret + np.random.default_rng(2).normal(0, 1e-9, secret.shape)
    own, guessed = (mixes(rows) @ np.linalg.pinv(rows) for rows in (secret, guess))
    assert closest_match([np.linalg.lstsq(own, mixes(secret))[0]], secret.copy()) > 0.99
    assert closest_match([np.linalg.lstsq(guessed, mixes(secret))[0]], secret.copy()) < 0.8


def test_anchors_are_chosen_as_by_trying_each_in_turn():
    from bayescal.routine.exporting.distilling import most_useful

    both, chosen = np.random.default_rng(0).normal(size=(40, 13)), []
    for _ in range(6):
        rest = [column for column in range(12) if column not in chosen]
        errors = [np.linalg.lstsq(both[:, [*chosen, own]], both[:, -1])[1] for own in rest]
        chosen.append(rest[np.argmin(errors)])
    assert most_useful(both.T @ both, 6).tolist() == chosen


@pytest.mark.parametrize("seed", range(3))
def test_folding_keeps_the_predictions_of_unlike_members(seed):
    """With anchors that have no axes, as in older exports, and a rotation, as for large sets."""
    from bayescal.routine.exporting.folding import folded

    folder = Path(__file__).parents[1] / "formats" / "2" / "exported"
    model, rng = bc.load(folder / "autogpr.nc"), np.random.default_rng(seed)
    members = list(model.regression_.members)
    member = members[seed % len(members)]
    turn = rng.normal(np.eye(member.metric.n_features), 0.01)
    members[seed % len(members)] = replace(
        member,
        metric=replace(member.metric, rotation=turn),
        posterior=replace(member.posterior, kernel="matern52"),
    )
    predictor = replace(model.predictor_, regression=replace(model.regression_, members=members))
    inputs = model.inputs_of(pd.read_csv(folder / "spectra.csv", index_col=0))
    found, wanted = (p.distribution(inputs).interval(0.9) for p in (folded(predictor), predictor))
    np.testing.assert_allclose(found, wanted, atol=3e-4 * model.regression_.spread.estimate_sd)


def test_onnx_keeps_double_precision_for_a_signal_that_single_would_drown(tmp_path):
    rng = np.random.default_rng(0)
    amounts, along = rng.normal(size=(80, 3)), np.linspace(0, 1, 40)
    bands = np.exp(-(((along - [[0.3], [0.6], [0.5]]) / 0.2) ** 2))
    X, y = 1 + 0.1 * amounts * [1, 1, 1e-4] @ bands, amounts[:, 2] + rng.normal(0, 0.02, 80)
    exported = bc.export(bc.AutoGPR(random_state=0).fit(X[:50], y[:50]), tmp_path / "out.onnx")
    found, wanted = session_outputs(tmp_path / "out.onnx", spectra=X), exported.predictive(X)
    for name in ("lower", "upper"):
        np.testing.assert_allclose(found[name], wanted[name], atol=5e-4 * y.std())


def test_an_export_serves_in_routine_use_and_refuses_what_needs_the_library(data, tmp_path):
    model, path, new = gp(data), tmp_path / "out.nc", data[110:170]
    exported = bc.export(model, path)
    assert "raise the RMSEP by" in str(exported) and exported.loss_.rmsep_rise < 0.01
    assert bc.export(model, tmp_path / "again.nc").fingerprint_ == exported.fingerprint_
    decisions = [bc.decide(m, new, lower=18)["samples"]["decision"] for m in (model, path)]
    assert np.mean(decisions[0] == decisions[1]) > 0.9
    assert "RMSEP" in str(bc.validate(path, new, "protein"))
    assert "control" in str(bc.monitor(path, new, "protein"))
    for step in (bc.update, lambda m, X, _: bc.transfer(m, X, 1.01 * X)):
        with pytest.raises(ValueError, match="exported"):
            step(path, new, "protein")


@pytest.mark.parametrize("name", ["pcr", "replicates"])
def test_copied_coefficients_give_the_predictions(name, data, tmp_path):
    model, new = MODELS[name](data), data[110:]
    model = bc.correct(model, data[100:110], data.protein[100:110] + 1) if name == "pcr" else model
    bc.export(model, tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv")
    pretreated = new if name == "pcr" else USUAL[1].fit_transform(USUAL[0].fit_transform(new))
    found = pretreated.values @ table.coefficient[1:] + table.coefficient[0]
    np.testing.assert_allclose(found, model.predict(new), atol=1e-6)
    assert table.pretreatment[0] == ("none" if name == "pcr" else "SNV(), then " + repr(USUAL[1]))


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(data, tmp_path):
    model, foreign = gp(data), fitted(bc.PLSR(preprocess=[StandardScaler()]), data)
    model.save(tmp_path / "full.nc")
    before = (tmp_path / "full.nc").read_bytes()
    for source, name, message in (
        (model, "table.csv", "not linear"),
        (model, "out.pkl", "ending in .nc"),
        (model, "full.nc", "model file"),
        (foreign, "out.nc", "StandardScaler"),
        (foreign, "out.onnx", "StandardScaler"),
    ):
        with pytest.raises(ValueError, match=message):
            bc.export(source, tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_command_exports_and_predict_takes_the_file(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = gp(data)
    model.save("full.nc")
    data[110:115].to_pandas().to_csv("new.csv")
    for name in ("out.nc", "out.onnx"):
        assert main(["export", "full.nc", "-o", name]) == 0
    assert "made-up ones" in capsys.readouterr().out
    record = onnxruntime.InferenceSession("out.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(record["wavelengths"]) == data.wavelength.values.tolist()
    assert record["fingerprint"] == bc.load("out.nc").fingerprint_

    program = (
        "import sys; from bayescal.cli import main\n"
        "assert main('predict out.nc new.csv -o found.csv'.split()) == 0\n"
        "assert not {'sklearn', 'scipy.special', 'clevercsv', 'bayescal.gp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    found = pd.read_csv("found.csv").estimate
    np.testing.assert_allclose(found, model.predict(data[110:115]), atol=0.2 * model.rmsecv_)
