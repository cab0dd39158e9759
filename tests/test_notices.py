from app.notices import Notice, ranked
from app.ui.rendering.pages import templates


def notice(code, severity="caution"):
    return Notice(code=code, message=f"[{code}]", severity=severity)


GIVEN = [
    notice("simulated_case"),
    notice("ptv_built", "note"),
    notice("goals_not_judged"),
    notice("above_reference_plan"),
    notice("regimen_from_plan", "note"),
]


def test_the_gravest_caution_comes_first_and_notes_last():
    assert ranked(GIVEN) == [GIVEN[index] for index in (3, 2, 0, 1, 4)]


def test_a_page_shows_every_caution_in_order_and_folds_the_notes():
    shown, _, folded = templates().get_template("parts/show.html").module.notices(GIVEN).partition("<details")
    folded, _, after = folded.partition("</details>")
    assert shown.index("[above_reference_plan]") < shown.index("[goals_not_judged]")
    assert "Simulated</span> [simulated_case]" in after
    assert "[ptv_built]" in folded
    assert "[regimen_from_plan]" in folded
