"""Long decimal strings, such as ContourData and DVHData, straight from bytes to an array."""

import numpy as np
from numpy.typing import NDArray

# loadtxt is NumPy's quickest and strictest parser, but it holds a line at several times its size.
_PIECE_BYTES = 1 << 16


def parse_decimals(raw: bytes) -> NDArray[np.float64] | None:
    """The backslash-separated values, or None unless every one is a finite number."""
    pieces, start = [], 0
    while start <= len(raw):
        stop = raw.find(b"\\", start + _PIECE_BYTES)
        stop = len(raw) if stop < 0 else stop
        piece = raw[start:stop].decode("latin-1")
        if not piece.strip():
            return None
        try:
            pieces.append(np.loadtxt([piece], delimiter="\\", comments=None, ndmin=1))
        except ValueError:
            return None
        start = stop + 1
    values = np.concatenate(pieces)
    return values if np.isfinite(values).all() else None
