"""Fetches vendors' usage figures in the background, once across all processes."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary

from searchpool.model import AttemptCode
from searchpool.pool.commons import Commons
from searchpool.pool.groups import KeyGroup, PooledKey
from searchpool.pool.keys import KeySet
from searchpool.pool.single_flight import cancel
from searchpool.providers.usage import ReportsUsage
from searchpool.scheduling.pace import Limit
from searchpool.scheduling.quota import REFRESH_SECONDS, Balance, Usage
from searchpool.state.shared import PACE
from searchpool.wire import AttemptError

_CALLS_AT_ONCE = 16
_LEASE_MARGIN = 1.0
_RECHECK_SECONDS = 1.0
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class UsageRefresher:
    def __init__(self, commons: Commons) -> None:
        self.cut_short = False
        """Closing interrupted a refresh, so some figures are still stale."""
        self._commons = commons
        self._shared = commons.shared
        self._keeper = commons.keeper
        self._tasks: set[asyncio.Task[None]] = set()
        self._next_look: WeakKeyDictionary[KeyGroup, float] = WeakKeyDictionary()

    def poke(self, plan: KeySet, groups: Iterable[KeyGroup]) -> None:
        """Start refreshing whichever of these groups' figures are stale, and return at once."""
        now = self._shared.now()
        for group in groups:
            if self._next_look.get(group, 0.0) <= now:
                self._look_at(plan, group, now)

    async def refresh_now(self, plan: KeySet) -> None:
        """Refresh every figure, stale or not. One that is being fetched already is awaited."""
        members = [m for m in plan.members.values() if isinstance(m.group.provider, ReportsUsage)]
        give_up = asyncio.get_running_loop().time() + REFRESH_SECONDS + _LEASE_MARGIN
        await self._refresh(plan, members, lifetime=0.0)
        while asyncio.get_running_loop().time() < give_up and self._being_fetched(members):
            await asyncio.sleep(_POLL_SECONDS)
            await self._shared.sync()
        if abandoned := [m for m in members if self._keeper.usage(m).refreshing_until]:
            await self._refresh(plan, abandoned, lifetime=0.0)

    async def close(self, grace: float) -> None:
        if self._tasks:
            _, unfinished = await asyncio.wait(self._tasks, timeout=grace)
            self.cut_short = bool(unfinished)
            await cancel(unfinished)

    def _look_at(self, plan: KeySet, group: KeyGroup, now: float) -> None:
        if not isinstance(group.provider, ReportsUsage):
            self._next_look[group] = float("inf")
            return
        self._next_look[group] = now + _RECHECK_SECONDS
        lifetime = plan.config.usage_cache_ms / 1000
        usage = self._keeper.usage
        if stale := [m for m in group.members.values() if usage(m).stale_at(lifetime, now) <= now]:
            task = asyncio.create_task(self._refresh(plan, stale, lifetime))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _being_fetched(self, members: Sequence[PooledKey]) -> bool:
        return any(self._keeper.usage(m).refreshing_until > self._shared.now() for m in members)

    async def _refresh(self, plan: KeySet, members: Sequence[PooledKey], lifetime: float) -> None:
        give_up = self._shared.now() + REFRESH_SECONDS
        queue = iter(members)

        async def work() -> None:
            for member in queue:
                if self._shared.now() < give_up and await self._claim(member, lifetime, give_up):
                    await self._refresh_one(plan, member, give_up)

        # Figures are counted down from the totals of this moment, so those must be whole.
        await self._commons.ledger.flush()
        await self._commons.ledger.totals(self._keeper.month)
        await asyncio.gather(*(work() for _ in range(min(len(members), _CALLS_AT_ONCE))))

    async def _claim(self, member: PooledKey, lifetime: float, give_up: float) -> bool:
        def claim(text: str) -> str:
            usage, now = Usage.decode(text), self._shared.now()
            if usage.stale_at(lifetime, now) > now:
                return text
            return replace(usage, refreshing_until=give_up + _LEASE_MARGIN).encode()

        return await self._shared.update(member.usage_record, claim)

    async def _refresh_one(self, plan: KeySet, member: PooledKey, give_up: float) -> None:
        asked_at, spend = self._shared.now(), self._keeper.spend(member)
        usage = replace(self._keeper.usage(member), refreshing_until=0.0)
        try:
            balance = await self._fetch(member, give_up - asked_at)
            usage = Usage(balance, asked_at, spend, tried_at=asked_at)
        except AttemptError as error:
            late = self._shared.now() >= give_up - _POLL_SECONDS
            code = "USAGE_REFRESH_FAILED" if late else "USAGE_QUERY_FAILED"
            problem = f"{code}: {plan.redact(error.message, member)}"
            log.info("%s %s %r", member.group.name, member.key.id, problem)
            usage = replace(usage, tried_at=asked_at, problem=problem)
        finally:  # Also when cancelled, so that the next process need not wait for the lease.
            await self._shared.update(member.usage_record, lambda _: usage.encode())
        if not usage.problem:
            await self._keeper.figures_arrived(plan, member)

    async def _fetch(self, member: PooledKey, seconds: float) -> Balance:
        group, provider = member.group, cast("ReportsUsage", member.group.provider)
        calls, window = provider.usage_limit
        limit = Limit(window / calls, calls, calls, window + 1)
        if await self._shared.book(PACE + member.usage_record, limit, 0.0, 0.0) is None:
            raise AttemptError(
                AttemptCode.RATE_LIMIT,
                f"the usage endpoint takes {calls} calls in {window / 60:g} minutes; try later",
            )
        request = provider.usage_request(member.key.credential)
        reply = await self._commons.transport.send(
            request, proxy=group.proxy(request.url), timeout=seconds
        )
        reply.body = member.scrub(reply.body)
        return provider.read_usage(reply)
