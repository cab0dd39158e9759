"""The command, on tables as people save them."""

import csv

import openpyxl
import pytest

from tests.support.commands import foredose

CLEAN = "Patient,Beam,Old,New\n007,1,98.5,100\n007,2,195,200\n7,1,49.5,50\n8,1,97,100\n9,1,96.5,100\n"
MEAN_PCT = (2 + 1 + 3 + 3.5) / 4


@pytest.fixture
def compare(tmp_path):
    def run(content, *words):
        path = tmp_path / "values.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return foredose("compare", path, *(words or ("--a", "Old", "--b", "New")), "--json")

    return run


def codes(line):
    return {warning["code"] for warning in line["warnings"]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Commissioning\n\n" + CLEAN.replace("Old,New", " OLD (MU), new [MU]"),
        CLEAN + "Mean,,107.3,110\n",
        CLEAN + CLEAN.partition("\n")[0],
        CLEAN + "Mean,,107.3,110\nSD,,53.3,54.8\n",
        CLEAN.replace("\n8,", "\nSD,"),
    ],
)
def test_forms_of_one_table(compare, content):
    (line,) = compare(content).lines
    assert (line["group"], line["patients"], line["pairs"]) == ({}, 4, 5)
    assert line["difference_pct"]["value"] == pytest.approx(MEAN_PCT)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for number, row in enumerate(csv.reader(CLEAN.splitlines())):
        book.active.append([row[0], *map(float, row[1:])] if number else row)
    book.save(tmp_path / "values.xlsx")
    (line,) = foredose("compare", tmp_path / "values.xlsx", "--json").lines
    assert line["difference_pct"]["value"] == pytest.approx(MEAN_PCT)


def test_values_without_a_header_are_all_used(compare):
    (line,) = compare("99\t100\n98\t100\n94\t100\n", "--seed", "2").lines
    assert (line["patients"], line["difference_pct"]["value"]) == (3, 3)
    assert "no_patients" in codes(line)


def test_subtotals_are_left_out_and_listed(shared_data):
    ran = foredose("compare", shared_data / "untidy/subtotals.csv", "--json")
    (line,) = ran.lines
    assert (line["patients"], line["pairs"], round(line["difference_pct"]["value"], 2)) == (6, 18, 2.37)
    assert ran.err.count("It is a summary of other rows") == 8


def beams(header="Patient", total=""):
    """Three patients with two beams each, whose mean differences are 1%, 2% and 3%."""
    rows = (
        f"0{n},{100 - n},100\n0{n},{200 - 2 * n},200\n" + total.format(n=n, a=300 - 3 * n) for n in (1, 2, 3)
    )
    return f"{header},Old,New\n{''.join(rows)}"


@pytest.mark.parametrize(
    "content",
    [
        *map(beams, ("Patients", "Name", "Hospital number", "Pt. No")),
        beams(total="0{n} Total,{a},300\n") + "Grand Total,882,900\nSt. Dev.,54,55\nN,6,6\n",
        beams(total=",{a},300\n") + ",882,900\n",
        "Patient,Old,New\n"
        + "".join(f"0{n},{100 - n},100\n,{200 - 2 * n},200\n,{300 - 3 * n},300\n" for n in (1, 2, 3)),
        "ID,Name,Old,New\n" + "".join(f"{n},{row}\n" for n, row in enumerate(beams().splitlines()[1:], 1)),
    ],
)
def test_patients_are_found_and_totals_are_not_counted(compare, content):
    (line,) = compare(content).lines
    assert (line["patients"], line["pairs"], line["difference_pct"]["value"]) == (3, 6, pytest.approx(2))


def test_a_sum_is_left_out_in_any_language_unless_it_is_a_group_of_its_own(compare):
    rows = "Patient,Metric,Beam,New,Old\n1,MU,1,100,98\n1,MU,2,200,196\n"
    (line,) = compare(rows + "Итого,,,300,294\n", "--by", "Metric").lines
    assert (line["patients"], line["difference_pct"]["value"]) == (1, pytest.approx(2))
    lines = compare(rows + "1,Total MU,,300,294\n", "--by", "Metric").lines
    assert [line["pairs"] for line in lines] == [2, 1]


def test_a_plan_named_sum_is_no_summary(compare):
    (line,) = compare(
        "Plan,Patient,Old,New\nPlan Sum,1,1,2\nPlan Sum,2,3,5\nBoost,3,7,8\nMean,,3.7,5\n"
    ).lines
    assert line["patients"] == 3


def test_a_structure_named_total_is_no_summary(compare):
    content = "Structure,Old,New\nLung total,1,2\nLung total,3,5\nLung total,7,8\n"
    assert compare(content, "--by", "Structure").lines[0]["pairs"] == 3


@pytest.mark.parametrize(
    "content",
    [
        beams("Akte"),
        "ID,Name,Old,New\n4101,Smith,99,100\n4177,Smith,98,100\n4203,Jones,97,100\n",
        "Beam,Old,New\n1,99,100\n2,98,100\n1,97,100\n2,96,100\n",
        "Patient,Name,Old,New\n1,AP,99,100\n1,PA,98,100\n2,AP,97,100\n2,PA,96,100\n",
    ],
)
def test_an_unsure_patient_column_is_asked_about(compare, content):
    ran = compare(content)
    assert (ran.code, ran.out) == (1, "")
    assert "Choose the patient's column" in ran.err
    assert compare(content, "--a", "Old", "--b", "New", "--patient", content.partition(",")[0]).code == 0


def test_the_patient_column_can_be_declined(compare):
    assert compare(CLEAN, "--patient", "(none)").lines[0]["patients"] == 5


def test_units_are_converted_or_refused(compare):
    (line,) = compare("Old (cGy),New (Gy)\n4900,50\n5880,60\n6860,70\n").lines
    assert (line["difference"]["value"], line["unit"]) == (pytest.approx(1.2), "Gy")
    assert "A is in cc and B is in Gy" in compare("Old (cc),New (Gy)\n49,50\n58,60\n").err


def test_bad_rows_are_listed_and_bad_groups_dont_stop_the_rest(compare):
    good = "".join(f"{n},Good,{96 + n / 4},100\n" for n in range(6))
    bad = "7,good ,,100\n8,Good,9x,100\n,Good,1,2\n1,Lost,n/a,3\n1,Zero,1,0\n1,Two,1,2\n2,Two,1,3\n"
    ran = compare(f"Patient,Site,Old,New\n{good}{bad}", "--a", "Old", "--b", "New", "--by", "site")
    lines = {line["group"]["site"]: line for line in ran.lines}
    assert (lines["Good"]["verdict"], lines["Good"]["patients"]) == ("differs", 6)
    assert [lines[name]["patients"] for name in ("Lost", "Zero", "Two")] == [0, 1, 2]
    assert lines["Zero"]["difference_pct"] == {"value": None, "low": None, "high": None}
    for words in (
        "Row 8. It is unpaired",
        "Row 9. In column “Old”: “9x” is not a",
        "Row 10. It names no patient",
    ):
        assert words in ran.err


def test_merged_cells_read_as_if_filled_in(compare):
    merged, full = ("Site,Patient,Old,New\n",) * 2
    for row in range(12):
        site, patient, values = f"S{row // 6}", f"P{row // 2}", f"{90 + row**2 % 7},100\n"
        merged += f"{'' if row % 6 else site},{'' if row % 2 else patient},{values}"
        full += f"{site},{patient},{values}"
    found, expected = (compare(content, "--by", "Site").lines for content in (merged, full))
    assert [(line["patients"], line["pairs"]) for line in found] == [(3, 6), (3, 6)]
    assert [line["difference_pct"] for line in found] == [line["difference_pct"] for line in expected]
    assert "filled_down" in codes(found[0])


def test_a_group_named_mean_is_no_summary(compare):
    lines = compare("Patient,Item,Old,New\n1,Mean,1,2\n1,Max,50,51\n", "--by", "Item").lines
    assert [line["pairs"] for line in lines] == [1, 1]


def test_one_name_in_two_unicode_forms_is_one_group(compare):
    (line,) = compare("Site,Old,New\nC\u00f4lon,1,2\nCo\u0302lon,3,4\n", "--by", "Site").lines
    assert (line["group"], line["pairs"]) == ({"Site": "Côlon"}, 2)


def test_pooling_different_metrics_is_pointed_out(compare):
    (line,) = compare("Case,Metric,Old,New\n1,Mean,1,2\n1,Max,50,51\n").lines
    assert line["pairs"] == 2
    assert "pooled" in codes(line)


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        (CLEAN, ("--a", "Old", "--b", "Newer"), "no column “Newer”"),
        (CLEAN, ("--a", "Old", "--b", "old"), "same column"),
        (CLEAN, ("--metric", "D95%"), "doesn't apply to a table"),
        (CLEAN, ("--margin-pct", "0"), "must be at least 0.001"),
        ("X,Y,Z\n1,2,3\n4,5,6\n", ("--seed", "1"), "Choose A and B"),
        ("Old\tNew\n1,234\t1,250\n987\t990\n", (), "could be 1.234 or 1234"),
        ("Old,New\nx,y\n", (), "no pair of numbers"),
        ("Old,New,Unit\n1,2,Gy\n3,4,cGy\n", (), "different units"),
        ("", (), "empty"),
    ],
)
def test_refusals(compare, content, words, message):
    ran = compare(content, *words)
    assert (ran.code, ran.out) == (1, "")
    assert message in ran.err


def test_detail_and_export(compare, tmp_path):
    out = tmp_path / "out.csv"
    content = CLEAN.replace("Beam", "Site").replace(",1,", ",=A1,").replace(",2,", ",=A1,")
    (line,) = compare(content, "--by", "Site", "--detail", "--csv", out).lines
    assert [step["pairs"] for step in line["p_curve"]] == [5]
    (row,) = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert (row["Site"], float(row["difference_pct"])) == ("'=A1", pytest.approx(MEAN_PCT))
    assert "already exists" in compare(CLEAN, "--csv", out).err
    assert "New differs from Old" in foredose("compare", tmp_path / "values.csv", "--detail").out
