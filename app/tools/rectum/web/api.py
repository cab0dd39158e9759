"""The rectum tool's API. Cohorts, training and the export's download have routes that all tools share."""

from app.tools.rectum.tool import ESTIMATE
from app.ui.analysis.api import add_analysis_api
from app.ui.routing import Router

router = Router(tags=["Rectum"])
add_analysis_api(router, ESTIMATE, "/rectum/estimates")
