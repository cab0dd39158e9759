"""Finding a patient in the EHR, and checking a name and birth date against it."""

import unicodedata
from dataclasses import dataclass

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.fhir import resources
from app.clinic.links.fhir.server import FHIR, Server, connected
from app.clinic.links.link import LinkError
from app.clinic.patients.terms import words_of
from app.errors import ConflictError, ForedoseError, NotFoundError
from app.formats.patient import Patient, patient_key

_MAX_NAME = 200
_TITLES = ("mr", "mrs", "ms", "miss", "dr", "prof")
_LETTERS = {"'": "", "’": "", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
# The two ways in which a planning system spells the letters that it lacks: Muller and Mueller.
_SPELLINGS = (
    str.maketrans(_LETTERS | {"ø": "o"}),
    str.maketrans(_LETTERS | {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"}),
)


class MismatchError(ConflictError):
    """The EHR has another name or birth date. The message names nobody, so a page shows `known`."""

    known: Patient


@dataclass(frozen=True)
class Registered:
    """A patient as the EHR has them."""

    id: str
    resource: resources.Patient

    @property
    def patient(self) -> Patient:
        """The ID with the current name, and with the birth date if that is known to the day."""

        def rank(name: resources.HumanName) -> tuple[bool, ...]:
            is_former = name.use in ("old", "maiden") or bool(name.period.end)
            return not name.display, is_former, name.use != "official", name.use not in ("usual", "")

        name, born = min(self.resource.name, key=rank, default=None), self.resource.birth_date
        return Patient(self.id, name.display[:_MAX_NAME] if name else "", born if len(born) == 10 else "")

    def compared_with(self, other: Patient) -> dict[str, bool]:
        """Whether each identifier agrees, of those that both state. A former name agrees too."""
        names, born = [each for each in self.resource.name if each.display], self.resource.birth_date
        agrees = {}
        if other.name and names:
            agrees["name"] = any(is_same_name(other.name, each) for each in names)
        if other.birth_date and born:
            agrees["birth date"] = other.birth_date.startswith(born)
        return agrees

    def require_agreement(self, other: Patient, remedy: str) -> None:
        if differing := [part for part, agrees in self.compared_with(other).items() if not agrees]:
            cause = f"The EHR has another {' and '.join(differing)} under this patient ID."
            error = MismatchError(cause, remedy, field="patient_id")
            error.known = self.patient
            raise error

    def completing(self, other: Patient) -> Patient:
        """The other's identifiers, with any gap filled."""
        own = self.patient
        return Patient(other.id, other.name or own.name, other.birth_date or own.birth_date)


def is_same_name(given: str, registered: resources.HumanName) -> bool:
    """Whether two names agree, but for case, accents, order, titles, initials and a missing middle name."""
    for spelling in _SPELLINGS:
        words, others, family = (
            _words(text, spelling)
            for text in (given, registered.display, registered.family or registered.display)
        )
        if words and "".join(words) == "".join(others):  # Van der Berg and Vanderberg
            return True
        if set(words) & set(family) and (_within(words, others) or _within(others, words)):
            return True
    return False


def _words(name: str, spelling: dict[int, str]) -> list[str]:
    spelt = unicodedata.normalize("NFC", name).lower().translate(spelling)
    return [word for word in words_of(spelt) if word not in _TITLES]


def _within(words: list[str], others: list[str]) -> bool:
    """Whether each word is among the others, in full or as an initial."""
    spare = [each for each in others if each not in words]
    for word in (each for each in words if each not in others):
        partner = next((each for each in spare if word[0] == each or each[0] == word), None)
        if partner is None or not word[0].isascii():  # one Chinese character is a name, and no initial
            return False
        spare.remove(partner)
    return True


def find(server: Server, patient_id: str) -> Registered:
    """The one patient in use under an ID. The answer is checked, since a server may match loosely."""
    system, key = server.link.settings.identifier_system, patient_key(patient_id)
    answered = server.search(resources.Patient, system, patient_id) if key else []
    theirs = [each for each in answered if key in map(patient_key, each.identifiers_in(system))]
    in_use = [p for p in theirs if p.active and all(each.type != "replaced-by" for each in p.link)]
    if len(in_use) > 1:
        cause = f"The EHR has {len(in_use)} patients with this ID."
        raise ConflictError(cause, "Ask its administrator to merge or correct them.", field="patient_id")
    if theirs and not in_use:
        cause = "In the EHR, this ID’s patient is inactive or was merged into another."
        raise NotFoundError(cause, "Use the patient’s current ID.", field="patient_id")
    if not in_use:
        remedy = "Check the ID, with its leading zeros."
        raise NotFoundError("The EHR has no patient with this ID.", remedy, field="patient_id")
    return Registered(patient_id, in_use[0])


def look_up(clinic: Clinic, actor: Actor, patient_id: str) -> Registered:
    """Find a patient for a user. The audit log keeps who asked and how it ended, and no ID."""
    link, outcome = links.use(clinic, FHIR), "Found"
    try:
        with connected(link) as server:
            return find(server, patient_id)
    except ForedoseError as error:
        outcome = error.cause
        raise
    finally:
        with clinic.transaction() as session:
            audit.log(session, actor, "link.query", link.id, outcome=outcome)


@dataclass(frozen=True)
class Check:
    """Whom a new record is for, and what the EHR said of them. `outcome` is kept with it."""

    patient: Patient
    outcome: dict[str, object] | None = None


def check(clinic: Clinic, actor: Actor, patient: Patient, *, may_be_unchecked: bool) -> Check:
    """Check a patient before a save. The user may go on without an answer, but never past a mismatch."""
    if not (patient.id and links.only(clinic, FHIR)):
        return Check(patient)
    try:
        registered = look_up(clinic, actor, patient.id)
    except (LinkError, NotFoundError, ConflictError) as error:
        if may_be_unchecked:
            return Check(patient, {"found": False, "message": error.cause})
        remedy = f"{error.remedy} Or choose to save without this check."
        raise ConflictError(error.cause, remedy, field="save_unchecked") from None
    remedy = "Nothing was saved. Check whose files and ID these are, and have the wrong one corrected."
    registered.require_agreement(patient, remedy)
    completed = registered.completing(patient)
    said = [f"The {part} agrees." for part in registered.compared_with(patient)]
    said += ["The name is from the EHR."] * (completed.name != patient.name)
    said += ["The birth date is from the EHR."] * (completed.birth_date != patient.birth_date)
    return Check(completed, {"found": True, "message": " ".join(["Found in the EHR.", *said])})
