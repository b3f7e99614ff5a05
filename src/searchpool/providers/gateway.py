"""Another searchpool gateway, such as a team's, which infers filters and fails over by itself."""

import math
import re
from dataclasses import replace
from itertools import islice
from typing import Any, get_args

from searchpool.errors import (
    CredentialMissingError,
    InvalidRequestError,
    ProviderError,
    Reason,
    SearchError,
    UnavailableError,
)
from searchpool.messages import Message
from searchpool.models import ALL_PROVIDERS, FREE, MAX_DOMAINS, MAX_URLS, AttemptCode, Cost, total
from searchpool.providers.base import (
    NO_TEXT,
    TOKEN_CAP_HEADER,
    AttemptError,
    Credential,
    HttpRequest,
    PageQuery,
    PageResults,
)
from searchpool.providers.json_api import HitFields, JsonReader
from searchpool.providers.replies import (
    Record,
    Refusal,
    Reply,
    as_amount,
    as_list,
    as_text,
    as_wait,
    excerpt,
    meaning,
    page,
)
from searchpool.providers.settings import Settings
from searchpool.query.provider import (
    EVERY_RANGE,
    Capabilities,
    PageFault,
    PageText,
    ProviderQuery,
    ProviderResults,
)

_ERRORS: dict[str, type[SearchError]] = {
    kind.code: kind
    for kind in (InvalidRequestError, CredentialMissingError, UnavailableError, ProviderError)
}
_MESSAGE_CHARS = 900
_CURRENCY = re.compile("[A-Z]{3}")
_MOST_CURRENCIES = 4
_CONNECT_SECONDS = 5
_REPLY_BYTES = 128 << 20
"""A reply may hold twenty whole pages."""
_MAX_BUSY_SECONDS = 60
"""A busy gateway is tried again this soon, whatever wait it names, since its admin may add keys."""


class Gateway(JsonReader[Settings]):
    name = "searchpool"
    title = "searchpool gateway"
    key_variable = "SEARCHPOOL_TOKEN"
    key_hint = "The key is a client token, from `searchpool tokens create` on the gateway."
    relays = True
    default_rpm = 60_000  # The gateway keeps to its vendors' rates, and says when to wait.
    urls_per_call = MAX_URLS
    capabilities = Capabilities(
        include_domains=MAX_DOMAINS,
        exclude_domains=MAX_DOMAINS,
        time_ranges=EVERY_RANGE,
        start_date=True,
        end_date=True,
        topics=frozenset({"news", "finance"}),
        country=True,
        language=True,
        answer=True,
        content=True,
        fits_itself=True,
    )

    search_route = "/v1/search"
    results_path = "sources"
    hit_fields = HitFields(published="published_at", score="score", content="content")
    page_route = "/v1/fetch"

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        return _with_limits(super().search_request(query, credential))

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        fields = {
            "query": query.text,
            "max_results": query.count,
            "include_domains": query.include_domains,
            "exclude_domains": query.exclude_domains,
            "time_range": query.time_range,
            "start_date": query.start_date,
            "end_date": query.end_date,
            "topic": query.topic,
            "country": query.country,
            "language": query.language,
            "include_answer": query.answer,
            "include_content": query.content,
        }
        if request := query.request:
            options = request.provider_options.items()
            fields |= {
                "provider": None if self._is_own(request.provider) else request.provider,
                "provider_options": {n: each for n, each in options if not self._is_own(n)},
                "fresh": request.fresh or None,
                "verbatim": request.verbatim or None,
            }
        return fields

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        named = as_text(query.request and query.request.provider).lower()
        if reply.status != 200:
            raise _error(reply, in_part=named not in ("", self.name, ALL_PROVIDERS))
        notices = filter(None, map(_line, as_list(reply.get("notices"))))
        return ProviderResults(
            super().parse_search(reply, query).hits,
            answer=reply.get("answer"),
            truncated=reply.get("truncated") is True,
            notices=[Message("sentences", items=(notice,)) for notice in notices],
            cost=_cost(reply, free=reply.get("cached") is True),
        )

    def page_credits(self, query: PageQuery) -> float:
        """A client token's caps count requests, not pages."""
        return 1

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        return _with_limits(super().page_request(query, credential))

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        provider = None if self._is_own(query.provider) else query.provider
        return {"urls": query.urls, "provider": provider, "fresh": query.fresh or None}

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if reply.status != 200:
            raise _error(reply, in_part=True)
        pages = []
        for one in reply.required_list("pages"):
            found = page(one.get("content"), one.get("title"), one.get("published_at"))
            if one.get("partial") and isinstance(found, PageText):
                found = replace(found, unread="unread_part")
            pages.append((one.text("url"), found))
        faults = [
            (one.text("url"), PageFault(_line(one.get("message")) or NO_TEXT.reason))
            for one in reply.required_list("failed")
        ]
        free = not reply.get("attempts")  # The gateway's cache had every page.
        return PageResults(query.paired([*pages, *faults]), cost=_cost(reply, free=free))

    def _is_own(self, provider: str | None) -> bool:
        return as_text(provider).lower() == self.name


Gateway.anonymous_tier = Gateway  # A gateway may be set to ask for no token on loopback.


def _with_limits(request: HttpRequest) -> HttpRequest:
    return replace(request, connect_seconds=_CONNECT_SECONDS, reply_bytes=_REPLY_BYTES)


def _cost(reply: Reply, *, free: bool) -> Cost | None:
    """A reply that states no cost may be free or of unknown price, so the caller says which."""
    amounts = islice(Record(reply.get("cost")).items(), _MOST_CURRENCIES)
    cost = total({c: as_amount(amount) or 0} for c, amount in amounts if _CURRENCY.fullmatch(c))
    return cost or (FREE if free else None)


def _line(text: object) -> str:
    return excerpt(as_text(text), _MESSAGE_CHARS)


def _error(reply: Reply, *, in_part: bool) -> AttemptError:
    """`in_part` says that the request was open to only some of the gateway's providers."""
    kind, text = _ERRORS.get(reply.text("error.code")), _line(reply.at("error.message"))
    reason, usual = reply.at("error.reason"), meaning(reply.status)
    if not (kind and text and reason in get_args(Reason)):
        return Refusal(usual).as_error(reply.http)
    if reply.status == 401:
        return AttemptError(AttemptCode.BAD_KEY, text)
    if reason == "request" and usual is not AttemptCode.BAD_REQUEST:
        return Refusal(AttemptCode.ERROR, text=text, advice="Check base_url.").as_error(reply.http)

    milliseconds = reply.amount("error.retry_after_ms")
    wait = None if milliseconds is None else as_wait(milliseconds / 1000)
    passed_on = kind(
        text, reason=reason, retry_after_ms=None if wait is None else math.ceil(milliseconds or 0)
    )
    if TOKEN_CAP_HEADER in reply.http.headers:
        code = AttemptCode.QUOTA_EXHAUSTED if reason == "quota" else AttemptCode.RATE_LIMIT
    elif reason == "request":
        code = AttemptCode.BAD_REQUEST
    elif reason == "busy" and not in_part:
        code, wait = AttemptCode.RATE_LIMIT, wait and min(wait, _MAX_BUSY_SECONDS)
    else:
        return AttemptError(AttemptCode.ERROR, text, passed_on=passed_on, request_only=in_part)
    return AttemptError(code, text, retry_after=wait, passed_on=passed_on)
