"""Margins, primary endpoints and worst patients, as in commissioning a dose algorithm."""

import csv
import io
import shlex

import pytest
from scipy import stats

from app.errors import AmbiguousError, InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.compare.method.endpoints import margins_of, primary_groups
from app.tools.compare.schemas import Comparison
from app.tools.compare.service import extend, late_choices, run
from tests.support.commands import foredose

UNITS = {
    ("PTV", "D2%[Gy]"): "Gy",
    ("PTV", "HI"): "",
    ("Spinal Cord", "D2%[Gy]"): "cGy",
    ("Spinal Cord", "V20Gy[%]"): "%",
}


def answer(rows, **settings):
    pairs = [dict(zip(("patient", "a", "b"), row, strict=True)) | {"unit": "Gy"} for row in rows]
    return run(validate(Comparison, {"pairs": pairs, **settings}), Context())


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ([], ["±3%", "±3%", "±3%", "±3%"]),
        (["0,5 Gy"], ["±0.5 Gy", "±3%", "±50 cGy", "±3%"]),
        (["2%", "1gy", "2 pp"], ["±1 Gy", "±2%", "±100 cGy", "±2 points"]),
        (["d2%: 1%", "HI: 0.05"], ["±1%", "±0.05", "±1%", "±3%"]),
        (["D2%=±1 Gy", "D2% · spinal cord: 4 %"], ["±1 Gy", "±3%", "±4%", "±3%"]),
        (["PTV: 1 Gy", "Spinal Cord: V20Gy: 2"], ["±1 Gy", "±3%", "±3%", "±2 points"]),
    ],
)
def test_each_group_takes_the_most_specific_margin_in_its_unit(typed, expected):
    assert list(map(str, margins_of(typed, 3, UNITS).values())) == expected


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("D3%: 1 Gy", "No group is named “D3%”"),
        ("V20Gy: 1 Gy", "applies to no group"),
        ("2", "applies to no group"),
        ("D2%", "is not a margin"),
        ("D2%: -1 Gy", "is not a margin"),
        ("0 Gy", "is not a margin above zero"),
    ],
)
def test_a_margin_that_would_do_nothing_is_refused(typed, message):
    with pytest.raises(InputError, match=message):
        margins_of([typed], None, UNITS)


def test_two_margins_that_are_equally_specific_are_refused_until_a_third_settles_it():
    with pytest.raises(AmbiguousError, match="both apply to PTV D2%"):
        margins_of(["PTV: 2%", "D2%: 1 Gy"], None, UNITS)
    assert str(margins_of(["PTV: 2%", "D2%: 1 Gy", "PTV D2%: 1%"], None, UNITS)["PTV", "D2%[Gy]"]) == "±1%"


def test_primary_endpoints_are_named_like_margins():
    assert primary_groups(["D2%", "PTV: HI"], UNITS) == set(list(UNITS)[:3])
    with pytest.raises(InputError, match="No group is named “PTV2”"):
        primary_groups(["PTV2"], UNITS)


def test_a_margin_in_gray_judges_a_dose_near_zero_and_one_that_falls_to_zero():
    rows = [("P1", 0.1, 0.2), ("P2", 0.3, 0.2), ("P3", 0.2, 0), ("P4", 0.1, 0.3)]
    (group,) = answer(rows, margins=["0.5 Gy"], margin_pct=2).result.groups
    assert (group.basis, group.verdict, group.tolerance) == ("unit", "equivalent", "within")
    assert "within your margin of ±0.5 Gy" in group.sentence


def test_a_patient_past_the_margin_is_counted_and_named_but_not_in_the_headline():
    differences = [0.2, -0.2, 0.5, -0.5] * 3 + [1, -1, -1.3]
    rows = [(f"ID{number:02}", 60, 60 + each) for number, each in enumerate(differences)]
    found = answer([*rows, ("ID14", 60, 58.9)], margins=["1 Gy"])
    (group,), shown = found.result.groups, found.present()
    assert (group.verdict, group.patients_past_margin) == ("equivalent", 1)
    assert (group.worst_patient.patient, group.worst_patient.difference) == ("ID14", pytest.approx(-1.2))
    assert (shown.tone, found.result.warnings[0].code) == ("caution", "patient_past_margin")
    assert "1 of 15 patients is outside the margin" in shown.headline and "ID14" not in shown.headline
    (row,) = csv.DictReader(io.StringIO(found.files()["results.csv"].decode("utf-8-sig")))
    assert (row["worst_patient"], row["margin_unit"], row["patients_past_margin"]) == ("ID14", "Gy", "1")


def test_the_worst_patient_is_found_where_another_has_no_percentage():
    rows = [("P1", 0, 0), ("P2", 99, 100), ("P3", 95, 100), ("P4", 98, 100)]
    assert dict(answer(rows).result.groups[0].worst_patient) == {"patient": "P3", "difference": 5}


def test_added_patients_keep_the_endpoints_and_changing_them_is_a_caution():
    def study(patient, **more):
        pairs = [{"patient": patient, "a": 1, "b": 2, "group": ["PTV"]}]
        return validate(Comparison, {"pairs": pairs, "group_columns": ["Structure"], **more})

    whole = extend(study("P1", margins=["PTV: 1"], primary=["PTV"]), study("P2"))
    assert (whole.margins, whole.primary) == (("PTV: 1",), ("PTV",))
    inputs = whole.model_dump()
    assert not list(late_choices([inputs], inputs))
    late = late_choices([{"margin_pct": None}], inputs)
    assert [notice.code for notice in late] == ["margins_changed", "primary_changed"]


def test_aaa_against_acuros(shared_data):
    path = shared_data / "tables/head_neck_aaa_vs_acuros.csv"

    def compared(*more):
        words = shlex.split("--a AAA --b Dm --patient Case --by structure --by metric --margin-pct 2 --json")
        return {
            " ".join(line["group"].values()): line for line in foredose("compare", path, *words, *more).lines
        }

    groups = compared()
    hot, cold = groups["PTV1 D2%"], groups["PTV2 D99%"]
    assert (hot["worst_patient"]["patient"], hot["patients_past_margin"]) == ("Case7", 1)
    assert abs(hot["worst_patient"]["difference"]) == pytest.approx(5.2, abs=0.05)
    assert (cold["tolerance"], cold["holm_p"] > 0.05) == ("exceeded", True)
    assert cold["sentence"].startswith("The difference exceeds the margin")

    groups = compared("--primary", "PTV2 D99%", "--primary", "PTV1 D2%", "--margin", "1 Gy")
    rows = [row for row in csv.reader(path.read_text().splitlines()) if row[1:3] == ["PTV2", "D99%"]]
    p = stats.ttest_1samp([float(b) - float(a) for *_, a, b in rows], 0).pvalue
    assert (groups["PTV2 D99%"]["verdict"], groups["PTV2 D99%"]["holm_p"]) == (
        "differs",
        pytest.approx(2 * p),
    )
    assert groups["PTV1 D2%"]["margin"] == {"value": 1, "unit": "Gy"}
    assert groups["Body V20GY"]["margin"] == {"value": 2, "unit": "%"}
