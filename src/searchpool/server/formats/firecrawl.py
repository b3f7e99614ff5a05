"""Firecrawl's v2 API, answered by whichever provider can.

It is at the root, because Firecrawl's Python client drops any prefix from its address.
"""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from searchpool.errors import SearchError
from searchpool.models import Domains, Page, Source
from searchpool.server.formats import base
from searchpool.server.formats.base import CamelBody, Format, Query
from searchpool.server.formats.serper import read_location, read_tbs
from searchpool.server.service import Call
from searchpool.server.telemetry import request_id

_SERVED_SOURCES = {"web", "news"}
_NAME_OR_OBJECT = BeforeValidator(lambda each: {"type": each} if isinstance(each, str) else each)


def _error(error: SearchError) -> object:
    return {"success": False, "error": base.in_their_names(error)}


FORMAT = Format(_error, quota_status=402)


class _Choice(CamelBody):
    """A format or a source. Only a source has filters of its own."""

    type: str = Field(max_length=40)
    tbs: str = ""
    location: str = ""


_Choices = Annotated[
    tuple[Annotated[_Choice, _NAME_OR_OBJECT], ...], Field(max_length=20, fail_fast=True)
]


class _ScrapeOptions(CamelBody):
    refused = (
        *("actions", "headers", "includeTags", "excludeTags", "minAge", "profile"),
        *("lockdown", "redactPII", "zeroDataRetention", "checkPromptInjection", "threatProtection"),
    )

    formats: _Choices = ()
    max_age: float | None = None

    @field_validator("formats")
    @classmethod
    def _has_markdown(cls, formats: _Choices) -> _Choices:
        if formats and all(each.type != "markdown" for each in formats):
            raise ValueError("This searchpool gateway gives a page only as markdown. Ask for that")
        return formats

    @property
    def notices(self) -> list[str]:
        others = ", ".join(each.type for each in self.formats if each.type != "markdown")
        return [f"Only markdown is given, not {others}."] if others else []


class _Scrape(_ScrapeOptions):
    url: str


class _Search(CamelBody):
    refused = "categories", "enterprise", "threatProtection"

    query: Query
    limit: int = 10
    sources: _Choices = ()
    include_domains: Domains = ()
    exclude_domains: Domains = ()
    tbs: str = ""
    location: str = ""
    country: str | None = None
    lang: str | None = None
    scrape_options: _ScrapeOptions | None = None

    @field_validator("sources")
    @classmethod
    def _can_be_served(cls, sources: _Choices) -> _Choices:
        """Clients add Firecrawl's own catalogues unasked, so those are only left out."""
        kinds = {each.type for each in sources}
        if "images" in kinds or (kinds and not kinds & _SERVED_SOURCES):
            raise ValueError("This searchpool gateway searches only web and news. Ask for those")
        return sources


@FORMAT.route("/v2/search", "POST")
async def _search(call: Call) -> dict[str, Any]:
    asked = _Search.read(call.fields)
    scrape = asked.scrape_options
    notices, searches = scrape.notices if scrape else [], {}
    # Each source is checked before the first is paid for.
    for source in asked.sources or [_Choice(type="web")]:
        if source.type not in _SERVED_SOURCES:
            notices.append(f"Only web and news are searched, not {source.type}.")
            continue
        country, about_location = read_location(source.location or asked.location)
        notices += about_location
        searches[source.type] = {
            "query": asked.query,
            "max_results": asked.limit,
            "include_domains": asked.include_domains,
            "exclude_domains": asked.exclude_domains,
            "topic": "news" if source.type == "news" else None,
            "country": country or asked.country,
            "language": asked.lang,
            "include_answer": False,
            "include_content": bool(scrape),
            "fresh": base.needs_fresh(call, scrape.max_age if scrape else None),
            **read_tbs(source.tbs or asked.tbs),
        }
    data = {}
    for kind, fields in searches.items():
        result = await call.search(fields)
        data[kind] = [_result(s, n, kind, bool(scrape)) for n, s in enumerate(result.sources, 1)]
        notices += result.notices
    return {"success": True, "data": data, "id": request_id.get(), **_warning(notices)}


@FORMAT.route("/v2/scrape", "POST")
async def _scrape(call: Call) -> dict[str, Any]:
    asked = _Scrape.read(call.fields)
    page = await base.read_page(call, asked.url, fresh=base.needs_fresh(call, asked.max_age))
    return {"success": True, "data": _document(page, page.content) | _warning(asked.notices)}


def _result(source: Source, position: int, kind: str, with_text: bool) -> dict[str, Any]:
    snippet = source.snippet or ""
    result: dict[str, Any] = {"url": source.url, "title": source.title or "", "position": position}
    result["snippet" if kind == "news" else "description"] = snippet
    if kind == "news" and source.published_at:
        result["date"] = source.published_at[:10]
    return result | _document(source, source.content or snippet) if with_text else result


def _document(page: Page | Source, text: str) -> dict[str, Any]:
    metadata = {"title": page.title or "", "sourceURL": page.url, "url": page.url}
    metadata |= base.present(publishedTime=page.published_at, statusCode=200)
    return {"markdown": text, "metadata": metadata}


def _warning(notices: list[str]) -> dict[str, str]:
    return base.present(warning=" ".join(dict.fromkeys(notices)))
