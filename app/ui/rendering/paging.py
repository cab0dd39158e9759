"""One page of a long list, without counting the list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query

T = TypeVar("T")
PAGE_SIZE = 25
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int
    has_next: bool

    def place_json(self) -> dict[str, Any]:
        """What the API gives beside the rows of every list."""
        return {"page": self.number, "has_next": self.has_next}


def page_of(fetch: Callable[[int, int], Sequence[T]], number: int, size: int = PAGE_SIZE) -> Page[T]:
    """One page of what `fetch` gives for a count and an offset."""
    rows = fetch(size + 1, (number - 1) * size)
    return Page(rows[:size], number, len(rows) > size)
