"""The real demo, and a working day in it that leaves every kind of page to look at."""

import time
from contextlib import contextmanager

from tests.support.browser import DESK, open_page
from tests.support.processes import started


@contextmanager
def running_demo(data_dir, **how):
    """Once its models are trained."""
    with started("demo", FOREDOSE_DATA_DIR=str(data_dir), **how) as server:
        deadline = time.monotonic() + 480
        while {mark.name for mark in (data_dir / "demo").glob("trained/*")} != {"liver", "rectum"}:
            assert server.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.5)
        yield server


def signed_in(browser, url, role, **options):
    page = open_page(browser, url, **options)
    page.goto("/")
    press(page, f"Sign in as {role}")
    return page


def sample(page, tool, pattern, folder):
    """Downloads one of the files that the tool's page offers."""
    page.goto(f"/{tool}")
    page.click("text=Sample files to try")
    with page.expect_download() as download:
        page.locator(f'a[href^="/samples/"][href*="{pattern}"]').first.click()
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


def upload(page, path, file):
    page.goto(path)
    page.locator("input[type=file]").first.set_input_files(file)
    if not page.scripted:
        with page.expect_navigation():
            page.locator("form:has(input[type=file]) button").first.press("Enter")


def press(page, name, role="button"):
    """By keyboard: Tab must reach it, and Enter must lead to another page."""
    target = page.get_by_role(role, name=name).first
    target.wait_for()
    tab_to(page, target)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def choose(page, name):
    """From the menu, which a phone keeps behind a button."""
    button = page.get_by_role("button", name="Menu")
    if button.is_visible():
        tab_to(page, button)
        page.keyboard.press("Enter")
    press(page, name, "link")


def tab_to(page, target):
    focused = target.and_(page.locator(":focus"))
    if target.evaluate("(target) => document.activeElement === document.body && !!target.closest('main')"):
        page.keyboard.press("Tab")
        if page.locator('[href="#main"]:focus').count():  # the link that skips the menu
            page.keyboard.press("Enter")
    for _ in range(200):
        if focused.count():
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab doesn't reach {target}")


def type_in(page, **values):
    for name, text in values.items():
        tab_to(page, page.locator(f"#{name}"))
        page.keyboard.type(text)


def headline(page):
    return page.inner_text(".answer .headline")


def working_day(browser, url, folder, seen, javascript=True, widths=(DESK, DESK, DESK)):
    """Each role's flows in turn, each at its own width. `seen(name, page)` is called at each screen."""
    flows = {"oncologist": oncologists_day, "planner": planners_day, "admin": admins_day}
    for (role, flow), width in zip(flows.items(), widths, strict=True):
        page = signed_in(browser, url, role, javascript=javascript, width=width)
        flow(page, folder, seen)
        assert page.faults == []
        page.context.close()


def oncologists_day(page, folder, seen):
    seen("home", page)
    press(page, "Will a rectal spacer help", "link")
    type_in(page, rectum_cc="79,2", ctv_cc="39.9", overlap_cc="90")
    press(page, "Calculate")
    seen("spacer-error", page)
    choose(page, "Spacer")
    type_in(page, rectum_cc="79,2", ctv_cc="39.9", overlap_cc="2.4", patient_id="SIM-1")
    press(page, "Calculate")
    assert headline(page).startswith("Spacer advised")
    seen("spacer", page)
    press(page, "Save record")
    tab_to(page, page.get_by_role("radio").first)
    page.keyboard.press("Space")
    press(page, "Record decision")
    seen("decided", page)
    upload(page, "/spacer", sample(page, "spacer", "01.zip", folder))
    page.wait_for_selector("text=Are these the right structures?")
    seen("confirm", page)
    choose(page, "Seeds")
    type_in(page, volume_cc="42", patient_id="SIM-2")
    press(page, "Calculate")
    assert headline(page).startswith("Order 72 seeds")
    seen("seeds", page)
    press(page, "Save record")


def planners_day(page, folder, seen):
    for name, path, file, expected in (
        ("rectum", "/rectum", "repeat-scans", "during treatment"),
        ("liver", "/liver/check", "poor-plan", "may be improvable"),
    ):
        upload(page, path, sample(page, name, file, folder))
        press(page, "Confirm and calculate")
        assert expected in (said := headline(page)), said
        seen(name, page)
        press(page, "Save record")
    press(page, "Open the case", "link")
    seen("case", page)
    values = sample(page, "compare", "monitor-units", folder).read_text("utf-8-sig")
    page.fill("#values", values)
    press(page, "Calculate")
    seen("compare", page)
    type_in(page, name="Simulated study")
    press(page, "Save study")
    upload_cohort(page, sample(page, "spacer", "cohort.csv", folder))
    seen("columns", page)
    press(page, "Import the cohort")
    press(page, "Train")
    wait_for_job(page, "Review the draft")
    press(page, "Review the draft", "link")


def admins_day(page, _, seen):
    press(page, "review the draft", "link")
    seen("review", page)
    type_in(page, comment="Checked on the cohort.")
    press(page, "Activate")
    type_in(page, comment="Back to the paper.")
    press(page, "Roll back")
    assert "is active again" in page.inner_text("main")
    choose(page, "Manage")
    press(page, "Commissioning", "link")
    press(page, "Run")
    seen("commissioning", page)


def wait_for_job(page, text):
    """Without JavaScript, a user reloads."""
    deadline = time.monotonic() + 300
    while not page.get_by_role("link", name=text).count() and time.monotonic() < deadline:
        time.sleep(1)
        if not page.scripted:
            page.reload()


def upload_cohort(page, table):
    upload(page, "/cohorts/new?tool=spacer", table)
    page.wait_for_url("**/cohorts/imports/*")
