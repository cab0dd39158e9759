"""Drafts as a browser without JavaScript meets them."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.clinic import drafts
from app.ui.forms.typed import Typed
from app.web.drafts.page_forms import Page
from tests.support.pelvis import pelvis_file
from tests.support.web import PageClient, end_sign_ins, sign_in_secret, text_of

ORDER = {"volume_cc": "42", "patient_id": "KQ-7731", "patient_name": "Marlowe Phantom"}


class Tab(PageClient):
    def __init__(self, application, name="oncologist"):
        super().__init__(application, name)
        self.headers["Accept"] = "text/html"

    def press(self, page, url, typed, **options):
        """Post a page's form, with its hidden fields."""
        hidden = dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.text))
        return self.post(url, data=hidden | typed, headers={"Referer": str(page.url)}, **options)

    def sign_in(self, name):
        self.cookies.set(self.cookie, sign_in_secret(self.app.state.clinic, name), "localhost.local")


@pytest.fixture
def tab(application):
    return Tab(application)


def value(page, name):
    return re.search(rf'<input [^>]*name="{name}"[^>]* value="([^"]*)"', page.text)[1]


def kept_text(clinic):
    return "".join(path.read_text() for path in clinic.folder("drafts").glob("*/*"))


def saved(api):
    return api().get("/api/v1/records").json()["records"]


def test_back_after_save_shows_what_was_saved_with_its_own_result_and_saves_no_twin(tab, api, monkeypatch):
    result = tab.press(tab.get("/seeds"), "/seeds", {"volume_cc": "60", "action": "calculate"})
    assert result.request.method == "GET" and "Order 72 seeds" not in text_of(result)
    record = tab.press(result, "/seeds", ORDER | {"action": "save"})
    back = tab.get(result.url)
    assert [value(back, name) for name in ORDER] == list(ORDER.values())
    assert "Order 72 seeds" in text_of(back)
    monkeypatch.setattr("app.ui.routing._SAME_CLICK_S", 0)
    assert tab.press(back, "/seeds", ORDER | {"action": "save"}).url == record.url
    assert len(saved(api)) == 1
    assert value(tab.get("/seeds"), "volume_cc") == ""


def test_reloading_a_refused_save_saves_nothing(tab, api):
    api().post("/api/v1/seeds/orders", json=ORDER | {"volume_cc": 40, "patient_name": "Other Name"})
    refused = tab.press(tab.get("/seeds"), "/seeds", ORDER | {"action": "save"})
    assert refused.status_code == 422
    ticked = ORDER | {"action": "save", "confirm_patient": "true", "draft_for": "/seeds"}
    tab.press(refused, "/drafts", ticked)
    assert value(tab.get(refused.url), "patient_id") == "KQ-7731"
    assert len(saved(api)) == 1


def test_reloading_a_search_searches_again(tab, api):
    found = tab.press(tab.get("/records"), "/records", {"query": "marlowe"})
    assert "marlowe" not in str(found.url) and "KQ-7731" not in found.text
    api().post("/api/v1/seeds/orders", json=ORDER | {"volume_cc": 40})
    assert "KQ-7731" in tab.get(found.url).text


def test_only_the_same_user_carries_on_after_a_sign_in_has_ended(tab, clinic, api):
    opened = tab.get("/seeds")
    end_sign_ins(clinic)
    asked = tab.press(opened, "/seeds", ORDER | {"action": "save"})
    assert "What you typed is kept" in text_of(asked) and "KQ-7731" not in asked.text

    tab.sign_in("planner")
    assert "KQ-7731" not in tab.get(value(asked, "next")).text
    assert tab.press(opened, "/seeds", ORDER | {"action": "save"}).status_code == 403
    tab.sign_in("oncologist")
    assert value(tab.get(value(asked, "next")), "patient_id") == "KQ-7731"
    assert saved(api) == []
    assert tab.press(opened, "/seeds", ORDER | {"action": "save"}).url.path.startswith("/records/")


def test_a_stranger_leaves_no_draft(application, clinic):
    stranger = Tab(application, None)
    stranger.press(stranger.get("/sign-in"), "/seeds", ORDER | {"draft": "key"})
    assert not list(clinic.folder("drafts").iterdir())


def test_no_password_or_secret_is_kept(application, clinic):
    admin = Tab(application, "admin")
    account = admin.get("/account")
    admin.press(account, "/account/password", {"current": "hush one", "password": "hush"})
    admin.press(admin.get("/admin/users"), "/admin/users", {"name": "Not a name!", "password": "hush two"})
    admin.press(account, "/drafts", {"draft_for": "/admin/links/new/x", "bind_password": "hush", "url": "u"})
    assert "fd_" in admin.press(account, "/account/tokens", {"label": "Script"}).text
    kept = kept_text(clinic)
    assert "Not a name!" in kept
    assert not [each for each in ("hush", "fd_", value(account, "csrf")) if each in kept]


def test_a_double_click_adds_one_entry(tab, api):
    record = tab.press(tab.get("/seeds"), "/seeds", ORDER | {"action": "save"})
    withdraw = f"{record.url.path}/withdrawal", {"reason": "Wrong volume"}
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: tab.press(record, *withdraw, follow_redirects=False), range(2)))
    assert [answer.headers["location"] for answer in answers] == [record.url.path] * 2


def test_a_draft_ends_with_its_time_and_is_swept(tab, clinic):
    result = tab.press(tab.get("/seeds"), "/seeds", ORDER)
    long_ago = time.time() - drafts.KEPT_HOURS * 3600 - 1
    for path in clinic.folder("drafts").rglob("*"):
        os.utime(path, (long_ago, long_ago))
    assert value(tab.get(result.url), "patient_id") == ""
    assert "KQ-7731" not in kept_text(clinic)


def test_erasure_takes_its_own_form_and_a_patient_who_is_only_in_a_draft(application, tab, clinic, api):
    admin = Tab(application, "admin")
    asked = {"patient_id": "KQ-7731", "confirm_patient_id": "KQ-7731", "reason": "Asked"}
    tab.press(tab.get("/seeds"), "/seeds", ORDER)
    api("admin").post("/api/v1/erasure", json=asked)
    assert "KQ-7731" not in kept_text(clinic)
    api().post("/api/v1/seeds/orders", json=ORDER | {"volume_cc": 40})
    erased = admin.press(admin.get("/admin/erasure"), "/admin/erasure", asked | {"action": "erase"})
    assert "is erased" in text_of(erased) and "KQ-7731" not in kept_text(clinic)


def test_with_a_full_disk_a_form_is_answered_directly(tab, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(drafts.Drafts, "create", full)
    assert "Order 72 seeds" in text_of(tab.press(tab.get("/seeds"), "/seeds", ORDER))


def test_a_forms_own_address_leads_to_its_page(tab):
    assert tab.get("/spacer/upload").url.path == "/spacer"


@pytest.mark.parametrize("file", [pelvis_file(), b"not DICOM"], ids=["accepted", "refused"])
def test_an_upload_keeps_dates_and_keeps_them_out_of_the_address(tab, file):
    typed = {"implant_date": "2031-03-04", "cartridge_size": "10"}
    shown = tab.press(tab.get("/seeds"), "/seeds/upload", typed, files={"files": ("RS.dcm", file)})
    assert shown.url.path == "/seeds" and "2031" not in str(shown.url)
    for page in shown, tab.get(shown.url):
        assert {name: value(page, name) for name in typed} == typed


@given(st.text(st.characters(exclude_categories=("C", "Z"))), st.booleans())
def test_any_text_is_filled_in_as_text(text, ticked):
    page = Page(
        '<form action="/f"><details><input name="a" value="x"></details>\n<textarea name="b">\nold</textarea>'
        '<input type="checkbox" name="c" value="true" checked><input type="password" name="p">'
        '<select name="d"><option value="1" selected>1</option><option value="2">2</option></select></form>'
    )
    fields = [("a", f"<{text}"), ("b", f"</textarea>{text}"), ("d", "2"), ("p", "hush")]
    typed = Typed(url="/f", fields=fields + [("c", "true")] * ticked)
    assert page.form_of(typed).fill(typed)
    a, b, c, password, d = Page(page.html).forms[0].controls
    assert (a.attrs["value"], b.text(), password.attrs.get("value")) == (
        f"<{text}",
        f"</textarea>{text}",
        None,
    )
    assert ("checked" in c.attrs, "open" in a.parent.attrs) == (ticked, True)
    assert ["selected" in option.attrs for option in d.css("option")] == [False, True]


def test_like_fields_are_filled_in_order_and_a_form_knows_its_own_live_path():
    page = Page('<form action="/f" method="post" hx-post="/f"><input name="a"><input name="a"></form>')
    (form,) = page.forms
    typed = Typed(url="/f", fields=[("a", ""), ("a", "second")])
    assert form.only_shows and form.fill(typed) and not form.fill(typed)
    assert [each.attrs["value"] for each in form.controls] == ["", "second"]
