"""The manual's examples run as written, and what it names exists."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from app.clinic import policies
from app.clinic.settings import Settings
from tests.support.commands import foredose
from tests.support.environment import ROOT
from tests.support.manual import blocks
from tests.support.pelvis import pelvis_file
from tests.support.web import serving, token

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda page: page.name
    )


@pages_with("console")
def test_each_command_prints_what_is_shown(page, tmp_path):
    """Each line that is shown is a whole line of the output, where … stands for anything."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = os.environ | {
        "PATH": path,
        "FOREDOSE_DATA_DIR": str(tmp_path / "data"),
        "FOREDOSE_DATABASE_URL": "",
    }
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, *shown = example.replace("\\\n", "").splitlines()
        ran = subprocess.run(command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(f"^{pattern}$", ran.stdout + ran.stderr, re.MULTILINE), (command, ran.stdout)


@pages_with("sh")
def test_commands_on_a_users_own_files_have_the_options_that_are_shown(page, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"(?:^|[ /])foredose ([a-z][^|>#\n]*)", text, re.MULTILINE):
        words = shlex.split(line)
        has_subcommands = "COMMAND" in foredose(words[0], "--help").out
        described = foredose(*words[: 1 + has_subcommands], "--help")
        assert described.code == 0, line
        options = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert options <= set(re.findall(r"--[\w-]+", described.out)), line


def test_the_api_examples_run(application, clinic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "RS.dcm").write_bytes(pelvis_file())
    names = {}
    with serving(application) as url:
        monkeypatch.setenv("FOREDOSE_URL", url)
        monkeypatch.setenv("FOREDOSE_TOKEN", token(clinic, "oncologist"))
        exec("\n".join(blocks(ROOT / "docs" / "api.md", "python")), names)
    assert names["record"]["patient_id"] == "00123"


def test_every_route_that_is_named_exists(application):
    def plain(path):
        return re.sub(r"\{[^}]*\}", "{}", path.removeprefix("/api/v1"))

    routes = [
        (m.upper(), plain(path)) for path, methods in application.openapi()["paths"].items() for m in methods
    ]
    patterns = [f"{method} {re.escape(path).replace(re.escape('{}'), '[^/]+')}" for method, path in routes]
    named = re.findall(r"`(GET|POST|PUT|DELETE) (/[^`? ]*)", "".join(page.read_text() for page in PAGES))
    assert len(named) > 20
    unknown = {f"{method} {plain(path)}" for method, path in named} - {"GET /healthz"}
    assert [each for each in unknown if not any(re.fullmatch(pattern, each) for pattern in patterns)] == []


def test_every_setting_is_described(clinic):
    text = (ROOT / "docs" / "settings.md").read_text()
    names = [f"FOREDOSE_{name.upper()}" for name in Settings.model_fields]
    names += [name for schema in policies.schemas(clinic).values() for name in schema.model_fields]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    links = {
        page: {
            (page.parent / link).resolve()
            for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        }
        for page in PAGES
    }
    assert [(page.name, link.name) for page in PAGES for link in links[page] if not link.exists()] == []
    assert set(PAGES[1:]) <= links[PAGES[0]]


def test_every_link_to_a_section_finds_its_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    assert [
        (page.name, file, anchor)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
        if anchor not in anchors(page.parent / file if file else page)
    ] == []
