"""The store that every process on one machine shares: `state.db`.

Each record has a checksum. SQLite does not notice a wrong digit, which could rest a key for
centuries; and to release 0.1.0, which may share the file, a record without one is damage.
"""

import asyncio
import contextlib
import logging
import random
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from searchpool.scheduling.rate import Booking, Limit, Pace, book
from searchpool.state.store import ATTEMPTS_KEPT, LINES_KEPT, REFUNDED, Cap, Changes, StoreError

T = TypeVar("T")

SCHEMA_VERSION = 1
_SCHEMA = (
    "CREATE TABLE records (name TEXT PRIMARY KEY, value TEXT, crc INTEGER, seq INTEGER)"
    " WITHOUT ROWID",
    "CREATE INDEX records_by_seq ON records (seq)",
    "CREATE TABLE counters (grp TEXT, field TEXT, total REAL, PRIMARY KEY (grp, field))"
    " WITHOUT ROWID",
    "CREATE TABLE groups (grp TEXT PRIMARY KEY, expires_at REAL) WITHOUT ROWID",
    "CREATE TABLE attempts (id INTEGER PRIMARY KEY, line TEXT)",
)
# Release 0.1.0 ignores a table that it does not know, so this needs no new version.
_LOGS = (
    "CREATE TABLE logs (id INTEGER PRIMARY KEY, log TEXT, expires_at REAL, line TEXT)",
    "CREATE INDEX logs_by_name ON logs (log)",
)
_SWEEP_SECONDS = 600
_READ_SCHEMA = "SELECT sql FROM sqlite_master"
_LOCK_TIMEOUT = 1.0
_FILE_CHECK_SECONDS = 1.0
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Order:
    name: str
    limit: Limit
    within: float
    least_turn: float
    booking: Booking | None = None


class SqliteStore:
    """Runs on the event loop: a step takes microseconds, and a lock is awaited, not blocked on."""

    name = "sqlite"

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path
        self._clock = clock
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._file_checked_at = 0.0
        self._swept_at = 0.0
        self._data_version: int | None = None
        self._queued: list[_Order] = []

    async def changes(self, cursor: str | None) -> Changes:
        def step(db: sqlite3.Connection) -> Changes:
            (version,) = db.execute("PRAGMA data_version").fetchone()
            since = None if self._data_version is None else cursor
            if since is not None and version == self._data_version:
                return Changes({}, since, complete=False)
            self._check_schema(db)  # A newer release may have taken the file over.
            seq = int(since or 0)
            rows = db.execute("SELECT name, value, crc, seq FROM records WHERE seq > ?", (seq,))
            records = {}
            for name, value, crc, written in _checked(rows, str, str, int, int):
                records[name], seq = _intact(value, crc), max(seq, written)
            self._data_version = version
            return Changes(records, str(seq), complete=since is None)

        self._follow_file()
        return await self._run(step)

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> Booking:
        """Group commit: the bookings of one turn of the event loop share a transaction."""
        self._queued.append(order := _Order(name, limit, within, least_turn))
        try:
            await asyncio.sleep(0)
            if order.booking is None:
                for queued, booking in await self._run(self._book_queued, writes=True):
                    queued.booking = booking
                self._queued.clear()
        finally:
            if order.booking is None:
                self._queued.remove(order)
        assert order.booking
        return order.booking

    async def book_and_sync(
        self, name: str, limit: Limit, within: float, least_turn: float, cursor: str
    ) -> tuple[Booking, Changes]:
        """Unless another process has written, looking for changes reads nothing."""
        self._follow_file()
        return await self.book(name, limit, within, least_turn), await self.changes(cursor)

    async def swap(self, name: str, old: str, new: str) -> tuple[bool, str]:
        def step(db: sqlite3.Connection) -> tuple[bool, str]:
            if (current := _get(db, name)) != old:
                return False, current
            _put(db, name, new)
            return True, new

        return await self._run(step, writes=True)

    async def count(
        self, group: str, amounts: Mapping[str, float], ttl: float, caps: Sequence[Cap] = ()
    ) -> tuple[bool, dict[str, float]]:
        def step(db: sqlite3.Connection) -> tuple[bool, dict[str, float]]:
            self._keep_group(db, group, ttl)
            capped = (p + field for cap in caps for field in cap.fields for p in ("", REFUNDED))
            totals = _read_totals(db, group, {*amounts, *capped})
            if not all(cap.allows(totals, cap.used(amounts)) for cap in caps):
                return False, totals
            added = {field: totals[field] + amount for field, amount in amounts.items()}
            _write_totals(db, group, added)
            return True, totals | added

        return await self._run(step, writes=True)

    async def restore(self, group: str, totals: Mapping[str, float], ttl: float) -> None:
        def step(db: sqlite3.Connection) -> None:
            self._keep_group(db, group, ttl)
            stored = _read_totals(db, group, totals)
            _write_totals(db, group, {f: total for f, total in totals.items() if total > stored[f]})

        await self._run(step, writes=True)

    async def totals(self, group: str) -> dict[str, float]:
        select = (
            "SELECT field, total FROM counters JOIN groups USING (grp)"
            " WHERE grp = ? AND expires_at > ?"
        )
        return await self._run(
            lambda db: dict(_checked(db.execute(select, (group, self._clock())), str, float))
        )

    async def append(self, lines: Sequence[str]) -> None:
        def step(db: sqlite3.Connection) -> None:
            db.executemany("INSERT INTO attempts (line) VALUES (?)", zip(lines))
            db.execute("DELETE FROM attempts WHERE id <= last_insert_rowid() - ?", (ATTEMPTS_KEPT,))

        await self._run(step, writes=True)

    async def recent(self) -> list[str]:
        select = "SELECT line FROM attempts ORDER BY id DESC"
        return await self._run(lambda db: [line for (line,) in _checked(db.execute(select), str)])

    async def keep(self, log: str, lines: Sequence[str], ttl: float) -> None:
        def step(db: sqlite3.Connection) -> None:
            if abs((now := self._clock()) - self._swept_at) >= _SWEEP_SECONDS:
                self._swept_at = now
                db.execute("DELETE FROM logs WHERE expires_at <= ?", (now,))
            rows = [(log, now + ttl, line) for line in lines]
            db.executemany("INSERT INTO logs VALUES (NULL, ?, ?, ?)", rows)
            first_out = "SELECT id FROM logs WHERE log = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
            trim = f"DELETE FROM logs WHERE log = ? AND id <= ({first_out})"
            db.execute(trim, (log, log, LINES_KEPT))

        await self._run(step, writes=True)

    async def kept(self, log: str) -> list[str]:
        select = "SELECT line FROM logs WHERE log = ? AND expires_at > ? ORDER BY id DESC"
        return await self._run(
            lambda db: [line for (line,) in _checked(db.execute(select, (log, self._clock())), str)]
        )

    async def close(self) -> None:
        self._disconnect()

    def _book_queued(self, db: sqlite3.Connection) -> list[tuple[_Order, Booking]]:
        now, bookings = self._clock(), []
        booked: dict[str, Pace] = {}
        for order in self._queued:
            pace = booked.get(order.name) or Pace.decode(_get(db, order.name))
            booking = book(pace, order.limit, now, order.within, order.least_turn)
            bookings.append((order, booking))
            if booking.start_at is not None:
                booked[order.name] = booking.pace
        for name, pace in booked.items():
            _put(db, name, pace.encode())
        return bookings

    def _keep_group(self, db: sqlite3.Connection, group: str, ttl: float) -> None:
        now, expired = self._clock(), "FROM groups WHERE expires_at <= ?"
        db.execute(f"DELETE FROM counters WHERE grp IN (SELECT grp {expired})", (now,))
        db.execute(f"DELETE {expired}", (now,))
        db.execute("REPLACE INTO groups VALUES (?, ?)", (group, now + ttl))

    async def _run(self, step: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        waited = 0.0
        while True:
            try:
                db = self._db or self._connect()
                if not writes:
                    return step(db)
                db.execute("BEGIN IMMEDIATE")
                with db:
                    self._check_schema(db)
                    return step(db)
            except StoreError:
                self._disconnect()
                raise
            except (sqlite3.Error, OSError, ValueError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code not in _BUSY or waited > _LOCK_TIMEOUT:
                    self._disconnect()
                    if code in _DAMAGED or isinstance(error, ValueError):
                        self._set_aside()
                    raise StoreError(f"{self._path}: {error}") from None
            pause = random.uniform(0.0005, 0.002 + waited / 8)
            await asyncio.sleep(pause)
            waited += pause

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        self._inode = self._path.stat().st_ino
        with contextlib.ExitStack() as on_failure:
            db = sqlite3.connect(self._path, timeout=0, isolation_level=None)
            on_failure.callback(db.close)
            db.text_factory = bytes.decode  # So that damaged text raises a `ValueError`.
            self._check_schema(db)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            if _schema_version(db) == 0:
                _create_schema(db)
            elif not _has(db, _SCHEMA):
                raise ValueError("a table is missing or altered")
            if not _has(db, _LOGS):
                _create_logs(db)
            on_failure.pop_all()
        self._db = db
        return db

    def _check_schema(self, db: sqlite3.Connection) -> None:
        if _schema_version(db) > SCHEMA_VERSION:
            raise StoreError(f"{self._path} is from a newer searchpool; upgrade to share it")

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = self._data_version = None

    def _follow_file(self) -> None:
        """Reconnect if the file was deleted or set aside, or we would share with nobody."""
        if abs(self._clock() - self._file_checked_at) >= _FILE_CHECK_SECONDS:
            self._file_checked_at = self._clock()
            if not self._is_same_file():
                self._disconnect()

    def _is_same_file(self) -> bool:
        try:
            return self._path.stat().st_ino == self._inode
        except OSError:
            return False

    def _set_aside(self) -> None:
        if not self._is_same_file():
            return  # Another process has done it.
        aside = f"{self._path}.damaged-{self._clock():.0f}"
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(OSError):
                Path(f"{self._path}{suffix}").rename(aside + suffix)
        log.warning("%s is damaged, and was set aside as %s.", self._path, aside)


def _schema_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _create_schema(db: sqlite3.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    with db:
        if _schema_version(db) == 0:  # Or another process was quicker.
            for statement in _SCHEMA:
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _create_logs(db: sqlite3.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    with db:
        if not _has(db, _LOGS):
            for statement in ("DROP TABLE IF EXISTS logs", *_LOGS):
                db.execute(statement)


def _has(db: sqlite3.Connection, statements: Iterable[str]) -> bool:
    return {sql for (sql,) in db.execute(_READ_SCHEMA)}.issuperset(statements)


def _checked(rows: sqlite3.Cursor, *types: type) -> list[Any]:
    """A stray byte can change the type of a value, and SQLite would not notice."""
    found = rows.fetchall()
    if any(tuple(map(type, row)) != types for row in found):
        raise ValueError("a value has the wrong type")
    return found


def _intact(value: object, crc: int) -> str:
    if not isinstance(value, str) or zlib.crc32(value.encode()) != crc:
        raise ValueError("a record fails its checksum")
    return value


def _get(db: sqlite3.Connection, name: str) -> str:
    row = db.execute("SELECT value, crc FROM records WHERE name = ?", (name,)).fetchone()
    return _intact(*row) if row else ""


def _put(db: sqlite3.Connection, name: str, value: str) -> None:
    db.execute(
        "REPLACE INTO records VALUES (?, ?, ?, (SELECT coalesce(max(seq), 0) + 1 FROM records))",
        (name, value, zlib.crc32(value.encode())),
    )


def _read_totals(db: sqlite3.Connection, group: str, fields: Iterable[str]) -> dict[str, float]:
    select = "SELECT total FROM counters WHERE grp = ? AND field = ?"
    return {
        field: sum(total for (total,) in _checked(db.execute(select, (group, field)), float))
        for field in fields
    }


def _write_totals(db: sqlite3.Connection, group: str, totals: Mapping[str, float]) -> None:
    rows = [(group, field, total) for field, total in totals.items()]
    db.executemany("REPLACE INTO counters VALUES (?, ?, ?)", rows)
