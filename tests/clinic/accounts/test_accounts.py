import re
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import timedelta
from itertools import islice

import pytest
from sqlalchemy import select, update

from app.clinic.accounts import accounts, credentials, lockout, sign_in
from app.clinic.accounts.accounts import NewUser, PasswordChange, UserChange
from app.clinic.accounts.orm import Credential, SignInAttempt
from app.clinic.accounts.sign_in import SignIn
from app.clinic.audit.orm import AuditEntry
from app.clinic.storage.schema import digest, now
from app.errors import ConflictError, ForbiddenError, InputError, RateLimitError
from tests.support.web import actor, sign_in_secret, token

pytestmark = pytest.mark.both_engines
PASSWORD = " correct horse "


@pytest.fixture
def user(clinic):
    return accounts.create(
        clinic, actor("admin"), NewUser(name="Onc.1", password=PASSWORD, roles=["oncologist"])
    )


def holder(clinic, kind, secret):
    found = credentials.identify(clinic, kind, secret)
    return found and found.actor


def attempt(clinic, password, address="a", name="onc.1"):
    return sign_in.sign_in(clinic, SignIn(name=name, password=password), address)


def age(clinic, **times):
    with clinic.transaction() as session:
        session.execute(update(Credential).values({name: now() - by for name, by in times.items()}))


def test_a_name_is_one_user_in_any_letter_case_and_a_password_keeps_its_spaces(clinic, user):
    assert user.password_hash.startswith("$argon2id$")
    assert holder(clinic, "sign-in", attempt(clinic, PASSWORD, name="ONC.1")).name == "onc.1"
    with pytest.raises(InputError):
        attempt(clinic, PASSWORD.strip())
    with pytest.raises(ConflictError):
        accounts.create(clinic, actor("admin"), NewUser(name="onc.1", password=PASSWORD, roles=["admin"]))


def test_guesses_are_limited_even_when_sent_at_once(clinic, user):
    def guess():
        with pytest.raises((InputError, RateLimitError)) as raised:
            attempt(clinic, "wrong")
        return raised.type

    # No password can be checked until the guesses past the limit have been refused.
    with ThreadPoolExecutor(8) as pool, sign_in._HASHING, sign_in._HASHING:
        guesses = [pool.submit(guess) for _ in range(8)]
        list(islice(as_completed(guesses, 60), 8 - lockout.PER_NAME_AND_ADDRESS))
    assert [each.result() for each in guesses].count(InputError) == lockout.PER_NAME_AND_ADDRESS
    with pytest.raises(RateLimitError):
        attempt(clinic, PASSWORD)
    assert attempt(clinic, PASSWORD, address="elsewhere")
    with clinic.transaction() as session:
        session.execute(update(SignInAttempt).values(at=now() - lockout.WINDOW))
    assert attempt(clinic, PASSWORD)


def test_a_password_typed_as_the_name_is_not_stored(clinic):
    with pytest.raises(InputError):
        attempt(clinic, "x", name="my-secret-password")
    with clinic.reading() as session:
        rows = [*session.scalars(select(AuditEntry)), *session.scalars(select(SignInAttempt))]
    assert "my-secret" not in str([vars(row) for row in rows])


@pytest.mark.parametrize("times", [{"used_at": timedelta(minutes=31)}, {"created_at": timedelta(hours=13)}])
def test_a_sign_in_expires_when_idle_or_old_and_a_token_does_not(clinic, times):
    secret, bearer = sign_in_secret(clinic, "planner"), token(clinic, "planner")
    age(clinic, **times)
    assert holder(clinic, "sign-in", secret) is None
    assert holder(clinic, "token", bearer).roles == ("planner",)
    assert holder(clinic, "sign-in", bearer) is None


@pytest.mark.parametrize("polling", [True, False])
def test_only_the_users_own_requests_keep_a_sign_in_alive(clinic, pages, polling):
    client = pages("planner")
    age(clinic, used_at=timedelta(minutes=29))
    assert client.get("/records", headers={"HX-Request": "true"} if polling else {}).status_code == 200
    with clinic.reading() as session:
        assert (now() - session.scalar(select(Credential.used_at)) > timedelta(minutes=1)) == polling


def test_disabling_a_user_ends_their_access_for_good(clinic):
    secret, bearer = sign_in_secret(clinic, "planner"), token(clinic, "planner")
    for active in False, True:
        accounts.change(clinic, actor("admin"), "planner", UserChange(roles=["planner"], active=active))
        assert holder(clinic, "sign-in", secret) is None
        assert holder(clinic, "token", bearer) is None


def test_the_last_admin_stays(clinic):
    accounts.change(clinic, actor("admin"), "admin2", UserChange(roles=["planner"]))
    for change in UserChange(roles=["planner"]), UserChange(roles=["admin"], active=False):
        with pytest.raises(ConflictError, match="no admin"):
            accounts.change(clinic, actor("admin"), "admin", change)
    with clinic.reading() as session:
        assert accounts.has_admin(session)


def test_changing_a_password_ends_other_sign_ins(clinic, user):
    earlier = attempt(clinic, PASSWORD)
    who = holder(clinic, "sign-in", earlier)
    later = sign_in.change_password(
        clinic, who, PasswordChange(current=PASSWORD, password="another one!"), "a"
    )
    assert holder(clinic, "sign-in", earlier) is None
    assert holder(clinic, "sign-in", later) == who


def test_a_token_is_revoked_by_its_owner_or_an_admin(clinic):
    made, secret = credentials.create_token(clinic, actor("planner"), "planner", "script")
    with pytest.raises(ForbiddenError):
        credentials.revoke_token(clinic, actor("oncologist"), made.id)
    credentials.revoke_token(clinic, actor("admin"), made.id)
    assert holder(clinic, "token", secret) is None


def fail(clinic, name, times, address="a", at=None):
    with clinic.transaction() as session:
        for _ in range(times):
            session.add(SignInAttempt(name_hash=digest(name), address=address, at=at or now()))


@pytest.mark.parametrize("remedy", ["reset", "unlock"])
def test_an_admin_lifts_a_lockout(clinic, api, pages, user, remedy):
    fail(clinic, "onc.1", lockout.PER_NAME, "elsewhere")
    with pytest.raises(RateLimitError):
        attempt(clinic, PASSWORD)
    assert "Locked out" in pages("admin").get("/admin/users/onc.1").text
    if remedy == "reset":
        api("admin").put("/api/v1/users/onc.1", json={"roles": ["oncologist"], "password": PASSWORD})
    else:
        assert api("planner").post("/api/v1/users/onc.1/unlock").status_code == 403
        pages("admin").submit("/admin/users/onc.1/unlock")
    assert attempt(clinic, PASSWORD)


def test_guesses_from_a_shared_address_lock_out_only_the_names_that_were_guessed_at(clinic, user):
    fail(clinic, "someone", lockout.SUSPECT_ADDRESS)
    assert attempt(clinic, PASSWORD)
    fail(clinic, "onc.1", lockout.PER_NAME_AND_SUSPECT_ADDRESS)
    with pytest.raises(RateLimitError):
        attempt(clinic, PASSWORD)


def test_setting_the_clock_back_prolongs_no_sign_in_and_no_lockout(clinic, user):
    secret, a_year = sign_in_secret(clinic, "planner"), timedelta(days=365)
    age(clinic, used_at=-a_year, created_at=-a_year)
    fail(clinic, "onc.1", lockout.PER_NAME, at=now() + a_year)
    assert holder(clinic, "sign-in", secret) is None
    assert attempt(clinic, PASSWORD)


def test_a_stale_page_does_not_enable_a_disabled_user(clinic, api, pages):
    version = re.search(r'name="version" value="(.*?)"', pages("admin").get("/admin/users/planner").text)[1]
    api("admin2").put("/api/v1/users/planner", json={"roles": ["planner"], "active": False})
    stale = {"roles": ["planner", "oncologist"], "active": "true", "version": version}
    refused = pages("admin").submit("/admin/users/planner", stale)
    assert "was changed after you opened" in refused.text and 'value="true" checked' not in refused.text
    with clinic.reading() as session:
        assert not accounts.get(session, "planner").active


def test_a_token_expires_and_reloading_makes_no_second(clinic, pages):
    client = pages("planner")
    key = re.search(r'name="key" value="(.*?)"', client.get("/account").text)[1]
    form = {"label": "Script", "expires_in_days": "30", "key": key}
    secret = re.search(r"fd_[\w-]+", client.submit("/account/tokens", form).text)[0]
    assert "already been created" in client.submit("/account/tokens", form).text
    with clinic.reading() as session:
        (made,) = credentials.tokens(session, "planner")
    assert abs(made.expires_at - now() - timedelta(days=30)) < timedelta(minutes=1)
    assert holder(clinic, "token", secret).name == "planner"
    age(clinic, expires_at=timedelta(seconds=1))
    assert holder(clinic, "token", secret) is None
