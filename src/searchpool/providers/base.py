"""The interface between the pool and a provider's adapter.

An adapter declares what its vendor can do, builds requests and reads replies. It does no I/O: the
pool sends each `HttpRequest`, and hands back the `HttpReply`.
"""

import asyncio
import json
import logging
import traceback
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic_core import from_json

from searchpool.messages import Message, is_ordinary
from searchpool.models import AttemptCode, Cost, SearchRequest
from searchpool.providers.settings import KeyEntry, Options, Settings
from searchpool.query.provider import (
    Capabilities,
    PageFault,
    PageText,
    Policy,
    ProviderQuery,
    ProviderResults,
)
from searchpool.query.text import printable

VIA_HEADER = "searchpool-via"
"""On a request to a gateway: the ids of the pools that it has passed through."""
TOKEN_CAP_HEADER = "searchpool-token-cap"
"""On a gateway's 429: the limit is the client token's, and not that of the gateway's vendors."""
NO_TEXT = PageFault(Message("page_empty"))

Outcome = PageText | PageFault
SettingsT = TypeVar("SettingsT", bound=Settings)


@dataclass(slots=True, repr=False)  # No repr: the URL and the headers hold secrets.
class HttpRequest:
    method: Literal["GET", "POST"]
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, str] | list[tuple[str, str]] | None = None
    json: Mapping[str, Any] | None = None
    on_sent: Callable[[], None] | None = None
    """Called whenever a part of the request is written, so not until after any handshake."""
    connect_seconds: float | None = None
    """A limit on connecting, for a call that may take long once it is connected."""
    reply_bytes: int | None = None
    """A limit on the reply's size, in place of the usual one."""
    exchange: "Callable[[Send, HttpRequest, Session], Awaitable[HttpReply]] | None" = None
    """Sends the request, for a protocol that needs other messages before it."""


@dataclass(slots=True, repr=False)
class HttpReply:
    status: int
    headers: Mapping[str, str]
    """The names are in lower case."""
    body: bytes
    received_at: float = 0.0
    """Epoch seconds, for headers that give a moment rather than a duration."""

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig", errors="replace")

    def json(self) -> Any:
        """The body as JSON, or None if it is anything else."""
        try:
            return from_json(self.body, cache_strings="keys")
        except ValueError:  # Python's slower parser also takes a text that ends in mid-character.
            return parse_json(self.text)


Send = Callable[[HttpRequest], Awaitable[HttpReply]]


@dataclass(eq=False, repr=False)
class Session:
    """What a server has told one key to send with its later requests."""

    headers: dict[str, str] | None = None
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


def parse_json(text: str) -> Any:
    """`text` as JSON, or None if it is anything else."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


@dataclass(eq=False, repr=False)
class AttemptError(Exception):
    """One call to a vendor failed. The code and the flags say who is at fault."""

    code: AttemptCode
    message: str
    _: KW_ONLY
    retry_after: float | None = None
    """How many seconds the vendor asked us to wait."""
    key_only: bool = False
    """The limit or quota is this key's own, so the rest of its account may go on."""
    request_only: bool = False
    """The failure is particular to this request, so other requests may still succeed."""
    unreachable: bool = False
    """The connection failed, so the vendor may never have seen the request."""
    billed: bool = False
    """The vendor may have charged for the call. False if it refused or never received it."""
    local: bool = False
    """The fault is this process's own."""
    passed_on: Exception | None = None
    """The `SearchError` with which another pool answered."""

    def __post_init__(self) -> None:
        super().__init__(self.message)


def as_attempt_error(error: Exception, *, billed: bool) -> AttemptError:
    """Report any other kind of error as a bug, without its text, which may hold a secret."""
    if isinstance(error, AttemptError):
        return error
    name, where = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger(__name__).error("A bug raised %s. Please report it.\n%s", name, where)
    return AttemptError(AttemptCode.ERROR, Message("bug", error=name), billed=billed, local=True)


@dataclass(frozen=True, slots=True)
class Credential:
    """A key, and the secret endpoint that some keys have. Both are empty on a keyless tier."""

    secret: str = field(default="", repr=False)
    endpoint: str = field(default="", repr=False)

    def secrets(self) -> tuple[str, ...]:
        """Every piece that must be kept out of output."""
        path = [part for part in urlsplit(self.endpoint).path.split("/") if part]
        # A token that looks like a word is known only by its place: after "search", or else as
        # the longest part before the route's name.
        placed = path[path.index("search") + 1 :][:1] if "search" in path else []
        placed = placed or sorted(path[:-1], key=len)[-1:]
        tokens = [part for part in path if part in placed or not is_ordinary(part)]
        return tuple(filter(None, (self.secret, self.endpoint, *tokens)))


class CredentialError(ValueError):
    """A credential is malformed. The message quotes no secret."""

    def __init__(self, message: str, *, field: str = "secret") -> None:
        super().__init__(message)
        self.field = field


class Free(NamedTuple):
    """What a vendor gives each account every month. A grant that is made only once is not."""

    credits: int = 0
    money: float = 0
    """In place of `credits`, if the vendor gives money and its prices vary."""
    then_billed: bool = False
    """Past it, the vendor bills unasked. Others refuse, unless the user has arranged to pay."""


class Price(NamedTuple):
    """What a call takes from the vendor's quota, and what the vendor asks for that."""

    credits: float
    per_credit: float | None
    """The list price. None if it is unknown."""
    stated: Cost | None = None
    """The whole call's cost, if the vendor's reply gave it."""


class Provider(ABC, Generic[SettingsT]):
    """One vendor's search API, bound to the user's settings for it."""

    name: ClassVar[str]
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    settings_type: ClassVar[type[Settings]] = Settings
    """The provider's whole table. A subclass names it as its base's type argument."""
    options_type: ClassVar[type[Options]]
    """The part of `settings_type` that a request may override."""
    default_base_url: ClassVar[str] = ""
    """Empty if the user must give one."""

    key_variable: ClassVar[str | None]
    """The usual name of the key's variable. None if the provider takes no key."""
    endpoint_variable: ClassVar[str | None] = None
    """The usual name of the endpoint's variable, if each key comes with an endpoint."""
    discovered: ClassVar[bool] = False
    """Whether `key_variable` sets the provider up even when the config does not name it."""
    discovers_suffixes: ClassVar[bool] = False
    """Whether variables named `key_variable` plus `_ANYTHING` are keys too."""
    setting_variables: ClassVar[Mapping[str, str]] = {}
    """Settings that a variable can also give, as {setting: variable}."""
    key_url: ClassVar[str | None] = None
    key_hint: ClassVar[str | None] = None
    """What someone about to paste a key should know."""
    free: ClassVar[Free | None] = None
    reports_included: ClassVar[bool] = False
    """Whether its balances say what is left of the included credits. If not, the pool counts."""
    free_plan_offer: ClassVar[str | None] = None
    """What `cheapest_options` gain on a free plan, if they are to be offered with a first key."""
    home_language: ClassVar[str | None] = None
    """The language for which a new key is offered first place in `language_priority`."""

    list_price: ClassVar[float | None] = None
    """The price of one credit, in `currency`. None if it is unknown."""
    currency: str = "USD"
    cheapest_options: ClassVar[Mapping[str, object]] = {}
    """The options with which a key is tested, if the user's settings could make that cost more."""

    searches: ClassVar[bool] = True
    """False for a tier that only reads pages."""
    relays: ClassVar[bool] = False
    """True for another pool, which takes a client token and paces, hedges and fails over itself."""
    default_rpm: ClassVar[float | None] = None
    """Replaces the general default for a key that sets no `rpm`."""
    counts_by_minute: ClassVar[bool] = False
    """Whether the vendor limits calls per minute, rather than per second."""
    vendor_qps: ClassVar[float | None] = None
    """The vendor's limit, if it counts by the second."""
    private: ClassVar[bool] = False
    """A private provider serves only when it is named or is the only one, and never in `all`."""
    anonymous_tier: ClassVar["type[Provider[Any]] | None"] = None
    """The adapter for `anonymous = true` entries. It takes the same settings, at a fixed rate."""

    problem: ClassVar[str | None] = None
    """Why it cannot be used at all, as for a plugin that failed to load."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if (tables := get_args(base)) and isinstance(tables[0], type):
                cls.settings_type = tables[0]
        cls.options_type = cls.settings_type.options_type()

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    @classmethod
    def takes_key(cls, table: object) -> bool:
        """Whether an instance with this table, which is not checked yet, needs a key."""
        return cls.key_variable is not None

    @classmethod
    def bills_past_free(cls) -> bool:
        return cls.free is not None and cls.free.then_billed

    @classmethod
    def counts_free(cls) -> bool:
        """Whether it has free credits that the pool must count, since the vendor does not say."""
        return cls.free is not None and not cls.reports_included

    @classmethod
    def read_variable(cls, setting: str, text: str) -> object:
        """Convert the text of one of `setting_variables` to the setting's value."""
        return text

    @classmethod
    def check(cls, credential: Credential) -> None:
        """Raise `CredentialError` if the credential is malformed."""
        return

    def adapted_to(self, credentials: Sequence[Credential]) -> Self:
        """This provider with any setting that its credentials imply."""
        return self

    def with_options(self, overrides: Mapping[str, Any]) -> Self:
        """This provider with a request's options. Raises pydantic's `ValidationError`."""
        options = self.options_type.model_validate(overrides)
        changes = {name: getattr(options, name) for name in options.model_fields_set}
        # A request may add exclusions, but never lift one.
        changes["exclude_domains"] = self.settings.exclude_domains + options.exclude_domains
        return type(self)(self.settings.model_copy(update=changes))

    @cached_property
    def with_vendor_defaults(self) -> Self:
        """This provider, with the vendor's cheaper default for any option that was not set."""
        return self

    @cached_property
    def policy(self) -> Policy:
        return self.settings.policy()

    @cached_property
    def base_url(self) -> str:
        return self.settings.base_url or self.default_base_url

    @property
    def address(self) -> str:
        """Where requests go. With the secret, this is a key's identity in the shared state."""
        return self.base_url

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities:
        """The limits and filters of the API under the present settings."""

    @abstractmethod
    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        """The request for a `ProviderQuery` that already fits `capabilities`."""

    @abstractmethod
    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        """The results in a reply of any status and content. Raises only `AttemptError`."""

    def describe(self, reply: HttpReply) -> str | None:
        """What a key's test should say of a good reply."""
        return None

    def credits(self, query: ProviderQuery) -> float:
        """What a search is expected to cost, in the unit of the vendor's quota."""
        return 1

    def credit_price(self, query: ProviderQuery | None = None) -> float | None:
        """The list price of one credit, under these settings and in this search."""
        return self.list_price

    @cached_property
    def usual_price(self) -> Price:
        """The price of a search that sets no option."""
        count = SearchRequest.model_fields["max_results"].default
        query = ProviderQuery("", count, datetime.now(UTC).date())
        try:
            return Price(self.credits(query) or 1, self.credit_price(query))
        except Exception:  # An adapter's bug, which a search will meet too, and report.
            return Price(1, None)

    @property
    def free_credits(self) -> int:
        """How many credits `free` comes to, under these settings."""
        if self.free and self.free.money:
            return int(round(self.free.money / (self.credit_price() or 1), 6))
        return self.free.credits if self.free else 0

    def page_credit_price(self) -> float | None:
        return self.credit_price()

    def own_price(self, entry: KeyEntry) -> float | None:
        """The price that the user set for a key, or else for its provider unless it is keyless."""
        if entry.price_per_credit is not None or (entry.anonymous and not self.relays):
            return entry.price_per_credit
        return self.settings.price_per_credit

    def quota_resets_at(self, now: float) -> float | None:
        """When spent quota comes back by itself, if the vendor says."""
        return None


AnyProvider = Provider[Any]


def next_month(now: float) -> float:
    """The first moment of the next month, in UTC."""
    today = datetime.fromtimestamp(now, UTC)
    year, month = divmod(today.year * 12 + today.month, 12)
    return datetime(year, month + 1, 1, tzinfo=UTC).timestamp()


def utc_day(moment: float) -> str:
    """As in `2026-01-31`."""
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


@dataclass(frozen=True, slots=True)
class PageQuery:
    """The pages to read in one call to a vendor."""

    urls: tuple[str, ...]
    """Public http(s) addresses, at most `urls_per_call` of them."""
    fresh: bool = False
    """Ask the vendor not to answer from its own cache."""
    provider: str | None = None
    """The reader that the request named, for a provider that `relays`."""

    # The rest come only from Tavily's `/extract`.
    timeout_seconds: float | None = None
    depth: Literal["basic", "advanced"] | None = None
    format: Literal["markdown", "text"] | None = None
    text: str | None = None
    """Return the passages that are relevant to this text, rather than whole pages."""
    chunks_per_source: int | None = None
    include_images: bool = False
    include_favicon: bool = False

    @property
    def has_extract_options(self) -> bool:
        """Whether the query asks for anything other than each page's Markdown."""
        extras = self.text or self.include_images or self.include_favicon
        return bool(extras) or self.depth == "advanced" or self.format == "text"

    def for_all(self, outcome: Outcome, credits: float | None = None) -> "PageResults":
        """Give the same outcome to each of `urls`, of which there is usually one."""
        return PageResults(dict.fromkeys(self.urls, outcome), credits)

    def paired(self, found: Iterable[tuple[object, Outcome]]) -> dict[str, Outcome]:
        """Match the outcomes that a vendor returned, each under an address, to `urls`.

        A vendor may respell an address, or give the one that it redirects to. So addresses are
        compared exactly, then loosely, and then the last one left goes to the last URL left. An
        ambiguous match is never made, since a wrong page is worse than none.
        """
        left: dict[str, Outcome] = {}
        for address, outcome in found:
            if address and isinstance(address, str) and left.get(address, NO_TEXT) == NO_TEXT:
                left[address] = outcome
        pages: dict[str, Outcome] = {}
        likenesses: tuple[Callable[[str], str], ...] = (str, _plain_spelling, lambda url: "")
        for likeness in likenesses:
            alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
            for url in set(self.urls) - pages.keys():
                alike[likeness(url)][0].append(url)
            for address in left:
                alike[likeness(address)][1].append(address)
            for urls, addresses in alike.values():
                if len(urls) == len(addresses) == 1:
                    pages[urls[0]] = found_at(addresses[0], left.pop(addresses[0]))
        return {url: pages.get(url, NO_TEXT) for url in self.urls}


def found_at(url: object, outcome: Outcome) -> Outcome:
    """Note the address that the vendor says it read, which may be where a redirect led."""
    if isinstance(outcome, PageText) and isinstance(url, str):
        return replace(outcome, visited=(*outcome.visited, printable(url)))
    return outcome


def _plain_spelling(url: str) -> str:
    return url.split("://", 1)[-1].removeprefix("www.").partition("#")[0].rstrip("/")


@dataclass(frozen=True, slots=True)
class PageResults:
    pages: dict[str, Outcome]
    """An outcome for each URL of the query, keyed by the URL exactly as it was asked for."""
    credits: float | None = None
    """What the call cost. None means the estimate of `page_credits`, so a free call must say 0."""
    cost: Cost | None = None
    """The cost in money, if the vendor states it."""


class Reader(ABC):
    """A provider that can also read pages."""

    urls_per_call: ClassVar[int] = 1
    credits_a_page: ClassVar[float] = 1
    takes_extract_options: ClassVar[bool] = False
    """Whether it can choose passages, and return images and icons, when the query asks."""
    reads_on_another_host: ClassVar[bool] = False
    """If so, an outage of the reader is no evidence against the provider's search."""

    def page_credits(self, query: PageQuery) -> float:
        """What the pages are expected to cost, in the unit of the vendor's quota."""
        return len(query.urls) * self.credits_a_page

    def page_seconds(self, query: PageQuery) -> float:
        """How long the vendor may take. The request passes this on, if the API has such a field."""
        return query.timeout_seconds or 25

    @abstractmethod
    def page_request(self, query: PageQuery, credential: Credential) -> HttpRequest: ...

    @abstractmethod
    def read_pages(self, reply: HttpReply, query: PageQuery) -> PageResults:
        """The pages in a reply of any status and content. Raises only `AttemptError`.

        A page's own fault is a `PageFault`, never an error, whatever status the vendor gives it.
        """
