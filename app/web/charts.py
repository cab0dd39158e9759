"""The pictures and the data of the charts that pages name."""

from typing import Annotated

from fastapi import Path, Response

from app.ui.access import TheClinic
from app.ui.rendering.chart_cache import data_table, published
from app.ui.rendering.pages import download_csv
from app.ui.routing import Router

pages = Router()

Key = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
_PICTURE_HEADERS = {
    "Cache-Control": "private, max-age=3600",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
}


@pages.get("/charts/{key}.svg")
def picture(key: Key, clinic: TheClinic) -> Response:
    from app.ui.rendering.chart_drawing import chart_svg

    return Response(chart_svg(published(clinic, key)), headers=_PICTURE_HEADERS, media_type="image/svg+xml")


@pages.get("/charts/{key}.csv")
def data(key: Key, clinic: TheClinic) -> Response:
    return download_csv(*data_table(published(clinic, key)), f"chart-{key[:8]}.csv")
