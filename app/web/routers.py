"""The routes that belong to no tool."""

from app.web import api_reference, charts, home, jobs
from app.web.accounts import account, sign_in, users
from app.web.admin import audit_log, clinic_settings, erasure
from app.web.cases import case_viewer, cases, inbox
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

# Each has a router named `pages`, one named `api`, or both. /x/new has to come before /x/{id}.
_MODULES = (
    account,
    sign_in,
    users,
    audit_log,
    clinic_settings,
    erasure,
    case_viewer,
    cases,
    inbox,
    cohort_imports,
    cohort_retrieval,
    cohorts,
    cohort_rows,
    cohorts_api,
    commissioning,
    installation,
    metrics,
    jobs,
    links,
    deliveries,
    patient_lookup,
    retrieval,
    models,
    models_api,
    monitoring,
    protocol_editing,
    protocol_patients,
    protocols,
    patients,
    records,
    appending,
    worklist,
    pdfs,
    home,
    api_reference,
    charts,
    keeping,
    samples,
)
PAGE_ROUTERS = [module.pages for module in _MODULES if hasattr(module, "pages")]
API_ROUTERS = [module.api for module in _MODULES if hasattr(module, "api")]
