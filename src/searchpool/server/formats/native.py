"""The gateway's own format.

The models themselves forgive, for the sake of files and command lines: they read `0` as false and
as a date in 1970. From a program, that is a slip worth hearing about, and schemathesis holds us to
it. pydantic's strict mode is no substitute: it refuses dates that have passed our own validators.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.datastructures import QueryParams
from starlette.responses import Response

from searchpool.config.own_tokens import proof
from searchpool.config.schema import DIRECT_READER
from searchpool.errors import InvalidRequestError, SearchError, unknown_field
from searchpool.models import FetchRequest, FetchResult, SearchRequest, SearchResult
from searchpool.providers import PROVIDERS
from searchpool.server.formats.base import Endpoint, Format
from searchpool.server.service import Call

ONE_OR_MANY = "include_domains", "exclude_domains", "urls"
"""In these lists, a string stands for a list of one."""

_TYPES: dict[str, tuple[type, ...]] = {
    "array": (list,),
    "boolean": (bool,),
    "integer": (int, float),
    "number": (int, float),
    "object": (dict,),
    "string": (str,),
}


def check_types(fields: Mapping[str, Any]) -> None:
    check_fields(SearchRequest, fields)
    for name, options in (fields.get("provider_options") or {}).items():
        if name in PROVIDERS and isinstance(options, dict):
            check_fields(PROVIDERS[name].options_type, options, f"provider_options.{name}.")


def check_fields(model: type[BaseModel], fields: Mapping[str, Any], prefix: str = "") -> None:
    expected = _json_types(model)
    for name, value in fields.items():
        if name not in expected:
            raise InvalidRequestError(unknown_field(name, expected, prefix))
        kinds = expected[name]
        fits = any(type(value) in _TYPES[kind] for kind in kinds) or (
            isinstance(value, str) and name in ONE_OR_MANY
        )
        if not (fits or value is None or value == ""):
            raise InvalidRequestError(
                f"{prefix}{name}: Input should be a JSON {' or '.join(kinds)}."
            )


@cache
def _json_types(model: type[BaseModel]) -> dict[str, list[str]]:
    return {
        name: sorted({choice["type"] for choice in field.get("anyOf", [field])} - {"null"})
        for name, field in model.model_json_schema()["properties"].items()
    }


class Native(Format):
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
    from searchpool.server.formats.openapi import document

    required = call.service.access.tokens_required(call.scope)
    direct = call.may_fetch_directly and call.snapshot.config.allows(DIRECT_READER)
    return document(call.snapshot.setups, direct=direct, tokens_required=required)


async def _metrics(call: Call) -> Response:
    text = call.service.metrics.scrape(await call.service.engine.status())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
