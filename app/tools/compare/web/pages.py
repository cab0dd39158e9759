"""The comparison's pages: paired values, pairs of plans, and the LKB fit."""

from fastapi import APIRouter

from app.tools.compare.web import comparison_page, lkb_page, plans_page

router = APIRouter(prefix="/compare")

for _path, _page in ("", comparison_page), ("/plans", plans_page), ("/lkb", lkb_page):
    router.add_api_route(_path, _page.start, methods=["GET"])
    router.add_api_route(_path, _page.submit, methods=["POST"])
