import csv
import gzip

import numpy as np
import pandas as pd
import pytest

import bayescal as bc
from bayescal.core.censoring import parse_censored
from bayescal.io import iter_spectra, limits, reference, select_rows
from bayescal.io import read as read_module
from bayescal.io.tables import in_rows as table_module
from bayescal.io.tables import text as text_module

HEADERS = ["{:g}", "{:.1f}", "{:g} nm", "X{:g}", "band{:g}", "scan_visnir.{:g}_ref", "nm_{:g}"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def turned(rows):
    return [list(column) for column in zip(*rows, strict=True)]


@pytest.mark.filterwarnings("ignore:Skipped", "ignore:.*does not state its encoding")
@pytest.mark.parametrize("seed", range(150))
def test_any_ordinary_resaving_reads_the_same(make_table, seed, request):
    if seed % 2:
        request.getfixturevalue("short_stretches")
    rng = np.random.default_rng(seed)
    table = make_table(n_rows=pick(rng, [2, 7, 40]), n_channels=pick(rng, [12, 60]), seed=seed)
    table.ids = [pick(rng, ["{}", "é{}", "lot {}, b"]).format(label) for label in table.ids]
    rows = [list(row) for row in table.rows]
    for row, label in zip(rows[1:], table.ids, strict=True):
        row[0] = label
    style = pick(rng, HEADERS)
    rows[0] = [pick(rng, ["id", "Sample ID", ""]), pick(rng, ["protein", " Protein "])]
    rows[0] += [style.format(x) for x in table.axis]
    name, separator = pick(rng, ["a.csv", "a.txt", "a.xlsx"]), pick(rng, ",;\t|")
    if rng.random() < 0.4:
        rows = [row[:2] + row[:1:-1] for row in rows]
    if rng.random() < 0.3:
        rows = [[row[0], *row[2:], row[1]] for row in rows]
    if rng.random() < 0.4:
        point = slice(0 if style.startswith("{") else 1, None)
        rows[point] = [[row[0], *(c.replace(".", ",") for c in row[1:])] for row in rows[point]]
    if rng.random() < 0.3:
        rows = turned(rows)
    if rng.random() < 0.3:
        rows = [[f" {cell}  " for cell in row] for row in rows]
    if rng.random() < 0.3:
        rows = [[*row, ""] for row in rows]
    if rng.random() < 0.3:
        rows.insert(2, [])
    if rng.random() < 0.3:
        rows = [["Harvest 2024 report"], ["Operator", "Zoë"], [], *rows, [], ["End of export"]]
    path = table.save(
        rows,
        name,
        encoding=pick(rng, ["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
        delimiter=separator,
        quoting=pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=pick(rng, ["\n", "\r\n", "\r"]),
    )
    table.check(bc.read_spectra(path))


def test_gzip_and_space_aligned_text(table):
    text = "\n".join("".join(f"{cell:>12}" for cell in row) for row in table.rows)
    path = table.folder / "aligned.txt.gz"
    path.write_bytes(gzip.compress(text.encode()))
    table.check(bc.read_spectra(path))


def test_r_leaves_out_the_corner(table):
    table.check(bc.read_spectra(table.save([table.rows[0][1:], *table.rows[1:]], delimiter="\t")))


def test_an_unquoted_decimal_comma_does_not_shift_the_columns(table):
    rows = [table.rows[0], *([row[0], "12", "5", *row[2:]] for row in table.rows[1:])]
    with pytest.raises(ValueError, match="line 2 .* 27 cells where 26"):
        bc.read_spectra(table.save(rows))


@pytest.mark.filterwarnings("ignore:.*far from the wavelengths")
@pytest.mark.parametrize("names", [["C18", "pH 7"], ["C16", "C18", "C20"], ["2019"], ["18"]])
def test_reference_columns_with_digits_are_not_channels(table, names):
    rows = [[*row[:2], *["1.5"] * len(names), *row[2:]] for row in table.rows]
    rows[0][2 : 2 + len(names)] = names
    data = bc.read_spectra(table.save(rows))
    table.check(data)
    assert all((data[name] == 1.5).all() for name in names)


@pytest.mark.parametrize(
    ("header", "first", "units", "quantity"),
    [
        ("{:g} cm-1", 1100, "cm-1", None),
        ("{:g} cm⁻¹", 1100, "cm-1", None),
        ("Abs {:g} (nm)", 1100, "nm", "absorbance"),
        ("{:g}e-3 µm", 1100, "nm", None),
        ("{:g}", 1100, None, None),
    ],
)
def test_headers_give_the_unit_and_quantity(table, header, first, units, quantity):
    table.rows[0][2:] = [header.format(x) for x in table.axis]
    data = bc.read_spectra(table.save())
    assert data.wavelength[0] == first
    assert data.wavelength.attrs.get("units") == units
    assert data.spectra.attrs.get("quantity") == quantity


def test_numbered_channels_beside_numbered_samples(table):
    table.axis = np.arange(1.0, 25)
    table.ids = [str(1001 + i) for i in range(12)]
    rows = [["id", "protein", *(f"wl{i}" for i in range(1, 25))]]
    rows += [[label, *row[1:]] for label, row in zip(table.ids, table.rows[1:], strict=True)]
    table.check(bc.read_spectra(table.save(rows)))


def test_columns_sorted_as_text_come_back_in_order(table):
    table.axis -= 120
    table.rows[0][2:] = [f"{x:g}" for x in table.axis]
    data = bc.read_spectra(table.save(turned(sorted(turned(table.rows)))))
    table.check(data)
    assert data.wavelength.to_index().is_monotonic_increasing


def test_the_heading_wavelength_alone_does_not_turn_noisy_rows_sideways(table):
    noise = np.random.default_rng(0).normal(size=(30, 40)).round(4)
    rows = [["Wavelength", *range(1100, 1180, 2)], *([1001 + i, *r] for i, r in enumerate(noise))]
    with pytest.raises(ValueError, match="layout="):
        bc.read_spectra(table.save(rows))
    np.testing.assert_array_equal(bc.read_spectra(table.save(rows), layout="rows").spectra, noise)


def test_two_series_of_numbered_samples_in_columns_are_not_two_axes(table):
    table.ids = [f"{kind} {number}" for kind in ("wheat", "rye") for number in range(1, 7)]
    rows = [["nm", *table.ids], *zip(table.axis, *table.values, strict=True)]
    table.check(bc.read_spectra(table.save(rows)), protein=False)


def test_a_grid_that_reads_both_ways_needs_the_layout(table):
    noise = np.random.default_rng(0).random((12, 12)).round(4)
    rows = [["", *range(1100, 1112)], *([900 + i, *row] for i, row in enumerate(noise))]
    path = table.save(rows)
    with pytest.raises(ValueError, match="layout="):
        bc.read_spectra(path)
    np.testing.assert_array_equal(bc.read_spectra(path, layout="rows").spectra, noise)
    np.testing.assert_array_equal(bc.read_spectra(path, layout="columns").spectra, noise.T)


def test_two_families_of_channels_need_a_choice(table):
    rows = [[*row, *row[2:]] for row in table.rows]
    rows[0][2:] = [f"{band}_{x:g}" for band in ("dry", "wet") for x in table.axis]
    with pytest.raises(ValueError, match="'dry'.*'wet'.*block="):
        bc.read_spectra(table.save(rows))
    table.check(bc.read_spectra(table.save(rows), block="wet"))


@pytest.mark.parametrize("titles", [[], [["24"]], [["Lamp:", 3078, 3079], ["nm", "Absorbance"]]])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (" ", "."), (";", ","), ("\t", ",")])
def test_one_spectrum_as_x_y_lines(table, titles, separator, mark):
    pairs = zip(table.axis, table.values[0], strict=True)
    lines = [[str(number).replace(".", mark) for number in pair] for pair in pairs]
    data = bc.read_spectra(table.save(titles + lines, "leaf 7.txt", delimiter=separator))
    np.testing.assert_array_equal(data.spectra, table.values[:1])
    np.testing.assert_array_equal(data.wavelength, table.axis)
    assert data.id.item() == "leaf 7"


def test_raw_signals_beside_a_spectrum_are_not_samples(table):
    rows = [["Wavelength (nm)", "Absorbance (AU)", "Reference Signal", "Sample Signal"]]
    rows += [[x, y, 9000, 4000] for x, y in zip(table.axis, table.values[0], strict=True)]
    data = bc.read_spectra(table.save(rows))
    np.testing.assert_array_equal(data.spectra, table.values[:1])
    assert data.spectra.attrs["quantity"] == "absorbance"


def test_the_axis_may_be_the_last_column(table):
    rows = [row[::-1] for row in turned([row[:1] + row[2:] for row in table.rows])]
    rows[0][-1] = "Wavelength"
    table.check(bc.read_spectra(table.save(rows)).sortby("sample_id"), protein=False)


def test_a_sorted_laboratory_table_is_not_a_spectrum(table):
    rows = [["Sample", "protein"], *([1000 + i, 8 + i / 10] for i in range(40))]
    with pytest.raises(ValueError, match="Found no spectra.*references="):
        bc.read_spectra(table.save(rows))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("text", ["saturated", "<0.1", "#DIV/0!", "0.1.2"])
def test_text_inside_a_spectrum_is_named(table, name, text):
    table.rows[4][7] = text
    with pytest.raises(ValueError, match=r"(line|row) 5, column 8 \('004' at 1110\)"):
        bc.read_spectra(table.save(name=name))


@pytest.mark.parametrize("line", [0, 5, -1])
def test_text_in_x_y_lines_is_named_wherever_it_is(table, line):
    rows = turned([table.axis.tolist(), table.values[0].tolist()])
    rows[line][1] = "error"
    with pytest.raises(ValueError, match=f"line {line % 24 + 1}, .*'error'"):
        bc.read_spectra(table.save(rows))


@pytest.mark.parametrize(("row", "cells"), [(12, 1), (12, 2), (12, 25), (3, 10), (1, 20), (3, 27)])
def test_ragged_and_truncated_rows_are_named(table, row, cells):
    table.rows[row] = [*table.rows[row], "0.5"][:cells]
    with pytest.raises(ValueError, match=f"line {row + 1} .* {cells} cells where 26"):
        bc.read_spectra(table.save())


@pytest.mark.parametrize(
    ("column", "header", "message"),
    [(6, "11O8", "'11O8' stands where a wavelength"), (6, "1106", "1106 appears twice")],
)
def test_a_mistyped_wavelength_is_named(table, column, header, message):
    table.rows[0][column] = header
    with pytest.raises(ValueError, match=message):
        bc.read_spectra(table.save())


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "footer",
    [
        [["[7 more lines]"]],
        [["Total samples:", "12"]],
        [["Exported", "2024"], ["by hand"]],
        [["Mean", *["0.5"] * 25], ["SD", *["0.1"] * 25]],
    ],
)
def test_a_footer_or_summary_is_skipped_and_reported(table, name, footer):
    with pytest.warns(UserWarning, match="Skipped .*(line|row) 14"):
        table.check(bc.read_spectra(table.save(table.rows + footer, name)))


def test_samples_may_be_named_like_summaries(table):
    for row, label in ((3, "Max"), (11, "Total mixed ration"), (12, "SD")):
        table.rows[row][0] = table.ids[row - 1] = label
    table.check(bc.read_spectra(table.save()))


def test_a_repeated_header_is_not_a_spectrum(table):
    table.check(bc.read_spectra(table.save([*table.rows[:5], table.rows[0], *table.rows[5:]])))


def test_a_cell_may_hold_a_line_break(table):
    table.rows[3][0] = table.ids[2] = 'two\nlines, 5"'
    table.check(bc.read_spectra(table.save()))


def test_words_for_missing_and_limits_in_a_reference(table):
    for row, word in zip(table.rows[1:], ["n.d.", "NA", "-", ""], strict=False):
        row[1] = word
    table.protein[:4] = np.nan
    table.check(bc.read_spectra(table.save()))
    table.rows[6][1] = "<0.1"
    data = bc.read_spectra(table.save())
    assert data.protein.values[5] == "<0.1"
    table.rows[7][1] = "<LOD"
    with pytest.raises(ValueError, match="sample '007'.*'<LOD' is a limit without"):
        reference(bc.read_spectra(table.save()), "protein")


def test_a_mark_that_could_group_thousands_is_never_guessed(table):
    for row in table.rows[1:]:
        row[1] = "1,234"
    with pytest.raises(ValueError, match="decimal="):
        reference(bc.read_spectra(table.save()), "protein")
    assert bc.read_spectra(table.save(), decimal=".").protein[0] == 1234
    table.rows[2][1] = "1,234.5"
    assert list(bc.read_spectra(table.save()).protein[:2]) == [1234, 1234.5]

    commas = [[cell.replace(".", ",") for cell in row] for row in table.rows]
    for row in commas[1:]:
        row[1] = "1.234"
    with pytest.raises(ValueError, match="decimal="):
        reference(bc.read_spectra(table.save(commas, delimiter=";")), "protein")


def test_only_real_ids_can_mark_replicates(table):
    table.rows[0][0] = "name"
    for row in table.rows[1:]:
        row[0] = "wheat"
    assert "id" not in bc.read_spectra(table.save()).coords
    assert set(bc.read_spectra(table.save(), id_column="NAME").id.values) == {"wheat"}
    table.rows[0][0], table.rows[1][0], table.rows[2][0] = "id", "", ""
    assert list(bc.read_spectra(table.save()).id[:3].values) == ["row 2", "row 3", "wheat"]


@pytest.mark.filterwarnings("ignore:.*does not state its encoding")
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", "Проба Пшеница Рожь"),
        ("cp1251", "ПРОБА ЯЧ"),
        ("cp1251", "Ячмень"),
        ("cp1252", "créé sèche"),
        ("cp1252", "SÄ SÖ Zoë"),
        ("cp1252", "Größe Müller"),
        ("cp1252", "Umidità Qualità"),
        ("cp1250", "Białko Jęczmień Řepka"),
        ("cp1254", "Buğday Mısır"),
        ("cp1253", "Δείγμα"),
        ("cp936", "小麦 玉米"),
        ("cp949", "보리 현미"),
        ("cp950", "小麥 玉米"),
        ("cp932", "サンプル"),
    ],
)
def test_ids_survive_in_the_computers_own_code_page(table, encoding, names, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: encoding)
    for index, name in enumerate(names.split()):
        table.rows[index + 1][0] = table.ids[index] = f"{name} {index}"
    table.check(bc.read_spectra(table.save(encoding=encoding)))
    table.check(bc.read_spectra(table.save(encoding="utf-8")))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", "Проба Пшеница Рожь"),
        ("cp1251", "Ячмень Белок"),
        ("cp1253", "Δείγμα"),
        ("gbk", "小麦 玉米"),
        ("cp932", "サンプル"),
        ("cp949", "보리 현미"),
    ],
)
def test_another_script_is_recognised_on_a_western_computer(table, encoding, names):
    for index, name in enumerate(names.split()):
        table.rows[index + 1][0] = table.ids[index] = f"{name} {index}"
    with pytest.warns(UserWarning, match="does not state its encoding"):
        table.check(bc.read_spectra(table.save(encoding=encoding)))


@pytest.mark.parametrize(
    ("encoding", "name", "garbled"),
    [("cp1251", "П1", "Ï"), ("cp1250", "Białko", "Bia³ko"), ("cp1254", "Buğday", "Buðday")],
)
def test_another_code_page_is_reported_and_may_be_named(table, encoding, name, garbled):
    table.rows[1][0] = table.ids[0] = name
    with pytest.warns(UserWarning, match=f"read as cp1252. If '{garbled}' is garbled.*{encoding}"):
        bc.read_spectra(table.save(encoding=encoding))
    table.check(bc.read_spectra(table.save(encoding=encoding), encoding=encoding))


@pytest.mark.filterwarnings("error")
def test_letters_that_the_latin_code_pages_share_need_no_warning(table):
    table.rows[1][0] = table.ids[0] = "Größe 20 °C"
    table.check(bc.read_spectra(table.save(encoding="cp1252")))


@pytest.mark.parametrize("source", ["table.csv", "table.xlsx", "lab.csv", "lab.xlsx", "frame"])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_limits_reach_the_dataset(table, source, separator, mark):
    typed = ["<0.1", "< 0.1", ">50", "≤1.234", ">=2.5", "n.d.", "1.234", *["4.5"] * 5]
    lab = [
        ["id", "lead"],
        *(
            [i, y.replace(".", mark) if y != "n.d." else y]
            for i, y in zip(table.ids, typed, strict=True)
        ),
    ]
    if source.startswith("table"):
        rows = [[own[1], *row] for own, row in zip(lab, table.rows, strict=True)]
        data = bc.read_spectra(table.save(rows, source, delimiter=separator))
    else:
        frame = pd.DataFrame(lab[1:], columns=lab[0])
        references = frame if source == "frame" else table.save(lab, source, delimiter=separator)
        data = bc.read_spectra(table.save(name="scans.csv"), references=references)
    table.check(data)
    assert list(data.lead.values[:3]) == ["<0.1", "<0.1", ">50"]
    for column in (data.lead, reference(data, "lead")):
        numbers, sides = parse_censored(column.values)
        np.testing.assert_array_equal(numbers[:8], [0.1, 0.1, 50, 1.234, 2.5, np.nan, 1.234, 4.5])
        assert list(sides[:7]) == [-1, -1, 1, -1, 1, 0, 0]


def test_a_first_column_with_limits_is_not_the_ids(table):
    rows = [
        ["lead", *table.rows[0][2:]],
        *([f"<0.{i + 1}", *row[2:]] for i, row in enumerate(table.rows[1:8])),
    ]
    assert "id" not in bc.read_spectra(table.save(rows)).coords


def test_blocks_add_up_to_the_whole(make_table, monkeypatch, short_stretches):
    table = make_table(n_rows=450)
    table.rows[300][1], table.rows[300][5] = "n.d.", ""
    table.protein[299] = table.values[299, 3] = np.nan
    monkeypatch.setattr(table_module, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(read_module, "_BLOCK_VALUES", 1)
    table.check(bc.read_spectra(table.save()))
    blocks = list(iter_spectra(table.save([row[1:] for row in table.rows])))
    assert len(blocks) > 100
    np.testing.assert_array_equal(np.vstack([block.spectra for block in blocks]), table.values)
    assert list(np.hstack([block.sample_id for block in blocks])) == list(range(450))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), (",", ","), (" ", ".")])
def test_long_regular_tables_are_parsed_in_bulk(make_table, monkeypatch, quoting, separator, mark):
    table = make_table(n_rows=900)
    table.ids = [f'é "{label}"; 1,5 a.b' for label in table.ids]
    for row, label in zip(table.rows[1:], table.ids, strict=True):
        row[:] = [label, *(cell.replace(".", mark) for cell in row[1:])]
    slow, by_cell = table_module.RowReader._spectrum, []
    monkeypatch.setattr(
        table_module.RowReader, "_spectrum", lambda *a: by_cell.append(1) or slow(*a)
    )
    table.check(bc.read_spectra(table.save(delimiter=separator, quoting=quoting)))
    assert len(by_cell) < 420


def test_size_limits(table, monkeypatch):
    path = table.folder / "runaway.csv.gz"
    path.write_bytes(gzip.compress(b"0,0\n" * 6_000_000))
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", limits.MIB)
    with pytest.raises(ValueError, match="too large: it expands past"):
        bc.read_spectra(path)
    with pytest.raises(ValueError, match="too large: it expands past"):
        monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 1000)
        bc.read_spectra(table.save(name="a.xlsx"))
    with pytest.raises(ValueError, match="line longer than the limit"):
        monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 100)
        monkeypatch.setattr(text_module, "_FIRST_BYTES", 10)
        bc.read_spectra(table.save())
    with pytest.raises(ValueError, match="too large"):
        monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
        bc.read_spectra(table.save())


def test_a_truncated_archive_is_named(table):
    path = table.folder / "cut.csv.gz"
    path.write_bytes(gzip.compress(table.save().read_bytes())[:-30])
    with pytest.raises(ValueError, match="cut.csv.gz is truncated"):
        bc.read_spectra(path)


def test_chosen_rows_are_named_by_their_ids(table):
    rows = [[*table.rows[0], "device"], *([*row, n] for n in "12" for row in table.rows[1:])]
    chosen = select_rows(bc.read_spectra(table.save(rows)), ["device=2"])
    assert list(chosen.sample_id.values) == table.ids


def test_conditions_choose_rows():
    data = bc.datasets.load_tecator()
    frame = pd.DataFrame({name: data[name].values for name in ("set", "fat")})
    chosen = select_rows(data, ["SET=c,M", "fat >= 30"])
    assert list(chosen.fat) == list(frame.query("set != 'T' and fat >= 30").fat)
    assert select_rows(data, ["set!=T"]).sizes["sample_id"] == 172
    with pytest.raises(ValueError, match="No row has set=X.*C, M, T"):
        select_rows(data, ["set=X"])
    with pytest.raises(ValueError, match="Did you mean 'protein'"):
        reference(data, "protien")


def test_zeros_that_a_crash_left_in_a_file_are_named(table):
    path = table.save()
    content = path.read_bytes()
    path.write_bytes(content[:1200].ljust(len(content), b"\0"))
    with pytest.raises(ValueError, match="table.csv, line 7 .* truncated"):
        bc.read_spectra(path)
