"""Parallel: its Search and Extract APIs, and its MCP server, which is the keyless tier."""

import hashlib
import platform
import sys
from typing import Any, ClassVar, Literal

from pydantic import Field

from searchpool.providers.base import Credential, Free, HttpRequest, PageQuery, PageResults
from searchpool.providers.json_api import Errors, JsonReader, KeylessTier, given
from searchpool.providers.mcp import ToolReply, tool_request
from searchpool.providers.replies import Record, Refusal, Reply, fault, page, site_fault
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.query.text import shorten

# The whole query goes as the objective, which may be far longer than a search query.
_SEARCH_QUERY_CHARS = 200
_LEAST_MAX_AGE = 600
_DOLLARS_A_PAGE = 0.001
_UNAUTHENTICATED = 16  # gRPC's code.
_LIMITED = "free-tier rate limit for Parallel"
_LIMITED_SECONDS = 210
"""The keyless tier names no wait. A caller has been seen to get in again after this long."""
_SESSION = hashlib.sha256(f"{platform.node()} {sys.prefix}".encode()).hexdigest()[:32]
"""The keyless tier counts calls by session, so all processes of an installation share one."""


class ParallelOptions(Options):
    mode: Literal["turbo", "fast", "basic", "advanced"] = Field(
        default="advanced", description="`turbo` and `fast` cost a fifth of the others."
    )


class ParallelSettings(ParallelOptions, Settings):
    mcp_url: str = Field(
        default="https://mcp.parallel.ai/mcp", description="The endpoint of the anonymous tier."
    )


class _ParallelApi(JsonReader[ParallelSettings]):
    name = "parallel"
    title = "Parallel"
    options_type = ParallelOptions
    settings_type = ParallelSettings
    urls_per_call = 20

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "search_queries": [shorten(query.text, _SEARCH_QUERY_CHARS)],
            "objective": query.text,
        }

    def hit(self, result: Record, query: ProviderQuery) -> Hit:
        snippet = result.lines("excerpts")
        return Hit(result.get("url"), result.get("title"), snippet, result.get("publish_date"))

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

    def page_credits(self, query: PageQuery) -> float:
        return len(query.urls) / self._pages_a_credit

    @property
    def _pages_a_credit(self) -> int:
        """A credit is one search, and a page costs as much as the cheapest."""
        return 1 if self.settings.mode in ("turbo", "fast") else 5


class ParallelAnonymous(KeylessTier[ParallelSettings], _ParallelApi):
    # The tier's rate is unpublished. Ten to 25 quick calls have reached it.
    default_rpm = 10
    vendor_qps = 2
    capabilities = Capabilities(query_chars=5000, results=10)

    @property
    def address(self) -> str:
        return self.settings.mcp_url

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        arguments = self.search_fields(query) | {"session_id": _SESSION}
        return tool_request(self.address, "web_search", arguments)

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        return super().parse_search(_tool_result(reply), query)

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        return {"urls": list(query.urls), "full_content": True, "session_id": _SESSION}

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        return tool_request(self.address, "web_fetch", self.page_fields(query))

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        return super().parse_pages(_tool_result(reply), query)


class Parallel(_ParallelApi):
    default_base_url = "https://api.parallel.ai"
    cheapest_options: ClassVar = {"mode": "fast"}
    key_variable = "PARALLEL_API_KEY"
    key_url = "https://platform.parallel.ai"
    free = Free(money=5, then_billed=True)
    anonymous_tier = ParallelAnonymous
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
            **super().search_fields(query),
            "mode": self.settings.mode,
            "advanced_settings": given(advanced),
        }

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        policy = {"timeout_seconds": self.page_seconds(query)}
        if query.fresh:
            policy |= {"max_age_seconds": _LEAST_MAX_AGE, "disable_cache_fallback": True}
        advanced = {"full_content": True, "fetch_policy": policy}
        return {"urls": query.urls, "advanced_settings": advanced}

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        refusal.own = reply.get("code") == _UNAUTHENTICATED or reply.get("type") == "error"


def _tool_result(reply: Reply) -> Reply:
    """A tool's result has the shape of the REST API's reply."""
    tool = ToolReply(reply.http)
    if tool.failed:
        limited = _LIMITED in tool.said
        refusal = tool.refusal(429 if limited else None)
        refusal.wait = _LIMITED_SECONDS if limited else None
        raise refusal.as_error(reply.http)
    return Reply(reply.http, tool.data or {})
