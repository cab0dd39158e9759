import io

import pytest
from openpyxl import Workbook

from app.clinic.patients.mentions import Mentions, may_identify, table_text
from app.formats.patient import Patient


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("rt-4711", "export.zip/RT-4711/RS.dcm", True),
        ("rt-4711", "RS.RT-4711_plan.dcm", True),
        ("rt-4711", "RT-\u200b4711 has no dose", True),
        ("rt-4711", "RT-47110/RS.dcm", False),
        ("rt-4711", "RT-4711-2/RS.dcm", False),  # another patient's ID
        ("12345", "RD.1.2.840.12345.7.dcm", False),
        ("12", "Row 12", False),
        ("12", "12 of 20 beams", False),
        ("12", "112/RS.dcm", False),
        ("12", "The patient of 12/RS.dcm", True),
        ("12", "plans/12.zip", True),
        ("12", "12", True),
        ("12", "MULLER_ANNA/RS.dcm", True),
        ("12", "Anna Müller", True),
        ("12", "Müller, Annabel", False),
    ],
)
def test_a_text_names_a_patient_only_by_their_whole_id_or_name(key, text, expected):
    assert Mentions(key, ["rt-4711-2"], ["Müller, Anna"], [])(text) is expected


@pytest.mark.parametrize(
    "reason",
    ["Asked (RT-4711)", "[rt-4711]", "ID:RT4711.", "Mr Lee’s wish", "Born 1950/02/03", "RT-\u200b4711"],
)
def test_a_reason_cannot_hide_an_identifier_in_punctuation(reason):
    patients = [Patient("RT-4711", "Lee, Patient", "1950-02-03")]
    assert may_identify(reason, patients)
    assert not may_identify("The patient withdrew consent, under Article 17", patients)


def test_a_table_is_read_whole():
    workbook, packed = Workbook(), io.BytesIO()
    hidden = workbook.create_sheet()
    hidden["A1"], hidden.sheet_state = "A&B-1", "hidden"
    workbook.save(packed)
    assert "A&B-1" in table_text(packed.getvalue())
    assert {"007", "Notes on X-1"} <= table_text('Notes on X-1\nid;cc\n="007";40\n'.encode("utf-16"))
