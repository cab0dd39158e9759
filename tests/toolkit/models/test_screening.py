import numpy as np

from app.toolkit.contract.regimen import Regimen
from app.toolkit.models.screening import NOT_STATED, outliers, regimen_labels, screen
from app.toolkit.models.trainer import Traits


def labels(*regimens):
    return regimen_labels([Traits(regimen=Regimen(*each)) for each in regimens])


def test_a_regimen_stated_in_part_joins_the_only_one_that_it_could_be():
    moderate, conventional = "60 Gy in 20 fractions", "78 Gy in 39 fractions"
    assert labels((60, 20), (60, 20), (60.3, 20), (60,), ()) == [moderate] * 5
    assert labels((60, 20), (78, 39), (None, 39), ()) == [moderate, conventional, conventional, NOT_STATED]


def test_a_copy_under_another_id_is_left_out():
    verdicts = screen([Traits(fingerprint=each) for each in "aba"], ["Row 2", "Row 3", "Row 4"])
    assert [verdict.reason for verdict in verdicts] == ["", "", "It has the same anatomy and doses as Row 2."]


def test_a_volume_ten_times_too_large_stands_out_and_a_skewed_tail_seldom_does():
    volumes = np.random.default_rng(0).lognormal(np.log(70), 0.4, 1000)
    found = outliers([{"Volume": each} for each in (*volumes, 700)])
    assert found[-1].startswith("Volume is 700, against a median of")
    assert sum(map(bool, found)) <= 10


def test_too_few_patients_or_a_constant_value_give_no_outliers():
    assert not any(outliers([{"Volume": each} for each in (70, 71, 72, 700)]))
    assert not any(outliers([{"Overlap": each} for each in [0] * 9 + [1]]))
