"""A client whose URL alone was changed pays no more than before, and gets what it asked for."""

import pytest

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.support.gateway import AS_JSON, MCP_CALL, bearer
from tests.support.sim import write_home


@pytest.fixture
def start(sim, home, gateway):
    def with_settings(tavily=None, **settings):
        table = {"keys": [sim.tavily.add_key()], **(tavily or {})}
        write_home(home, sim, tavily=table, doubao=[sim.doubao.add_key()], hedge=False, **settings)
        return gateway().http

    return with_settings


@pytest.mark.parametrize(
    ("settings", "fields", "depth"),
    [
        ({}, {}, "basic"),
        ({}, {"search_depth": "advanced"}, "advanced"),
        ({}, {"auto_parameters": True}, None),
        ({"search_depth": "advanced"}, {}, "advanced"),
        ({"auto_parameters": True}, {}, None),
    ],
)
def test_a_tavily_client_gets_tavilys_own_depth_unless_one_is_chosen(
    start, sim, settings, fields, depth
):
    http = start(settings)
    for prefix in "", "/p/all":
        http.post(f"{prefix}/search", json={"query": "tides", **fields})
    assert [call.body.get("search_depth") for call in sim.tavily.searches] == [depth] * 2


def test_other_callers_keep_the_advanced_depth_and_do_not_share_the_basic_answer(start, sim):
    http = start()
    http.post("/search", json={"query": "tides"})
    http.post("/v1/search", json={"query": "tides", "include_answer": False})
    assert [call.body["search_depth"] for call in sim.tavily.searches] == ["basic", "advanced"]


def test_another_vendors_request_is_told_where_to_go_and_costs_nothing(start, sim):
    http, tides = start(), {"query": "tides"}
    perplexity = {"User-Agent": "Perplexity/Python 0.46.1"}
    for reply, says in (
        (http.post("/search", json=tides | {"numResults": 3}), "/exa/search"),
        (http.post("/search", json={"q": "tides"}), "/serper/search"),
        (http.post("/search", json=tides | {"search_domain_filter": ["a.com"]}), "does not serve"),
        (http.post("/search", json=tides, headers=perplexity), "Perplexity's format"),
        (http.get("/search?q=tides&freshness=pw"), "Brave's format"),
        (http.get("/search?q=tides", headers={"X-Subscription-Token": "a"}), "Brave's format"),
    ):
        assert (reply.status_code, says in reply.text) == (400, True), reply.text
    assert not sim.calls
    assert http.post("/search", json=tides | {"include_answer": False, "numResults": 3}).is_success
    assert http.get("/search?q=tides&format=json&count=3").is_success


def test_a_desktop_app_is_served_wherever_it_puts_its_token(start, home):
    http, token = start(), Tokens(Home(home, home)).create("app")
    app, tides = {"Sec-Fetch-Site": "cross-site"}, {"query": "tides"}
    assert http.post("/search", json=tides, headers=app | bearer(token)).is_success
    assert http.post("/search", json=tides | {"api_key": token}, headers=app).is_success
    assert http.get(f"/t/{token}/search?q=tides", headers=app).is_success
    assert "tokens show" in http.post("/search", json=tides, headers=app).text


def test_an_origin_may_be_written_as_the_address_bar_shows_it(start):
    written = ["HTTPS://Chat.Example:443/", "https://搜索.example", "chrome-extension://abcdef"]
    http = start(server={"allowed_origins": written})
    for origin in "https://chat.example", "https://xn--u2uy07c.example", written[2]:
        assert http.options("/search", headers={"Origin": origin}).status_code == 204
    refused = http.options("/search", headers={"Origin": "https://chat.example:8443"})
    assert (refused.status_code, "allowed_origins" in refused.text) == (403, True)


def test_a_chinese_query_is_routed_as_one_despite_the_clients_fixed_language(start):
    http = start(language_priority={"zh": ["doubao"]})
    reply = http.get("/search", params={"q": "青岛潮汐表", "language": "en-US"})
    assert reply.json()["results"][0]["engine"] == "doubao"


def test_an_unknown_provider_is_answered_with_those_that_are_set_up(start):
    http = start()
    search = http.post("/v1/search", json={"query": "tides", "provider": "google"})
    assert search.json()["error"]["message"].endswith("Use one of: all, doubao, tavily.")
    fetch = http.post("/v1/fetch", json={"urls": "https://example.org/", "provider": "google"})
    assert fetch.json()["error"]["message"].endswith("Use one of: tavily.")


def test_a_models_own_words_for_filters_are_taken(start, sim):
    arguments = {"include_domains": ["edu", "gov"], "language": "English", "time_range": "7d"}
    params = {"name": "web_search", "arguments": {"query": "tides", **arguments}}
    reply = start().post("/mcp", json=MCP_CALL | {"params": params}, headers=AS_JSON)
    assert not reply.json()["result"].get("isError"), reply.text
    (sent,) = (call.body for call in sim.tavily.searches)
    assert (sent["language"], sent["time_range"]) == ("en", "week")


def test_the_mcp_server_says_when_to_use_its_tools(start):
    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    hello = MCP_CALL | {"method": "initialize", "params": params}
    instructions = (
        start().post("/mcp", json=hello, headers=AS_JSON).json()["result"]["instructions"]
    )
    assert ("web_search" in instructions, "web_fetch" in instructions) == (True, True)
