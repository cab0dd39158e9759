"""A tool as small as one can be: a straight line through the origin.

Its imports are relative, so that the folder also works when it is copied into app/tools.
"""

from .tool import ANALYSIS, KIND, TOOL, TRAINER, Options, Volume, line_model, load_tools, published

__all__ = [
    "ANALYSIS",
    "KIND",
    "TOOL",
    "TRAINER",
    "Options",
    "Volume",
    "line_model",
    "load_tools",
    "published",
]
