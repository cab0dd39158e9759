"""Saving records through the API, and reading their PDFs."""

import subprocess

from tests.support.environment import program

VOLUMES = {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}  # a spacer is advised
PHANTOM = {"patient_id": "RT-1047", "patient_name": "Phantom, Test", "patient_birth_date": "1950-01-01"}


def post(client, path, status=201, **body):
    answer = client.post(f"/api/v1{path}", json=body)
    assert answer.status_code == status, answer.text
    return answer.json()


def assess(client, status=201, **values):
    """The path of a new spacer assessment or, with another `status`, the refusal."""
    answer = post(client, "/spacer/assessments", status, **VOLUMES | values)
    return f"/records/{answer['id']}" if status == 201 else answer


def read(client, path):
    return client.get(f"/api/v1{path}").json()


def pages_of(pdf):
    text = subprocess.run([program("pdftotext"), "-", "-"], input=pdf, capture_output=True, check=True).stdout
    return [" ".join(page.split()) for page in text.decode().split("\f")[:-1]]


def report(client, path):
    """The text of each page of a record's PDF."""
    return pages_of(client.get(f"/api/v1{path}/report.pdf").content)
