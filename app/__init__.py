"""Foredose: radiotherapy decision support."""

__version__ = "0.1.0"
