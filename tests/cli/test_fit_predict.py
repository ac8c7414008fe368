import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from spectral.io import envi

import bayescal as bc
from bayescal.cli import COMMANDS, main
from bayescal.io import cubes, write_table
from bayescal.io import read as read_module
from bayescal.io.tables import in_rows as table_module

FIT = "fit data.csv -t nitrogen -o model.nc --model plsr"


def run(command):
    return main(command.split())


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = bc.datasets.simulate(240, 36)
    spectra = pd.DataFrame(data.spectra.values.round(6), columns=data.wavelength.values)
    nitrogen = data.nitrogen.values.round(3)
    columns = {"id": [f"{i:03}" for i in range(240)], "Year": np.arange(240) % 4 + 2020}
    columns |= {"nitrogen": nitrogen, "crude protein": (6.25 * nitrogen).round(2)}
    table = pd.concat([pd.DataFrame(columns), spectra], axis=1)
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def model(frame):
    assert run(FIT) == 0
    return bc.load("model.nc")


def test_the_commands_give_what_the_library_gives(frame, monkeypatch):
    monkeypatch.setattr(table_module, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(read_module, "_BLOCK_VALUES", 1)
    assert run(f"{FIT} --where year<2023 --groups year --preprocess snv,sg:5:2:1 --seed 3") == 0
    assert run("predict model.nc data.csv --where year=2023 --ci-prob 0.8 -o out.csv") == 0
    assert run("predict model.nc data.csv --where year=2023 --ci-prob 0.8 -o out.json") == 0

    data, steps = bc.read_spectra("data.csv"), [bc.SNV(), bc.SavitzkyGolay(5, 2, 1)]
    old, new = (data.spectra[rows] for rows in (data.Year < 2023, data.Year == 2023))
    fitted = bc.PLSR(preprocess=steps, random_state=3).fit(old, old.nitrogen, groups=old.Year)
    expected, table = fitted.predictive(new, 0.8), pd.read_csv("out.csv", dtype={"id": str})
    assert list(table.id) == list(new.id.values)
    for name in ("estimate", "sd", "lower", "upper"):
        np.testing.assert_allclose(pd.read_json("out.json")[name], expected[name], rtol=1e-9)
        assert (abs(table[name] - expected[name]) <= 0.005 * expected.sd.values).all()
        assert pd.read_csv("out.csv", dtype=str)[name].str.len().max() <= 7
    assert set(table.model) == {bc.load("model.nc").fingerprint_}
    assert set(table.bayescal_version) == {bc.__version__}
    left_out = bc.load("model.nc").origin_.left_out
    assert list(left_out["by --where year<2023"]) == list(new.id.values)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("", "AutoGPR"),
        ("--model gpr --inference evidence --kernel matern52 --reference-sd 0.03", "GPR"),
        ("--model gpr --inference map --kernel rbf:950:1300*rq+linear --noise student_t", "GPR"),
        ("--model pcr --n-components 9", "PCR"),
        ("--model lssvm --response log", "LSSVM"),
    ],
)
def test_every_model_fits(frame, options, name):
    assert run(f"fit data.csv -t Nitrogen -o m.nc --where year=2020 {options}") == 0
    model = bc.load("m.nc")
    assert type(model).__name__ == name
    assert model.rmsecv_ < 0.5 * frame.nitrogen.std()


def test_a_resaved_table_gives_identical_predictions(frame, model):
    frame.to_csv("german.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    write_table(frame, "book.xlsx")
    outputs = []
    for name in ("data.csv", "german.csv", "book.xlsx"):
        assert run(FIT.replace("data.csv", name)) == 0
        assert run(f"predict model.nc {name} -o out.csv") == 0
        outputs.append(pd.read_csv("out.csv", dtype=str))
    assert outputs[0].equals(outputs[1])
    assert outputs[0].equals(outputs[2])


def test_several_targets_share_one_table(frame, capsys):
    assert run("fit data.csv -t year,nitrogen -o m.nc --model plsr") == 0
    assert run("fit data.csv -t nitrogen,crude_protein -o m.nc --model plsr") == 0
    capsys.readouterr()
    assert run("inspect m.nc") == 0
    assert capsys.readouterr().out.count("PLSR calibration of") == 2
    assert run("predict m.nc data.csv --upper nitrogen=3 --no-rounding") == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    model, spectra = bc.load("m.nitrogen.nc"), bc.read_spectra("data.csv").spectra
    decided = bc.decide(model, spectra, upper=3)["samples"]
    np.testing.assert_allclose(table.nitrogen_probability, decided.probability, atol=1e-12)
    assert list(table.nitrogen_decision) == list(decided.decision.values)
    np.testing.assert_allclose(table["crude protein_estimate"], 6.25 * decided.estimate, atol=0.1)


def test_unlabeled_spectra_from_a_file_and_from_rows_agree(frame):
    frame.loc[20:, "nitrogen"] = np.nan
    frame.to_csv("data.csv", index=False)
    frame[:20].to_csv("few.csv", index=False)
    frame[20:].iloc[:, ::-1].to_csv("more.csv", index=False)
    assert run("fit data.csv -t nitrogen -o a.nc --model pcr --unlabeled-rows") == 0
    assert run("fit few.csv -t nitrogen -o b.nc --model pcr --unlabeled more.csv") == 0
    data = bc.read_spectra("data.csv").spectra
    expected = bc.PCR(random_state=0).fit(data[:20], data.nitrogen[:20], unlabeled=data[20:])
    for name in ("a.nc", "b.nc"):
        np.testing.assert_allclose(bc.load(name).predict(data), expected.predict(data))
        assert "unlabeled" in str(bc.load(name)).lower()


def test_a_flagged_spectrum_is_named_on_the_console(frame, model, capsys):
    frame.iloc[7, 20] += 1
    frame[:10].to_csv("today.csv", index=False)
    assert run("predict model.nc today.csv -o out.xlsx") == 0
    warning = capsys.readouterr().err
    assert "OUT OF DOMAIN" in warning
    assert "  007: spectral residual" in warning


def test_a_cube_gives_maps_with_its_mask(frame, model, monkeypatch):
    monkeypatch.setattr(cubes, "_SLAB_VALUES", 80)
    spectra = bc.read_spectra("data.csv").spectra[:20]
    pixels = spectra.values.reshape(4, 5, -1).copy()
    pixels[1], pixels[2, 3] = np.nan, np.nan
    coords = {"y": [10, 20, 30, 40], "wavelength": spectra.wavelength.values}
    xr.DataArray(pixels, coords, ("y", "x", "wavelength"), "image").to_netcdf("cube.nc")
    assert run("predict model.nc cube.nc --lower 3 -o maps.nc") == 0
    maps = xr.load_dataset("maps.nc")
    expected = np.where(np.isnan(pixels[..., 0]), np.nan, model.predict(spectra).reshape(4, 5))
    np.testing.assert_allclose(maps.estimate, expected)
    np.testing.assert_array_equal(maps.probability.isnull(), np.isnan(expected))
    assert list(maps.y) == coords["y"]
    assert maps.out_of_domain.dtype == bool
    assert (maps.decision.values[1] == "").all()


def test_a_cube_may_have_its_bands_first_and_in_micrometres(frame, model):
    spectra = bc.read_spectra("data.csv").spectra[:12]
    coords = {
        "wavelength": ("band", spectra.wavelength.values / 1000, {"units": "micrometers"}),
        "time": pd.date_range("2024-01-01", periods=2),
        "depth": (("y", "x"), np.ones((2, 3))),
    }
    bands = spectra.values.T.reshape(-1, 2, 2, 3)
    xr.DataArray(bands, coords, ("band", "time", "y", "x"), "image").to_netcdf("cube.nc")
    assert run("predict model.nc cube.nc -o maps.nc") == 0
    maps = xr.load_dataset("maps.nc")
    np.testing.assert_allclose(maps.estimate, model.predict(spectra).reshape(2, 2, 3))
    assert set(maps.coords) == {"time", "depth"}
    assert maps.indexes["time"].equals(coords["time"])


def test_an_envi_cube_gives_maps(frame, model):
    spectra = bc.read_spectra("data.csv").spectra[:6]
    header = {"wavelength": spectra.wavelength.values.tolist()}
    envi.save_image("cube.hdr", spectra.values.reshape(2, 3, -1), metadata=header)
    assert run("predict model.nc cube.hdr -o maps.nc") == 0
    maps = xr.load_dataset("maps.nc")
    np.testing.assert_allclose(maps.estimate, model.predict(spectra).reshape(2, 3))
    assert maps.attrs["model_fingerprint"] == model.fingerprint_


def test_a_table_of_predictions_as_netcdf(frame, model):
    frame.rename(columns={"crude protein": "protein g/kg"}).to_csv("data.csv", index=False)
    assert run("predict model.nc data.csv -o out.nc") == 0
    result = xr.load_dataset("out.nc")
    np.testing.assert_allclose(result.estimate, model.predict(bc.read_spectra("data.csv").spectra))
    assert list(result.id.values) == list(frame.id)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv -t nitrogn -o model.nc", "Did you mean 'nitrogen'?"),
        ("fit absent.csv -t nitrogen -o model.nc", "absent.csv was not found"),
        ("fit data.csv -t nitrogen -o ./data.csv", "is an input"),
        ("fit data.csv -t nitrogen,year -o data.csv", "is an input"),
        ("fit data.csv -t nitrogen -o out.csv", "not a model file"),
        ("fit data.csv -t nitrogen -o nowhere/m.nc", "no folder"),
        (f"{FIT} --kernel rbf", "does not take --kernel"),
        ("fit data.csv -t nitrogen -o m.nc --model gpr --kernel rbf+sine", "cannot use 'sine'"),
        (f"{FIT} --preprocess smooth", "no step 'smooth'"),
        (f"{FIT} --where year=1999", "2020, 2021, 2022, 2023"),
        ("fit data.csv -t nitrogen -o model.nc --unlabeled-rows", "--model plsr or pcr"),
        ("predict model.nc data.csv -o data.csv", "is an input"),
        ("predict model.nc *.csv -o out.csv", "is an input"),
        ("predict model.nc data.csv -o model.nc", "is an input"),
        ("predict data.csv model.nc -o out.csv", "not a bayescal model"),
        ("predict model.nc data.csv -o out.doc", ".csv, .tsv or .xlsx"),
        ("predict model.nc data.csv --where year=1999 -o out.csv", "No row has year=1999"),
        ("fit cut.csv -t nitrogen -o model.nc", "cut.csv, line 241"),
    ],
)
def test_bad_input_is_one_message_and_damages_nothing(model, tmp_path, capsys, command, message):
    (tmp_path / "out.csv").write_text("earlier")
    (tmp_path / "cut.csv").write_bytes((tmp_path / "data.csv").read_bytes()[:-50])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    capsys.readouterr()
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_model_refuses_another_quantity(frame, capsys):
    assert run(f"{FIT} --quantity absorbance") == 0
    assert run("predict model.nc data.csv --quantity reflectance") == 1
    assert "calibrated on absorbance" in capsys.readouterr().err


def test_inspect_says_what_was_understood(frame, model, capsys, tmp_path):
    frame = frame.astype({"nitrogen": object})
    frame.iloc[1] = frame.iloc[0]
    frame.loc[2:3, "nitrogen"], frame.iloc[5, 9] = ["n.d.", "<0.1"], np.nan
    frame.to_csv("data.csv", index=False)
    assert run("inspect data.csv --plot a.png --units nm") == 0
    assert run("inspect model.nc") == 0
    text = capsys.readouterr().out
    for fact in (
        "240 spectra",
        "36 channels from 950 to 1650 nm, step 20",
        "Repeated ids: 1 (000)",
        "Duplicate spectra: 1 (000#2)",
        "Missing values in the spectra: 1, in 1 (005)",
        "238 values, 1 missing, 1 limit: <0.1",
        "Year: 2020 (61)",
        model.samples_.digest(),
    ):
        assert fact in text
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_demo_reports_the_error_of_the_model_that_it_saves(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    test = bc.split(bc.read_spectra(tmp_path / "tecator.csv"), by="set", validation="T")[1]
    errors = bc.load(tmp_path / "fat.nc").predict(test.spectra) - test.fat.values
    rmsep = np.sqrt(np.mean(errors**2))
    assert rmsep < 0.7
    assert f"RMSEP: {rmsep:.2f}" in capsys.readouterr().out
    assert (tmp_path / "fat.png").is_file()


def imported_by(commands):
    script = f"""
import contextlib, sys
from bayescal.cli import main
for command in {commands!r}:
    with contextlib.suppress(SystemExit):
        assert main(command.split()) == 0
print(*sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_a_whole_process_predicts_and_reports_bad_input(model):
    command = [sys.executable, "-m", "bayescal", "predict", "model.nc"]
    done = subprocess.run(
        [*command, "data.csv", "--no-rounding"], capture_output=True, text=True, check=True
    )
    expected = model.predict(bc.read_spectra("data.csv").spectra)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(done.stdout)).estimate, expected)
    failed = subprocess.run([*command, "absent.csv"], capture_output=True, text=True)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)


def test_targets_fitted_side_by_side_are_those_fitted_alone(frame):
    fit = "fit data.csv --model lssvm --where year<2022"
    words = f"{fit} -t nitrogen,crude_protein --jobs 2 -o m.nc --report r.html".split()
    # A console in Western Europe can show all that is printed.
    done = subprocess.run(
        [sys.executable, "-m", "bayescal", *words], capture_output=True, check=True
    )
    assert (done.stdout.decode().encode("cp1252").count(b"calibration of"), done.stderr) == (2, b"")
    assert run(f"{fit} -t crude_protein -o alone.nc") == 0
    together, alone = bc.load("m.crude_protein.nc"), bc.load("alone.nc")
    assert together.rmsecv_ == pytest.approx(alone.rmsecv_)
    page = Path("r.html").read_text(encoding="utf-8")
    assert together.fingerprint_ in page
    assert all(f">{name}<" in page for name in frame.id[frame.Year < 2022])
    assert ", ".join(frame.id[frame.Year >= 2022]) in page


def test_redirected_predictions_keep_their_ids_in_any_locale(model):
    table = pd.read_csv("data.csv")[:2]
    table.assign(**{table.columns[0]: ["Köln", "小麦"]}).to_csv("named.csv", index=False)
    command = [sys.executable, "-m", "bayescal", "predict", "model.nc", "named.csv"]
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, check=True, env=narrow)
    assert list(pd.read_csv(io.BytesIO(done.stdout))["id"]) == ["Köln", "小麦"]


def test_help_and_predict_import_only_what_they_need(model):
    assert "numpy" not in imported_by(["--help", *(f"{name} --help" for name in COMMANDS)])
    heavy = {"pymc", "pytensor", "arviz", "matplotlib"}
    assert not heavy & imported_by(["predict model.nc data.csv --lower 3 -o out.csv"])
