"""The vendor counts arrivals, so a call that leaves after its slot holds back the next ones."""

import asyncio

import pytest

from searchpool import UnavailableError
from searchpool.providers.base import AttemptError, HttpRequest
from searchpool.transport import Transport
from tests.simulators import faults
from tests.support.programs import free_port
from tests.support.world import World, busiest, elapsed, fake_time, key


@pytest.mark.parametrize(("handshake", "slowest"), [(0, 3.36), (0.06, 3.39), (0.4, 3.73)])
@fake_time
async def test_calls_on_new_connections_do_not_crowd_the_next_second(home, handshake, slowest):
    keys = [key(name, latency=0.2, rpm=180, qps=3) for name in "abc"]
    for fake in keys:
        fake.handshakes = [handshake] * 3
    async with World(home, tavily=keys) as world:
        assert all(result.sources for result in await world.at_once(30))
        assert elapsed() < slowest
    assert [busiest(fake.calls, 1) for fake in keys] == [3, 3, 3]


@fake_time
async def test_the_slots_catch_up_after_a_late_call(home):
    only = key("a", qps=1)
    only.handshakes = [0.15]
    async with World(home, tavily=[only], max_wait_ms=30_000) as world:
        await world.at_once(20)
    assert busiest(only.calls, 1) == 1
    assert only.calls[-1] == pytest.approx(19 * 1.05, abs=0.01)


@fake_time
async def test_holding_back_ends_at_the_deadline_and_blames_no_key(home):
    only = key("a", qps=1)
    only.handshakes = [0.9]
    async with World(home, tavily=[only], deadline_ms=1500) as world:
        _, second = await world.at_once(2)
        assert elapsed() == pytest.approx(1.5, abs=0.01)
    assert isinstance(second, UnavailableError)
    assert (len(only.calls), list(second.attempts)) == (1, [])


@pytest.mark.parametrize("body", [None, {"query": "tides"}])
async def test_the_transport_reports_a_request_as_it_leaves_and_not_before(sim, body):
    transport, sent = Transport(), asyncio.Event()
    stalled = sim.tavily.add_key()
    stalled.fail(faults.stall(), on="search" if body else "usage")
    method, path = ("POST", "/search") if body else ("GET", "/usage")

    def send(origin):
        headers = {"Authorization": f"Bearer {stalled.secret}"}
        request = HttpRequest(method, origin + path, headers, json=body, on_sent=sent.set)
        return asyncio.create_task(transport.send(request, proxy=None, timeout=60))

    with pytest.raises(AttemptError):
        await send(f"http://127.0.0.1:{free_port()}")
    assert not sent.is_set()
    call = send(sim.tavily.base_url)
    await asyncio.wait_for(sent.wait(), 60)
    assert call.cancel()
    await asyncio.wait([call])
    await transport.close()
