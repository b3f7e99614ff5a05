"""Keenable. Its keyless tier is the same API, under `/public`."""

from typing import ClassVar

from searchpool.providers import api

_SHORTEST_SNIPPET, _LONGEST_SNIPPET = 180, 10_000


class _KeenableApi(api.JsonReader[api.Settings]):
    name = "keenable"
    title = "Keenable"
    default_base_url = "https://api.keenable.ai"
    vendor_qps = 10
    # Keenable states no limit for its block list, so this is modest.
    capabilities = api.Capabilities(
        results=50, include_domains=1, exclude_domains=20, start_date=True, end_date=True
    )

    key_header = "X-API-Key"
    fixed_headers: ClassVar = {"X-Keenable-Title": "searchpool"}
    hit_fields = api.HitFields(published="published_at")
    search = api.Search("/v1/search")
    pages = api.Pages("/v1/fetch", text=("content",), title="title", url="url")
    errors = api.Errors(
        code="code",
        text=("message", "error"),
        wait="retry_after_seconds",
        bad_page=("page_not_found", "private_url_not_allowed", "content_not_extracted", "target_"),
        page_gone="page_not_found",
    )

    def search_fields(self, query: api.Query) -> api.Json:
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

    def page_request(self, query: api.PageQuery, credential: api.Credential) -> api.HttpRequest:
        live = {"live": "true"} if query.fresh else {}
        params = {"url": query.urls[0], "max_chars": "1000000", **live}  # The default is 50,000.
        url = self.base_url + self.pages.route
        return api.HttpRequest("GET", url, self.headers(credential), params)

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = bool(reply.text("code") and refusal.text)


class KeenableAnonymous(api.KeylessTier[api.Settings], _KeenableApi):
    default_rpm = 16  # The tier allows 1,000 calls an hour.
    search = api.Search("/v1/search/public")
    pages = _KeenableApi.pages._replace(route="/v1/fetch/public")


class Keenable(_KeenableApi):
    key_variable = "KEENABLE_API_KEY"
    list_price = 0.004
    key_url = "https://keenable.ai"
    # Most accounts get 100,000, but nothing tells which, and paid credits must not pass for free.
    free = api.Free(credits=1000)
    anonymous_tier = KeenableAnonymous
