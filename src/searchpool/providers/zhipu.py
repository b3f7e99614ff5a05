"""Zhipu's web search and reader, also sold as Z.ai. It answers 429 when the balance is spent."""

import math
import re
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import PageQuery, PageResults, found_at
from searchpool.providers.json_api import Errors, HitFields, JsonReader, one_range
from searchpool.providers.replies import CHINA_TIME, Refusal, Reply, as_wait, fault, page
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, ProviderQuery, ProviderResults

_CAPABILITIES = Capabilities(query_chars=70, results=50, include_domains=1, time_ranges=EVERY_RANGE)
_SOGOU_COUNT_STEP = 10
# The page could not be fetched, or the content filter stopped it.
_PAGE_CODES = ("1234", "1301")
_YUAN = {"search_std": 0.01, "search_pro": 0.03, "search_pro_sogou": 0.05, "search_pro_quark": 0.05}
_DOLLARS = {"search-prime": 0.01, "search_std": 0.0015}
_DOLLARS_A_PAGE = 0.01
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")


class ZhipuOptions(Options):
    search_engine: (
        Literal["search_std", "search_pro", "search_pro_sogou", "search_pro_quark", "search-prime"]
        | None
    ) = Field(default=None, description="Unset means `search_std`, or `search-prime` at Z.ai.")
    content_size: Literal["medium", "high"] | None = Field(
        default=None, description="How long snippets are."
    )


class ZhipuSettings(ZhipuOptions, Settings):
    pass


class Zhipu(JsonReader[ZhipuSettings]):
    name = "zhipu"
    title = "Zhipu / Z.ai"
    options_type = ZhipuOptions
    settings_type = ZhipuSettings
    default_base_url = "https://open.bigmodel.cn"
    key_variable = "ZHIPU_API_KEY"
    key_url = "https://open.bigmodel.cn/usercenter/apikeys"
    key_hint = 'For a key from Z.ai, also set base_url = "https://api.z.ai".'
    home_language = "zh"

    search_route = "/api/paas/v4/web_search"
    results_path = "search_result"
    no_results_code = "1703"
    hit_fields = HitFields(url="link", snippet="content", published="publish_date")
    time_zone = CHINA_TIME
    page_route = "/api/paas/v4/reader"
    errors = Errors(
        bad_key=("1110", "1111", "1112", "1121"),  # The account is inactive, gone or locked.
        quota_exhausted=("1113", "1304", "1308", "1310"),  # The balance, or a period's limit.
        rate_limit=("1302", "1701"),
        vendor_fault=("1702",),
        advice={"1113": "A Coding Plan key gets this answer too: it does not cover this API."},
    )

    @cached_property
    def currency(self) -> str:  # type: ignore[override]
        return "USD" if self.base_url.endswith(".z.ai") else "CNY"

    def credit_price(self, query: ProviderQuery | None = None) -> float | None:
        return (_DOLLARS if self.currency == "USD" else _YUAN).get(self._engine)

    def page_credit_price(self) -> float | None:
        return _DOLLARS_A_PAGE if self.currency == "USD" else None

    @property
    def _engine(self) -> str:
        usual = "search-prime" if self.base_url.endswith(".z.ai") else "search_std"
        return self.settings.search_engine or usual

    @property
    def capabilities(self) -> Capabilities:
        # Z.ai takes the domain filter, but ignores it.
        if self._engine in ("search_pro_quark", "search-prime") or self.base_url.endswith(".z.ai"):
            return replace(_CAPABILITIES, include_domains=0)
        return _CAPABILITIES

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "search_query": query.text,
            "search_engine": self._engine,
            "search_intent": False,
            "count": self._count(query),
            "search_domain_filter": "".join(query.include_domains),
            "search_recency_filter": one_range(query),
            "content_size": self.settings.content_size,
        }

    def _count(self, query: ProviderQuery) -> int | None:
        if self._engine == "search_pro_sogou":
            return math.ceil(query.count / _SOGOU_COUNT_STEP) * _SOGOU_COUNT_STEP
        return None if self._engine == "search_pro_quark" else query.count

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        found = super().parse_search(reply, query)
        if any(hit.url == "" for hit in found.hits):
            found.notices.append(Message("zhipu_no_links"))
        return found

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        seconds = math.ceil(self.page_seconds(query))
        return {"url": query.urls[0], "timeout": seconds, "no_cache": query.fresh}

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if (code := self.error_code(reply)) in _PAGE_CODES:
            return query.for_all(fault(reply.text("error.message") or code), credits=0)
        self.raise_for_error(reply)
        read = reply.required_record("reader_result")
        outcome = page(read.get("content"), read.get("title"), read.get("publishedTime"))
        return query.for_all(found_at(read.get("url"), outcome))

    def reports_error(self, reply: Reply) -> bool:
        return bool(self.error_code(reply))

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        refusal.own |= reply.text("error.code").isdigit()
        if refusal.kind is AttemptCode.QUOTA_EXHAUSTED:
            refusal.wait = _until_reset(refusal.text, reply.http.received_at)


def _until_reset(text: str, now: float) -> float | None:
    """The seconds until the time in an error's text, which is China's time, even at Z.ai."""
    try:
        moment = datetime.fromisoformat(found[0] if (found := _MOMENT.search(text)) else "")
    except ValueError:
        return None
    return as_wait(moment.replace(tzinfo=CHINA_TIME).timestamp() - now)
