"""Bocha's web search. A spent balance is 403. A credit here is one search, at 0.036 yuan."""

import re
from datetime import date
from secrets import token_hex
from typing import ClassVar

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Text, day_range, forbid
from tests.simulators.keys import Key
from tests.simulators.pages import CHINA, Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor, present


class _Search(Fields):
    query: Text
    count: int = Field(default=10, ge=1, le=50)
    summary: bool = False
    freshness: str = "noLimit"
    include: str = ""
    exclude: str = ""


class Bocha(Vendor):
    name = "bocha"
    routes: ClassVar[Routes] = {"POST /v1/web-search": "search", "GET /v1/fund/remaining": "usage"}
    problems: ClassVar[Problems] = {
        "spent": Problem(403, text="You do not have enough money or package quota")
    }

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        include, exclude = _hosts(ask.include), _hosts(ask.exclude)
        search = Search(ask.query, ask.count, include, exclude, *_days(ask.freshness))
        self.charge(call, key)

        def result(page: Page, rank: int) -> Json:
            return present(
                name=page.title,
                url=page.url,
                snippet=page.snippet[:200],
                summary=page.snippet if ask.summary else None,
                siteName=page.host,
                datePublished=page.date("%Y-%m-%dT%H:%M:%S+08:00", CHINA),
            )

        pages = self.find(call, search, result)
        return {"code": 200, "data": present(webPages={"value": pages} if pages else None)}

    def usage(self, call: Call, key: Key) -> Json:
        return {"code": "200", "data": {"remaining": round(key.left * 0.036, 3)}}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        body = {"code": str(problem.status), "message": problem.text, "log_id": token_hex(8)}
        return json_reply(body, problem.status)


def _hosts(joined: str) -> list[str]:
    hosts = re.findall("[^|,]+", joined)
    forbid(len(hosts) > 100, "at most 100 domains")
    return hosts


def _days(freshness: str) -> tuple[date | None, date | None]:
    if freshness in ("noLimit", "oneDay", "oneWeek", "oneMonth", "oneYear"):
        return past(freshness.removeprefix("one")), None
    return day_range(freshness if ".." in freshness else f"{freshness}..{freshness}")
