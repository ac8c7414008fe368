import numpy as np
import pandas as pd
import pytest

import bayescal as bc
from bayescal.cli import main


@pytest.fixture(scope="module")
def table():
    X = bc.datasets.simulate(200, 30).spectra
    frame = X.to_pandas().rename(columns="{:.2f}".format)
    frame.insert(0, "nitrogen", X.nitrogen.values)
    return frame.set_axis([f"s{row}" for row in range(200)]).rename_axis("id")


@pytest.fixture(autouse=True)
def folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table[:120].to_csv("old.csv")
    table[120:].to_csv("new.csv")
    old = bc.read_spectra("old.csv").spectra
    bc.PLSR(preprocess=[bc.SNV()], random_state=0).fit(old, "nitrogen").save("model.nc")
    return tmp_path


def run(line):
    assert main(line.split()) == 0


def new():
    return bc.read_spectra("new.csv").spectra


def test_validate_writes_a_page_or_the_tree(folder, capsys):
    run("validate model.nc new.csv -o report.html --max-rmsep 0.001")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "model.nc, new.csv" in page and "above the 0.001 that is required" in page
    assert "on 80 independent samples" in capsys.readouterr().out
    run("validate model.nc new.csv -o result.nc")
    assert str(bc.load_result("result.nc")) == str(bc.validate("model.nc", new(), "nitrogen"))


def test_decide_writes_a_row_for_each_sample(folder):
    run("decide model.nc new.csv --lower 3 --upper 4 -o decisions.csv --plot decisions.svg")
    written = pd.read_csv("decisions.csv")
    expected = bc.decide("model.nc", new(), lower=3, upper=4)["samples"]
    np.testing.assert_allclose(written.probability, expected["probability"], atol=5e-5)
    assert written.id.tolist() == new().id.values.tolist()
    assert set(written.decision) == {"accept", "reject", "undecided"}
    assert (folder / "decisions.svg").stat().st_size


def test_monitor_corrects_from_the_checks_since_the_step(table, capsys):
    rows = table[120:]
    rows.assign(nitrogen=rows.nitrogen + 0.8 * (np.arange(80) >= 50)).to_csv("checks.csv")
    run("monitor model.nc checks.csv -o chart.html --correct fixed.nc --no-slope")
    assert "Out of control" in capsys.readouterr().out
    shift = bc.load("fixed.nc").predict(new()) - bc.load("model.nc").predict(new())
    np.testing.assert_allclose(shift, 0.8, atol=0.06)
    rows.drop(columns="nitrogen").to_csv("spectra.csv")
    run("monitor model.nc spectra.csv")
    assert "only the spectra were charted" in capsys.readouterr().out


@pytest.mark.parametrize("ids", [True, False])
def test_transfer_takes_both_instruments_from_one_file(table, ids):
    first = table[120:140].drop(columns="nitrogen")
    drift = 0.05 * np.sin(np.arange(30) / 4)
    pd.concat([first.assign(unit=1), (first + drift).assign(unit=2)]).to_csv("both.csv", index=ids)
    wheres = "--first-where unit=1 --second-where unit=2"
    run(f"transfer model.nc both.csv both.csv {wheres} -o moved.nc --plot moved.svg")
    expected = bc.load("model.nc").predict(new())
    np.testing.assert_allclose(bc.load("moved.nc").predict(new() + drift), expected, rtol=1e-4)


def test_the_picks_go_to_the_laboratory_and_come_back(table):
    table[120:].drop(columns="nitrogen").to_csv("pool.csv")
    run("select model.nc pool.csv -k 6 -o picks.csv")
    picks = pd.read_csv("picks.csv").id.tolist()
    assert picks == bc.select("model.nc", new(), 6)["picks"]["sample_id"].values.tolist()
    table.nitrogen[picks].to_csv("lab.csv")
    run("update model.nc pool.csv --references lab.csv -o updated.nc")
    assert set(bc.load("updated.nc").samples_.ids[120:]) == set(picks)
    run("select pool.csv -k 6 --preprocess snv -o first.nc")
    assert bc.load_result("first.nc")["picks"].sizes["sample_id"] == 6


@pytest.mark.parametrize(
    "line",
    [
        "validate model.nc new.csv -o model.nc",
        "decide model.nc new.csv --lower 3 -o new.csv",
        "monitor model.nc new.csv --correct model.nc",
        "transfer model.nc new.csv new.csv -o ./model.nc",
        "select model.nc new.csv -k 3 -o new.csv",
        "update model.nc new.csv -o model.nc",
    ],
)
def test_no_command_overwrites_its_input(folder, capsys, line):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(line.split()) == 1
    assert "is an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_name_of_several_targets_lists_their_files(folder, capsys):
    (folder / "model.nc").rename("model.nitrogen.nc")
    assert main(["monitor", "model.nc", "new.csv"]) == 1
    assert "one file for each target: model.nitrogen.nc" in capsys.readouterr().err


def test_ids_that_do_not_pair_leave_no_file(folder, capsys):
    assert main(["transfer", "model.nc", "old.csv", "new.csv", "-o", "moved.nc"]) == 1
    assert "do not pair up" in capsys.readouterr().err and not (folder / "moved.nc").exists()
