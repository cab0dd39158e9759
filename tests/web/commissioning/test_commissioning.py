import dataclasses
import math
import subprocess

import numpy as np
import pytest

from app.dosimetry.protocols import goals
from app.formats.cases import plan_dvhs
from app.formats.dicom import writing
from app.toolkit.commissioning import phantom_cases
from app.toolkit.commissioning.checks import Trial, near
from app.tools.compare.method import signed_rank
from app.tools.compare.reading import plan_rows
from app.tools.liver import paper as liver_paper
from app.tools.rectum import paper
from app.tools.seeds import paper as seeds_paper
from app.tools.spacer import paper as spacer_paper
from app.web.commissioning import running
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.environment import program
from tests.support.web import text_of


def words_of(pdf):
    ran = subprocess.run(
        [program("pdftotext"), "-layout", "-", "-"], input=pdf, capture_output=True, check=True
    )
    return " ".join(ran.stdout.decode().split())


@pytest.fixture
def only(monkeypatch):
    """only(expected, obtained) makes a run one quick check."""

    def use(expected, obtained):
        trial = Trial("Ruler", "By hand.", lambda: [near("Length", expected, obtained, 0.1, "mm")])
        monkeypatch.setattr(running, "PARTS", {"Dosimetry": (trial,)})

    return use


def test_this_installation_passes_with_no_database(tmp_path, monkeypatch):
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(tmp_path / "data"))
    ran = foredose("commission", "--json", "--out", tmp_path / "report.pdf")
    (run,) = ran.lines
    assert [check for check in run["checks"] if not check["passed"]] == []
    assert (ran.code, run["passed"], run["libraries"]["numpy"]) == (0, True, np.__version__)
    assert len({check["part"] for check in run["checks"]}) == 7
    assert not (tmp_path / "data").exists()
    said = words_of((tmp_path / "report.pdf").read_bytes())
    for words in (
        f"all {len(run['checks'])} checks",
        "Medical physicist",
        "Volume (cc) 7.238",
        np.__version__,
    ):
        assert words in said


def one_percent_hot(compute_dvh):
    return lambda structure, dose: compute_dvh(structure, dose.scaled(1.01))


def a_fifth_of_a_millimetre_off(dose_file):
    def write(patient, dose, *more, **options):
        return dose_file(patient, dataclasses.replace(dose, origin_mm=dose.origin_mm + 0.2), *more, **options)

    return write


@pytest.mark.parametrize(
    ("title", "module", "name", "broken"),
    [
        ("Sphere", plan_dvhs, "compute_dvh", one_percent_hot(plan_dvhs.compute_dvh)),
        ("Sphere", phantom_cases, "dose_file", a_fifth_of_a_millimetre_off(writing.dose_file)),
        ("Rectal spacer", spacer_paper, "stopped_at", lambda *_: None),
        ("Seed ordering", seeds_paper, "U_PER_MCI", 1.26),
        ("Rings", liver_paper, "EDGES_MM", liver_paper.EDGES_MM + 1),
        ("The variational", paper, "_MOST_STEPS", 1),
        ("Goals and statuses", goals, "meets", lambda *_: True),
        ("Pairs of plans", plan_rows, "total_meterset", lambda beams: beams[0].meterset),
        ("Comparing plans", signed_rank, "EXACT_BELOW", 0),
    ],
)
def test_a_broken_engine_is_caught(monkeypatch, title, module, name, broken):
    trials = [t for part, own in running.PARTS.items() for t in own if title == part or title in t.title]
    monkeypatch.setattr(running, "PARTS", {title: trials})
    monkeypatch.setattr(module, name, broken)
    ran = foredose("commission")
    assert (ran.code, "FAIL" in ran.out, "Runs to its end" in ran.out) == (1, True, False)
    assert ran.out.splitlines()[-1].startswith("Failed: ")


@pytest.mark.parametrize("obtained", [None, math.nan, math.inf, 10.11])
def test_no_number_is_a_miss(only, obtained):
    only(10, obtained)
    ran = foredose("commission", "--json")
    assert (ran.code, ran.lines[0]["misses"]) == (1, 1)


def test_a_trial_that_breaks_is_a_miss_and_the_rest_still_run(monkeypatch, tmp_path):
    trials = Trial("Broken", "", lambda: 1 / 0), Trial("Whole", "", lambda: [near("One", 1, 1, 0)])
    monkeypatch.setattr(running, "PARTS", {"Dosimetry": trials})
    ran = foredose("commission", "--json", "--out", tmp_path / "report.pdf")
    assert (ran.code, [check["passed"] for check in ran.lines[0]["checks"]]) == (1, [False, True])
    said = words_of((tmp_path / "report.pdf").read_bytes())
    assert "Commissioning failed" in said and "ZeroDivisionError" in said and "Signature" not in said


@pytest.mark.both_engines
def test_runs_are_kept_with_their_reports_and_audited(api, only):
    planner = api("planner")
    assert api("oncologist").post("/api/v1/commissioning").status_code == 403
    only(10, 10.05)
    passed = planner.post("/api/v1/commissioning").json()
    only(10, 11)
    failed = planner.post("/api/v1/commissioning").json()
    listed = planner.get("/api/v1/commissioning").json()["runs"]
    assert [(run["id"], run["passed"]) for run in listed] == [(failed["id"], False), (passed["id"], True)]
    url = f"/api/v1/commissioning/{passed['id']}"
    assert planner.get(url).json() == passed
    assert "Length (mm) 10.00 10.05 ± 0.10 Pass" in words_of(planner.get(f"{url}/report.pdf").content)
    assert api("oncologist").get(f"{url}/report.pdf").status_code == 403
    assert planner.get("/api/v1/commissioning/none").status_code == 404
    assert passed["report_sha256"] in api("admin").get("/api/v1/audit").text


def test_the_home_page_asks_until_a_run_has_passed(pages, only):
    planner = pages("planner")
    assert "has not been commissioned" in text_of(planner.get("/"))
    assert "commission" not in text_of(pages("oncologist").get("/"))
    only(10, 11)
    assert "Failed: 1 of 1" in text_of(planner.submit("/admin/commissioning"))
    assert "The last commissioning run failed" in text_of(planner.get("/"))
    only(10, 10)
    planner.submit("/admin/commissioning")
    assert "commission" not in text_of(planner.get("/"))


def test_in_a_browser(browse, only):
    only(10, 10)
    page = browse("planner")
    page.goto("/admin/commissioning")
    page.get_by_role("button", name="Run commissioning").click()
    page.get_by_text("Passed: all 1 checks").wait_for()
    assert_accessible(page)
    page.get_by_role("link", name="All runs").click()
    page.get_by_text("All 1 passed").wait_for()
    assert_accessible(page)
