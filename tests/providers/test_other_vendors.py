"""The particulars of the providers that have only a few."""

from datetime import date

import pytest

from searchpool.scheduling.quota import Meter
from tests.providers.harness import CREDENTIAL, ask, build, read, refusal, reply, sent
from tests.simulators import Page

BRAVE = build("brave")


@pytest.mark.parametrize(
    ("tag", "spelling"),
    [
        *((tag, "zh-hans") for tag in ("zh", "zh-CN", "zh-SG", "zh-Hans", "zh-Hans-HK")),
        *((tag, "zh-hant") for tag in ("zh-TW", "zh-HK", "zh-Hant", "zh-Hant-CN")),
        ("ja-JP", "jp"),
        ("pt", "pt-pt"),
        ("pt-BR", "pt-br"),
        ("en-US", "en"),
    ],
)
async def test_brave_gets_languages_in_its_own_spelling(connect, tag, spelling):
    line = connect("brave")
    found = await line.search(query="北京天气", language=tag)
    assert line.vendor.calls[0].params["search_lang"] == spelling
    assert "北京天气" in found.hits[0].title


def test_brave_is_not_sent_a_country_or_language_that_it_would_refuse():
    fields = {"country": "KE", "language": "sw"}
    assert not sent(BRAVE, **fields).keys() & {"country", "search_lang"}
    assert len(read(BRAVE, {"type": "search"}, **fields).notices) == 2


@pytest.mark.parametrize(("code", "wait"), [("RATE_LIMITED", 1), ("QUOTA_LIMITED", 86_400)])
def test_brave_waits_for_the_window_that_is_full(code, wait):
    error = refusal(BRAVE, {"error": {"code": code}}, 429, {"x-ratelimit-reset": "1, 86400"})
    assert error.retry_after == wait


@pytest.mark.parametrize(
    ("name", "status", "body", "code"),
    [
        ("brave", 422, {"error": {"code": "VALIDATION"}}, "BAD_REQUEST"),
        ("brave", 400, {"error": {"code": "OPTION_NOT_IN_PLAN"}}, "BAD_KEY"),
        ("zhipu", 429, {"error": {"code": "1113"}}, "QUOTA_EXHAUSTED"),
        ("zhipu", 400, {"error": {"code": "1701"}}, "RATE_LIMIT"),
        ("zhipu", 400, {"error": {"code": "1702"}}, "ERROR"),
        ("bocha", 200, {"code": 403, "msg": "No money"}, "QUOTA_EXHAUSTED"),
        ("bocha", 200, {"code": "401", "message": "No"}, "BAD_KEY"),
        ("firecrawl", 403, {"success": False, "error": "Site not supported"}, "BAD_REQUEST"),
        ("firecrawl", 408, {"success": False, "error": "Timed out"}, "TIMEOUT"),
        ("jina", 200, {"data": None, "code": 402}, "QUOTA_EXHAUSTED"),
        ("linkup", 429, {"error": {"code": "EXCEED_BUDGET_LIMIT"}}, "QUOTA_EXHAUSTED"),
        ("linkup", 403, {"error": {"code": "IP_NOT_WHITELISTED"}}, "BAD_KEY"),
    ],
)
def test_a_status_means_what_its_vendor_means_by_it(name, status, body, code):
    assert refusal(build(name), body, status).code == code


@pytest.mark.parametrize(
    ("name", "code"), [("zhipu", "1703"), ("linkup", "SEARCH_QUERY_NO_RESULT")]
)
def test_an_error_that_means_no_hits_is_a_success(name, code):
    assert read(build(name), {"error": {"code": code}}, 400).hits == []


def test_z_ai_gets_its_own_engine():
    assert sent(build("zhipu", base_url="https://api.z.ai"))["search_engine"] == "search-prime"


def test_zhipu_results_without_links_suggest_another_engine():
    found = read(build("zhipu"), {"search_result": [{"link": "", "title": "潮汐"}]})
    assert "search_engine" in found.notices[0]


def test_perplexity_gets_the_month_first():
    body = sent(build("perplexity"), start_date=date(2026, 1, 5))
    assert body["search_after_date_filter"] == "01/05/2026"


def test_linkup_images_are_skipped():
    results = [{"type": "image", "url": "a"}, {"type": "text", "url": "b"}]
    assert [hit.url for hit in read(build("linkup"), {"results": results}).hits] == ["b"]


@pytest.mark.parametrize(
    ("left", "meter"), [(400, Meter(600, 1000)), (1500, Meter(0, 1500)), (-3, Meter(1000, 1000))]
)
def test_firecrawl_may_have_more_left_than_its_plan_holds(left, meter):
    body = {"success": True, "data": {"remainingCredits": left, "planCredits": 1000}}
    assert build("firecrawl").read_usage(reply(body)).account == meter


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("Q&amp;A: <strong>what&#x27;s</strong> new", "Q&A: what's new"),
        ("one<br>two &lt;b&gt; &amp;lt;", "one two <b> &lt;"),
        ("Vec<T> at ?a=1&copy=2", "Vec<T> at ?a=1&copy=2"),
        (f"&#{'9' * 5000};", f"&#{'9' * 5000};"),
    ],
    ids=["entities and tags", "decoded once", "no markup", "endless number"],
)
def test_braves_html_becomes_text(markup, text):
    (hit,) = read(BRAVE, {"web": {"results": [{"title": markup, "description": markup}]}}).hits
    assert (hit.title, hit.snippet) == (text, text)


async def test_perplexitys_search_mode_is_left_out_with_a_notice(connect):
    found = await connect("perplexity", search_mode="academic").search()
    assert found.notices == ["Left out search_mode, which perplexity does not take."]
    assert (await connect("perplexity").search()).notices == []


def test_jinas_other_422s_are_not_an_empty_result():
    body = {"code": 422, "status": 42206, "message": "No content available for query x"}
    assert refusal(build("jina"), body, 422).code == "ERROR"


@pytest.mark.parametrize(("chars", "credits"), [(40, 1), (140_000, 3.5), (8_100_000, 200)])
async def test_jina_bills_page_text_by_the_token_and_never_past_the_price(connect, chars, credits):
    line = connect("jina")
    line.vendor.pages = [Page("https://example.org/a", content="x" * chars)]
    found = await line.search(content=True)
    assert found.credits == line.key.used == credits <= line.provider.credits(ask(content=True))


@pytest.mark.parametrize(("tag", "spelling"), [("zh-Hant", "zh-tw"), ("he", "iw"), ("en-GB", "en")])
@pytest.mark.parametrize("name", ["jina", "serper"])
def test_a_locale_goes_in_googles_spelling(name, tag, spelling):
    fields = dict(sent(build(name), country="IT", language=tag))
    assert (fields["gl"], fields["hl"]) == ("it", spelling)


def test_jinas_balance_is_on_the_readers_host_by_default():
    assert build("jina").usage_request(CREDENTIAL).url == "https://r.jina.ai/"


@pytest.mark.parametrize(
    ("name", "settings", "body", "left", "documented"),
    [
        ("linkup", {}, {"balance": 0.145}, 29, True),
        ("linkup", {"depth": "deep"}, {"balance": 12.5}, 250, True),
        ("linkup", {}, {"balance": -0.01}, 0, True),
        ("bocha", {}, {"code": "200", "data": {"remaining": 10}}, 277, False),
        ("serper", {}, {"balance": 2500, "rateLimit": 5}, 2500, False),
        ("jina", {}, {"code": 200, "data": {"balanceLeft": 10_000_000}}, 1000, False),
    ],
)
def test_a_balance_is_given_in_credits(name, settings, body, left, documented):
    provider = build(name, **settings)
    assert provider.read_usage(reply(body)).tightest.left == left
    assert provider.usage_documented is documented
