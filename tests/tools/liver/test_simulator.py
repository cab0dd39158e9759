from dataclasses import replace

import numpy as np
import pytest

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.metrics import evaluate
from app.formats.cases.intake import find_cases
from app.tools.liver.simulate import DEMO, dicom_files
from app.tools.liver.simulated_beams import PENUMBRA_MM, beam_geometry, profile


def test_an_open_beam_has_the_depth_dose_of_six_megavolts():
    depths_mm = np.arange(0.0, 200)
    points_mm = np.column_stack([np.zeros(200), depths_mm - 120])

    _, dose = beam_geometry(points_mm, np.array([0, -120]), 0, (180, 120))

    assert 12 <= depths_mm[dose.argmax()] <= 18
    assert 0.6 < dose[100] / dose.max() < 0.68


def test_a_beam_from_the_left_diverges_and_is_stronger_on_the_left():
    across, dose = beam_geometry(np.array([[100, 9], [-100, 11]]), np.zeros(2), 90, (180, 120))
    assert across == pytest.approx([10, 10])
    assert dose[0] > 2 * dose[1]


def test_a_fields_edge_is_at_half_dose_with_a_penumbra_of_5_mm():
    edge = profile(np.array([47.5, 50, 52.5]), 100, PENUMBRA_MM)
    assert edge == pytest.approx([0.8, 0.5, 0.2], abs=0.01)


def test_the_same_contours_get_another_dose_from_other_beams(new_patient):
    _, liver, _, ptv = new_patient.structures()
    turned = replace(
        new_patient.technique, gantry_deg=tuple(a + 180 for a in new_patient.technique.gantry_deg)
    )
    doses = [each.dose() for each in (new_patient, replace(new_patient, technique=turned))]

    first, second = (compute_dvh(liver, dose).mean_gy for dose in doses)

    assert abs(first - second) > 0.05 * first
    assert [evaluate(compute_dvh(ptv, dose), "D95%[Gy]") for dose in doses] == pytest.approx(
        [50, 50], rel=0.04
    )


def test_the_cohort_is_like_the_papers_and_marked_as_simulated(liver_cohort, new_patient):
    cases = find_cases(liver_cohort).cases
    plans = [case.plans[0] for case in cases]

    assert len(cases) == 24 and all(case.simulated for case in cases)
    assert {len(plan.beams) for plan in plans} == {7, 9}
    assert all(plan.fractions == 5 and 25 <= plan.prescription_gy <= 50 for plan in plans)
    assert dicom_files(new_patient, "N", 0, with_dose=False) == dicom_files(
        new_patient, "N", 0, with_dose=False
    )


def test_the_demos_examples_name_its_samples(tmp_path):
    samples = DEMO.samples(tmp_path)
    assert {example.sample for example in DEMO.examples} == set(samples)
    assert len(find_cases([tmp_path]).cases) == 3
