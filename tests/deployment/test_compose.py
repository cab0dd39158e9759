"""No container is started here: the services' commands run as plain processes."""

import re
import ssl
import time

import httpx2
import psycopg
import pytest

from tests.support.compose import WEB_ADDRESSES, Deployment, configure
from tests.support.environment import program
from tests.support.postgres import postgres_server

PASSWORD = "a long enough phrase"


@pytest.mark.parametrize(
    ("given", "missing"), [("SERVER_NAME", "DATABASE_PASSWORD"), ("DATABASE_PASSWORD", "SERVER_NAME")]
)
def test_there_is_no_default_secret_or_name(tmp_path, given, missing):
    refused = configure(tmp_path, **{given: "something"})
    assert refused.returncode and missing in refused.stderr


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    program("caddy"), program("curl")
    with (
        postgres_server(superuser="postgres") as postgres,
        Deployment(tmp_path_factory.mktemp("compose"), postgres, SERVER_NAME="localhost") as running,
    ):
        # All at once, on an empty database, as compose starts them.
        running.webs = [running.start("web", "--host", address) for address in WEB_ADDRESSES]
        for service in ("worker", "receiver", "proxy"):
            running.start(service)
        running.wait_for("web", "/setup?token=", times=2)
        running.wait_for("worker", "The worker is running")
        running.wait_for("receiver", "is listening")
        running.wait_for("proxy", "certificate obtained successfully")
        added = running.execute("web", "foredose", "users", "add", "ada", "--role", "admin", input=PASSWORD)
        assert added.returncode == 0, added.stderr
        yield running


def browser(deployment, address="127.0.0.1"):
    """It trusts only the proxy's own authority, and comes from `address`."""
    trusted = ssl.create_default_context(cafile=next(deployment.folder.rglob("root.crt")))
    return httpx2.Client(
        base_url=f"https://localhost:{deployment.ports[8443]}",
        headers={"Origin": "https://localhost"},
        transport=httpx2.HTTPTransport(verify=trusted, local_address=address),
        trust_env=False,
        timeout=60,
    )


def submit(client, page, action, data, **options):
    csrf = re.search(r'name="csrf" value="(\w+)"', client.get(page).text)[1]
    return client.post(action, data={"csrf": csrf, **data}, **options)


def sign_in(client, password=PASSWORD, **options):
    return submit(client, "/sign-in", "/sign-in", {"name": "ada", "password": password}, **options)


def test_every_service_is_confined_and_healthy(deployment):
    assert set(deployment.services) == {"proxy", "web", "worker", "receiver", "db"}
    for name, service in deployment.services.items():
        assert service["user"] in ("10001", "postgres") and service["cap_drop"] == ["ALL"]
        assert ("ports" in service) == (name in ("proxy", "receiver"))
        assert service["mem_limit"]
        assert deployment.is_healthy(name), name


def test_the_applications_password_gives_no_superuser(deployment):
    url = deployment.postgres.url("foredose")
    with psycopg.connect(url) as connection:
        rights = "SELECT rolsuper, rolcreaterole, rolcreatedb FROM pg_roles WHERE rolname = current_user"
        assert connection.execute(rights).fetchone() == (False, False, False)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url, user="postgres")


def test_signing_in_through_the_proxy_gives_a_secure_cookie(deployment):
    with browser(deployment) as client:
        answer = sign_in(client)
        assert answer.status_code == 303
        assert re.match(r"__Host-foredose=.*HttpOnly.*Secure", answer.headers["set-cookie"])
        home = client.get("/")
        assert "Sign out" in home.text and "max-age" in home.headers["strict-transport-security"]
    plain = httpx2.get(f"http://localhost:{deployment.ports[8080]}/records", trust_env=False)
    assert plain.headers["location"] == "https://localhost/records"


def test_the_rate_limit_sees_each_clients_own_address(deployment):
    with browser(deployment, "127.0.0.2") as forgetful, browser(deployment, "127.0.0.3") as colleague:
        claims = ({"X-Forwarded-For": f"127.0.1.{number}"} for number in range(6))
        statuses = [sign_in(forgetful, "wrong", headers=claim).status_code for claim in claims]
        assert statuses == [422] * 5 + [429]
        assert sign_in(colleague).status_code == 303
        assert "127.0.0.2" in colleague.get("/admin/audit").text


def test_the_worker_does_what_the_web_service_was_asked(deployment):
    token = deployment.execute("web", "foredose", "users", "token", "ada").stdout.strip()
    abacus = {
        "name": "Local",
        "table": "volume_cc,seeds,strength_u\n20,50,0.5\n60,90,0.5",
        "prescription_gy": 160,
    }
    with browser(deployment) as client:
        client.headers["Authorization"] = f"Bearer {token}"
        draft = client.post("/api/v1/models/entry/seeds", json=abacus).json()
        for _ in range(400):
            if (job := client.get(f"/api/v1/models/{draft['id']}/comparison").json())["finished_at"]:
                break
            time.sleep(0.25)
    assert job["state"] == "done"


def test_either_replica_serves_a_sign_in_and_no_query_is_logged(deployment):
    """This ends the replicas, so it comes last."""
    with browser(deployment) as client:
        sign_in(client)
        deployment.webs[0].kill()
        deployment.webs[0].wait()
        assert not deployment.is_healthy("web")
        assert all("Sign out" in client.get("/").text for _ in range(10))
        deployment.webs[1].kill()
        deployment.webs[1].wait()
        away = client.get("/setup?token=hush", headers={"Referer": "https://localhost/setup?token=hush"})
        assert away.status_code in (502, 503)
    deployment.wait_for("proxy", '"uri":"/setup"')
    assert "hush" not in deployment.log("proxy")
