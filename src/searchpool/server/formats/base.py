"""The interface of a format, and what several formats share.

A format only translates. `app.py` does the routing, authentication and errors for all.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel
from starlette.types import Scope

from searchpool.errors import InvalidRequestError, RefusalError, SearchError
from searchpool.messages import message_of, rewritten
from searchpool.models import MAX_QUERY_CHARS, MAX_RESULTS, FetchResult, Model, Page
from searchpool.query.request import parse_as
from searchpool.server.service import Call, parse_json

Query = Annotated[str, Field(max_length=MAX_QUERY_CHARS)]

# An unreadable page is no 5xx, since clients would then retry, and every reader has been tried.
_UNREADABLE = 422

# Clients sort by score, and many drop what is under 0.5, so all stay above that.
_BY_RANK = tuple(round(1 - 0.02 * rank, 2) for rank in range(MAX_RESULTS))


class Endpoint(NamedTuple):
    path: str
    methods: tuple[str, ...]
    answer: Callable[[Call], Awaitable[object]]
    """Reads the call's fields, asks the engine, and returns JSON or a `Response`."""
    public: bool = False
    """It spends nothing and reveals nothing, so no body is read and no token is needed."""
    report: bool = False
    """A report such as `/usage` is never cancelled, logged as a request, or open to other sites."""


class Format(ABC):
    @abstractmethod
    def endpoints(self) -> Iterable[Endpoint]: ...

    @abstractmethod
    def render_error(self, error: SearchError) -> tuple[int, object]:
        """The status and the JSON that this format's clients read."""

    def accepts(self, scope: Scope, body: bytes | None) -> bool:
        """On a path that others share, whether a request is ours. `body` may be unread."""
        return True

    def parse(self, scope: Scope, body: bytes) -> dict[str, Any]:
        """The request's fields."""
        return parse_json(body) if scope["method"] == "POST" else {}

    def credentials(self, fields: dict[str, Any]) -> object:
        """A token among the fields. The headers and the path are looked at anyway."""
        return fields.pop("api_key", None)


class Body(Model):
    """Fields have the vendor's names, so that errors do too. Unknown ones are ignored."""

    refused: ClassVar[tuple[str, ...]] = ()
    """The vendor's fields that the pool cannot honour, and without which an answer is wrong."""

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        return parse_as(cls, fields)

    @model_validator(mode="before")
    @classmethod
    def _honour_or_refuse(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        if names := [name for name in cls.refused if fields.get(name)]:
            raise ValueError(
                f"This searchpool gateway cannot apply {' or '.join(names)}. Leave it out"
            )
        return {name: value for name, value in fields.items() if value not in (None, "")}


class CamelBody(Body):
    model_config = ConfigDict(alias_generator=to_camel)


def in_their_names(error: SearchError, **names: str) -> str:
    """The error's message, with each of our fields named as the client wrote it."""
    return rewritten(message_of(error), lambda field: names.get(field, field), only=["field"])


async def read_pages(call: Call, **fields: Any) -> FetchResult:
    """Raises the pool's own error if no reader could be asked for any of the pages."""
    result = await call.fetch(fields)
    if not result.pages and all(page.error and not page.reason for page in result.failed):
        raise result.failed[0].error
    return result


def needs_fresh(call: Call, max_age_ms: float | None) -> bool:
    """Whether the cache may hold something older than the client takes. Negative is any age."""
    return max_age_ms is not None and 0 <= max_age_ms < call.snapshot.config.cache_ttl_ms


async def read_page(call: Call, url: str, **fields: Any) -> Page:
    result = await read_pages(call, urls=(url,), **fields)
    if not result.pages:
        raise RefusalError(_UNREADABLE, result.failed[0].message)
    return result.pages[0]


def score_by_rank(count: int) -> tuple[float, ...]:
    """Descending scores that keep the results in their order."""
    return _BY_RANK[:count]


class _Stray(NamedTuple):
    """The signs of a client that has come to `/search` with another vendor's format."""

    vendor: str
    fields: str
    base: str | None = None
    """Where its format is served."""
    agents: tuple[str, ...] = ()
    header: bytes = b""


_SERPER = _Stray("Serper", "q", "/serper")
_IN_JSON = (
    _Stray(
        "Exa",
        "contents numResults includeDomains excludeDomains startPublishedDate endPublishedDate "
        "includeText excludeText userLocation",
        "/exa",
        ("exa-py", "exa-node", "exa-js"),
    ),
    _Stray(
        "Perplexity",
        "search_domain_filter search_recency_filter search_language_filter search_mode "
        "search_after_date_filter search_before_date_filter last_updated_after_filter "
        "last_updated_before_filter max_tokens_per_page",
        agents=("perplexity/", "asyncperplexity/"),
    ),
    _SERPER,
    _Stray("Firecrawl", "scrapeOptions tbs", "/v2"),
)
_IN_A_FORM = (
    _Stray(
        "Brave", "count freshness search_lang result_filter goggles", header=b"x-subscription-token"
    ),
    _SERPER._replace(fields="gl hl num tbs"),
)


def refuse_strays(call: Call, *, json: bool) -> None:
    """Refuse another vendor's client, before it pays for an answer that it could not read."""
    headers = dict(call.scope["headers"])
    agent = headers.get(b"user-agent", b"").decode("latin-1").lower()
    names = call.fields.keys() - ({"q"} if "query" in call.fields else set())
    for stray in _IN_JSON if json else _IN_A_FORM:
        by_fields = not names.isdisjoint(stray.fields.split())
        if by_fields or agent.startswith(stray.agents) or stray.header in headers:
            raise InvalidRequestError(
                f"This request is in {stray.vendor}'s format, which this searchpool gateway "
                + (
                    f"serves at POST {stray.base}/search. End the base URL with {stray.base}."
                    if stray.base
                    else "does not serve. Use a client for Tavily, Exa, Serper, Firecrawl or "
                    "SearXNG, or POST /v1/search."
                )
            )
