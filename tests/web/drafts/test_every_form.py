"""Each form that a crawl finds, through Back, reload, a cut network, a new sign-in and a double click."""

import html
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import pytest
from fastapi.routing import iter_route_contexts
from starlette.routing import compile_path

from app.clinic.accounts import accounts
from app.clinic.accounts.roles import ROLES, SYSTEM
from app.ui.access import cookie_name
from app.web.drafts.page_forms import Page
from tests.support.planned_case import planned_files
from tests.support.web import end_sign_ins, sign_in_secret

USER, TYPED = "everyone", "73519"
NOT_WALKED = {"/sign-out", "/admin/commissioning"}  # one ends the walk, and the other takes minutes
TEXT_BOX = ":is(input[type=text], textarea):visible"
EXPECTED_FAULTS = re.compile(r"status of 4\d\d|ERR_INTERNET_DISCONNECTED|Failed to fetch|\.otf")


@dataclass(frozen=True)
class Found:
    page: str
    selector: str
    takes_text: bool
    is_posted: bool


def kind(url):
    """An address without its IDs and values."""
    return re.sub(r"[0-9a-f]{24,}|\d+|=[^&]*|(?<=/admin/users/)\w+", "", url)


@pytest.fixture
def forms(application, clinic, api, pages):
    """A form for each route. Those with nothing to type come last, since most remove something."""
    with clinic.transaction() as session:
        accounts.add(session, SYSTEM, USER, None, ROLES)
    staff = api("planner")
    staff.post("/api/v1/cases", files=[("files", each) for each in planned_files().items()])
    staff.post("/api/v1/seeds/orders", json={"volume_cc": 40, "patient_id": "W-1"})
    rows = "".join(f"T{n},{30 + n},{60 + n}\n" for n in range(25))
    table = f"patient_id,volume_cc,implanted_seeds\n{rows}"
    staff.post("/api/v1/cohorts/table", data={"tool": "seeds", "name": "T"}, files={"file": ("t.csv", table)})
    api(USER).get("/api/v1/account")
    routes = {
        each.path: compile_path(each.path)[0] for each in iter_route_contexts(application.routes) if each.path
    }

    def route_of(path):
        fitting = (route for route, pattern in routes.items() if pattern.match(path))
        return min(fitting, key=lambda route: route.count("{"))

    links, found = {"/": "/"}, {}
    queue = ["/"]
    for link in queue:  # it grows as pages are read
        answer = pages(USER).get(link)
        for form in Page(answer.text).forms if "text/html" in answer.headers["content-type"] else ():
            takes_text = bool(form.names("text", "textarea"))
            if form.path not in NOT_WALKED and (form.is_posted or (form.only_shows and takes_text)):
                selector = f'form[action="{form.element.get("action")}"]'
                found.setdefault(route_of(form.path), Found(link, selector, takes_text, form.is_posted))
        for each in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', answer.text)):
            is_page = not re.search(r"\.\w+(\?|$)|^/docs|/files?\b|/export", each)
            if is_page and links.setdefault(kind(each), each) == each and each not in queue:
                queue.append(each)
    assert len(found) > 25 and {"/seeds", "/records", "/records/{record_id}/decision"} <= found.keys()
    return sorted(found.values(), key=lambda each: not each.takes_text)


class Walk:
    def __init__(self, page, found):
        self.page, self.found = page, found
        self.form = page.locator(found.selector).first
        self.box = self.form.locator(TEXT_BOX).first

    @property
    def button(self):
        """Save, or else the form's main button, or else its only one."""
        kinds = ("[value=save]", ":not(.link, .without-script)", "")
        fitting = [self.form.locator(f"button{each}:visible").first for each in kinds]
        return next((button for button in fitting if button.count()), None)

    def unfold(self):
        """Open every fold, and tick what the browser would insist on."""
        self.page.evaluate("for (const fold of document.querySelectorAll('main details')) fold.open = true")
        self.page.evaluate("for (const box of document.querySelectorAll('[required]')) box.checked = true")

    def start(self):
        self.page.goto(self.found.page)
        self.unfold()
        return self.form.count() > 0

    def holds_the_text(self, after):
        self.unfold()
        assert self.box.input_value(timeout=5000) == TYPED, (after, self.found)
        assert TYPED not in self.page.url

    def is_whole(self, after):
        heading = self.page.locator("main h1").first.inner_text(timeout=5000)
        assert heading != "Something went wrong", (after, self.found)

    def send_and_return(self, press):
        """Send the form, reload its answer and go Back. The browser posts once in all."""
        posts = []

        def note(request):
            if request.method == "POST" and request.is_navigation_request():
                posts.append(request.url)

        self.page.on("request", note)
        with self.page.expect_event("load"):
            press(self.button)
        self.is_whole("sending")
        shows_secret = self.page.locator("[data-secret]").count()
        if not shows_secret:
            self.page.reload()
            self.is_whole("reloading the answer")
        self.page.go_back()
        self.is_whole("Back")
        self.page.remove_listener("request", note)
        assert len(posts) == 1, self.found


def sign_in_again(page, clinic):
    """Do what the sign-in page does, without the cost of hashing a password."""
    address = urlsplit(page.url)
    assert address.path == "/sign-in"
    cookie = {"name": cookie_name(clinic), "value": sign_in_secret(clinic, USER)}
    page.context.add_cookies([cookie | {"url": f"http://{address.netloc}"}])
    page.goto(parse_qs(address.query)["next"][0])


def light(page):
    """Drawing takes most of the time, so the window is small and has the system's font."""
    page.set_viewport_size({"width": 500, "height": 300})
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.setBlockedURLs", {"urls": ["*.otf"]})
    return page


def click(button):
    button.evaluate("(button) => button.click()")


def double_click(button):
    button.evaluate("(button) => { button.click(); setTimeout(() => button.click()) }")


def test_with_javascript(forms, browse, clinic):
    page = light(browse(USER))
    for found in forms:
        walk = Walk(page, found)
        if not walk.start() or not walk.button:
            continue  # an earlier form removed it, or it only takes files
        if found.takes_text:
            with page.expect_response("**/drafts"):
                walk.box.fill(TYPED)
            assert "draft=" in page.url
            page.locator(".stale").first.wait_for(state="detached")  # a live update can change the buttons
        if not found.is_posted:
            page.reload()
            walk.holds_the_text("a reload")
            continue

        page.context.set_offline(True)
        click(walk.button)
        page.get_by_text("so nothing was sent").wait_for()
        page.context.set_offline(False)

        end_sign_ins(clinic)
        with page.expect_event("load"):
            click(walk.button)
        sign_in_again(page, clinic)
        walk.unfold()
        if found.takes_text:
            walk.holds_the_text("a cut network and a new sign-in")

        walk.send_and_return(double_click)
        if found.takes_text and walk.form.count():
            walk.holds_the_text("Back")
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert not [cookie for cookie in page.context.cookies() if TYPED in cookie["value"]]
    page.faults[:] = [fault for fault in page.faults if not EXPECTED_FAULTS.search(fault)]


def test_without_javascript(forms, browse):
    page = light(browse(USER, javascript=False))
    for found in (each for each in forms if each.takes_text and each.is_posted):
        walk = Walk(page, found)
        if walk.start():
            walk.box.fill(TYPED)
            has_key = "draft=" in page.url
            walk.send_and_return(click)
            if has_key and walk.form.count():
                walk.holds_the_text("Back")
    page.faults[:] = [fault for fault in page.faults if not EXPECTED_FAULTS.search(fault)]
