"""Exa's REST API: search and contents. Credit is in dollars."""

from secrets import token_hex
from typing import Annotated, ClassVar

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, forbid
from tests.simulators.keys import Key
from tests.simulators.pages import Page
from tests.simulators.vendor import Routes, Vendor, bearer, present
from tests.simulators.vendors.exa_fields import PROBLEMS, Filtered, crawl_error, result
from tests.simulators.vendors.exa_mcp import ExaMcp

_ALL_BARRED = Problem(403, "ROBOTS_FILTER_FAILED", "All requested URLs were blocked by robots.txt")


class _Text(Fields):
    most: int | None = Field(default=None, ge=1, le=1_000_000, alias="maxCharacters")


class _Highlights(_Text):
    query: str | None = None


class _Summary(Fields):
    query: str | None = None
    shape: Json | None = Field(default=None, alias="schema")


class _Contents(Fields):
    text: bool | _Text = False
    highlights: bool | _Highlights = False
    summary: bool | _Summary = False
    max_age: int | None = Field(default=None, ge=-1, le=720, alias="maxAgeHours")
    timeout: int | None = Field(default=None, ge=0, le=90_000, alias="livecrawlTimeout")

    def result(self, page: Page, rank: int = 0) -> Json:
        return result(
            page,
            text=_cut(page.text, self.text) if self.text else None,
            highlights=[_cut(page.snippet, self.highlights)] if self.highlights else None,
            summary=f"In short: {page.snippet}" if self.summary else None,
        )


class _Search(Filtered):
    location: str | None = Field(default=None, pattern="^[A-Za-z]{2}$", alias="userLocation")
    moderation: bool = False
    objective: str | None = Field(default=None, max_length=4096)
    contents: _Contents = Field(default_factory=_Contents)


class _Fetch(_Contents):
    urls: list[Annotated[str, Field(max_length=2048)]] = Field(min_length=1, max_length=100)


class Exa(Vendor):
    name = "exa"
    problems = PROBLEMS
    routes: ClassVar[Routes] = {"POST /search": "search", "POST /contents": "extract"}

    def __init__(self, mcp: ExaMcp) -> None:
        super().__init__()
        self.mcp = mcp
        self.keys = mcp.keys
        self.dead_urls = mcp.dead_urls
        self.web = mcp.web

    @property
    def settings(self) -> dict[str, str]:
        return {**super().settings, **self.mcp.settings}

    def identify(self, call: Call) -> Key | None:
        if secret := call.headers.get("x-api-key") or bearer(call):
            return self.keys.get(secret)
        raise RefusalError("bad_key", Problem(402, "X402_PAYMENT_REQUIRED", "Payment required."))

    def spent(self, key: Key, cost: float) -> Problem | str:
        if key.account.left >= cost:
            return Problem(402, "API_KEY_BUDGET_EXCEEDED", "This API key has exceeded its budget.")
        return ""

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        search, contents = ask.search(), ask.contents
        forbid(
            ask.type == "lite" and contents.model_fields_set - {"text", "highlights"},
            "The lite search type supports neither summaries nor freshness options.",
        )
        self.charge(call, key, ask.price(summaries=bool(contents.summary)))
        return {
            "requestId": token_hex(16),
            "resolvedSearchType": "",
            "results": self.find(call, search, contents.result),
            "searchTime": 412.4,
            "costDollars": {"total": call.cost, "search": {"neural": ask.price()}},
        }

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Fetch.read(call.body)
        sites = {url: self.visit(url) for url in ask.urls}
        if all(site.status == 403 for site in sites.values()):
            raise RefusalError("bad_page", _ALL_BARRED)
        found = [ask.result(s.at(url)) | {"id": url} for url, s in sites.items() if s.readable]
        self.charge(call, key, round(0.001 * len(found), 6))
        statuses = [
            {"id": url, "status": "success", "source": "cached"}
            if site.readable
            else {"id": url, "status": "error", "error": crawl_error(site)}
            for url, site in sites.items()
        ]
        return {
            "requestId": token_hex(16),
            "results": found,
            "statuses": statuses,
            "searchTime": 98.1,
            "costDollars": {"total": call.cost},
        }

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        body = present(requestId=token_hex(16), error=problem.text, tag=problem.code or None)
        return json_reply(body, problem.status)


def _cut(text: str, option: bool | _Text) -> str:
    return text[: option.most] if isinstance(option, _Text) else text
