"""Jina: its page reader, with a key or without, and its search, which bills in tokens."""

import math
import re
from dataclasses import replace
from typing import Any, ClassVar, NoReturn

from searchpool.models import AttemptCode
from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpRequest,
    PageQuery,
    PageResults,
    found_at,
    parse_json,
)
from searchpool.providers.json_api import Errors, JsonReader, JsonUsage, KeylessTier, google_locale
from searchpool.providers.replies import (
    Record,
    Refusal,
    Reply,
    as_amount,
    as_wait,
    fault,
    meaning,
    page,
    site_fault,
)
from searchpool.providers.settings import Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance

_TOKENS_A_CREDIT = 10_000
_RESULTS_A_CREDIT = 10
_MOST_SEARCH_TOKENS = 2_000_000
# A page's length is not known beforehand, so Jina is told to refuse one that would cost more.
_MOST_PAGE_TOKENS = 200_000
# These mean a bad URL, or a page that is over that budget, too large, unreadable or barred.
_PAGE_STATUSES = (400, 409, 413, 422, 451)
_SITE_STATUS = re.compile(r"^Target URL returned error (\d{3})", re.MULTILINE)
_NOTHING_FOUND = "No search results available"


class _JinaReader(JsonReader[Settings]):
    """The page reader, which both tiers have."""

    name = "jina"
    title = "Jina"
    default_base_url = "https://s.jina.ai"
    default_reader_url = "https://r.jina.ai"
    reads_on_another_host = True

    fixed_headers: ClassVar = {"Accept": "application/json"}
    errors = Errors(code="name", text=("message",))

    def page_seconds(self, query: PageQuery) -> float:
        return query.timeout_seconds or 30  # Jina's own limit.

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        return {"url": query.urls[0]}

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        # `X-Timeout` is not sent, since it is more than a limit. Any value turns off Jina's
        # shortcut for static pages, and from 20 s up Jina waits until the page's network is idle.
        headers = self.headers(credential)
        if credential.secret:
            headers["X-Token-Budget"] = str(_MOST_PAGE_TOKENS)
        if query.fresh:
            headers["X-No-Cache"] = "true"
        return HttpRequest("POST", f"{self.reader_url}/", headers, json=self.page_fields(query))

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if reply.get("code") in _PAGE_STATUSES and reply.text("name"):
            return query.for_all(fault(reply.text("message", "name")), credits=0)
        self.raise_for_error(reply)
        data = reply.required_record("data")
        warned = _SITE_STATUS.search(data.text("warning"))
        outcome = site_fault(warned and int(warned[1])) or page(
            data.get("content"), data.get("title"), data.get("publishedTime")
        )
        outcome = found_at(data.get("url"), outcome)
        return query.for_all(outcome, _credits_billed(reply) if self.key_variable else None)

    def reports_error(self, reply: Reply) -> bool:
        return _true_status(reply) != 200

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        # Jina answers 400 to a wrong request, and 422 to any failure to get results.
        status = _true_status(reply)
        refusal.kind = AttemptCode.ERROR if status == 422 else meaning(status)
        refusal.own = bool(reply.amount("code") and reply.get("name"))
        refusal.wait = as_wait(reply.get("retryAfter"))


class JinaAnonymous(KeylessTier[Settings], _JinaReader):
    searches = False
    vendor_qps = 20 / 60
    capabilities = Capabilities()

    @property
    def address(self) -> str:
        return self.reader_url

    def page_credits(self, query: PageQuery) -> float:
        """No tokens are billed, so an allowance counts calls."""
        return 1

    def search_fields(self, query: ProviderQuery) -> NoReturn:
        raise AttemptError(AttemptCode.BAD_REQUEST, "Jina searches only with a key.", local=True)


class Jina(_JinaReader, JsonUsage[Settings]):
    key_variable = "JINA_API_KEY"
    list_price = 0.0005
    key_url = "https://jina.ai/api-dashboard"
    counts_by_minute = True
    usage_documented = False
    anonymous_tier = JinaAnonymous
    # Jina states no limits. These keep the URL under the 8 kB that servers commonly allow.
    capabilities = Capabilities(
        query_chars=500,
        results_at_base_price=_RESULTS_A_CREDIT,
        include_domains=20,
        country=True,
        language=True,
        content=True,
        content_costs_extra=True,
    )

    results_path = "data"

    def credits(self, query: ProviderQuery) -> float:
        # The pages' length is not known beforehand, so reserve the most that Jina bills.
        if query.content:
            return _MOST_SEARCH_TOKENS / _TOKENS_A_CREDIT
        return math.ceil(query.count / _RESULTS_A_CREDIT)

    def page_credits(self, query: PageQuery) -> float:
        return _MOST_PAGE_TOKENS / _TOKENS_A_CREDIT

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        # In the path, a query such as `search` or `..` would lead to another route.
        return {"q": query.text, "count": str(query.count), **google_locale(query)}

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        headers = self.headers(credential)
        if not query.content:
            headers["X-Respond-With"] = "no-content"
        params = [*self.search_fields(query).items(), *(("site", d) for d in query.include_domains)]
        return HttpRequest("GET", f"{self.base_url}/", headers, params)

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        if reply.get("code") == 422 and reply.text("message").startswith(_NOTHING_FOUND):
            return ProviderResults([], credits=0)
        return replace(super().parse_search(reply, query), credits=_credits_billed(reply))

    def hit(self, result: Record, query: ProviderQuery) -> Hit:
        return Hit(
            url=result.get("url"),
            title=result.get("title"),
            snippet=result.text("description", "content"),
            published=result.get("date"),
            content=result.get("content") if query.content else None,
        )

    def usage_request(self, credential: Credential) -> HttpRequest:
        # With no query, either host answers with its index, which is free and shows the balance.
        return HttpRequest("GET", f"{self.reader_url}/", self.headers(credential))

    def parse_usage(self, reply: Reply) -> Balance:
        return reply.prepaid("data.balanceLeft", price=_TOKENS_A_CREDIT)


def _true_status(reply: Reply) -> int:
    """A failure can come inside HTTP 200, with its true status in the body."""
    return int(reply.amount("code") or 200) if reply.status == 200 else reply.status


def _credits_billed(reply: Reply) -> float | None:
    stated = as_amount(parse_json(reply.http.headers.get("x-usage-tokens", "")))
    tokens = stated or reply.amount("meta.usage.tokens") or reply.amount("data.usage.tokens")
    return tokens / _TOKENS_A_CREDIT if tokens else None
