"""The wheel's demo, run from another folder, and used as a new user would use it.

Each role works with and without JavaScript, at a different width. FOREDOSE_TEST_EVERY_WIDTH=1 checks every
flow and page at all three widths in both modes, which takes several times as long.
"""

import html
import os
import re
import subprocess
import sys
import zipfile
from collections import Counter
from urllib.parse import urlsplit

import pytest
from fastapi.routing import iter_route_contexts

from tests.support.browser import DESK, PHONE, TABLET, WIDTHS, accessibility_faults, resize
from tests.support.demo import running_demo, signed_in, working_day
from tests.support.environment import ROOT

# Downloads, parts of pages, and what only a stranger sees.
NOT_PAGES = re.compile(
    r"/api/|/charts/|/samples/|/static|\.(pdf|csv|json)$|/(healthz|metrics|setup|export|file|progress|comparison)$"
    r"|/drafts/|/files/|/templates/|/imports/|/cases/\{case_id\}/"
)
# The demo has no hospital link, so the links' own tests open these.
NEED_A_LINK = re.compile(r"/(retrieval|deliveries|links/\{link_id\}|sign-in/\w+)$")

EVERY_WIDTH = bool(os.environ.get("FOREDOSE_TEST_EVERY_WIDTH"))
# With JavaScript or not, and the widths: of the oncologist, planner and admin, or of the tour of every page.
if EVERY_WIDTH:
    DAYS = [(javascript, (width,) * 3) for javascript in (True, False) for width in WIDTHS]
    TOURS = [(True, WIDTHS), (False, WIDTHS)]
else:
    DAYS = [(True, (TABLET, DESK, PHONE)), (False, (PHONE, TABLET, DESK))]
    TOURS = [(True, (PHONE,))]


@pytest.fixture
def unpacked_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.partition("/")[0].partition("-")[0] for name in wheel.namelist()} == {"app", "foredose"}
        wheel.extractall(tmp_path / "installed")
    return tmp_path / "installed"


def test_a_working_day_and_every_page(unpacked_wheel, chromium, application, tmp_path):
    faults = []

    def seen(name, page):
        if EVERY_WIDTH or page.scripted or name in ("spacer-error", "confirm", "columns"):
            faults.extend(faults_of(page))

    with running_demo(tmp_path / "data", cwd=tmp_path, PYTHONPATH=str(unpacked_wheel)) as server:
        for javascript, widths in DAYS:
            working_day(chromium, server.url, tmp_path, seen, javascript, widths)
        links = a_link_to_each_page(signed_in(chromium, server.url, "admin"), application)
        for javascript, widths in TOURS:
            faults += tour(signed_in(chromium, server.url, "admin", javascript=javascript), links, widths)
    assert not faults, "\n".join(map(str, faults))


def faults_of(page, axe_widths=None):
    """Any width at which the page scrolls sideways, and what axe finds, by default at the tab's own width."""
    own, faults = page.viewport_size["width"], []
    for width in sorted(WIDTHS, key=lambda width: width == own):
        resize(page, width)
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append((width, "scrolls sideways"))
        if width in (axe_widths or [own]):
            faults += [(width, *found) for found in accessibility_faults(page)]
    return [(page.url, "with JavaScript" if page.scripted else "without", *fault) for fault in faults]


def tour(page, links, widths):
    faults = []
    for link in links:
        page.goto(link)
        faults += faults_of(page, widths)
    return faults + page.faults


def a_link_to_each_page(page, application):
    """Follows the links from the home page. None may be dead, and together they must reach every page."""
    paths = [each.path for each in iter_route_contexts(application.routes) if "GET" in (each.methods or ())]
    pages = (path for path in paths if not (NOT_PAGES.search(path) or NEED_A_LINK.search(path)))
    unseen = {re.sub(r"\{[^}]+\}", "[^/]+", path) for path in pages}
    links, kinds, chosen = ["/", "/sign-in"], Counter(), []
    for link in links:  # it grows as pages are read
        answer = page.request.get(link)
        assert answer.ok, (link, answer.status)
        if answer.headers["content-type"].startswith("text/html"):
            for each in map(html.unescape, re.findall(r'(?:href|src)="(/[^"#]*)', answer.text())):
                kind = re.sub(r"[0-9a-f]{24,}|\d+|=[^&]*", "", each)
                if each not in links and kinds[kind] < 6:  # a few of each kind are enough
                    kinds[kind] += 1
                    links.append(each)
        if matching := [pattern for pattern in unseen if re.fullmatch(pattern, urlsplit(link).path)]:
            unseen.remove(min(matching, key=lambda pattern: "[" in pattern))
            chosen.append(link)
    assert not unseen, unseen
    return chosen
