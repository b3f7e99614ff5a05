"""Tavily: search, page extraction and usage figures. Its keyless tier is the same API."""

import math
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import Free, Outcome, PageQuery, PageResults, next_month
from searchpool.providers.json_api import (
    Errors,
    JsonReader,
    JsonUsage,
    KeylessTier,
    base_language,
    given,
)
from searchpool.providers.replies import (
    Record,
    Refusal,
    Reply,
    as_list,
    as_text,
    as_wait,
    excerpt,
    fault,
    page,
)
from searchpool.providers.settings import Domain, Options, Settings
from searchpool.query.locale import country_name
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance, Meter

_Style = TypeVar("_Style", bound=str)

# Tavily refuses the whole search if it names one of these countries.
_UNKNOWN_COUNTRIES = (
    "AG AI AQ AS AW AX BL BM BQ BV CC CD CI CK CW CX DM EH FK FM FO GD GF GG GI GL GP GS GU GW GY "
    "HK HM IM IO JE KI KN KY LA LC MF MH MO MP MQ MS NC NF NR NU PF PM PN PR PS PW RE SB SC SH SJ "
    "SL SM SR ST SX SZ TC TF TK TL TO TV UM VA VC VG VI VU WF WS XK YT"
)
_PAGES_A_CREDIT = 5
_SENT_AS_THEY_ARE = (
    "include_images",
    "include_image_descriptions",
    "include_favicon",
    "include_published_date",
    "filter_by_published_date",
    "auto_parameters",
    "exact_match",
    "max_age_hours",
    "fetch_timeout",
    "cache_fallback",
)


class TavilyOptions(Options):
    search_depth: Literal["basic", "advanced", "fast", "ultra-fast"] = Field(
        default="advanced", description="`advanced` costs 2 credits, the others 1."
    )
    include_answer: bool | Literal["basic", "advanced"] = Field(
        default=True, description="Ask for Tavily's own answer."
    )
    include_raw_content: bool | Literal["markdown", "text"] = Field(
        default=False, description="Ask for each page's text; true means Markdown."
    )
    chunks_per_source: int | None = Field(
        default=None, ge=1, le=3, description="Passages of up to 500 characters in each snippet."
    )
    preferred_domains: tuple[Domain, ...] = Field(
        default=(), max_length=300, description="Rank these domains higher, but allow others."
    )
    auto_parameters: bool | None = Field(
        default=None, description="Let Tavily choose what is not set, which may cost 2 credits."
    )
    exact_match: bool | None = Field(
        default=None, description="Only pages that hold the query's quoted phrases."
    )
    include_published_date: bool = Field(default=True, description="Ask for each page's date.")
    filter_by_published_date: bool | None = Field(default=None, description="Drop undated pages.")
    filter_by_language: bool | None = Field(
        default=None, description="Make the request's language a filter, not a preference."
    )
    max_age_hours: int | None = Field(
        default=None, ge=-1, le=720, description="Fetch a page again if Tavily's copy is older."
    )
    fetch_timeout: float | None = Field(
        default=None, gt=0, description="Seconds that Tavily may spend fetching a page again."
    )
    cache_fallback: bool | None = Field(
        default=None, description="Use Tavily's older copy when that fetch fails."
    )
    include_images: bool | None = Field(
        default=None, description="Ask for images, which only Tavily clients receive."
    )
    include_image_descriptions: bool | None = Field(
        default=None, description="Ask for a description of each image."
    )
    include_favicon: bool | None = Field(
        default=None, description="Ask for site icons, which only Tavily clients receive."
    )
    include_usage: bool = Field(
        default=False, description="Tell Tavily clients the credits that a search cost."
    )


class TavilySettings(TavilyOptions, Settings):
    pass


class _TavilyApi(JsonReader[TavilySettings]):
    name = "tavily"
    title = "Tavily"
    options_type = TavilyOptions
    settings_type = TavilySettings
    default_base_url = "https://api.tavily.com"
    counts_by_minute = True
    urls_per_call = 20
    takes_extract_options = True
    cheapest_options: ClassVar = {"search_depth": "basic"}
    capabilities = Capabilities(
        query_chars=400,
        include_domains=300,
        exclude_domains=150,
        domain_paths=True,
        time_ranges=EVERY_RANGE,
        start_date=True,
        end_date=True,
        topics=frozenset({"news", "finance"}),
        country=True,
        language=True,
        answer=True,
        content=True,
    )

    credits_path = "usage.credits"
    page_route = "/extract"
    errors = Errors(
        text=("detail.error", "detail", "error.message"),
        details="detail",
        quota_exhausted=(432, 433),
        bad_request=(434,),
        advice={434: "Search without max_age_hours."},
    )

    @cached_property
    def _depth(self) -> str | None:
        """The depth to send, or None to leave the choice to `auto_parameters`."""
        chosen = "search_depth" in self.settings.model_fields_set
        return self.settings.search_depth if chosen or not self.settings.auto_parameters else None

    @cached_property
    def with_vendor_defaults(self) -> Self:
        chosen = "search_depth" in self.settings.model_fields_set or self.settings.auto_parameters
        return self if chosen else self.with_options({"search_depth": "basic"})

    @cached_property
    def _fixed_fields(self) -> dict[str, Any]:
        return given({name: getattr(self.settings, name) for name in _SENT_AS_THEY_ARE})

    def credits(self, query: ProviderQuery) -> float:
        return 2 if self._depth in ("advanced", None) else 1

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        settings = self.settings
        preferred = () if query.include_domains else settings.preferred_domains
        chunks = None if self._depth == "ultra-fast" else settings.chunks_per_source
        return {
            "query": query.text,
            "max_results": query.count,
            "search_depth": self._depth,
            "chunks_per_source": chunks,
            "topic": query.topic,
            "time_range": query.time_range,
            "start_date": query.start_date,
            "end_date": query.end_date,
            "include_domains": query.include_domains or preferred,
            "include_domains_mode": "prefer" if preferred else None,
            "exclude_domains": query.exclude_domains,
            "country": _country(query),
            "language": base_language(query),
            "filter_by_language": settings.filter_by_language if query.language else None,
            "include_answer": _wanted(query.answer, settings.include_answer),
            "include_raw_content": _wanted(query.content, settings.include_raw_content),
            "include_usage": True,
            **self._fixed_fields,
        }

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        found, extras = super().parse_search(reply, query), _pictures(reply)
        if self.settings.include_usage and found.credits is not None:
            extras["usage"] = {"credits": found.credits}
        found.answer, found.extras = reply.get("answer"), extras or None
        if query.country and not _country(query):
            found.notices.append(self._country_notice(query))
        return found

    def _country_notice(self, query: ProviderQuery) -> Message:
        if query.topic:
            return Message("country_ignored", country=query.country, title=self.title)
        return Message("value_ignored", field="country", value=query.country, title=self.title)

    def hit(self, result: Record, query: ProviderQuery) -> Hit:
        return Hit(
            url=result.get("url"),
            title=result.get("title"),
            snippet=result.get("content"),
            published=result.get("published_date"),
            score=result.get("score"),
            content=result.get("raw_content"),
            extras=_pictures(result) or None,
        )

    def page_credits(self, query: PageQuery) -> float:
        credits = math.ceil(len(query.urls) / _PAGES_A_CREDIT)
        return 2 * credits if query.depth == "advanced" else credits

    def page_seconds(self, query: PageQuery) -> float:
        # Tavily gives a page 10 s (we wait twice that), or 30 s at the advanced depth.
        return query.timeout_seconds or (30 if query.depth == "advanced" else 20)

    def page_fields(self, query: PageQuery) -> dict[str, Any]:
        return {
            "urls": query.urls,
            "extract_depth": query.depth,
            "format": query.format,
            "query": query.text,
            "chunks_per_source": query.chunks_per_source if query.text else None,
            "timeout": query.timeout_seconds,
            "include_images": query.include_images,
            "include_favicon": query.include_favicon,
            "include_usage": True,
        }

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        if reply.status == 400 and (failed := _faults(reply.records("detail.failed_results"))):
            return PageResults(query.paired(failed), credits=0)
        self.raise_for_error(reply)
        read = [
            (r.text("url"), page(r.get("raw_content"), r.get("title"), extras=_pictures(r)))
            for r in reply.required_list("results")
        ]
        credits = reply.amount("usage.credits") if read else 0
        return PageResults(query.paired(read + _faults(reply.records("failed_results"))), credits)

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        if capped := "_cap_reached" in refusal.code:
            refusal.kind = AttemptCode.QUOTA_EXHAUSTED
        elif reply.status == 403 and "deactivated" in refusal.text:
            refusal.kind = AttemptCode.BAD_KEY
        refusal.own = capped or bool(reply.text("detail.error"))
        refusal.wait = as_wait(reply.at("error.retry_after_seconds"))
        # One status stands for the plan's limit and the key's; only the wording tells them apart.
        refusal.key_only = reply.status == 432 and "key" in refusal.text.lower()


class TavilyAnonymous(KeylessTier[TavilySettings], _TavilyApi):
    vendor_qps = 2
    fixed_headers: ClassVar = {"X-Tavily-Access-Mode": "keyless"}


class Tavily(_TavilyApi, JsonUsage[TavilySettings]):
    key_variable = "TAVILY_API_KEY"
    list_price = 0.008
    discovered = True
    discovers_suffixes = True
    key_url = "https://app.tavily.com"
    free = Free(credits=1000)
    free_plan_offer = "Search at basic depth, which gives a free plan 1,000 searches, not 500"
    anonymous_tier = TavilyAnonymous
    reports_included = True
    usage_route = "/usage"

    def quota_resets_at(self, now: float) -> float:
        return next_month(now)

    def parse_usage(self, reply: Reply) -> Balance:
        account = reply.required_record("account")
        used, limit = account.amount("plan_usage") or 0, account.amount("plan_limit")
        paid, paid_limit = account.amount("paygo_usage") or 0, account.amount("paygo_limit")
        # Free accounts have no pay-as-you-go limit either, so only spending shows that it is on.
        if limit is None or (paid and paid_limit is None):
            whole = Meter(used + paid)
        else:
            whole = Meter(min(used, limit) + paid, limit + (paid_limit or 0))
        return Balance(
            account=whole,
            key=Meter(reply.amount("key.usage") or 0, reply.amount("key.limit")),
            plan=excerpt(reply.text("account.current_plan")) or None,
            included=Meter(min(used, limit or 0), limit or 0)
            if paid or limit is not None
            else None,
        )


def _wanted(asked: bool | None, setting: bool | _Style) -> bool | _Style:
    """The request decides whether to ask for an answer or content, and the setting its style."""
    return setting if asked is None else asked and (setting or True)


def _country(query: ProviderQuery) -> str | None:
    if not query.country or query.topic or query.country in _UNKNOWN_COUNTRIES.split():
        return None
    return country_name(query.country)


def _faults(failures: list[Record]) -> list[tuple[str, Outcome]]:
    reasons = ((failed.text("url"), failed.text("error")) for failed in failures)
    return [(url, fault(text, final=text.startswith(("404 ", "410 ")))) for url, text in reasons]


def _pictures(record: Record) -> dict[str, Any]:
    images, favicon = record.get("images"), record.get("favicon")
    if not (images or favicon):
        return {}
    images = list(filter(None, map(_image, as_list(images))))
    return given({"images": images, "favicon": as_text(favicon)})


def _image(image: object) -> str | dict[str, Any]:
    """An image is a URL, or an object that also describes it."""
    if (record := Record(image)).text("url"):
        return given({name: record.text(name) for name in ("url", "title", "description")})
    return as_text(image)
