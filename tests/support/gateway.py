"""Gateways for tests, on free loopback ports. Write the home first, with `write_home`.

    def test_quickly(sim, home, gateway):
        write_home(home, sim, tavily=[sim.tavily.add_key()])
        gateway().http.post("/v1/search", json={"query": "tides"})

`gateway()` runs one on a thread of this process, and `serve(*flags)` a real `searchpool serve`.
A test that starts one on demand asks for `stop_gateways`, which ends it afterwards.
"""

import contextlib
import os
import socket
import subprocess
import threading
import time

import httpx
import pytest
import uvicorn

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.own_tokens import read_admin_token
from searchpool.launcher import Address, announced, find_all, identify, stop
from searchpool.pool.engine import Engine
from searchpool.server.dashboard import sign_in_url
from searchpool.server.service import Launch
from tests.support.cli import COMMAND

PATIENCE = 90
SERVE = *COMMAND, "serve"
AS_JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
MCP_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "web_search", "arguments": {"query": "tides"}},
}


class Served:
    """`http` is a client for `url`, and `admin` one that sends the admin token."""

    def __init__(self, home, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.admin_token = read_admin_token(Home(home, home))
        # Nothing here speaks TLS, and loading certificates is slow.
        options = {"base_url": self.url, "timeout": PATIENCE, "trust_env": False, "verify": False}
        self.http = httpx.Client(**options)
        self.admin = httpx.Client(**options, headers=bearer(self.admin_token))

    def search(self, query="tides", *, headers=None, **fields):
        return self.http.post("/v1/search", json={"query": query, **fields}, headers=headers)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def close(self):
        self.http.close()
        self.admin.close()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed_in(served):
    """The headers with which the dashboard's page calls `/dashboard/admin/…`."""
    code = sign_in_url(served.url, served.admin_token).partition("#code=")[2]
    return bearer(served.http.post("/dashboard/sign-in", json={"code": code}).json()["session"])


def eventually(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


@pytest.fixture
def gateway(home):
    """`bound_to` is only what the gateway is told. The result also has `service`."""
    from searchpool.server.app import create_app
    from searchpool.server.run import uvicorn_config

    def start(bound_to="127.0.0.1", **engine_options):
        live = LiveConfig(Home(home, home), environ=dict(os.environ))
        app = create_app(Engine(live, **engine_options), Launch(bound_to))
        server = uvicorn.Server(uvicorn_config(lambda: app, workers=1, drain_ms=0))
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        cleanup.callback(thread.join, PATIENCE)
        cleanup.callback(setattr, server, "should_exit", True)
        eventually(lambda: server.started or not thread.is_alive())
        served = cleanup.enter_context(contextlib.closing(Served(home, port)))
        served.service = app.state.service
        return served

    with contextlib.ExitStack() as cleanup:
        yield start


@pytest.fixture
def serve(home, tmp_path_factory):
    """The result also has `process`, and `log()` for all that it has printed."""

    def start(*flags, home=home, port=0, environ=None, command=COMMAND):
        files, log = Home(home, home), tmp_path_factory.mktemp("serve") / "log"
        others = set(announced(files))
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*command, "serve", "--port", str(port), *flags],
                stdout=output,
                stderr=output,
                env={**os.environ, "SEARCHPOOL_HOME": str(home), **(environ or {})},
            )
        cleanup.callback(end, process)

        def listening():
            assert process.poll() is None, log.read_text("utf-8")
            new = [Address("127.0.0.1", port)] if port else set(announced(files)) - others
            found = (identify(files, address) for address in new)
            return next((gateway for gateway in found if gateway and not gateway.on_demand), None)

        served = Served(home, eventually(listening).address.port)
        served.process, served.log = process, lambda: log.read_text("utf-8")
        return cleanup.enter_context(contextlib.closing(served))

    with contextlib.ExitStack() as cleanup:
        yield start


@pytest.fixture
def stop_gateways(home):
    yield
    for found in find_all(Home(home, home)):
        stop(found)


def end(process):
    process.terminate()
    try:
        process.wait(20)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextlib.contextmanager
def raw_request(served, head, body=b""):
    """A connection on which exactly this has been sent: a request line, headers and a body."""
    with served.connect() as connection:
        connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
        yield connection
