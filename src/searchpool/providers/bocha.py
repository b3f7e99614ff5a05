"""Bocha's web search. It answers 403 when the balance is spent."""

import re

from searchpool.providers import api


class BochaSettings(api.Settings):
    summary: bool = api.option(True, "Make snippets of Bocha's longer summaries.")


class Bocha(api.JsonUsage[BochaSettings]):
    name = "bocha"
    title = "Bocha"
    default_base_url = "https://api.bochaai.com"
    key_variable = "BOCHA_API_KEY"
    list_price = 0.036
    currency = "CNY"
    key_url = "https://open.bochaai.com"
    home_language = "zh"
    usage_documented = False  # The balance may leave out packages.
    capabilities = api.Capabilities(
        results=50,
        include_domains=100,
        exclude_domains=100,
        time_ranges=api.EVERY_RANGE,
        start_date=True,
        end_date=True,
    )

    envelope = "data"
    search = api.Search("/v1/web-search", "data.webPages.value", optional=True, zone=api.CHINA_TIME)
    hit_fields = api.HitFields(
        title="name", snippet=("summary", "snippet"), published="datePublished"
    )
    usage = api.Usage("/v1/fund/remaining", "data.remaining", in_money=True)
    errors = api.Errors(
        code="code",
        text=("message", "msg"),
        bad_request=("400",),
        bad_key=("401",),
        rate_limit=("429",),
    )

    def search_fields(self, query: api.Query) -> api.Json:
        return {
            "query": query.text,
            "count": query.count,
            "summary": self.settings.summary,
            "freshness": api.one_range(query) or api.date_span(query, ".."),
            "include": "|".join(query.include_domains),
            "exclude": "|".join(query.exclude_domains),
        }

    def reports_error(self, reply: api.Reply) -> bool:
        return self.error_code(reply) not in ("", "200")

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        # The code only repeats the status, as many proxies' codes do, so it proves nothing alone.
        from_bocha = reply.get("log_id") or "api key" in refusal.text.lower()
        refusal.own = bool(refusal.code and from_bocha)
        if refusal.code == "403" and re.search("money|quota|balance|余额", refusal.text):
            refusal.kind, refusal.own = api.AttemptCode.QUOTA_EXHAUSTED, True
            refusal.advice = "The free package has to be claimed in Bocha's console."
