"""The DICOM network: querying, retrieving from and sending to a planning system or an archive."""
