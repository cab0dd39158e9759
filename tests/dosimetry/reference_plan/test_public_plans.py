import numpy as np
import pytest

from app.dosimetry.metrics import evaluate
from app.dosimetry.reference_plan.intent import FULL_ARC_DEG, NINE_FIELDS_DEG
from tests.support import reference_plans as public

SCORED = [*(f"D{pct}%[Gy]" for pct in range(10, 100, 10)), "Mean[Gy]"]


@pytest.fixture(scope="module")
def liver(shared_data):
    return public.only_case(shared_data / "dicom" / "liver_and_ptv").structure_set().structure("LIVER")


@pytest.mark.parametrize("name", public.CLINICAL)
def test_mean_doses_are_within_7_percent_of_a_clinical_plans(shared_data, name):
    errors = public.mean_dose_errors(public.CLINICAL[name], public.only_case(shared_data / "dicom" / name))
    assert np.sqrt(np.mean(errors**2)) < 0.07


def test_openkbp_plans_are_predicted_and_mostly_in_the_band(shared_data):
    rows = []
    for path in sorted((shared_data / "openkbp" / "validation").iterdir())[:8]:
        planner, real = public.OPENKBP.read(public.only_case(path))
        plan = planner.plan()
        for organ, dvh in real.items():
            banded = plan.banded(organ)
            rows += [(evaluate(dvh, metric), *banded.metric(metric)) for metric in SCORED]
    real, expected, low, high = np.transpose(rows) / 70
    assert np.mean((expected - real) ** 2) < 0.0054
    assert 0.8 < np.mean((low <= real) & (real <= high)) < 0.97


@pytest.mark.parametrize("gantry_deg", [FULL_ARC_DEG, NINE_FIELDS_DEG], ids=["arc", "fields"])
@pytest.mark.parametrize(("share", "least", "most"), [(0.017, 0.10, 0.18), (0.069, 0.22, 0.38)])
def test_mean_liver_dose_is_that_of_published_cohorts(liver, share, least, most, gantry_deg):
    assert least < public.ball_in_liver(liver, share * liver.volume_cc, gantry_deg)[0] < most


@pytest.mark.parametrize("volume_cc", [7.4, 50, 163])
def test_fall_off_is_within_the_rtog_variation(liver, volume_cc):
    assert 2.5 < public.ball_in_liver(liver, volume_cc, FULL_ARC_DEG)[1] < public.R50_VARIATION[volume_cc]
