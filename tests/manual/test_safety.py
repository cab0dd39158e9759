"""The hazard log, the planning systems' scripts and the compose steps hold what they say."""

import re
import sys
import webbrowser
from types import SimpleNamespace

from tests.support.environment import ROOT
from tests.support.manual import blocks
from tests.support.web import serving, token

DOCS = ROOT / "docs"


def test_each_hazard_has_a_control_and_tests_that_exist():
    rows = re.findall(r"^\| (.*) \|$", (DOCS / "hazards.md").read_text(), re.MULTILINE)[1:]
    assert len(rows) > 10
    for row in rows:
        hazard, control, tests = row.split(" | ")
        assert control and tests, hazard
        for test in tests.split():
            file, name = test.strip("`").split("::")
            assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(), test


def test_the_raystation_script_saves_an_order_given_a_stand_in(application, clinic, api, monkeypatch):
    scan = SimpleNamespace(RoiGeometries={"Prostate": SimpleNamespace(GetRoiVolume=lambda: 42.0)})
    current = {
        "Case": SimpleNamespace(PatientModel=SimpleNamespace(StructureSets={"US 1": scan})),
        "Examination": SimpleNamespace(Name="US 1"),
        "Patient": SimpleNamespace(PatientID="00123"),
    }
    opened = []
    monkeypatch.setitem(sys.modules, "connect", SimpleNamespace(get_current=current.get))
    monkeypatch.setattr(webbrowser, "open", opened.append)
    with serving(application) as url:
        monkeypatch.setenv("FOREDOSE_URL", url)
        monkeypatch.setenv("FOREDOSE_TOKEN", token(clinic, "planner"))
        monkeypatch.setenv("no_proxy", "*")
        exec(blocks(DOCS / "scripting.md", "python")[0], {})
    record = api().get("/api/v1" + opened[0].removeprefix(url)).json()
    assert (record["patient_id"], record["inputs"]["volume_cc"]) == ("00123", 42)


def test_no_step_runs_a_command_in_a_service_that_it_has_stopped():
    steps = blocks(DOCS / "keeping-data.md", "sh")
    stopped = re.findall(r"compose (?:stop|down)\b.*?(?:compose up|$)", "".join(steps), re.DOTALL)
    assert stopped and not any("compose exec" in each for each in stopped)
