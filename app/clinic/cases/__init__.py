"""Patients' files, uploaded or received, kept as cases."""
