import pytest

from app.errors import AmbiguousError, InputError
from app.notices import collecting
from app.toolkit.contract.regimen import Regimen, case_regimen, plan_regimen
from tests.support.dicom_samples import case_of, plan, structure_set

GROUPS = [(25, {1: 1}), (5, {2: 1})]


def settled(plans, typed):
    case = case_of(structure_set(), *plans)
    with collecting() as noticed:
        regimen = case_regimen(case, case.structure_set(), None, Regimen(*typed))
    return regimen[:2], [notice.code for notice in noticed if notice.severity == "caution"]


@pytest.mark.parametrize(
    ("plans", "typed", "regimen", "cautions"),
    [
        ([], (60, None), (60, None), []),
        ([plan()], (), (60, 20), []),
        ([plan()], (60.2, None), (60.2, 20), []),
        ([plan()], (78, 39), (78, 39), ["plan_overridden"]),
        ([plan(targets=())], (None, 39), (None, 39), ["plan_overridden"]),
        ([plan(), plan(instance_uid="1.7")], (), (60, 20), []),
        ([plan(GROUPS)], (), (60, None), ["fraction_groups"]),
        ([plan(GROUPS)], (None, 25), (60, 25), []),
        ([plan(GROUPS)], (None, 30), (60, 30), []),
        ([plan(GROUPS)], (60, 20), (60, 20), ["plan_overridden"]),
    ],
)
def test_typed_values_are_completed_from_the_plan(plans, typed, regimen, cautions):
    assert settled(plans, typed) == (regimen, cautions)


def test_a_contradicted_plan_completes_nothing():
    with pytest.raises(InputError, match=r"60 Gy in 20 fractions. But 39 fractions"):
        settled([plan()], (None, 39))


def test_plans_of_different_regimens_need_a_choice():
    with pytest.raises(AmbiguousError, match="regimens differ"):
        settled([plan(), plan([(39, {1: 1})], instance_uid="1.7")], ())


def test_the_sum_of_fraction_groups_is_called_a_sum():
    regimen = plan_regimen(case_of(plan(GROUPS)).plans[0])
    assert str(regimen) == "60 Gy in fraction groups of 25 + 5 (a sum of 30)"
