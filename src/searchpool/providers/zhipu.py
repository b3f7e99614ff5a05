"""Zhipu's web search and reader, and the same at Z.ai. An empty balance is a 429."""

import math
import re
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Literal

from pydantic import Field

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Provider,
    Reader,
)
from searchpool.providers.fields import bearer, given, one_range
from searchpool.providers.replies import (
    CHINA_TIME,
    as_code,
    as_text,
    as_wait,
    dig,
    failure,
    fault,
    first_text,
    for_all,
    meaning,
    page,
    required_list,
    unreadable,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults

_CAPABILITIES = Capabilities(query_chars=70, results=50, include_domains=1, time_ranges=EVERY_RANGE)
_SOGOU_COUNT_STEP = 10
_NOTHING_FOUND = "1703"
# The page could not be fetched, or the content filter stopped it.
_PAGE_CODES = ("1234", "1301")
_CODES = {
    # The account is inactive, gone or locked.
    **dict.fromkeys(("1110", "1111", "1112", "1121"), AttemptCode.BAD_KEY),
    # The balance is empty, or a period's limit is reached.
    **dict.fromkeys(("1113", "1304", "1308", "1310"), AttemptCode.QUOTA_EXHAUSTED),
    "1302": AttemptCode.RATE_LIMIT,
    "1701": AttemptCode.RATE_LIMIT,
    "1702": AttemptCode.ERROR,
}
_YUAN = {"search_std": 0.01, "search_pro": 0.03, "search_pro_sogou": 0.05, "search_pro_quark": 0.05}
_DOLLARS = {"search-prime": 0.01, "search_std": 0.0015}
_DOLLARS_A_PAGE = 0.01
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_ADVICE = {"1113": "A Coding Plan key gets this answer too: it does not cover this API."}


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


class Zhipu(Provider[ZhipuSettings], Reader):
    name = "zhipu"
    title = "Zhipu / Z.ai"
    options_type = ZhipuOptions
    settings_type = ZhipuSettings
    default_base_url = "https://open.bigmodel.cn"
    key_variable = "ZHIPU_API_KEY"
    key_url = "https://open.bigmodel.cn/usercenter/apikeys"
    key_hint = 'For a key from Z.ai, also set base_url = "https://api.z.ai".'
    home_language = "zh"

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

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        body = {
            "search_query": query.text,
            "search_engine": self._engine,
            "search_intent": False,
            "count": self._count(query),
            "search_domain_filter": "".join(query.include_domains),
            "search_recency_filter": one_range(query),
            "content_size": self.settings.content_size,
        }
        url = f"{self.base_url}/api/paas/v4/web_search"
        return HttpRequest("POST", url, bearer(credential), json=given(body))

    def _count(self, query: ProviderQuery) -> int | None:
        if self._engine == "search_pro_sogou":
            return math.ceil(query.count / _SOGOU_COUNT_STEP) * _SOGOU_COUNT_STEP
        return None if self._engine == "search_pro_quark" else query.count

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        code = as_code(dig(body, "error", "code"))
        if code == _NOTHING_FOUND:
            return ProviderResults([])
        if reply.status != 200 or code:
            raise _refusal(reply, dig(body, "error"), code)
        hits = [
            Hit(
                url=result.get("link"),
                title=result.get("title"),
                snippet=result.get("content"),
                published=result.get("publish_date"),
            )
            for result in required_list(reply, dig(body, "search_result"))
        ]
        notices = [Message("zhipu_no_links")] if any(hit.url == "" for hit in hits) else []
        return ProviderResults(hits, zone=CHINA_TIME, notices=notices)

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        seconds = math.ceil(self.page_seconds(query))
        body = {"url": query.urls[0], "timeout": seconds, "no_cache": query.fresh}
        url = f"{self.base_url}/api/paas/v4/reader"
        return HttpRequest("POST", url, bearer(credential), json=body)

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = reply.json()
        error, found = dig(body, "error"), dig(body, "reader_result")
        if (code := as_code(dig(error, "code"))) in _PAGE_CODES:
            return for_all(query, fault(first_text(error.get("message"), code)), credits=0)
        if reply.status != 200 or code:
            raise _refusal(reply, error, code)
        if not isinstance(found, dict):
            raise unreadable(reply)
        return for_all(
            query, page(found.get("content"), found.get("title"), found.get("publishedTime"))
        )


def _refusal(reply: HttpReply, error: object, code: str) -> AttemptError:
    kind, text = _CODES.get(code) or meaning(reply.status), as_text(dig(error, "message"))
    own = code in _CODES or as_text(dig(error, "code")).isdigit()
    wait = _until_reset(text, reply.received_at) if kind is AttemptCode.QUOTA_EXHAUSTED else None
    return failure(reply, kind, own=own, code=code, text=text, advice=_ADVICE.get(code), wait=wait)


def _until_reset(text: str, now: float) -> float | None:
    """The text names no zone. Z.ai too gives the time in China."""
    try:
        moment = datetime.fromisoformat(found[0] if (found := _MOMENT.search(text)) else "")
    except ValueError:
        return None
    return as_wait(moment.replace(tzinfo=CHINA_TIME).timestamp() - now)
