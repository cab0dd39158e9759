import csv
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import AmbiguousError, InputError, LimitError
from app.formats.numbers import parse_number
from app.formats.sources import Source
from app.formats.tables.csv_export import write_csv
from app.formats.tables.table import read_table

CLEAN = "patient_id,rectum_cc,note\n00123,79.2,Müller\n00124,1100,\n00125,60.25,ok\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = ["patient_id", "rectum_cc"]


def table_of(data, expected=()):
    return read_table(Source.from_bytes("cohort", data.encode() if isinstance(data, str) else data), expected)


def workbook(change=lambda sheet: None):
    book, written = openpyxl.Workbook(), io.BytesIO()
    for row in [
        ["patient_id", "rectum_cc", "note"],
        ["00123", 79.2, "Müller"],
        ["00124", 1100],
        ["00125", 60.25, "ok"],
    ]:
        book.active.append(row)
    change(book.active)
    book.save(written)
    return written.getvalue()


def _set(sheet, cell, value, number_format="General"):
    sheet[cell], sheet[cell].number_format = value, number_format


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "grouped thousands": SEMICOLONS.replace("1100", "1.100"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Prostate cohort, 2024\n\n" + SEMICOLONS,
    "padded title": "Prostate cohort;;\nExported;2024;\n;;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n,,\n\n"),
    "case, spaces and units": CLEAN.replace("patient_id,rectum_cc", " Patient ID , RECTUM [cm³]"),
    "row of units": CLEAN.replace("rectum_cc,note\n", "Rectum,note\n-,cc,\n"),
    "row of dashes": CLEAN.replace("note\n", "note\n-,-,-\n"),
    "unit in a cell": CLEAN.replace("79.2", "79.2 cc"),
    "repeated header": CLEAN.replace("00125", "patient_id,rectum_cc,note\n00125"),
    "IDs kept as formulas": CLEAN.replace("00123", '="00123"'),
    "fenced": f"```\n{CLEAN}```",
    "XLSX": workbook(),
    "XLSX with a title": workbook(lambda sheet: (sheet.insert_rows(1, 2), _set(sheet, "A1", "Cohort"))),
    "XLSX with padded IDs": workbook(lambda sheet: _set(sheet, "A2", 123, "00000")),
    "XLSX with a number as text": workbook(lambda sheet: _set(sheet, "B2", "79,2")),
    "XLSX with a sheet of notes": workbook(
        lambda sheet: sheet.parent.create_sheet("Notes", 0).append(["Hi"])
    ),
}


@pytest.mark.parametrize("expected", [EXPECTED, []])
@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it_gives_the_clean_files_values(form, expected):
    table = table_of(FORMS[form], expected)
    assert [row[table.column("patient_id")] for row in table.rows] == ["00123", "00124", "00125"]
    assert table.numbers(table.column("rectum_cc")) == [79.2, 1100, 60.25]
    assert (table.rows[0][table.column("note")], table.unit(1)) == ("Müller", "cc")


def test_rows_keep_their_numbers_and_those_left_out_are_listed():
    table = table_of("Title\n\na,b\n1,2\n\na,b\n3,4\n")
    assert (table.row_numbers, [number for number, _ in table.skipped]) == ([4, 7], [1, 6])


@pytest.mark.parametrize(
    ("text", "columns", "last"),
    [
        ("volume\n42.5\n30.1", ["volume"], [42.5, 30.1]),
        ("volume\n42,5\n30,1", ["volume"], [42.5, 30.1]),
        ("volume\n42\n\n30\n-28,25\n1.100,5", ["volume"], [42, 30, -28.25, 1100.5]),
        ("Doses\n42.5,30.1\n3.5,4", ["Column 1", "Column 2"], [30.1, 4]),
        ("1,5\t2,5\n3\t4", ["Column 1", "Column 2"], [2.5, 4]),
        ("A B\n100 102\n101 103", ["A", "B"], [102, 103]),
        ("a\tb\n1.002\t1.005\n0.998\t1.001", ["a", "b"], [1.005, 1.001]),
        ("| a | b |\n|---|---|\n| 1 | 95% |\n| 2 | |", ["a", "b"], [95, None]),
    ],
)
def test_pasted_text(text, columns, last):
    table = read_table(text)
    assert (table.columns, table.numbers(len(columns) - 1)) == (columns, last)


def test_a_cell_shown_as_a_percentage_is_that_percentage():
    table = table_of(workbook(lambda sheet: (_set(sheet, "B1", "V55 (%)"), _set(sheet, "B2", 0.95, "0%"))))
    assert table.numbers(1)[0] == 95


@pytest.mark.parametrize(
    ("data", "kind", "why"),
    [
        ("id;mu\nA;1.234\nB;987", AmbiguousError, "Row 2, column “mu”: “1.234” could be 1.234 or 1234"),
        ("id\tmu\nA\t1,234\nB\t987", AmbiguousError, "could be 1.234 or 1234"),
        ("id,mu\nA,nan\nB,987", InputError, "Row 2, column “mu”: “nan” is not a number"),
        ("id,dose (Gy)\nA,5000 cGy\nB,50", InputError, "“5000 cGy” is not a number"),
        (workbook(lambda sheet: _set(sheet, "B2", "#DIV/0!")), InputError, "“#DIV/0!” is not a number"),
    ],
    ids=range(5),
)
def test_a_doubtful_cell_names_its_row_column_and_cause(data, kind, why):
    first, second, *_ = table_of(data).numbers(1)
    assert (type(first), type(second)) == (kind, float)
    assert why in str(first)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        ("", "empty"),
        ("a,b\n1,5,2,5\n3,5,4,5", "Row 2 has more cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "never closed"),
        ("a,b\n1,2\n3," + "4" * 200_000, "Row 3 has a cell far too long"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "neither a CSV file nor a workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as XLSX"),
        (workbook()[:-100], "can't be read as an XLSX"),
        (workbook(lambda sheet: sheet.parent.copy_worksheet(sheet)), "could each be the table"),
        ("Old MU   New MU\n100.5   102\n101   103", "fewer cells than the header"),
    ],
    ids=range(9),
)
def test_a_table_that_cant_be_read_says_why(data, why):
    with pytest.raises(InputError, match=why):
        table_of(data)


def test_whole_numbers_under_one_heading_are_not_guessed_to_be_decimals():
    assert "could be 100.102 or 100102" in str(read_table("Monitor units\n100,102\n101,103").numbers(0)[0])


def test_a_far_cell_is_refused_before_the_sheet_is_allocated():
    with pytest.raises(LimitError, match="17,179,869,184 cells"):
        table_of(workbook(lambda sheet: _set(sheet, "XFD1048576", 1)))


def test_a_row_beyond_the_end_of_any_sheet_is_refused():
    damaged = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(lambda sheet: _set(sheet, "A77", 1)))) as whole,
        zipfile.ZipFile(damaged, "w") as archive,
    ):
        for name in whole.namelist():
            archive.writestr(name, whole.read(name).replace(b'<row r="77"', b'<row r="1e308"'))
    with pytest.raises(LimitError, match="rows, and the limit is 1,048,576"):
        table_of(damaged.getvalue())


def test_a_column_is_not_found_in_another_unit_or_among_twins():
    table = read_table("Dose (cGy),D2%,D2cc,x,X \n1,2,3,4,5")
    assert (table.column("dose"), table.column("d2 %"), table.column("D2cc")) == (0, 1, 2)
    with pytest.raises(InputError, match="no column “dose_gy”"):
        table.column("dose_gy")
    with pytest.raises(AmbiguousError, match="Columns 4 and 5"):
        table.column("x ")


@pytest.mark.parametrize(
    ("text", "value"),
    [(" 79,2 ", 79.2), ("0,506", 0.506), ("1.234", 1.234), ("1.234,5", 1234.5), ("1,234.5", 1234.5),
     ("1\xa0234,5", 1234.5), ("−3", -3), ("1e-3", 0.001), ("７９．２", 79.2), (",5", 0.5)],
)  # fmt: skip
def test_a_typed_number(text, value):
    assert parse_number(text) == value


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", "1_0", "1,234", "1,2,3", "4 5", "10³", "5 Gy"])
def test_what_is_not_one_number_is_refused(text):
    with pytest.raises(InputError):
        parse_number(text)


@given(st.just(0.0) | st.floats(1e-40, 1e40) | st.floats(-1e40, -1e-40))
def test_any_number_is_read_back(value):
    assert parse_number(repr(value)) == value


def test_no_exported_cell_starts_a_formula():
    data = write_csv(["=a"], [["=1+1", " @x", "-2+3", "\tx", "-2.5", -2.5, None, float("nan"), "é,"]])
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig")))) == [
        ["'=a"],
        ["'=1+1", "' @x", "'-2+3", "'\tx", "-2.5", "-2.5", "", "", "é,"],
    ]


def test_two_stray_quotation_marks_swallow_no_rows():
    with pytest.raises(InputError, match="Row 2 opens a quotation mark"):
        read_table('cc,note\n42,"big\n31,\n33,"small\n35,\n')


def test_three_decimals_after_a_comma_are_decimals_in_a_semicolon_file():
    assert read_table("cc;n\n42,512;61\n31,500;62\n28,125;55\n").numbers(0) == [42.512, 31.5, 28.125]


def test_a_number_that_would_overflow_is_none_and_a_vanishing_one_is_zero():
    huge, tiny, usual = read_table("Dose,Other\n1e308,1\n1e-320,2\n1e12,3\n").numbers(0)
    assert (type(huge), tiny, usual) == (InputError, 0, 1e12)
