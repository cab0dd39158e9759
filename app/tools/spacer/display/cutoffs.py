"""How the effect of a pair of cut-offs reads, in the explorer and in a model's report."""

from dataclasses import replace

import numpy as np

from app.toolkit.display.charts import Axis, Chart, Guide, Ink, Series
from app.toolkit.display.numbers import counted, fixed
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table, Text
from app.tools.spacer.display.text import UNITS, against
from app.tools.spacer.method.equations import quantity_names
from app.tools.spacer.training.cutoffs import Mask, Pool

_MOST_LISTED = 200
_SWEEP_STEPS = 48
SWEEP_TO_PCT = 12  # few patients are above it
_UNITS = [unit.strip() for unit in UNITS.values()]  # of each step


def explore(pool: Pool) -> Presentation:
    patients = counted(len(pool.labels), "patient")
    implanted, sparing = int(pool.kept.sum()), fixed(pool.sparing_pct, 0)
    gain = "" if pool.sparing_pct is None else f", and gain {sparing}% of the possible sparing"
    wrong = f"False positives {pool.wrongly_kept.sum()}, false negatives {pool.wrongly_dropped.sum()}"
    return Presentation(
        headline=f"At {pool.limits}, you would implant {implanted} of {patients}{gain}.",
        numbers=(
            KeyNumber(
                label="Implanted",
                value=f"{pool.implanted_pct:.0f}",
                unit="%",
                note=counted(implanted, "patient"),
            ),
            KeyNumber(
                label="Sparing gained", value=sparing, unit="%", note="of that from implanting everyone"
            ),
            KeyNumber(label="Misclassified", value=f"{pool.misjudged_pct:.0f}", unit="%", note=wrong),
        ),
        sections=(
            Section(title="The trade-off", blocks=(_sweep(pool, 0), _sweep(pool, 1))),
            Section(title="Misclassified patients", blocks=(*scatters(pool), _misjudged(pool))),
            Section(title="The two groups", blocks=(summary(pool),)),
        ),
    )


def summary(pool: Pool) -> Facts:
    """The two groups in figures, with no patient named."""
    figures, metric = pool.figures(), f"V{pool.dose_level_gy:g}Gy"
    means = {
        "Advised: mean reduction (percentage points)": "implanted_mean_delta_rv55_pct",
        f"Advised: mean {metric} with the spacer (%)": "implanted_mean_post_rv55_pct",
        f"Not advised: mean {metric} without one (%)": "dropped_mean_pre_rv55_pct",
    }
    return Facts(
        title=f"At {pool.limits}",
        items=(
            ("Spacer advised", f"{figures['implanted']} of {figures['patients']}"),
            ("False positives: advised, but the plans miss a cut-off", str(figures["wrongly_kept"])),
            ("False negatives: not advised, but the plans reach both", str(figures["wrongly_dropped"])),
            ("Sparing gained (% of that from implanting everyone)", fixed(pool.sparing_pct, 0)),
            *((label, fixed(figures[key])) for label, key in means.items()),
        ),
    )


def scatters(pool: Pool) -> tuple[Chart, ...]:
    """Measured against predicted, with the cut-off on both axes, as in the paper's Figure 6."""
    groups: tuple[tuple[str, Mask, Ink], ...] = (
        ("Advice confirmed by the plans", ~pool.misjudged, "grey"),
        ("False positive", pool.wrongly_kept, "orange"),
        ("False negative", pool.wrongly_dropped, "purple"),
    )

    def points(label: str, group: Mask, ink: Ink, step: int) -> Series:
        # Sorted, so that a model file doesn't keep the order of the cohort's rows.
        pairs = np.column_stack([pool.predicted[group, step], pool.measured[group, step]]).round(2)
        x, y = zip(*sorted(pairs.tolist()), strict=True)
        return Series(label=label, x=x, y=y, mark="points", ink=ink)

    return tuple(
        Chart(
            title=f"{name} against ω{step + 1}",
            description=f"Each patient's planned and predicted {name}, with the cut-off drawn on both axes.",
            x=Axis(label=f"Predicted ({_UNITS[step]})"),
            y=Axis(label=f"Planned ({_UNITS[step]})"),
            series=tuple(points(label, group, ink, step) for label, group, ink in groups if group.any()),
            guides=(
                Guide(axis="x", value=pool.limits.pair[step], label=f"ω{step + 1}"),
                Guide(axis="y", value=pool.limits.pair[step]),
            ),
            half_width=True,
        )
        for step, name in enumerate(quantity_names(pool.dose_level_gy).values())
    )


def _sweep(pool: Pool, step: int) -> Chart:
    """The shares implanted and misclassified as one cut-off moves, while the other stays."""
    field, omega, now_pct = f"omega{step + 1}_pct", f"ω{step + 1}", pool.limits.pair[step]
    x = np.union1d(np.linspace(0, max(now_pct, SWEEP_TO_PCT), _SWEEP_STEPS + 1).round(2), now_pct).tolist()
    pools = [replace(pool, limits=pool.limits.model_copy(update={field: value})) for value in x]
    sparing = tuple(each.sparing_pct for each in pools)
    implanted = tuple(each.implanted_pct for each in pools)
    misjudged = tuple(each.misjudged_pct for each in pools)
    return Chart(
        title=f"Moving {omega}",
        description=f"The shares implanted and misclassified, and the sparing gained, at each {omega}.",
        x=Axis(label=f"{omega} ({_UNITS[step]})", low=0),
        y=Axis(label="Share (%)", low=0, high=110),
        series=(
            Series(label="Sparing gained", x=x, y=sparing, ink="green"),
            Series(label="Implanted", x=x, y=implanted, stroke="dashed"),
            Series(label="Misclassified", x=x, y=misjudged, ink="orange", stroke="dotted"),
        ),
        guides=(Guide(axis="x", value=now_pct, label=omega),),
        half_width=True,
    )


def _misjudged(pool: Pool) -> Table | Text:
    wrong = [*np.flatnonzero(pool.wrongly_dropped), *np.flatnonzero(pool.wrongly_kept)]
    if not wrong:
        return Text(paragraphs=("No one: the planned values give the same answer for every patient.",))

    def pair(patient: int, step: int) -> str:
        values = float(pool.predicted[patient, step]), float(pool.measured[patient, step])
        return " / ".join(against(value, pool.limits.pair[step]) for value in values)

    rows = tuple(
        (str(pool.labels[n]), "False positive" if pool.kept[n] else "False negative", pair(n, 0), pair(n, 1))
        for n in wrong[:_MOST_LISTED]
    )
    shown = f" The first {len(rows)} of {len(wrong)} are shown." if len(wrong) > len(rows) else ""
    return Table(
        title="Patients whose planned values give the other answer",
        columns=("Patient", "Verdict", *quantity_names(pool.dose_level_gy).values()),
        rows=rows,
        note=f"Predicted / planned, in % of the rectum.{shown}",
    )
