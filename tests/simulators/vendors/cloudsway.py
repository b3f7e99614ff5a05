"""CloudsWay's `smart` and `serp` products, at a URL that holds the account's endpoint token.

How the vendor reports a spent balance or a wrong token is not known. Here they are 402 and 401.
"""

import re
from secrets import token_hex
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from tests.simulators.calls import Call, Json, Kind, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Params, day_range, forbid, one_host
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search, past
from tests.simulators.vendor import Problems, Vendor, present

_PATH = re.compile(r"/search/[^/]+/(smart|serp)")


class _Serp(Params):
    model_config = ConfigDict(alias_generator=to_camel)

    q: str = ""
    count: int = Field(default=10, ge=1, le=50)


class _Smart(_Serp):
    offset: int = Field(default=0, ge=0)
    freshness: str | None = None
    sites: str | None = None
    block_websites: str | None = None
    set_lang: str | None = None
    mkt: str | None = None
    safe_search: Literal["Strict", "Moderate", "Off"] | None = None
    enable_content: Literal["true", "false"] = "false"
    content_type: Literal["TEXT", "MARKDOWN", "HTML"] = "TEXT"
    content_timeout: float = Field(default=0, ge=0, le=10)
    main_text: Literal["true", "false"] = "false"

    def search(self) -> Search:
        forbid(self.count % 10, "[Parameter [count] must be 10, 20, 30, 40 or 50]")
        forbid(
            self.main_text == "true" and self.enable_content != "true",
            "[Parameter [mainText] needs [enableContent]]",
        )
        since = until = None
        if self.freshness in ("Day", "Week", "Month"):
            since = past(self.freshness)
        elif self.freshness:
            since, until = day_range(self.freshness)
        return Search(
            self.q, self.count, one_host(self.sites), one_host(self.block_websites), since, until
        )


class CloudsWay(Vendor):
    name = "cloudsway"
    # The vendor's tools join the token and the key with a hyphen, so neither holds one.
    key_prefix = "sim"
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, "401", "You are not authorized to access this resource."),
        "bad_request": Problem(400, "1103", "[Parameter is invalid]"),
    }

    def furnish(self, key: Key) -> None:
        key.token = token_hex(8)
        key.endpoint = self.endpoint(key)

    def endpoint(self, key: Key, product: Literal["smart", "serp"] = "smart") -> str:
        return f"{self.origin}/search/{key.token}/{product}"

    def route(self, call: Call) -> Kind:
        if call.method == "GET" and _PATH.fullmatch(call.path):
            return "search"
        raise RefusalError("not_found")

    def identify(self, call: Call) -> Key | None:
        key = super().identify(call)
        return key if key and key.token == call.path.split("/")[2] else None

    def admit(self, call: Call, key: Key) -> float:
        return key.account.limiter.admit(call.arrived)

    def search(self, call: Call, key: Key) -> Json:
        ask = (_Smart if call.path.endswith("/smart") else _Serp).read(call.params)
        forbid(not ask.q.strip(), "[Parameter [q] cannot be empty]")
        smart = ask if isinstance(ask, _Smart) else None
        search = smart.search() if smart else Search(ask.q, ask.count)
        self.charge(call, key)

        def result(page: Page, rank: int) -> Json:
            return present(
                name=page.title,
                url=page.url,
                displayUrl=page.url,
                snippet=page.snippet,
                datePublished=page.date("%Y-%m-%dT%H:%M:%S.0000000"),
                dateLastCrawled="2026-03-04T02:00:00.0000000Z",
                siteName=page.host,
                score=page.score if smart else None,
                content=page.text if smart and smart.enable_content == "true" else None,
                mainText=page.snippet if smart and smart.main_text == "true" else None,
            )

        pages = self.find(call, search, result)
        return present(
            queryContext={"originalQuery": ask.q}, webPages={"value": pages} if pages else None
        )

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        error = {"code": problem.code or str(problem.status), "message": problem.text}
        return json_reply({"error": error}, problem.status)
