"""A request, checked and read once, before any provider is chosen."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from searchpool.errors import InvalidRequestError, explain
from searchpool.messages import Message, message_of
from searchpool.models import Model, SearchRequest
from searchpool.query.dates import Period
from searchpool.query.intent import NO_INTENT, Intent, language_by_script, read_intent
from searchpool.query.locale import country_code, language_tag
from searchpool.query.text import plain
from searchpool.query.urls import Sites, loses_path, normalize_domain, read_sites

M = TypeVar("M", bound=Model)

_INVISIBLE = " \t\n\u00a0\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\u3000"
# A domain outside ASCII takes a hundred times as long to check.
_MOST_UNICODE_DOMAINS = 200
# These languages, too, can be written in Chinese characters alone.
_ALSO_IN_HAN = "ja", "ko", "yue"


@dataclass(slots=True)
class ParsedRequest:
    """What the caller wants. Only `intent` is a guess."""

    request: SearchRequest
    today: datetime.date
    query: str
    include_domains: tuple[str, ...]
    exclude_domains: tuple[str, ...]
    sites: Sites | None
    period: Period | None
    country: str | None
    language_tag: str | None
    intent: Intent
    notices: tuple[Message, ...]

    @property
    def has_explicit_filter(self) -> bool:
        """Whether the request or a `site:` names domains, a time or a topic."""
        domains = self.include_domains or self.exclude_domains or self.sites
        return bool(domains or self.period) or self.request.topic not in (None, "general")

    @property
    def language(self) -> str | None:
        """The language to route by. The query's script outranks a tag, which many clients fix."""
        tagged = self.language_tag and self.language_tag.partition("-")[0]
        by_script = language_by_script(self.query)
        if by_script == "zh" and tagged in _ALSO_IN_HAN:
            return tagged
        return by_script or tagged


def parse_request(fields: Mapping[str, Any]) -> SearchRequest:
    return parse_as(SearchRequest, fields)


def parse_as(kind: type[M], fields: Mapping[str, Any]) -> M:
    """Raises `InvalidRequestError`, which names each wrong field and what it accepts."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequestError(explain(error, kind.model_fields)) from None


def understand(request: SearchRequest, today: datetime.date) -> ParsedRequest:
    """Check and read a request, or raise `InvalidRequestError`."""
    query = plain(request.query)
    if not query.strip(_INVISIBLE):
        raise InvalidRequestError("query: Input should hold some visible text to search for.")
    has_lists = request.include_domains or request.exclude_domains
    include, exclude, notices = _domain_lists(request) if has_lists else ((), (), ())
    country = request.country and country_code(request.country)
    if request.country and not country:
        why = "Input should be a code such as IT, or an English name such as Italy."
        raise InvalidRequestError(Message("about", field="country", why=why))
    language = request.language and language_tag(request.language)
    if request.language and not language:
        why = "Input should be a tag such as en or zh-CN."
        raise InvalidRequestError(Message("about", field="language", why=why))
    period = Period.rolling(request.time_range, today) if request.time_range else None
    if request.start_date or request.end_date:
        period = Period(request.start_date, request.end_date)
    sites = None if request.verbatim else read_sites(query)
    words = sites.rest if sites else query
    return ParsedRequest(
        request=request,
        today=today,
        query=query,
        include_domains=include,
        exclude_domains=exclude,
        sites=sites,
        period=period,
        country=country,
        language_tag=language,
        intent=NO_INTENT if request.verbatim else read_intent(words, today),
        notices=notices,
    )


def _domain_lists(
    request: SearchRequest,
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[Message, ...]]:
    include: dict[str, None] = {}
    exclude: dict[str, None] = {}
    notices = []
    for field, entries, usual in (
        ("include_domains", request.include_domains, include),
        ("exclude_domains", request.exclude_domains, exclude),
    ):
        if sum(not entry.isascii() for entry in entries) > _MOST_UNICODE_DOMAINS:
            raise InvalidRequestError(
                f"{field}: At most {_MOST_UNICODE_DOMAINS} entries may be other than ASCII. "
                "Write the rest in their xn-- form."
            )
        # A blank entry is how models write an empty list.
        for entry in filter(None, entries):
            try:
                domain = normalize_domain(entry.removeprefix("-"))
            except ValueError as error:
                problem = Message("about", field=field, why=message_of(error))
                raise InvalidRequestError(problem) from None
            (exclude if entry.startswith("-") else usual)[domain] = None
        if any("//" in entry and loses_path(entry.removeprefix("-")) for entry in entries):
            notices.append(Message("path_ignored", field=field))
    return tuple(include), tuple(exclude), tuple(notices)
