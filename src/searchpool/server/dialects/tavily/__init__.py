"""Tavily's HTTP API, answered by whichever provider can."""

import datetime
import re
import time
from collections.abc import Iterator
from typing import Any

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.messages import message_of
from searchpool.server.dialects.base import Dialect, Endpoint
from searchpool.server.dialects.strays import refuse_strays
from searchpool.server.dialects.tavily.extract import read_extract, write_extract
from searchpool.server.dialects.tavily.search import (
    in_tavilys_names,
    is_tavilys,
    read_search,
    write_search,
)
from searchpool.server.dialects.tavily.usage import write_cost, write_usage
from searchpool.server.replies import request_id
from searchpool.server.service import Call

_PLAN_SPENT = 432
# Pi takes an error that holds this word for its user's cancellation, and drops the whole batch.
_ABORT = re.compile("abort", re.IGNORECASE)


class Tavily(Dialect):
    def endpoints(self) -> Iterator[Endpoint]:
        yield Endpoint("/search", ("POST",), _search)
        yield Endpoint("/extract", ("POST",), _extract)
        yield Endpoint("/usage", ("GET",), _usage, report=True)
        for path in "/crawl", "/map", "/research", "/research/{request_id}":
            yield Endpoint(path, ("GET", "POST"), _refuse, public=True)

    def render_error(self, error: SearchError) -> tuple[int, object]:
        status = _PLAN_SPENT if error.reason == "quota" else error.http_status
        message = in_tavilys_names(message_of(error))
        return status, {"detail": {"error": _ABORT.sub("halt", message)}}


async def _search(call: Call) -> dict[str, Any]:
    if not is_tavilys(call.fields):
        refuse_strays(call, json=True)
    started, fields = time.monotonic(), read_search(call.fields, datetime.date.today())
    result, answer = await call.search(fields, vendor_defaults=True), fields["include_answer"]
    append = answer and call.snapshot.config.server.append_snippets
    reply = write_search(result, answer=answer, append_snippets=append)
    if call.fields.get("include_usage") is True or "usage" in reply:
        reply["usage"] = write_cost(result.attempts)
    return _with_receipt(reply, started)


async def _extract(call: Call) -> dict[str, Any]:
    started, asked = time.monotonic(), read_extract(call.fields)
    result = await call.fetch({"urls": asked.urls}, asked.options())
    cost = {"usage": write_cost(result.attempts)} if asked.include_usage else {}
    return _with_receipt(write_extract(result) | cost, started)


async def _usage(call: Call) -> dict[str, Any]:
    engine = call.service.engine
    reply = write_usage(await engine.usage(call.pinned()))
    if call.client:
        token = call.client.token
        used = await engine.used_this_month(token.id)
        reply["key"] = {"usage": used, "limit": token.monthly_budget}
    return reply


async def _refuse(call: Call) -> None:
    # A 400, because Tavily's Python client hides the message of a 404 or a 501.
    route = call.scope["path"].split("/")[1]
    raise InvalidRequestError(
        f"This searchpool gateway does not serve /{route}. Use /search and /extract here, or call "
        "Tavily itself with a Tavily key."
    )


def _with_receipt(reply: dict[str, Any], started: float) -> dict[str, Any]:
    reply["response_time"] = round(time.monotonic() - started, 2)
    reply["request_id"] = request_id.get()
    return reply
