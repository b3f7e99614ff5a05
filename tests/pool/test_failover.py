"""What a refusal or a fault does to the search, and to the key."""

import asyncio

import pytest

from searchpool import InvalidRequestError, ProviderError, SearchResult, UnavailableError
from searchpool.pool.batch import Batch
from tests.support.world import CALLER, HANG, UNREACHABLE, World, codes, elapsed, fake_time, key


async def open_breaker(world):
    """Three failures in a row, on every key that fails."""
    await world.in_turn(3)


@pytest.mark.parametrize("status", [432, 433])
@fake_time
async def test_a_spent_key_hands_over_to_its_sibling_then_another_provider(home, status):
    a, b, c = key("a", status), key("b"), key("c")
    async with World(home, tavily=[a, b], exa=[c]) as world:
        assert codes(await world.search()) == [("a", "QUOTA_EXHAUSTED"), ("b", "OK")]
        b.status = status
        assert codes(await world.search()) == [("b", "QUOTA_EXHAUSTED"), ("c", "OK")]
        await asyncio.sleep(600)
        result = await world.search()
    assert codes(result) == [("c", "OK")]
    assert result.notices[0] == "Skipped tavily, which is out of quota."


@fake_time
async def test_a_heavy_failing_key_is_tried_once_and_starves_no_sibling(home):
    async with World(home, tavily=[key("heavy", 500), key("light", rpm=60)]) as world:
        assert codes(await world.search()) == [("heavy", "ERROR"), ("light", "OK")]


@fake_time
async def test_after_a_timeout_other_providers_go_before_the_providers_other_keys(home):
    keys = {"tavily": [key("a", latency=HANG), key("b")], "exa": [key("c", 500)]}
    async with World(home, **keys) as world:
        assert codes(await world.search()) == [("a", "TIMEOUT"), ("c", "ERROR"), ("b", "OK")]


@fake_time
async def test_a_bad_request_goes_to_the_next_provider_and_costs_no_key_its_health(home):
    a, b, c = key("a", 400), key("b", 400), key("c")
    async with World(home, tavily=[a, b], exa=[c]) as world:
        assert codes(await world.search()) == [("a", "BAD_REQUEST"), ("c", "OK")]
        c.status = 400
        errors = await world.in_turn(8)
        assert (await world.key_status("a")).state == "ready"
    assert {type(error) for error in errors} == {InvalidRequestError}


@fake_time
async def test_a_pinned_provider_never_falls_back(home):
    other = key("other")
    async with World(home, tavily=[key("pinned", 500)], exa=[other]) as world:
        error = await world.outcome(provider="tavily")
    assert (type(error), error.http_status, other.calls) == (ProviderError, 502, [])


@fake_time
async def test_a_rate_limited_key_rests_for_the_cooldown_while_another_can_serve(home):
    limited = key("limited", retry_after=2)
    limited.script = [429]
    async with World(home, tavily=[limited, key("other")]) as world:
        while len(limited.calls) < 2:
            await world.search()
    assert 30 < limited.calls[1] < 31


@pytest.mark.parametrize(("retry_after", "wait"), [(None, 1), (3, 3)])
@fake_time
async def test_the_only_key_is_retried_once_retry_after_has_passed(home, retry_after, wait):
    only = key("only", retry_after=retry_after)
    only.script = [429]
    async with World(home, tavily=[only]) as world:
        assert codes(await world.search()) == [("only", "RATE_LIMIT"), ("only", "OK")]
    assert only.calls[1] == pytest.approx(0.1 + wait, abs=0.01)


@pytest.mark.parametrize(
    ("status", "retry", "calls"),
    [(429, True, 3), (UNREACHABLE, True, 3), (500, True, 2), (429, False, 2)],
)
@fake_time
async def test_one_key_at_most_gets_a_second_try(home, status, retry, calls):
    keys = [key("a", status), key("b", status)]
    async with World(home, tavily=keys, options={"tavily": {"retry": retry}}) as world:
        error = await world.outcome()
    assert len(error.attempts) == calls
    assert error.http_status == (429 if status == 429 else 502)


@fake_time
async def test_when_all_keys_cool_the_error_says_when_the_first_is_free(home):
    keys = [key("a", 429, retry_after=12), key("b", 429, retry_after=40)]
    async with World(home, tavily=keys, deadline_ms=5000) as world:
        refused = await world.outcome()
        error = await world.outcome()
    assert (type(refused), refused.http_status, refused.retry_after_ms) == (
        ProviderError,
        429,
        11_900,
    )
    assert (type(error), error.http_status, error.retry_after_ms) == (UnavailableError, 429, 11_900)
    assert error.message.startswith("tavily is rate-limited. Try again in 12 s")


@pytest.mark.parametrize(("status", "reason"), [(432, "quota"), (401, "bad_key")])
@fake_time
async def test_parked_keys_give_the_same_reason_as_the_refusal_did(home, status, reason):
    only = key("only", status)
    async with World(home, tavily=[only]) as world:
        first, second = await world.in_turn(2)
    assert (type(first), first.reason) == (ProviderError, reason)
    assert (type(second), second.reason, len(only.calls)) == (UnavailableError, reason, 1)
    for error in (first, second):
        assert "searchpool keys add" in error.message
        assert f"tavily key only: HTTP {status}: refused" in error.message


@fake_time
async def test_a_dead_provider_is_skipped_and_then_gets_exactly_one_probe(home):
    dead = key("dead", 500)
    async with World(home, tavily=[dead], exa=[key("alive")]) as world:
        await world.in_turn(10)
        assert len(dead.calls) == 3
        await asyncio.sleep(30)
        async with World(home, tavily=[dead], exa=[key("alive")]) as other_process:
            await asyncio.gather(world.at_once(5), other_process.at_once(5))
        assert len(dead.calls) == 4
        dead.status = 200
        await asyncio.sleep(31)
        await world.search()
        assert {result.key_id for result in await world.at_once(5)} == {"dead"}


@pytest.mark.parametrize("back_online", [True, False])
@fake_time
async def test_when_only_open_breakers_remain_one_search_probes_for_all(home, back_online):
    only = key("only", 500)
    async with World(home, tavily=[only]) as world:
        await open_breaker(world)
        only.calls.clear()
        only.status = 200 if back_online else 500
        outcomes = await world.at_once(4)
    assert [isinstance(outcome, SearchResult) for outcome in outcomes] == [back_online] * 4
    assert len(only.calls) == (4 if back_online else 1)
    assert all(at >= only.calls[0] + 0.1 for at in only.calls[1:])


@fake_time
async def test_a_blip_that_hits_four_searches_at_once_fails_none(home):
    only = key("only")
    only.script = [UNREACHABLE] * 4
    async with World(home, tavily=[only]) as world:
        assert {type(outcome) for outcome in await world.at_once(4)} == {SearchResult}


@fake_time
async def test_a_cancelled_probe_passes_to_a_search_that_awaited_it(home):
    only = key("only", 500)
    async with World(home, tavily=[only]) as world:
        await open_breaker(world)
        only.status = 200
        prober = asyncio.create_task(world.search())
        asyncio.get_running_loop().call_later(0.05, prober.cancel)
        await asyncio.sleep(0.01)
        began = elapsed()
        assert codes(await world.search()) == [("only", "OK")]
    assert elapsed() - began < 1


@pytest.mark.parametrize(("status", "rest"), [(401, 30), (402, 3600)])
@fake_time
async def test_a_probe_notices_a_restored_key_or_a_top_up(home, status, rest):
    parked = key("parked")
    parked.script = [status]
    async with World(home, exa=[parked, key("other")]) as world:
        await world.search()
        await asyncio.sleep(rest - 10)
        assert "parked" not in {result.key_id for result in await world.in_turn(4)}
        await asyncio.sleep(10)
        assert "parked" in {result.key_id for result in await world.in_turn(4)}


@fake_time
async def test_a_refusal_for_quota_parks_the_whole_account_but_a_bad_key_only_itself(home):
    keys = [key("bad", 401, account="x"), key("spent", 432, account="x"), key("twin", account="x")]
    async with World(home, tavily=keys, exa=[key("other")]) as world:
        assert [key_id for key_id, _ in codes(await world.search())] == ["bad", "spent", "other"]
        reasons = [(await world.key_status(fake.id)).reason for fake in keys]
    assert reasons == ["bad_key", "quota", "quota"]


@fake_time
async def test_health_outlives_the_process_until_a_reset(home):
    bad = key("bad", 401)
    async with World(home, tavily=[bad]) as world:
        await world.outcome()
    bad.status = 200
    async with World(home, tavily=[bad]) as world:
        assert (await world.outcome()).reason == "bad_key"
        assert await world.engine.reset_keys("bad") == ["bad"]
        assert codes(await world.search()) == [("bad", "OK")]


@fake_time
async def test_testing_a_parked_key_calls_it_and_the_outcome_counts(home):
    parked = key("parked")
    parked.script = [401]
    async with World(home, tavily=[parked, key("other")]) as world:
        await world.search()
        assert (await world.test_keys("parked"))[0].code == "OK"
        assert (await world.key_status("parked")).state == "ready"
        with pytest.raises(InvalidRequestError, match="Did you mean parked"):
            await world.test_keys("parkd")


@pytest.mark.parametrize("request_timeout_ms", [0, 4000, 20_000])
@fake_time
async def test_the_deadline_covers_the_whole_search(home, request_timeout_ms):
    keys = [key(name, latency=HANG) for name in "abcde"]
    async with World(
        home, exa=keys, deadline_ms=10_000, request_timeout_ms=request_timeout_ms
    ) as w:
        error = await w.outcome()
        assert elapsed() == pytest.approx(10)
    assert error.message.startswith("exa timed out. The search reached its deadline_ms.")


@pytest.mark.parametrize("status", [429, 432, 401, 500])
@fake_time
async def test_a_clock_that_was_years_fast_parks_no_key_for_ever(home, status):
    first = key("first", status, rpm=1, burst=3)
    async with World(home, tavily=[first], exa=[key("second")]) as world:
        world.jump = 10 * 365 * 86_400
        await open_breaker(world)
        world.jump, first.status = 0, 200
        assert (await world.search()).key_id == "first"


@pytest.mark.parametrize("late", [False, True], ids=["before the 429", "after the 429"])
@fake_time
async def test_a_refused_key_is_not_probed_while_its_account_must_wait(home, late):
    refused = key("refused", 401, latency=0.3 if late else 0.05, account="team")
    limited = key("limited", 429, retry_after=60, account="team")
    async with World(home, tavily=[refused, limited], hedge=False) as world:
        await world.at_once(2)
        refused.status = limited.status = 200
        for _ in range(7):
            await asyncio.sleep(10)
            await world.outcome()
    assert 60 < refused.calls[1] < 71


@pytest.mark.parametrize(
    ("fields", "second", "served_by", "calls"),
    [
        ({}, {}, "exa", [1, 1]),
        ({}, {"urls": []}, "tavily", [1, 1]),
        ({}, {"status": 400}, "tavily", [1, 1]),
        ({"provider": "tavily"}, {}, "tavily", [1, 0]),
    ],
)
@pytest.mark.parametrize("urls", [[], [""]], ids=["no results", "no links"])
@fake_time
async def test_an_answer_with_no_sources_is_put_to_one_other_provider(
    home, urls, fields, second, served_by, calls
):
    empty, spare, other = key("empty"), key("spare"), key("other")
    empty.urls = spare.urls = urls
    vars(other).update(second)
    async with World(home, tavily=[empty, spare], exa=[other]) as world:
        result = await world.search(**fields)
    assert (result.provider, bool(result.sources)) == (served_by, served_by == "exa")
    assert [len(empty.calls + spare.calls), len(other.calls)] == calls
    assert len(result.attempts) == sum(calls)
    assert served_by == "tavily" or result.notices == (
        "tavily found nothing, so another provider was asked.",
    )


@pytest.mark.parametrize("sent", [[], ["other.example"]])
@fake_time
async def test_a_request_cannot_lift_a_providers_exclusion(home, sent):
    only = key("only")
    only.urls = ["https://banned.example/", "https://other.example/", "https://kept.example/"]
    options = {"tavily": {"exclude_domains": ["banned.example"]}}
    async with World(home, tavily=[only], options=options) as world:
        result = await world.search(provider_options={"tavily": {"exclude_domains": sent}})
    assert [source.url for source in result.sources] == only.urls[1 + len(sent) :]


@fake_time
async def test_a_batch_that_cannot_afford_the_second_provider_leaves_the_line_open(home):
    empty = key("empty")
    empty.urls = []
    async with World(home, tavily=[empty], exa=[key("other")]) as world:
        with pytest.raises(UnavailableError, match="limit of 2 credits"):
            assert not [each async for each in Batch(world.engine, CALLER, ["a"], {}, 2).outcomes()]
