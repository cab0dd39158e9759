"""The Plan tool's API."""

from app.tools.plan.tool import CHECK, PREDICTION
from app.ui.analysis.api import add_analysis_api
from app.ui.routing import Router

router = Router(tags=["Plan"])
add_analysis_api(router, CHECK, "/plan/checks")
add_analysis_api(router, PREDICTION, "/plan/predictions")
