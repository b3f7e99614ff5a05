"""Parallel's Search and Extract APIs."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from searchpool.providers.base import PageQuery, PageResults
from searchpool.providers.json_api import Errors, JsonReader, given
from searchpool.providers.replies import Record, Refusal, Reply, fault, page, site_fault
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery
from searchpool.query.text import shorten

# The whole query goes as the objective, which may be far longer than a search query.
_SEARCH_QUERY_CHARS = 200
_LEAST_MAX_AGE = 600
_DOLLARS_A_PAGE = 0.001
_UNAUTHENTICATED = 16  # gRPC's code.


class ParallelOptions(Options):
    mode: Literal["turbo", "fast", "basic", "advanced"] = Field(
        default="advanced", description="`turbo` and `fast` cost a fifth of the others."
    )


class ParallelSettings(ParallelOptions, Settings):
    pass


class Parallel(JsonReader[ParallelSettings]):
    name = "parallel"
    title = "Parallel"
    options_type = ParallelOptions
    settings_type = ParallelSettings
    default_base_url = "https://api.parallel.ai"
    cheapest_options: ClassVar = {"mode": "fast"}
    key_variable = "PARALLEL_API_KEY"
    key_url = "https://platform.parallel.ai"
    urls_per_call = 20
    capabilities = Capabilities(
        query_chars=5000,
        results_at_base_price=10,
        include_domains=200,
        exclude_domains=200,
        both_domain_lists=False,
        start_date=True,
        country=True,
    )

    key_header = "x-api-key"
    search_route = "/v1/search"
    page_route = "/v1/extract"
    errors = Errors(code="code", text=("error.message", "message"), details="error.detail.errors")

    @property
    def _pages_a_credit(self) -> int:
        """A credit is one search, and a page costs as much as the cheapest."""
        return 1 if self.settings.mode in ("turbo", "fast") else 5

    def credit_price(self, query: ProviderQuery | None = None) -> float:
        """Each result past ten costs as much as a page."""
        return (self._pages_a_credit + (max(0, query.count - 10) if query else 0)) * _DOLLARS_A_PAGE

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        sources = {
            "include_domains": query.include_domains,
            "exclude_domains": query.exclude_domains,
            "after_date": query.start_date,
        }
        advanced = {
            "max_results": query.count,
            "location": query.country and query.country.lower(),
            "source_policy": given(sources),
        }
        return {
            "search_queries": [shorten(query.text, _SEARCH_QUERY_CHARS)],
            "objective": query.text,
            "mode": self.settings.mode,
            "advanced_settings": given(advanced),
        }

    def hit(self, result: Record, query: ProviderQuery) -> Hit:
        snippet = result.lines("excerpts")
        return Hit(result.get("url"), result.get("title"), snippet, result.get("publish_date"))

    def page_credits(self, query: PageQuery) -> float:
        return len(query.urls) / self._pages_a_credit

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        policy = {"timeout_seconds": self.page_seconds(query)}
        if query.fresh:
            policy |= {"max_age_seconds": _LEAST_MAX_AGE, "disable_cache_fallback": True}
        advanced = {"full_content": True, "fetch_policy": policy}
        return {"urls": query.urls, "advanced_settings": advanced}

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        self.raise_for_error(reply)
        read = [
            (r.text("url"), page(r.get("full_content"), r.get("title"), r.get("publish_date")))
            for r in reply.required_list("results")
        ]
        failed = [
            (e.text("url"), site_fault(e.get("http_status_code")) or fault(e.get("error_type")))
            for e in reply.records("errors")
        ]
        billed = sum(item.amount("count") or 0 for item in reply.records("usage")) or len(read)
        return PageResults(query.paired(read + failed), billed / self._pages_a_credit)

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        refusal.own = reply.get("code") == _UNAUTHENTICATED or reply.get("type") == "error"
