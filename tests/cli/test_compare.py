import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bayescal as bc
from bayescal.cli import main

TARGET = "<i>N $x_$"
SITE = "<script>alert(1)</script>"
LINEAR = ["--models", "plsr,pcr", "--studies", "none"]


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = bc.datasets.simulate(70, 30)
    frame = pd.DataFrame(data.spectra.values, columns=data.wavelength.values.round(1))
    frame.insert(0, TARGET, data.nitrogen.values)
    frame.insert(0, "site", [SITE, "north"] * 35)
    frame.insert(0, "year", np.repeat([2010, 2011, 2012, 2013, 2014], 14))
    frame.insert(0, "id", [f"S{i}" for i in range(70)])
    frame.to_csv("data.csv", index=False)
    return frame


def compare(*options, data="data.csv"):
    return main(["compare", data, "-t", TARGET, "-o", "page.html", "--results", "r.nc", *options])


def test_default_page_has_every_model_and_study_and_keeps_names_as_text(table, tmp_path, capsys):
    assert compare("--by", "site", "--n-splits", "1") == 0
    result, page = bc.load_result("r.nc"), Parsed(tmp_path / "page.html")
    assert result.metrics.model.values.tolist() == ["PLSR", "LS-SVM", "GPR", "AutoGPR"]
    assert {"repeated_splits", "learning_curve", "inference_study"} < set(result.children)
    verdict = result.attrs["verdict"].splitlines()[0]
    assert verdict in capsys.readouterr().out
    assert page.text.index(verdict) < page.text.index("Accuracy")
    assert TARGET in page.text
    assert SITE in page.text
    assert not page.tags & {"script", "i"}
    assert all(link.startswith("data:") for link in page.links)
    figures = [base64.b64decode(link.partition(",")[2]) for link in page.links if "svg" in link]
    words = [text for svg in figures for text in ElementTree.fromstring(svg).itertext()]
    assert f"Reference {TARGET}" in words


def test_own_split_and_validation_file_give_what_python_gives(table):
    table[table.year < 2013].to_csv("old.csv", index=False)
    table[table.year >= 2013].to_csv("new.csv", index=False)
    old, new = bc.read_spectra("old.csv"), bc.read_spectra("new.csv")
    model = bc.PLSR(preprocess=[bc.SNV()], random_state=0).fit(old.spectra, TARGET)
    expected = np.sqrt(np.mean((model.predict(new.spectra) - new[TARGET].values) ** 2))
    for data, *split in (
        ["data.csv", "--split", "year>=2013"],
        ["old.csv", "--validation", "new.csv"],
    ):
        assert compare(*split, *LINEAR, "--preprocess", "snv", data=data) == 0
        assert bc.load_result("r.nc").metrics.rmsep[0] == pytest.approx(expected)


def test_groups_are_held_out_whole(table):
    assert compare(*LINEAR, "--groups", "year", "--by", "year") == 0
    assert (bc.load_result("r.nc").breakdown.n == 14).all()


def test_cross_validation_scores_every_row_with_a_reference(table):
    table.loc[:4, TARGET] = np.nan
    table.to_csv("data.csv", index=False)
    assert compare(*LINEAR, "--split", "none", "--by", "site") == 0
    assert bc.load_result("r.nc").breakdown.n[:, 0].sum() == 65


def test_own_split_does_not_validate_on_scans_of_a_calibration_sample(table, tmp_path):
    table.insert(1, "bag", [f"B{(row + 1) // 2}" for row in range(70)])
    table.to_csv("data.csv", index=False)
    assert compare(*LINEAR, "--split", "year=2014", "--replicates", "bag") == 0
    assert bc.load_result("r.nc").pointwise.sample_id[0] == "S57"
    assert "Left out 1 validation row(s) whose bag" in Parsed(tmp_path / "page.html").text


def test_a_study_that_cannot_be_fitted_does_not_lose_the_comparison(table, tmp_path):
    table[TARGET] = np.where(np.arange(70) % 23, 0.0, table[TARGET])
    table.to_csv("data.csv", index=False)
    assert compare("--models", "plsr", "--preprocess", "none", "--n-splits", "20") == 0
    assert "No learning curve, since one of its fits failed" in Parsed(tmp_path / "page.html").text
    assert "metrics" in bc.load_result("r.nc").children


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--models", "svm"], "no 'svm'"),
        (["--split", "year"], "Name the validation rows"),
        (["--split", "year=1999"], "2010, 2011"),
        (["--split", "year>2000"], "none to calibrate on"),
        (["--split", "year=2014", "--n-calibration", "9"], "no use"),
        (["--n-splits", "0"], "1 or more"),
        (["--split", "year=2014", "--replicates", "site"], "independent test"),
        (["--by", "yaer"], "year"),
        (["-o", "data.csv"], "input"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_old_page(
    table, tmp_path, capsys, options, message
):
    (tmp_path / "page.html").write_text("earlier")
    assert compare(*LINEAR, *options) == 1
    assert re.search(f"error: .*{message}", capsys.readouterr().err)
    assert (tmp_path / "page.html").read_text() == "earlier"
