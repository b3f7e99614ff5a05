"""State that every process shares."""

from collections.abc import Callable
from pathlib import Path

from searchpool.state.cache import CacheStore, MemoryCache, SqliteCache
from searchpool.state.database import Use
from searchpool.state.sqlite import SqliteStore
from searchpool.state.store import Store


def open_store(url: str | None, file: Path, clock: Callable[[], float]) -> Store:
    """The store that `state_url` names, or else the one in `file`. Nothing is connected yet."""
    if url is None:
        return SqliteStore(file, clock)
    from searchpool.state.redis import RedisStore

    return RedisStore(url, clock)


def open_cache(
    where: Path | str, use: Use, most_bytes: int, clock: Callable[[], float]
) -> CacheStore:
    """`where` is a file, `memory`, or the address of a Redis. Nothing is connected yet."""
    if isinstance(where, Path):
        return SqliteCache(where, use, most_bytes, clock)
    if "://" not in where:
        return MemoryCache(most_bytes)
    from searchpool.state.redis import RedisCache

    return RedisCache(where, most_bytes)
