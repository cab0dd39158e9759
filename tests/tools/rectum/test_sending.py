import subprocess

import pydicom

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.tools.rectum.simulate import patient_files
from tests.support.environment import program
from tests.support.jobs import run_jobs
from tests.support.web import text_of


def test_retrieved_scans_give_a_structure_set_that_goes_back_unchanged(
    clinic, orthanc, api, pages, cylinder_model, tmp_path
):
    with clinic.transaction() as session:
        registry.set_active(
            session, SYSTEM, registry.add_version(clinic, session, SYSTEM, cylinder_model), ""
        )
    planner, link = api("planner"), orthanc.link(clinic)
    orthanc.load(*patient_files(40, scans=1).values())
    whom = {"patient_id": orthanc.http.get("/patients?expand").json()[0]["MainDicomTags"]["PatientID"]}
    listed = planner.post("/api/v1/retrieval/search", json=whom).json()["objects"]
    case = planner.post("/api/v1/retrieval/cases", json=whom | {"uids": [each["uid"] for each in listed]})
    record = planner.post("/api/v1/rectum/estimates", json={"case_id": case.json()["id"]}).json()
    url, [name] = f"/records/{record['id']}", record["exports"]
    assert "Send the structure set to the DICOM node “PACS”" in text_of(pages("planner").get(url))

    for _ in range(2):
        pages("planner").submit(f"{url}/deliveries", {"link_id": link.id, "item": name}).raise_for_status()
        run_jobs(clinic)
    [arrived] = orthanc.files(StructureSetLabel="Rectum estimate")
    (tmp_path / "sent").write_bytes(arrived)
    (tmp_path / "saved").write_bytes(planner.get(f"/api/v1{url}/files/{name}").content)
    assert pydicom.dcmread(tmp_path / "sent") == pydicom.dcmread(tmp_path / "saved")
    assert len(orthanc.http.get("/studies").json()) == 1
    checked = subprocess.run([program("dciodvfy"), tmp_path / "sent"], capture_output=True, text=True)
    assert "RTStructureSet" in checked.stderr and "Error" not in checked.stderr
