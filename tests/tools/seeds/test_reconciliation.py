"""The count after the implant."""

import pytest

from app.errors import InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.seeds.model import published
from app.tools.seeds.outcome import SeedCount, review
from app.tools.seeds.tool import ORDER
from app.tools.seeds.training.rows import ImplantRow

BALANCED = {"received_seeds": 81, "implanted_seeds": 66, "assayed_seeds": 5, "returned_seeds": 10}


def finding(ordered=None, **count):
    inputs, answer = ORDER.evaluate(
        validate(ORDER.inputs, ordered or {"volume_cc": 45}), Context(published())
    )
    stored = inputs.model_dump(mode="json"), answer.result.model_dump(mode="json")
    return review(*stored, validate(SeedCount, BALANCED | count))


def test_a_balanced_count_feeds_monitoring_and_training():
    found = finding()
    assert found.blocks[0].note == "The count balances: 81 = 66 + 5 + 10."
    assert found.tallies == {"Leftover seeds": 10, "Ran short (%)": 0}
    (seen,) = found.observations
    assert (seen.predicted, seen.observed, seen.low, seen.high, seen.level) == (68, 66, None, 76, 0.95)
    row = validate(ImplantRow, found.row)
    assert (row.volume_cc, row.needed_seeds, row.strength_u, row.delivered_seeds) == (45, 66, 0.633, 76)


@pytest.mark.parametrize(("returned", "words"), [(7, "3 unaccounted for"), (12, "2 too many")])
def test_an_unbalanced_count_is_refused(returned, words):
    with pytest.raises(InputError, match=words):
        finding(returned_seeds=returned)


def test_a_lost_seed_is_recorded_with_a_note():
    with pytest.raises(InputError, match="needs a note"):
        finding(returned_seeds=9, lost_seeds=1)
    assert ("Lost", "1") in finding(returned_seeds=9, lost_seeds=1, note="Reported").blocks[0].rows


def test_an_implant_that_ran_short_counts_what_it_needed():
    found = finding(implanted_seeds=76, returned_seeds=0, seeds_short=3)
    assert found.tallies == {"Leftover seeds": 0, "Ran short (%)": 100}
    assert found.observations[0].observed == validate(ImplantRow, found.row).needed_seeds == 79


def test_weaker_seeds_than_ordered_are_compared_by_total_strength():
    assert finding(strength_u=0.5275).observations[0].observed == pytest.approx(55)


def test_a_cancelled_implant_teaches_nothing():
    found = finding(implanted_seeds=0, returned_seeds=76)
    assert (found.observations, found.tallies, found.row) == ((), {}, None)


def test_an_implant_outside_the_model_can_still_train_the_next():
    found = finding({"volume_cc": 72, "prescription_gy": 145})
    assert found.observations == ()
    assert (found.row["volume_cc"], found.row["prescription_gy"]) == (72, 145)
    assert finding({"volume_cc": 40, "isotope": "Pd-103"}).row is None


def test_the_note_on_a_lost_seed_is_shown_with_the_count():
    found = finding(returned_seeds=9, lost_seeds=1, note="Found in the suction trap; RPA told.")
    assert ("Note", "Found in the suction trap; RPA told.") in found.blocks[1].items


def test_seeds_both_short_and_returned_need_an_explanation():
    with pytest.raises(InputError, match="ran 3 short, yet 10 were returned"):
        finding(seeds_short=3)
    assert finding(seeds_short=3, note="A cartridge jammed.").tallies["Ran short (%)"] == 100


def test_implanted_seeds_contradict_the_decision_to_order_none():
    assert "66 were implanted" in ORDER.outcome.contradiction("no_order", SeedCount(**BALANCED))
    assert ORDER.outcome.contradiction("recommended", SeedCount(**BALANCED)) is None
