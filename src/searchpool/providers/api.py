"""All that a vendor's adapter is built from: its base classes, and fields that vendors share.

An adapter declares its routes, its key's header, where the results are and what its error codes
mean. It writes `search_fields`, and overrides another method only where its vendor is unusual.
A `read_` method takes any reply, and hands only a successful one to its `parse_` method.
"""

import datetime
import itertools
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers import base, replies
from searchpool.providers.base import (
    AttemptError,
    Credential,
    Free,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    SettingsT,
)
from searchpool.providers.replies import Record, Refusal, Reply
from searchpool.providers.settings import Settings, option
from searchpool.query.provider import (
    EVERY_RANGE,
    Capabilities,
    Hit,
    PageText,
    ProviderResults,
    status_fault,
)
from searchpool.query.provider import ProviderQuery as Query
from searchpool.scheduling.quota import Balance

# Adapters take these from here too, so that they need only this one import.
__all__ = [
    "EVERY_RANGE",
    "AttemptCode",
    "AttemptError",
    "Capabilities",
    "Credential",
    "Free",
    "Hit",
    "HttpReply",
    "HttpRequest",
    "Message",
    "PageQuery",
    "PageResults",
    "PageText",
    "ProviderResults",
    "Query",
    "Record",
    "Refusal",
    "Reply",
    "Settings",
    "option",
]

Json = dict[str, Any]
CHINA_TIME = datetime.timezone(datetime.timedelta(hours=8))

_LONGEST_BURST_WAIT = 120
"""Only the length of the wait tells a keyless tier's daily cap from its cap on bursts."""
_UNSTATED_CAP_WAIT = 300
_EPOCH = datetime.date(1970, 1, 1)
_GOOGLE_SPELLING = {
    "hans": "zh-cn",
    "hant": "zh-tw",
    "he": "iw",
    "jv": "jw",
    "nb": "no",
    "fil": "tl",
}
_EMPTY: tuple[object, ...] = None, (), "", [], {}
_AS_JSON: dict[type, Callable[[Any], object]] = {tuple: list, datetime.date: str}
_call_ids = itertools.count(1)


class Search(NamedTuple):
    """A vendor's search: its route, and the paths of the results and their cost in its reply."""

    route: str = "/search"
    results: str = "results"
    method: Literal["GET", "POST"] = "POST"
    optional: bool = False
    """Whether the vendor omits the list of results when it finds nothing."""
    credits: str = ""
    zone: datetime.tzinfo | None = None
    """The zone of the results' times, where they name none."""


class HitFields(NamedTuple):
    """The vendor's name for each field of a `Hit`. The snippet is the first that has text."""

    url: str = "url"
    title: str = "title"
    snippet: tuple[str, ...] = ("snippet",)
    published: str = ""
    score: str = ""
    content: str = ""


class Pages(NamedTuple):
    """A vendor's reader: its route and, if it takes one URL, the paths of the page's parts."""

    route: str
    text: tuple[str, ...] = ()
    title: str = ""
    published: str = ""
    url: str = ""
    credits: str = ""
    host: str | None = None
    """The reader's own host, if it has one. A `base_url` in the settings replaces it too."""


class Usage(NamedTuple):
    """The route that reports a key's balance, and the path of what is left."""

    route: str
    left: str = "balance"
    in_money: bool = False
    units_a_credit: int = 1


class Errors(NamedTuple):
    """The paths of an error's parts in a reply, and the codes that do not follow their status.

    In the lists and in `advice`, a string is one of the vendor's codes, and a number is an HTTP
    status. An error that is not listed has the usual `meaning` of its status.
    """

    code: str = "error.code"
    text: tuple[str, ...] = ("error.message",)
    details: str = ""
    """A list of the request's fields that failed validation."""
    wait: str = ""
    bad_key: tuple[str | int, ...] = ()
    quota_exhausted: tuple[str | int, ...] = ()
    rate_limit: tuple[str | int, ...] = ()
    bad_request: tuple[str | int, ...] = ()
    vendor_fault: tuple[str | int, ...] = ()
    bad_page: tuple[str, ...] = ()
    """The starts of the codes that are about the page that was to be read."""
    page_gone: str | None = None
    no_results: str | None = None
    advice: Mapping[str | int, str] = {}

    def kind_of(self, code: str | int) -> AttemptCode | None:
        lists = {
            AttemptCode.BAD_KEY: self.bad_key,
            AttemptCode.QUOTA_EXHAUSTED: self.quota_exhausted,
            AttemptCode.RATE_LIMIT: self.rate_limit,
            AttemptCode.BAD_REQUEST: self.bad_request,
            AttemptCode.ERROR: self.vendor_fault,
        }
        return next((kind for kind, codes in lists.items() if code in codes), None)


class JsonApi(base.Provider[SettingsT]):
    """A provider that searches with one HTTP request, and answers in JSON."""

    key_header: str | None = None
    """The header that holds the key. By default, the key is sent as a bearer token."""
    fixed_headers: ClassVar[Mapping[str, str]] = {}
    envelope: str | None = None
    """An object that every successful reply holds, on any route."""
    search = Search()
    hit_fields = HitFields()
    errors = Errors()

    @abstractmethod
    def search_fields(self, query: Query) -> Json:
        """The JSON body or the query string of a search. Empty fields are not sent."""

    def search_request(self, query: Query, credential: Credential) -> HttpRequest:
        url, fields = self.address + self.search.route, given(self.search_fields(query))
        if self.search.method == "GET":
            params = {name: str(value) for name, value in fields.items()}
            return HttpRequest("GET", url, self.headers(credential), params)
        return HttpRequest("POST", url, self.headers(credential), json=fields)

    def headers(self, credential: Credential) -> dict[str, str]:
        if not (self.key_variable and credential.secret):
            return {**self.fixed_headers}
        if self.key_header:
            return {self.key_header: credential.secret, **self.fixed_headers}
        return {"Authorization": f"Bearer {credential.secret}", **self.fixed_headers}

    def read_search(self, reply: HttpReply, query: Query) -> ProviderResults:
        body = Reply(reply)
        if self.errors.no_results and self.error_code(body) == self.errors.no_results:
            return ProviderResults([])
        self.raise_for_error(body)
        return self.parse_search(body, query)

    def parse_search(self, reply: Reply, query: Query) -> ProviderResults:
        results = reply.required_list(self.search.results, optional=self.search.optional)
        credits = reply.amount(self.search.credits)
        return ProviderResults(self.hits(results, query), zone=self.search.zone, credits=credits)

    def hits(self, results: list[Json], query: Query) -> list[Hit]:
        names = self.hit_fields
        return [
            Hit(
                url=result.get(names.url),
                title=result.get(names.title),
                snippet=replies.first_text(map(result.get, names.snippet)),
                published=result.get(names.published),
                score=result.get(names.score),
                content=result.get(names.content) if query.content else None,
            )
            for result in results
        ]

    def raise_for_error(self, reply: Reply) -> None:
        if reply.status != 200 or self.reports_error(reply):
            errors, code = self.errors, self.error_code(reply)
            listed = errors.kind_of(code)
            kind = listed or errors.kind_of(reply.status) or replies.meaning(reply.status)
            refusal = Refusal(kind, code, reply.text(*errors.text), own=bool(listed))
            refusal.advice = errors.advice.get(code) or errors.advice.get(reply.status)
            refusal.wait = replies.as_wait(reply.at(errors.wait))
            self.classify(reply, refusal)
            refusal.text = f"{refusal.text} {_invalid_fields(reply, errors.details)}".strip()
            raise self.as_error(refusal, reply.http)
        if self.envelope:
            reply.required_record(self.envelope)

    def as_error(self, refusal: Refusal, reply: HttpReply) -> AttemptError:
        return refusal.as_error(reply)

    def reports_error(self, reply: Reply) -> bool:
        """Whether a reply is an error although its status is 200."""
        return False

    def error_code(self, reply: Reply) -> str:
        return replies.as_code(reply.at(self.errors.code))

    def classify(self, reply: Reply, refusal: Refusal) -> None:
        """Amend the refusal that was built from `errors`, in which only a listed code is `own`."""


class JsonReader(JsonApi[SettingsT], base.Reader):
    pages: Pages

    @property
    def reader_url(self) -> str:
        own_host = self.pages.host if self.base_url == self.default_base_url else None
        return own_host or self.base_url

    def page_fields(self, query: PageQuery) -> Json:
        """The JSON body of a request for pages. Empty fields are not sent."""
        return {"url": query.urls[0]}

    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest:
        url, fields = self.reader_url + self.pages.route, given(self.page_fields(query))
        return HttpRequest("POST", url, self.headers(credential), json=fields)

    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        body = Reply(reply)
        if self.blames_page(body):
            code, said = self.error_code(body), body.text(*self.errors.text)
            is_gone = code == self.errors.page_gone
            fault = status_fault(404) if is_gone else replies.fault(said or code)
            return query.for_all(fault, credits=0)
        self.raise_for_error(body)
        return self.parse_pages(body, query)

    def blames_page(self, reply: Reply) -> bool:
        """Whether the reply, of whatever status, says that the page itself cannot be read."""
        return self.error_code(reply).startswith(self.errors.bad_page)

    def parse_pages(self, reply: Reply, query: PageQuery) -> PageResults:
        return query.for_all(self.page(reply, query), reply.amount(self.pages.credits))

    def page(self, reply: Reply, query: PageQuery) -> base.Outcome:
        paths = self.pages
        # An empty page may have no text, but its reply still has the field that would hold it.
        if all(reply.get(path.partition(".")[0]) is None for path in paths.text):
            raise replies.unreadable(reply.http)
        title, published = reply.at(paths.title), reply.at(paths.published)
        page = replies.page(reply.text(*paths.text), title, published)
        return base.found_at(reply.at(paths.url), page)


class JsonUsage(JsonApi[SettingsT], replies.ReportsUsage):
    usage: Usage

    def usage_request(self, credential: Credential) -> HttpRequest:
        return HttpRequest("GET", self.base_url + self.usage.route, self.headers(credential))

    def read_usage(self, reply: HttpReply) -> Balance:
        self.raise_for_error(body := Reply(reply))
        return self.parse_usage(body)

    def parse_usage(self, reply: Reply) -> Balance:
        price = self.credit_price() if self.usage.in_money else None
        return reply.prepaid(self.usage.left, price=price or self.usage.units_a_credit)


class KeylessTier(JsonReader[SettingsT]):
    """A vendor's access without a key. It never bills, and has no key to blame."""

    key_variable = None
    list_price = 0

    def as_error(self, refusal: Refusal, reply: HttpReply) -> AttemptError:
        """A tier's refusal urges the agent to sign up or to pay, so its text is not passed on."""
        error = refusal.as_error(reply)
        code, wait = error.code, error.retry_after
        if code is AttemptCode.QUOTA_EXHAUSTED or (wait or 0) > _LONGEST_BURST_WAIT:
            code, wait = AttemptCode.QUOTA_EXHAUSTED, wait or _UNSTATED_CAP_WAIT
            until = time.strftime("%Y-%m-%d %H:%M", time.gmtime(reply.received_at + wait))
            why = Message("tier_spent", until=until)
        elif code is AttemptCode.RATE_LIMIT:
            why = Message("tier_limited")
        elif code is AttemptCode.BAD_KEY or reply.status in (401, 402, 403):
            code, why = AttemptCode.ERROR, Message("tier_closed", status=reply.status)
        else:
            return error
        return AttemptError(code, why, retry_after=wait)


def tool_request(url: str, tool: str, arguments: Json, params: Json | None = None) -> HttpRequest:
    """A call of one tool of a remote MCP server, over streamable HTTP."""
    call = {"name": tool, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": next(_call_ids), "method": "tools/call", "params": call}
    return HttpRequest("POST", url, {"Accept": "application/json, text/event-stream"}, params, body)


def _invalid_fields(reply: Reply, path: str) -> str:
    """Each field that a validation error lists, without the input that it echoes."""
    listed = []
    for fault in reply.records(path):
        place = replies.as_list(fault.get("loc"))[1:] or replies.as_list(fault.get("path"))
        name = ".".join(map(replies.as_code, place or [fault.get("field")]))
        if message := fault.text("msg", "message"):
            listed.append(f"{name}: {message}".removeprefix(": "))
    return "; ".join(listed)


def given(fields: Json) -> Json:
    """`fields` as JSON values, without those that are None or empty. False and 0 are kept."""
    return {
        name: _AS_JSON[type(value)](value) if type(value) in _AS_JSON else value
        for name, value in fields.items()
        if value not in _EMPTY
    }


def date_span(query: Query, separator: str) -> str | None:
    """The dates as one range, for vendors that need both ends."""
    if not (query.start_date or query.end_date):
        return None
    # The vendor's day may be ahead of the user's.
    end = query.end_date or max(query.today + datetime.timedelta(1), query.start_date or _EPOCH)
    return f"{query.start_date or min(_EPOCH, end)}{separator}{end}"


def base_language(query: Query) -> str | None:
    """The language alone: `zh` for `zh-CN`."""
    return query.language.partition("-")[0] if query.language else None


def one_range(query: Query) -> str | None:
    """The time range as Bocha and Zhipu name it: `oneWeek`."""
    return f"one{query.time_range.title()}" if query.time_range else None


def google_range(query: Query) -> str | None:
    """The time range as Google's `tbs` names it: `qdr:w`."""
    return f"qdr:{query.time_range[0]}" if query.time_range else None


def google_locale(query: Query) -> dict[str, str]:
    """The country and the language as Google's `gl` and `hl`."""
    language = chinese_script(query) or base_language(query) or ""
    country = (query.country or "").lower()
    return given({"gl": country, "hl": _GOOGLE_SPELLING.get(language, language)})


def chinese_script(query: Query) -> Literal["hans", "hant"] | None:
    """Simplified or traditional, if the language is Chinese."""
    language, *subtags = (query.language or "").split("-")
    if language != "zh":
        return None
    return "hant" if subtags and subtags[0] in ("Hant", "TW", "HK", "MO") else "hans"


def language_and_region(query: Query) -> str | None:
    """The language for vendors that know `en` and `en-GB`, but no scripts such as `zh-Hant`."""
    language, *subtags = (query.language or "").split("-")
    if subtags and len(subtags[-1]) == 2:
        return f"{language}-{subtags[-1]}"
    if subtags and (script := chinese_script(query)):
        return "zh-TW" if script == "hant" else "zh-CN"
    return language or None
