"""Brave Search. It answers 422 to a bad key, and has its own lists of countries and languages."""

import html
import re
from typing import ClassVar, Literal

from searchpool.providers import api, replies

# Brave refuses the whole search if it names any other country or language.
_COUNTRIES = (
    "AR AT AU BE BR CA CH CL CN DE DK ES FI FR GB HK ID IN IT JP KR MX MY NL NO NZ PH PL PT RU SA "
    "SE TR TW US ZA"
)
_LANGUAGES = (
    "ar bg bn ca cs da de en en-gb es et eu fi fr gl gu he hi hr hu is it jp kn ko lt lv ml mr ms "
    "nb nl pa pl pt-br pt-pt ro ru sk sl sr sv ta te th tr uk vi"
)
_OWN_SPELLING = {"ja": "jp", "no": "nb", "pt": "pt-pt"}
_MARKUP = re.compile(r"</?(?:strong|b|em|i|u|mark)>|(<br ?/?>)|(&#?\w{1,32};)", re.IGNORECASE)


class BraveSettings(api.Settings):
    safesearch: Literal["off", "moderate", "strict"] | None = api.option(
        None, "How strictly adult pages are left out."
    )


class Brave(api.JsonApi[BraveSettings]):
    name = "brave"
    title = "Brave"
    default_base_url = "https://api.search.brave.com"
    key_variable = "BRAVE_API_KEY"
    list_price = 0.005
    key_url = "https://api-dashboard.search.brave.com/app/keys"
    free = api.Free(credits=1000, then_billed=True)
    vendor_qps = 50
    capabilities = api.Capabilities(
        query_chars=400,
        query_words=50,
        site_operator=True,
        time_ranges=api.EVERY_RANGE,
        start_date=True,
        end_date=True,
        country=True,
        language=True,
    )

    key_header = "X-Subscription-Token"
    fixed_headers: ClassVar = {"Accept": "application/json"}
    search = api.Search("/res/v1/web/search", "web.results", method="GET", optional=True)
    errors = api.Errors(
        text=("error.detail",),
        details="error.meta.errors",
        bad_key=("SUBSCRIPTION_TOKEN_INVALID", "OPTION_NOT_IN_PLAN"),
        quota_exhausted=("QUOTA_LIMITED", "USAGE_LIMIT_EXCEEDED", "CREDIT_EXHAUSTED"),
        advice={"OPTION_NOT_IN_PLAN": "Use a key of a plan that includes web search."},
    )

    def search_fields(self, query: api.Query) -> api.Json:
        period = query.time_range and f"p{query.time_range[0]}"
        return {
            "q": query.text,
            "count": query.count,
            "country": _country(query),
            "search_lang": _language(query),
            "freshness": period or api.date_span(query, "to"),
            "safesearch": self.settings.safesearch,
            "result_filter": "web",
            "text_decorations": "false",
        }

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        found = super().parse_search(reply, query)
        if reply.get("type") != "search" and not reply.get("web"):
            raise replies.unreadable(reply.http)
        choices = (
            ("country", query.country, _country(query)),
            ("language", query.language, _language(query)),
        )
        found.notices = [
            api.Message("value_ignored", field=field, value=asked, title=self.title)
            for field, asked, sent in choices
            if asked and not sent
        ]
        return found

    def hits(self, results: list[api.Json], query: api.Query) -> list[api.Hit]:
        return [
            api.Hit(
                r.get("url"),
                _from_html(r.text("title")),
                _from_html(r.text("description")),
                r.text("page_age", "age") or None,
            )
            for r in map(api.Record, results)
        ]

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own |= reply.get("type") == "ErrorResponse"
        # The header holds the seconds until the end of this second, then of this month.
        second, _, month = reply.http.headers.get("x-ratelimit-reset", "").partition(",")
        waits = {api.AttemptCode.RATE_LIMIT: second, api.AttemptCode.QUOTA_EXHAUSTED: month}
        refusal.wait = replies.as_wait(waits.get(refusal.kind)) or None


def _from_html(text: str) -> str:
    """Remove tags and decode entities in one pass, so that an escaped tag stays as text."""
    return _MARKUP.sub(lambda found: " " if found[1] else html.unescape(found[2] or ""), text)


def _country(query: api.Query) -> str | None:
    return query.country if query.country in _COUNTRIES.split() else None


def _language(query: api.Query) -> str | None:
    if script := api.chinese_script(query):
        return f"zh-{script}"
    base = api.base_language(query) or ""
    spellings = ((query.language or "").lower(), _OWN_SPELLING.get(base, base))
    return next((tag for tag in spellings if tag in _LANGUAGES.split()), None)
