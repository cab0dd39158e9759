"""The spacer's pages: the assessment, the blank nomograms and the cut-off explorer."""

from collections.abc import Iterator
from typing import Any

from fastapi import Request, Response

from app.clinic.models import approval
from app.clinic.records.answering import Setting
from app.errors import NotFoundError
from app.toolkit.contract.inputs import validate
from app.toolkit.display.drawings import Drawing
from app.tools.spacer.display import cutoffs
from app.tools.spacer.display.card import input_table
from app.tools.spacer.display.flowchart import flowchart_drawing
from app.tools.spacer.display.nomogram import nomogram_drawing
from app.tools.spacer.method.equations import SpacerParameters
from app.tools.spacer.paper import QUANTITIES, Quantity
from app.tools.spacer.schemas import VARIANT_TITLES, Limits
from app.tools.spacer.tool import ASSESSMENT
from app.tools.spacer.web import queries
from app.ui.access import ModelBuilder, TheClinic
from app.ui.analysis.pages import AnalysisPage
from app.ui.forms.form import Form
from app.ui.rendering.pages import is_live, render
from app.ui.routing import Router

router = Router()
_SHEETS: dict[str, Quantity] = {"pre-rv55": "pre_rv55_pct", "delta-rv55": "delta_rv55_pct"}


def _initial(setting: Setting) -> dict[str, Any]:
    assert setting.model is not None
    return {"variant": setting.model.file.parameters.variant()[0]}


def _blanks(parameters: SpacerParameters, number: int, limits: Limits) -> Iterator[Drawing]:
    """What the page shows until it has a result. They are drawn only if the template asks for them."""
    yield flowchart_drawing(parameters.metric, limits)
    for quantity in QUANTITIES:
        yield nomogram_drawing(parameters, number, quantity, limits.of(quantity))


def _extras(setting: Setting) -> dict[str, Any]:
    """The template's values. The form asks for what the active models read, and nothing else."""
    assert setting.model is not None
    parameters = setting.model.file.parameters
    number, default = parameters.variant()
    always, limits = default.reads, parameters.limits(setting.context.policy)
    # The regimen that is typed can lead to any active model.
    models = [parameters, *(model.file.parameters for model in setting.active.values())]
    ever = set().union(*(variant.reads for each in models for variant in each.variants.values()))
    wall = ("wall_cc", "distance_cm")
    return {
        "parameters": parameters,
        "default_regimen": setting.context.policy.regimen,
        "has_variants": len({number for each in models for number in each.variants}) > 1,
        "preview": _blanks(parameters, number, limits),
        "asked_always": [name for name in wall if name in always],
        "asked_for_model_1": [name for name in wall if name in ever - always],
    }


AnalysisPage(ASSESSMENT, "spacer/assess.html", _initial, _extras).add_to(router)


@router.get("/spacer/nomograms")
def nomograms(request: Request, clinic: TheClinic) -> Response:
    return _sheet(request, clinic, None)


@router.get("/spacer/nomograms/{sheet}")
def one_nomogram(sheet: str, request: Request, clinic: TheClinic) -> Response:
    if sheet not in _SHEETS:
        raise NotFoundError("There is no such nomogram.", f"Open one of: {', '.join(_SHEETS)}.")
    return _sheet(request, clinic, sheet)


def _sheet(request: Request, clinic: TheClinic, sheet: str | None) -> Response:
    choice = validate(
        queries.NomogramChoice, {name: request.query_params.get(name) for name in ("variant", "slot")}
    )
    blanks = queries.Blanks(clinic, choice)
    shown = [_SHEETS[sheet]] if sheet else list(QUANTITIES)
    parameters = blanks.model.file.parameters
    return render(
        request,
        "spacer/nomograms.html",
        blanks=blanks,
        shown=[blanks.nomograms[quantity] for quantity in shown],
        sheet=sheet,
        sheets={name: parameters.names[quantity] for name, quantity in _SHEETS.items()},
        variants={number: VARIANT_TITLES[number] for number in parameters.variants},
        inputs=input_table(parameters, parameters.variants[blanks.variant].reads),
        flowchart=flowchart_drawing(parameters.metric, blanks.limits),
    )


@router.get("/spacer/cohorts/{cohort_id}/cutoffs")
def cutoff_explorer(cohort_id: str, request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    cohort, rows = queries.spacer_cohort(clinic, cohort_id)
    active, limits = queries.in_force(clinic, rows)
    form = Form(queries.Trial, {**vars(limits), "model_id": active.version.id, **request.query_params})
    values: dict[str, Any] = {"cohort": cohort, "form": form, "limits": limits, "found": None}
    with form.catching():
        found = queries.explore(clinic, cohort, rows, form.parse())
        values |= {"found": found, "shown": cutoffs.explore(found.pool)}
    if is_live(request):
        return render(request, "spacer/cutoff_result.html", live=True, **values)
    with clinic.reading() as session:
        models = {
            version.id: f"Version {version.number} ({status}), {version.slot}: {version.name}"
            for version, status in approval.statuses(session, ASSESSMENT.tool)
        }
    values |= {"models": models, "sweep_to_pct": cutoffs.SWEEP_TO_PCT}
    return render(request, "spacer/cutoffs.html", form.status, live=False, **values)
