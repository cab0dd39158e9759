"""A stand-in for a hospital's FHIR server.

Medplum's engine searches, stores, versions and validates. HTTPS, authentication, paging and faults are ours.
"""

import base64
import json
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl

from app.clinic.links.fhir.server import FHIR
from tests.support.environment import program, require
from tests.support.links import authority_pem, https_server, set_up

MRN = "urn:oid:2.999.1"  # under the arc for examples
TOKEN = "planted.bearer-token"


def outcome(code, text="", severity="error"):
    issue = {"severity": severity, "code": code, "diagnostics": text or code}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def bundle(*resources, following=None, **more):
    links = {"link": [{"relation": "next", "url": following}]} if following else {}
    entries = {"entry": [{"resource": each} for each in resources]} if resources else {}
    return {"resourceType": "Bundle", "type": "searchset", **links, **entries, **more}


class Engine:
    def __enter__(self):
        home = Path(__file__).with_name("fhir")
        require((home / "node_modules/@medplum").is_dir(), "`npm install` in tests/support/fhir")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self.process, self.turn = (
            subprocess.Popen([program("node"), home / "engine.js"], **pipes),
            threading.Lock(),
        )
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def ask(self, method, url="", body=None, headers=None):
        request = {"method": method, "url": url, "body": body, "headers": headers or {}}
        with self.turn:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())


class RecordSystem:
    """It gives one match a page. `instead(request)` may return a status and a body in its place."""

    def __init__(self, engine):
        self.engine, self.url = engine, ""
        self.requests, self.invalid, self.pages = [], [], []
        self.instead = lambda request: None
        self.accepts = lambda authorization: authorization == f"Bearer {TOKEN}"
        interactions = [{"code": code} for code in ("read", "search-type", "create", "update")]
        offered = [{"type": each, "interaction": interactions} for each in ("Patient", "DocumentReference")]
        self.statement = {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1"}
        self.statement["rest"] = [{"mode": "server", "resource": offered}]

    def link(self, clinic, **changes):
        """Set up the clinic's link to this server."""
        settings = {"base_url": self.url, "identifier_system": MRN, "ca_certificates": authority_pem()}
        return set_up(clinic, FHIR, **settings | {"authentication": "bearer", "secret": TOKEN} | changes)

    def admit(self, patient_id, name, born=None, system=MRN, **elements):
        """Add a Patient, whose name is "Family, Given" or a list of HumanNames. Returns the resource."""
        if isinstance(name, str):
            family, _, given = name.partition(", ")
            name = [{"family": family} | ({"given": given.split()} if given else {})] if name else None
        stated = {"identifier": [{"system": system, "value": patient_id}], "name": name, "birthDate": born}
        patient = {
            "resourceType": "Patient",
            **{k: v for k, v in (stated | elements).items() if v is not None},
        }
        answer = self.engine.ask("POST", "Patient", patient)
        assert answer["status"] == 201, answer
        return answer["body"]

    def documents(self):
        """Its DocumentReferences, oldest first."""
        found = self.engine.ask("GET", "DocumentReference")["body"]
        return [each["resource"] for each in found.get("entry", ())]

    def answer(self, request):
        self.requests.append(request)
        status, body, *headers = self.instead(request) or self.serve(request)
        return status, body if isinstance(body, bytes) else json.dumps(body).encode(), *headers

    def serve(self, request):
        """Carry a request out."""
        path, headers = (
            request.path.removeprefix("/fhir/"),
            {k.lower(): v for k, v in request.headers.items()},
        )
        if not self.accepts(headers.get("authorization")):
            return 401, outcome("login")
        if path == "metadata":
            return 200, self.statement
        if path.startswith("/fhir?page="):
            return 200, self.page(self.pages[int(path.partition("=")[2])])
        if path.endswith("/_search"):
            found = self.engine.ask("POST", path, dict(parse_qsl(request.body.decode())))["body"]
            return 200, self.page([each["resource"] for each in found.get("entry", ())])
        if request.body and headers["content-type"] != "application/fhir+json":
            return 415, outcome("not-supported")
        answer = self.engine.ask(request.command, path, json.loads(request.body or "null"), headers)
        self.invalid += answer.get("faults", ())
        body = answer["body"]
        if request.command == "POST" and answer["status"] < 300:
            location = f"{self.url}/{path}/{body['id']}/_history/{body['meta']['versionId']}"
            return answer["status"], b"", ("Location", location)
        return answer["status"], body

    def page(self, resources):
        self.pages.append(resources[1:])
        following = f"{self.url}?page={len(self.pages) - 1}" if resources[1:] else None
        return bundle(*resources[:1], following=following)


def pdf_in(document):
    return base64.b64decode(document["content"][0]["attachment"]["data"])


@contextmanager
def serving(engine):
    """An empty server. The block fails if it was sent anything that isn't valid R4."""
    engine.ask("CLEAR")
    server = RecordSystem(engine)
    with https_server(server.answer) as url:
        server.url = f"{url}/fhir"
        yield server
    assert not server.invalid
