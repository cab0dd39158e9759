"""The plan check, on boxes whose doses have a closed form."""

import re

import numpy as np
import pydicom
import pytest

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.booleans import difference
from app.dosimetry.geometry.structure import Structure
from app.formats.dicom import writing
from app.formats.patient import Patient
from app.tools.liver.method.structures import Definition
from tests.support.commands import foredose
from tests.support.shapes import prism
from tests.support.web import text_of

PATIENT = Patient(id="SIM-BOX", name="Simulated, Box")
FRAME = writing.new_uid("liver boxes")
PLANES_MM, MIDDLE_MM = np.arange(-47.5, 50, 5), np.arange(-7.5, 10, 5)
AXIS_MM = np.arange(-60, 101, 2.0)
LIVER_GOALS = (
    "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15\nLiver, 5 fractions, Child-Pugh A: CV15Gy[cc] >= 700"
)
DUODENUM_GOAL = "Duodenum, 5 fractions: D0.5cc[Gy] <= 30"
BOXES = {
    "Liver": prism(50, PLANES_MM),  # 1000 cc
    "GTV": prism(10, MIDDLE_MM, 30),  # 8 cc
    "PTV": prism(12, MIDDLE_MM, 30),
    "Duodenum": prism(10, MIDDLE_MM, 80),
}


def dose(liver_gy=8.0, target_gy=50.0, duodenum_gy=20.0):
    """Even doses in the liver, in a box just around the PTV, and past the liver's edge."""
    z, y, x = np.meshgrid(AXIS_MM, AXIS_MM, AXIS_MM, indexing="ij")
    near_target = (abs(x - 30) <= 14) & (abs(y) <= 14) & (abs(z) <= 12)
    values = np.where(near_target, target_gy, np.where(x > 60, duodenum_gy, liver_gy))
    return DoseGrid.regular(values, (-60, -60, -60), 2)


def write(folder, grid=None, regimen=(50, 5), **changes):
    structures = [shape.renamed(name) for name, shape in (BOXES | changes).items() if shape]
    contours = writing.structure_set_file(PATIENT, structures, FRAME, simulated=True)
    gy, fractions = regimen
    plan = writing.plan_file(
        PATIENT, FRAME, structure_set=contours, prescription_gy=gy, fractions=fractions, label="SBRT"
    )
    folder.mkdir(exist_ok=True)
    (folder / "RS.dcm").write_bytes(contours)
    (folder / "RP.dcm").write_bytes(plan)
    if grid:
        (folder / "RD.dcm").write_bytes(writing.dose_file(PATIENT, grid, FRAME, plan=plan))
    return folder


def curves(grid, names=("Liver-GTV", "PTV", "Duodenum")):
    shapes = BOXES | {"Liver-GTV": difference(BOXES["Liver"], BOXES["GTV"])}
    return {name: compute_dvh(shapes[name], grid) for name in names}


def raystation(dvhs, plan="SBRT (CT 1)"):
    """RayStation states neither volumes, nor a prescription, nor fractions."""
    lines = ["#PatientName:Simulated^Box", f"#PatientId:{PATIENT.id}", f"#Dosename:Plan dose: {plan}"]
    for name, dvh in dvhs.items():
        lines += [f"#RoiName:{name}", "#Roi volume fraction outside grid: 0%", "#Dose unit: Gy"]
        lines += [f"{gy:.2f}\t{100 * dvh.fraction_at(gy):.4f}" for gy in np.arange(0, 60, 0.05)]
    return "\n".join(lines)


def run(folder, *words, goals=(LIVER_GOALS,), grade="A"):
    options = (word for goal in goals for word in ("--goal", goal))
    ran = foredose("liver", "check", folder, "--child-pugh", grade, *words, *options)
    assert ran.code == 0, ran.err
    return ran


def result_of(folder, *words, **given):
    return run(folder, *words, "--json", **given).lines[0]


def check(folder, *words, **given):
    """The JSON result, and the headline."""
    return result_of(folder, *words, **given), run(folder, *words, **given).out.splitlines()[1]


def upload(client, *paths):
    files = [("files", (path.name, path.read_bytes())) for path in paths]
    return client.post("/api/v1/cases", files=files).json()["cases"][0]["id"]


def test_a_sound_plan_is_named_and_meets_the_goals_of_every_organ(tmp_path):
    result, headline = check(write(tmp_path, dose()), goals=[LIVER_GOALS, DUODENUM_GOAL])

    assert (result["verdict"], result["plan"], result["not_judged"]) == ("goals_met", "SBRT", [])
    assert result["target_d95_pct"] == pytest.approx(100, abs=0.01)
    assert headline == "Plan “SBRT” meets every goal for the uninvolved liver and Duodenum."


@pytest.mark.parametrize("drawn_as", ["Duodenum", "OAR_duodenum"])
def test_another_organs_goal_is_judged(tmp_path, drawn_as):
    write(tmp_path, dose(duodenum_gy=52), **({"Duodenum": None} | {drawn_as: BOXES["Duodenum"]}))

    result, headline = check(tmp_path, goals=[LIVER_GOALS, DUODENUM_GOAL])

    assert [goal["met"] for goal in result["goals"]] == [True, True, False]
    assert (result["verdict"], result["goals"][2]["planned"]) == (
        "goals_not_met",
        pytest.approx(52, abs=0.01),
    )
    assert headline == f"Plan “SBRT” misses a goal: {drawn_as} D0.5cc is 52.0 Gy (goal ≤ 30 Gy)."


@pytest.mark.parametrize(
    ("goal", "name"),
    [
        ("Lver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15", "Lver"),
        ("Stomach, 5 fractions: D0.5cc[Gy] <= 30", "Stomach"),
        ("Duodenum, 5 fractions: D100cc[Gy] <= 30", "Duodenum"),
        ("PTV_3000, 5 fractions: D95%[Gy] >= 30", "PTV_3000"),
    ],
    ids=["misspelt", "empty", "too small", "another target"],
)
def test_a_goal_that_cannot_be_judged_is_listed_and_never_met(tmp_path, goal, name):
    write(tmp_path, dose(), Stomach=Structure.empty(""))

    result, headline = check(tmp_path, goals=[LIVER_GOALS, goal])

    unknown = result["goals"][2]
    assert (result["verdict"], unknown["structure"], unknown["met"]) == ("incomplete", name, None)
    assert unknown["withheld"] and name in headline and "meets" not in headline


@pytest.mark.parametrize(
    ("liver_gy", "grade", "statuses", "verdict"),
    [
        (8, "A", ["met", "met"], "goals_met"),
        (13.5, "A", ["variation", "met"], "variation"),
        (13.5, "none", ["met", "met"], "goals_met"),
        (8, "B", ["variation", "met"], "variation"),
        (13.5, "B", ["not_met", "not_met"], "goals_not_met"),
    ],
)
def test_the_starters_judge_each_liver_function_as_the_plan_tool_does(
    tmp_path, liver_gy, grade, statuses, verdict
):
    result, headline = check(write(tmp_path, dose(liver_gy, 51)), goals=(), grade=grade)
    (same,) = foredose("plan", "check", tmp_path, "--child-pugh", grade, "--json").lines

    assert ([goal["status"] for goal in result["goals"][:2]], result["verdict"]) == (statuses, verdict)
    assert same["verdict"] == verdict and same["protocol"] == result["protocol"]
    assert [(g["value"], g["status"]) for g in same["goals"]] == [
        (g["value"], g["status"]) for g in result["goals"]
    ]
    assert not result["protocol"]["confirmed"] and "Stomach, Bowel_Small" in result["not_judged"][0]
    assert "Stomach" not in headline


def test_a_target_named_for_a_lower_dose_is_held_to_that(tmp_path):
    write(tmp_path, dose(8, 51, 42), Duodenum=None, PTV_3000=BOXES["Duodenum"])
    result = result_of(tmp_path, "--target", "PTV", "--target", "PTV_3000", goals=())
    assert (result["verdict"], result["target_d95_pct"]) == ("goals_met", pytest.approx(102, abs=0.01))
    assert "“PTV_3000” is meant to receive 30 Gy, but its D95% is 42.0 Gy." in str(result["warnings"])


def test_an_underdosed_target_leads_the_headline(tmp_path, liver_training):
    write(tmp_path, dose(liver_gy=2, target_gy=36))

    result, headline = check(tmp_path, "--model", liver_training[0], goals=())

    assert (result["verdict"], result["target_d95_pct"]) == (
        "target_undercovered",
        pytest.approx(72, abs=0.01),
    )
    assert "“SBRT” underdoses its target: D95% is 72% of the prescription" in headline
    assert "keeps" not in headline and "meets" not in headline
    assert set(result["metric_verdicts"].values()) <= {"withheld", "improvable"}


def test_a_small_underdosed_target_is_not_hidden_by_a_large_one(tmp_path):
    write(tmp_path, dose(), PTV2=prism(3, [-2.5, 2.5], -30))  # 3% of the two together
    result = result_of(tmp_path, "--target", "PTV", "--target", "PTV2")
    assert (result["verdict"], result["target_d95_pct"]) == (
        "target_undercovered",
        pytest.approx(16, abs=0.01),
    )


def test_a_liver_that_no_goal_covers_gets_no_reassurance(tmp_path, good_plan, liver_training):
    alone = result_of(write(tmp_path, dose(17)), grade="B")
    others_met = check(tmp_path, goals=[LIVER_GOALS, DUODENUM_GOAL], grade="B")
    predicted = check(good_plan, "--model", liver_training[0], grade="B")

    assert alone["verdict"] == "not_judged"
    for result, headline in others_met, predicted:
        assert result["verdict"] == "incomplete"
        assert "is incomplete. The dose to Liver was not checked against any limit" in headline
        assert "keeps" not in headline and "meets" not in headline


def test_a_narrow_miss_shows_the_digit_that_decides_it(tmp_path):
    mean_gy = result_of(write(tmp_path, dose(8.04, 8.04, 8.04), (8, 5)))["planned"]["Mean[Gy]"]
    goal = "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 8"

    shown = " ".join(foredose("liver", "check", tmp_path, "--child-pugh", "A", "--goal", goal).out.split())

    assert mean_gy == pytest.approx(8.04, abs=0.001)
    assert "Dmean ≤ 8 Gy 8.04 Gy −0.04 ✕ Not met" in shown and "Planned mean dose 8.04 Gy" in shown


@pytest.mark.parametrize(
    ("doses", "regimen", "verdict"),
    [
        ({}, (50, 5), "goals_met"),
        ({"duodenum_gy": 52}, (50, 5), "goals_not_met"),
        ({"target_gy": 40}, (50, 5), "target_undercovered"),
        ({}, (50, 3), "not_judged"),
    ],
)
def test_an_export_and_the_rtdose_give_one_verdict(tmp_path, doses, regimen, verdict):
    grid, goals = dose(**doses), [LIVER_GOALS, DUODENUM_GOAL]
    (write(tmp_path / "export", None, regimen) / "plan.dvh").write_text(raystation(curves(grid)))

    exported = result_of(tmp_path / "export", goals=goals)
    computed = result_of(write(tmp_path / "grid", grid, regimen), goals=goals)

    for result in exported, computed:
        assert (result["verdict"], result["plan"], result["fractions"]) == (verdict, "SBRT", regimen[1])
    assert exported["target_d95_pct"] == pytest.approx(computed["target_d95_pct"], abs=0.2)
    assert [goal["met"] for goal in exported["goals"]] == [goal["met"] for goal in computed["goals"]]


def test_an_export_without_the_target_says_that_coverage_is_unknown(tmp_path):
    (write(tmp_path) / "plan.dvh").write_text(raystation(curves(dose(), ["Liver-GTV"])))
    result, headline = check(tmp_path)
    assert result["target_d95_pct"] is None
    assert headline.startswith("The check of plan “SBRT” is incomplete. The coverage of PTV is unknown.")


def test_the_models_fractions_are_not_assumed_beside_an_rtplan_of_others(tmp_path, liver_training):
    (write(tmp_path, None, (50, 3)) / "plan.dvh").write_text(raystation(curves(dose()), "Copy (CT 1)"))
    ran = foredose("liver", "check", tmp_path, "--model", liver_training[0], "--prescription-gy", 50)
    assert (ran.code, ran.out) == (1, "") and "number of fractions is unknown" in ran.err


@pytest.mark.parametrize("name", ["SBRT (CT 1)", "Replan (CT 1)"])
def test_a_replans_export_is_never_passed_over_for_the_old_rtdose(tmp_path, name):
    (write(tmp_path, dose()) / "new.dvh").write_text(raystation(curves(dose(17)), name))
    regimen = ("--prescription-gy", 50, "--fractions", 5)

    asked = foredose("liver", "check", tmp_path, *regimen)

    assert (asked.code, asked.out) == (1, "") and f"“{name} (DVH export)”" in asked.err
    assert result_of(tmp_path, *regimen, "--plan", f"{name} (DVH export)")["verdict"] == "goals_not_met"


def test_an_export_of_the_same_dose_asks_nothing(tmp_path):
    (write(tmp_path, dose()) / "same.dvh").write_text(raystation(curves(dose())))
    assert result_of(tmp_path)["verdict"] == "goals_met"


def test_the_page_offers_a_replans_export(api, pages, tmp_path):
    (write(tmp_path, dose()) / "new.dvh").write_text(raystation(curves(dose(17))))
    case = {"case_id": upload(api(), *tmp_path.glob("*.d*")), "child_pugh": "A"}

    asked = pages().submit("/liver/check", case)

    assert "(DVH export)</option>" in asked.text and "meets every goal" not in asked.text
    chosen = pages().submit("/liver/check", case | {"plan": "SBRT (CT 1) (DVH export)"})
    assert "misses 2 goals" in text_of(chosen)


def test_a_nameless_table_is_used_once_its_patient_is_confirmed(tmp_path):
    dvhs = curves(dose(17))
    rows = [[gy, *(100 * dvh.fraction_at(gy) for dvh in dvhs.values())] for gy in np.arange(0, 60, 0.1)]
    header = ",".join(["Dose [Gy]", *(f"{name} [%]" for name in dvhs)])
    np.savetxt(write(tmp_path) / "dvh.csv", rows, "%.3f", ",", header=header, comments="")

    assert "--same-patient" in foredose("liver", "check", tmp_path).err
    assert result_of(tmp_path, "--same-patient")["verdict"] == "goals_not_met"


def test_an_effective_dose_is_judged_only_on_the_users_word(tmp_path):
    path = write(tmp_path, dose()) / "RD.dcm"
    dataset = pydicom.dcmread(path)
    dataset.DoseType = "EFFECTIVE"
    dataset.save_as(path)

    result, headline = check(tmp_path)

    assert (result["verdict"], [goal["met"] for goal in result["goals"]]) == ("incomplete", [None, None])
    assert "is incomplete. Its dose is an effective dose" in headline
    assert result_of(tmp_path, "--rbe-weighted")["verdict"] == "goals_met"
    assert "effective dose" in foredose("liver", "train", tmp_path, "--out", tmp_path / "model.json").err


def test_a_comparison_that_would_promise_a_false_saving_is_refused(tmp_path):
    lower = foredose("liver", "check", write(tmp_path / "a", dose()), "--prescription-gy", 40)
    two_lesions = write(
        tmp_path / "b", dose(duodenum_gy=50), Liver=prism(70, PLANES_MM, 20), GTV2=prism(5, [-2.5, 2.5], 75)
    )

    assert "prescribes 50 Gy, not 40 Gy" in lower.err
    assert "“GTV2” receives 50 Gy, but lies outside" in foredose("liver", "check", two_lesions).err


@pytest.mark.parametrize("undrawn", [slice(1, None, 2), [5, 6, 20, 30]], ids=["alternate", "some"])
def test_a_liver_with_undrawn_slices_gives_the_whole_livers_result(tmp_path, undrawn):
    planes = np.arange(-48.75, 50, 2.5)
    middle = planes[abs(planes) < 10]
    shapes = {"GTV": prism(10, middle, 30), "PTV": prism(12, middle, 30), "Duodenum": prism(10, planes, 80)}

    result = result_of(write(tmp_path, dose(), Liver=prism(50, np.delete(planes, undrawn)), **shapes))

    assert result["organ_cc"] == pytest.approx(992, rel=0.03) and result["verdict"] == "goals_met"
    # Planes that are evenly spaced are the structure's own slices, with nothing to interpolate.
    is_remarked = any("Liver" in warning["message"] for warning in result["warnings"])
    assert is_remarked or isinstance(undrawn, slice)


@pytest.mark.parametrize(
    "definition",
    [
        Definition(minus=("GTV", "ITV"), target=("PTV", "Boost")),
        Definition(minus=("Tumour",), target=("_Envelope",)),
    ],
    ids=["several", "unusual names"],
)
def test_command_page_and_api_apply_the_models_own_structures(
    api, pages, clinic, liver_model, tmp_path, definition
):
    parameters = liver_model.parameters.model_copy(update={"definition": definition})
    model = liver_model.model_copy(update={"parameters": parameters})
    (tmp_path / "model.json").write_bytes(model.to_bytes())
    with clinic.transaction() as session:
        registry.set_active(session, SYSTEM, registry.add_version(clinic, session, SYSTEM, model), "test")
    more = {"ITV": prism(11, MIDDLE_MM, 30), "Tumour": prism(8, MIDDLE_MM, 30)}
    more |= {"Boost": prism(6, MIDDLE_MM, 30), "_Envelope": prism(13, MIDDLE_MM, 30)}
    folder = write(tmp_path / "case", dose(), **more)
    case = {"case_id": upload(api(), *folder.iterdir()), "child_pugh": "A"}

    for command, route, page in ("predict", "predictions", "/liver"), ("check", "checks", "/liver/check"):
        words = ("liver", command, folder, "--model", tmp_path / "model.json", "--child-pugh", "A", "--json")
        (by_command,) = foredose(*words).lines
        by_api = api().post(f"/api/v1/liver/{route}/preview", json=case).json()
        proposed = chosen_structures(pages().get(page, params={"case": case["case_id"]}))
        saved = pages().submit(page, case | proposed | {"action": "save"})
        by_page = api().get(f"/api/v1{saved.url.path}").json()

        assert by_api["definition"] == definition.model_dump(mode="json")
        assert by_api == {key: by_command[key] for key in by_api} == {key: by_page[key] for key in by_api}


def chosen_structures(response):
    """The structures that a page's form has ticked."""
    boxes = re.findall(r"<input[^>]* checked[^>]*>", response.text)
    pairs = [tuple(re.search(f' {key}="([^"]*)"', box)[1] for key in ("name", "value")) for box in boxes]
    return {field: [value for name, value in pairs if name == field] for field in ("minus", "target")}


def test_adding_the_dose_keeps_the_structures_confirmed_in_the_prediction(api, pages, tmp_path):
    write(tmp_path, dose(), ITV=prism(11, MIDDLE_MM, 30), Boost=prism(6, MIDDLE_MM, 30))
    case = {"case_id": upload(api(), tmp_path / "RS.dcm")}
    confirmed = {"minus": ["ITV"], "target": ["PTV", "Boost"]}
    client = pages()
    assert client.submit(
        "/liver", case | confirmed | {"prescription_gy": 50, "action": "save"}
    ).url.path.startswith("/records/")

    files = [("files", (name, (tmp_path / name).read_bytes())) for name in ("RP.dcm", "RD.dcm")]
    shown = client.submit("/liver/check/upload", case, files=files)

    assert chosen_structures(shown) == confirmed


@pytest.mark.parametrize("seed", range(3))
def test_an_unrelated_structure_changes_nothing(tmp_path, seed):
    random = np.random.default_rng(seed)
    planes = random.uniform(-20, 20) + random.uniform(0.5, 3) * np.arange(5)
    clip = prism(random.uniform(1, 5), planes, random.uniform(-40, 40))
    folders = write(tmp_path / "plain", dose()), write(tmp_path / "more", dose(), Clip=clip)

    plain, more = (check(folder, goals=[LIVER_GOALS, DUODENUM_GOAL]) for folder in folders)

    assert more == plain


def test_the_json_lists_what_is_not_judged_as_phrases_and_the_headline_as_sentences(tmp_path):
    result, headline = check(write(tmp_path, dose()), goals=[LIVER_GOALS, "Stomach: D0.5cc[Gy] <= 30"])
    assert result["not_judged"] == ["1 goal for Stomach"]
    assert headline.endswith("is incomplete. 1 goal is not evaluable (Stomach).")


def test_a_required_organ_that_is_absent_counts_against_the_goals_met(tmp_path):
    shown = run(write(tmp_path, dose()), goals=[LIVER_GOALS, "Stomach: D0.5cc[Gy] <= 30"]).out
    assert "2 of 3" in shown and "2 of 2" not in shown
