"""DICOM RT objects, read from their bytes and written with pydicom."""
