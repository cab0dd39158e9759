"""The wheel's demo, run from another folder, and used as a new user would use it."""

import html
import re
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import pytest
from fastapi.routing import iter_route_contexts

from tests.support.browser import assert_accessible
from tests.support.demo import running_demo, working_day
from tests.support.environment import ROOT

# Downloads, parts of pages, and what only a stranger sees.
NOT_PAGES = re.compile(
    r"/api/|/charts/|/samples/|/static|\.(pdf|csv|json)$|/(healthz|metrics|setup|export|file|progress|comparison)$"
    r"|/drafts/|/files/|/templates/|/imports/|/cases/\{case_id\}/"
)
# The demo has no hospital link, so the links' own tests open these.
NEED_A_LINK = re.compile(r"/(retrieval|deliveries|links/\{link_id\}|sign-in/\w+)$")


@pytest.fixture
def unpacked_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.partition("/")[0].partition("-")[0] for name in wheel.namelist()} == {"app", "foredose"}
        wheel.extractall(tmp_path / "installed")
    return tmp_path / "installed"


def test_a_working_day_and_every_page(unpacked_wheel, chromium, application, tmp_path):
    def check(_, page):
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    with running_demo(tmp_path / "data", cwd=tmp_path, PYTHONPATH=str(unpacked_wheel)) as server:
        working_day(chromium, server.url, tmp_path, lambda *_: None, javascript=False)
        admin = working_day(chromium, server.url, tmp_path, check, width=820)
        admin.set_viewport_size({"width": 1280, "height": 900})

        paths = [
            route.path for route in iter_route_contexts(application.routes) if "GET" in (route.methods or ())
        ]
        pages = (path for path in paths if not (NOT_PAGES.search(path) or NEED_A_LINK.search(path)))
        unseen = {re.sub(r"\{[^}]+\}", "[^/]+", path) for path in pages}
        links, dead = ["/", "/sign-in"], []
        for link in links:  # it grows as pages are read
            answer = admin.request.get(link)
            if not answer.ok:
                dead.append(link)
            elif answer.headers["content-type"].startswith("text/html"):
                found = map(html.unescape, re.findall(r'(?:href|src)="(/[^"#]*)', answer.text()))
                links += [each for each in dict.fromkeys(found) if is_new(each, links)]
            matching = [pattern for pattern in unseen if re.fullmatch(pattern, urlsplit(link).path)]
            if matching and answer.ok:
                unseen.remove(min(matching, key=lambda pattern: "[" in pattern))
                admin.goto(link)
                check(link, admin)
    assert not dead, dead
    assert not unseen, unseen
    assert not admin.faults


def is_new(link, links):
    """A few of each kind are enough."""

    def kind(each):
        return re.sub(r"[0-9a-f]{24,}|\d+|=[^&]*", "", each)

    return link not in links and sum(kind(each) == kind(link) for each in links) < 6
