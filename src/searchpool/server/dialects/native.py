"""The gateway's own format."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.datastructures import QueryParams
from starlette.responses import Response

from searchpool.config.schema import DIRECT_READER
from searchpool.errors import SearchError
from searchpool.launcher.own_tokens import proof
from searchpool.model import SearchResult
from searchpool.pages import FetchRequest, FetchResult
from searchpool.server.dialects.base import Dialect, Endpoint
from searchpool.server.dialects.json_types import check_fields, check_types
from searchpool.server.service import Call


class Native(Dialect):
    def endpoints(self) -> Iterator[Endpoint]:
        yield Endpoint("/v1/search", ("POST",), _search)
        yield Endpoint("/v1/fetch", ("POST",), _fetch)
        yield Endpoint("/healthz", ("GET",), _health, public=True)
        yield Endpoint("/openapi.json", ("GET",), _openapi)
        yield Endpoint("/metrics", ("GET",), _metrics, report=True)

    def render_error(self, error: SearchError) -> tuple[int, object]:
        return error.http_status, error.to_dict()


async def _search(call: Call) -> SearchResult:
    check_types(call.fields)
    return await call.search(call.fields)


async def _fetch(call: Call) -> FetchResult:
    check_fields(FetchRequest, call.fields)
    return await call.fetch(call.fields)


async def _health(call: Call) -> dict[str, Any]:
    """Open to all, so it says nothing of the pool. With a challenge, it proves whose it is."""
    service, challenge = call.service, QueryParams(call.scope["query_string"]).get("challenge")
    if challenge is None:
        return {"status": "ok"}
    answer = proof(service.access.admin_token(), challenge, *call.scope["server"])
    return {"status": "ok", "proof": answer, "on_demand": service.launch.on_demand}


async def _openapi(call: Call) -> dict[str, Any]:
    from searchpool.server.dialects.openapi import document

    required = call.service.access.tokens_required(call.scope)
    direct = call.may_fetch_directly and call.snapshot.config.allows(DIRECT_READER)
    return document(call.snapshot.setups, direct=direct, tokens_required=required)


async def _metrics(call: Call) -> Response:
    text = call.service.metrics.scrape(await call.service.engine.status())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
