import pytest

from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import parse_metric
from app.dosimetry.reference_plan.intent import Limit, Organ, Target, Technique
from app.errors import InputError
from tests.support.shapes import prism

BOX = prism(10, [0, 2, 4])


@pytest.mark.parametrize(
    ("metric", "value", "limit"),
    [
        ("Mean[Gy]", 13, Limit(13)),
        ("Mean[%]", 30, Limit(15)),
        ("Max[cGy]", 2500, Limit(25, 0)),
        ("D0.5cc[Gy]", 30, Limit(30, 0.5)),
        ("D10%[Gy]", 30, Limit(30, 120)),
        ("Median[Gy]", 8, Limit(8, 600)),
        ("V20Gy[%]", 25, Limit(20, 300)),
        ("V50%[cc]", 10, Limit(25, 10)),
        ("CV15Gy[cc]", 700, Limit(15, 500)),
        ("CV15Gy[cc]", 1300, Limit(15, 0)),
        ("DC700cc[Gy]", 15, Limit(15, 500)),
    ],
)
def test_a_goal_becomes_a_limit(metric, value, limit):
    assert Limit.of_goal(parse_metric(metric), value, organ_cc=1200, prescription_gy=50) == limit


@pytest.mark.parametrize(
    ("name", "serial"),
    [
        ("SpinalCord_PRV05", True),
        ("Bowel_Small", True),
        ("Brainstem", True),
        ("Brain", False),
        ("Liver", False),
    ],
)
def test_an_organs_name_says_whether_it_is_serial(name, serial):
    assert Organ.usual(BOX, name).serial is serial


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Target(BOX, 0), "positive"),
        (lambda: Target(BOX, float("nan")), "positive"),
        (lambda: Target(Structure.empty("PTV"), 50), "PTV is empty"),
        (lambda: Organ(Structure.empty("Liver")), "Liver is empty"),
        (lambda: Organ(BOX, weight=-1), "weight"),
        (lambda: Limit(float("nan")), "limit"),
        (lambda: Technique(()), "gantry"),
    ],
)
def test_bad_input_is_refused_with_its_cause(build, words):
    with pytest.raises(InputError, match=words):
        build()
