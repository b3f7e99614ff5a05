"""Brave Search. A bad key is a 422, and countries and languages come from lists of its own."""

import html
import re
from typing import Literal

from pydantic import Field

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, Credential, HttpReply, HttpRequest, Provider
from searchpool.providers.fields import base_language, chinese_script, date_span, given
from searchpool.providers.replies import (
    as_text,
    as_wait,
    dig,
    failure,
    meaning,
    optional_list,
    unreadable,
    with_faults,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults

_CAPABILITIES = Capabilities(
    query_chars=400,
    query_words=50,
    site_operator=True,
    time_ranges=EVERY_RANGE,
    start_date=True,
    end_date=True,
    country=True,
    language=True,
)
# Brave refuses the whole search over any other value.
_COUNTRIES = (
    "AR AT AU BE BR CA CH CL CN DE DK ES FI FR GB HK ID IN IT JP KR MX MY NL NO NZ PH PL PT RU SA "
    "SE TR TW US ZA"
)
_LANGUAGES = (
    "ar bg bn ca cs da de en en-gb es et eu fi fr gl gu he hi hr hu is it jp kn ko lt lv ml mr ms "
    "nb nl pa pl pt-br pt-pt ro ru sk sl sr sv ta te th tr uk vi"
)
_OWN_SPELLING = {"ja": "jp", "no": "nb", "pt": "pt-pt"}
_CODES = {
    "SUBSCRIPTION_TOKEN_INVALID": AttemptCode.BAD_KEY,
    "OPTION_NOT_IN_PLAN": AttemptCode.BAD_KEY,
    "QUOTA_LIMITED": AttemptCode.QUOTA_EXHAUSTED,
    "USAGE_LIMIT_EXCEEDED": AttemptCode.QUOTA_EXHAUSTED,
    "CREDIT_EXHAUSTED": AttemptCode.QUOTA_EXHAUSTED,
}
_ADVICE = {"OPTION_NOT_IN_PLAN": "Use a key of a plan that includes web search."}
_MARKUP = re.compile(r"</?(?:strong|b|em|i|u|mark)>|(<br ?/?>)|(&#?\w{1,32};)", re.IGNORECASE)


class BraveOptions(Options):
    safesearch: Literal["off", "moderate", "strict"] | None = Field(
        default=None, description="How strictly adult pages are left out."
    )


class BraveSettings(BraveOptions, Settings):
    pass


class Brave(Provider[BraveSettings]):
    name = "brave"
    title = "Brave"
    options_type = BraveOptions
    settings_type = BraveSettings
    default_base_url = "https://api.search.brave.com"
    key_variable = "BRAVE_API_KEY"
    list_price = 0.005
    key_url = "https://api-dashboard.search.brave.com/app/keys"
    vendor_qps = 50

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        params = {
            "q": query.text,
            "count": str(query.count),
            "country": _country(query),
            "search_lang": _language(query),
            "freshness": f"p{query.time_range[0]}" if query.time_range else date_span(query, "to"),
            "safesearch": self.settings.safesearch,
            "result_filter": "web",
            "text_decorations": "false",
        }
        headers = {"X-Subscription-Token": credential.secret, "Accept": "application/json"}
        return HttpRequest("GET", f"{self.base_url}/res/v1/web/search", headers, given(params))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if reply.status != 200:
            raise _refusal(reply, body)
        if dig(body, "type") != "search" and not dig(body, "web"):
            raise unreadable(reply)
        hits = [
            Hit(
                url=result.get("url"),
                title=_from_html(result.get("title")),
                snippet=_from_html(result.get("description")),
                published=result.get("page_age") or result.get("age"),
            )
            for result in optional_list(reply, dig(body, "web", "results"))
        ]
        choices = (
            ("country", query.country, _country(query)),
            ("language", query.language, _language(query)),
        )
        notices = [
            Message("value_ignored", field=field, value=asked, title=self.title)
            for field, asked, sent in choices
            if asked and not sent
        ]
        return ProviderResults(hits, notices=notices)


def _from_html(value: object) -> str:
    """One pass, so that an escaped tag stays as text."""
    return _MARKUP.sub(
        lambda found: " " if found[1] else html.unescape(found[2] or ""), as_text(value)
    )


def _country(query: ProviderQuery) -> str | None:
    return query.country if query.country in _COUNTRIES.split() else None


def _language(query: ProviderQuery) -> str | None:
    if script := chinese_script(query):
        return f"zh-{script}"
    base = base_language(query) or ""
    spellings = ((query.language or "").lower(), _OWN_SPELLING.get(base, base))
    return next((tag for tag in spellings if tag in _LANGUAGES.split()), None)


def _refusal(reply: HttpReply, body: object) -> AttemptError:
    error = dig(body, "error")
    code = as_text(dig(error, "code"))
    kind = _CODES.get(code) or meaning(reply.status)
    # The header holds the seconds until the end of this second, then of this month.
    second, _, month = reply.headers.get("x-ratelimit-reset", "").partition(",")
    wait = {AttemptCode.RATE_LIMIT: second, AttemptCode.QUOTA_EXHAUSTED: month}.get(kind)
    return failure(
        reply,
        kind,
        own=dig(body, "type") == "ErrorResponse" or code in _CODES,
        code=code,
        text=with_faults(dig(error, "detail"), dig(error, "meta", "errors")),
        advice=_ADVICE.get(code),
        wait=as_wait(wait) or None,
    )
