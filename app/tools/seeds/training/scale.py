"""A model from a few implants: the published total strength times a fitted scale, and its spread."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from scipy.special import stdtrit

from app.errors import InputError
from app.toolkit.display.presentation import Facts, Section, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.seeds.display.abacus import abacus_chart
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.method.order import SAME_STRENGTH
from app.tools.seeds.model import build
from app.tools.seeds.paper import PRESCRIPTION_GY, PUBLISHED, Floats, total_strength_u
from app.tools.seeds.schemas import FEWEST_FOR_A_SCALE, STRENGTH_U, Abacus
from app.tools.seeds.training.cohort import NO_PRESCRIPTION, NO_STRENGTHS, one_prescription_gy
from app.tools.seeds.training.report import implant_points
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from app.tools.seeds.training.rules import tally
from app.tools.seeds.training.strength_bands import PAPER_BANDS, Bands

# A few implants can agree by chance. The paper's SD is about 7% of the seeds.
_LEAST_SPREAD = 0.04
_MOST_SPREAD = 0.25


class Scale:
    """The mean of the implants' total strength over the paper's, and the SD of one implant about it."""

    def __init__(self, ratios: Floats) -> None:
        self.implants = len(ratios)
        self.mean = float(ratios.mean())
        self.sd = max(float(ratios.std(ddof=1)), _LEAST_SPREAD * self.mean)
        # The SD of a new implant's ratio, which allows for the error of the mean.
        self.predictive_sd = float(self.sd * np.sqrt(1 + 1 / self.implants))

    def demand(self, published_seeds: float) -> Demand:
        expected, sd = published_seeds * self.mean, published_seeds * self.predictive_sd
        return Demand(expected, sd, degrees_of_freedom=self.implants - 1)


def fit_scale(rows: Sequence[ImplantRow], options: TrainingOptions) -> ModelFile[Abacus]:
    prescription_gy = one_prescription_gy(rows, options)
    notes = [] if prescription_gy else [NO_PRESCRIPTION]
    used = sorted((row for row in rows if PUBLISHED.covers(row.volume_cc)), key=lambda row: row.volume_cc)
    if len(used) < FEWEST_FOR_A_SCALE:
        cause = (
            f"A model needs {FEWEST_FOR_A_SCALE} implants in prostates of {PUBLISHED.span}, "
            f"and the cohort has {len(used)}."
        )
        raise InputError(cause, "Add more implants, and keep to the published nomogram until then.")
    if len(used) < len(rows):
        notes.append(f"Implants left out, for a volume outside {PUBLISHED.span}: {len(rows) - len(used)}.")
    volumes_cc = np.array([row.volume_cc for row in used])
    needed = np.array([row.needed_seeds for row in used], float)
    strengths_u = _strengths_u(used, options)
    if strengths_u is None:
        notes.append(NO_STRENGTHS)
        bands = replace(PAPER_BANDS, relative=True)
        strengths_u = bands.at(volumes_cc)
    else:
        bands = _bands(volumes_cc, strengths_u)
    published_seeds = _published_seeds(volumes_cc, strengths_u)
    ratios = needed / published_seeds
    scale = Scale(ratios)
    if scale.sd > _MOST_SPREAD * scale.mean:
        cause = (
            f"The implants' total strengths are {ratios.min():.2f} to {ratios.max():.2f} times the paper's."
        )
        raise InputError(cause, "One scale can't fit them. Check the table for a mistyped value.")

    risk = options.accepted_risk_pct / 100
    held_out = [Scale(np.delete(ratios, n)).demand(seeds) for n, seeds in enumerate(published_seeds)]
    result = tally(np.array([demand.recommended_order(risk) for demand in held_out], float), needed)
    abacus = _abacus(scale, bands, prescription_gy)
    validation = {
        "method": "scale",
        "accepted_risk_pct": options.accepted_risk_pct,
        "scale": scale.mean,
        "scale_sd": scale.sd,
        "rules": {"scale": {"key": "scale", "name": "Fitted scale", "as_ordered": asdict(result)}},
        "notes": notes,
    }
    half = float(stdtrit(scale.implants - 1, 0.975)) * scale.sd / scale.implants**0.5
    compared = "seed count" if bands.relative else "total strength"
    figures = Facts(
        items=(
            ("Scale", f"{scale.mean:.3f} times the published {compared} for {PRESCRIPTION_GY} Gy"),
            ("Its 95% confidence interval", f"{scale.mean - half:.3f} to {scale.mean + half:.3f}"),
            ("SD between implants", f"{scale.sd / scale.mean:.1%} (at least {_LEAST_SPREAD:.0%} is assumed)"),
            ("Ran short, each left out in turn", f"{result.short_pct * len(used) / 100:.0f} of {len(used)}"),
            ("Mean leftovers", f"{result.leftovers_mean:.1f} seeds"),
        )
    )
    points = implant_points(volumes_cc, ratios * _published_seeds(volumes_cc, bands.at(volumes_cc)))
    about = [Text(title="About the cohort", paragraphs=tuple(notes))] if notes else []
    chart = abacus_chart(abacus, options.accepted_risk_pct, [points])
    return build(
        abacus,
        name=options.name,
        source=f"The nomogram of Boussion et al., scaled to {len(used)} implants.",
        patients=len(used),
        validation=validation,
        report=(Section(title="The fitted scale", blocks=(*about, figures, chart)),),
    )


def _published_seeds(volumes_cc: Floats, strengths_u: Floats) -> Floats:
    """The seeds of these strengths that give the published total strength at each volume."""
    return np.array([total_strength_u(PUBLISHED, volume_cc) for volume_cc in volumes_cc]) / strengths_u


def _strengths_u(rows: Sequence[ImplantRow], options: TrainingOptions) -> Floats | None:
    """Each implant's seed strength, or None if no implant has one."""
    stated = [strength_u for row in rows if (strength_u := row.strength_u or options.strength_u)]
    if 0 < len(stated) < len(rows):
        cause = f"Only {len(stated)} of {len(rows)} implants have a seed strength."
        raise InputError(cause, "Fill in the column, or give one strength for the rest.", field="strength_u")
    return np.array(stated) if stated else None


def _bands(volumes_cc: Floats, used_u: Floats) -> Bands:
    """The paper's strengths, or a multiple of them, if the cohort had those; else its median throughout."""
    multiples = used_u / PAPER_BANDS.at(volumes_cc)
    if np.allclose(multiples, 1, rtol=SAME_STRENGTH):
        return PAPER_BANDS
    if np.ptp(used_u) and np.allclose(multiples, np.median(multiples), rtol=SAME_STRENGTH):
        scaled_u = np.median(multiples) * np.array(PAPER_BANDS.strengths_u)
        allowed_u = scaled_u.clip(STRENGTH_U["ge"], STRENGTH_U["le"]).round(3)
        return Bands(PAPER_BANDS.edges_cc, tuple(allowed_u.tolist()))
    return Bands((), (round(float(np.median(used_u)), 3),))


def _abacus(scale: Scale, bands: Bands, prescription_gy: float | None) -> Abacus:
    """The published table, scaled, at the strengths that the cohort had."""
    knots_cc = np.array([*(row.volume_cc for row in PUBLISHED.rows), PUBLISHED.largest_cc])
    volumes_cc = bands.row_volumes_cc(knots_cc)
    published = _published_seeds(volumes_cc, bands.at(volumes_cc))
    seeds, sds_seeds = published * scale.mean, published * scale.predictive_sd
    freedom = scale.implants - 1
    return bands.abacus(
        volumes_cc, seeds, sds_seeds, prescription_gy=prescription_gy, degrees_of_freedom=freedom
    )
