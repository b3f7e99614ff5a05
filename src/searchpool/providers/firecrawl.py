"""Firecrawl: search, page reading and usage figures."""

import math
import re
from typing import Any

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
from searchpool.providers.fields import bearer, given, google_range
from searchpool.providers.replies import (
    ReportsUsage,
    as_amount,
    as_text,
    dig,
    failure,
    fault,
    for_all,
    meaning,
    optional_list,
    page,
    prepaid,
    site_fault,
    unreadable,
    with_faults,
)
from searchpool.providers.settings import Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance

# Firecrawl states no limit for its domain lists, so these are modest.
_CAPABILITIES = Capabilities(
    query_chars=500,
    results_at_base_price=10,
    include_domains=20,
    exclude_domains=20,
    both_domain_lists=False,
    time_ranges=EVERY_RANGE,
    country=True,
)
# Each page of a PDF costs a credit, so Firecrawl is told how many it may read.
_MOST_PDF_PAGES = 50
# Only the wording tells what a 403 is about.
_BANNED = re.compile("account.{1,20}(?:banned|suspended)")
_BARRED_SITE = re.compile("site.{1,30}(?:not|no longer).{1,20}supported|not support this", re.I)


class Firecrawl(Provider[Settings], ReportsUsage, Reader):
    name = "firecrawl"
    title = "Firecrawl"
    default_base_url = "https://api.firecrawl.dev"
    key_variable = "FIRECRAWL_API_KEY"
    list_price = 0.004  # On the smallest paid plan.
    key_url = "https://www.firecrawl.dev/app/api-keys"

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def credits(self, query: ProviderQuery) -> float:
        return 2 * math.ceil(query.count / 10)

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        body = {
            "query": query.text,
            "limit": query.count,
            "includeDomains": list(query.include_domains),
            "excludeDomains": list(query.exclude_domains),
            "tbs": google_range(query),
            "country": query.country,
        }
        url = f"{self.base_url}/v2/search"
        return HttpRequest("POST", url, bearer(credential), json=given(body))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = _accepted(reply)
        hits = [
            Hit(url=result.get("url"), title=result.get("title"), snippet=result.get("description"))
            for result in optional_list(reply, body["data"].get("web"))
        ]
        return ProviderResults(hits, credits=as_amount(body.get("creditsUsed")))

    def page_credits(self, query: PageQuery) -> int:
        return _MOST_PDF_PAGES if "pdf" in query.urls[0].lower() else 1

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        body = {
            "url": query.urls[0],
            "formats": ["markdown"],
            "parsers": [{"type": "pdf", "maxPages": self.page_credits(query)}],
            "timeout": round(self.page_seconds(query) * 1000),
            "maxAge": 0 if query.fresh else None,
        }
        url = f"{self.base_url}/v2/scrape"
        return HttpRequest("POST", url, bearer(credential), json=given(body))

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        if reason := _page_refusal(reply.json()):
            return for_all(query, fault(reason), credits=0)
        data = _accepted(reply)["data"]
        text, about = as_text(data.get("markdown")), data.get("metadata")
        failed, most = site_fault(dig(about, "statusCode")), self.page_credits(query)
        if text and (total := as_amount(dig(about, "totalPages")) or 0) > most:
            cut = f"Only {most} of this PDF's {total:.0f} pages were read."
            text += f"\n\n[{cut}]"
            if most == 1:  # Its URL gave no sign of a PDF. Another reader may give it whole.
                failed = fault(cut)
        outcome = failed or page(text, dig(about, "title"), dig(about, "publishedTime"))
        return for_all(query, outcome, as_amount(dig(about, "creditsUsed")))

    def usage_request(self, credential: Credential) -> HttpRequest:
        return HttpRequest("GET", f"{self.base_url}/v2/team/credit-usage", bearer(credential))

    def read_usage(self, reply: HttpReply) -> Balance:
        figures = _accepted(reply)["data"]
        return prepaid(reply, figures.get("remainingCredits"), plan=figures.get("planCredits"))


def _accepted(reply: HttpReply) -> Any:
    body = reply.json()
    if reply.status != 200 or dig(body, "success") is False:
        raise _refusal(reply, body)
    if not isinstance(dig(body, "data"), dict):
        raise unreadable(reply)
    return body


def _page_refusal(body: object) -> str:
    """Why the page could not be read, if that is the trouble. It may come with any status."""
    code, text = as_text(dig(body, "code")), as_text(dig(body, "error"))
    if dig(body, "success") is False and (code.startswith("SCRAPE_") or _BARRED_SITE.search(text)):
        return text or code
    return ""


def _refusal(reply: HttpReply, body: object) -> AttemptError:
    kind, text = meaning(reply.status), as_text(dig(body, "error"))
    if reply.status == 403 and _BANNED.search(text):
        kind = AttemptCode.BAD_KEY
    elif reply.status == 403 and _BARRED_SITE.search(text):
        kind = AttemptCode.BAD_REQUEST
    own = dig(body, "success") is False and bool(text)
    text = with_faults(text, dig(body, "details"))
    return failure(reply, kind, own=own, code=dig(body, "code"), text=text)
