"""Tavily: search, page extraction and usage figures. Its keyless tier is the same API."""

import math
import re
from functools import cached_property
from typing import ClassVar, Literal, Self

from searchpool.providers import api, base
from searchpool.providers.replies import as_list, as_text, excerpt, fault, page, site_fault
from searchpool.providers.settings import Domain
from searchpool.query.locale import country_name
from searchpool.scheduling.quota import Balance, Meter

# Tavily refuses the whole search if it names one of these countries.
_UNKNOWN_COUNTRIES = (
    "AG AI AQ AS AW AX BL BM BQ BV CC CD CI CK CW CX DM EH FK FM FO GD GF GG GI GL GP GS GU GW GY "
    "HK HM IM IO JE KI KN KY LA LC MF MH MO MP MQ MS NC NF NR NU PF PM PN PR PS PW RE SB SC SH SJ "
    "SL SM SR ST SX SZ TC TF TK TL TO TV UM VA VC VG VI VU WF WS XK YT"
)
_PAGES_A_CREDIT = 5
_HIT_FIELDS = "url", "title", "content", "published_date", "score", "raw_content"


class TavilySettings(api.Settings):
    search_depth: Literal["basic", "advanced", "fast", "ultra-fast"] = api.option(
        "advanced", "`advanced` costs 2 credits, the others 1."
    )
    include_answer: bool | Literal["basic", "advanced"] = api.option(
        True, "Ask for Tavily's own answer."
    )
    include_raw_content: bool | Literal["markdown", "text"] = api.option(
        False, "Ask for each page's text; true means Markdown."
    )
    chunks_per_source: int | None = api.option(
        None, "Passages of up to 500 characters in each snippet.", ge=1, le=3
    )
    preferred_domains: tuple[Domain, ...] = api.option(
        (), "Rank these domains higher, but allow others.", max_length=300
    )
    auto_parameters: bool | None = api.option(
        None, "Let Tavily choose what is not set, which may cost 2 credits."
    )
    exact_match: bool | None = api.option(None, "Only pages that hold the query's quoted phrases.")
    include_published_date: bool = api.option(True, "Ask for each page's date.")
    filter_by_published_date: bool | None = api.option(None, "Drop undated pages.")
    filter_by_language: bool | None = api.option(
        None, "Make the request's language a filter, not a preference."
    )
    max_age_hours: int | None = api.option(
        None, "Fetch a page again if Tavily's copy is older.", ge=-1, le=720
    )
    fetch_timeout: float | None = api.option(
        None, "Seconds that Tavily may spend fetching a page again.", gt=0
    )
    cache_fallback: bool | None = api.option(None, "Use Tavily's older copy when that fetch fails.")
    include_images: bool | None = api.option(
        None, "Ask for images, which only Tavily clients receive."
    )
    include_image_descriptions: bool | None = api.option(
        None, "Ask for a description of each image."
    )
    include_favicon: bool | None = api.option(
        None, "Ask for site icons, which only Tavily clients receive."
    )
    include_usage: bool = api.option(False, "Tell Tavily clients the credits that a search cost.")


# An option has the name of Tavily's own field. Only these few depend on the query.
_PER_QUERY = "include_answer", "include_raw_content", "preferred_domains", "filter_by_language"
_SENT_ALWAYS = sorted({*TavilySettings.model_fields} - {*api.Settings.model_fields, *_PER_QUERY})


class _TavilyApi(api.JsonReader[TavilySettings]):
    name = "tavily"
    title = "Tavily"
    default_base_url = "https://api.tavily.com"
    counts_by_minute = True
    urls_per_call = 20
    takes_extract_options = True
    cheapest_options: ClassVar = {"search_depth": "basic"}
    capabilities = api.Capabilities(
        query_chars=400,
        include_domains=300,
        exclude_domains=150,
        domain_paths=True,
        time_ranges=api.EVERY_RANGE,
        start_date=True,
        end_date=True,
        topics=frozenset({"news", "finance"}),
        country=True,
        language=True,
        answer=True,
        content=True,
    )

    pages = api.Pages("/extract")
    errors = api.Errors(
        text=("detail.error", "detail", "error.message"),
        details="detail",
        wait="error.retry_after_seconds",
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
    def _fixed_fields(self) -> api.Json:
        """What the settings alone decide, which is the same in every search."""
        fields = {name: getattr(self.settings, name) for name in _SENT_ALWAYS}
        if self._depth == "ultra-fast":
            del fields["chunks_per_source"]
        return api.given(fields | {"search_depth": self._depth, "include_usage": True})

    def credits(self, query: api.Query) -> float:
        return 2 if self._depth in ("advanced", None) else 1

    def search_fields(self, query: api.Query) -> api.Json:
        settings = self.settings
        fields = {
            **self._fixed_fields,
            "query": query.text,
            "max_results": query.count,
            "topic": query.topic,
            "time_range": query.time_range,
            "start_date": query.start_date,
            "end_date": query.end_date,
            "include_domains": query.include_domains or settings.preferred_domains,
            "exclude_domains": query.exclude_domains,
            "include_answer": _wanted(query.answer, settings.include_answer),
            "include_raw_content": _wanted(query.content, settings.include_raw_content),
        }
        if settings.preferred_domains and not query.include_domains:
            fields["include_domains_mode"] = "prefer"
        if query.country:
            fields["country"] = _country(query)
        if query.language:
            fields["language"] = api.base_language(query)
            fields["filter_by_language"] = settings.filter_by_language
        return fields

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        results, credits = reply.required_list("results"), reply.amount("usage.credits")
        hits = [api.Hit(*map(result.get, _HIT_FIELDS)) for result in results]
        extras = None
        if self.settings.include_images or self.settings.include_favicon:
            extras = _pictures(reply)
            for hit, result in zip(hits, results, strict=True):
                hit.extras = _pictures(result)
        if self.settings.include_usage and credits is not None:
            extras = {**(extras or {}), "usage": {"credits": credits}}
        found = api.ProviderResults(hits, reply.get("answer"), credits=credits, extras=extras)
        if query.country and query.topic:
            found.notices = [
                api.Message("country_ignored", country=query.country, title=self.title)
            ]
        elif query.country and not _country(query):
            found.notices = [
                api.Message("value_ignored", field="country", value=query.country, title=self.title)
            ]
        return found

    def page_credits(self, query: api.PageQuery) -> float:
        credits = math.ceil(len(query.urls) / _PAGES_A_CREDIT)
        return 2 * credits if query.depth == "advanced" else credits

    def page_seconds(self, query: api.PageQuery) -> float:
        # Tavily gives a page 10 s (we wait twice that), or 30 s at the advanced depth.
        return query.timeout_seconds or (30 if query.depth == "advanced" else 20)

    def page_fields(self, query: api.PageQuery) -> api.Json:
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

    def read_pages(self, reply: api.HttpReply, query: api.PageQuery) -> api.PageResults:
        if reply.status == 400 and (failed := _faults(api.Reply(reply), "detail.failed_results")):
            return api.PageResults(query.paired(failed), credits=0)
        return super().read_pages(reply, query)

    def parse_pages(self, reply: api.Reply, query: api.PageQuery) -> api.PageResults:
        read = [
            (r.get("url"), page(r.get("raw_content"), r.get("title"), extras=_pictures(r)))
            for r in reply.required_list("results")
        ]
        credits = reply.amount("usage.credits") if read else 0
        return api.PageResults(query.paired([*read, *_faults(reply, "failed_results")]), credits)

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        if capped := "_cap_reached" in refusal.code:
            refusal.kind = api.AttemptCode.QUOTA_EXHAUSTED
        elif reply.status == 403 and "deactivated" in refusal.text:
            refusal.kind = api.AttemptCode.BAD_KEY
        refusal.own = capped or bool(reply.text("detail.error"))
        # One status stands for the plan's limit and the key's; only the wording tells them apart.
        refusal.key_only = reply.status == 432 and "key" in refusal.text.lower()


class TavilyAnonymous(api.KeylessTier[TavilySettings], _TavilyApi):
    vendor_qps = 2
    fixed_headers: ClassVar = {"X-Tavily-Access-Mode": "keyless"}


class Tavily(_TavilyApi, api.JsonUsage[TavilySettings]):
    key_variable = "TAVILY_API_KEY"
    list_price = 0.008
    discovered = True
    discovers_suffixes = True
    key_url = "https://app.tavily.com"
    free = api.Free(credits=1000)
    free_plan_offer = "Search at basic depth, which gives a free plan 1,000 searches, not 500"
    anonymous_tier = TavilyAnonymous
    reports_included = True
    usage = api.Usage("/usage")

    def quota_resets_at(self, now: float) -> float:
        return base.next_month(now)

    def parse_usage(self, reply: api.Reply) -> Balance:
        account = reply.required_record("account")
        used, limit = account.amount("plan_usage") or 0, account.amount("plan_limit")
        paid, paid_limit = account.amount("paygo_usage") or 0, account.amount("paygo_limit")
        # Free accounts have no pay-as-you-go limit either, so only spending shows that it is on.
        if limit is None or (paid and paid_limit is None):
            whole = Meter(used + paid)
        else:
            whole = Meter(min(used, limit) + paid, limit + (paid_limit or 0))
        included = Meter(min(used, limit or 0), limit or 0)
        return Balance(
            account=whole,
            key=Meter(reply.amount("key.usage") or 0, reply.amount("key.limit")),
            plan=excerpt(reply.text("account.current_plan")) or None,
            included=included if paid or limit is not None else None,
        )


def _wanted(asked: bool | None, setting: bool | str) -> bool | str:
    """The request decides whether to ask for an answer or content, and the setting its style."""
    return setting if asked is None else asked and (setting or True)


def _country(query: api.Query) -> str | None:
    if not query.country or query.topic or query.country in _UNKNOWN_COUNTRIES.split():
        return None
    return country_name(query.country)


def _faults(reply: api.Reply, path: str) -> list[tuple[str, base.Outcome]]:
    return [(failed.text("url"), _fault(failed.text("error"))) for failed in reply.records(path)]


def _fault(reason: str) -> base.Outcome:
    """Where Tavily knows the site's status, its reason starts with it."""
    status = re.match(r"[0-9]{3} ", reason)
    return site_fault(status and int(status[0])) or fault(reason)


def _pictures(found: api.Json) -> api.Json | None:
    images = list(filter(None, map(_image, as_list(found.get("images")))))
    return api.given({"images": images, "favicon": as_text(found.get("favicon"))}) or None


def _image(image: object) -> str | api.Json:
    """An image is a URL, or an object that also describes it."""
    if (record := api.Record(image)).text("url"):
        return api.given({name: record.text(name) for name in ("url", "title", "description")})
    return as_text(image)
