import csv
import io
import re

import openpyxl
import pytest

from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.errors import InputError
from app.formats.cases.intake import find_cases
from app.formats.dvh_exports.reading import read_dvh_text
from app.formats.sources import Source
from app.formats.tables.splitting import find_delimiter
from tests.support.dvh_samples import (
    STATISTICS,
    eclipse,
    eclipse_table,
    monaco,
    raystation,
    table,
    tomotherapy,
    volume_pct,
)


def source(text):
    return Source.from_bytes("export.txt", text.encode() if isinstance(text, str) else text)


def read(text):
    (case,) = find_cases([source(text)]).cases
    return case.dvh_exports[0]


def resaved(text, delimiter):
    """As a spreadsheet saves it: padded rows, quotation marks, and decimal commas beside semicolons."""
    rows = [[line] if ":" in line else re.split(r"\t| {2,}", line.strip()) for line in text.split("\n")]
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows(row + [""] * (3 - len(row)) for row in rows)
    return re.sub(r"(\d)\.(\d)", r"\1,\2", saved.getvalue()) if delimiter == ";" else saved.getvalue()


NO_MEAN = "Volume [cc]: 50.0\n"
EXPORTS = {
    "Eclipse": (eclipse(), 50),
    "Eclipse before 15": (eclipse(prescription="Prescribed dose [cGy]: 5000.0").encode("latin-1"), 50),
    "Eclipse, UTF-16": (eclipse().replace("\n", "\r\n").encode("utf-16"), 50),
    "Eclipse, decimal commas": (
        re.sub(r"(\d)\.(\d)", r"\1,\2", eclipse(("Dose [Gy]", "Structure Volume [cc]"))),
        50,
    ),
    "Eclipse, other order": (
        eclipse(("Relative dose [%]", "Dose [Gy]", "Structure Volume [cm³]"), statistics=""),
        50,
    ),
    "Eclipse, relative dose": (
        eclipse(("Relative dose [%]", "Structure Volume [cc]"), statistics=NO_MEAN),
        50,
    ),
    "Eclipse, prescribed to 80%": (
        eclipse(("Relative dose [%]", "Structure Volume [cc]"), "Total dose [Gy]: 40").replace(
            "(%): 100", "(%): 80"
        ),
        50,
    ),
    "differential": (eclipse(("Dose [Gy]", "dVolume / dDose [cm³ / Gy]"), statistics=""), 50),
    "differential in cGy": (eclipse(("Dose [cGy]", "dVolume / dDose [cm³ / cGy]"), statistics=""), 50),
    "differential in %": (eclipse(("Relative dose [%]", "dVolume / dDose [cm³ / %]"), statistics=""), 50),
    "RayStation": (raystation(), None),
    "Monaco": (monaco(), None),
    "Monaco, hard spaces": (monaco().replace(" ", "\xa0"), None),
    "Monaco, naming its locale": (monaco().replace("\n\n", "\nEnglish (Canada) Format In-use\n", 1), None),
    **{f"Eclipse saved with {sign}": (resaved(eclipse(), sign), 50) for sign in ",;"},
    **{f"RayStation saved with {sign}": (resaved(raystation(), sign), None) for sign in ",;"},
    **{f"Monaco saved with {sign}": (resaved(monaco(), sign), None) for sign in ",;"},
    "table, numbered and in two units": (
        table("Bin,Dose (Gy),Leber (%),Leber (cc)", lambda d: f"{d},{d},{volume_pct(d)},{volume_pct(d) / 2}"),
        50,
    ),
    "TomoTherapy": (tomotherapy(), None),
    "table": (table(), None),
    "table in cc": (table("Leber [cc],Note,Dose [cGy]", lambda d: f"{volume_pct(d) / 2},ok,{100 * d}"), 50),
    "table of fractions": (table("Dose (Gy)\tLeber", lambda d: f"{d}\t{volume_pct(d) / 100}"), None),
    "table, descending": (table(row=lambda d: f"{40 - d};{volume_pct(40 - d)}"), None),
    "table, long": (table("structure,dose_gy,volume_pct", lambda d: f"Leber,{d},{volume_pct(d)}"), None),
    "table, long, as a script names its columns": (
        table("ID,ROI Name,Plan ID,Dose (Gy),Volume (%)", lambda d: f"{d},Leber,A,{d},{volume_pct(d)}"),
        None,
    ),
    "table, long, with EQD2 too": (
        table("Organ,EQD2 dose (Gy),Dose (Gy),Volume", lambda d: f"Leber,{2 * d},{d},{volume_pct(d)}"),
        None,
    ),
    "table with EQD2 too": (
        table("Dose (Gy),EQD2 dose (Gy),Leber", lambda d: f"{d},{2 * d},{volume_pct(d)}"),
        None,
    ),
    "table of a tumour bed": (table("Tumour bed dose (Gy);Leber (%)"), None),
    "table without units": (table("Dosis;Leber", lambda d: f"{100 * d};{volume_pct(d)}"), None),
}


@pytest.mark.parametrize("form", EXPORTS)
def test_every_form_gives_the_same_curve(form):
    text, volume_cc = EXPORTS[form]
    (curve,) = read(text).curves
    values = [evaluate(curve.dvh, metric) for metric in ("Mean[Gy]", "D95%[Gy]", "D100%[Gy]", "V35Gy[%]")]
    assert (curve.structure, values) == ("Leber", pytest.approx([30, 21, 20, 25], abs=1e-3))
    if volume_cc:
        assert evaluate(curve.dvh, "V35Gy[cc]") == pytest.approx(volume_cc / 4, abs=1e-3)
    else:
        with pytest.raises(MetricUnavailable):
            evaluate(curve.dvh, "V35Gy[cc]")


@pytest.mark.parametrize("text", [eclipse(), raystation(), monaco()], ids=["Eclipse", "RayStation", "Monaco"])
def test_the_patient_and_the_plan_are_read(text):
    export = read(text)
    assert (export.patient.id, export.plans) == ("P1", ["A"])


def test_a_structure_is_keyed_on_its_plan_and_empty_blocks_are_listed():
    titles = eclipse_table().partition("\n")[0]
    export = read(
        eclipse()
        + f"Uncertainty plan: U1 X:+0.20cm (variation of plan: A)\nStructure: Leber\n\n{eclipse_table()}"
        + f"Structure: Leber\nPlan: B\nVolume [cc]: \n\n{titles}\n\n"
        + f"Structure: Leber\nPlan: C\nCourse: 1\n\n{eclipse_table()}"
        + f"Structure: Leber\nPlan: C\nCourse: 2\n\n{eclipse_table()}"
    )
    assert [(curve.plan, curve.prescription_gy) for curve in export.curves] == [
        ("A", 50),
        ("U1 X:+0.20cm (variation of plan: A)", 50),
        ("C (1)", None),
        ("C (2)", None),
    ]
    assert export.empty == [("Leber", "B")]


def test_the_header_places_the_extremes_within_their_bins():
    statistics = "Min Dose [Gy]: 20.5\nMax Dose [Gy]: 39.2\n"
    dvh = read(eclipse(statistics=statistics)).curves[0].dvh
    assert [evaluate(dvh, "Min[Gy]"), evaluate(dvh, "Max[Gy]")] == pytest.approx([20.5, 39.2])


@pytest.mark.parametrize(
    "text", [raystation(outside_pct=20), eclipse(statistics=STATISTICS.replace("100.0", "80.0"))], ids=[1, 2]
)
def test_volume_outside_the_grid_is_not_counted_as_0_gy(text):
    dvh = read(text).curves[0].dvh
    assert dvh.covered_fraction == pytest.approx(0.8)
    with pytest.raises(MetricUnavailable, match="outside the dose grid"):
        evaluate(dvh, "Mean[Gy]")


def test_dx_is_the_highest_dose_on_a_flat_stretch():
    dvh = read("Dose (Gy),A (%)\n0,100\n10,50\n20,50\n30,50\n40,0\n").curves[0].dvh
    assert [evaluate(dvh, f"D{x}%[Gy]") for x in (51, 50, 49)] == pytest.approx([9.8, 30, 30.2])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (
            eclipse().replace("Mean Dose [Gy]: 30.0", "Mean Dose [Gy]: 35.0"),
            "mean of 30 Gy, but its header says 35",
        ),
        (eclipse(("Relative dose [%]", "Structure Volume [cc]"), "Total dose [Gy]: not defined"), "relative"),
        (eclipse().replace(" 2000 ", " 2OOO "), "Line 29 isn't a row of 3 numbers"),
        (eclipse() + eclipse().replace("P1", "P2"), "several patients"),
        (table("Dose;Leber"), "could be in Gy, cGy or percent"),
        (table("Dose (%);Leber"), "relative"),
        (table().replace("30;50,0", "30;80,0"), "rows 16 and 17"),
        (table().replace("30;50,0", "30;half"), "Row 17, column “Leber"),
        ("Dose (Gy),A (%)\n10,80\n20,50\n30,0", "starts at 80%"),
        ("Dose (Gy),A (%)\n10,1\n20,0.5\n30,0", "starts at 1%"),
        ("Dose (Gy),A (cc)\n10,80\n20,50\n30,0", "doesn't start at 0 Gy"),
    ],
    ids=range(11),
)
def test_a_doubtful_export_says_why(text, why):
    with pytest.raises(InputError, match=rf"export\.txt: .*{why}"):
        read(text)


@pytest.mark.parametrize("text", [eclipse(), raystation(), monaco(), tomotherapy(), table()], ids=range(5))
def test_an_export_cut_anywhere_is_refused_or_loses_nothing(text):
    refused = 0
    for length in range(len(text) - 250 if len(text) > 250 else 0, len(text)):
        try:
            (curve,) = read_dvh_text(source(text[:length])).curves
        except InputError:
            refused += 1
        else:
            assert [curve.dvh.mean_gy, curve.dvh.dose_gy[-1]] == pytest.approx([30, 40])
    assert refused > 100


def test_a_table_of_patients_is_no_dvh():
    intake = find_cases([source("id,dose (Gy),volume (cc)\nA,50,30\nB,45,80\nC,60,95\nD,40,20\n")])
    assert (intake.cases, len(intake.skipped)) == ([], 1)


def test_an_export_saved_as_a_workbook_keeps_its_names_and_volumes():
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(resaved(eclipse(), ",").splitlines()):
        workbook.active.append(row)
    workbook.save(saved)
    (case,) = find_cases([Source.from_bytes("export.xlsx", saved.getvalue())]).cases
    (curve,) = case.dvh_exports[0].curves
    assert (case.patient.id, curve.structure, curve.dvh.volume_cc) == ("P1", "Leber", 50)


def test_a_structure_named_for_its_dose_is_no_dose_column():
    text = table("Dose (Gy),PTV high dose,Leber", lambda d: f"{d},{volume_pct(d)},{volume_pct(d)}")
    means_gy = {curve.structure: curve.dvh.mean_gy for curve in read(text).curves}
    assert means_gy == pytest.approx({"PTV high dose": 30, "Leber": 30})


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (re.sub(r"(?m)^ +(\d{1,3}|1\d00|2[024]00) .*\n", "", eclipse(statistics="")), "starts at 70%"),
        (
            table("Dose (Gy),A,Dose (%),B", lambda d: f"{d},{volume_pct(d)},{3 * d},{volume_pct(d)}"),
            "“B” is relative",
        ),
        (
            table(
                "Patient,ROI,Dose (Gy),Volume", lambda d: f"1,A,{d},{volume_pct(d)}\n2,B,{d},{volume_pct(d)}"
            ),
            "several patients",
        ),
        (re.sub(r"(?m)^,2[024]\.0,.*\n", "", tomotherapy()), "starts at 70%"),
        (table() + table(row=lambda d: f"{d};{volume_pct(min(d + 1, 40))}"), "two curves"),
        (
            table("Patient name;Dose (Gy);A", lambda d: f"{'XY'[d > 9]};{d};{volume_pct(d)}"),
            "several patients",
        ),
        (table("EQD2 dose (Gy);Leber (%)"), "physical dose"),
        (table("Fraction dose (Gy);Leber (%)"), "physical dose"),
        ("Differential DVH\nDose (Gy),Body (cc)\n0,10\n10,5\n20,2\n30,0\n", "differential"),
        (eclipse().replace("Structure", "Struktur").replace("Dose", "Dosis"), "another language"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_curve_is_not_made_up_from_the_wrong_rows_or_columns(text, why):
    with pytest.raises(InputError, match=why):
        read(text)


@pytest.mark.filterwarnings("error")
def test_a_vanishing_header_number_is_not_divided_by():
    text = eclipse(("Relative dose [%]", "Structure Volume [cc]")).replace("(%): 100.0", "(%): 1e-320")
    assert read_dvh_text(source(text)).curves[0].dvh.mean_gy == pytest.approx(30)


def _falling(*wholes):
    """Rows in which each structure's volume falls evenly to nothing at 60, so that its mean is 30."""
    return [[dose, *(whole * (60 - dose) / 60 for whole in wholes)] for dose in range(0, 61, 5)]


def _tabs(*rows):
    return "\n".join("\t".join(map(str, row)) for row in rows)


def _summary(export):
    return [
        (curve.structure, curve.dvh.volume_cc, round(evaluate(curve.dvh, "Mean[Gy]"), 3))
        for curve in export.curves
    ]


def test_planiq_has_its_structures_names_above_the_headings():
    rows = [[dose, liver, dose, cord] for dose, liver, cord in _falling(1200, 48)]
    export = read(_tabs(["LIVER ", " ", "SPINAL CORD ", " "], ["Dose (Gy)", "Volume (cc)"] * 2, *rows))
    assert _summary(export) == [("LIVER", 1200, 30), ("SPINAL CORD", 48, 30)]


@pytest.mark.parametrize(("whole", "assumed"), [("50.000", "50 Gy"), ("5000,000", "5000 cGy")])
def test_brainlab_gives_what_100_percent_is_under_the_names(whole, assumed):
    export = read(_tabs(["Dose", "Liver"], [f"[%] {whole}", "[%] 1200.000"], *_falling(100)))
    assert _summary(export) == [("Liver", 1200, 15)]
    assert assumed in export.notes[0]


def test_brainlabs_table_may_have_a_column_of_remarks():
    rows = [[*row, "seen"] for row in _falling(100)]
    export = read(_tabs(["Dose", "Liver", "Note"], ["[%] 50.000", "[%] 1200.000", ""], *rows))
    assert _summary(export) == [("Liver", 1200, 15)]


def test_a_long_table_is_known_by_its_first_rows_so_a_later_fault_is_named():
    rows = [f"{step / 100:.2f},{100 - step / 60:.3f},{'seen ' * 9}" for step in range(6001)]
    assert _summary(read("\n".join(["Dose (Gy),Liver (%),Note", *rows]))) == [("Liver", None, 30)]
    with pytest.raises(InputError, match="Row 6003 has more cells"):
        read("\n".join(["Dose (Gy),Liver (%),Note", *rows, "60,1,0,0"]))


def test_brainlabs_dose_is_refused_where_it_could_be_gy_or_cgy():
    with pytest.raises(InputError, match="could be Gy or cGy"):
        read(_tabs(["Dose", "Liver"], ["[%] 800.000", "[%] 1200.000"], *_falling(100)))


def test_raystation_12_states_its_unit_on_a_unit_line():
    text = raystation().replace("#Dose unit:", "#Unit:")
    assert "#Unit:" in text
    assert _summary(read(text)) == _summary(read(raystation()))


def test_a_file_with_nul_characters_among_its_numbers_is_passed_over():
    junk = b'\x08\x92\x92,"a\x00" 1;2\n1.2.840\x00\x00,1.1; 7\n"3\x00 4,5\n'
    found = find_cases([Source.from_bytes("notes.bin", junk), source(raystation())])
    assert (len(found.cases), found.errors) == (1, [])
    assert find_delimiter(['1,"a\0b" 2', "3,4 5\0", "6,7"]) == ","
