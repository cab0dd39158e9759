"""RTPLAN: the prescription, the fractions and the treatment beams."""

from dataclasses import dataclass, replace

from app.formats.dicom.elements import Item
from app.formats.dicom.files import read_dataset
from app.formats.dicom.tags import TAGS
from app.formats.sources import Source

_NOT_TREATMENT = ("SETUP", "OPEN_PORTFILM", "TRMT_PORTFILM")


@dataclass(frozen=True)
class Beam:
    """A treatment beam. `meterset` is for one fraction, in MU, MINUTE or NP; the unit may be empty."""

    number: int
    name: str = ""
    gantry_deg: float | None = None
    couch_deg: float | None = None
    collimator_deg: float | None = None
    meterset: float | None = None
    meterset_unit: str = "MU"
    isocentre_mm: tuple[float, ...] | None = None


@dataclass(frozen=True)
class FractionGroup:
    number: int
    fractions: int | None
    beam_numbers: frozenset[int]
    application_setups: frozenset[int]


@dataclass(frozen=True)
class Plan:
    """An RTPLAN. `prescriptions_gy` has each distinct target dose, ascending."""

    source: Source
    uid: str
    label: str
    frame_of_reference: str
    structure_set_uids: tuple[str, ...]
    prescriptions_gy: tuple[float, ...]
    fraction_groups: tuple[FractionGroup, ...]
    beams: tuple[Beam, ...]
    setup_beam_numbers: frozenset[int]
    is_brachy: bool
    name: str = ""
    is_high_dose_rate: bool = False
    radiation_types: frozenset[str] = frozenset()  # of the treatment beams, such as PHOTON
    patient_position: str = ""  # such as HFS

    @property
    def prescription_gy(self) -> float | None:
        return self.prescriptions_gy[0] if len(self.prescriptions_gy) == 1 else None

    @property
    def fraction_counts(self) -> tuple[int, ...]:
        """The fractions of each fraction group that treats, or none unless all state theirs."""
        treating = [group for group in self.fraction_groups if group.beam_numbers or group.application_setups]
        counts = tuple(group.fractions or 0 for group in treating or self.fraction_groups)
        return counts if all(counts) else ()

    @property
    def fractions(self) -> int | None:
        """The number of fractions; None for several fraction groups, which may or may not share days."""
        return self.fraction_counts[0] if len(self.fraction_counts) == 1 else None


def read_plan(source: Source) -> Plan:
    top = read_dataset(source)
    groups = list(top.items("FractionGroupSequence"))
    _check_complete(top, groups)
    metersets = {
        item.integer("ReferencedBeamNumber"): item.number("BeamMeterset")
        for group in groups
        for item in group.items("ReferencedBeamSequence")
    }
    beams, setup_numbers, radiation_types = [], set(), set()
    for item in (*top.items("BeamSequence"), *top.items("IonBeamSequence")):
        number = item.integer("BeamNumber") or 0
        if item.text("TreatmentDeliveryType") in _NOT_TREATMENT:
            setup_numbers.add(number)
        # Older Eclipse calls its setup fields TREATMENT, and gives them no meterset.
        elif metersets.get(number) or not any(metersets.values()):
            beams.append(_beam(item, number, metersets.get(number)))
            radiation_types.add(item.text("RadiationType").upper())
    treating = {beam.number for beam in beams}
    if len(treating) < len(beams):
        raise top.stream.damaged("Two of its beams have the same number.")
    if not beams and not setup_numbers:
        treating = {number or 0 for number, mu in metersets.items() if mu or not any(metersets.values())}
    fraction_groups = [_fraction_group(group, treating) for group in groups]
    # Both the fraction scheme and its list of beams are optional. With one group, every beam is in it.
    if len(groups) < 2 and not metersets:
        only = _fraction_group(top.first("FractionGroupSequence"), treating)
        fraction_groups = [replace(only, beam_numbers=frozenset(treating))]
    return Plan(
        source=source,
        uid=top.text("SOPInstanceUID"),
        label=top.text("RTPlanLabel") or source.name,
        frame_of_reference=top.text("FrameOfReferenceUID"),
        structure_set_uids=top.references("ReferencedStructureSetSequence"),
        prescriptions_gy=_prescriptions_gy(top),
        fraction_groups=tuple(fraction_groups),
        beams=tuple(sorted(beams, key=lambda beam: beam.number)),
        setup_beam_numbers=frozenset(setup_numbers),
        is_high_dose_rate=top.text("BrachyTreatmentType").upper() == "HDR",
        is_brachy="ApplicationSetupSequence" in top or bool(top.text("BrachyTreatmentTechnique")),
        name=top.text("RTPlanName"),
        radiation_types=frozenset(radiation_types - {""}),
        patient_position=top.first("PatientSetupSequence").text("PatientPosition").upper(),
    )


def referenced_parts(group: Item) -> tuple[frozenset[int], frozenset[int]]:
    """The numbers of the beams, and of the brachytherapy setups, that a fraction group refers to."""
    beams, setups = (
        frozenset(item.integer(f"{part}Number") or 0 for item in group.items(f"{part}Sequence"))
        for part in ("ReferencedBeam", "ReferencedBrachyApplicationSetup")
    )
    return beams, setups


def _check_complete(top: Item, groups: list[Item]) -> None:
    """Refuse a plan that ends before what it promises. One cut between two elements is well formed."""
    last = max(top.fields)
    has_beams = "BeamSequence" in top or "IonBeamSequence" in top
    lacks_beams = not has_beams and any(group.integer("NumberOfBeams") for group in groups)
    lacks_setups = any(group.integer("NumberOfBrachyApplicationSetups") for group in groups)
    if (
        last < TAGS["FractionGroupSequence"]
        or (lacks_beams and last < TAGS["IonBeamSequence"])
        or (lacks_setups and last < TAGS["ApplicationSetupSequence"])
    ):
        raise top.stream.damaged("The plan is cut short (truncated).")


def _prescriptions_gy(top: Item) -> tuple[float, ...]:
    """The distinct target doses to sites and volumes or, where there are none, to points."""
    to_volumes, to_points = set[float](), set[float]()
    for item in top.items("DoseReferenceSequence"):
        dose_gy = item.number("TargetPrescriptionDose")
        if dose_gy and dose_gy > 0 and item.text("DoseReferenceType") != "ORGAN_AT_RISK":
            at_point = item.text("DoseReferenceStructureType") in ("POINT", "COORDINATES")
            (to_points if at_point else to_volumes).add(round(dose_gy, 3))
    return tuple(sorted(to_volumes or to_points))


def _fraction_group(group: Item, treating: set[int]) -> FractionGroup:
    beams, setups = referenced_parts(group)
    fractions = max(group.integer("NumberOfFractionsPlanned") or 0, 0) or None
    number = group.integer("FractionGroupNumber")
    return FractionGroup(1 if number is None else number, fractions, beams & treating, setups)


def _beam(item: Item, number: int, meterset: float | None) -> Beam:
    points = "ControlPointSequence" if "ControlPointSequence" in item else "IonControlPointSequence"
    start = item.first(points)
    return Beam(
        number=number,
        name=item.text("BeamName"),
        gantry_deg=start.number("GantryAngle"),
        couch_deg=start.number("PatientSupportAngle"),
        collimator_deg=start.number("BeamLimitingDeviceAngle"),
        meterset=meterset,
        meterset_unit=item.text("PrimaryDosimeterUnit"),
        isocentre_mm=tuple(start.numbers("IsocenterPosition", 3)) if start.raw("IsocenterPosition") else None,
    )
