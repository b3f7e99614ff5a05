"""Jina: its page reader, with a key or without, and its search, which bills in tokens."""

import math
import re
from typing import NoReturn

from searchpool.models import AttemptCode
from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Provider,
    Reader,
    parse_json,
)
from searchpool.providers.fields import bearer, google_locale
from searchpool.providers.replies import (
    ReportsUsage,
    as_amount,
    as_text,
    as_wait,
    dig,
    failure,
    fault,
    first_text,
    for_all,
    meaning,
    page,
    prepaid,
    required_list,
    site_fault,
    unreadable,
)
from searchpool.providers.settings import Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery, ProviderResults
from searchpool.scheduling.quota import Balance

TOKENS_A_CREDIT = 10_000

_READER_URL = "https://r.jina.ai"
# A page's length is not known beforehand, so Jina is told to refuse one that would cost more.
_MOST_PAGE_TOKENS = 200_000
# A bad URL, over that budget, too large, unreadable, barred.
_PAGE_STATUSES = (400, 409, 413, 422, 451)
_SITE_STATUS = re.compile(r"^Target URL returned error (\d{3})", re.MULTILINE)


class JinaReader(Provider[Settings], Reader):
    """What both tiers have in common."""

    name = "jina"
    default_base_url = "https://s.jina.ai"
    reads_on_another_host = True

    @property
    def reader_url(self) -> str:
        return _READER_URL if self.base_url == self.default_base_url else self.base_url

    def page_credits(self, query: PageQuery) -> float:
        return _MOST_PAGE_TOKENS / TOKENS_A_CREDIT

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        sent = headers(credential) | {"X-Timeout": str(math.ceil(self.page_seconds(query)))}
        if credential.secret:
            sent["X-Token-Budget"] = str(_MOST_PAGE_TOKENS)
        if query.fresh:
            sent["X-No-Cache"] = "true"
        return HttpRequest("POST", f"{self.reader_url}/", sent, json={"url": query.urls[0]})

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = reply.json()
        if dig(body, "code") in _PAGE_STATUSES and (name := as_text(dig(body, "name"))):
            return for_all(query, fault(first_text(body.get("message"), name)), credits=0)
        if not isinstance(data := self.data(reply, body), dict):
            raise unreadable(reply)
        warned = _SITE_STATUS.search(as_text(data.get("warning")))
        outcome = site_fault(warned and int(warned[1])) or page(
            data.get("content"), data.get("title"), data.get("publishedTime")
        )
        return for_all(query, outcome, credits_billed(reply, body) if self.key_variable else None)

    def data(self, reply: HttpReply, body: object) -> object:
        code, name = as_amount(dig(body, "code")), dig(body, "name")
        # A failure can come inside HTTP 200, with its true status in the body.
        status = int(code or 200) if reply.status == 200 else reply.status
        if status == 200:
            return dig(body, "data")
        # A wrong request is a 400, and a 422 any failure to get results. With no key there is
        # none to blame for a 401 or 402.
        blameless = (422,) if self.key_variable else (422, 401, 402)
        raise failure(
            reply,
            AttemptCode.ERROR if status in blameless else meaning(status),
            own=bool(code and name),
            code=name,
            text=dig(body, "message"),
            wait=as_wait(dig(body, "retryAfter")),
        )


class JinaAnonymous(JinaReader):
    title = "Jina (anonymous)"
    key_variable = None
    list_price = 0
    searches = False
    vendor_qps = 20 / 60

    @property
    def address(self) -> str:
        return self.reader_url

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities()

    def page_credits(self, query: PageQuery) -> float:
        """No tokens are billed, so an allowance counts calls."""
        return 1

    def search_request(self, query: ProviderQuery, credential: Credential) -> NoReturn:
        raise _no_search()

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> NoReturn:
        raise _no_search()


def headers(credential: Credential) -> dict[str, str]:
    return (bearer(credential) if credential.secret else {}) | {"Accept": "application/json"}


def credits_billed(reply: HttpReply, body: object) -> float | None:
    tokens = (
        as_amount(parse_json(reply.headers.get("x-usage-tokens", "")))
        or as_amount(dig(body, "meta", "usage", "tokens"))
        or as_amount(dig(body, "data", "usage", "tokens"))
    )
    return tokens / TOKENS_A_CREDIT if tokens else None


def _no_search() -> AttemptError:
    return AttemptError(AttemptCode.BAD_REQUEST, "Jina searches only with a key.", local=True)


_RESULTS_A_CREDIT = 10
_MOST_TOKENS_BILLED = 2_000_000
# Jina states no limits. These keep the URL under the 8 kB that servers commonly allow.
_CAPABILITIES = Capabilities(
    query_chars=500,
    results_at_base_price=_RESULTS_A_CREDIT,
    include_domains=20,
    country=True,
    language=True,
    content=True,
    content_costs_extra=True,
)
_NOTHING_FOUND = "No search results available"


class Jina(JinaReader, ReportsUsage):
    title = "Jina"
    key_variable = "JINA_API_KEY"
    list_price = 0.0005
    key_url = "https://jina.ai/api-dashboard"
    counts_by_minute = True
    usage_documented = False
    anonymous_tier = JinaAnonymous

    @property
    def capabilities(self) -> Capabilities:
        return _CAPABILITIES

    def credits(self, query: ProviderQuery) -> float:
        # The pages' length is not known beforehand, and only the most that is billed keeps a cap.
        if query.content:
            return _MOST_TOKENS_BILLED / TOKENS_A_CREDIT
        return math.ceil(query.count / _RESULTS_A_CREDIT)

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        sent = headers(credential)
        if not query.content:
            sent["X-Respond-With"] = "no-content"
        # In the path, a query such as `search` or `..` would lead to another route.
        params = [("q", query.text), ("count", str(query.count)), *google_locale(query).items()]
        params += [("site", site) for site in query.include_domains]
        return HttpRequest("GET", f"{self.base_url}/", sent, params)

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if dig(body, "code") == 422 and as_text(dig(body, "message")).startswith(_NOTHING_FOUND):
            return ProviderResults([], credits=0)
        hits = [
            Hit(
                url=result.get("url"),
                title=result.get("title"),
                snippet=first_text(result.get("description"), result.get("content")),
                published=result.get("date"),
                content=result.get("content") if query.content else None,
            )
            for result in required_list(reply, self.data(reply, body))
        ]
        return ProviderResults(hits, credits=credits_billed(reply, body))

    def usage_request(self, credential: Credential) -> HttpRequest:
        # With no query, either host answers with its index, which is free and shows the balance.
        return HttpRequest("GET", f"{self.reader_url}/", headers(credential))

    def read_usage(self, reply: HttpReply) -> Balance:
        left = dig(self.data(reply, reply.json()), "balanceLeft")
        return prepaid(reply, left, price=TOKENS_A_CREDIT)
