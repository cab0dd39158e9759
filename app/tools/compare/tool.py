"""The comparison tool's declaration. Its methods need NumPy and SciPy, so they load on first use."""

from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.tool import Tool
from app.tools.compare.lkb_schemas import LkbResult, LkbStudy
from app.tools.compare.schemas import Study, StudyResult


def _run_study(study: Study, context: Context) -> Answer:
    from app.tools.compare.service import run

    return run(study, context)


def _run_lkb(study: LkbStudy, context: Context) -> Answer:
    from app.tools.compare.lkb_service import run

    return run(study, context)


def _about(study: Study | LkbStudy) -> tuple[str, set[str]]:
    rows = study.pairs if isinstance(study, Study) else study.patients
    return study.title, {row.patient for row in rows if row.patient}


STUDY = Analysis("compare.study", "Plan comparison", "/compare", Study, StudyResult, _run_study, study=_about)
LKB = Analysis("compare.lkb", "LKB fit", "/compare/lkb", LkbStudy, LkbResult, _run_lkb, study=_about)

TOOL = Tool(
    name="compare",
    title="Compare",
    question="Does a new planning method change anything?",
    summary=(
        "From paired values or pairs of plans for a few patients: differs, equivalent, or too few to tell."
    ),
    analyses=(STUDY, LKB),
    pair_links=(("Compare its plans", "/compare/plans"),),
)
