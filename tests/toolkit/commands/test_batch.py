from app.errors import InputError
from app.toolkit.commands.batch import map_cases
from app.toolkit.commands.terminal import readable
from app.toolkit.display.presentation import Presentation
from tests.support.commands import foredose
from tests.support.pelvis import pelvis_file


def halve(number):
    if number == 3:
        raise InputError("It is odd.", "Give an even one.", file="three")
    return 10 / number


def test_results_keep_their_order_and_neither_an_error_nor_a_bug_stops_the_rest():
    results = dict(map_cases(halve, list(range(30))))
    assert list(results) == list(range(30))
    assert "ZeroDivisionError" in str(results.pop(0))
    assert str(results.pop(3)) == "three: It is odd. Give an even one."
    assert results == {number: 10 / number for number in results}


def test_a_command_prints_the_good_patients_and_exits_non_zero(tmp_path):
    for patient_id, rectum in ("A", "Rectum"), ("SECOND", "Zone 7"), ("C", "Rectum"):
        (tmp_path / f"{len(patient_id)}{patient_id[0]}.dcm").write_bytes(pelvis_file(patient_id, rectum))
    ran = foredose("spacer", "assess", tmp_path, "--json")
    assert ([line["patient_id"] for line in ran.lines], ran.code) == (["A", "C"], 1)
    assert "6S.dcm" in ran.err
    assert "SECOND" not in ran.err


def test_a_terminal_is_sent_no_control_characters():
    assert readable(Presentation(headline="a\x1b[2Jb\x9b")) == "a�[2Jb�\n"
