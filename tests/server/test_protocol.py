"""What happens to a request's bytes before the application sees them."""

import contextlib

import pytest

from searchpool.server import run
from tests.support.gateway import raw_request
from tests.support.sim import write_home

JAVAS_OFFER = {
    "Connection": "Upgrade, HTTP2-Settings",
    "HTTP2-Settings": "AAEAAEAAAAIAAAAB",
    "Upgrade": "h2c",
}


@pytest.fixture
def served(sim, home, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    return gateway()


def until_closed(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while part := connection.recv(4096):
            received += part
    return received


def test_a_client_that_offers_another_protocol_is_answered_in_this_one(served):
    assert served.search(headers=JAVAS_OFFER).is_success
    assert served.search(headers={"upgrade": "websocket", "Connection": "Upgrade"}).is_success


def test_headers_are_bounded_for_each_request_not_each_connection(served):
    for _ in range(3):
        assert served.search(headers={"Cookie": "a" * 60_000}).is_success


@pytest.mark.parametrize(
    "head",
    [
        [f"GET /search?q={'a' * 66_000} HTTP/1.1"],
        ["GET /healthz HTTP/1.1", f"Cookie: {'a' * 66_000}"],
        ["GET /healthz HTTP/1.1", *["A: b"] * 11_000],
    ],
    ids=["url", "one header", "many headers"],
)
def test_too_long_a_head_is_a_400_that_names_the_limit(served, head):
    with raw_request(served, head) as sent:
        reply = until_closed(sent)
    assert reply.startswith(b"HTTP/1.1 400")
    assert b"64 KiB" in reply


def test_chinese_typed_straight_into_a_url_is_a_400_that_names_the_fix(served):
    with raw_request(served, ["GET /search?q=青岛 HTTP/1.1"]) as sent:
        assert b"percent-encode the URL" in until_closed(sent)


def test_headers_after_a_chunked_body_are_bounded_too(served):
    head = ["POST /v1/search HTTP/1.1", "Transfer-Encoding: chunked"]
    with raw_request(served, head, b"0\r\nA: ") as sent, pytest.raises(ConnectionError):
        sent.sendall(b"a" * 2**25)


@pytest.mark.parametrize(
    "then", [b"", b"GET /hea", b"POST /none HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"]
)
def test_a_request_that_stops_short_loses_its_connection(served, monkeypatch, then):
    monkeypatch.setattr(run, "REQUEST_SECONDS", 0.05)
    with served.connect() as connection:
        connection.settimeout(30)
        connection.sendall(then)
        assert until_closed(connection)[:12] in (b"", b"HTTP/1.1 404")


def test_the_time_for_a_request_to_arrive_does_not_bound_its_answer(sim, served, monkeypatch):
    monkeypatch.setattr(run, "REQUEST_SECONDS", 1)
    sim.tavily.latency = 1.2
    assert served.search().is_success
