"""Exa: its REST API, which takes a key, and its hosted MCP server, which is the keyless tier."""

import datetime
import re
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, Literal

from pydantic import Field

from searchpool.messages import Message
from searchpool.models import Cost, priced
from searchpool.providers.base import (
    NO_TEXT,
    Credential,
    Free,
    HttpReply,
    HttpRequest,
    Outcome,
    PageQuery,
    PageResults,
    found_at,
    next_month,
    parse_json,
)
from searchpool.providers.json_api import Errors, JsonReader, KeylessTier, given
from searchpool.providers.mcp import ToolReply, tool_request
from searchpool.providers.replies import (
    Record,
    Refusal,
    Reply,
    as_wait,
    fault,
    page,
    retry_after,
    unreadable,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import (
    Capabilities,
    Hit,
    PageFault,
    Policy,
    ProviderQuery,
    ProviderResults,
    Switch,
)

# Every published version of the API accepts this length.
_LONGEST_TEXT = 10_000
_PRICES = {"instant": 0.004, "deep-lite": 0.012, "deep": 0.012, "deep-reasoning": 0.015}
_USUAL_PRICE, _EXTRA_PRICE = 0.007, 0.001
# A credit is a search, at $0.007, and a page costs $0.001.
_PAGES_A_CREDIT = 7
# With these tags, Exa refuses a whole call only because of its pages.
_PAGE_TAGS = ("ROBOTS_FILTER_FAILED", "FETCH_DOCUMENT_ERROR", "INVALID_URLS", "NO_CONTENT_FOUND")
# Older errors have no tag and no id, so only their wording shows that they are Exa's.
_OWN_WORDING = re.compile("api.key|credits", re.IGNORECASE)

_PLAIN_TOOL = "web_search_exa"
_ADVANCED_TOOL = "web_search_advanced_exa"
_FETCH_TOOL = "web_fetch_exa"

_LIMITED = "You've hit Exa's free MCP rate limit"
_UPSTREAM_STATUS = re.compile(r"\w{1,40} error \((\d{3})\)", re.ASCII)
_NOTHING_FOUND = "No search results found"
_NOTHING_READ = "No content found"
_MOST_BLOCKS = 100
# The fetch tool's own default is 3,000.
_MOST_PAGE_CHARS = 1_000_000

_PAGE_HEAD = re.compile(r"# ((?:.*\n){1,5}?)URL: .*\n?(?:Published: (.*)\n?)?(?:Author: .*\n?)?")
# This matches a page's own error, and the API's refusal of the whole call because of that page.
_PAGE_FAILED = re.compile(r"Error fetching URL|\w{1,40} error \((?:422\)|403\).{0,200}robots)")
# Page text is not escaped, so a result starts only at a title with a URL among its labels.
_BLOCK_HEAD = re.compile(
    r"^Title:.*\n(?:(?:Author|Published|Published Date):.*\n){0,2}URL:.*\n?"
    r"(?:(?:Author|Published|Published Date):.*\n?){0,2}",
    re.MULTILINE,
)


class ExaOptions(Options):
    type: Literal["auto", "lite", "fast", "instant", "deep-lite", "deep", "deep-reasoning"] = Field(
        default="auto", description="How hard Exa searches. The deep types cost about double."
    )
    category: (
        Literal["company", "publication", "news", "personal site", "financial report", "people"]
        | None
    ) = Field(default=None, description="Only this kind of page.")
    highlights: bool = Field(
        default=True, description="Make snippets of the passages that bear on the query."
    )
    summary: bool = Field(
        default=False, description="Make snippets of Exa's summaries, which are billed per result."
    )
    start_published_date: Switch | datetime.date = Field(
        default="auto", description="A fixed earliest date; `auto` follows `time_range`."
    )

    def policy(self) -> Policy:
        if self.start_published_date == "auto":
            return super().policy()
        return replace(super().policy(), time=self.start_published_date)


class ExaSettings(ExaOptions, Settings):
    mcp_url: str = Field(
        default="https://mcp.exa.ai/mcp", description="The endpoint of the anonymous tier."
    )


class ExaAnonymous(KeylessTier[ExaSettings]):
    name = "exa"
    title = "Exa"
    options_type = ExaOptions
    settings_type = ExaSettings
    vendor_qps = 1

    @property
    def address(self) -> str:
        return self.settings.mcp_url

    @property
    def capabilities(self) -> Capabilities:
        return _capabilities(self.settings)

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        if "objective" in (arguments := self.search_fields(query)):
            return tool_request(self.address, _PLAIN_TOOL, arguments)
        return tool_request(self.address, _ADVANCED_TOOL, arguments, {"tools": _ADVANCED_TOOL})

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        asked, filters = (
            {"query": query.text, "numResults": query.count},
            _filters(self.settings, query),
        )
        if not (filters or query.content or self.settings.summary):
            return asked | {"objective": query.text[:4096]}
        return {
            **asked,
            **filters,
            "textMaxCharacters": _text_chars(self.settings, query),
            "enableHighlights": self.settings.highlights,
            "highlightsMaxCharacters": _snippet_chars(query),
            "enableSummary": self.settings.summary,
        }

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        text = _tool_text(reply.http)
        if text.startswith(_NOTHING_FOUND):
            return ProviderResults([])
        if text.startswith("{"):
            return _results(Reply(reply.http, parse_json(text)), query)
        if hits := _read_blocks(text):
            return ProviderResults(hits)
        raise unreadable(reply.http)

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        return tool_request(self.address, _FETCH_TOOL, self.page_fields(query))

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        # Nothing marks where a page ends, so a call takes only one.
        return {"urls": [query.urls[0]], "maxCharacters": _MOST_PAGE_CHARS}

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        """A failure spends the tier's daily calls too, so it is not free."""
        text = _tool_text(reply.http, _PAGE_FAILED)
        if head := _PAGE_HEAD.match(text):
            title = head[1].removeprefix("(no title)")
            return query.for_all(page(text[head.end() :], title, head[2]))
        if _PAGE_FAILED.match(text):
            return query.for_all(_page_fault(text.rpartition(": ")[2]))
        if text.startswith(_NOTHING_READ):
            return query.for_all(NO_TEXT)
        raise unreadable(reply.http)


class Exa(JsonReader[ExaSettings]):
    name = "exa"
    title = "Exa"
    options_type = ExaOptions
    settings_type = ExaSettings
    default_base_url = "https://api.exa.ai"
    key_variable = "EXA_API_KEY"
    discovered = True
    discovers_suffixes = True
    key_url = "https://dashboard.exa.ai/api-keys"
    free = Free(money=10)
    vendor_qps = 10
    anonymous_tier = ExaAnonymous
    urls_per_call = 100
    takes_extract_options = True

    key_header = "x-api-key"
    page_route = "/contents"
    errors = Errors(
        code="tag",
        text=("error",),
        bad_key=("X402_PAYMENT_REQUIRED",),  # This 402 means that no key arrived.
        bad_request=(
            "FEATURE_DISABLED",
            "PROHIBITED_CONTENT",
            "CONTENT_FILTER_ERROR",
            "ROBOTS_FILTER_FAILED",
        ),
    )

    @property
    def capabilities(self) -> Capabilities:
        return replace(_capabilities(self.settings), country=True, results_at_base_price=10)

    def credit_price(self, query: ProviderQuery | None = None) -> float:
        """Each result past ten costs extra, as does each summary."""
        settings, count = self.settings, query.count if query else 0
        summaries = count if settings.summary and settings.type != "lite" else 0
        extras = max(0, count - 10) + summaries
        return _PRICES.get(settings.type, _USUAL_PRICE) + extras * _EXTRA_PRICE

    def page_credit_price(self) -> float:
        return _USUAL_PRICE

    def quota_resets_at(self, now: float) -> float:
        return next_month(now)

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        settings = self.settings
        contents: dict[str, Any] = {"text": {"maxCharacters": _text_chars(settings, query)}}
        if settings.highlights:
            contents["highlights"] = {"maxCharacters": _snippet_chars(query)}
        if settings.summary and settings.type != "lite":
            contents["summary"] = {"query": query.text}
        return {
            "query": query.text,
            "type": settings.type,
            "numResults": query.count,
            "userLocation": query.country,
            "contents": contents,
            **_filters(settings, query),
        }

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        self.raise_for_error(reply)
        return _results(reply, query)

    def page_credits(self, query: PageQuery) -> float:
        return len(query.urls) / _PAGES_A_CREDIT

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        body: dict[str, Any] = {"urls": query.urls}
        body |= {"highlights": {"query": query.text}} if query.text else {"text": True}
        if query.fresh:
            body |= {"maxAgeHours": 0, "livecrawlTimeout": round(self.page_seconds(query) * 1000)}
        return body

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if reply.status != 200 and reply.get("tag") in _PAGE_TAGS:
            return query.for_all(fault(reply.get("tag")), credits=0)
        self.raise_for_error(reply)
        # `id` is the URL that was asked for, and `url` the one that it led to.
        read = [(r.text("id", "url"), _page(r, query)) for r in reply.required_list("results")]
        failed = [
            (s.text("id"), _page_fault(s.at("error.tag"), s.at("error.httpStatusCode")))
            for s in reply.records("statuses")
            if s.get("status") == "error"
        ]
        credits = min(len(read), len(query.urls)) / _PAGES_A_CREDIT
        return PageResults(query.paired([*read, *failed]), credits, _cost(reply))

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        identified = reply.text("tag") or (refusal.text and reply.get("requestId"))
        refusal.own = bool(identified or _OWN_WORDING.search(refusal.text))
        refusal.key_only = refusal.code == "API_KEY_BUDGET_EXCEEDED"


def _tool_text(reply: HttpReply, expected: re.Pattern[str] | None = None) -> str:
    """A failure raises `AttemptError`, unless its text matches `expected`."""
    tool = ToolReply(reply)
    if Record(tool.at("result._meta")).get("ai.exa/rateLimited") or tool.said.startswith(_LIMITED):
        refusal, reset_ms = (
            tool.refusal(429),
            parse_json(reply.headers.get("x-ratelimit-reset", "")),
        )
        if retry_after(reply) is None and isinstance(reset_ms, int):
            refusal.wait = as_wait(min(reset_ms, 10**15) / 1000 - reply.received_at)
        raise refusal.as_error(reply)
    if tool.failed and not (expected and expected.match(tool.said)):
        upstream = _UPSTREAM_STATUS.match(tool.said)
        raise tool.refusal(int(upstream[1]) if upstream else None).as_error(reply)
    return tool.said


def _capabilities(settings: ExaSettings) -> Capabilities:
    dates = settings.category not in ("company", "people")
    return Capabilities(
        include_domains=1200,
        exclude_domains=0 if settings.category == "people" else 1200,
        domain_paths=True,
        start_date=dates,
        end_date=dates,
        topics=frozenset() if settings.category else frozenset({"news"}),
        content=True,
    )


def _filters(settings: ExaSettings, query: ProviderQuery) -> dict[str, Any]:
    filters = {
        "category": settings.category or query.topic,
        "includeDomains": query.include_domains,
        "excludeDomains": query.exclude_domains,
        "startPublishedDate": query.start_date and f"{query.start_date}T00:00:00.000Z",
        "endPublishedDate": query.end_date and f"{query.end_date}T23:59:59.999Z",
    }
    return given(filters)


def _snippet_chars(query: ProviderQuery) -> int:
    return min(query.snippet_chars or _LONGEST_TEXT, _LONGEST_TEXT)


def _text_chars(settings: ExaSettings, query: ProviderQuery) -> int:
    """With no highlights, the snippet's passages are chosen from the text."""
    return _LONGEST_TEXT if query.content or not settings.highlights else _snippet_chars(query)


def _results(reply: Reply, query: ProviderQuery) -> ProviderResults:
    hits = [
        Hit(
            url=result.get("url"),
            title=result.get("title"),
            snippet=result.text("summary") or _passages(result),
            published=result.get("publishedDate"),
            content=result.get("text") if query.content else None,
        )
        for result in reply.required_list("results")
    ]
    codes = [notice.get("code") for notice in reply.records("notices")]
    notices = [Message("exa_relaxed")] if "RESTRICTIONS_RELAXED" in codes else []
    return ProviderResults(hits, notices=notices, cost=_cost(reply))


def _read_blocks(text: str) -> list[Hit]:
    """The results in the plain tool's text."""
    heads = list(islice(_BLOCK_HEAD.finditer(text), _MOST_BLOCKS))
    hits = []
    for head, following in zip_longest(heads, heads[1:]):
        lines = (line.partition(":") for line in head[0].split("\n"))
        labels = {label: value.strip() for label, _, value in lines if value.strip() != "N/A"}
        body = text[head.end() : following and following.start()].strip().removesuffix("---")
        snippet = body.removeprefix("Text:" if body.startswith("Text:") else "Highlights:")
        published = labels.get("Published") or labels.get("Published Date")
        hits.append(Hit(labels.get("URL"), labels.get("Title"), snippet.strip(), published))
    return hits


def _page(result: Record, query: PageQuery) -> Outcome:
    image, favicon = result.text("image"), result.text("favicon")
    pictures = {
        "images": [image] if image and query.include_images else None,
        "favicon": favicon if query.include_favicon else None,
    }
    text = _passages(result)
    found = page(text, result.get("title"), result.get("publishedDate"), given(pictures))
    return found_at(result.get("url"), found)


def _passages(result: Record) -> str:
    return result.lines("highlights") or result.text("text")


def _page_fault(tag: object, status: object = None) -> PageFault:
    return fault(tag, final=tag == "CRAWL_NOT_FOUND" or status in (404, 410))


def _cost(reply: Reply) -> Cost | None:
    return priced(1, reply.amount("costDollars.total"), "USD")
