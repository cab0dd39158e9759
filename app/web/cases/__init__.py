"""Uploading, listing and viewing cases, and the inbox."""
