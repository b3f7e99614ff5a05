"""The cache, and identical searches in flight."""

import asyncio
import datetime
import os
import sqlite3

import pytest

from searchpool import Config, ConfigError, ProviderError, SearchResult
from tests.support.world import START, World, as_if_killed, elapsed, fake_time, key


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


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"exa": [key("other", rpm=5)], "tavily": [key("added")]}, False),  # Its base_url is new.
        ({"exa": [key("other", rpm=5), key("second")]}, True),
        ({"hedge": False, "cooldown_ms": 5, "cache_max_mb": 3}, True),
        ({"options": {"exa": {"retry": False}}}, True),
        ({"options": {"exa": {"type": "fast"}}}, False),
        ({"max_snippet_chars": 5}, False),
        ({"allowed_providers": ["exa"]}, False),
        ({"cache_ttl_ms": 50}, False),
        ({"cache_store": "memory"}, False),
    ],
)
@fake_time
async def test_a_restart_keeps_the_cache_unless_a_setting_shapes_the_result(home, change, kept):
    async with World(home, exa=[key("only")]) as world:
        await world.search("same")
    await asyncio.sleep(1)
    async with World(home, **{"exa": [key("only")]} | change) as world:
        result = await world.search("same", max_results=5, verbatim=False, include_domains=[])
    assert (result.cached, result.fetched_at) == (kept, "2026-05-10T12:00:00Z" if kept else None)


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"query": "tide tables"}, True),
        ({"query": "tides", "start_date": "2026-01-01"}, True),
        ({"query": "tides", "time_range": "week"}, False),
        ({"query": "AI news this week"}, False),
        ({"query": "今天的潮汐", "verbatim": True}, False),
    ],
)
@fake_time
async def test_a_request_for_today_expires_with_the_day(home, fields, kept):
    midnight = datetime.datetime.fromtimestamp(START + 86_400).replace(hour=0, minute=0)
    async with World(home, exa=[key("only")]) as world:
        world.jump = midnight.timestamp() - START - 10
        await world.search(**fields)
        assert (await world.search(**fields)).cached
        await asyncio.sleep(11)
        assert (await world.search(**fields)).cached == kept


@pytest.mark.parametrize(("status", "calls"), [(200, (1, 0)), (400, (1, 1))])
@fake_time
async def test_two_processes_share_a_slow_call_but_not_its_failure(home, status, calls):
    first, second = key("first", status, latency=8), key("second")
    async with World(home, exa=[first]) as one, World(home, exa=[second]) as other:
        asking = asyncio.create_task(one.outcome("same"))
        await asyncio.sleep(0.5)
        result = await other.search("same")
        await asking
    assert (result.cached, len(first.calls), len(second.calls)) == (status == 200, *calls)
    assert 8 < elapsed() < 8.5


@fake_time
async def test_a_process_that_died_holds_up_another_for_three_seconds(home):
    async with World(home, exa=[key("first", latency=15)]) as one:
        asking = asyncio.create_task(one.search("same"))
        await asyncio.sleep(0.5)
        copy = as_if_killed(home)
        async with World(copy, exa=[key("second")]) as other:
            assert not (await other.search("same")).cached
        assert 3 < elapsed() < 3.5
        await asking


@fake_time
async def test_waiting_for_another_process_counts_against_the_deadline(home):
    one, other = (World(home, exa=[key("a", latency=15)], deadline_ms=ms) for ms in (45_000, 4000))
    async with one, other:
        asking = asyncio.create_task(one.search("same"))
        await asyncio.sleep(1)
        assert isinstance(await other.outcome("same"), ProviderError)
        assert elapsed() == pytest.approx(5)
        await asking


@fake_time
async def test_what_expires_leaves_the_disk_with_no_further_search(home):
    def on_disk():
        return b"harbour of Qingdao" in b"".join(f.read_bytes() for f in home.glob("*.db*"))

    async with World(home, exa=[key("only")]) as world:
        await world.search("harbour of Qingdao")
        assert on_disk()
        if os.name == "posix":
            assert {file.stat().st_mode & 0o777 for file in home.glob("cache.db*")} == {0o600}
        await asyncio.sleep(305)
        assert not on_disk()


@fake_time
async def test_the_order_and_case_of_domains_make_no_other_request(home):
    async with World(home, exa=[key("only")]) as world:
        await world.search("same", include_domains=["example.org", "example.com"])
        for domains in ["example.com", "example.org"], ["Example.org", "example.com"]:
            assert (await world.search("same", include_domains=domains)).cached


@pytest.mark.parametrize("settings", [{}, {"cache_store": "memory"}, {"cache_ttl_ms": 0}])
@fake_time
async def test_an_expired_query_leaves_the_disk_with_the_next_command(home, settings):
    async with World(home, exa=[key("only")]) as world:
        await world.search("marker")
    assert b"marker" in (home / "cache.db").read_bytes()
    await asyncio.sleep(301)
    async with World(home, exa=[key("only")], **settings) as world:
        assert (await world.engine.cache_status())["entries"] == 0
    assert b"marker" not in b"".join(file.read_bytes() for file in home.glob("cache.db*"))


@pytest.mark.parametrize("memory", ["memory", "Memory", ":memory:"])
@fake_time
async def test_clearing_a_memory_cache_also_empties_the_file_that_was_used_before(home, memory):
    async with World(home, exa=[key("only")]) as world:
        await world.search("marker")
    async with World(home, exa=[key("only")], cache_store=memory) as world:
        await world.engine.clear_cache()
        assert (await world.engine.cache_status())["store"] == "memory"
    assert b"marker" not in (home / "cache.db").read_bytes()


def test_a_switch_is_no_name_for_the_caches_file():
    with pytest.raises(ConfigError, match="cache_ttl_ms = 0"):
        Config(cache_store="Off")


@fake_time
async def test_sqlite_is_given_only_its_file_by_position_as_python_3_15_demands(home, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda file, /, **options: connect(file, **options))
    async with World(home, exa=[key("only")]) as world:
        assert [result.cached for result in await world.in_turn(2, query="same")] == [False, True]
