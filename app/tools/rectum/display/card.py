"""The model's card: what the population looks like, the equations and the limits."""

import numpy as np

from app.toolkit.display.drawings import Drawing
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Facts, Section, Text
from app.toolkit.display.slices import Layer, slice_drawing
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.method.estimation import population_of
from app.tools.rectum.method.surface import as_shape, length_mm, spread_mm, volume_cc
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import METHOD_NAMES, POINTS, RINGS, Method, ShapeParameters

_EQUATIONS: dict[Method, tuple[str, ...]] = {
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
    "balloon or different cranial and caudal contour limits need a model of its own.",
)
EVIDENCE = (
    "In the published study (Rørtveit et al. 2021, 37 patients), estimates from one scan improved the shape "
    "and the DVH at 52.5 to 65 Gy. Their gEUD and D5% were no more accurate than the planned ones."
)


def describe(model: ModelFile[ShapeParameters]) -> list[Section]:
    population, settings = population_of(model.parameters), model.parameters.settings
    mean = as_shape(population.mean)
    within, between = population.within, population.between
    facts = {
        "Mean shape": f"{volume_cc(mean):.0f} cc, {length_mm(mean):.0f} mm long",
        "Variation from day to day": f"{spread_mm(within):.1f} mm RMS",
        "Variation between patients": f"{spread_mm(between):.1f} mm RMS",
        "Shrinkage factor": f"{settings.shrinkage:g}: the population's share in an estimate from one scan",
        "Method for several scans": METHOD_NAMES[settings.several_scans],
    }
    symbols = {
        "s": f"One scan's surface points: {RINGS} rings of {POINTS}",
        "J, m": "The number of the patient's scans, and their mean",
        "μ0": "The population's mean shape",
        "R0": f"The covariance from day to day, in {counted(len(within), 'principal component')}",
        "Λ": f"The covariance between patients, in {counted(len(between), 'principal component')}",
        "λ": f"The shrinkage factor: {settings.shrinkage:g}",
        "κ": f"The prior weight of the population's mean: {settings.kappa:g} scans",
        "ν, Ψ": f"The prior weight of R0: {settings.nu:g} scans. Ψ is ν·R0",
        "μ*, Λ*, Ψ*": "The patient's estimated mean shape, its covariance, and Ψ updated with their scans",
        "δ": f"Added to the diagonals of Λ and Ψ in the variational model: {settings.delta_between_mm2:.0f} "
        f"and {settings.delta_within_mm2:.0f} mm²",
    }
    pictures = [
        _mode_picture(f"Largest variation {title}", mean, as_shape(modes[0]))
        for title, modes in (("from day to day", within), ("between patients", between))
        if len(modes)
    ]
    equations = [
        Text(title=name, paragraphs=_EQUATIONS[key], verbatim=True) for key, name in METHOD_NAMES.items()
    ]
    own = "The papers match points by deformable registration. This model's rings are Foredose's own design."
    return [
        Section(title="The population", blocks=(Facts(items=tuple(facts.items())), *pictures)),
        Section(
            title="Equations and parameters",
            blocks=(*equations, Facts(items=tuple(symbols.items()))),
            folded=True,
        ),
        Section(title="Limits", blocks=(Text(paragraphs=(*LIMITS, EVIDENCE, own)),)),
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
