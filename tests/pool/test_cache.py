"""The cache, and identical searches in flight."""

import asyncio

import pytest

from searchpool import ProviderError, SearchResult, Source
from searchpool.pool import cache
from tests.support.world import World, fake_time, key


@fake_time
async def test_a_repeat_is_served_from_the_cache_until_it_expires(home):
    only = key("only")
    async with World(home, exa=[only]) as world:
        first, second = await world.search("same"), await world.search("same")
        await asyncio.sleep(300)
        third = await world.search("same")
    assert [result.cached for result in (first, second, third)] == [False, True, False]
    assert (second.sources, second.attempts, len(only.calls)) == (first.sources, (), 2)


@pytest.mark.parametrize(
    "difference",
    [
        {"max_results": 6},
        {"provider": "exa"},
        {"exclude_domains": ["example.org"]},
        {"time_range": "week"},
        {"language": "de"},
        {"include_content": True},
        {"verbatim": True},
        {"provider_options": {"exa": {"type": "fast"}}},
        {"fresh": True},
    ],
)
@fake_time
async def test_whatever_affects_the_result_misses_the_cache(home, difference):
    async with World(home, exa=[key("only")]) as world:
        await world.search("same")
        assert not (await world.search("same", **difference)).cached


@fake_time
async def test_a_fresh_result_replaces_the_cached_one(home):
    only = key("only")
    async with World(home, exa=[only]) as world:
        await world.search("same")
        only.urls = ["https://example.com/new"]
        await world.search("same", fresh=True)
        assert (await world.search("same")).sources[0].url == "https://example.com/new"


@fake_time
async def test_a_huge_reply_that_was_cut_to_snippets_is_cached(home):
    only = key("only")
    only.text = "Tides turn. " * 300_000
    async with World(home, tavily=[only]) as world:
        assert [(await world.search("same")).cached for _ in range(2)] == [False, True]


@fake_time
async def test_failures_and_empty_results_are_not_cached(home):
    only = key("only")
    only.script, only.urls = [500], []
    async with World(home, exa=[only]) as world:
        outcomes = [await world.outcome("same") for _ in range(3)]
    assert [type(outcome) for outcome in outcomes] == [ProviderError, SearchResult, SearchResult]
    assert len(only.calls) == 3


@fake_time
async def test_identical_searches_in_flight_share_one_call_even_with_the_cache_off(home):
    only = key("only")
    async with World(home, exa=[only], cache_ttl_ms=0) as world:
        results = await world.at_once(10, "same")
        assert (len(only.calls), sum(result.cached for result in results)) == (1, 9)
        assert not (await world.search("same")).cached


@fake_time
async def test_the_call_goes_on_until_its_last_caller_cancels(home):
    only = key("only", latency=1)
    async with World(home, exa=[only]) as world:
        for query, staying in (("one", 1), ("none", 0)):
            callers = [asyncio.create_task(world.search(query)) for _ in range(3)]
            await asyncio.sleep(0.5)
            for caller in callers[: 3 - staying]:
                caller.cancel()
            outcomes = await asyncio.gather(*callers, return_exceptions=True)
            assert sum(isinstance(outcome, SearchResult) for outcome in outcomes) == staying
            assert only.cancelled == 1 - staying


def test_the_oldest_results_make_room_once_the_bytes_are_used(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1_000_000)
    results = cache.ResultCache(300)
    page = Source(url="https://example.com", content="字" * 50_000)
    for number in range(30):
        result = SearchResult(query="q", provider="exa", sources=(page,))
        results.put(str(number), result, size=102_000, now=0)
    assert [number for number in range(30) if results.get(str(number), 0)] == list(range(21, 30))
