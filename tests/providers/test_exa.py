import json
from datetime import date

import pytest

from searchpool.models import AttemptCode
from tests.providers.harness import NOW, build, read, refusal, sent
from tests.simulators import faults

EXA, ANONYMOUS = build("exa"), build("exa-anonymous")
LIMITED = {
    "error": {"code": -32000, "message": "You've hit Exa's free MCP rate limit."},
    "id": None,
}


def said(text, **flags):
    return {"id": 1, "result": {"content": [{"type": "text", "text": text}], **flags}}


def test_text_and_highlights_are_bounded_and_the_billed_summary_is_off():
    bound = {"maxCharacters": 2000}
    assert sent(EXA, snippet_chars=2000)["contents"] == {"text": bound, "highlights": bound}
    assert sent(EXA)["contents"]["text"] == {"maxCharacters": 10_000}


async def test_a_summary_that_is_paid_for_is_used_and_counted(connect):
    found = await connect("exa", summary=True).search()
    assert found.hits[0].snippet.startswith("In short:")
    assert found.cost == {"USD": 0.012}


async def test_lite_asks_for_no_summary(connect):
    assert (await connect("exa", summary=True, type="lite").search()).cost == {"USD": 0.007}


@pytest.mark.parametrize(
    ("settings", "time"),
    [
        ({}, "auto"),
        ({"time_range": "week"}, "week"),
        ({"start_published_date": "off"}, "off"),
        ({"start_published_date": "2026-01-05", "time_range": "week"}, date(2026, 1, 5)),
    ],
)
def test_start_published_date_is_auto_off_or_a_date(settings, time):
    assert build("exa", **settings).settings.policy().time == time


def test_an_end_date_includes_that_day():
    assert sent(EXA, end_date=date(2026, 1, 5))["endPublishedDate"] == "2026-01-05T23:59:59.999Z"


def test_a_category_withdraws_the_filters_that_it_clashes_with():
    can = build("exa", category="people").capabilities
    assert not any((can.start_date, can.end_date, can.exclude_domains, can.topics))


@pytest.mark.parametrize(
    ("status", "tag", "code", "key_only"),
    [
        (402, "TEAM_BUDGET_EXCEEDED", "QUOTA_EXHAUSTED", False),
        (402, "API_KEY_BUDGET_EXCEEDED", "QUOTA_EXHAUSTED", True),
        (402, "X402_PAYMENT_REQUIRED", "BAD_KEY", False),
        (403, "PROHIBITED_CONTENT", "BAD_REQUEST", False),
        (429, "A_NEW_TAG", "RATE_LIMIT", False),
    ],
)
def test_a_tag_refines_the_status(status, tag, code, key_only):
    error = refusal(EXA, {"error": "No.", "tag": tag}, status)
    assert (error.code, error.key_only) == (code, key_only)
    assert tag in error.message


def test_a_restriction_that_exa_relaxed_is_reported():
    found = read(EXA, {"results": [], "notices": [{"code": "RESTRICTIONS_RELAXED"}]})
    assert "matched nothing" in found.notices[0]


def test_the_anonymous_tier_uses_the_advanced_tool_only_for_what_needs_it():
    assert sent(ANONYMOUS)["params"]["name"] == "web_search_exa"
    assert sent(ANONYMOUS, topic="news")["params"]["name"] == "web_search_advanced_exa"


@pytest.mark.parametrize("form", ["meta", "is_error", "http_429"])
async def test_every_form_of_the_anonymous_limit_is_a_rate_limit(connect, form):
    line = connect("exa-anonymous")
    line.vendor.limit_form = form
    line.vendor.fail(faults.rate_limit(2))
    error = await line.refusal()
    assert error.code is AttemptCode.RATE_LIMIT
    assert "Create your own API key" not in error.message


@pytest.mark.parametrize(
    ("headers", "code", "wait"),
    [
        ({"retry-after": "1"}, "RATE_LIMIT", 1),
        ({"retry-after": "40000"}, "QUOTA_EXHAUSTED", 40_000),
        ({"x-ratelimit-reset": str(int(NOW + 40_000) * 1000)}, "QUOTA_EXHAUSTED", 40_000),
    ],
)
def test_a_long_wait_is_the_daily_cap(headers, code, wait):
    error = refusal(ANONYMOUS, LIMITED, 429, headers)
    assert (error.code, error.retry_after) == (code, wait)


def test_the_anonymous_tier_is_never_parked_for_long_on_no_evidence():
    assert refusal(ANONYMOUS, "", 401).code is AttemptCode.ERROR
    assert refusal(ANONYMOUS, {"error": {"message": "Pay."}}, 402).retry_after == 300


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_answer_is_found_among_other_events_with_any_line_ending(newline):
    answer = json.dumps(
        said("Title: a\u2028b\nURL: https://example.org"), ensure_ascii=False, indent=1
    )
    lines = [": ping", "", 'data: {"method":"notifications/progress"}', "", "event: message"]
    lines += [f"data: {line}" for line in answer.split("\n")] + ["", ""]
    assert [hit.title for hit in read(ANONYMOUS, newline.join(lines)).hits] == ["a\u2028b"]


def test_page_text_that_looks_like_a_label_stays_text():
    page = "One.\n\n---\n\nTitle: a chapter\nTwo. You've hit Exa's free MCP rate limit."
    text = (
        f"Search Time: 9ms\nTitle: A\nURL: https://a.example\nPublished: 2026-03-03\nAuthor: N/A\n"
        f"Highlights:\n{page}\n\n---\n\n"
        "Title: N/A\nAuthor: Z\nPublished Date: 2025-01-01\nURL: https://b.example\nText: Three."
    )
    hits = read(ANONYMOUS, said(text)).hits
    assert [(hit.url, hit.title, hit.published, hit.snippet) for hit in hits] == [
        ("https://a.example", "A", "2026-03-03", page),
        ("https://b.example", None, "2025-01-01", "Three."),
    ]


@pytest.mark.parametrize("piece", ["Title:", "Title:\n", "Title:\nAuthor:\n", "\n", " ", "data:\n"])
def test_megabytes_of_near_misses_are_read_in_one_pass(piece):
    # A quadratic reader would need hours here, and so run into the suite's own time limit.
    text = piece * (2_000_000 // len(piece))
    assert len(read(ANONYMOUS, said(f"Title: A\nURL: https://a.example\n{text}")).hits) == 1
    assert refusal(ANONYMOUS, text).code is AttemptCode.ERROR
