"""The stores of the cache: a file that one machine's processes share, or memory.

The cache is a store of its own, since the shared state holds no query.

A key is the hash of a request followed by the hash of the settings. A claim tells other processes
to wait for the entry. It lapses unless it is renewed, so a process that dies holds nobody up.
"""

import asyncio
import math
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, Protocol

from searchpool.state.database import PAGE_BYTES, CacheFile, DamagedError, Use
from searchpool.state.store import StoreError

REQUEST_CHARS = 32
"""Of a key, the part that stands for the request."""
CLAIM_SECONDS = 3.0


class Entry(NamedTuple):
    key: str
    stored_at: float
    expires_at: float
    """Infinite in a recording. Such an entry is never deleted, and only recorded anew."""
    body: bytes


class Contents(NamedTuple):
    entries: int
    bytes: int


class CacheStore(Protocol):
    """Each step connects if need be, takes a bounded time, and raises only `StoreError`."""

    async def get(self, key: str) -> Entry | None:
        """It may have expired."""

    async def newest(self, request: str) -> Entry | None:
        """The entry of a request under whichever settings."""

    async def claim(self, key: str, seen: Entry | None) -> bool:
        """False if another holds the claim, or the entry is no longer the one that was seen."""

    async def renew(self, keys: Collection[str]) -> None: ...

    async def release(self, key: str, entry: Entry | None) -> None:
        """End any claim, and keep the entry if there is room for it."""

    async def contents(self) -> Contents: ...

    async def clear(self) -> None: ...

    async def close(self) -> None: ...


_BYTES_PER_ENTRY = 400


class MemoryCache:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._bytes = 0

    async def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    async def newest(self, request: str) -> Entry | None:
        return next(
            (e for e in reversed(self._entries.values()) if e.key.startswith(request)), None
        )

    async def claim(self, key: str, seen: Entry | None) -> bool:
        return True

    async def renew(self, keys: Collection[str]) -> None:
        pass

    async def release(self, key: str, entry: Entry | None) -> None:
        if entry is None or _size(entry) > self._most_bytes // 2:
            return
        entries = self._entries
        if key in entries:
            self._bytes -= _size(entries.pop(key))
        entries[key] = entry
        self._bytes += _size(entry)
        while entries and (
            self._bytes > self._most_bytes
            or next(iter(entries.values())).expires_at < entry.stored_at
        ):
            self._bytes -= _size(entries.popitem(last=False)[1])

    async def contents(self) -> Contents:
        return Contents(len(self._entries), self._bytes)

    async def clear(self) -> None:
        self._entries.clear()
        self._bytes = 0

    async def close(self) -> None:
        pass


def _size(entry: Entry) -> int:
    return len(entry.body) + _BYTES_PER_ENTRY


Step = Callable[[Connection], Any]

_MOST_LOG_PAGES = 1000
_TIDY_SECONDS = 1.0
_ROWS_PER_DELETE = 100
_ROWS_PER_EVICTION = 4

_RECORDED = "9e999"
_SELECT = "SELECT key, stored_at, expires_at, CAST(body AS BLOB), crc FROM entries"
_CLAIM = f"""
INSERT INTO claims SELECT ?1, ?2 WHERE (SELECT stored_at FROM entries WHERE key = ?1) IS ?3
ON CONFLICT (key) DO UPDATE SET at = ?2 WHERE abs(at - ?2) > {CLAIM_SECONDS}"""
_PUT = f"""
INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT (key) DO UPDATE SET stored_at = ?2, expires_at = ?3, crc = ?4, body = ?5
WHERE ?3 = {_RECORDED} OR expires_at < {_RECORDED}"""
_DELETE_OLDEST = """
DELETE FROM entries WHERE rowid IN
(SELECT rowid FROM entries WHERE expires_at < ? ORDER BY expires_at LIMIT ?)"""


class SqliteCache:
    def __init__(self, path: Path, use: Use, most_bytes: int, clock: Callable[[], float]) -> None:
        pages = most_bytes // PAGE_BYTES
        log_pages = _MOST_LOG_PAGES if use == "record" else min(_MOST_LOG_PAGES, pages // 8)
        self._most_pages = math.inf if use == "record" else pages - 2 * log_pages
        self._file = CacheFile(path, use, log_pages)
        self._use = use
        self._clock = clock
        self._queued: list[tuple[Step, asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._tidier: asyncio.Task[None] | None = None
        self._followed_at = 0.0

    async def get(self, key: str) -> Entry | None:
        return await self._read("WHERE key = ?", key)

    async def newest(self, request: str) -> Entry | None:
        return await self._read(
            "WHERE key > ?1 AND key < ?1 || 'g' ORDER BY stored_at DESC", request
        )

    async def claim(self, key: str, seen: Entry | None) -> bool:
        values = key, self._clock(), seen and seen.stored_at
        return bool(await self._write(lambda db: db.execute(_CLAIM, values).rowcount))

    async def renew(self, keys: Collection[str]) -> None:
        rows = [(self._clock(), key) for key in keys]
        await self._write(lambda db: db.executemany("UPDATE claims SET at = ? WHERE key = ?", rows))

    async def release(self, key: str, entry: Entry | None) -> None:
        def step(db: Connection) -> None:
            db.execute("DELETE FROM claims WHERE key = ?", (key,))
            if entry and len(entry.body) < self._most_pages * PAGE_BYTES / 2:
                db.execute(_PUT, (*entry[:3], zlib.crc32(entry.body), entry.body))

        await self._write(step)
        self._tidy_soon()

    async def contents(self) -> Contents:
        def step(db: Connection) -> Contents:
            entries = _number(db, "SELECT count(*) FROM entries")
            return Contents(entries, _number(db, "PRAGMA page_count") * PAGE_BYTES)

        await self._delete_all_expired()
        return await self._file.run(step)

    async def clear(self) -> None:
        await self._write(lambda db: db.execute(_DELETE_OLDEST, (math.inf, -1)))
        await self._file.run(_give_back_space)

    async def close(self) -> None:
        """It reconnects at its next step."""
        if tidier := self._tidier:
            tidier.cancel()
            await asyncio.wait([tidier])
        while self._writer:
            await asyncio.wait([self._writer])
        if self._file.is_open:  # A short command ends before `_tidy` has had its turn.
            with suppress(StoreError):
                await self._delete_all_expired()
        self._file.close()

    async def _read(self, condition: str, value: str) -> Entry | None:
        def step(db: Connection) -> Entry | None:
            match db.execute(f"{_SELECT} {condition} LIMIT 1", (value,)).fetchall():
                case []:
                    return None
                case [(str(key), float(at), float(until), bytes(body), crc)] if (
                    zlib.crc32(body) == crc
                ):
                    return Entry(key, at, until, body)
            raise DamagedError("an entry fails its checksum")

        if abs(self._clock() - self._followed_at) > _TIDY_SECONDS:
            self._followed_at = self._clock()
            await self._file.follow()
            self._tidy_soon()
        return await self._file.run(step)

    def _write(self, step: Step) -> asyncio.Future[Any]:
        """Group commit: the writes of one turn of the event loop share a transaction."""
        self._queued.append((step, done := asyncio.get_running_loop().create_future()))
        self._writer = self._writer or asyncio.create_task(self._write_queued())
        return done

    async def _write_queued(self) -> None:
        try:
            outcomes = await self._file.run(self._apply_queued, writes=True)
        except StoreError as error:
            outcomes = [error] * len(self._queued)
        finally:
            queued, self._queued, self._writer = self._queued, [], None
        for (_, done), outcome in zip(queued, outcomes, strict=True):
            if not done.cancelled():
                (done.set_exception if isinstance(outcome, StoreError) else done.set_result)(
                    outcome
                )

    def _apply_queued(self, db: Connection) -> list[Any]:
        outcomes = [step(db) for step, _ in self._queued]
        while _number(db, "PRAGMA page_count") > self._most_pages:
            if _number(db, "PRAGMA freelist_count"):
                db.execute("PRAGMA incremental_vacuum(1)").fetchall()
            elif not db.execute(_DELETE_OLDEST, (math.inf, _ROWS_PER_EVICTION)).rowcount:
                break
        return outcomes

    def _tidy_soon(self) -> None:
        if self._use != "replay" and (self._tidier is None or self._tidier.done()):
            self._tidier = asyncio.create_task(self._tidy())

    async def _tidy(self) -> None:
        with suppress(StoreError):  # The next search meets the same fault, and reports it.
            if self._use == "record":  # So that a copy made during the run lacks little.
                await asyncio.sleep(_TIDY_SECONDS)
                await self._file.run(lambda db: db.execute("PRAGMA wal_checkpoint").fetchall())
                return
            while (due := await self._delete_all_expired()) < math.inf:
                await asyncio.sleep(min(60, due - self._clock()) + _TIDY_SECONDS)
                await self._file.follow()
            await self._file.run(_give_back_space)

    async def _delete_all_expired(self) -> float:
        """A few at a time, so that searches go on. Returns when the next entry expires."""
        if self._use == "replay":
            return math.inf
        first = "SELECT coalesce(min(expires_at), 9e999) FROM entries"
        while (due := await self._file.run(lambda db: _number(db, first))) < self._clock():
            await self._write(self._delete_expired)
        return float(due)

    def _delete_expired(self, db: Connection) -> None:
        db.execute(_DELETE_OLDEST, (self._clock(), _ROWS_PER_DELETE))
        db.execute("DELETE FROM claims WHERE at < ?", (self._clock() - CLAIM_SECONDS,))


def _number(db: Connection, query: str) -> Any:
    (number,) = db.execute(query).fetchone()
    if not isinstance(number, int | float):
        raise DamagedError("a number has become text")
    return number


def _give_back_space(db: Connection) -> None:
    db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
