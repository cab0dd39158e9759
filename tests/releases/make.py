"""Write a small simulated clinic as this checkout stores it, for later releases to open.

At a release, run `python -m tests.releases.make COMMIT` and commit COMMIT.tar.xz, which it writes here. That
holds the data folder, a backup, the model files, and a manifest of what the API said of them.
"""

import hashlib
import io
import json
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pydicom

from app.clinic.accounts import credentials
from app.clinic.accounts.roles import SYSTEM
from app.clinic.cases.inbox import receive
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.clinic.storage.backup import back_up
from app.tools import load_tools
from app.tools.compare import simulate as compare
from app.tools.liver import simulate as liver
from app.tools.rectum import simulate as rectum
from app.tools.seeds import simulate as seeds
from app.tools.spacer import simulate as spacer
from app.web.application import create_app
from tests.support.jobs import run_jobs
from tests.support.web import Client, add_users, api_client

PASSWORD = "a simulated password"
USERS = {"sim-oncologist": ["oncologist"], "sim-physicist": ["planner", "admin"]}
RING_FRACTIONS = [0.04] * 20
LIVER_GOALS = (
    "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 14  # Simulated protocol\n"
    "Liver, 5 fractions, Child-Pugh B: Mean[Gy] <= 8\n"
    "Duodenum, 5 fractions: D0.5cc[Gy] <= 30"
)


def small(data, rename=None):
    """A simulated DICOM file with fewer points and voxels, and without the mark that a clinic refuses."""
    file = pydicom.dcmread(io.BytesIO(data))
    file.ManufacturerModelName = "Foredose"
    for roi in file.get("StructureSetROISequence", []):
        roi.ROIName = (rename or {}).get(roi.ROIName, roi.ROIName)
    for roi in file.get("ROIContourSequence", []):
        for contour in roi.get("ContourSequence", []):
            points = np.reshape(contour.ContourData, (-1, 3))
            points = points[:: max(1, len(points) // 12)]
            contour.ContourData = [f"{x:.1f}" for x in points.ravel()]
            contour.NumberOfContourPoints = len(points)
    if "PixelData" in file:
        pixels = file.pixel_array[::2, ::2, ::2]
        step = pixels.max() // 60
        file.NumberOfFrames, file.Rows, file.Columns = pixels.shape
        file.PixelData = (pixels // step * step).tobytes()
        file.PixelSpacing = [2 * each for each in file.PixelSpacing]
        file.GridFrameOffsetVector = file.GridFrameOffsetVector[::2]
    written = io.BytesIO()
    file.save_as(written)
    return written.getvalue()


def parts(files, rename=None):
    return [("files", (name, small(data, rename))) for name, data in files.items()]


class User:
    """Calls the API as one user, and stops at any refusal."""

    def __init__(self, client):
        self.client = client

    def __call__(self, method, path, body=None, **options):
        answer = self.client.request(method, f"/api/v1{path}", json=body, **options)
        assert answer.is_success, (path, answer.text)
        return answer.json() if answer.content else None

    def download(self, path):
        return self.client.get(f"/api/v1{path}").raise_for_status().content


def table_cohort(physicist, tool, rows):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    text = "\n".join(",".join(map(str, line)) for line in lines)
    form = {"tool": tool, "name": f"Simulated {tool} table"}
    return physicist("POST", "/cohorts/table", data=form, files={"file": ("simulated.csv", text)})["id"]


def liver_rows():
    random, rows = np.random.default_rng(0), []
    for number in range(24):
        rings = 0.9 * random.dirichlet(np.full(20, 8))
        doses_gy = 52 * np.exp(-np.arange(11) * random.normal(0.7 - 1.5 * rings[:4].sum(), 0.01))
        rows.append(
            {"patient_id": f"SIM-RINGS-{number}", "prescription_gy": 45 + number % 2 * 5, "fractions": 5}
            | {f"ring_{ring}": round(share, 4) for ring, share in enumerate(rings, 1)}
            | {f"d{10 * decile}_gy": round(gy, 2) for decile, gy in enumerate(doses_gy)}
            | {"mean_gy": round(np.trapezoid(doses_gy) / 10, 2)}
        )
    return rows


def cohorts(clinic, physicist):
    """A cohort's ID for each tool."""
    columns = spacer.draw_cohort(40, 1)
    prostates = [
        {"patient_id": f"SIM-SPACER-{row}"} | {name: values[row] for name, values in columns.items()}
        for row in range(40)
    ]
    kept = ("patient_id", "volume_cc", "implanted_seeds", "strength_u", "prescription_gy")
    implants = [{name: row[name] for name in kept} for row in seeds.implants(60, 1)]
    tables = {"spacer": prostates, "seeds": implants, "liver": liver_rows()}
    found = {tool: table_cohort(physicist, tool, rows) for tool, rows in tables.items()}
    row = physicist("GET", f"/cohorts/{found['spacer']}/rows")["rows"][0]
    physicist("PUT", f"/cohorts/{found['spacer']}/rows/{row['id']}/exclusion", {"reason": "Hip prosthesis"})

    scans = {
        f"{number}-{name}": data
        for number in range(1, 5)
        for name, data in rectum.patient_files(number, scans=2, hooked=False).items()
        if name != "RD.dcm" or number == 1
    }
    for tool, files in ("liver", liver_files()), ("rectum", scans):
        form = {"tool": tool, "name": f"Simulated {tool} files"}
        job = physicist("POST", "/cohorts/dicom", data=form, files=parts(files))
        found.setdefault(tool, job["cohort_id"])
    run_jobs(clinic)
    return found


def liver_files():
    return liver.dicom_files(liver.simulate_patient(np.random.default_rng(3), 1), "N", 0)


def typed_models():
    metrics = [(f"D{10 * decile}", np.exp(-0.4 * decile)) for decile in range(11)] + [("Mean", 0.25)]
    return {
        "spacer": {
            "name": "Simulated coefficients",
            **{"pre_intercept": 0.5, "pre_overlap_pct": 1.5, "pre_residual_sd": 1.2},
            **{"delta_intercept": 0.2, "delta_overlap_pct": 1.2, "delta_residual_sd": 1.1},
            **{"overlap_pct_low": 0, "overlap_pct_high": 10, "patients": 30},
            **{"check_rectum_cc": 100, "check_ctv_cc": 40, "check_overlap_cc": 2},
            **{"check_pre_rv55_pct": 3.5, "check_delta_rv55_pct": 2.6},
        },
        "seeds": {
            "name": "Simulated nomogram",
            "table": "volume_cc,seeds,strength_u\n20,50,0.5\n30,60,0.55\n45,75,0.6\n60,90,0.65",
            "prescription_gy": 145,
        },
        "liver": {
            **{"name": "Simulated coefficients", "source": "Simulated", "patients": 30, "fractions": 5},
            **{"lowest_gy": 30, "highest_gy": 60, "least_near_pct": 0, "most_near_pct": 60},
            "coefficients": "\n".join(f"{name} {share:.4f} {'0 ' * 20}0.03" for name, share in metrics),
            **{"example_rings": RING_FRACTIONS, "example_mean_gy": 15},
        },
    }


def models(clinic, physicist, approver, cohort_ids):
    """Each kind of model's ID, by a name for its file. The trained ones are left active."""
    found = {
        f"{tool}-typed": physicist("POST", f"/models/entry/{tool}", values)["id"]
        for tool, values in typed_models().items()
    }
    options = {"liver": {"starts": 1}, "spacer": {"method": "refit"}}
    for tool, cohort_id in cohort_ids.items():
        job = physicist("POST", f"/cohorts/{cohort_id}/training", options.get(tool, {}))
        run_jobs(clinic)
        job = physicist("GET", f"/jobs/{job['id']}")
        assert job["state"] == "done", job
        found[f"{tool}-trained"] = job["model_id"]
        approver("POST", f"/models/{job['model_id']}/activation", {"comment": "Checked on its cohort."})
    approver("POST", f"/models/{found['seeds-typed']}/rejection", {"comment": "For another prescription."})
    return found


def records(physicist, oncologist):
    """Save every analysis, and return the requests that later releases must answer alike."""

    def case_of(files, rename=None):
        return {"case_id": physicist("POST", "/cases", files=parts(files, rename))["cases"][0]["id"]}

    who = {"patient_id": "00123", "patient_name": "Simulated, Zoë", "patient_birth_date": "1950-02-03"}
    prostate = case_of(spacer.case_files(1, spacer.Pelvis(-0.5, 1.15)), {"Rectum": "Hindgut_X"})
    planned = case_of(liver_files())
    scanned = case_of(rectum.patient_files(6, scans=2, hooked=False))
    count = {"received_seeds": 80, "implanted_seeds": 70, "returned_seeds": 10}
    dose = {"pre_rv55_pct": 5.1, "post_rv55_pct": 1.2}
    rings = {"ring_fractions": RING_FRACTIONS, "prescription_gy": 50, "child_pugh": "A"}
    typed = {
        "/spacer/assessments": (who | {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}, dose),
        "/seeds/orders": (who | {"volume_cc": 42}, count),
        "/liver/predictions": (who | rings, {"mean_gy": 12}),
    }
    study = {"name": "Simulated study", "pairs": compare.monitor_units(4, 1), "group_columns": ["Site"]}
    fit = {"structure": "Rectum", "fixed_n": 0.09, "patients": list(compare.followed(70, 1))}
    others = [
        ("/spacer/assessments", (prostate | {"rectum": "Hindgut_X"}, None)),
        ("/liver/checks", (planned | {"child_pugh": "A"}, None)),
        ("/rectum/estimates", (scanned, None)),
        ("/compare/studies", (study | {"simulated": True}, None)),
        ("/compare/lkb-fits", (fit | {"simulated": True}, None)),
    ]
    for path, (values, outcome) in [*typed.items(), *others]:
        record = physicist("POST", path, values)
        address = f"/records/{record['id']}"
        if path == "/seeds/orders":
            physicist.download(f"{address}/report.pdf")  # an issue that the next one replaces
        if record["choices"]:
            choice = list(record["choices"])[-1]
            oncologist("POST", f"{address}/decision", {"choice": choice, "reason": "Simulated reason"})
        if outcome:
            physicist("POST", f"{address}/outcome", outcome)
        physicist.download(f"{address}/report.pdf")
    return {path: values for path, (values, _) in typed.items()}


def set_a_file_aside(clinic):
    sent = small(seeds.prostate_file((24, 17, 21), 5))
    assert receive(clinic, "SIM_TPS", sent) == "stored"
    assert receive(clinic, "SIM_TPS", small(sent, {"Prostate": "Gland"})) == "set aside"


def what_is_stored(physicist):
    """The API's answers by path, and the SHA-256 of each download."""
    paths = ["/aliases", "/inbox", "/users", "/models", "/models/history", "/cohorts", "/cases", "/records"]
    paths += [f"/settings/{scope}" for scope in ("clinic", "spacer", "seeds", "liver")]
    downloads = []
    for listed in physicist("GET", "/records")["records"]:
        address = f"/records/{listed['id']}"
        paths += [address, f"{address}/presentation"]
        downloads += [f"{address}/report.pdf", f"{address}/report.pdf?issue=1"]
        downloads += [f"{address}/files/{name}" for name in physicist("GET", address)["exports"]]
    paths += [f"/cases/{each['id']}" for each in physicist("GET", "/cases")["cases"]]
    for cohort in physicist("GET", "/cohorts")["cohorts"]:
        paths += [f"/cohorts/{cohort['id']}", f"/cohorts/{cohort['id']}/rows"]
    for model in physicist("GET", "/models")["models"]:
        paths.append(f"/models/{model['id']}")
        downloads.append(f"/models/{model['id']}/file")
    hashes = {path: hashlib.sha256(physicist.download(path)).hexdigest() for path in downloads}
    return {"downloads": hashes, "answers": {path: physicist("GET", path) for path in paths}}


def fill(clinic, folder):
    """Use the clinic as its staff would, and return the manifest."""
    application = create_app(clinic)
    add_users(clinic)
    admin, tokens = User(api_client(application, "admin")), {}
    for name, roles in USERS.items():
        admin("POST", "/users", {"name": name, "password": PASSWORD, "roles": roles})
        tokens[name] = credentials.create_token(clinic, SYSTEM, name, "Simulated script")[1]
    admin("PUT", "/users/admin2", {"roles": ["admin"], "active": False})
    oncologist, physicist = (
        User(Client(application, headers={"Authorization": f"Bearer {token}"})) for token in tokens.values()
    )
    admin("PUT", "/settings/clinic", {"name": "Simulated clinic"})
    admin("PUT", "/settings/spacer", {"omega2_pct": 3.2})
    admin("PUT", "/settings/seeds", {"cartridge_size": 5})
    admin("PUT", "/settings/liver", {"goals": LIVER_GOALS, "threshold_gy": 1.5})

    cohort_ids = cohorts(clinic, physicist)
    model_ids = models(clinic, physicist, admin, cohort_ids)
    requests = records(physicist, oncologist)
    physicist("POST", "/cohorts/outcomes", {"tool": "spacer", "name": "Simulated outcomes"})
    set_a_file_aside(clinic)
    run_jobs(clinic)
    unfinished = physicist("POST", f"/cohorts/{cohort_ids['spacer']}/training", {"name": "Finished later"})

    (folder / "models").mkdir()
    for name, model_id in model_ids.items():
        (folder / "models" / f"{name}.json").write_bytes(physicist.download(f"/models/{model_id}/file"))
    previews = {
        path: {"request": values, "result": physicist("POST", f"{path}/preview", values)}
        for path, values in requests.items()
    }
    return what_is_stored(physicist) | {
        "password": PASSWORD,
        "tokens": tokens,
        "previews": previews,
        "unfinished_job": unfinished["id"],
        "audit": physicist("GET", "/audit"),
    }


def inflate(backup):
    """Store a zip's members uncompressed, so that the archive holds what the data folder shares only once."""
    with zipfile.ZipFile(backup) as packed:
        members = {name: packed.read(name) for name in packed.namelist()}
    with zipfile.ZipFile(backup, "w") as plain:
        for name, data in members.items():
            plain.writestr(name, data)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(commit):
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        clinic = open_clinic(Settings(data_dir=folder / "data", database_url=""), load_tools())
        (folder / "manifest.json").write_text(json.dumps(fill(clinic, folder), separators=(",", ":")))
        back_up(clinic, folder / "backup.zip")
        clinic.close()
        inflate(folder / "backup.zip")
        shutil.rmtree(folder / "data" / "charts", ignore_errors=True)  # a cache
        with tarfile.open(here / f"{commit}.tar.xz", "w:xz", preset=9) as archive:
            for part in sorted(folder.iterdir()):
                archive.add(part, part.name, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
