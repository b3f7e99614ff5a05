"""Perplexity's Search API. Spent credit shares 401 with a bad key."""

from datetime import date
from typing import Annotated, ClassVar, Literal
from uuid import uuid4

from pydantic import BeforeValidator, Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Text, forbid, us_day
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor

_UsDay = Annotated[date, BeforeValidator(us_day)]


class _Search(Fields):
    query: Text | Annotated[list[Text], Field(min_length=1, max_length=5)]
    max_results: int = Field(default=10, ge=1, le=20)
    country: str | None = None
    search_language_filter: list[str] = Field(default=[])
    search_context_size: Literal["low", "medium", "high"] | None = None
    max_tokens: int | None = None
    max_tokens_per_page: int | None = None
    search_domain_filter: list[str] = Field(default=[], max_length=20)
    search_recency_filter: Literal["hour", "day", "week", "month", "year"] | None = None
    search_after_date_filter: _UsDay | None = None
    search_before_date_filter: _UsDay | None = None
    last_updated_after_filter: _UsDay | None = None
    last_updated_before_filter: _UsDay | None = None

    def search(self) -> Search:
        include = [site for site in self.search_domain_filter if not site.startswith("-")]
        exclude = [site[1:] for site in self.search_domain_filter if site.startswith("-")]
        since = self.search_after_date_filter or self.last_updated_after_filter
        until = self.search_before_date_filter or self.last_updated_before_filter
        forbid(include and exclude, "search_domain_filter cannot both allow and deny.")
        forbid(
            self.search_recency_filter and (since or until),
            "search_recency_filter cannot be combined with date filters.",
        )
        forbid(
            self.search_context_size and (self.max_tokens or self.max_tokens_per_page),
            "search_context_size cannot be combined with token limits.",
        )
        query = self.query if isinstance(self.query, str) else self.query[0]
        since = since or past(self.search_recency_filter)
        return Search(query, self.max_results, include, exclude, since, until)


class Perplexity(Vendor):
    name = "perplexity"
    key_prefix = "pplx-"
    routes: ClassVar[Routes] = {"POST /search": "search"}
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "invalid_api_key", "Invalid API key provided."),
        "bad_request": Problem(400, "invalid_request", "Invalid request."),
        "rate_limit": Problem(429, "request_rate_limit_exceeded", "Request rate limit exceeded."),
        "spent": Problem(401, "insufficient_quota", "You exceeded your current quota."),
    }

    def search(self, call: Call, key: Key) -> Json:
        search = _Search.read(call.body).search()
        self.charge(call, key)
        return {"id": str(uuid4()), "results": self.find(call, search, _result)}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        error = {"message": problem.text, "type": problem.code or "error"}
        return json_reply({"error": error}, problem.status)


def _result(page: Page, rank: int) -> Json:
    return {
        "title": page.title,
        "url": page.url,
        "snippet": page.snippet,
        "date": page.date("%Y-%m-%d"),
        "last_updated": None,
    }
