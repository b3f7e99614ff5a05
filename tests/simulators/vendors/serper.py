"""Serper's search and scraper, here on one host. A bad key is 403, and a spent one 400."""

import re
from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Text, Url, forbid, google_days
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Routes, Vendor, present


class _Search(Fields):
    q: Text
    num: int = Field(default=10, ge=1, le=100)
    gl: str | None = None
    hl: str | None = None
    tbs: str | None = None


class _Scrape(Fields):
    url: Url
    markdown: bool = Field(default=False, alias="includeMarkdown")


class Serper(Vendor):
    name = "serper"
    key_header = "X-API-KEY"
    routes: ClassVar[Routes] = {
        "POST /search": "search",
        "POST /": "extract",
        "GET /account": "usage",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(403, text="Unauthorized."),
        "spent": Problem(400, text="Not enough credits"),
    }
    free_limits: ClassVar[Mapping[float, float]] = {1: 5}

    def limited(self, key: Key, wait: float) -> str:
        most = key.account.limiter.limits.get(1, 5)
        return (
            f"Rate limit exceeded. You are allowed to submit up to {most:.0f} requests per second."
        )

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        search = Search(ask.q, ask.num, (), (), *google_days(ask.tbs))
        forbid(
            key.account.free and ask.num > 10 and re.search(r'"|\w:\w', ask.q),
            "Query pattern not allowed for free accounts",
        )
        self.charge(call, key, 2 if ask.num > 10 else 1)
        return {"organic": self.find(call, search, _result), "credits": call.cost}

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Scrape.read(call.body)
        if not (site := self.visit(ask.url)).readable:
            raise RefusalError("bad_page", Problem(500, text="Scraping failed."))
        self.charge(call, key, 2)
        page = site.at(ask.url)
        markdown, about = page.text if ask.markdown else None, {"title": page.title}
        return present(text=page.text, markdown=markdown, metadata=about, credits=call.cost)

    def usage(self, call: Call, key: Key) -> Json:
        return {"balance": key.left, "rateLimit": key.account.limiter.limits.get(1, 5)}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        status = None if refusal.cause == "rate_limit" else problem.status
        return json_reply(present(message=problem.text, statusCode=status), problem.status)


def _result(page: Page, rank: int) -> Json:
    return present(
        title=page.title,
        link=page.url,
        snippet=page.snippet or None,
        date=page.date("%b %d, %Y"),
        position=rank + 1,
    )
