"""The hospital's electronic health record (EHR), by FHIR R4."""
