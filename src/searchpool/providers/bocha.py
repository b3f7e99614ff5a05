"""Bocha's web search. It answers 403 when the balance is spent."""

import re
from typing import Any

from pydantic import Field

from searchpool.models import AttemptCode
from searchpool.providers.json_api import Errors, JsonUsage, date_span, one_range
from searchpool.providers.replies import CHINA_TIME, Record, Refusal, Reply
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery

_SPENT = re.compile("money|quota|balance|余额")


class BochaOptions(Options):
    summary: bool = Field(default=True, description="Make snippets of Bocha's longer summaries.")


class BochaSettings(BochaOptions, Settings):
    pass


class Bocha(JsonUsage[BochaSettings]):
    name = "bocha"
    title = "Bocha"
    options_type = BochaOptions
    settings_type = BochaSettings
    default_base_url = "https://api.bochaai.com"
    key_variable = "BOCHA_API_KEY"
    list_price = 0.036
    currency = "CNY"
    key_url = "https://open.bochaai.com"
    home_language = "zh"
    usage_documented = False  # The balance may leave out packages.
    capabilities = Capabilities(
        results=50,
        include_domains=100,
        exclude_domains=100,
        time_ranges=EVERY_RANGE,
        start_date=True,
        end_date=True,
    )

    search_route = "/v1/web-search"
    envelope = "data"
    results_path = "data.webPages.value"
    results_optional = True
    time_zone = CHINA_TIME
    usage_route = "/v1/fund/remaining"
    balance_path = "data.remaining"
    balance_in_money = True
    errors = Errors(
        code="code",
        text=("message", "msg"),
        bad_request=("400",),
        bad_key=("401",),
        rate_limit=("429",),
    )

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "query": query.text,
            "count": query.count,
            "summary": self.settings.summary,
            "freshness": one_range(query) or date_span(query, ".."),
            "include": "|".join(query.include_domains),
            "exclude": "|".join(query.exclude_domains),
        }

    def hit(self, result: Record, query: ProviderQuery) -> Hit:
        snippet = result.text("summary", "snippet")
        return Hit(result.get("url"), result.get("name"), snippet, result.get("datePublished"))

    def reports_error(self, reply: Reply) -> bool:
        return self.error_code(reply) not in ("", "200")

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        # The code only repeats the status, as many proxies' codes do, so it proves nothing alone.
        from_bocha = reply.get("log_id") or "api key" in refusal.text.lower()
        refusal.own = bool(refusal.code and from_bocha)
        if refusal.code == "403" and _SPENT.search(refusal.text):
            refusal.kind, refusal.own = AttemptCode.QUOTA_EXHAUSTED, True
            refusal.advice = "The free package has to be claimed in Bocha's console."
