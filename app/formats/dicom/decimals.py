"""Long decimal strings, such as ContourData and DVHData, straight from bytes to an array."""

import numpy as np
from numpy.typing import NDArray


def parse_decimals(raw: bytes) -> NDArray[np.float64] | None:
    """None unless every backslash-separated value is a finite number."""
    try:
        values = np.fromstring(raw, sep="\\")
    except ValueError:
        return None
    # NumPy reads a blank value as -1.
    blank = b" " in raw and b"\\\\" in b"\\" + raw.replace(b" ", b"") + b"\\"
    whole = len(values) == raw.count(b"\\") + 1 and not blank
    return values if whole and np.isfinite(values).all() else None
