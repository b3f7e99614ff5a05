"""Perplexity's Search API. Spent credit is a 401, like a bad key."""

import datetime
from typing import Literal

from pydantic import Field

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import Credential, HttpReply, HttpRequest, Provider
from searchpool.providers.fields import (
    base_language,
    bearer,
    given,
)
from searchpool.providers.replies import dig, failure, meaning, required_list
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults

_CAPABILITIES = Capabilities(
    include_domains=20,
    exclude_domains=20,
    both_domain_lists=False,
    time_ranges=EVERY_RANGE,
    start_date=True,
    end_date=True,
    country=True,
    language=True,
)


class PerplexityOptions(Options):
    search_mode: Literal["web", "academic", "sec"] | None = Field(
        default=None, description="Has no effect: the Search API does not take it."
    )
    search_context_size: Literal["low", "medium", "high"] | None = Field(
        default=None, description="How much text each result holds."
    )


class PerplexitySettings(PerplexityOptions, Settings):
    pass


class Perplexity(Provider[PerplexitySettings]):
    name = "perplexity"
    title = "Perplexity"
    options_type = PerplexityOptions
    settings_type = PerplexitySettings
    default_base_url = "https://api.perplexity.ai"
    key_variable = "PERPLEXITY_API_KEY"
    list_price = 0.005
    key_url = "https://www.perplexity.ai/account/api"

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        body = {
            "query": query.text,
            "max_results": query.count,
            "country": query.country,
            "search_language_filter": [base_language(query)] if query.language else None,
            "search_domain_filter": [
                *query.include_domains,
                *(f"-{d}" for d in query.exclude_domains),
            ],
            "search_recency_filter": query.time_range,
            "search_after_date_filter": _american(query.start_date),
            "search_before_date_filter": _american(query.end_date),
            "search_context_size": self.settings.search_context_size,
        }
        return HttpRequest("POST", f"{self.base_url}/search", bearer(credential), json=given(body))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if reply.status != 200:
            code = dig(body, "error", "type")
            spent = code == "insufficient_quota"
            kind = AttemptCode.QUOTA_EXHAUSTED if spent else meaning(reply.status)
            # Perplexity's own front server has also refused keys, with a stock page.
            own = bool(code) or (not self.settings.base_url and b"<center>openresty" in reply.body)
            raise failure(reply, kind, own=own, code=code, text=dig(body, "error", "message"))
        hits = [
            Hit(
                url=result.get("url"),
                title=result.get("title"),
                snippet=result.get("snippet"),
                published=result.get("date"),
            )
            for result in required_list(reply, dig(body, "results"))
        ]
        found = ProviderResults(hits)
        if self.settings.search_mode:
            found.notices.append(Message("field_ignored", field="search_mode", provider=self.name))
        return found


def _american(day: datetime.date | None) -> str | None:
    return f"{day.month:02}/{day.day:02}/{day.year:04}" if day else None
