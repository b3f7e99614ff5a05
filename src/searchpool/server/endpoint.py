"""What is the same in every dialect: routing, authentication, hang-ups and error replies."""

import math
from collections import defaultdict
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route, compile_path
from starlette.types import Receive, Scope, Send

from searchpool.errors import RefusalError, SearchError
from searchpool.server.access import CLIENT
from searchpool.server.body import read_body
from searchpool.server.dialects import DIALECTS, NATIVE
from searchpool.server.dialects.base import Dialect, Endpoint
from searchpool.server.hangup import unless_hung_up
from searchpool.server.replies import json_reply
from searchpool.server.service import RAN, Call, Service
from searchpool.wire import TOKEN_CAP_HEADER

_DIALECT = "searchpool.dialect"
"""The scope's key for the dialect that took the request."""

Offers = Sequence[tuple[Dialect, Endpoint]]


def routes() -> list[Route]:
    by_path = defaultdict(list)
    for dialect, endpoint in _offers():
        by_path[endpoint.path].append((dialect, endpoint))
    return [_DialectRoute(path, offers) for path, offers in by_path.items()]


def open_to_pages(scope: Scope) -> bool:
    """Whether the path leads to an endpoint that searches or reads, or describes how to."""
    return any(
        compile_path(endpoint.path)[0].match(scope["path"]) and dialect.claims(scope, None)
        for dialect, endpoint in _offers()
        if not (endpoint.public or endpoint.report)
    )


def error_reply(scope: Scope, error: SearchError) -> Response:
    status, body = (scope.get(_DIALECT) or _likely_dialect(scope)).render_error(error)
    headers = {}
    if error.retry_after_ms is not None:
        headers["Retry-After"] = str(max(1, math.ceil(error.retry_after_ms / 1000)))
    if status == 429 and isinstance(error, RefusalError):
        headers[TOKEN_CAP_HEADER] = "reached"
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return json_reply(body, status, headers)


class _DialectRoute(Route):
    def __init__(self, path: str, offers: Offers) -> None:
        methods = {method for _, endpoint in offers for method in endpoint.methods}
        super().__init__(path, self._answer, methods=methods)
        self.app = self._serve
        self._offers = offers

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        claimed = match is Match.NONE or _claimant(self._offers, scope, None)
        return (match, found) if claimed else (Match.NONE, {})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await self._answer(Request(scope, receive))
        await (reply if isinstance(reply, Response) else json_reply(reply))(scope, receive, send)

    async def _answer(self, request: Request) -> object:
        scope, service, public = request.scope, Service.of(request), self._offers[0][1].public
        body = b"" if public or scope["method"] != "POST" else await read_body(request)
        dialect, endpoint = _claimant(self._offers, scope, body) or self._offers[0]
        scope[_DIALECT] = dialect
        if public:
            return await endpoint.answer(Call(service, scope))
        call = None
        try:
            fields = dialect.parse(scope, body)
            client = service.access.authenticate(request, dialect.credentials(fields))
            call = Call(service, scope, body, fields, client)
            if endpoint.report:
                return await endpoint.answer(call)
            return await unless_hung_up(scope, lambda: endpoint.answer(call))
        except SearchError as error:
            if not (endpoint.report or RAN in scope):
                service.engine.refused(call.caller.name if call else scope.get(CLIENT, ""), error)
            raise


def _offers() -> Offers:
    return [(dialect, endpoint) for dialect in DIALECTS for endpoint in dialect.endpoints()]


def _claimant(offers: Offers, scope: Scope, body: bytes | None) -> tuple[Dialect, Endpoint] | None:
    for offer in offers:
        if offer[0].claims(scope, body):
            return offer
    return None


def _likely_dialect(scope: Scope) -> Dialect:
    """For a request that reached no endpoint: by how its path begins."""
    start = scope["path"].split("/")[1]
    offer = _claimant([o for o in _offers() if o[1].path.split("/")[1] == start], scope, None)
    return offer[0] if offer else NATIVE
