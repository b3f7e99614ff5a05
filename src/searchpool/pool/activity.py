"""Each request with its attempts: what failed, when, for whom and why. No query or URL is kept.

Each log keeps its newest `LINES_KEPT` rows. Plain successes share one. Failures have one for each
hour, and so do requests that were answered after a failed attempt, so later traffic pushes neither
out. A flood of like failures is counted on one row, and leaves room in its hour for the others.
"""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from searchpool.errors import RefusalError, SearchError
from searchpool.messages import Message, from_data, message_of, rewritten, to_data, without_queries
from searchpool.models import HOURS_KEPT, AttemptCode, FailedPage, FetchResult
from searchpool.pool.request import AttemptRecord
from searchpool.query.pages import page_address
from searchpool.query.provider import PageFault
from searchpool.state.ledger import Group, Ledger
from searchpool.state.store import LINES_KEPT

FAILURES = "failures"
"""In a filter, every outcome but a plain success."""
OUTCOMES = (FAILURES, "answered", "cached", "recovered", "failed", "capped", "cancelled")

ALIKE_KEPT = 10
"""So many like failures in `ALIKE_SECONDS` get a row each, in each process."""
ALIKE_SECONDS = 300
ATTEMPTS_SHOWN = 20

_CAUSES_SHOWN = 3
_KEPT_SECONDS = (HOURS_KEPT + 1) * 3600
_SUCCESSES = Group("answered", _KEPT_SECONDS)
_PLAIN = ("answered", "cached")

calls: ContextVar[list[AttemptRecord]] = ContextVar("calls")
"""Those made so far for the request being served, by whichever of its tasks."""

Row = dict[str, Any]


class Filter(NamedTuple):
    client: str | None = None
    provider: str | None = None
    outcome: str | None = None
    since: float = 0.0
    until: float = float("inf")

    def admits(self, row: Row) -> bool:
        outcomes = (None, row["outcome"], None if row["outcome"] in _PLAIN else FAILURES)
        return (
            self.client in (None, row["client"])
            and self.provider in (None, *row["providers"])
            and self.outcome in outcomes
        )


class Activity:
    def __init__(self, ledger: Ledger, clock: Callable[[], float]) -> None:
        self._ledger = ledger
        self._clock = clock
        self._successes: deque[tuple[Any, ...]] = deque(maxlen=LINES_KEPT)
        self._period = 0
        self._alike: dict[Hashable, list[str]] = {}
        """The ids of this period's rows, by their kind."""

    def ended(
        self, operation: str, client: str, began: float, made: list[AttemptRecord], result: object
    ) -> None:
        """`result` is what the request gave or raised."""
        now, outcome = self._clock(), "answered"
        for record in made:
            if _went_wrong(record):
                outcome = "recovered"
        if isinstance(result, BaseException):
            made = made or _records_of(result)  # It may have shared another request's calls.
            outcome = _outcome_of(result)
        elif isinstance(result, FetchResult):
            outcome = "failed" if result.failed else outcome if made else "cached"
        elif isinstance(result, list):  # A test of keys.
            outcome = "answered" if all(a.code is AttemptCode.OK for a in result) else "failed"
        elif not made:
            outcome = "cached"
        request = (operation, client, now, now - began, outcome, made)
        if outcome in _PLAIN:
            self._successes.append(request)
        else:
            self._keep_failure(_row(*request), result)

    def fold(self) -> None:
        """Pass the successes on to the ledger."""
        while self._successes:
            self._ledger.keep(_SUCCESSES, _row(*self._successes.popleft()))

    async def read(self, wanted: Filter, limit: int | None) -> dict[str, Any]:
        """The newest rows that match, how many do, and the names that occur in that time."""
        now = self._clock()
        since, until = max(wanted.since, now - HOURS_KEPT * 3600), wanted.until
        found, repeats = await self._ledger.kept(_SUCCESSES), dict[str, float]()
        for hour in range(int(min(since, now) // 3600), int(min(max(until, 0), now) // 3600) + 1):
            failures = await self._ledger.kept(_hourly("failed", hour))
            failures += await self._ledger.kept(_hourly("recovered", hour))
            if failures:
                found += failures
                repeats |= await self._ledger.totals(_hourly("repeats", hour))
                await asyncio.sleep(0)  # Searches go on meanwhile.
        # A write whose answer was lost is made again, so a row may be there twice.
        rows = {r["id"]: r for r in found if _is_whole(r) and since <= r["at"] < until}.values()
        matching = sorted(filter(wanted.admits, rows), key=lambda row: -row["at"])
        return {
            "requests": [
                _with_message(row)
                | {"attempts": [*map(_with_message, row["attempts"])]}
                | {"repeats": int(repeats.get(row["id"], 0))}
                for row in matching[:limit]
            ],
            "total": len(matching),
            "clients": sorted({row["client"] for row in rows}),
            "providers": sorted({name for row in rows for name in row["providers"]}),
        }

    def _keep_failure(self, row: Row, result: object) -> None:
        hour, period = int(row["at"] // 3600), int(row["at"] // ALIKE_SECONDS)
        if period != self._period:
            self._period, self._alike = period, {}
        if isinstance(result, SearchError):
            row |= {"reason": result.reason, "status": result.http_status}
        cause = _cause(result)
        row |= _stored(cause)
        row["providers"] = sorted({*row["providers"], *_providers_in(cause)})
        kind = (
            *map(row.get, ("client", "operation", "outcome", "reason", "status")),
            *row["providers"],
            frozenset((attempt["provider"], attempt["code"]) for attempt in row["attempts"]),
        )
        if len(ids := self._alike.setdefault(kind, [])) < ALIKE_KEPT:
            ids.append(row["id"])
            log = "recovered" if row["outcome"] == "recovered" else "failed"
            self._ledger.keep(_hourly(log, hour), row)
        else:
            self._ledger.add(_hourly("repeats", hour), {ids[-1]: 1})


def _hourly(name: str, hour: int) -> Group:
    return Group(f"{name}:{hour}", _KEPT_SECONDS)


def _went_wrong(record: AttemptRecord) -> bool:
    """A stall counts. A hedge that was not needed does not."""
    code = record.outcome.code
    return code is not AttemptCode.OK and (
        code is not AttemptCode.CANCELLED or record.outcome.outraced
    )


def _outcome_of(error: BaseException) -> str:
    if isinstance(error, RefusalError) and error.http_status == 429:
        return "capped"
    return "failed" if isinstance(error, Exception) else "cancelled"


def _records_of(error: BaseException) -> list[AttemptRecord]:
    attempts = error.attempts if isinstance(error, SearchError) else ()
    return [attempt.record for attempt in attempts if attempt.record]


def _row(
    operation: str, client: str, at: float, seconds: float, outcome: str, made: list[AttemptRecord]
) -> Row:
    shown = made
    if len(made) > 1:
        shown = sorted(made, key=_went_wrong)[-ATTEMPTS_SHOWN:]
        shown.sort(key=lambda record: record.outcome.started_at)
    return {
        "id": os.urandom(8).hex(),
        "at": at,
        "ms": max(0, round(seconds * 1000)),
        "operation": operation,
        "client": client,
        "outcome": outcome,
        "providers": [*{record.provider: None for record in made}],
        "calls": len(made),
        "attempts": [*map(_attempt, shown)],
    }


def _attempt(record: AttemptRecord) -> Row:
    outcome = record.outcome
    line = {
        "provider": record.provider,
        "key_id": record.key_id,
        "code": outcome.code,
        "ms": record.ms,
        "hedge": record.hedge,
        "stalled": outcome.outraced,
    }
    return line | _stored(outcome.detail) if outcome.detail else line


def _cause(result: object) -> str:
    """Why a request failed, without what a vendor or the caller may have quoted."""
    if isinstance(result, FetchResult):
        urls = [page.url for page in result.pages] + [page.url for page in result.failed]
        causes = dict.fromkeys(c for page in result.failed for c in _page_causes(page, urls))
        return Message("sentences", items=tuple(causes)[:_CAUSES_SHOWN])
    if not isinstance(result, SearchError):
        is_bug = isinstance(result, Exception)
        return Message("bug", error=type(result).__name__) if is_bug else ""
    message = message_of(result)
    if not _records_of(result):
        return rewritten(message, lambda _: "[site]", only=["entry"])  # No other value is quoted.
    match message:  # The attempts have the vendors' words, with the query taken out.
        case Message(code="failure", values={"summary": summary, "rest": rest}):
            ours = tuple(part for part in rest if part.code not in ("about_key", "and_more"))
            return Message("failure", summary=summary, rest=ours)
    return ""


def _page_causes(page: FailedPage, urls: Sequence[str]) -> list[str]:
    def unquoted(text: str) -> str:
        hosts = [a.host for a in map(page_address, urls) if not isinstance(a, PageFault)]
        paths = ["/".join(url.split("/")[3:]) for url in urls]
        return without_queries(text, [*urls, *hosts, *paths])

    causes = [_cause(page.error)] if page.error else []
    if reason := page.reason or (None if page.error else page.cause):
        if isinstance(reason, Message):
            reason = rewritten(reason, lambda _: "[site]", only=["host", "url"])
        else:
            reason = unquoted(reason)
        causes.append(Message("cause", why=reason) if page.reason else reason)
    return [cause for cause in causes if cause]


def _providers_in(message: str) -> list[str]:
    """It names those that could not be asked, too."""
    found: dict[str, str] = {}
    rewritten(message, lambda text: found.setdefault(text, text), only=["provider"])
    return list(found)


def _stored(message: str) -> Row:
    data = {"message_data": to_data(message)} if isinstance(message, Message) else {}
    return {"message": message, **data} if message else {}


def _with_message(line: Row) -> Row:
    line = dict(line)
    if data := line.pop("message_data", None):
        line["message"] = from_data(data, line.get("message", ""))
    return line


def _is_whole(row: object) -> bool:
    """A store does not notice damage inside a line."""
    match row:
        case {
            "id": str(),
            "at": float(),
            "client": str(),
            "outcome": str(),
            "providers": list(names),
            "attempts": list(attempts),
        }:
            named = all(isinstance(name, str) for name in names)
            return named and all(isinstance(attempt, dict) for attempt in attempts)
    return False
