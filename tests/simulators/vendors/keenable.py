"""Keenable's search and fetch. Without a key, the paths end in `/public`, and a title is needed."""

import math
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from typing import ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Day, Fields, Params, Text, Url, one_host
from tests.simulators.keys import Account, Key, Limiter
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Routes, Vendor, present


class _Search(Fields):
    query: Text
    max_results: int = Field(default=10, ge=1, le=50)
    site: str | None = None
    exclude_domains: list[str] = Field(default=[])
    published_after: Day | None = None
    published_before: Day | None = None
    snippet_max_length: int = Field(default=10_000, ge=180, le=10_000)


class _Fetch(Params):
    url: Url
    max_chars: int = Field(default=50_000, ge=1)
    live: Literal["true", "false"] = "false"


class Keenable(Vendor):
    name = "keenable"
    key_header = "X-API-Key"
    key_prefix = "keen_"
    sends_retry_after = True
    routes: ClassVar[Routes] = {
        "POST /v1/search": "search",
        "POST /v1/search/public": "search",
        "GET /v1/fetch": "extract",
        "GET /v1/fetch/public": "extract",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "invalid_api_key", "Invalid API key."),
        "bad_request": Problem(400, "invalid_request", "Invalid request."),
        "rate_limit": Problem(429, "rate_limit_per_second", "Too many requests."),
        "spent": Problem(402, "insufficient_credits", "Insufficient credits."),
        "server_error": Problem(529, "search_overloaded", "Search is overloaded."),
    }

    def __init__(self) -> None:
        super().__init__()
        self.anonymous = Key("", Account(limiter=Limiter({1: 10, 3600: 1000})))

    def identify(self, call: Call) -> Key | None:
        if not call.path.endswith("/public"):
            return super().identify(call)
        if not call.headers.get("X-Keenable-Title"):
            raise RefusalError("bad_request", Problem(400, "missing_app_title", "Name your app."))
        return self.anonymous

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        dates = ask.published_after, ask.published_before
        search = Search(ask.query, ask.max_results, one_host(ask.site), ask.exclude_domains, *dates)
        self.charge(call, key)

        def result(page: Page, rank: int) -> Json:
            return present(
                title=page.title,
                url=page.url,
                snippet=page.snippet[: ask.snippet_max_length],
                description="",
                acquired_at="2026-03-09T00:00:00Z",
                published_at=page.date("%Y-%m-%dT%H:%M:%SZ"),
            )

        return {"query": ask.query, "mode": "pro", "results": self.find(call, search, result)}

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Fetch.read(call.params)
        if (site := self.visit(ask.url)).slow:
            raise RefusalError("bad_page", Problem(504, "target_timeout", "The site timed out."))
        if site.gone:
            raise RefusalError("bad_page", Problem(404, "page_not_found", "No such page."))
        if not site.readable:
            raise RefusalError("bad_page", Problem(403, "target_blocked", "The site refused."))
        self.charge(call, key)
        page = site.at(ask.url)
        return {
            "url": page.url,
            "title": page.title,
            "content": page.text[: ask.max_chars],
            "description": "",
            "truncated": len(page.text) > ask.max_chars,
            "total_chars": len(page.text),
        }

    def wrap(self, call: Call, answer: Json) -> Reply:
        reply, reset = json_reply(answer), datetime.now(UTC) + timedelta(hours=1)
        if call.key is self.anonymous:
            reply.headers["X-RateLimit-Limit"] = "1000"
            reply.headers["X-RateLimit-Remaining"] = str(max(1, 1000 - len(call.key.calls)))
            reply.headers["X-RateLimit-Reset"] = reset.strftime("%Y-%m-%dT%H:%M:%S.000Z")
        return reply

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        wait = refusal.retry_after
        if call.key is self.anonymous and refusal.cause in ("rate_limit", "spent"):
            wait = 1800 if refusal.cause == "spent" else wait
            window = "hourly" if (wait or 0) > 1 else "per_second"
            problem = Problem(429, f"public_rate_limit_{window}", "Sign up for a key to go on.")
        body = present(
            error="Error",
            message=problem.text,
            type="error",
            code=problem.code,
            retryable=problem.status >= 429,
            retry_after_seconds=wait and math.ceil(wait),
            request_id=token_hex(8),
        )
        return json_reply(body, problem.status)
