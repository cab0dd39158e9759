"""Foredose: radiotherapy decision support."""

__version__ = "0.2.1"
