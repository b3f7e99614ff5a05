"""The state that processes share: rate limits, key health, counters, logs and cached results.

The pool uses `shared.SharedState` and `shared.Ledger`, which work on any `store.Store`.
"""

from collections.abc import Callable
from pathlib import Path

from searchpool.state.database import Use
from searchpool.state.sqlite import SqliteCache, SqliteStore
from searchpool.state.store import CacheStore, Store


def open_store(url: str | None, file: Path, clock: Callable[[], float]) -> Store:
    """The Redis at `url`, or else the SQLite `file`. It connects when it is first used."""
    if url is None:
        return SqliteStore(file, clock)
    from searchpool.state.redis import RedisStore

    return RedisStore(url, clock)


def open_cache(
    where: Path | str, use: Use, most_bytes: int, clock: Callable[[], float]
) -> CacheStore:
    """`where` is a file, "memory", or the address of a Redis. It connects when it is first used."""
    if isinstance(where, Path):
        return SqliteCache(where, use, most_bytes, clock)
    if "://" not in where:
        return SqliteCache(None, "named", most_bytes, clock)
    from searchpool.state.redis import RedisCache

    return RedisCache(where, most_bytes)
