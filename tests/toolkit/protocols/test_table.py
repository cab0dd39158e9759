import pytest

from app.errors import InputError
from app.formats.sources import Source
from app.toolkit.protocols.goal_text import parse_goals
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
