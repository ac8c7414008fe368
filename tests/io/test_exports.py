"""What instruments and spreadsheets save, where a careless reader would be silently wrong."""

import zipfile

import numpy as np
import pytest

import bayescal as bc


def in_columns(table):
    return [list(map(str, line)) for line in zip(table.axis, *table.values, strict=True)]


def check_one(table, data):
    np.testing.assert_array_equal(data.spectra, table.values[:1])
    np.testing.assert_array_equal(data.wavelength, table.axis)


@pytest.mark.parametrize("turn", [False, True])
@pytest.mark.parametrize(("group", "mark"), [(",", "."), (".", ","), (" ", ","), ("\xa0", ".")])
@pytest.mark.parametrize("style", ["{:,.0f}", "{:,.1f}", "{:,.0f} nm"])
def test_wavelengths_with_grouped_thousands(table, turn, group, mark, style):
    table.axis -= 120
    table.rows[0][2:] = [style.format(x) for x in table.axis]
    local = str.maketrans({",": group, ".": mark})
    rows = [[cell.translate(local) for cell in row] for row in table.rows]
    table.check(
        bc.read_spectra(table.save(zip(*rows, strict=True) if turn else rows, delimiter=";"))
    )


def test_half_nanometres_made_into_names(table):
    table.axis = 1100 + np.arange(24) / 2
    table.rows[0][2:] = [f"x{x:g}".replace(".", "_") for x in table.axis]
    table.check(bc.read_spectra(table.save()))


@pytest.mark.parametrize(
    ("column", "header"), [(2, ""), (2, "#REF!"), (2, "11OO"), (-1, "about 1146"), (9, "11140")]
)
def test_a_wrong_header_does_not_cost_a_channel(table, column, header):
    table.rows[0][column] = header
    with pytest.raises(
        ValueError, match=f"line 1, column {column % 26 + 1}: .* where a wavelength"
    ):
        bc.read_spectra(table.save())


def test_a_first_column_in_micrometres_is_not_the_axis_unit(table):
    rows = [[str(size), *row] for size, row in enumerate(table.rows, 50)]
    rows[0][0] = "Particle size (µm)"
    data = bc.read_spectra(table.save(rows))
    table.check(data)
    assert "units" not in data.wavelength.attrs


@pytest.mark.parametrize(
    ("title", "quantity"),
    [
        (["Absorbance"], "absorbance"),
        (["Y units:", "log(1/R)"], "absorbance"),
        (["Mode", "%T"], "transmittance"),
        (["Wheat by near infrared reflectance"], None),
    ],
)
def test_a_title_gives_the_quantity_only_if_it_says_nothing_else(table, title, quantity):
    data = bc.read_spectra(table.save([title, *table.rows]))
    table.check(data)
    assert data.spectra.attrs.get("quantity") == quantity


@pytest.mark.parametrize("names_first", [False, True])
def test_names_and_wavelengths_on_rows_of_their_own(table, names_first):
    two = [["", "", *table.rows[0][2:]], ["id", "protein", *[""] * 24]]
    table.check(bc.read_spectra(table.save(two[:: -1 if names_first else 1] + table.rows[1:])))


def test_numbered_rows_without_a_header_are_not_read_sideways(table):
    rows = [[1001 + number, *row[2:]] for number, row in enumerate(table.rows[1:])]
    with pytest.raises(ValueError, match="Found no spectra"):
        bc.read_spectra(table.save(rows))


def test_ids_that_count_from_one_are_kept(table):
    table.ids = [str(number) for number in range(1, 13)]
    rows = [[label, *row[1:]] for label, row in zip(["", *table.ids], table.rows, strict=True)]
    table.check(bc.read_spectra(table.save(rows)))
    both = bc.read_spectra([table.save(rows, "a.csv"), table.save(rows, "b.csv")])
    assert len(set(both.id.values)) == 24


@pytest.mark.parametrize("layout", ["rows", "columns", "reference last"])
@pytest.mark.parametrize("lost", [1, 3, 5])
def test_a_file_cut_within_its_last_number_is_refused(table, layout, lost):
    rows = [table.rows[0]]
    rows += [[row[0], *(f"{float(cell):.5f}" for cell in row[1:])] for row in table.rows[1:]]
    if layout == "reference last":
        rows = [[row[0], *row[2:], row[1]] for row in rows]
    path = table.save(zip(*rows, strict=True) if layout == "columns" else rows)
    whole = path.read_bytes().rstrip()
    path.write_bytes(whole)
    table.check(bc.read_spectra(path))
    path.write_bytes(whole[:-lost])
    with pytest.raises(ValueError, match=r"line (13|26): .* truncated"):
        bc.read_spectra(path)


def test_a_file_cut_after_an_id_is_refused(table):
    rows = [table.rows[0], *([f"S{row[0]}", *row[1:]] for row in table.rows[1:]), ["S01"]]
    with pytest.raises(ValueError, match="line 14 .* truncated"):
        bc.read_spectra(table.save(rows))


@pytest.mark.parametrize(
    "names",
    [
        ["Wvl", "Rad. (Ref.)", "Rad. (Target)", "Reflect. %"],
        ["Wave", "Dark", "Reference", "Reflectance"],
        ["nm", "Sample", "StdDev", "Reflectance"],
    ],
)
def test_what_a_spectrum_was_computed_from_is_not_a_sample(table, names):
    rows = [[x, 9000.5, 4000.5, y] for x, y, *_ in in_columns(table)]
    data = bc.read_spectra(table.save([names, *rows], delimiter="\t"))
    check_one(table, data)
    assert data.spectra.quantity == "reflectance"


def test_raw_signals_alone_need_a_choice(table):
    path = table.save([["nm", "Sample", "Dark"], *(line[:3] for line in in_columns(table))])
    with pytest.raises(ValueError, match="'Sample'.*'Dark'.*block="):
        bc.read_spectra(path)
    check_one(table, bc.read_spectra(path, block="sample"))


@pytest.mark.filterwarnings("ignore:Skipped")
def test_x_y_pairs_take_their_ids_from_the_row_above(table):
    rows = [[cell for label in table.ids for cell in (label, "")], ["Wavelength (nm)", "Abs"] * 12]
    rows += [[cell for y in ys for cell in (x, y)] for x, *ys in in_columns(table)]
    data = bc.read_spectra(table.save([*rows, [], ["Collection time: noon"], ["Cary 5000"]]))
    table.check(data, protein=False)
    assert data.spectra.quantity == "absorbance"


def test_a_row_of_units_does_not_make_all_spectra_replicates(table):
    units = ["nm", *["Absorbance"] * 12]
    table.check(
        bc.read_spectra(table.save([["", *table.ids], units, *in_columns(table)])), True, False
    )
    assert "id" not in bc.read_spectra(table.save([units, *in_columns(table)])).coords


def test_settings_listed_as_bare_numbers_above_a_spectrum(table):
    header = [
        ["PE IR SPECTRUM ASCII"],
        ["1"],
        ["1100.0"],
        ["#GR"],
        ["NM"],
        ["2.0"],
        ["24"],
        ["#DATA"],
    ]
    rows = header + [line[:2] for line in in_columns(table)]
    check_one(table, bc.read_spectra(table.save(rows, "a.asc", delimiter="\t")))


def test_the_separator_may_be_named(table):
    path = table.save(delimiter="|")
    table.check(bc.read_spectra(path, separator="bar"))
    with pytest.raises(ValueError, match="Found no spectra"):
        bc.read_spectra(path, separator="semicolon")


def test_a_zip_archive_is_named(table):
    with zipfile.ZipFile(table.folder / "scans.zip", "w") as archive:
        archive.write(table.save(), "a.csv")
    with pytest.raises(ValueError, match="zip archive.*Unpack"):
        bc.read_spectra(table.folder / "scans.zip")
