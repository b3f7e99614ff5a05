"""Vendors' usage figures, and allowances counted locally."""

import asyncio
from datetime import UTC, datetime
from itertools import chain

import pytest

from searchpool import SearchResult
from tests.support.world import HANG, World, elapsed, fake_time, key

JUNE = datetime(2026, 6, 1, tzinfo=UTC)


@fake_time
async def test_a_search_never_waits_for_usage_and_a_refresh_gives_up_after_15_seconds(home):
    slow = key("slow").has(500)
    slow.usage_latency = HANG
    async with World(home, tavily=[slow]) as world:
        await world.search()
        assert elapsed() == 0.1
        await asyncio.sleep(15)
        status = await world.key_status("slow")
    assert (status.state, status.usage_problem.split(":")[0]) == ("ready", "USAGE_REFRESH_FAILED")


@fake_time
async def test_stale_figures_are_refreshed_once_across_processes(home):
    only = key("only").has(900)
    async with World(home, tavily=[only]) as one, World(home, tavily=[only]) as other:
        for expected in (1, 1, 2):
            await asyncio.gather(one.at_once(5), other.at_once(5))
            assert len(only.usage_calls) == expected
            await asyncio.sleep(200)


@fake_time
async def test_searches_count_the_figure_down_to_the_reserve(home):
    low = key("low").has(7)
    async with World(home, tavily=[low], exa=[key("other")]) as world:
        await world.engine.refresh_usage()
        served = [result.key_id for result in await world.in_turn(5)]
        status = await world.key_status("low")
    assert served == ["low"] * 3 + ["other"] * 2
    assert (status.reason, status.quota.left, status.until) == ("quota", 1, JUNE)


@fake_time
async def test_short_lived_processes_count_down_together(home):
    low, served = key("low").has(7), []
    for _ in range(5):
        async with World(home, tavily=[low], exa=[key("other")]) as world:
            served.append((await world.search()).key_id)
    assert served == ["low"] * 3 + ["other"] * 2


@fake_time
async def test_closing_does_not_hang_on_a_refresh_and_leaves_it_free_for_the_next(home):
    slow = key("slow").has(500)
    slow.usage_latency = 3
    async with World(home, tavily=[slow]) as world:
        await world.search()
    assert elapsed() < 1
    assert world.engine.refresh_cut_short
    async with World(home, tavily=[slow]) as world:
        await world.search()
        await asyncio.sleep(3)
        assert (await world.key_status("slow")).quota.limit == 1000


@fake_time
async def test_a_spent_key_returns_when_usage_shows_credit(home):
    spent = key("spent", 432).has(0)
    async with World(home, tavily=[spent], exa=[key("other")]) as world:
        await world.search()
        await asyncio.sleep(2 * 3600)
        await world.in_turn(3)
        spent.has(1000).status = 200
        await asyncio.sleep(301)
        assert [result.key_id for result in await world.in_turn(2)] == ["other", "spent"]


@fake_time
async def test_a_spent_key_returns_at_its_reset_date_even_if_usage_is_down(home):
    spent = key("spent").has(0)
    async with World(home, tavily=[spent], exa=[key("other")]) as world:
        await world.engine.refresh_usage()
        spent.usage = None
        await asyncio.sleep(JUNE.timestamp() - world.clock() - 60)
        assert (await world.search()).key_id == "other"
        await asyncio.sleep(61)
        assert {result.key_id for result in await world.in_turn(3)} == {"spent"}


@fake_time
async def test_a_keys_own_cap_parks_only_that_key(home):
    capped, free = key("capped", account="team").has(900), key("free", account="team").has(900)
    capped.usage["key"] = {"usage": 50, "limit": 50}
    async with World(home, tavily=[capped, free]) as world:
        await world.engine.refresh_usage()
        assert {result.key_id for result in await world.in_turn(4)} == {"free"}


@fake_time
async def test_refreshing_by_hand_stays_within_the_endpoints_limit(home):
    only = key("only").has(900)
    async with World(home, tavily=[only]) as world:
        for _ in range(15):
            await world.engine.refresh_usage()
        status = await world.key_status("only")
    assert len(only.usage_calls) == 10
    assert "try later" in status.usage_problem
    assert status.quota.left == 900


@fake_time
async def test_totals_count_an_account_once_and_say_when_they_may_overlap(home):
    team = [key("a", account="team").has(600), key("b", account="team").has(600)]
    async with World(home, tavily=team) as world:
        (tavily,) = (await world.engine.refresh_usage()).providers
        assert (tavily.quota.left, tavily.quota.limit, tavily.quota_may_overlap) == (
            600,
            1000,
            False,
        )
    async with World(home, tavily=[*team, key("c").has(100)]) as world:
        (tavily,) = (await world.engine.refresh_usage()).providers
        assert (tavily.quota.left, tavily.quota.limit, tavily.quota_may_overlap) == (
            700,
            2000,
            True,
        )


@fake_time
async def test_status_forecasts_when_the_quota_runs_out(home):
    async with World(home, tavily=[key("only").has(220)]) as world:
        await world.engine.refresh_usage()
        await world.in_turn(10)
        (tavily,) = (await world.engine.status()).providers
        assert round((tavily.runs_out_at.timestamp() - world.clock()) / 3600) == 10


@fake_time
@pytest.mark.parametrize("limit", ["vendor", "allowance"])
async def test_a_quota_that_lasts_until_it_renews_does_not_run_out(home, limit):
    keys = {
        "vendor": {"tavily": [key("only").has(20_000, of=20_000)]},
        "allowance": {"exa": [key("only", monthly_allowance=10_000)]},
    }
    async with World(home, **keys[limit]) as world:
        await world.engine.refresh_usage()
        await world.in_turn(10)
        (provider,) = (await world.engine.status()).providers
        assert provider.runs_out_at is None
        assert provider.renews_at == JUNE


@fake_time
async def test_an_allowance_is_never_passed_by_any_number_of_processes(home):
    keys = [key("a", account="me", monthly_allowance=7), key("b", account="me")]
    async with World(home, exa=keys) as one, World(home, exa=keys) as other:
        outcomes = chain(*await asyncio.gather(one.at_once(6), other.at_once(6)))
        status = await one.key_status("b")
        assert sum(len(fake.calls) for fake in keys) == 7
        errors = [outcome for outcome in outcomes if not isinstance(outcome, SearchResult)]
        assert {(error.reason, "monthly_allowance" in error.message) for error in errors} == {
            ("quota", True)
        }
        assert (status.reason, status.quota.left, status.until) == ("allowance", 0, JUNE)
        await asyncio.sleep(JUNE.timestamp() - one.clock() + 1)
        assert (await one.search()).provider == "exa"


@fake_time
async def test_a_refused_call_is_not_counted_but_one_that_timed_out_is(home):
    only = key("only", monthly_allowance=5)
    only.script = [500, 400]
    async with World(home, exa=[only]) as world:
        await world.in_turn(3)
        only.latency = HANG
        await world.outcome()
        assert (await world.key_status("only")).quota.used == 2


@fake_time
async def test_raising_an_allowance_takes_effect_at_once(home):
    async with World(home, exa=[key("only", monthly_allowance=1)]) as world:
        assert (await world.in_turn(2))[1].reason == "quota"
    async with World(home, exa=[key("only", monthly_allowance=2)]) as world:
        assert (await world.search()).key_id == "only"
