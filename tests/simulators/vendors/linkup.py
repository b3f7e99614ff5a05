"""Linkup's search and fetch. Spent credit shares 429 with the rate limit, and no hits is a 400.

A credit here is half a cent, the price of any search but a deep one.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Day, Fields, Text, Url, forbid
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Routes, Vendor

_NO_HITS = Problem(400, "SEARCH_QUERY_NO_RESULT", "The query did not yield any result")
_GONE = Problem(400, "FETCH_TARGET_NOT_FOUND", "The target URL was not found")
_UNREACHABLE = Problem(400, "FETCH_TARGET_UNREACHABLE", "The target URL could not be reached")
_FAILED = Problem(400, "FETCH_ERROR", "Failed to fetch the target URL")


class _Search(Fields):
    model_config = ConfigDict(alias_generator=to_camel)

    q: Text
    depth: Literal["flash", "fast", "standard", "deep"]
    output_type: Literal["searchResults"]
    max_results: int = Field(default=10, ge=1)
    include_domains: list[str] = Field(default=[])
    exclude_domains: list[str] = Field(default=[])
    from_date: Day | None = None
    to_date: Day | None = None
    include_images: bool = False


class _Fetch(Fields):
    url: Url
    scripts: bool = Field(default=False, alias="renderJs")


class Linkup(Vendor):
    name = "linkup"
    routes: ClassVar[Routes] = {
        "POST /v1/search": "search",
        "POST /v1/fetch": "extract",
        "GET /v1/credits/balance": "usage",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "UNAUTHORIZED", "Unauthorized action"),
        "bad_request": Problem(400, "VALIDATION_ERROR", "Validation failed"),
        "rate_limit": Problem(429, "TOO_MANY_REQUESTS", "Too many requests"),
        "spent": Problem(429, "INSUFFICIENT_FUNDS_CREDITS", "You do not have enough credits"),
    }
    free_limits: ClassVar[Mapping[float, float]] = {1: 10}

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        forbid(
            ask.from_date and ask.to_date and ask.from_date >= ask.to_date,
            "fromDate must be before toDate",
        )
        self.charge(call, key, 10 if ask.depth == "deep" else 1)
        include, exclude = ask.include_domains, ask.exclude_domains
        search = Search(ask.q, ask.max_results, include, exclude, ask.from_date, ask.to_date)
        return {"results": self.find(call, search, _result)}

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Fetch.read(call.body)
        if not (site := self.visit(ask.url)).readable:
            raise RefusalError(
                "bad_page", _GONE if site.gone else _UNREACHABLE if site.slow else _FAILED
            )
        self.charge(call, key, 1 if ask.scripts else 0.2)
        return {"markdown": site.at(ask.url).text}

    def usage(self, call: Call, key: Key) -> Json:
        return {"balance": round(key.left * 0.005, 3)}

    def wrap(self, call: Call, answer: Json) -> Reply:
        return _error(_NO_HITS) if answer.get("results") == [] else json_reply(answer)

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        faults = [{"field": d["loc"][-1], "message": d["msg"]} for d in refusal.details or ()]
        return _error(problem._replace(text="Validation failed") if faults else problem, *faults)


def _error(problem: Problem, *faults: Json) -> Reply:
    error = {"code": problem.code or "ERROR", "message": problem.text, "details": faults}
    return json_reply({"statusCode": problem.status, "error": error}, problem.status)


def _result(page: Page, rank: int) -> Json:
    return {"type": "text", "name": page.title, "url": page.url, "content": page.snippet}
