"""Shapes and the three estimators. No population shape is published, so these use cylinders and theory."""

import math
from collections.abc import Iterator

import numpy as np

from app.dosimetry.geometry.structure import Structure
from app.dosimetry.phantoms import Cylinder, LinearDose, Sphere
from app.formats.dicom.new_files import new_uid
from app.formats.dicom.writing import structure_set_file
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same_volume
from app.toolkit.commissioning.phantom_cases import (
    PATIENT,
    SCAN,
    case_of,
    contoured,
    course_files,
    through_dicom,
)
from app.toolkit.contract.analysis import Context
from app.tools.rectum.method.correspondence import to_tube
from app.tools.rectum.method.surface import as_shape, similarity, to_contours, volume_cc
from app.tools.rectum.paper import Population, fit_population, normal_inverse_wishart, shrinkage, variational
from app.tools.rectum.tool import ESTIMATE

_HEIGHT_MM = 80


def _volume_cc(radius_mm: float) -> float:
    return Cylinder(radius_mm, _HEIGHT_MM).volume_cc


def _cylinders() -> Iterator[Check]:
    drawn = contoured({str(mm): Cylinder(mm, _HEIGHT_MM) for mm in (14, 16, 20)}, 2)
    read = through_dicom(drawn).structure_set()
    narrow, middle, wide = (to_tube(read.structure(each.name)).shape.ravel() for each in drawn)
    yield same_volume("14 mm, as surface points", _volume_cc(14), volume_cc(as_shape(narrow)), 0.01)
    alike = similarity(as_shape(narrow), as_shape(wide))
    yield near("Dice of 14 and 20 mm", 2 * 14**2 / (14**2 + 20**2), alike["dice"], 0.01)
    yield near("Hausdorff distance of 14 and 20 mm", 6, alike["hausdorff_mm"], 0.1, "mm")

    widening = (wide - narrow)[None] / 6
    population = Population(wide, widening, 2 * widening)
    shrunk = as_shape(shrinkage(narrow, population))
    yield same_volume("Shrinkage from 14 mm", _volume_cc(0.8 * 14 + 0.2 * 20), volume_cc(shrunk), 0.01)
    slices_mm = drawn[0].slices_mm
    exported = through_dicom([Structure.from_contours("Mean", to_contours(shrunk, slices_mm), slices_mm)])
    back_cc = exported.structure_set().structure("Mean").volume_cc
    yield same_volume("The same, exported and read again", _volume_cc(15.2), back_cc, 0.01)
    both = as_shape(normal_inverse_wishart(np.array([narrow, middle]), population)[0])
    radius_mm = (0.25 * 20 + 2 * 15) / (0.25 + 2)
    yield same_volume(
        "Normal-inverse-Wishart from 14 and 16 mm", _volume_cc(radius_mm), volume_cc(both), 0.01
    )


def _estimate() -> Iterator[Check]:
    planned, later = (Cylinder(mm, _HEIGHT_MM, (0, y_mm, 0)) for mm, y_mm in ((14, 0), (18, 4)))
    mean, dose = Cylinder(16, _HEIGHT_MM, (0, 2, 0)), LinearDose(40, -1, 1)
    files = course_files(contoured({"Rectum": planned}, 2), dose.grid(Sphere(40), 4), (70, 35))
    repeat = structure_set_file(PATIENT, contoured({"Rectum": later}, 2), new_uid(SCAN), simulated=True)
    found = result_of(ESTIMATE, {"every_set": True}, Context(case=case_of(files | {"RS.2.dcm": repeat})))
    yield same_volume("Mean shape", mean.volume_cc, found.mean_cc.value, 0.01)
    yield near("Planned D5%", dose.dose_covering(planned, 0.05), found.d5_gy.planned, 0.1, "Gy")
    yield near("Estimated D5%", dose.dose_covering(mean, 0.05), found.d5_gy.estimated.value, 0.1, "Gy")


def _theory() -> Iterator[Check]:
    random = np.random.default_rng(0)
    truths = 2 * random.normal(size=(1000, 1, 20))
    scans = truths + random.normal(size=(1000, 10, 20))
    population = fit_population(list(scans))
    within, between = (np.sum(factor**2) for factor in (population.within, population.between))
    yield near("Best λ, from the fitted variances", 0.2, within / (within + between), 0.01)
    found = shrinkage(scans[:, 0], population)
    ratio = np.linalg.norm(found - truths[:, 0]) / np.linalg.norm(scans[:, 0] - truths[:, 0])
    yield near("RMS error, over the planning shape's", math.sqrt(0.8), ratio, 0.01)


def _variational() -> Iterator[Check]:
    scans, nu, between, psi = np.array([3.0, 5.0]), 6, 4, 6
    psi_star, mu_star = float(psi), 0.0
    for _ in range(200):
        precision = 2 * (nu + 2) / psi_star
        lambda_star = 1 / (1 / between + precision)
        mu_star = lambda_star * precision * scans.mean()
        psi_star = psi + np.sum((scans - mu_star) ** 2) + 2 * lambda_star
    population = Population(np.zeros(1), np.ones((1, 1)), np.full((1, 1), 2.0))
    found = variational(scans[:, None], population, nu, (1e-9, 1e-9))
    yield near("Mean", mu_star, found.mean[0], 0.001, "mm")
    yield near("Day-to-day variance", psi_star / (nu + 2), found.psi_star[0, 0] / (nu + 2), 0.001, "mm²")


PART = "Rectum shape"
TRIALS = (
    Trial(
        "Cylinders",
        "By their radii, 80 mm long on 2 mm slices, with a population mean of 20 mm. Expected: the closed "
        "form, with λ 0.2 and κ 0.25 (Rørtveit et al.).",
        _cylinders,
    ),
    Trial(
        "An estimate from two scans",
        "Cylinders of radius 14 and 18 mm, 4 mm apart, in a gradient of 1 Gy/mm. Expected: the closed form "
        "for their mean, a cylinder of 16 mm halfway between them.",
        _estimate,
    ),
    Trial(
        "Shrinkage against theory",
        "1,000 simulated patients who vary four times as much between them as from day to day. Then the best "
        "λ is the paper's 0.2, and it cuts the error to √0.8.",
        _theory,
    ),
    Trial(
        "The variational model",
        "One coordinate, scanned at 3 and 5 mm, with μ0 0, Λ 4, R0 1 and ν 6. Expected: the authors' "
        "updates, iterated on plain numbers.",
        _variational,
    ),
)
