"""The four models of Paetkau, Gagne and Alexander (2020), and the uncertainty that their summaries imply."""

from app.tools.spacer.method.equations import Equation, SpacerParameters, Treatment, Variant

CITATION = (
    "Paetkau, Gagne, Alexander. SpaceOAR hydrogel rectal dose reduction prediction model: a decision support "
    "tool. J Appl Clin Med Phys 2020;21(6):15-25. doi:10.1002/acm2.12860"
)
PATIENTS = 21
MEANS = {"overlap_pct": 3.4, "ctv_pct": 62.3}  # Table 3
SDS = {"overlap_pct": 2.4, "ctv_pct": 51.7}  # Table 3
CORRELATION = 0.23  # between those two; Table 4 implies it
SD_PER_MAE = 1.253  # √(π/2), for normal errors


def _covariance(residual_sd: float, *names: str) -> dict[str, dict[str, float]]:
    """The least-squares covariance s²(XᵀX)⁻¹ for one or two predictors, from their means and SDs."""
    r = CORRELATION if len(names) == 2 else 0
    scale = residual_sd**2 / ((PATIENTS - 1) * (1 - r**2))
    slopes = {a: {b: scale * (1 if a == b else -r) / (SDS[a] * SDS[b]) for b in names} for a in names}
    mixed = {a: -sum(slopes[a][b] * MEANS[b] for b in names) for a in names}
    intercept = residual_sd**2 / PATIENTS - sum(mixed[a] * MEANS[a] for a in names)
    return {"intercept": {"intercept": intercept, **mixed}} | {
        a: {"intercept": mixed[a], **slopes[a]} for a in names
    }


def published_parameters() -> SpacerParameters:
    return SpacerParameters(
        model_2=Variant(
            pre_rv55_pct=Equation(  # Table 7, whose normalised volumes are percentages, not cc
                intercept=0.67,
                coefficients={"overlap_pct": 1.37, "ctv_pct": 0.009},
                residual_sd=1.406,
                degrees_of_freedom=18,
                covariance=_covariance(1.406, "overlap_pct", "ctv_pct"),
            ),
            delta_rv55_pct=Equation(  # Table 5
                intercept=0.73,
                coefficients={"overlap_pct": 1.10},
                residual_sd=1.342,
                degrees_of_freedom=19,
                covariance=_covariance(1.342, "overlap_pct"),
            ),
        ),
        model_1=Variant(
            pre_rv55_pct=Equation(  # Table 7; the MAE is Table 8's
                intercept=-0.45,
                coefficients={"overlap_pct": 1.19, "ctv_pct": 0.012, "inverse_distance_cubed": 13.88},
                residual_sd=SD_PER_MAE * 1.48,
            ),
            delta_rv55_pct=Equation(  # Table 5, whose 0.23 is labelled per cm but is per mm
                intercept=-4.26,
                coefficients={"overlap_pct": 1.25, "distance_cm": 2.3, "rectum_cc": -0.0077},
                residual_sd=SD_PER_MAE * 1.29,
            ),
        ),
        treatment=Treatment(prescription_gy=60, fractions=20, margin_mm=7, posterior_margin_mm=5),
        fitted_ranges={  # Table 3
            "overlap_pct": (0.2, 10.4),
            "ctv_pct": (19.6, 257.7),
            "rectum_cc": (35.5, 149.7),
            "distance_cm": (1.71, 2.63),
        },
    )


# Table 8: R², leave-one-out predicted R², MAE, and MAE as a percentage of the outcome's range.
FIGURES = {
    "model_2": {"pre_rv55_pct": (0.87, 0.79, 1.35, 10.65), "delta_rv55_pct": (0.81, 0.76, 0.96, 9.60)},
    "model_1": {"pre_rv55_pct": (0.88, 0.76, 1.48, 11.62), "delta_rv55_pct": (0.83, 0.63, 1.29, 12.90)},
}

# Worked from the printed equations, independently of the code that they check.
CHECKS = (
    ({"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}, (5.27, 4.06)),
    ({"rectum_cc": 100, "ctv_cc": 40, "overlap_cc": 1.0}, (2.40, 1.83)),
    ({"rectum_cc": 100, "ctv_cc": 40, "overlap_cc": 2.0}, (3.77, 2.93)),
    ({"rectum_cc": 60, "ctv_cc": 45, "overlap_cc": 4.5}, (11.62, 8.98)),
    ({"variant": 1, "rectum_cc": 100, "ctv_cc": 50, "overlap_cc": 4.0, "distance_cm": 2.0}, (6.645, 4.57)),
)
