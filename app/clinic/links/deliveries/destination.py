"""What a kind of link provides so that records can be sent to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from app.clinic.clinic import Clinic
from app.clinic.links.deliveries.orm import Delivery
from app.clinic.links.link import Kind, Link, S
from app.clinic.records.standing import Standing


@dataclass(frozen=True)
class Parcel:
    """A delivery with its content and its record."""

    delivery: Delivery
    content: bytes
    stands: Standing
    earlier: Sequence[Delivery]  # the reports of earlier decisions that may be there, oldest first


@dataclass(frozen=True)
class Destination(Generic[S]):
    """A kind of link that takes deliveries. kinds.py lists them.

    `send` and `recall` run again after a crash or a lost answer, so they must make no duplicate: derive the
    identifier in the other system from the delivery's `sha256`.
    """

    kind: Kind[S]
    takes: Callable[[S, str], bool]  # whether a link takes this item: REPORT, or an export's name
    automatic: Callable[[S], bool]  # whether a report goes as soon as its record is decided
    send: Callable[[Clinic, Link[S], Parcel], str]  # returns what the other system knows it by
    recall: Callable[[Clinic, Link[S], Parcel], None] | None = None  # marks it entered in error, if there
