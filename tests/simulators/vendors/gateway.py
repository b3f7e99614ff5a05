"""Another searchpool gateway. A key is a client token, and a credit is one request."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Day, Fields, Text, Url
from tests.simulators.keys import Key
from tests.simulators.pages import Search, past
from tests.simulators.vendor import Problems, Routes, Vendor, present


class _Search(Fields):
    query: Text = Field(max_length=10_000)
    max_results: int = Field(default=5, ge=1, le=20)
    provider: str | None = None
    include_domains: list[str] = Field(default=[], max_length=2000)
    exclude_domains: list[str] = Field(default=[], max_length=2000)
    time_range: Literal["day", "week", "month", "year"] | None = None
    start_date: Day | None = None
    end_date: Day | None = None
    topic: Literal["general", "news", "finance"] | None = None
    country: str | None = None
    language: str | None = None
    include_answer: bool | None = None
    include_content: bool | None = None
    provider_options: dict[str, dict[str, Any]] = Field(default={})
    fresh: bool = False
    verbatim: bool = False


class _Fetch(Fields):
    urls: list[Url] = Field(min_length=1, max_length=20)
    provider: str | None = None
    fresh: bool = False


class Gateway(Vendor):
    name = "searchpool"
    routes: ClassVar[Routes] = {"POST /v1/search": "search", "POST /v1/fetch": "extract"}
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "request", "This searchpool gateway does not know that token."),
        "bad_request": Problem(400, "request", "The request is wrong."),
        "not_found": Problem(404, "request", "No such route."),
        "rate_limit": Problem(429, "busy", "The token has reached its cap of requests a minute."),
        "spent": Problem(429, "quota", "The token has reached its cap of requests a month."),
        "server_error": Problem(500, "outage", "searchpool failed on a fault of its own."),
    }
    key_prefix = "sp-"
    sends_retry_after = True

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        self.charge(call, key)
        domains = ask.include_domains, ask.exclude_domains
        since = ask.start_date or past(ask.time_range)
        sources = self.find(
            call,
            Search(ask.query, ask.max_results, *domains, since, ask.end_date),
            lambda page, _: present(
                url=page.url,
                title=page.title,
                snippet=page.snippet,
                published_at=page.date("%Y-%m-%dT%H:%M:%SZ"),
                content=page.text if ask.include_content else None,
            ),
        )
        return {"query": ask.query, "provider": "tavily", "sources": sources, "notices": []}

    def extract(self, call: Call, key: Key) -> Json:
        ask, pages, failed = _Fetch.read(call.body), [], []
        self.charge(call, key)
        for url in ask.urls:
            if (site := self.visit(url)).readable:
                page = site.at(url)
                pages.append(present(url=url, title=page.title or None, content=page.text))
            else:
                failed.append({"url": url, "message": "tavily: Failed to fetch url."})
        return {"pages": pages, "failed": failed, "notices": []}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        wait = refusal.retry_after
        error = present(
            code="WEB_INVALID_REQUEST" if problem.code == "request" else "WEB_PROVIDER_UNAVAILABLE",
            reason=problem.code,
            message=problem.text,
            retry_after_ms=wait and round(wait * 1000),
        )
        reply = json_reply({"error": error}, problem.status)
        if problem.status == 429:
            reply.headers["Searchpool-Token-Cap"] = "reached"
        return reply
