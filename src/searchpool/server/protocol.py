"""uvicorn's fast HTTP parser, with the bounds that it lacks, and usable by Java's client."""

import asyncio
import re
from typing import cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from searchpool.server.hangup import hang_up

MAX_HEAD_BYTES = 64 * 1024
REQUEST_SECONDS = 60

# The parser drops the body of a request that offers another protocol, as Java's client always does.
_UPGRADE_OFFER = re.compile(rb"\r\n(?i:upgrade):[^\r\n]*(?=\r\n)")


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
