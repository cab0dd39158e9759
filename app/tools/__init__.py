"""The tools. Each is a package with `tool.TOOL`, its routers in `web`, and `commands.app`."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from app.toolkit.contract.tool import Tool

TOOL_NAMES = ("plan", "spacer", "seeds", "liver", "rectum", "compare")


def tool_module(name: str, part: str) -> ModuleType:
    return import_module(f"{__name__}.{name}.{part}")


def load_tools() -> dict[str, "Tool"]:
    return {name: tool_module(name, "tool").TOOL for name in TOOL_NAMES}
