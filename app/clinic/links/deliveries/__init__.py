"""Sending a record's report or files to a hospital system."""
