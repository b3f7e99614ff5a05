"""Doubao Search (Volcengine), in its Custom and Global editions. Errors come inside HTTP 200."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from searchpool.models import AttemptCode
from searchpool.providers.base import Credential, HttpReply, HttpRequest, Provider
from searchpool.providers.fields import bearer, date_span, given
from searchpool.providers.replies import (
    CHINA_TIME,
    as_amount,
    as_code,
    as_text,
    dig,
    failure,
    first_text,
    joined,
    meaning,
    optional_list,
    records,
    unreadable,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults

_CUSTOM = Capabilities(
    query_chars=100,
    results=50,
    include_domains=20,
    exclude_domains=5,
    time_ranges=EVERY_RANGE,
    start_date=True,
    end_date=True,
    content=True,
)
_GLOBAL = Capabilities(query_chars=100, site_operator=True)
_LOWEST_AUTHORITY = 4

_NOT_ARK = "Ark model keys do not work here: use a key from the Doubao Search (联网搜索) console."
_CODES = {
    "10400": AttemptCode.BAD_REQUEST,
    "10401": AttemptCode.BAD_KEY,
    "10402": AttemptCode.BAD_REQUEST,
    "10403": AttemptCode.BAD_KEY,
    "10406": AttemptCode.QUOTA_EXHAUSTED,
    "10407": AttemptCode.QUOTA_EXHAUSTED,
    "10408": AttemptCode.QUOTA_EXHAUSTED,
    "10409": AttemptCode.BAD_KEY,
    "10410": AttemptCode.QUOTA_EXHAUSTED,
    "10412": AttemptCode.QUOTA_EXHAUSTED,
    "100013": AttemptCode.BAD_KEY,
    "700429": AttemptCode.RATE_LIMIT,
    "700901": AttemptCode.BAD_KEY,
}
_ADVICE = {
    "10402": "Check in the console that web search is enabled.",
    "10409": 'A subscription key works only with edition = "custom".',
}


class DoubaoOptions(Options):
    prefer_summary: bool = Field(
        default=False, description="Custom edition: make snippets of summaries, not of page text."
    )
    auth_level: int | None = Field(
        default=None,
        ge=1,
        le=_LOWEST_AUTHORITY,
        description="Custom edition: only sites of this authority or better, where 1 is best.",
    )
    max_snippet_length: int | None = Field(
        default=None, ge=1, le=3000, description="Global edition: how long a snippet may be."
    )


class DoubaoSettings(DoubaoOptions, Settings):
    edition: Literal["custom", "global"] = Field(
        default="custom", description="Only Custom has date and site filters, and whole pages."
    )


class Doubao(Provider[DoubaoSettings]):
    name = "doubao"
    title = "Doubao"
    options_type = DoubaoOptions
    settings_type = DoubaoSettings
    default_base_url = "https://open.feedcoopapi.com"
    key_variable = "DOUBAO_SEARCH_API_KEY"
    list_price = 0.02
    currency = "CNY"
    discovered = True
    setting_variables: ClassVar[Mapping[str, str]] = {
        "base_url": "DOUBAO_SEARCH_BASE_URL",
        "edition": "DOUBAO_SEARCH_EDITION",
    }
    key_url = "https://console.volcengine.com/search-infinity/api-key"
    key_hint = _NOT_ARK
    free_monthly_credits = 500
    home_language = "zh"
    vendor_qps = 5

    @classmethod
    def read_variable(cls, setting: str, text: str) -> object:
        return text.strip().lower() if setting == "edition" else text

    @property
    def _custom(self) -> bool:
        return self.settings.edition == "custom"

    @property
    def address(self) -> str:
        return f"{self.base_url}/search_api/{'web_search' if self._custom else 'global_search'}"

    @property
    def capabilities(self) -> Capabilities:
        return _CUSTOM if self._custom else _GLOBAL

    @property
    def _floor(self) -> int | None:
        """The authority level to check here, since the server knows only "the best"."""
        level = self.settings.auth_level
        return level if level and 1 < level < _LOWEST_AUTHORITY else None

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        fields = self._custom_fields(query) if self._custom else self._global_fields(query)
        body = given({"Query": query.text, "SearchType": "web", **fields})
        return HttpRequest("POST", self.address, bearer(credential), json=body)

    def _custom_fields(self, query: ProviderQuery) -> dict[str, Any]:
        filters = {
            "NeedUrl": True,
            "Sites": "|".join(query.include_domains),
            "BlockHosts": "|".join(query.exclude_domains),
            "AuthInfoLevel": 1 if self.settings.auth_level == 1 else None,
        }
        return {
            # A call costs the same whatever the count, so ask for spares where some will go.
            "Count": min(query.count * 2, _CUSTOM.results) if self._floor else query.count,
            "TimeRange": f"One{query.time_range.title()}"
            if query.time_range
            else date_span(query, ".."),
            "Filter": given(filters),
        }

    def _global_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "DocCount": query.count,
            "MaxSnippetLength": self.settings.max_snippet_length,
            "MaxImageCountPerDoc": 1,  # The least: 0 counts as unset.
        }

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        result = _accepted(reply)
        if self._custom:
            pages = optional_list(reply, result.get("WebResults"))
            hits = [self._custom_hit(page, query) for page in pages if self._reaches_floor(page)]
        else:
            hits = [_global_hit(page) for page in optional_list(reply, result.get("Documents"))]
        return ProviderResults([hit for hit in hits if hit.url and hit.snippet], zone=CHINA_TIME)

    def _reaches_floor(self, page: dict[str, Any]) -> bool:
        level = as_amount(page.get("AuthInfoLevel")) or _LOWEST_AUTHORITY
        return self._floor is None or level <= self._floor

    def _custom_hit(self, page: dict[str, Any], query: ProviderQuery) -> Hit:
        content, summary = page.get("Content"), page.get("Summary")
        preferred = summary if self.settings.prefer_summary else content
        return Hit(
            url=page.get("Url"),
            title=page.get("Title"),
            snippet=first_text(preferred, content, summary, page.get("Snippet")),
            published=_known_date(page.get("PublishTime")),
            score=page.get("RankScore"),
            content=content if query.content else None,
        )


def _global_hit(page: dict[str, Any]) -> Hit:
    return Hit(
        url=page.get("Url"),
        title=page.get("Title"),
        snippet=_text_parts(page.get("Snippet")) or _text_parts(page.get("Parts")),
        published=_known_date(dig(page, "DocumentInfo", "PublishTime")),
    )


def _text_parts(parts: object) -> str:
    return joined([part.get("Text") for part in records(parts) if part.get("Type") != "image"])


def _known_date(value: object) -> object:
    return None if as_text(value).startswith("1970-01-01") else value


def _accepted(reply: HttpReply) -> dict[str, Any]:
    body = reply.json()
    result, error = dig(body, "Result"), dig(body, "ResponseMetadata", "Error")
    code = as_code(dig(error, "CodeN") or dig(error, "Code") or dig(result, "ErrorCode") or None)
    if reply.status != 200 or error or code not in ("", "0"):
        kind = _CODES.get(code) or meaning(reply.status)
        own = bool(error or code)
        advice = _ADVICE.get(code, _NOT_ARK if own and kind is AttemptCode.BAD_KEY else None)
        text = dig(error, "Message") or dig(result, "ErrorMsg")
        raise failure(reply, kind, own=own, code=code, text=text, advice=advice)
    if not isinstance(result, dict):
        raise unreadable(reply)
    return result
