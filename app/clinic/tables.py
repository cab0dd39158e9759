"""Every table, for what works on the whole database: migrations and backups."""

from app.clinic import (  # noqa: F401
    account_tables,
    cohort_tables,
    commissioning_runs,
    job_tables,
    model_tables,
    patient_tables,
)
from app.clinic.schema import Base

METADATA = Base.metadata
