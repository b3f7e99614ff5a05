"""Results kept in memory, bounded in bytes. New settings start with an empty cache."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from cachetools import TTLCache

from searchpool.model import Attempt

MAX_BYTES = 24 * 1024 * 1024

_BYTES_PER_MODEL = 1000


class ResultCache:
    def __init__(self, ttl: float, clock: Callable[[], float]) -> None:
        self._entries: TTLCache[str, tuple[Any, int]] = TTLCache(
            MAX_BYTES if ttl else 0, ttl, clock, getsizeof=lambda entry: entry[1]
        )

    def get(self, key: str) -> Any:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: str, result: object, size: int) -> None:
        size += sys.getsizeof(key)
        if size <= self._entries.maxsize // 4:
            self._entries[key] = (result, size)


def estimated_size(attempts: Iterable[Attempt], models: int) -> int:
    """A result's memory, from the replies that made it. One curly quote doubles a whole text."""
    received = sum(attempt.record.reply_bytes for attempt in attempts if attempt.record)
    return 2 * received + _BYTES_PER_MODEL * (1 + models)
