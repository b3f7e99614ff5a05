"""Faults that other search tools have had, each checked from the caller's side."""

import asyncio
from datetime import UTC, date, datetime, timedelta

import pytest

from searchpool import SearchPool, SearchResult
from searchpool.providers import BUILT_IN
from tests.simulators import Page, faults
from tests.support.sim import write_home
from tests.support.world import World, busiest, codes, fake_time, key

TIERS = [*BUILT_IN, "exa_mcp"]


def set_up(home, sim, tier):
    """Make this the only tier in use, and return its simulator."""
    if tier == "exa_mcp":
        write_home(home, sim, exa=[{"anonymous": True}])
    else:
        write_home(home, sim, **{tier: {} if tier == "searxng" else [sim[tier].add_key()]})
    return sim[tier]


async def search(query="tides", **options):
    async with SearchPool() as pool:
        return await pool.search(query, **options)


@pytest.mark.parametrize("pasted", ["{0}，{1}", "{0}, {1},", "{0}\n{1}\n", "{0},{1},{0}"])
async def test_two_keys_in_one_variable_both_serve_and_show_in_status(
    home, sim, monkeypatch, pasted
):
    keys = [sim.exa.add_key(), sim.exa.add_key()]
    write_home(home, sim)
    monkeypatch.setenv("EXA_API_KEY", pasted.format(*(each.secret for each in keys)))
    async with SearchPool() as pool:
        for query in "xy":
            await pool.search(query)
        (exa,) = (await pool.status()).providers
    assert [len(each.searches) for each in keys] == [1, 1]
    assert len(exa.keys) == 2


@fake_time
async def test_a_vendors_limit_per_second_holds_with_no_setting_though_the_bucket_is_full(home):
    only = key("only", rpm=60)
    async with World(home, exa=[only]) as world:
        assert {type(outcome) for outcome in await world.at_once(25)} == {SearchResult}
    assert busiest(only.calls, 1) == 10


async def test_an_anonymous_tier_that_never_answers_is_passed_over(home, sim):
    sim.exa_mcp.fail(faults.stall())
    exa = {"keys": [{"anonymous": True}], "request_timeout_ms": 50}
    write_home(home, sim, exa=exa, doubao=[sim.doubao.add_key()], hedge=False)
    assert codes(await search()) == [("exa-anonymous", "TIMEOUT"), ("SIM_DOUBAO_1", "OK")]


@pytest.mark.parametrize("tier", TIERS)
async def test_no_vendor_refuses_a_long_query_and_a_cut_is_always_told(home, sim, tier):
    vendor = set_up(home, sim, tier)
    vendor.pages = [Page("https://example.org/")]
    async with SearchPool() as pool:
        for text in "tide tables " * 74 + "for Qingdao", "青岛潮汐表" * 180:
            result = await pool.search(text)
            assert len(result.attempts) == 1
            told = any("hortened" in notice for notice in result.notices)
            sent = vendor.searches[-1]
            assert told == (text not in (sent.query, sent.body.get("objective")))


# A team's gateway makes this same check itself.
@pytest.mark.parametrize("tier", [tier for tier in TIERS if tier != "searchpool"])
async def test_no_vendor_can_slip_a_look_alike_past_a_domain_filter(home, sim, tier):
    hosts = ["notgov.uk", "www.gov.uk", "gov.uk.example.com", "d149.gov.uk"]
    set_up(home, sim, tier).pages = [Page(f"https://{host}/") for host in hosts]
    excluded = [f"d{number}.gov.uk" for number in range(150)]
    result = await search(include_domains=["gov.uk"], exclude_domains=excluded)
    assert [source.url for source in result.sources] == ["https://www.gov.uk/"]


@pytest.mark.parametrize("tier", ["exa", "exa_mcp", "tavily", "doubao"])
async def test_a_huge_snippet_is_bounded(home, sim, tier):
    set_up(home, sim, tier).pages = [Page("https://example.org/", snippet="water " * 35_000)]
    (source,) = (await search()).sources
    assert 0 < len(source.snippet) <= 2000


async def test_a_range_and_a_day_count_mean_the_same_to_every_provider(home, sim):
    write_home(home, sim, tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])
    since = []
    sim.tavily.pages = sim.exa.pages = lambda asked: since.append(asked.since) or []
    await search("tides of the last 3 days", time_range="month", provider="all")
    assert len(since) == 2
    assert all(timedelta(27) < date.today() - day < timedelta(33) for day in since)


@fake_time
async def test_a_provider_left_out_of_the_priority_list_still_serves(home):
    keys = {"tavily": [key("listed", 500)], "exa": [key("left-out")]}
    async with World(home, **keys, provider_priority=["tavily"]) as world:
        assert codes(await world.search()) == [("listed", "ERROR"), ("left-out", "OK")]


@fake_time
async def test_a_cooldown_outlives_an_edited_remark_and_a_restart(home):
    async with World(home, tavily=[key("only", 429, retry_after=600, remark="old")]) as world:
        await world.outcome()
    await asyncio.sleep(60)
    async with World(home, tavily=[key("only", remark="new")]) as world:
        status = await world.key_status("only")
    assert (status.state, status.remark) == ("cooling", "new")
    assert status.until == datetime(2026, 5, 10, 12, 10, tzinfo=UTC)


async def test_usage_figures_never_reach_the_users_files(home, sim):
    write_home(home, sim, tavily=[sim.tavily.add_key(credits=1000)])
    files = [home / "config.toml", home / "credentials.env"]
    before = [file.read_bytes() for file in files]
    async with SearchPool() as pool:
        await pool.search("tides")
        assert (await pool.refresh_usage()).providers[0].quota.limit == 1000
    assert [file.read_bytes() for file in files] == before
