"""The log of requests says what failed, when, for whom and why."""

import asyncio
import sqlite3
from contextlib import closing, suppress

import pytest

from searchpool.errors import SearchError
from searchpool.pool.activity import ALIKE_KEPT, Filter
from searchpool.pool.request import Caller
from searchpool.query.request import parse_request
from searchpool.state.shared import LINES_KEPT
from searchpool.state.store import StoreError
from tests.support.world import HANG, START, World, fake_time, key


async def rows(world, **wanted):
    return (await world.engine.requests(Filter(**wanted)))["requests"]


async def ask(world, caller, query="tides"):
    with suppress(SearchError):
        await world.engine.search(parse_request({"query": query}), caller)


def stored(home, select):
    with closing(sqlite3.connect(home / "state.db")) as db:
        return db.execute(select).fetchall()


@fake_time
async def test_a_failure_outlasts_any_traffic_for_a_day_and_then_goes(home):
    fake, greedy = key("a"), Caller("greedy", "id", monthly_budget=1)
    async with World(home, tavily=[fake]) as world:
        fake.script = [400]
        await ask(world, Caller("alice"))
        await world.in_turn(LINES_KEPT + 20)
        for _ in range(LINES_KEPT + 21):
            await ask(world, greedy)

        capped = await rows(world, outcome="capped")
        assert len(capped) == ALIKE_KEPT
        assert sum(1 + row["repeats"] for row in capped) == LINES_KEPT + 20
        assert "greedy has reached its cap" in capped[0]["message"]
        assert len(await rows(world, outcome="answered")) == LINES_KEPT

    async with World(home, tavily=[fake]) as later:
        later.jump = 23.9 * 3600
        [row] = await rows(later, client="alice", provider="tavily", outcome="failures")
        assert (row["operation"], row["outcome"]) == ("search", "failed")
        assert row["message"] == "tavily refused the request. Change the request."
        assert [(a["key_id"], a["code"]) for a in row["attempts"]] == [("a", "BAD_REQUEST")]
        assert await rows(later, until=START + 1) == [row]
        assert await rows(later, client="alice", since=START + 1) == []

        later.jump = 26 * 3600
        assert await rows(later) == []
        await later.search()
    assert len(stored(home, "SELECT line FROM logs WHERE log != 'attempts'")) == 1


@fake_time
async def test_causes_that_never_repeat_cannot_fill_the_log(home):
    async with World(home, tavily=[key("a")]) as world:
        for wait in range(40):
            world.engine.refused("ann", SearchError(f"Wait {wait} s, id 7f{wait}e."))
        for length in range(1, 41):
            world.engine.refused("bob", SearchError("x" * length))
        for client, kept in ("ann", ALIKE_KEPT), ("bob", 30):
            found = await rows(world, client=client)
            assert (len(found), sum(1 + row["repeats"] for row in found)) == (kept, 40)


@fake_time
async def test_a_search_that_reached_no_vendor_names_the_provider_and_the_cause(home):
    async with World(home, tavily=[key("a", 401)]) as world:
        await world.in_turn(2)
        unsent, _ = await rows(world, provider="tavily")
    assert (unsent["attempts"], unsent["reason"]) == ([], "bad_key")
    assert "tavily key a:" in unsent["message"]


@fake_time
async def test_a_stall_is_a_failure_whether_a_hedge_wins_or_the_caller_leaves(home):
    slow = key("slow")
    async with World(home, tavily=[slow], exa=[key("spare")]) as world:
        await world.in_turn(6)
        slow.latency = HANG
        await world.search()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(world.search(provider="tavily"), 1)
        left, hedged = await rows(world, outcome="failures")

    assert (left["outcome"], left["ms"], left["providers"]) == ("cancelled", 1000, ["tavily"])
    assert not left["attempts"][0]["stalled"]
    assert hedged["outcome"] == "recovered"
    attempts = [(a["key_id"], a["stalled"], a["hedge"]) for a in hedged["attempts"]]
    assert attempts == [("slow", True, False), ("spare", False, True)]


@fake_time
async def test_requests_at_once_keep_their_own_attempts(home):
    async with World(home, tavily=[key("a", lambda query: 400 if query == "bad" else 200)]) as w:
        asked = {"ann": "bad", "bob": "good", "cy": "bad", "di": "good"}
        await asyncio.gather(*(ask(w, Caller(name), query) for name, query in asked.items()))
        found = {row["client"]: (row["outcome"], row["calls"]) for row in await rows(w)}
    assert found == {
        "ann": ("failed", 1),
        "bob": ("answered", 1),
        "cy": ("failed", 1),
        "di": ("cached", 0),
    }


@fake_time
async def test_no_query_or_url_is_stored_though_the_vendor_quotes_it(home):
    fake = key("a", 400)
    async with World(home, tavily=[fake], log_queries=True) as world:
        assert "refused" in (await world.outcome("refused")).attempts[0].message
        fake.status, fake.urls = 200, []
        await world.extract("https://secret.example.com/secret")
        await world.extract("http://secret.internal/secret")
        assert "secret" in (await world.outcome(include_domains=["my secret"])).message
        wrong, private, unread, search = await rows(world, outcome="failed")

    assert search["attempts"][0]["message"].endswith("[query]…")
    assert search["message"] == "tavily refused the request. Change the request."
    assert wrong["message"].startswith("include_domains: [site] is not a domain")
    assert private["message"].startswith("[site] is not a public address")
    assert (unread["operation"], bool(unread["message"])) == ("fetch", True)
    assert "secret" not in str(stored(home, "SELECT line FROM logs WHERE log != 'attempts'"))


@fake_time
async def test_a_failure_while_the_store_is_away_is_saved_when_it_is_back(home, monkeypatch):
    async def away(*_):
        raise StoreError("away")

    async with World(home, tavily=[key("a", 400)]) as world:
        with monkeypatch.context() as patch:
            patch.setattr("searchpool.state.sqlite.SqliteStore.keep", away)
            await world.outcome()
            log = await world.engine.requests(Filter())
        assert (log["total"], log["problem"]) == (1, "away")
        await asyncio.sleep(5)
    assert len(stored(home, "SELECT line FROM logs WHERE log != 'attempts'")) == 1
