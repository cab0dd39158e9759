"""A drawing as SVG, for the page and the PDF alike.

A nomogram has hundreds of ticks, and a template would spend several milliseconds escaping their numbers.
Here only `_text` and the description carry a string from outside; all else is a number or a fixed word.
"""

from html import escape

from markupsafe import Markup

from app.toolkit.display.charts import INKS, Ink
from app.toolkit.display.drawings import Box, Dot, Drawing, Label, Lines, Scale, Shape

DASHES = {"solid": "none", "dashed": "7 4", "dotted": "1.5 3.5", "dashdot": "8 3 1.5 3"}
_LINE_HEIGHT = 18


def drawing_svg(drawing: Drawing) -> Markup:
    width, height = drawing.width, drawing.height
    return Markup(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height:g}" width="{width:g}" '
        f'height="{height:g}" role="img" aria-label="{escape(printable(drawing.description))}" '
        f'font-family="Inter, sans-serif">{"".join(map(_shape, drawing.shapes))}</svg>'
    )


def _shape(shape: Shape) -> str:
    match shape:
        case Lines():
            return _lines(shape)
        case Box():
            return _box(shape)
        case Scale():
            return _scale(shape)
        case Label():
            return _text(shape.x, shape.y, shape.text, _look(shape.ink, shape.size, shape.anchor, shape.bold))
        case Dot():
            place = f'cx="{shape.x:g}" cy="{shape.y:g}" r="{shape.radius:g}"'
            return f'<circle {place} fill="{INKS[shape.ink]}" stroke="#fff" stroke-width="1.5"/>'


def _look(ink: Ink, size: float, anchor: str = "middle", bold: bool = False) -> str:
    weight = 600 if bold else 400
    return f' fill="{INKS[ink]}" font-size="{size:g}" text-anchor="{anchor}" font-weight="{weight}"'


def _text(x: float, y: float, text: str, look: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{look}>{escape(printable(text), quote=False)}</text>'


def _lines(lines: Lines) -> str:
    ink, end = INKS[lines.ink], "Z" if lines.closed else ""
    data = "".join("M" + " ".join([f"{x:g},{y:g}" for x, y in path]) + end for path in lines.paths if path)
    fill = f'fill="{ink}" fill-opacity="{lines.fill:g}" fill-rule="evenodd"' if lines.fill else 'fill="none"'
    stroke = f'stroke="{ink}" stroke-width="{lines.width:g}" stroke-dasharray="{DASHES[lines.stroke]}"'
    heads = f'<path d="{_arrowheads(lines)}" fill="{ink}"/>' if lines.arrow else ""
    return f'<path d="{data}" {fill} {stroke} stroke-linejoin="round"/>{heads}'


def _arrowheads(lines: Lines) -> str:
    """Arrowheads as path data, since a marker needs an ID, and a page holds several drawings."""
    heads = []
    for path in lines.paths:
        if len(path) > 1 and path[-1] != path[-2]:
            tip, before = complex(*path[-1]), complex(*path[-2])
            ahead = (tip - before) / abs(tip - before) * (6 + 1.5 * lines.width)
            corners = (tip + ahead * corner for corner in (0.25, -1 + 0.55j, -1 - 0.55j))
            heads.append("M" + " ".join(f"{corner.real:.1f},{corner.imag:.1f}" for corner in corners) + "Z")
    return "".join(heads)


def _box(box: Box) -> str:
    ink = INKS[box.ink]
    x, y = box.x - box.width / 2, box.y - box.height / 2
    place = f'x="{x:g}" y="{y:g}" width="{box.width:g}" height="{box.height:g}"'
    look = f'fill="{ink}" fill-opacity="0.1" stroke-width="2.5"' if box.lit else 'fill="#fff"'
    top = box.y + 4.5 - _LINE_HEIGHT * (len(box.text) - 1) / 2
    return f'<rect {place} rx="8" stroke="{ink}" {look}/>' + "".join(
        _text(
            box.x,
            top + _LINE_HEIGHT * row,
            line,
            _look("black" if box.lit else "grey", 13, bold=box.lit and not row),
        )
        for row, line in enumerate(box.text)
    )


def _scale(scale: Scale) -> str:
    side, y = -1 if scale.text_above else 1, f"{scale.y:g}"
    major = "".join([f"M{x:g},{y}v{7 * side}" for x, _ in scale.ticks])
    minor = "".join([f"M{x:g},{y}v{4 * side}" for x in scale.minor_ticks])
    text_y = scale.y + (-11 if scale.text_above else 20)
    return (
        f'<path d="M{scale.start:g},{y}H{scale.end:g}{major}{minor}" fill="none" stroke="{INKS["black"]}"/>'
        f"<g{_look('black', 11)}>{''.join([_text(x, text_y, text) for x, text in scale.ticks])}</g>"
    )


def printable(text: str) -> str:
    """Text without control characters, which XML forbids and a name from a file can hold."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
