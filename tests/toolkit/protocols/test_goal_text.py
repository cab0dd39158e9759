import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.dosimetry.metrics import MetricUnavailable
from app.errors import InputError
from app.toolkit.protocols.goal_text import goal_line, parse_goal, parse_goals
from app.toolkit.protocols.prescriptions import named_dose_gy, own_prescriptions
from app.toolkit.protocols.questions import questions
from app.toolkit.protocols.starters import starters

BY_PRESCRIPTION = "Liver-GTV: Mean <= 13 at 50 Gy; 15 at 45 Gy; 16 at 30 Gy"


@pytest.mark.parametrize(
    "line",
    [
        "Liver, 3 fractions, Child-Pugh A or B: Mean[Gy] <= 12.5",
        "  LIVER;3 fx; child pugh a/b :  dmean ≤12,5 Gy # our own: 2025 < 2026\r",
        "\ufeffLiver-GTV,\xa03 Fractions, Child–Pugh A, B: Mean<=12.5",
    ],
)
def test_a_goal_reads_the_same_however_it_is_typed(line):
    (goal,) = parse_goals([f"# a comment\n\n{line}"])
    assert (str(goal), goal.whom) == ("Mean[Gy] ≤ 12.5", "3 fractions, Child-Pugh A or B")


@pytest.mark.parametrize(
    ("line", "structure", "goal"),
    [
        ("Chestwall: V30Gy <= 30 cc / 70 cc", "Chestwall", "V30Gy[cc] ≤ 30 / 70"),
        ("PTV #2: boost: V90% = 100%", "PTV #2: boost", "V90%[%] ≥ 100"),
        ("Cord, C1 + 5 mm: Max<4500cGy", "Cord, C1 + 5 mm", "Max[cGy] < 4500"),
        ("Cord: D0.03cc(α/β=2)[EQD2Gy] <= 50/54", "Cord", "D0.03cc(α/β=2)[EQD2Gy] ≤ 50 / 54"),
        ("Cord: Maximum dose at most 4 500 cGy", "Cord", "Max[cGy] ≤ 4500"),
        ("PTV: At least 98 % volume at 47.5 Gy dose", "PTV", "V47.5Gy[%] ≥ 98"),
        ("PTV: D95% ⩾ 100% of prescription # at most: 3", "PTV", "D95%[%] ≥ 100"),
        ("PTV: CI_Paddick >= 0,8 / 0,7", "PTV", "CI_Paddick ≥ 0.8 / 0.7"),
    ],
)
def test_units_signs_and_odd_names(line, structure, goal):
    assert (parse_goal(line).structure, str(parse_goal(line))) == (structure, goal)
    assert parse_goal(goal_line(parse_goal(line))) == parse_goal(line)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Mean[Gy] <= 15", "must begin with the structure"),
        ("Liver: Mean[Gy] = 15", "<= or >="),
        ("Liver: Average <= 15", "Average"),
        ("Liver: CV15Gy[%] >= 700 cc", "is in %"),
        ("Liver: CV15Gy >= 700", "not a plausible limit"),
        ("Liver: Mean[Gy] <= 1500", "not a plausible limit"),
        ("Liver: CV15Gy[cc] >= 1,000", "could be 1 or 1000"),
        ("Liver: Mean <= 15 / 13", "stricter than the goal"),
        ("Liver: Mean <= 13; 15", "its own prescription"),
        ("Liver: Mean <= 13 at 50 Gy; 15 at 20 cc", "its own prescription"),
    ],
)
def test_a_goal_that_cannot_be_read_is_refused_by_its_line(line, cause):
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        parse_goals(["Liver: Mean <= 13", line])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*"PTV:<=>/;,#. 1[(]", "Mean", "V5Gy", "cc", " at ", "Gy", "optional"])).map(
        "".join
    )
)
def test_any_text_is_a_goal_that_reads_back_or_a_clear_error(text):
    for line in text, f"PTV: Mean <= 1{text}", f"A{text}: V5Gy >= 3":
        try:
            goals = parse_goals([line])
        except InputError:
            continue
        assert parse_goals(map(goal_line, goals)) == goals


@pytest.mark.parametrize(
    ("line", "statuses"),
    [
        ("A: Max <= 30 / 32", ["met", "met", "variation", "variation", "not_met"]),
        ("A: Max < 30", ["met", "not_met", "not_met", "not_met", "not_met"]),
        ("A: Min >= 32 / 30", ["not_met", "variation", "variation", "met", "met"]),
    ],
)
def test_the_status_at_and_around_each_limit(line, statuses):
    assert [parse_goal(line).status(value) for value in (29.99, 30, 30.01, 32, 32.01)] == statuses


def test_a_limit_by_prescription_is_the_listed_one_or_the_stricter_neighbour():
    goal = parse_goal(BY_PRESCRIPTION)
    assert [goal.at(gy).limit.value for gy in (50, 50.2, 47.5, 45, 40, 30)] == [13, 13, 13, 15, 15, 16]
    for gy in 55, 25, None:
        with pytest.raises(MetricUnavailable):
            goal.at(gy)


def test_the_lung_limits_are_interpolated_and_never_extrapolated():
    r50, d2cm = starters()[-1].parsed_goals
    assert (str(r50.at(None, 42).limit), str(d2cm.at(None, 42).limit)) == ("4.15 / 5.15", "60 / 72.5")
    with pytest.raises(MetricUnavailable, match=r"1\.8 to 163 cc"):
        r50.at(None, 1)


@pytest.mark.parametrize(
    ("name", "gy"),
    [
        *(("PTV_3000", 30), ("PTV1_50Gy", 50), ("PTV70", 70), ("PTV 36,25", 36.25), ("CTV_5940cGy", 59.4)),
        *(("PTV2", None), ("PTV 20mm", None), ("PTV_5x8Gy", None), ("PTV_8Gyx5", None), ("PTV_25fx", None)),
        *(("PTV_2024", None), ("PTV_54_60", None), ("PTV^25", None), ("PTV (ROI 31)", None)),
    ],
)
def test_the_dose_in_a_targets_name(name, gy):
    assert named_dose_gy(name) == gy


def test_names_give_prescriptions_unless_all_contradict_the_plans():
    assert own_prescriptions(["PTV_5000", "PTV_3000", "Rib_30"], 50, {}) == {"PTV_5000": 50, "PTV_3000": 30}
    assert own_prescriptions(["PTV", "PTV_3000"], 50, {"PTV_3000": 35}) == {"PTV_3000": 35}
    assert own_prescriptions(["GTV", "PTV_4000"], 50, {}) == {}


@pytest.mark.parametrize(
    ("lines", "question"),
    [
        ([], "no goals"),
        (["Duodneum: Max <= 30"], "Is it Duodenum?"),
        (["Liver - GVT: Mean <= 13"], "“GVT” is not a structure"),
        (["Duodenum: D0.5cc >= 30"], "sign reversed"),
        (["Liver: CV15Gy[cc] <= 700"], "sign reversed"),
        (["PTV: V100% <= 95"], "sign reversed"),
        (["PTV: V100% >= 0.95"], "looks like a fraction"),
        (["Lens_L: Max <= 200"], "looks like cGy"),
        (["Lungs: V2000Gy <= 30"], "looks like cGy"),
        (["Heart: Mean <= 3", "Heart: Mean <= 5"], "2 limits"),
    ],
)
def test_a_doubtful_protocol_is_questioned(lines, question):
    (asked,) = questions(parse_goals(lines))
    assert question in asked


def test_the_starters_are_unconfirmed_cited_and_raise_no_question():
    for starter in starters():
        assert not starter.confirmed and starter.source
        assert questions(starter.parsed_goals, ["Bowel"]) == []
