from contextlib import closing
from random import Random

import pytest
from sqlalchemy import select

from app.clinic.cases.orm import CaseFile, StoredCase
from app.clinic.patients import index, patients
from app.clinic.patients.orm import PatientTerm, index_rows, patient_columns
from app.clinic.patients.terms import unaccented
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.formats.patient import Patient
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


@pytest.mark.both_engines
def test_any_part_finds_the_same_patients_as_reading_them_all(clinic, monkeypatch):
    monkeypatch.setattr(index, "_FEW", 4)  # so that some words are common
    random, syllables = Random(2), ["an", "ber", "lo", "mann", "ö", "son"]
    words = ["".join(random.choices(syllables, k=3)) for _ in range(12)]
    names = {f"Z-{number * 37:04}": " ".join(random.sample(words, 2)).title() for number in range(40)}
    with clinic.transaction() as session:
        for patient_id, name in [*names.items()] * 2:
            who = patient_columns(Patient(patient_id, name))
            files = [CaseFile(sha256="0", name="RS.dcm", kind="structures", uid="", frame_of_reference="")]
            session.add(StoredCase(**who, origin="upload", simulated=True, user_name="test", all_files=files))

    with clinic.reading() as session:

        def found(query):
            pages = (patients.search(session, query, 15, offset) for offset in (0, 15, 30))
            return [row.patient_id for page in pages for row in page]

        for patient_id in random.sample(sorted(names), 4):
            first, second = names[patient_id].split()
            for part in first[1:4], second[-3:], patient_id[3:]:
                holding = [
                    key for key, name in names.items() if unaccented(part) in unaccented(f"{key} {name}")
                ]
                assert sorted(found(part.upper())) == holding
            for one, other in (first[:3], second[:3]), (first[2:5], second[:4]):
                parts = [unaccented(one), unaccented(other)]
                holding = [key for key, name in names.items() if all(p in unaccented(name) for p in parts)]
                assert sorted(found(f"{one} {other}")) == holding
            assert found(patient_id.lower())[0] == patient_id
            assert patient_id in found(f"{second[:4]}, {first[:2]}")
            assert patient_id in found(f"{first} {patient_id[2:]}")
