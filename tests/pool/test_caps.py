"""No edit, fault or other process lets a cap be passed, or leaves credits stuck."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager

import pytest

from searchpool import SearchResult, UnavailableError
from searchpool.errors import RefusalError
from searchpool.models import SearchRequest
from searchpool.pool.request import Caller
from tests.support.world import CUT, HANG, UNREACHABLE, World, as_if_killed, fake_time, key

TO_JUNE = 21.5 * 86_400


def entry(id, secret, allowance=3, **fields):
    fake = key(id, monthly_allowance=allowance, **fields)
    fake.secret = f"secret-number-{secret}"
    return fake


async def answers(home, *keys, searches=6):
    async with World(home, exa=keys) as world:
        return sum(isinstance(outcome, SearchResult) for outcome in await world.in_turn(searches))


@contextmanager
def locked(home):
    with closing(sqlite3.connect(home / "state.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@fake_time
async def test_the_count_stays_with_an_entry_through_any_run_of_edits(home):
    assert await answers(home, entry("a", 1)) == 3
    for edited in [
        entry("a", 1, account="mine"),
        entry("a", 2, account="mine"),
        entry("a", 3),
        entry("renamed", 3),
        entry("renamed", 4, account="other"),
        entry("a", 1),
    ]:
        assert await answers(home, edited) == 0
    assert await answers(home, entry("a", 5, allowance=5)) == 2
    await asyncio.sleep(TO_JUNE)
    assert await answers(home, entry("a", 5)) == 3


@fake_time
async def test_a_key_that_is_removed_still_counts_for_its_account(home):
    assert await answers(home, entry("a", 1)) == 3
    team = {"allowance": 5, "account": "team"}
    assert await answers(home, entry("a", 1, **team), entry("b", 2, **team), searches=1) == 1
    assert await answers(home, entry("b", 2, allowance=5, account="relabelled")) == 1


@fake_time
async def test_a_key_that_only_takes_anothers_place_in_a_list_keeps_its_own_count(home):
    first, second = entry("list-1", 1), entry("list-2", 2)
    assert await answers(home, first) == 3
    assert await answers(home, first, second, searches=1) == 1
    assert await answers(home, entry("list-1", 2)) == 2
    assert await answers(home, entry("list-1", 9), entry("list-2", 2)) == 0


@fake_time
async def test_of_several_new_secrets_in_one_entry_one_takes_over_the_count(home):
    assert await answers(home, entry("list", 1)) == 3
    both = entry("list", "2,secret-number-3")
    async with World(home, exa=[both]) as world:
        (exa,) = (await world.engine.status()).providers
    assert [key.quota.left for key in exa.keys] == [0, 3]


@pytest.mark.parametrize(
    ("status", "used"), [(500, 0), (429, 0), (UNREACHABLE, 0), (CUT, 1), (504, 1)]
)
@fake_time
async def test_only_a_refusal_is_given_back_and_at_once(home, status, used):
    only = key("only", status, monthly_allowance=5)
    async with World(home, exa=[only], options={"exa": {"retry": False}}) as world:
        await world.outcome()
        after_a_kill = as_if_killed(home)
    async with World(after_a_kill, exa=[only]) as world:
        assert (await world.key_status("only")).quota.used == used


@fake_time
async def test_a_call_that_is_cancelled_before_it_leaves_is_given_back(home):
    only = key("only", monthly_allowance=5)
    only.handshakes = [HANG]
    async with World(home, exa=[only]) as world:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(world.search(), 1)
        assert (await world.key_status("only")).quota.used == 0


@fake_time
async def test_a_refund_goes_to_the_month_that_was_charged(home):
    only = key("only", 400, latency=10, monthly_allowance=1)
    await asyncio.sleep(TO_JUNE - 5)
    async with World(home, exa=[only]) as world:
        await world.outcome()
    only.status = 200
    assert await answers(home, only) == 1


@pytest.mark.parametrize(("spent", "reason"), [(3, "quota"), (1, "outage")])
@fake_time
async def test_nothing_is_spent_that_cannot_be_counted(home, spent, reason):
    only = entry("only", 1)
    await answers(home, only, searches=spent)
    with locked(home):
        for _ in range(2):
            async with World(home, exa=[only]) as new_process:
                error = await new_process.outcome()
            async with World(home, exa=[only]) as new_process:
                status = await new_process.engine.status()
            assert (error.reason, "monthly_allowance" in error.message) == (reason, True)
            assert (status.working, status.providers[0].quota.used) == (False, spent)
            assert status.providers[0].keys[0].state != "ready"
    assert len(only.calls) == spent
    assert await answers(home, only) == 3 - spent


@fake_time
async def test_without_the_store_a_key_with_no_allowance_serves(home):
    async with World(home, exa=[entry("capped", 1), key("free")]) as world:
        await world.search()
        with locked(home):
            assert {result.key_id for result in await world.in_turn(4)} == {"free"}


@pytest.mark.parametrize("cap", ["allowance", "token"])
@fake_time
async def test_a_capped_request_waits_a_moment_for_the_store(home, cap):
    caller = Caller("client", "token", monthly_budget=9) if cap == "token" else Caller("client")
    async with World(home, exa=[key("only") if cap == "token" else entry("only", 1)]) as world:

        def search(query):
            return world.engine.search(SearchRequest(query=query), caller)

        await search("first")
        with locked(home):
            with pytest.raises((RefusalError, UnavailableError), match="count"):
                await search("too early")
            waiting = asyncio.create_task(search("in time"))
            await asyncio.sleep(1)
        assert (await waiting).sources


@fake_time
async def test_credits_that_another_process_gets_back_serve_at_once(home):
    only = key("only", 400, latency=1, monthly_allowance=100, qps=1000)
    async with World(home, exa=[only]) as gateway, World(home, exa=[only]) as other:
        in_flight = asyncio.create_task(other.at_once(100))
        await asyncio.sleep(0.9)
        assert (await gateway.outcome()).reason == "quota"
        await in_flight
        only.status = 200
        assert (await gateway.search()).sources


@fake_time
async def test_a_request_that_costs_more_than_is_left_is_refused_alone(home):
    urls = [f"https://example.com/{n}" for n in range(20)]
    async with World(home, tavily=[entry("only", 1)]) as world:
        with pytest.raises(UnavailableError, match="too little of its monthly_allowance"):
            await world.extract(*urls)
        assert (await world.key_status("only")).quota.left == 3
        assert (await world.search()).sources
