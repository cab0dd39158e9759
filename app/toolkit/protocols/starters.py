"""The protocols that come with Foredose.

Their limits are from public transcriptions of the sources, so each is unconfirmed until a clinic has checked
it against the source itself.
"""

from functools import cache
from typing import Any

from app.toolkit.protocols.protocol import Protocol

_COMPENDIUM = (
    "VA and ASTRO compendium: Puckett et al., Pract Radiat Oncol 2026, doi:10.1016/j.prro.2025.11.003, "
    "tables 8 and 9"
)
_SINGLE = "# Not cross-checked: verify it against the paper"

_LIVER_3 = """
Liver-GTV, no cirrhosis: Mean[Gy] <= 12 / 15
Liver-GTV, no cirrhosis: CV19Gy[cc] >= 700
Liver-GTV, Child-Pugh A: Mean[Gy] <= 10 / 12
Stomach, optional: D0.03cc[Gy] <= 22
Stomach, optional: D10cc[Gy] <= 16.5
Duodenum, optional: D0.03cc[Gy] <= 22
Duodenum, optional: D5cc[Gy] <= 16.5
Bowel_Small, optional: D0.03cc[Gy] <= 25
Bowel_Small, optional: D5cc[Gy] <= 18
Bowel_Large, optional: D0.03cc[Gy] <= 28
Bowel_Large, optional: D20cc[Gy] <= 24
Esophagus, optional: D0.03cc[Gy] <= 27
Heart, optional: D0.03cc[Gy] <= 30
Heart, optional: D15cc[Gy] <= 24
Kidneys, optional: Mean[Gy] <= 8
SpinalCanal, optional: D0.03cc[Gy] <= 22.5
Chestwall, optional: D0.03cc[Gy] <= 50
Chestwall, optional: D5cc[Gy] <= 40
Chestwall, optional: D30cc[Gy] <= 30
PTV: V100%[%] >= 95
PTV: V90%[%] >= 100
"""
_LIVER_5 = """
Liver-GTV, no cirrhosis: Mean[Gy] <= 15 / 18
Liver-GTV, no cirrhosis: CV21Gy[cc] >= 700
Liver-GTV, Child-Pugh A: Mean[Gy] <= 13 / 15
Liver-GTV, Child-Pugh A: CV15Gy[cc] >= 700
Liver-GTV, Child-Pugh B: Mean[Gy] <= 8 / 10
Liver-GTV, Child-Pugh B: CV10Gy[cc] >= 500
Stomach, optional: D0.5cc[Gy] <= 30
Stomach, optional: D5cc[Gy] <= 25
Duodenum, optional: D0.5cc[Gy] <= 30
Duodenum, optional: D5cc[Gy] <= 25
Bowel_Small, optional: D0.5cc[Gy] <= 30
Bowel_Small, optional: D5cc[Gy] <= 25
Bowel_Large, optional: D0.5cc[Gy] <= 32 / 34
Esophagus, optional: D0.5cc[Gy] <= 32
Heart, optional: D0.03cc[Gy] <= 52.5
Heart, optional: D30cc[Gy] <= 30
Kidneys, optional: Mean[Gy] <= 10
SpinalCanal, optional: D0.5cc[Gy] <= 25
Chestwall, optional: D0.03cc[Gy] <= 57
Chestwall, optional: V30Gy[cc] <= 30 / 70
PTV: V100%[%] >= 95
PTV: V90%[%] >= 100
"""
_CHHIP = f"""
Rectum: V40.8Gy[%] <= 60
Rectum: V48.6Gy[%] <= 50
Rectum: V52.8Gy[%] <= 30 {_SINGLE}
Rectum: V57Gy[%] <= 15
Rectum: V60Gy[%] <= 3
Bladder: V40.8Gy[%] <= 50
Bladder: V48.6Gy[%] <= 25
Bladder: V60Gy[%] <= 5
Femur_Head_L, optional: V40.8Gy[%] <= 50 {_SINGLE}
Femur_Head_R, optional: V40.8Gy[%] <= 50 {_SINGLE}
Bowel, optional: V40.8Gy[cc] <= 17 {_SINGLE}
"""
_PACE_B = f"""
Rectum: V18.1Gy[%] <= 50
Rectum: V29Gy[%] <= 20
Rectum: V36Gy[cc] <= 1 / 2 # The variation is not cross-checked: verify it against the paper
Bladder: V18.1Gy[%] <= 40
Bladder: V37Gy[cc] <= 10 {_SINGLE}
Bowel, optional: V18.1Gy[cc] <= 5
Bowel, optional: V30Gy[cc] <= 1
Urethra, optional: V42Gy[%] <= 50
PenileBulb, optional: V29.5Gy[%] <= 50
Femur_Head_L, optional: V14.5Gy[%] <= 5
Femur_Head_R, optional: V14.5Gy[%] <= 5
PTV: V100%[%] >= 95 {_SINGLE}
"""
_QUANTEC = """
Rectum: V50Gy[%] <= 50
Rectum: V60Gy[%] <= 35
Rectum: V65Gy[%] <= 25
Rectum: V70Gy[%] <= 20
Rectum: V75Gy[%] <= 15
Bladder: V65Gy[%] <= 50
Bladder: V70Gy[%] <= 35
Bladder: V75Gy[%] <= 25
Bladder: V80Gy[%] <= 15
"""
# By the PTV's volume in cc: R50%, and D2cm in % of the prescription.
_FALL_OFF = {
    1.8: ("5.9 / 7.5", "50 / 57"),
    3.8: ("5.5 / 6.5", "50 / 57"),
    7.4: ("5.1 / 6.0", "50 / 58"),
    13.2: ("4.7 / 5.8", "50 / 58"),
    22: ("4.5 / 5.5", "54 / 63"),
    34: ("4.3 / 5.3", "58 / 68"),
    50: ("4.0 / 5.0", "62 / 77"),
    70: ("3.5 / 4.8", "66 / 86"),
    95: ("3.3 / 4.4", "70 / 89"),
    126: ("3.1 / 4.0", "73 / 91"),
    163: ("2.9 / 3.7", "77 / 94"),
}
_LUNG = "\n".join(
    f"PTV: {metric} <= " + "; ".join(f"{limits[column]} at {cc} cc" for cc, limits in _FALL_OFF.items())
    for column, metric in enumerate(("R50%", "D2cm[%]"))
)


def _starter(name: str, site: str, goals: str, source: str, **whom: Any) -> Protocol:
    lines = tuple(goals.strip().splitlines())
    key = name.lower().replace(",", "").replace(" ", "-")
    return Protocol(
        key=key,
        name=name,
        site=site,
        goals=lines,
        source=source,
        version=1,
        starter=True,
        confirmed=False,
        **whom,
    )


@cache
def starters() -> tuple[Protocol, ...]:
    return (
        _starter(
            "Liver SBRT, 3 fractions",
            "Liver",
            _LIVER_3,
            _COMPENDIUM,
            fractions=(3,),
            liver_function=("none", "A"),
        ),
        _starter(
            "Liver SBRT, 5 fractions",
            "Liver",
            _LIVER_5,
            _COMPENDIUM,
            fractions=(5,),
            liver_function=("none", "A", "B"),
        ),
        _starter(
            "Prostate CHHiP",
            "Prostate",
            _CHHIP,
            "Dearnaley et al., Lancet Oncol 2016, doi:10.1016/S1470-2045(16)30102-4",
            fractions=(20,),
            lowest_gy=60,
            highest_gy=60,
        ),
        _starter(
            "Prostate PACE-B",
            "Prostate",
            _PACE_B,
            "Brand et al., Lancet Oncol 2019;20:1531",
            fractions=(5,),
            lowest_gy=36.25,
            highest_gy=36.25,
        ),
        _starter(
            "Prostate QUANTEC",
            "Prostate",
            _QUANTEC,
            "Michalski et al. and Viswanathan et al., IJROBP 2010;76:S123 and S116",
            lowest_fraction_gy=1.8,
            highest_fraction_gy=2,
        ),
        _starter(
            "Lung SBRT dose fall-off",
            "Lung",
            _LUNG,
            "RTOG 0813 and 0915: Videtic et al., IJROBP 2015;93:757",
            fractions=(1, 2, 3, 4, 5, 6, 7, 8),
        ),
    )
