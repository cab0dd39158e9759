from app.ui.analysis.api import add_analysis_api
from app.ui.routing import Router

from ..tool import ANALYSIS

router = Router(tags=["Toy"])
add_analysis_api(router, ANALYSIS, "/toy/doses")
