"""Bodies that others recorded from the vendors.

They are not ours to ship, so these tests run only where `RECORDED_REPLIES` names their folder.
"""

import os
from pathlib import Path

import pytest

from searchpool.providers.base import PageQuery
from searchpool.scheduling.quota import Balance, Meter
from tests.providers.harness import build, read, refusal, reply

RECORDED = os.environ.get("RECORDED_REPLIES")

pytestmark = pytest.mark.skipif(not RECORDED, reason="RECORDED_REPLIES names no folder")


def body(name):
    return Path(RECORDED, f"{name}.json").read_text("utf-8")


@pytest.mark.parametrize(
    ("variant", "name", "status", "code", "words"),
    [
        ("tavily", "tavily/search_432", 432, "QUOTA_EXHAUSTED", "plan's set usage limit"),
        ("exa", "exa/search_401", 401, "BAD_KEY", "INVALID_API_KEY: Invalid API key"),
        ("exa", "exa/search_402", 402, "QUOTA_EXHAUSTED", "NO_MORE_CREDITS: You have exceeded"),
        ("doubao", "doubao/custom_10400_doc_example", 200, "BAD_REQUEST", "10400: query or search"),
        ("doubao-global", "doubao/global_200_invalid_key", 200, "BAD_KEY", "700901: invalid api"),
        ("cloudsway", "cloudsway/smart_400", 400, "BAD_REQUEST", "1103: [Parameter [q]"),
        ("cloudsway", "cloudsway/smart_401", 401, "BAD_KEY", "401: You are not authorized"),
        ("bocha", "bocha/search_401_doc_example", 401, "BAD_KEY", "Invalid API KEY"),
        ("bocha", "bocha/search_403_doc_example", 403, "QUOTA_EXHAUSTED", "enough money"),
        ("bocha", "bocha/search_429_doc_example", 429, "RATE_LIMIT", "request limit"),
        ("brave", "brave/search_402", 402, "QUOTA_EXHAUSTED", "Usage limit exceeded"),
        ("brave", "brave/search_422_bad_key", 422, "BAD_KEY", "token is invalid"),
        ("brave", "brave/search_429", 429, "RATE_LIMIT", "rate limit exceeded"),
        ("firecrawl", "firecrawl/search_403_banned", 403, "BAD_KEY", "has been banned"),
        ("parallel", "parallel/search_422", 422, "BAD_REQUEST", "search_queries: Field required"),
        ("serper", "serper/search_400_free_pattern", 400, "BAD_REQUEST", "for free accounts"),
        ("serper", "serper/search_429", 429, "RATE_LIMIT", "5 requests per second"),
    ],
)
def test_refusals(variant, name, status, code, words):
    error = refusal(build(variant), body(name), status)
    assert (error.code, error.key_only, error.billed) == (code, False, False)
    assert words in error.message


def test_a_daily_cap_is_spent_quota_and_its_sales_prompts_are_not_passed_on():
    error = refusal(build("tavily"), body("tavily/search_keyless_429"), 429)
    assert (error.code, error.retry_after) == ("QUOTA_EXHAUSTED", 824)
    assert "Ask the user" not in error.message


def test_tavily_results():
    hits = read(build("tavily"), body("tavily/search_200")).hits
    assert len(hits) == 5
    assert all("arxiv.org" in hit.url and hit.title and hit.snippet and hit.score for hit in hits)


def test_tavily_usage():
    usage = build("tavily").read_usage
    assert usage(reply(body("tavily/usage_200_exhausted"))).tightest.left == 0
    expected = Balance(Meter(19, 1000), Meter(19, 1000), "Researcher", Meter(19, 1000))
    assert usage(reply(body("tavily/usage_200_key_limit"))) == expected


def test_exa_results_with_text():
    found = read(build("exa"), body("exa/search_200_text"))
    assert [hit.snippet[:8] for hit in found.hits] == ["# Schema", "# Overvi", "# agentc"]
    assert found.cost == {"USD": 0.007}


def test_exa_results_without_contents():
    hits = read(build("exa"), body("exa/search_200_no_contents")).hits
    assert [bool(hit.published) for hit in hits] == [False, True, False, True, False]
    assert hits[3].url.startswith("https://forum.djangoproject.com/")


@pytest.mark.parametrize("framing", ["{}", "event: message\ndata: {}\n\n"])
def test_exa_anonymous_results(framing):
    (hit,) = read(build("exa-anonymous"), framing.format(body("exa/mcp_web_search_200"))).hits
    assert (hit.url, hit.published) == ("https://news.ycombinator.com/front?day=2026-10-28", None)
    assert hit.snippet.endswith("Git for the US Code (lexifina.com)")


def test_firecrawls_wait():
    error = refusal(build("firecrawl"), body("firecrawl/search_429"), 429)
    assert (error.code, error.retry_after) == ("RATE_LIMIT", 57)


def test_firecrawl_results():
    found = read(build("firecrawl"), body("firecrawl/search_200"))
    assert ([hit.snippet[:16] for hit in found.hits], found.credits) == (["A quick overview"], 2)


def test_firecrawl_usage():
    assert build("firecrawl").read_usage(reply(body("firecrawl/usage_200"))).tightest.left == 1305


def test_brave_results():
    first, second = read(build("brave"), body("brave/search_200")).hits
    assert (first.title, first.published) == ("Example Domain", "2026-11-16T14:41:23")
    assert "such as example.com and example.org are" in second.snippet


def test_parallel_results():
    (hit,) = read(build("parallel"), body("parallel/search_200")).hits
    assert (hit.url[:19], hit.snippet[:7], hit.published) == (
        "https://github.com/",
        "Polyweb",
        None,
    )


def test_jina_finds_nothing():
    assert read(build("jina"), body("jina/search_422_no_results"), 422).hits == []


def pages(name, url, status=200):
    provider = build(name.partition("/")[0])
    return provider.read_pages(reply(body(name), status), PageQuery((url,)))


@pytest.mark.parametrize("url", ["https://example.com", "https://example.com/"])
@pytest.mark.parametrize(
    ("name", "start", "credits"),
    [
        ("tavily/extract_200", "Synthetic raw_content", 0),
        ("exa/contents_200", "Example Domain\n\nThis domain", 1 / 7),
        ("firecrawl/scrape_200", "This domain", 1),
        ("parallel/extract_200", "This domain", 0.2),
    ],
)
def test_pages(name, start, credits, url):
    found = pages(name, url)
    assert found.pages[url].text.startswith(start)
    assert found.pages[url].title
    assert found.credits == credits


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("tavily/extract_400", 400, "Validation Error: Invalid URL format"),
        ("serper/scrape_500", 500, "Scraping failed."),
    ],
)
def test_pages_that_failed(name, status, reason):
    found = pages(name, "not-a-url", status)
    assert (found.pages["not-a-url"].reason, found.credits) == (reason, 0)
