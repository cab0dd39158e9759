"""How a result reads, as data. The page, the PDF and the terminal all show this one description.

A record keeps the presentation that was saved with it, so it reads the same in later releases. Fields
can be added here with a default; none can be removed or changed without a migration.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.charts import Chart
from app.toolkit.display.drawings import Drawing


class KeyNumber(Frozen):
    label: str
    value: str
    unit: str = ""
    note: str = ""  # "95% interval 2.2 to 8.3"


class Text(Frozen):
    type: Literal["text"] = "text"
    title: str = ""
    paragraphs: tuple[str, ...]
    verbatim: bool = False  # equations, or text to copy: one line a paragraph


class Facts(Frozen):
    type: Literal["facts"] = "facts"
    title: str = ""
    items: tuple[tuple[str, str], ...]


class Table(Frozen):
    """A table of text, whose first column names the row."""

    type: Literal["table"] = "table"
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str = ""

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if not self.columns or any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("Each row of a table needs one cell for each column.")
        return self


Block = Annotated[Text | Facts | Table | Chart | Drawing, Field(discriminator="type")]


class Section(Frozen):
    title: str = ""
    blocks: tuple[Block, ...]
    folded: bool = False  # detail: closed on the page until asked for, and left out of the terminal


class Presentation(Frozen):
    headline: str  # one plain sentence that answers the question
    tone: Literal["positive", "neutral", "caution", "negative"] = "neutral"
    numbers: tuple[KeyNumber, ...] = ()
    sections: tuple[Section, ...] = ()
    one_page: bool = False  # its PDF is set tightly, to take one page where it fits

    def blocks(self) -> Iterator[Block]:
        for section in self.sections:
            yield from section.blocks
