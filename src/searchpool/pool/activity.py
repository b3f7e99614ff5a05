"""The activity log: each request with its attempts. No query or URL is kept.

A log keeps only its newest rows. So that later traffic cannot push failures out, plain successes
have a log of their own, and failed and recovered requests each have one for every hour. A flood of
similar failures is counted on one row for each cause, which leaves room for the others.
"""

import asyncio
import os
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from searchpool.errors import RefusalError, SearchError
from searchpool.messages import Message, from_data, message_of, rewritten, to_data, without_queries
from searchpool.models import HOURS_KEPT, AttemptCode, FailedPage, FetchResult
from searchpool.pool.request import AttemptRecord, Request
from searchpool.query.provider import PageFault
from searchpool.state.shared import LINES_KEPT, Group, Ledger

FAILURES = "failures"
"""In a filter, every outcome but a plain success."""
OUTCOMES = (FAILURES, "answered", "cached", "recovered", "failed", "capped", "cancelled")

ALIKE_KEPT = 10
"""Each process gives this many similar failures a row each, in every `ALIKE_SECONDS`."""
ALIKE_SECONDS = 300
ATTEMPTS_SHOWN = 20

_ALIKE_KEPT_WITH_NEW_CAUSES = 30
_CAUSES_SHOWN = 3
_VARYING = re.compile(r"(?<!HTTP )\b\w*\d\w*")
"""Waits, counts and ids, in which failures of one cause differ."""
_KEPT_SECONDS = (HOURS_KEPT + 1) * 3600
_SUCCESSES = Group("answered", _KEPT_SECONDS)
_PLAIN = ("answered", "cached")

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
        self._period = 0
        self._alike: dict[Hashable, list[tuple[str, str]]] = {}
        """The cause and the id of each of this period's rows, by their kind."""

    def add(self, requests: Iterable[Request]) -> None:
        """Give the ledger the rows of requests that have ended."""
        successes = []
        for request in requests:
            if (outcome := _outcome(request)) in _PLAIN:
                successes.append((request, outcome))
            else:
                self._keep_failure(_row(request, outcome), request.result)
        for request, outcome in successes[-LINES_KEPT:]:
            self._ledger.keep(_SUCCESSES, _row(request, outcome))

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
                await asyncio.sleep(0)  # Let searches go on during a long read.
        # A write is repeated if the store's answer was lost, so a row may be there twice.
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
        words = {_VARYING.sub("", line.get("message", "")) for line in (row, *row["attempts"])}
        why, alike = " ".join(sorted(words)), self._alike.setdefault(kind, [])
        same = [each for each in alike if each[0] == why]
        if len(alike) < (ALIKE_KEPT if same else _ALIKE_KEPT_WITH_NEW_CAUSES):
            alike.append((why, row["id"]))
            log = "recovered" if row["outcome"] == "recovered" else "failed"
            self._ledger.keep(_hourly(log, hour), row)
        else:
            self._ledger.add(_hourly("repeats", hour), {(same or alike)[-1][1]: 1})


def _hourly(name: str, hour: int) -> Group:
    return Group(f"{name}:{hour}", _KEPT_SECONDS)


def _went_wrong(record: AttemptRecord) -> bool:
    """A call that was given up on went wrong. A hedge that was cancelled as needless did not."""
    if record.outcome.code is AttemptCode.CANCELLED:
        return record.outcome.outraced or not record.hedge
    return record.outcome.code is not AttemptCode.OK


def _outcome(request: Request) -> str:
    match result := request.result:
        case RefusalError(http_status=429):
            return "capped"
        case BaseException():
            return "failed" if isinstance(result, Exception) else "cancelled"
        case list():  # The attempts of a key test.
            return "answered" if all(a.code is AttemptCode.OK for a in result) else "failed"
        case FetchResult() if result.failed:
            return "failed"
    if any(map(_went_wrong, request.attempts)):
        return "recovered"
    return "answered" if request.attempts else "cached"


def _records_of(error: object) -> list[AttemptRecord]:
    attempts = error.attempts if isinstance(error, SearchError) else ()
    return [attempt.record for attempt in attempts if attempt.record]


def _row(request: Request, outcome: str) -> Row:
    # A request that failed with no calls of its own may have shared another request's.
    made = request.attempts or _records_of(request.result)
    shown = made
    if len(made) > 1:
        shown = sorted(made, key=_went_wrong)[-ATTEMPTS_SHOWN:]
        shown.sort(key=lambda record: record.outcome.started_at)
    return {
        "id": os.urandom(8).hex(),
        "at": request.ended_at,
        "ms": max(0, round((request.ended_at - request.began_at) * 1000)),
        "operation": request.operation,
        "client": request.caller.name,
        "outcome": outcome,
        "providers": [*{record.provider: None for record in made}],
        "calls": len(made),
        "attempts": [_attempt(record, outcome == "cancelled") for record in shown],
    }


def _attempt(record: AttemptRecord, caller_left: bool) -> Row:
    outcome = record.outcome
    given_up = outcome.code is AttemptCode.CANCELLED and _went_wrong(record)
    line = {
        "provider": record.provider,
        "key_id": record.key_id,
        "code": outcome.code,
        "ms": record.ms,
        "hedge": record.hedge,
        "stalled": given_up and not caller_left,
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
    from searchpool.query.pages import page_address  # A search does not wait for this import.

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
    """The providers that a message names, which include those that could not be asked."""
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
    """Whether a stored row is undamaged, which the store itself does not check."""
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
