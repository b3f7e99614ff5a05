"""Tavily's `POST /search`, to and from the model."""

import datetime
from collections.abc import Mapping, Sequence
from email.utils import format_datetime
from typing import Any

from searchpool.errors import InvalidRequestError
from searchpool.messages import rewritten
from searchpool.model import SearchResult, Source
from searchpool.providers.settings import Options
from searchpool.providers.tavily import TavilyOptions
from searchpool.query.clean import join_snippets
from searchpool.server.dialects.scores import score_by_rank

_SHARED_FIELDS = frozenset(
    {"query", "max_results", "include_domains", "exclude_domains", "time_range"}
    | {"start_date", "end_date", "topic", "country", "language"}
)
# Tavily's field: the request's field that says whether, and the styles that Tavily offers.
_SWITCHES = {
    "include_answer": ("include_answer", ("basic", "advanced")),
    "include_raw_content": ("include_content", ("markdown", "text")),
}
_TAVILY_FIELDS = frozenset(TavilyOptions.model_fields) - {*Options.model_fields, *_SWITCHES}
_SHORT_RANGES = {"d": "day", "w": "week", "m": "month", "y": "year"}
_EXA_TYPES = {"fast": "fast", "ultra-fast": "instant"}
_MOST_DAYS = 36_500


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
    """The reply, but for `response_time` and `request_id`."""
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
