"""A vendor that misbehaves costs one attempt, and a caller that gives up leaves nothing behind."""

import asyncio
import os
import stat
from contextlib import suppress

import pytest

from searchpool import SearchError, SearchPool
from tests.simulators import faults
from tests.support.gateway import eventually
from tests.support.proxies import listening
from tests.support.sim import entry, write_home
from tests.support.world import codes

MISBEHAVIOUR = {
    "reset": "ERROR",
    "drip": "TIMEOUT",
    "stall": "TIMEOUT",
    "redirect": "ERROR",
    "html": "ERROR",
    "truncated_json": "ERROR",
    "gzip_bomb": "ERROR",
    "absurd_retry_after": "RATE_LIMIT",
}


@pytest.mark.parametrize(("fault", "code"), MISBEHAVIOUR.items())
async def test_it_costs_one_attempt(sim, home, fault, code):
    bad = sim.tavily.add_key()
    bad.fail(getattr(faults, fault)())
    tavily = {"keys": [entry(bad, id="bad")], "request_timeout_ms": 1500 * (code == "TIMEOUT")}
    write_home(home, sim, tavily=tavily, exa=[entry(sim.exa.add_key(), id="good")])
    async with SearchPool() as pool:
        assert codes(await pool.search("tides")) == [("bad", code), ("good", "OK")]
        [call] = [call for call in sim.tavily.calls if call.kind != "usage"]
        await asyncio.to_thread(eventually, lambda: call.ended)


async def test_the_deadline_ends_a_drip_that_no_timeout_would(sim, home):
    sim.tavily.fail(faults.drip())  # The whole reply would take longer than any test may.
    keys = [sim.tavily.add_key(), sim.tavily.add_key()]
    write_home(home, sim, tavily=keys, request_timeout_ms=0, deadline_ms=1500)
    async with SearchPool() as pool:
        with pytest.raises(SearchError, match="deadline_ms"):
            await pool.search("tides")
        [call] = sim.tavily.searches
        await asyncio.to_thread(eventually, lambda: call.hung_up)


def open_sockets():
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(descriptor)).st_mode):
                found.add(status.st_ino)
    return found


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("scheme", "proxy", "reply"),
    [
        pytest.param("https", None, b"", id="TLS handshake"),
        pytest.param("https", "http", b"", id="proxy tunnel"),
        pytest.param("https", "http", b"HTTP/1.1 200 OK\r\n\r\n", id="TLS in the tunnel"),
        pytest.param("https", "socks5", b"", id="SOCKS greeting"),
        pytest.param("http", None, b"", id="before the reply"),
        pytest.param("http", None, b"HTTP/1.1 200 OK\r\nContent-", id="headers"),
        pytest.param("http", None, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", id="body"),
    ],
)
async def test_cancelling_hangs_up_in_any_phase_of_a_call(sim, home, scheme, proxy, reply):
    reached, hung_up = asyncio.Event(), asyncio.Event()

    async def go_quiet(reader, writer):
        await reader.read(65536)
        writer.write(reply)
        reached.set()
        with suppress(OSError):
            await reader.read()
        hung_up.set()

    tasks, sockets = asyncio.all_tasks(), open_sockets()
    async with listening(go_quiet) as port:
        address = f"127.0.0.1:{port}"
        route = {"base_url": f"{scheme}://{'exa.test' if proxy else address}"}
        route |= {"proxy": f"{proxy}://{address}"} if proxy else {}
        write_home(home, sim, exa={"keys": [sim.exa.add_key()], **route})
        async with SearchPool() as pool:
            search = asyncio.create_task(pool.search("tides"))
            await until(reached.is_set)
            await asyncio.sleep(0.05)
            search.cancel()
            await until(lambda: hung_up.is_set() and search.done())
            assert search.cancelled()
    assert asyncio.all_tasks() == tasks
    await until(lambda: open_sockets() <= sockets)


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_cancelling_after_any_number_of_steps_leaves_no_task_socket_or_probe(
    sim, home, request, store
):
    sim.exa.fail(faults.server_error())
    keys = [entry(sim.exa.add_key(), rpm=10**6, monthly_allowance=10**6)]
    url = {"state_url": request.getfixturevalue("redis_server").url} if store == "redis" else {}
    write_home(home, sim, exa=keys, allowed_fails=1, **url)
    tasks, sockets = asyncio.all_tasks(), open_sockets()
    async with SearchPool() as pool:
        [key] = pool._engine.keys().by_id.values()
        with pytest.raises(SearchError):
            await pool.search("opens the breaker, so that each search is a probe")
        for steps in range(10_000):
            search = asyncio.create_task(pool.search(f"q{steps}"))
            for _ in range(steps):
                await asyncio.sleep(0.0002)
            if not search.cancel():
                assert isinstance(search.exception(), SearchError)
                break
            await asyncio.wait([search])
            await pool.status()
            assert not pool._engine._pool.health.of(key).probing_until, steps
    assert asyncio.all_tasks() == tasks
    await until(lambda: open_sockets() <= sockets)
