"""What the routes work with: the gateway as a whole, and one request to it."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request
from starlette.types import Scope

from searchpool.config.keys import pool_id
from searchpool.config.snapshot import Snapshot
from searchpool.errors import InvalidRequestError, RefusalError, SearchError
from searchpool.messages import Message
from searchpool.model import SearchResult
from searchpool.pages import FetchResult
from searchpool.pool.caller import Caller
from searchpool.pool.engine import Engine
from searchpool.pool.operations import Operation, fetch_for, search_for
from searchpool.providers import canonical_name
from searchpool.providers.reader import PageQuery
from searchpool.query.request import parse_request
from searchpool.server.access import SNAPSHOT, Access
from searchpool.server.metrics import Metrics
from searchpool.server.tokens import Found, Tokens
from searchpool.wire import VIA_HEADER

T = TypeVar("T")

PINNED = "searchpool.provider"
"""The scope's key for the provider in a `/p/{provider}` prefix."""

RAN = "searchpool.ran"
"""In the scope of a request that reached the engine."""

_AGENTS_WITH_SITE_RULES = ("claude-code", "hermes")
"""They check each URL against the user's rules, so a redirect to another host goes back to them."""
_IDLE_CHECK_SECONDS = 5
_LOOP_DETECTED = 508
_MOST_HOPS = 8
_VIA = VIA_HEADER.encode()


@dataclass(frozen=True, slots=True)
class Launch:
    """How the gateway was started."""

    host: str = "127.0.0.1"
    on_demand: bool = False
    stop: Callable[[], None] = lambda: None
    """Makes the whole gateway drain and exit."""
    simulated: bool = False
    """It is the demo, which reaches only its own vendors."""


class Service:
    def __init__(self, engine: Engine, launch: Launch) -> None:
        self.engine = engine
        self.launch = launch
        self.tokens = Tokens(engine.live.home)
        self.access = Access(self.tokens, launch.host)
        self.metrics = Metrics()
        self.in_flight = 0
        self.last_request_at = time.monotonic()
        engine.observe(self.metrics.attempted)

    @staticmethod
    def of(request: Request) -> "Service":
        service: Service = request.app.state.service
        return service

    async def stop_when_idle(self) -> None:
        while True:
            limit = self.engine.live.current().config.server.idle_exit_ms / 1000
            if limit and not self.in_flight and time.monotonic() - self.last_request_at > limit:
                return self.launch.stop()
            await asyncio.sleep(min(limit or _IDLE_CHECK_SECONDS, _IDLE_CHECK_SECONDS))


class Call(NamedTuple):
    """A request that has been read, from a caller who may make it."""

    service: Service
    scope: Scope
    body: bytes = b""
    fields: Mapping[str, Any] = {}
    client: Found | None = None
    shell: Caller = Caller("gateway")
    """Who asks, if no token says."""

    @property
    def snapshot(self) -> Snapshot:
        snapshot: Snapshot = self.scope[SNAPSHOT]
        return snapshot

    @property
    def may_fetch_directly(self) -> bool:
        granted = self.client is not None and self.client.fetch
        allowed = granted or self.snapshot.config.server.direct_fetch
        return allowed and not self.service.launch.simulated

    @property
    def caller(self) -> Caller:
        return self.client.token.caller if self.client else self.shell

    async def run(self, operation: Operation[T]) -> T:
        """Within the caps of the caller's token."""
        caller = self.caller
        if header := dict(self.scope["headers"]).get(_VIA):
            caller = caller._replace(via=tuple(header.decode("latin-1").split(",")))
            if pool_id(self.snapshot) in caller.via or len(caller.via) > _MOST_HOPS:
                raise RefusalError(_LOOP_DETECTED, Message("gateway_loop"), reason="config")
        self.scope[RAN] = True
        return await self.service.engine.run(operation, caller, self.snapshot)

    async def search(
        self, fields: Mapping[str, Any], *, vendor_defaults: bool = False
    ) -> SearchResult:
        """`run` for a search, given in the native request's fields."""
        if pinned := self.pinned(fields.get("provider")):
            fields = {**fields, "provider": pinned}
        search, metrics = search_for(parse_request(fields)), self.service.metrics
        search.vendor_defaults = vendor_defaults
        try:
            result = await self.run(search)
        except SearchError as error:
            if not isinstance(error, RefusalError):
                metrics.searched("failed")
            raise
        metrics.searched("cached" if result.cached else "answered")
        return result

    async def fetch(
        self, fields: Mapping[str, Any], extract: PageQuery | None = None
    ) -> FetchResult:
        """`run` for a fetch, given in the native request's fields."""
        if pinned := self.pinned(fields.get("provider")):
            fields = {**fields, "provider": pinned}
        direct, one_host = self.may_fetch_directly, self.caller.name in _AGENTS_WITH_SITE_RULES
        return await self.run(fetch_for(fields, direct=direct, one_host=one_host, extract=extract))

    def pinned(self, asked_for: object = None) -> str | None:
        """The provider in the path's prefix. A request that asks for another is refused."""
        pinned: str | None = self.scope.get(PINNED)
        if pinned and isinstance(asked_for, str) and asked_for.strip():
            names = {canonical_name(name) or name.lower() for name in (pinned, asked_for.strip())}
            if len(names) > 1:
                raise InvalidRequestError(
                    "provider: the URL's /p/ names another. Leave provider out."
                )
        return pinned
