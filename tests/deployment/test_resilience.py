"""A short run of the kill test. `python -m benchmarks.resilience` makes a long one."""

from contextlib import closing

import pytest
from sqlalchemy import delete, select

from app.clinic.cases.orm import CaseFile
from app.clinic.records.orm import Record
from tests.support.resilience import Site, run
from tests.support.resilience_load import faults_in


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_nothing_acknowledged_is_lost_or_doubled(tmp_path, request, engine):
    postgres = request.getfixturevalue("postgres") if engine == "postgresql" else None
    strikes = [("server",), ("database",)] if postgres else [("server", "worker")]
    with closing(Site(tmp_path, postgres)) as site:
        assert run(site, strikes, clients=12) == []
        told = site.load.told
        assert told.records and told.cases and told.activations and (told.cohorts or told.trainings)

        # The check itself notices a loss.
        with site.clinic.transaction() as session:
            session.execute(delete(Record).where(Record.patient_id == min(told.records)))
            sha256 = session.scalar(select(CaseFile.sha256))
        site.clinic.files.path(sha256).write_bytes(b"")
        lost = [f"Record {min(told.records)} is lost.", f"File {sha256} is missing or damaged."]
        assert [*faults_in(site.clinic, site.load)] == lost
