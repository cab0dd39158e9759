"""Each tool's simulator: a module with `write_samples` and `DEMO`."""

from importlib import import_module
from types import ModuleType

SIMULATORS = {
    "spacer": "prostate",
    "seeds": "implants",
    "liver": "liver",
    "rectum": "rectum",
    "compare": "paired",
}


def simulator(tool: str) -> ModuleType:
    return import_module(f"app.simulate.{SIMULATORS[tool]}")
