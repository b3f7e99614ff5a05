"""What every operation gets from the pipeline: one record for each call, and one step a search."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from searchpool import ProviderError, UnavailableError
from searchpool.pool.activity import Filter
from searchpool.state.sqlite import SqliteStore
from tests.support.world import START, World, codes, elapsed, fake_time, key

PAGE = "https://example.com/page"


@fake_time
async def test_each_call_yields_one_record_and_all_readers_agree(home):
    slow, bad, good = key("slow"), key("bad", 500), key("good")
    async with World(home, tavily=[slow], exa=[bad, good]) as world:
        records = []
        world.engine.observe(records.append)
        await world.in_turn(6)
        slow.latency, began = 8, elapsed()
        await world.search()
        slow.latency = 0.1
        await world.extract(PAGE)
        status = await world.key_status("slow")
        log, history = await world.engine.requests(Filter()), await world.engine.history(1)

    assert len(records) == sum(row["calls"] for row in log["requests"])
    assert len(records) == sum(len(fake.calls) for fake in (slow, bad, good))
    assert [(r.operation, r.key_id, r.outcome.code, r.hedge, r.credits) for r in records[6:]] == [
        ("search", "bad", "ERROR", True, 0),
        ("search", "good", "OK", True, 1),
        ("search", "slow", "CANCELLED", False, 2),
        ("fetch", "slow", "OK", False, 1),
    ]
    assert {record.caller for record in records} == {"test"}
    assert records[8].outcome.started_at == pytest.approx(START + began)
    assert status.credits_this_month == sum(history["providers"]["tavily"]["credits"]) == 15
    assert sum(history["searches"]["answered"]) == 7


@fake_time
async def test_an_ordinary_search_takes_one_step_of_the_store(home, monkeypatch):
    steps = Counter()

    def counted(name, step):
        async def count(store, *arguments):
            steps[name] += 1
            return await step(store, *arguments)

        return count

    async with World(home, exa=[key("a", latency=0, qps=1000)]) as world:
        await world.search()
        for name in "book_and_sync", "swap", "count", "keep":
            monkeypatch.setattr(SqliteStore, name, counted(name, getattr(SqliteStore, name)))
        await world.in_turn(20)
        assert steps == {"book_and_sync": 20}


@fake_time
async def test_what_another_process_learned_decides_the_very_next_search(home):
    first, second = key("first"), key("second")
    async with (
        World(home, tavily=[first], exa=[second]) as idle,
        World(home, tavily=[first], exa=[second]) as busy,
    ):
        await idle.search()
        first.status = 401
        await busy.search()
        assert codes(await idle.search()) == [("second", "OK")]
        first.status = 200
        await busy.engine.reset_keys()
        assert codes(await idle.search()) == [("first", "OK")]


@fake_time
async def test_a_status_that_is_cancelled_loses_no_spend(home):
    async with World(home, exa=[key("only", latency=0)]) as world:
        await world.search()
        with closing(sqlite3.connect(home / "state.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(world.engine.status(), 0.1)
        await asyncio.sleep(1)
    async with World(home, exa=[key("only")]) as world:
        assert (await world.key_status("only")).credits_this_month == 1


@fake_time
async def test_results_and_status_equal_their_own_json(home):
    async with World(home, tavily=[key("bad", 401)], exa=[key("good")]) as world:
        values = [*await world.in_turn(2), await world.engine.status()]
    for value in values:
        copy = type(value).model_validate(value.to_dict())
        assert (copy, hash(copy)) == (value, hash(value))
        assert dict(value).keys() == value.model_dump().keys()
    assert values[0] != values[1]


@fake_time
async def test_the_quota_gate_does_not_wait_for_a_flush(home):
    only = key("only", latency=0).has(20)
    async with World(home, tavily=[only]) as world:
        await world.engine.refresh_usage()
        await world.search()
        await asyncio.sleep(1)
        outcomes = await world.in_turn(12)
    assert len(only.calls) == 10
    assert isinstance(outcomes[-1], UnavailableError)


@fake_time
async def test_pages_are_paid_for_once_unless_one_failed(home):
    only = key("only")
    async with World(home, tavily=[only]) as world:
        first, shared = await asyncio.gather(world.extract(PAGE), world.extract(PAGE))
        cached = await world.extract(PAGE)
        assert {each.pages[0].content for each in (first, shared, cached)} == {"Text"}
        assert (len(only.calls), shared.attempts, cached.attempts) == (1, (), ())
        only.urls = []
        for _ in range(2):
            assert (await world.extract(PAGE, f"{PAGE}/gone")).failed
    assert len(only.calls) == 3


@pytest.mark.parametrize(
    ("count", "depth", "credits"), [(5, None, 1), (6, None, 2), (6, "advanced", 4)]
)
@fake_time
async def test_pages_have_their_own_price(home, count, depth, credits):
    async with World(home, tavily=[key("only")]) as world:
        await world.extract(*(f"{PAGE}/{n}" for n in range(count)), depth=depth)
        assert (await world.key_status("only")).credits_this_month == credits


@fake_time
async def test_slow_pages_get_the_time_asked_for_and_blame_no_key(home):
    async with World(home, tavily=[key("only", latency=25)], allowed_fails=1) as world:
        with pytest.raises(ProviderError, match="timed out"):
            await world.extract(PAGE)
        assert (await world.key_status("only")).state == "ready"
        assert (await world.extract(PAGE, timeout_seconds=30)).pages


@fake_time
async def test_of_several_keys_tested_one_that_is_too_busy_says_so(home):
    async with World(home, exa=[key("busy", rpm=1, burst=1), key("free")]) as world:
        await world.test_keys("busy")
        busy, free = await world.test_keys()
    assert (busy.code, busy.message[:10], free.code) == ("CANCELLED", "Not tried:", "OK")
