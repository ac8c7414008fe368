import json
import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayescal as bc
from bayescal.cli import main
from bayescal.cli.model_options import parse_steps


@pytest.fixture(scope="module")
def table():
    X = bc.datasets.simulate(160, 30).spectra
    frame = X.to_pandas().rename(columns="{:.2f}".format)
    frame.insert(0, "nitrogen", X.nitrogen.values)
    return frame.set_axis([f"s{row}" for row in range(160)]).rename_axis("id")


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    table[:120].assign(protein=6.25 * table.nitrogen).to_csv(folder / "old.csv")
    words = f"fit {folder / 'old.csv'} -t nitrogen,protein --model plsr -o {folder / 'm.nc'}"
    assert main(words.split()) == 0
    return {path.name: path.read_bytes() for path in folder.glob("*.nc")}


@pytest.fixture
def new(table, saved, tmp_path, monkeypatch):
    """Rows that the model does not flag, in a folder with the models."""
    monkeypatch.chdir(tmp_path)
    for name, contents in saved.items():
        (tmp_path / name).write_bytes(contents)
    rows = table[120:]
    flagged = bc.load("m.nitrogen.nc").predictive(rows.iloc[:, 1:]).out_of_domain.values
    return rows[~flagged].copy()


def run(line):
    return main(line.split())


def written(name):
    if name.endswith(".nc"):
        return xr.load_dataset(name).to_dataframe().reset_index(drop=True)
    return pd.read_json(name) if name.endswith(".json") else pd.read_csv(name)


@pytest.mark.parametrize("output", ["out.csv", "out.json", "out.nc"])
def test_each_bad_row_or_file_gets_its_reason_and_the_rest_are_predicted(new, tmp_path, output):
    (folder := tmp_path / "today").mkdir()
    new.iloc[0, 5] = np.nan
    new[:4].to_csv(folder / "a1.csv")
    (folder / "a2.csv").write_text(new[4:7].to_csv()[:-90])
    (folder / "a3.csv").write_text("")
    new[7:9].iloc[:, :-3].to_csv(folder / "a4.csv")
    assert run(f"predict m.nitrogen.nc today --lower 0 -o {output}") == 3
    found = written(output)
    assert list(found.id) == [*new.index[:7], "a3.csv", "a4.csv"]
    bad = np.isin(range(9), [0, 6, 7, 8])
    assert list(found.status) == list(np.where(bad, "failed", "predicted"))
    assert list(found.decision) == list(np.where(bad, "undecided", "accept"))
    assert found.out_of_domain[bad].all() and found.estimate[bad].isna().all()
    for row, cause in ((0, "missing"), (6, "line 4"), (7, "empty"), (8, "channels")):
        assert cause in found.reason[row]
    expected = bc.load("m.nitrogen.nc").predict(new.iloc[1:6, 1:])
    np.testing.assert_allclose(found.estimate[~bad], expected, atol=1e-3)


def test_a_file_cut_short_fails_whatever_its_name_but_other_tables_are_skipped(new, tmp_path):
    (folder := tmp_path / "today").mkdir()
    new[:2].to_csv(folder / "barley.csv")
    (folder / "oats.csv").write_bytes(bytes(4096))
    (folder / "rye.csv").write_text("id,nitro")
    (folder / "operators.csv").write_text("name,shift\nA,early\nB,late\n")
    assert run("predict m.nitrogen.nc today -o out.csv") == 3
    assert list(written("out.csv").query("status == 'failed'").id) == ["oats.csv", "rye.csv"]


def test_failures_keep_their_place_when_a_long_file_is_read_in_blocks(new, monkeypatch):
    monkeypatch.setattr("bayescal.io.read._BLOCK_VALUES", 1)
    new.iloc[[0, 3], 5] = np.inf
    for row in range(5):
        new[row : row + 1].to_csv(f"scan{row}.csv")
    assert run("predict m.nc scan*.csv -o out.csv") == 3
    found = written("out.csv")
    assert list(found.id) == list(new.index[:5])
    assert list(found.protein_estimate.isna()) == [True, False, False, True, False]
    assert run("predict m.nc scan0.csv -o out.csv") == 3
    assert list(written("out.csv").nitrogen_status) == ["failed"]


def test_a_spectrum_that_a_step_refuses_fails_alone(table, new):
    (10 ** -table[:120].iloc[:, 1:]).assign(nitrogen=table.nitrogen).to_csv("old.csv")
    assert run("fit old.csv -t nitrogen --model plsr --preprocess absorbance -o r.nc") == 0
    reflectance = 10 ** -new.iloc[:9, 1:]
    reflectance.iloc[4] *= -1
    reflectance.to_csv("new.csv")
    assert run("predict r.nc new.csv -o out.csv --strict") in (3, 4)
    found = written("out.csv")
    assert list(found.out_of_domain) == [row == 4 for row in range(9)]


@pytest.mark.parametrize("command", ["predict --per-sample", "decide"])
def test_a_sample_gets_one_row_whatever_became_of_its_scans(new, command, capsys):
    ranked = new.sort_values("nitrogen").iloc[:, 1:]
    scans = ranked.iloc[[5, 6, 5, 6, 7, 7, 0, -1]].set_axis(list("ababccdd")).rename_axis("id")
    scans.iloc[[1, 4, 5], 3] = np.nan
    scans.to_csv("scans.csv")
    assert run(f"{command} m.nitrogen.nc scans.csv --lower -9 -o out.csv") == 3
    found = written("out.csv").set_index("id").sort_index()
    assert found.n_scans.to_dict() == {"a": 2, "b": 1, "c": 0, "d": 2}
    assert list(found.decision) == ["accept", "accept", "undecided", "undecided"]
    assert "Scan b was left out" in found.reason["b"] and found.scans_disagree["d"]
    assert "DISAGREE" in "".join(capsys.readouterr())


def test_covariates_and_limits_come_from_the_file_and_a_bad_cell_fails_alone(table, new):
    old = table[:40].assign(line=np.arange(40) % 2 + 1, warmth=np.linspace(15, 25, 40))
    reported = [f"{y:.3f}" if y > 2.5 else "<2.5" for y in old.nitrogen + 0.5 * old.line - 0.5]
    old.assign(nitrogen=reported).to_csv("old.csv")
    fit = "fit old.csv -t nitrogen --covariates Warmth,line:category --noise student_t -o c.nc"
    assert run(fit) == 0
    model = bc.load("c.nc")
    assert model.noise == "student_t" and np.sum(model.samples_.censoring) == -reported.count(
        "<2.5"
    )
    rows = new.iloc[[0, 0, 1, 1, 2], 1:].set_axis(list("abccd")).rename_axis("id")
    rows.assign(line=[1, 2, 1, 2, 1], warmth=[20, 20, 20, 20, None]).to_csv("new.csv")
    assert run("predict c.nc new.csv --per-sample -o out.csv") == 3
    found = written("out.csv").set_index("id")
    assert found.estimate["b"] - found.estimate["a"] == pytest.approx(0.5, abs=0.2)
    assert "differ in line" in found.reason["c"] and "'warmth' is empty" in found.reason["d"]


def test_each_scan_carries_the_decision_of_its_sample(new):
    scans = new.iloc[[0, 0, 0, 1], 1:].copy()
    scans.iloc[:2, 9] += 0.5
    scans.to_csv("scans.csv")
    assert run("predict m.nitrogen.nc scans.csv --lower -999 -o out.csv") == 0
    found = written("out.csv")
    assert list(found.out_of_domain) == [True, True, False, False]
    assert list(found.decision) == ["undecided"] * 3 + ["accept"]


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("validate m.nitrogen.nc new.csv --alpha 1e-6", "passed"),
        ("monitor m.nitrogen.nc new.csv", "in_control"),
    ],
)
def test_strict_and_json_tell_a_program_the_verdict(new, capsys, command, key):
    for shift, status in ((0, 0), (3, 4)):
        new.assign(nitrogen=new.nitrogen + shift).to_csv("new.csv")
        capsys.readouterr()
        assert run(f"{command} --strict --json -o out.json") == status
        result = json.loads(capsys.readouterr().out)
        assert result[key] is (status == 0)
        assert result["model_fingerprint"] == bc.load("m.nitrogen.nc").fingerprint_
    assert run(command) == 0


def test_validate_takes_every_target_and_breaks_the_figures_down(new, tmp_path):
    sites = np.resize(["<b>", "south"], len(new))
    new.assign(protein=6.25 * new.nitrogen + 9, Site=sites).to_csv("new.csv")
    assert run("validate m.nc new.csv --by site --max-rmsep protein=0.01 -o page.html") == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for target in ("nitrogen", "protein"):
        assert bc.load(f"m.{target}.nc").fingerprint_ in page and f"By Site ({target})" in page
    assert page.count("Sign-off") == 1 and "<b>" not in page and "0.01 that is required" in page
    assert all(page.count(f">{name}<") == 2 for name in new.index)
    assert run("validate m.nc new.csv -t protein -o one.nc") == 0
    assert bc.load_result("one.nc")["figures"]["bias"][0] == pytest.approx(-9, abs=0.3)


@pytest.mark.parametrize("command", ["predict", "decide"])
def test_a_batch_that_has_moved_is_an_alarm(new, command, capsys):
    spectra = new.iloc[:, 1:]
    for name, rows in (("same.csv", spectra), ("moved.csv", spectra**1.2)):
        rows.to_csv(name)
        status = run(f"{command} m.nitrogen.nc {name} --lower -99 --strict -o out.csv")
        warned = "BATCH UNLIKE" in "".join(capsys.readouterr())
        assert (status, warned) == ((4, True) if name == "moved.csv" else (0, False))


@pytest.mark.parametrize("output", ["out.json", "out.nc"])
def test_a_program_is_told_whether_the_batch_has_moved(new, output):
    for spectra, moved in ((new, False), (new**1.2, True)):
        spectra.to_csv("new.csv")
        assert run(f"predict m.nitrogen.nc new.csv -o {output}") == 0
        assert list(written(output).batch_moved) == [moved] * len(new)


@pytest.mark.parametrize("value", [np.nan, 3.4e38])
def test_validate_leaves_out_a_bad_spectrum_and_puts_it_on_record(new, value, capsys):
    new[1:].to_csv("sound.csv")
    new.iloc[0, 5] = value
    new.to_csv("new.csv")
    results = []
    for name, status in (("sound.csv", 0), ("new.csv", 3)):
        assert run(f"validate m.nitrogen.nc {name} --json") == status
        results.append(json.loads(capsys.readouterr().out))
    assert results[1]["figures"] == results[0]["figures"]
    assert new.index[0] in results[1]["notes"][0] and "missing" in results[1]["notes"][0]


def test_validate_uses_the_offsets_of_groups_that_the_model_knows(table, new, capsys):
    year = np.arange(len(table)) % 4
    table = table.assign(nitrogen=table.nitrogen + 2.0 * year, year=[f"y{n}" for n in year])
    model = bc.GPR(inference="map").fit(
        table.iloc[:80, 1:-1], table.nitrogen[:80], groups=table.year[:80]
    )
    model.save("years.nc")
    table[120:].to_csv("new.csv")
    run("validate years.nc new.csv -t nitrogen --groups year --json")
    found = json.loads(capsys.readouterr().out)["figures"][0]["rmsep"]
    X, y = table.iloc[120:, 1:], table.nitrogen[120:]
    assert found == pytest.approx(np.sqrt(np.mean((model.predict(X, groups="year") - y) ** 2)))
    assert found == pytest.approx(bc.validate(model, X, y, groups="year")["figures"].rmsep[0])
    assert found < 0.3 * bc.validate(model, X.drop(columns="year"), y)["figures"].rmsep[0]


def test_monitor_charts_the_sound_spectra_and_names_the_rest(new, capsys):
    new.nitrogen.to_csv("lab.csv")
    new.iloc[2, 7] = np.nan
    new.iloc[:, 1:].to_csv("new.csv")
    assert run("monitor m.nitrogen.nc new.csv --references lab.csv --json") == 3
    result = json.loads(capsys.readouterr().out)
    assert len(result["checks"]) == len(new) - 1 and new.index[2] in result["notes"][0]


def test_monitor_asks_which_comes_first_in_an_ambiguous_date(new, capsys):
    new[:3].assign(date=["01/03/2024", "02/02/2024", "03/01/2024"]).to_csv("new.csv")
    assert run("monitor m.nitrogen.nc new.csv --time date") == 1
    assert "--day-first" in capsys.readouterr().err
    assert run("monitor m.nitrogen.nc new.csv --time date --day-first --json") == 0
    days = [row["time"][:10] for row in json.loads(capsys.readouterr().out)["drift"]]
    assert days == ["2024-01-03", "2024-02-02", "2024-03-01"]


def test_only_the_models_of_the_last_fit_are_loaded(new, tmp_path, capsys):
    new.to_csv("new.csv")
    for stale in ("m.moisture.nc", "m.old.nc"):
        (tmp_path / stale).write_bytes((tmp_path / "m.protein.nc").read_bytes())
    for _ in ("with the list", "without it, as version 0.1 left them"):
        assert run("predict m.nc new.csv -o out.csv") == 0
        estimates = written("out.csv").filter(like="estimate")
        assert list(estimates) == ["nitrogen_estimate", "protein_estimate"]
        (tmp_path / "m.nc").unlink(missing_ok=True)
    os.utime("m.protein.nc", (0, 0))
    assert run("predict m.nc new.csv") == 1
    assert "not saved together" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "fit new.csv -t nitrogen,id --model plsr -o m.protein.nc",
        "predict m.nitrogen.nc new.csv -o m.protein.nc",
        "predict m.nitrogen.nc new.csv -o lab.csv",
        "decide m.nitrogen.nc new.csv --lower 1 -o archive.csv",
        "validate m.nitrogen.nc new.csv -o m.protein.nc",
        "monitor m.nitrogen.nc new.csv --correct archive.csv",
        "compare new.csv -t nitrogen -o lab.csv",
        "select new.csv -k 2 -o archive.csv",
        "update m.nitrogen.nc new.csv -o archive.csv",
    ],
)
def test_no_command_replaces_another_kind_of_file(new, tmp_path, capsys, line):
    new = new.set_axis(range(len(new))).rename_axis("id")
    for name, rows in (("new.csv", new), ("archive.csv", new), ("lab.csv", new.nitrogen)):
        rows.to_csv(name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(line) == 1
    assert "will not be replaced" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("range:1:3,range:7:8", [1, 2, 3, 7, 8]),
        ("range:8:7:0:1:4:4", [0, 1, 4, 7, 8]),
        ("range:1:5,range:4:8", [4, 5]),
    ],
)
def test_ranges_that_lie_apart_are_all_kept(text, kept):
    X = pd.DataFrame([np.arange(10.0)], columns=np.arange(10.0))
    for step in parse_steps(text):
        values = np.asarray(step.fit_transform(X))
        X = pd.DataFrame(values, columns=values[0])
    assert list(X.columns) == kept
