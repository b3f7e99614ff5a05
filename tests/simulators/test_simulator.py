import gc
import socket
import threading
import tomllib
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import aiohttp
import pytest
from dotenv import dotenv_values

from tests.simulators import Call, Simulator, busiest, faults
from tests.simulators.client import bearer, begin_search, search, wait_until
from tests.simulators.keys import Limiter
from tests.support.sim import entry, write_home


def test_stopping_drops_stalled_calls_and_leaves_nothing_behind(caplog):
    threads = set(threading.enumerate())
    with ExitStack() as clients:
        with Simulator() as sim:
            key = sim.tavily.add_key()
            key.fail(faults.stall())
            stalled = clients.enter_context(closing(begin_search(sim.tavily, key)))
            wait_until(lambda: key.calls)
            address = ("127.0.0.1", urlsplit(sim.tavily.base_url).port)
            for _ in range(20):
                clients.enter_context(socket.create_connection(address))
        with pytest.raises(ConnectionError):
            stalled.getresponse()
    gc.collect()
    assert not key.calls[0].hung_up
    assert set(threading.enumerate()) <= threads
    assert not caplog.records


async def test_async_code_can_start_and_call_it():
    with Simulator() as sim:
        url, headers = f"{sim.tavily.base_url}/search", bearer(sim.tavily.add_key())
        async with aiohttp.request("POST", url, json={"query": "q"}, headers=headers) as response:
            assert (await response.json())["query"] == "q"


def test_the_log_holds_every_vendors_calls_in_order(sim):
    exa, tavily = sim.exa.add_key(), sim.tavily.add_key()
    search(sim.exa, exa, numResults=2)
    search(sim.tavily, tavily, max_results=99)
    first, second = sim.searches
    assert (first.vendor, first.key, first.path, first.outcome) == ("exa", exa, "/search", "ok")
    assert first.body == {"query": "tides", "numResults": 2}
    assert first.headers["X-API-Key"] == exa.secret
    assert (second.key, second.outcome) == (tavily, "bad_request")
    assert "max_results" in second.complaint


def test_a_window_slides_and_does_not_count_refused_calls():
    limiter = Limiter({1: 2})
    waits = [limiter.admit(now) for now in (0.5, 0.75, 1.25, 1.5, 1.625, 1.75)]
    assert waits == [0, 0, 0.25, 0, 0.125, 0]


def test_the_tightest_window_sets_the_wait():
    limiter = Limiter({1: 1, 60: 2})
    assert [limiter.admit(now) for now in (0, 0.5, 1, 1.5, 60)] == [0, 0.5, 0, 58.5, 0]


def test_the_busiest_span_may_start_anywhere():
    calls = [Call("", "", "", None, {}, {}, at) for at in (0, 0.75, 1.25, 1.5, 1.75)]
    assert (busiest(calls), busiest(calls, 60), busiest([])) == (3, 5, 0)


def test_keys_of_one_account_share_rate_and_credit(sim):
    first = sim.tavily.add_key(account="team", rpm=2, credits=1)
    second = sim.tavily.add_key(account="team")
    assert [search(sim.tavily, key).status for key in (first, second, first)] == [200, 432, 429]


def test_a_written_home_leads_every_unnamed_provider_to_the_simulator(home, sim):
    first, second, pair = sim.tavily.add_key(), sim.tavily.add_key(), sim.cloudsway.add_key()
    path = write_home(
        home,
        sim,
        tavily=[first, entry(second, id="work", rpm=600)],
        cloudsway={"keys": [pair], "retry": True},
        hedge=False,
    )
    config = tomllib.loads(path.read_text("utf-8"))
    providers = config.pop("providers")
    assert config == {"hedge": False, "server": {"require_token": False}}
    assert providers["exa"] == {"base_url": sim.exa.base_url, "mcp_url": sim.exa_mcp.base_url}
    assert providers["doubao"] == {"base_url": sim.doubao.base_url}
    assert providers["cloudsway"]["retry"] is True
    assert providers["tavily"]["keys"] == [
        {"api_key_env": "SIM_TAVILY_1"},
        {"api_key_env": "SIM_TAVILY_2", "id": "work", "rpm": 600},
    ]
    assert dotenv_values(home / "credentials.env") == {
        "SIM_TAVILY_1": first.secret,
        "SIM_TAVILY_2": second.secret,
        "SIM_CLOUDSWAY_1": pair.secret,
        "SIM_CLOUDSWAY_1_ENDPOINT": pair.endpoint,
    }
