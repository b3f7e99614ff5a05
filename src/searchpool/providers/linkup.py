"""Linkup. It answers 429 when credit is spent, and 400 when a search finds nothing."""

from typing import ClassVar, Literal

from searchpool.providers import api

_PAGE_PRICE = 0.005


class LinkupSettings(api.Settings):
    depth: Literal["flash", "fast", "standard", "deep"] = api.option(
        "standard", "How hard Linkup searches; `deep` is slower and dearer."
    )


class Linkup(api.JsonReader[LinkupSettings], api.JsonUsage[LinkupSettings]):
    name = "linkup"
    title = "Linkup"
    default_base_url = "https://api.linkup.so"
    cheapest_options: ClassVar = {"depth": "standard"}
    key_variable = "LINKUP_API_KEY"
    key_url = "https://app.linkup.so"
    free = api.Free(money=20)
    # Linkup states no limit for its domain lists, so these are modest.
    capabilities = api.Capabilities(
        include_domains=50, exclude_domains=50, start_date=True, end_date=True, single_day=False
    )

    search = api.Search("/v1/search")
    hit_fields = api.HitFields(title="name", snippet=("content",))
    pages = api.Pages("/v1/fetch", text=("markdown",))
    usage = api.Usage("/v1/credits/balance", in_money=True)
    errors = api.Errors(
        details="error.details",
        bad_key=("UNAUTHORIZED", "IP_NOT_WHITELISTED"),
        quota_exhausted=("INSUFFICIENT_FUNDS_CREDITS", "EXCEED_BUDGET_LIMIT"),
        bad_page=("FETCH_",),
        page_gone="FETCH_TARGET_NOT_FOUND",
        no_results="SEARCH_QUERY_NO_RESULT",
        advice={
            "IP_NOT_WHITELISTED": "Allow this machine's address for the key in Linkup's console."
        },
    )

    def credit_price(self, query: api.Query | None = None) -> float:
        """A credit is one search, whatever its depth."""
        return 0.05 if self.settings.depth == "deep" else 0.005

    def search_fields(self, query: api.Query) -> api.Json:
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

    def hits(self, results: list[api.Json], query: api.Query) -> list[api.Hit]:
        return super().hits([each for each in results if each.get("type") != "image"], query)

    def page_credits(self, query: api.PageQuery) -> float:
        return round(_PAGE_PRICE / self.credit_price(), 6)

    def page_fields(self, query: api.PageQuery) -> api.Json:
        # A fetch without scripts costs a fifth as much, but fails wherever a plain download does.
        return {"url": query.urls[0], "renderJs": True}

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = refusal.code.isupper()
