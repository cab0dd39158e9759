"""A drawing's lines as SVG path data."""

from app.toolkit.drawings import Lines

DASHES = {"solid": "none", "dashed": "7 4", "dotted": "1.5 3.5", "dashdot": "8 3 1.5 3"}


def path_data(lines: Lines) -> str:
    end = "Z" if lines.closed else ""
    return "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in path) + end for path in lines.paths if path)


def arrowheads(lines: Lines) -> str:
    """As paths, since a marker needs an ID, and a page holds several drawings."""
    heads = []
    for path in lines.paths:
        if len(path) > 1 and path[-1] != path[-2]:
            tip, before = complex(*path[-1]), complex(*path[-2])
            ahead = (tip - before) / abs(tip - before) * (6 + 1.5 * lines.width)
            corners = (tip + ahead * corner for corner in (0.25, -1 + 0.55j, -1 - 0.55j))
            heads.append("M" + " ".join(f"{corner.real:.1f},{corner.imag:.1f}" for corner in corners) + "Z")
    return "".join(heads)
