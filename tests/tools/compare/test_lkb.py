import numpy as np
import pytest
from scipy import optimize, stats

from app.dosimetry.dvh import Dvh
from app.dosimetry.radiobiology import geud
from app.errors import InputError
from app.formats.sources import Source
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.compare.lkb_schemas import LkbStudy
from app.tools.compare.lkb_service import extend, run
from app.tools.compare.method.lkb_fit import N_GRID, best_fit, bootstrap_fits, geud_table
from app.tools.compare.paper import draw
from app.tools.compare.reading.lkb_rows import binned, read_outcomes
from app.tools.compare.simulate import followed
from tests.support.commands import foredose
from tests.support.outcome_files import TUMOUR, controlled

PATIENTS = list(followed(150, seed=1))


def fit(patients, **more):
    return run(validate(LkbStudy, {"structure": "Rectum", "patients": patients, **more}), Context())


def test_stored_bins_keep_the_geud():
    dvh = Dvh.from_cumulative([0, 20, 60, 75], [1, 0.8, 0.1, 0])
    table = geud_table([tuple(map(np.array, binned(dvh).values()))], np.array([0.01, 0.09, 1]))
    assert table[:, 0] == pytest.approx([geud(dvh, a) for a in (100, 1 / 0.09, 1)], rel=5e-4)


def test_the_fit_is_the_peak_that_a_general_optimiser_finds_and_covers_the_truth():
    dose_gy, volume = (
        np.array([np.pad(each[key], (0, 201 - len(each[key]))) for each in PATIENTS])
        for key in ("dose_gy", "volume_fraction")
    )
    eqd2_gy, events = dose_gy * (dose_gy / 39 + 3) / 5, np.array([each["event"] for each in PATIENTS])

    def cost(parameters):
        n, m, td50_gy = parameters
        t = ((volume * eqd2_gy ** (1 / n)).sum(axis=1) ** n - td50_gy) / (m * td50_gy)
        return -stats.norm.logcdf(np.where(events, t, -t)).sum()

    peak = optimize.minimize(cost, [0.09, 0.13, 76.9], method="Nelder-Mead").x
    answer = fit(PATIENTS)
    found = [answer.result.n, answer.result.m, answer.result.td50_gy]
    assert [each.value for each in found] == pytest.approx(peak, rel=0.005)
    assert all(each.low < true < each.high for each, true in zip(found, (0.09, 0.13, 76.9), strict=True))
    assert "SIM-LKB" not in answer.present().model_dump_json()


def test_tumour_control_is_the_peak_that_a_general_optimiser_finds_and_covers_the_truth():
    patients = list(controlled(200, seed=1))
    dose_gy, volume = (
        np.array([np.pad(each[key], (0, 201 - len(each[key])), constant_values=pad) for each in patients])
        for key, pad in (("dose_gy", 1), ("volume_fraction", 0))
    )
    eqd2_gy, events = dose_gy * (dose_gy / 39 + 10) / 12, np.array([each["event"] for each in patients])

    def cost(parameters):
        a, gamma50, tcd50_gy = parameters
        t = np.sqrt(2 * np.pi) * gamma50 * ((volume * eqd2_gy**a).sum(axis=1) ** (1 / a) / tcd50_gy - 1)
        return -stats.norm.logcdf(np.where(events, t, -t)).sum()

    peak = optimize.minimize(cost, [-10, 2, 52], method="Nelder-Mead").x
    answer = fit(patients, structure="GTV", endpoint="control")
    result = answer.result
    assert [result.eud_a.value, result.gamma50.value, result.td50_gy.value] == pytest.approx(peak, rel=0.005)
    assert all(getattr(result, name).low < true < getattr(result, name).high for name, true in TUMOUR.items())
    assert [number.label for number in answer.present().numbers] == ["TCD50", "γ50", "gEUD exponent a"]
    assert b",tcp," in answer.files()["patients.csv"]


def test_a_tumours_geud_is_led_by_its_cold_spot():
    histograms = [(np.array([low_gy, 60.0]), np.array([0.5, 0.5])) for low_gy in (30, 0)]
    assert geud_table(histograms, np.array([-1, -0.01])).ravel() == pytest.approx([40, 0, 30 * 2**0.01, 0])


@pytest.mark.parametrize(
    ("heading", "event"), [("Local control", True), ("Outcome", True), ("Recurrence", False)]
)
def test_a_column_of_recurrences_is_read_as_the_opposite_of_control(heading, event):
    source = Source.from_bytes("Outcomes", f"Patient,{heading}\nP1,1\n".encode())
    assert [each.event for each in read_outcomes(source, "control").rows.values()] == [event]


def test_outcomes_may_have_a_spreadsheets_decimals_but_not_be_grades():
    table = "Patient;Outcome\nP1;1,0\nP2;0,00\nP3;1.00\nP4;No\n"
    rows = read_outcomes(Source.from_bytes("Outcomes", table.encode()), "complication").rows
    assert [each.event for each in rows.values()] == [True, False, True, False]
    for answer in "2", "0,5", "10":
        with pytest.raises(InputError, match="neither yes nor no"):
            read_outcomes(Source.from_bytes("Outcomes", f"{table}P5;{answer}\n".encode()), "complication")


def test_the_two_endpoints_are_not_mixed():
    with pytest.raises(InputError, match="“control” or “recurrence”"):
        read_outcomes(Source.from_bytes("Outcomes", b"Patient,Event\nP1,1\n"), "control")
    with pytest.raises(InputError, match="a only for tumour control"):
        fit(PATIENTS, fixed_a=-10)
    earlier = validate(LkbStudy, {"structure": "GTV", "patients": [], "endpoint": "control"})
    assert extend(earlier, LkbStudy(structure="GTV", patients=())).is_control
    with pytest.raises(InputError, match="another endpoint"):
        extend(earlier, LkbStudy(structure="GTV", patients=(), endpoint="complication"))


def test_each_resamples_shortcut_reaches_the_full_searchs_peak():
    patients = PATIENTS[:60]
    table = geud_table([(np.array(p["dose_gy"]), np.array(p["volume_fraction"])) for p in patients], N_GRID)
    events = np.array([each["event"] for each in patients])
    quick = bootstrap_fits(table, events, seed=1).log_likelihood[:8]
    full = [best_fit(table[:, rows], events[rows]).log_likelihood[0] for rows in draw(60, 60, 1)[:8]]
    assert quick == pytest.approx(full, abs=0.01)


def test_too_few_events_are_refused_and_holding_n_needs_fewer():
    with_event, without = ([each for each in PATIENTS if each["event"] is had] for had in (True, False))
    with pytest.raises(InputError, match="too few events: 12 of"):
        fit(with_event[:12] + without)
    assert dict(fit(with_event[:12] + without, fixed_n=0.09).result.n) == {
        "value": 0.09,
        "low": 0.09,
        "high": 0.09,
    }
    with pytest.raises(InputError, match="too few patients without"):
        fit(with_event + without[:3])


@pytest.mark.parametrize(
    ("dose_of", "event_of", "message"),
    [
        (lambda i: 40 + i, lambda i: i % 2 == 0, "no clear rise"),
        (lambda i: 40 + i, lambda i: i < 20, "no clear rise"),
        (lambda i: 60, lambda i: i < 20, "no clear rise"),
        (lambda i: 0, lambda i: i < 20, "no clear rise"),
        (lambda i: 40 + i, lambda i: i >= 20, "One dose separates"),
    ],
)
def test_outcomes_that_bound_nothing_are_refused(dose_of, event_of, message):
    patients = [
        {"event": event_of(i), "fractions": 30, "dose_gy": [dose_of(i)], "volume_fraction": [1]}
        for i in range(40)
    ]
    with pytest.raises(InputError, match=message):
        fit(patients, fixed_n=0.1)


def test_the_command_fits_dvh_exports(cohort_files, tmp_path):
    folder, outcomes, patients = cohort_files
    table = tmp_path / "outcomes.csv"
    table.write_text(outcomes + "elsewhere,no,39\n")
    words = ("compare", folder, "--outcomes", table, "--structure", "Rectum", "--fixed-n", "0.09", "--json")
    ran = foredose(*words)
    (line,) = ran.lines
    assert line["td50_gy"] == pytest.approx(dict(fit(patients, fixed_n=0.09).result.td50_gy), rel=0.005)
    assert "Row 36. There is no usable DVH" in ran.err
    table.write_text(outcomes.replace("yes", "2"))
    assert "not a grade" in foredose(*words).err
