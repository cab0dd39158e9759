import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.environment import program

VOLUMES = {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}


def saved(client, **who):
    return client.post("/api/v1/spacer/assessments", json=VOLUMES | who).json()


def pages_of(pdf):
    text = subprocess.run([program("pdftotext"), "-", "-"], input=pdf, capture_output=True, check=True).stdout
    return [" ".join(page.split()) for page in text.decode().split("\f")[:-1]]


@pytest.mark.both_engines
def test_a_reprint_is_identical_and_a_decision_makes_a_new_issue(api, pages):
    record = saved(api(), patient_id="00123", patient_name="Test Phantom")
    path = f"/records/{record['id']}/report.pdf"
    with ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(lambda client: client.get(f"/api/v1{path}").content, [api("planner")] * 3))
    api("admin").put("/api/v1/settings/clinic", json={"name": "Renamed"})
    assert pages().get(path).content == first

    api().post(f"/api/v1/records/{record['id']}/decision", json={"choice": "no_spacer", "reason": "Declined"})
    second = pages_of(pages().get(path).content)
    assert pages().get(f"{path}?issue=1").content == first
    assert all("00123" in page and "Test Phantom" in page for page in second)
    for expected in (
        "Spacer advised",
        "95% interval 2.2 to 8.3",
        "assumes 60 Gy",
        "No spacer, which differs from the advice",
        "Declined",
        "by oncologist",
        "issue 2",
        "Signature",
        "79.2 cc",
    ):
        assert expected in " ".join(second)
    assert record["model"]["sha256"] in "".join(second).replace(" ", "")


def test_one_identifier_is_not_enough_to_sign(api):
    text = pages_of(api().get(f"/api/v1/records/{saved(api(), patient_id='1')['id']}/report.pdf").content)
    assert all("Not for the chart" in page and "Signature" not in page for page in text)


def test_a_name_is_not_markup(api):
    name = '#panic("x") *Zoë* $a$ ]'
    record = saved(api(), patient_id="1", patient_name=name)
    assert name in pages_of(api().get(f"/api/v1/records/{record['id']}/report.pdf").content)[0]
