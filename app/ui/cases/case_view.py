"""What the case page shows for the choices in its form. They are positions, so no name is in a URL."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import PositiveFloat
from starlette.datastructures import ImmutableMultiDict

from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import METRIC_EXAMPLES, parse_metric, split_metrics
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import dvh_choices
from app.notices import Notice
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import choice_of
from app.toolkit.contract.regimen import EffectiveDoseInputs
from app.toolkit.display.charts import STROKES, Chart
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.looks import Look, Palette
from app.toolkit.dvh import display
from app.toolkit.dvh.schemas import DEFAULT_METRICS, MOST_ISODOSES, MOST_METRICS, DvhRequest, DvhSummary, View
from app.toolkit.dvh.slices import Stack, by_interest, slice_picture, usual_isodoses_gy
from app.toolkit.dvh.summary import CaseDvhs, case_dvhs, tabulate, volumes_only
from app.ui.forms.form import Form

VIEWS: tuple[View, ...] = ("axial", "sagittal", "coronal")
CONTOURS = "contours only"


class MetricFields(EffectiveDoseInputs):
    metrics: str = entry(
        "Metrics",
        ", ".join(DEFAULT_METRICS),
        hint=f"Such as {METRIC_EXAMPLES}.",
        max_length=4000,
    )
    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="For doses in % and indices.", gt=0, le=500
    )
    fractions: int | None = entry("Fractions", None, hint="For EQD2 and BED.", ge=1, le=200)


class IsodoseFields(Inputs):
    isodoses: tuple[PositiveFloat, ...] = entry("Isodose lines", (), unit="Gy", max_length=MOST_ISODOSES)


def _with_levels_apart(text: str) -> str:
    """Typed isodose levels, where "45,30" is two and "47,5" one. Beside semicolons, a comma is decimal."""
    return text if ";" in text else re.sub(r"(?<=\d),(?=[1-9]\d)", " ", text)


@dataclass(frozen=True)
class Tab:
    label: str
    query: str
    is_current: bool


class CaseView:
    """A case's table, slice and DVHs. An unusable dose leaves the contours; with neither, it raises."""

    def __init__(self, case: Case, query: ImmutableMultiDict[str, str]) -> None:
        self.case, self.query = case, query
        self.metric_form = Form(MetricFields, query)
        levels = query.get("isodoses", "")
        self.isodose_form = Form(IsodoseFields, {"isodoses": _with_levels_apart(levels)})
        self.typed = MetricFields()
        with self.metric_form.catching():
            self.typed = self.metric_form.parse()
        self.problem, self.plan = "", 0
        self.plans: dict[str, str] = {}
        self.scans = case.structure_sets
        newest = self.scans.index(case.newest_first[0]) if self.scans else 0
        self.scan = self._index("scan", len(self.scans), newest)
        uid = choice_of(case, self.scans[self.scan]) if len(self.scans) > 1 else None
        try:
            self.plans = self._plan_choices()
            self.plan = self._index("plan", len(self.plans))
            self.found = self._dvhs(uid, list(self.plans)[self.plan] if self.plans else None)
        except InputError as error:
            if not self.scans:
                raise
            self.problem = str(error)
            self.found = volumes_only(case, uid)
        order, count = by_interest(self.found)
        palette = Palette(case)
        self.looks: dict[int, Look] = {index: palette.look(self.found.curves[index].name) for index in order}
        if len({curve.plan for curve in self.found.curves}) > 1:  # the line style then tells the plans apart
            plans = list(dict.fromkeys(curve.plan for curve in self.found.curves))
            for index, (ink, _) in self.looks.items():
                self.looks[index] = ink, STROKES[plans.index(self.found.curves[index].plan) % len(STROKES)]
        ticked = query.getlist("show")
        self.shown = [index for index in order if str(index) in ticked] if ticked else order[:count]
        centre = self._index("centre", len(self.found.curves), -1)
        self.centre = centre if centre in self.looks else None
        if self.centre is not None and self.centre not in self.shown:
            self.shown.append(self.centre)
        self.view = next((view for view in VIEWS if view == query.get("view")), VIEWS[0])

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

    def _dvhs(self, scan: str | None, plan: str | None) -> CaseDvhs:
        if plan == CONTOURS:
            return volumes_only(self.case, scan)
        typed = self.typed.model_dump(include={"fractions", "rbe_weighted"})
        return case_dvhs(self.case, DvhRequest(structure_set=scan, plan=plan, **typed))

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
        form, metrics = self.metric_form, []
        typed = split_metrics(form["metrics"].text[:4000])
        if len(typed) > MOST_METRICS:
            form.problems.append(
                InputError("There are too many metrics.", f"Give at most {MOST_METRICS}.", field="metrics")
            )
        for text in typed[:MOST_METRICS]:
            try:
                metrics.append(str(parse_metric(text)))
            except InputError as error:
                form.problems.append(InputError(error.cause, error.remedy, field="metrics"))
        return tabulate(
            self.found, DvhRequest(metric=tuple(metrics), prescription_gy=self.typed.prescription_gy)
        )

    @property
    def typed_notices(self) -> list[Notice]:
        """The notices that an entry in the form causes, which come with each new table."""
        return [each for each in self.summary.warnings if each.code in ("plan_overridden", "rbe_weighted")]

    @property
    def planned_fractions(self) -> int | None:
        plans = {curve.dose.dvhs.plan for curve in self.found.curves if curve.dose}
        return plan.fractions if len(plans) == 1 and (plan := plans.pop()) else None

    @property
    def is_effective(self) -> bool:
        return any(curve.dvh and curve.dvh.effective for curve in self.found.curves)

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
