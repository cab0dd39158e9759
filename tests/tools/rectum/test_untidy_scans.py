"""Untidy contours of the rectum give the mean rectum that tidy ones do."""

import pytest
from pytest import approx

from app.dosimetry.phantoms import Cylinder
from tests.support.commands import foredose
from tests.support.dicom_samples import encoded, structure_set
from tests.support.drawing import GLAND, UNTIDY, body, drawn, scan


def estimate(folder, model, change):
    """The volume of the exported mean rectum, and the codes of the result's warnings."""
    folder.mkdir()
    rectum = change(drawn(Cylinder(15, 80, (0, 36, 1)), scan(2.5)))
    rois = [("Rectum", rectum), ("Prostate", drawn(GLAND, scan(2.5))), body(2.5)]
    (folder / "RS.dcm").write_bytes(encoded(structure_set(rois)))
    (found,) = foredose("rectum", "estimate", folder, "--model", model, "--out", folder, "--json").lines
    (mean,) = foredose("dvh", found["file"], "--structure", "zRectum_Mean", "--json").lines[0]["structures"]
    return mean["volume_cc"], {warning["code"] for warning in found["warnings"]}


@pytest.fixture(scope="module")
def tidy_cc(tmp_path_factory, rectum_model_file):
    return estimate(tmp_path_factory.mktemp("scans") / "tidy", rectum_model_file, list)[0]


@pytest.mark.parametrize(("change", "code"), UNTIDY.values(), ids=UNTIDY)
def test_the_exported_mean_matches_the_tidy_scans(tmp_path, rectum_model_file, tidy_cc, change, code):
    untidy_cc, codes = estimate(tmp_path / "untidy", rectum_model_file, change)
    assert untidy_cc == approx(tidy_cc, rel=0.03)
    assert code in codes
