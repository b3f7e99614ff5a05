"""What the routes work with: the gateway as a whole, one request to it, and the reply."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import pydantic_core
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Scope

from searchpool.config.resolve import pool_id
from searchpool.config.snapshot import Snapshot
from searchpool.config.tokens import Found, Tokens
from searchpool.errors import InvalidRequestError, RefusalError, SearchError
from searchpool.messages import Message
from searchpool.models import FetchResult, SearchResult
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.providers import BUILT_IN
from searchpool.providers.base import VIA_HEADER, PageQuery
from searchpool.query.request import parse_request
from searchpool.server.auth import SNAPSHOT, Access
from searchpool.server.telemetry import Metrics

T = TypeVar("T")

PINNED = "searchpool.provider"
"""The scope's key for the provider in a `/p/{provider}` prefix."""

RAN = "searchpool.ran"
"""This key is in the scope of a request that has reached the engine."""

_AGENTS_WITH_SITE_RULES = ("claude-code", "hermes")
"""Agents that check each URL's site. A redirect to another host must go back to them."""
_IDLE_CHECK_SECONDS = 1
_LOOP_DETECTED = 508
_MOST_HOPS = 8
_VIA = VIA_HEADER.encode()

MAX_BODY_BYTES = 1024 * 1024
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


_HUNG_UP = "searchpool.hung_up"
_TASK = "searchpool.task"


@dataclass(frozen=True, slots=True)
class Launch:
    """How the gateway was started."""

    host: str = "127.0.0.1"
    on_demand: bool = False
    stop: Callable[[], None] = lambda: None
    """Makes the whole gateway drain and exit."""
    simulated: bool = False
    """Whether it is the demo, whose vendors are made up."""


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
    default_caller: Caller = Caller("gateway")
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
        return Caller.of(self.client.token) if self.client else self.default_caller

    def _admitted(self) -> Caller:
        """The caller, for a request that is about to reach the engine."""
        caller = self.caller
        one_host = caller.name in _AGENTS_WITH_SITE_RULES
        caller = caller._replace(direct=self.may_fetch_directly, one_host=one_host)
        if header := dict(self.scope["headers"]).get(_VIA):
            caller = caller._replace(via=tuple(header.decode("latin-1").split(",")))
            if pool_id(self.snapshot) in caller.via or len(caller.via) > _MOST_HOPS:
                raise RefusalError(_LOOP_DETECTED, Message("gateway_loop"), reason="config")
        self.scope[RAN] = True
        return caller

    async def search(
        self, fields: Mapping[str, Any], *, vendor_defaults: bool = False
    ) -> SearchResult:
        """`fields` are those of the native request."""
        if pinned := self.pinned(fields.get("provider")):
            fields = {**fields, "provider": pinned}
        request, engine, metrics = parse_request(fields), self.service.engine, self.service.metrics
        try:
            result = await engine.search(
                request, self._admitted(), vendor_defaults=vendor_defaults, snapshot=self.snapshot
            )
        except SearchError as error:
            if not isinstance(error, RefusalError):
                metrics.searched("failed")
            raise
        metrics.searched("cached" if result.cached else "answered")
        return result

    async def fetch(
        self, fields: Mapping[str, Any], extract: PageQuery | None = None
    ) -> FetchResult:
        """`fields` are those of the native request."""
        if pinned := self.pinned(fields.get("provider")):
            fields = {**fields, "provider": pinned}
        return await self.service.engine.fetch(fields, self._admitted(), extract=extract)

    def pinned(self, asked_for: object = None) -> str | None:
        """The provider in the path's prefix. A request that asks for another is refused."""
        pinned: str | None = self.scope.get(PINNED)
        if pinned and isinstance(asked_for, str) and asked_for.strip():
            names = {
                BUILT_IN.canonical(name) or name.lower() for name in (pinned, asked_for.strip())
            }
            if len(names) > 1:
                raise InvalidRequestError(
                    "provider: the URL's /p/ names another. Leave provider out."
                )
        return pinned


def too_large() -> RefusalError:
    return RefusalError(413, f"The body may hold at most {MAX_BODY_BYTES >> 20} MiB. Send less.")


async def read_body(request: Request) -> bytes:
    """A body that stalls ends as a hang-up, because `BoundedProtocol` closes its connection."""
    body = bytearray()
    while (message := await request.receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise too_large()
        if not message.get("more_body"):
            return bytes(body)
    raise ClientDisconnect


async def read_json(request: Request) -> dict[str, Any]:
    return parse_json(await read_body(request))


def parse_json(body: bytes) -> dict[str, Any]:
    """A JSON object. The parser refuses deep nesting and text that is not valid Unicode."""
    try:
        fields = pydantic_core.from_json(body.removeprefix(_BYTE_ORDER_MARK), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequestError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidRequestError('The body must be a JSON object, such as {"query": "tides"}.')
    return fields


def json_reply(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """A model within `content` leaves out its fields that are None. A dict keeps them."""
    body = pydantic_core.to_json(content, exclude_none=True, inf_nan_mode="null")
    return Response(body, status, headers, "application/json")


def hang_up(scope: Scope) -> None:
    """The protocol calls this when a client has gone. Learning that by ASGI would take a task."""
    scope[_HUNG_UP] = True
    if task := scope.get(_TASK):
        task.cancel()


async def unless_hung_up(scope: Scope, work: Callable[[], Awaitable[T]]) -> T:
    """The result of `work`. If the client hangs up, cancel it and raise `ClientDisconnect`."""
    if _HUNG_UP in scope:
        raise ClientDisconnect
    task = scope[_TASK] = asyncio.current_task()
    try:
        return await work()
    except asyncio.CancelledError:
        if _HUNG_UP in scope and task and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        del scope[_TASK]
