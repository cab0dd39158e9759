import pytest

from app.tools import load_tools
from tests.support.jobs import run_jobs


@pytest.fixture
def tools():
    return {"seeds": load_tools()["seeds"]}


@pytest.mark.parametrize(("more_seeds", "changes"), [(0, 0), (6, 1)])
def test_advice_has_changed_when_the_recommended_order_is_another_number(clinic, api, more_seeds, changes):
    admin = api("admin")
    admin.post("/api/v1/seeds/orders", json={"volume_cc": 40}).raise_for_status()
    kind = clinic.tools["seeds"].model
    abacus = kind.published().parameters
    rows = tuple(row.model_copy(update={"seeds": row.seeds + more_seeds}) for row in abacus.rows)
    model = kind.build(abacus.model_copy(update={"rows": rows}), [{"volume_cc": 40}], name="Ours")
    model_id = admin.post("/api/v1/models", files={"file": ("m", model.to_bytes())}).json()["id"]
    run_jobs(clinic)
    found = admin.get(f"/api/v1/models/{model_id}/comparison").json()["result"]
    assert (found["records"], len(found["changes"])) == (1, changes)
