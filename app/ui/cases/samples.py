"""The demo's sample files, which each tool's page offers."""

import json
from pathlib import Path

from app.clinic.clinic import Clinic

SAMPLE_INDEX = "index.json"


def sample_folder(clinic: Clinic, tool: str) -> Path:
    return clinic.settings.data_dir / "samples" / clinic.tool(tool).name


def samples_of(clinic: Clinic, tool: str) -> dict[str, str]:
    """What each file is, by its name."""
    index = sample_folder(clinic, tool) / SAMPLE_INDEX
    return json.loads(index.read_bytes()) if clinic.demo and index.exists() else {}
