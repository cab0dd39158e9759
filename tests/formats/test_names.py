import csv

import pytest

from app.formats.names import candidates, standard_name
from app.formats.vocabulary import ORGANS, ORGANS_WITH_SIDES


@pytest.mark.parametrize(
    ("standard", "fitting", "others"),
    [
        (
            "Rectum",
            ["RECTUM1", "OAR_rectum", "Rektum", "Recto", "Rectum_O", "Rectum^old", "Rectum (ROI 4)"],
            ["optRectum", "zRectum", "air in rectum", "Rectal_Wall", "Rectum-PTV", "Rectum+3", "Rectum50",
             "evit_rectum", "_Rectum", "Rectum~", "Rectum_PRV03", "Rectum^opt", "Mesorectum", "zRectum_Mean"],
        ),
        ("Rectal_Wall", ["Rectum wall", "RectalWall", "wall_rectum"], ["Rectum"]),
        ("Liver", ["LIVER", "Hígado", "Whole Liver", "Leber"], ["LIVER-itv", "Liver_GTV", "Normal Liver"]),
        ("Liver-ITV", ["LIVER-itv", "Liver minus ITV", "Liver - ITV"], ["Liver", "ITV-Liver", "ITV_Liver"]),
        (
            "Parotid_L",
            ["L_Parotid", "Lt Parotid", "LEFTPAROTID", "parotid-left", "Parotid gland (L)", "Parotis li"],
            ["Parotid_R", "Parotids", "Parotid", "Parotid_L-PTV", "Parotid_L_PRV"],
        ),
        ("OpticNrv_R", ["Optic Nerve R", "RT OPTIC NERVE", "OpticNerve_R"], ["OpticNrv_PRV_R"]),
        ("Bone_Mandible", ["Mandible", "Mandible_Bone"], ["Bone"]),
        ("Glnd_Adrenal_L", ["Left adrenal gland", "Adrenal_L"], ["Adrenal_R"]),
        (
            "PTV",
            ["PTV_5000", "PTV4600^higher", "ptv 4 AND 5", "PTV-High", "PTVp1", "PTV 1mm (off brainstem)"],
            ["zPTV", "optPTV", "PTV_opt", "PTV1_WALL", "ptv2 push",
             "PTV-Rectum", "PTV-GTV", "PTV+5mm", "PTV!",
             "Body-PTV", "BRAIN - PTV", "Rectum in PTV", "ISOCENTER PTV 3", "E-PTV_5000", "_PTV", "CTV"],
        ),
        ("GTV", ["GTVp", "iGTV", "GTV1+GTV2", "GTV_2"], ["Liver-GTV", "GTV+5", "Liver minus GTV"]),
        ("PTV", ["Prostate PTV"], ["Rectum_PTV", "Liver-PTV", "z_PTV"]),
    ],
)  # fmt: skip
def test_names_fit_only_their_own_structure(standard, fitting, others):
    assert candidates(others + fitting, standard) == fitting
    assert candidates(others, standard) == []


@pytest.mark.parametrize("stand_in", ["target", "Prostate", "Pros+SV", "PROS"])
def test_a_prostate_or_target_is_the_ctv_only_where_none_is_named(stand_in):
    assert candidates([stand_in, "rectum", "dil"], "CTV") == [stand_in]
    assert candidates([stand_in, "CTV_6000"], "CTV", {stand_in: "CTV"}) == ["CTV_6000"]
    assert candidates([stand_in], "PTV") == []


def test_a_clinics_alias_adds_a_candidate_and_hides_none():
    aliases = {"enddarm": "Rectum", "Tumour": "GTV"}
    assert candidates(["Enddarm", "Tumour"], "Rectum", aliases) == ["Enddarm"]
    assert candidates(["Tumour", "GTV_2"], "GTV", aliases) == ["Tumour", "GTV_2"]


@pytest.fixture(scope="module")
def worksheet(shared_data):
    with (shared_data / "tables/tg263_names.csv").open(encoding="utf-8", errors="replace") as file:
        return {row[5].strip(): row[6].strip() for row in list(csv.reader(file))[1:]}


def test_the_vocabulary_uses_the_worksheets_names(worksheet):
    ours = {*ORGANS, *(f"{organ}_{side}" for organ in ORGANS_WITH_SIDES for side in "LR")}
    # TG-263 forms derived names by rule, and doesn't list them all.
    assert ours - set(worksheet) == {"Liver-ITV"}


def test_every_tg263_name_is_found_reversed_and_in_any_case(worksheet):
    missed = {
        name
        for name, reverse in worksheet.items()
        for spelling in (name.upper(), name.lower().replace("_", " "), reverse)
        if not candidates([spelling], name)
    }
    # The worksheet spells these differently in its two columns.
    assert missed == {"LN_lliac_Int_R", "LN_Trachbrnchs", "LN_Trachbrnchs_L", "LN_Trachbrnchs_R"}


def test_no_tg263_name_is_taken_for_another(worksheet):
    confused = {(name, other) for name in worksheet for other in candidates(worksheet, name) if other != name}
    # The first pair is one thing under two names. The others are the same letters.
    assert confused == {("Body", "External"), ("VB_S", "VBs"), ("VBs", "VB_S")}
    assert {standard_name(name) for name in ("Lt Lung", "BRAIN STEM")} == {"Lung_L", "Brainstem"}


def test_a_breathing_phase_fits_only_where_no_plainer_name_does():
    assert candidates(["Liver_exhale", "Liver_PRV_exhale"], "Liver") == ["Liver_exhale"]
    assert candidates(["Liver_exhale", "Hepar"], "Liver") == ["Hepar"]
    assert candidates(["Liver_exhale", "Leber inhale"], "Liver") == ["Liver_exhale", "Leber inhale"]
