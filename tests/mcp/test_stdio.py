import json
import signal
import subprocess
import sys

import pytest

from tests.simulators import faults
from tests.support.gateway import PATIENCE, eventually
from tests.support.sim import write_home

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
SEARCH = {"name": "web_search", "arguments": {"query": "潮汐"}}


@pytest.fixture
def start():
    def started():
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(
            process := subprocess.Popen([sys.executable, "-m", "searchpool", "mcp"], **pipes)
        )
        assert ask(process, "initialize", HELLO)["serverInfo"]["name"] == "searchpool"
        send(process, method="notifications/initialized")
        return process

    processes = []
    yield started
    for process in processes:
        with process:
            process.kill()


def send(process, **message):
    process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    process.stdin.flush()


def ask(process, method, params):
    send(process, id=1, method=method, params=params)
    return json.loads(process.stdout.readline())["result"]


def test_a_broken_config_is_a_tool_error_until_it_is_mended(start, sim, home):
    key = sim.exa.add_key()
    write_home(home, sim, exa=[key], stratagy="least-used")
    process = start()
    broken = ask(process, "tools/call", SEARCH)
    assert broken["isError"]
    assert "config.toml" in broken["content"][0]["text"]
    assert "Did you mean strategy?" in broken["content"][0]["text"]

    write_home(home, sim, exa=[key])
    assert ask(process, "tools/call", SEARCH)["structuredContent"]["query"] == "潮汐"

    write_home(home, sim, exa=[key], stratagy="least-used")
    assert not ask(process, "tools/call", SEARCH)["isError"]
    output, warnings = process.communicate(timeout=PATIENCE)
    assert (process.returncode, output) == (0, b"")
    assert b"Keeping the last good settings" in warnings


def test_it_exits_when_its_input_closes_even_during_a_search(start, sim, home):
    write_home(home, sim, exa=[sim.exa.add_key()], request_timeout_ms=0, deadline_ms=600_000)
    sim.exa.fail(faults.stall())
    process = start()
    send(process, id=2, method="tools/call", params=SEARCH)
    (call,) = eventually(lambda: sim.exa.searches)
    _, complaints = process.communicate(timeout=PATIENCE)
    assert (process.returncode, complaints) == (0, b"")
    eventually(lambda: call.hung_up)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_one_ctrl_c_ends_it_quietly(start, sim, home):
    write_home(home, sim, exa=[sim.exa.add_key()])
    process = start()
    process.send_signal(signal.SIGINT)
    process.wait(PATIENCE)
    assert process.stderr.read() == b""
