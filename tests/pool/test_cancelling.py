"""Cancelling and closing in each phase of a search. `fake_time` checks that no task is left."""

import asyncio
import gc

import pytest

from searchpool import SearchError, UnavailableError
from searchpool.pool.request import Request
from tests.support.world import HANG, World, elapsed, fake_time, key


async def calling(world, a, b):
    a.latency = b.latency = HANG


async def hedging(world, a, b):
    await world.in_turn(8)
    await asyncio.sleep(120)
    a.latency = b.latency = HANG


async def waiting_for_a_slot(world, a, b):
    await world.at_once(16)


async def waiting_for_retry_after(world, a, b):
    a.status = b.status = 429
    a.retry_after = b.retry_after = 5


async def probing(world, a, b):
    a.status = b.status = 500
    await world.in_turn(3)
    a.latency = b.latency = HANG


PHASES = [calling, hedging, waiting_for_a_slot, waiting_for_retry_after, probing]


@pytest.mark.parametrize("provider", [None, "all"])
@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("ending", ["cancel", "close"])
@fake_time
async def test_searches_end_at_once(home, phase, provider, ending):
    a, b = key("a", rpm=12, burst=8), key("b", rpm=12, burst=8)
    async with World(home, exa=[a, b]) as world:
        await phase(world, a, b)
        searches = [asyncio.create_task(world.search(provider=provider)) for _ in range(3)]
        await asyncio.sleep(1)
        ended_at = elapsed()
        if ending == "close":
            await world.engine.close()
        else:
            for search in searches:
                search.cancel()
        outcomes = await asyncio.gather(*searches, return_exceptions=True)
        assert elapsed() == ended_at

    expected = UnavailableError if ending == "close" else asyncio.CancelledError
    assert {type(outcome) for outcome in outcomes} == {expected}


@pytest.mark.parametrize("steps", range(12))
@fake_time
async def test_a_cancel_between_any_two_steps_leaves_the_probe_free(home, steps):
    only = key("only", 500, latency=0)
    async with World(home, exa=[only, key("parked", 401)]) as world:
        await world.in_turn(3)
        await asyncio.sleep(1)
        search = asyncio.create_task(world.outcome())
        for _ in range(steps):
            await asyncio.sleep(0)
        search.cancel()
        await asyncio.wait([search])
        only.status = 200
        await world.search()
        assert elapsed() < 2


@fake_time
async def test_a_closed_pool_says_so(home):
    async with World(home, exa=[key("only")]) as world:
        await world.search("cached")
        assert world.engine.available()
    error = await world.outcome("cached")
    assert (error.code, error.http_status) == ("WEB_PROVIDER_UNAVAILABLE", 503)
    assert not world.engine.available()


@pytest.mark.parametrize("steps", range(8))
@pytest.mark.parametrize("ending", ["cancel", "close"])
@fake_time
async def test_an_end_between_any_two_steps_leaves_no_caller_or_error_behind(
    home, ending, steps, caplog
):
    async with World(home, exa=[key("only", 400, latency=0)]) as world:
        search = asyncio.create_task(world.outcome())
        for _ in range(steps):
            await asyncio.sleep(0)
        if ending == "close":
            await world.engine.close()
        else:
            search.cancel()
        await asyncio.wait([search])
        assert search.cancelled() or isinstance(search.result(), SearchError)
    del search
    gc.collect()
    assert "never retrieved" not in caplog.text


@fake_time
async def test_a_request_that_was_given_up_is_freed_without_the_collector(home, request):
    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    async with World(home, tavily=[key("a", latency=5), key("b", latency=5)]) as world:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1):
                await world.search()
        await asyncio.sleep(1)
        assert not [each for each in gc.get_objects() if type(each) is Request]
