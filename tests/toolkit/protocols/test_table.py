import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InputError
from app.formats.sources import Source
from app.notices import collecting
from app.toolkit.protocols.goal_text import goal_line, parse_goals
from app.toolkit.protocols.protocol import Protocol
from app.toolkit.protocols.starters import starters
from app.toolkit.protocols.table import protocol_csv, read_protocol

GOALS = parse_goals(["Duodenum: D0.5cc <= 30 / 32.5", "Duodenum: V20Gy[cc] <= 5", "PTV: V100% >= 95"])
OWN = Protocol(
    name="=Ours, 2027",
    targets=("PTV_Low=56", "PTV_Mid=63"),
    goals=("-Ring: Mean <= 13 at 50 Gy; 15 at 45 Gy # +1", "Cord + 5 mm, optional: Max < 45"),
)


@pytest.mark.parametrize("protocol", [*starters(), OWN], ids=lambda each: each.name)
def test_an_exported_protocol_reads_back_whole(protocol):
    read = Protocol(**read_protocol(Source.from_bytes("protocol.csv", protocol_csv(protocol))))
    apart = {"goals", "key", "starter"}
    assert read.model_dump(exclude=apart) == protocol.model_dump(exclude=apart)
    assert read.parsed_goals == protocol.parsed_goals


@pytest.mark.parametrize(
    "text",
    [
        "Our limits\n\nOrgan;Metric;Sign;Limit;Acceptable variation\n"
        "Duodenum;D0,5cc;<=;30;32,5\n;V20Gy;≤;5 cc;\n\nPTV;V100%;>=;95%;\n",
        "ROI\tConstraint\nDuodenum\tD0.5cc <= 30 / 32.5 Gy\nDuodenum\tV20Gy <= 5 cc\nPTV\tV100% >= 95%",
        "Structure,DVH objective,Evaluator,Variation,Unit\nDuodenum,D0.5cc,<=30,32.5,Gy\n"
        "Duodenum,V20Gy,<=5,,cc\nPTV,V100%,>=95,-,%",
        "Duodenum\tD0.5cc\t≤\t30\t32.5\nDuodenum\tV20Gy[cc]\t≤\t5\t\nPTV\tV100%\t≥\t95\t",
        "Duodenum: D0.5cc <= 30 / 32.5\r\nDuodenum: V20Gy <= 5 cc\r\nPTV: V100% >= 95",
    ],
    ids=["semicolons", "one cell", "units apart", "no header", "lines"],
)
def test_a_spreadsheet_as_people_keep_it(text):
    for source in text, Source.from_bytes("limits.txt", text.encode("utf-16")):
        assert parse_goals(read_protocol(source)["goals"]) == GOALS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Structure,Metric,Limit\nHeart,Mean,3", "Row 2: The sign is missing"),
        ("Structure,Metric,Sign,Limit\nHeart,Mean,<=,3\nLungs,V20Gy,<=,", "Row 3"),
        ("Structure,Metric,Sign,Limit,Only for\nHeart,Mean,<=,3,children", "whom the goal is for"),
        ("Structure,Metric,Sign,Limit,Protocol\nHeart,Mean,<=,3,A\nHeart,Mean,<=,5,B", "several protocols"),
        ("volume_cc,seeds\n30,60", "header row"),
    ],
)
def test_a_row_that_cannot_be_read_is_named_and_never_dropped(text, cause):
    with pytest.raises(InputError, match=cause):
        read_protocol(text)


@pytest.mark.parametrize(
    ("text", "goals"),
    [
        (
            "Structure ID,Structure Code,Aliases,DVH Objective,Evaluator,Variation,Priority,Met,Achieved\n"
            "PTV,PTV_High,PTV1,D95%[%],>=100,95,1,,\nCord,7647,,Max[cGy],<=4500,5000,1,,\n"
            "Heart,,,Mean[Gy],Report,,3,,",
            ["PTV: D95%[%] >= 100 / 95", "Cord: Max[cGy] <= 4500 / 5000"],
        ),
        (
            "Priority\tDose\tROI/POI\tClinical goal\tValue\tResult\t% outside grid\n"
            "1\tPlan dose: A\tPTV\tAt least 95.00 % volume at 5000 cGy dose\t96.2 %\tYes\t0 %\n"
            "2\tPlan dose: A\tCord\tAt most 4500 cGy dose at 0.03 cm³ volume\t3012 cGy\tYes\t0 %\n"
            "2\tPlan dose: A\tLiver\tAt most 700 cm^3 volume at 15 Gy dose\t310 cm³\tYes\t0 %\n"
            "2\tPlan dose: A\tHeart\tAt most 20.00 Gy average dose\t3 Gy\tYes\t0 %",
            [
                *("PTV: V5000cGy[%] >= 95", "Cord: D0.03cc[cGy] <= 4500"),
                *("Liver: V15Gy[cc] <= 700", "Heart: Mean[Gy] <= 20"),
            ],
        ),
        (
            "Structure\tObjective\tAcceptable variation\tValue\n"
            "PTV\tD 95.0 % ≥ 100.0 %\t95.0 %\t99.1 %\nCord\tDmax < 45.00 Gy\t\t31.0 Gy",
            ["PTV: D95%[%] >= 100 / 95", "Cord: Max[Gy] < 45"],
        ),
        (
            "OAR,Constraint,Mandatory,Optimal,Endpoint\nDuodenum,Dmax (0.5cc),<35Gy,<30Gy,Ulcer\n"
            "Stomach,Maximum dose,<33Gy,-,Ulcer\nLiver,Mean dose,N/A,<13Gy,RILD",
            ["Duodenum: D0.5cc[Gy] < 30 / 35", "Stomach: Max[Gy] < 33", "Liver: Mean[Gy] < 13"],
        ),
        (
            "Structure,Metric,Sign,Limit\nTargets,,,\nPTV,D95%,at least,100% Rx\nCord,,,\n,Max,⩽,45",
            ["PTV: D95%[%] >= 100", "Cord: Max[Gy] <= 45"],
        ),
        ("Structure,Metric (cGy),Sign,Limit\nLens,Max,<=,200", ["Lens: Max[cGy] <= 200"]),
        (
            "Structure,Metric,Limit,Fractions,Child-Pugh\nLiver,Mean,<13,5 fx,A/B\nLiver,Mean,<15,all,none",
            ["Liver, 5 fractions, Child-Pugh A or B: Mean < 13", "Liver, no cirrhosis: Mean < 15"],
        ),
        (
            'Liver SBRT\n\n- Liver: Mean <= 13,,\n"Cord, optional: Max < 45",,\n1. Heart: Mean less than 4',
            ["Liver: Mean <= 13", "Cord, optional: Max < 45", "Heart: Mean < 4"],
        ),
    ],
    ids=["Mayo", "RayStation", "plan's values", "UK", "sections", "unit in heading", "conditions", "list"],
)
def test_the_layouts_of_planning_systems_and_publications(text, goals):
    for source in text, Source.from_bytes("limits.csv", text.encode()):
        assert parse_goals(read_protocol(source)["goals"]) == parse_goals(goals)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("OAR,Metric,Limit,Limit 5 fx\nDuodenum,D0.5cc,<22Gy,<35Gy", "“Limit 5 fx” may change"),
        ("Structure,Metric,Limit,α/β\nCord,Max,<50,2", "“α/β” may change"),
        ("Structure,Metric,Limit,Enabled\nCord,Max,<50,no\nCord,Max,<45,yes", "“Enabled” may change"),
        ("Structure,Metric,Limit (Gy),Variation (cGy)\nLens,Max,<2,280", "same unit"),
        ("Structure,Metric,Limit,Tolerance\nPTV,V100%,>=95,2", "looks like a tolerance"),
        ("Structure,Metric,Limit,Tolerance (%)\nLens,Max,<=3,5", "share of the limit"),
        ("Fractions,Structure,Metric,Limit\n3,Cord,Max,<22\n,Heart,Max,<30", "as if its cells were merged"),
        ("Structure;Metric;Limit\nCord;Max[cGy];<2.250", "Row 2: “2.250” could be 2.25 or 2250"),
        ("Structure,Metric,Sign,Limit,Variation\nCord,Max,<,,50", "Row 2: The limit is missing"),
        ("Structure,Metric,Limit\n3 fractions,,\nCord,Max,<22", "Row 2 has only “3 fractions”"),
        ("Structure,Metric,Sign,Limit\nCord,Max,?,45", "Row 2: Its sign was lost"),
        ("Structure,Constraint\nRectum,V50Gy < 50% V60Gy < 35%", "Row 2: It has more than one sign"),
        ("Liver: Mean <= 13\n\nCord: Max 45\nHeart: Mean < 4", "line 3"),
        ("RoiName,GoalCriteria,AcceptanceLevel\nPTV,AtLeast,0.95", "Its columns are: RoiName, GoalCriteria"),
        ('<?xml version="1.0"?>\n<Protocol Version="1.8"></Protocol>', "XML"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(text, cause):
    with pytest.raises(InputError, match=f"^limits.csv: .*{cause}"):
        read_protocol(Source.from_bytes("limits.csv", text.encode()))


def test_whatever_an_import_passes_over_is_listed():
    with collecting() as notices:
        read_protocol("Our limits,,,\nStructure,Metric,Limit,Priority\nTargets,,,\nPTV,V100%,>=95,1")
    assert [notice.message for notice in notices] == [
        "Columns that were not used: Priority.",
        "Row 1 was skipped. It is above the header.",
        "Row 3 was skipped. It has no limit.",
    ]


HEADINGS = [
    "Constraint",
    "Metric",
    "Sign",
    "Limit (cGy)",
    "Mandatory",
    "Value",
    "Fractions",
    "Unit",
    "At",
    "",
]
CELLS = ["", "-", "Cord", "Max", "V5Gy < 3", "<=", "?", "45", "2.250", "<4 Gy", "5 fx", "a: b", "50 Gy"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(HEADINGS), min_size=3, max_size=3),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=4, max_size=4), max_size=2),
)
def test_any_table_gives_goals_that_read_back_or_a_clear_error(headings, rows):
    try:
        lines = read_protocol("\n".join(map("\t".join, [["Organ", *headings], *rows])))["goals"]
    except InputError:
        return
    assert tuple(map(goal_line, parse_goals(lines))) == lines
