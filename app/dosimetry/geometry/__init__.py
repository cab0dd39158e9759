"""Structures as solids: outlines on planes, set operations, margins, distances and sections."""
