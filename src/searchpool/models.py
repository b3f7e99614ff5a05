"""The data that searchpool takes and gives: searches, fetches, costs and the pool's status.

The library, `--json` and the HTTP API all use these same shapes.
A cost of None is unknown, and an empty one is free.
"""

import datetime
import math
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, NoReturn, Self, TypedDict

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

DIGITS = 9
"""Finer than any price, and coarser than the error in a sum of floats."""

MAX_QUERY_CHARS = 10_000
MAX_RESULTS = 20
MAX_DOMAINS = 2_000
ALL_PROVIDERS = "all"
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.年]([0-9]{1,2})[-/.月]([0-9]{1,2})日?")

TimeRange = Literal["day", "week", "month", "year"]
Topic = Literal["general", "news", "finance"]
Domains = Annotated[tuple[str, ...], Field(max_length=MAX_DOMAINS, fail_fast=True)]
Private = Annotated[SkipJsonSchema[Any], Field(exclude=True, repr=False)]
"""A field that is neither public nor in any JSON."""

MAX_URLS = 20
PASSAGE_CHARS = 20_000

HOURS_KEPT = 24
"""How far back the pool's history goes."""

KeyState = Literal["ready", "busy", "cooling", "parked", "missing"]
KeyReason = Literal["rate_limit", "outage", "quota", "allowance", "bad_key", "config"]


class Cost(dict[str, float]):
    """Money by currency. It is immutable and hashable, like the results that hold it."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A cost cannot be changed. Copy it with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Cost, (dict(self),)

    def times(self, factor: float) -> "Cost":
        return total([{currency: amount * factor for currency, amount in self.items()}])


FREE = Cost()


@lru_cache(maxsize=256)
def priced(credits: float, price: float | None, currency: str) -> Cost | None:
    if price is None:
        return None if credits else FREE
    return total([{currency: credits * price}])


def total(costs: Iterable[Mapping[str, float] | None]) -> Cost:
    """The sum of the costs that are known."""
    sums: dict[str, float] = {}
    for cost in filter(None, costs):
        for currency, amount in cost.items():
            sums[currency] = round(sums.get(currency, 0.0) + amount, DIGITS)
    return Cost({currency: sums[currency] for currency in sorted(sums) if sums[currency]})


class Bill(NamedTuple):
    """What one call cost, or one page's share of a call."""

    provider: str
    key_id: str
    credits: float
    cost: Cost | None

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> Self:
        provider, key_id, credits, cost = stored
        known = None if cost is None else total([dict(cost)])
        return cls(str(provider), str(key_id), float(credits), known)

    def share(self, of: int) -> "Bill":
        return self._replace(credits=self.credits / of, cost=self.cost and self.cost.times(1 / of))


@dataclass(slots=True)
class Tally:
    """What some calls to one provider came to."""

    answered: int = 0
    credits: float = 0.0
    cost: Cost = FREE
    unpriced: float = 0.0
    """The credits whose price is unknown, and so is not in `cost`."""

    def add(self, credits: float, cost: Cost | None, *, answered: int = 1) -> None:
        self.answered += answered
        self.credits = round(self.credits + credits, DIGITS)
        if cost is None:
            self.unpriced = round(self.unpriced + credits, DIGITS)
        elif cost:
            self.cost = total([self.cost, cost])


def figure(amount: float, decimals: int = 2) -> str:
    return f"{amount:,.{decimals}f}".rstrip("0").rstrip(".")


def format_cost(cost: Mapping[str, float], *, unpriced: bool = False) -> str:
    """As in `0.016 USD + 0.02 CNY + unknown`."""
    parts = [
        f"{amount:,.2f} {currency}" if amount >= 1 else f"{figure(amount, 6)} {currency}"
        for currency, amount in cost.items()
    ]
    return " + ".join(parts + ["unknown"] * unpriced) or "0"


def format_spend(tally: Tally) -> str:
    """As in `2 credits, an estimated 0.016 USD`."""
    credits = f"{figure(tally.credits)} credit{'s' * (tally.credits != 1)}"
    if not tally.cost:
        return f"{credits}, {'price unknown' if tally.unpriced else 'free'}"
    rest = f" and {figure(tally.unpriced)} at an unknown price" if tally.unpriced else ""
    return f"{credits}, an estimated {format_cost(tally.cost)}{rest}"


Paid = Annotated[
    Annotated[dict[str, float], AfterValidator(Cost)] | None,
    Field(description="Estimated money by currency, for all attempts whose price is known."),
]


class AttemptCode(StrEnum):
    """How one call to a vendor ended."""

    OK = "OK"
    RATE_LIMIT = "RATE_LIMIT"
    QUOTA_EXHAUSTED = "QUOTA_EXHAUSTED"
    BAD_KEY = "BAD_KEY"
    BAD_REQUEST = "BAD_REQUEST"
    TIMEOUT = "TIMEOUT"
    ERROR = "ERROR"
    CREDENTIAL_MISSING = "CREDENTIAL_MISSING"
    KEY_RESOLVE_FAILED = "KEY_RESOLVE_FAILED"
    CANCELLED = "CANCELLED"


class Model(BaseModel):
    """An immutable value with a JSON form."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """A `Private` field is no part of the value."""
        fields = type(self).model_fields
        return (item for item in vars(self).items() if not fields[item[0]].exclude)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, in which what is unknown is left out rather than null."""
        return self.model_dump(mode="json", exclude_none=True)


class Request(Model):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    subject: ClassVar[str] = "query"
    """The one field that is required."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        return {
            name: value
            for name, value in fields.items()
            if name == cls.subject
            or not (value is None or (isinstance(value, str) and not value.strip()))
        }


class SearchRequest(Request):
    """One search. A null or an empty string leaves a field unset."""

    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARS, description="What to search for.")
    max_results: int = Field(default=5, description="How many sources to return; clamped to 1-20.")
    provider: str | None = Field(
        default=None, description="Use only this provider, or `all` to merge every provider's."
    )
    include_domains: Domains = Field(
        default=(), description="Only these domains and their subdomains; a leading `-` excludes."
    )
    exclude_domains: Domains = Field(default=(), description="Never these domains.")
    time_range: TimeRange | None = Field(default=None, description="Only pages this recent.")
    start_date: datetime.date | None = Field(default=None, description="Only from this day on.")
    end_date: datetime.date | None = Field(default=None, description="Only up to this day.")
    topic: Topic | None = Field(default=None, description="The kind of page.")
    country: str | None = Field(default=None, description="Favour a country, such as `IT`.")
    language: str | None = Field(default=None, description="Favour a language, such as `zh-CN`.")
    include_answer: bool | None = Field(default=None, description="Ask for the vendor's answer.")
    include_content: bool | None = Field(default=None, description="Ask for each page's text.")
    provider_options: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="Per provider, options that it declares."
    )
    fresh: bool = Field(default=False, description="Skip the cache.")
    verbatim: bool = Field(default=False, description="Infer no filter and cut no snippet.")

    @field_validator("max_results", mode="wrap")
    @classmethod
    def _clamp(cls, value: object, as_int: Any) -> int:
        if isinstance(value, float) and math.isfinite(value):
            value = math.floor(value)
        return max(1, min(MAX_RESULTS, int(as_int(value))))

    @field_validator("include_domains", "exclude_domains", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @field_validator("start_date", "end_date", mode="before")
    @classmethod
    def _any_separator(cls, value: object) -> object:
        """With the year first, there is no doubt which number is the month."""
        match = isinstance(value, str) and _YEAR_FIRST.fullmatch(value.strip())
        return "{}-{:0>2}-{:0>2}".format(*match.groups()) if match else value

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise ValueError("start_date is after end_date; swap them")
        return self


class SearchOptions(TypedDict, total=False):
    """The fields of `SearchRequest` after `query`, as the library's keyword arguments."""

    max_results: int
    provider: str | None
    include_domains: Sequence[str]
    exclude_domains: Sequence[str]
    time_range: TimeRange | None
    start_date: datetime.date | str | None
    end_date: datetime.date | str | None
    topic: Topic | None
    country: str | None
    language: str | None
    include_answer: bool | None
    include_content: bool | None
    provider_options: Mapping[str, Mapping[str, Any]]
    fresh: bool
    verbatim: bool


class Source(Model):
    """One page that was found."""

    url: str
    title: str | None = None
    snippet: str | None = None
    published_at: str | None = Field(
        default=None, description="An ISO 8601 date, or date and time."
    )
    score: float | None = None
    content: str | None = None
    providers: tuple[str, ...] | None = Field(default=None, description="Who found it, with `all`.")
    extras: Private = None
    """Vendor fields that only the gateway's formats hand on."""


class Attempt(Model):
    """One call to a vendor, or one key that could not be used."""

    provider: str
    key_id: str
    code: AttemptCode
    ms: int
    message: str | None = None
    credits: Private = 0
    cause: Private = None
    """`message` as data."""
    record: Private = None
    """The `AttemptRecord`, if a call was made."""


class SearchResult(Model):
    """The sources found, and how the pool came by them."""

    query: str
    answer: str | None = None
    provider: str
    key_id: str | None = Field(default=None, description="Left out when several keys answered.")
    cached: bool = False
    fetched_at: str | None = Field(default=None, description="When a cached result was made.")
    truncated: bool = Field(default=False, description="Sources were cut to `max_results`.")
    sources: tuple[Source, ...] = ()
    notices: tuple[str, ...] = Field(default=(), description="What was inferred, cut or dropped.")
    attempts: tuple[Attempt, ...] = ()
    cost: Paid = None
    bills: Private = ()
    """The bills of the calls that answered. Each reuse of this result saves that much."""
    extras: Private = None
    messages: Private = ()
    """`notices` as data."""

    def with_notices(self, *notices: str) -> Self:
        messages = (*self.messages, *notices)
        return self.model_copy(update={"notices": messages, "messages": messages})


class FetchRequest(Request):
    """Pages to read. A null or an empty string leaves a field unset."""

    subject = "urls"

    urls: tuple[str, ...] = Field(
        min_length=1, max_length=MAX_URLS, fail_fast=True, description="One URL, or a list."
    )
    query: str | None = Field(
        default=None,
        max_length=MAX_QUERY_CHARS,
        description="Of a long page, keep the passages that match these words.",
    )
    section: str | None = Field(
        default=None,
        max_length=MAX_QUERY_CHARS,
        description="Only the part with this heading, defined term or anchor.",
    )
    outline: bool = Field(default=False, description="Return the outline and no text.")
    max_chars: int | None = Field(
        default=None,
        ge=1,
        description=f"For each page. Default: the whole page, or {PASSAGE_CHARS} with `query`.",
    )
    offset: int = Field(default=0, ge=0, description="Where to start: an earlier `next_offset`.")
    provider: str | None = Field(default=None, description="Use only this reader.")
    fresh: bool = Field(default=False, description="Skip the cache.")

    @field_validator("urls", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value


class OutlineEntry(Model):
    """A heading or a defined term."""

    title: str
    level: int = Field(description="1 for the outermost.")
    offset: int
    chars: int = Field(description="Its length, with its subsections.")


class Page(Model):
    """One page that was read."""

    url: str = Field(description="As it was asked for.")
    title: str | None = None
    content: str = Field(description="Markdown or plain text.")
    published_at: str | None = Field(
        default=None, description="An ISO 8601 date, or date and time."
    )
    provider: str
    total_chars: int = Field(description="The length of the whole text.")
    next_offset: int | None = Field(default=None, description="Where the rest starts, if any.")
    outline: tuple[OutlineEntry, ...] | None = Field(
        default=None, description="If asked for. A page that was cut has its upper levels."
    )
    partial: bool = Field(default=False, description="It had content that could not be read.")
    cached: bool = False
    fetched_at: str | None = Field(default=None, description="When a cached page was read.")
    marks: Private = None
    """The fields of its `Marks`, if its reader gave any."""
    visited: Private = ()
    """The addresses that reading it led to, as far as they are known."""
    unread: Private = None
    """The code of the message that says why it is `partial`."""
    bills: Private = ()
    """Its share of the call that read it. Each reuse of this page saves that much."""
    max_age: Private = None
    """For how many seconds the site lets a copy be reused, if it said."""
    extras: Private = None
    """Vendor fields that only the gateway's formats hand on."""


class FailedPage(Model):
    """One page that could not be read."""

    url: str
    message: str
    cause: Private = None
    """`message` as data."""
    reason: Private = None
    """What the last reader said of the page, if one got so far."""
    error: Private = None
    """The last `SearchError` of the vendors, if they could not be asked."""


class FetchResult(Model):
    """The pages in the order asked for, and how the pool came by them."""

    pages: tuple[Page, ...] = ()
    failed: tuple[FailedPage, ...] = ()
    notices: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    cost: Paid = None
    messages: Private = ()
    """`notices` as data."""


class Quota(Model):
    """Credits, in the vendor's own unit. No limit means that none is known."""

    used: float
    limit: float | None = None
    left: float | None = None
    source: Literal["vendor", "allowance"] = Field(
        description="The vendor's figures counted down, or the pool's count against an allowance."
    )
    as_of: datetime.datetime | None = Field(default=None, description="When they were fetched.")
    plan: str | None = None


class KeyStatus(Model):
    id: str
    state: KeyState
    reason: KeyReason | None = None
    message: str | None = None
    until: datetime.datetime | None = Field(default=None, description="When it is next tried.")
    origin: Literal["credentials", "config", "environment", "none"] = Field(
        default="none", description="Where the secret comes from."
    )
    variable: str | None = None
    anonymous: bool = False
    account: str | None = None
    remark: str | None = None
    rpm: float
    burst: int
    qps: float | None = None
    learned_rpm: float | None = Field(
        default=None, description="The even rate to which the vendor's 429s have slowed it."
    )
    quota: Quota | None = None
    included_left: float | None = Field(
        default=None, description="Credits that cost nothing more. Left out if they have no limit."
    )
    included_limit: float | None = None
    may_bill: bool = Field(default=False, description="The pool would go on to pay with it.")
    credits_this_month: float = Field(default=0, description="As counted by the pool.")
    dollars_this_month: float | None = None
    usage_problem: str | None = Field(default=None, description="Why the last refresh failed.")


class ProviderStatus(Model):
    name: str
    keys: tuple[KeyStatus, ...]
    quota: Quota | None = Field(default=None, description="The total, each account counted once.")
    included_left: float | None = None
    included_limit: float | None = None
    quota_may_overlap: bool = Field(
        default=False, description="Keys with no `account` label may be counted twice."
    )
    runs_out_at: datetime.datetime | None = Field(
        default=None, description="When the quota ends at the last day's rate, if before it renews."
    )
    renews_at: datetime.datetime | None = None
    usual_ms: int | None = None


class PoolStatus(Model):
    working: bool = Field(
        description="A search would be tried on a key that is not known to fail. "
        "Under `cache_only`: the cache has entries."
    )
    problem: str | None = Field(default=None, description="If not, why, and what to do.")
    keyless: bool = Field(description="Nothing is set up, so the keyless tiers serve.")
    may_bill: bool = Field(default=False, description="Some key would go on to pay.")
    free_searches_left: int | None = Field(default=None, description="If they have a known limit.")
    free_searches_low: bool = Field(
        default=False, description="Under a tenth is left, or they will not last until they renew."
    )
    providers: tuple[ProviderStatus, ...]
    store: str
    warnings: tuple[str, ...] = ()
    reason: Private = None
    """The `Reason` of the `problem`."""
    caveat: Private = None
    """The one of the `warnings` that qualifies `working`."""
    outlook: Private = ()
    """Sentences on what can be billed, and then on the free searches."""
    breakers: Private = ()
    """Each open circuit breaker: its `provider`, the ids of its `keys`, a `message` and `until`."""
    messages: Private = ()
    """The sentences anywhere in this status, as data."""
