"""Serper, for Google's results. It answers 403 to a bad key, and 400 when credit is spent."""

from typing import Any

from searchpool.models import AttemptCode
from searchpool.providers.base import PageQuery, PageResults
from searchpool.providers.json_api import (
    Errors,
    HitFields,
    JsonReader,
    JsonUsage,
    google_locale,
    google_range,
)
from searchpool.providers.replies import Refusal, Reply, fault, page
from searchpool.providers.settings import Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, ProviderQuery

# Most pages cost 2 credits, but a hard one costs more. Reserving the most keeps within any cap.
_MOST_PAGE_CREDITS = 10
_RESULTS_FOR_ONE_CREDIT = 10


class Serper(JsonReader[Settings], JsonUsage[Settings]):
    name = "serper"
    title = "Serper"
    default_base_url = "https://google.serper.dev"
    default_reader_url = "https://scrape.serper.dev"
    key_variable = "SERPER_API_KEY"
    list_price = 0.001
    key_url = "https://serper.dev/api-keys"
    usage_documented = False
    reads_on_another_host = True
    capabilities = Capabilities(
        results_with_operators=10,  # A free key's limit. Nothing shows whether a key is free.
        results_at_base_price=_RESULTS_FOR_ONE_CREDIT,
        site_operator=True,
        time_ranges=EVERY_RANGE,
        country=True,
        language=True,
    )

    key_header = "X-API-KEY"
    results_path = "organic"
    hit_fields = HitFields(url="link", published="date")
    credits_path = "credits"
    page_route = "/"
    usage_route = "/account"
    errors = Errors(code=None, text=("message",))

    def credits(self, query: ProviderQuery) -> float:
        return 1 if query.count <= _RESULTS_FOR_ONE_CREDIT else 2

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        fields = {"q": query.text, "num": query.count, "tbs": google_range(query)}
        return fields | google_locale(query)

    def page_credits(self, query: PageQuery) -> float:
        return _MOST_PAGE_CREDITS

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        return {"url": query.urls[0], "includeMarkdown": True}

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        said = reply.text("message")
        # Only the wording tells a page's 500 from Serper's own. A 404 may come from either.
        if said.startswith("Scraping failed") or (said and reply.get("statusCode") == 404):
            return query.for_all(fault(said), credits=0)
        self.raise_for_error(reply)
        outcome = page(reply.required_text("markdown", "text"), reply.at("metadata.title"))
        return query.for_all(outcome, reply.amount("credits"))

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        # There is no code: only the wording tells whether the key is at fault.
        if reply.status == 400 and "not enough credits" in refusal.text.lower():
            refusal.kind = AttemptCode.QUOTA_EXHAUSTED
        elif reply.status == 403 and refusal.text.startswith("Unauthorized"):
            refusal.kind = AttemptCode.BAD_KEY
        # Many proxies also send only the message "Unauthorized", but without the full stop.
        refusal.own = bool(reply.get("statusCode")) or refusal.text.startswith("Unauthorized.")
