"""Another searchpool gateway, such as a team's. It reads, fits and retries the request itself."""

import math
import re
from itertools import islice
from typing import Any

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
    TOKEN_CAP_HEADER,
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Provider,
    Reader,
)
from searchpool.providers.fields import bearer, given, iso
from searchpool.providers.replies import (
    as_amount,
    as_list,
    as_text,
    as_wait,
    dig,
    excerpt,
    failure,
    meaning,
    page,
    paired,
    required_list,
)
from searchpool.providers.settings import Settings
from searchpool.query.provider import (
    EVERY_RANGE,
    Capabilities,
    Hit,
    PageFault,
    ProviderQuery,
    ProviderResults,
)

_CAPABILITIES = Capabilities(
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
_ERRORS: dict[str, type[SearchError]] = {
    kind.code: kind
    for kind in (InvalidRequestError, CredentialMissingError, UnavailableError, ProviderError)
}
_REASONS: tuple[Reason, ...] = ("busy", "quota", "bad_key", "outage", "config", "request")
_MESSAGE_CHARS = 900
_CURRENCY = re.compile("[A-Z]{3}")
_MOST_CURRENCIES = 4
_CONNECT_SECONDS = 5
_REPLY_BYTES = 128 << 20
"""A reply may hold twenty whole pages."""
_LONGEST_BUSY_SECONDS = 60
"""The wait for the gateway's vendors is not the token's, and its admin may add keys."""


class Gateway(Provider[Settings], Reader):
    name = "searchpool"
    title = "searchpool gateway"
    key_variable = "SEARCHPOOL_TOKEN"
    key_hint = "The key is a client token, from `searchpool tokens create` on the gateway."
    relays = True
    default_rpm = 60_000  # It keeps to its vendors' rates, and says when to wait.
    urls_per_call = MAX_URLS

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        fields = {
            "query": query.text,
            "max_results": query.count,
            "include_domains": query.include_domains,
            "exclude_domains": query.exclude_domains,
            "time_range": query.time_range,
            "start_date": iso(query.start_date),
            "end_date": iso(query.end_date),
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
        return self._post("search", fields, credential)

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        named = as_text(query.request and query.request.provider).lower()
        body = _checked(reply, in_part=named not in ("", self.name, ALL_PROVIDERS))
        hits = [
            Hit(
                url=source.get("url"),
                title=source.get("title"),
                snippet=source.get("snippet"),
                published=source.get("published_at"),
                score=source.get("score"),
                content=source.get("content"),
            )
            for source in required_list(reply, dig(body, "sources"))
        ]
        notices = filter(None, map(_line, as_list(body.get("notices"))))
        return ProviderResults(
            hits,
            answer=body.get("answer"),
            truncated=body.get("truncated") is True,
            notices=[Message("sentences", items=(notice,)) for notice in notices],
            cost=_cost(body, free=body.get("cached") is True),
        )

    def page_credits(self, query: PageQuery) -> float:
        """A token's caps count requests."""
        return 1

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        provider = None if self._is_own(query.provider) else query.provider
        fields = {"urls": query.urls, "provider": provider, "fresh": query.fresh or None}
        return self._post("fetch", fields, credential)

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = _checked(reply, in_part=True)
        pages = [
            (one.get("url"), page(one.get("content"), one.get("title"), one.get("published_at")))
            for one in required_list(reply, dig(body, "pages"))
        ]
        faults = [
            (one.get("url"), PageFault(_line(one.get("message")) or Message("page_empty")))
            for one in required_list(reply, body.get("failed"))
        ]
        free = not body.get("attempts")  # Its cache had every page.
        return PageResults(paired(query, [*pages, *faults]), cost=_cost(body, free=free))

    def _is_own(self, provider: str | None) -> bool:
        return as_text(provider).lower() == self.name

    def _post(self, route: str, fields: dict[str, Any], credential: Credential) -> HttpRequest:
        return HttpRequest(
            "POST",
            f"{self.base_url}/v1/{route}",
            bearer(credential) if credential.secret else {},
            json=given(fields),
            connect_seconds=_CONNECT_SECONDS,
            reply_bytes=_REPLY_BYTES,
        )


Gateway.anonymous_tier = Gateway  # One on loopback asks for no token.


def _cost(body: Any, *, free: bool) -> Cost | None:
    """A reply without one does not say whether its vendor was free or has no known price."""
    stated = body.get("cost")
    amounts = islice(stated.items(), _MOST_CURRENCIES) if isinstance(stated, dict) else ()
    cost = total({c: as_amount(amount) or 0} for c, amount in amounts if _CURRENCY.fullmatch(c))
    return cost or (FREE if free else None)


def _line(text: object) -> str:
    return excerpt(as_text(text), _MESSAGE_CHARS)


def _checked(reply: HttpReply, *, in_part: bool) -> Any:
    """The body of a success. `in_part`: only some of the gateway's providers could serve."""
    body = reply.json()
    if reply.status == 200:
        return body
    error = dig(body, "error")
    kind, text = _ERRORS.get(as_text(dig(error, "code"))), _line(dig(error, "message"))
    if not (kind and text and error.get("reason") in _REASONS):
        raise failure(reply, meaning(reply.status))
    if reply.status == 401:
        raise AttemptError(AttemptCode.BAD_KEY, text)
    if error["reason"] == "request" and meaning(reply.status) is not AttemptCode.BAD_REQUEST:
        raise failure(reply, AttemptCode.ERROR, text=text, advice="Check base_url.")

    reason, milliseconds = error["reason"], as_amount(error.get("retry_after_ms"))
    wait = None if milliseconds is None else as_wait(milliseconds / 1000)
    passed_on = kind(
        text, reason=reason, retry_after_ms=None if wait is None else math.ceil(milliseconds or 0)
    )
    if TOKEN_CAP_HEADER in reply.headers:
        code = AttemptCode.QUOTA_EXHAUSTED if reason == "quota" else AttemptCode.RATE_LIMIT
    elif reason == "request":
        code = AttemptCode.BAD_REQUEST
    elif reason == "busy" and not in_part:
        code, wait = AttemptCode.RATE_LIMIT, wait and min(wait, _LONGEST_BUSY_SECONDS)
    else:
        raise AttemptError(AttemptCode.ERROR, text, passed_on=passed_on, request_only=in_part)
    raise AttemptError(code, text, retry_after=wait, passed_on=passed_on)
