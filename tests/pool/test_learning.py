"""The pool finds a vendor's real limit, which is often lower than the settings say."""

import asyncio

import pytest

from searchpool import SearchResult
from searchpool.pool.batch import Batch
from tests.support.world import CALLER, World, busiest, elapsed, fake_time, key


async def batch(world, count, name="q"):
    lines = Batch(world.engine, CALLER, [f"{name} {n}" for n in range(count)], {})
    return sum([outcome.result is not None async for outcome in lines.outcomes()])


@pytest.mark.parametrize("processes", [1, 3])
@pytest.mark.parametrize(("most", "seconds"), [(10, 10), (5, 1), (6, 3)])
@pytest.mark.parametrize("latency", [0.1, 2])
@fake_time
async def test_with_rpm_ten_times_too_high_few_calls_are_refused(
    home, most, seconds, processes, latency
):
    rate = most / seconds
    keys = [
        key(name, latency=latency, rpm=round(600 * rate)).allows(most, seconds) for name in "abc"
    ]
    worlds = [World(home, tavily=keys) for _ in range(processes)]
    lines = round(150 * rate) // processes
    done = await asyncio.gather(*(batch(world, lines, id(world)) for world in worlds))
    learned = (await worlds[0].key_status("a")).learned_rpm
    for world in worlds:
        await world.engine.close()
    calls = [at for fake in keys for at in fake.calls if at > 10]
    answered = [at for fake in keys for at in fake.answered if at > 10]
    assert done == [lines] * processes
    assert len(answered) >= 0.9 * len(calls)
    assert len(answered) >= 0.75 * 3 * rate * (max(calls) - 10)
    assert learned == pytest.approx(60 * rate, rel=0.25)


@fake_time
async def test_a_new_process_starts_at_the_learned_rate(home):
    only = key("only", rpm=600).allows(10, 10)
    async with World(home, tavily=[only]) as world:
        await batch(world, 12)
    before = len(only.calls)
    async with World(home, tavily=[only]) as world:
        assert await batch(world, 10, "new") == len(only.calls) - before == 10


@fake_time
async def test_the_rate_is_learned_though_another_provider_took_the_overflow(home):
    limited = key("limited", rpm=600).allows(5, 1)
    async with World(home, tavily=[limited], exa=[key("other", qps=100)]) as world:
        await world.at_once(20)
        await asyncio.sleep(31)
        await world.at_once(20)
    assert len(limited.calls) - len(limited.answered) == 15 + 1  # Not 15 at each burst.


@fake_time
async def test_it_creeps_back_to_the_stated_rate_and_never_past_it(home):
    only = key("only", rpm=600, burst=10).allows(10, 10)
    async with World(home, tavily=[only]) as world:
        await batch(world, 12)
        only.status = 200
        await batch(world, 1000, "after the limit was lifted")
        assert (await world.key_status("only")).learned_rpm is None
    assert elapsed() < 240
    assert 100 <= busiest(only.calls, 10) <= 110


@fake_time
async def test_one_stray_429_slows_nothing(home):
    only = key("only", rpm=600)
    only.script = [200, 200, 429]
    async with World(home, tavily=[only]) as world:
        await world.in_turn(4)
        assert (await world.key_status("only")).learned_rpm is None


@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("seconds", [0.7, 12])
@fake_time
async def test_a_brief_refusal_does_not_take_light_use_for_the_limit(home, retry_after, seconds):
    only = key("only", lambda _: 429 if 30 <= elapsed() < 30 + seconds else 200, rpm=60)
    only.retry_after = retry_after
    async with World(home, tavily=[only]) as world:
        await world.search()
        await asyncio.sleep(30)
        await world.at_once(8)
        await asyncio.sleep(5)
        assert {type(outcome) for outcome in await world.at_once(5)} == {SearchResult}


@pytest.mark.parametrize("wait", [8, 60])
@fake_time
async def test_those_who_were_told_the_vendors_wait_are_all_served_then(home, wait):
    only = key("only", rpm=60, burst=60, retry_after=wait).allows(10, wait)
    async with World(home, tavily=[only], max_wait_ms=2000) as world:
        errors = [o for o in await world.at_once(20) if not isinstance(o, SearchResult)]
        await asyncio.sleep(errors[0].retry_after_ms / 1000)
        assert [type(outcome) for outcome in await world.at_once(len(errors))] == [
            SearchResult
        ] * 10


@fake_time
async def test_after_a_pause_a_learned_rate_allows_a_burst_again(home):
    only = key("only", rpm=600).allows(10, 10)
    async with World(home, tavily=[only], max_wait_ms=100) as world:
        await batch(world, 12)
        await asyncio.sleep(11)
        assert {type(outcome) for outcome in await world.at_once(10)} == {SearchResult}


@fake_time
async def test_the_advice_is_not_to_raise_rpm_and_a_reset_forgets_the_rate(home):
    only = key("only").allows(10, 10)
    only.entry = {"burst": 60}
    async with World(home, tavily=[only]) as world:
        await batch(world, 12)
        errors = [o for o in await world.at_once(30) if not isinstance(o, SearchResult)]
        assert {("rate-limited" in e.message, "rpm" in e.message) for e in errors} == {
            (True, False)
        }
        await world.engine.reset_keys()
        assert (await world.key_status("only")).learned_rpm is None


@fake_time
async def test_headers_that_say_no_call_is_left_hold_the_next_one(home):
    only = key("only")
    only.headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "3"}
    async with World(home, tavily=[only]) as world:
        await world.in_turn(3)
    assert only.calls == pytest.approx([0, 3, 6], abs=0.01)


@fake_time
async def test_a_limit_that_a_429s_headers_state_is_taken_as_it_is(home):
    only = key("only")
    only.script, only.headers = [429], {"ratelimit-policy": "20;w=10"}
    async with World(home, tavily=[only]) as world:
        await world.search()
        assert (await world.key_status("only")).learned_rpm == pytest.approx(114, abs=0.1)


@fake_time
async def test_the_rate_is_learned_though_the_key_is_refused_after_its_429s(home):
    limited = key("limited", rpm=600).allows(5, 1)
    async with World(home, tavily=[limited], exa=[key("other", qps=100)]) as world:
        await world.at_once(20)
        await asyncio.sleep(2)
        limited.script = [401]
        await world.outcome(provider="tavily")
        status = await world.key_status("limited")
    assert (status.reason, status.learned_rpm is not None) == ("bad_key", True)
