"""The routes that belong to no tool."""

from app.web import api_reference, charts, home, jobs
from app.web.accounts import account, sign_in, users
from app.web.admin import audit_log, clinic_settings, erasure
from app.web.cases import case_viewer, cases, inbox, removal
from app.web.cohorts import api as cohorts_api
from app.web.cohorts import imports as cohort_imports
from app.web.cohorts import pages as cohorts
from app.web.cohorts import rows as cohort_rows
from app.web.commissioning import routes as commissioning
from app.web.demo import samples
from app.web.drafts import keeping
from app.web.links import cohort_retrieval, deliveries, patient_lookup, retrieval
from app.web.links import setup as links
from app.web.models import api as models_api
from app.web.models import monitoring
from app.web.models import pages as models
from app.web.operations import installation, metrics
from app.web.patients import patients
from app.web.protocols import editing as protocol_editing
from app.web.protocols import patients as protocol_patients
from app.web.protocols import protocols
from app.web.records import appending, pdfs, records, worklist

PAGE_ROUTERS = (
    account.pages,
    api_reference.pages,
    audit_log.pages,
    case_viewer.pages,
    cases.pages,
    charts.pages,
    clinic_settings.pages,
    cohort_imports.pages,
    cohort_retrieval.pages,
    cohorts.pages,
    cohort_rows.pages,
    commissioning.pages,
    deliveries.pages,
    erasure.pages,
    home.pages,
    inbox.pages,
    removal.pages,
    installation.pages,
    jobs.pages,
    keeping.pages,
    links.pages,
    metrics.pages,
    models.pages,
    monitoring.pages,
    patient_lookup.pages,
    patients.pages,
    protocol_editing.pages,  # before /protocols/{key}
    protocol_patients.pages,
    protocols.pages,
    records.pages,
    appending.pages,
    worklist.pages,
    pdfs.pages,
    retrieval.pages,
    samples.pages,
    sign_in.pages,
    users.pages,
)
API_ROUTERS = (
    account.api,
    audit_log.api,
    case_viewer.api,
    cases.api,
    clinic_settings.api,
    cohort_retrieval.api,
    cohorts_api.api,
    commissioning.api,
    deliveries.api,
    erasure.api,
    inbox.api,
    removal.api,
    installation.api,
    jobs.api,
    links.api,
    models_api.api,
    monitoring.api,
    patient_lookup.api,
    patients.api,
    protocol_editing.api,
    protocol_patients.api,
    protocols.api,
    records.api,
    appending.api,
    worklist.api,
    pdfs.api,
    retrieval.api,
    users.api,
)
