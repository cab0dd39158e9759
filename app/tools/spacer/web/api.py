"""The spacer's API."""

from typing import Annotated, Any

from fastapi import Query

from app.tools.spacer.tool import ASSESSMENT
from app.tools.spacer.web import queries
from app.ui.access import ModelBuilder, TheClinic
from app.ui.analysis.api import add_analysis_api
from app.ui.rendering.drawing_svg import drawing_svg
from app.ui.routing import Router

router = Router(tags=["Spacer"])
add_analysis_api(router, ASSESSMENT, "/spacer/assessments")


@router.get("/spacer/nomograms")
def blank_nomograms(choice: Annotated[queries.NomogramChoice, Query()], clinic: TheClinic) -> dict[str, Any]:
    """The active model's two nomograms as SVG, each with its equation."""
    blanks = queries.Blanks(clinic, choice)
    return {
        "model_id": blanks.model.version.id,
        "origin": blanks.model.version.origin,
        "variant": blanks.variant,
        **{
            quantity: {"equation": equation, "svg": drawing_svg(drawing)}
            for quantity, (equation, drawing) in blanks.nomograms.items()
        },
    }


@router.get("/spacer/cohorts/{cohort_id}/cutoffs")
def try_cutoffs_on_a_cohort(
    cohort_id: str, trial: Annotated[queries.Trial, Query()], clinic: TheClinic, _: ModelBuilder
) -> dict[str, Any]:
    """Who would be implanted at ω1 and ω2, what sparing is gained, and who is misjudged."""
    found = queries.explore(clinic, *queries.spacer_cohort(clinic, cohort_id), trial)
    return {
        "model_id": found.model.version.id,
        "variant": found.variant,
        **found.pool.figures(),
        "misjudged": {
            "wrongly_kept": found.pool.labels[found.pool.wrongly_kept].tolist(),
            "wrongly_dropped": found.pool.labels[found.pool.wrongly_dropped].tolist(),
        },
        "warnings": [notice.model_dump() for notice in found.notices],
    }
