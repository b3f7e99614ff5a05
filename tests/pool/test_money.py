"""Included credits go first, nobody is billed unasked, and the user knows where they stand."""

import asyncio
import math
from collections import Counter

import pytest

from searchpool import SearchError, SearchResult
from searchpool.pool.budgets import key_counters
from searchpool.state.shared import Ledger
from tests.simulators import faults
from tests.support.market import Market, billed
from tests.support.sim import entry
from tests.support.world import elapsed, fake_time

DAY, TO_JUNE = 86_400, 21.5 * 86_400
FAST = {"rpm": 60_000, "qps": 1000}
UNLIMITED = {"monthly_allowance": "unlimited"}
FREE = {"doubao": 500, "brave": 1000, "parallel": 1000}


@pytest.fixture
def market(home):
    return Market(home)


def free_key(market, name, **more):
    """A free account with a vendor that bills for the rest."""
    return market.sim[name].add_key(credits=FREE[name], paygo=math.inf, **more)


def tavily_key(market, left, paygo=None, **more):
    key = market.sim.tavily.add_key(credits=1000, paygo=paygo, **more)
    key.spend(1000 - left - key.account.used)
    return key


def served_by(outcomes):
    return Counter(getattr(outcome, "key_id", "nobody") for outcome in outcomes)


def notices(outcomes, code):
    messages = (m for each in outcomes if isinstance(each, SearchResult) for m in each.messages)
    return [message for message in messages if message.code == code]


@pytest.mark.parametrize("name", FREE)
@pytest.mark.parametrize("fields", [{}, {"price_per_credit": 0}])
@fake_time
async def test_a_vendor_that_bills_unasked_stops_at_its_free_credits(market, name, fields):
    key = free_key(market, name)
    async with market.pool(**{name: [entry(key, id="mine", **FAST, **fields)]}) as pool:
        outcomes = [o for _ in range(FREE[name] // 20 + 1) for o in await pool.at_once(20)]
        status = await pool.key_status("mine")
        assert (len(key.searches), billed(key)) == (FREE[name], 0)
        assert (status.included_left, status.may_bill, status.reason) == (0, False, "allowance")
        assert "searchpool keys edit mine --monthly-allowance unlimited" in outcomes[-1].message
        await asyncio.sleep(TO_JUNE)
        assert isinstance(await pool.outcome(), SearchResult)


@fake_time
async def test_unlimited_lifts_the_default_and_only_the_rest_is_paid(market):
    key = free_key(market, "doubao")
    async with market.pool(doubao=[entry(key, id="mine", **FAST, **UNLIMITED)]) as pool:
        await pool.in_turn(520)
        [row] = (await pool.engine.spending("provider", None))["rows"]
        assert (await pool.key_status("mine")).may_bill
    assert (billed(key), row["cost"], row["paid"]) == (20, {"CNY": 10.4}, {"CNY": 0.4})


@pytest.mark.parametrize(
    ("first", "second", "searches"),
    [
        ({}, {}, 500),
        ({"account": "a"}, {"account": "b"}, 1000),
        ({"monthly_allowance": 400}, {"monthly_allowance": 400}, 800),
    ],
    ids=["no labels", "two accounts", "stated"],
)
@fake_time
async def test_keys_with_no_label_share_the_default_allowance(market, first, second, searches):
    keys = [entry(free_key(market, "doubao"), **FAST, **fields) for fields in (first, second)]
    async with market.pool(doubao=keys) as one, market.pool() as other:
        for _ in range(26):
            await asyncio.gather(one.at_once(20), other.at_once(20))
    assert len(market.sim.doubao.searches) == searches


@fake_time
async def test_free_money_is_counted_at_each_searchs_own_price(market):
    key = free_key(market, "parallel")
    async with market.pool(parallel=[entry(key, **FAST)]) as pool:
        await pool.in_turn(400, max_results=20)
    assert len(key.searches) == 333  # Of $5, at $0.015 each.


@fake_time
async def test_a_key_that_was_already_paying_is_warned_now_and_capped_next_month(market):
    key = free_key(market, "doubao")
    async with market.pool(doubao=[entry(key, id="mine", **FAST)]) as pool:
        # An earlier release counted these, and knew no default allowance.
        ledger, name = Ledger(pool.engine._shared), pool.engine.keys().find("mine").fingerprint
        ledger.add(key_counters("2026-05"), {f"key {name}": 600, f"account {name}": 600})
        await ledger.flush()
    async with market.pool() as pool:
        outcomes = await pool.at_once(30)
        assert served_by(outcomes) == {"mine": 30}
        assert "From 2026-06-01 it stops" in notices(outcomes, "stops_next_month")[0]
        assert (await pool.engine.status()).may_bill
        await asyncio.sleep(TO_JUNE)
        assert served_by(await pool.in_turn(510)) == {"mine": 500, "nobody": 10}


@fake_time
async def test_going_back_to_the_default_stops_at_once(market):
    key = free_key(market, "doubao")
    async with market.pool(doubao=[entry(key, **FAST, **UNLIMITED)]) as pool:
        await pool.in_turn(510)
    async with market.pool(doubao=[key]) as pool:
        assert (await pool.outcome()).reason == "quota"


@fake_time
async def test_pay_as_you_go_waits_for_another_keys_free_credits(market):
    paying, free = tavily_key(market, 0, paygo=5000), tavily_key(market, 40)
    async with market.pool(tavily=[entry(paying, id="paying"), entry(free, id="free")]) as pool:
        await pool.engine.refresh_usage()
        served = [result.key_id for result in await pool.in_turn(23)]
    assert served == ["free"] * 20 + ["paying"] * 3


@fake_time
async def test_a_key_at_no_price_goes_before_a_faster_paid_one(market):
    add = market.sim.serper.add_key
    keys = [entry(add(), id="paid", rpm=1000), entry(add(), id="free", price_per_credit=0)]
    async with market.pool(serper=keys) as pool:
        assert served_by(await pool.in_turn(20)) == {"free": 20}


@fake_time
async def test_a_burst_waits_two_seconds_for_included_credits_before_it_pays(market):
    tavily, serper = tavily_key(market, 1000), market.sim.serper.add_key()
    async with market.pool(
        tavily=[entry(tavily, id="free")], serper=[entry(serper, id="paid")]
    ) as pool:
        assert served_by(await pool.at_once(45)) == {"free": 12, "paid": 33}
    assert max(call.arrived for call in tavily.searches) == pytest.approx(2, abs=0.01)


@fake_time
async def test_a_burst_spills_at_once_to_other_included_credits(market):
    keys = {"tavily": [tavily_key(market, 1000)], "exa": [market.sim.exa.add_key(credits=10)]}
    async with market.pool(**keys, brave=[free_key(market, "brave")]) as pool:
        assert "nobody" not in served_by(await pool.at_once(45))
        assert elapsed() < 1
        rows = (await pool.engine.spending("provider", None))["rows"]
    assert [row["paid"] for row in rows] == [{}, {}, {}]


@pytest.mark.parametrize(("other", "calls"), [({}, 0), ({"price_per_credit": 0}, 1)])
@fake_time
async def test_a_hedge_does_not_turn_a_free_search_into_a_paid_one(market, other, calls):
    tavily, serper = tavily_key(market, 1000), market.sim.serper.add_key()
    async with market.pool(tavily=[tavily], serper=[entry(serper, **other)]) as pool:
        await pool.in_turn(6)
        tavily.latency = 8
        await pool.search()
    assert len(serper.searches) == calls


@pytest.mark.parametrize(
    ("settings", "served"),
    [
        ({}, "brave"),
        ({"provider_priority": ["serper"]}, "serper"),
        ({"default_provider": "serper"}, "serper"),
        ({"language_priority": {"zh": ["serper"]}}, "serper"),
    ],
)
@fake_time
async def test_an_order_or_a_pin_outranks_included_credits(market, settings, served):
    paid = {"serper": [market.sim.serper.add_key()], "tavily": [tavily_key(market, 0, paygo=500)]}
    async with market.pool(**paid, brave=[free_key(market, "brave")], **settings) as pool:
        await pool.engine.refresh_usage()
        assert (await pool.search("潮汐表")).provider == served


@fake_time
async def test_a_teams_gateway_stays_ahead_of_ones_own_free_keys(market):
    keys = {"tavily": [tavily_key(market, 1000)], "searchpool": [market.sim.searchpool.add_key()]}
    async with market.pool(**keys) as pool:
        assert (await pool.search()).provider == "searchpool"


@fake_time
async def test_a_languages_provider_is_kept_for_it_until_the_others_run_out(market):
    keys = {
        "doubao": [entry(free_key(market, "doubao"), id="doubao")],
        "brave": [entry(free_key(market, "brave"), id="brave", qps=1, monthly_allowance=8)],
        "serper": [market.sim.serper.add_key()],
    }
    async with market.pool(**keys, language_priority={"zh": ["doubao"]}) as pool:
        assert served_by(await pool.at_once(8)) == {"brave": 8}
        assert (await pool.search("潮汐表")).provider == "doubao"
        assert served_by(await pool.in_turn(3)) == {"doubao": 3}


@fake_time
async def test_never_pay_asks_for_the_balance_first_and_uses_what_is_included(market):
    key = tavily_key(market, 9, paygo=5000)
    async with market.pool(
        tavily=[key], serper=[market.sim.serper.add_key()], max_monthly_cost=0
    ) as pool:
        outcomes = await pool.at_once(8)
        status = await pool.engine.status()
    assert ([call.kind for call in market.sim.calls][:1], len(market.sim.searches)) == (
        ["usage"],
        4,
    )
    assert (billed(key), status.may_bill, status.working) == (0, False, False)
    assert "max_monthly_cost" in outcomes[-1].message


@fake_time
async def test_never_pay_does_not_use_a_key_whose_balance_cannot_be_had(market):
    key = tavily_key(market, 0, paygo=5000)
    key.fail(faults.server_error(), on="usage")
    async with market.pool(tavily=[key], max_monthly_cost=0) as pool:
        assert served_by(await pool.in_turn(3)) == {"nobody": 3}
    assert [call.kind for call in key.calls] == ["usage"]


@fake_time
async def test_two_unlabelled_keys_of_one_account_do_not_each_spend_its_plan(market):
    keys = [tavily_key(market, 20, paygo=5000, account="one") for _ in range(2)]
    async with market.pool(tavily=keys, max_monthly_cost=0) as one, market.pool() as other:
        await asyncio.gather(one.at_once(10), other.at_once(10))
    assert (len(market.sim.searches), billed(keys[0])) == (10, 0)


@fake_time
async def test_the_cap_on_cost_holds_across_processes_and_for_each_currency(market):
    keys = {name: [market.sim[name].add_key()] for name in ("serper", "perplexity", "bocha")}
    async with market.pool(**keys, max_monthly_cost={"usd": 0.02}) as one, market.pool() as other:
        await asyncio.gather(one.at_once(40), other.at_once(40))
        status = await one.engine.status()
    calls = Counter(call.vendor for call in market.sim.searches)
    assert (calls["serper"] + 5 * calls["perplexity"], calls["bocha"]) == (20, 0)
    assert not status.may_bill


@pytest.mark.parametrize(("table", "calls"), [({}, 0), ({"price_per_credit": 0}, 1)])
@fake_time
async def test_under_a_cap_a_provider_of_unknown_price_is_not_used(market, table, calls):
    key = market.sim.cloudsway.add_key()
    async with market.pool(cloudsway={"keys": [key], **table}, max_monthly_cost=0) as pool:
        outcome = await pool.outcome()
    assert len(key.searches) == calls
    assert calls or "price_per_credit" in outcome.message


@fake_time
async def test_paid_credit_is_not_shown_as_included(market):
    async with market.pool(tavily=[entry(tavily_key(market, 9, paygo=5000), id="a")]) as pool:
        status = await pool.engine.refresh_usage()
    [key] = status.providers[0].keys
    assert (key.included_left, key.included_limit, key.may_bill) == (9, 1000, True)
    assert (status.free_searches_left, status.outlook[0].code) == (4, "may_bill")


@fake_time
async def test_totals_add_up_without_a_key_that_is_refused(market):
    keys = [tavily_key(market, left) for left in (896, 0, 700)]
    async with market.pool(tavily=keys) as pool:
        await pool.engine.refresh_usage()
        keys[2].revoke()
        [provider] = (await pool.engine.refresh_usage()).providers
    assert (provider.quota.used, provider.quota.left, provider.quota.limit) == (1104, 896, 2000)
    assert (provider.included_left, provider.included_limit) == (896, 2000)


@fake_time
async def test_the_vendors_word_that_a_key_is_spent_outranks_our_count(market):
    key = free_key(market, "doubao")
    async with market.pool(doubao=[entry(key, id="a")]) as pool:
        await pool.search()
        key.fail(faults.spent())
        await pool.outcome()
        status = await pool.key_status("a")
    assert (status.reason, status.included_left, status.quota.left) == ("quota", 0, 0)


@fake_time
async def test_no_number_of_resets_revives_a_key_that_the_vendor_calls_spent(market):
    async with market.pool(tavily=[entry(tavily_key(market, 0), id="a")]) as pool:
        await pool.engine.refresh_usage()
        for _ in range(13):
            await pool.engine.reset_keys("a")
            assert (await pool.key_status("a")).reason == "quota"


@fake_time
async def test_when_few_are_left_one_result_an_hour_says_when_they_run_out(market):
    keys = [tavily_key(market, 10) for _ in range(3)]
    async with market.pool(tavily=keys) as one, market.pool() as other:
        await one.engine.refresh_usage()
        outcomes = [await one.search("tides"), await one.search("tides"), await other.search()]
        assert [len(notices([each], "free_low")) for each in outcomes] == [1, 0, 0]
        assert "14 of 1,500 free searches" in outcomes[0].notices[0]
        assert "run out on 2026-05-10" in outcomes[0].notices[0]
        await asyncio.sleep(3600)
        assert len(notices(await other.in_turn(3), "free_low")) == 1
        assert (await one.engine.status()).free_searches_low


@fake_time
async def test_a_pace_that_will_not_last_is_a_warning_and_one_that_will_is_not(market):
    async with market.pool(tavily=[entry(tavily_key(market, 1000), **FAST)]) as pool:
        await pool.in_turn(10)
        assert not (await pool.engine.status()).free_searches_low
        await pool.in_turn(40)
        assert (await pool.engine.status()).outlook[-1].code == "free_runs_out"


@fake_time
async def test_the_stop_at_the_free_credits_is_announced_though_others_are_left(market):
    keys = {"doubao": [entry(free_key(market, "doubao"), **FAST)], "searxng": {}}
    async with market.pool(**keys) as pool:
        outcomes = await pool.in_turn(500)
    assert len(notices(outcomes, "stops_soon")) == 1


@fake_time
async def test_a_page_that_firecrawl_resells_reserves_its_price(market):
    key = market.sim.firecrawl.add_key()
    async with market.pool(firecrawl=[entry(key, monthly_allowance=10)]) as pool:
        result = await pool.fetch(urls=["https://x.com/a/status/1", "https://example.org/x.com"])
    assert ([page.url for page in result.failed], key.used) == (["https://x.com/a/status/1"], 1)


@fake_time
async def test_hedges_add_five_in_a_hundred_calls_and_five_at_the_start(market):
    keys = [entry(market.sim.tavily.add_key(), **FAST) for _ in range(2)]
    market.sim.tavily.latency = lambda call: 8 if len(market.sim.searches) % 10 == 0 else 0.1
    async with market.pool(tavily=keys) as pool:
        await pool.in_turn(300)
    assert 310 < len(market.sim.searches) <= 300 * 1.05 + 5


@fake_time
async def test_usage_has_the_last_35_days(market):
    async with market.pool(serper=[market.sim.serper.add_key()]) as pool:
        await pool.in_turn(3)
        await asyncio.sleep(DAY)
        await pool.search()
        for day, searches in ("today", 1), ("2026-05-10", 3):
            [row] = (await pool.engine.spending("client", None, day))["rows"]
            assert (row["requests"], row["paid"]) == (searches, {"USD": searches / 1000})
        await asyncio.sleep(33 * DAY)
        assert (await pool.engine.spending("client", None, "2026-05-10"))["rows"]
        await asyncio.sleep(DAY)
        with pytest.raises(SearchError, match="from 2026-05-11"):
            await pool.engine.spending("client", None, "2026-05-10")
