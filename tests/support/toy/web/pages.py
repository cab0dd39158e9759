from fastapi import APIRouter

from app.ui.analysis.pages import AnalysisPage

from ..tool import ANALYSIS

router = APIRouter()
AnalysisPage(ANALYSIS, "toy/dose.html").add_to(router)
