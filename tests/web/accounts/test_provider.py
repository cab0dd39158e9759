"""What is particular to OpenID Connect. A stand-in gives the faulty tokens that a real provider won't."""

import base64
import json
import time
from types import SimpleNamespace

import pytest
from httpx2 import URL
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from app.clinic.links.link import LinkError
from app.clinic.links.sign_on.person import UnconfirmedError
from app.clinic.links.sign_on.provider import PROVIDER, Attempt, authenticate, look_up
from tests.support.links import authority_pem, https_server, set_up
from tests.support.web import PageClient, text_of


@pytest.fixture
def begin(provider, clinic, application):
    """begin() gives a browser, and the address to which the provider sends it back."""
    provider.link(clinic)

    def begun(wanted="/account", **form):
        browser = PageClient(application)
        started = browser.get("/sign-in/provider", params={"next": wanted}, follow_redirects=False)
        return browser, URL(provider.answer(started.headers["location"], "olga", **form))

    return begun


def assert_refused(browser, back, words):
    assert words in text_of(browser.get(back))
    assert browser.get("/account").url.path == "/sign-in"


def test_a_wrong_code_state_or_issuer_is_refused(begin):
    for name, value, words in (
        ("code", "made-up", "code is wrong"),
        ("code", begin()[1].params["code"], "code is wrong"),  # of another attempt, which PKCE tells
        ("state", "made-up", "began in another browser"),
        ("iss", "https://other.invalid", "came from another provider"),
        ("error", "Phone 555 to unlock", "refused the request. Ask"),
    ):
        browser, back = begin()
        assert_refused(browser, back.copy_set_param(name, value), words)
    assert_refused(*begin(cancel="yes"), "didn't sign you in")


def test_an_answer_works_once_and_only_in_the_browser_that_asked(begin, application):
    browser, back = begin()
    copy = PageClient(application)
    assert_refused(copy, back, "began in another browser")
    assert_refused(copy, back.copy_set_param("state", Attempt("", "").derived("state")), "another browser")
    copy.cookies.update(browser.cookies)
    assert browser.get(back).url.path == "/account"
    assert "has been used" in text_of(browser.get(back))
    assert_refused(copy, back, "code is wrong, has expired or has been used")


def test_an_expired_code_is_refused(begin, provider):
    provider.change(code_lasts_s=1)
    browser, back = begin()
    time.sleep(1.1)
    assert_refused(browser, back, "has expired")


def test_signing_in_leads_to_no_other_site(begin):
    browser, back = begin("//other.invalid/")
    assert browser.get(back, follow_redirects=False).headers["location"] == "/"


def test_a_provider_that_fails_and_comes_back(begin, provider):
    browser, back = begin()
    provider.change(failing=True)
    assert_refused(browser, back, "can't answer just now (HTTP 500")
    provider.change(failing=False)
    assert "Sign out" in text_of(provider.sign_in(browser, "olga"))


def test_without_a_refresh_token_the_access_token_confirms_groups(provider, clinic, pages):
    link = provider.link(clinic, scopes="profile groups")
    provider.sign_in(pages(None), "olga")
    provider.set_groups("olga", ["planner"])
    assert look_up(clinic, link, "id-olga").roles == ("planner",)
    provider.remove_person("olga")
    with pytest.raises(UnconfirmedError):
        look_up(clinic, link, "id-olga")


KEY, ATTEMPT = ECKey.generate_key(), Attempt("http://localhost/sign-in/callback")


@pytest.fixture
def stand_in(clinic):
    answers = {}
    with https_server(lambda request: (200, json.dumps(answers[request.path]).encode())) as url:
        endpoints = {"jwks_uri": "keys", "token_endpoint": "token", "userinfo_endpoint": "me"}
        metadata = {"issuer": url} | {name: f"{url}/{path}" for name, path in endpoints.items()}
        answers |= {"/.well-known/openid-configuration": metadata, "/keys": {"keys": [KEY.as_dict(False)]}}
        values = {
            "issuer": url,
            "client_id": "us",
            "ca_certificates": authority_pem(),
            "admin_groups": ["it"],
        }
        link = set_up(clinic, PROVIDER, **values, groups_claim="realm.roles")

        def signed(key=KEY, alg="ES256", **changes):
            claims = {"iss": url, "aud": "us", "sub": "7", "nonce": ATTEMPT.derived("nonce")}
            claims |= {"iat": int(time.time()), "exp": int(time.time()) + 60, "preferred_username": "ida"}
            claims |= {"realm": {"roles": ["it"]}} | changes
            return jwt.encode({"alg": alg}, {k: v for k, v in claims.items() if v is not None}, key)

        def sign_in(id_token):
            answers["/token"] = {"access_token": "a", "refresh_token": "r", "id_token": id_token}
            return authenticate(clinic, link, ATTEMPT, {"code": "c", "state": ATTEMPT.derived("state")})

        yield SimpleNamespace(answers=answers, metadata=metadata, link=link, signed=signed, sign_in=sign_in)


def test_each_check_of_an_id_token(stand_in):
    signed = stand_in.signed
    assert stand_in.sign_in(signed()).roles == ("admin",)
    no_algorithm = base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    for id_token, words in (
        (signed(iss="https://other.invalid"), "iss"),
        (signed(aud="them"), "aud"),
        (signed(aud=["us", "them"]), "azp"),
        (signed(aud=["us", "them"], azp="them"), "azp"),
        (signed(nonce="of an earlier sign-in"), "nonce"),
        (signed(nonce=None), "nonce"),
        (signed(sub=None), "sub"),
        (signed(sub=""), "sub"),
        (signed(sub=7), "sub"),
        (signed(exp=None), "exp"),
        (signed(exp=int(time.time()) - 120), "has expired"),
        (signed(iat=int(time.time()) + 600), "iat"),
        (signed(at_hash="wrong"), "at_hash"),
        (signed(ECKey.generate_key()), "bad_signature"),
        (signed(OctKey.generate_key(), "HS256"), "not valid"),
        (f"{no_algorithm}.{signed().split('.')[1]}.", "not valid"),
        (None, "not valid"),
    ):
        with pytest.raises(LinkError, match=f"ID token that .*{words}"):
            stand_in.sign_in(id_token)


def test_claims_about_another_person_are_refused(stand_in, clinic):
    stand_in.answers["/me"] = {"sub": "8", "realm": {"roles": ["it"]}}
    with pytest.raises(LinkError, match="another person"):
        stand_in.sign_in(stand_in.signed(realm=None))
    stand_in.sign_in(stand_in.signed())
    stand_in.answers["/token"]["id_token"] = stand_in.signed(sub="8")
    with pytest.raises(LinkError, match="another person"):
        look_up(clinic, stand_in.link, "7")


def test_a_group_matches_whole_and_an_absent_claim_is_no_group(stand_in, clinic):
    assert stand_in.sign_in(stand_in.signed(realm={"roles": "visitors"})).roles == ()
    assert stand_in.sign_in(stand_in.signed(realm={"roles": "it"})).roles == ("admin",)
    stand_in.answers["/token"]["id_token"] = stand_in.signed(realm=None)
    stand_in.answers["/me"] = {"sub": "7"}
    assert look_up(clinic, stand_in.link, "7").roles == ()


def test_unsafe_metadata_is_refused(stand_in):
    for change, words in (
        (
            {"token_endpoint": stand_in.metadata["token_endpoint"].replace("https", "http")},
            "no token_endpoint over HTTPS",
        ),
        ({"code_challenge_methods_supported": ["plain"]}, "doesn't offer PKCE"),
        ({"issuer": "https://other.invalid"}, "gives its issuer as"),
    ):
        stand_in.metadata |= change
        with pytest.raises(LinkError, match=words):
            stand_in.sign_in(stand_in.signed())
