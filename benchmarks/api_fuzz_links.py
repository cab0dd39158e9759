"""Hospital systems on loopback for the API's fuzzing, and the only link settings that it may send.

A generated address would make the server call whatever is there, so the hooks send none.
"""

from contextlib import contextmanager

from app.clinic.links.kinds import KINDS
from app.tools.spacer import simulate as prostate
from tests.support import record_system
from tests.support.dicom_network import Dcmqrscp, uid_of
from tests.support.links import authority_pem, https_server

NUMBER = 40  # of the archive's one simulated patient
# The settings that get odd values. None says where to connect.
VARIED = (
    *("name", "timeout_s", "ca_certificates", "client_certificate", "client_key", "ae_title", "own_ae_title"),
    *("retrieval", "reports", "structure_sets", "use_tls", "document_type", "client_id", "client_secret"),
    *("scopes", "key_id", "private_key", "groups_claim", "name_claim", "admin_groups", "confirm_minutes"),
    *("product", "bind_dn", "bind_password", "people_dn", "people_filter", "name_attribute", "id_attribute"),
)


def varied():
    """The names of those settings, for each kind of link."""
    return {kind.name: [name for name in VARIED if name in kind.settings.model_fields] for kind in KINDS}


@contextmanager
def hospital(folder):
    """Gives the settings of each kind of link, and the archive's patient.

    The archive and the record system work. The provider and the directory answer with nothing useful.
    """
    folder.mkdir()
    with (
        Dcmqrscp(folder) as archive,
        record_system.Engine() as engine,
        record_system.serving(engine) as records,
        https_server(lambda _: (404, b"")) as useless,
    ):
        patient, files = prostate.patient(NUMBER), [*prostate.case_files(NUMBER, prostate.Pelvis()).values()]
        archive.load(*files)
        records.admit(patient.id, patient.name)
        shared = {"ca_certificates": authority_pem(), "timeout_s": 2}
        groups = {"planner_groups": ["cn=planners,dc=test"]}
        fhir = {"base_url": records.url, "identifier_system": record_system.MRN, "reports": "on_request"}
        ldap = {"product": "ldap", "urls": [useless.replace("https", "ldaps")], "people_dn": "dc=test"}
        settings = {
            "dicom": archive.settings | {"timeout_s": 2},
            "fhir": shared | fhir | {"authentication": "bearer", "secret": record_system.TOKEN},
            "oidc": shared | groups | {"issuer": useless, "client_id": "foredose"},
            "ldap": shared | groups | ldap | {"bind_dn": "cn=foredose,dc=test", "bind_password": "a secret"},
        }
        yield settings, {"patient_id": patient.id, "uids": [uid_of(files[-1])]}


def requests(client, settings, patient):
    """Sets the links up, and gives (route, request) as `api_fuzz_requests` does."""

    def set_up(kind, **changes):
        return client.post("/api/v1/links", {"kind": kind, "settings": settings[kind] | changes})["id"]

    yield from (("POST links", {"kind": kind}) for kind in settings)
    archive = {"link_id": set_up("dicom")}
    # The archive's link stays as it is, so that retrieval works to the end. These are changed and removed.
    spare = [(set_up("dicom", name=f"Spare {number}"), "dicom") for number in range(6)]
    for link_id, kind in [*spare, *((set_up(kind), kind) for kind in ("fhir", "oidc", "ldap"))]:
        yield "links/{link_id}/test", {"{link_id}": link_id}
        yield "PUT links/{link_id}", {"{link_id}": link_id, "kind": kind}
        if kind != "fhir":
            yield "DELETE links/{link_id}", {"{link_id}": link_id}
    who = {"patient_id": patient["patient_id"]}
    yield "record-system/patient", who
    yield "retrieval/search", archive | who
    yield "retrieval/cases", archive | patient
    wanted = archive | {"patient_ids": [patient["patient_id"]], "unplanned_scans": True}
    yield "cohorts/retrieval", wanted | {"tool": "rectum", "name": "Fetched"}
    job = client.post("/api/v1/cohorts/retrieval", wanted | {"tool": "rectum", "name": "Fetched"})
    yield "cohorts/{cohort_id}/retrieval", wanted | {"{cohort_id}": job["cohort_id"]}
    named = who | {"patient_name": prostate.patient(NUMBER).name, "volume_cc": 40}
    record = client.post("/api/v1/seeds/orders", named)["id"]
    choice = next(iter(client.get(f"/api/v1/records/{record}")["choices"]))
    client.post(f"/api/v1/records/{record}/decision", {"choice": choice, "reason": "Why"})
    delivery = client.post(f"/api/v1/records/{record}/deliveries", archive)["id"]
    yield "records/{record_id}/deliveries", archive | {"{record_id}": record}
    yield (
        "records/{record_id}/deliveries/{delivery_id}/retry",
        {"{record_id}": record, "{delivery_id}": delivery},
    )
