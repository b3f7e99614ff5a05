"""The gateway's own format."""

from collections.abc import Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.responses import Response

from searchpool.config.own_tokens import proof
from searchpool.config.schema import DIRECT_READER
from searchpool.errors import InvalidRequestError, SearchError, explain_details, unknown_field
from searchpool.models import FetchRequest, FetchResult, SearchRequest, SearchResult
from searchpool.providers import BUILT_IN
from searchpool.server.formats.base import Format
from searchpool.server.service import Call

_JSON_SPELLINGS = {("tuple_type", list), ("date_type", str), ("int_type", float)}
"""The errors of strict mode, with the type of their input, that JSON cannot help causing."""

FORMAT = Format(SearchError.to_dict)


@FORMAT.route("/v1/search", "POST")
async def _search(call: Call) -> SearchResult:
    check_types(call.fields)
    return await call.search(call.fields)


@FORMAT.route("/v1/fetch", "POST")
async def _fetch(call: Call) -> FetchResult:
    _check_strictly(FetchRequest, call.fields)
    return await call.fetch(call.fields)


def check_types(fields: Mapping[str, Any]) -> None:
    """Refuse a search with a field or a provider's option of the wrong JSON type."""
    _check_strictly(SearchRequest, fields)
    by_provider = fields.get("provider_options")
    for name, options in by_provider.items() if isinstance(by_provider, dict) else ():
        if name in BUILT_IN:
            _check_strictly(BUILT_IN[name].options_type, options, f"provider_options.{name}.")


def _check_strictly(model: type[BaseModel], fields: Mapping[str, Any], prefix: str = "") -> None:
    """Refuse what the OpenAPI document rules out, but the models forgive in files and flags.

    They would read `0` as false, or as a date in 1970. Any other error is reported later.
    """
    if unknown := fields.keys() - model.model_fields.keys():  # The models ignore any that is null.
        raise InvalidRequestError(unknown_field(min(unknown), model.model_fields, prefix))
    try:
        model.model_validate(fields, strict=True)
    except ValidationError as error:
        details = error.errors(include_url=False)
        wrong = {
            d["loc"][0]
            for d in details
            if d["type"].endswith("_type") and (d["type"], type(d["input"])) not in _JSON_SPELLINGS
        }
        if refused := [d for d in details if wrong.intersection(d["loc"][:1])]:
            raise InvalidRequestError(explain_details(refused, (), prefix)) from None


@FORMAT.route("/healthz", "GET", public=True)
async def _health(call: Call) -> dict[str, Any]:
    """Needs no token, so it tells nothing about the pool. A challenge gets proof of its owner."""
    service, challenge = call.service, QueryParams(call.scope["query_string"]).get("challenge")
    if challenge is None:
        return {"status": "ok"}
    answer = proof(service.access.admin_token(), challenge, *call.scope["server"])
    return {"status": "ok", "proof": answer, "on_demand": service.launch.on_demand}


@FORMAT.route("/openapi.json", "GET")
async def _openapi(call: Call) -> dict[str, Any]:
    from searchpool.server.formats.openapi import document

    required = call.service.access.tokens_required(call.scope)
    direct = call.may_fetch_directly and call.snapshot.config.allows(DIRECT_READER)
    providers = {name: type(setup.provider) for name, setup in call.snapshot.setups.items()}
    return document(providers, direct=direct, tokens_required=required)


@FORMAT.route("/metrics", "GET", report=True)
async def _metrics(call: Call) -> Response:
    text = call.service.metrics.scrape(await call.service.engine.status())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
