"""A search made in order to be looked at: with when each attempt began, and how it was routed."""

import datetime
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from starlette.requests import Request

from searchpool.errors import SearchError
from searchpool.model import ALL_PROVIDERS, Attempt, SearchRequest
from searchpool.pool.engine import Engine, parse_request
from searchpool.query.request import understand
from searchpool.server.body import read_json
from searchpool.server.hangup import unless_hung_up
from searchpool.server.service import Service

# A hedge starts only once the other attempt is overdue. An overlap below this is mere rounding.
_LEAST_OVERLAP_MS = 3


async def search(request: Request) -> dict[str, Any]:
    """A search that fails is still a trial that went well, so its `error` comes with a 200."""
    service, fields = Service.of(request), await read_json(request)
    engine, trial = service.engine, dict[str, Any]()
    with _Stopwatch().running(engine) as stopwatch:
        try:
            result = await unless_hung_up(request, lambda: service.pinned_search(request, fields))
        except SearchError as error:
            trial |= error.to_dict()
            attempts = error.attempts
        else:
            trial |= {"result": result, "routed": _routing(engine, parse_request(fields))}
            attempts = result.attempts
    steps = stopwatch.steps(attempts)
    merged = str(fields.get("provider")).strip().lower() == ALL_PROVIDERS
    for at, step in enumerate(steps):
        step["hedge"] = any(_races(step, earlier, merged=merged) for earlier in steps[:at])
    return trial | {"ms": stopwatch.ms(), "attempts": steps}


class _Stopwatch:
    """Notes when attempts end. They carry only how long they took."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._ends: dict[tuple[object, ...], int] = {}

    def ms(self) -> int:
        return round((time.monotonic() - self._began) * 1000)

    @contextmanager
    def running(self, engine: Engine) -> Iterator["_Stopwatch"]:
        observers = engine.commons.history.observers
        observers.append(self._note)
        try:
            yield self
        finally:
            observers.remove(self._note)

    def steps(self, attempts: Sequence[Attempt]) -> list[dict[str, Any]]:
        """The attempts in the order in which they began, each with its `start_ms`."""
        steps = [
            attempt.to_dict() | {"start_ms": max(0, self._ends.get(_mark(attempt), 0) - attempt.ms)}
            for attempt in attempts
        ]
        return sorted(steps, key=lambda step: step["start_ms"])

    def _note(self, attempt: Attempt) -> None:
        self._ends[_mark(attempt)] = self.ms()


def _mark(attempt: Attempt) -> tuple[object, ...]:
    """Tells an attempt from others. The history sees it with its message changed."""
    return attempt.key_id, attempt.code, attempt.ms


def _races(step: dict[str, Any], earlier: dict[str, Any], *, merged: bool) -> bool:
    """Whether `step` began while `earlier` ran. With `all`, providers run side by side anyway."""
    overlap: int = earlier["start_ms"] + earlier["ms"] - step["start_ms"]
    return overlap >= _LEAST_OVERLAP_MS and not (merged and step["provider"] != earlier["provider"])


def _routing(engine: Engine, search: SearchRequest) -> dict[str, Any] | None:
    """The query's language and the providers that it put first, if it did."""
    snapshot = engine.live.current()
    if search.provider or snapshot.config.default_provider:
        return None
    language = understand(search, datetime.date.today()).language
    listed = snapshot.config.language_priority.get(language or "", ())
    first = [name for name in listed if name in snapshot.setups]
    return {"language": language, "providers": first} if first else None
