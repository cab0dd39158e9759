"""An abacus pasted into the form."""

import pytest

from app.errors import InputError
from app.toolkit.contract.inputs import validate
from app.toolkit.models.model_file import load_model
from app.tools.seeds.model import KIND
from app.tools.seeds.paper import PUBLISHED, TABLE_2
from app.tools.seeds.tool import TOOL

HEADER = "volume_cc,strength_u,seeds\n"


def typed(table, **values):
    form = TOOL.model.manual_entry
    model = form.build(
        validate(form.inputs, {"name": "Ours", "table": table, "prescription_gy": 160} | values)
    )
    return load_model(model.to_bytes(), [KIND])


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "\n".join(f"{v},{u},{n}" for v, u, n in TABLE_2),
        "Pre-implant prostate volume (cm3)\tSuggested seed activity (U)\tExpected number of seeds\n"
        + "\n".join(f"{v}\t{u}\t{n}" for v, u, n in TABLE_2),
        "Volume (cm³)\tStrength (U)\tSeeds\r\n"
        + "\r\n".join(f"{v}\t{u}\t{n}".replace(".", ",") for v, u, n in reversed(TABLE_2)),
    ],
)
def test_the_papers_table_gives_the_published_model(table):
    assert typed(table, largest_cc=65).parameters == PUBLISHED


def test_millicuries_are_converted():
    model = typed("Volume,Strength (mCi),Seeds\n20,0.4,50\n60,0.4,100")
    assert KIND.predict(model.parameters, {"volume_cc": 40})["strength_u"] == 0.508
    assert KIND.predict(model.parameters, {"volume_cc": 40})["published_order"] == 80


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (HEADER + "20,0.5,50", "1 row"),
        (HEADER + "20,0.5,50\n20,0.5,52\n30,0.5,60", "two rows for 20"),
        (HEADER + "20,0.5,50\n30,0.5,many", "Row 3"),
        (HEADER + "20,0.5,50\n30,,60", "Row 3: Seed strength is missing"),
        (HEADER + "20,0.5,50\n30,0.5,16\n40,0.5,70", "falls"),
        ("volume_cc,seeds\n20,50\n30,60", "Seed strength"),
    ],
)
def test_a_bad_table_says_where(table, words):
    with pytest.raises(InputError, match=words) as refusal:
        typed(table)
    assert refusal.value.field == "table"


def test_a_table_is_not_stretched_far_past_its_last_row():
    with pytest.raises(InputError) as refusal:
        typed(HEADER + "20,0.5,50\n30,0.5,60", largest_cc=65)
    assert refusal.value.field == "largest_cc"
