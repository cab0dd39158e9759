import json

import numpy as np
import pytest
from scipy.stats import pearsonr

from app.errors import InputError
from app.toolkit.contract.inputs import validate
from app.toolkit.models.model_file import load_model
from app.toolkit.models.training import train
from app.tools.liver.model import KIND, LinearEntry, check_outputs
from app.tools.liver.paper import METRICS
from app.tools.liver.tool import TOOL
from app.tools.liver.training.fit import usual_starts
from app.tools.liver.training.rows import DOSE_FIELDS, TableRow, TrainingOptions, from_table
from tests.support.commands import foredose

QUICK = TrainingOptions(starts=1)
FALL_OFF = np.exp(-0.25 * np.arange(20))


def table_rows(count, seed=0, **same):
    """The mean is 2 × 25 Gy × the rings weighted by FALL_OFF, within 3%."""
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        rings = random.dirichlet(np.full(21, 3.0))[:20].round(4)
        mean_gy = 50 * rings @ FALL_OFF * random.uniform(0.97, 1.03)
        doses = dict(zip(DOSE_FIELDS, np.append(np.linspace(2, 0, 11), 1) * mean_gy, strict=True))
        doses["d0_gy"] = 52
        rows.append(
            {"prescription_gy": 50} | {f"ring_{i + 1}": r for i, r in enumerate(rings)} | doses | same
        )
    return rows


def plan_rows(rows):
    return [from_table(validate(TableRow, row)) for row in rows]


@pytest.fixture(scope="module")
def with_an_outlier():
    rows = table_rows(30, fractions=5) + table_rows(1, 1, fractions=3)
    rows[6] |= {field: rows[6][field] * 1.5 for field in list(DOSE_FIELDS)[1:]}
    return rows, train(TOOL, plan_rows(rows), TrainingOptions(starts=1, fractions=5))


def test_training_on_dicom_gives_a_simulated_model_that_knows_its_conditions(liver_training, liver_model):
    path, report = liver_training
    candidates = report["candidates"]

    assert (report["patients"], report["origin"], report["excluded"]) == (19, "simulated", [])
    assert report["chosen"] == min(candidates, key=lambda name: candidates[name]["mse"])
    assert report["mse"] < 0.5 * candidates["The paper's network"]["mse"]
    assert list(report["network"]["Mean[Gy]"]["r"]) == [
        "training",
        "validation",
        "test",
        "all",
        "cross_validated",
    ]
    assert liver_model.conditions["Organ"] == "Liver minus GTV"
    assert KIND.slot(liver_model.parameters) == "Liver, 5 fractions"
    assert b"SIM-LIVER" not in path.read_bytes()


def test_an_outlier_is_flagged_and_kept_and_another_regimen_is_listed(with_an_outlier):
    _, model = with_an_outlier
    too_high = [plan["case"] for plan in model.validation["outliers"] if "far above" in plan["reason"]]

    assert too_high == [7] and 7 in model.parameters.cases.numbers
    assert model.validation["left_out"] == [{"case": 31, "reason": "It has 3 fractions, not 5."}]
    assert model.patients == 30


def test_a_copy_of_a_plan_is_never_tested_on_its_original():
    rows = table_rows(20)
    model = train(TOOL, plan_rows([*rows, rows[2] | {"patient_id": "copy"}]), QUICK)
    assert model.patients == 20
    assert model.validation["left_out"] == [
        {"case": 21, "reason": "It has the same rings and doses as case 3."}
    ]


def test_the_papers_cohort_gets_its_100_starts_and_the_largest_few():
    assert [usual_starts(patients) for patients in (19, 114, 200, 400, 2000)] == [100, 100, 100, 25, 5]


def test_the_correlations_match_scipy(with_an_outlier):
    rows, model = with_an_outlier
    expected = pearsonr([row["ring_2"] for row in rows[:30]], [row["mean_gy"] for row in rows[:30]])
    found = model.validation["correlations"]["Mean[Gy]"]
    assert (found["r"][1], found["p"][1]) == pytest.approx(tuple(expected))


def test_validation_finds_nothing_to_learn_in_noise():
    rows = table_rows(40)
    doses = [{field: row[field] for field in DOSE_FIELDS} for row in table_rows(40, seed=9)]

    report = train(
        TOOL, plan_rows([row | own for row, own in zip(rows, doses, strict=True)]), QUICK
    ).validation

    assert report["metrics"]["Mean[Gy]"]["mse"] > 0.85 * np.var([own["mean_gy"] / 50 for own in doses])


def test_a_table_as_a_european_spreadsheet_saves_it(tmp_path):
    rows = table_rows(21)
    rows[20]["d50_gy"] = 45
    header = ["Prescription (cGy)", *(f"Ring {i} (%)" for i in range(1, 21)), *METRICS]
    scale = [100] * 21 + [1] * 12
    lines = [
        [f"{v * s:.4f}".replace(".", ",") for v, s in zip(row.values(), scale, strict=True)] for row in rows
    ]
    (tmp_path / "plans.csv").write_text("\r\n".join(map(";".join, [header, *lines])), "utf-8-sig")
    out = tmp_path / "model.json"

    ran = foredose(
        "liver", "train", tmp_path / "plans.csv", "--out", out, "--starts", 1, "--organ", "Kidney_L", "--json"
    )

    (excluded,) = ran.lines[0]["excluded"]
    assert excluded["place"] == "Row 22" and "D50% is above D40%" in excluded["reason"]
    parameters = load_model(out.read_bytes(), [KIND]).parameters
    found = check_outputs(parameters, {"ring_fractions": [0.045] * 20, "prescription_gy": 50})
    assert found["Mean[Gy]"] == pytest.approx(50 * 0.045 * FALL_OFF.sum(), rel=0.05)
    assert KIND.slot(parameters) == "Kidney_L"


def test_the_command_gives_the_prescription_that_a_table_leaves_out(tmp_path):
    rows = table_rows(19)
    lines = [list(rows[0]), *(row.values() for row in rows)]
    (tmp_path / "plans.csv").write_text("\n".join(",".join(map(str, list(line)[1:])) for line in lines))
    words = ("liver", "train", tmp_path / "plans.csv", "--out", tmp_path / "model.json", "--starts", 1)

    assert "No column was found for Prescription" in foredose(*words).err
    assert "on 19 patients" in foredose(*words, "--prescription-gy", 50).out


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (table_rows(18), "18 usable patients, too few for a 90% band"),
        (table_rows(20, fractions=5) + table_rows(2, fractions=3), r"\(20 in 5, 2 in 3\)"),
        (table_rows(10) * 2, "10 usable patients.*same rings and doses as case 1"),
        ([row | {f"ring_{i + 1}": 0.04 for i in range(20)} for row in table_rows(20)], "has the same rings"),
        (table_rows(1, prescription_gy=5000), "If it is in cGy, enter 50"),
        (table_rows(1, ring_1=0.9), "rings add up to"),
        (table_rows(1, d0_gy=112), "twice the prescription"),
        (table_rows(1, mean_gy=40), "mean doesn't fit"),
        ([row | {f: row[f] / 50 for f in DOSE_FIELDS} for row in table_rows(1)], "not over the prescription"),
    ],
)
def test_a_cohort_that_would_mislead_is_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        train(TOOL, plan_rows(rows), QUICK)


def test_any_model_is_scored_on_new_plans(with_an_outlier):
    scores = TOOL.trainer.score(with_an_outlier[1], plan_rows(table_rows(20, seed=5)))
    assert scores["Plans"] == 20 and scores["Mean dose: absolute error (Gy)"] < 1
    with pytest.raises(InputError, match="Liver, 5 fractions"):
        TOOL.trainer.score(with_an_outlier[1], plan_rows(table_rows(2, fractions=3)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p["from_rings"].update(parts=p["from_contours"]["parts"]), "needs contours"),
        (lambda p: p["from_rings"]["band"].update(scores=p["cases"]["rings"]), "scores must be"),
        (lambda p: p["from_contours"].update(band=p["from_rings"]["band"]), "fails its check case"),
        (lambda p: p["cases"]["numbers"].pop(), "must have the shape"),
    ],
)
def test_a_changed_model_file_is_refused(liver_model, change, cause):
    content = json.loads(liver_model.to_bytes())
    change(content["parameters"])
    with pytest.raises(InputError, match=cause):
        load_model(json.dumps(content).encode(), [KIND])


def entered(**changes):
    names = [f"D{level}" for level in range(0, 101, 10)] + ["Mean"]
    intercepts = [*np.linspace(0.5, 0, 11), 0.2]
    lines = [
        f"{name}\t{b:.2f}\t0,5" + "\t0" * 19 + "\t0,02" for name, b in zip(names, intercepts, strict=True)
    ]
    values = {
        "name": "Ours",
        "source": "R",
        "patients": 61,
        "fractions": 5,
        "lowest_gy": 30,
        "highest_gy": 50,
    }
    values |= {"least_near_pct": 5, "most_near_pct": 40, "coefficients": "\n".join(lines)}
    values |= {"example_rings": [0.04] * 20, "example_mean_gy": 11}
    return KIND.manual_entry.build(validate(LinearEntry, values | changes))


def test_entered_coefficients_give_their_own_line_and_a_t_interval():
    model = load_model(entered().to_bytes(), [KIND])
    found = check_outputs(model.parameters, {"ring_fractions": [0.1] + [0] * 19, "prescription_gy": 40})

    assert found["Mean[Gy]"] == pytest.approx(40 * (0.2 + 0.5 * 0.1))
    assert found["Mean[Gy] high"] == pytest.approx(10 + 40 * 0.02 * 1.671, abs=0.001)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"example_mean_gy": 12}, "mean of 11.00, not 12"),
        ({"coefficients": "Mean 0.2 0.5"}, "line 1 has 2 numbers"),
        ({"coefficients": "Mean" + ",0.1" * 22}, "no line for D0"),
        ({"lowest_gy": 60}, "needs its range in the cohort"),
    ],
)
def test_entered_coefficients_that_do_not_add_up_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        entered(**changes)


def test_fraction_numbers_share_a_model_only_where_their_plans_agree():
    three = table_rows(12, 1, fractions=3)
    model = train(TOOL, plan_rows(table_rows(14, fractions=5) + three), QUICK)
    assert (
        KIND.slot(model.parameters) == "Liver, 3 or 5 fractions"
        and len(model.validation["by_fractions"]) == 2
    )

    hotter = [row | {field: 1.4 * row[field] for field in DOSE_FIELDS} for row in three]
    with pytest.raises(InputError, match="Plans in 3 fractions give Liver minus GTV a higher mean dose"):
        train(TOOL, plan_rows(table_rows(14, fractions=5) + hotter), QUICK)
