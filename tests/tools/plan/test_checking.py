"""`foredose plan check`, on phantoms whose doses have a closed form and on real exports."""

import csv

import numpy as np
import pytest

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import evaluate
from app.dosimetry.phantoms import LinearDose, RadialDose, Sphere
from app.toolkit.commissioning.phantom_cases import contoured, course_files
from app.tools.plan.simulate import write_samples
from tests.support import references
from tests.support.commands import foredose

# The dose is 20 Gy at the origin and rises by 0.4 Gy/mm along x, so a ball's mean is its centre's dose.
SOLIDS = {
    "Liver": Sphere(40),
    "GTV": Sphere(8, (25, 0, 0)),
    "PTV": Sphere(10, (25, 0, 0)),
    "OAR_duodenum": Sphere(10, (-25, 0, 0)),
    "Lt Kidney": Sphere(12, (-25, 20, 0)),
    "Rt Kidney": Sphere(6, (0, 20, 0)),
}
GRID = LinearDose(20, 0.4, 0).grid(Sphere(48), 2)
GOALS = {
    "Duodenum: D0.5cc[Gy] <= 12 / 14": "variation",
    "Duodenum: Mean <= 11": "met",
    "Liver: V20Gy <= 40": "not_met",
    "Kidneys: Mean <= 11": "not_met",
    "PTV: V100% >= 95": "met",
    "Stomach: Mean <= 30": "not_evaluable",
}


def write(folder, changes=None, grid=GRID, regimen=(25, 5), label="A", more=()):
    solids = {name: solid for name, solid in (SOLIDS | (changes or {})).items() if solid}
    folder.mkdir(exist_ok=True)
    for name, data in course_files([*contoured(solids, 2), *more], grid, regimen, label).items():
        (folder / name).write_bytes(data)
    return folder


def run(folder, *words, goals=()):
    return foredose("plan", "check", folder, *words, *(word for goal in goals for word in ("--goal", goal)))


def check(folder, *words, goals=()):
    ran = run(folder, *words, "--json", goals=goals)
    assert ran.code == 0, ran.err
    return ran.lines[0]


def statuses(result):
    return [goal["status"] for goal in result["goals"]]


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    return write(tmp_path_factory.mktemp("plan"), more=[Structure.empty("Stomach")])


def test_each_goal_has_its_value_margin_and_status_in_the_order_given(phantom):
    result, shown = check(phantom, goals=GOALS), run(phantom, goals=GOALS).out

    assert (statuses(result), result["verdict"]) == (list(GOALS.values()), "goals_not_met")
    _, mean, share, kidneys, _, empty = result["goals"]
    assert (mean["structure"], mean["metric"]) == ("OAR_duodenum", "Mean[Gy]")
    assert (mean["value"], mean["margin"], share["value"]) == pytest.approx((10, 1, 50), abs=0.1)
    assert kidneys["value"] == pytest.approx((8 * 10 + 20) / 9, abs=0.05) and empty["value"] is None
    assert "misses 2 goals. The worst: Liver V20Gy is 50." in shown
    assert "1 goal is not evaluable (Stomach)." in shown


@pytest.mark.parametrize(
    "goal",
    [
        "Stomach: Max <= 90",
        "Duodenum: D100cc <= 90",
        "PTV_3000: Min >= 1",
        "Liver - ITV: Mean <= 90",
        "GTV - PTV: Mean <= 90",
        "Liver, 3 fractions: Mean <= 90",
        "Liver, Child-Pugh A: Mean <= 90",
        "Liver: Mean <= 90 at 50 Gy",
    ],
)
def test_a_goal_that_cannot_be_evaluated_is_never_met(phantom, goal):
    result = check(phantom, goals=["Liver: Mean <= 90", goal])
    assert (statuses(result), result["verdict"]) == (["met", "not_evaluable"], "incomplete")
    assert result["goals"][1]["withheld"]


def test_an_absent_optional_structure_is_counted_but_leaves_the_verdict(phantom, tmp_path):
    goals = ["Liver: Mean <= 90", "SpinalCanal, optional: Max <= 90"]
    with_cord = write(tmp_path, {"Cord": Sphere(4)})

    assert check(phantom, goals=goals)["verdict"] == "goals_met"
    assert "Optional and not contoured, so not evaluable" in run(phantom, goals=goals).out
    assert (
        check(phantom, goals=goals[1:])["verdict"] == check(with_cord, goals=goals)["verdict"] == "incomplete"
    )
    assert statuses(check(with_cord, "--structure", "SpinalCanal=cord", goals=goals)) == ["met", "met"]


def test_an_ambiguous_name_stops_until_one_is_chosen(tmp_path):
    write(tmp_path, {"Duodenum1": Sphere(5), "PTV": None, "PTV1": Sphere(5), "PTV2": Sphere(6)})
    for goal, listed in ("Duodenum: Mean <= 11", "OAR_duodenum, Duodenum1"), ("PTV: Min >= 1", "PTV1, PTV2"):
        ran = run(tmp_path, goals=[goal])
        assert (ran.code, ran.out) == (1, "") and listed in ran.err
    assert statuses(check(tmp_path, "--structure", "Duodenum=Duodenum1", goals=["Duodenum: Mean <= 11"])) == [
        "not_met"
    ]


def test_each_target_is_held_to_its_own_prescription(tmp_path):
    write(tmp_path, {"PTV_1000": Sphere(5), "Boost": Sphere(5, (10, 0, 0))})

    result = check(tmp_path, "--protocol", "liver 5", "--target", "boost=20", goals=["Boost: Mean[%] >= 100"])

    covered = [(g["structure"], g["prescription_gy"]) for g in result["goals"] if g["metric"] == "V100%[%]"]
    assert covered == [("PTV", 25), ("PTV_1000", 10)]
    assert result["goals"][-1]["value"] == pytest.approx(120, abs=0.2)
    assert "“PTV_1000” is meant to receive 10 Gy, but its D95% is 18." in str(result["warnings"])


def test_a_boosts_dose_in_a_name_is_no_prescription_to_meet(tmp_path):
    write(tmp_path, {"PTV2_6Gy": Sphere(5, (25, 0, 0))})
    goals = ["PTV2_6Gy: V100% >= 95"]
    assert statuses(check(tmp_path, goals=goals)) == ["not_evaluable"]
    assert statuses(check(tmp_path, "--target", "PTV2_6Gy=31", goals=goals)) == ["not_met"]


def test_a_seed_implant_is_not_judged_by_limits_for_external_beams(shared_data):
    result = check(shared_data / "dicom" / "prostate_ldr_oncentra", "--protocol", "quantec")
    assert set(statuses(result)) == {"not_evaluable"} and "protocol_misfit" in codes(result)


def test_a_protocol_is_chosen_by_the_plan_and_never_met_by_another_fractionation(phantom):
    fitted, other = check(phantom, "--child-pugh", "b"), check(phantom, "--protocol", "liver 3fx")

    assert fitted["protocol"]["name"] == "Liver SBRT, 5 fractions" and "protocol_unconfirmed" in codes(fitted)
    assert [goal["goal"] for goal in fitted["goals"][:2]] == ["Mean[Gy] ≤ 8 / 10", "CV10Gy[cc] ≥ 500"]
    assert set(statuses(other)) == {"not_evaluable"} and codes(other)[1] == "protocol_misfit"
    assert "No protocol is known to fit" in run(phantom, "--child-pugh", "C").err
    assert "fits 2 protocols" in run(phantom, "--protocol", "liver").err


def test_a_protocols_file_gives_the_starters_result(phantom, tmp_path):
    (tmp_path / "own.csv").write_text(foredose("plan", "protocols", "liver 5").out, "utf-8")
    from_file, starter = (check(phantom, "--protocol", each) for each in (tmp_path / "own.csv", "liver 5"))
    assert from_file["goals"] == starter["goals"] and not from_file["protocol"]["confirmed"]


def test_the_lung_fall_off_matches_the_closed_form(tmp_path):
    dose, ptv = RadialDose(60, 45), Sphere(20)
    write(tmp_path, dict.fromkeys(SOLIDS) | {"PTV": ptv, "Lungs": Sphere(48)}, dose.grid(56), (48, 4))

    r50, d2cm = check(tmp_path)["goals"]

    assert r50["value"] == pytest.approx((dose.radius_mm(24) / 20) ** 3, rel=0.01)
    assert r50["limit"] == pytest.approx(np.interp(ptv.volume_cc, [22, 34], [4.5, 4.3]), abs=0.005)
    assert d2cm["value"] == pytest.approx(100 * dose.gy_at(40) / 48, abs=1)
    assert (r50["status"], d2cm["status"]) == ("variation", "met")


def test_a_second_plan_is_set_beside_or_added_only_on_request(tmp_path):
    write(write(tmp_path), grid=LinearDose(10, 0, 0).grid(Sphere(48), 2), regimen=(10, 2), label="B")
    goals = ["Duodenum: Mean <= 15", "PTV: Mean >= 1", "PTV - GTV: Mean >= 1"]

    beside = check(tmp_path, "--plan", "A", "--compare-plan", "B", goals=goals)
    added = check(tmp_path, "--add-plan", "B", goals=goals)
    converted = check(
        tmp_path, "--add-plan", "B", "--sum-alpha-beta-gy", 3, "--protocol", "liver 5", goals=goals[:1]
    )

    assert "Choose one of" in run(tmp_path, goals=goals).err
    assert [each["goals"][1]["value"] for each in (beside, beside["compared"])] == pytest.approx(
        [30, 10], abs=0.05
    )
    assert [goal["value"] for goal in added["goals"]] == pytest.approx([20, 30, 30], abs=0.05)
    assert (added["verdict"], added["added"][0]["plan"]) == ("goals_not_met", "B")
    # A's mean square dose in a ball is 10² + (0.4 × 10)² / 5.
    eqd2_gy = (3 * 10 + (100 + 3.2) / 5) / 5 + 10 * (3 + 5) / 5
    assert (converted["goals"][-1]["value"], converted["goals"][-1]["unit"]) == (
        pytest.approx(eqd2_gy, abs=0.05),
        "Gy EQD2",
    )
    assert {g["status"] for g in converted["goals"][:-1] if g["structure"] != "PTV"} == {"not_evaluable"}


DOSES_GY = np.arange(0, 40, 0.05)
WHO = "SIM-PHANTOM"


def eclipse(dvhs):
    text = (
        f"Patient Name : Simulated, Phantom\nPatient ID : {WHO}\nType : Cumulative Dose Volume Histogram\n\n"
    )
    text += "Plan: A\nTotal dose [Gy]: 25.0\n% for dose (%): 100.0\n\n"
    for name, dvh in dvhs.items():
        text += f"Structure: {name}\nPlan: A\nVolume [cm³]: {dvh.volume_cc:.2f}\n\n"
        text += "Dose [Gy]   Ratio of Total Structure Volume [%]\n"
        text += "".join(f"{gy:10.2f}{100 * dvh.fraction_at(gy):18.4f}\n" for gy in DOSES_GY) + "\n"
    return text


def raystation(dvhs):
    text = f"#PatientName:Simulated^Phantom\n#PatientId:{WHO}\n#Dosename:Plan dose: A\n"
    for name, dvh in dvhs.items():
        text += f"#RoiName:{name}\n#Roi volume fraction outside grid: 0%\n#Dose unit: cGy\n"
        text += "".join(f"{100 * gy:.1f}\t{100 * dvh.fraction_at(gy):.4f}\n" for gy in DOSES_GY)
    return text


def monaco(dvhs):
    text = f"Patient ID: 1~{WHO} | Plan Name: A | Bin Width: 5(cGy) | Dose Units: cGy | Volume Units: %\n\n"
    rows = (
        f"{name}          {100 * gy:.1f}          {100 * dvh.fraction_at(gy):.3f}\n"
        for name, dvh in dvhs.items()
        for gy in DOSES_GY
    )
    return text + "Structure Name |   Dose |   Volume\n" + "".join(rows) + "\n2020-01-01-Wed  12:00:00"


def tomotherapy(dvhs):
    header = "".join(f'"{name}(STANDARD)","Dose (Gy)","Relative Volume (% Normalized)",' for name in dvhs)
    rows = (
        "".join(f",{gy:.2f},{100 * dvh.fraction_at(gy):.4f}," for dvh in dvhs.values()) for gy in DOSES_GY
    )
    return "\n".join([header, *rows])


@pytest.mark.parametrize("vendor", [eclipse, raystation, monaco, tomotherapy])
def test_each_vendors_export_gives_the_rtdoses_statuses_where_it_holds_the_data(tmp_path, vendor):
    dvhs = {each.name: compute_dvh(each, GRID) for each in contoured(SOLIDS, 2)}
    path = write(tmp_path, grid=None) / "dvh.txt"
    path.write_text(vendor(dvhs), "utf-8")
    goals = [*GOALS, "Liver - GTV: Mean <= 90"]
    expected = [*GOALS.values(), "not_evaluable"]

    assert statuses(check(tmp_path, "--same-patient", "--prescription-gy", 25, goals=goals)) == expected
    if vendor is not eclipse:  # the others state no volumes, which then only the contours give
        expected[0] = expected[3] = "not_evaluable"
    assert statuses(check(path, "--prescription-gy", 25, goals=goals)) == expected


def test_goals_on_the_eclipse_phantom_agree_with_eclipses_own_dvhs(shared_data):
    key = references.eclipse_dvhs()
    metrics = {"Mean": 0.3, "D50%": 0.3, "D2cc": 0.3, "D95%": 0.6, "V40Gy": 2, "V20Gy": 2}
    wanted = [(name, metric) for name in key if name != "BODY" for metric in metrics]
    limits = [evaluate(key[name], metric) for name, metric in wanted]
    goals = [f"{name}: {metric} <= 35" for name, metric in wanted]

    result = check(shared_data / "dicom" / "prostate_phantom_eclipse", goals=goals)

    for goal, (_, metric), expected in zip(result["goals"], wanted, limits, strict=True):
        assert goal["value"] == pytest.approx(expected, abs=metrics[metric]), goal
        assert goal["status"] == ("met" if expected <= 35 else "not_met")


def test_a_folder_becomes_one_table_with_a_row_for_each_plan_and_each_failure(tmp_path, plan_samples):
    folders = write_samples(tmp_path / "plans", 2)
    (folders[1] / "RD1.dcm").unlink()

    ran = run(tmp_path / "plans", plan_samples / "plan-two-plans.zip", "--out", tmp_path / "all.csv")

    rows = list(csv.DictReader((tmp_path / "all.csv").read_text("utf-8-sig").splitlines()))
    assert ran.code == 1 and [(row["patient_id"], row["plan"], row["verdict"]) for row in rows] == [
        ("SIM-PLAN-001", "VMAT", "goals_met"),
        ("SIM-PLAN-002", "", "error"),
        ("SIM-PLAN-B", "Conformal", "goals_not_met"),
        ("SIM-PLAN-B", "VMAT", "goals_met"),
    ]
    assert float(rows[2]["Rectum V40.8Gy[%]"]) > 60 and rows[2]["Rectum V40.8Gy[%] status"] == "not_met"
    assert "no dose" in rows[1]["cautions"] and "simulated" in rows[0]["cautions"]


@pytest.mark.parametrize(("regimen", "cautioned"), [((46, 23), True), ((78, 39), False)])
def test_goals_that_all_lie_above_the_prescription_get_a_caution(tmp_path, regimen, cautioned):
    organs = {"Rectum": Sphere(10), "Bladder": Sphere(10, (0, -25, 0))}
    result = check(write(tmp_path, organs, regimen=regimen), "--protocol", "Prostate QUANTEC")
    assert ("goals_above_prescription" in [each["code"] for each in result["warnings"]]) == cautioned
