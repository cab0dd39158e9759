"""How far each beam's gantry turns. Reading a plan doesn't walk its control points."""

from dataclasses import dataclass
from typing import Any

from app.formats.dicom.elements import Item
from app.formats.dicom.files import read_dataset
from app.formats.dicom.plan import Beam, Plan


@dataclass(frozen=True)
class TurningBeam(Beam):
    """A beam with how far its gantry turns each way. An arc that goes there and back turns both."""

    clockwise_deg: float = 0
    anticlockwise_deg: float = 0

    @property
    def gantry(self) -> str:
        start, net = self.gantry_deg or 0, self.clockwise_deg - self.anticlockwise_deg
        ways = [way for way, turn in (("CW", self.clockwise_deg), ("CCW", self.anticlockwise_deg)) if turn]
        return (
            f"{start:g}° {' and '.join(ways)} to {round(start + net, 1) % 360:g}°" if ways else f"{start:g}°"
        )


def turning_beams(plan: Plan) -> list[TurningBeam]:
    top = read_dataset(plan.source)
    items = {
        item.integer("BeamNumber") or 0: item
        for item in (*top.items("BeamSequence"), *top.items("IonBeamSequence"))
    }
    return [TurningBeam(**vars(beam), **_turns(items[beam.number])) for beam in plan.beams]


def _turns(beam: Item) -> dict[str, Any]:
    """The degrees turned each way. A control point states what changes, and the next step's direction."""
    clockwise, anticlockwise, angle, direction = 0.0, 0.0, None, ""
    for point in (*beam.items("ControlPointSequence"), *beam.items("IonControlPointSequence")):
        if (reached := point.number("GantryAngle")) is not None:
            step = 0 if angle is None else (reached - angle) % 360
            if direction == "CW" or (direction != "CC" and step <= 180):
                clockwise += step
            else:
                anticlockwise += -step % 360
            angle = reached
        direction = point.text("GantryRotationDirection") or direction
    return {"clockwise_deg": clockwise, "anticlockwise_deg": anticlockwise}
