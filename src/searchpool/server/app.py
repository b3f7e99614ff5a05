"""The gateway's routes, and what every request passes before and after its route."""

import asyncio
import logging
import math
import random
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route, compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from searchpool import messages
from searchpool.config.snapshot import Snapshot
from searchpool.errors import RefusalError, SearchError
from searchpool.pool.engine import Engine
from searchpool.providers.base import TOKEN_CAP_HEADER
from searchpool.server import admin, dashboard
from searchpool.server.auth import (
    CLIENT,
    FOREIGN,
    PATH_TOKEN,
    SNAPSHOT,
    check_host,
    cors_headers,
    foreign_page,
    is_foreign,
    preflight_reply,
)
from searchpool.server.formats import FORMATS, NATIVE
from searchpool.server.formats.base import Endpoint, Format
from searchpool.server.service import (
    MAX_BODY_BYTES,
    PINNED,
    RAN,
    Call,
    Launch,
    Service,
    json_reply,
    read_body,
    too_large,
    unless_hung_up,
)
from searchpool.server.telemetry import request_id

HUNG_UP = 499

_PREFIX = re.compile(r"/+([pt])/([^/]+)")
_PREFIX_KEYS = {"p": PINNED, "t": PATH_TOKEN}
_ADMIN = "/admin"
_ADMIN_BY_ANY_WAY = (_ADMIN, f"/dashboard{_ADMIN}")
"""The dashboard's copy of the admin API checks for a session in place of the admin token."""
_CORS = "searchpool.cors"
"""The scope's key for the headers that let an allowed origin read the reply."""
_JSON = b"application/json"
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")
_ROUTING_HINTS = {
    404: "No such route. Search at /v1/search, at /search in Tavily's format, or by MCP at /mcp. "
    "Other formats are at /exa/search, /serper/search, /moonshot/search and /v2/search.",
    405: "This route does not take that method. The Allow header lists those that it does.",
}

log = logging.getLogger(__name__)

_FORMAT = "searchpool.format"
"""The scope's key for the format that took the request."""

Offers = Sequence[tuple[Format, Endpoint]]


class _Application(Starlette):
    def build_middleware_stack(self) -> ASGIApp:
        # The guard answers every error, so Starlette's two layers for that would only cost time.
        return Guard(self.router, self.state.service)


def routes() -> list[Route]:
    # Tried in order, so the search routes come first.
    stop = Route("/admin/stop", _stop, methods=["POST"])
    return [*_format_routes(), stop, *admin.routes(), *dashboard.routes()]


async def _stop(request: Request) -> Response:
    Service.of(request).launch.stop()
    return json_reply({"status": "stopping"})


def create_app(engine: Engine, launch: Launch) -> Starlette:
    """The application closes `engine` when it shuts down."""
    service = Service(engine, launch)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with engine:
            service.access.admin_token()
            idling = [asyncio.create_task(service.stop_when_idle())] if launch.on_demand else []
            yield
            for task in idling:
                task.cancel()

    app = _Application(routes=routes(), lifespan=lifespan)
    app.router.redirect_slashes = False
    app.state.service = service
    return app


class Guard:
    """The checks before every route. It also turns any error into a reply."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._snapshot: Snapshot | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        service, started, status = self._service, time.monotonic(), HUNG_UP
        request_id.set(this_id := f"{random.getrandbits(64):016x}")

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                ours = (b"x-request-id", this_id.encode()), _NO_SNIFFING, *scope.get(_CORS, ())
                message["headers"] = [*message.get("headers", ()), *ours]
            await send(message)

        service.in_flight += 1
        try:
            _take_prefixes(scope)
            self._check(scope)
            is_preflight = _CORS in scope and scope["method"] == "OPTIONS"
            app = preflight_reply(dict(scope["headers"])) if is_preflight else self._app
            await app(scope, receive, send_with_id)
        except ClientDisconnect:
            pass
        except Exception as error:
            reply = _reply_to(error, Request(scope))
            if status == HUNG_UP:
                await reply(scope, receive, send_with_id)
        finally:
            service.in_flight -= 1
            service.last_request_at = now = time.monotonic()
            service.metrics.requested(_route_label(scope), status, now - started)

    def _check(self, scope: Scope) -> None:
        service, headers = self._service, dict(scope["headers"])
        scope[SNAPSHOT] = snapshot = self._snapshot or self._read_settings()
        settings = snapshot.config.server
        check_host(headers, service.launch.host, settings.allowed_hosts)
        if is_foreign(headers):
            _admit_foreign(scope, headers.get(b"origin"), settings.allowed_origins)
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise too_large()
        path = scope["path"]
        if path.startswith(_ADMIN_BY_ANY_WAY):
            if path.startswith(_ADMIN):
                service.access.require_admin(scope)
            if not headers.get(b"content-type", _JSON).lower().startswith(_JSON):
                raise RefusalError(415, "Send the body as application/json.")
        elif service.in_flight > settings.max_in_flight and path != "/healthz":
            full = messages.Message("gateway_full", count=settings.max_in_flight)
            refusal = RefusalError(503, full, reason="busy", retry_after_ms=1000)
            service.engine.refused("", refusal)
            raise refusal

    def _read_settings(self) -> Snapshot:
        """The result is reused until the event loop's next iteration.

        The requests of this iteration all arrived before the check, so none misses an earlier edit.
        """
        self._snapshot = self._service.engine.live.current()
        asyncio.get_running_loop().call_soon(setattr, self, "_snapshot", None)
        return self._snapshot


def _admit_foreign(scope: Scope, origin: bytes | None, allowed: tuple[str, ...]) -> None:
    if not _open_to_pages(scope):
        raise foreign_page("Open its address directly.")
    if origin is None:
        scope[FOREIGN] = True
    elif origin.decode("latin-1").lower() in allowed:
        scope[_CORS] = cors_headers(origin)
    else:
        raise foreign_page("To admit one, add it to allowed_origins under [server] in config.toml.")


def _take_prefixes(scope: Scope) -> None:
    """Move `/p/{provider}` and `/t/{token}` out of the path, and forgive a stray slash."""
    path, start = scope["path"], 0
    while prefix := _PREFIX.match(path, start):
        scope.setdefault(_PREFIX_KEYS[prefix[1]], prefix[2])
        start = prefix.end()
    scope["path"] = "/" + path[start:].strip("/")


def _route_label(scope: Scope) -> str:
    """A label for metrics. The path will not do: callers choose it, and it may hold a token."""
    if scope["path"].startswith(_ADMIN_BY_ANY_WAY):
        return _ADMIN
    return getattr(scope.get("route"), "path", "other")


def _reply_to(error: Exception, request: Request) -> Response:
    if isinstance(error, HTTPException):
        hint = _ROUTING_HINTS.get(error.status_code, error.detail)
        reply = _error_reply(request.scope, RefusalError(error.status_code, hint))
        reply.headers.update(error.headers or {})
        return reply
    if isinstance(error, RefusalError):
        caller = request.client.host if request.client else "a caller"
        log.info("Refused %s with %d. %s", caller, error.http_status, error.message)
    return _error_reply(request.scope, error if isinstance(error, SearchError) else _our_fault())


def _our_fault() -> RefusalError:
    log.exception("A request failed on a fault in searchpool.")
    message = f"searchpool failed on a fault of its own. Its log has it under {request_id.get()}."
    return RefusalError(500, message, reason="outage")


def _format_routes() -> list[Route]:
    by_path = defaultdict(list)
    for api, endpoint in _offers():
        by_path[endpoint.path].append((api, endpoint))
    return [_FormatRoute(path, offers) for path, offers in by_path.items()]


def _open_to_pages(scope: Scope) -> bool:
    """Whether the path leads to an endpoint that searches or reads, or describes how to."""
    return any(
        compile_path(endpoint.path)[0].match(scope["path"]) and api.accepts(scope, None)
        for api, endpoint in _offers()
        if not (endpoint.public or endpoint.report)
    )


def _error_reply(scope: Scope, error: SearchError) -> Response:
    status, body = (scope.get(_FORMAT) or _likely_format(scope)).render_error(error)
    headers = {}
    if error.retry_after_ms is not None:
        headers["Retry-After"] = str(max(1, math.ceil(error.retry_after_ms / 1000)))
    if status == 429 and isinstance(error, RefusalError):
        headers[TOKEN_CAP_HEADER] = "reached"
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return json_reply(body, status, headers)


class _FormatRoute(Route):
    def __init__(self, path: str, offers: Offers) -> None:
        methods = {method for _, endpoint in offers for method in endpoint.methods}
        super().__init__(path, self._answer, methods=methods)
        self.app = self._serve  # In place of Starlette's wrapper, which is slower.
        self._offers = offers

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        accepted = match is Match.NONE or _first_to_accept(self._offers, scope, None)
        return (match, found) if accepted else (Match.NONE, {})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await self._answer(Request(scope, receive))
        await (reply if isinstance(reply, Response) else json_reply(reply))(scope, receive, send)

    async def _answer(self, request: Request) -> object:
        scope, service, public = request.scope, Service.of(request), self._offers[0][1].public
        body = b"" if public or scope["method"] != "POST" else await read_body(request)
        api, endpoint = _first_to_accept(self._offers, scope, body) or self._offers[0]
        scope[_FORMAT] = api
        if public:
            return await endpoint.answer(Call(service, scope))
        call = None
        try:
            fields = api.parse(scope, body)
            client = service.access.authenticate(scope, api.credentials(fields))
            call = Call(service, scope, body, fields, client)
            if endpoint.report:
                return await endpoint.answer(call)
            return await unless_hung_up(scope, lambda: endpoint.answer(call))
        except SearchError as error:
            if not (endpoint.report or RAN in scope):
                service.engine.refused(call.caller.name if call else scope.get(CLIENT, ""), error)
            raise


def _offers() -> Offers:
    return [(api, endpoint) for api in FORMATS for endpoint in api.endpoints()]


def _first_to_accept(
    offers: Offers, scope: Scope, body: bytes | None
) -> tuple[Format, Endpoint] | None:
    for offer in offers:
        if offer[0].accepts(scope, body):
            return offer
    return None


def _likely_format(scope: Scope) -> Format:
    """The format of a request that reached no endpoint, guessed from how its path begins."""
    start = scope["path"].split("/")[1]
    offer = _first_to_accept(
        [o for o in _offers() if o[1].path.split("/")[1] == start], scope, None
    )
    return offer[0] if offer else NATIVE
