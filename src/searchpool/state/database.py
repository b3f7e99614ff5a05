"""An SQLite file that processes share: connecting, waiting for its lock, damage, group commit.

Statements run on the event loop, because they take microseconds. SQLite never blocks on a lock:
it fails at once, and `Database.run` sleeps and tries again.
"""

import asyncio
import logging
import os
import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from searchpool.state.store import StoreError

T = TypeVar("T")
Write = TypeVar("Write")

Use = Literal["state", "default", "named", "record", "replay"]
"""What a file is for: the shared state, or a cache in one of four roles.

A damaged state file is set aside, and a damaged default cache is deleted. The other files are
never replaced, because the user named them and they may hold anything.
"""

PAGE_BYTES = 4096
WAL_PAGES = 1000
"""The write-ahead log is moved into the file when it reaches this size."""

# A search can do without its cache, but a recording or a replay is worth a long wait.
_LOCK_SECONDS = {"state": 1.0, "default": 0.25, "named": 0.25, "record": 10.0, "replay": 10.0}
_FILE_CHECK_SECONDS = 1.0
_QUIET_TURNS = 10
_MOST_WRITES = 32
_BUSY = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL
_DAMAGED = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_ERROR,  # A table or a column is missing.
)
_IDENTITY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
FROM pragma_application_id, pragma_user_version"""

log = logging.getLogger(__name__)


class Schema(NamedTuple):
    application_id: int
    version: int
    script: str
    """Brings an empty or older file up to `version`. Two processes may both run it."""


class Database:
    """It connects on first use, and again after an error or `close`. No `path` means memory."""

    def __init__(
        self, path: Path | None, schema: Schema, use: Use, wal_pages: int = WAL_PAGES
    ) -> None:
        self.path = path
        self._schema = schema
        self._use = use
        self._wal_pages = wal_pages
        self._db: Connection | None = None
        self._inode = 0
        self._checked_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._db is not None

    async def run(self, step: Callable[[Connection], T], *, writes: bool = False) -> T:
        """Run `step`, in a transaction if it `writes`. A `ValueError` from it means damage."""
        waited = 0.0
        while True:
            try:
                db = self._db or self._connect()
                if not writes:
                    return step(db)
                db.execute("BEGIN IMMEDIATE")
                with db:
                    self.check_version(db)
                    return step(db)
            except (sqlite3.Error, OSError, ValueError, StoreError) as error:
                if _code(error) not in _BUSY or waited > _LOCK_SECONDS[self._use]:
                    raise self._fail(error) from None
            pause = random.uniform(0.0005, 0.002 + waited / 8)
            await asyncio.sleep(pause)
            waited += pause

    def check_version(self, db: Connection) -> None:
        """A newer release may migrate the file at any moment, and it is then left alone."""
        if db.execute("PRAGMA user_version").fetchone()[0] > self._schema.version:
            raise StoreError(f"{self.path} is from a newer searchpool. Upgrade to use it.")

    def check_file(self, now: float) -> bool:
        """Let go of a file that was deleted or replaced. False if the check is not due yet."""
        if is_due := abs(now - self._checked_at) >= _FILE_CHECK_SECONDS:
            self._checked_at = now
            if self.path and not self._is_same_file():
                self._disconnect()
        return is_due

    def close(self) -> None:
        """A recording is left as a single file, and `StoreError` says if that failed."""
        try:
            if self._db and self._use == "record":
                self._db.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.Error as error:
            if _code(error) not in _BUSY:  # If it is busy, the last process to close does this.
                raise self._fail(error) from None
        self._disconnect()

    def _connect(self) -> Connection:
        db = sqlite3.connect(self._uri(), timeout=0, isolation_level=None, uri=True)
        try:
            db.text_factory = bytes.decode  # So that damaged text raises a `ValueError`.
            application, version, tables = db.execute(_IDENTITY).fetchone()
            is_new = not (application or version or tables or self._use == "replay")
            if not is_new and (application != self._schema.application_id or not version):
                raise ValueError("it holds something else")
            self.check_version(db)
            if self._use != "replay":
                self._prepare_for_writing(db, version)
        except BaseException:
            db.close()
            raise
        self._db = db
        return db

    def _uri(self) -> str:
        """Also creates the file, readable only by its owner, and notes its inode."""
        if not (path := self.path):
            return ":memory:"
        options = "mode=rw"
        if self._use == "replay":
            # In a read-only folder, SQLite cannot create a write-ahead log and must be told so.
            has_wal = os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists()
            options = "mode=ro" if has_wal else "immutable=1"
        elif not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self._inode = path.stat().st_ino
        return f"{path.absolute().as_uri()}?{options}"

    def _prepare_for_writing(self, db: Connection, version: int) -> None:
        if not version:
            db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        # The default cache does not wait for the disk: after a power cut it may as well restart.
        db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"OFF" if self._use == "default" else "NORMAL"};
            PRAGMA secure_delete = ON;
            PRAGMA wal_autocheckpoint = {self._wal_pages};
            PRAGMA journal_size_limit = {self._wal_pages * PAGE_BYTES};
        """)
        if version < self._schema.version:
            db.executescript(f"""
                BEGIN IMMEDIATE;
                {self._schema.script}
                PRAGMA application_id = {self._schema.application_id};
                PRAGMA user_version = {self._schema.version};
                COMMIT;
            """)
            if self._use != "state":  # So that a copy made without the log is valid too.
                db.executescript("PRAGMA wal_checkpoint")

    def _fail(self, error: Exception) -> StoreError:
        """Disconnect, clear a damaged file away if it is ours, and say what the user can do."""
        self._disconnect()
        path, code = self.path, _code(error)
        if isinstance(error, StoreError):
            return error
        if code in _BUSY:
            return StoreError(f"{path} is locked. Close the program that holds it.")
        if code == sqlite3.SQLITE_FULL:
            return StoreError(f"{path} cannot grow. Free some space on that disk.")
        if code not in _DAMAGED and not isinstance(error, ValueError):
            cause = getattr(error, "strerror", None) or error
            return StoreError(f"{path}: {cause}. Check its path, permissions and disk.")
        if self._use not in ("state", "default"):
            return StoreError(f"{path} is damaged or no cache ({error}). Name another file.")
        if self._is_same_file():  # Otherwise another process has already replaced it.
            self._remove_damaged_file()
        return StoreError(f"{path} was damaged, and starts again empty.")

    def _remove_damaged_file(self) -> None:
        aside = f"{self.path}.damaged-{time.time():.0f}"
        for suffix in "-wal", "-shm", "":
            file = Path(f"{self.path}{suffix}")
            with suppress(OSError):
                file.rename(aside + suffix) if self._use == "state" else file.unlink()
        if self._use == "state":
            log.warning("%s is damaged, and was set aside as %s.", self.path, aside)

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _is_same_file(self) -> bool:
        try:
            return self.path is not None and self.path.stat().st_ino == self._inode
        except OSError:
            return False


class GroupCommit(Generic[Write, T]):
    """Writes that come close together share a transaction, whose commit is the main cost.

    `apply` makes a list of writes and returns a result for each. In a busy process, a commit waits
    until no write has come for a few turns of the event loop, which is doing other work meanwhile.
    """

    def __init__(
        self, database: Database, apply: Callable[[Connection, list[Write]], list[T]]
    ) -> None:
        self._database = database
        self._apply = apply
        self._writes: list[Write] = []
        self._commit: asyncio.Task[list[T] | StoreError] | None = None
        self._committed = asyncio.Event()

    async def submit(self, write: Write) -> T:
        """The write is made even if its caller is cancelled meanwhile."""
        if not (commit := self._commit) or commit.done():
            is_busy, self._writes, self._committed = len(self._writes) > 1, [], asyncio.Event()
            commit = self._commit = asyncio.create_task(self._run(is_busy))
        position = len(self._writes)
        self._writes.append(write)
        await self._committed.wait()
        if isinstance(results := commit.result(), StoreError):
            raise StoreError(*results.args)
        return results[position]

    async def finish(self) -> None:
        while self._commit and not self._commit.done():
            await asyncio.wait([self._commit])

    async def _run(self, is_busy: bool) -> list[T] | StoreError:
        try:
            gathered = 0
            while is_busy and gathered < len(self._writes) < _MOST_WRITES:
                gathered = len(self._writes)
                for _ in range(_QUIET_TURNS):
                    await asyncio.sleep(0)
            return await self._database.run(lambda db: self._apply(db, self._writes), writes=True)
        except StoreError as error:
            return error  # If raised, asyncio would log it when every caller has been cancelled.
        finally:
            self._committed.set()


def select(db: Connection, query: str, values: tuple[Any, ...], *types: type) -> list[Any]:
    """A query's rows. A stray byte can change a value's type, which SQLite does not notice."""
    rows = db.execute(query, values).fetchall()
    for row in rows:
        if tuple(map(type, row)) != types:
            raise ValueError("a value has the wrong type")
    return rows


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
