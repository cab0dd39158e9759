import numpy as np
import pytest
from pytest import approx

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import MetricUnavailable, evaluate, parse_metric, split_metrics
from app.errors import InputError

SPELLINGS = {
    "CI_RTOG": ["CI", "ci (RTOG)", "RTOG CI", "Conformity index", "R100%", "CI[]"],
    "CI_Paddick": ["Paddick", "CI(Paddick)", "paddick CI", "PCI"],
    "R50%": ["R50", "r 50 %"],
    "GI": ["gradient index"],
    "HI": ["hi", "HI (ICRU 83)"],
    "HI_RTOG": ["RTOG HI"],
    "D2cm[%]": ["D2cm", "d 2 cm (%)"],
    "D2cm[Gy]": ["D20mm[gy]"],
    "D2cc[Gy]": ["D2cm³", "D2cm3"],
    "gEUD(a=-10)[Gy]": ["EUD(a=-10)", "gEUD(−10)", "geud(a = -10,0)[Gy]"],
    "gEUD(a=4, α/β=3)[EQD2Gy]": ["gEUD(a=4)[EQD2 Gy, a/b=3]", "gEUD(4)[EQD2, ab=3]"],
    "Mean(α/β=3)[EQD2Gy]": [
        "Mean[EQD2 Gy, α/β=3]",
        "Mean(3)[EQD2Gy]",
        "Dmean[EQD2, alpha/beta = 3 Gy]",
        "EQD2(Mean, a/b=3)",
        "mean EQD₂ (ab=3)",
        "Mean[EQD2_3 Gy]",
    ],
    "D0.03cc(α/β=2.5)[BEDGy]": ["D0,03cc[BED Gy; α/β=2,5]", "D0.03cc[BED2.5]"],
    "Min(α/β=10)[BEDcGy]": ["Min[BED10 cGy]"],
    "V60EQD2Gy(α/β=3)[%]": ["V60Gy[%, EQD2, α/β=3]", "V60EQD2Gy(3)[%]", "V60Gy EQD2 (a/b=3)"],
    "NTCP(n=0.09, m=0.13, TD50=76.9, ab=3)": ["ntcp(TD50=76,9 Gy; n=0,09; m=0,13; α/β=3)[%]"],
}


@pytest.mark.parametrize("canonical", SPELLINGS)
def test_spellings(canonical):
    assert {str(parse_metric(text)) for text in (canonical, *SPELLINGS[canonical])} == {canonical}


def test_a_typed_list_splits_between_metrics_only():
    for between in (", ", "; ", " ", "\n"):
        assert split_metrics(between.join(SPELLINGS)) == list(SPELLINGS)
    assert split_metrics("Paddick CI, RTOG HI, D0,5cc") == ["Paddick CI", "RTOG HI", "D0,5cc"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Mean[EQD2 Gy]", "α/β"),
        ("Mean[Gy, α/β=3]", "EQD2 or BED"),
        ("Mean[EQD2 BED, α/β=3]", "either"),
        ("Mean[EQD2, α/β=0]", "above 0"),
        ("Mean(3)[EQD2, α/β=10]", "not a DVH metric"),
        ("V95%[cc, EQD2, α/β=3]", "no dose in Gy"),
        ("gEUD", "other than 0"),
        ("gEUD(a=0)", "other than 0"),
        ("gEUD(a=4)[cc]", "units"),
        ("CI[Gy]", "not a DVH metric"),
        ("R30%", "not a DVH metric"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(InputError, match=words):
        parse_metric(text)


@pytest.mark.parametrize("seed", range(5))
def test_converted_metrics_are_those_of_the_converted_voxels(seed):
    random = np.random.default_rng(seed)
    fractions, ratio = int(random.integers(1, 36)), int(random.integers(1, 11))
    voxels_gy = random.gamma(2, 10, 50_000)
    dvh = Dvh.from_samples(voxels_gy, np.full(len(voxels_gy), 0.001))
    bed_gy = voxels_gy * (1 + voxels_gy / fractions / ratio)
    for scale, gy in (("BED", bed_gy), ("EQD2", bed_gy / (1 + 2 / ratio))):
        expected = {
            f"Mean({ratio})[{scale}Gy]": gy.mean(),
            f"D10cc({ratio})[{scale}Gy]": np.quantile(gy, 0.8),
            f"CV25{scale}Gy({ratio})[%]": 100 * (gy < 25).mean(),
            f"gEUD(a=3, ab={ratio})[{scale}Gy]": (gy**3).mean() ** (1 / 3),
        }
        assert {m: evaluate(dvh, m, fractions=fractions) for m in expected} == approx(expected, rel=0.003)


def test_a_lone_dvh_gives_no_conversion_without_fractions_and_no_conformity():
    dvh = Dvh.from_cumulative([0, 10], [1, 0], 5)
    for metric, words in (("Mean(3)[EQD2Gy]", "number of fractions"), ("CI", "round the target")):
        with pytest.raises(MetricUnavailable, match=words):
            evaluate(dvh, metric, 10)
