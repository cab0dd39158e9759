"""Setting up and testing a link, on a kind that only these tests have."""

import logging
import zipfile
from contextlib import closing

import pytest

from app.clinic.accounts.roles import SYSTEM
from app.clinic.links import http, links
from app.clinic.links.kinds import KINDS
from app.clinic.links.link import Kind, LinkError
from app.clinic.settings import Settings
from app.clinic.startup import reach_clinic
from app.clinic.storage.backup import back_up
from app.clinic.storage.restore import restore
from app.errors import InputError
from app.toolkit.contract.inputs import Secret, entry
from tests.support.links import authority, authority_pem, https_server, refusing_port, set_up, silent_port
from tests.support.web import text_of

SECRET = "planted-secret-7f3a"


class PrinterSettings(http.HttpSettings):
    name: str = entry("Name", "Ward 1")
    url: http.HttpsUrl = entry("Address")
    key: Secret = entry("Key")
    pin: Secret | None = entry("PIN", None)


def ask_printer(link):
    with http.connected(link) as client:
        return http.json_object(link, client.get(link.settings.url, headers={"key": link.settings.key}))[
            "says"
        ]


PRINTER = Kind("printer", "Printer", "At {url}.", "The printer", PrinterSettings, ask_printer, ("url",), True)


@pytest.fixture(autouse=True)
def printer_kind():
    KINDS.append(PRINTER)
    yield
    KINDS.remove(PRINTER)


@pytest.fixture
def values():
    def answer(request):
        if request.headers["key"] != SECRET:
            return 401, b""
        return {"/": (200, b'{"says": "Ready."}'), "/fault": (500, SECRET.encode())}.get(
            request.path, (200, b"<html>")
        )

    with https_server(answer) as url:
        yield {"url": url, "key": SECRET, "ca_certificates": authority_pem()}


def outcome(api, clinic, **values):
    link = set_up(clinic, PRINTER, **values)
    found = api("admin").post(f"/api/v1/links/{link.id}/test").json()["last_test"]
    assert api("admin").delete(f"/api/v1/links/{link.id}").status_code == 204
    return found["passed"], found["message"]


def test_each_failure_is_named(api, clinic, values):
    assert outcome(api, clinic, **values) == (True, "Ready.")
    with refusing_port() as closed, silent_port() as silent, https_server(None, "other.invalid") as other:
        for change, words in (
            ({"url": f"https://127.0.0.1:{closed}"}, "The printer “Ward 1” refused the connection"),
            ({"url": f"https://127.0.0.1:{silent}", "timeout_s": 0.1}, "didn't answer within 0.1 s"),
            ({"url": other}, "isn't trusted (IP address mismatch"),
            ({"ca_certificates": ""}, "isn't trusted (unable to get local issuer"),
            ({"ca_certificates": ""}, "enter the authority that signed the certificate"),
            ({"key": "wrong"}, "refused the request (HTTP 401 Unauthorized)"),
            ({"url": values["url"] + "/fault"}, "can't answer just now (HTTP 500"),
            ({"url": values["url"] + "/page"}, "not with a JSON object"),
        ):
            passed, message = outcome(api, clinic, **values | change)
            assert not passed and words in message
    assert not list(clinic.folder("secrets").iterdir())


@pytest.mark.both_engines
def test_a_secret_shows_nowhere_and_a_restored_link_is_off(api, pages, clinic, values, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    made = api("admin").post("/api/v1/links", json={"kind": "printer", "settings": values})
    page = f"/admin/links/{made.json()['id']}"
    shown = [
        made,
        pages("admin").submit(f"{page}/test"),
        pages("admin").submit(page, values | {"timeout_s": "soon", "version": made.json()["version"]}),
        pages("admin").get("/admin/audit"),
        api("admin").get("/api/v1/links"),
        api("admin").get("/api/v1/audit"),
    ]
    assert [each.status_code for each in shown] == [201, 200, 422, 200, 200, 200]
    assert "The test passed" in shown[1].text and "Time-out is not a number" in shown[2].text
    assert "Set up a link" in shown[3].text
    (link,) = links.switched_on(clinic, PRINTER)
    assert SECRET not in "".join([*(each.text for each in shown), caplog.text, repr(link)])

    back_up(clinic, tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        assert not any(SECRET.encode() in archive.read(name) for name in archive.namelist())
    with closing(reach_clinic(Settings(data_dir=tmp_path / "copy"), {}, restoring=True)) as copy:
        restore(copy, tmp_path / "backup.zip")
        assert links.switched_on(copy, PRINTER) == []
        with pytest.raises(LinkError, match="came from a backup"):
            links.use(copy, PRINTER, link.id)


def test_the_form_keeps_and_removes_secrets_and_refuses_a_stale_page(api, pages, clinic, values):
    admin = pages("admin")
    page = admin.submit("/admin/links/new/printer", values | {"pin": "1234"}).url.path

    def save(**change):
        version = api("admin").get("/api/v1/links").json()[0]["version"]
        return admin.submit(page, values | {"key": "", "version": version} | change)

    assert save(timeout_s="2,5", forget="pin").status_code == 200
    saved = links.switched_on(clinic, PRINTER)[0].settings
    assert (saved.key, saved.pin, saved.timeout_s) == (SECRET, None, 2.5)
    assert "not sent to a new address" in text_of(save(url="https://other.invalid"))
    assert "changed after you opened it" in text_of(save(version="earlier"))
    assert "private key" in text_of(save(ca_certificates=authority().private_key_pem.bytes().decode()))
    assert "not a PEM certificate" in text_of(save(ca_certificates="é"))
    assert "must begin with https://" in text_of(save(url="http://other.invalid", key=SECRET))
    assert "Another link has that name" in text_of(admin.submit("/admin/links/new/printer", values))
    save(enabled="false")
    assert links.switched_on(clinic, PRINTER) == []
    assert "Ward 1 Disabled" in text_of(admin.get("/admin/links"))
    assert len(list(clinic.folder("secrets").iterdir())) == 1


@pytest.mark.parametrize("kind", [each for each in KINDS if "proxy" in each.settings.model_fields])
def test_a_stored_secret_is_not_sent_through_a_new_proxy(clinic, kind):
    settings = {
        "oidc": {"issuer": "https://127.0.0.1", "client_id": "us", "admin_groups": ["it"]},
        "fhir": {"base_url": "https://127.0.0.1", "identifier_system": "urn:oid:2.999"},
    }[kind.name]
    set_up(clinic, kind, **settings, **{kind.settings.secret_fields()[0]: SECRET})
    with pytest.raises(InputError, match="not sent to a new address"):
        set_up(clinic, kind, proxy="http://127.0.0.1:3128")


def test_a_link_is_checked_once_for_each_saved_version(clinic):
    first = set_up(clinic, PRINTER, url="https://127.0.0.1", key=SECRET)
    assert links.use(clinic, PRINTER, first.id).settings is first.settings
    links.save(clinic, SYSTEM, PRINTER, {"key": "another"}, first.id)
    assert links.use(clinic, PRINTER, first.id).settings.key == "another"


def test_only_admins_see_or_change_links(api, pages):
    assert pages("planner").get("/admin/links").status_code == 403
    assert api("planner").post("/api/v1/links", json={"kind": "printer", "settings": {}}).status_code == 403
