"""Parallel's Search and Extract APIs."""

from types import MappingProxyType
from typing import Literal

from pydantic import Field

from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Provider,
    Reader,
)
from searchpool.providers.fields import given, iso
from searchpool.providers.replies import (
    as_amount,
    dig,
    failure,
    fault,
    first_text,
    joined,
    meaning,
    page,
    paired,
    records,
    required_list,
    site_fault,
    with_faults,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.query.text import shorten

_CAPABILITIES = Capabilities(
    query_chars=5000,
    results_at_base_price=10,
    include_domains=200,
    exclude_domains=200,
    both_domain_lists=False,
    start_date=True,
    country=True,
)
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


class Parallel(Provider[ParallelSettings], Reader):
    name = "parallel"
    title = "Parallel"
    options_type = ParallelOptions
    settings_type = ParallelSettings
    default_base_url = "https://api.parallel.ai"
    cheapest_options = MappingProxyType({"mode": "fast"})
    key_variable = "PARALLEL_API_KEY"
    key_url = "https://platform.parallel.ai"
    urls_per_call = 20

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        sources = {
            "include_domains": list(query.include_domains),
            "exclude_domains": list(query.exclude_domains),
            "after_date": iso(query.start_date),
        }
        advanced = {
            "max_results": query.count,
            "location": query.country and query.country.lower(),
            "source_policy": given(sources),
        }
        body = {
            "search_queries": [shorten(query.text, _SEARCH_QUERY_CHARS)],
            "objective": query.text,
            "mode": self.settings.mode,
            "advanced_settings": given(advanced),
        }
        headers = {"x-api-key": credential.secret}
        return HttpRequest("POST", f"{self.base_url}/v1/search", headers, json=body)

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if reply.status != 200:
            raise _refusal(reply, body)
        hits = [
            Hit(
                url=result.get("url"),
                title=result.get("title"),
                snippet=joined(result.get("excerpts")),
                published=result.get("publish_date"),
            )
            for result in required_list(reply, dig(body, "results"))
        ]
        return ProviderResults(hits)

    @property
    def _pages_a_credit(self) -> int:
        """A credit is one search, and a page costs as much as the cheapest."""
        return 1 if self.settings.mode in ("turbo", "fast") else 5

    def credit_price(self, query: ProviderQuery | None = None) -> float:
        """Each result past ten costs as much as a page."""
        return (self._pages_a_credit + (max(0, query.count - 10) if query else 0)) * _DOLLARS_A_PAGE

    def page_credits(self, query: PageQuery) -> float:
        return len(query.urls) / self._pages_a_credit

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        policy = {"timeout_seconds": self.page_seconds(query)}
        if query.fresh:
            policy |= {"max_age_seconds": _LEAST_MAX_AGE, "disable_cache_fallback": True}
        advanced = {"full_content": True, "fetch_policy": policy}
        body = {"urls": list(query.urls), "advanced_settings": advanced}
        headers = {"x-api-key": credential.secret}
        return HttpRequest("POST", f"{self.base_url}/v1/extract", headers, json=body)

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = reply.json()
        if reply.status != 200:
            raise _refusal(reply, body)
        read = [
            (r.get("url"), page(r.get("full_content"), r.get("title"), r.get("publish_date")))
            for r in required_list(reply, dig(body, "results"))
        ]
        failed = [
            (e.get("url"), site_fault(e.get("http_status_code")) or fault(e.get("error_type")))
            for e in records(body.get("errors"))
        ]
        billed = sum(as_amount(item.get("count")) or 0 for item in records(body.get("usage")))
        return PageResults(
            paired(query, read + failed), (billed or len(read)) / self._pages_a_credit
        )


def _refusal(reply: HttpReply, body: object) -> AttemptError:
    code, error = dig(body, "code"), dig(body, "error")
    text = first_text(dig(error, "message"), dig(body, "message"))
    return failure(
        reply,
        meaning(reply.status),
        own=code == _UNAUTHENTICATED or dig(body, "type") == "error",
        code=code,
        text=with_faults(text, dig(error, "detail", "errors")),
    )
