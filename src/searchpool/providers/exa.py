"""Exa: its REST API, which takes a key, and its hosted MCP server, which is the keyless tier."""

import datetime
import re
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Literal

from searchpool.models import Cost, priced
from searchpool.providers import api, base, replies
from searchpool.providers.settings import setting
from searchpool.query.provider import PageFault, Policy, Switch

# Every published version of the API accepts this length.
_LONGEST_TEXT = 10_000
_PRICES = {"instant": 0.004, "deep-lite": 0.012, "deep": 0.012, "deep-reasoning": 0.015}
_USUAL_PRICE, _EXTRA_PRICE = 0.007, 0.001
# A credit is a search, at $0.007, and a page costs $0.001.
_PAGES_A_CREDIT = 7

_ADVANCED_TOOL = "web_search_advanced_exa"
_LIMITED = "You've hit Exa's free MCP rate limit"
_MOST_BLOCKS = 100

_PAGE_HEAD = re.compile(r"# ((?:.*\n){1,5}?)URL: .*\n?(?:Published: (.*)\n?)?(?:Author: .*\n?)?")
# This matches a page's own error, and the API's refusal of the whole call because of that page.
_PAGE_FAILED = re.compile(r"Error fetching URL|\w{1,40} error \((?:422\)|403\).{0,200}robots)")
# Page text is not escaped, so a result starts only at a title with a URL among its labels.
_BLOCK_HEAD = re.compile(
    r"^Title:.*\n(?:(?:Author|Published|Published Date):.*\n){0,2}URL:.*\n?"
    r"(?:(?:Author|Published|Published Date):.*\n?){0,2}",
    re.MULTILINE,
)


class ExaSettings(api.Settings):
    type: Literal["auto", "lite", "fast", "instant", "deep-lite", "deep", "deep-reasoning"] = (
        api.option("auto", "How hard Exa searches. The deep types cost about double.")
    )
    category: (
        Literal["company", "publication", "news", "personal site", "financial report", "people"]
        | None
    ) = api.option(None, "Only this kind of page.")
    highlights: bool = api.option(True, "Make snippets of the passages that bear on the query.")
    summary: bool = api.option(
        False, "Make snippets of Exa's summaries, which are billed per result."
    )
    start_published_date: Switch | datetime.date = api.option(
        "auto", "A fixed earliest date; `auto` follows `time_range`."
    )
    mcp_url: str = setting("https://mcp.exa.ai/mcp", "The endpoint of the anonymous tier.")

    def policy(self) -> Policy:
        if self.start_published_date == "auto":
            return super().policy()
        return replace(super().policy(), time=self.start_published_date)


class _ExaApi(api.JsonReader[ExaSettings]):
    """What both tiers share. The keyless tier's advanced tool answers as the REST API does."""

    name = "exa"
    title = "Exa"
    hit_fields = api.HitFields(
        snippet=("summary", "highlights", "text"), published="publishedDate", content="text"
    )

    @property
    def capabilities(self) -> api.Capabilities:
        category = self.settings.category
        dates = category not in ("company", "people")
        return api.Capabilities(
            include_domains=1200,
            exclude_domains=0 if category == "people" else 1200,
            domain_paths=True,
            start_date=dates,
            end_date=dates,
            topics=frozenset() if category else frozenset({"news"}),
            content=True,
        )

    def _filters(self, query: api.Query) -> api.Json:
        filters = {
            "category": self.settings.category or query.topic,
            "includeDomains": query.include_domains,
            "excludeDomains": query.exclude_domains,
            "startPublishedDate": query.start_date and f"{query.start_date}T00:00:00.000Z",
            "endPublishedDate": query.end_date and f"{query.end_date}T23:59:59.999Z",
        }
        return api.given(filters)

    def _text_chars(self, query: api.Query) -> int:
        """With no highlights, the snippet's passages are chosen from the text."""
        needs_text = query.content or not self.settings.highlights
        return _LONGEST_TEXT if needs_text else _snippet_chars(query)

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        hits = self.hits(reply.required_list("results"), query)
        codes = [notice.get("code") for notice in reply.records("notices")]
        notices = [api.Message("exa_relaxed")] if "RESTRICTIONS_RELAXED" in codes else []
        return api.ProviderResults(hits, notices=notices, cost=_cost(reply))


class ExaAnonymous(api.KeylessTier[ExaSettings], _ExaApi):
    vendor_qps = 1

    @property
    def address(self) -> str:
        return self.settings.mcp_url

    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        if "objective" in (arguments := self.search_fields(query)):
            return api.tool_request(self.address, "web_search_exa", arguments)
        return api.tool_request(self.address, _ADVANCED_TOOL, arguments, {"tools": _ADVANCED_TOOL})

    def search_fields(self, query: api.Query) -> api.Json:
        asked, filters = {"query": query.text, "numResults": query.count}, self._filters(query)
        if not (filters or query.content or self.settings.summary):
            return asked | {"objective": query.text[:4096]}
        return {
            **asked,
            **filters,
            "textMaxCharacters": self._text_chars(query),
            "enableHighlights": self.settings.highlights,
            "highlightsMaxCharacters": _snippet_chars(query),
            "enableSummary": self.settings.summary,
        }

    def read_search(self, reply: api.HttpReply, query: api.Query) -> api.ProviderResults:
        text = self._tool_text(reply)
        if text.startswith("{"):
            return self.parse_search(api.Reply(reply, base.parse_json(text)), query)
        hits = _read_blocks(text)
        if hits or text.startswith("No search results found"):
            return api.ProviderResults(hits)
        raise replies.unreadable(reply)

    def page_request(self, query: api.PageQuery, credential: api.Credential) -> api.HttpRequest:
        # Nothing marks where a page ends, so a call takes only one.
        arguments = {"urls": [query.urls[0]], "maxCharacters": 1_000_000}  # The default is 3,000.
        return api.tool_request(self.address, "web_fetch_exa", arguments)

    def read_pages(self, reply: api.HttpReply, query: api.PageQuery) -> api.PageResults:
        """A failure spends the tier's daily calls too, so it is not free."""
        text = self._tool_text(reply, _PAGE_FAILED)
        if head := _PAGE_HEAD.match(text):
            title = head[1].removeprefix("(no title)")
            return query.for_all(replies.page(text[head.end() :], title, head[2]))
        if _PAGE_FAILED.match(text):
            return query.for_all(_page_fault(text.rpartition(": ")[2]))
        if text.startswith("No content found"):
            return query.for_all(base.NO_TEXT)
        raise replies.unreadable(reply)

    def _tool_text(self, reply: api.HttpReply, expected: re.Pattern[str] | None = None) -> str:
        """A failure raises `AttemptError`, unless its text matches `expected`."""
        tool = replies.ToolReply(reply)
        flagged = api.Record(tool.at("result._meta")).get("ai.exa/rateLimited")
        if flagged or tool.said.startswith(_LIMITED):
            refusal = tool.refusal(429)
            reset_ms = base.parse_json(reply.headers.get("x-ratelimit-reset", ""))
            if replies.retry_after(reply) is None and isinstance(reset_ms, int):
                refusal.wait = replies.as_wait(min(reset_ms, 10**15) / 1000 - reply.received_at)
            raise self.as_error(refusal, reply)
        if tool.failed and not (expected and expected.match(tool.said)):
            upstream = re.match(r"\w{1,40} error \((\d{3})\)", tool.said, re.ASCII)
            raise self.as_error(tool.refusal(int(upstream[1]) if upstream else None), reply)
        return tool.said


class Exa(_ExaApi):
    default_base_url = "https://api.exa.ai"
    key_variable = "EXA_API_KEY"
    discovered = True
    discovers_suffixes = True
    key_url = "https://dashboard.exa.ai/api-keys"
    free = api.Free(money=10)
    vendor_qps = 10
    anonymous_tier = ExaAnonymous
    urls_per_call = 100
    takes_extract_options = True

    key_header = "x-api-key"
    pages = api.Pages("/contents")
    errors = api.Errors(
        code="tag",
        text=("error",),
        bad_key=("X402_PAYMENT_REQUIRED",),  # This 402 means that no key arrived.
        bad_request=(
            "FEATURE_DISABLED",
            "PROHIBITED_CONTENT",
            "CONTENT_FILTER_ERROR",
            "ROBOTS_FILTER_FAILED",
        ),
        # With these tags, Exa refuses a whole call only because of its pages.
        bad_page=("ROBOTS_FILTER", "FETCH_DOCUMENT", "INVALID_URLS", "NO_CONTENT_FOUND"),
    )

    @property
    def capabilities(self) -> api.Capabilities:
        return replace(super().capabilities, country=True, results_at_base_price=10)

    def credit_price(self, query: api.Query | None = None) -> float:
        """Each result past ten costs extra, as does each summary."""
        settings, count = self.settings, query.count if query else 0
        summaries = count if settings.summary and settings.type != "lite" else 0
        extras = max(0, count - 10) + summaries
        return _PRICES.get(settings.type, _USUAL_PRICE) + extras * _EXTRA_PRICE

    def page_credit_price(self) -> float:
        return _USUAL_PRICE

    def quota_resets_at(self, now: float) -> float:
        return base.next_month(now)

    def search_fields(self, query: api.Query) -> api.Json:
        settings = self.settings
        summarises = settings.summary and settings.type != "lite"
        contents = {
            "text": {"maxCharacters": self._text_chars(query)},
            "highlights": {"maxCharacters": _snippet_chars(query)} if settings.highlights else None,
            "summary": {"query": query.text} if summarises else None,
        }
        return {
            "query": query.text,
            "type": settings.type,
            "numResults": query.count,
            "userLocation": query.country,
            "contents": api.given(contents),
            **self._filters(query),
        }

    def page_credits(self, query: api.PageQuery) -> float:
        return len(query.urls) / _PAGES_A_CREDIT

    def page_fields(self, query: api.PageQuery) -> api.Json:
        wanted = {"highlights": {"query": query.text}} if query.text else {"text": True}
        live = {"maxAgeHours": 0, "livecrawlTimeout": round(self.page_seconds(query) * 1000)}
        return {"urls": query.urls, **wanted, **(live if query.fresh else {})}

    def parse_pages(self, reply: api.Reply, query: api.PageQuery) -> api.PageResults:
        # `id` is the URL that was asked for, and `url` the one that it led to.
        results = map(api.Record, reply.required_list("results"))
        read = [(result.text("id", "url"), _page(result, query)) for result in results]
        failed = [
            (s.text("id"), _page_fault(s.at("error.tag"), s.at("error.httpStatusCode")))
            for s in reply.records("statuses")
            if s.get("status") == "error"
        ]
        credits = min(len(read), len(query.urls)) / _PAGES_A_CREDIT
        return api.PageResults(query.paired([*read, *failed]), credits, _cost(reply))

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        identified = reply.text("tag") or (refusal.text and reply.get("requestId"))
        # Older errors have no tag and no id, so only their wording shows that they are Exa's.
        refusal.own = bool(identified or re.search("(?i)api.key|credits", refusal.text))
        refusal.key_only = refusal.code == "API_KEY_BUDGET_EXCEEDED"


def _snippet_chars(query: api.Query) -> int:
    return min(query.snippet_chars or _LONGEST_TEXT, _LONGEST_TEXT)


def _read_blocks(text: str) -> list[api.Hit]:
    """The results in the plain tool's text."""
    heads = list(islice(_BLOCK_HEAD.finditer(text), _MOST_BLOCKS))
    hits = []
    for head, following in zip_longest(heads, heads[1:]):
        lines = (line.partition(":") for line in head[0].split("\n"))
        labels = {label: value.strip() for label, _, value in lines if value.strip() != "N/A"}
        body = text[head.end() : following and following.start()].strip().removesuffix("---")
        snippet = body.removeprefix("Text:" if body.startswith("Text:") else "Highlights:")
        published = labels.get("Published") or labels.get("Published Date")
        hits.append(api.Hit(labels.get("URL"), labels.get("Title"), snippet.strip(), published))
    return hits


def _page(result: api.Record, query: api.PageQuery) -> base.Outcome:
    image, favicon = result.text("image"), result.text("favicon")
    pictures = {
        "images": [image] if image and query.include_images else None,
        "favicon": favicon if query.include_favicon else None,
    }
    text, extras = result.text("highlights", "text"), api.given(pictures) or None
    found = replies.page(text, result.get("title"), result.get("publishedDate"), extras=extras)
    return base.found_at(result.get("url"), found)


def _page_fault(tag: object, status: object = None) -> PageFault:
    if "TIMEOUT" in str(tag):  # Its status is Exa's own, since the site gave none.
        return replies.fault(tag)
    return replies.site_fault(status or (tag == "CRAWL_NOT_FOUND" and 404)) or replies.fault(tag)


def _cost(reply: api.Reply) -> Cost | None:
    return priced(1, reply.amount("costDollars.total"), "USD")
