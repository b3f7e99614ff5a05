"""Zhipu's web search and reader, also sold as Z.ai. It answers 429 when the balance is spent."""

import math
import re
from datetime import datetime
from functools import cached_property
from typing import Literal

from searchpool.providers import api, replies

_YUAN = {"search_std": 0.01, "search_pro": 0.03, "search_pro_sogou": 0.05, "search_pro_quark": 0.05}
_DOLLARS = {"search-prime": 0.01, "search_std": 0.0015}
_DOLLARS_A_PAGE = 0.01


class ZhipuSettings(api.Settings):
    search_engine: (
        Literal["search_std", "search_pro", "search_pro_sogou", "search_pro_quark", "search-prime"]
        | None
    ) = api.option(None, "Unset means `search_std`, or `search-prime` at Z.ai.")
    content_size: Literal["medium", "high"] | None = api.option(None, "How long snippets are.")


class Zhipu(api.JsonReader[ZhipuSettings]):
    name = "zhipu"
    title = "Zhipu / Z.ai"
    default_base_url = "https://open.bigmodel.cn"
    key_variable = "ZHIPU_API_KEY"
    key_url = "https://open.bigmodel.cn/usercenter/apikeys"
    key_hint = 'For a key from Z.ai, also set base_url = "https://api.z.ai".'
    home_language = "zh"

    search = api.Search("/api/paas/v4/web_search", "search_result", zone=api.CHINA_TIME)
    hit_fields = api.HitFields(url="link", snippet=("content",), published="publish_date")
    pages = api.Pages(
        "/api/paas/v4/reader",
        text=("reader_result.content",),
        title="reader_result.title",
        published="reader_result.publishedTime",
        url="reader_result.url",
    )
    errors = api.Errors(
        bad_key=("1110", "1111", "1112", "1121"),  # The account is inactive, gone or locked.
        quota_exhausted=("1113", "1304", "1308", "1310"),  # The balance, or a period's limit.
        rate_limit=("1302", "1701"),
        vendor_fault=("1702",),
        bad_page=("1234", "1301"),  # It could not be fetched, or the content filter stopped it.
        no_results="1703",
        advice={"1113": "A Coding Plan key gets this answer too: it does not cover this API."},
    )

    @cached_property
    def currency(self) -> str:  # type: ignore[override]
        return "USD" if self.base_url.endswith(".z.ai") else "CNY"

    def credit_price(self, query: api.Query | None = None) -> float | None:
        return (_DOLLARS if self.currency == "USD" else _YUAN).get(self._engine)

    def page_credit_price(self) -> float | None:
        return _DOLLARS_A_PAGE if self.currency == "USD" else None

    @property
    def _engine(self) -> str:
        usual = "search-prime" if self.base_url.endswith(".z.ai") else "search_std"
        return self.settings.search_engine or usual

    @property
    def capabilities(self) -> api.Capabilities:
        takes_domain = self._engine not in ("search_pro_quark", "search-prime")
        # Z.ai takes the domain filter, but ignores it.
        domains = 1 if takes_domain and not self.base_url.endswith(".z.ai") else 0
        return api.Capabilities(
            query_chars=70, results=50, include_domains=domains, time_ranges=api.EVERY_RANGE
        )

    def search_fields(self, query: api.Query) -> api.Json:
        return {
            "search_query": query.text,
            "search_engine": self._engine,
            "search_intent": False,
            "count": self._count(query),
            "search_domain_filter": "".join(query.include_domains),
            "search_recency_filter": api.one_range(query),
            "content_size": self.settings.content_size,
        }

    def _count(self, query: api.Query) -> int | None:
        if self._engine == "search_pro_sogou":
            return math.ceil(query.count / 10) * 10  # It takes only multiples of ten.
        return None if self._engine == "search_pro_quark" else query.count

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        found = super().parse_search(reply, query)
        if any(hit.url == "" for hit in found.hits):
            found.notices.append(api.Message("zhipu_no_links"))
        return found

    def page_fields(self, query: api.PageQuery) -> api.Json:
        seconds = math.ceil(self.page_seconds(query))
        return {"url": query.urls[0], "timeout": seconds, "no_cache": query.fresh}

    def reports_error(self, reply: api.Reply) -> bool:
        return bool(self.error_code(reply))

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own |= reply.text("error.code").isdigit()
        if refusal.kind is api.AttemptCode.QUOTA_EXHAUSTED:
            refusal.wait = _until_reset(refusal.text, reply.http.received_at)


def _until_reset(text: str, now: float) -> float | None:
    """The seconds until the time in an error's text, which is China's time, even at Z.ai."""
    found = re.search(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d", text)
    try:
        moment = datetime.fromisoformat(found[0] if found else "")
    except ValueError:
        return None
    return replies.as_wait(moment.replace(tzinfo=api.CHINA_TIME).timestamp() - now)
