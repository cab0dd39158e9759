"""How the effect of a pair of cut-offs reads, in the explorer and in a model's report."""

from collections.abc import Sequence

from app.toolkit.display.charts import Axis, Chart, Guide, Ink, Series
from app.toolkit.display.numbers import counted, fixed
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table, Text
from app.tools.spacer.display.text import against
from app.tools.spacer.method.equations import quantity_names
from app.tools.spacer.schemas import Limits
from app.tools.spacer.training import cutoffs
from app.tools.spacer.training.cutoffs import Patient, Pool

_MOST_LISTED = 200
_SWEEP_STEPS = 48
SWEEP_TO_PCT = 12  # few patients are above it


def explore(cohort: Sequence[Patient], pool: Pool) -> Presentation:
    limits, sparing_pct = pool.limits, pool.sparing_pct
    gain = "" if sparing_pct is None else f", and gain {sparing_pct:.0f}% of the sparing"
    wrong = f"{len(pool.wrongly_kept)} implanted needlessly, {len(pool.wrongly_dropped)} missed"
    return Presentation(
        headline=f"At ω1 = {limits.omega1_pct:g}% and ω2 = {limits.omega2_pct:g}%, you would implant "
        f"{len(pool.kept)} of {counted(pool.count, 'patient')}{gain}.",
        numbers=(
            KeyNumber(
                label="Implanted",
                value=f"{pool.implanted_pct:.0f}",
                unit="%",
                note=counted(len(pool.kept), "patient"),
            ),
            KeyNumber(
                label="Sparing gained", value=fixed(sparing_pct, 0), unit="%", note="of implanting everyone"
            ),
            KeyNumber(label="Misclassified", value=f"{pool.misjudged_pct:.0f}", unit="%", note=wrong),
        ),
        sections=(
            Section(title="The trade-off", blocks=tuple(_sweep(cohort, limits, step) for step in (0, 1))),
            Section(title="Misclassified patients", blocks=(*scatters(pool), _misjudged(pool))),
            Section(title="The two groups", blocks=(summary(pool),)),
        ),
    )


def summary(pool: Pool) -> Facts:
    """The two groups in figures, with no patient named."""
    figures, metric = pool.figures(), f"V{pool.dose_level_gy:g}Gy"
    return Facts(
        title=f"At ω1 = {pool.limits.omega1_pct:g}% and ω2 = {pool.limits.omega2_pct:g}%",
        items=(
            ("Implanted", f"{len(pool.kept)} of {pool.count}"),
            ("Implanted, though measured below a cut-off", str(len(pool.wrongly_kept))),
            ("Not implanted, though measured above both cut-offs", str(len(pool.wrongly_dropped))),
            ("Share of all sparing gained (%)", fixed(pool.sparing_pct, 0)),
            (
                f"Implanted: mean reduction in {metric} (points)",
                fixed(figures["implanted_mean_delta_rv55_pct"], 1),
            ),
            (f"Implanted: mean {metric} afterwards (%)", fixed(figures["implanted_mean_post_rv55_pct"], 1)),
            (f"Not implanted: mean {metric} (%)", fixed(figures["dropped_mean_pre_rv55_pct"], 1)),
        ),
    )


def scatters(pool: Pool) -> tuple[Chart, ...]:
    """Measured against predicted, with the limit on both axes, as in the paper's Figure 6."""
    groups: tuple[tuple[str, list[Patient], Ink], ...] = (
        ("Advice confirmed by the plans", pool.rightly_kept + pool.rightly_dropped, "grey"),
        ("Implanted needlessly", pool.wrongly_kept, "orange"),
        ("Missed", pool.wrongly_dropped, "purple"),
    )
    limits_pct = pool.limits.omega1_pct, pool.limits.omega2_pct
    return tuple(
        Chart(
            title=f"{name} against ω{step + 1}",
            description=f"Each patient's measured and predicted {name}, with the cut-off drawn on both axes.",
            x=Axis(label=f"Predicted {name} (%)"),
            y=Axis(label=f"Measured {name} (%)"),
            series=tuple(
                Series(
                    label=label,
                    x=tuple(round(each.predicted[step], 2) for each in group),
                    y=tuple(round(each.measured[step], 2) for each in group),
                    mark="points",
                    ink=ink,
                )
                for label, group, ink in groups
                if group
            ),
            guides=(
                Guide(axis="x", value=limits_pct[step], label=f"ω{step + 1}"),
                Guide(axis="y", value=limits_pct[step]),
            ),
            half_width=True,
        )
        for step, name in enumerate(quantity_names(pool.dose_level_gy).values())
    )


def _sweep(cohort: Sequence[Patient], limits: Limits, step: int) -> Chart:
    """The shares implanted and misjudged as one limit moves, while the other stays."""
    field, omega = f"omega{step + 1}_pct", f"ω{step + 1}"
    top_pct = max(getattr(limits, field), SWEEP_TO_PCT)
    grid = {round(top_pct * k / _SWEEP_STEPS, 2) for k in range(_SWEEP_STEPS + 1)} | {getattr(limits, field)}
    x = tuple(sorted(grid))
    pools = [cutoffs.pool(cohort, limits.model_copy(update={field: value})) for value in x]
    return Chart(
        title=f"Moving {omega}",
        description=f"The shares implanted and misclassified, and the sparing gained, at each {omega}.",
        x=Axis(label=f"{omega} (% of rectum)", low=0),
        y=Axis(label="Share (%)", low=0, high=110),
        series=(
            Series(label="Sparing gained", x=x, y=tuple(each.sparing_pct for each in pools), ink="green"),
            Series(label="Implanted", x=x, y=tuple(each.implanted_pct for each in pools), stroke="dashed"),
            Series(
                label="Misclassified",
                x=x,
                y=tuple(each.misjudged_pct for each in pools),
                ink="orange",
                stroke="dotted",
            ),
        ),
        guides=(Guide(axis="x", value=getattr(limits, field), label=omega),),
        half_width=True,
    )


def _misjudged(pool: Pool) -> Table | Text:
    limits_pct = pool.limits.omega1_pct, pool.limits.omega2_pct
    wrong = [(each, "Missed") for each in pool.wrongly_dropped]
    wrong += [(each, "Implanted needlessly") for each in pool.wrongly_kept]
    if not wrong:
        return Text(paragraphs=("No one: the measured values give the same answer for every patient.",))

    def pair(patient: Patient, step: int) -> str:
        values = patient.predicted[step], patient.measured[step]
        return " / ".join(against(value, limits_pct[step]) for value in values)

    rows = tuple(
        (each.label, verdict, pair(each, 0), pair(each, 1)) for each, verdict in wrong[:_MOST_LISTED]
    )
    shown = f" The first {len(rows)} of {len(wrong)} are shown." if len(wrong) > len(rows) else ""
    return Table(
        title="Patients whose measured values give the other answer",
        columns=("Patient", "Verdict", *quantity_names(pool.dose_level_gy).values()),
        rows=rows,
        note=f"Predicted / measured, in % of the rectum.{shown}",
    )
