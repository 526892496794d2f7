"""Reading of CSV files and workbooks, and rejection of ambiguous cells."""

import zipfile

import openpyxl
import pandas as pd
import pytest

import bvmbench as bb
from bvmbench.reporting.command_line import format_comparison_command

from .loading import load_columns, load_dataset


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text, encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return tmp_path / "data.csv"

    return write_text


@pytest.fixture
def write_workbook(tmp_path):
    def write_sheets(**sheets):
        """Each sheet is a list of rows, optionally followed by the address of a stray cell."""
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                if isinstance(row, str):
                    sheet[row] = 1
                else:
                    sheet.append(row)
        workbook.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write_sheets


ROWS = [["y", "x"], [0, 1.5], [1, 2]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("y;x\n0;1.200\n1;950\n", {"thousands": "."}, [1200, 950]),
        ("y;x\n0;1.200\n1;950\n", {"decimal": "."}, [1.2, 950]),
        ("y;x\n0;1.200\n1;9.5\n", {}, [1.2, 9.5]),
        ("y;x\n0;1,200\n1;950\n", {}, [1.2, 950]),
        ("y;x\n0;1\u00a0200,5\n1;950\n", {"thousands": " "}, [1200.5, 950]),
        ('y,x\n0,"1,200.5"\n1,950\n', {"thousands": ","}, [1200.5, 950]),
        ('y,x\n0,"1,25"\n1,−2\n', {}, [1.25, -2]),
        ('"y"\t"x"\n"1"\t0\t1.5\n"2"\t1\t2\n', {}, [1.5, 2]),
        ('"y" "x"\n"1" 0 1.5\n"2" 1 2\n', {"separator": " "}, [1.5, 2]),
        ("\ry,x\r0,1.5\r1,2\r", {}, [1.5, 2]),
        ('"Two\nlines"\ny,x\n0,1.5\n1,2\n', {}, [1.5, 2]),
        ("y,x\n0,0.00000000000000001234\n1,2\n", {}, [1.234e-17, 2]),
        ("x,y\nNA,NA\n0.00000000000000001234,0\n2,1\n", {"drop_missing": True}, [1.234e-17, 2]),
        ("y,x\n0,1\n0,-999\n0,-\n1,2\n", {"missing": [-999, "-"], "drop_missing": True}, [1, 2]),
    ],
)
def test_csv_gives_expected_numbers(write_csv, text, options, expected):
    columns = load_columns(write_csv(text), "y ~ x", **options)
    assert (columns["x"], columns["response"]) == (expected, [0, 1])


def test_read_options_are_applied_and_recorded(write_csv):
    options = {"encoding": "utf-16", "thousands": "."}
    path = write_csv("durée;n\n1.200;1\n800;2\n", "utf-16")
    comparison = bb.compare("exponential", path, column="durée", prior="jeffreys", **options)
    assert comparison.mle == [1 / 1000]
    assert options.items() <= comparison.settings.items()
    assert "--thousands . --encoding utf-16" in format_comparison_command(comparison.to_dict())


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize(
    "cell", ["1.200", "1\u00a0200", "1.200,5", "10%", "$1.20", "(5)", "5 kg", "2024-01-31", "1O"]
)
def test_formatted_number_is_rejected_with_its_row(write_csv, separator, cell):
    path = write_csv(f"y;x\n0;950\n1;{cell}\n".replace(";", separator))
    with pytest.raises(bb.InputError, match="in row 3 of x") as error:
        load_dataset(path, "y ~ x")
    assert repr(cell) in str(error.value)


@pytest.mark.parametrize("cell", ["1{}%", "$1.2{}", "1.20{},5", "01/02/202{}", "1{} Jan 2020"])
def test_column_of_formatted_numbers_needs_explicit_labels(cell):
    frame = {"y": [0, 1], "x": [cell.format(0), cell.format(1)]}
    with pytest.raises(bb.InputError, match="in row 0 of x"):
        load_dataset(frame, "y ~ x")
    assert load_columns(frame, "y ~ C(x)")[f"C(x)[T.{cell.format(1)}]"] == [0, 1]


def test_thousands_option_rejects_misplaced_mark(write_csv):
    with pytest.raises(bb.InputError, match=r"'1\.5' in row 3"):
        load_dataset(write_csv("y;x\n0;1.200\n1;1.5\n"), "y ~ x", thousands=".")


@pytest.mark.parametrize(
    "labels", [["01", "1", "02", "10"], ["1.1", "1.10"], ["2", "10"], ["25-29", "<25", ">35"]]
)
def test_labels_keep_their_text(write_csv, labels):
    path = write_csv("y,k\n" + "".join(f"{i % 2},{label}\n" for i, label in enumerate(labels)))
    assert load_dataset(path, "y ~ 0 + C(k)").model.parameters == tuple(
        f"C(k)[{label}]" for label in labels
    )


def test_labels_are_consistent_across_chunks(write_csv, monkeypatch):
    monkeypatch.setattr("bvmbench.parsing.table_reader._CHUNK_CELLS", 10)
    path = write_csv("y,k,g\n0,,01\n" + "0,1,01\n1,2,01\n" * 2 + "1,2,b\n" * 9 + "0,NA,01\n")
    parameters = load_dataset(path, "y ~ 0 + C(k):g", drop_missing=True).model.parameters
    assert parameters == ("C(k)[1]:g[01]", "C(k)[2]:g[01]", "C(k)[1]:g[b]", "C(k)[2]:g[b]")


def test_missing_option_keeps_na_label(write_csv):
    path = write_csv("y,region\n0,EU\n1,NA\n")
    with pytest.raises(bb.InputError, match=r"row 3.*missing=''"):
        load_dataset(path, "y ~ region")
    assert load_columns(path, "y ~ region", missing="")["region[T.NA]"] == [0, 1]


@pytest.mark.parametrize("variant", ["Arm a", "arm  a", "arm\u00a0a", "ａrm a", "arm a\u200b"])
def test_near_duplicate_labels_need_explicit_levels(variant):
    frame = {"y": [0, 1], "g": ["arm a", variant]}
    with pytest.raises(bb.InputError, match=r"'arm a' in row 0.*differ only|row 1.*differ only"):
        load_dataset(frame, "y ~ C(g)")
    assert load_dataset(frame, f"y ~ C(g, levels={frame['g']})").model.dim == 2


def test_canonically_equivalent_labels_are_one_level():
    frame = {"y": [0, 1, 1], "g": ["a", "caf\u00e9", "cafe\u0301"]}
    assert load_columns(frame, "y ~ g")["g[T.caf\u00e9]"] == [0, 1, 1]


BODY = "a,3,1\nb,5,2\nc,2,1.5\nd,7,3\ne,4,2.5\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (BODY + "Total,21,10\n", "'Total' in row 7"),
        ("All sites total,21,10\n" + BODY, "in row 2 of site"),
        (2 * (BODY + "Subtotal,21,10\n"), "'Subtotal' in rows 7, 13"),
        (BODY + "Mean,4.2,2\n", "'Mean' in row 7"),
        (BODY + ",21,10\n", "21 in row 7 of y is the total"),
    ],
)
def test_summary_row_is_rejected(write_csv, body, message):
    with pytest.raises(bb.InputError, match=message):
        load_dataset(write_csv("site,y,x\n" + body), "y ~ x", "poisson-regression")


@pytest.mark.parametrize(
    "body",
    [
        BODY + "average,9,1\n",
        BODY + "total,3,1\ntotal,6,2\n",
        "partial,2,1\npartial,2,2\ntotal,1,1\ntotal,3,2\n",
    ],
)
def test_ordinary_label_is_not_a_summary(write_csv, body):
    dataset = load_dataset(write_csv("site,y,x\n" + body), "y ~ x", "poisson-regression")
    assert dataset.n == body.count("\n")


def test_sheet_option_resolves_ambiguity(write_workbook):
    path = write_workbook(first=ROWS, second=[*ROWS, [1, 3]])
    with pytest.raises(bb.InputError, match="first, second all fit"):
        load_dataset(path, "y ~ x")
    assert load_columns(path, "y ~ x", sheet="second")["x"] == [1.5, 2, 3]


def test_thousands_option_changes_only_text_cells(write_workbook):
    path = write_workbook(data=[["y", "x"], [0, 1.234], [1, "1.200,5"]])
    with pytest.raises(bb.InputError, match=r"'1\.200,5' in row 3"):
        load_dataset(path, "y ~ x")
    assert load_columns(path, "y ~ x", thousands=".")["x"] == [1.234, 1200.5]


def test_far_cell_is_ignored_on_unused_sheet(write_workbook):
    path = write_workbook(data=ROWS, other=["XFD1048576"])
    assert load_columns(path, "y ~ x")["x"] == [1.5, 2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["XFD1048576"], "row 1048576 has more cells"),
        ([f"XFD{row}" for row in range(2000, 3000)], "mostly empty cells"),
        ([*ROWS[1:] * 500, "XFD5000"], "mostly empty cells by row 5000"),
    ],
)
def test_far_cell_is_rejected_on_used_sheet(write_workbook, cells, message):
    with pytest.raises(bb.InputError, match=message):
        load_dataset(write_workbook(data=[*ROWS, *cells]), "y ~ x")


def test_wide_csv_is_rejected(write_csv):
    with pytest.raises(bb.InputError, match="40,002 columns"):
        load_dataset(write_csv("y,x" + ",z" * 40_000 + "\n0,1\n"), "y ~ x")


def test_padded_csv_is_rejected(write_csv):
    with pytest.raises(bb.InputError, match="mostly empty cells"):
        load_dataset(write_csv("y,x" + "," * 500 + "\n" * 100_000 + "0,1\n"), "y ~ x")


@pytest.mark.parametrize(
    ("member", "content", "message"),
    [
        ("xl/worksheets/sheet2.xml", "<worksheet><sheetData><row", "cannot read"),
        ("xl/workbook.xml", "<", "cannot read"),
        ("xl/styles.xml", "<styleSheet><fonts>", "cannot read"),
        ("xl/worksheets/sheet2.xml", " " * 10_000_000, "workbook expands to"),
    ],
    ids=["sheet", "workbook", "styles", "compression ratio"],
)
def test_damaged_workbook_is_rejected(write_workbook, member, content, message):
    path = write_workbook(data=ROWS)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | {member: content}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    with pytest.raises(bb.InputError, match=message):
        load_dataset(path, "y ~ x")


def test_nullable_text_column_becomes_numbers():
    frame = {"y": [0, 0, 1], "x": pd.array(["1,5", pd.NA, "2"], "string")}
    assert load_columns(frame, "y ~ x", drop_missing=True)["x"] == [1.5, 2]


def test_date_column_is_rejected():
    with pytest.raises(bb.InputError, match=r"'2024-01-01.* in row 0 of x"):
        load_dataset({"y": [0, 1], "x": pd.date_range("2024", periods=2)}, "y ~ x")
