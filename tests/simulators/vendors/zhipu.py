"""Zhipu's and Z.ai's web search and reader. An empty balance shares 429 with the rate limit."""

import time
from datetime import datetime
from secrets import token_hex
from typing import ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Text, Url, forbid, one_host
from tests.simulators.keys import Key
from tests.simulators.pages import CHINA, Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor


class _Search(Fields):
    search_query: Text = Field(max_length=70)
    search_engine: Literal[
        "search_std", "search_pro", "search_pro_sogou", "search_pro_quark", "search-prime"
    ]
    search_intent: bool
    count: int = Field(default=10, ge=1, le=50)
    search_domain_filter: str | None = None
    search_recency_filter: Literal["oneDay", "oneWeek", "oneMonth", "oneYear", "noLimit"] = (
        "noLimit"
    )
    content_size: Literal["medium", "high"] = "medium"
    request_id: str | None = None
    user_id: str | None = None


class _Read(Fields):
    url: Url
    timeout: int = Field(default=20, ge=1)
    no_cache: bool = False
    return_format: Literal["markdown", "text"] = "markdown"


class Zhipu(Vendor):
    name = "zhipu"
    routes: ClassVar[Routes] = {
        "POST /api/paas/v4/web_search": "search",
        "POST /api/paas/v4/reader": "extract",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "1000", "身份验证失败。"),
        "bad_request": Problem(400, "1210", "API 调用参数有误。"),
        "rate_limit": Problem(429, "1302", "请求过于频繁，请稍后再试。"),
        "spent": Problem(429, "1113", "余额不足或无可用资源包，请充值。"),
    }
    banned = Problem(429, "1112", "您的账户已被锁定，请联系客服解锁。")

    def __init__(self) -> None:
        super().__init__()
        # Makes a spent key one that has reached the limit of a period that ends then.
        self.resets_at: datetime | None = None

    def spent(self, key: Key, cost: float) -> Problem | str:
        if not self.resets_at:
            return ""
        moment = f"{self.resets_at.astimezone(CHINA):%Y-%m-%d %H:%M:%S}"
        return Problem(429, "1308", f"已达到 5 小时的使用上限。您的限额将在 {moment} 重置。")

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        forbid(
            ask.search_engine == "search_pro_sogou" and ask.count % 10,
            "count must be a multiple of 10 for search_pro_sogou",
        )
        forbid(
            ask.search_engine in ("search_pro_quark", "search-prime") and ask.search_domain_filter,
            f"{ask.search_engine} takes no search_domain_filter",
        )
        since = past(ask.search_recency_filter.removeprefix("one"))
        search = Search(ask.search_query, ask.count, one_host(ask.search_domain_filter), (), since)
        self.charge(call, key)
        return {
            "id": token_hex(8),
            "created": int(time.time()),
            "request_id": ask.request_id or token_hex(8),
            "search_intent": [],
            "search_result": self.find(call, search, _result),
        }

    def extract(self, call: Call, key: Key) -> Json:
        url = _Read.read(call.body).url
        if not (site := self.visit(url)).readable:
            raise RefusalError("bad_page", Problem(500, "1234", "网络错误，请稍后重试。"))
        self.charge(call, key)
        page = site.at(url)
        found = {"title": page.title, "url": page.url, "content": page.text}
        return {"id": token_hex(8), "created": int(time.time()), "reader_result": found}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        error = {"code": problem.code or str(problem.status), "message": problem.text}
        return json_reply({"error": error}, problem.status)


def _result(page: Page, rank: int) -> Json:
    return {
        "title": page.title,
        "link": page.url,
        "content": page.snippet,
        "media": "",
        "icon": "",
        "refer": f"ref_{rank + 1}",
        "publish_date": page.date("%Y-%m-%d", CHINA) or "",
    }
