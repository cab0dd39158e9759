from app.ui.analysis.pages import AnalysisPage
from app.ui.routing import Router

from ..tool import ANALYSIS

router = Router()
AnalysisPage(ANALYSIS, "toy/dose.html").add_to(router)
