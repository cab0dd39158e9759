"""Structures, dose grids and DVHs as arrays, in DICOM patient coordinates (mm)."""
