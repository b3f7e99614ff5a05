"""Doubao Search (Volcengine), in its Custom and Global editions. Errors come inside HTTP 200."""

from typing import ClassVar, Literal

from searchpool.providers import api, replies
from searchpool.providers.settings import setting

_CUSTOM = api.Capabilities(
    query_chars=100,
    results=50,
    include_domains=20,
    exclude_domains=5,
    time_ranges=api.EVERY_RANGE,
    start_date=True,
    end_date=True,
    content=True,
)
_GLOBAL = api.Capabilities(query_chars=100, site_operator=True)
_LOWEST_AUTHORITY = 4

_NOT_ARK = "Ark model keys do not work here: use a key from the Doubao Search (联网搜索) console."


class DoubaoSettings(api.Settings):
    prefer_summary: bool = api.option(
        False, "Custom edition: make snippets of summaries, not of page text."
    )
    auth_level: int | None = api.option(
        None,
        "Custom edition: only sites of this authority or better, where 1 is best.",
        ge=1,
        le=_LOWEST_AUTHORITY,
    )
    max_snippet_length: int | None = api.option(
        None, "Global edition: how long a snippet may be.", ge=1, le=3000
    )
    edition: Literal["custom", "global"] = setting(
        "custom", "Only Custom has date and site filters, and whole pages."
    )


class Doubao(api.JsonApi[DoubaoSettings]):
    name = "doubao"
    title = "Doubao"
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
    free = api.Free(credits=500, then_billed=True)
    home_language = "zh"
    vendor_qps = 5

    search = api.Search(route="")  # The edition's route is part of `address`.
    envelope = "Result"
    errors = api.Errors(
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
    def capabilities(self) -> api.Capabilities:
        return _CUSTOM if self._custom else _GLOBAL

    @property
    def _floor(self) -> int | None:
        """The authority level to filter by here, since the server can filter only by level 1."""
        return self.settings.auth_level if self.settings.auth_level in (2, 3) else None

    def search_fields(self, query: api.Query) -> api.Json:
        fields = {"Query": query.text, "SearchType": "web"}
        if not self._custom:
            return fields | {
                "DocCount": query.count,
                "MaxSnippetLength": self.settings.max_snippet_length,
                "MaxImageCountPerDoc": 1,  # This is the minimum, since 0 counts as unset.
            }
        filters = {
            "NeedUrl": True,
            "Sites": "|".join(query.include_domains),
            "BlockHosts": "|".join(query.exclude_domains),
            "AuthInfoLevel": 1 if self.settings.auth_level == 1 else None,
        }
        period = query.time_range and f"One{query.time_range.title()}"
        return fields | {
            # A call costs the same whatever the count, so ask for extra results to filter.
            "Count": min(query.count * 2, _CUSTOM.results) if self._floor else query.count,
            "TimeRange": period or api.date_span(query, ".."),
            "Filter": api.given(filters),
        }

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        path = "Result.WebResults" if self._custom else "Result.Documents"
        floor = self._floor if self._custom else None
        hits = (
            self._custom_hit(result, query) if self._custom else _global_hit(result)
            for result in map(api.Record, reply.required_list(path, optional=True))
            if not floor or (result.amount("AuthInfoLevel") or _LOWEST_AUTHORITY) <= floor
        )
        usable = [hit for hit in hits if hit.url and hit.snippet]
        return api.ProviderResults(usable, zone=api.CHINA_TIME)

    def _custom_hit(self, result: api.Record, query: api.Query) -> api.Hit:
        preferred = "Summary" if self.settings.prefer_summary else "Content"
        return api.Hit(
            url=result.get("Url"),
            title=result.get("Title"),
            snippet=result.text(preferred, "Content", "Summary", "Snippet"),
            published=result.get("PublishTime"),
            score=result.get("RankScore"),
            content=result.get("Content") if query.content else None,
        )

    def error_code(self, reply: api.Reply) -> str:
        error = api.Record(reply.at("ResponseMetadata.Error"))
        code = error.get("CodeN") or error.get("Code") or reply.at("Result.ErrorCode")
        return replies.as_code(code) if code else ""

    def reports_error(self, reply: api.Reply) -> bool:
        return bool(reply.at("ResponseMetadata.Error")) or self.error_code(reply) not in ("", "0")

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = bool(refusal.code or reply.at("ResponseMetadata.Error"))
        if refusal.own and refusal.kind is api.AttemptCode.BAD_KEY:
            refusal.advice = refusal.advice or _NOT_ARK


def _global_hit(result: api.Record) -> api.Hit:
    snippet = replies.first_text(
        [part.get("Text") for part in result.records(name) if part.get("Type") != "image"]
        for name in ("Snippet", "Parts")
    )
    published = result.at("DocumentInfo.PublishTime")
    return api.Hit(result.get("Url"), result.get("Title"), snippet, published)
