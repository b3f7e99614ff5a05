from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from searchpool.models import AttemptCode
from searchpool.scheduling.quota import Meter
from tests.providers.harness import NOW, ask, build, read, refusal, reply, sent

TAVILY = build("tavily")


def test_the_default_search_is_advanced_with_an_answer_and_dates():
    assert sent(TAVILY) == {
        "query": "tide tables",
        "max_results": 5,
        "search_depth": "advanced",
        "include_answer": True,
        "include_raw_content": False,
        "include_published_date": True,
        "include_usage": True,
    }


@pytest.mark.parametrize("depth", ["basic", "advanced", "fast", "ultra-fast"])
async def test_the_expected_cost_is_what_the_vendor_charges(connect, depth):
    line = connect("tavily", search_depth=depth, chunks_per_source=2)
    found = await line.search()
    assert line.provider.credits(ask()) == found.credits == line.key.used


def test_auto_parameters_chooses_the_depth_unless_one_is_set():
    automatic = TAVILY.with_options({"auto_parameters": True})
    assert "search_depth" not in sent(automatic)
    assert automatic.credits(ask()) == 2
    assert sent(automatic.with_options({"search_depth": "basic"}))["search_depth"] == "basic"


@pytest.mark.parametrize(
    ("setting", "asked", "expected"),
    [("text", None, "text"), ("text", True, "text"), ("text", False, False), (False, True, True)],
)
def test_the_request_says_whether_and_the_setting_says_how(setting, asked, expected):
    provider = build("tavily", include_raw_content=setting)
    assert sent(provider, content=asked)["include_raw_content"] == expected


def test_a_request_cannot_redirect_the_provider():
    with pytest.raises(ValidationError):
        TAVILY.with_options({"base_url": "http://127.0.0.1:9"})


def test_preferred_domains_give_way_to_a_filter():
    provider = build("tavily", preferred_domains=["python.org"])
    assert sent(provider).items() >= {"include_domains_mode": "prefer"}.items()
    assert sent(provider)["include_domains"] == ["python.org"]
    assert "include_domains_mode" not in sent(provider, include_domains=("gov.uk",))


def test_a_country_goes_by_its_name():
    assert sent(TAVILY, country="US")["country"] == "united states"


@pytest.mark.parametrize("fields", [{"country": "IT", "topic": "news"}, {"country": "HK"}])
def test_a_country_that_tavily_would_refuse_is_left_out_with_a_notice(fields):
    assert "country" not in sent(TAVILY, **fields)
    (notice,) = read(TAVILY, {"results": []}, **fields).notices
    assert fields["country"] in notice


def test_pictures_and_usage_are_kept_for_tavily_clients():
    body = {
        "images": ["https://example.org/1.png", {"url": "u", "description": "d", "title": None}, 7],
        "results": [{"url": "https://example.org", "favicon": "https://example.org/i.ico"}],
        "usage": {"credits": 2},
    }
    found = read(
        build("tavily", include_usage=True, include_images=True, include_favicon=True), body
    )
    assert found.extras == {
        "images": ["https://example.org/1.png", {"url": "u", "description": "d"}],
        "usage": {"credits": 2},
    }
    assert found.hits[0].extras == {"favicon": "https://example.org/i.ico"}


@pytest.mark.parametrize(
    ("status", "text", "code", "key_only"),
    [
        (432, "This request exceeds your plan's set usage limit.", "QUOTA_EXHAUSTED", False),
        (432, "This request exceeds this API key's set usage limit.", "QUOTA_EXHAUSTED", True),
        (433, "This request exceeds the pay-as-you-go limit.", "QUOTA_EXHAUSTED", False),
        (434, "Live content fetching is temporarily unavailable", "BAD_REQUEST", False),
        (403, "The account associated with this API key has been deactivated.", "BAD_KEY", False),
        (403, "Not allowed", "ERROR", False),
    ],
)
def test_tavilys_own_statuses(status, text, code, key_only):
    error = refusal(TAVILY, {"detail": {"error": text}}, status)
    assert (error.code, error.key_only) == (code, key_only)


def test_a_422_names_the_field_without_echoing_the_input():
    problem = {"loc": ["body", "max_results"], "msg": "Not an integer", "input": "private"}
    error = refusal(TAVILY, {"detail": [problem]}, 422)
    assert error.code is AttemptCode.BAD_REQUEST
    assert error.message == "HTTP 422: max_results: Not an integer"


@pytest.mark.parametrize(
    ("paid", "paid_limit", "left"),
    [(0, None, 0), (0, 500, 500), (120, 500, 380), (120, None, None)],
)
def test_pay_as_you_go_adds_to_a_spent_plan(paid, paid_limit, left):
    account = {
        "plan_usage": 1000,
        "plan_limit": 1000,
        "paygo_usage": paid,
        "paygo_limit": paid_limit,
    }
    assert TAVILY.read_usage(reply({"account": account})).tightest.left == left


def test_a_keys_own_cap_can_be_the_tightest():
    body = {"key": {"usage": 9, "limit": 10}, "account": {"plan_usage": 9, "plan_limit": 1000}}
    assert TAVILY.read_usage(reply(body)).tightest == Meter(9, 10)


def test_credits_renew_on_the_first():
    assert TAVILY.quota_resets_at(NOW) == datetime(2026, 4, 1, tzinfo=UTC).timestamp()
