import subprocess
import sys

import pytest

from tests.simulators import faults
from tests.support.gateway import bearer, eventually
from tests.support.impatient import asking
from tests.support.sim import write_home

ACCEPT = {"Accept": "application/json, text/event-stream"}
UNHURRIED = {"hedge": False, "request_timeout_ms": 0, "deadline_ms": 600_000}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def tool_call(**arguments):
    params = {"name": "web_search", "arguments": {"query": "tides", **arguments}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def post(served, message, path="/mcp", headers=()):
    return served.http.post(path, json=message, headers=ACCEPT | dict(headers))


@pytest.fixture
def start(sim, home, gateway):
    def with_settings(**server):
        keys = {"tavily": [sim.tavily.add_key()], "exa": [sim.exa.add_key()]}
        write_home(home, sim, **keys, **UNHURRIED, server=server)
        return gateway()

    return with_settings


def test_a_lone_call_needs_no_session(start):
    reply = post(start(), tool_call())
    assert reply.json()["result"]["structuredContent"]["provider"] == "tavily"
    assert "mcp-session-id" not in reply.headers


def test_the_path_pins_a_provider_and_the_model_cannot_leave_it(start, sim):
    served = start()
    pinned = post(served, tool_call(), "/p/exa/mcp").json()["result"]
    other = post(served, tool_call(provider="tavily"), "/p/exa/mcp").json()["result"]
    assert (pinned["structuredContent"]["provider"], other["isError"]) == ("exa", True)
    assert not sim.tavily.calls


def test_every_message_needs_a_token_and_only_searches_use_its_budget(start):
    served = start(require_token=True)
    token = bearer(served.service.tokens.create("ana", monthly_budget=1))
    refused = post(served, LIST)
    assert (refused.status_code, refused.json()["jsonrpc"]) == (401, "2.0")
    messages = LIST, tool_call(), tool_call(), LIST
    listed, first, second, again = (
        post(served, m, headers=token).json()["result"] for m in messages
    )
    assert listed == again
    assert (first["isError"], second["isError"]) == (False, True)
    assert "a month" in second["content"][0]["text"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "search.test"}, 200),
        ({"Host": "search.test", "Origin": "https://search.test"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
    ],
)
def test_hosts_and_origins_are_those_of_the_gateway(start, headers, status):
    served = start(allowed_hosts=["search.test"])
    token = bearer(served.service.tokens.create("ana"))
    assert post(served, LIST, headers=headers | token).status_code == status


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"method": "\\ud800"}', b"9" * 5000],
    ids=["empty", "cut", "list", "bytes", "deep", "surrogate", "number"],
)
def test_a_malformed_message_is_a_400(start, body, version):
    headers = ACCEPT | {"Content-Type": "application/json", "MCP-Protocol-Version": version}
    reply = start().http.post("/mcp", content=body, headers=headers)
    assert (reply.status_code, reply.json()["jsonrpc"]) == (400, "2.0")


def test_no_event_stream_is_held_open(start):
    reply = start().http.get("/mcp", headers=ACCEPT)
    assert (reply.status_code, reply.headers["allow"]) == (405, "POST")


def test_a_client_that_hangs_up_ends_the_vendors_call(start, sim):
    sim.tavily.fail(faults.stall())
    served = start()
    with asking(served, "/mcp", tool_call(), ACCEPT):
        (call,) = eventually(lambda: sim.tavily.searches)
    eventually(lambda: call.hung_up and not served.service.in_flight)


def test_the_gateway_starts_without_the_sdk():
    check = "import sys, searchpool.server.app; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
