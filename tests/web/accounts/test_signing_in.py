import re

import httpx2
import pytest

from app.clinic.accounts import lockout
from tests.support.commands import foredose
from tests.support.processes import run_foredose, started
from tests.support.web import text_of

PASSWORD = "three plain words"


@pytest.fixture
def stranger(pages):
    pages("admin").submit(
        "/admin/users", {"name": "new", "password": PASSWORD, "roles": ["planner", "oncologist"]}
    )
    pages(None).get("/sign-in")
    return pages(None)


def test_the_first_start_prints_a_link_that_creates_one_admin(tmp_path, monkeypatch):
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(tmp_path))
    with started("serve", "--no-worker") as server, httpx2.Client(timeout=60) as browser:
        assert server.url.startswith("http://127.0.0.1:")
        server.stdout.readline()
        link = server.stdout.readline().strip()
        assert browser.get(f"{server.url}/setup?token=guess").status_code == 403
        form = dict(re.findall(r'name="(csrf|token)" value="([^"]+)"', browser.get(link).text))
        created = browser.post(f"{server.url}/setup", data=form | {"name": "first", "password": PASSWORD})
        assert "Before clinical use" in browser.get(server.url + created.headers["location"]).text
        assert browser.get(link).status_code == 403

        bearer = foredose("users", "token", "first").out.strip()
        account = browser.get(f"{server.url}/api/v1/account", headers={"Authorization": f"Bearer {bearer}"})
        assert account.json()["roles"] == ["admin"]

        taken = run_foredose("serve", "--port", server.url.rpartition(":")[2])
        assert (taken.returncode, taken.stderr.count("\n")) == (1, 1)
        assert "Choose another --port" in taken.stderr


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/records?page=2", "/records?page=2"),
        ("//other.example", "/"),
        ("/\\other.example", "/"),
        ("http://x", "/"),
    ],
)
def test_signing_in_returns_only_to_our_own_pages(stranger, wanted, reached):
    before = stranger.cookies[stranger.cookie]
    values = {"name": "new", "password": PASSWORD, "next": wanted}
    assert stranger.submit("/sign-in", values, follow_redirects=False).headers["location"] == reached
    assert stranger.cookies[stranger.cookie] != before


def test_wrong_passwords_are_slowed_and_never_shown(stranger):
    answers = [
        stranger.submit("/sign-in", {"name": "new", "password": "a wrong one"})
        for _ in range(lockout.PER_NAME_AND_ADDRESS + 1)
    ]
    assert [answer.status_code for answer in answers[-2:]] == [422, 429]
    assert 'value="new"' in answers[0].text
    assert "a wrong one" not in answers[0].text


def test_signing_out_ends_the_sign_in_on_the_server(pages):
    client = pages()
    secret = client.cookies[client.cookie]
    client.submit("/sign-out")
    assert client.get("/records", headers={"Cookie": f"{client.cookie}={secret}"}).url.path == "/sign-in"


def test_only_the_demo_has_a_one_click_sign_in(stranger):
    assert stranger.submit("/demo/sign-in", {"role": "admin"}).status_code == 404
    assert "Sign in as" not in text_of(stranger.get("/sign-in"))


def test_a_token_is_shown_once_and_works_until_it_is_revoked(pages):
    page = pages().submit("/account/tokens", {"label": "Script"}).text
    bearer = {"Authorization": "Bearer " + re.search(r"fd_[\w-]+", page)[0]}
    assert "fd_" not in pages().get("/account").text
    assert pages().get("/api/v1/account", headers=bearer).json()["name"] == "oncologist"
    pages().submit(re.search(r"/tokens/\w+/revoke", page)[0])
    assert pages().get("/api/v1/account", headers=bearer).status_code == 401


def test_changing_roles_leaves_a_disabled_user_disabled(api):
    api("admin").put("/api/v1/users/planner", json={"roles": ["planner"], "active": False})
    assert api("admin").put("/api/v1/users/planner", json={"roles": ["oncologist"]}).json()["active"] is False
