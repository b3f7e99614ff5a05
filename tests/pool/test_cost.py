"""What a result is said to cost, and what the month's totals make of it."""

import asyncio
import datetime
import pickle

import pytest

from searchpool.errors import InvalidRequestError
from searchpool.models import Cost, SearchRequest, Tally, format_spend, priced
from searchpool.pool.budgets import BatchBudget
from searchpool.pool.request import Caller
from searchpool.providers import BUILT_IN
from searchpool.query.provider import ProviderQuery
from tests.support.world import HANG, World, fake_time, key

DAY = 86_400


async def rows(world, by, month=None):
    return {row.pop("name"): row for row in (await world.engine.spending(by, month))["rows"]}


@pytest.mark.parametrize(
    ("name", "settings", "count", "cost"),
    [
        ("tavily", {}, 5, {"USD": 0.016}),
        ("tavily", {"search_depth": "basic"}, 5, {"USD": 0.008}),
        ("exa", {"summary": True}, 12, {"USD": 0.021}),
        ("parallel", {"mode": "fast"}, 12, {"USD": 0.003}),
        ("serper", {}, 20, {"USD": 0.002}),
        ("linkup", {"depth": "deep"}, 5, {"USD": 0.05}),
        ("zhipu", {"search_engine": "search_pro"}, 5, {"CNY": 0.03}),
        ("zhipu", {"base_url": "https://api.z.ai"}, 5, {"USD": 0.01}),
        ("bocha", {}, 5, {"CNY": 0.036}),
        ("searxng", {}, 5, {}),
        ("cloudsway", {}, 5, None),
    ],
)
def test_list_prices(name, settings, count, cost):
    provider = BUILT_IN[name](BUILT_IN[name].settings_type(**settings))
    query = ProviderQuery("tides", count, datetime.date(2026, 5, 10))
    assert priced(provider.credits(query), provider.credit_price(query), provider.currency) == cost


@fake_time
async def test_a_result_with_a_cost_is_still_a_value(home):
    async with World(home, tavily=[key("a")]) as world:
        result = await world.search()
    assert result.to_dict()["cost"] == {"USD": 0.016}
    copies = pickle.loads(pickle.dumps(result)), result.model_validate(result.to_dict())
    assert {result, *copies} == {result}
    with pytest.raises(TypeError):
        result.cost["USD"] = 0


@fake_time
async def test_a_timeout_and_each_provider_of_all_are_paid_for_and_a_refusal_is_not(home):
    slow, refused = key("slow", latency=HANG), key("refused", 429)
    async with World(home, tavily=[slow, refused], exa=[key("b")], hedge=False) as world:
        assert (await world.search()).cost == {"USD": 0.023}
        assert await rows(world, "provider") == {
            "tavily": {"requests": 0, "credits": {"tavily": 2}, "cost": {"USD": 0.016}, "paid": {}},
            "exa": {"requests": 1, "credits": {"exa": 1}, "cost": {"USD": 0.007}, "paid": {}},
        }
    async with World(home, tavily=[key("a")], exa=[key("b")]) as world:
        assert (await world.search(provider="all")).cost == {"USD": 0.023}


@fake_time
async def test_a_hedge_that_lost_is_paid_for(home):
    stalls = key("a")
    async with World(home, tavily=[stalls], exa=[key("b")]) as world:
        await world.in_turn(40)
        stalls.latency = HANG
        result = await world.search()
    assert sorted(attempt.code for attempt in result.attempts) == ["CANCELLED", "OK"]
    assert result.cost == {"USD": 0.023}


@pytest.mark.parametrize(("own", "cost"), [(None, {"USD": 0.01}), (0, None)])
@fake_time
async def test_a_keys_price_outranks_its_providers(home, own, cost):
    options = {"tavily": {"price_per_credit": 0.005}}
    async with World(home, tavily=[key("a", price_per_credit=own)], options=options) as world:
        assert (await world.search()).cost == cost


@fake_time
async def test_a_shared_or_cached_answer_costs_nothing_and_counts_as_saved(home):
    async with World(home, tavily=[key("a")]) as world:
        assert [r.cost for r in await world.at_once(2, "tides")] == [{"USD": 0.016}, None]
    async with World(home, tavily=[key("new")]) as world:
        assert "cost" not in (await world.search("tides")).to_dict()
        assert await rows(world, "key") == {
            "a": {
                "requests": 1,
                "credits": {"tavily": 2},
                "cost": {"USD": 0.016},
                "paid": {},
                "cached": 2,
                "saved": {"credits": {"tavily": 4}, "cost": {"USD": 0.032}},
            }
        }


@fake_time
async def test_a_cached_page_saves_its_share_of_the_call(home):
    urls = [f"https://example.org/{n}" for n in range(4)]
    async with World(home, tavily=[key("a")]) as world:
        assert (await world.fetch(urls=urls)).cost == {"USD": 0.008}
    async with World(home, tavily=[key("a")]) as world:
        assert (await world.fetch(urls=urls[:3])).cost is None
        row = (await rows(world, "client"))["test"]
    assert (row["requests"], row["cached"]) == (2, 3)
    assert row["saved"] == {"credits": {"tavily": 0.75}, "cost": {"USD": 0.006}}


@fake_time
async def test_a_month_is_kept_through_the_next_twelve(home):
    async with World(home, tavily=[key("a", monthly_allowance=100)]) as world:
        await world.in_turn(9)
    async with World(home, exa=[key("b")]) as world:
        world.jump = 386 * DAY  # The last day of May 2027.
        await world.search("later")
        assert await rows(world, "key", "2026-05") == {
            "a": {"requests": 9, "credits": {"tavily": 18}, "cost": {"USD": 0.144}, "paid": {}}
        }
        with pytest.raises(InvalidRequestError, match="from 2026-05 to 2027-05"):
            await rows(world, "key", "2026-04")


@fake_time
async def test_names_from_outside_are_bounded(home):
    async with World(home, tavily=[key("a")]) as world:
        engine, search = world.engine, SearchRequest(query="tides")
        assert await engine.admit_client("My\t\x1b agent" + "x" * 99) == "My-agent" + "x" * 30
        await asyncio.gather(*(engine.search(search, Caller(f"c{n}")) for n in range(100)))
        await engine.flush()
        assert [await engine.admit_client(name) for name in ("c7", "another")] == ["c7", None]


@fake_time
async def test_a_quote_calls_no_one(home):
    keys = [key(id, rpm=120, burst=5, monthly_allowance=50) for id in "ab"]
    async with World(home, tavily=keys, exa=[key("c", price_per_credit=0, rpm=60)]) as world:
        await world.search()
        tavily, exa = world.engine.quote(SearchRequest(query="tides site:example.org"))
    assert tavily == ("tavily", 2, {"USD": 0.016}, "tides", 4, 10, 98)
    assert exa == ("exa", 1, {}, "tides", 1, 10, None)
    assert sum(len(fake.calls) for fake in world.keys.values()) == 1


@fake_time
async def test_a_batch_keeps_a_tally_for_each_provider(home):
    caller = Caller("cli", batch=BatchBudget())
    async with World(home, tavily=[key("a")]) as world:
        for query in "abcc":
            await world.engine.search(SearchRequest(query=query), caller)
    assert caller.batch.tally == {"tavily": Tally(3, 6, {"USD": 0.048})}


def test_an_unknown_price_is_never_said_to_be_free():
    tally = Tally()
    tally.add(1, None)
    assert format_spend(tally) == "1 credit, price unknown"
    tally.add(2, Cost(USD=0.016, CNY=1200))
    assert format_spend(tally) == (
        "3 credits, an estimated 1,200.00 CNY + 0.016 USD and 1 at an unknown price"
    )


@fake_time
async def test_an_earlier_releases_credits_are_migrated_once_even_after_newer_calls(home):
    async with World(home, tavily=[key("old")]) as world:
        pool, fingerprint = world.engine._pool, world.engine.keys().find("old").fingerprint
        pool.ledger.add(pool.budgets.month(), {f"key {fingerprint}": 500, "key removed": 7})
        await world.in_turn(3)
        for _ in range(2):
            credits = {name: row["credits"] for name, row in (await rows(world, "client")).items()}
            assert credits["test"] == {"tavily": 6}
            assert credits["(unattributed)"] == {"tavily": 500, "(key removed)": 7}
