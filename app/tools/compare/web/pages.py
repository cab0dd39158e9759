"""The tool's pages: paired values, pairs of plans, and the NTCP or TCP fit."""

import hashlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response
from starlette.datastructures import FormData

from app.clinic.records import studies
from app.errors import InputError
from app.toolkit.contract.inputs import entry
from app.tools.compare.display.result import DETAIL
from app.tools.compare.lkb_schemas import LkbRequest, LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.reading.plan_rows import options_of
from app.tools.compare.reading.table_columns import proposed_columns
from app.tools.compare.reading.table_rows import open_table, table_rows
from app.tools.compare.schemas import Columns, PairedRows, PlanOptions, Settings
from app.tools.compare.service import COMPARISON
from app.tools.compare.web import queries
from app.ui.analysis.study_pages import StudyPage
from app.ui.forms.typed import KEY
from app.ui.routing import Router


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class ValuesFields(Settings, Columns):
    values: str = entry(
        "Paired values",
        "",
        hint="Or paste them from a spreadsheet, with headings: a column for each method, and the patient.",
        lines=8,
    )


class ValuesPage(StudyPage):
    """The comparison. A choice of columns or of a group lapses when the fingerprint posted with it does."""

    analysis, fields, template = COMPARISON, ValuesFields, "compare/values.html"
    detail_title = DETAIL
    headings: Mapping[str, str] = {}
    header = groups = ""  # the fingerprints

    def new_rows(self) -> PairedRows | None:
        if self.table.source is None:
            return None
        table = open_table(self.table.source, Columns())
        self.headings, self.header = {name: name for name in table.columns}, _fingerprint(table.columns)
        if self.posted.get("header") != self.header:
            for name, value in proposed_columns(table, self.earlier).items():
                self.form.set(name, value)
        return table_rows(self.table.source, table, self.form.parse())

    def settings(self, rows: Any) -> dict[str, Any]:
        self.groups = _fingerprint(rows.group_keys())
        if self.posted.get("groups", self.groups) != self.groups:
            self.form.set("detail_group", None)
        return super().settings(rows)


class PairingPage(StudyPage):
    """How each patient's plans pair up. Once the user confirms, their rows go on to the comparison.

    That page holds this one's fields in `pairing`, and this one holds its settings, so the user can go back.
    """

    analysis, fields, template = COMPARISON, PlanOptions, "compare/plans.html"
    takes_cases = True

    def __init__(self, request: Request, posted: FormData) -> None:
        carried = sorted(Settings.model_fields.keys() - {"detail_group"})
        self.held = {name: str(posted[name]) for name in carried if name in posted}
        if pairing := posted.get("pairing"):
            posted = FormData([*parse_qsl(str(pairing), keep_blank_values=True)])
        super().__init__(request, posted)

    def initial(self) -> Mapping[str, Any]:
        return options_of(self.earlier) if self.earlier else {}

    @property
    def words(self) -> str:
        return f"{self.form['a'].text}|{self.form['b'].text}"

    def respond(self) -> Response:
        clinic, form, posted, ids = self.clinic, self.form, self.posted, self.cases.ids
        seen = {each: (str(posted.get(f"a-{each}", "")), str(posted.get(f"b-{each}", ""))) for each in ids}
        before = str(posted.get("words", "|"))
        choices = seen if self.words == before else queries.reworded(clinic, seen, before, self.words)
        if self.action == "swap":
            choices = {case_id: (b, a) for case_id, (a, b) in choices.items()}
            form.texts["a"], form.texts["b"] = form.texts["b"], form.texts["a"]
        options = PlanOptions()
        with form.catching():
            options = form.parse()
            if self.action == "confirm" and not form.problems:
                if choices != seen or not set(ids) <= set(posted.getlist("shown")):
                    raise InputError("The pairing has changed since it was shown.", "Check it, and confirm.")
                return self._compare(queries.rows_from_cases(clinic, options, choices))
        return self.show(proposals=queries.propose(clinic, options, choices))

    def _compare(self, rows: PairedRows) -> Response:
        left_out = ("csrf", KEY, "action", "words")
        own = [(k, v) for k, v in self.posted.multi_items() if isinstance(v, str) and k not in left_out]
        onward = {
            "from": self.earlier_id,
            "reading": studies.keep_reading(self.clinic, rows),
            "pairing": urlencode([*own, ("words", self.words)]),
        }
        return ValuesPage(self.request, FormData({**onward, **self.held})).respond()


class FitFields(LkbRequest):
    values: str = entry(
        "Outcomes",
        "",
        hint="Each patient’s ID, then 1 if they had the complication or tumour control, else 0. "
        "In a column headed Recurrence, 1 means recurrence.",
        lines=8,
    )


class FitPage(StudyPage):
    analysis, fields, template = LKB, FitFields, "compare/lkb.html"
    takes_cases = True

    def initial(self) -> Mapping[str, Any]:
        return super().initial() or {"structure": "Rectum"}

    def new_rows(self) -> LkbStudy:
        options = self.form.parse()
        if not (self.cases.chosen or self.earlier):
            raise InputError("There are no patients yet.", "Upload their plans.", field="files")
        if self.table.source:
            return queries.lkb_from_cases(self.clinic, options, self.table.source, self.cases.ids)
        if self.cases.chosen:
            raise InputError("The outcomes are missing.", "Paste or upload them.", field="values")
        # Adding no patients still checks that the structure and the endpoint are the saved fit's.
        return LkbStudy(structure=options.structure, endpoint=options.endpoint, patients=())


router = Router()
ValuesPage.add_to(router, COMPARISON.page)
PairingPage.add_to(router, "/compare/plans")
FitPage.add_to(router, LKB.page)
