"""The elements of FHIR R4's resources that Foredose reads. All others are kept as they came."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9.\-]{0,127}"  # R4 allows 64 characters, and some servers use more
_Id = Annotated[str, Field(pattern=f"^{ID_PATTERN}$")]


class Element(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", hide_input_in_errors=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # a repr reaches logs, where no patient belongs


class Identifier(Element):
    system: str = ""
    value: str = ""


class Meta(Element):
    version_id: _Id | None = None


class Resource(Element):
    """A stored resource that has identifiers. A subclass is named for its type."""

    id: _Id
    meta: Meta = Meta()
    identifier: list[Identifier] = []

    @property
    def reference(self) -> str:
        return f"{type(self).__name__}/{self.id}"

    def identifiers_in(self, system: str) -> list[str]:
        return [each.value for each in self.identifier if each.system == system]


class Period(Element):
    end: str = ""


class HumanName(Element):
    use: str = ""
    text: str = ""
    family: str = ""
    given: list[str | None] = []  # null stands where a value has only extensions
    period: Period = Period()

    @property
    def display(self) -> str:
        """The name as Foredose shows a DICOM file's: "Family, Given"."""
        given = " ".join(filter(None, self.given))
        parts = ", ".join(filter(None, (self.family, given)))
        return " ".join((parts if self.family and given else self.text or parts).split())


class PatientLink(Element):
    type: str


class Patient(Resource):
    active: bool = True
    name: list[HumanName] = []
    birth_date: Annotated[str, Field(pattern=r"^[0-9]{4}(-[0-9]{2}){0,2}$")] = ""  # it may be only a year
    link: list[PatientLink] = []


class DocumentReference(Resource):
    status: str


class Issue(Element):
    severity: str = ""
    code: str = ""


class Found(Element):
    """Any resource in a Bundle, or an OperationOutcome."""

    resource_type: str = ""
    issue: list[Issue] = []


class Entry(Element):
    resource: Found = Found()


class PageLink(Element):
    relation: str
    url: str


class Bundle(Element):
    total: int | None = None
    link: list[PageLink] = []
    entry: list[Entry] = []


class Interaction(Element):
    code: str


class ResourceCapability(Element):
    type: str
    interaction: list[Interaction] = []


class Rest(Element):
    resource: list[ResourceCapability] = []


class CapabilityStatement(Element):
    fhir_version: Annotated[str, Field(max_length=20)]
    rest: list[Rest] = []
