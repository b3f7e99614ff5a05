"""Linkup. Spent credit is a 429, and a search that finds nothing a 400."""

from types import MappingProxyType
from typing import Literal

from pydantic import Field

from searchpool.models import AttemptCode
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
from searchpool.providers.fields import bearer, given, iso
from searchpool.providers.replies import (
    ReportsUsage,
    as_text,
    dig,
    failure,
    fault,
    first_text,
    for_all,
    meaning,
    page,
    prepaid,
    required_list,
    unreadable,
    with_faults,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance

# Linkup states no limit for its domain lists, so these are modest.
_CAPABILITIES = Capabilities(
    include_domains=50, exclude_domains=50, start_date=True, end_date=True, single_day=False
)
_NOTHING_FOUND = "SEARCH_QUERY_NO_RESULT"
_DOLLARS_A_PAGE = 0.005
_CODES = {
    "UNAUTHORIZED": AttemptCode.BAD_KEY,
    "IP_NOT_WHITELISTED": AttemptCode.BAD_KEY,
    "INSUFFICIENT_FUNDS_CREDITS": AttemptCode.QUOTA_EXHAUSTED,
    "EXCEED_BUDGET_LIMIT": AttemptCode.QUOTA_EXHAUSTED,
}
_ADVICE = {"IP_NOT_WHITELISTED": "Allow this machine's address for the key in Linkup's console."}


class LinkupOptions(Options):
    depth: Literal["flash", "fast", "standard", "deep"] = Field(
        default="standard", description="How hard Linkup searches; `deep` is slower and dearer."
    )


class LinkupSettings(LinkupOptions, Settings):
    pass


class Linkup(Provider[LinkupSettings], ReportsUsage, Reader):
    name = "linkup"
    title = "Linkup"
    options_type = LinkupOptions
    settings_type = LinkupSettings
    default_base_url = "https://api.linkup.so"
    cheapest_options = MappingProxyType({"depth": "standard"})
    key_variable = "LINKUP_API_KEY"
    key_url = "https://app.linkup.so"

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def credit_price(self, query: ProviderQuery | None = None) -> float:
        """A credit is one search, whatever its depth."""
        return 0.05 if self.settings.depth == "deep" else 0.005

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        body = {
            "q": query.text,
            "depth": self.settings.depth,
            "outputType": "searchResults",
            "maxResults": query.count,
            "includeDomains": list(query.include_domains),
            "excludeDomains": list(query.exclude_domains),
            "fromDate": iso(query.start_date),
            "toDate": iso(query.end_date),
        }
        url = f"{self.base_url}/v1/search"
        return HttpRequest("POST", url, bearer(credential), json=given(body))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if dig(body, "error", "code") == _NOTHING_FOUND:
            return ProviderResults([])
        if reply.status != 200:
            raise _refusal(reply, dig(body, "error"))
        hits = [
            Hit(url=result.get("url"), title=result.get("name"), snippet=result.get("content"))
            for result in required_list(reply, dig(body, "results"))
            if result.get("type") != "image"
        ]
        return ProviderResults(hits)

    def page_credits(self, query: PageQuery) -> float:
        return round(_DOLLARS_A_PAGE / self.credit_price(), 6)

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        # Without scripts it costs a fifth, but then fails where a plain download does.
        body = {"url": query.urls[0], "renderJs": True}
        return HttpRequest("POST", f"{self.base_url}/v1/fetch", bearer(credential), json=body)

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = reply.json()
        error = dig(body, "error")
        if (code := as_text(dig(error, "code"))).startswith("FETCH_"):
            reason = first_text(error.get("message"), code)
            return for_all(query, fault(reason, final=code == "FETCH_TARGET_NOT_FOUND"), credits=0)
        if reply.status != 200:
            raise _refusal(reply, error)
        if not isinstance(text := dig(body, "markdown"), str):
            raise unreadable(reply)
        return for_all(query, page(text, None))

    def usage_request(self, credential: Credential) -> HttpRequest:
        return HttpRequest("GET", f"{self.base_url}/v1/credits/balance", bearer(credential))

    def read_usage(self, reply: HttpReply) -> Balance:
        body = reply.json()
        if reply.status != 200:
            raise _refusal(reply, dig(body, "error"))
        return prepaid(reply, dig(body, "balance"), price=self.credit_price())


def _refusal(reply: HttpReply, error: object) -> AttemptError:
    code = as_text(dig(error, "code"))
    kind = _CODES.get(code) or meaning(reply.status)
    text = with_faults(dig(error, "message"), dig(error, "details"))
    return failure(reply, kind, own=code.isupper(), code=code, text=text, advice=_ADVICE.get(code))
