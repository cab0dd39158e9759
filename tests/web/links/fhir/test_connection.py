"""Setting the EHR up, authenticating to it, and testing the connection."""

import base64
import logging
import ssl

import httpx2
import pytest

from tests.support.links import authority_pem, refusing_port, silent_port
from tests.support.record_system import MRN, TOKEN, bundle
from tests.support.sign_on import SERVICE_SECRET


@pytest.fixture
def tried(clinic, record_system, api):
    def test_with(**changes):
        record_system.link(clinic, **changes)
        return api("admin").post("/api/v1/links/fhir/test").json()["last_test"]["message"]

    return test_with


def test_the_test_writes_nothing_and_names_what_is_lacking(tried, record_system):
    assert tried().startswith("It speaks FHIR 4.0.1, and answers searches for Patient and DocumentReference")
    assert {each.path.rpartition("/")[2] for each in record_system.requests} == {"metadata", "_search"}
    record_system.statement["rest"][0]["resource"].pop()
    assert "doesn't offer create or search-type or update for DocumentReference" in tried()
    assert "answers searches for Patient." in tried(reports="never")
    anyone = bundle(record_system.admit("1", "Phantom"))
    record_system.instead = lambda request: request.body and (200, anyone)
    assert "ignores the identifier" in tried()
    record_system.statement["fhirVersion"] = "3.0.2"
    assert "speaks FHIR 3.0.2, and Foredose needs R4" in tried()


def test_a_server_that_refuses_hangs_or_is_not_trusted(tried):
    assert "HTTP 401 Unauthorized). Its reason: login." in tried(secret="another")
    assert "certificate that isn't trusted" in tried(ca_certificates="")
    with refusing_port() as port:
        assert "refused the connection" in tried(base_url=f"https://127.0.0.1:{port}")
    with silent_port() as port:
        assert "didn't answer within 0.2 s" in tried(base_url=f"https://127.0.0.1:{port}", timeout_s=0.2)


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({"authentication": "none"}, None),
        ({"secret": f"{TOKEN}\n"}, f"Bearer {TOKEN}"),
        (
            {"authentication": "basic", "client_id": "foredose", "secret": "pä:ss"},
            f"Basic {base64.b64encode('foredose:pä:ss'.encode()).decode()}",
        ),
    ],
)
def test_fixed_credentials(tried, record_system, settings, header):
    record_system.accepts = lambda given: given == header
    assert "It speaks FHIR" in tried(**settings)


@pytest.mark.parametrize("way", ["client_secret", "private_key"])
def test_client_credentials_from_a_real_provider(tried, record_system, provider, api, caplog, way):
    def is_active(header):
        trusted = ssl.create_default_context(cadata=authority_pem())
        asked = {"data": {"token": header.removeprefix("Bearer ")}, "auth": ("foredose", encoded)}
        answer = httpx2.post(f"{provider.url}/token/introspection", verify=trusted, trust_env=False, **asked)
        return answer.json()["active"]

    encoded, key = SERVICE_SECRET.replace("+", "%2B").replace(":", "%3A"), provider.folder / "backend.key"
    record_system.accepts = is_active
    settings = {"authentication": way, "token_url": f"{provider.url}/token", "secret": SERVICE_SECRET}
    settings |= {"private_key": key.read_text(), "key_id": "backend-1"}
    settings |= {"client_id": "backend" if way == "private_key" else "foredose"}
    caplog.set_level(logging.DEBUG)

    assert "It speaks FHIR" in tried(**settings)
    assert "client ID or secret (invalid_client)" in tried(
        **settings | {"secret": "wrong", "key_id": "wrong"}
    )
    provider.change(failing=True)
    assert "can't answer just now (HTTP 500" in tried(**settings)
    shown = caplog.text + api("admin").get("/api/v1/links").text + api("admin").get("/api/v1/audit").text
    assert "planted" not in shown and "PRIVATE KEY" not in shown


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"base_url": "http://127.0.0.1/fhir"}, "base_url"),
        ({"identifier_system": "MRN"}, "identifier_system"),
        ({"document_type": "34832-6"}, "document_type"),
        ({"authentication": "bearer"}, "secret"),
        ({"authentication": "bearer", "secret": "Bearer abc"}, "secret"),
        ({"authentication": "client_secret", "client_id": "a", "secret": "b"}, "token_url"),
        ({"private_key": authority_pem()}, "private_key"),
    ],
)
def test_settings_that_cannot_work_are_refused(api, settings, field):
    given = {"base_url": "https://127.0.0.1/fhir", "identifier_system": MRN} | settings
    refused = api("admin").post("/api/v1/links", json={"kind": "fhir", "settings": given})
    assert refused.status_code == 422 and f'"{field}"' in refused.text
