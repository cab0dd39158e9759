"""Which dose and which plan a result is of, and what it says about them."""

import random

import pytest
from pytest import approx

from app.dosimetry.metrics import MetricUnavailable
from app.dosimetry.radiobiology import RECTUM_LKB, declared, ntcp
from app.errors import AmbiguousError, InputError
from app.formats.cases.intake import find_cases
from app.formats.cases.plan_dvhs import dvh_choices, plan_dvhs
from app.notices import collecting
from app.toolkit.dvh.display import curves_csv, metrics_csv
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import case_dvhs, summarise
from tests.support import dvh_samples
from tests.support.dicom_samples import box, case_of, dose, encoded, image, item, plan, sources, structure_set

LIVER = structure_set([("Leber", box(12, range(-10, 11, 2)))])  # 12.7 cc


def found_in(*files, choice=None):
    """The plan's DVHs, and the codes of the cautions that came with them."""
    case = case_of(LIVER, *files)
    with collecting() as noticed:
        found = plan_dvhs(case, case.structure_set(), choice)
    return found, [notice.code for notice in noticed if notice.severity == "caution"]


def raystation(name, uniform_gy=None):
    text = dvh_samples.raystation().replace("dose: A", f"dose: {name}")
    if uniform_gy:
        rows = f"0\t100\n{100 * uniform_gy - 1}\t100\n{100 * uniform_gy + 1}\t0\n"
        text = text[: text.index("0.000\t")] + rows
    return text.encode()


def test_a_dose_never_takes_the_plan_that_it_does_not_name():
    found, cautions = found_in(plan([(39, {1: 1})]), dose(uniform_gy=60, plan_uid="1.7"))
    assert (found.plan, found.name, cautions) == (None, "3.dcm", ["plan_unmatched"])


def test_the_vmat_dose_is_not_reported_as_the_imrt_plan(shared_data):
    folder = shared_data / "dicom/brain_two_plans_raystation"
    (case,) = find_cases(folder / name for name in ("RS.dcm", "RP.dcm", "RD2.dcm")).cases
    assert plan_dvhs(case, case.structure_set()).name == "RD2.dcm"


@pytest.mark.parametrize(
    ("dose_gy", "name", "code"), [(60, "Plan A", "plan_assumed"), (14, "3.dcm", "plan_unmatched")]
)
def test_broken_references_fall_back_on_the_frame_unless_the_dose_contradicts_the_plan(dose_gy, name, code):
    broken = plan(instance_uid="1.9", ReferencedStructureSetSequence=[item(ReferencedSOPInstanceUID="1.8")])
    found, cautions = found_in(broken, dose(uniform_gy=dose_gy))
    assert (found.name, cautions) == (name, [code])


def test_an_effective_dose_is_converted_only_on_the_users_word():
    found, cautions = found_in(plan(), dose(uniform_gy=60, DoseType="EFFECTIVE"))
    dvh = found.dvh("Leber")
    assert (cautions, dvh.mean_gy) == (["effective_dose"], approx(60))
    with pytest.raises(MetricUnavailable, match="effective dose"):
        ntcp(declared(dvh, False), RECTUM_LKB, 20)
    # EQD2 is 72 Gy, and Φ((72 - 76.9) / (0.13 × 76.9)) = 0.312.
    assert ntcp(declared(dvh, True), RECTUM_LKB, 20) == approx(0.312, abs=0.001)


def test_an_effective_dose_is_shown_as_such_in_the_summary_and_its_files():
    case = case_of(LIVER, plan(), dose(uniform_gy=60, DoseType="EFFECTIVE"))
    summary = summarise(case, DvhRequest())
    assert [notice.code for notice in summary.warnings] == ["effective_dose"]
    assert b"not a physical dose" in metrics_csv(summary)
    assert b"Effective dose (Gy)" in curves_csv(summary, case_dvhs(case, DvhRequest()).curves)


def test_a_sum_of_fraction_groups_is_said_to_be_one():
    case = case_of(LIVER, plan([(25, {1: 1}), (5, {2: 1})]), dose(uniform_gy=60))
    (notice,) = summarise(case, DvhRequest()).warnings
    assert "sum of its 2 fraction groups, of 25 + 5" in notice.message


def test_one_fractions_dose_that_claims_to_be_the_plans_gets_a_caution():
    (notice,) = summarise(case_of(LIVER, plan(), dose(uniform_gy=3)), DvhRequest()).warnings
    assert notice.code == "dose_below_prescription"


@pytest.mark.parametrize(
    ("exported", "label", "fractions"),
    [
        ("SBRT (CT 1)", "SBRT", 3),
        ("sbrt (v2) (CT (4D))", "SBRT (v2)", 3),
        ("Liver SBRT 45 Gy in 3 (CT)", "Liver SBRT 45 Gy", 3),
        ("SBRT (v2) (CT 1)", "SBRT", None),
        ("SBRT replan (CT 1)", "SBRT", None),
    ],
)
def test_an_export_finds_its_own_rtplan_and_no_other(exported, label, fractions):
    found, cautions = found_in(plan([(3, {1: 1})], RTPlanLabel=label), raystation(exported))
    assert (found.plan and found.plan.fractions) == fractions
    assert cautions == ([] if fractions else ["plan_unmatched"])
    assert found.dvh("Leber").mean_gy == approx(30)


def test_an_export_does_not_take_a_plan_of_another_prescription():
    found, cautions = found_in(plan(RTPlanLabel="A"), dvh_samples.eclipse().encode())
    assert (found.plan, found.exported_gy, cautions) == (None, 50, ["plan_unmatched"])


@pytest.mark.parametrize("name", ["Replan (CT)", "Plan A (CT)"])
def test_an_export_of_a_replan_beside_the_rtdose_is_a_choice(name):
    files = plan(), dose(uniform_gy=60), raystation(name)
    with pytest.raises(AmbiguousError, match="DVH export"):
        found_in(*files)
    case = case_of(LIVER, *files)
    chosen = [found_in(*files, choice=key) for key in dvh_choices(case, case.structure_set())]
    assert [found.dvh("Leber").mean_gy for found, _ in chosen] == approx([60, 30])
    assert chosen[0][1] == ["export_unused"]


def test_an_export_of_the_same_dose_raises_no_question():
    found, cautions = found_in(plan(), dose(uniform_gy=60), raystation("Plan A (CT)", 60))
    assert (found.source, cautions) == ("grid", [])


@pytest.mark.parametrize("text", [dvh_samples.tomotherapy(), dvh_samples.table()])
def test_a_nameless_export_is_a_patients_only_once_confirmed(text):
    files = sources(LIVER, plan(), text.encode())
    (nameless,) = (case for case in find_cases(files).cases if case.dvh_exports)
    with pytest.raises(AmbiguousError, match="names no patient"):
        nameless.structure_set()
    (case,) = find_cases(files, same_patient=True).cases
    found = plan_dvhs(case, case.structure_set())
    assert (case.patient.id, found.name, found.dvh("Leber").mean_gy) == ("P1", "Plan A", approx(30))
    two = find_cases(sources(LIVER, structure_set(PatientID="P2"), text.encode()), same_patient=True)
    assert [error.file for error in two.errors] == ["3.dcm"]


def test_an_unrelated_plan_dose_or_file_never_changes_a_result_silently():
    elsewhere = {"ReferencedStructureSetSequence": [item(ReferencedSOPInstanceUID="1.8")]}
    own_plan, own_dose, own_export = plan(), dose(uniform_gy=60), raystation("Plan A (CT)")
    starts = [[own_plan, own_dose], [own_dose], [own_plan, own_export], [own_export], [dose(plan_uid="")]]
    unrelated = [
        plan([(39, {1: 1})], targets=[("SITE", 78)], instance_uid="1.7", RTPlanLabel="Other"),
        plan([(5, {1: 1})], targets=[("SITE", 50)], instance_uid="1.6", RTPlanLabel="Old", **elsewhere),
        plan(instance_uid="1.5", RTPlanLabel="QA", FrameOfReferenceUID="1.9", **elsewhere),
        dose(uniform_gy=78, plan_uid="1.7"),
        dose(uniform_gy=50, plan_uid="1.6"),
        dose(uniform_gy=2, plan_uid="1.5", FrameOfReferenceUID="1.9"),
        dose(uniform_gy=20, plan_uid="1.4", summation="BEAM", group=1, beams=[1]),
        dose(uniform_gy=9, offsets_mm=(0,)),
        raystation("Boost (CT)", 14),
        image(),
        b"Notes on the plan.",
    ]
    as_bytes = lambda files: [each if isinstance(each, bytes) else encoded(each) for each in files]  # noqa: E731
    starts, unrelated, chance, answered = [*map(as_bytes, starts)], as_bytes(unrelated), random.Random(1), 0

    def result(files):
        found, cautions = found_in(*files)
        regimen = found.plan and (found.plan.label, found.plan.prescription_gy, found.plan.fractions)
        return (round(found.dvh("Leber").mean_gy, 3), regimen), set(cautions)

    for start in starts:
        before, cautions_before = result(start)
        for _ in range(30):
            try:
                after, cautions = result(start + chance.sample(unrelated, chance.randint(1, 3)))
            except InputError:
                continue
            answered += 1
            assert after[0] == before[0]
            assert after == before or cautions - cautions_before
    assert answered > 30
