"""Jina: its page reader, with a key or without, and its search, which bills in tokens."""

import math
import re
from dataclasses import replace
from typing import ClassVar, NoReturn

from searchpool.providers import api, replies

_TOKENS_A_CREDIT = 10_000
_RESULTS_A_CREDIT = 10
_MOST_SEARCH_TOKENS = 2_000_000
# A page's length is not known beforehand, so Jina is told to refuse one that would cost more.
_MOST_PAGE_TOKENS = 200_000
# These mean a bad URL, or a page that is over that budget, too large, unreadable or barred.
_PAGE_STATUSES = (400, 409, 413, 422, 451)


class _JinaReader(api.JsonReader[api.Settings]):
    """The page reader, which both tiers have."""

    name = "jina"
    title = "Jina"
    default_base_url = "https://s.jina.ai"
    reads_on_another_host = True

    fixed_headers: ClassVar = {"Accept": "application/json"}
    pages = api.Pages(
        "/",
        text=("data.content",),
        title="data.title",
        published="data.publishedTime",
        url="data.url",
        host="https://r.jina.ai",
    )
    errors = api.Errors(code="name", text=("message",), wait="retryAfter")

    def page_seconds(self, query: api.PageQuery) -> float:
        return query.timeout_seconds or 30  # Jina's own limit.

    def page_request(self, query: api.PageQuery, credential: api.Credential) -> api.HttpRequest:
        # `X-Timeout` is not sent, since it is more than a limit. Any value turns off Jina's
        # shortcut for static pages, and from 20 s up Jina waits until the page's network is idle.
        options = {
            "X-Token-Budget": str(_MOST_PAGE_TOKENS) if credential.secret else None,
            "X-No-Cache": "true" if query.fresh else None,
        }
        headers = self.headers(credential) | api.given(options)
        return replace(super().page_request(query, credential), headers=headers)

    def blames_page(self, reply: api.Reply) -> bool:
        return reply.get("code") in _PAGE_STATUSES and bool(reply.text("name"))

    def parse_pages(self, reply: api.Reply, query: api.PageQuery) -> api.PageResults:
        warned = re.search(r"(?m)^Target URL returned error (\d{3})", reply.text("data.warning"))
        outcome = replies.site_fault(warned and int(warned[1])) or self.page(reply, query)
        return query.for_all(outcome, _credits_billed(reply) if self.key_variable else None)

    def reports_error(self, reply: api.Reply) -> bool:
        return _true_status(reply) != 200

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        # Jina answers 400 to a wrong request, and 422 to any failure to get results.
        status = _true_status(reply)
        refusal.kind = api.AttemptCode.ERROR if status == 422 else replies.meaning(status)
        refusal.own = bool(reply.amount("code") and reply.get("name"))


class JinaAnonymous(api.KeylessTier[api.Settings], _JinaReader):
    """No tokens are billed, so an allowance counts calls."""

    searches = False
    vendor_qps = 20 / 60
    capabilities = api.Capabilities()

    @property
    def address(self) -> str:
        return self.reader_url

    def search_fields(self, query: api.Query) -> NoReturn:
        raise api.AttemptError(
            api.AttemptCode.BAD_REQUEST, "Jina searches only with a key.", local=True
        )


class Jina(_JinaReader, api.JsonUsage[api.Settings]):
    key_variable = "JINA_API_KEY"
    list_price = 0.0005
    key_url = "https://jina.ai/api-dashboard"
    counts_by_minute = True
    usage_documented = False
    anonymous_tier = JinaAnonymous
    # Jina states no limits. These keep the URL under the 8 kB that servers commonly allow.
    capabilities = api.Capabilities(
        query_chars=500,
        results_at_base_price=_RESULTS_A_CREDIT,
        include_domains=20,
        country=True,
        language=True,
        content=True,
        content_costs_extra=True,
    )
    credits_a_page = _MOST_PAGE_TOKENS / _TOKENS_A_CREDIT
    hit_fields = api.HitFields(
        snippet=("description", "content"), published="date", content="content"
    )
    usage = api.Usage("/", "data.balanceLeft", units_a_credit=_TOKENS_A_CREDIT)

    def credits(self, query: api.Query) -> float:
        # The pages' length is not known beforehand, so reserve the most that Jina bills.
        if query.content:
            return _MOST_SEARCH_TOKENS / _TOKENS_A_CREDIT
        return math.ceil(query.count / _RESULTS_A_CREDIT)

    def search_fields(self, query: api.Query) -> api.Json:
        # In the path, a query such as `search` or `..` would lead to another route.
        return {"q": query.text, "count": str(query.count), **api.google_locale(query)}

    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        headers = self.headers(credential)
        if not query.content:
            headers["X-Respond-With"] = "no-content"
        params = [*self.search_fields(query).items(), *(("site", d) for d in query.include_domains)]
        return api.HttpRequest("GET", f"{self.base_url}/", headers, params)

    def read_search(self, reply: api.HttpReply, query: api.Query) -> api.ProviderResults:
        body = api.Reply(reply)
        if body.get("code") == 422 and body.text("message").startswith("No search results"):
            return api.ProviderResults([], credits=0)
        self.raise_for_error(body)
        hits = self.hits(body.required_list("data"), query)
        return api.ProviderResults(hits, credits=_credits_billed(body))

    def usage_request(self, credential: api.Credential) -> api.HttpRequest:
        # With no query, either host answers with its index, which is free and shows the balance.
        return api.HttpRequest("GET", self.reader_url + self.usage.route, self.headers(credential))


def _true_status(reply: api.Reply) -> int:
    """A failure can come inside HTTP 200, with its true status in the body."""
    return int(reply.amount("code") or 200) if reply.status == 200 else reply.status


def _credits_billed(reply: api.Reply) -> float | None:
    stated = replies.as_number(reply.http.headers.get("x-usage-tokens"))
    tokens = stated or reply.amount("meta.usage.tokens") or reply.amount("data.usage.tokens")
    return tokens / _TOKENS_A_CREDIT if tokens else None
