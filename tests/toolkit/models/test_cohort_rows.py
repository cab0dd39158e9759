import json
from dataclasses import replace
from typing import ClassVar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InputError
from app.formats.sources import Source
from app.toolkit.commands.training import train_command
from app.toolkit.contract.inputs import entry
from app.toolkit.models import cohort_rows
from app.toolkit.models.model_file import load_model
from app.toolkit.models.trainer import Row
from tests.support import toy
from tests.support.lifecycle import TABLE


def read(text, columns=None, units=None):
    table = cohort_rows.open_table(toy.TRAINER, Source.from_bytes("t.csv", text.encode()))
    entries, notes = cohort_rows.table_entries(toy.TRAINER, table, columns, units)
    return cohort_rows.without_duplicates(entries), notes


def values(entries):
    return [(row.volume_cc, row.dose_pct) for row in cohort_rows.used(entries)]


def reasons(entries):
    return {entry.place: entry.reason for entry in entries if entry.row is None}


@pytest.mark.parametrize(
    "text",
    [
        "volume_cc,dose_pct\n40.5,8\n50,11",
        "Gland volume (cm³);DOSE [%]\n40,5;8\n50;11",
        "Our patients\n\nDose,Volume (mL),Surgeon\n8%,40.5,X\n11%,50,Y",
        "volume_mm3,dose (fraction)\n40500,0.08\n50000,0.11",
        "volume_cc,dose_pct\nmm3,%\n40500,8\n50000,11",
    ],
)
def test_headers_and_units_as_people_write_them(text):
    assert values(read(text)[0]) == [(40.5, 8), (50, 11)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Volume (Gy),dose_pct\n40,8\n50,9", "“Gy” is not a unit of Gland volume"),
        ("Volume (pints),dose_pct\n40,8\n50,9", "“pints” is not a unit"),
        ("size,dose_pct\n40,8\n50,9", "No column was found for Gland volume"),
        ("volume_cc,volume_cc,dose_pct\n40,41,8\n50,51,9", "column 1 .* and column 2"),
        ("40,8\n50,9", "no header row"),
        ("volume_cc,dose_pct\n", "only its header"),
        ("volume_cc,dose_pct\n" + "40,0.08\n" * 6, "may be fractions"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_the_user_can_choose_columns_and_units():
    entries, notes = read(
        "size,dose_pct,name\n" + "40000,0.08,X\n" * 6,
        {"volume_cc": "size"},
        {"volume_cc": "mm3", "dose_pct": "%"},
    )
    assert values(entries) == [(40, 0.08)] * 6
    assert notes[1:] == ["Gland volume was converted: 1 mm3 = 0.001 cc.", "Columns that were not used: name."]


def test_one_column_cannot_fill_two_fields():
    with pytest.raises(InputError, match="One column is given for both"):
        read("volume_cc,dose\n40,8\n50,9", {"volume_cc": "dose"})


def test_the_simulated_mark_cannot_be_unmatched():
    entries, _ = read("volume_cc,dose_pct,simulated\n40,8,yes\n50,9,yes", {"simulated": "(none)"})
    assert [row.simulated for row in cohort_rows.used(entries)] == [True, True]


def test_each_excluded_row_has_its_reason():
    lines = [
        "MRN,volume_cc,dose_pct,grade",
        "007,40,8,severe",
        "8,forty,8,",
        "9,-1,8,",
        "10,40,n/a,",
        "007,40,8,B",
    ]
    entries, _ = read("\n".join([*lines, "11,40,8,", "11,41,8,", "12,45,9,n/a", "Mean,42,8,"]))
    assert [(row.patient_id, row.grade) for row in cohort_rows.used(entries)] == [("007", "B"), ("12", None)]
    assert [reason.split(".")[0] for reason in reasons(entries).values()] == [
        "Column “volume_cc”: “forty” is not a number",
        "Gland volume must be more than 0 cc",
        "Dose is missing",
        "It repeats Row 2",
        "One patient has rows that differ (Row 7, Row 8)",
        "One patient has rows that differ (Row 7, Row 8)",
        "It is a summary of other rows",
    ]


@given(st.lists(st.tuples(st.sampled_from(["", "a", "b", "c"]), st.integers(-1, 3)), min_size=2, max_size=12))
def test_every_row_is_used_or_listed_and_no_patient_twice(rows):
    entries, _ = read("patient_id,volume_cc,dose_pct\n" + "".join(f"{who},{cc},5\n" for who, cc in rows))
    assert len(cohort_rows.used(entries)) + len([r for r in reasons(entries).values() if r]) == len(rows)
    named = [row.patient_id for row in cohort_rows.used(entries) if row.patient_id]
    assert len(named) == len(set(named))


def test_the_template_reads_back():
    entries, notes = read(cohort_rows.template(toy.TRAINER).decode() + "1,40,8,A\n")
    assert (values(entries), notes) == ([(40, 8)], [])


def test_the_command_reports_exclusions_and_marks_a_simulated_model(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("volume_cc,dose_pct,simulated\n40,8,no\n60,12,yes\n0,1,no\n")
    train_command(toy.TOOL, [tmp_path / "t.csv"], tmp_path / "m.json", toy.TOOL.trainer.options(), None, True)
    report = json.loads(capsys.readouterr().out)
    assert (report["slope"], report["patients"], report["excluded"][0]["place"]) == (0.2, 2, "Row 4")
    assert load_model((tmp_path / "m.json").read_bytes(), [toy.KIND]).origin == "simulated"


def test_a_failed_command_keeps_the_old_model(tmp_path):
    (tmp_path / "t.csv").write_bytes(TABLE)
    (tmp_path / "m.json").write_text("old")
    with pytest.raises(InputError, match="too small"):
        train_command(
            toy.TOOL, [tmp_path / "t.csv"], tmp_path / "m.json", toy.TOOL.trainer.options(fault="refuse")
        )
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"t.csv": TABLE, "m.json": b"old"}


@pytest.mark.parametrize("out", ["absent/m.json", ".", "t.csv"])
def test_out_is_checked_before_the_work(tmp_path, out):
    (tmp_path / "t.csv").write_bytes(TABLE)
    with pytest.raises(InputError, match="--out"):
        train_command(toy.TOOL, [tmp_path / "t.csv"], tmp_path / out, toy.TOOL.trainer.options(fault="bug"))
    assert (tmp_path / "t.csv").read_bytes() == TABLE


def test_rows_that_an_anonymiser_gave_one_id_are_different_patients():
    entries, _ = read("patient_id,volume_cc,dose_pct\nANON,10,5\nANON,20,6\n")
    assert values(entries) == [(10, 5), (20, 6)]


class Implant(Row):
    implanted_seeds: int = entry("Seeds implanted")
    prescription_gy: float | None = entry("Prescription", None, unit="Gy")

    other_names: ClassVar = {"implanted_seeds": ("seeds",)}


def implants(text, **choices):
    trainer = replace(toy.TRAINER, row=Implant, table_row=Implant)
    table = cohort_rows.open_table(trainer, Source.from_bytes("t.csv", text.encode()))
    return cohort_rows.table_entries(trainer, table, **choices)


def test_a_prescription_under_a_synonym_is_read_and_each_synonym_is_remarked():
    entries, notes = implants("Patient,Seeds,Rx (Gy)\nTest One,60,145\nTest Two,48,110\n")
    assert [each.row.prescription_gy for each in entries] == [145, 110]
    assert notes == [
        "The column “Patient” was taken as Patient ID.",
        "The column “Patient” seems to hold names, not IDs. "
        "Erasing a patient by their ID won't find these rows.",
        "The column “Seeds” was taken as Seeds implanted.",
        "The column “Rx (Gy)” was taken as Prescription.",
    ]


@pytest.mark.parametrize("heading", ["Dose", "Planned (cGy)", "Presc. level"])
def test_a_column_that_may_be_the_prescription_is_asked_about(heading):
    table = f"Seeds,D90 (Gy),{heading}\n60,170,145\n48,120,110\n"
    with pytest.raises(InputError, match="may be the prescription"):
        implants(table)
    entries, _ = implants(table, columns={"prescription_gy": "(none)"})
    assert [each.row.implanted_seeds for each in entries] == [60, 48]


def test_seeds_ordered_are_not_taken_for_seeds_implanted():
    with pytest.raises(InputError, match="No column was found for Seeds implanted"):
        implants("MRN,Seeds (ordered)\n1,70\n2,66\n")
    entries, _ = implants("MRN,Seeds (ordered),Seeds (implanted)\n1,70,61\n2,66,58\n")
    assert [each.row.implanted_seeds for each in entries] == [61, 58]


def test_subtotals_are_listed_as_left_out():
    entries, _ = implants("MRN,Seeds\n004101,60\n004101 Total,60\nGrand Total,60\nSt. Dev.,12\n")
    assert [each.row is not None for each in entries] == [True, False, False, False]
