"""The demo's process: set everything up, serve until told to stop, and leave nothing behind."""

import asyncio
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.demo.past import write_past
from searchpool.demo.traffic import keep_searching
from searchpool.demo.transport import SimulatedTransport
from searchpool.demo.world import furnish
from searchpool.launcher import Address
from searchpool.pool.engine import Engine
from searchpool.server.app import create_app
from searchpool.server.run import uvicorn_config
from searchpool.server.serve import listening
from searchpool.server.service import Launch, Service
from searchpool.sim import Simulator

_HOST = "127.0.0.1"

Ready = Callable[[str, str], None]
"""Is given the gateway's address and its admin token."""


def run(port: int, ready: Ready) -> None:
    # Being told to end, or losing the terminal, must unwind as Ctrl+C does.
    for name in ("SIGTERM", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="searchpool-demo-") as folder,
        Simulator() as sim,
    ):
        home = Home(Path(folder), Path(folder))
        furnish(home, sim)
        with listening(home, Address(_HOST, port), on_demand=False) as listener:
            asyncio.run(_serve(LiveConfig(home, environ={}), sim, listener, ready))


async def _serve(live: LiveConfig, sim: Simulator, listener: socket.socket, ready: Ready) -> None:
    await write_past(live)
    engine = Engine(live, transport=SimulatedTransport(sim, live))
    stop = partial(signal.raise_signal, signal.SIGTERM)
    app = create_app(engine, Launch(_HOST, stop=stop, simulated=True))
    service: Service = app.state.service
    traffic = asyncio.create_task(keep_searching(service))

    # On a thread, since some browsers are waited for until they close.
    announcement = Address(*listener.getsockname()).url, service.access.admin_token()
    threading.Thread(target=ready, args=announcement, daemon=True).start()
    config = uvicorn_config(lambda: app, workers=1, drain_ms=0)
    try:
        await uvicorn.Server(config).serve([listener])
    finally:
        traffic.cancel()
