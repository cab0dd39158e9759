"""How counts and chances read, in every tool."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if abs(count) == 1 else 's'}"


def chance_words(chance: float) -> str:
    """No model is ever certain."""
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
