"""Doubao Search (Volcengine), in its Custom and Global editions. Errors come inside HTTP 200."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from searchpool.models import AttemptCode
from searchpool.providers.base import Free
from searchpool.providers.json_api import Errors, JsonApi, date_span, given
from searchpool.providers.replies import CHINA_TIME, Record, Refusal, Reply, as_code, as_text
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


class Doubao(JsonApi[DoubaoSettings]):
    name = "doubao"
    title = "Doubao"
    options_type = DoubaoOptions
    settings_type = DoubaoSettings
    default_base_url = "https://open.feedcoopapi.com"
    key_variable = "DOUBAO_SEARCH_API_KEY"
    list_price = 0.02
    currency = "CNY"
    discovered = True
    setting_variables: ClassVar = {
        "base_url": "DOUBAO_SEARCH_BASE_URL",
        "edition": "DOUBAO_SEARCH_EDITION",
    }
    key_url = "https://console.volcengine.com/search-infinity/api-key"
    key_hint = _NOT_ARK
    free = Free(credits=500, then_billed=True)
    home_language = "zh"
    vendor_qps = 5

    search_route = ""  # The edition's route is part of `address`.
    envelope = "Result"
    errors = Errors(
        text=("ResponseMetadata.Error.Message", "Result.ErrorMsg"),
        bad_key=("10401", "10403", "10409", "100013", "700901"),
        quota_exhausted=("10406", "10407", "10408", "10410", "10412"),
        rate_limit=("700429",),
        bad_request=("10400", "10402"),
        advice={
            "10402": "Check in the console that web search is enabled.",
            "10409": 'A subscription key works only with edition = "custom".',
        },
    )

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
        """The authority level to filter by here, since the server can filter only by level 1."""
        level = self.settings.auth_level
        return level if level and 1 < level < _LOWEST_AUTHORITY else None

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        fields = self._custom_fields(query) if self._custom else self._global_fields(query)
        return {"Query": query.text, "SearchType": "web", **fields}

    def _custom_fields(self, query: ProviderQuery) -> dict[str, Any]:
        filters = {
            "NeedUrl": True,
            "Sites": "|".join(query.include_domains),
            "BlockHosts": "|".join(query.exclude_domains),
            "AuthInfoLevel": 1 if self.settings.auth_level == 1 else None,
        }
        period = query.time_range and f"One{query.time_range.title()}"
        return {
            # A call costs the same whatever the count, so ask for extra results to filter.
            "Count": min(query.count * 2, _CUSTOM.results) if self._floor else query.count,
            "TimeRange": period or date_span(query, ".."),
            "Filter": given(filters),
        }

    def _global_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "DocCount": query.count,
            "MaxSnippetLength": self.settings.max_snippet_length,
            "MaxImageCountPerDoc": 1,  # This is the minimum, since 0 counts as unset.
        }

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        self.raise_for_error(reply)
        if self._custom:
            pages = reply.optional_list("Result.WebResults")
            hits = [self._custom_hit(each, query) for each in pages if self._reaches_floor(each)]
        else:
            hits = [_global_hit(each) for each in reply.optional_list("Result.Documents")]
        return ProviderResults([hit for hit in hits if hit.url and hit.snippet], zone=CHINA_TIME)

    def _reaches_floor(self, result: Record) -> bool:
        level = result.amount("AuthInfoLevel") or _LOWEST_AUTHORITY
        return self._floor is None or level <= self._floor

    def _custom_hit(self, result: Record, query: ProviderQuery) -> Hit:
        preferred = "Summary" if self.settings.prefer_summary else "Content"
        return Hit(
            url=result.get("Url"),
            title=result.get("Title"),
            snippet=result.text(preferred, "Content", "Summary", "Snippet"),
            published=_known_date(result.get("PublishTime")),
            score=result.get("RankScore"),
            content=result.get("Content") if query.content else None,
        )

    def error_code(self, reply: Reply) -> str:
        error = Record(reply.at("ResponseMetadata.Error"))
        code = error.get("CodeN") or error.get("Code") or reply.at("Result.ErrorCode")
        return as_code(code) if code else ""

    def reports_error(self, reply: Reply) -> bool:
        return bool(reply.at("ResponseMetadata.Error")) or self.error_code(reply) not in ("", "0")

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        refusal.own = bool(refusal.code or reply.at("ResponseMetadata.Error"))
        if refusal.own and refusal.kind is AttemptCode.BAD_KEY:
            refusal.advice = refusal.advice or _NOT_ARK


def _global_hit(result: Record) -> Hit:
    snippet = _text_parts(result.records("Snippet")) or _text_parts(result.records("Parts"))
    published = _known_date(result.at("DocumentInfo.PublishTime"))
    return Hit(result.get("Url"), result.get("Title"), snippet, published)


def _text_parts(parts: list[Record]) -> str:
    texts = (part.text("Text") for part in parts if part.get("Type") != "image")
    return "\n".join(filter(None, texts))


def _known_date(value: object) -> object:
    return None if as_text(value).startswith("1970-01-01") else value
