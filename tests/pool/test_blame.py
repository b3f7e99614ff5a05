"""Only a failure's owner pays for it: the request, the key, the provider or this process."""

import asyncio

import pytest

from searchpool import ProviderError, SearchResult
from searchpool.providers.tavily import Tavily
from tests.support.world import (
    FIREWALL,
    UNREACHABLE,
    World,
    codes,
    elapsed,
    fake_time,
    key,
)


def keys(count, *arguments, **fields):
    return [key(f"k{n}", *arguments, **fields) for n in range(count)]


def calls(fakes):
    return sum(len(fake.calls) for fake in fakes)


async def states(world):
    status = await world.engine.status()
    return {key.state for provider in status.providers for key in provider.keys}


@pytest.mark.parametrize("status", [FIREWALL, 401, 403, 503])
@fake_time
async def test_two_seconds_of_refusals_do_not_stop_the_next_search(home, status):
    seven = keys(7, lambda _: status if elapsed() < 2 else 200)
    async with World(home, tavily=seven) as world:
        assert isinstance(await world.outcome(), ProviderError)
        await asyncio.sleep(2)
        assert {type(outcome) for outcome in await world.in_turn(70)} == {SearchResult}
        await asyncio.sleep(30)
        assert len({result.key_id for result in await world.in_turn(14)}) == 7


@fake_time
async def test_a_refused_key_is_probed_soon_and_then_ever_more_rarely(home):
    refused = key("refused", 401)
    async with World(home, exa=[refused, key("good")]) as world:
        while elapsed() < 2500:
            await world.in_turn(2)
            await asyncio.sleep(4.8)
    assert refused.calls == pytest.approx([0, 30, 120, 480, 1920], rel=0.25)


@fake_time
async def test_usage_figures_free_a_refused_key(home):
    async with World(home, tavily=[key("only", 401).has(500)]) as world:
        await world.outcome()
        assert (await world.engine.refresh_usage()).working


@pytest.mark.parametrize("hedge", [True, False])
@fake_time
async def test_slow_failures_leave_time_for_another_provider(home, hedge):
    ten = keys(10)
    async with World(home, tavily=ten, exa=[key("exa", qps=100)], hedge=hedge) as world:
        await world.in_turn(10)
        for fake in ten:
            fake.status, fake.latency = 504, 16
        results = [*await world.at_once(30), *await world.in_turn(10)]
    assert {result.key_id for result in results} == {"exa"}
    assert calls(ten) <= 10 + 30


@pytest.mark.parametrize("status", [500, 403, UNREACHABLE])
@fake_time
async def test_a_query_that_always_fails_costs_three_calls_and_rests_nothing(home, status):
    ten = keys(10, lambda query: status if query == "poison" else 200)
    for tries in range(1, 12):
        async with World(home, tavily=ten, exa=[key("exa")]) as new_process:
            error = await new_process.outcome("poison", provider="tavily")
            assert (calls(ten), await states(new_process)) == (3 * tries, {"ready"})
    assert "If only this query fails, reword it" in error.message
    async with World(home, tavily=ten, exa=[key("exa")]) as world:
        assert (await world.search()).provider == "tavily"


@fake_time
async def test_a_vendor_that_is_down_gets_one_probe_and_then_all_its_keys_back(home):
    twenty = keys(20, 500)
    async with World(home, tavily=twenty) as one, World(home, tavily=twenty) as other:
        await one.in_turn(3)
        before = calls(twenty)
        errors, _ = await asyncio.gather(one.at_once(10), other.at_once(10))
        status = await one.engine.status()
        assert (before, calls(twenty)) == (8, 9)
        assert all("searchpool doctor" in e.message and "HTTP 500" in e.message for e in errors)
        assert (status.working, "HTTP 500" in status.problem) == (False, True)
        for fake in twenty:
            fake.status = 200
        await other.search()
        assert await states(one) == {"ready"}


@fake_time
async def test_a_good_key_among_many_broken_ones_is_found_and_kept(home):
    async with World(home, tavily=[*keys(5, 500), key("good")]) as world:
        await world.outcome()
        assert {result.key_id for result in await world.in_turn(30)} == {"good"}
        assert (await world.key_status("k0")).reason == "outage"


@fake_time
async def test_slow_pages_get_their_time_and_mark_nothing(home):
    both = keys(2, latency=50)
    async with World(home, tavily=both) as world:

        async def read(n, seconds):
            return await world.extract(f"https://example.com/{n}", timeout_seconds=seconds)

        assert all(await asyncio.gather(*(read(n, 60) for n in range(3))))
        late = await asyncio.gather(*(read(n, 5) for n in range(3, 7)), return_exceptions=True)
        assert ({type(error) for error in late}, await states(world)) == (
            {ProviderError},
            {"ready"},
        )


@fake_time
async def test_pages_on_which_the_vendor_gives_up_open_no_breaker(home):
    async with World(home, tavily=keys(2, 504, latency=10)) as world:
        extracts = (world.extract(f"https://example.com/{n}") for n in range(4))
        await asyncio.gather(*extracts, return_exceptions=True)
        assert await states(world) == {"ready"}


@fake_time
async def test_a_slow_probe_does_not_keep_a_search_from_a_vendor_that_is_back(home):
    only = key("only", 500)
    async with World(home, tavily=[only]) as world:
        await world.in_turn(3)
        only.status, only.latency = 200, 55
        slow = asyncio.create_task(world.outcome())
        await asyncio.sleep(1)
        only.latency, began = 0.1, elapsed()
        await world.search()
        assert elapsed() - began < 5
        await slow


@fake_time
async def test_a_call_that_its_deadline_cuts_short_is_no_evidence(home):
    slow = key("slow", latency=2)
    settings = {"deadline_ms": 10_000, "allowed_fails": 1, "hedge": False}
    async with World(home, tavily=[key("first", 400, latency=9)], exa=[slow], **settings) as world:
        assert codes(await world.outcome())[-1] == ("slow", "TIMEOUT")
        assert await states(world) == {"ready"}


@pytest.mark.parametrize(
    ("method", "credits"), [("credits", 0), ("search_request", 0), ("read_search", 8)]
)
@pytest.mark.parametrize("allowance", [{}, {"monthly_allowance": 100}])
@fake_time
async def test_a_bug_in_an_adapter_is_a_failed_attempt(
    home, monkeypatch, caplog, method, credits, allowance
):
    first = key("first", **allowance)

    def broken(*_):
        raise KeyError(first.secret)

    monkeypatch.setattr(Tavily, method, broken)
    async with World(home, tavily=[first], exa=[key("second")]) as world:
        for result in await world.in_turn(3):
            assert codes(result) == [("first", "ERROR"), ("second", "OK")]
        error = await world.outcome(provider="tavily")
        status = await world.key_status("first")
    assert (status.state, status.credits_this_month) == ("ready", credits)
    assert ("KeyError" in error.message, "network" in error.message) == (True, False)
    assert "in broken" in caplog.text
    assert first.secret not in caplog.text + error.message
