from fastapi import APIRouter

from app.ui.analysis.api import add_analysis_api

from ..tool import ANALYSIS

router = APIRouter(tags=["Toy"])
add_analysis_api(router, ANALYSIS, "/toy/doses")
