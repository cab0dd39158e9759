"""Chromium, watched for what no page may do."""

import os
from contextlib import contextmanager

from app.ui.access import cookie_name
from tests.support.environment import program
from tests.support.web import sign_in_secret

WCAG_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
DESK, TABLET, PHONE = WIDTHS = 1280, 820, 375


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = program(os.environ.get("FOREDOSE_TEST_CHROMIUM", "chromium-headless-shell"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


def open_page(browser, url, clinic=None, user=None, *, javascript=True, width=DESK, provider=None):
    """A tab, signed in as `user`. Its `faults` collects console errors and requests to other hosts.

    `provider` is the address of an OpenID provider that it may visit, whose certificate it doesn't check.
    """
    allowed = (url, provider or url)
    context = browser.new_context(
        base_url=url,
        java_script_enabled=javascript,
        ignore_https_errors=bool(provider),
        viewport={"width": width, "height": 900},
    )
    context.set_default_timeout(60_000)
    if user:
        context.add_cookies(
            [{"name": cookie_name(clinic), "value": sign_in_secret(clinic, user), "url": url}]
        )
    page = context.new_page()
    page.faults, page.scripted = [], javascript

    def on_console(message):
        # Chromium logs the status of a form that came back with its errors, which is as it should be.
        if message.type == "error" and "status of 422" not in message.text:
            page.faults.append(f"{message.text} ({message.location['url']})")

    page.on("console", on_console)
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("request", lambda request: request.url.startswith(allowed) or page.faults.append(request.url))
    return page


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})


def accessibility_faults(page):
    """What axe finds, as (rule, the first elements that break it)."""
    from axe_playwright_python.sync_playwright import Axe

    options = {"runOnly": WCAG_AA, "resultTypes": ["violations"], "preload": False}
    with _running_scripts(page):
        violations = Axe().run(page, options=options).response["violations"]
    return [(each["id"], [node["html"][:160] for node in each["nodes"][:3]]) for each in violations]


@contextmanager
def _running_scripts(page):
    """Lets axe run in a tab without JavaScript. The page has loaded, so its own scripts stay unrun."""
    if page.scripted:
        yield
        return
    session = page.context.new_cdp_session(page)
    for disabled in True, False:  # a session passes on only a change of its own setting
        session.send("Emulation.setScriptExecutionDisabled", {"value": disabled})
    yield
    session.send("Emulation.setScriptExecutionDisabled", {"value": True})


def assert_accessible(page):
    found = accessibility_faults(page)
    assert not found, f"{page.url}: {found}"
