import json

import pytest

from searchpool.config.edit import edit
from searchpool.config.home import Home
from searchpool.config.keys import add_key
from searchpool.server import run
from tests.simulators import faults
from tests.support.gateway import AS_JSON, MCP_CALL, eventually, raw_request
from tests.support.sim import write_home


@pytest.fixture
def served(sim, home, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()], hedge=False)
    return gateway()


def test_a_search_gives_the_result_with_nothing_null(served):
    reply = served.search("青岛潮汐", max_results=2)
    assert reply.status_code == 200
    assert (reply.json()["provider"], len(reply.json()["sources"])) == ("tavily", 2)
    assert "青岛潮汐" in reply.text
    assert "null" not in reply.text


def test_each_reply_has_an_id_of_its_own(served):
    replies = served.search(), served.search(""), served.http.get("/nowhere")
    assert len({reply.headers["x-request-id"] for reply in replies}) == 3


def test_a_prefix_pins_the_provider(sim, served):
    assert served.http.post("/p/exa/v1/search", json={"query": "a"}).json()["provider"] == "exa"
    sim.exa.fail(faults.server_error())
    assert served.http.post("/p/exa/v1/search", json={"query": "b"}).status_code == 502
    assert not sim.tavily.searches


@pytest.mark.parametrize(("provider", "status"), [("tavily", 400), ("all", 400), ("EXA", 200)])
def test_a_body_cannot_go_round_the_prefix(sim, served, provider, status):
    reply = served.http.post("/p/exa/v1/search", json={"query": "a", "provider": provider})
    assert reply.status_code == status
    assert not sim.tavily.searches


@pytest.mark.parametrize("path", ["//v1/search", "/v1/search/", "/p/exa//v1/search"])
def test_a_stray_slash_is_forgiven(served, path):
    assert served.http.post(served.url + path, json={"query": "a"}).status_code == 200


def test_a_rate_limit_is_a_429_that_says_when_to_come_back(sim, served):
    sim.tavily.fail(faults.rate_limit(retry_after=120))
    reply = served.search(provider="tavily")
    assert reply.status_code == 429
    assert 100 < int(reply.headers["retry-after"]) <= 120
    assert reply.json()["error"]["attempts"][0]["code"] == "RATE_LIMIT"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"query": ', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"query": "\xff"}', "not valid JSON"),
        (rb'{"query": "\ud800"}', "not valid JSON"),
        (b'{"query": "a", "max_results": NaN}', "not valid JSON"),
        (b'{"query": "a", "max_results": ' + b"9" * 5000 + b"}", "not valid JSON"),
        (b'{"query": "a", "max_results": 1e999}', "max_results"),
        (b'["a"]', "JSON object"),
        (b"{}", "query"),
        (b'{"query": "a", "max_result": 3}', "Did you mean max_results?"),
        (b'{"query": "a", "base_url": "http://127.0.0.1:9"}', "Unknown field base_url"),
        (b'{"query": "a", "start_date": 0}', "start_date: Input should be a date"),
        (b'{"query": "a", "frsh": null}', "Did you mean fresh?"),
        (b'{"query": "a", "fresh": 0}', "fresh: Input should be true or false"),
        (b'{"query": "a", "max_results": "3"}', "max_results: Input should be a whole number"),
        (b'{"query": "a", "provider_options": {"exa": {"summary": 1}}}', "exa.summary"),
        (b'{"query": "a", "provider_options": {"exa": 1}}', "provider_options.exa"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_body_is_a_400_that_names_the_cause(sim, served, content, cause):
    reply = served.http.post("/v1/search", content=content)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "WEB_INVALID_REQUEST")
    assert cause in reply.json()["error"]["message"]
    assert not sim.calls


def test_a_byte_order_mark_and_blank_fields_are_accepted(served):
    fields = {"query": "a", "start_date": "", "fresh": None, "include_domains": "example.com"}
    reply = served.http.post("/v1/search", content=json.dumps(fields).encode("utf-8-sig"))
    assert reply.status_code == 200


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
def test_a_body_may_hold_one_mebibyte(served, chunked, extra, status):
    content = b'{"query": "a"}'.ljust(2**20 + extra)
    reply = served.http.post("/v1/search", content=iter([content]) if chunked else content)
    assert reply.status_code == status


def test_a_huge_body_is_refused_before_it_arrives(served):
    with raw_request(served, ["POST /v1/search HTTP/1.1", f"Content-Length: {10**12}"]) as sent:
        assert sent.recv(12) == b"HTTP/1.1 413"


def test_a_body_that_never_ends_gives_up_its_place(served, monkeypatch):
    monkeypatch.setattr(run, "REQUEST_SECONDS", 0.2)
    with raw_request(served, ["POST /v1/search HTTP/1.1", "Content-Length: 9"], b"{") as sent:
        assert sent.recv(12) == b""
    eventually(lambda: not served.service.in_flight)


@pytest.mark.parametrize(
    ("method", "route", "fields"),
    [
        ("POST", "/v1/search", {"query": "a"}),
        ("POST", "/search", {"query": "a"}),
        ("GET", "/search", {}),
        ("POST", "/mcp", MCP_CALL),
    ],
)
def test_a_client_that_hangs_up_cancels_the_vendors_call(
    sim, served, caplog, method, route, fields
):
    sim.tavily.fail(faults.stall())
    body = json.dumps(fields).encode()
    head = [f"{name}: {value}" for name, value in (AS_JSON | {"Content-Length": len(body)}).items()]
    with raw_request(served, [f"{method} {route}?q=a HTTP/1.1", *head], body):
        [call] = eventually(lambda: sim.tavily.searches)
    eventually(lambda: call.hung_up and not served.service.in_flight)
    assert f'route="{route}",status="499"}} 1' in served.http.get("/metrics").text
    assert not sim.exa.searches
    assert "ERROR" not in caplog.text


def test_a_wrong_route_or_method_says_what_would_do(served):
    assert "/v1/search" in served.http.get("/v3/search").json()["error"]["message"]
    reply = served.http.get("/v1/search")
    assert (reply.status_code, reply.headers["allow"]) == (405, "POST")


def test_a_key_added_while_serving_is_used_by_the_next_search(sim, home, gateway):
    spent = sim.tavily.add_key()
    spent.spend()
    write_home(home, sim, tavily=[spent])
    served = gateway()
    assert served.search().json()["error"]["reason"] == "quota"
    with edit(Home.find()) as draft:
        add_key(draft, "tavily", secret=sim.tavily.add_key().secret, fields={"id": "new"})
    assert [attempt["key_id"] for attempt in served.search().json()["attempts"]] == ["new"]


def test_a_fault_of_ours_points_to_the_log_and_tells_nothing_else(served, monkeypatch, caplog):
    monkeypatch.setattr(served.service.engine, "keys", lambda _: {}["private detail"])
    reply = served.search()
    assert reply.status_code == 500
    assert reply.headers["x-request-id"] in reply.text
    assert "private detail" not in reply.text
    assert "private detail" in caplog.text
