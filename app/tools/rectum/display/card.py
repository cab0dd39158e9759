"""The model's card: what the population looks like, the equations and the limits."""

import numpy as np

from app.toolkit.display.drawings import Drawing
from app.toolkit.display.presentation import Facts, Section, Text
from app.toolkit.display.slices import Layer, slice_drawing
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.method.estimation import population_of
from app.tools.rectum.method.surface import as_shape, length_mm, spread_mm, volume_cc
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import METHOD_NAMES, POINTS, RINGS, Estimator, ShapeParameters

EQUATIONS: dict[Estimator, tuple[str, ...]] = {
    "shrinkage": ("mean = (1 − λ)·s + λ·μ0",),
    "niw": (
        "mean = (κ·μ0 + J·m) / (κ + J)",
        "covariance = (ν·R0 + Σ(s − m)(s − m)ᵀ + κJ/(κ + J)·(m − μ0)(m − μ0)ᵀ) / (ν + J)",
    ),
    "variational": (
        "Λ* = (Λ⁻¹ + J(ν + J)·Ψ*⁻¹)⁻¹",
        "μ* = Λ*·(Λ⁻¹·μ0 + J(ν + J)·Ψ*⁻¹·m)",
        "Ψ* = Ψ + Σ(s − μ*)(s − μ*)ᵀ + J·Λ*",
    ),
    "own_scans": ("mean = m = Σs / J", "covariance = Σ(s − m)(s − m)ᵀ / (J − 1)"),
}
STATIC_DOSE = "The dose distribution is assumed to stay as planned while the rectum moves through it."
OWN_SCANS_LIMITS = (
    STATIC_DOSE,
    "It holds only the variation that these scans show (Söhn et al. 2005). Its intervals use Student's t, so "
    "they are wide with two or three scans.",
    "With no population to compare with, nothing checks that the contours are of a typical rectum.",
)
LIMITS = (
    STATIC_DOSE,
    "The model fits patients who were prepared, scanned and contoured as its cohort was. A spacer, a rectal "
    "balloon or another rule for the contour's ends needs a model of its own.",
    "In the paper (Rørtveit et al. 2021, 37 patients) shrinkage improved the shape and the DVH at 52.5 to "
    "65 Gy, but not EUD or D5%.",
)


def describe(model: ModelFile[ShapeParameters]) -> list[Section]:
    population, settings = population_of(model.parameters), model.parameters.settings
    mean = as_shape(population.mean)
    within, between = population.within, population.between
    facts = {
        "Mean shape, μ0": f"{volume_cc(mean):.0f} cc, {length_mm(mean):.0f} mm long",
        "From day to day, R0": f"{spread_mm(within):.1f} mm RMS, in {len(within)} modes",
        "Between patients, Λ": f"{spread_mm(between):.1f} mm RMS, in {len(between)} modes",
        "Shrinkage, λ": f"{settings.shrinkage:g}: the population's share in an estimate from one scan",
        "κ": f"{settings.kappa:g}: the population's mean counts as this many scans",
        "ν": f"{settings.nu:g}: the population's daily motion counts as this many scans",
        "δ of Λ and of Ψ": f"{settings.delta_between_mm2:.0f} and {settings.delta_within_mm2:.0f} mm²: "
        "the variational model's allowance for changes that the cohort didn't show",
        "Method for several scans": METHOD_NAMES[settings.several_scans],
        "Surface points": f"{RINGS} rings of {POINTS}",
    }
    pictures = [
        _mode_picture(f"Largest variation {title}", mean, as_shape(modes[0]))
        for title, modes in (("from day to day", within), ("between patients", between))
        if len(modes)
    ]
    equations = [
        Text(title=name, paragraphs=EQUATIONS[key], verbatim=True) for key, name in METHOD_NAMES.items()
    ]
    symbols = (
        "s is a scan's surface points, and m the mean of the patient's J scans. Ψ is ν·R0. "
        "A star marks a value that has been updated with the patient's scans."
    )
    own = "The papers match points by deformable registration. This model's rings are Foredose's own design."
    return [
        Section(title="The population", blocks=(Facts(items=tuple(facts.items())), *pictures)),
        Section(title="Equations", blocks=(Text(paragraphs=(symbols,)), *equations)),
        Section(title="Limits", blocks=(Text(paragraphs=(*LIMITS, own)),)),
    ]


def _mode_picture(title: str, mean: Floats, mode: Floats) -> Drawing:
    def profile(shape: Floats) -> list[Floats]:
        return [np.concatenate([shape[:, 0, 1:], shape[::-1, POINTS // 2, 1:]])]

    layers = [
        Layer("Mean", profile(mean), "blue"),
        Layer("+2 SD", profile(mean + 2 * mode), "orange", "dashed", fill=0),
        Layer("−2 SD", profile(mean - 2 * mode), "green", "dotted", fill=0),
    ]
    return slice_drawing(title, layers, "sagittal", half_width=True)
