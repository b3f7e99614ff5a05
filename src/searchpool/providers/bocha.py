"""Bocha's web search. A spent balance is a 403."""

import re
from typing import Any

from pydantic import Field

from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, Credential, HttpReply, HttpRequest, Provider
from searchpool.providers.fields import bearer, date_span, given, one_range
from searchpool.providers.replies import (
    CHINA_TIME,
    ReportsUsage,
    as_code,
    dig,
    failure,
    first_text,
    meaning,
    optional_list,
    prepaid,
    unreadable,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance

_CAPABILITIES = Capabilities(
    results=50,
    include_domains=100,
    exclude_domains=100,
    time_ranges=EVERY_RANGE,
    start_date=True,
    end_date=True,
)
_STATUS_OF_CODE = {str(status): status for status in (400, 401, 429)}
_SPENT = re.compile("money|quota|balance|余额")
_YUAN_A_SEARCH = 0.036
_CLAIM_IT = "The free package has to be claimed in Bocha's console."


class BochaOptions(Options):
    summary: bool = Field(default=True, description="Make snippets of Bocha's longer summaries.")


class BochaSettings(BochaOptions, Settings):
    pass


class Bocha(Provider[BochaSettings], ReportsUsage):
    name = "bocha"
    title = "Bocha"
    options_type = BochaOptions
    settings_type = BochaSettings
    default_base_url = "https://api.bochaai.com"
    key_variable = "BOCHA_API_KEY"
    list_price = _YUAN_A_SEARCH
    currency = "CNY"
    key_url = "https://open.bochaai.com"
    home_language = "zh"
    usage_documented = False  # The balance may leave out packages.

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        body = {
            "query": query.text,
            "count": query.count,
            "summary": self.settings.summary,
            "freshness": one_range(query) or date_span(query, ".."),
            "include": "|".join(query.include_domains),
            "exclude": "|".join(query.exclude_domains),
        }
        url = f"{self.base_url}/v1/web-search"
        return HttpRequest("POST", url, bearer(credential), json=given(body))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        hits = [
            Hit(
                url=page.get("url"),
                title=page.get("name"),
                snippet=first_text(page.get("summary"), page.get("snippet")),
                published=page.get("datePublished"),
            )
            for page in optional_list(reply, dig(_accepted(reply), "webPages", "value"))
        ]
        return ProviderResults(hits, zone=CHINA_TIME)

    def usage_request(self, credential: Credential) -> HttpRequest:
        return HttpRequest("GET", f"{self.base_url}/v1/fund/remaining", bearer(credential))

    def read_usage(self, reply: HttpReply) -> Balance:
        return prepaid(reply, _accepted(reply).get("remaining"), price=_YUAN_A_SEARCH)


def _accepted(reply: HttpReply) -> dict[str, Any]:
    body = reply.json()
    code = as_code(dig(body, "code"))
    if reply.status != 200 or code not in ("", "200"):
        raise _refusal(reply, body, code)
    if not isinstance(data := dig(body, "data"), dict):
        raise unreadable(reply)
    return data


def _refusal(reply: HttpReply, body: object, code: str) -> AttemptError:
    text = first_text(dig(body, "message"), dig(body, "msg"))
    # The body's code only repeats the status, as many gateways' do.
    spent = code == "403" and bool(_SPENT.search(text))
    own = spent or bool(code and (dig(body, "log_id") or "api key" in text.lower()))
    kind = (
        AttemptCode.QUOTA_EXHAUSTED if spent else meaning(_STATUS_OF_CODE.get(code, reply.status))
    )
    return failure(reply, kind, own=own, code=code, text=text, advice=_CLAIM_IT if spent else None)
