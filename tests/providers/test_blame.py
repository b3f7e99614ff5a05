"""Whose fault a refusal is, how long it lasts, and whether it may have been billed."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from searchpool.providers.base import AttemptError
from searchpool.providers.replies import ReportsUsage
from tests.providers.harness import VARIANTS, ask, build, refusal, reply

every_variant = pytest.mark.parametrize("variant", VARIANTS)
STOCK_PAGE = "<center><h1>401 Authorization Required</h1></center><center>openresty</center>"


def gateway_bodies(status):
    return [
        "",
        "Unauthorized",
        STOCK_PAGE,
        {},
        ["Unauthorized"],
        {"message": "Unauthorized"},
        {"error": "Forbidden"},
        {"detail": "Not authenticated"},
        {"code": status, "message": "Access denied"},
        {"error": {"code": "AccessDenied"}},
        {"error": {"code": status, "status": "PERMISSION_DENIED"}},
        {"success": False, "errors": [{"code": 10000, "message": "Authentication error"}]},
    ]


@every_variant
@pytest.mark.parametrize("status", [401, 402, 403])
def test_a_denial_that_is_not_in_the_vendors_form_blames_no_one(variant, status):
    provider = build(variant, base_url="http://127.0.0.1:9")
    for body in gateway_bodies(status):
        error = refusal(provider, body, status)
        assert (error.code, error.billed) == ("ERROR", False), body
        if isinstance(provider, ReportsUsage):
            with pytest.raises(AttemptError) as caught:
                provider.read_usage(reply(body, status))
            assert caught.value.code == "ERROR", body


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("perplexity", STOCK_PAGE),
        ("exa", {"error": "x-api-key header is invalid"}),
    ],
)
def test_a_vendors_older_401_is_still_a_bad_key(name, body):
    assert refusal(build(name), body, 401).code == "BAD_KEY"


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("tavily", {"detail": {"error": "Not from this region."}}),
        ("exa", {"error": "Not from this region.", "tag": "ACCESS_DENIED"}),
        ("firecrawl", {"success": False, "error": "Not from this region."}),
        ("serper", {"message": "Not from this region.", "statusCode": 403}),
        ("linkup", {"error": {"code": "REGION", "message": "Not from this region."}}),
        ("bocha", {"code": "403", "message": "Not from this region.", "log_id": "1"}),
    ],
)
def test_a_vendors_403_of_unknown_meaning_blames_no_one(name, body):
    error = refusal(build(name), body, 403)
    assert error.code == "ERROR"
    assert error.message.endswith("Not from this region.")


@pytest.mark.parametrize("name", ["firecrawl", "tavily", "zhipu"])
async def test_a_banned_account_is_a_bad_key(connect, name):
    line = connect(name)
    line.key.account.banned = True
    error = await line.refusal()
    assert error.code == "BAD_KEY"
    assert line.vendor.banned.text in error.message


@every_variant
def test_only_a_claimed_success_or_a_gateways_timeout_may_have_been_billed(variant):
    statuses = (200, 202, 204, 400, 404, 408, 429, 500, 502, 503, 504, 524)
    billed = [status for status in statuses if refusal(build(variant), "", status).billed]
    assert billed == [200, 202, 204, 408, 504, 524]


@pytest.mark.parametrize(
    ("name", "calls", "wait"), [("serper", 5, None), ("firecrawl", 10, 60), ("linkup", 10, None)]
)
async def test_a_free_key_is_limited_and_only_the_body_may_give_the_wait(
    connect, monkeypatch, name, calls, wait
):
    line = connect(name)
    line.key = line.vendor.add_key(free=True)
    admit = line.vendor.admit
    monkeypatch.setattr(
        line.vendor, "admit", lambda call, key: admit(replace(call, arrived=0), key)
    )
    for _ in range(calls):
        await line.search()
    answer = await line.send(line.provider.search_request(ask(), line.credential))
    assert (answer.status, answer.headers.get("retry-after")) == (429, None)
    error = await line.refusal()
    assert (error.code, error.retry_after) == ("RATE_LIMIT", wait)


@every_variant
@pytest.mark.parametrize(
    ("body", "headers", "wait"),
    [
        ("Try again in 2.5 seconds.", {}, 2.5),
        ("Try again in 2 minutes.", {}, None),
        ("Retry after 99999999999s", {}, None),
        ("Retry after 9s", {"retry-after": "4"}, 4),
        ("", {"ratelimit-remaining": "0", "ratelimit-reset": "12"}, 12),
    ],
)
def test_a_wait_is_taken_from_wherever_it_is_given(variant, body, headers, wait):
    assert refusal(build(variant), body, 429, headers).retry_after == wait


def test_only_a_rate_limit_takes_its_wait_from_rate_headers():
    headers = {"ratelimit-remaining": "0", "ratelimit-reset": "12"}
    assert refusal(build("serper"), "", 500, headers).retry_after is None


def test_jina_gives_its_wait_as_a_field():
    body = {"code": 429, "name": "RateLimitTriggeredError", "retryAfter": 7}
    assert refusal(build("jina"), body, 429).retry_after == 7


@pytest.mark.parametrize(
    ("number", "text", "code", "wait"),
    [
        ("1112", "Locked", "BAD_KEY", None),
        ("1121", "Locked on 2026-03-10 09:00:00", "BAD_KEY", None),
        ("1308", "Your limit will reset at 2026-03-10 09:00:00", "QUOTA_EXHAUSTED", 3600),
        ("1310", "您的限额将在2026-03-11 08:00:00重置", "QUOTA_EXHAUSTED", 86_400),
        ("1310", "Reset at 2026-03-01 08:00:00", "QUOTA_EXHAUSTED", None),
        ("1310", "Reset at 2026-13-41 08:00:00", "QUOTA_EXHAUSTED", None),
        ("1310", "Limit reached", "QUOTA_EXHAUSTED", None),
    ],
)
def test_zhipus_429_is_often_no_rate_limit(number, text, code, wait):
    error = refusal(build("zhipu"), {"error": {"code": number, "message": text}}, 429)
    assert (error.code, error.retry_after) == (code, wait)


async def test_zhipus_quota_is_spent_until_its_reset(connect):
    line = connect("zhipu")
    line.key.spend()
    line.vendor.resets_at = datetime.now(UTC) + timedelta(hours=3)
    assert (await line.refusal()).retry_after == pytest.approx(3 * 3600, abs=60)


@pytest.mark.parametrize(
    ("name", "field"),
    [("parallel", "max_results"), ("linkup", "maxResults"), ("firecrawl", "limit")],
)
async def test_a_validation_error_names_the_field_and_its_fault(connect, name, field):
    with pytest.raises(AttemptError, match=f"{field}: Input should be greater") as caught:
        await connect(name).search(count=-1)
    assert caught.value.code == "BAD_REQUEST"
