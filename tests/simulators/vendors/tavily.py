"""Tavily: search, extract and usage. A spent key is 432, or 433 on pay-as-you-go.

The keyless tier takes a header in place of the key, and has no usage endpoint.
"""

import math
from collections import Counter, defaultdict
from typing import Annotated, ClassVar, Literal
from uuid import uuid4

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Day, Fields, forbid
from tests.simulators.keys import Account, Key, Limiter
from tests.simulators.pages import Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor, bearer, present


class _Common(Fields):
    api_key: str | None = None
    include_images: bool = False
    include_favicon: bool = False
    include_usage: bool = False


class _Search(_Common):
    query: str
    search_depth: Literal["basic", "fast", "ultra-fast", "advanced"] = "basic"
    max_results: int = Field(default=10, ge=0, le=20)
    topic: Literal["general", "news", "finance"] = "general"
    time_range: Literal["day", "week", "month", "year", "d", "w", "m", "y"] | None = None
    start_date: Day | None = None
    end_date: Day | None = None
    days: int | None = None
    include_domains: list[str] = Field(default=[], max_length=300)
    exclude_domains: list[str] = Field(default=[], max_length=150)
    include_domains_mode: Literal["restrict", "prefer"] | None = None
    include_answer: bool | Literal["basic", "advanced"] = False
    include_raw_content: bool | Literal["markdown", "text"] = False
    chunks_per_source: int | None = Field(default=None, ge=1, le=3)
    country: str | None = None
    auto_parameters: bool = False
    include_published_date: bool = False
    filter_by_published_date: bool = False
    max_age_hours: int | None = Field(default=None, ge=-1, le=720)
    include_image_descriptions: bool = False
    exact_match: bool = False
    language: str | None = None
    filter_by_language: bool = False
    fetch_timeout: float | None = None
    cache_fallback: bool = False

    def check(self) -> None:
        forbid(not self.query.strip(), "Query is missing.")
        forbid(len(self.query) > 400, "Query is too long. Max query length is 400 characters.")
        dated = self.start_date or self.end_date
        forbid(
            dated and self.time_range,
            "When time_range is set, start_date or end_date cannot be set",
        )
        forbid(dated and self.days, "When days is set, start_date or end_date cannot be set")
        forbid(
            self.include_domains_mode and not self.include_domains,
            "include_domains_mode requires include_domains.",
        )
        forbid(
            self.chunks_per_source and self.search_depth == "ultra-fast",
            "chunks_per_source is not available for ultra-fast.",
        )
        if country := self.country:
            forbid(self.topic != "general", "country is available only when topic is general.")
            is_name = len(country) > 2 and country.isascii() and country.islower()
            forbid(not is_name, "Invalid country. Must be a valid country name.")


class _Extract(_Common):
    urls: str | Annotated[list[str], Field(min_length=1, max_length=20)]
    extract_depth: Literal["basic", "advanced"] = "basic"
    format: Literal["markdown", "text"] = "markdown"
    query: str | None = None
    chunks_per_source: int = Field(default=3, ge=1, le=5)
    timeout: float | None = Field(default=None, ge=1, le=60)


class Tavily(Vendor):
    name = "tavily"
    key_prefix = "tvly-dev-"
    sends_retry_after = True
    banned = Problem(403, text="The account associated with this API key has been deactivated.")
    routes: ClassVar[Routes] = {
        "POST /search": "search",
        "POST /extract": "extract",
        "GET /usage": "usage",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, text="Unauthorized: missing or invalid API key."),
        "rate_limit": Problem(429, text="Your request has been blocked due to excessive requests."),
        "spent": Problem(432, text="This request exceeds your plan's set usage limit."),
    }

    def __init__(self) -> None:
        super().__init__()
        self.usage_limiter = Limiter({600: 10})
        self.anonymous = Key("", Account(limiter=Limiter({1: 2, 86_400: 50})))
        self._extracted: dict[Key, Counter[str]] = defaultdict(Counter)

    def identify(self, call: Call) -> Key | None:
        if call.headers.get("X-Tavily-Access-Mode") == "keyless":
            forbid("Authorization" in call.headers, "A keyless call takes no Authorization.")
            return None if call.kind == "usage" else self.anonymous
        legacy = call.body.get("api_key") if isinstance(call.body, dict) else None
        return self.keys.get(bearer(call) or str(legacy))

    def admit(self, call: Call, key: Key) -> float:
        if call.kind == "usage":
            return self.usage_limiter.admit(call.arrived, key.secret)
        return super().admit(call, key)

    def spent(self, key: Key, cost: float) -> Problem | str:
        if key.account.paygo and key.account.left < cost:
            return Problem(433, text="This request exceeds the pay-as-you-go limit.")
        return ""

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        ask.check()
        self.charge(call, key, 2 if ask.search_depth == "advanced" else 1)
        dated = ask.topic == "news" or ask.include_published_date or ask.filter_by_published_date

        def result(page: Page, rank: int) -> Json:
            return {
                "url": page.url,
                "title": page.title,
                "content": page.snippet,
                "score": page.score,
                "raw_content": page.text if ask.include_raw_content else None,
                **({"published_date": page.date("%a, %d %b %Y %H:%M:%S GMT")} if dated else {}),
            }

        since = ask.start_date or past(ask.time_range)
        search = Search(
            ask.query,
            ask.max_results,
            ask.include_domains,
            ask.exclude_domains,
            since,
            ask.end_date,
        )
        results = self.find(call, search, result)
        return {
            "query": ask.query,
            "follow_up_questions": None,
            "answer": results[0]["content"] if ask.include_answer and results else None,
            "images": [],
            "results": results,
            **_receipt(call, ask),
        }

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Extract.read(call.body)
        urls = [ask.urls] if isinstance(ask.urls, str) else ask.urls
        invalid = [url for url in urls if not url.startswith(("http://", "https://"))]
        failed = [{"url": url, "error": "Validation Error: Invalid URL format"} for url in invalid]
        if invalid == urls:
            raise RefusalError("bad_request", "All URLs failed validation.", details=failed)
        sites = [(url, self.visit(url)) for url in urls if url not in invalid]
        failed += [{"url": u, "error": "Failed to fetch url"} for u, s in sites if not s.readable]
        pages = [site.at(url) for url, site in sites if site.readable]
        # Every fifth page is billed, counting across calls.
        extracted, depth = self._extracted[key], ask.extract_depth
        batches = (extracted[depth] % 5 + len(pages)) // 5
        self.charge(call, key, batches * (2 if depth == "advanced" else 1))
        extracted[depth] += len(pages)
        results = [
            {"url": page.url, "title": page.title, "raw_content": page.text, "images": []}
            for page in pages
        ]
        return {"results": results, "failed_results": failed, **_receipt(call, ask)}

    def usage(self, call: Call, key: Key) -> Json:
        account = key.account
        plan_usage = min(account.used, account.credits)
        return {
            "key": {"usage": key.used, "limit": key.limit, **_by_product(key.used)},
            "account": {
                "current_plan": "Researcher",
                "plan_usage": plan_usage,
                "plan_limit": account.credits,
                **_by_product(account.used),
                "paygo_usage": account.used - plan_usage,
                "paygo_limit": account.paygo,
            },
        }

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if call.key is self.anonymous and refusal.cause in ("rate_limit", "spent"):
            return _capped(824 if refusal.cause == "spent" else refusal.retry_after or 1)
        if refusal.details and "loc" in refusal.details[0]:
            return json_reply({"detail": refusal.details}, 422)
        detail = present(error=problem.text, failed_results=refusal.details)
        return json_reply({"detail": detail}, problem.status)


def _capped(wait: float) -> Reply:
    daily = wait > 60
    error = {
        "code": "daily_cap_reached" if daily else "rate_limited",
        "message": "Keyless limit reached. Sign up for a key, or pay for this request to go on.",
        "next_actions": [{"type": "signup", "instruction": "Ask the user to sign up."}],
        "window": "day" if daily else "second",
        "retry_after_seconds": math.ceil(wait),
    }
    return json_reply({"error": error}, 429)


def _receipt(call: Call, ask: _Common) -> Json:
    usage = {"credits": call.cost} if ask.include_usage else None
    return present(response_time=0.42, usage=usage, request_id=str(uuid4()))


def _by_product(used: float) -> Json:
    unused = ("crawl_usage", "extract_usage", "map_usage", "research_usage")
    return {"search_usage": used, **dict.fromkeys(unused, 0)}
