"""Fitting NTCP or TCP parameters to a clinic's outcomes, or saying why these outcomes can't give any."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from app.dosimetry.radiobiology import eqd2
from app.errors import ConflictError, InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.results import Interval
from app.toolkit.contract.study import respellings
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Presentation
from app.tools.compare.display.lkb import TERMS, exports, present
from app.tools.compare.lkb_schemas import Followed, LkbResult, LkbSettings, LkbStudy, Outcome
from app.tools.compare.method import lkb_fit
from app.tools.compare.method.lkb_fit import N_GRID, Fits
from app.tools.compare.paper import RESAMPLES, Values

EVENTS_PER_PARAMETER = 5
_USABLE_SHARE = 0.975  # with more failures than one tail holds, an end of the interval is unknown


def run(study: LkbStudy, context: Context) -> Answer:
    events = np.array([each.event for each in study.patients], dtype=bool)
    _require_events(study, events)
    is_held, alpha_beta_gy = study.held_n is not None, study.used_alpha_beta_gy
    ns = np.array([study.held_n]) if is_held else -N_GRID if study.is_control else N_GRID
    histograms = [
        (eqd2(np.array(each.dose_gy), each.fractions, alpha_beta_gy), np.array(each.volume_fraction))
        for each in study.patients
    ]
    table = lkb_fit.geud_table(histograms, ns)
    fit = lkb_fit.best_fit(table, events)
    rung = int(fit.rung[0])
    geud_gy = table[rung]
    resampled = lkb_fit.bootstrap_fits(table, events, study.seed, rung if is_held else None)
    _require_response(study, fit, resampled, geud_gy, events)

    n = _interval(ns[rung], ns[resampled.rung[resampled.rising]])
    m = _interval(fit.m[0], resampled.m)
    result = LkbResult(
        endpoint=study.endpoint,
        alpha_beta_gy=alpha_beta_gy,
        patients=len(events),
        events=int(events.sum()),
        n=n,
        m=m,
        gamma50=_reciprocal(m, 1 / np.sqrt(2 * np.pi)),
        td50_gy=_interval(fit.td50_gy[0], resampled.td50_gy),
        eud_a=_reciprocal(n),
        log_likelihood=float(fit.log_likelihood[0]),
        usable_resamples=int(resampled.rising.sum()),
        seed=study.seed,
    )
    result = result.model_copy(update={"warnings": tuple(_notices(study, result, geud_gy))})

    def presentation() -> Presentation:
        # The chart's doses are gEUDs at the fitted n, so its band must be of curves at that n.
        held = resampled if is_held else lkb_fit.bootstrap_fits(table, events, study.seed, rung)
        return present(study, result, geud_gy, fit, held)

    return Answer(result, presentation, partial(exports, study, result, geud_gy, fit))


def extend(earlier: LkbStudy, added: LkbStudy) -> LkbStudy:
    """The patients of both fits. An outcome that `added` has for a saved patient replaces the old one."""
    if added.structure.casefold() != earlier.structure.casefold():
        raise InputError(
            "The study is of another structure.", f"Give {earlier.structure}.", field="structure"
        )
    if "endpoint" in added.model_fields_set and added.endpoint != earlier.endpoint:
        raise InputError(
            "The saved fit is of another endpoint.", "Keep it, or start a new fit.", field="endpoint"
        )
    given: tuple[Outcome, ...] = (*added.other_outcomes, *added.patients)
    named = [each.patient for each in given] + [each.patient for each in added.left_out]
    ids = respellings(named, (each.patient for each in earlier.patients))
    again = {ids[each.patient]: each for each in given if each.patient in ids}
    patients, changed = [], 0
    for saved in earlier.patients:
        new = again.get(saved.patient, saved)
        if isinstance(new, Followed) and new.histogram != saved.histogram:
            cause = "A patient is already in the fit, with another DVH."
            raise ConflictError(cause, "Give only the new patients' files, or start a new fit.")
        outcome = {"event": new.event, "fractions": new.fractions or saved.fractions}
        patients.append(saved.model_copy(update=outcome))
        changed += patients[-1] != saved
    patients += (each for each in added.patients if each.patient not in ids)
    values = earlier.joined(added, LkbSettings)
    values["left_out"] = [each for each in values["left_out"] if each.patient not in ids]
    if changed:
        message = f"The new table changed the outcome or fractions of {counted(changed, 'saved patient')}."
        values["notices"] += (Notice(code="outcomes_changed", message=message, severity="note"),)
    return validate(LkbStudy, values | {"patients": patients, "other_outcomes": ()})


def _interval(value: float, resampled: Values) -> Interval:
    low, high = lkb_fit.cautious_interval(value, resampled)
    return Interval(value=value, low=low, high=high)


def _reciprocal(interval: Interval, scale: float = 1) -> Interval:
    """`scale` over an interval that doesn't span zero."""
    return Interval(value=scale / interval.value, low=scale / interval.high, high=scale / interval.low)


def _parameters(study: LkbStudy) -> int:
    return 3 if study.held_n is None else 2


def _require_events(study: LkbStudy, events: NDArray[np.bool_]) -> None:
    needed, had = EVENTS_PER_PARAMETER * _parameters(study), int(events.sum())
    if min(had, len(events) - had) >= needed:
        return
    if study.left_out and not study.patients:
        raise InputError("No patient could be used.", f"{study.left_out[0].where}: {study.left_out[0].why}")
    terms = TERMS[study.endpoint]
    cause = (
        f"There are too few {terms.events if had < needed else terms.others}: {had} of "
        f"{counted(len(events), 'patient')} had {terms.event}, and a fit needs at least {needed} with it "
        f"and {needed} without."
    )
    if study.left_out:
        first = study.left_out[0]
        cause += f" Some couldn't be used. {first.where}: {first.why}"
    holding = f", or fix {terms.exponent} at a published value, which needs {2 * EVENTS_PER_PARAMETER}"
    raise InputError(cause, f"Add patients{holding if study.held_n is None else ''}.")


def _require_response(
    study: LkbStudy, fit: Fits, resampled: Fits, geud_gy: Values, events: NDArray[np.bool_]
) -> None:
    terms = TERMS[study.endpoint]
    if not fit.rising[0] or resampled.rising.mean() < _USABLE_SHARE:
        cause = f"These outcomes show no clear rise in {terms.model} with dose, so the model can't be fitted."
        remedy = f"Check the structure, and that 1 means {terms.event}; or add patients with other doses."
        raise InputError(cause, remedy)
    if geud_gy[events].min() >= geud_gy[~events].max():
        cause = (
            f"One dose separates the patients with {terms.event} from the rest, so no slope can be fitted."
        )
        raise InputError(cause, "Add patients near that dose.")


def _notices(study: LkbStudy, result: LkbResult, geud_gy: Values) -> Iterator[Notice]:
    wanted = 2 * EVENTS_PER_PARAMETER * _parameters(study)
    if min(result.events, result.patients - result.events) < wanted:
        message = (
            f"One of the two outcomes occurred in fewer than {wanted} patients, so the parameters are "
            "imprecise. Add patients before using them."
        )
        yield Notice(code="few_events", message=message)
    terms, ends = TERMS[study.endpoint], np.abs([result.n.low, result.n.high])
    if not geud_gy.min() <= result.td50_gy.value <= geud_gy.max():
        seen = f"{geud_gy.min():.1f} to {geud_gy.max():.1f} Gy"
        message = f"{terms.dose} is an extrapolation: the patients' gEUD is {seen}."
        yield Notice(code="td50_extrapolated", message=message)
    if study.held_n is None and (ends.min() <= N_GRID[1] or ends.max() >= N_GRID[-2]):
        message = (
            f"These DVHs don't determine {terms.exponent}: its interval reaches an end of the range "
            f"searched, {terms.searched}. Consider fixing it at a published value."
        )
        yield Notice(code="n_unbounded", message=message)
    if failed := RESAMPLES - result.usable_resamples:
        message = f"{counted(failed, 'resample')} showed no rise with dose. The intervals leave them out."
        yield Notice(code="resamples_left_out", message=message, severity="note")


LKB = Analysis("compare.lkb", "Dose-response fit", "/compare/lkb", LkbStudy, LkbResult, run, extend=extend)
