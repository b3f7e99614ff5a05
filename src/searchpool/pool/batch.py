"""Many searches, as fast as the keys allow, and what a failure means for the rest.

the keys are busy or cooling    wait, and search again
the vendors are failing         search again after a pause; if nothing is answered, stop
no key can serve any search     stop
the recording cannot grow       stop
the vendors refuse every one    stop
anything else                   that one search has failed

To stop is to start no more calls. Those under way are paid for, so their answers still count.
"""

import asyncio
import math
import os
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from searchpool.concurrency import cancel, running_clock
from searchpool.errors import InvalidRequestError, ProviderError, RecordingError, SearchError
from searchpool.models import SearchRequest, SearchResult
from searchpool.pool.budgets import BatchBudget
from searchpool.pool.engine import Engine
from searchpool.pool.failure import obstacle
from searchpool.pool.keys import KeyGroup
from searchpool.pool.request import Caller
from searchpool.pool.routing import eligible_groups, option_overrides, pinned_provider
from searchpool.query.request import parse_request

Request = str | Mapping[str, Any]

FEWEST_AT_ONCE = 8
MOST_AT_ONCE = 200

_SLOW_REPLY_SECONDS = 10
_OTHER_OPEN_FILES = 64
_OUTAGE_SECONDS = 60.0
_OUTAGE_SEARCHES = 32
_REFUND_SECONDS = 1.0
_OUTAGE_PAUSES = (1, 4, 15, 40)
_TRIES_WHILE_OTHERS_SUCCEED = 3
_RATE_LIMITED_SECONDS = 600.0
_MOST_REFUSALS = 100
_LONGEST_NAP = 5.0


@dataclass(frozen=True, slots=True)
class SearchOutcome:
    """How one search of `search_many` ended: with a `result` or with an `error`."""

    index: int
    """Its place among the requests, from 0."""
    request: Request
    """The query or mapping, as it was given."""
    result: SearchResult | None = None
    error: SearchError | None = None


def read_request(request: object, options: Mapping[str, Any]) -> SearchRequest:
    """A query, or a request whose own fields win over `options`. Its `id` is the caller's."""
    fields = {"query": request} if isinstance(request, str) else request
    if not isinstance(fields, Mapping):
        raise InvalidRequestError('Give a query, or a request such as {"query": "tide tables"}.')
    own = {name: value for name, value in fields.items() if name != "id" and value is not None}
    return parse_request({**options, **own})


class Batch:
    """It runs on the engine's event loop, except `take`, which runs on the caller's thread."""

    def __init__(
        self,
        engine: Engine,
        caller: Caller,
        requests: Iterable[Request],
        options: Mapping[str, Any],
        max_credits: float | None = None,
    ) -> None:
        if isinstance(requests, str | Mapping):
            raise InvalidRequestError("Give a list of queries or requests, not a single one.")
        if max_credits is not None and not max_credits >= 0:
            raise InvalidRequestError("max_credits must be 0 or more.")
        option_overrides(engine.keys(), shared := read_request("any query", options))
        self.budget = BatchBudget(math.inf if max_credits is None else max_credits)
        self.finished: deque[SearchOutcome] = deque()
        self._engine = engine
        self._caller = caller._replace(batch=self.budget)
        self._options = options
        self._provider = shared.provider
        self._requests: Iterator[tuple[int, Request]] = enumerate(requests)
        self._at_once = FEWEST_AT_ONCE
        self._running: set[asyncio.Task[SearchOutcome | None]] = set()
        self._ended: asyncio.Queue[asyncio.Task[SearchOutcome | None] | None] = asyncio.Queue()
        """The searches that have ended. None means that one is pausing, so another may start."""
        self._sitting_out = 0
        self._have_failed = 0
        """How many of the running searches have failed at least once."""
        self._failed_in_a_row = 0
        self._refusals = 0
        self._answered_at = -math.inf
        """When the latest answered call started."""
        self._failing_since: dict[str, float] = {}
        """For each reason, its first failure after that answer."""
        self._left_out = False

    async def outcomes(self) -> AsyncGenerator[SearchOutcome, None]:
        try:
            while await self.advance(self.take()):
                while self.finished:
                    yield self.finished.popleft()
        finally:
            await self.close()

    def take(self) -> list[tuple[int, Request]]:
        """As many more requests as there is room for."""
        if self._left_out:
            return []
        room = min(self._at_once + self._sitting_out, MOST_AT_ONCE) - len(self._running)
        return list(islice(self._requests, max(0, room)))

    async def advance(self, requests: Sequence[tuple[int, Request]]) -> bool:
        """Start these, and wait for some search to end. False if there is nothing to wait for."""
        if requests and not self._running:
            pinned_provider(self._engine.keys(), self._provider)
        for index, request in requests:
            task = asyncio.create_task(self._outcome(index, request))
            task.add_done_callback(self._ended.put_nowait)
            self._running.add(task)
        if not self._running:
            if self._left_out and self.budget.refusal:
                raise self.budget.refusal
            return False
        self._collect(await self._ended.get())
        self._resize()
        while not self._ended.empty():
            self._collect(self._ended.get_nowait())
        return True

    async def close(self) -> None:
        """Cancel what is in flight. What had just ended is left in `finished`."""
        await cancel(self._running)
        for task in [task for task in self._running if not task.cancelled()]:
            self._collect(task)

    def held_back_by_default_rpm(self) -> tuple[str, float] | None:
        """While the batch waits for keys, a provider and the default `rpm` that slows it."""
        groups, now = self._groups(), self._engine.now()
        if any(obstacle(group, now).seconds <= 0 for group in groups):
            return None
        for key in (k for group in groups if not group.anonymous for k in group.keys.values()):
            account = key.account
            waits = not account.learned_limit(now) and account.pace.tokens(account.limit, now) < 1
            if waits and not any("rpm" in k.entry.model_fields_set for k in key.account_keys):
                return key.group.name, key.entry.rpm
        return None

    def _collect(self, task: asyncio.Task[SearchOutcome | None] | None) -> None:
        if task is None:
            return
        self._running.remove(task)
        if outcome := task.result():
            self.finished.append(outcome)
        else:
            self._left_out = True

    async def _outcome(self, index: int, request: Request) -> SearchOutcome | None:
        """None if the batch stopped first."""
        try:
            result = await self._search(read_request(request, self._options))
        except SearchError as error:
            return SearchOutcome(index, request, error=error)
        return SearchOutcome(index, request, result) if result else None

    async def _search(self, request: SearchRequest) -> SearchResult | None:
        failed_at: list[float] = []
        try:
            while not self.budget.refusal:
                try:
                    result = await self._engine.search(request, self._caller)
                except SearchError as error:
                    await self._after_failure(request, error, failed_at)
                else:
                    if not result.cached:
                        self._note_answer(result)
                    return result
            return None
        finally:
            self._have_failed -= bool(failed_at)

    def _note_answer(self, result: SearchResult) -> None:
        took = max(attempt.ms for attempt in result.attempts) / 1000
        self._answered_at = max(self._answered_at, running_clock().time() - took)
        self._failing_since.clear()
        self._failed_in_a_row = 0

    async def _after_failure(
        self, request: SearchRequest, error: SearchError, failed_at: list[float]
    ) -> None:
        """Wait for the search's next try, stop the batch, or give the search up by raising."""
        if isinstance(error, RecordingError):
            self.budget.refuse(error)
        elif error.reason == "request":
            # If the vendors refuse every request, the fault is in what the requests share.
            self._refusals += bool(error.attempts)
            if self._refusals >= _MOST_REFUSALS and self._answered_at == -math.inf:
                self.budget.refuse(error)
            raise error
        elif self.budget.refusal or not self._can_go_on(request, error):
            lately = asyncio.get_running_loop().time() - _REFUND_SECONDS
            if any(x.allowances for x in self._groups()) and self.budget.may_refund(lately):
                await self._pause(_REFUND_SECONDS)
            else:
                self.budget.refuse(error)
        elif error.reason == "busy":
            if isinstance(error, ProviderError) and self._has_lasted(error, _RATE_LIMITED_SECONDS):
                self.budget.refuse(error)
                raise error
            await self._pause(min(_LONGEST_NAP, (error.retry_after_ms or 0) / 1000))
        elif error.reason == "outage":
            await self._sit_out(error, failed_at)
        else:
            raise error

    def _has_lasted(self, error: SearchError, seconds: float) -> bool:
        now = running_clock().time()
        return now - self._failing_since.setdefault(error.reason, now) >= seconds

    async def _sit_out(self, error: SearchError, failed_at: list[float]) -> None:
        """Wait, and let new searches go first: only they tell an outage from a few bad queries."""
        if not failed_at:
            self._have_failed += 1
            self._failed_in_a_row += 1
        failed_at.append(running_clock().time())
        if len(failed_at) >= _TRIES_WHILE_OTHERS_SUCCEED and self._answered_at > failed_at[0]:
            raise error
        enough = self._failed_in_a_row >= _OUTAGE_SEARCHES or len(failed_at) > 1
        if self._has_lasted(error, _OUTAGE_SECONDS) and enough:
            self.budget.refuse(error)
            raise error
        self._sitting_out += 1
        self._ended.put_nowait(None)
        try:
            await self._pause(_OUTAGE_PAUSES[: len(failed_at)][-1])
            while self._failed_in_a_row and len(self._running) > self._have_failed:
                if self.budget.refusal or not self._groups():
                    break
                await asyncio.sleep(1)
        finally:
            self._sitting_out -= 1

    async def _pause(self, seconds: float) -> None:
        """Sleep in steps, so that neither a stop nor the pool's closing has to wait long."""
        while seconds > 0 and not self.budget.refusal and self._groups():
            await asyncio.sleep(min(seconds, 1))
            seconds -= 1

    def _can_go_on(self, request: SearchRequest, error: SearchError) -> bool:
        if error.reason == "quota" and request.provider == self._provider:
            return False  # Some credits may be left, but too few for a search.
        now = self._engine.now()
        return any(obstacle(x, now).trouble.reason in ("busy", "outage") for x in self._groups())

    def _resize(self) -> None:
        """Run enough searches at once to use every slot, even if replies are slow.

        Each may leave a connection open to every provider, and macOS allows 256 open files.
        """
        groups = self._groups()
        rate = sum(1 / a.limit.interval for group in groups for a in group.rotation.accounts)
        files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
        most = (files - _OTHER_OPEN_FILES) // len(groups) if files > 0 and groups else MOST_AT_ONCE
        # A replay has no groups, and its lookups share their round trips to Redis.
        wanted = round(rate * _SLOW_REPLY_SECONDS) if groups else MOST_AT_ONCE
        self._at_once = max(FEWEST_AT_ONCE, min(most, wanted))

    def _groups(self) -> list[KeyGroup]:
        """The groups that the batch may use: none if the pool is closed, or may call no one."""
        try:
            if self._engine.cache_only:
                return []
            keys = self._engine.keys()
            return eligible_groups(keys, pinned_provider(keys, self._provider))
        except SearchError:
            return []
