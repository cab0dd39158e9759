"""The hospital's record system, by FHIR R4."""
