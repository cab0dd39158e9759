"""Filling the demo's clinic: users, sample files, cases, models and a few records.

Each step leaves a mark when it is done, so a demo that was stopped halfway carries on.
"""

import json
import logging
import tempfile
from pathlib import Path

from app.clinic.accounts import accounts
from app.clinic.accounts.roles import ROLES, SYSTEM, Actor
from app.clinic.cases import cases, uploads
from app.clinic.clinic import Clinic
from app.clinic.cohorts import from_cases
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.models import drafts, registry
from app.clinic.records import saving
from app.clinic.records.answering import Subject, evaluate, prepare
from app.errors import ForedoseError
from app.formats.cases.intake import find_cases
from app.formats.sources import Source
from app.toolkit.contract.demo_kit import DemoKit
from app.toolkit.contract.inputs import validate
from app.toolkit.models.training import trainer_of
from app.tools import tool_module
from app.ui.cases.samples import SAMPLE_INDEX, sample_folder

_PLANNER = Actor("planner", ("planner",))


def stock(clinic: Clinic) -> None:
    """Add all that takes only a moment. `train_models` does the rest."""
    with clinic.transaction() as session:
        if not accounts.users(session):
            for role in ROLES:
                accounts.add(session, SYSTEM, role, None, [role])
    for name in reversed(list(clinic.tools)):  # so that the first tool's records are the newest
        index = sample_folder(clinic, name) / SAMPLE_INDEX
        if not index.exists():
            kit: DemoKit = tool_module(name, "simulate").DEMO
            index.parent.mkdir(parents=True, exist_ok=True)
            samples = kit.samples(index.parent)
            for sample in samples:
                _store_case(clinic, kit, index.parent / sample)
            if kit.cohort is None:
                _save_examples(clinic, kit)
            index.write_text(json.dumps(dict(samples)))


def _store_case(clinic: Clinic, kit: DemoKit, sample: Path) -> None:
    """Make a case of a sample that is one patient's files. One that no example uses waits in the inbox."""
    found = find_cases([Source.from_path(sample)]).cases if sample.suffix == ".zip" else []
    if len(found) == 1:
        is_used = any(example.sample == sample.name for example in kit.examples)
        cases.store(clinic, _PLANNER, found[0], origin="upload" if is_used else cases.RECEIVED)


def train_models(clinic: Clinic) -> None:
    """Where no model is published, train one as a clinic would. This needs a worker."""
    for name in clinic.tools:
        done = clinic.folder("trained") / name
        kit: DemoKit = tool_module(name, "simulate").DEMO
        if kit.cohort and not done.exists():
            try:
                _train(clinic, kit)
                _save_examples(clinic, kit)
            except ForedoseError as error:
                logging.getLogger("foredose").error("The demo has no %s model: %s", name, error)
            else:
                done.touch()


def _train(clinic: Clinic, kit: DemoKit) -> None:
    reading = _begun(clinic, kit, "extraction") or _read_cohort(clinic, kit)
    cohort_id = str(_finished(clinic, reading).cohort_id)
    fitting = validate(trainer_of(clinic.tools[kit.tool]).options, kit.training_options)
    training = _begun(clinic, kit, "training") or drafts.start_training(clinic, SYSTEM, cohort_id, fitting)
    model_id = _finished(clinic, training).model_id
    with clinic.transaction() as session:
        registry.set_active(session, SYSTEM, registry.find(session, str(model_id)), "Trained for the demo.")


def _begun(clinic: Clinic, kit: DemoKit, kind: str) -> Job | None:
    """The job that an earlier start of the demo submitted, unless it came to nothing."""
    with clinic.reading() as session:
        last = jobs.recent(session, 1, tool=kit.tool, kind=kind, user_name=SYSTEM.name)
    return next((job for job in last if job.state not in ("failed", "cancelled")), None)


def _read_cohort(clinic: Clinic, kit: DemoKit) -> Job:
    assert kit.cohort is not None
    with tempfile.TemporaryDirectory(dir=clinic.folder("incoming")) as folder:
        kit.cohort(Path(folder))
        written = (path for path in Path(folder).rglob("*") if path.is_file())
        files = [Source.from_path(path, path.relative_to(folder).as_posix()) for path in written]
        reading = validate(from_cases.extraction_of(clinic, kit.tool).options, kit.extraction_options)
        name = f"Simulated {kit.tool} patients"
        return from_cases.from_cases(clinic, SYSTEM, kit.tool, name, files, reading)


def _finished(clinic: Clinic, job: Job) -> Job:
    job = jobs.wait(clinic, job.id)
    if job.state != "done":
        raise ForedoseError(f"Its job is {job.state}.", "The Jobs page says why.")
    return job


def _save_examples(clinic: Clinic, kit: DemoKit) -> None:
    for example in kit.examples:
        analysis, case_id = clinic.analyses[example.analysis], None
        if example.sample:
            sample = Source.from_path(sample_folder(clinic, kit.tool) / example.sample)
            case_id = uploads.upload(clinic, _PLANNER, [sample]).cases[0].id
        values = dict(example.values)
        subject = validate(Subject, {name: values.pop(name, None) for name in Subject.model_fields})
        evaluation = evaluate(prepare(clinic, analysis, case_id), validate(analysis.inputs, values), subject)
        saving.save(clinic, _PLANNER, evaluation, key="demo")
