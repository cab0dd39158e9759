"""Downloading the demo's sample files."""

from fastapi import Response

from app.errors import NotFoundError
from app.ui.access import TheClinic
from app.ui.cases.samples import sample_folder, samples_of
from app.ui.rendering.pages import download
from app.ui.routing import Router

pages = Router()


@pages.get("/samples/{tool}/{name}")
def sample(tool: str, name: str, clinic: TheClinic) -> Response:
    if name not in samples_of(clinic, tool):
        raise NotFoundError("There is no such sample file.", "Each tool's page lists its own, in the demo.")
    return download((sample_folder(clinic, tool) / name).read_bytes(), name)
