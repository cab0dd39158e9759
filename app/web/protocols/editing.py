"""An admin writes a protocol as a table, or pastes or imports one from a spreadsheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Any

from fastapi import Body, Request, Response, UploadFile
from starlette.datastructures import FormData

from app.clinic.clinic import Clinic
from app.clinic.protocols import protocols
from app.dosimetry.metrics import METRIC_EXAMPLES
from app.errors import InputError
from app.formats.sources import Source
from app.notices import Notice, collecting
from app.toolkit.contract.inputs import entry, validate
from app.toolkit.protocols.goal_text import parse_goals
from app.toolkit.protocols.protocol import Protocol, ProtocolText
from app.toolkit.protocols.rows import COLUMNS, MOST_ROWS, is_blank, lines_of, rows_of
from app.toolkit.protocols.table import read_protocol
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.protocols.protocols import BasedOn, version_json

pages = Router(prefix="/protocols")
api = Router(prefix="/protocols", tags=["Protocols"])

_BLANK_ROWS = 4


class Edit(BasedOn, ProtocolText):
    confirmed: bool | None = entry(
        "Every limit has been checked against the source",
        None,
        hint="Unless given, it is true for the clinic's own protocols, and false for a changed starter.",
    )
    accept_questions: bool = entry(
        "Save it as it is", False, hint="Despite an unknown structure, a reversed sign or no goals."
    )


@dataclass
class Editor:
    """The editor's form, and the rows of its table as they were typed."""

    form: Form[Edit]
    rows: list[dict[str, str]]
    key: str | None = None
    pasted: str = ""
    questions: Sequence[str] = ()
    imported: bool = False
    notices: Sequence[Notice] = ()  # what the import passed over

    def show(self, request: Request) -> Response:
        blank = [dict.fromkeys(COLUMNS, "")] * min(_BLANK_ROWS, MOST_ROWS - len(self.rows))
        values = vars(self) | {
            "rows": [*self.rows, *blank],
            "columns": COLUMNS,
            "metric_examples": METRIC_EXAMPLES,
        }
        status = 422 if self.questions else self.form.status
        return render(request, "protocols/editor.html", status, **values)

    def take(self, source: Source | str, append: bool) -> None:
        """Fill the table from a spreadsheet, and the empty fields from whatever else it states."""
        with collecting() as self.notices:
            fields = read_protocol(source)
        rows = rows_of(parse_goals(fields["goals"]))
        self.rows, self.pasted, self.imported = [*self.rows, *rows] if append else rows, "", True
        for name in fields.keys() & self.form.specs.keys() - {"goals", "confirmed"}:
            if not self.form[name].text.strip():
                self.form.set(name, fields[name])
        if not fields.get("confirmed", True):
            self.form.set("confirmed", False)


def _starting_from(protocol: Protocol, key: str | None, **values: Any) -> Editor:
    given = protocol.text.model_dump(exclude={"goals"}) | {"confirmed": protocol.confirmed} | values
    return Editor(Form(Edit, given), rows_of(protocol.parsed_goals), key)


@pages.get("/new")
def new_page(request: Request, clinic: TheClinic, _: Admin, copy: str = "") -> Response:
    if not copy:
        return Editor(Form(Edit, {"confirmed": True}), []).show(request)
    original = protocols.read_history(clinic, copy)[0].protocol
    return _starting_from(original, None, name=f"{original.name} (copy)").show(request)


@pages.get("/{key}/edit")
def edit_page(key: str, request: Request, clinic: TheClinic, _: Admin) -> Response:
    protocol = protocols.read_history(clinic, key)[0].protocol
    # A starter's confirmation is of its limits as they were, so a change calls for a new one.
    is_ticked = protocol.confirmed and not protocol.starter
    return _starting_from(protocol, key, based_on=protocol.version, confirmed=is_ticked).show(request)


def _typed_rows(posted: FormData) -> list[dict[str, str]]:
    """The table's rows, down to the last that isn't empty."""
    cells = zip_longest(*(map(str, posted.getlist(f"row-{name}")) for name in COLUMNS), fillvalue="")
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in cells]
    while rows and is_blank(rows[-1]):
        rows.pop()
    return rows


@pages.post("/new")
@pages.post("/{key}/edit")
def editor_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    key = request.path_params.get("key")
    editor = Editor(Form(Edit, posted), _typed_rows(posted), key, str(posted.get("pasted", "")))
    files = [part for part in posted.getlist("files") if getattr(part, "filename", "")]
    with editor.form.catching():
        # Whichever button was pressed, an import is shown before it is saved, and never dropped.
        if files:
            with uploaded(files) as sources:
                editor.take(sources[0], "append" in posted)
        elif editor.pasted.strip():
            editor.take(editor.pasted, "append" in posted)
        elif posted.get("action") == "import":
            raise InputError("There is nothing to import.", "Paste cells, or choose a file.", field="files")
        elif posted.get("action") != "more":
            edit = editor.form.parse().model_copy(update={"goals": lines_of(enumerate(editor.rows, 1))})
            editor.questions = protocols.questions_about(clinic, edit.text)
            if set(editor.questions) <= set(posted.getlist("accepted")):
                editor.questions = []
                saved = protocols.save(clinic, actor, edit.text, key, edit.based_on, edit.confirmed).protocol
                return redirect(f"/protocols/{saved.key}", f"Version {saved.version} applies from now on.")
    return editor.show(request)


def _save(clinic: Clinic, actor: Admin, edit: Edit, key: str | None) -> dict[str, Any]:
    if not edit.accept_questions and (questions := protocols.questions_about(clinic, edit.text)):
        remedy = "Correct the protocol, or send it again with accept_questions."
        raise InputError(" ".join(questions), remedy, field="goals")
    return version_json(protocols.save(clinic, actor, edit.text, key, edit.based_on, edit.confirmed))


@api.post("", status_code=201)
def add_a_protocol(edit: Edit, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return _save(clinic, actor, edit, None)


@api.put("/{key}")
def save_a_new_version(key: str, edit: Edit, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return _save(clinic, actor, edit, key)


def _reading(clinic: Clinic, source: Source | str) -> dict[str, Any]:
    with collecting() as notices:
        fields = {name: value for name, value in read_protocol(source).items() if name != "version"}
    edit = validate(Edit, {"name": "Imported protocol", **fields})
    return {
        "protocol": edit.model_dump(mode="json", exclude_unset=True),
        "questions": protocols.questions_about(clinic, edit.text),
        "notes": [notice.message for notice in notices],
    }


@api.post("/readings/file")
def read_a_spreadsheet(file: UploadFile, clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """The protocol in a CSV or XLSX file, ready to be saved, and what would be questioned."""
    with uploaded([file], "file") as sources:
        return _reading(clinic, sources[0])


@api.post("/readings/text")
def read_pasted_cells(text: Annotated[str, Body(embed=True)], clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """The protocol in a spreadsheet's cells, ready to be saved, and what would be questioned."""
    return _reading(clinic, text)
