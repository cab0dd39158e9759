"""What a review and a card lead with, the acceptance criteria, and a model that states no prescription."""

import pytest

from app.clinic.models.acceptance import judge
from app.toolkit.models.training import train
from app.tools import load_tools
from app.tools.seeds.simulate import implants
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from tests.support.web import text_of

MODELS = "/api/v1/models"
CHECKED = {"comment": "Checked."}


@pytest.fixture
def tools():
    return {name: load_tools()[name] for name in ("seeds", "spacer")}


@pytest.fixture
def upload(api, tools):
    """Upload a seed model of ten implants as an admin who may approve it, and return its URL."""

    def uploaded(*criteria, **options):
        settings = {"allow_self_approval": True, "acceptance_criteria": criteria}
        api("admin").put("/api/v1/settings/clinic", json=settings).raise_for_status()
        rows = [
            ImplantRow(volume_cc=r["volume_cc"], implanted_seeds=r["implanted_seeds"])
            for r in implants(10, 1)
        ]
        file = train(tools["seeds"], rows, TrainingOptions(**options)).to_bytes()
        return f"/models/{api('admin').post(MODELS, files={'file': ('m.json', file)}).json()['id']}"

    return uploaded


def test_one_file_uploaded_three_times_is_one_draft(api, upload):
    assert len({upload(prescription_gy=145) for _ in range(3)}) == 1
    assert [each["status"] for each in api().get(f"{MODELS}?tool=seeds").json()["models"]] == [
        "draft",
        "active",
    ]


def test_a_review_leads_with_the_purpose_and_what_differs(api, pages, upload):
    url = upload(prescription_gy=160, hospital="St Elsewhere", technique="Pre-planned strands")
    text = text_of(pages("admin").get(f"{url}/review"))
    order = (
        "Intended use",
        "St Elsewhere",
        "What differs from version 1",
        "Comparison with the active model",
    )
    assert [text.index(words) for words in order] == sorted(text.index(words) for words in order)
    differing = {each["label"] for each in api().get(f"/api/v1{url}").json()["differences"]}
    assert differing == {"Technique", "Contouring rules", "Hospital", "Patients"}
    assert "No model is active for 110 Gy" in text_of(
        pages("admin").get(f"{upload(prescription_gy=110)}/review")
    )


def test_each_criterion_is_met_or_ticked_and_the_card_keeps_how(api, pages, upload):
    criteria = (
        "Patients >= 5",
        "Seeds: Patients ≥ 20",
        "A second physicist checked it",
        "Spacer: Patients > 99",
    )
    url = upload(*criteria, prescription_gy=145)
    refused = api("admin").post(f"/api/v1{url}/activation", json=CHECKED)
    assert refused.status_code == 422 and "Patients ≥ 20; A second physicist checked it." in refused.text
    ticked = CHECKED | {"confirmed": ["Patients ≥ 20", "A second physicist checked it"]}
    pages("admin").submit(f"{url}/activation", ticked)
    api("admin").post(f"/api/v1{url}/rollback", json={"comment": "It ran short twice."}).raise_for_status()
    card = text_of(pages().get(url))
    for words in (
        "Self-approved",
        "Patients >= 5: met",
        "≥ 20: not met, and waived",
        "Rolled back",
        "short twice",
    ):
        assert words in card


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("ran short <= 7%", "met"),
        ("Ran short < 6,5", "not_met"),
        ("Mean < 9", "to_confirm"),
        ("Bias < 1", "to_confirm"),
    ],
)
def test_a_limit_is_judged_only_on_the_one_figure_that_it_names(text, status):
    figures = {"Ran short, ordering at 5% risk (%)": 6.5, "Mean leftovers": 8, "Mean absolute error": 3}
    assert judge(text, figures).status == status


@pytest.mark.parametrize(
    ("text", "status"),
    [("Patients >= 1,000", "to_confirm"), ("Patients >= 1000", "not_met"), ("Patients >= 29,5", "met")],
)
def test_a_limit_with_two_readings_is_left_to_the_approver(text, status):
    assert judge(text, {"Patients": 30}).status == status


def test_activation_needs_the_prescription_of_a_model_that_states_none(api, pages, upload):
    url = upload()
    refused = api("admin").post(f"/api/v1{url}/activation", json=CHECKED)
    assert refused.status_code == 422 and "prescription_gy" in refused.text
    assert "replace none" in text_of(pages("admin").submit(f"{url}/prescription", {"prescription_gy": "145"}))
    draft, original, _ = api().get(f"{MODELS}?tool=seeds").json()["models"]
    assert (draft["slot"], draft["status"], original["status"]) == ("145 Gy", "draft", "superseded")
    wrong = api("admin").post(f"{MODELS}/{draft['id']}/activation", json=CHECKED | {"prescription_gy": 110})
    assert wrong.status_code == 422

    boost = api("admin").post(f"/api/v1{upload()}/activation", json=CHECKED | {"prescription_gy": 110}).json()
    order = api().post("/api/v1/seeds/orders", json={"volume_cc": 40, "prescription_gy": 110}).json()
    assert order["applicable"] and order["model"]["id"] == boost["id"]
