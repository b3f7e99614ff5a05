"""With no key, searches and pages go down the vendors' keyless tiers."""

import asyncio
import re

import pytest

from searchpool import CredentialMissingError
from tests.simulators import busiest, faults
from tests.support.market import Market
from tests.support.world import fake_time

TIERS = ["exa_mcp", "tavily", "firecrawl", "parallel", "keenable"]
URL = "https://example.org/tides"


@pytest.fixture
def market(home):
    return Market(home)


def vendors(calls):
    return [call.vendor for call in calls]


@fake_time
async def test_while_the_first_tier_has_room_no_other_sees_a_query(market):
    async with market.pool() as pool:
        for _ in range(5):
            result = await pool.search()
            await asyncio.sleep(1)
    assert vendors(market.sim.calls) == ["exa_mcp"] * 5
    assert ([m.code for m in result.messages], result.cost) == (["keyless"], None)


@fake_time
async def test_the_tiers_are_asked_in_order(market):
    for name in TIERS[:-1]:
        market.sim[name].fail(faults.spent())
    async with market.pool() as pool:
        assert (await pool.search()).provider == "keenable"
    assert vendors(market.sim.calls) == TIERS


@pytest.mark.parametrize("left", TIERS)
@pytest.mark.parametrize(
    "fault",
    [
        faults.spent(),
        faults.rate_limit(),
        faults.rate_limit(2),
        faults.status(403, {"error": "No"}),
    ],
    ids=["spent", "limited", "limited briefly", "closed"],
)
@fake_time
async def test_any_one_tier_answers_a_burst_of_ten_within_its_limits(market, left, fault):
    for name in set(TIERS) - {left}:
        market.sim[name].fail(fault)
    async with market.pool() as pool:
        results = await pool.at_once(10)
    assert {getattr(result, "provider", result) for result in results} == {left.split("_")[0]}
    assert [call.outcome for call in market.sim[left].calls] == ["ok"] * 10


@fake_time
async def test_a_crowd_is_paced_and_no_tier_refuses(market):
    async with market.pool() as pool:
        await pool.at_once(200)
    assert {call.outcome for call in market.sim.calls} == {"ok"}
    assert busiest(market.sim.exa_mcp.calls) == 1


@fake_time
async def test_when_all_are_out_the_error_says_until_when_and_each_rests_that_long(market):
    market.sim.exa_mcp.limit_form = "http_429"
    for name in TIERS:
        market.sim[name].fail(faults.rate_limit(7200) if name == "exa_mcp" else faults.spent())
    async with market.pool() as pool:
        for _ in range(2):
            error = await pool.outcome()
            assert "Try again in 4 min" in error.message or "Try again in 3 min" in error.message
            assert "used up until 2026-05-10 14:00 UTC" in error.message
            assert not re.search("sign up|top up|pay|create your", error.message, re.IGNORECASE)
            assert 200_000 < error.retry_after_ms <= 210_000
        await asyncio.sleep(7100)
        await pool.outcome()
    assert [len(market.sim[name].calls) for name in TIERS] == [1, 2, 1, 2, 2]


@fake_time
async def test_pages_go_down_the_chain_to_jina(market):
    for name in TIERS:
        market.sim[name].fail(faults.spent())
    async with market.pool() as pool:
        [page] = (await pool.fetch(urls=URL)).pages
    assert (page.provider, vendors(market.sim.calls)) == ("jina", [*TIERS, "jina"])


@fake_time
async def test_a_user_with_a_key_reaches_no_tier_unless_they_choose_to(market):
    key = market.sim.tavily.add_key()
    key.fail(faults.spent())
    async with market.pool(tavily=[key]) as pool:
        assert (await pool.outcome()).reason == "quota"
        assert not (await pool.fetch(urls=URL)).pages
    assert {call.key for call in market.sim.calls} == {key}


@fake_time
async def test_fallback_serves_only_when_no_key_can(market):
    key = market.sim.serper.add_key()
    async with market.pool(serper=[key], keyless="fallback") as pool:
        await pool.at_once(65)
        await pool.search(provider="all")
        key.latency = 8
        await pool.search()
        market.sim.serper.pages = []
        await pool.search()
        assert set(vendors(market.sim.calls)) == {"serper"}
        key.spend()
        result = await pool.search()
    assert (result.key_id, result.messages[0].code) == ("exa-anonymous", "fell_back")


@pytest.mark.parametrize(
    "settings",
    [{"keyless": "off"}, {"exa": {"enabled": False}}, {"allowed_providers": ["tavily", "doubao"]}],
)
@fake_time
async def test_the_chain_can_be_switched_off(market, settings):
    async with market.pool(**settings) as pool:
        assert isinstance(await pool.outcome(), CredentialMissingError)
    assert market.sim.calls == []


@fake_time
async def test_asked_for_by_name_the_chain_serves_without_its_first_tier(market):
    async with market.pool(keyless="auto", exa={"enabled": False}) as pool:
        assert (await pool.search()).key_id == "tavily-anonymous"
