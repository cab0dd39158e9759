"""A new tool is its folder, its templates and one line."""

import shutil

import httpx2 as httpx

from tests.support.environment import ROOT
from tests.support.processes import run_foredose, started
from tests.support.web import sign_in_secret, token


def test_the_toy_works_through_the_command_the_page_and_the_api(tmp_path, clinic, monkeypatch):
    copy, toy = tmp_path / "copy", ROOT / "tests/support/toy"
    for folder in ("app", "templates", "static", "migrations"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copytree(toy, copy / "app/tools/toy", ignore=shutil.ignore_patterns("templates", "__pycache__"))
    shutil.copytree(toy / "templates", copy / "templates/toy")
    listing = copy / "app/tools/__init__.py"
    listing.write_text(listing.read_text().replace("TOOL_NAMES = (", 'TOOL_NAMES = ("toy", '))
    monkeypatch.chdir(copy)

    assert run_foredose("toy", "dose", "--volume-cc", "42,5").stdout.startswith("The dose is 4.25%.")
    assert "3 simulated patients" in run_foredose("simulate", "toy", "--out", tmp_path / "cohort").stdout

    bearer = {"Authorization": f"Bearer {token(clinic, 'planner')}"}
    cookie = {"Cookie": f"foredose={sign_in_secret(clinic, 'planner')}"}
    with (
        started("serve", "--no-worker", FOREDOSE_DATA_DIR=str(clinic.settings.data_dir)) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):
        saved = client.post("/api/v1/toy/doses", json={"volume_cc": 40}, headers=bearer).json()
        assert saved["dose_pct"] == 4
        assert "What dose?" in client.get("/", headers=cookie).text
        assert "Gland volume" in client.get("/toy", headers=cookie).text
        assert "The dose is 4%." in client.get(f"/records/{saved['id']}", headers=cookie).text
