"""Data sets in different file formats, loaded through `compare`."""

import pandas as pd
import pytest

import bvmbench as bb

FRAME = bb.cushings()
CSV_TEXT = FRAME.to_csv(index=False)
HEADER, *LINES = CSV_TEXT.splitlines()
RIGHT_SIDE = " ~ Tetrahydrocortisone + Pregnanetriol"
OPTIONS = {"metric": "tv", "approx": "laplace", "marginal": "joint", "prior": "normal(0,5)"}


def compare_probit(data, formula="Type == 'c'" + RIGHT_SIDE, **options):
    return bb.compare("probit", data, formula=formula, **OPTIONS, **options)


@pytest.fixture
def write_csv(tmp_path):
    def write_content(text):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "data.csv"

    return write_content


CSV_VARIANTS = {
    "byte-order mark": "\ufeff"
    + FRAME[["Type", "Tetrahydrocortisone", "Pregnanetriol"]].to_csv(index=False),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "CRLF": CSV_TEXT.replace("\n", "\r\n"),
    "blank rows": CSV_TEXT.replace("\n", "\n\n", 3) + ",,,\n",
    "title": "Patients, 1975\n\n" + CSV_TEXT,
    "spaces": CSV_TEXT.replace(",", " , "),
    "R's row names": FRAME.to_csv(quoting=2),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_matches_data_frame(write_csv, variant):
    assert (
        compare_probit(write_csv(CSV_VARIANTS[variant])).to_dict()["rows"]
        == compare_probit(FRAME).rows
    )


def test_workbook_matches_data_frame(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as workbook:
        pd.DataFrame({"notes": ["from 1975"]}).to_excel(workbook, sheet_name="about")
        FRAME.to_excel(workbook, sheet_name="data", startrow=2, index=False)
    assert compare_probit(tmp_path / "data.xlsx").rows == compare_probit(FRAME).rows


@pytest.mark.parametrize(
    ("column", "success"),
    [
        (FRAME.Type == "c", "y == True"),
        (1 * (FRAME.Type == "c"), "y == 1"),
        ((FRAME.Type == "c").map({True: "yes", False: "no"}), "y == 'yes'"),
        ((FRAME.Type == "c").map({True: "TRUE", False: "FALSE"}), "y == True"),
    ],
)
def test_binary_response_encodings_are_equivalent(column, success):
    comparison = compare_probit(FRAME.assign(y=column), "y" + RIGHT_SIDE)
    assert comparison.mode == compare_probit(FRAME).mode
    assert f"Success: {success}" in repr(comparison)


def test_labels_become_indicator_columns():
    frame = FRAME.rename(columns={"Pregnanetriol": "p.triol"}).assign(y=FRAME.index % 2)
    indicators = frame.assign(**{name: 1 * (frame.Type == name) for name in "bcu"})
    comparison = compare_probit(frame, "y ~ Type + p.triol")
    assert comparison.parameters == ["Intercept", "Type[T.b]", "Type[T.c]", "Type[T.u]", "p.triol"]
    assert comparison.mode == compare_probit(indicators, "y ~ b + c + u + p.triol").mode


def test_missing_values_are_rejected_or_dropped(write_csv):
    path = write_csv("\n".join([HEADER, "z1,,1,a", *LINES, "z2,1,NA,c"]))
    with pytest.raises(bb.InputError, match="missing values in rows 2, 30"):
        compare_probit(path)
    comparison = compare_probit(path, drop_missing=True)
    assert comparison.mode == compare_probit(FRAME).mode
    assert "2 rows with missing values dropped" in repr(comparison)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "table is empty"),
        ("x\n", "no rows"),
        ("x\nNA\n1\n2\n", "missing values in row 2"),
        ("x\nabout 1\n2\n3\n", "header may be 'x' in row 1, or 'about 1' in row 2"),
        ("x\n1\n#DIV/0!\n2\n", "'#DIV/0!' in row 3"),
        ('x\n"1,234"\n"2,500"\n', "thousands separator"),
        ("1,5\n2,5\n", "add a row of names"),
        ("a,b\n1,2\n", "name one of a, b"),
        ("durée\n1\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_ambiguous_file_is_rejected_with_reason(write_csv, text, message):
    with pytest.raises(bb.InputError, match=message):
        bb.compare("exponential", write_csv(text), prior="jeffreys")


@pytest.mark.parametrize(
    "text", ["1.5\n2\n", "Hours\n\nx\n1.5\n2\n", "x\n1,5\n2\n", "x\n1.5\n\n2\n"]
)
def test_single_column_is_selected_by_default(write_csv, text):
    assert bb.compare("exponential", write_csv(text), prior="jeffreys").mle == [2 / 3.5]


def test_labels_that_differ_by_a_final_period_are_refused():
    data = {"y": [0, 1, 1, 0], "region": ["Nord", "Nord.", "Sud", "Sud"]}
    with pytest.raises(bb.InputError, match="a final period"):
        bb.compare("logit", data, formula="y ~ region", prior="normal(0,5)")
