"""Processes that lose the store keep within a limit together. The clock is a fake one."""

import heapq
import random
from bisect import bisect_left

import pytest

from searchpool.scheduling.rate import Limit
from searchpool.state import shared
from searchpool.state.database import Database
from searchpool.state.shared import SharedState
from searchpool.state.sqlite import SqliteStore
from searchpool.state.store import StoreError

OUTAGE_AT, END = 40, 100


async def starts_in_outage(home, monkeypatch, limit, rates):
    """Returns the starts of each process, which asks at its own rate, and the refusals in all."""
    now, draw = 0.0, random.Random(1)
    monkeypatch.setattr(shared, "REJOIN_SECONDS", 3600)

    run = Database.run

    async def run_until_the_outage(*arguments, **options):
        if now >= OUTAGE_AT:
            raise StoreError("away")
        return await run(*arguments, **options)

    monkeypatch.setattr(Database, "run", run_until_the_outage)

    def clock():
        return now

    states = [SharedState(SqliteStore(home / "state.db", clock), clock) for _ in rates]
    starts, refused = [[] for _ in rates], 0
    arrivals = [(1 + draw.random(), number) for number in range(len(rates))]
    heapq.heapify(arrivals)
    while now < END:
        now, number = heapq.heappop(arrivals)
        heapq.heappush(arrivals, (now + draw.uniform(0.5, 1.5) / rates[number], number))
        await states[number].sync()
        start_at = await states[number].book("pace:key", limit, 10, 0)
        refused += start_at is None
        if start_at is not None and OUTAGE_AT <= start_at < END:
            starts[number].append(start_at)
    for state in states:
        await state.close()
    return starts, refused


def busiest(starts, seconds):
    times = sorted(at for own in starts for at in own)
    return max(bisect_left(times, at + seconds) - n for n, at in enumerate(times))


@pytest.mark.parametrize("rates", [(20, 20, 20), (40, 10, 10), (12,) * 5])
async def test_under_overload_only_the_changeover_can_overfill_a_second(home, monkeypatch, rates):
    starts, _ = await starts_in_outage(home, monkeypatch, Limit.of(6000, 100, qps=20), rates)
    assert busiest(starts, 1) <= 20 + len(rates)
    past_the_shared_queue = [[at for at in own if at > OUTAGE_AT + 10] for own in starts]
    assert busiest(past_the_shared_queue, 1) <= 20
    assert sum(map(len, starts)) > 0.7 * 20 * (END - OUTAGE_AT)


async def test_under_overload_a_minute_holds_what_it_would_have(home, monkeypatch):
    starts, _ = await starts_in_outage(home, monkeypatch, Limit.of(600, 60, None), (10, 10, 10))
    assert sum(map(len, starts)) == pytest.approx(600, rel=0.05)


@pytest.mark.parametrize("rates", [(6, 6, 6), (12, 1, 1), (0.2, 0.01)])
async def test_a_load_that_fitted_still_fits(home, monkeypatch, rates):
    starts, refused = await starts_in_outage(home, monkeypatch, Limit.of(6000, 100, 20), rates)
    assert refused == 0
    assert busiest(starts, 1) <= 20


async def test_a_process_alone_keeps_the_whole_limit(home, monkeypatch):
    [starts], _ = await starts_in_outage(home, monkeypatch, Limit.of(600, 60, None), (30,))
    assert len(starts) == pytest.approx(600, abs=1)
