"""Every simulator with keys refuses what its vendor refuses, in the vendor's own form."""

import pytest

from tests.simulators import Simulator, faults
from tests.simulators.client import FORMS, results, search, send

# The status, and a mark in the body, of a bad key, a spent key, a rate limit and a bad request.
REFUSALS = {
    "tavily": [(401, "Unauthorized"), (432, "usage limit"), (429, "excessive"), (422, '"loc"')],
    "exa": [
        (401, "INVALID_API_KEY"),
        (402, "NO_MORE_CREDITS"),
        (429, "RATE_LIMIT_EXCEEDED"),
        (400, "INVALID_REQUEST_BODY"),
    ],
    "doubao": [(200, ":700901"), (200, ":10406"), (200, ":700429"), (200, ":10400")],
    "cloudsway": [(401, '"401"'), (402, '"402"'), (429, '"429"'), (400, '"1103"')],
    "brave": [
        (422, "TOKEN_INVALID"),
        (429, "QUOTA_LIMITED"),
        (429, "RATE_LIMITED"),
        (422, "VALIDATION"),
    ],
    "serper": [
        (403, "Unauthorized."),
        (400, "Not enough credits"),
        (429, "message"),
        (400, ":400"),
    ],
    "zhipu": [(401, '"error"'), (429, '"1113"'), (429, '"1302"'), (400, '"error"')],
    "bocha": [(401, '"401"'), (403, "enough money"), (429, '"429"'), (400, '"400"')],
    "perplexity": [
        (401, "invalid_api_key"),
        (401, "insufficient_quota"),
        (429, "request_rate_limit_exceeded"),
        (400, '"type"'),
    ],
    "parallel": [(401, '"code":16'), (402, "ref_id"), (429, "ref_id"), (422, "ref_id")],
    "firecrawl": [(401, "Invalid token"), (402, ":false"), (429, ":false"), (400, '"details"')],
    "jina": [(401, ":401"), (402, "InsufficientBalanceError"), (429, ":429"), (400, ":400")],
    "linkup": [
        (401, '"code"'),
        (429, "INSUFFICIENT_FUNDS"),
        (429, "TOO_MANY_REQUESTS"),
        (400, '"details"'),
    ],
    "keenable": [
        (401, "invalid_api_key"),
        (402, "insufficient_credits"),
        (429, "retryable"),
        (400, "invalid_request"),
    ],
}
CAUSES = ["bad_key", "spent", "rate_limit", "bad_request"]
DAY = "2026-03-01"

# Fields that the vendor takes, and the smallest change that it does not.
EDGES = [
    ("tavily", {"query": "x" * 400}, {"query": "x" * 401}),
    ("tavily", {"max_results": 20}, {"max_results": 21}),
    ("tavily", {"max_results": 5}, {"max_results": "5"}),
    ("tavily", {"search_depth": "fast"}, {"search_depth": "deep"}),
    ("tavily", {"start_date": DAY}, {"time_range": "week"}),
    ("tavily", {"end_date": DAY}, {"end_date": "20260301"}),
    ("tavily", {"country": "china"}, {"country": "cn"}),
    ("tavily", {"country": "china"}, {"topic": "news"}),
    (
        "tavily",
        {"include_domains_mode": "prefer", "include_domains": ["a.example"]},
        {"include_domains": []},
    ),
    ("exa", {"contents": {"text": True}}, {"text": True}),
    ("exa", {"type": "auto"}, {"type": "neural"}),
    ("exa", {"type": "auto"}, {"useAutoprompt": True}),
    ("exa", {"contents": {"summary": True}}, {"type": "lite"}),
    ("exa", {"startPublishedDate": f"{DAY}T00:00:00.000Z"}, {"category": "company"}),
    ("exa", {"excludeDomains": ["a.example"]}, {"category": "people"}),
    ("doubao", {"Query": "潮" * 100}, {"Query": "潮" * 101}),
    ("doubao", {"Count": 50}, {"count": 50}),
    ("doubao", {"Count": 50}, {"DocCount": 5}),
    ("doubao", {"SearchType": "web"}, {"SearchType": "web_summary"}),
    ("doubao", {"TimeRange": f"{DAY}..{DAY}"}, {"TimeRange": "week"}),
    ("doubao", {"Filter": {"AuthInfoLevel": 1}}, {"Filter": {"AuthInfoLevel": 2}}),
    ("doubao", {"Filter": {"Sites": "a.cn|b.cn"}}, {"Filter": {"Sites": "a.cn,b.cn"}}),
    ("doubao", {"Filter": {"BlockHosts": "a|b|c|d|e"}}, {"Filter": {"BlockHosts": "a|b|c|d|e|f"}}),
    ("cloudsway", {"count": 20}, {"count": 5}),
    ("cloudsway", {"q": "x"}, {"q": ""}),
    ("cloudsway", {"freshness": "Month"}, {"freshness": "Year"}),
    ("cloudsway", {"sites": "a.example"}, {"sites": "a.example,b.example"}),
    ("cloudsway", {"mainText": "true", "enableContent": "true"}, {"enableContent": "false"}),
    ("brave", {"q": "x " * 50}, {"q": "x " * 51}),
    ("brave", {"freshness": f"{DAY}to{DAY}"}, {"freshness": f"{DAY}..{DAY}"}),
    ("serper", {"tbs": "qdr:w"}, {"tbs": "week"}),
    ("serper", {"tbs": "cdr:1,cd_min:3/1/2026"}, {"tbs": "cdr:1,cd_min:31/1/2026"}),
    ("zhipu", {"search_query": "潮" * 70}, {"search_query": "潮" * 71}),
    ("zhipu", {"count": 5}, {"search_engine": "search_pro_sogou"}),
    ("zhipu", {"search_domain_filter": "a.cn"}, {"search_engine": "search_pro_quark"}),
    ("bocha", {"freshness": DAY}, {"freshness": "OneDay"}),
    ("perplexity", {"search_after_date_filter": "03/01/2026"}, {"search_after_date_filter": DAY}),
    ("perplexity", {"search_after_date_filter": "03/01/2026"}, {"search_recency_filter": "day"}),
    (
        "perplexity",
        {"search_domain_filter": ["-a.cn"]},
        {"search_domain_filter": ["-a.cn", "b.cn"]},
    ),
    ("parallel", {"advanced_settings": {"max_results": 5}}, {"max_results": 5}),
    ("firecrawl", {"includeDomains": ["a.example"]}, {"excludeDomains": ["b.example"]}),
    ("jina", {"site": ["a.example", "b.example"]}, {"count": 0}),
    ("jina", {"hl": "zh-cn"}, {"hl": "zh"}),
    ("linkup", {"fromDate": DAY}, {"depth": "basic"}),
    ("linkup", {"fromDate": DAY, "toDate": "2026-03-02"}, {"toDate": DAY}),
    ("firecrawl", {"query": "x" * 500}, {"query": "x" * 501}),
    ("parallel", {"search_queries": ["x" * 200]}, {"search_queries": ["x" * 201]}),
    ("parallel", {"objective": "x" * 5000}, {"objective": "x" * 5001}),
    ("perplexity", {}, {"search_mode": "web"}),
    ("zhipu", {"search_domain_filter": "a.cn"}, {"search_engine": "search-prime"}),
]


@pytest.fixture(params=FORMS)
def vendor(request, sim):
    return sim[request.param]


def assert_refused(vendor, answer, cause):
    status, mark = REFUSALS[vendor.name][CAUSES.index(cause)]
    assert (answer.status, vendor.calls[-1].outcome) == (status, cause)
    assert mark in answer.text


def test_no_vendor_is_left_out():
    assert set(Simulator().vendors) == {*FORMS, "searxng", "exa_mcp", "searchpool"}


def test_a_key_works_until_it_is_revoked(vendor):
    key = vendor.add_key()
    assert results(vendor, key)
    key.revoke()
    assert_refused(vendor, search(vendor, key), "bad_key")


def test_a_key_that_was_never_issued_is_refused(vendor):
    key = vendor.add_key()
    key.secret += "x"
    assert_refused(vendor, search(vendor, key), "bad_key")


def test_a_spent_key_is_refused_until_topped_up(vendor):
    key = vendor.add_key()
    key.spend()
    assert_refused(vendor, search(vendor, key), "spent")
    key.top_up(10)
    assert results(vendor, key)
    assert 0 < key.left < 10


def test_a_call_over_the_rate_is_refused_and_free(vendor):
    key = vendor.add_key(rpm=1)
    assert results(vendor, key)
    assert_refused(vendor, search(vendor, key), "rate_limit")
    assert key.used == key.calls[0].cost


def test_an_unknown_field_is_refused_and_free(vendor):
    key = vendor.add_key()
    assert_refused(vendor, search(vendor, key, colour="blue"), "bad_request")
    assert key.used == 0


@pytest.mark.parametrize("cause", CAUSES[:3])
def test_a_scripted_refusal_has_the_form_of_a_real_one(vendor, cause):
    key = vendor.add_key()
    key.fail(getattr(faults, cause)())
    assert_refused(vendor, search(vendor, key), cause)


@pytest.mark.parametrize(("name", "good", "change"), EDGES)
def test_the_edge_of_what_a_vendor_takes(sim, name, good, change):
    key = sim[name].add_key()
    search(sim[name], key, **good)
    search(sim[name], key, **good | change)
    assert [call.outcome for call in key.calls] == ["ok", "bad_request"]


def test_only_a_free_serper_key_is_refused_operators_past_ten_results(sim):
    free, paid = sim.serper.add_key(free=True), sim.serper.add_key()
    asked = [(free, "site:a.cn x", 10), (free, "x", 11), (paid, "site:a.cn x", 11)]
    for key, query, count in [*asked, (free, "site:a.cn x", 11)]:
        search(sim.serper, key, q=query, num=count)
    assert [call.cost for call in sim.serper.calls] == [1, 2, 2, 0]
    assert sim.serper.calls[-1].outcome == "bad_request"


def test_a_search_without_its_key_is_refused(vendor):
    form = FORMS[vendor.name]
    url = vendor.origin + form.path.replace("TOKEN", vendor.add_key().token)
    send(form.method, url, form.fields, {"Authorization": "Bearer"})
    assert vendor.calls[0].outcome == ("bad_request" if vendor.name == "brave" else "bad_key")
