"""How each model's predictions have held up."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.clinic import Clinic
from app.clinic.models import approval, drift, monitoring, registry
from app.clinic.models.monitoring import Figures
from app.clinic.models.orm import ModelVersion
from app.errors import NotFoundError
from app.ui.access import TheClinic
from app.ui.rendering.pages import render
from app.ui.rendering.paging import PageNumber, page_of
from app.ui.routing import Router
from app.web.models import monitoring_charts
from app.web.models.display import version_json

pages = Router()
api = Router(tags=["Models"])

_POINTS_A_PAGE = 100


def waiting(clinic: Clinic, actor: Actor) -> list[tuple[str, str]]:
    """For the admin's home page."""
    if not actor.may(Permission.ADMINISTER):
        return []
    with clinic.reading() as session:
        return [
            (
                f"{clinic.tools[version.tool].title}: the model is drifting. {signs[0]}",
                f"/models/{version.id}/monitoring",
            )
            for version, signs in monitoring.drifting(clinic, session)
        ]


def _active(clinic: Clinic, session: Session) -> list[tuple[ModelVersion, list[Figures]]]:
    active = []
    for version in registry.all_active(clinic, session):
        tracks = monitoring.tracks(clinic, session, version.id)
        active.append((version, [monitoring.figures(track.observations) for track in tracks]))
    return active


@pages.get("/monitoring")
def overview_page(request: Request, clinic: TheClinic) -> Response:
    with clinic.reading() as session:
        models = [(v, found, monitoring_charts.summary_table(found)) for v, found in _active(clinic, session)]
    return render(request, "models/monitoring_all.html", models=models)


@pages.get("/models/{model_id}/monitoring")
def monitoring_page(model_id: str, request: Request, clinic: TheClinic) -> Response:
    with clinic.reading() as session:
        version = registry.find(session, model_id)
        tracks = monitoring.tracks(clinic, session, model_id)
        years = monitoring.years(clinic, session, version.tool)
        status = approval.status(session, version)
    found = [monitoring.figures(track.observations) for track in tracks]
    values = {
        "version": version,
        "tool": clinic.tool(version.tool),
        "status": status,
        "found": found,
        "summary": monitoring_charts.summary_table(found),
        "sections": monitoring_charts.sections(tracks, found),
        "farthest": [monitoring_charts.farthest(track) for track in tracks],
        "years": monitoring_charts.years_table(years),
        "least": drift.LEAST_OUTCOMES,
    }
    return render(request, "models/monitoring.html", **values)


@pages.get("/models/{model_id}/monitoring/{quantity_number}")
def points_page(
    model_id: str, quantity_number: int, request: Request, clinic: TheClinic, page: PageNumber = 1
) -> Response:
    with clinic.reading() as session:
        version, tracks = registry.find(session, model_id), monitoring.tracks(clinic, session, model_id)
    if not 1 <= quantity_number <= len(tracks):
        raise NotFoundError("This model has no such outcomes.", "Choose from its monitoring page.")
    track = tracks[quantity_number - 1]
    points, first = monitoring_charts.points(track), track.observations[0]
    shown = page_of(lambda count, offset: points[offset : offset + count], page, _POINTS_A_PAGE)
    values = {"version": version, "quantity": first.quantity, "unit": first.unit, "page": shown}
    return render(request, "models/monitoring_points.html", **values)


@api.get("/monitoring")
def monitor_the_active_models(clinic: TheClinic) -> dict[str, Any]:
    """Bias is observed less predicted. `drift` holds a sentence for each sign of it."""
    with clinic.reading() as session:
        return {
            "models": [
                version_json(v, "active") | {"quantities": found} for v, found in _active(clinic, session)
            ]
        }


@api.get("/models/{model_id}/monitoring")
def monitor_a_model(model_id: str, clinic: TheClinic) -> dict[str, Any]:
    """Each quantity's figures, observations, records and control chart, and the tool's yearly tallies."""
    with clinic.reading() as session:
        years = monitoring.years(clinic, session, registry.find(session, model_id).tool)
        tracks = monitoring.tracks(clinic, session, model_id)
    quantities = [
        monitoring.figures(track.observations).model_dump()
        | vars(track)
        | {"control_chart": drift.control_chart(track.observations)}
        for track in tracks
    ]
    return {"quantities": quantities, "years": years}
