import pytest

from searchpool.models import AttemptCode as Code
from searchpool.scheduling.health import HEALTHY, Health, Outcome, Rules

RULES = Rules(allowed_fails=3, cooldown=30, retry_after_fallback=1, longest_park=86_400)


def played(*codes, health=HEALTHY, now=100, **facts):
    for code in codes:
        health = RULES.after(health, Outcome(code, now, **facts), now)
    return health


@pytest.mark.parametrize(
    ("retry_after", "last_resort_at", "until"),
    [(None, 101, 130), (5, 105, 130), (90, 190, 190), (1e12, 3700, 3700)],
)
def test_a_rate_limit_cools_a_key_but_leaves_it_as_a_last_resort(
    retry_after, last_resort_at, until
):
    health = played(Code.RATE_LIMIT, retry_after=retry_after)
    assert (health.retry_at, health.until) == (last_resort_at, until)
    assert health.seen_at(until) == HEALTHY


def outdone(health):
    return RULES.after_outdone(health, Outcome(Code.ERROR, 100), 100)


def test_a_key_rests_only_for_failures_in_a_row_of_which_another_key_answered_one():
    def failed(*codes, health=HEALTHY):
        return played(*codes, health=health, owner="provider")

    assert failed(*[Code.ERROR] * 9).cause is None
    assert outdone(failed(Code.ERROR, Code.TIMEOUT, Code.OK, Code.ERROR, Code.ERROR)).cause is None
    late = outdone(failed(Code.ERROR, Code.TIMEOUT, Code.ERROR))
    early = failed(Code.TIMEOUT, Code.ERROR, health=outdone(failed(Code.ERROR)))
    assert (late.cause, late.until) == (early.cause, early.until) == ("outage", 130)


@pytest.mark.parametrize("owner", ["request", "process"])
def test_what_is_not_the_keys_fault_leaves_it_untouched(owner):
    assert played(Code.BAD_REQUEST, Code.ERROR, Code.TIMEOUT, owner=owner) == HEALTHY


@pytest.mark.parametrize(
    ("requests", "keys", "only_key", "cause"),
    [
        ((1, 2, 3), "aab", False, "outage"),
        ((1, 2, 3), "aaa", True, "outage"),
        ((1, 2, 3), "aaa", False, None),
        ((1, 2, 1, 2), "abcd", False, None),
    ],
)
def test_a_providers_breaker_needs_several_requests_on_several_keys(
    requests, keys, only_key, cause
):
    health = HEALTHY
    for request, key in zip(requests, keys, strict=True):
        facts = {"request": request, "key": key, "only_key": only_key, "probe": False}
        stored = Health.decode(health.encode())
        health = RULES.provider_after(stored, Outcome(Code.ERROR, 100), 100, **facts)
    assert health.cause == cause


def test_rests_grow_with_the_time_that_a_fault_has_lasted():
    def rests(step, health, count):
        for _ in range(count):
            health = step(health, now := health.until)
            yield health.until - now

    def refused(health, now):
        return played(Code.BAD_KEY, health=health, now=now)

    def failed(health, now):
        facts = {"request": 3, "key": "a", "only_key": True, "probe": True}
        return RULES.provider_after(health, Outcome(Code.ERROR, now), now, **facts)

    assert [*rests(refused, Health(until=100), 7)] == [30, 90, 360, 1440, 5760, 21_600, 21_600]
    assert [*rests(failed, Health(until=100, requests=(1, 2)), 7)] == [
        30,
        30,
        60,
        120,
        240,
        300,
        300,
    ]


@pytest.mark.parametrize(
    ("facts", "rest"),
    [
        ({}, 3600),
        ({"retry_after": 60}, 60),
        ({"watched": True, "retry_after": 9000}, 9000),
        ({"watched": True}, 86_400),
    ],
)
def test_a_spent_key_rests_until_its_reset_or_the_next_look_for_a_top_up(facts, rest):
    assert played(Code.QUOTA_EXHAUSTED, **facts).until == 100 + rest


def test_a_call_that_set_out_earlier_does_not_lift_a_rest():
    parked = played(Code.QUOTA_EXHAUSTED)
    for code in (Code.OK, Code.RATE_LIMIT, Code.ERROR):
        assert RULES.after(parked, Outcome(code, started_at=99), 101) == parked


def test_only_figures_newer_than_the_refusal_release_a_spent_key():
    parked = played(Code.QUOTA_EXHAUSTED)
    assert parked.after_figures(checked_at=99, has_credit=True) == parked
    assert parked.after_figures(checked_at=101, has_credit=False) == parked
    assert parked.after_figures(checked_at=101, has_credit=True) == HEALTHY


def test_any_success_frees_a_refused_key():
    refused = played(Code.BAD_KEY)
    assert RULES.after(refused, Outcome(Code.OK, started_at=99), 101) == HEALTHY
    assert refused.after_figures(checked_at=101, has_credit=False) == HEALTHY


def test_a_record_survives_encoding_and_fields_that_a_later_version_adds():
    health = played(Code.BAD_KEY, detail="密钥无效")
    assert Health.decode(health.encode()[:-1] + ', "novelty": 1}') == health
    assert Health.decode(HEALTHY.encode()) == HEALTHY
