"""Hedged requests: if a call is unusually slow, a second key is tried. The first answer wins."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar

from searchpool.concurrency import cancel
from searchpool.pool.balancer import Balancer, Lease
from searchpool.pool.health import HealthTracker
from searchpool.scheduling.health import SHORTEST_HEDGE_DELAY

T = TypeVar("T")


class HedgedCall(Generic[T]):
    """The first attempt runs in the caller's own task, since a task for each call would be slow.

    Only when that attempt is overdue does a task start, to run `_race`. There, a future stands for
    the first attempt.
    """

    def __init__(
        self,
        attempt: Callable[[Lease], Coroutine[Any, Any, T | None]],
        balancer: Balancer,
        health: HealthTracker,
    ) -> None:
        self._attempt = attempt
        self._balancer = balancer
        self._health = health
        self._clock = balancer.clock

    async def run(self, first: Lease) -> T | None:
        """None if every attempt failed."""
        loop, race, answer = asyncio.get_running_loop(), None, None
        first_ended: asyncio.Future[T | None] = loop.create_future()

        def start_race() -> None:
            nonlocal race
            race = asyncio.create_task(self._race({first_ended: first}))
            race.add_done_callback(end_first)

        def end_first(_: object) -> None:
            if not first_ended.done():
                until_won.reschedule(0)

        timer = loop.call_later(self._until_next_look(first), start_race)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as until_won:
                    answer = await self._attempt(first)
        except BaseException:
            first_ended.cancel()
            await cancel([race])
            raise
        finally:
            timer.cancel()
        first_ended.set_result(answer)
        return await race if race else answer

    async def _race(self, racers: dict[asyncio.Future[T | None], Lease]) -> T | None:
        """Wait for the first answer. Whenever a lone attempt is overdue, start a hedge."""
        try:
            while racers:
                (racer, lease), *others = racers.items()
                if not (others or racer.done()) and (hedge := await self._hedge_for(lease)):
                    racers[asyncio.create_task(self._attempt(hedge))] = hedge
                done, _ = await asyncio.wait(
                    racers,
                    timeout=self._until_next_look(lease) if len(racers) == 1 else None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                for racer in done:
                    finished = racers.pop(racer)
                    if answer := racer.result():
                        for loser in racers.values():
                            loser.outraced = loser.began < finished.began
                        return answer
            return None
        finally:
            await cancel(racer for racer in racers if isinstance(racer, asyncio.Task))

    def _until_next_look(self, lease: Lease) -> float:
        elapsed = self._clock() - lease.began
        delay = self._health.latency(lease.key.group).hedge_delay
        if delay and delay > elapsed:
            return max(delay - elapsed, 0.001)
        # The latency is not known yet, or no key was free for a hedge. Look again soon.
        return max(SHORTEST_HEDGE_DELAY / 2, elapsed / 4)

    async def _hedge_for(self, lease: Lease) -> Lease | None:
        group = lease.key.group
        latency = self._health.latency(group)
        overdue = latency.hedge_delay and self._clock() - lease.began >= latency.hedge_delay
        if not overdue or latency.hedges < 1 or group.provider.relays:
            return None
        balancer = self._balancer
        balancer.candidates.avoid(lease.key, balancer.now())
        if not (balancer.hedge_choice(lease) and await self._health.spend_hedge(group)):
            return None
        choice = balancer.hedge_choice(lease)
        if hedge := choice and await balancer.take(choice, 0.0):
            hedge.hedge = True
        return hedge
