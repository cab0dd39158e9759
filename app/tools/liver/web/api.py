"""The liver tool's API."""

from app.tools.liver.tool import CHECK, PREDICTION
from app.ui.analysis.api import add_analysis_api
from app.ui.routing import Router

router = Router(tags=["Liver dose"])
add_analysis_api(router, PREDICTION, "/liver/predictions")
add_analysis_api(router, CHECK, "/liver/checks")
