"""Parallel's Search and Extract APIs. A credit here is a search at half a cent, or five pages."""

from secrets import token_hex
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Day, Fields, Text, Url, forbid
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Routes, Vendor


class _SourcePolicy(Fields):
    include_domains: list[str] = Field(default=[])
    exclude_domains: list[str] = Field(default=[])
    after_date: Day | None = None


class _Advanced(Fields):
    max_results: int = Field(default=10, ge=1)
    location: str | None = None
    source_policy: _SourcePolicy = Field(default_factory=_SourcePolicy)


class _Search(Fields):
    search_queries: list[Annotated[Text, Field(max_length=200)]] = Field(min_length=1)
    objective: str | None = Field(default=None, max_length=5000)
    mode: Literal["turbo", "fast", "basic", "advanced"] = "advanced"
    max_chars_total: int | None = None
    session_id: str | None = None
    advanced_settings: _Advanced = Field(default_factory=_Advanced)


class _FetchPolicy(Fields):
    max_age_seconds: int | None = Field(default=None, ge=600)
    timeout_seconds: float | None = Field(default=None, gt=0)
    disable_cache_fallback: bool = False


class _ExtractSettings(Fields):
    full_content: bool = False
    fetch_policy: _FetchPolicy | None = None


class _Extract(Fields):
    urls: list[Url] = Field(min_length=1, max_length=20)
    objective: str | None = None
    advanced_settings: _ExtractSettings = Field(default_factory=_ExtractSettings)


class Parallel(Vendor):
    name = "parallel"
    key_header = "x-api-key"
    routes: ClassVar[Routes] = {"POST /v1/search": "search", "POST /v1/extract": "extract"}
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, 16, "Invalid API key (C.1)"),
        "bad_request": Problem(422, text="Request validation error."),
    }

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        count, policy = ask.advanced_settings.max_results, ask.advanced_settings.source_policy
        include, exclude = policy.include_domains, policy.exclude_domains
        forbid(len(include + exclude) > 200, "At most 200 domains in all.")
        forbid(include and exclude, "exclude_domains has no effect beside include_domains.")
        self.charge(call, key)
        search = Search(ask.search_queries[0], count, include, exclude, policy.after_date)
        return {
            "search_id": f"search_{token_hex(8)}",
            "session_id": ask.session_id or f"session_{token_hex(8)}",
            "results": self.find(call, search, _result),
            "warnings": None,
            "usage": None,
        }

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Extract.read(call.body)
        whole, results, errors = ask.advanced_settings.full_content, [], []
        for url in ask.urls:
            site = self.visit(url)
            page = site.at(url)
            if site.readable:
                text = {"excerpts": [page.text[:500]], "full_content": page.text if whole else None}
                results.append(_result(page, 0) | text)
            else:
                kind, status = ("timeout", None) if site.slow else ("http_error", site.status)
                errors.append({"url": url, "error_type": kind, "http_status_code": status})
        self.charge(call, key, len(results) / 5)
        return {
            "extract_id": f"extract_{token_hex(8)}",
            "results": results,
            "errors": errors,
            "usage": [{"name": "sku_extract_excerpts", "count": len(results)}],
        }

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if problem.code:
            return json_reply({"code": problem.code, "message": problem.text}, problem.status)
        error: Json = {"ref_id": token_hex(8), "message": problem.text}
        if refusal.details:
            error |= {"message": "Request validation error.", "detail": {"errors": refusal.details}}
        return json_reply({"type": "error", "error": error}, problem.status)


def _result(page: Page, rank: int) -> Json:
    return {
        "url": page.url,
        "title": page.title or None,
        "publish_date": page.date("%Y-%m-%d"),
        "excerpts": [page.snippet],
    }
