"""Iodine-125: its units and its decay."""

HALF_LIFE_DAYS = 59.4
U_PER_MCI = 1.27  # air-kerma strength for each millicurie of apparent activity


def to_mci(strength_u: float) -> float:
    return strength_u / U_PER_MCI


def decay_factor(days: float) -> float:
    """The share of its strength that a seed has after `days`; above 1 for days before."""
    return float(2 ** (-days / HALF_LIFE_DAYS))
