"""The results file, which is the only record of what has been paid for, and the work that is left.

Each result is appended as it comes, so a killed run leaves at most a torn last line. The next run
rewrites the file atomically with what it found there. A failure stays in the file until its line
has been tried again, because failures decide the order of the queue.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import filelock

from searchpool.cli.batch.lines import Line
from searchpool.cli.terminal import json_text
from searchpool.config.files import delete_abandoned_copies, write_atomically
from searchpool.errors import ConfigError, SearchError

Record = dict[str, Any]

_OPENING = b'{"request_hash": "'
_SCHEMA = """
CREATE TABLE lines (number INTEGER PRIMARY KEY, request_hash, line, is_pending);
CREATE INDEX lines_by_request ON lines (request_hash, is_pending);
CREATE TABLE answers (request_hash, old_line, number, record, UNIQUE (request_hash, old_line));
CREATE INDEX unclaimed ON answers (request_hash, old_line) WHERE number IS NULL;
CREATE TABLE failures (place INTEGER PRIMARY KEY, request_hash UNIQUE, record);
CREATE TABLE last_places (line, is_answer, place, PRIMARY KEY (line, is_answer));
"""


def record(line: Line, body: Mapping[str, Any]) -> Record:
    """A line's record. `body` is a result, an error, or an earlier record of the same request."""
    own = {"line": line.number, "id": line.id, "input": line.input}
    head = {name: value for name, value in own.items() if value is not None}
    rest = {name: value for name, value in body.items() if name not in own}
    return {"request_hash": line.request_hash, **head, **rest}


def repeated(body: Record) -> Record:
    """A copy of a result or an error for a later line with the same request, which cost nothing."""
    if "error" in body:
        return body | {"error": body["error"] | {"attempts": []}}
    free = {name: value for name, value in body.items() if name != "cost"}
    return free | {"cached": True, "attempts": []}


def encode(record: Record) -> bytes:
    return f"{json_text(record)}\n".encode()


class Journal:
    """The results file, with one JSON record on each line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = path.resolve()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs away. The lock ends with the process, however that ends."""
        if not self._target.parent.is_dir():
            raise ConfigError(f"There is no folder {self.path.parent}. Create it, or change -o.")
        if self.path.exists() and not self.path.is_file():
            raise ConfigError(f"{self.path} is not a file. Give -o a file, or - to print results.")
        try:
            lock = filelock.FileLock(self._target.with_name(f".{self._target.name}.lock"))
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ConfigError(
                f"Another batch is writing {self.path}. Wait for it, or name another file with -o."
            ) from None
        except OSError as error:
            raise ConfigError(
                f"Cannot write beside {self.path}: {error.strerror}. Name another file with -o."
            ) from None
        try:
            delete_abandoned_copies(self._target)
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file.
                Path(lock.lock_file).unlink()
            lock.release()

    def records(self) -> Iterator[Record]:
        """The records of earlier runs. Raises if the file holds anything else."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if found := _read(text):
                    yield found
                elif text.strip() and not _is_torn(text):
                    raise ConfigError(
                        f"Line {number} of {self.path} is not a result of `searchpool batch`, so "
                        "the file was left alone. Name another with -o, or remove that line."
                    )

    def rewrite(self, kept: Iterable[Record]) -> None:
        """Leave only these records in the file."""
        if self.path.exists() and self.path.stat().st_size:
            try:
                write_atomically(self.path, map(encode, kept), private=False)
            except ConfigError as error:
                raise SearchError(f"{error.message} The results so far are safe in it.") from None


class Worklist:
    """Matches the input's lines with earlier results, and queues the lines that have none.

    It lives in a temporary database on disk, so that memory does not grow with either file.
    """

    def __init__(self) -> None:
        self.answered = 0
        self.pending = 0
        """The lines without an answer, including repeats and invalid lines."""
        self.unclaimed = 0
        """Earlier answers that no line of this input asks for."""
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.OperationalError):
            raise SearchError(
                f"Cannot keep the batch's queue in the folder for temporary files: {error}. "
                "Free some space there, or name another folder in TMPDIR (on Windows, TMP)."
            ) from None

    def remember(self, records: Iterable[Record]) -> None:
        """Load the journal's records. Call this before `add`."""
        for place, found in enumerate(records):
            key, text = found["request_hash"], json.dumps(found)
            if "error" in found:
                self._db.execute("REPLACE INTO failures VALUES (?, ?, ?)", (place, key, text))
            else:
                # Text sorts after numbers, so a record that has lost its line is claimed last.
                row = key, found.get("line", f"none {place}"), text
                self._db.execute("REPLACE INTO answers VALUES (?, ?, NULL, ?)", row)
        (self.unclaimed,) = self._db.execute("SELECT count(*) FROM answers").fetchone()

    def add(self, line: Line) -> None:
        """Give the line an earlier answer to the same request, or else put it in the queue."""
        is_answered = bool(self.unclaimed or self.answered) and self._answer(line)
        # Invalid lines all share one hash, but must not count as repeats of each other.
        key = None if line.problem else line.request_hash
        row = line.number, key, json.dumps(line), not is_answered
        self._db.execute("INSERT INTO lines VALUES (?, ?, ?, ?)", row)
        self.answered += is_answered
        self.pending += not is_answered

    def _answer(self, line: Line) -> bool:
        """Claim an earlier answer for the line, or copy one that another line has claimed."""
        claim = """UPDATE answers SET number = ? WHERE rowid = (
            SELECT rowid FROM answers INDEXED BY unclaimed
            WHERE request_hash = ? AND number IS NULL ORDER BY old_line LIMIT 1)"""
        if self._db.execute(claim, (line.number, line.request_hash)).rowcount:
            self.unclaimed -= 1
            return True
        find = "SELECT record FROM answers WHERE request_hash = ? LIMIT 1"
        if found := self._db.execute(find, [line.request_hash]).fetchone():
            copy = line.request_hash, line.number, json.dumps(repeated(json.loads(found[0])))
            self._db.execute("INSERT INTO answers VALUES (?, NULL, ?, ?)", copy)
        return bool(found)

    def requeue(self, line: Line) -> None:
        """Queue an answered line again. Its old answer stays until a new one replaces it."""
        self._db.execute("UPDATE lines SET is_pending = 1 WHERE number = ?", [line.number])
        self.answered -= 1
        self.pending += 1

    def lines(self) -> Iterator[Line]:
        """The queue, with each request once: untried lines first, and then the oldest failures.

        With this order, lines that always fail cannot keep a rerun from reaching the others.
        """
        return self._lines(
            """SELECT line FROM lines AS this LEFT JOIN failures USING (request_hash)
            WHERE is_pending AND NOT EXISTS (
                SELECT 1 FROM lines
                WHERE request_hash = this.request_hash AND is_pending = 1 AND number < this.number
            ) ORDER BY place, number"""
        )

    def repeats(self, line: Line) -> Iterator[Line]:
        """The later lines that make the same request as this queued line."""
        same = "SELECT line FROM lines WHERE request_hash = ? AND is_pending = 1"
        return self._lines(f"{same} AND number > ? ORDER BY number", line.request_hash, line.number)

    def answered_lines(self) -> Iterator[Line]:
        """One line for each request that has an earlier answer."""
        return self._lines("SELECT line FROM lines WHERE NOT is_pending GROUP BY request_hash")

    def answers(self) -> Iterator[tuple[Line, Record]]:
        """Each answered line, and its record with its present number, id and input."""
        return self._records(
            "SELECT line, record FROM answers JOIN lines USING (number) WHERE NOT is_pending"
        )

    def failures(self) -> Iterator[tuple[Line, Record]]:
        """The earlier failure of each line in the queue that has one, oldest first."""
        return self._records(
            """SELECT line, record FROM lines JOIN failures USING (request_hash)
            WHERE is_pending ORDER BY place, number"""
        )

    def kept(self) -> Iterator[Record]:
        """The earlier records that stay in the journal. The answers keep their order.

        An unclaimed answer loses its line number. It is kept because it was paid for.
        """
        for line, text in self._db.execute(
            "SELECT line, record FROM answers LEFT JOIN lines USING (number) ORDER BY answers.rowid"
        ):
            old = json.loads(text)
            old.pop("line", None)
            yield record(Line(*json.loads(line)), old) if line else old
        yield from (failure for _, failure in self.failures())

    def _lines(self, query: str, *values: object) -> Iterator[Line]:
        for (text,) in self._db.execute(query, values):
            yield Line(*json.loads(text))

    def _records(self, query: str) -> Iterator[tuple[Line, Record]]:
        for text, body in self._db.execute(query):
            line = Line(*json.loads(text))
            yield line, record(line, json.loads(body))

    def latest(self, records: Callable[[], Iterable[Record]]) -> Iterator[Record]:
        """Filter out each record that a later one for the same line replaces.

        A failure never replaces an answer, since the answer was paid for.
        """
        places = ((r.get("line"), "sources" in r, place) for place, r in enumerate(records()))
        self._db.executemany("REPLACE INTO last_places VALUES (?, ?, ?)", places)
        later = "SELECT 1 FROM last_places WHERE line = ? AND is_answer >= ? AND place > ?"
        for place, found in enumerate(records()):
            values = found.get("line"), "sources" in found, place
            if not self._db.execute(later, values).fetchone():
                yield found


def _read(text: bytes) -> Record | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    ours = isinstance(found, dict) and isinstance(found.get("request_hash"), str)
    return found if ours and ("sources" in found or "error" in found) else None


def _is_torn(text: bytes) -> bool:
    return not text.endswith(b"\n") and _OPENING.startswith(text[: len(_OPENING)])
