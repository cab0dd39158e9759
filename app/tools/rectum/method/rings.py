"""One cross-section of the rectum as a ring of points that correspond with any other ring's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.tools.rectum.method.surface import Floats
from app.tools.rectum.schemas import POINTS

Loop = NDArray[np.complex128]  # x + iy, anticlockwise, without a repeated last point

_DENSE = 128
_CIRCLE = np.exp(2j * np.pi * np.arange(_DENSE) / _DENSE)


def ring_of(outlines: Sequence[Floats]) -> Floats:
    """POINTS points (x, y), evenly spaced around the section, starting at its front (towards −y).

    The start is where the ring best matches a circle that starts at its front. That depends on the whole
    outline, so it doesn't jump with one bump, as the most anterior point would.
    """
    loops = sorted((_anticlockwise(outline @ [1, 1j]) for outline in outlines), key=_area, reverse=True)
    loop = loops[0]
    for other in loops[1:]:
        loop = _joined(loop, other)
    phase = np.angle(np.vdot(_CIRCLE, _along(loop, np.arange(_DENSE) / _DENSE)))
    ring = _along(loop, np.arange(POINTS) / POINTS - 0.25 - phase / (2 * np.pi))
    # Chords cut corners. Moving each point outward gives the section its area back.
    outward = -0.5j * (_next(ring) - np.concatenate([ring[-1:], ring[:-1]]))
    ring = ring + outward * (sum(map(_area, loops)) - _area(ring)) / np.vdot(outward, outward).real
    return np.column_stack([ring.real, ring.imag])


def _next(loop: Loop) -> Loop:
    return np.concatenate([loop[1:], loop[:1]])


def _area(loop: Loop) -> float:
    return float(np.vdot(loop, _next(loop)).imag) / 2


def _anticlockwise(loop: Loop) -> Loop:
    return loop if _area(loop) > 0 else loop[::-1]


def _along(loop: Loop, fractions: Floats) -> Loop:
    closed = np.concatenate([loop, loop[:1]])
    distance = np.concatenate([[0], np.abs(closed[1:] - loop).cumsum()])
    return np.interp(fractions % 1 * distance[-1], distance, closed)


def _joined(loop: Loop, other: Loop) -> Loop:
    """One loop around both, there and back along a thread at their narrowest gap."""
    loop, other = (_along(each, np.arange(2 * _DENSE) / (2 * _DENSE)) for each in (loop, other))
    i, j = divmod(int(np.abs(loop[:, None] - other).argmin()), len(other))
    return np.concatenate([loop[: i + 1], other[j:], other[: j + 1], loop[i:]])
