"""Exa's HTTP API, answered by whichever provider can."""

import asyncio
import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from searchpool.errors import SearchError
from searchpool.messages import Message
from searchpool.models import MAX_URLS, Domains, FailedPage, Page, Source
from searchpool.providers.exa import Exa
from searchpool.query.passages import passages
from searchpool.query.provider import GONE
from searchpool.server.formats import base
from searchpool.server.formats.base import CamelBody, Format, Query
from searchpool.server.service import Call
from searchpool.server.telemetry import request_id

_EXCERPT_CHARS = 2_000
_HOUR_MS = 3_600_000
_TYPES = set(get_args(Exa.options_type.model_fields["type"].annotation)) - {"auto"}
_EXAS_OWN_TAG = re.compile(r"CRAWL_\w+|SOURCE_NOT_AVAILABLE|UNSUPPORTED_URL")
_TAGS = {
    "page_no_address": "UNSUPPORTED_URL",
    "page_bot_wall": "SOURCE_NOT_AVAILABLE",
    "page_deadline": "CRAWL_TIMEOUT",
    "no_reply": "CRAWL_TIMEOUT",
}
"""Exa's tag for the code of each of our messages that has one."""


def _error(error: SearchError) -> object:
    message = base.in_their_names(error, country="userLocation")
    return {"requestId": request_id.get(), "error": message, "tag": error.code}


FORMAT = Format(_error, quota_status=402)


class _Part(CamelBody):
    """The options of `text`, `highlights` or `summary`."""

    refused = "includeSections", "excludeSections", "schema"

    query: Query | None = None
    max_characters: int | None = Field(default=None, ge=1)


def _switch(value: object) -> object:
    return {} if value is True else None if value is False else value


def _country(place: object) -> object:
    return place.get("country", place) if isinstance(place, dict) else place


def _moment(value: object) -> object:
    """A date with no time stays a date, so that as an end it includes all of that day."""
    if not isinstance(value, str):
        raise ValueError("Input should be a date such as 2026-05-10")
    if len(value) == len("2026-05-10"):
        return datetime.date.fromisoformat(value)
    moment = datetime.datetime.fromisoformat(value)
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC)


_Wanted = Annotated[_Part | None, BeforeValidator(_switch)]
_Moment = Annotated[Any, BeforeValidator(_moment)]


class _Contents(CamelBody):
    refused = "context", "extras", "snapshotAsOf", "subpages"

    text: _Wanted = None
    highlights: _Wanted = None
    summary: _Wanted = None
    livecrawl: str | None = None
    max_age_hours: float | None = None

    def fresh(self, call: Call) -> bool:
        hours = 0 if self.livecrawl in ("always", "preferred") else self.max_age_hours
        return base.needs_fresh(call, hours and hours * _HOUR_MS)


class _Read(_Contents):
    urls: tuple[str, ...] = Field(min_length=1, max_length=MAX_URLS, fail_fast=True)


class _Search(CamelBody):
    refused = (
        *("includeText", "excludeText", "startCrawlDate", "endCrawlDate", "moderation"),
        *("additionalQueries", "context", "decisions", "outputSchema", "stream"),
    )

    query: Query
    num_results: int = 10
    type: str | None = None
    category: Literal["news"] | None = None
    include_domains: Domains = ()
    exclude_domains: Domains = ()
    start_published_date: _Moment = None
    end_published_date: _Moment = None
    user_location: Annotated[str | None, BeforeValidator(_country)] = None
    contents: Annotated[_Contents | None, BeforeValidator(_switch)] = None

    def admits(self, source: Source) -> bool:
        """The pool filters by day. This applies the time of day, where a result has one."""
        if not source.published_at or "T" not in source.published_at:
            return True
        at = datetime.datetime.fromisoformat(source.published_at)
        start, end = (
            bound if isinstance(bound, datetime.datetime) else at
            for bound in (self.start_published_date, self.end_published_date)
        )
        return start <= at <= end


@FORMAT.route("/exa/search", "POST")
async def _search(call: Call) -> dict[str, Any]:
    asked = _Search.read(call.fields)
    contents = asked.contents or _Contents()
    start, end = asked.start_published_date, asked.end_published_date
    result = await call.search(
        {
            "query": asked.query,
            "max_results": asked.num_results,
            "include_domains": asked.include_domains,
            "exclude_domains": asked.exclude_domains,
            "start_date": start and start.isoformat()[:10],
            "end_date": end and end.isoformat()[:10],
            "topic": asked.category,
            "country": asked.user_location,
            "include_answer": False,
            "include_content": bool(contents.text),
            "provider_options": {"exa": {"type": asked.type}} if asked.type in _TYPES else None,
            "fresh": contents.fresh(call),
        }
    )
    sources = list(filter(asked.admits, result.sources))
    notices = [{"code": "SEARCHPOOL", "path": "", "message": each} for each in result.notices]
    reply = await _reply(sources, contents, asked.query, result.cost)
    return reply | base.present(provider=result.provider, notices=notices)


@FORMAT.route("/exa/contents", "POST")
async def _contents(call: Call) -> dict[str, Any]:
    asked = _Read.read({"urls": call.fields.get("ids"), **call.fields})  # `ids` is its older name.
    if not (asked.text or asked.highlights or asked.summary):
        asked = asked.model_copy(update={"text": _Part()})
    result = await base.read_pages(call, urls=asked.urls, fresh=asked.fresh(call))
    statuses: list[dict[str, Any]] = [
        {"id": page.url, "status": "success", "source": "cached" if page.cached else "crawled"}
        for page in result.pages
    ]
    statuses += [
        {"id": page.url, "status": "error", "error": _crawl_error(page)} for page in result.failed
    ]
    return await _reply(result.pages, asked, "", result.cost) | {"statuses": statuses}


def _crawl_error(page: FailedPage) -> dict[str, Any]:
    """The site's own status decides, even if the last reader to be asked did not report it."""
    said = {message.code: message.values for message in _messages_in(page.cause)}
    if status := said.get("page_status", {}).get("status"):
        tag = "CRAWL_NOT_FOUND" if status in GONE else f"CRAWL_HTTP_{status}"
    elif _EXAS_OWN_TAG.fullmatch(page.reason or ""):
        tag = page.reason
    else:
        tag = next((_TAGS[code] for code in said if code in _TAGS), "CRAWL_UNKNOWN_ERROR")
    return {"tag": tag, "httpStatusCode": status, "message": page.message}


def _messages_in(value: object) -> Iterator[Message]:
    if isinstance(value, Message):
        yield value
        yield from _messages_in(tuple(value.values.values()))
    elif isinstance(value, tuple):
        for item in value:
            yield from _messages_in(item)


async def _reply(
    found: Sequence[Source | Page], wanted: _Contents, query: str, cost: Mapping[str, float] | None
) -> dict[str, Any]:
    # Choosing passages from whole pages would hold up the event loop.
    results = await asyncio.to_thread(lambda: [_result(each, wanted, query) for each in found])
    dollars = {"total": cost["USD"]} if cost and cost.keys() == {"USD"} else None
    return {"requestId": request_id.get(), "results": results, **base.present(costDollars=dollars)}


def _result(found: Source | Page, wanted: _Contents, query: str) -> dict[str, Any]:
    snippet = found.snippet if isinstance(found, Source) else None
    text = found.content or snippet or ""
    result: dict[str, Any] = {"id": found.url, "url": found.url, "title": found.title or ""}
    result |= base.present(publishedDate=found.published_at)
    if wanted.text:
        result["text"] = _cut(text, query, wanted.text.max_characters or len(text))
    for name, part in ("highlights", wanted.highlights), ("summary", wanted.summary):
        if part:
            whole = text if part.query else snippet or text
            excerpt = _cut(whole, part.query or query, part.max_characters or _EXCERPT_CHARS)
            result[name] = excerpt if name == "summary" else [excerpt] * bool(excerpt)
    return result


def _cut(text: str, query: str, limit: int) -> str:
    return passages(text, query, limit) if query else text[:limit]
