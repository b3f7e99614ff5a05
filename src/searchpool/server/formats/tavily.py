"""Tavily's HTTP API, answered by whichever provider can.

Credits are given as whole numbers, because typed clients refuse `2.0`.
"""

import datetime
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from email.utils import format_datetime
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.messages import message_of, rewritten
from searchpool.models import MAX_URLS, Attempt, Page, ProviderStatus, SearchResult, Source
from searchpool.providers.base import PageQuery
from searchpool.providers.settings import Options
from searchpool.providers.tavily import Tavily
from searchpool.query.results import join_snippets
from searchpool.query.text import plain
from searchpool.server.formats import base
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
_TAVILY_FIELDS = frozenset(Tavily.options_type.model_fields) - {*Options.model_fields, *_SWITCHES}
_ONLY_TAVILYS = _TAVILY_FIELDS | _SWITCHES.keys()
"""A request with one of these fields is from no other vendor's client."""
_STRAYS: dict[str, set[str | bytes]] = {
    "Exa": {
        *("contents", "numResults", "includeDomains", "excludeDomains", "startPublishedDate"),
        *("endPublishedDate", "includeText", "excludeText", "userLocation"),
        *(b"exa-py", b"exa-node", b"exa-js"),
    },
    "Perplexity": {
        *("search_domain_filter", "search_recency_filter", "search_language_filter", "search_mode"),
        *("search_after_date_filter", "search_before_date_filter", "last_updated_after_filter"),
        *("last_updated_before_filter", "max_tokens_per_page", b"perplexity", b"asyncperplexity"),
    },
    "Serper": {"q"},
    "Firecrawl": {"scrapeOptions", "tbs"},
}
_SHORT_RANGES = {"d": "day", "w": "week", "m": "month", "y": "year"}
_EXA_EQUIVALENTS = {"fast": {"type": "fast"}, "ultra-fast": {"type": "instant"}}
_MOST_DAYS = 36_500


def _error(error: SearchError) -> object:
    message = rewritten(message_of(error), _as_the_client_wrote, only=["field"])
    # Pi takes an error that says "abort" for its user's cancellation, and drops the whole batch.
    return {"detail": {"error": re.sub("(?i)abort", "halt", message)}}


def _as_the_client_wrote(field: str) -> str:
    name, dot, index = field.removeprefix("provider_options.tavily.").partition(".")
    # Of Tavily's options, only this one is a list, and so can hold too many values.
    is_list = name in ("provider_options", "preferred_domains")
    return ("include_domains" if is_list else name) + dot + index


FORMAT = base.Format(_error, quota_status=432)


@FORMAT.route("/search", "POST")
async def _search(call: Call) -> dict[str, Any]:
    started, body = time.monotonic(), call.fields
    if _ONLY_TAVILYS.isdisjoint(body):
        base.refuse_strays(call, _STRAYS)
    fields = read_search(body, datetime.date.today())
    result = await call.search(fields, vendor_defaults=True)
    answer = fields["include_answer"]
    append = answer and call.snapshot.config.server.append_snippets
    reply = write_search(result, answer=answer, append_snippets=append)
    if body.get("include_usage") is True or "usage" in reply:
        reply["usage"] = _cost(result.attempts)
    return _with_receipt(reply, started)


def read_search(body: Mapping[str, Any], today: datetime.date) -> dict[str, Any]:
    """The request's fields. Those of a newer Tavily, and the client's key, are left behind."""
    fields: dict[str, Any] = {"include_answer": False}
    options: dict[str, Any] = {}
    for name, value in body.items():
        if value in (None, ""):
            continue
        if name in _SHARED_FIELDS:
            fields[name] = _SHORT_RANGES.get(str(value), value) if name == "time_range" else value
        elif name in _TAVILY_FIELDS:
            options[name] = value
        elif name in _SWITCHES:
            field, styles = _SWITCHES[name]
            fields[field] = _switched_on(name, value, styles)
            if value in styles:
                options[name] = value
    # Clients send `days` with every topic, but it has only ever applied to news.
    if fields.get("topic") == "news" and body.get("days"):
        _apply_days(body["days"], fields, today)
    if mode := body.get("include_domains_mode"):
        _apply_domains_mode(mode, fields, options)
    if options:
        for_exa = _EXA_EQUIVALENTS.get(str(options.get("search_depth")))
        fields["provider_options"] = {"tavily": options, **base.present(exa=for_exa)}
    return fields


def _switched_on(name: str, value: object, styles: tuple[str, ...]) -> bool:
    if value not in (True, False, "true", "false", *styles):
        raise InvalidRequestError(f"{name}: Input should be true, false, {' or '.join(styles)}.")
    return value not in (False, "false")


def _apply_days(days: object, fields: dict[str, Any], today: datetime.date) -> None:
    if not isinstance(days, int | float) or not 1 <= days <= _MOST_DAYS:
        raise InvalidRequestError(f"days: Input should be a number from 1 to {_MOST_DAYS}.")
    if fields.keys().isdisjoint(("time_range", "start_date", "end_date")):
        fields["start_date"] = today - datetime.timedelta(days=days)


def _apply_domains_mode(mode: object, fields: dict[str, Any], options: dict[str, Any]) -> None:
    if mode not in ("restrict", "prefer"):
        raise InvalidRequestError("include_domains_mode: Input should be restrict or prefer.")
    if mode == "prefer" and (domains := fields.pop("include_domains", None)):
        options["preferred_domains"] = _one_or_many(domains)


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def write_search(result: SearchResult, *, answer: bool, append_snippets: bool) -> dict[str, Any]:
    """The reply, without `response_time` and `request_id`."""
    reply = {
        "query": result.query,
        "follow_up_questions": None,
        "answer": _answer(result, append_snippets) if answer else None,
        "images": [],
        "results": _results(result.sources),
        **(result.extras or {}),
        "provider": result.provider,
    }
    if result.notices:
        reply["notices"] = result.notices
    return reply


def _answer(result: SearchResult, append_snippets: bool) -> str:
    if result.answer and not append_snippets:
        return result.answer
    snippets = join_snippets(result.sources)
    if result.answer in (None, snippets):
        return snippets
    return f"{result.answer}\n\n{snippets}".rstrip()


def _results(sources: Sequence[Source]) -> list[dict[str, Any]]:
    """The scores are the vendor's own, if all are on Tavily's scale."""
    scores: Sequence[Any] = list(map(attrgetter("score"), sources))
    if not scores or None in scores or min(scores) < 0 or max(scores) > 1:
        scores = base.SCORES_BY_RANK
    return list(map(_result, sources, scores))


def _result(source: Source, score: float) -> dict[str, Any]:
    result = {
        "url": source.url,
        "title": source.title or "",
        "content": source.snippet or "",
        "score": score,
        "raw_content": source.content,
    }
    if source.published_at:
        moment = datetime.datetime.fromisoformat(source.published_at)
        in_utc = moment.replace(tzinfo=moment.tzinfo or datetime.UTC).astimezone(datetime.UTC)
        result["published_date"] = format_datetime(in_utc, usegmt=True)
    return result | source.extras if source.extras else result


def _cost(attempts: Iterable[Attempt]) -> dict[str, int]:
    return {"credits": round(sum(map(attrgetter("credits"), attempts)))}


def _with_receipt(reply: dict[str, Any], started: float) -> dict[str, Any]:
    reply["response_time"] = round(time.monotonic() - started, 2)
    reply["request_id"] = request_id.get()
    return reply


class ExtractBody(base.Body):
    urls: Annotated[tuple[str, ...], BeforeValidator(_one_or_many)] = Field(
        min_length=1, max_length=MAX_URLS, fail_fast=True
    )
    extract_depth: Literal["basic", "advanced"] | None = None
    format: Literal["markdown", "text"] | None = None
    query: base.Query | None = None
    chunks_per_source: int | None = Field(default=None, ge=1, le=5)
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    include_images: bool = False
    include_favicon: bool = False
    include_usage: bool = False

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


@FORMAT.route("/extract", "POST")
async def _extract(call: Call) -> dict[str, Any]:
    started, asked = time.monotonic(), ExtractBody.read(call.fields)
    result = await call.fetch({"urls": asked.urls}, asked.options())
    readers = [page.provider for page in result.pages]
    readers += [attempt.provider for attempt in reversed(result.attempts)]
    reply: dict[str, Any] = {
        "results": [_extracted(page) for page in result.pages],
        "failed_results": [
            {"url": plain(page.url), "error": page.reason or page.message} for page in result.failed
        ],
        "provider": readers[0] if readers else "",
    }
    if asked.include_usage:
        reply["usage"] = _cost(result.attempts)
    return _with_receipt(reply, started)


def _extracted(page: Page) -> dict[str, Any]:
    return {
        "url": page.url,
        "title": page.title or "",
        "raw_content": page.content.strip(),
        "images": [],
        **(page.extras or {}),
    }


@FORMAT.route("/usage", "GET", report=True)
async def _usage(call: Call) -> dict[str, Any]:
    """The pool as one account, which has a limit only if every provider in it has."""
    engine = call.service.engine
    each = {provider.name: _meter(provider) for provider in await engine.usage(call.pinned())}
    limits = [meter["limit"] for meter in each.values()]
    used = sum(meter["usage"] for meter in each.values())
    limit = None if None in limits else sum(limits)
    key = {"usage": used, "limit": limit}
    if call.client:
        used_by_token, _ = await engine.used_this_month(call.client.token.id)
        key = {"usage": used_by_token, "limit": call.client.token.monthly_budget}
    plan = {"current_plan": "searchpool", "plan_usage": used, "plan_limit": limit}
    account = plan | {"paygo_usage": 0, "paygo_limit": None}
    return {"key": key, "account": account, "providers": each}


def _meter(provider: ProviderStatus) -> dict[str, Any]:
    quota = provider.quota
    if quota is None:
        return {"usage": round(sum(key.credits_this_month for key in provider.keys)), "limit": None}
    return {
        "usage": round(quota.used),
        "limit": None if quota.limit is None else round(quota.limit),
        "may_overlap": provider.quota_may_overlap,
    }


@FORMAT.route("/crawl", "GET", "POST", public=True)
@FORMAT.route("/map", "GET", "POST", public=True)
@FORMAT.route("/research", "GET", "POST", public=True)
@FORMAT.route("/research/{request_id}", "GET", "POST", public=True)
async def _refuse(call: Call) -> None:
    # A 400, because Tavily's Python client hides the message of a 404 or a 501.
    route = call.scope["path"].split("/")[1]
    raise InvalidRequestError(
        f"This searchpool gateway does not serve /{route}. Use /search and /extract here, or call "
        "Tavily itself with a Tavily key."
    )
