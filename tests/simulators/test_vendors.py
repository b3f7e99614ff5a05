"""What is particular to one vendor."""

import json

import pytest

from tests.simulators import Page, WebPage, faults
from tests.simulators.client import MCP_ACCEPT, bearer, call_tool, results, search, send

PAGE, DEAD = "https://a.example/", "https://dead.example/"
BASIC = ("web_search_exa", {"query": "tides", "objective": "tides", "numResults": 2})


def tavily_usage(sim, key):
    return send("GET", f"{sim.tavily.base_url}/usage", headers=bearer(key))


def test_tavily_bills_by_depth_then_on_pay_as_you_go(sim):
    key = sim.tavily.add_key(credits=2, paygo=1)
    first = search(sim.tavily, key, search_depth="advanced", include_usage=True)
    assert first.json["usage"] == {"credits": 2}
    assert [search(sim.tavily, key).status for _ in range(2)] == [200, 433]
    account = tavily_usage(sim, key).json["account"]
    figures = ("plan_usage", "plan_limit", "paygo_usage", "paygo_limit")
    assert [account[name] for name in figures] == [2, 2, 1, 1]


def test_a_keys_own_limit_binds_before_its_accounts(sim):
    tavily, exa = sim.tavily.add_key(key_limit=1, paygo=5), sim.exa.add_key(key_limit=0.01)
    assert [search(sim.tavily, tavily).status for _ in range(2)] == [200, 432]
    assert tavily_usage(sim, tavily).json["key"]["limit"] == 1
    tags = [search(sim.exa, exa).json.get("tag") for _ in range(2)]
    assert tags == [None, "API_KEY_BUDGET_EXCEEDED"]


def test_tavilys_usage_has_a_rate_limit_of_its_own(sim):
    key = sim.tavily.add_key(rpm=1)
    *allowed, refused = (tavily_usage(sim, key) for _ in range(11))
    assert [answer.status for answer in allowed] == [200] * 10
    assert refused.status == 429
    assert 60 < int(refused.headers["Retry-After"]) <= 600
    assert search(sim.tavily, key).status == 200


def test_tavily_takes_the_key_in_the_body_too(sim):
    body = {"query": "tides", "api_key": sim.tavily.add_key().secret}
    assert send("POST", f"{sim.tavily.base_url}/search", body).status == 200


def test_tavily_extracts_and_bills_every_fifth_page(sim):
    key = sim.tavily.add_key()
    sim.tavily.dead_urls.add(DEAD)

    def extract(*urls):
        return send("POST", f"{sim.tavily.base_url}/extract", {"urls": urls}, bearer(key))

    mixed = extract(PAGE, DEAD).json
    assert [page["url"] for page in mixed["results"]] == [PAGE]
    assert [page["url"] for page in mixed["failed_results"]] == [DEAD]
    extract(*[PAGE] * 4)
    assert [call.cost for call in key.calls] == [0, 1]
    invalid = extract("not-a-url")
    assert (invalid.status, invalid.json["detail"]["error"]) == (400, "All URLs failed validation.")


def test_exa_gives_text_only_on_request_and_bills_each_summary(sim):
    key = sim.exa.add_key()
    bare = search(sim.exa, key).json
    assert bare["costDollars"]["total"] == 0.007
    assert set(bare["results"][0]) == {"id", "title", "url", "publishedDate"}
    full = search(sim.exa, key, contents={"text": {"maxCharacters": 5}, "summary": True}).json
    assert full["costDollars"]["total"] == 0.017
    assert full["results"][0]["text"] == "tides"


def test_exa_asks_for_payment_when_no_key_is_sent(sim):
    answer = send("POST", f"{sim.exa.base_url}/search", {"query": "tides"})
    assert (answer.status, answer.json["tag"]) == (402, "X402_PAYMENT_REQUIRED")


def test_exa_reports_a_dead_url_only_in_its_statuses(sim):
    sim.exa.dead_urls.add(DEAD)
    body = {"urls": [PAGE, DEAD], "text": True}
    answer = send("POST", f"{sim.exa.base_url}/contents", body, bearer(sim.exa.add_key())).json
    assert [result["url"] for result in answer["results"]] == [PAGE]
    assert [status["status"] for status in answer["statuses"]] == ["success", "error"]


def said(answer):
    return answer.json["result"]["content"][0]["text"]


def test_exas_mcp_answers_a_lone_call_with_one_event(sim):
    answer = call_tool(sim, *BASIC)
    assert answer.headers["Content-Type"] == "text/event-stream"
    assert answer.text.startswith("event: message\ndata: ")
    assert answer.text.endswith('"id":7}\n\n')
    labels = [block.split("\n")[1][:13] for block in said(answer).split("\n\n---\n\n")]
    assert labels == ["URL: https://"] * 2


def test_exas_mcp_needs_both_types_accepted(sim):
    assert call_tool(sim, *BASIC, headers={"Accept": "application/json"}).status == 406


def test_exas_advanced_tool_exists_only_when_asked_for(sim):
    tool, arguments = "web_search_advanced_exa", {"query": "tides", "includeDomains": ["a.example"]}
    assert call_tool(sim, tool, arguments).json["result"]["isError"]
    found = json.loads(said(call_tool(sim, tool, arguments, query=f"tools={tool}")))
    assert found["results"][0]["url"].startswith(PAGE)
    assert call_tool(sim, tool, arguments, query=f"tools={tool},agent_run").status == 401


def test_exas_basic_tool_takes_no_filter(sim):
    answer = call_tool(sim, "web_search_exa", BASIC[1] | {"includeDomains": ["a.example"]})
    assert said(answer).startswith("web_search_exa error (400)")


def test_exas_mcp_says_in_words_that_nothing_was_found(sim):
    sim.exa_mcp.fail(faults.empty())
    assert said(call_tool(sim, *BASIC)).startswith("No search results found.")


def test_exas_mcp_fetches_pages(sim):
    sim.exa.dead_urls.add(DEAD)
    text = said(call_tool(sim, "web_fetch_exa", {"urls": [PAGE, DEAD]}))
    assert f"\nURL: {PAGE}\nPublished: 2026-03-03\n\n" in text
    assert text.endswith(f"Error fetching {DEAD}: CRAWL_NOT_FOUND")
    assert call_tool(sim, "web_fetch_exa", {"urls": [DEAD]}).json["result"]["isError"]


@pytest.mark.parametrize(
    ("form", "status", "mark"),
    [
        ("meta", 200, "ai.exa/rateLimited"),
        ("is_error", 200, "isError"),
        ("http_429", 429, "-32000"),
    ],
)
def test_exas_anonymous_limit_has_three_forms_and_a_key_lifts_it(sim, form, status, mark):
    sim.exa_mcp.limit_form = form
    sim.exa_mcp.anonymous.account.limiter.limits = {86_400: 1}
    _, limited = call_tool(sim, *BASIC), call_tool(sim, *BASIC)
    assert (limited.status, "Retry-After" in limited.headers) == (status, status == 429)
    assert mark in limited.text
    assert "You've hit Exa's free MCP rate limit." in limited.text
    keyed = call_tool(sim, *BASIC, headers=MCP_ACCEPT | bearer(sim.exa.add_key()))
    assert said(keyed).startswith("Title: ")


def doubao_global(sim, key, **fields):
    url = f"{sim.doubao.base_url}/search_api/global_search"
    return send("POST", url, {"Query": "潮汐表", **fields}, bearer(key)).json


def test_doubao_global_mixes_text_with_images_and_has_no_filters(sim):
    key = sim.doubao.add_key()
    [document] = doubao_global(sim, key, DocCount=1, MaxSnippetLength=4)["Result"]["Documents"]
    assert [part.get("Text", part["Type"]) for part in document["Snippet"]] == ["本文介绍", "image"]
    assert doubao_global(sim, key, TimeRange="OneDay")["Result"] is None


def test_doubao_counts_the_rate_of_each_edition_apart(sim):
    key = sim.doubao.add_key(rpm=1)
    assert doubao_global(sim, key)["Result"]["Documents"]
    assert results(sim.doubao, key)


def test_a_doubao_subscription_key_does_not_fit_the_global_edition(sim):
    key = sim.doubao.add_key()
    sim.doubao.subscription_keys.add(key)
    assert doubao_global(sim, key)["ResponseMetadata"]["Error"]["CodeN"] == 10409
    assert results(sim.doubao, key)


def test_doubao_writes_1970_for_an_unknown_date(sim):
    sim.doubao.pages = [Page(PAGE)]
    [result] = results(sim.doubao, sim.doubao.add_key())
    assert result["PublishTime"] == "1970-01-01T08:00:00+08:00"


def test_cloudsway_needs_the_prefix_and_the_keys_own_token(sim):
    key, other = sim.cloudsway.add_key(), sim.cloudsway.add_key()
    urls = [key.endpoint, key.endpoint.replace("/search/", "/"), other.endpoint]
    assert [send("GET", url, {"q": "x"}, bearer(key)).status for url in urls] == [200, 404, 401]


def test_cloudsways_serp_has_no_score_and_no_filters(sim):
    key = sim.cloudsway.add_key()
    url = sim.cloudsway.endpoint(key, "serp")
    [page] = send("GET", url, {"q": "x", "count": 1}, bearer(key)).json["webPages"]["value"]
    assert "score" not in page
    assert send("GET", url, {"q": "x", "freshness": "Day"}, bearer(key)).status == 400


def test_searxng_has_no_count_and_may_have_json_or_its_engines_off(sim):
    def ask(**more):
        return send("GET", f"{sim.searxng.base_url}/search", {"q": "x", "format": "json", **more})

    assert ask().json["results"]
    assert ask(count=5).status == 400
    assert ask(q="").json == {"error": "No query"}
    sim.searxng.engines_down = True
    down = ask().json
    assert (down["results"], len(down["unresponsive_engines"])) == ([], 1)
    sim.searxng.json_enabled = False
    assert ask().status == 403


@pytest.mark.parametrize(
    ("name", "path", "mark"),
    [
        ("serper", "/account", '"balance":40'),
        ("bocha", "/v1/fund/remaining", '"remaining":1.44'),
        ("firecrawl", "/v2/team/credit-usage", '"remainingCredits":40'),
        ("linkup", "/v1/credits/balance", '"balance":0.2'),
        ("jina", "/", '"balanceLeft":400000'),
    ],
)
def test_a_balance_shows_what_is_left(sim, name, path, mark):
    key = sim[name].add_key(credits=50)
    key.spend(10)
    headers = {"X-API-KEY": key.secret} if name == "serper" else bearer(key)
    assert mark in send("GET", sim[name].base_url + path, headers=headers).text


def test_a_vendors_own_view_of_a_url_goes_before_the_shared_one(sim):
    sim.web[PAGE], sim.exa.web[PAGE] = WebPage("Shared."), WebPage("Own.")
    assert [v.visit(PAGE).text for v in (sim.jina, sim.exa, sim.exa_mcp)] == [
        "Shared.",
        "Own.",
        "Own.",
    ]


@pytest.mark.parametrize(
    ("name", "path", "body"),
    [
        ("jina", "/", {"url": PAGE}),
        ("serper", "/", {"url": PAGE}),
        ("firecrawl", "/v2/scrape", {"url": PAGE}),
        ("linkup", "/v1/fetch", {"url": PAGE}),
        ("zhipu", "/api/paas/v4/reader", {"url": PAGE}),
        ("parallel", "/v1/extract", {"urls": [PAGE]}),
    ],
)
def test_a_reader_refuses_an_unknown_field_and_a_wrong_type(sim, name, path, body):
    vendor, key = sim[name], sim[name].add_key()
    headers = bearer(key) | {"Accept": "application/json"}
    if vendor.key_header:
        headers[vendor.key_header] = key.secret
    for sent in body, body | {"full_content": True}, dict.fromkeys(body, 1):
        send("POST", vendor.base_url + path, sent, headers)
    assert [call.outcome for call in vendor.reads] == ["ok", "bad_request", "bad_request"]
