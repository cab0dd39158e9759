"""Every table, for what works on the whole database: migrations and backups."""

import app.clinic.accounts.orm
import app.clinic.audit.orm
import app.clinic.cases.orm
import app.clinic.cohorts.orm
import app.clinic.commissioning_runs
import app.clinic.jobs.orm
import app.clinic.links.deliveries.orm
import app.clinic.links.orm
import app.clinic.models.orm
import app.clinic.patients.orm
import app.clinic.policies
import app.clinic.protocols.orm
import app.clinic.records.orm
import app.clinic.request_keys  # noqa: F401
from app.clinic.storage.schema import Base

METADATA = Base.metadata
# Those that a migration drops. A database of an earlier release still has them.
RETIRED_TABLES = ("job_workers", "record_terms")
