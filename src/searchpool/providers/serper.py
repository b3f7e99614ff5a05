"""Serper, which returns Google's results. A bad key is a 403, and spent credit a 400."""

from typing import Any

from searchpool.models import AttemptCode
from searchpool.providers.base import (
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Provider,
    Reader,
)
from searchpool.providers.fields import given, google_locale, google_range
from searchpool.providers.replies import (
    ReportsUsage,
    as_amount,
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
)
from searchpool.providers.settings import Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance

_SCRAPER_URL = "https://scrape.serper.dev"
# Most pages cost 2. A hard one costs more, and only the most that is billed keeps a cap.
_MOST_PAGE_CREDITS = 10
_RESULTS_FOR_ONE_CREDIT = 10
_CAPABILITIES = Capabilities(
    results_with_operators=10,  # A free key is refused more, and nothing shows that a key is free.
    results_at_base_price=_RESULTS_FOR_ONE_CREDIT,
    site_operator=True,
    time_ranges=EVERY_RANGE,
    country=True,
    language=True,
)


class Serper(Provider[Settings], ReportsUsage, Reader):
    name = "serper"
    title = "Serper"
    default_base_url = "https://google.serper.dev"
    key_variable = "SERPER_API_KEY"
    list_price = 0.001
    key_url = "https://serper.dev/api-keys"
    usage_documented = False
    reads_on_another_host = True

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def credits(self, query: ProviderQuery) -> float:
        return 1 if query.count <= _RESULTS_FOR_ONE_CREDIT else 2

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        body = {"q": query.text, "num": query.count, "tbs": google_range(query)} | google_locale(
            query
        )
        headers = {"X-API-KEY": credential.secret}
        return HttpRequest("POST", f"{self.base_url}/search", headers, json=given(body))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = _accepted(reply)
        hits = [
            Hit(
                url=result.get("link"),
                title=result.get("title"),
                snippet=result.get("snippet"),
                published=result.get("date"),
            )
            for result in required_list(reply, dig(body, "organic"))
        ]
        return ProviderResults(hits, credits=as_amount(body.get("credits")))

    def page_credits(self, query: PageQuery) -> float:
        return _MOST_PAGE_CREDITS

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        host = _SCRAPER_URL if self.base_url == self.default_base_url else self.base_url
        body = {"url": query.urls[0], "includeMarkdown": True}
        return HttpRequest("POST", f"{host}/", {"X-API-KEY": credential.secret}, json=body)

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = reply.json()
        said = as_text(dig(body, "message"))
        # Only the wording tells a page's 500 from Serper's own. A 404 may be either's.
        if said.startswith("Scraping failed") or (said and body.get("statusCode") == 404):
            return for_all(query, fault(said), credits=0)
        body = _accepted(reply)
        texts = dig(body, "markdown"), dig(body, "text")
        if not any(isinstance(text, str) for text in texts):
            raise unreadable(reply)
        outcome = page(first_text(*texts), dig(body, "metadata", "title"))
        return for_all(query, outcome, as_amount(body.get("credits")))

    def usage_request(self, credential: Credential) -> HttpRequest:
        return HttpRequest("GET", f"{self.base_url}/account", {"X-API-KEY": credential.secret})

    def read_usage(self, reply: HttpReply) -> Balance:
        return prepaid(reply, dig(_accepted(reply), "balance"))


def _accepted(reply: HttpReply) -> Any:
    body = reply.json()
    if reply.status == 200:
        return body
    text = as_text(dig(body, "message"))
    kind = meaning(reply.status)
    # There is no code: only the wording tells whether the key is at fault.
    if reply.status == 400 and "not enough credits" in text.lower():
        kind = AttemptCode.QUOTA_EXHAUSTED
    elif reply.status == 403 and text.startswith("Unauthorized"):
        kind = AttemptCode.BAD_KEY
    # Many gateways send a lone message too, but without the full stop.
    own = bool(dig(body, "statusCode")) or text.startswith("Unauthorized.")
    raise failure(reply, kind, own=own, text=text)
