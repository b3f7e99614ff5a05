"""Matches the input's lines with earlier results. It lives in a temporary database, on disk, so
that memory does not grow with either file."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from searchpool.cli.batch.journal import Record, record, repeated
from searchpool.cli.batch.lines import Line
from searchpool.errors import SearchError

_SCHEMA = """
CREATE TABLE answers (request_hash, old_line, line, record, UNIQUE (request_hash, old_line));
CREATE TABLE expired (answer INTEGER PRIMARY KEY, line);
CREATE INDEX unclaimed ON answers (request_hash, old_line) WHERE line IS NULL;
CREATE INDEX answers_by_request ON answers (request_hash);
CREATE TABLE failures (place INTEGER PRIMARY KEY, request_hash UNIQUE, record);
CREATE TABLE pending (number INTEGER PRIMARY KEY, failure, line, request_hash, is_repeat);
CREATE INDEX pending_by_request ON pending (request_hash);
CREATE TABLE last_places (line, is_answer, place, PRIMARY KEY (line, is_answer));
"""


class Worklist:
    def __init__(self) -> None:
        self.answered = 0
        self.pending = 0
        """Lines, with repeats and wrong ones."""
        self.unclaimed = 0
        """Earlier answers that no line of this input asks for."""
        self.expired = 0
        """Answers for a day that has passed."""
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
        for place, found in enumerate(records):
            if "error" in found:
                failure = place, found["request_hash"], json.dumps(found)
                self._db.execute("REPLACE INTO failures VALUES (?, ?, ?)", failure)
            else:
                row = found["request_hash"], found.get("line"), json.dumps(found)
                self._db.execute("REPLACE INTO answers VALUES (?, ?, NULL, ?)", row)
        (self.unclaimed,) = self._db.execute("SELECT count(*) FROM answers").fetchone()

    def add(self, line: Line) -> None:
        """Give the line an earlier answer to the same request, or else put it in the queue."""
        if (self.unclaimed or self.answered) and self._answer(line.request_hash, json.dumps(line)):
            self.answered += 1
        else:
            self._queue(line)

    def find_expired(self, has_expired: Callable[[Line, Record], bool]) -> None:
        claimed = "SELECT rowid, line, record FROM answers WHERE line IS NOT NULL"
        for rowid, line, text in self._db.execute(claimed):
            if has_expired(Line(*json.loads(line)), json.loads(text)):
                self._db.execute("INSERT INTO expired VALUES (?, ?)", (rowid, line))
                self.expired += 1

    def requeue_expired(self) -> None:
        """Each stays in the results file until its line has a new answer."""
        for (line,) in self._db.execute("SELECT line FROM expired"):
            self._queue(Line(*json.loads(line)))
        self.answered -= self.expired

    def _queue(self, line: Line) -> None:
        self._db.execute(
            """INSERT INTO pending VALUES (
            :number, (SELECT place FROM failures WHERE request_hash = :hash), :text, :hash,
            EXISTS (SELECT 1 FROM pending WHERE request_hash = :hash))""",
            # A wrong line costs no call, and all such lines have the same hash.
            {
                "number": line.number,
                "text": json.dumps(line),
                "hash": None if line.problem else line.request_hash,
            },
        )
        self.pending += 1

    def _answer(self, request_hash: str, line: str) -> bool:
        if self._db.execute(
            """UPDATE answers SET line = ?
            WHERE rowid = (SELECT rowid FROM answers INDEXED BY unclaimed
            WHERE request_hash = ? AND line IS NULL ORDER BY old_line LIMIT 1)""",
            (line, request_hash),
        ).rowcount:
            self.unclaimed -= 1
            return True
        find = "SELECT record FROM answers WHERE request_hash = ? LIMIT 1"
        if found := self._db.execute(find, (request_hash,)).fetchone():
            copy = request_hash, line, json.dumps(repeated(json.loads(found[0])))
            self._db.execute("INSERT INTO answers VALUES (?, NULL, ?, ?)", copy)
        return bool(found)

    def answers(self, *, expired: bool = True) -> Iterator[Record]:
        """Every earlier answer, under its line's present number, id and input. An unclaimed one has
        no number, and is kept because it was paid for."""
        chosen = (
            "SELECT line, record FROM answers WHERE ? OR rowid NOT IN (SELECT answer FROM expired)"
        )
        for line, text in self._db.execute(chosen, [expired]):
            old = json.loads(text)
            old.pop("line", None)
            yield record(Line(*json.loads(line)), old) if line else old

    def failures(self) -> Iterator[Record]:
        """The earlier failure of each line in the queue that has one, oldest first."""
        for text, failure in self._db.execute(
            "SELECT line, record FROM pending JOIN failures ON place = failure ORDER BY place"
        ):
            line = Line(*json.loads(text))
            yield record(line, json.loads(failure))

    def lines(self) -> Iterator[Line]:
        """The queue, with each request once: those never tried, and then the oldest failures.

        So lines that always fail cannot keep reruns from reaching any other.
        """
        queue = "SELECT line FROM pending WHERE NOT is_repeat ORDER BY failure, number"
        return (Line(*json.loads(text)) for (text,) in self._db.execute(queue))

    def requests(self) -> Iterator[dict[str, Any]]:
        """The distinct requests that are still to be searched."""
        return (line.request for line in self.lines() if not line.problem)

    def answered_requests(self) -> Iterator[dict[str, Any]]:
        """The distinct requests of this input that have an earlier answer."""
        claimed = "SELECT line FROM answers WHERE line IS NOT NULL GROUP BY request_hash"
        return (Line(*json.loads(text)).request for (text,) in self._db.execute(claimed))

    def repeats(self, line: Line) -> Iterator[Line]:
        """The later lines that ask what this one of the queue does."""
        later = "SELECT line FROM pending WHERE request_hash = ? AND is_repeat ORDER BY number"
        return (Line(*json.loads(text)) for (text,) in self._db.execute(later, [line.request_hash]))

    def latest(self, records: Callable[[], Iterable[Record]]) -> Iterator[Record]:
        """These records, without those that a later one for the same line replaces.

        A failure replaces no answer, since that was paid for.
        """
        self._db.executemany(
            "REPLACE INTO last_places VALUES (?, ?, ?)",
            (
                (r["line"], "sources" in r, place)
                for place, r in enumerate(records())
                if "line" in r
            ),
        )
        later = "SELECT 1 FROM last_places WHERE line = ? AND is_answer >= ? AND place > ?"
        for place, found in enumerate(records()):
            values = found.get("line"), "sources" in found, place
            if not self._db.execute(later, values).fetchone():
                yield found
