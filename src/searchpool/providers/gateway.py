"""Another searchpool gateway, such as a team's, which infers filters and fails over by itself."""

import math
import re
from dataclasses import replace
from itertools import islice
from typing import get_args

from searchpool import errors
from searchpool.models import ALL_PROVIDERS, FREE, MAX_DOMAINS, MAX_URLS, AttemptCode, Cost, total
from searchpool.providers import api, base, replies

_ERRORS = (
    errors.InvalidRequestError,
    errors.CredentialMissingError,
    errors.UnavailableError,
    errors.ProviderError,
)
_SOURCE_FIELDS = "url", "title", "snippet", "published_at", "score", "content"
_MESSAGE_CHARS = 900
_CURRENCY = re.compile("[A-Z]{3}")
_MOST_CURRENCIES = 4
_MAX_BUSY_SECONDS = 60
"""A busy gateway is tried again this soon, whatever wait it names, since its admin may add keys."""


class Gateway(api.JsonReader[api.Settings]):
    name = "searchpool"
    title = "searchpool gateway"
    key_variable = "SEARCHPOOL_TOKEN"
    key_hint = "The key is a client token, from `searchpool tokens create` on the gateway."
    relays = True
    default_rpm = 60_000  # The gateway keeps to its vendors' rates, and says when to wait.
    urls_per_call = MAX_URLS
    capabilities = api.Capabilities(
        include_domains=MAX_DOMAINS,
        exclude_domains=MAX_DOMAINS,
        time_ranges=api.EVERY_RANGE,
        start_date=True,
        end_date=True,
        topics=frozenset({"news", "finance"}),
        country=True,
        language=True,
        answer=True,
        content=True,
        fits_itself=True,
    )

    search = api.Search("/v1/search")
    pages = api.Pages("/v1/fetch")

    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        return _with_limits(super().search_request(query, credential))

    def search_fields(self, query: api.Query) -> api.Json:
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

    def read_search(self, reply: api.HttpReply, query: api.Query) -> api.ProviderResults:
        named = replies.as_text(query.request and query.request.provider).lower()
        if (body := api.Reply(reply)).status != 200:
            raise _error(body, in_part=named not in ("", self.name, ALL_PROVIDERS))
        notices = filter(None, map(_line, replies.as_list(body.get("notices"))))
        return api.ProviderResults(
            [api.Hit(*map(source.get, _SOURCE_FIELDS)) for source in body.required_list("sources")],
            answer=body.get("answer"),
            truncated=body.get("truncated") is True,
            notices=[api.Message("sentences", items=(notice,)) for notice in notices],
            cost=_cost(body, free=body.get("cached") is True),
        )

    def page_credits(self, query: api.PageQuery) -> float:
        """A client token's caps count requests, not pages."""
        return 1

    def page_request(self, query: api.PageQuery, credential: api.Credential) -> api.HttpRequest:
        return _with_limits(super().page_request(query, credential))

    def page_fields(self, query: api.PageQuery) -> api.Json:
        provider = None if self._is_own(query.provider) else query.provider
        return {"urls": query.urls, "provider": provider, "fresh": query.fresh or None}

    def read_pages(self, reply: api.HttpReply, query: api.PageQuery) -> api.PageResults:
        if (body := api.Reply(reply)).status != 200:
            raise _error(body, in_part=True)
        pages = [(one.get("url"), _page(one)) for one in body.required_list("pages")]
        pages += [
            (one.get("url"), replies.fault(one.get("message"), chars=_MESSAGE_CHARS))
            for one in body.required_list("failed")
        ]
        free = not body.get("attempts")  # The gateway's cache had every page.
        return api.PageResults(query.paired(pages), cost=_cost(body, free=free))

    def _is_own(self, provider: str | None) -> bool:
        return replies.as_text(provider).lower() == self.name


Gateway.anonymous_tier = Gateway  # A gateway may be set to ask for no token on loopback.


def _with_limits(request: api.HttpRequest) -> api.HttpRequest:
    """A reply may hold twenty whole pages."""
    return replace(request, connect_seconds=5, reply_bytes=128 << 20)


def _page(one: api.Json) -> base.Outcome:
    parts = one.get("content"), one.get("title"), one.get("published_at")
    return replies.page(*parts, unread="unread_part" if one.get("partial") else None)


def _cost(reply: api.Reply, *, free: bool) -> Cost | None:
    """A reply that states no cost may be free or of unknown price, so the caller says which."""
    amounts = api.Record(reply.get("cost"))
    currencies = filter(_CURRENCY.fullmatch, islice(amounts, _MOST_CURRENCIES))
    cost = total({currency: amounts.amount(currency) or 0} for currency in currencies)
    return cost or (FREE if free else None)


def _line(text: object) -> str:
    return replies.excerpt(replies.as_text(text), _MESSAGE_CHARS)


def _error(reply: api.Reply, *, in_part: bool) -> api.AttemptError:
    """`in_part` says that the request was open to only some of the gateway's providers."""
    kind = next((kind for kind in _ERRORS if kind.code == reply.at("error.code")), None)
    text, reason = _line(reply.at("error.message")), reply.at("error.reason")
    usual = replies.meaning(reply.status)
    if not (kind and text and reason in get_args(errors.Reason)):
        return api.Refusal(usual).as_error(reply.http)
    if reply.status == 401:
        return api.AttemptError(AttemptCode.BAD_KEY, text)
    if reason == "request" and usual is not AttemptCode.BAD_REQUEST:
        refusal = api.Refusal(AttemptCode.ERROR, text=text, advice="Check base_url.")
        return refusal.as_error(reply.http)

    milliseconds = reply.amount("error.retry_after_ms")
    wait = None if milliseconds is None else replies.as_wait(milliseconds / 1000)
    passed_on = kind(
        text, reason=reason, retry_after_ms=None if wait is None else math.ceil(milliseconds or 0)
    )
    if base.TOKEN_CAP_HEADER in reply.http.headers:
        code = AttemptCode.QUOTA_EXHAUSTED if reason == "quota" else AttemptCode.RATE_LIMIT
    elif reason == "request":
        code = AttemptCode.BAD_REQUEST
    elif reason == "busy" and not in_part:
        code, wait = AttemptCode.RATE_LIMIT, wait and min(wait, _MAX_BUSY_SECONDS)
    else:
        return api.AttemptError(AttemptCode.ERROR, text, passed_on=passed_on, request_only=in_part)
    return api.AttemptError(code, text, retry_after=wait, passed_on=passed_on)
