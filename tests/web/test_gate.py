import re

import pytest
from fastapi.routing import iter_route_contexts

from app.clinic.clinic import Clinic
from app.web.application import create_app
from tests.support.web import Client, PageClient, text_of, token

OPEN = {
    "/healthz",
    "/metrics",
    "/openapi.json",
    "/sign-in",
    "/sign-in/provider",
    "/sign-in/callback",
    "/setup",
    "/demo/sign-in",
}

# Written from the table of roles, and not from the routes. The first pattern that matches counts.
ONCOLOGIST, BUILDERS, ADMIN = {"oncologist"}, {"planner", "admin"}, {"admin"}
RESTRICTED = [
    (r"POST /records/x/decision", ONCOLOGIST),
    (r"\w+ (/admin)?/commissioning.*|GET /admin", BUILDERS),
    (r"\w+ /(admin/.*|users.*|audit.*|erasure.*|installation.*|link.*)|PUT /settings/x", ADMIN),
    (r"POST /aliases.*|GET /aliases/export", ADMIN),
    (r"(POST|PUT) /protocols.*|GET /protocols/(new|x/edit)", ADMIN),
    (r"POST /models(/x/(activation|prescription|rejection|rollback))?|\w+ /models/entry/x", ADMIN),
    (r"\w+ (/\w+)?/(cohort|job).*|\w+ /models/x/(review|compar).*", BUILDERS),
]


def routes(application):
    for route in iter_route_contexts(application.routes):
        for method in (getattr(route, "methods", None) or set()) - {"HEAD"}:
            yield method, re.sub(r"\{[^}]+\}", "x", route.path)


def allowed_roles(method, path):
    name = f"{method} {path.removeprefix('/api/v1')}"
    everyone = ONCOLOGIST | BUILDERS
    return next((roles for pattern, roles in RESTRICTED if re.fullmatch(pattern, name)), everyone)


def test_every_route_refuses_strangers(application, pages, clinic):
    closed = [(method, path) for method, path in routes(application) if path not in OPEN]
    assert len(closed) > 100
    wrong_kind = Client(application, headers={"Authorization": f"Bearer {token(clinic, 'admin')}"})
    for method, path in closed:
        if path.startswith("/api/"):
            assert {client.request(method, path).status_code for client in (pages(None), pages("admin"))} == {
                401
            }
        else:
            for client in pages(None), wrong_kind:
                response = client.request(method, path, follow_redirects=False)
                assert response.headers["location"].startswith("/sign-in"), (method, path)


@pytest.mark.parametrize("role", ["oncologist", "planner", "admin"])
def test_every_route_refuses_the_wrong_role_and_no_other(application, api, pages, role):
    wrong = []
    for method, path in routes(application):
        if path in OPEN or path == "/sign-out":
            continue
        if path.startswith("/api/"):
            response = api(role).request(method, path, json=None if method == "GET" else {})
        else:
            response = pages(role).get(path) if method == "GET" else pages(role).submit(path)
        if (response.status_code == 403) == (
            role in allowed_roles(method, path)
        ) or response.status_code >= 500:
            wrong.append((method, path, response.status_code))
    assert wrong == []


def test_every_form_needs_its_token_and_our_origin(application, pages):
    forms = [path for method, path in routes(application) if method != "GET" and not path.startswith("/api/")]
    assert len(forms) > 30
    client = pages("admin")
    for path in forms:
        for response in (
            client.post(path),
            client.submit(path, {"csrf": "0" * 64}),
            client.submit(path, headers={"Origin": "http://localhost.example"}),
            client.submit(path, headers={"Origin": "null"}),
        ):
            assert response.status_code == 403, path
            assert "another site" in text_of(response)


def test_an_unknown_host_name_is_refused(pages):
    assert "FOREDOSE_ALLOWED_HOSTS" in pages().get("/", headers={"Host": "rebound.example:8000"}).text
    for host in "localhost:8000", "127.0.0.1", "[::1]:8000", "[::1]":
        assert pages(None).get("/healthz", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("path", ["/", "/nowhere", "/api/v1/records"])
def test_answers_are_not_cached_framed_or_sniffed(pages, path):
    headers = pages().get(path).headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")


def changed(clinic, **settings):
    return create_app(Clinic(clinic.settings.model_copy(update=settings), clinic.tools))


def test_behind_tls_the_cookie_is_secure(clinic):
    response = Client(changed(clinic, public_url="https://foredose.example")).get(
        "https://foredose.example/sign-in"
    )
    cookie = response.headers["set-cookie"]
    assert cookie.startswith("__Host-")
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert "max-age" in response.headers["strict-transport-security"]


def test_an_oversized_upload_is_refused_with_the_limit(clinic):
    client = PageClient(changed(clinic, max_upload_mb=1), "planner")
    response = client.submit("/cases", files={"files": ("big.dcm", bytes(1_500_000))})
    assert response.status_code == 413
    assert "1.5 MB, and the limit is 1 MB" in text_of(response)
    head = b'--b\r\nContent-Disposition: form-data; name="files"; filename="big.dcm"\r\n\r\n'
    undeclared = iter([head, bytes(1_500_000)])
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/cases", content=undeclared, headers=kind).status_code == 413


def test_a_fault_is_logged_without_what_it_quotes(application, api, caplog):
    patient = "".join(reversed("tneitap a"))

    @application.get("/api/v1/fault")
    def fault():
        raise ValueError(patient)

    response = api().get("/api/v1/fault")
    assert response.status_code == 500
    assert re.search(r"reference (\w+)", response.json()["message"])[1] in caplog.text
    assert patient not in caplog.text + response.text


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ('{"volume_cc": NaN}', "volume_cc"),
        ('{"volume_cc": 1e999}', "volume_cc"),
        ('{"volume_cc": true}', "volume_cc"),
        ('{"volume_cc": 40, "volume": 1}', "volume"),
        ('{"volume_cc": 40, "patient_id": "a\\u0000"}', "patient_id"),
        ('{"volume_cc": 40, "patient_id": "\\ud800"}', "patient_id"),
        ('{"volume_cc": ', None),
        ("[" * 100_000, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_json_is_refused_by_field_and_stores_nothing(api, body, field):
    response = api().post("/api/v1/seeds/orders", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422)
    (problem,) = response.json()["errors"]
    assert problem["field"] == field
    assert problem["cause"]
    assert problem["remedy"]
    assert api().get("/api/v1/records").json()["records"] == []
