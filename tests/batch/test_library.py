import asyncio
import sqlite3
from contextlib import closing

import pytest

from searchpool import SearchOutcome, SearchPool, SyncSearchPool, UnavailableError
from tests.simulators import faults
from tests.support.gateway import eventually
from tests.support.sim import entry, write_home


@pytest.fixture
def key(sim, home):
    key = sim.tavily.add_key()
    write_home(home, sim, tavily=[entry(key, rpm=60_000)])
    return key


async def test_a_request_wins_over_the_shared_options(key):
    requests = ["tides", {"id": "b", "query": "moon", "max_results": 1}]
    async with SearchPool() as pool:
        outcomes = [outcome async for outcome in pool.search_many(requests, max_results=3)]
    assert all(isinstance(outcome, SearchOutcome) for outcome in outcomes)
    found = {o.index: (o.request, len(o.result.sources), o.error) for o in outcomes}
    assert found == {0: (requests[0], 3, None), 1: (requests[1], 1, None)}


async def test_a_plain_break_hangs_up_on_the_vendor(key):
    key.fail(faults.stall(), times=1)
    async with SearchPool() as pool:
        async for _ in pool.search_many(["one", "two"]):
            break
        await asyncio.to_thread(eventually, lambda: key.searches[0].hung_up)


def test_the_sync_pool_hangs_up_too(key):
    key.fail(faults.stall(), times=1)
    with SyncSearchPool() as pool:
        for _ in pool.search_many(["one", "two"]):
            break
        eventually(lambda: key.searches[0].hung_up)


def test_the_sync_pool_reads_requests_on_the_callers_thread(key):
    with closing(sqlite3.connect(":memory:")) as db, SyncSearchPool() as pool:
        rows = db.execute("VALUES " + ", ".join(f"('query {n}')" for n in range(30)))
        outcomes = list(pool.search_many(query for (query,) in rows))
    assert sorted(outcome.index for outcome in outcomes if outcome.result) == list(range(30))


def test_what_was_paid_for_comes_before_the_stop(key):
    outcomes = []
    with SyncSearchPool() as pool, pytest.raises(UnavailableError, match="limit of 7 credits"):
        outcomes.extend(pool.search_many([f"query {n}" for n in range(30)], max_credits=7))
    assert (len(outcomes), key.used) == (3, 6)
