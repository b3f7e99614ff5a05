"""One vendor's port: turns HTTP requests into calls, and delivers the replies, well or badly."""

import asyncio
import json
import math
import socket
import struct
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from aiohttp import web

from tests.simulators.calls import Call, Json, Reply
from tests.simulators.vendor import Vendor

_BACKLOG = 4096
# With no time to linger, closing a socket sends a reset.
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class Listener:
    """Serves a vendor on the running loop."""

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor
        self._loop = asyncio.get_running_loop()
        self._http = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._released = asyncio.Event()
        self._closing = False

    async def open(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._server = await self._loop.create_server(
            self._http, sock=self._socket, backlog=_BACKLOG
        )
        self._vendor.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._vendor.on_release = lambda: self._loop.call_soon_threadsafe(self._release)

    async def close(self) -> None:
        self._closing = True
        # An accepted socket takes three turns of the loop to become a connection, and leaks if
        # the server closes in between.
        self._loop.remove_reader(self._socket)
        for _ in range(3):
            await asyncio.sleep(0)
        self._server.close()
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()

    def _release(self) -> None:
        self._released.set()
        self._released = asyncio.Event()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        params = _parameters(request.rel_url.raw_query_string)
        body = await _body(request) if request.method == "POST" else params
        vendor = self._vendor
        call = Call(
            vendor.name,
            request.method,
            request.path,
            body,
            params,
            request.headers,
            time.monotonic(),
        )
        reply = vendor.receive(call)
        try:
            await self._wait(reply.stall_seconds, vendor.delay(call))
            return await _deliver(request, reply)
        except (asyncio.CancelledError, ConnectionError):
            call.hung_up = not self._closing
            raise asyncio.CancelledError from None
        finally:
            call.ended = time.monotonic()

    async def _wait(self, stall: float, latency: float) -> None:
        if stall:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if math.isinf(stall) else stall):
                    await self._released.wait()
        if latency:
            await asyncio.sleep(latency)


def _parameters(text: str) -> Json:
    parsed = parse_qs(text, keep_blank_values=True)
    return {name: values[0] if len(values) == 1 else values for name, values in parsed.items()}


async def _body(request: web.BaseRequest) -> Any:
    with suppress(ValueError):
        if request.content_type == "application/json":
            return json.loads(await request.read())
        if request.content_type == "application/x-www-form-urlencoded":
            return _parameters(await request.text())
    return None


async def _deliver(request: web.BaseRequest, reply: Reply) -> web.StreamResponse:
    if reply.reset and isinstance(transport := request.transport, asyncio.Transport):
        transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER
        )
        transport.abort()
    if not reply.seconds_per_byte:
        return web.Response(body=reply.body, status=reply.status, headers=reply.headers)
    response = web.StreamResponse(status=reply.status, headers=reply.headers)
    response.content_length = len(reply.body)
    await response.prepare(request)
    for byte in reply.body:
        await asyncio.sleep(reply.seconds_per_byte)
        await response.write(bytes([byte]))
    return response
