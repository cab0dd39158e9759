"""Pairing plans, and what is taken from them."""

import io
import math
import shutil

import numpy as np
import pydicom
import pytest

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import evaluate
from app.dosimetry.phantoms import RadialDose, Sphere
from app.errors import InputError
from app.formats.cases.intake import find_cases
from app.formats.cases.plan_dvhs import plans_of
from app.formats.dicom.arcs import TurningBeam
from app.formats.dicom.writing import dose_file, plan_file
from app.formats.sources import Source
from app.toolkit.commissioning import phantom_cases
from app.toolkit.commissioning.phantom_cases import contoured, course_files
from app.tools.compare.reading.beams import pair_beams
from app.tools.compare.reading.pairing import pair
from app.tools.compare.reading.plan_rows import parse_quantity, patient_rows
from app.tools.compare.schemas import PlanOptions
from app.tools.compare.simulate import plan_pair, write_samples
from tests.support.commands import foredose
from tests.support.dicom_samples import encoded, structure_set
from tests.support.dvh_samples import table, volume_pct


def by_group(ran):
    assert ran.lines, ran.err
    return {tuple(line["group"].values()): line for line in ran.lines}


def case_of(files):
    return find_cases(Source.from_bytes(name, data) for name, data in files.items()).cases[0]


@pytest.mark.parametrize(
    "folder_and_file", ["brain_two_plans_raystation/RP.dcm", "brain_two_plans_raystation/RP2.dcm"]
)
@pytest.mark.parametrize("renumbered", [False, True])
def test_a_scaled_and_reordered_copy_pairs_up_by_beam(shared_data, tmp_path, folder_and_file, renumbered):
    original = shared_data / "dicom" / folder_and_file
    shutil.copy(original, tmp_path / "old.dcm")
    plan = pydicom.dcmread(original)
    plan.BeamSequence = list(reversed(plan.BeamSequence))
    treating = [
        each for each in plan.FractionGroupSequence[0].ReferencedBeamSequence if each.get("BeamMeterset")
    ]
    for each in treating:
        each.BeamMeterset = round(each.BeamMeterset * 1.25, 6)
    if renumbered:
        numbers = {beam.BeamNumber: place for place, beam in enumerate(plan.BeamSequence, 1)}
        for each in plan.FractionGroupSequence[0].ReferencedBeamSequence:
            each.ReferencedBeamNumber = numbers[each.ReferencedBeamNumber]
        for beam in plan.BeamSequence:
            beam.BeamNumber = beam.BeamName = str(numbers[beam.BeamNumber])
    plan.save_as(tmp_path / "new.dcm")
    beams = by_group(foredose("compare", tmp_path, "--a", "old.dcm", "--b", "new.dcm", "--json"))[
        "Plan", "MU per beam"
    ]
    assert (beams["patients"], beams["pairs"]) == (1, len(treating))
    assert list(beams["agreement_pct"].values()) == pytest.approx([20, 20, 20], abs=1e-4)


def test_plans_whose_beams_dont_correspond_compare_by_total_and_dvh(shared_data):
    folder = shared_data / "dicom/brain_two_plans_raystation"
    ran = foredose("compare", folder, "--a", "imrt", "--b", "vmat", "--structure", "PTV_1", "--json")
    groups = by_group(ran)
    assert list(groups) == [
        ("Plan", "Total MU"),
        *(("PTV_1", m) for m in ("Mean[Gy]", "D95%[Gy]", "D2%[Gy]")),
    ]
    imrt, vmat = (
        sum(
            each.get("BeamMeterset") or 0
            for each in pydicom.dcmread(folder / name).FractionGroupSequence[0].ReferencedBeamSequence
        )
        for name in ("RP.dcm", "RP2.dcm")
    )
    assert groups["Plan", "Total MU"]["difference"]["value"] == pytest.approx(vmat - imrt)
    assert "The beams don't correspond" in ran.err
    without_dose = foredose("compare", folder / "RP.dcm", folder / "RP2.dcm", "--yes", "--json")
    assert list(by_group(without_dose)) == [("Plan", "Total MU")]


def test_plans_for_different_lesions_are_not_paired(shared_data):
    folder = shared_data / "dicom/two_plans_brainlab"
    ran = foredose("compare", folder, "--yes")
    assert (ran.code, ran.out) == (1, "")
    assert "different lesions" in ran.err
    assert list(by_group(foredose("compare", folder, "--yes", "--same-target", "--json"))) == [
        ("Plan", "Total MU")
    ]


def test_two_plans_of_one_dvh_export(shared_data):
    path = shared_data / "dvh_text/eclipse_plan_comparison.txt"
    assert "Choose A and B" in foredose("compare", path, "--yes").err
    ran = foredose("compare", path, "--a", "Plan_2", "--b", "Plan_1", "--metric", "Mean", "--json")
    means = {
        c.plan: c.stated_mean_gy
        for c in find_cases([path]).cases[0].dvh_exports[0].curves
        if c.structure == "GTV"
    }
    difference = by_group(ran)["GTV", "Mean[Gy]"]["difference"]["value"]
    assert difference == pytest.approx(means["Plan_1"] - means["Plan_2"], abs=0.06)


def test_nameless_exports_are_one_patients_once_confirmed(tmp_path):
    (tmp_path / "RS.dcm").write_bytes(encoded(structure_set()))
    (tmp_path / "old.csv").write_text(table())
    (tmp_path / "new.csv").write_text(table(row=lambda gy: f"{2 * gy};{volume_pct(gy):.0f}"))
    words = "compare", tmp_path, "--a", "old", "--b", "new", "--metric", "Mean", "--json"
    assert foredose(*words).code == 1
    (line,) = foredose(*words, "--same-patient").lines
    assert line["difference"]["value"] == pytest.approx(30, abs=0.3)


def test_a_cohort_needs_its_direction_confirmed_and_survives_one_bad_patient(tmp_path):
    _, packed = write_samples(tmp_path, 4, seed=1)
    proposed = foredose("compare", packed)
    assert (proposed.code, proposed.out) == (1, "")
    assert "only proposed" in proposed.err
    (tmp_path / "lone.dcm").write_bytes(plan_pair(9, 1)["RP-Old.dcm"])
    words = ("--a", "old", "--b", "new", "--metric", "NTCP", "--metric", "PTV: EUD(a=-10)", "--json")
    ran = foredose("compare", packed, tmp_path / "lone.dcm", *words)
    groups = by_group(ran)
    beams = groups["Plan", "MU per beam"]
    assert (ran.code, beams["patients"], beams["pairs"], len(groups)) == (1, 4, 24, 4)
    assert beams["difference_pct"]["low"] < 100 * 0.03 / 1.03 < beams["difference_pct"]["high"]
    assert "only one plan" in ran.err
    assert "SIM-PAIR" not in ran.err
    assert "simulated_data" in {warning["code"] for warning in beams["warnings"]}


def test_the_dose_tells_lesions_apart_under_one_isocentre():
    files = plan_pair(1, 1)
    case = case_of(files)
    grid = plans_of(case)[0].dvhs.grid
    elsewhere = DoseGrid(grid.values_gy, grid.origin_mm + np.array([60, 0, 0]), grid.axes, grid.offsets_mm)
    files["RD-New.dcm"] = dose_file(
        case.patient, elsewhere, case.plans[0].frame_of_reference, plan=files["RP-New.dcm"]
    )
    with pytest.raises(InputError, match="high doses are in different places"):
        pair(*plans_of(case_of(files)))


def test_monitor_units_of_other_fraction_counts_are_not_compared():
    case = case_of(plan_pair(1, 1))
    files = {
        f"{count}.dcm": plan_file(case.patient, "1.2.3", fractions=count, beams=case.plans[0].beams)
        for count in (5, 20)
    }
    with pytest.raises(InputError, match="numbers of fractions differ"):
        pair(*plans_of(case_of(files)))


def metersets(a, b):
    sides = (
        [TurningBeam(n, name, deg, 0, 0, mu) for n, (name, deg, mu) in enumerate(side, 1)] for side in (a, b)
    )
    return [each.metersets for each in pair_beams(*sides)]


def test_beams_of_one_geometry_pair_by_name_or_are_added():
    assert metersets([("Med", 0, 90), ("Sub", 0, 9)], [("sub", 359.9, 8), ("Med", 0, 80)]) == [
        (90, 80),
        (9, 8),
    ]
    assert metersets([("1", 0, 90), ("2", 0, 9)], [("1", 0, 8), ("2", 0, 80)]) == [(99, 88)]
    assert metersets([("1", 0, 90), ("2", 90, 9)], [("1", 0, 80), ("2", 100, 8)]) == []


def test_one_beam_named_by_its_number_is_known_by_elimination():
    assert metersets([("1", 0, 90), ("1A", 0, 9)], [("1", 0, 80), ("1A", 0, 8)]) == [(90, 80), (9, 8)]


def arcs(*each):
    """A plan of unnamed arcs from 90°, given as (direction, stop, monitor units)."""
    plan = pydicom.dcmread(io.BytesIO(plan_pair(1, 1)["RP-Old.dcm"]))
    group = plan.FractionGroupSequence[0]
    del plan.BeamSequence[len(each) :], group.ReferencedBeamSequence[len(each) :]
    for beam, dose, (way, stop, mu) in zip(
        plan.BeamSequence, group.ReferencedBeamSequence, each, strict=True
    ):
        first, last = beam.ControlPointSequence
        first.GantryAngle, first.GantryRotationDirection, last.GantryAngle = 90, way, stop
        beam.BeamName, dose.BeamMeterset = "", mu
    plan.save_as(saved := io.BytesIO())
    return saved.getvalue()


def test_arcs_are_told_apart_by_where_they_stop_and_which_way_they_turn():
    def paired(a, b):
        return pair(*plans_of(case_of({"a.dcm": arcs(*a), "b.dcm": arcs(*b)})))

    found = paired(
        [("CW", 270, 100), ("CC", 270, 200), ("CW", 150, 50)],
        [("CW", 150.5, 51), ("CC", 270, 202), ("CW", 270, 103)],
    )
    assert [each.metersets for each in found.beams] == [(100, 103), (200, 202), (50, 51)]
    assert found.beam_table().rows[1][0] == "90° CCW to 270° / 0°"
    assert paired([("CW", 270, 100)], [("CC", 270, 101)]).beams == []
    assert paired([("CW", 270, 100)], [("CW", 200, 101)]).beams == []


def test_eud_and_ntcp_of_a_uniform_dose():
    dvh = Dvh.from_cumulative([0, 70, 70], [1, 1, 0])
    assert evaluate(dvh, parse_quantity("gEUD(-10)").metric) == pytest.approx(70)
    expected = 50 * math.erfc((76.9 - 70) / (0.13 * 76.9) / math.sqrt(2))
    for text in ("NTCP", "ntcp(TD50=76,9 Gy; n=0,09; m=0,13; α/β=3)", parse_quantity("NTCP").label):
        assert evaluate(dvh, parse_quantity(text).metric, fractions=35) == pytest.approx(expected)
    with pytest.raises(InputError, match="number of fractions"):
        evaluate(dvh, parse_quantity("NTCP").metric)


@pytest.mark.parametrize(
    "text", ["Lung: NTCP", "Rectal wall boost: NTCP", "NTCP(0.09, 0.13, 76.9, 3)", "EUD", "EUD(a=0)", "D95"]
)
def test_doubtful_quantities_are_refused(text):
    with pytest.raises(InputError):
        parse_quantity(text)


def test_indices_and_converted_doses_are_compared():
    files = course_files(contoured({"PTV": Sphere(12)}, 2), RadialDose(62.5, 30).grid(36), (50, 5), "A")
    files |= course_files([], RadialDose(62.5, 33).grid(36), (50, 10), "B")
    metrics = ("PTV: R50", "PTV: Max[BED Gy, α/β=10]")
    rows = patient_rows(PlanOptions(a="A", b="B", metrics=metrics), phantom_cases.case_of(files), {})
    spill, peak = rows.pairs
    assert (spill.group, spill.unit, peak.unit) == (("PTV", "R50%"), "", "Gy BED")
    assert (spill.b / spill.a, peak.a, peak.b) == pytest.approx(
        (1.1**3, 62.5 * 2.25, 62.5 * 1.625), rel=0.005
    )
