import io
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pytest import approx

from app.dosimetry.dvh import Dvh, MetricUnavailable
from app.dosimetry.phantoms import Cylinder, LinearDose, RadialDose, Sphere
from app.errors import InputError
from app.formats.cases.plan_dvhs import PlanDvhs, plan_dvhs
from app.toolkit.commissioning.phantom_cases import case_of, contoured, course_files, registration_of
from app.toolkit.commissioning.plan_metrics import TRIALS
from app.toolkit.contract.planned import PlannedDose
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import summarise
from tests.support.commands import foredose
from tests.support.planned_case import write_files

BALL, ROD = Sphere(12), Cylinder(10, 40)
DOSE = RadialDose(62.5, 30)
INDICES = ("CI", "CI_Paddick", "R50%", "GI", "D2cm")
EQD2 = "Mean(3)[EQD2Gy]"


def row(files, metrics, structure="PTV", **asked):
    request = DvhRequest(structure=(structure,), metric=tuple(metrics), **asked)
    return summarise(case_of(files), request).structures[0]


def lesion(others=None, grid=None):
    return course_files(contoured({"PTV": BALL} | (others or {}), 2), grid or DOSE.grid(40), (50, 5))


def uniform(gy, fractions, label, scan="commissioning", reach=ROD, drawn=None):
    return course_files(
        contoured(drawn or {}, 2), LinearDose(gy, 0, 2).grid(reach), (gy, fractions), label, scan
    )


def edited(files, name, **attributes):
    dataset, written = pydicom.dcmread(io.BytesIO(files[name])), io.BytesIO()
    dataset.update(attributes)
    dataset.save_as(written)
    return files | {name: written.getvalue()}


@pytest.fixture(scope="module")
def present():
    return uniform(30, 5, "Now", drawn={"PTV": ROD})


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.title)
def test_closed_forms(trial):
    checks = list(trial.checks())
    assert checks and [check for check in checks if not check.passed] == []


@pytest.mark.parametrize(
    ("others", "grid", "missing", "words"),
    [
        ({"Body": Sphere(38), "GTV": Sphere(8)}, None, set(), ""),
        ({}, DOSE.grid(20), {"R50%", "GI", "D2cm"}, "edge of the dose grid"),
        ({"Body": Cylinder(38, 32)}, None, {"R50%", "GI", "D2cm"}, "last slice of the body"),
        ({"Body": Sphere(38, (22, 0, 0))}, None, {"R50%", "GI"}, "cut off by the body"),
    ],
)
def test_an_isodose_that_is_cut_off_is_not_evaluable(others, grid, missing, words):
    found = row(lesion(others, grid), INDICES)
    assert set(found.withheld) == missing and words in found.withheld.get("R50%", "")
    assert found.metrics["CI"] == approx((DOSE.radius_mm(50) / 12) ** 3, rel=0.025)


def test_another_lesion_makes_the_indices_not_evaluable_whether_or_not_it_is_contoured():
    grid = DOSE.grid(70, 2.5) + RadialDose(62.5, 20, (48, 0, 0)).grid(70, 2.5)
    for others, words in (({"PTV2": Sphere(8, (48, 0, 0))}, "also holds “PTV2”"), ({}, "separate piece")):
        found = row(lesion(others, grid), (*INDICES, "HI"))
        assert set(found.withheld) == set(INDICES) and words in found.withheld["CI"]
    assert not row(lesion({"PTV_old": Sphere(5, (0, 0, 34))}), INDICES).withheld


def test_an_organ_has_no_conformity():
    assert "for targets" in row(lesion({"Rectum": Sphere(6)}), ["CI"], "Rectum").withheld["CI"]


def exported(**curves):
    return PlannedDose(PlanDvhs("Plan", "export", "", None, None, curves=curves))


def test_indices_from_dvhs_alone_use_the_bodys():
    target = Dvh.from_cumulative([0, 48, 50, 60], [1, 1, 0.9, 0], 20)
    body = Dvh.from_cumulative([0, 25, 50, 59.9, 60], np.array([10_000, 90, 24, 0.1, 0]) / 10_000, 10_000)
    values = [exported(PTV=target, BODY=body).value("PTV", metric, 50) for metric in INDICES[:4]]
    assert values == approx([24 / 20, 18**2 / (20 * 24), 90 / 20, 90 / 24], rel=1e-4)
    rounded = Dvh.from_cumulative([0, 25, 50, 60], [1, 0.009, 0.002, 0], 10_000)
    for curves, metric, words in (
        ({}, "CI", "body's DVH"),
        ({"BODY": body}, "D2cm", "dose grid"),
        ({"BODY": body, "PTV2": target}, "CI", "several targets"),
        ({"BODY": rounded}, "CI", "too few digits"),
        ({"BODY": replace(body, volume_cc=1000)}, "R50%", "leaves out the target"),
    ):
        with pytest.raises(MetricUnavailable, match=words):
            exported(PTV=target, **curves).value("PTV", metric, 50)


def test_a_conversion_needs_fractions_and_a_physical_acute_dose(present):
    assert row(present, [EQD2]).metrics[EQD2] == approx(54, abs=0.01)
    unknown = uniform(30, None, "Now", drawn={"PTV": ROD})
    assert "number of fractions" in row(unknown, [EQD2]).withheld[EQD2]
    assert row(unknown, [EQD2], fractions=15).metrics[EQD2] == approx(30, abs=0.01)
    effective = edited(present, "RD.Now.dcm", DoseType="EFFECTIVE")
    assert "effective dose" in row(effective, [EQD2]).withheld[EQD2]
    assert row(effective, [EQD2], rbe_weighted=True).metrics[EQD2] == approx(54, abs=0.01)
    seeds = edited(present, "RP.Now.dcm", BrachyTreatmentTechnique="PERMANENT", BrachyTreatmentType="LDR")
    assert "dose rate" in row(seeds, [EQD2]).withheld[EQD2]
    assert not row(edited(seeds, "RP.Now.dcm", BrachyTreatmentType="HDR"), [EQD2]).withheld


def test_the_command_adds_a_plan_only_on_request_and_says_how(present, tmp_path):
    earlier = uniform(40, 20, "Earlier", "old", drawn={"Cord": ROD}) | registration_of("old", np.eye(4))
    asked = (
        "dvh",
        write_files(tmp_path / "case", present | earlier),
        "--metric",
        "Mean",
        "--metric",
        "V100%",
    )
    assert foredose(*asked).code == 1
    (line,) = foredose(*asked, "--add-plan", "earlier", "--json").lines
    assert line["structures"][0]["metrics"] == {"Mean": approx(70, abs=0.01), "V100%": None}
    assert line["added_plans"] == [{"plan": "Earlier", "fractions": 20, "registration": True}]
    text = foredose(*asked, "--add-plan", "Earlier", "--sum-alpha-beta-gy", "3").out
    assert "94.00" in text and "Doses are in EQD2" in text
    assert "“Now” (5 fractions) plus “Earlier” through a rigid registration (20 fractions)" in text


def test_a_structure_outside_one_grid_is_never_given_0_gy_from_it(present):
    files = present | uniform(40, 20, "Earlier", reach=Cylinder(10, 8))
    found = row(files, ["Mean", "Min", "Max", "V50Gy"], add_plan=("Earlier",))
    assert set(found.metrics.values()) == {None} and found.covered_fraction == approx(22 / 40, abs=0.01)


def test_a_hot_spot_of_a_finer_added_grid_is_not_blurred(present):
    grid = LinearDose(10, 0, 2).grid(ROD, 1)
    grid.values_gy[25, 15, 17] = 50
    files = present | course_files([], grid, (10, 1), "Earlier")
    assert row(files, ["Max"], add_plan=("Earlier",)).metrics["Max"] == approx(80, abs=0.01)


def test_sums_that_are_refused(present):
    same, unknown = uniform(40, 20, "Earlier"), uniform(40, None, "Earlier")
    for files, asked, words in (
        (uniform(40, 20, "Earlier", "old"), {}, "no registration"),
        (same, {"add_plan": ("Earlier", "Earlier")}, "counted twice"),
        (same, {"plan": "Earlier"}, "counted twice"),
        (same, {"add_plan": ("Other",)}, "no plan “Other”"),
        (same, {"add_fractions": (5, 5)}, "pair up"),
        (unknown, {"sum_alpha_beta_gy": 3}, "fractions of “Earlier”"),
        (edited(same, "RD.Earlier.dcm", DoseType="EFFECTIVE"), {}, "effective dose"),
    ):
        with pytest.raises(InputError, match=words):
            row(present | files, ["Mean"], **{"add_plan": ("Earlier",)} | asked)
    found = row(present | unknown, [EQD2], add_plan=("Earlier",), add_fractions=(20,))
    assert found.metrics[EQD2] == approx(94, abs=0.02)


def test_a_second_look_computes_nothing_and_keeps_its_notices(monkeypatch):
    case = case_of(
        course_files(contoured({"PTV": Cylinder(5, 2, (0, 0, 1)), "Body": ROD}, 2), DOSE.grid(24), (95, 5))
    )
    first = summarise(case, DvhRequest())
    monkeypatch.delattr("app.formats.cases.plan_dvhs.compute_dvh")
    monkeypatch.delattr("app.formats.dicom.dose.DoseFile.grid")
    assert summarise(case, DvhRequest()) == first
    assert {"single_slice", "dose_below_prescription"} <= {notice.code for notice in first.warnings}


def test_what_is_kept_answers_only_the_same_question(present):
    case = case_of(present | uniform(40, 20, "Earlier"))
    added = {"add_plan": ("Earlier",)}
    for asked, expected_gy in 2 * (
        ({"plan": "Now"}, 54),
        (added, 94),
        (added | {"add_fractions": (10,)}, 54 + 56),
        (added | {"fractions": 15}, 30 + 40),
    ):
        (found,) = summarise(case, DvhRequest(metric=(EQD2,), **asked)).structures
        assert found.metrics[EQD2] == approx(expected_gy, abs=0.02)


def test_derived_structures_of_one_name_keep_their_own_values():
    case = case_of(lesion())
    dose = PlannedDose(plan_dvhs(case, case.structure_set()))
    for radius_mm in (10, 14):
        derived = Sphere(radius_mm).structure(name="PTV total")
        assert dose.value(derived, "R50%", 50) == approx((DOSE.radius_mm(25) / radius_mm) ** 3, rel=0.02)
