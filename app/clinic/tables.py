"""Every table, for what works on the whole database: migrations and backups."""

from app.clinic import account_tables, cohort_tables, job_tables, model_tables, patient_tables  # noqa: F401
from app.clinic.schema import Base

METADATA = Base.metadata
