"""What a reference plan is asked for: targets with their doses, organs to spare, and a technique."""

import math
from dataclasses import dataclass

from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import Metric
from app.errors import InputError

NINE_FIELDS_DEG = tuple(40.0 * field for field in range(9))
# An odd number of directions, so that no two are opposed and each adds a view of its own.
FULL_ARC_DEG = tuple(360 / 21 * direction for direction in range(21))
FEWEST_IN_ARC, MOST_DIRECTIONS = 16, 24

# Beginnings of TG-263 names, in lower case. Any other organ is parallel.
_SERIAL = (
    *("brainstem", "spinalcord", "spinalcanal", "caudaequina", "optic", "retina", "lens", "urethra"),
    *("esophagus", "stomach", "duodenum", "jejunum", "ileum", "bowel", "colon", "bileduct"),
    *("trachea", "bronchus", "brachialplex", "sacralplex", "greatves", "a_", "v_"),
    *("bone", "femur", "rib", "chestwall", "skin"),
)


@dataclass(frozen=True)
class Target:
    """A structure of which 95% is to receive `dose_gy`. Where targets overlap, the highest dose holds."""

    structure: Structure
    dose_gy: float

    def __post_init__(self) -> None:
        self.structure.require_volume()
        if not 0 < self.dose_gy < math.inf:
            raise InputError(
                f"The dose of {self.structure.name} is not a positive number.", "Give its total dose in Gy."
            )


@dataclass(frozen=True)
class Limit:
    """At most `volume_cc` of an organ may exceed `dose_gy`. Without a volume, it limits the mean dose."""

    dose_gy: float
    volume_cc: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= each < math.inf for each in (self.dose_gy, self.volume_cc or 0)):
            raise InputError("An organ's limit is negative or not a number.", "Correct the goal.")

    @classmethod
    def of_goal(cls, metric: Metric, value: float, organ_cc: float, prescription_gy: float) -> "Limit":
        """The limit that a sparing goal sets: `metric` at most `value`, or at least for a CV metric."""
        gy_per = {"Gy": 1, "cGy": 0.01, "%": prescription_gy / 100}
        cc_per = {"cc": 1, "%": organ_cc / 100, "": 0}
        if metric.kind == "Mean":
            return cls(value * gy_per[metric.unit])
        if metric.kind == "Volume":
            raise InputError("An organ's volume is no limit on its dose.", "Leave this goal out.")
        if metric.is_dose:
            dose_gy, volume_cc = value * gy_per[metric.unit], metric.amount * cc_per[metric.amount_unit]
        else:
            dose_gy, volume_cc = metric.amount * gy_per[metric.amount_unit], value * cc_per[metric.unit]
        hot_cc = {
            "CV": organ_cc - volume_cc,
            "DC": organ_cc - volume_cc,
            "Median": organ_cc / 2,
            "Min": organ_cc,
        }.get(metric.kind, volume_cc)
        return cls(dose_gy, max(hot_cc, 0))


@dataclass(frozen=True)
class Organ:
    """A structure to spare: its high doses if it is serial, otherwise its mean dose.

    `weight` is 1 for the usual effort, and 0 for a structure whose dose is only read. The plan tries much
    harder while a limit is exceeded, but never at the cost of a target's coverage.
    """

    structure: Structure
    serial: bool = False
    weight: float = 1.0
    limits: tuple[Limit, ...] = ()

    def __post_init__(self) -> None:
        self.structure.require_volume()
        if not 0 <= self.weight <= 100:
            raise InputError(
                "An organ's sparing weight must be from 0 to 100.", "Use 1 for the usual effort."
            )

    @classmethod
    def usual(cls, structure: Structure, standard_name: str) -> "Organ":
        """The organ as planners usually spare the one with this TG-263 name."""
        return cls(structure, standard_name.lower().startswith(_SERIAL))


@dataclass(frozen=True)
class Technique:
    """Coplanar modulated 6 MV beams. A stereotactic plan lets the target get hot, for a steeper fall-off."""

    gantry_deg: tuple[float, ...] = FULL_ARC_DEG
    stereotactic: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.gantry_deg) <= MOST_DIRECTIONS or not all(map(math.isfinite, self.gantry_deg)):
            raise InputError(f"A plan needs 1 to {MOST_DIRECTIONS} gantry angles.", "Give them in degrees.")

    @property
    def is_arc(self) -> bool:
        """Whether the angles are so many that they stand for arcs, and not for fixed fields."""
        return len(self.gantry_deg) >= FEWEST_IN_ARC

    @property
    def highest_dose(self) -> float:
        """The most that an acceptable plan gives anywhere, over the top prescription."""
        return 1.6 if self.stereotactic else 1.15
