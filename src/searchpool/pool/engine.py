"""The pool as the command line and the gateway use it. Private: `SearchPool` is its public face."""

import asyncio
import datetime
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self
from weakref import WeakSet

from pydantic import ValidationError

from searchpool.config.live import LiveConfig
from searchpool.errors import (
    CredentialMissingError,
    InvalidRequestError,
    SearchError,
    did_you_mean,
    explain,
)
from searchpool.model import ALL_PROVIDERS, Attempt, SearchRequest, SearchResult
from searchpool.pool.balancer import Deadline
from searchpool.pool.budget import BatchBudget
from searchpool.pool.cache import as_reused, identity
from searchpool.pool.commons import Commons
from searchpool.pool.extract import ExtractOperation, able_to_extract
from searchpool.pool.failover import Failover
from searchpool.pool.fanout import search_all
from searchpool.pool.groups import PooledKey
from searchpool.pool.keys import KeySet
from searchpool.pool.report import Report
from searchpool.pool.routing import eligible_groups, option_overrides, pinned_provider
from searchpool.pool.search import Search, SearchOperation
from searchpool.pool.single_flight import SingleFlight
from searchpool.pool.usage import UsageRefresher
from searchpool.providers.extract import Extracted, ExtractQuery
from searchpool.query.request import understand
from searchpool.scheduling.pace import CLOCK_SLACK
from searchpool.state import open_store
from searchpool.state.timeout import one_search
from searchpool.status import PoolStatus
from searchpool.transport import Transport

REFRESH_GRACE_SECONDS = 0.5

_TEST_SEARCH = {"query": "weather", "max_results": 1, "include_answer": False, "verbatim": True}


class Extraction(NamedTuple):
    provider: str
    extracted: Extracted
    attempts: tuple[Attempt, ...]


def parse_request(fields: Mapping[str, Any]) -> SearchRequest:
    """Raises `InvalidRequestError`, which names each wrong field and what it accepts."""
    try:
        return SearchRequest.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequestError(explain(error, SearchRequest.model_fields)) from None


class Engine:
    """Belongs to the event loop on which it is first used."""

    def __init__(
        self,
        live: LiveConfig,
        *,
        transport: Transport | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.live = live
        self._clock = clock
        self._state_url = live.current().config.state_url
        store = open_store(self._state_url, live.home.state_file, clock)
        self.commons = Commons(store, transport or Transport(), clock)
        self.commons.shared.on_change = self._record_changed
        self.refresher = UsageRefresher(self.commons)
        self._flights = SingleFlight()
        self._plan: KeySet | None = None
        self._plans_in_use: WeakSet[KeySet] = WeakSet()
        self._last_seen = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def available(self) -> bool:
        """Whether the pool is open and holds a key that an ordinary search may use."""
        try:
            plan = self.plan()
            groups = eligible_groups(plan, plan.config.default_provider)
        except SearchError:
            return False
        return any(group.members for group in groups)

    async def search(
        self,
        request: SearchRequest,
        *,
        max_wait: float | None = None,
        budget: BatchBudget | None = None,
    ) -> SearchResult:
        """`max_wait`, in seconds, stands in for `max_wait_ms`. `budget` is that of a batch."""
        plan, history = self.plan(), self.commons.history
        today = datetime.date.fromtimestamp(self._last_seen)
        key = identity(request, today)

        async def work() -> SearchResult:
            with one_search():
                result = await self._search(plan, request, today, _deadline(plan, max_wait, budget))
            plan.cache.put(key, result)
            return result

        try:
            if request.fresh:
                result, reused = await self._flights.run(work), False
            elif cached := plan.cache.get(key):
                result, reused = cached, True
            else:
                result, reused = await self._flights.share((plan, key, budget), work)
        except SearchError:
            history.ended("failed")
            raise
        finally:
            self.commons.flush_soon()
        history.ended("cached" if reused else "answered")
        return as_reused(result) if reused else result

    async def extract(self, query: ExtractQuery, provider: str | None = None) -> Extraction:
        async def work() -> Extraction:
            plan = await self.synced_plan()
            groups = able_to_extract(eligible_groups(plan, pinned_provider(plan, provider)))
            self.refresher.poke(plan, groups)
            failover = Failover(
                self.commons, plan, ExtractOperation(query), [groups], _deadline(plan)
            )
            member, extracted = await failover.run()
            return Extraction(member.group.name, extracted, tuple(failover.attempts))

        with one_search():
            return await self._flights.run(work)

    async def status(self) -> PoolStatus:
        plan = await self.synced_plan()
        await self.commons.flush()
        return await Report(self.commons, plan).status(self.live.problem)

    async def refresh_usage(self) -> PoolStatus:
        plan = await self.synced_plan()
        await self._flights.run(lambda: self.refresher.refresh_now(plan))
        return await self.status()

    async def test_key(self, key_id: str) -> Attempt:
        """Make one small search with this key, whatever its health. The outcome counts."""

        async def work() -> Attempt:
            plan = await self.synced_plan()
            member = _member(plan, key_id)
            today = datetime.date.fromtimestamp(self._last_seen)
            operation = SearchOperation(plan, understand(parse_request(_TEST_SEARCH), today), {})
            failover = Failover(self.commons, plan, operation, [[member.group]], _deadline(plan))
            return await failover.try_key(member)

        return await self._flights.run(work)

    async def reset_keys(self, key_id: str | None = None) -> list[str]:
        """Put one key, or all, back in service. Returns their ids."""
        plan = await self.synced_plan()
        members = list(plan.members.values()) if key_id is None else [_member(plan, key_id)]
        for member in members:
            await self.commons.keeper.reset(member)
        return [member.key.id for member in members]

    async def close(self, refresh_grace: float = REFRESH_GRACE_SECONDS) -> None:
        """Fail the searches in flight, give a usage refresh a moment, and save the counts."""
        if not self._flights.closed:
            await self._flights.close()
            await self.refresher.close(refresh_grace)
            await self.commons.close()

    def plan(self) -> KeySet:
        """The configuration of this moment."""
        self._flights.check_open()
        snapshot, now = self.live.current(), self.commons.shared.now()
        clock_went_back = now < self._last_seen - CLOCK_SLACK
        self._last_seen = now
        if self._plan is None or self._plan.snapshot is not snapshot or clock_went_back:
            self._plan = KeySet(snapshot, self.commons.shared)
            self._plans_in_use.add(self._plan)
        return self._plan

    async def synced_plan(self) -> KeySet:
        """The same, with what other processes have learned."""
        plan = self.plan()
        await self._sync(plan)
        return plan

    async def _sync(self, plan: KeySet) -> None:
        shared = self.commons.shared
        if plan is self._plan and plan.config.state_url != self._state_url:
            store = open_store(plan.config.state_url, self.live.home.state_file, self._clock)
            self._state_url = plan.config.state_url
            await shared.move_to(store)
        await shared.sync()

    async def _search(
        self, plan: KeySet, request: SearchRequest, today: datetime.date, deadline: Deadline
    ) -> SearchResult:
        parsed = understand(request, today)
        overrides = option_overrides(request)
        pinned = pinned_provider(plan, request.provider)
        groups = eligible_groups(plan, pinned, parsed.language)
        await self._sync(plan)
        self.refresher.poke(plan, groups)
        if pinned == ALL_PROVIDERS:
            return await search_all(self.commons, plan, parsed, overrides, groups, deadline)
        return await Search(self.commons, plan, parsed, overrides, groups, deadline).run()

    def _record_changed(self, name: str) -> None:
        # The clock may be wrong only between two searches' starts, and the plan has seen that.
        self._last_seen = max(self._last_seen, self.commons.shared.now())
        for plan in self._plans_in_use:
            plan.record_changed(name)


def _deadline(
    plan: KeySet, max_wait: float | None = None, budget: BatchBudget | None = None
) -> Deadline:
    deadline = asyncio.get_running_loop().time() + plan.config.deadline_ms / 1000
    return Deadline(
        deadline, plan.config.max_wait_ms / 1000 if max_wait is None else max_wait, budget
    )


def _member(plan: KeySet, key_id: str) -> PooledKey:
    if member := plan.members.get(key_id):
        return member
    for group in plan.groups:
        for broken in group.broken_keys:
            if broken.id == key_id:
                raise CredentialMissingError(f"{group.name}: {broken.message}")
    hint = did_you_mean(key_id, plan.members) if plan.members else "No key is set up."
    raise InvalidRequestError(f"No key has that id. {hint}")
