"""Tavily's HTTP API, answered by whichever provider can.

Credits are given as whole numbers, because typed clients refuse `2.0`.
"""

import datetime
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from email.utils import format_datetime
from typing import Any, Literal

from pydantic import Field, field_validator

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.messages import message_of, rewritten
from searchpool.models import (
    MAX_QUERY_CHARS,
    MAX_URLS,
    Attempt,
    FetchResult,
    Model,
    Page,
    ProviderStatus,
    SearchResult,
    Source,
)
from searchpool.providers.base import PageQuery
from searchpool.providers.settings import Options
from searchpool.providers.tavily import TavilyOptions
from searchpool.query.request import parse_as
from searchpool.query.results import join_snippets
from searchpool.query.text import plain
from searchpool.server.formats.base import Endpoint, Format, refuse_strays, score_by_rank
from searchpool.server.service import Call
from searchpool.server.telemetry import request_id

_SHARED_FIELDS = frozenset(
    {"query", "max_results", "include_domains", "exclude_domains", "time_range"}
    | {"start_date", "end_date", "topic", "country", "language"}
)
# For each of Tavily's fields: our boolean field, and the strings that Tavily also takes for true.
_SWITCHES = {
    "include_answer": ("include_answer", ("basic", "advanced")),
    "include_raw_content": ("include_content", ("markdown", "text")),
}
_TAVILY_FIELDS = frozenset(TavilyOptions.model_fields) - {*Options.model_fields, *_SWITCHES}
_SHORT_RANGES = {"d": "day", "w": "week", "m": "month", "y": "year"}
_EXA_TYPES = {"fast": "fast", "ultra-fast": "instant"}
_MOST_DAYS = 36_500

PLAN = "searchpool"

_PLAN_SPENT = 432
# Pi takes an error that holds this word for its user's cancellation, and drops the whole batch.
_ABORT = re.compile("abort", re.IGNORECASE)


class Tavily(Format):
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
        used, _ = await engine.used_this_month(token.id)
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


def read_search(body: Mapping[str, Any], today: datetime.date) -> dict[str, Any]:
    """The request's fields. Those of a newer Tavily, and the client's key, are left behind."""
    fields, options = _sorted_fields(body)
    if isinstance(time_range := fields.get("time_range"), str):
        fields["time_range"] = _SHORT_RANGES.get(time_range, time_range)
    # Clients send `days` with every topic, but it has only ever applied to news.
    if fields.get("topic") == "news" and body.get("days"):
        _apply_days(body["days"], fields, today)
    if mode := body.get("include_domains_mode"):
        _apply_domains_mode(mode, fields, options)
    if options:
        fields["provider_options"] = {"tavily": options, **_equivalents(options)}
    return fields


def is_tavilys(body: Mapping[str, Any]) -> bool:
    """Whether the body has a field that no other vendor's has."""
    return not (_TAVILY_FIELDS.isdisjoint(body) and _SWITCHES.keys().isdisjoint(body))


def write_search(result: SearchResult, *, answer: bool, append_snippets: bool) -> dict[str, Any]:
    """The reply, without `response_time` and `request_id`."""
    sources = result.sources
    reply = {
        "query": result.query,
        "follow_up_questions": None,
        "answer": _answer(result, append_snippets) if answer else None,
        "images": [],
        "results": list(map(_result, sources, _scores(sources))),
        **(result.extras or {}),
        "provider": result.provider,
    }
    if result.notices:
        reply["notices"] = result.notices
    return reply


def in_tavilys_names(problem: str) -> str:
    """A message about the request's fields, with each named as the client wrote it."""

    def renamed(field: str) -> str:
        name, dot, index = field.removeprefix("provider_options.tavily.").partition(".")
        # Of Tavily's options, only this one is a list, and so can hold too many values.
        is_list = name in ("provider_options", "preferred_domains")
        return ("include_domains" if is_list else name) + dot + index

    return rewritten(problem, renamed, only=["field"])


def _sorted_fields(body: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What every provider takes, and Tavily's own options."""
    fields: dict[str, Any] = {"include_answer": False}
    options: dict[str, Any] = {}
    for name, value in body.items():
        if value is None or value == "":
            continue
        if name in _SHARED_FIELDS:
            fields[name] = value
        elif name in _TAVILY_FIELDS:
            options[name] = value
        elif name in _SWITCHES:
            field, styles = _SWITCHES[name]
            fields[field] = _switched_on(name, value, styles)
            if value in styles:
                options[name] = value
    return fields, options


def _switched_on(name: str, value: object, styles: tuple[str, ...]) -> bool:
    if value in (False, "false"):
        return False
    if value in (True, "true", *styles):
        return True
    raise InvalidRequestError(f"{name}: Input should be true, false, {' or '.join(styles)}.")


def _apply_days(days: object, fields: dict[str, Any], today: datetime.date) -> None:
    if not isinstance(days, int | float) or not 1 <= days <= _MOST_DAYS:
        raise InvalidRequestError(f"days: Input should be a number from 1 to {_MOST_DAYS}.")
    if fields.keys().isdisjoint(("time_range", "start_date", "end_date")):
        fields["start_date"] = today - datetime.timedelta(days=days)


def _apply_domains_mode(mode: object, fields: dict[str, Any], options: dict[str, Any]) -> None:
    if mode not in ("restrict", "prefer"):
        raise InvalidRequestError("include_domains_mode: Input should be restrict or prefer.")
    if mode == "prefer" and (domains := fields.pop("include_domains", None)):
        options["preferred_domains"] = [domains] if isinstance(domains, str) else domains


def _equivalents(options: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    exa_type = _EXA_TYPES.get(str(options.get("search_depth")))
    return {"exa": {"type": exa_type}} if exa_type else {}


def _answer(result: SearchResult, append_snippets: bool) -> str:
    if result.answer and not append_snippets:
        return result.answer
    snippets = join_snippets(result.sources)
    if result.answer in (None, snippets):
        return snippets
    return f"{result.answer}\n\n{snippets}".rstrip()


def _scores(sources: Sequence[Source]) -> Sequence[float]:
    """The vendor's own, if all are on Tavily's scale."""
    scores = [s.score for s in sources if s.score is not None and 0 <= s.score <= 1]
    return scores if len(scores) == len(sources) else score_by_rank(len(sources))


def _result(source: Source, score: float) -> dict[str, Any]:
    result = {
        "url": source.url,
        "title": source.title or "",
        "content": source.snippet or "",
        "score": score,
        "raw_content": source.content,
    }
    if source.published_at:
        result["published_date"] = _http_date(source.published_at)
    if source.extras:
        result.update(source.extras)
    return result


def _http_date(iso: str) -> str:
    moment = datetime.datetime.fromisoformat(iso)
    moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
    return format_datetime(moment.astimezone(datetime.UTC), usegmt=True)


class ExtractBody(Model):
    urls: tuple[str, ...] = Field(min_length=1, max_length=MAX_URLS, fail_fast=True)
    extract_depth: Literal["basic", "advanced"] | None = None
    format: Literal["markdown", "text"] | None = None
    query: str | None = Field(default=None, max_length=MAX_QUERY_CHARS)
    chunks_per_source: int | None = Field(default=None, ge=1, le=5)
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    include_images: bool = False
    include_favicon: bool = False
    include_usage: bool = False

    @field_validator("urls", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    def options(self) -> PageQuery:
        return PageQuery(
            urls=(),
            depth=self.extract_depth,
            format=self.format,
            text=self.query,
            chunks_per_source=self.chunks_per_source,
            # Clients send their own timeout here, which may lie outside Tavily's range.
            timeout_seconds=self.timeout and max(1, min(60, self.timeout)),
            include_images=self.include_images,
            include_favicon=self.include_favicon,
        )


def read_extract(body: Mapping[str, Any]) -> ExtractBody:
    return parse_as(ExtractBody, {n: v for n, v in body.items() if v not in (None, "")})


def write_extract(result: FetchResult) -> dict[str, Any]:
    """The reply, without `response_time` and `request_id`."""
    readers = [page.provider for page in result.pages]
    readers += [attempt.provider for attempt in reversed(result.attempts)]
    return {
        "results": [_extracted(page) for page in result.pages],
        "failed_results": [
            {"url": plain(page.url), "error": page.reason or page.message} for page in result.failed
        ],
        "provider": readers[0] if readers else "",
    }


def _extracted(page: Page) -> dict[str, Any]:
    return {
        "url": page.url,
        "title": page.title or "",
        "raw_content": page.content.strip(),
        "images": [],
        **(page.extras or {}),
    }


def write_cost(attempts: Iterable[Attempt]) -> dict[str, int]:
    return {"credits": round(sum(attempt.credits for attempt in attempts))}


def write_usage(providers: Sequence[ProviderStatus]) -> dict[str, Any]:
    """The pool as one account, which has a limit only if every provider in it has."""
    each = {provider.name: _meter(provider) for provider in providers}
    limits = [meter["limit"] for meter in each.values()]
    used = sum(meter["usage"] for meter in each.values())
    limit = None if None in limits else sum(limits)
    return {
        "key": {"usage": used, "limit": limit},
        "account": {
            "current_plan": PLAN,
            "plan_usage": used,
            "plan_limit": limit,
            "paygo_usage": 0,
            "paygo_limit": None,
        },
        "providers": each,
    }


def _meter(provider: ProviderStatus) -> dict[str, Any]:
    quota = provider.quota
    if quota is None:
        return {"usage": round(sum(key.credits_this_month for key in provider.keys)), "limit": None}
    return {
        "usage": round(quota.used),
        "limit": None if quota.limit is None else round(quota.limit),
        "may_overlap": provider.quota_may_overlap,
    }
