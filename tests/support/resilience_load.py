"""What the clients of the resilience run do, what they were told, and whether the database bears it out."""

import hashlib
import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import httpx2
from sqlalchemy import select
from sqlalchemy.orm import undefer_group

from app.clinic.audit.orm import AuditEntry
from app.clinic.cases.orm import StoredCase
from app.clinic.cohorts.orm import Cohort, Member
from app.clinic.jobs.orm import Job
from app.clinic.models.orm import Activation, ModelVersion
from app.clinic.records.orm import Record
from app.clinic.storage.stored_files import named_files
from app.dosimetry.phantoms import LinearDose, Sphere
from app.toolkit.commissioning.phantom_cases import contoured, through_dicom

MODELS = 4
COHORT_PATIENTS = 3
_ID = b"SIM-PHANTOM"


@dataclass
class Told:
    """What was acknowledged, by the name that the client gave it. The rest may have happened, once."""

    records: dict = field(default_factory=dict)
    cases: dict = field(default_factory=dict)
    activations: dict = field(default_factory=dict)
    cohorts: dict = field(default_factory=dict)
    trainings: dict = field(default_factory=dict)
    refused: set = field(default_factory=set)
    cut_off: int = 0
    faults: list = field(default_factory=list)


class Load:
    def __init__(self, token):
        self.url, self.up, self.told = "", threading.Event(), Told()
        self.database_may_be_away = False
        self.http = httpx2.Client(
            headers={"Authorization": f"Bearer {token}"},
            limits=httpx2.Limits(max_connections=None),
            timeout=120,
            trust_env=False,
        )
        self._numbers = itertools.count()
        liver = Sphere(40)
        drawn = contoured({"Liver": liver, "PTV": Sphere(10, (25, 0, 0))}, 4)
        case = through_dicom(drawn, LinearDose(15, 0.4, 0).grid(liver, 5), (25, 5))
        self._files = {source.name: source.read() for source in case.sources}

    def ask(self, method, path, **options):
        """The answer, or None where the client can't know what became of its request."""
        self.up.wait()
        try:
            answer = self.http.request(method, f"{self.url}/api/v1{path}", **options)
        except httpx2.TransportError:
            self.told.cut_off += 1
            return None
        if answer.is_success or answer.status_code == 409:
            return answer
        if not (self.database_may_be_away and "The database is not answering" in answer.text):
            raise RuntimeError(f"{method} {path}: {answer.status_code} {answer.text[:300]}")
        time.sleep(0.2)
        return None

    def insist(self, method, path, **options):
        while (answer := self.ask(method, path, **options)) is None:
            pass
        return answer.raise_for_status().json()

    def close(self):
        self.http.close()

    def _name(self):
        return f"SIM-{next(self._numbers):07d}"

    def _files_of(self, patient_id):
        return {
            f"{patient_id}-{n}": data.replace(_ID, patient_id.encode()) for n, data in self._files.items()
        }

    def draft_models(self, author_token):
        """Model k expects 30 + k seeds more than the volume, so a record shows which one made it."""
        self.models, author = {}, {"Authorization": f"Bearer {author_token}"}
        for k in range(MODELS):
            table = f"volume_cc,seeds,strength_u\n20,{50 + k},0.5\n60,{90 + k},0.5"
            typed = {"name": f"Abacus {k}", "table": table, "prescription_gy": 160}
            self.models[self.insist("POST", "/models/entry/seeds", json=typed, headers=author)["id"]] = k
        self.insist("POST", f"/models/{min(self.models)}/activation", json={"comment": "First"})

    def save_record(self, random):
        name = self._name()
        given = {"patient_id": name, "volume_cc": random.randint(20, 60)}
        self.told.records[name] = self.insist(
            "POST", "/seeds/orders", json=given, headers={"Idempotency-Key": name}
        )

    def upload_case(self, random):
        name = self._name()
        files = self._files_of(name)
        (case,) = self.insist("POST", "/cases", files=[("files", each) for each in files.items()])["cases"]
        self.told.cases[name] = case["id"], {hashlib.sha256(data).hexdigest() for data in files.values()}

    def activate_model(self, random):
        name, model_id = self._name(), random.choice(sorted(self.models))
        answer = self.ask("POST", f"/models/{model_id}/activation", json={"comment": name})
        if answer is not None and answer.is_success:
            self.told.activations[name] = model_id
        elif answer is not None:
            self.told.refused.add(name)

    def read_cohort(self, random):
        name = self._name()
        files = [
            ("files", each) for _ in range(COHORT_PATIENTS) for each in self._files_of(self._name()).items()
        ]
        if answer := self.ask("POST", "/cohorts/dicom", data={"tool": "liver", "name": name}, files=files):
            self.told.cohorts[name] = answer.raise_for_status().json()["id"]

    def train_model(self, random):
        name, rows = self._name(), ["rectum_cc,ctv_cc,overlap_cc,pre_rv55_pct,post_rv55_pct"]
        for _ in range(30):
            rectum_cc, x = random.uniform(50, 120), random.uniform(2, 9)
            pre, post = 1 + 1.4 * x + random.uniform(-1, 1), 0.2 * x + random.uniform(0, 1)
            rows.append(
                f"{rectum_cc:.1f},{random.uniform(25, 70):.1f},{x * rectum_cc / 100:.2f},{pre:.1f},{post:.1f}"
            )
        table = {"file": ("cohort.csv", "\n".join(rows).encode())}
        if cohort := self.ask("POST", "/cohorts/table", data={"tool": "spacer", "name": name}, files=table):
            cohort_id = cohort.raise_for_status().json()["id"]
            if job := self.ask("POST", f"/cohorts/{cohort_id}/training"):
                self.told.trainings[cohort_id] = job.raise_for_status().json()["id"]


def faults_in(clinic, load):
    """Everything in the database and the file store that contradicts what the clients were told."""
    told = load.told
    with clinic.reading() as session:
        yield from told.faults
        yield from _of_records(session, load)
        yield from _of_cases(session, told)
        yield from _of_activations(session, told)
        yield from _of_jobs(session, told)
        for sha256 in named_files(session.connection()):
            path = clinic.files.path(sha256)
            if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
                yield f"File {sha256} is missing or damaged."


def _audited(session, action):
    return session.scalars(select(AuditEntry).filter_by(action=action).order_by(AuditEntry.id)).all()


def _once(what, present, acknowledged):
    counts = Counter(present)
    yield from (f"{what} {name} is lost." for name in acknowledged if not counts[name])
    yield from (f"{what} {name} is doubled." for name, count in counts.items() if count > 1)


def _of_records(session, load):
    records = session.scalars(select(Record).options(undefer_group("content"))).all()
    contents = session.execute(select(ModelVersion.id, ModelVersion.content))
    hashes = {model_id: hashlib.sha256(content).hexdigest() for model_id, content in contents}
    yield from _once("Record", (record.patient_id for record in records), load.told.records)
    yield from _once(
        "Audit of", (e.subject for e in _audited(session, "record.save")), (r.id for r in records)
    )
    for record in records:
        said, named = load.told.records.get(record.patient_id, {}), record.basis["model"]
        if said != said | record.outputs | {"id": record.id, "model": named}:
            yield f"Record {record.patient_id} isn't what was acknowledged."
        expected = record.inputs["volume_cc"] + 30 + load.models[record.model_id]
        found = round(record.outputs["expected_seeds"], 6), named["id"], named["sha256"]
        if found != (expected, record.model_id, hashes[record.model_id]):
            yield f"Record {record.patient_id} doesn't match its model."


def _of_cases(session, told):
    stored = session.scalars(select(StoredCase)).all()
    yield from _once("Case", (case.patient_id for case in stored), told.cases)
    for case in stored:
        if told.cases.get(case.patient_id) != (case.id, {file.sha256 for file in case.files}):
            yield f"Case {case.patient_id} isn't what was acknowledged."


def _of_activations(session, told):
    history = session.scalars(select(Activation).filter_by(tool="seeds").order_by(Activation.id)).all()
    yield from _once("Activation", (each.comment for each in history), told.activations)
    replaced = {e.details["comment"]: e.details.get("replaces") for e in _audited(session, "model.activate")}
    for before, each in itertools.pairwise(history):
        if each.comment in told.refused or told.activations.get(each.comment, each.model_id) != each.model_id:
            yield f"Activation {each.comment} isn't what was acknowledged."
        if replaced.get(each.comment) != before.model_id:
            yield f"Activation {each.comment} didn't replace the one before it."


def _of_jobs(session, told):
    jobs = session.scalars(select(Job)).all()
    yield from _once("Cohort", session.scalars(select(Cohort.name)), told.cohorts)
    yield from _once("Job", (job.id for job in jobs), [*told.cohorts.values(), *told.trainings.values()])
    yield from _once(
        "End of job", (e.subject for e in _audited(session, "job.finish")), (job.id for job in jobs)
    )
    for job in jobs:
        if job.state != "done":
            yield f"The {job.kind} job {job.id} is {job.state}: {job.message}"
        elif job.kind == "extraction":
            members = session.execute(
                select(Member.state, Member.reason).filter_by(cohort_id=job.cohort_id)
            ).all()
            # The patients are one phantom, which a cohort may take for duplicates.
            if len(members) != COHORT_PATIENTS or {state for state, _ in members} - {
                "used",
                "duplicate",
                "unsuited",
            }:
                yield f"Job {job.id} read {members}."
        elif job.kind == "training":
            drafts = session.scalars(select(ModelVersion.id).filter_by(cohort_id=job.cohort_id)).all()
            if drafts != [job.model_id]:
                yield f"Job {job.id} made {len(drafts)} drafts."
