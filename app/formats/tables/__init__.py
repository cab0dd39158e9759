"""Spreadsheets and CSV, read and written."""
