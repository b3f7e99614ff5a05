"""The store and the cache that one machine's processes share: `state.db` and `cache.db`."""

import asyncio
import json
import math
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from searchpool.concurrency import cancel
from searchpool.scheduling.rate import Booking, Limit, Pace, book
from searchpool.state.database import (
    PAGE_BYTES,
    WAL_PAGES,
    Database,
    GroupCommit,
    Schema,
    Use,
    select,
)
from searchpool.state.store import (
    CLAIM_SECONDS,
    REFUNDED,
    Cap,
    Changes,
    Contents,
    Entry,
    StoreError,
)

# Version 1 had a table of attempts, and a column records.crc, which its files keep unused.
STATE_SCHEMA = Schema(
    application_id=0,
    version=2,
    script="""
CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, value TEXT, seq INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS records_by_seq ON records (seq);
CREATE TABLE IF NOT EXISTS counters (grp TEXT, field TEXT, total REAL, PRIMARY KEY (grp, field))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS groups (grp TEXT PRIMARY KEY, expires_at REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS logs (id INTEGER PRIMARY KEY, log TEXT, expires_at REAL, line TEXT);
CREATE INDEX IF NOT EXISTS logs_by_name ON logs (log);
DROP TABLE IF EXISTS attempts;""",
)

# Recordings are passed between machines, so this format stays as it is. That includes `crc`, a
# checksum of the body, which is written but never read.
_CACHE_SCHEMA = Schema(
    application_id=int.from_bytes(b"spoc"),
    version=1,
    script="""
CREATE TABLE IF NOT EXISTS entries
    (key TEXT UNIQUE, stored_at REAL, expires_at REAL, crc INT, body BLOB);
CREATE INDEX IF NOT EXISTS entries_by_expiry ON entries (expires_at);
CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, at REAL) WITHOUT ROWID;""",
)

_NEVER = "9e999"
"""Infinity in SQL: when a recorded entry expires."""
_SELECT_ENTRY = "SELECT key, stored_at, expires_at, body FROM entries"
_CLAIM = f"""
INSERT INTO claims SELECT ?1, ?2 WHERE (SELECT stored_at FROM entries WHERE key = ?1) IS ?3
ON CONFLICT (key) DO UPDATE SET at = ?2 WHERE abs(at - ?2) > {CLAIM_SECONDS}"""
_UNCLAIM = "DELETE FROM claims WHERE key = ?"
_PUT_ENTRY = f"""
INSERT INTO entries VALUES (?1, ?2, ?3, ?5, ?4)
ON CONFLICT (key) DO UPDATE SET stored_at = ?2, expires_at = ?3, body = ?4, crc = ?5
WHERE ?3 = {_NEVER} OR expires_at < {_NEVER}"""
_DELETE_OLDEST = """
DELETE FROM entries WHERE rowid IN
(SELECT rowid FROM entries WHERE expires_at < ? ORDER BY expires_at LIMIT ?)"""

_WRITE_BEHIND_SECONDS = 0.02
_TIDY_SECONDS = 1.0
_ROWS_PER_DELETE = 100
_ROWS_PER_EVICTION = 4

_Request = tuple[str, Limit, float, float]
"""The arguments of `SqliteStore.book`."""
_Step = Callable[[Connection], Any]


class SqliteStore:
    """A `Store`. Each write of a record takes the next `seq`, which makes the feed of changes."""

    name = "sqlite"

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.database = Database(path, STATE_SCHEMA, "state")
        self._bookings = GroupCommit(self.database, self._book_all)
        self._last_read: tuple[Connection | None, int] = None, 0
        """The connection that last read the feed, and the file's `data_version` at the time."""

    async def changes(self, cursor: str | None) -> Changes:
        def step(db: Connection) -> Changes:
            # A new connection may be to another file, where the cursor means nothing.
            since = cursor if db is self._last_read[0] else None
            this_read = db, db.execute("PRAGMA data_version").fetchone()[0]
            if since is not None and this_read == self._last_read:  # No other process has written.
                return Changes({}, since, complete=False)
            self.database.check_version(db)
            records, seq = {}, int(since or 0)
            query = "SELECT name, value, seq FROM records WHERE seq > ?"
            for name, value, written in select(db, query, (seq,), str, str, int):
                records[name], seq = value, max(seq, written)
            self._last_read = this_read
            return Changes(records, str(seq), complete=since is None)

        self.database.check_file(self._clock())
        return await self.database.run(step)

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> Booking:
        return await self._bookings.submit((name, limit, within, least_turn))

    async def book_and_sync(
        self, name: str, limit: Limit, within: float, least_turn: float, cursor: str
    ) -> tuple[Booking, Changes]:
        self.database.check_file(self._clock())
        return await self.book(name, limit, within, least_turn), await self.changes(cursor)

    async def swap(self, name: str, old: str, new: str) -> tuple[bool, str]:
        def step(db: Connection) -> tuple[bool, str]:
            if (current := _read_record(db, name)) != old:
                return False, current
            _write_record(db, name, new)
            return True, new

        return await self.database.run(step, writes=True)

    async def count(
        self, group: str, amounts: Mapping[str, float], ttl: float, caps: Sequence[Cap] = ()
    ) -> tuple[bool, dict[str, float]]:
        """This has no group commit, which would go on to add the amounts of a cancelled call."""

        def step(db: Connection) -> tuple[bool, dict[str, float]]:
            self._extend_group(db, group, ttl)
            capped = (p + field for cap in caps for field in cap.fields for p in ("", REFUNDED))
            totals = _read_totals(db, group, {*amounts, *capped})
            if not all(cap.allows(totals, cap.used(amounts)) for cap in caps):
                return False, totals
            added = {field: totals[field] + amount for field, amount in amounts.items()}
            _write_totals(db, group, added)
            return True, totals | added

        return await self.database.run(step, writes=True)

    async def restore(self, group: str, totals: Mapping[str, float], ttl: float) -> None:
        def step(db: Connection) -> None:
            self._extend_group(db, group, ttl)
            stored = _read_totals(db, group, totals)
            _write_totals(db, group, {f: total for f, total in totals.items() if total > stored[f]})

        await self.database.run(step, writes=True)

    async def totals(self, group: str) -> dict[str, float]:
        query = """SELECT field, total FROM counters JOIN groups USING (grp)
        WHERE grp = ? AND expires_at > ?"""
        values = group, self._clock()
        return dict(await self.database.run(lambda db: select(db, query, values, str, float)))

    async def keep(self, log: str, lines: Sequence[str], ttl: float, most: int) -> None:
        def step(db: Connection) -> None:
            expires_at = self._clock() + ttl
            rows = [(log, expires_at, line) for line in lines]
            db.executemany("INSERT INTO logs VALUES (NULL, ?, ?, ?)", rows)
            first_out = "SELECT id FROM logs WHERE log = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2"
            db.execute(f"DELETE FROM logs WHERE log = ?1 AND id <= ({first_out})", (log, most))

        await self.database.run(step, writes=True)

    async def kept(self, log: str) -> list[str]:
        query = "SELECT line FROM logs WHERE log = ? AND expires_at > ? ORDER BY id DESC"
        rows = await self.database.run(lambda db: select(db, query, (log, self._clock()), str))
        return [line for (line,) in rows]

    async def close(self) -> None:
        await self._bookings.finish()
        self.database.close()

    def _book_all(self, db: Connection, requests: list[_Request]) -> list[Booking]:
        """Each record is read and written once, however many slots are booked on it."""
        now, bookings = self._clock(), []
        booked: dict[str, Pace] = {}
        for name, limit, within, least_turn in requests:
            pace = booked.get(name) or Pace.decode(_read_record(db, name))
            bookings.append(booking := book(pace, limit, now, within, least_turn))
            if booking.start_at is not None:
                booked[name] = booking.pace
        for name, pace in booked.items():
            _write_record(db, name, pace.encode())
        return bookings

    def _extend_group(self, db: Connection, group: str, ttl: float) -> None:
        """Whenever a group starts, as one does each hour of use, delete all that has expired."""
        now = self._clock()
        extend = "UPDATE groups SET expires_at = ? WHERE grp = ? AND expires_at > ?"
        if not db.execute(extend, (now + ttl, group, now)).rowcount:
            expired = "FROM groups WHERE expires_at <= ?"
            db.execute(f"DELETE FROM counters WHERE grp IN (SELECT grp {expired})", (now,))
            db.execute(f"DELETE {expired}", (now,))
            db.execute("DELETE FROM logs WHERE expires_at <= ?", (now,))
            db.execute("INSERT INTO groups VALUES (?, ?)", (group, now + ttl))


class SqliteCache:
    """A `CacheStore` in a file, or in memory if there is no `path`.

    One background task deletes entries as they expire, so that no old query stays on disk.
    Another writes behind: an entry that closely follows the last waits a moment, and shares a
    commit with the next ones. Its claim ends in that commit, so no other process pays for it again.
    """

    def __init__(
        self, path: Path | None, use: Use, most_bytes: int, clock: Callable[[], float]
    ) -> None:
        pages = most_bytes // PAGE_BYTES
        wal_pages = WAL_PAGES if use == "record" else min(WAL_PAGES, pages // 8)
        # The size limit includes the write-ahead log, which can overshoot its own limit.
        self._most_pages = math.inf if use == "record" else pages - 2 * wal_pages
        # A recording never writes behind, since its caller must learn of any failure.
        self._most_unsaved_bytes = 0 if use == "record" else wal_pages * PAGE_BYTES // 8
        self._use = use
        self._clock = clock
        self.database = Database(path, _CACHE_SCHEMA, use, wal_pages)
        self._writes: GroupCommit[_Step, Any] = GroupCommit(self.database, _run_all)
        self._unsaved: dict[str, Entry] = {}
        self._unsaved_bytes = 0
        self._saver: asyncio.Task[None] | None = None
        self._tidier: asyncio.Task[None] | None = None

    async def get(self, key: str) -> Entry | None:
        return self._unsaved.get(key) or await self._read(f"{_SELECT_ENTRY} WHERE key = ?", key)

    async def newest(self, request: str) -> Entry | None:
        has_prefix = "key > ?1 AND key < ?1 || 'g'"  # Keys are hexadecimal.
        query = f"{_SELECT_ENTRY} WHERE {has_prefix} ORDER BY stored_at DESC LIMIT 1"
        await self._save()
        return await self._read(query, request)

    async def claim(self, key: str, seen: Entry | None) -> bool:
        if self._unsaved.get(key, seen) != seen:
            return False
        await self._follow_file()
        values = key, self._clock(), seen and seen.stored_at
        return bool(await self._writes.submit(lambda db: db.execute(_CLAIM, values).rowcount))

    async def renew(self, keys: Collection[str]) -> None:
        query, rows = "UPDATE claims SET at = ? WHERE key = ?", [(self._clock(), k) for k in keys]
        await self._writes.submit(lambda db: db.executemany(query, rows))

    async def release(self, key: str, entry: Entry | None) -> None:
        if not entry or len(entry.body) >= self._most_pages * PAGE_BYTES / 2:
            await self._writes.submit(lambda db: db.execute(_UNCLAIM, (key,)))
            return
        self._unsaved[key] = entry
        self._unsaved_bytes += len(entry.body)
        if not self._saver or self._saver.done():  # The first of a burst is written at once.
            self._saver = asyncio.create_task(self._write_behind())
            await self._save()
            self._tidy_soon()
        elif self._unsaved_bytes >= self._most_unsaved_bytes:
            await self._save()

    async def contents(self) -> Contents:
        def step(db: Connection) -> Contents:
            entries = _number(db, "SELECT count(*) FROM entries")
            return Contents(entries, _number(db, "PRAGMA page_count") * PAGE_BYTES)

        await self._save()
        await self._delete_expired()
        return await self.database.run(step)

    async def clear(self) -> None:
        await self._save()
        await self._writes.submit(lambda db: db.execute(_DELETE_OLDEST, (math.inf, -1)))
        await self.database.run(_shrink)

    async def close(self) -> None:
        await cancel([self._saver])
        with suppress(StoreError):
            await self._save()
            if self.database.is_open:  # A short command ends before `_tidy` has had its turn.
                await self._delete_expired()
        await cancel([self._tidier])
        await self._writes.finish()
        self.database.close()

    async def _follow_file(self) -> None:
        if self.database.check_file(self._clock()):
            await self.database.run(self.database.check_version)
            self._tidy_soon()  # Other processes may have added entries and exited.

    async def _read(self, query: str, key: str) -> Entry | None:
        await self._follow_file()
        rows = await self.database.run(
            lambda db: select(db, query, (key,), str, float, float, bytes)
        )
        return Entry(*rows[0]) if rows else None

    async def _write_behind(self) -> None:
        with suppress(StoreError):  # The next `release` then writes at once, and reports the fault.
            try:
                await asyncio.sleep(_WRITE_BEHIND_SECONDS)
                while self._unsaved:
                    await self._save()
                    await asyncio.sleep(_WRITE_BEHIND_SECONDS)
            except asyncio.CancelledError:  # The event loop may be ending with no call of `close`.
                await self._save()
                raise

    async def _save(self) -> None:
        if entries := self._unsaved.values():
            self._unsaved, self._unsaved_bytes = {}, 0
            await self._writes.submit(lambda db: self._put(db, entries))

    def _put(self, db: Connection, entries: Collection[Entry]) -> None:
        """Store the entries, end their claims, and evict older ones until the file fits."""
        db.executemany(_PUT_ENTRY, [(*entry, zlib.crc32(entry.body)) for entry in entries])
        db.executemany(_UNCLAIM, [(entry.key,) for entry in entries])
        while _number(db, "PRAGMA page_count") > self._most_pages:
            if _number(db, "PRAGMA freelist_count"):
                db.execute("PRAGMA incremental_vacuum(1)").fetchall()
            elif not db.execute(_DELETE_OLDEST, (math.inf, _ROWS_PER_EVICTION)).rowcount:
                break

    def _tidy_soon(self) -> None:
        if self._use != "replay" and (not self._tidier or self._tidier.done()):
            self._tidier = asyncio.create_task(self._tidy())

    async def _tidy(self) -> None:
        with suppress(StoreError):  # The next search meets the same fault, and reports it.
            if self._use == "record":  # Checkpoint, so that a copy made mid-run lacks little.
                await asyncio.sleep(_TIDY_SECONDS)
                await self.database.run(lambda db: db.executescript("PRAGMA wal_checkpoint"))
                return
            while (due := await self._delete_expired()) < math.inf:
                await asyncio.sleep(min(60, due - self._clock()) + _TIDY_SECONDS)
                self.database.check_file(self._clock())
            await self.database.run(_shrink)

    async def _delete_expired(self) -> float:
        """Delete a few at a time, so that searches go on. Returns when the next entry expires."""

        def delete_some(db: Connection) -> None:
            db.execute(_DELETE_OLDEST, (self._clock(), _ROWS_PER_DELETE))
            db.execute("DELETE FROM claims WHERE at < ?", (self._clock() - CLAIM_SECONDS,))

        if self._use == "replay":
            return math.inf
        first = f"SELECT coalesce(min(expires_at), {_NEVER}) FROM entries"
        while (due := await self.database.run(lambda db: _number(db, first))) < self._clock():
            await self._writes.submit(delete_some)
        return float(due)


def _read_record(db: Connection, name: str) -> str:
    rows = select(db, "SELECT value FROM records WHERE name = ?", (name,), str)
    return rows[0][0] if rows else ""


def _write_record(db: Connection, name: str, value: str) -> None:
    query = """REPLACE INTO records (name, value, seq)
    VALUES (?, ?, (SELECT coalesce(max(seq), 0) + 1 FROM records))"""
    db.execute(query, (name, value))


def _read_totals(db: Connection, group: str, fields: Iterable[str]) -> dict[str, float]:
    query = """SELECT value, coalesce(total, 0.0)
    FROM json_each(?2) LEFT JOIN counters ON grp = ?1 AND field = value"""
    return dict(select(db, query, (group, json.dumps([*fields])), str, float))


def _write_totals(db: Connection, group: str, totals: Mapping[str, float]) -> None:
    rows = [(group, field, total) for field, total in totals.items()]
    db.executemany("REPLACE INTO counters VALUES (?, ?, ?)", rows)


def _run_all(db: Connection, steps: list[_Step]) -> list[Any]:
    return [step(db) for step in steps]


def _number(db: Connection, query: str) -> Any:
    (number,) = db.execute(query).fetchone()
    if not isinstance(number, int | float):
        raise ValueError("a number has become text")
    return number


def _shrink(db: Connection) -> None:
    """Give free pages back to the disk, and empty the log, which still holds deleted entries."""
    db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
