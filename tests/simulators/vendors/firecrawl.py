"""Firecrawl's search and scrape, with a key or without. Only news results have a date."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Literal
from uuid import uuid4

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from tests.simulators.calls import Call, Json, Problem, RefusalError, Reply, json_reply
from tests.simulators.fields import Fields, Text, Url, forbid, google_days
from tests.simulators.keys import Account, Key, Limiter
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Routes, Vendor, present

_RESOLD = re.compile(r"https?://([\w-]+\.)*(x|twitter|linkedin|instagram|tiktok)\.com/")
_SourceName = Literal["web", "news", "images"]


class _Source(Fields):
    type: _SourceName


class _Search(Fields):
    model_config = ConfigDict(alias_generator=to_camel)

    query: Text = Field(max_length=500)
    limit: int = Field(default=5, ge=1, le=100)
    sources: list[_SourceName | _Source] = Field(default=["web"])
    include_domains: list[str] = Field(default=[])
    exclude_domains: list[str] = Field(default=[])
    tbs: str | None = None
    location: str | None = None
    country: str | None = None
    timeout: int = Field(default=60_000, ge=1, le=300_000)
    scrape_options: Json | None = None


class _Pdf(Fields):
    type: Literal["pdf"]
    most: int = Field(default=10_000, ge=1, le=10_000, alias="maxPages")


class _Scrape(Fields):
    model_config = ConfigDict(alias_generator=to_camel)

    url: Url
    formats: list[Literal["markdown"]] = Field(default=["markdown"])
    only_main_content: bool = True
    max_age: int = Field(default=172_800_000, ge=0)
    timeout: int = Field(default=60_000, ge=1000, le=300_000)
    parsers: list[_Pdf] = Field(default_factory=lambda: [_Pdf(type="pdf")], min_length=1)


class Firecrawl(Vendor):
    name = "firecrawl"
    key_prefix = "fc-"
    routes: ClassVar[Routes] = {
        "POST /v2/search": "search",
        "POST /v2/scrape": "extract",
        "GET /v2/team/credit-usage": "usage",
    }
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, text="Unauthorized: Invalid token"),
        "bad_request": Problem(400, "BAD_REQUEST", "Invalid request body"),
        "spent": Problem(402, text="Insufficient credits to perform this request."),
    }
    free_limits: ClassVar[Mapping[float, float]] = {60: 10}
    banned = Problem(403, text="Unauthorized: This account has been banned. Contact support.")

    def __init__(self) -> None:
        super().__init__()
        self.anonymous = Key("", Account(limiter=Limiter({86_400: 50})))
        self._wait = 0
        # Whether the team has accepted the terms of those from whom Firecrawl buys pages.
        self.terms_accepted = True
        # Whether a call waits for one of the team's browsers until its time is up.
        self.queue_is_full = False

    def identify(self, call: Call) -> Key | None:
        keyless = call.kind != "usage" and "Authorization" not in call.headers
        return self.anonymous if keyless else super().identify(call)

    def limited(self, key: Key, wait: float) -> str:
        self._wait = math.ceil(wait)
        most = key.account.limiter.limits.get(60, 0)
        reset = datetime.now(UTC) + timedelta(seconds=wait)
        return (
            f"Rate limit exceeded. Consumed (req/min): {most:.0f}, "
            "Remaining (req/min): 0. Upgrade your plan at https://firecrawl.dev/pricing for "
            f"increased rate limits or please retry after {math.ceil(wait)}s, "
            f"resets at {reset:%a %b %d %Y %H:%M:%S} GMT+0000"
        )

    def search(self, call: Call, key: Key) -> Json:
        ask = _Search.read(call.body)
        self._queue()
        include, exclude = ask.include_domains, ask.exclude_domains
        forbid(include and exclude, "includeDomains and excludeDomains cannot both be specified")
        search = Search(ask.query, ask.limit, include, exclude, *google_days(ask.tbs))
        scraped = ask.scrape_options is not None
        self.charge(call, key, 2 * math.ceil(ask.limit / 10) + scraped * ask.limit)

        def result(page: Page, rank: int, **text: object) -> Json:
            markdown = page.text if scraped else None
            return present(
                url=page.url, title=page.title, position=rank + 1, markdown=markdown, **text
            )

        def web(page: Page, rank: int) -> Json:
            return result(page, rank, description=page.snippet)

        def news(page: Page, rank: int) -> Json:
            return result(page, rank, snippet=page.snippet, date=page.date("%b %d, %Y"))

        forms = {"web": web, "news": news}
        names = [source if isinstance(source, str) else source.type for source in ask.sources]
        data = {name: self.find(call, search, forms[name]) for name in names if name in forms}
        return {"success": True, "data": data, "creditsUsed": call.cost, "id": str(uuid4())}

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Scrape.read(call.body)
        if _RESOLD.match(ask.url) and not self.terms_accepted:
            text = "An admin must accept the data provider's terms for this URL."
            raise RefusalError("bad_page", Problem(403, "THIRD_PARTY_DATA_TERMS_REQUIRED", text))
        self._queue()
        if (site := self.visit(ask.url)).slow:
            raise RefusalError("bad_page", Problem(408, "SCRAPE_TIMEOUT", "Scrape timed out"))
        page, parsed = site.at(ask.url), min(site.pdf_pages, ask.parsers[0].most)
        self.charge(call, key, 30 if _RESOLD.match(ask.url) else parsed or 1)
        metadata = present(
            title=page.title,
            sourceURL=ask.url,
            url=page.url,
            statusCode=site.status,
            numPages=parsed or None,
            totalPages=site.pdf_pages or None,
            creditsUsed=call.cost,
        )
        return {"success": True, "data": {"markdown": page.text, "metadata": metadata}}

    def _queue(self) -> None:
        if self.queue_is_full:
            text = "The call timed out in the team's concurrency queue."
            raise RefusalError("rate_limit", Problem(408, "CONCURRENCY_QUEUE_TIMEOUT", text))

    def usage(self, call: Call, key: Key) -> Json:
        renewal = datetime.now(UTC) + timedelta(days=14)
        data = {
            "remainingCredits": key.left,
            "planCredits": key.account.credits,
            "billingPeriodEnd": renewal.strftime("%Y-%m-%dT00:00:00.000Z"),
        }
        return {"success": True, "data": data}

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if call.key is self.anonymous and refusal.cause in ("rate_limit", "spent"):
            is_spent = refusal.cause == "spent"
            capped = present(
                success=False,
                error="Keyless limit reached. Sign up for an API key to go on.",
                reason="credits" if is_spent else "requests",
                retry_after_seconds=80_000 if is_spent else self._wait or None,
            )
            return json_reply(capped, 429)
        faults = [{"path": d["loc"][1:], "message": d["msg"]} for d in refusal.details or ()]
        text = "Invalid request body" if faults else problem.text
        more = present(code=problem.code or None, details=faults or None)
        return json_reply({"success": False, "error": text, **more}, problem.status)
