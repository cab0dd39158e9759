import pickle
import struct
import tracemalloc
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from app.errors import InputError, LimitError
from app.formats import limits
from app.formats.cases.intake import find_cases
from app.formats.patient import Patient
from app.formats.sources import Source
from tests.support import dvh_samples
from tests.support.dicom_samples import case_of, dose, encoded, image, plan, sources, structure_set, zipped

OTHER = {"PatientID": "P2", "PatientName": "Simulated^Two", "StudyInstanceUID": "1.2.3.300"}


def write(folder, files):
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(file if isinstance(file, bytes) else encoded(file))
    return folder


def summary(intake):
    cases = [(case.patient.id, [source.name for source in case.sources]) for case in intake.cases]
    return cases, intake.skipped, [str(error) for error in intake.errors]


def test_folders_and_zips_become_one_case_for_each_patient(tmp_path):
    inner = zipped({"RS": structure_set(**OTHER), "__MACOSX/._RS.dcm": b"\0\5\26\7"})
    files = {
        "a/1.2.840.1": encoded(structure_set(PatientBirthDate="19500102"), None),
        "a/CT.dcm": image(),
        "a/notes.txt": b"The dose was recalculated.",
        "a/dvh.txt": dvh_samples.eclipse().encode(),
        "b.zip": zipped({"x/RD.dcm": dose(uniform_gy=7), "inner.zip": inner}),
    }
    (write(tmp_path, files) / "a" / "loop").symlink_to(tmp_path)
    intake = find_cases([tmp_path])
    first, second = pickle.loads(pickle.dumps(intake.cases))
    assert first.patient == Patient("P1", "Simulated, One", "1950-01-02")
    assert (len(first.sources), len(first.dvh_exports), intake.errors) == (3, 1, [])
    assert first.dose(first.structure_set()).max_gy == pytest.approx(7)
    assert second.structure_set().source.name.endswith("b.zip/inner.zip/RS")
    assert second.dose(second.structure_set()) is None
    assert [name.rpartition("/")[2] for name, _ in intake.skipped] == ["CT.dcm", "notes.txt"]


MIXED = sources(structure_set(), structure_set(), plan(), dose(), structure_set(**OTHER), image(), b"junk")


@given(st.permutations(MIXED))
def test_the_order_of_the_files_changes_nothing(shuffled):
    assert summary(find_cases(shuffled)) == summary(find_cases(MIXED))


@pytest.mark.parametrize(
    "identity", [{"PatientID": "P2"}, {"PatientName": "Simulated^Two"}, {"PatientBirthDate": "19600101"}]
)
def test_another_patients_dose_is_refused_by_name(identity):
    intake = find_cases(sources(structure_set(PatientBirthDate="19500102"), dose(**identity)))
    ((case,), (error,)) = intake.cases, intake.errors
    assert (error.file, case.doses) == ("2.dcm", [])
    assert "another patient" in error.cause
    assert "Simulated" not in f"{error} {case!r}"


@pytest.mark.parametrize(
    "identity",
    [
        {"PatientName": "SIMULATED^ONE^M"},
        {"PatientName": "Simulated^Renamed", "PatientBirthDate": "19500102"},
        {"PatientName": "", "PatientID": ""},
    ],
)
def test_one_patient_written_differently_is_one_case(identity):
    assert len(case_of(structure_set(PatientBirthDate="19500102"), dose(**identity)).doses) == 1


@pytest.mark.parametrize(
    ("patient_id", "name"), [("", ""), ("", "Anonymous"), ("ANON", "Anon^Anon"), ("000", "")]
)
@pytest.mark.parametrize("dose_study", ["1.9.{}", "1.8.{}", ""])
def test_anonymised_patients_stay_apart_and_keep_their_doses(tmp_path, patient_id, name, dose_study):
    files, who = {"1/README": b""}, {"PatientID": patient_id, "PatientName": name}
    for number in (1, 2):
        files[f"{number}/RS.dcm"] = structure_set(StudyInstanceUID=f"1.9.{number}", **who)
        files[f"{number}/RD.dcm"] = dose(uniform_gy=number, StudyInstanceUID=dose_study.format(number), **who)
    intake = find_cases([write(tmp_path, files)])
    assert [case.dose(case.structure_set()).max_gy for case in intake.cases] == pytest.approx([1, 2])
    assert intake.errors == []


def _result(case):
    case.check()
    if case.doses:
        return case.doses[0].grid().values_gy.tolist()
    if case.plans:
        return case.plans[0].prescription_gy, case.plans[0].fractions, case.plans[0].beams
    return [contour.tolist() for contour in case.structure_set().contours("Box")]


@pytest.mark.parametrize("delimited", [False, True])
@pytest.mark.parametrize("syntax", [None, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
@pytest.mark.parametrize("build", [structure_set, plan, lambda: dose(offsets_mm=(0, 5))])
def test_a_file_cut_at_any_byte_is_refused_or_loses_nothing(build, syntax, delimited):
    data = encoded(build(), syntax, delimited=delimited)
    whole, passed = _result(case_of(data)), []
    for length in range(len(data)):
        try:
            assert _result(case_of(data[:length])) == whole
            passed.append(length)
        except InputError as error:
            assert error.file == "1.dcm"
    # Only a cut just before the last, optional sequence or padding leaves a valid file.
    assert len(passed) <= 1


def test_a_truncated_file_fails_its_own_case_and_no_other():
    other_dose = encoded(dose(uniform_gy=3, plan_uid="1.7"))[:600]
    first, second = find_cases(sources(structure_set(), dose(), other_dose, structure_set(**OTHER))).cases
    with pytest.raises(InputError, match=r"3\.dcm: .*cut short"):
        first.dose(first.structure_set())
    assert second.structure_set().names == ["Box"]


@pytest.mark.parametrize("length", [0, 100, 200])
def test_a_file_too_damaged_to_name_its_patient_stops_the_case_beside_it(tmp_path, length):
    files = {
        "a/RS.dcm": structure_set(),
        "a/RP.dcm": encoded(plan())[:length],
        "b/RS.dcm": structure_set(**OTHER),
    }
    intake = find_cases([write(tmp_path, files)])
    assert [case.patient.id for case in intake.cases] == ["P2"]
    assert [error.file for error in intake.errors] == [str(tmp_path / "a/RP.dcm")]


def _patched(data, offset, layout, value):
    """A zip with one field of its last directory entry changed."""
    at = data.rindex(b"PK\x01\x02") + offset
    return data[:at] + struct.pack(layout, value) + data[at + struct.calcsize(layout) :]


GOOD_ZIP = zipped({"A.dcm": structure_set(**OTHER), "B.dcm": dose(**OTHER)})


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (zipped({"A.dcm": structure_set(**OTHER), "../B.dcm": b"x"}), "unsafe path"),
        (zipped({"/B.dcm": b"x"}), "unsafe path"),
        (zipped({"C:\\B.dcm": b"x"}), "unsafe path"),
        (zipped({"a\\..\\..\\B.dcm": b"x"}), "unsafe path"),
        (_patched(GOOD_ZIP, 24, "<L", 4_000_000_000), "unpacked bytes for each packed byte"),
        (_patched(GOOD_ZIP, 8, "<H", 1), "password"),
        (_patched(GOOD_ZIP, 16, "<L", 0), "damaged"),
        (zipped({"A.dcm": b"x"}, zipfile.ZIP_BZIP2), "compression method"),
        (GOOD_ZIP[:-30], "damaged or cut short"),
        (
            zipped(
                {"A.dcm": structure_set(**OTHER), "z.zip": zipped({"y.zip": zipped({"x.zip": GOOD_ZIP})})}
            ),
            "zips inside zips",
        ),
        (b"not a zip", "whatever its name says"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_refused_whole_and_the_batch_goes_on(data, why):
    intake = find_cases([Source.from_bytes("bad.zip", data), *sources(structure_set())])
    assert [case.patient.id for case in intake.cases] == ["P1"]
    (error,) = intake.errors
    assert error.file.startswith("bad.zip")
    assert why in error.cause


def test_a_grid_past_the_limit_is_refused_before_it_is_allocated():
    case = case_of(structure_set(), dose(Rows=2000, Columns=2000, NumberOfFrames=2000))
    tracemalloc.start()
    with pytest.raises(LimitError, match=r"2\.dcm: It has 8,000,000,000 dose voxels"):
        case.dose(case.structure_set())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("CONTOUR_POINTS", 11),
        ("CONTOURS", 2),
        ("STRUCTURES", 0),
        ("FILE_BYTES", 500),
        ("DICOM_DEPTH", 1),
        ("DICOM_ELEMENTS", 10),
        ("ITEM_ELEMENTS", 8),
        ("ZIP_MEMBERS", 0),
        ("ZIP_BYTES", 500),
        ("ZIP_DIRECTORY_BYTES", 40),
    ],
)
def test_each_limit_refuses_by_name(monkeypatch, name, most):
    data = zipped({"RS.dcm": encoded(structure_set(), delimited=True)})
    monkeypatch.setattr(limits, name, replace(getattr(limits, name), most=most))
    with pytest.raises(LimitError, match=rf"1\.dcm.*{getattr(limits, name).what}"):
        case_of(data).structure_set().structure("Box")


def test_nothing_usable_is_an_error(tmp_path):
    assert "no such file" in str(find_cases([tmp_path / "absent"]).errors[0])
    assert "There are no files" in str(find_cases([tmp_path]).errors[0])
    assert "1.dcm: It is DICOM, but not" in str(find_cases(sources(image())).errors[0])
