"""The charts that pages have named, each kept by its content until the browser asks for its picture.

The descriptions wait in the data folder, where every web process finds them, and are swept after a day.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from app.clinic.clinic import CHART_FOLDER, Clinic
from app.clinic.storage.files import writing
from app.errors import NotFoundError
from app.toolkit.display.charts import Chart

_KEEP_SECONDS = 24 * 3600
_SWEEP_EVERY_SECONDS = 3600


def size_px(chart: Chart) -> tuple[int, int]:
    if chart.size_px:
        return chart.size_px
    height = 300 if chart.half_width else 360
    return 380 if chart.half_width else 720, max(height, 110 + 20 * len(chart.y.categories))


def publish(clinic: Clinic, chart: Chart) -> str:
    """The chart's URL, to which ".svg" or ".csv" is added."""
    described = chart.model_dump_json().encode()
    key = hashlib.sha256(described).hexdigest()[:32]
    path = clinic.settings.data_dir / CHART_FOLDER / f"{key}.json"
    try:
        os.utime(path)
    except FileNotFoundError:
        try:
            with writing(clinic.folder(CHART_FOLDER) / path.name, durable=False) as file:
                file.write(described)
            _sweep(path.parent)
        except OSError:
            pass  # with a full disk, a record still reads without its charts
    return f"/charts/{key}"


def published(clinic: Clinic, key: str) -> Chart:
    try:
        return Chart.model_validate_json((clinic.folder(CHART_FOLDER) / f"{key}.json").read_bytes())
    except FileNotFoundError:
        raise NotFoundError("This chart is no longer kept.", "Reload the page that showed it.") from None


def _sweep(folder: Path) -> None:
    marker = folder / ".swept"
    if marker.exists() and time.time() - marker.stat().st_mtime < _SWEEP_EVERY_SECONDS:
        return
    marker.touch()
    for path in folder.glob("*.json"):
        if time.time() - path.stat().st_mtime > _KEEP_SECONDS:
            path.unlink(missing_ok=True)


def data_table(chart: Chart) -> tuple[list[str], Iterator[list[Any]]]:
    """The chart's numbers, one row a point."""

    def named(value: float | None, categories: tuple[str, ...]) -> Any:
        is_place = value is not None and value == int(value) and 0 <= value < len(categories)
        return categories[int(value or 0)] if is_place else value

    rows = (
        [series.label, named(x, chart.x.categories), named(y, chart.y.categories)]
        + ([series.low[i], series.high[i]] if series.low else [None, None])
        for series in chart.series
        for i, (x, y) in enumerate(zip(series.x, series.y, strict=True))
    )
    return ["Series", chart.x.label, chart.y.label, "Low", "High"], rows
