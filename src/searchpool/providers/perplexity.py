"""Perplexity's Search API. It answers 401 both to a bad key and when credit is spent."""

import datetime
from typing import Literal

from searchpool.providers import api


class PerplexitySettings(api.Settings):
    search_mode: Literal["web", "academic", "sec"] | None = api.option(
        None, "Has no effect: the Search API does not take it."
    )
    search_context_size: Literal["low", "medium", "high"] | None = api.option(
        None, "How much text each result holds."
    )


class Perplexity(api.JsonApi[PerplexitySettings]):
    name = "perplexity"
    title = "Perplexity"
    default_base_url = "https://api.perplexity.ai"
    key_variable = "PERPLEXITY_API_KEY"
    list_price = 0.005
    key_url = "https://www.perplexity.ai/account/api"
    capabilities = api.Capabilities(
        include_domains=20,
        exclude_domains=20,
        both_domain_lists=False,
        time_ranges=api.EVERY_RANGE,
        start_date=True,
        end_date=True,
        country=True,
        language=True,
    )

    hit_fields = api.HitFields(published="date")
    errors = api.Errors(code="error.type", quota_exhausted=("insufficient_quota",))

    def search_fields(self, query: api.Query) -> api.Json:
        excluded = (f"-{domain}" for domain in query.exclude_domains)
        return {
            "query": query.text,
            "max_results": query.count,
            "country": query.country,
            "search_language_filter": [api.base_language(query)] if query.language else None,
            "search_domain_filter": [*query.include_domains, *excluded],
            "search_recency_filter": query.time_range,
            "search_after_date_filter": _american(query.start_date),
            "search_before_date_filter": _american(query.end_date),
            "search_context_size": self.settings.search_context_size,
        }

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        found = super().parse_search(reply, query)
        if self.settings.search_mode:
            found.notices.append(
                api.Message("field_ignored", field="search_mode", provider=self.name)
            )
        return found

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        # Perplexity's own front server has also refused keys, with a stock HTML page.
        front_server = not self.settings.base_url and b"<center>openresty" in reply.http.body
        refusal.own = bool(reply.at("error.type")) or front_server


def _american(day: datetime.date | None) -> str | None:
    return f"{day.month:02}/{day.day:02}/{day.year:04}" if day else None
