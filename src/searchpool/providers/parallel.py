"""Parallel: its Search and Extract APIs, and its MCP server, which is the keyless tier."""

import hashlib
import platform
import sys
from typing import ClassVar, Literal

from searchpool.providers import api
from searchpool.providers.replies import ToolReply, fault, page, site_fault
from searchpool.providers.settings import setting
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


class ParallelSettings(api.Settings):
    mode: Literal["turbo", "fast", "basic", "advanced"] = api.option(
        "advanced", "`turbo` and `fast` cost a fifth of the others."
    )
    mcp_url: str = setting("https://mcp.parallel.ai/mcp", "The endpoint of the anonymous tier.")


class _ParallelApi(api.JsonReader[ParallelSettings]):
    name = "parallel"
    title = "Parallel"
    urls_per_call = 20
    hit_fields = api.HitFields(snippet=("excerpts",), published="publish_date")

    def search_fields(self, query: api.Query) -> api.Json:
        return {
            "search_queries": [shorten(query.text, _SEARCH_QUERY_CHARS)],
            "objective": query.text,
        }

    def parse_pages(self, reply: api.Reply, query: api.PageQuery) -> api.PageResults:
        read = [
            (r.get("url"), page(r.get("full_content"), r.get("title"), r.get("publish_date")))
            for r in reply.required_list("results")
        ]
        failed = [
            (e.get("url"), site_fault(e.get("http_status_code")) or fault(e.get("error_type")))
            for e in reply.records("errors")
        ]
        billed = sum(item.amount("count") or 0 for item in reply.records("usage")) or len(read)
        return api.PageResults(query.paired(read + failed), billed / self._pages_a_credit)

    def page_credits(self, query: api.PageQuery) -> float:
        return len(query.urls) / self._pages_a_credit

    @property
    def _pages_a_credit(self) -> int:
        """A credit is one search, and a page costs as much as the cheapest."""
        return 1 if self.settings.mode in ("turbo", "fast") else 5


class ParallelAnonymous(api.KeylessTier[ParallelSettings], _ParallelApi):
    # The tier's rate is unpublished. Ten to 25 quick calls have reached it.
    default_rpm = 10
    vendor_qps = 2
    capabilities = api.Capabilities(query_chars=5000, results=10)

    @property
    def address(self) -> str:
        return self.settings.mcp_url

    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        arguments = self.search_fields(query) | {"session_id": _SESSION}
        return api.tool_request(self.address, "web_search", arguments)

    def read_search(self, reply: api.HttpReply, query: api.Query) -> api.ProviderResults:
        return self.parse_search(self._tool_result(reply), query)

    def page_request(self, query: api.PageQuery, credential: api.Credential) -> api.HttpRequest:
        arguments = {"urls": list(query.urls), "full_content": True, "session_id": _SESSION}
        return api.tool_request(self.address, "web_fetch", arguments)

    def read_pages(self, reply: api.HttpReply, query: api.PageQuery) -> api.PageResults:
        return self.parse_pages(self._tool_result(reply), query)

    def _tool_result(self, reply: api.HttpReply) -> api.Reply:
        """A tool's result has the shape of the REST API's reply."""
        if not (tool := ToolReply(reply)).failed:
            return api.Reply(reply, tool.data or {})
        limited = api.Refusal(api.AttemptCode.RATE_LIMIT, own=True, wait=_LIMITED_SECONDS)
        raise self.as_error(limited if _LIMITED in tool.said else tool.refusal(), reply)


class Parallel(_ParallelApi):
    default_base_url = "https://api.parallel.ai"
    cheapest_options: ClassVar = {"mode": "fast"}
    key_variable = "PARALLEL_API_KEY"
    key_url = "https://platform.parallel.ai"
    free = api.Free(money=5, then_billed=True)
    anonymous_tier = ParallelAnonymous
    capabilities = api.Capabilities(
        query_chars=5000,
        results_at_base_price=10,
        include_domains=200,
        exclude_domains=200,
        both_domain_lists=False,
        start_date=True,
        country=True,
    )

    key_header = "x-api-key"
    search = api.Search("/v1/search")
    pages = api.Pages("/v1/extract")
    errors = api.Errors(
        code="code", text=("error.message", "message"), details="error.detail.errors"
    )

    def credit_price(self, query: api.Query | None = None) -> float:
        """Each result past ten costs as much as a page."""
        return (self._pages_a_credit + (max(0, query.count - 10) if query else 0)) * _DOLLARS_A_PAGE

    def search_fields(self, query: api.Query) -> api.Json:
        sources = {
            "include_domains": query.include_domains,
            "exclude_domains": query.exclude_domains,
            "after_date": query.start_date,
        }
        advanced = {
            "max_results": query.count,
            "location": query.country and query.country.lower(),
            "source_policy": api.given(sources),
        }
        return {
            **super().search_fields(query),
            "mode": self.settings.mode,
            "advanced_settings": api.given(advanced),
        }

    def page_fields(self, query: api.PageQuery) -> api.Json:
        live = {"max_age_seconds": _LEAST_MAX_AGE, "disable_cache_fallback": True}
        policy = {"timeout_seconds": self.page_seconds(query), **(live if query.fresh else {})}
        advanced = {"full_content": True, "fetch_policy": policy}
        return {"urls": query.urls, "advanced_settings": advanced}

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = reply.get("code") == _UNAUTHENTICATED or reply.get("type") == "error"
