"""Downloading one page, with the address guard at every hop, and having it converted.

A name is resolved once for each hop, and the connection goes only to the addresses that were
checked. Connections are not reused, so none outlives the settings that allowed it.
"""

import asyncio
import email.utils
import math
import re
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from ipaddress import ip_network
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin
from weakref import WeakValueDictionary

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDictProxy
from yarl import URL

from searchpool import transport
from searchpool.concurrency import Timeout, running_clock
from searchpool.config.proxies import proxy_for
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError
from searchpool.messages import Message, message_of
from searchpool.providers.base import AttemptError
from searchpool.query.addresses import (
    Address,
    Network,
    is_private_host,
    literal,
    may_go_through_proxy,
    reachable,
)
from searchpool.query.provider import PageFault, PageText, status_fault
from searchpool.query.urls import MAX_URL_CHARS, ascii_host
from searchpool.reader.converter import CPU_SECONDS, Converter
from searchpool.reader.document import unreadable_type

MAX_BYTES = 10 * 1024 * 1024
MAX_REDIRECTS = 5
CONNECTIONS_PER_HOST = 4

_LONGEST_HEADER = 64 * 1024
"""Some sites' Content-Security-Policy exceeds aiohttp's default limit of 8 kB."""
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; searchpool)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}
_TOO_LARGE = PageFault(Message("page_too_large", mebibytes=MAX_BYTES >> 20))
_NOT_HTTP = PageFault(Message("page_not_http"))
_REWORDED = {"reply_too_large": _TOO_LARGE, "not_http": _NOT_HTTP, "cannot_send": _NOT_HTTP}

_PAGES_AT_ONCE = 64
"""This bounds memory, since each page may hold `MAX_BYTES` until it is converted."""


class File(NamedTuple):
    body: bytes
    content_type: str
    url: str


@dataclass(slots=True)
class Visit:
    """One attempt at a URL. It records what was learned, even if the download fails."""

    url: str
    one_host: bool = False
    """If true, a redirect to another host is reported, and not followed."""
    why_blocked: Callable[[str], str | None] = lambda _: None
    """The rule that forbids a URL, if one does."""
    addresses: list[Address] = field(default_factory=list)
    """What the URL's own host resolved to."""
    max_age: float | None = None
    """For how many seconds the site lets a copy be reused, if it says."""
    hops: list[URL] = field(default_factory=list)
    """The URLs that have answered so far."""


class Route(NamedTuple):
    """The private networks that a download may reach, and the proxy for each URL."""

    allowed: Sequence[Network]
    proxy_for: Callable[[str], str | None]


class _Site:
    """The queue for connections to one host."""

    def __init__(self) -> None:
        self.turns = asyncio.Semaphore(CONNECTIONS_PER_HOST)
        self.answered_at = -math.inf


class DirectReader:
    """Downloads pages and converts them to text. Use it from one event loop only."""

    def __init__(self) -> None:
        self._sites: WeakValueDictionary[str, _Site] = WeakValueDictionary()
        self._converter = Converter()
        self._room = asyncio.Semaphore(_PAGES_AT_ONCE)

    async def read(
        self, visit: Visit, snapshot: Snapshot, seconds: float, deadline: float
    ) -> PageText | PageFault:
        """The site may take `seconds`. Waiting in our own queues may go on until `deadline`."""
        settings = snapshot.config.direct
        proxy = partial(proxy_for, provider_proxy=settings.proxy, snapshot=snapshot)
        route = Route([*map(ip_network, settings.allowed_networks)], proxy)
        found: PageText | PageFault = PageText("", moved_to=visit.url)
        while isinstance(found, PageText) and found.moved_to:
            found = await self._read(found.moved_to, visit, route, seconds, deadline)
        visited = tuple(str(url) for url in visit.hops[1:])
        return replace(found, visited=visited) if isinstance(found, PageText) else found

    async def _read(
        self, location: str, visit: Visit, route: Route, seconds: float, deadline: float
    ) -> PageText | PageFault:
        clock = running_clock().time
        async with AsyncExitStack() as held:
            try:
                async with Timeout(deadline - clock()):
                    await held.enter_async_context(self._room)
                    file = await self.download(visit, route, seconds, location)
            except TimeoutError:
                return PageFault(Message("page_deadline"), final=True)
            except ConfigError as error:
                return PageFault(error.message)
            if isinstance(file, PageFault):
                return file
            return await self._converter.convert(*file, max(CPU_SECONDS, deadline - clock()))

    async def close(self) -> None:
        await self._converter.close()

    async def download(
        self, visit: Visit, route: Route, seconds: float, location: str | None = None
    ) -> File | PageFault:
        """The site may take `seconds`, not counting our own queue for connections to it."""
        try:
            return await self._follow(location or visit.url, visit, route, seconds)
        except TimeoutError:
            return PageFault(Message("no_reply", seconds=f"{seconds:.3g}"))

    async def _follow(
        self, location: str, visit: Visit, route: Route, seconds: float
    ) -> File | PageFault:
        clock = running_clock().time
        ends_at = clock() + seconds
        while len(visit.hops) <= MAX_REDIRECTS:
            base = visit.hops[-1] if visit.hops else None
            try:
                url = destination(str(base or ""), location)
            except ValueError:
                return PageFault(Message("page_bad_redirect"))
            if rule := visit.why_blocked(str(url)):
                return PageFault(rule, final=True)
            if base and visit.one_host and _bare_host(url) != _bare_host(base):
                return PageFault(Message("page_moved", url=str(url)[:MAX_URL_CHARS]), final=True)

            host, proxy = url.raw_host or "", route.proxy_for(str(url))
            async with Timeout(ends_at - clock()):
                answers = await (transport.look_up_briefly if proxy else transport.look_up)(host)
            if not base:
                visit.addresses = answers
            if fault := _refusal(host, answers, route.allowed, proxied=bool(proxy)):
                return fault

            site, queued_at = self._sites.setdefault(host, _Site()), clock()
            async with site.turns:
                # Give back the time spent queued, since the requests ahead may have hung. But if
                # the site has been silent for longer than `seconds`, it is down.
                ends_at += min(
                    clock() - queued_at, max(0.0, site.answered_at - queued_at) + seconds
                )
                async with Timeout(ends_at - clock()):
                    found = await _get(url, proxy, reachable(host, answers, route.allowed), visit)
                site.answered_at = clock()
            visit.hops.append(url)
            if not isinstance(found, str):
                return found
            location = found
        return PageFault(Message("page_redirects", count=MAX_REDIRECTS))


async def _get(
    url: URL, proxy: str | None, usable: Sequence[Address], visit: Visit
) -> File | PageFault | str:
    """The file, its fault, or the location to which it redirects."""
    try:
        async with (
            transport.open_session(
                proxy, resolver=None if proxy else _PinnedResolver(usable)
            ) as session,
            session.get(
                url, headers=_HEADERS, allow_redirects=False, max_field_size=_LONGEST_HEADER
            ) as response,
        ):
            if proxy and response.status == 407:
                return PageFault(Message("proxy_refused", status=response.status))
            if response.status < 400 and (max_age := _max_age(response.headers)) is not None:
                visit.max_age = min(max_age, math.inf if visit.max_age is None else visit.max_age)
            return await _read(response)
    except AttemptError as error:
        cause = message_of(error)
    except Exception as error:  # The SOCKS library's errors share no base with aiohttp's.
        cause = message_of(transport.described_fault(error, str(url), proxy))
    # The transport's words for these speak of a vendor's key or `base_url`.
    return _REWORDED.get(getattr(cause, "code", ""), PageFault(cause))


async def _read(response: aiohttp.ClientResponse) -> File | PageFault | str:
    if response.status in transport.REDIRECTS and (location := response.headers.get("location")):
        return location
    if response.status not in (200, 203):
        return status_fault(response.status)
    content_type = response.headers.get("content-type", "")
    if fault := unreadable_type(content_type):
        return fault
    if (response.content_length or 0) > MAX_BYTES:
        return _TOO_LARGE
    return File(await transport.read_capped(response, MAX_BYTES), content_type, str(response.url))


def destination(base: str, location: str) -> URL:
    """Resolve `location` against `base`. Raises `ValueError` unless that gives an http(s) URL.

    The host is normalised, so that a proxy cannot parse it differently from the guard. The rest
    keeps its escapes, which a signature may cover.
    """
    escaped = quote(location, safe="%/:?#[]@!$&'()*+,;=", errors="surrogateescape")
    url = URL(urljoin(base, escaped), encoded=True)  # `URL.join` would unescape the path.
    host = ascii_host(unquote(url.host_subcomponent or ""))
    if url.scheme not in ("http", "https") or not host:
        raise ValueError("not a web address")
    return url.with_user(None).with_host(str(literal(host) or host)).with_fragment(None)


def _bare_host(url: URL) -> str:
    return (url.raw_host or "").removeprefix("www.")


def _refusal(
    host: str, answers: Sequence[Address], allowed: Sequence[Network], *, proxied: bool
) -> PageFault | None:
    """The address guard's verdict on one hop."""
    if not (answers or proxied):
        return PageFault(Message("connection_failed", host=host, why=Message("name_not_found")))
    if (may_go_through_proxy if proxied else reachable)(host, answers, allowed):
        return None
    return PageFault(Message("page_not_public", host=host), final=is_private_host(host, answers))


def _max_age(headers: CIMultiDictProxy[str]) -> float | None:
    """The shortest lifetime that the site's caching headers allow, in seconds."""
    control = ",".join(headers.getall("cache-control", ()) or headers.getall("pragma", ())).lower()
    if re.search(r"\bno-(store|cache)\b(?!=)", control):
        return 0
    if ages := re.findall(r'\b(?:max-age|s-maxage)="?([0-9]{1,10})', control):
        age = headers.get("age", "")[:10]
        return min(map(int, ages)) - (int(age) if age.isdecimal() else 0)
    if "expires" not in headers:
        return None
    try:
        return email.utils.parsedate_to_datetime(headers["expires"]).timestamp() - time.time()
    except (ValueError, OverflowError):  # Sites write 0 or -1 for "already expired".
        return 0


@dataclass(eq=False)
class _PinnedResolver(AbstractResolver):
    """Answers with the addresses that the guard checked, so that DNS is not asked again."""

    addresses: Sequence[Address]

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET if address.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self.addresses
        ]

    async def close(self) -> None:
        pass
