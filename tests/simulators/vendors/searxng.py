"""A SearXNG instance: no keys, no result count, and JSON only if its owner turned that on."""

from typing import ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Params, forbid
from tests.simulators.keys import Account, Key
from tests.simulators.pages import Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor


class _Search(Params):
    q: str = ""
    format: Literal["json"]
    categories: str | None = None
    engines: str | None = None
    language: str = Field(default="all", pattern="^(auto|[a-z]{2,3}(-[a-zA-Z]{2})?)$")
    pageno: int = Field(default=1, ge=1)
    safesearch: int = Field(default=0, ge=0, le=2)
    time_range: Literal["day", "week", "month", "year"] | None = None


class Searxng(Vendor):
    name = "searxng"
    routes: ClassVar[Routes] = {"GET /search": "search", "POST /search": "search"}
    problems: ClassVar[Problems] = {"server_error": Problem(500, text="search error")}

    def __init__(self) -> None:
        super().__init__()
        self.anonymous = Key("", Account())
        self.json_enabled = True
        self.engines_down = False

    def identify(self, call: Call) -> Key | None:
        return self.anonymous

    def search(self, call: Call, key: Key) -> Json:
        forbid(call.headers.get("Content-Type", "").startswith("application/json"), "No query")
        ask = _Search.read(call.body)
        if not self.json_enabled:
            raise RefusalError("bad_request", Problem(403, text="Forbidden"))
        forbid(not ask.q.strip(), "No query")
        search = Search(ask.q, 0 if self.engines_down else 20, since=past(ask.time_range))
        return {
            "query": ask.q,
            "results": self.find(call, search, _result),
            "answers": [],
            "corrections": [],
            "infoboxes": [],
            "suggestions": [],
            "unresponsive_engines": [["example", "timeout"]] if self.engines_down else [],
        }

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if problem.status in (400, 500):
            return json_reply({"error": problem.text}, problem.status)
        page = f"<!doctype html><title>{problem.status} {problem.text}</title>"
        return Reply(page.encode(), problem.status, {"Content-Type": "text/html"})


def _result(page: Page, rank: int) -> Json:
    return {
        "url": page.url,
        "title": page.title,
        "content": page.snippet,
        "engine": "example",
        "score": page.score,
        "publishedDate": page.date("%Y-%m-%dT%H:%M:%S"),
    }
