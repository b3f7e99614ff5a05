"""What a provider declares, the query that it gets, and the results and pages that it returns."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from searchpool.messages import Message
from searchpool.models import MAX_RESULTS, Cost, SearchRequest, TimeRange, Topic

Switch = Literal["auto", "off"]
EVERY_RANGE: frozenset[TimeRange] = frozenset({"day", "week", "month", "year"})


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a provider accepts. A `ProviderQuery` is fitted to this, and holds nothing more."""

    query_chars: int | None = None
    query_words: int | None = None
    results: int = MAX_RESULTS
    results_with_operators: int | None = None
    """A lower limit for a query that holds an operator or a quoted phrase."""
    results_at_base_price: int | None = None
    """More cost extra, so spare results stop here."""
    include_domains: int = 0
    """How many domains the vendor's own allow list takes."""
    exclude_domains: int = 0
    domain_paths: bool = False
    """Whether an entry of those lists may have a path."""
    both_domain_lists: bool = True
    """Whether the two lists may be sent together."""
    site_operator: bool = False
    """Whether `site:` and `-site:` in the query stand in for lists that the vendor lacks."""
    time_ranges: frozenset[TimeRange] = frozenset()
    start_date: bool = False
    end_date: bool = False
    single_day: bool = True
    """Whether the two dates may be equal."""
    topics: frozenset[Topic] = frozenset()
    country: bool = False
    language: bool = False
    answer: bool = False
    content: bool = False
    content_costs_extra: bool = False
    fits_itself: bool = False
    """The provider is another pool, which fits the request itself, and so gets it unchanged."""


@dataclass(frozen=True, slots=True)
class Policy:
    """A provider's settings for the filters that a request leaves open."""

    topic: Switch | Topic = "auto"
    time: Switch | TimeRange | datetime.date = "auto"
    """A date is a fixed start date."""
    include_domains: Switch | tuple[str, ...] = "auto"
    exclude_domains: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    """All that a private provider can find lies in these."""


@dataclass(slots=True)
class ProviderQuery:
    """A search as one provider should send it. A time range never comes with dates."""

    text: str
    count: int
    today: datetime.date
    """For vendors whose date range needs both ends."""
    include_domains: tuple[str, ...] = ()
    exclude_domains: tuple[str, ...] = ()
    time_range: TimeRange | None = None
    start_date: datetime.date | None = None
    end_date: datetime.date | None = None
    topic: Topic | None = None
    """`general` is no filter, and goes only to a provider that `fits_itself`."""
    country: str | None = None
    """ISO 3166-1 alpha-2, upper case."""
    language: str | None = None
    """A BCP 47 tag in its usual case, such as `en` or `zh-CN`."""
    answer: bool | None = None
    """None leaves it to the provider's settings, as does `content`."""
    content: bool | None = None
    snippet_chars: int | None = None
    """Snippets will be cut to this length, so there is no use in fetching more. None: no cut."""
    request: SearchRequest | None = None
    """For a provider that `fits_itself`, which takes the remaining fields too."""


@dataclass(slots=True)
class Hit:
    """One result as the vendor gave it. Nothing is checked yet, so any field may be anything."""

    url: object
    title: object = None
    snippet: object = None
    published: object = None
    score: object = None
    content: object = None
    extras: dict[str, Any] | None = None


@dataclass(slots=True)
class ProviderResults:
    """A vendor's reply to a search."""

    hits: Sequence[Hit]
    answer: object = None
    answer_from_snippets: bool = False
    """Join the snippets that survive cleaning into the answer."""
    truncated: bool = False
    """The vendor had more results than were asked for."""
    zone: datetime.tzinfo | None = None
    """The zone of times that name none. Where it is unknown, only their date is kept."""
    notices: list[Message] = field(default_factory=list)
    credits: float | None = None
    """What the vendor says that it charged, where that may differ from `Provider.credits`."""
    cost: Cost | None = None
    """The vendor's own figure."""
    extras: dict[str, Any] | None = None


class Marks(NamedTuple):
    """What a reader knows of a page's structure that its text does not show."""

    anchors: Mapping[str, int] = {}
    """The offset in the text of each place that a URL's fragment can name."""
    terms: Sequence[tuple[int, int, int]] = ()
    """For each term, in order: where it starts, where it ends, and where its definition ends."""
    is_source: bool = False
    """The text is code or data, in which `#` starts no heading."""


@dataclass(frozen=True, slots=True)
class PageText:
    text: str
    title: str | None = None
    published: object = None
    """As the page or the vendor wrote it."""
    extras: dict[str, Any] | None = None
    """Vendor fields that only Tavily's format hands on."""
    marks: Marks | None = field(default=None, compare=False)
    unread: str | None = None
    """The code of a message that says what the page had and the text lacks."""
    visited: tuple[str, ...] = field(default=(), compare=False)
    """The addresses that reading it led to, as far as the reader says."""
    moved_to: str | None = None
    """Where the page sends its visitors, if it does nothing else."""


@dataclass(frozen=True, slots=True)
class PageFault:
    reason: str
    final: bool = False
    """No other reader is asked, since none could do better."""


GONE = (404, 410)
"""The statuses with which a site says that a page does not exist."""


def status_fault(status: int) -> PageFault:
    """The fault for a status with which the site itself answered."""
    return PageFault(Message("page_status", status=status), final=status in GONE)
