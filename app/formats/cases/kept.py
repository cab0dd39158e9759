"""Results from a case's files, such as DVHs, kept for as long as the case is loaded."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

from app.notices import Notice, collecting, report

T = TypeVar("T")
_MOST_RESULTS = 800
RESULT_BYTES = _MOST_RESULTS * 20_000  # The largest kind is a DVH.
MOST_LARGE_RESULTS = 8
LARGE_RESULT_BYTES = MOST_LARGE_RESULTS * 2_000_000  # Such as a rectum's coverage map.


class KeptResults:
    """The latest results. Each one's notices are reported whenever it is used."""

    def __init__(self, most: int = _MOST_RESULTS) -> None:
        results = LRUCache[Hashable, Any](most)
        self._recall = cached(results, key=lambda key, _: key, lock=Lock())(_with_notices)

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result under a key, computed if it isn't kept. The key must hold all that it depends on."""
        result, notices = self._recall(key, compute)
        report(*notices)
        return cast(T, result)


def _with_notices(_key: Hashable, compute: Callable[[], object]) -> tuple[object, list[Notice]]:
    with collecting() as noticed:
        return compute(), noticed
