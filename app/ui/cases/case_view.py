"""What the case page shows for the choices in its form. They are positions, so no name is in a URL."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import PositiveFloat
from starlette.datastructures import ImmutableMultiDict

from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import parse_metric
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import dvh_choices
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import choice_of
from app.toolkit.display.charts import Chart, Ink, Stroke, nth_look
from app.toolkit.display.drawings import Drawing
from app.toolkit.dvh import display
from app.toolkit.dvh.schemas import DEFAULT_METRICS, MOST_ISODOSES, MOST_METRICS, DvhRequest, DvhSummary, View
from app.toolkit.dvh.slices import Stack, by_interest, slice_picture, usual_isodoses_gy
from app.toolkit.dvh.summary import CaseDvhs, case_dvhs, tabulate, volumes_only
from app.ui.forms.form import Form

VIEWS: tuple[View, ...] = ("axial", "sagittal", "coronal")
CONTOURS = "contours only"
# A comma before a digit is a decimal mark, and a space may be inside a metric.
_BETWEEN_METRICS = re.compile(r";|,(?!\d)|\s(?=(?:dc?|c?v) ?[\d.]|d?m(?:ean|in|ax|edian)|vol)", re.IGNORECASE)
# Each move of the slider needs the same DVHs. They are forgotten when their case is.
_last_computed: WeakKeyDictionary[Case, tuple[DvhRequest, CaseDvhs]] = WeakKeyDictionary()


class MetricFields(Inputs):
    metrics: str = entry(
        "Metrics",
        ", ".join(DEFAULT_METRICS),
        hint="Any TG-263 metrics, such as D2cc[Gy], V20Gy[%], V95%[cc], CV15Gy[cc] or DC700cc[Gy].",
        max_length=4000,
    )
    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="For doses in %.", gt=0, le=500
    )


class IsodoseFields(Inputs):
    isodoses: tuple[PositiveFloat, ...] = entry("Isodose lines", (), unit="Gy", max_length=MOST_ISODOSES)


@dataclass(frozen=True)
class Tab:
    label: str
    query: str
    is_current: bool


class CaseView:
    """A case's table, slice and DVHs. An unusable dose leaves the contours; with neither, it raises."""

    def __init__(self, case: Case, query: ImmutableMultiDict[str, str]) -> None:
        self.case, self.query = case, query
        self.problem, self.plan = "", 0
        self.plans: dict[str, str] = {}
        self.scans = case.structure_sets
        self.scan = self._index("scan", len(self.scans))
        uid = choice_of(case, self.scans[self.scan]) if len(self.scans) > 1 else None
        try:
            self.plans = self._plan_choices()
            self.plan = self._index("plan", len(self.plans))
            self.found = self._dvhs(
                DvhRequest(structure_set=uid, plan=list(self.plans)[self.plan] if self.plans else None)
            )
        except InputError as error:
            if not self.scans:
                raise
            self.problem = str(error)
            self.found = volumes_only(case, uid)
        order, count = by_interest(self.found)
        self.looks: dict[int, tuple[Ink, Stroke]] = {
            index: nth_look(rank) for rank, index in enumerate(order)
        }
        ticked = query.getlist("show")
        self.shown = [index for index in order if str(index) in ticked] if ticked else order[:count]
        centre = self._index("centre", len(self.found.curves), -1)
        self.centre = centre if centre in self.looks else None
        if self.centre is not None and self.centre not in self.shown:
            self.shown.append(self.centre)
        self.view = next((view for view in VIEWS if view == query.get("view")), VIEWS[0])
        self.metric_form, self.isodose_form = Form(MetricFields, query), Form(IsodoseFields, query)

    def _index(self, name: str, count: int, default: int = 0) -> int:
        text = self.query.get(name, "")
        return int(text) if re.fullmatch(r"[0-9]{1,6}", text) and int(text) < count else default

    def _plan_choices(self) -> dict[str, str]:
        doses = self.case.dose_choices(self.scans[self.scan]) if self.scans else {}
        if not self.case.dvh_exports:
            return doses
        if self.scans and self.case.doses:
            return dvh_choices(self.case, self.scans[self.scan])
        return {"": "DVH export"} | ({CONTOURS: "Contours"} if self.scans else {})

    def _dvhs(self, request: DvhRequest) -> CaseDvhs:
        if request.plan == CONTOURS:
            return volumes_only(self.case, request.structure_set)
        last = _last_computed.get(self.case)
        if last is None or last[0] != request:
            last = _last_computed[self.case] = request, case_dvhs(self.case, request)
        return last[1]

    @property
    def tabs(self) -> dict[str, list[Tab]]:
        scans = [
            Tab(f"{scan.label} {scan.date}".strip(), f"scan={index}", index == self.scan)
            for index, scan in enumerate(self.scans)
        ]
        plans = [
            Tab(label, f"scan={self.scan}&plan={index}", index == self.plan)
            for index, label in enumerate(self.plans.values())
        ]
        return {title: tabs for title, tabs in (("Structure sets", scans), ("Plans", plans)) if len(tabs) > 1}

    @cached_property
    def summary(self) -> DvhSummary:
        """The table, with the metrics that could be read. The form has the problems of the others."""
        form, metrics, prescription_gy = self.metric_form, [], None
        with form.catching():
            prescription_gy = form.parse().prescription_gy
        typed = [text.strip() for text in _BETWEEN_METRICS.split(form["metrics"].text[:4000]) if text.strip()]
        if len(typed) > MOST_METRICS:
            form.problems.append(
                InputError("There are too many metrics.", f"Give at most {MOST_METRICS}.", field="metrics")
            )
        for text in typed[:MOST_METRICS]:
            try:
                metrics.append(str(parse_metric(text)))
            except InputError as error:
                form.problems.append(InputError(error.cause, error.remedy, field="metrics"))
        return tabulate(self.found, DvhRequest(metric=tuple(metrics), prescription_gy=prescription_gy))

    @property
    def chart(self) -> Chart | None:
        curves = [(self.found.curves[index], *self.looks[index]) for index in self.shown]
        return display.dvh_chart(self.summary, curves, self.stack is not None)

    @cached_property
    def _structures(self) -> dict[int, Structure]:
        scan = self.found.structure_set
        solid = {index: scan.structure(self.found.curves[index].name) for index in self.looks} if scan else {}
        return {index: structure for index, structure in solid.items() if not structure.is_empty}

    @cached_property
    def stack(self) -> Stack | None:
        return Stack.through(list(self._structures.values()), self.view) if self._structures else None

    @cached_property
    def slice_index(self) -> int:
        assert self.stack
        index = self._index(self.view, len(self.stack.positions_mm), -1)
        if index >= 0 and self.centre is None:
            return index
        first = next(i for i in (self.centre, *self.shown, *self._structures) if i in self._structures)
        return self.stack.index_through(self._structures[first])

    @cached_property
    def usual_isodoses_gy(self) -> list[float]:
        return usual_isodoses_gy(self.found, self.summary.prescription_gy)

    @cached_property
    def picture(self) -> Drawing:
        assert self.stack
        levels_gy = self.usual_isodoses_gy
        with self.isodose_form.catching():
            levels_gy = list(self.isodose_form.parse().isodoses) or levels_gy
        shown = [(self._structures[i], *self.looks[i]) for i in self.shown if i in self._structures]
        frame = [structure for structure, _, _ in shown] or list(self._structures.values())
        return slice_picture(self.stack, self.slice_index, shown, frame, self.found.dose, levels_gy)

    def template_values(self) -> dict[str, Any]:
        return {"viewer": self, "display": display, "views": VIEWS, "viewer_problem": self.problem}
