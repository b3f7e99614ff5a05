"""Status agrees with what a search would meet."""

import asyncio

import pytest

from searchpool.errors import UnavailableError
from tests.support.world import World, fake_time, key


@pytest.mark.parametrize("endpoint_works", [True, False])
@fake_time
async def test_a_topped_up_key_that_passes_its_test_is_ready(home, endpoint_works):
    only = key("only").has(0)
    async with World(home, tavily=[only]) as world:
        assert not (await world.engine.refresh_usage()).working
        only.usage = only.has(500).usage if endpoint_works else None
        await world.test_keys("only")
        status = await world.key_status("only")
        assert (await world.search()).key_id == "only"
    assert status.state == "ready"
    assert (status.quota and status.quota.left) == (500 if endpoint_works else None)


@fake_time
async def test_a_top_up_that_one_key_shows_frees_its_account(home):
    keys = [key(name, account="team").has(0) for name in "ab"]
    async with World(home, tavily=keys) as world:
        await world.engine.refresh_usage()
        for each in keys:
            each.has(500)
        await world.test_keys("a")
        assert (await world.key_status("b")).state == "ready"


@fake_time
async def test_a_reset_fetches_figures(home):
    async with World(home, tavily=[key("only").has(700)]) as world:
        await world.engine.reset_keys()
        assert (await world.key_status("only")).quota.left == 700


@fake_time
async def test_totals_count_only_what_can_be_used(home):
    keys = [key("good").has(100), key("revoked", 401).has(500), key("spent", 432).has(992)]
    async with World(home, tavily=keys) as world:
        await world.engine.refresh_usage()
        await asyncio.sleep(1)
        await world.test_keys()
        (tavily,) = (await world.engine.status()).providers
    assert [each.reason for each in tavily.keys] == [None, "bad_key", "quota"]
    assert (tavily.quota.left, tavily.keys[2].quota.left) == (100, 0)


@pytest.mark.parametrize(("code", "reason"), [(500, "outage"), (401, "bad_key"), (432, "quota")])
@fake_time
async def test_waiting_does_not_make_a_failing_key_work(home, code, reason):
    only = key("only", code)
    async with World(home, tavily=[only]) as world:
        await world.in_turn(3)
        for seconds in (0, 31, 7200):
            await asyncio.sleep(seconds)
            status = await world.engine.status()
            assert (status.working, status.reason) == (False, reason)
            assert len(status.breakers) == (code == 500)
        only.status = 200
        await world.search()
        assert (await world.engine.status()).working


@fake_time
async def test_one_failing_query_is_a_warning_until_the_next_answer(home):
    only = key("only", lambda query: 500 if query == "poison" else 200)
    async with World(home, tavily=[only]) as world:
        await world.outcome("poison")
        status = await world.engine.status()
        assert (status.working, "may be down" in status.warnings[0]) == (True, True)
        await world.search()
        assert (await world.engine.status()).warnings == status.warnings[1:]


@fake_time
async def test_an_allowance_too_small_for_a_search_is_not_working(home):
    async with World(home, tavily=[key("only", monthly_allowance=3)]) as world:
        await world.search()
        status, error = await world.engine.status(), await world.outcome()
    assert (status.working, status.problem) == (False, error.message)
    assert status.providers[0].keys[0].reason == "allowance"


@fake_time
async def test_testing_a_key_at_its_allowance_says_to_raise_it(home):
    async with World(home, tavily=[key("capped", monthly_allowance=1), key("free")]) as world:
        await world.test_keys("capped")
        with pytest.raises(UnavailableError, match="Raise monthly_allowance"):
            await world.test_keys("capped")


@pytest.mark.parametrize("options", [{}, {"search_depth": "advanced"}])
@fake_time
async def test_a_test_costs_one_credit(home, options):
    async with World(home, tavily=[key("only")], options={"tavily": options}) as world:
        await world.test_keys("only")
        assert (await world.key_status("only")).credits_this_month == 1


@fake_time
async def test_under_cache_only_the_cache_decides_and_no_one_is_called(home):
    only = key("only").has(500)
    async with World(home, tavily=[only], cache_only=True) as replay:
        assert "cache cannot be used" in (await replay.engine.status()).problem
        async with World(home, tavily=[only]) as world:
            await world.search()
            await world.engine.clear_cache()
            empty = await replay.engine.status()
            assert (empty.working, "cache is empty" in empty.problem) == (False, True)
            await world.search("tides")
            only.status = 401
            await world.outcome()
            assert not (await world.engine.status()).working
        only.usage_calls.clear()
        status = await replay.engine.status()
        assert (status.working, "cache_only is on" in status.warnings[0]) == (True, True)
        assert (await replay.search("tides")).cached
        await replay.engine.reset_keys()
        replay.engine.refresh_stale_usage()
        await asyncio.sleep(1)
    assert only.usage_calls == []
