"""One simulated patient's pelvis, as a planning system exports it and exports it again."""

from app.clinic.cases import inbox
from tests.support.dicom_samples import box, dose, encoded, item, plan, square, structure_set


def contours(rectum_half_mm=15, **attributes):
    """The rectum's volume is 0.16 cc times the square of `rectum_half_mm`."""
    planes_mm = range(-18, 19, 4)
    rectum = [square(rectum_half_mm, z_mm, 32) for z_mm in planes_mm]
    rois = [("Rectum", rectum), ("CTV", box(15, planes_mm)), ("PTV", box(20, planes_mm))]
    return structure_set(rois, **{"StudyDate": "20270105"} | attributes)


def plan_of(fractions=20, on="1.2.3.1", **attributes):
    referred = [item(ReferencedSOPInstanceUID=on)]
    return plan(((fractions, {1: 100, 2: 200}),), ReferencedStructureSetSequence=referred, **attributes)


def dose_of(dose_gy=60, uid="1.2.3.3", **attributes):
    grid = {"spacing_mm": (15, 15), "offsets_mm": (0, 30, 60)}
    return dose(uniform_gy=dose_gy, **grid, SOPInstanceUID=uid, **attributes)


def send(clinic, *files):
    return [inbox.receive(clinic, "TPS", encoded(file)) for file in files]


def upload(client, path="/api/v1/cases", **files):
    return client.post(
        path, files=[("files", (f"{name}.dcm", encoded(each))) for name, each in files.items()]
    )


def assess(client, case_id, **values):
    return client.post("/api/v1/spacer/assessments", json={"case_id": case_id, **values})
