"""Tavily's routes. `error_forms` puts what they raise into Tavily's form."""

import datetime
import time
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from searchpool.errors import InvalidRequestError
from searchpool.model import ALL_PROVIDERS, SearchResult
from searchpool.pool.engine import Engine
from searchpool.pool.routing import pinned_provider as resolve_pin
from searchpool.providers.usage import ReportsUsage
from searchpool.server.body import parse_json, read_json
from searchpool.server.caps import used_this_month
from searchpool.server.replies import json_reply, request_id
from searchpool.server.service import Service, pinned_provider
from searchpool.server.tavily.extract import read_extract, write_extract
from searchpool.server.tavily.search import in_tavilys_names, read_search, write_search
from searchpool.server.tavily.usage import write_cost, write_usage
from searchpool.status import PoolStatus


async def search(request: Request, raw_body: bytes) -> Response:
    service, started, body = Service.of(request), time.monotonic(), parse_json(raw_body)
    fields: Mapping[str, Any] = {}

    async def work() -> SearchResult:
        nonlocal fields
        fields = read_search(body, datetime.date.today())
        return await service.pinned_search(request, fields)

    try:
        result = await service.run(request, work, body.get("api_key"))
    except InvalidRequestError as error:
        raise InvalidRequestError(in_tavilys_names(error.message)) from None
    answer = fields["include_answer"]
    append = answer and service.engine.live.current().config.server.append_snippets
    reply = write_search(result, answer=answer, append_snippets=append)
    if body.get("include_usage") is True or "usage" in reply:
        reply["usage"] = write_cost(result.attempts)
    return _with_receipt(reply, started)


async def extract(request: Request) -> Response:
    service, started, body = Service.of(request), time.monotonic(), await read_json(request)

    async def work() -> dict[str, Any]:
        asked = read_extract(body)
        extraction = await service.engine.extract(asked.for_provider(), pinned_provider(request))
        cost = {"usage": write_cost(extraction.attempts)} if asked.include_usage else {}
        return write_extract(extraction) | cost

    return _with_receipt(await service.run(request, work, body.get("api_key")), started)


async def usage(request: Request) -> Response:
    service = Service.of(request)
    token, engine = service.access.authenticate(request), service.engine
    pinned = resolve_pin(engine.plan(), pinned_provider(request) or ALL_PROVIDERS)
    status = await _status_with_figures(engine)
    reply = write_usage([p for p in status.providers if pinned in (ALL_PROVIDERS, p.name)])
    if token:
        used = await used_this_month(engine.commons, token)
        reply["key"] = {"usage": used, "limit": token.monthly_budget}
    return json_reply(reply)


async def refuse(request: Request) -> Response:
    # A 400, because Tavily's Python client hides the message of a 404 or a 501.
    route = request.scope["path"].split("/")[1]
    raise InvalidRequestError(
        f"This searchpool gateway does not serve /{route}. Use /search and /extract here, or call "
        "Tavily itself with a Tavily key."
    )


async def _status_with_figures(engine: Engine) -> PoolStatus:
    """Waits for a vendor's first figures. Stale ones are refreshed in the background."""
    plan = await engine.synced_plan()
    reporting = [m for m in plan.members.values() if isinstance(m.group.provider, ReportsUsage)]
    if not all(engine.commons.keeper.usage(member).tried_at for member in reporting):
        return await engine.refresh_usage()
    engine.refresher.poke(plan, plan.groups)
    return await engine.status()


def _with_receipt(reply: dict[str, Any], started: float) -> Response:
    reply["response_time"] = round(time.monotonic() - started, 2)
    reply["request_id"] = request_id.get()
    return json_reply(reply)
