from contextlib import closing

import pytest
from sqlalchemy import select

from app.clinic.patients import index
from app.clinic.patients.orm import PatientTerm, index_rows
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.tools import load_tools
from tests.releases.test_releases import move_to_postgres, unpack


@pytest.mark.both_engines
def test_an_upgrade_indexes_what_was_stored_as_saving_it_now_would(tmp_path, database_url):
    unpack("f8d7bfc", tmp_path)
    if database_url:
        move_to_postgres(tmp_path / "data", database_url)
    settings = Settings(data_dir=tmp_path / "data", database_url=database_url)
    with closing(open_clinic(settings, load_tools())) as clinic, clinic.reading() as session:
        rows = [row for store in index.stores() for row in session.scalars(select(store))]
        expected = {frozenset(term.items()) for row in rows for term in index_rows(row)}
        indexed = session.execute(select(PatientTerm.__table__)).mappings()
        assert {frozenset(term.items()) for term in indexed} == expected
        found = {
            store.__tablename__: len(some) for store, some in index.rows_of(session, " 00123").items() if some
        }
        assert found == {"records": 3, "cohort_members": 1}
