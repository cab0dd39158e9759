"""What holds for both kinds of sign-on, each against a real server."""

import json
import logging
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select

from app.clinic.accounts import accounts, hospital
from app.clinic.accounts.orm import Identity
from app.clinic.accounts.roles import SYSTEM
from app.clinic.storage.backup import back_up
from tests.support.browser import assert_accessible
from tests.support.links import frozen
from tests.support.sign_on import PASSWORD, SERVICE_SECRET
from tests.support.web import PageClient, api_client, text_of


@pytest.fixture(params=["directory", "provider"])
def server(request, clinic):
    started = request.getfixturevalue(request.param)
    started.link(clinic)
    return started


@pytest.fixture
def signed_in(server, application):
    def client(name):
        browser = PageClient(application)
        browser.landed = server.sign_in(browser, name)
        return browser

    return client


def wait(clinic, minutes):
    """Let time pass for every confirmation."""
    with clinic.transaction() as session:
        for identity in session.scalars(select(Identity).where(Identity.confirmed_at.is_not(None))):
            identity.confirmed_at -= timedelta(minutes=minutes)
            identity.asked_at -= timedelta(minutes=minutes)


def account(client):
    return text_of(client.get("/account"))


def connection_test(api, server):
    return api("admin").post(f"/api/v1/links/{server.kind.name}/test").json()["last_test"]


def test_groups_give_roles_and_no_group_gives_no_entry(signed_in, api):
    assert "Signed in as olga, with the role oncologist." in account(signed_in("olga"))
    assert "with the roles planner and admin." in account(signed_in("piet"))
    porter = signed_in("nora")
    assert "You are in no group that may use Foredose" in text_of(porter.landed)
    assert porter.get("/account").url.path == "/sign-in"
    assert "nora" not in api("admin").get("/api/v1/users").text
    assert "user.refuse" in api("admin").get("/api/v1/audit").text


@pytest.mark.both_engines
def test_roles_follow_groups_and_losing_them_ends_sign_ins_and_tokens(server, signed_in, application, clinic):
    browser, script = signed_in("piet"), api_client(application, "piet")
    server.set_groups("piet", ["planner"])
    assert script.get("/api/v1/users").status_code == 200
    wait(clinic, 6)
    assert script.get("/api/v1/users").status_code == 403
    server.set_groups("piet", ["porters"])
    wait(clinic, 6)
    assert browser.get("/account").url.path == "/sign-in"
    server.set_groups("piet", ["planner"])
    assert "with the role planner." in account(signed_in("piet"))
    assert script.get("/api/v1/account").status_code == 401


@pytest.mark.parametrize("change", ["person removed", "link off", "group unmapped"])
def test_access_ends_within_the_stated_time(server, signed_in, application, clinic, change):
    browser, script = signed_in("olga"), api_client(application, "olga")
    if change == "person removed":
        server.remove_person("olga")
    else:
        server.link(clinic, **{"enabled": False} if change == "link off" else {"oncologist_groups": []})
    wait(clinic, 15)
    assert script.get("/api/v1/account").status_code == 401
    assert browser.get("/account").url.path == "/sign-in"


def test_requests_at_once_share_one_confirmation(signed_in, clinic):
    signed_in("olga")
    for _ in range(2):  # a refresh token that was used twice would have ended the grant
        wait(clinic, 15)
        with ThreadPoolExecutor(6) as threads:
            actors = list(threads.map(hospital.confirm, [clinic] * 6, ["olga"] * 6))
        assert {each.roles for each in actors} == {("oncologist",)}


def test_a_local_account_is_never_taken_over(server, signed_in, api):
    server.add_person("admin", ["oncologist"])
    suffix = hospital.SUFFIXES[server.kind.name]
    if server.kind.name == "ldap":
        assert "name or password is wrong" in text_of(signed_in("admin").landed)
    visitor = signed_in("admin" + suffix if server.kind.name == "ldap" else "admin")
    assert f"Signed in as admin{suffix}, with the role oncologist." in account(visitor)
    users = {
        each["name"]: (each["source"], each["roles"]) for each in api("admin").get("/api/v1/users").json()
    }
    assert users["admin"] == ("local", ["admin"])


def test_a_person_is_known_by_their_id_and_not_their_name(server, signed_in):
    signed_in("olga")
    server.rename("olga", "olga.b")
    server.rename("piet", "olga")
    by_name = server.kind.name == "ldap"
    assert "as olga, with the role oncologist." in account(signed_in("olga.b" if by_name else "olga"))
    suffix = hospital.SUFFIXES[server.kind.name]
    assert f"as olga{suffix}, with the roles planner" in account(signed_in("olga" if by_name else "piet"))


def test_an_admin_can_disable_a_hospital_account_and_nothing_else(signed_in, api, pages):
    browser, admin = signed_in("piet"), api("admin")
    for change in ({"roles": ["oncologist"]}, {"password": "a local back door"}):
        assert admin.put("/api/v1/users/piet", json=change).status_code == 409
    own = browser.submit("/account/password", {"current": PASSWORD, "password": "a local back door"})
    assert "belongs to the hospital’s sign-on" in text_of(own)
    assert admin.put("/api/v1/users/admin2", json={"active": False}).status_code == 200
    assert "would leave no admin" in admin.put("/api/v1/users/admin", json={"active": False}).text
    assert "Its groups give it planner and admin" in text_of(pages("admin").get("/admin/users/piet"))
    assert pages("admin").submit("/admin/users/piet", {"active": "false"}).status_code == 200
    assert browser.get("/account").url.path == "/sign-in"
    assert "disabled in Foredose" in text_of(signed_in("piet").landed)


def test_a_server_that_hangs_and_comes_back_loses_nothing(server, signed_in, application, clinic, api):
    accounts.create(clinic, SYSTEM, accounts.NewUser(name="local", password=PASSWORD, roles=("admin",)))
    browser, script, local = signed_in("olga"), api_client(application, "olga"), PageClient(application)
    server.link(clinic, timeout_s=0.1)
    with frozen(server.process):
        for _ in range(6):  # which would be a lockout, if they counted
            failed = signed_in("piet").landed
            assert failed.status_code == 503 and "didn't answer within 0.1 s" in text_of(failed)
        assert "didn't answer" in connection_test(api, server)["message"]
        wait(clinic, 6)
        assert script.get("/api/v1/account").status_code == 200
        wait(clinic, 9)
        assert script.get("/api/v1/account").status_code == browser.get("/account").status_code == 503
        assert browser.get("/sign-in").status_code == 200
        local.get("/sign-in")
        local.submit("/sign-in", {"name": "local", "password": PASSWORD})
        assert local.get("/admin/links").url.path == "/admin/links"
    server.link(clinic, timeout_s=10)
    assert script.get("/api/v1/account").status_code == 200
    assert "Signed in as olga" in account(browser) and "Signed in as piet" in account(signed_in("piet"))


def test_a_server_that_refuses_and_comes_back(server, signed_in, api):
    server.stop()
    try:
        assert "refused the connection" in text_of(signed_in("olga").landed)
        assert not connection_test(api, server)["passed"]
    finally:
        server.start()
    assert connection_test(api, server)["passed"]
    assert "Signed in as olga" in account(signed_in("olga"))


def test_an_untrusted_certificate_and_a_wrong_secret_are_named(server, signed_in, clinic, api):
    server.link(clinic, ca_certificates="")
    assert "has a certificate that isn't trusted" in text_of(signed_in("olga").landed)
    server.link(clinic, **dict.fromkeys(server.kind.settings.secret_fields(), "wrong"))
    for message in text_of(signed_in("olga").landed), connection_test(api, server)["message"]:
        assert "refused the service account" in message or "refused Foredose’s client ID or secret" in message


def test_no_secret_reaches_a_log_or_a_backup(signed_in, clinic, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    browser = signed_in("olga")
    wait(clinic, 6)
    assert "Signed in as olga" in account(browser)
    kept = [json.loads(path.read_text()) for path in clinic.folder("secrets").glob("*/*")]
    back_up(clinic, tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        everything = b"".join(map(archive.read, archive.namelist())) + caplog.text.encode()
    for secret in (PASSWORD, SERVICE_SECRET, *(token for each in kept for token in each.values())):
        assert secret.encode() not in everything


def test_nothing_is_contacted_without_a_link_that_is_on(clinic, pages, directory, provider, monkeypatch):
    contacted = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: contacted.append(address))
    for _ in ("never set up", "switched off"):
        assert "hospital’s sign-on" not in text_of(pages(None).get("/sign-in"))
        assert "name or password is wrong" in text_of(directory.sign_in(pages(None), "olga"))
        assert "not set up, or is disabled" in text_of(provider.sign_in(pages(None), "olga"))
        assert pages("admin").get("/admin/links").status_code == 200
        directory.link(clinic, enabled=False)
        provider.link(clinic, enabled=False)
    assert contacted == []


def test_chromium_signs_in_and_comes_to_the_page_that_was_asked_for(server, browse):
    page = browse(None, provider=server.url)
    page.goto("/admin/links/" + server.kind.name)
    assert_accessible(page)
    server.sign_in_chromium(page, "piet")
    page.get_by_role("button", name="Test the connection").click()
    page.get_by_text("The test passed").wait_for()
    assert_accessible(page)
