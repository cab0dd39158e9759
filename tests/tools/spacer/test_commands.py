import json
import subprocess
import sys
from itertools import cycle

import pytest

from app.formats.tables.csv_export import write_csv
from app.tools.spacer.simulate import draw_cohort, write_samples
from tests.support.commands import foredose

TYPED = ("spacer", "assess", "--rectum-cc", "79.2", "--ctv-cc", "39.9", "--overlap-cc", "2.4")


def test_typed_volumes_print_one_sentence_first():
    assert foredose(*TYPED).out.startswith(
        "Spacer advised: rectal V55Gy is expected to fall from 5.3% to 1.2%, at 60 Gy in 20 fractions.\n"
    )


def test_json_has_the_fixed_keys():
    (line,) = foredose(*TYPED, "--json").lines
    assert [line[key] for key in ("rectum_cc", "ctv_cc", "overlap_cc", "decision")] == [
        79.2,
        39.9,
        2.4,
        "spacer",
    ]
    assert line["delta_rv55_pct"] == pytest.approx({"value": 4.06, "low": 1.19, "high": 6.94}, abs=0.01)


@pytest.mark.parametrize(
    ("options", "decision"),
    [
        (("--spacer-present",), "not_applicable"),
        (("--prescription-gy", "36.25", "--fractions", "5"), "not_applicable"),
        (("--omega2-pct", "4.5"), "no_spacer"),
        (("--variant", "1", "--distance-cm", "1.8"), "no_spacer"),
    ],
)
def test_options_reach_the_decision(options, decision):
    assert foredose(*TYPED, *options, "--json").lines[0]["decision"] == decision


def test_bad_input_is_one_message_on_standard_error():
    ran = foredose(*TYPED[:-1], "90")
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert "larger than the rectum" in ran.err


def test_the_typed_path_loads_nothing_heavy():
    heavy = {"scipy.stats", "sklearn", "statsmodels", "matplotlib", "sqlalchemy", "fastapi"}
    script = (
        f"import sys, app.tools.spacer.tool; from app.cli.main import main\ntry: main({list(TYPED)})\n"
        f"finally: print({heavy} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("set()\n")


def test_a_trained_model_is_used_and_names_no_patient(tmp_path):
    (table,), out = write_samples(tmp_path, 40, 1), tmp_path / "model.json"
    (report,) = foredose("spacer", "train", table, "--out", out, "--json").lines
    assert (report["patients"], report["method"], report["origin"]) == (40, "refit", "simulated")
    assert "SIM-SPACER" not in out.read_text()

    (line,) = foredose(*TYPED, "--wall-cc", "35", "--model", out, "--json").lines
    values = {"intercept": 1, "overlap_pct": 240 / 79.2, "ctv_pct": 3990 / 79.2} | line
    coefficients = report["model_2"]["pre_rv55_pct"]["coefficients"]
    assert line["pre_rv55_pct"]["value"] == pytest.approx(sum(b * values[n] for n, b in coefficients.items()))
    assert line["warnings"][0]["code"] == "simulated_model"


def test_a_messy_table_trains_the_same_model_as_a_clean_one(tmp_path):
    rows = [
        (80, 40, 2.4, 5.5, 1.2),
        (60, 45, 4.5, 10.9, 2.5),
        (100, 35, 1.1, 2.2, 0.4),
        (75, 50, 3, 6.8, 1.1),
    ]
    clean = [
        "rectum_cc,ctv_cc,overlap_cc,pre_rv55_pct,post_rv55_pct",
        *(",".join(map(str, row)) for row in rows),
    ]
    messy = ["Spacer audit", "", "Rectum (cm³);CTV volume;Overlap [cc];Pre-RV55 (%);Post RV55 (%)"]
    messy += [";".join(map(str, row)).replace(".", ",") for row in (*rows, (70, 40, 90, 5, 1))]
    fitted = []
    for lines, encoding in ((clean, "utf-8"), (messy, "cp1252")):
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding)
        ran = foredose("spacer", "train", tmp_path / "table.csv", "--out", tmp_path / "model.json")
        fitted.append(json.loads((tmp_path / "model.json").read_text())["parameters"])
        assert ran.code == 0
    assert fitted[0] == fitted[1]
    assert "Row 8" in ran.out and "larger than the rectum" in ran.out


def train_on(folder, header, extras, *options):
    """Train on 24 patients, whose last columns take each of `extras` in turn."""
    columns = {
        name: values for name, values in draw_cohort(24, 1).items() if name not in ("wall_cc", "distance_cm")
    }
    rows = [[*row, *extra] for row, extra in zip(zip(*columns.values(), strict=True), cycle(extras))]
    (folder / "table.csv").write_bytes(write_csv([*columns, *header], [list(map(str, row)) for row in rows]))
    return foredose(
        "spacer", "train", folder / "table.csv", "--out", folder / "model.json", "--json", *options
    )


def test_a_regimen_that_a_cohort_leaves_out_is_said_to_be_assumed_wherever_the_model_is_used(tmp_path):
    def cautions():
        (line,) = foredose(*TYPED, "--model", tmp_path / "model.json", "--json").lines
        return [notice["code"] for notice in line["warnings"] if notice["severity"] == "caution"]

    (report,) = train_on(tmp_path, [], [[]]).lines
    assert "assumed to be the paper's: Prescription, Fractions" in report["notes"][0]
    assert "60 Gy in 20 fractions (assumed)" in (tmp_path / "model.json").read_text()
    assert cautions() == ["cohort_regimen_assumed"]
    train_on(tmp_path, [], [[]], "--prescription-gy", 60, "--fractions", 20)
    assert cautions() == []


def test_a_model_takes_its_regimen_from_the_table_and_never_pools_two(tmp_path):
    header = ["Rx (cGy)", "Fractions"]
    assert train_on(tmp_path, header, [[7800, 39]]).code == 0
    assert (
        json.loads((tmp_path / "model.json").read_text())["conditions"]["Regimen"] == "78 Gy in 39 fractions"
    )
    assert (
        "not the same for the whole cohort: 60, 78"
        in train_on(tmp_path, header, [[7800, 39], [6000, 20]]).err
    )
    assert "60, 78" in train_on(tmp_path, header, [[7800, 39]], "--prescription-gy", 60).err
