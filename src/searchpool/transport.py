"""The only code that talks to vendors: it sends, times out, caps sizes and applies proxies.

The `direct` reader uses the same kind of session, and the same messages for what went wrong.
"""

import asyncio
import errno
import re
import socket
import ssl
import time
import zlib
from concurrent.futures import Future
from ipaddress import ip_address
from sys import platform
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import pydantic_core
from aiohttp.abc import AbstractResolver

from searchpool.concurrency import Timeout
from searchpool.errors import system_reason
from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, HttpReply, HttpRequest
from searchpool.query.addresses import Address, literal

MAX_REPLY_BYTES = 8 * 1024 * 1024

REDIRECTS = frozenset({301, 302, 303, 307, 308})

_BRIEF_LOOK_UP_SECONDS = 2
_COMPRESSED = re.compile("gzip|deflate|br|zstd", re.IGNORECASE)
"""Only gzip is asked for. zlib reads the first two, and the others fail as badly compressed."""


class Transport:
    """Sends requests over connections that it keeps alive, one pool of them per proxy."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str | None, bool], aiohttp.ClientSession] = {}

    async def send(
        self,
        request: HttpRequest,
        *,
        proxy: str | None,
        timeout: float,  # noqa: ASYNC109
    ) -> HttpReply:
        """The whole reply, within `timeout` seconds. Raises only `AttemptError`."""
        try:
            async with Timeout(timeout):
                return await self._exchange(request, proxy)
        except aiohttp.ConnectionTimeoutError:
            cause = Message("no_reply", seconds=f"{request.connect_seconds or timeout:.3g}")
            raise AttemptError(AttemptCode.TIMEOUT, cause) from None
        except TimeoutError:
            cause = Message("no_reply", seconds=f"{timeout:.3g}")
            raise AttemptError(AttemptCode.TIMEOUT, cause, billed=True) from None
        except AttemptError:
            raise
        except Exception as error:  # The SOCKS library's errors share no base with aiohttp's.
            raise described_fault(error, request.url, proxy) from None

    async def look_up_briefly(self, host: str) -> list[Address]:
        return await look_up_briefly(host)

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _exchange(self, request: HttpRequest, proxy: str | None) -> HttpReply:
        kind = proxy, request.on_sent is not None  # Tracing takes time, so others go without.
        if kind not in self._sessions:
            self._sessions[kind] = open_session(proxy, traced=kind[1])
        async with self._sessions[kind].request(
            request.method,
            request.url,
            params=request.params,
            headers=request.headers,
            data=None if request.json is None else _json_payload(request.json),
            allow_redirects=False,
            trace_request_ctx=request,
            timeout=aiohttp.ClientTimeout(connect=request.connect_seconds),
        ) as response:
            if response.status in REDIRECTS:
                raise AttemptError(AttemptCode.ERROR, Message("redirected", status=response.status))
            body = await read_capped(response, request.reply_bytes or MAX_REPLY_BYTES)
            return HttpReply(response.status, response.headers, body, time.time())


async def look_up(host: str) -> list[Address]:
    """Empty if the name is not found."""
    if address := literal(host):
        return [address]
    answer: Future[list[Address]] = Future()

    def ask() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
                answer.set_result([ip_address(info[4][0]) for info in found])
            except BaseException as error:
                answer.set_exception(error)

    # In the loop's few threads, look-ups that hang would hold up searches, and the exit.
    Thread(target=ask, daemon=True).start()
    try:
        return await asyncio.wrap_future(answer)
    except (OSError, UnicodeError):
        return []


async def look_up_briefly(host: str) -> list[Address]:
    """`look_up`, or empty if that is slow. Behind a proxy, it may never be answered."""
    try:
        async with Timeout(_BRIEF_LOOK_UP_SECONDS):
            return await look_up(host)
    except TimeoutError:
        return []


def _json_payload(fields: object) -> aiohttp.BytesPayload:
    body = pydantic_core.to_json(fields, ensure_ascii=True)
    return aiohttp.BytesPayload(body, content_type="application/json")


def open_session(
    proxy: str | None, *, traced: bool = False, resolver: AbstractResolver | None = None
) -> aiohttp.ClientSession:
    connector: aiohttp.TCPConnector
    # No limit on connections: a request that queued here would start outside its paced slot.
    if proxy and proxy.startswith("socks"):
        from aiohttp_socks import ProxyConnector

        connector, proxy = (
            ProxyConnector.from_url(proxy, limit=0, rdns=True, ssl=_ssl_context()),
            None,
        )
    else:
        connector = aiohttp.TCPConnector(limit=0, ssl=_ssl_context(), resolver=resolver)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        headers={"User-Agent": "searchpool", "Accept-Encoding": "gzip"},
        auto_decompress=False,  # aiohttp would take half of a gzip stream for the whole.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        trace_configs=[_reporting_sends()] if traced else None,
    )


def _ssl_context() -> ssl.SSLContext | bool:
    """On macOS, OpenSSL does not read the keychain, so python.org's build trusts no one."""
    if platform != "darwin":
        return True
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()  # For SSL_CERT_FILE.
    return context


def _reporting_sends() -> aiohttp.TraceConfig:
    async def sent(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
        context.trace_request_ctx.on_sent()

    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(sent)
    trace.on_request_chunk_sent.append(sent)
    return trace


async def read_capped(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The whole body, decompressed. Raises `AttemptError` if it is cut short or too large."""
    body: bytes | bytearray = bytearray()
    stream = response.content
    compressed = _COMPRESSED.search(response.headers.get("content-encoding", ""))
    try:
        while not stream.at_eof() and len(body) <= limit:
            body += await stream.readany()
        if compressed and 0 < len(body) <= limit:
            body = _decompressed(body, limit)
    except (aiohttp.ClientError, zlib.error):
        raise AttemptError(AttemptCode.ERROR, Message("reply_cut"), billed=response.ok) from None
    if len(body) > limit:
        cause = Message("reply_too_large", mebibytes=limit >> 20)
        raise AttemptError(AttemptCode.ERROR, cause, billed=response.ok)
    return bytes(body)


def _decompressed(packed: bytes | bytearray, limit: int) -> bytes:
    """Just over `limit` bytes at most."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either a gzip or a zlib header.
    body = stream.decompress(packed, limit + 1)
    # A second gzip stream would be the rest of the text. Other stray bytes are harmless.
    if len(body) <= limit and (not stream.eof or stream.unused_data.startswith(b"\x1f\x8b")):
        raise zlib.error("the stream ends early")
    return body


def described_fault(error: Exception, url: str, proxy: str | None) -> AttemptError:
    """Describe a fault in our own words, since a library's may quote the URL or the proxy."""
    match error:
        case aiohttp.ClientHttpProxyError():
            cause = Message("proxy_refused", status=error.status)
        case aiohttp.ClientResponseError():
            return AttemptError(AttemptCode.ERROR, Message("not_http"), billed=True)
        case _ if _lacks_files(error):
            cause = Message("out_of_files", why=_reason(error))
            return AttemptError(AttemptCode.ERROR, cause, local=True)
        case ValueError() if not isinstance(error, OSError):
            return AttemptError(AttemptCode.ERROR, Message("cannot_send"))
        case _:
            code = "proxy_failed" if proxy else "connection_failed"
            cause = Message(code, host=str(urlsplit(url).hostname), why=_reason(error))
    broke = isinstance(error, aiohttp.ClientConnectionError)
    connected = broke and not isinstance(error, aiohttp.ClientConnectorError)
    return AttemptError(AttemptCode.ERROR, cause, unreachable=True, billed=connected)


def _lacks_files(error: BaseException | None) -> bool:
    while error and getattr(error, "errno", None) not in (errno.EMFILE, errno.ENFILE):
        error = error.__cause__
    return error is not None


def _reason(error: BaseException) -> str:
    """Each library wraps the fault in an error of its own, so this looks beneath those."""
    match error:
        case ssl.SSLCertVerificationError():
            return Message("untrusted")
        case ssl.SSLError():
            return Message("tls_error")
        case aiohttp.ClientConnectorDNSError() | socket.gaierror():
            return Message("name_not_found")
        case aiohttp.ServerDisconnectedError():
            return Message("closed_early")
        case _ if hasattr(error, "error_code"):  # A SOCKS refusal, whose text is a fixed phrase.
            return str(error)
        case _ if error.__cause__:
            return _reason(error.__cause__)
        case OSError(errno=int()):
            return system_reason(error)
        case _:
            return type(error).__name__
