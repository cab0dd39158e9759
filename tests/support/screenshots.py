"""Retakes the manual's pictures from a fresh demo."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.support.browser import chromium
from tests.support.demo import running_demo, working_day
from tests.support.environment import ROOT

PICTURES = ("home", "spacer", "confirm", "seeds", "liver", "rectum", "case", "compare", "review")


def take(name, page):
    if name in PICTURES:
        page.wait_for_load_state("networkidle")
        page.evaluate("scrollTo(0, 0)")
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(
            ROOT / f"docs/images/{name}.png", optimize=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_demo(Path(folder)) as server, chromium() as browser:
        working_day(browser, server.url, Path(folder), take)
