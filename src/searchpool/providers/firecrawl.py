"""Firecrawl: search, page reading and usage figures. Its keyless tier is the same API."""

import math
import re
from dataclasses import replace

from searchpool.providers import api, base, replies
from searchpool.query.urls import as_filter, covers, locate
from searchpool.scheduling.quota import Balance

# Each page of a PDF costs a credit, so Firecrawl is told how many it may read.
_MOST_PDF_PAGES = 50
# Firecrawl buys these sites' pages from others. This is the highest rate that it publishes.
_RESOLD_CREDITS = 30
_RESOLD_SITES = as_filter(
    ["x.com", "twitter.com", "t.co", "linkedin.com", "lnkd.in", "instagram.com", "tiktok.com"]
)
# Without a code, only the wording tells what a 403 is about.
_BARRED_SITE = re.compile("site.{1,30}(?:not|no longer).{1,20}supported|not support this", re.I)


class _FirecrawlApi(api.JsonReader[api.Settings]):
    name = "firecrawl"
    title = "Firecrawl"
    default_base_url = "https://api.firecrawl.dev"
    # Firecrawl states no limit for its domain lists, so these are modest.
    capabilities = api.Capabilities(
        query_chars=500,
        results_at_base_price=10,
        include_domains=20,
        exclude_domains=20,
        both_domain_lists=False,
        time_ranges=api.EVERY_RANGE,
        country=True,
    )

    envelope = "data"
    search = api.Search("/v2/search", "data.web", optional=True, credits="creditsUsed")
    hit_fields = api.HitFields(snippet=("description",))
    pages = api.Pages(
        "/v2/scrape",
        text=("data.markdown",),
        title="data.metadata.title",
        published="data.metadata.publishedTime",
        url="data.metadata.url",
        credits="data.metadata.creditsUsed",
    )
    errors = api.Errors(
        code="code",
        text=("error",),
        details="details",
        wait="retry_after_seconds",
        bad_page=("SCRAPE_",),
        rate_limit=("CONCURRENCY_QUEUE_TIMEOUT",),  # A 408 for a call that was never started.
    )

    def credits(self, query: api.Query) -> float:
        return 2 * math.ceil(query.count / 10)

    def search_fields(self, query: api.Query) -> api.Json:
        return {
            "query": query.text,
            "limit": query.count,
            "includeDomains": query.include_domains,
            "excludeDomains": query.exclude_domains,
            "tbs": api.google_range(query),
            "country": query.country,
        }

    def page_credits(self, query: api.PageQuery) -> int:
        host, _ = locate(query.urls[0]) or ("", "")
        return max(_pdf_pages(query), _RESOLD_CREDITS * covers(_RESOLD_SITES, host))

    def page_fields(self, query: api.PageQuery) -> api.Json:
        return {
            "url": query.urls[0],
            "formats": ["markdown"],
            "parsers": [{"type": "pdf", "maxPages": _pdf_pages(query)}],
            "timeout": round(self.page_seconds(query) * 1000),
            "maxAge": 0 if query.fresh else None,
        }

    def blames_page(self, reply: api.Reply) -> bool:
        return self.reports_error(reply) and (super().blames_page(reply) or _is_barred(reply))

    def page(self, reply: api.Reply, query: api.PageQuery) -> base.Outcome:
        about, most = api.Record(reply.at("data.metadata")), _pdf_pages(query)
        page = replies.site_fault(about.get("statusCode")) or super().page(reply, query)
        if isinstance(page, api.PageText) and (about.amount("totalPages") or 0) > most:
            # After only one page, the pool should ask another reader for the whole.
            return replace(page, unread="unread_part" if most == 1 else "unread_length")
        return page

    def reports_error(self, reply: api.Reply) -> bool:
        return reply.get("success") is False

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = self.reports_error(reply) and bool(refusal.text)
        if reply.status == 403 and re.search("account.{1,20}(?:banned|suspended)", refusal.text):
            refusal.kind = api.AttemptCode.BAD_KEY
        elif reply.status == 403 and _is_barred(reply):
            refusal.kind = api.AttemptCode.BAD_REQUEST


class FirecrawlAnonymous(api.KeylessTier[api.Settings], _FirecrawlApi):
    # The tier's rate is unpublished, so it gets that of a free key.
    default_rpm = 10
    vendor_qps = 2


class Firecrawl(_FirecrawlApi, api.JsonUsage[api.Settings]):
    key_variable = "FIRECRAWL_API_KEY"
    list_price = 0.004  # On the smallest paid plan.
    key_url = "https://www.firecrawl.dev/app/api-keys"
    free = api.Free(credits=1000)
    anonymous_tier = FirecrawlAnonymous
    reports_included = True
    usage = api.Usage("/v2/team/credit-usage", "data.remainingCredits")

    def parse_usage(self, reply: api.Reply) -> Balance:
        balance = reply.prepaid(self.usage.left, plan=reply.amount("data.planCredits"))
        return replace(balance, included=balance.account)


def _is_barred(reply: api.Reply) -> bool:
    """Whether it refuses only this address, although the status is 403."""
    has_code = reply.text("code").startswith(("THIRD_PARTY_DATA_", "UNSUPPORTED_SITE"))
    return has_code or bool(_BARRED_SITE.search(reply.text("error")))


def _pdf_pages(query: api.PageQuery) -> int:
    return _MOST_PDF_PAGES if "pdf" in query.urls[0].lower() else 1
