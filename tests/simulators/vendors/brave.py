"""Brave's web search. A bad key is 422, and a spent one shares 429 with the rate limit."""

from html import escape
from typing import ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Params, Text, day_range, forbid
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor, present


class _Search(Params):
    q: Text = Field(max_length=400)
    count: int = Field(default=20, ge=1, le=20)
    offset: int = Field(default=0, ge=0, le=9)
    country: str | None = Field(default=None, pattern="^([A-Za-z]{2}|ALL)$")
    search_lang: str | None = None
    ui_lang: str | None = None
    safesearch: Literal["off", "moderate", "strict"] = "moderate"
    freshness: str | None = None
    text_decorations: bool = True
    result_filter: str | None = None
    extra_snippets: bool = False
    goggles: str | list[str] | None = None


class Brave(Vendor):
    name = "brave"
    key_header = "X-Subscription-Token"
    routes: ClassVar[Routes] = {"GET /res/v1/web/search": "search"}
    problems: ClassVar[Problems] = {
        "bad_key": Problem(422, "SUBSCRIPTION_TOKEN_INVALID", "The subscription token is invalid."),
        "bad_request": Problem(422, "VALIDATION", "Unable to validate request parameters."),
        "rate_limit": Problem(429, "RATE_LIMITED", "Request rate limit exceeded for plan."),
        "spent": Problem(429, "QUOTA_LIMITED", "Request quota limit exceeded for plan."),
    }

    def identify(self, call: Call) -> Key | None:
        forbid(self.key_header not in call.headers, "x-subscription-token: Field required")
        return super().identify(call)

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.params)
        forbid(len(ask.q.split()) > 50, "q: at most 50 words")
        since = until = None
        if ask.freshness in ("pd", "pw", "pm", "py"):
            since = past(ask.freshness[1])
        elif ask.freshness:
            since, until = day_range(ask.freshness, "to")
        self.charge(call, key)

        def result(page: Page, rank: int) -> Json:
            words = escape(ask.q)
            bold = f"<strong>{words}</strong>" if ask.text_decorations else words
            return present(
                title=escape(page.title),
                url=page.url,
                description=escape(page.snippet).replace(words, bold),
                age=page.date("%B %d, %Y"),
                page_age=page.date("%Y-%m-%dT%H:%M:%S"),
            )

        results = self.find(call, Search(ask.q, ask.count, since=since, until=until), result)
        return present(type="search", web={"results": results} if results else None)

    def wrap(self, call: Call, answer: Json) -> Reply:
        return _with_limits(call, json_reply(answer))

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        error = {"status": problem.status, "code": problem.code or "ERROR", "detail": problem.text}
        reply = json_reply({"type": "ErrorResponse", "error": error}, problem.status)
        return _with_limits(call, reply) if problem.status == 429 else reply


def _with_limits(call: Call, reply: Reply) -> Reply:
    """Each header holds a figure for the second and one for the month."""
    if key := call.key:
        qps = key.account.limiter.limits.get(1, 50)
        this_second = 0 if call.outcome == "rate_limit" else qps - 1
        this_month = 0 if call.outcome == "spent" else key.left
        reply.headers["X-RateLimit-Limit"] = f"{qps:.0f}, {key.account.credits:.0f}"
        reply.headers["X-RateLimit-Policy"] = f"{qps:.0f};w=1, {key.account.credits:.0f};w=2592000"
        reply.headers["X-RateLimit-Remaining"] = f"{this_second:.0f}, {this_month:.0f}"
        reply.headers["X-RateLimit-Reset"] = f"1, {14 * 86_400}"
    return reply
