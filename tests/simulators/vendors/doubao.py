"""Doubao Search, in its Custom and Global editions. Errors arrive inside HTTP 200."""

from datetime import date
from secrets import token_hex
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_pascal

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Text, day_range, forbid
from tests.simulators.keys import Key
from tests.simulators.pages import CHINA, Page, Search, past
from tests.simulators.vendor import Problems, Routes, Vendor

_GLOBAL = "/search_api/global_search"
_TIME = "%Y-%m-%dT%H:%M:%S+08:00"
_UNKNOWN_TIME = "1970-01-01T08:00:00+08:00"
_AUTHORITY = {1: "非常权威", 2: "正常权威", 3: "一般权威", 4: "一般不权威"}


class _Pascal(Fields):
    model_config = ConfigDict(alias_generator=to_pascal)


class _Common(_Pascal):
    query: Text = Field(max_length=100)
    enable_waiting: bool = False
    max_wait_time: int = Field(default=0, ge=0, le=10_000)


class _CustomFilter(_Pascal):
    sites: str = ""
    block_hosts: str = ""
    auth_info_level: Literal[0, 1] = 0
    need_content: bool = False
    need_url: bool = False


class _QueryControl(_Pascal):
    query_rewrite: bool = False


class _Custom(_Common):
    search_type: str
    count: int = Field(default=10, ge=1, le=50)
    time_range: str | None = None
    filter: _CustomFilter = Field(default_factory=_CustomFilter)
    query_control: _QueryControl | None = None
    content_formats: Literal["text", "markdown"] = "text"
    industry: Literal["finance", "game", "health", "gov"] | None = None
    need_summary: bool = False


class _GlobalFilter(_Pascal):
    icp_host_only: bool = False


class _Global(_Common):
    search_type: Literal["web"] = "web"
    doc_count: int = Field(default=10, ge=1, le=20)
    max_snippet_length: int = Field(default=500, ge=1, le=3000)
    max_image_count_per_doc: int = Field(default=3, ge=0, le=10)
    filter: _GlobalFilter | None = None


class Doubao(Vendor):
    name = "doubao"
    routes: ClassVar[Routes] = {
        "POST /search_api/web_search": "search",
        f"POST {_GLOBAL}": "search",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(200, 700901, "invalid api key"),
        "bad_request": Problem(200, 10400, "query or search type is empty"),
        "rate_limit": Problem(200, 700429, "FreeRateLimitExceeded"),
        "spent": Problem(200, 10406, "FreeQuotaExhausted"),
        "server_error": Problem(200, 10500, "InnerError"),
    }

    def __init__(self) -> None:
        super().__init__()
        # Keys in this set work on the Custom edition only, and run out with their own code.
        self.subscription_keys: set[Key] = set()

    def spent(self, key: Key, cost: float) -> Problem | str:
        if key in self.subscription_keys:
            return Problem(200, 10412, "SearchPackageQuotaExhausted")
        return ""

    def search(self, call: Call, key: Key) -> Json:
        result = self._global(call, key) if call.path == _GLOBAL else self._custom(call, key)
        return {"ResponseMetadata": {"RequestId": token_hex(12)}, "Result": result}

    def _custom(self, call: Call, key: Key) -> Json:
        ask = _Custom.read(call.body)
        if ask.search_type != "web":
            raise RefusalError("bad_request", Problem(200, 10402, "InvalidSearchType"))
        include, exclude = _hosts(ask.filter.sites, 20), _hosts(ask.filter.block_hosts, 5)
        search = Search(ask.query, ask.count, include, exclude, *_days(ask.time_range))
        self.charge(call, key)

        def result(page: Page, rank: int) -> Json:
            return {
                "Id": token_hex(8),
                "SortId": rank + 1,
                "Title": page.title,
                "SiteName": page.host,
                "Url": page.url,
                "Snippet": page.snippet[:200],
                "Summary": page.snippet,
                "Content": page.content,
                "PublishTime": page.date(_TIME, CHINA) or _UNKNOWN_TIME,
                "LogoUrl": "",
                "RankScore": page.score,
                "AuthInfoDes": _AUTHORITY[page.authority],
                "AuthInfoLevel": page.authority,
                "ContentFormats": ask.content_formats,
                "RuyiInfo": None,
            }

        results = self.find(call, search, result)
        if ask.filter.auth_info_level:
            results = [result for result in results if result["AuthInfoLevel"] == 1]
        return {
            "ResultCount": len(results),
            "WebResults": results or None,
            "SearchContext": {"OriginQuery": ask.query, "SearchType": "web"},
            "TimeCost": 240,
            "CardResults": None,
        }

    def _global(self, call: Call, key: Key) -> Json:
        if key in self.subscription_keys:
            raise RefusalError("bad_key", Problem(200, 10409, "SearchPackageModeUnsupported"))
        ask = _Global.read(call.body)
        self.charge(call, key)

        def document(page: Page, rank: int) -> Json:
            image = {"ImageUrl": "https://images.example.org/1.png", "Width": 640, "Height": 480}
            return {
                "Rank": rank,
                "Url": page.url,
                "Title": page.title,
                "Snippet": [
                    {"Type": "text", "Text": page.snippet[: ask.max_snippet_length]},
                    {"Type": "image", "Image": image},
                ],
                "DocumentInfo": {
                    "ContentCharCount": len(page.text),
                    "Filetype": "webpage",
                    "PublishTime": page.date("%Y-%m-%d %H:%M:%S" if rank % 2 else _TIME, CHINA)
                    or "",
                },
                "HostInfo": {"Hostname": "示例网", "IconUrl": "", "AuthorityLevel": "high"},
            }

        documents = self.find(call, Search(ask.query, ask.doc_count), document)
        return {"TotalDocCount": 20, "ErrorCode": 0, "ErrorMsg": "", "Documents": documents}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if problem.status != 200:
            return Reply(problem.text.encode(), problem.status)
        name = "invalid_api_key" if problem.code == 700901 else str(problem.code)
        error = {"CodeN": problem.code, "Code": name, "Message": problem.text}
        metadata = {"RequestId": token_hex(12), "Error": error}
        return json_reply({"ResponseMetadata": metadata, "Result": None})


def _hosts(joined: str, most: int) -> list[str]:
    hosts = joined.split("|") if joined else []
    forbid(len(hosts) > most, f"at most {most} hosts")
    forbid(set(joined) & set(", /"), "hosts must be full domains joined by |")
    return hosts


def _days(time_range: str | None) -> tuple[date | None, date | None]:
    if time_range in ("OneDay", "OneWeek", "OneMonth", "OneYear"):
        return past(time_range.removeprefix("One")), None
    return day_range(time_range) if time_range else (None, None)
