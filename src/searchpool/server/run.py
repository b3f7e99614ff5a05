"""Running the app under uvicorn, in one process or several, on a port that is ours already."""

import asyncio
import gc
import math
import multiprocessing
import os
import re
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import cast

import uvicorn
from starlette.types import ASGIApp, Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.pool.cache import CacheFlags
from searchpool.pool.engine import Engine
from searchpool.server.app import create_app
from searchpool.server.serve import BACKLOG
from searchpool.server.service import Launch, hang_up
from searchpool.server.telemetry import WORKERS_FOLDER, AttemptLog, start_logging
from searchpool.transport import Transport

_KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep an idle connection, so that none is closed just as they use it."""
_ALLOCATIONS_PER_COLLECTION = 10_000
"""A request that fails or is abandoned leaves reference cycles. This many objects take 2 MB."""

MAX_HEAD_BYTES = 64 * 1024
REQUEST_SECONDS = 60

# The parser drops the body of a request that offers another protocol, as Java's client always does.
_UPGRADE_OFFER = re.compile(rb"\r\n(?i:upgrade):[^\r\n]*(?=\r\n)")


def run(
    live: LiveConfig,
    listener: socket.socket,
    host: str,
    workers: int,
    on_demand: bool,
    cache: CacheFlags,
) -> None:
    configure = partial(uvicorn_config, workers=workers, drain_ms=live.current().config.deadline_ms)
    if workers == 1:
        launch = Launch(host, on_demand, partial(signal.raise_signal, signal.SIGTERM))
        uvicorn.Server(configure(partial(_app, live, launch, cache))).run([listener])
        return
    stopping = multiprocessing.get_context("spawn").Event()  # Any worker can stop the supervisor.
    workers_end, supervisors_end = multiprocessing.Pipe(duplex=False)
    app = partial(_worker_app, live.home, Launch(host, stop=stopping.set), cache, workers_end)
    supervisor = _Supervisor(configure(app), [listener])
    supervisor.should_exit = stopping  # type: ignore[assignment]
    supervisor.lifeline = supervisors_end
    with tempfile.TemporaryDirectory(prefix="searchpool-metrics-") as folder:
        os.environ[WORKERS_FOLDER] = folder
        supervisor.run()


def _worker_app(home: Home, launch: Launch, cache: CacheFlags, lifeline: Connection) -> ASGIApp:
    threading.Thread(target=_drain_when_closed, args=(lifeline,), daemon=True).start()
    live = LiveConfig(home, environ=dict(os.environ))
    start_logging(live, None)
    return _app(live, launch, cache)


def _app(live: LiveConfig, launch: Launch, cache: CacheFlags) -> ASGIApp:
    # Left to itself, the engine would import its transport during the first search.
    engine = Engine(live, transport=Transport(), log=AttemptLog().add, cache=cache)
    app = create_app(engine, launch)
    gc.freeze()  # What has been imported stays, so the collector need not keep visiting it.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    return app


def uvicorn_config(app: Callable[[], ASGIApp], *, workers: int, drain_ms: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=True,
        workers=workers,
        http=BoundedProtocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(drain_ms / 1000) + 1,
        timeout_worker_healthcheck=60,
    )


class _Supervisor(Multiprocess):
    """Stops its workers by closing a pipe, which its own death closes too.

    uvicorn would send signals. On Windows those need a console, and reach every program on it.
    """

    lifeline: Connection

    def terminate_all(self) -> None:
        # Close the port first, or new callers would queue for workers that are only draining.
        for listener in self.sockets:
            listener.close()
        self.lifeline.close()


def _drain_when_closed(lifeline: Connection) -> None:
    with suppress(EOFError):
        lifeline.recv_bytes()
    signal.raise_signal(signal.SIGTERM)


class BoundedProtocol(HttpToolsProtocol):
    """Closes a connection whose request has too many headers, or does not arrive in time."""

    _in_head = True
    _header_bytes = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_for_the_rest()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        if self.cycle:
            hang_up(cast("Scope", self.cycle.scope))
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._in_head:
            head, blank_line, body = data.partition(b"\r\n\r\n")
            if self._header_bytes + len(head) > MAX_HEAD_BYTES:
                self._refuse()
                return
            data = _UPGRADE_OFFER.sub(b"", head + blank_line) + body
        self._header_bytes += len(data)
        super().data_received(data)
        # Headers may also follow a chunked body.
        if self._header_bytes > MAX_HEAD_BYTES:
            self._refuse()
        elif self._header_bytes or not self._in_head:
            self._wait_for_the_rest()

    def on_headers_complete(self) -> None:
        self._in_head, self._header_bytes = False, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_head, self._header_bytes = True, 0
        self._stop_waiting()
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(f"{msg} Use plain HTTP, and percent-encode the URL as UTF-8.")

    def _refuse(self) -> None:
        super().send_400_response(
            f"The URL and headers may hold at most {MAX_HEAD_BYTES >> 10} KiB. Send less."
        )

    def _wait_for_the_rest(self) -> None:
        if self._timer is None:
            self._timer = self.loop.call_later(REQUEST_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
