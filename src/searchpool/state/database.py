"""A cache's SQLite file: opening it, waiting for its lock, and what to do when it is not ours."""

import asyncio
import os
import random
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, TypeVar

from searchpool.state.store import StoreError

T = TypeVar("T")

Use = Literal["default", "named", "record", "replay"]
"""Only the default file is ever replaced. One that a user named may be anything of theirs."""

VERSION = 1
PAGE_BYTES = 4096

_APPLICATION_ID = int.from_bytes(b"spoc")
_SCHEMA = (
    "CREATE TABLE entries (key TEXT UNIQUE, stored_at REAL, expires_at REAL, crc INT, body BLOB)",
    "CREATE INDEX entries_by_expiry ON entries (expires_at)",
    "CREATE TABLE claims (key TEXT PRIMARY KEY, at REAL) WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
_IDENTITY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
FROM pragma_application_id, pragma_user_version"""
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class DamagedError(Exception):
    """Damage that SQLite does not notice."""


class CacheFile:
    """Runs on the event loop: a step takes microseconds, and a lock is awaited, not blocked on."""

    def __init__(self, path: Path, use: Use, log_pages: int) -> None:
        self._path = path
        self._use = use
        self._log_pages = log_pages
        # A search can do without the cache, but a recording or a replay is worth waiting for.
        self._lock_seconds = 10.0 if use in ("record", "replay") else 0.25
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    async def run(self, step: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        waited = 0.0
        while True:
            try:
                db = self._db or self._connect()
                if not writes:
                    return step(db)
                db.execute("BEGIN IMMEDIATE")
                with db:
                    return step(db)
            except (sqlite3.Error, OSError, DamagedError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code not in _BUSY or waited > self._lock_seconds:
                    raise self._failure(error, code) from None
            pause = random.uniform(0.0005, 0.002 + waited / 8)
            await asyncio.sleep(pause)
            waited += pause

    async def follow(self) -> None:
        """Let go of a file that was deleted, or that a newer release has taken over."""
        if self._db and not (self._is_same_file() and await self.run(_version) == VERSION):
            self._disconnect()

    @property
    def is_open(self) -> bool:
        return self._db is not None

    def close(self) -> None:
        """A recording is left as one file. Raises `StoreError` if its log cannot be moved in."""
        try:
            if self._db and self._use == "record":
                self._db.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.Error as error:
            # If it is busy, another process has it open, and will do this.
            if (code := error.sqlite_errorcode & 0xFF) not in _BUSY:
                raise self._failure(error, code) from None
        self._disconnect()

    def _connect(self) -> sqlite3.Connection:
        path, options = self._path, "mode=rw"
        if self._use == "replay":
            # Where no log can be made, SQLite must be told that there is none.
            has_log = os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists()
            options = "mode=ro" if has_log else "immutable=1"
        elif not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self._inode = path.stat().st_ino
        with ExitStack() as on_failure:
            db = sqlite3.connect(
                f"{path.as_uri()}?{options}", timeout=0, isolation_level=None, uri=True
            )
            on_failure.callback(db.close)
            is_new = self._is_new(db)
            if self._use != "replay":
                self._prepare_for_writing(db, is_new=is_new)
            on_failure.pop_all()
        self._db = db
        return db

    def _is_new(self, db: sqlite3.Connection) -> bool:
        """Raises unless the file is new or ours."""
        application, version, tables = db.execute(_IDENTITY).fetchone()
        if not (application or version or tables or self._use == "replay"):
            return True
        if application != _APPLICATION_ID:
            raise DamagedError("it holds something else")
        if version > VERSION:
            raise StoreError(f"{self._path} is from a newer searchpool. Upgrade to use it.")
        return False

    def _prepare_for_writing(self, db: sqlite3.Connection, *, is_new: bool) -> None:
        if is_new:
            db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        # After a power cut, a plain cache may as well start again.
        db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"OFF" if self._use == "default" else "NORMAL"};
            PRAGMA secure_delete = ON;
            PRAGMA wal_autocheckpoint = {self._log_pages};
            PRAGMA journal_size_limit = {self._log_pages * PAGE_BYTES};
        """)
        if is_new:
            db.execute("BEGIN IMMEDIATE")
            with db:
                for statement in _SCHEMA if self._is_new(db) else ():  # Another may be quicker.
                    db.execute(statement)
            db.execute("PRAGMA wal_checkpoint").fetchall()  # A copy without the log is valid too.

    def _failure(self, error: Exception, code: int) -> StoreError:
        self._disconnect()
        if code in _BUSY:
            return StoreError(f"{self._path} is locked. Close the program that holds it.")
        if code == sqlite3.SQLITE_FULL:
            return StoreError(f"{self._path} cannot grow. Free some space on that disk.")
        if code not in _DAMAGED and not isinstance(error, DamagedError):
            cause = getattr(error, "strerror", None) or error
            return StoreError(f"{self._path}: {cause}. Check its path, permissions and disk.")
        if self._use != "default":
            return StoreError(f"{self._path} is damaged or no cache ({error}). Name another file.")
        for suffix in ("-wal", "-shm", "") if self._is_same_file() else ():
            with suppress(OSError):
                Path(f"{self._path}{suffix}").unlink()
        return StoreError(f"{self._path} was damaged, and starts again empty.")

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _is_same_file(self) -> bool:
        try:
            return self._path.stat().st_ino == self._inode
        except OSError:
            return False


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
