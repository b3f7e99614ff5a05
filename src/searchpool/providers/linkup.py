"""Linkup. It answers 429 when credit is spent, and 400 when a search finds nothing."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from searchpool.providers.base import Free, PageQuery, PageResults
from searchpool.providers.json_api import Errors, HitFields, JsonReader, JsonUsage
from searchpool.providers.replies import Record, Refusal, Reply, fault, page
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import Capabilities, ProviderQuery

_PAGE_PRICE = 0.005


class LinkupOptions(Options):
    depth: Literal["flash", "fast", "standard", "deep"] = Field(
        default="standard", description="How hard Linkup searches; `deep` is slower and dearer."
    )


class LinkupSettings(LinkupOptions, Settings):
    pass


class Linkup(JsonReader[LinkupSettings], JsonUsage[LinkupSettings]):
    name = "linkup"
    title = "Linkup"
    options_type = LinkupOptions
    settings_type = LinkupSettings
    default_base_url = "https://api.linkup.so"
    cheapest_options: ClassVar = {"depth": "standard"}
    key_variable = "LINKUP_API_KEY"
    key_url = "https://app.linkup.so"
    free = Free(money=20)
    # Linkup states no limit for its domain lists, so these are modest.
    capabilities = Capabilities(
        include_domains=50, exclude_domains=50, start_date=True, end_date=True, single_day=False
    )

    search_route = "/v1/search"
    no_results_code = "SEARCH_QUERY_NO_RESULT"
    hit_fields = HitFields(title="name", snippet="content")
    page_route = "/v1/fetch"
    usage_route = "/v1/credits/balance"
    balance_in_money = True
    errors = Errors(
        details="error.details",
        bad_key=("UNAUTHORIZED", "IP_NOT_WHITELISTED"),
        quota_exhausted=("INSUFFICIENT_FUNDS_CREDITS", "EXCEED_BUDGET_LIMIT"),
        advice={
            "IP_NOT_WHITELISTED": "Allow this machine's address for the key in Linkup's console."
        },
    )

    def credit_price(self, query: ProviderQuery | None = None) -> float:
        """A credit is one search, whatever its depth."""
        return 0.05 if self.settings.depth == "deep" else 0.005

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "q": query.text,
            "depth": self.settings.depth,
            "outputType": "searchResults",
            "maxResults": query.count,
            "includeDomains": query.include_domains,
            "excludeDomains": query.exclude_domains,
            "fromDate": query.start_date,
            "toDate": query.end_date,
        }

    def keeps(self, result: Record) -> bool:
        return result.get("type") != "image"

    def page_credits(self, query: PageQuery) -> float:
        return round(_PAGE_PRICE / self.credit_price(), 6)

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        # A fetch without scripts costs a fifth as much, but fails wherever a plain download does.
        return {"url": query.urls[0], "renderJs": True}

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if (code := self.error_code(reply)).startswith("FETCH_"):
            reason = reply.text("error.message") or code
            return query.for_all(fault(reason, final=code == "FETCH_TARGET_NOT_FOUND"), credits=0)
        self.raise_for_error(reply)
        return query.for_all(page(reply.required_text("markdown")))

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        refusal.own = refusal.code.isupper()
