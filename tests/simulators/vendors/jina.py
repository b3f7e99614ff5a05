"""Jina's search, reader and balance, here on one host. A credit is 10,000 tokens."""

import math
from typing import ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Kind, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Params, Text, Url, forbid
from tests.simulators.keys import Account, Key, Limiter
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Vendor, present

_STATUSES = {
    "AuthenticationFailedError": 40102,
    "InsufficientBalanceError": 40203,
    "AssertionFailureError": 42206,
}
_TOKENS_A_CREDIT = 10_000
_MOST_TOKENS = 2_000_000
_CHARS_A_TOKEN = 4
_IDLE_SECONDS = 20


class _Search(Params):
    q: Text
    count: int = Field(default=10, ge=1, le=20)
    site: str | list[str] = Field(default=[])
    gl: str | None = Field(default=None, pattern="^[A-Za-z]{2}$")
    hl: str | None = Field(default=None, pattern="^(?:zh-cn|zh-tw|[a-y][a-z]{1,2}|zu)$")


class _Read(Fields):
    url: Url


class _ReadHeaders(Params):
    timeout: int | None = Field(default=None, ge=1, le=180, alias="x-timeout")
    budget: int | None = Field(default=None, ge=1, alias="x-token-budget")
    no_cache: Literal["true"] | None = Field(default=None, alias="x-no-cache")


class Jina(Vendor):
    name = "jina"
    key_prefix = "jina_"
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "AuthenticationFailedError", "Invalid API key."),
        "bad_request": Problem(400, "ParamValidationError", "Invalid parameter."),
        "rate_limit": Problem(429, "RateLimitTriggeredError", "Per UID rate limit exceeded."),
        "spent": Problem(402, "InsufficientBalanceError", "Account balance not enough."),
    }

    def __init__(self) -> None:
        super().__init__()
        self.anonymous = Key("", Account(limiter=Limiter({60: 20})))
        # How each page was loaded, which decides how long the real reader takes.
        self.loads: list[Literal["shortcut", "browser", "until idle"]] = []

    def identify(self, call: Call) -> Key | None:
        keyless = call.kind == "extract" and "Authorization" not in call.headers
        return self.anonymous if keyless else super().identify(call)

    def route(self, call: Call) -> Kind:
        if call.method == "POST" and call.path == "/" and "q" not in (call.body or {}):
            return "extract"
        has_query = call.method == "POST" or "q" in call.params
        return "search" if has_query or call.path not in ("/", "/search") else "usage"

    def admit(self, call: Call, key: Key) -> float:
        return 0 if call.kind == "usage" else key.account.limiter.admit(call.arrived, call.kind)

    def search(self, call: Call, key: Key) -> Json:
        forbid(call.headers.get("Accept") != "application/json", "Accept is not application/json.")
        ask = _Search.read(
            {"q": call.path[1:]} | call.params if call.method == "GET" else call.body
        )
        bare = call.headers.get("X-Respond-With") == "no-content"

        def result(page: Page, rank: int) -> Json:
            return {
                "title": page.title,
                "url": page.url,
                "description": page.snippet,
                "content": "" if bare else page.text,
            }

        search = Search(ask.q, ask.count, [ask.site] if isinstance(ask.site, str) else ask.site)
        results = self.find(call, search, result)
        text = sum(len(str(page["content"])) for page in results) // _CHARS_A_TOKEN
        tokens = min(max(text, math.ceil(len(results) / 10) * _TOKENS_A_CREDIT), _MOST_TOKENS)
        self.charge(call, key, tokens / _TOKENS_A_CREDIT)
        return {"code": 200, "status": 20000, "data": results}

    def extract(self, call: Call, key: Key) -> Json:
        forbid(call.headers.get("Accept") != "application/json", "Accept is not application/json.")
        url = _Read.read(call.body).url
        options = _ReadHeaders.read(
            {name.lower(): text for name, text in call.headers.items() if name[:2].lower() == "x-"}
        )
        if options.timeout is None:
            self.loads.append("shortcut")
        else:
            self.loads.append("until idle" if options.timeout >= _IDLE_SECONDS else "browser")
        if (site := self.visit(url)).slow:
            text = f"Failed to goto {url}: TimeoutError: Navigation timeout exceeded"
            raise RefusalError("bad_page", Problem(422, "AssertionFailureError", text))
        page = site.at(url)
        tokens = len(page.text) // _CHARS_A_TOKEN + 1
        if options.budget and tokens > options.budget:
            text = f"Token budget ({options.budget}) exceeded, intended charge amount {tokens}."
            raise RefusalError("bad_page", Problem(409, "BudgetExceededError", text))
        if key is not self.anonymous:
            self.charge(call, key, tokens / _TOKENS_A_CREDIT)
        data = present(
            title=page.title,
            url=page.url,
            content=page.text,
            publishedTime=page.date("%Y-%m-%dT%H:%M:%SZ"),
            warning=None
            if site.readable
            else f"Target URL returned error {site.status}: {page.text}",
            usage={"tokens": tokens},
        )
        return {"code": 200, "status": 20000, "data": data}

    def usage(self, call: Call, key: Key) -> Json:
        index = {"authenticatedAs": "someone", "balanceLeft": round(key.left * _TOKENS_A_CREDIT)}
        return {"code": 200, "status": 20000, "data": index}

    def wrap(self, call: Call, answer: Json) -> Reply:
        if answer["data"] == []:
            text = f"No search results available for query {call.query}"
            return _error(Problem(422, "AssertionFailureError", text))
        reply = json_reply(answer)
        if call.cost:
            reply.headers["X-Usage-Tokens"] = str(round(call.cost * _TOKENS_A_CREDIT))
        return reply

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        return _error(problem)


def _error(problem: Problem) -> Reply:
    body = {
        "data": None,
        "code": problem.status,
        "name": problem.code or "Error",
        "status": _STATUSES.get(str(problem.code), problem.status * 100),
        "message": problem.text,
    }
    return json_reply(body, problem.status)
