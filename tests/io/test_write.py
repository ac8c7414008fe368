import numpy as np
import pandas as pd
import pytest
import xarray as xr
from python_calamine import CalamineWorkbook

import bayescal as bc
from bayescal.io import write_table

IDS = ["b", "=1+1", "007", "b", "@x", "-5", 'é, "q"']


@pytest.fixture
def predictions():
    columns = {"estimate": np.arange(7) / 3, "out_of_domain": np.arange(7) == 2}
    return xr.Dataset(
        {name: ("sample_id", values) for name, values in columns.items()},
        {"sample_id": np.arange(7), "id": ("sample_id", np.array(IDS, dtype=object))},
    )


def test_csv_keeps_order_and_precision_and_disarms_formulas(predictions, tmp_path):
    bc.write_predictions(predictions, tmp_path / "p.csv")
    table = pd.read_csv(tmp_path / "p.csv", dtype={"id": str})
    assert list(table.id) == ["b", "'=1+1", "007", "b", "'@x", "-5", IDS[-1]]
    np.testing.assert_allclose(table.estimate, predictions.estimate, rtol=1e-14)


def test_excel_holds_ids_as_text(predictions, tmp_path):
    bc.write_predictions({"fat": predictions, "oil": predictions}, tmp_path / "p.xlsx")
    header, *rows = (
        CalamineWorkbook.from_path(tmp_path / "p.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert header == [
        "id",
        "fat_estimate",
        "fat_out_of_domain",
        "oil_estimate",
        "oil_out_of_domain",
    ]
    assert [row[0] for row in rows] == IDS
    assert rows[2][1:3] == [pytest.approx(2 / 3), True]


@pytest.mark.parametrize("name", ["p.csv", "p.xlsx"])
def test_a_failure_part_way_leaves_the_earlier_file(tmp_path, name):
    def blocks():
        yield pd.DataFrame({"a": [1]})
        raise ValueError("bad row")

    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match="bad row"):
        write_table(blocks(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
