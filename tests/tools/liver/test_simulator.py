from dataclasses import replace

import pytest

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.metrics import evaluate
from app.formats.cases.intake import find_cases
from app.tools.liver.simulate import DEMO, dicom_files


def test_the_good_plan_meets_the_starter_protocols_coverage(new_patient):
    dvh = compute_dvh(new_patient.structures[-1], new_patient.dose())
    assert evaluate(dvh, "V100%[%]", 50) >= 95 and evaluate(dvh, "V90%[%]", 50) == 100


def test_the_same_contours_get_another_dose_from_other_beams(new_patient):
    _, liver, _, ptv = new_patient.structures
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

    assert len(cases) == 19 and all(case.simulated for case in cases)
    assert {len(plan.beams) for plan in plans} == {7, 9}
    assert all(plan.fractions == 5 and 25 <= plan.prescription_gy <= 50 for plan in plans)
    assert dicom_files(new_patient, "N", 0, with_dose=False) == dicom_files(
        new_patient, "N", 0, with_dose=False
    )


def test_the_demos_examples_name_its_samples(tmp_path):
    samples = DEMO.samples(tmp_path)
    assert {example.sample for example in DEMO.examples} == set(samples)
    assert len(find_cases([tmp_path]).cases) == 3
