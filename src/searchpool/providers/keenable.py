"""Keenable. Its keyless tier is the same API, under `/public`."""

from typing import Any, ClassVar

from searchpool.providers.base import (
    Credential,
    Free,
    HttpRequest,
    PageQuery,
    PageResults,
    found_at,
)
from searchpool.providers.json_api import Errors, HitFields, JsonReader, KeylessTier
from searchpool.providers.replies import Refusal, Reply, as_wait, fault, page
from searchpool.providers.settings import Settings
from searchpool.query.provider import Capabilities, ProviderQuery

_SHORTEST_SNIPPET, _LONGEST_SNIPPET = 180, 10_000
# The default is 50,000.
_MOST_PAGE_CHARS = 1_000_000
_PAGE_CODES = ("page_not_found", "private_url_not_allowed", "content_not_extracted")


class _KeenableApi(JsonReader[Settings]):
    name = "keenable"
    title = "Keenable"
    default_base_url = "https://api.keenable.ai"
    vendor_qps = 10
    # Keenable states no limit for its block list, so this is modest.
    capabilities = Capabilities(
        results=50, include_domains=1, exclude_domains=20, start_date=True, end_date=True
    )

    key_header = "X-API-Key"
    fixed_headers: ClassVar = {"X-Keenable-Title": "searchpool"}
    hit_fields = HitFields(published="published_at")
    errors = Errors(code="code", text=("message", "error"))

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        chars = query.snippet_chars or _LONGEST_SNIPPET
        return {
            "query": query.text,
            "max_results": query.count,
            "site": next(iter(query.include_domains), None),
            "exclude_domains": query.exclude_domains,
            "published_after": query.start_date,
            "published_before": query.end_date,
            "snippet_max_length": min(max(chars, _SHORTEST_SNIPPET), _LONGEST_SNIPPET),
        }

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        live = {"live": "true"} if query.fresh else {}
        return {"url": query.urls[0], "max_chars": str(_MOST_PAGE_CHARS), **live}

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        url = self.base_url + self.page_route
        return HttpRequest("GET", url, self.headers(credential), self.page_fields(query))

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if (code := self.error_code(reply)) in _PAGE_CODES or code.startswith("target_"):
            reason = reply.text("message") or code
            return query.for_all(fault(reason, final=code == "page_not_found"), credits=0)
        self.raise_for_error(reply)
        outcome = page(reply.required_text("content"), reply.get("title"))
        return query.for_all(found_at(reply.get("url"), outcome))

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        refusal.own = bool(reply.text("code") and refusal.text)
        refusal.wait = as_wait(reply.get("retry_after_seconds"))


class KeenableAnonymous(KeylessTier[Settings], _KeenableApi):
    default_rpm = 16  # The tier allows 1,000 calls an hour.
    search_route = "/v1/search/public"
    page_route = "/v1/fetch/public"


class Keenable(_KeenableApi):
    key_variable = "KEENABLE_API_KEY"
    list_price = 0.004
    key_url = "https://keenable.ai"
    # Most accounts get 100,000, but nothing tells which, and paid credits must not pass for free.
    free = Free(credits=1000)
    anonymous_tier = KeenableAnonymous
    search_route = "/v1/search"
    page_route = "/v1/fetch"
