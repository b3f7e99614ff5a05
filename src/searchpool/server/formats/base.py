"""The interface of a format, and what several formats share.

A format only translates. `app.py` does the routing, authentication and errors for all.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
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
Answer = Callable[[Call], Awaitable[object]]
"""Reads the call's fields, asks the engine, and returns JSON or a `Response`."""

_SERVED_AT = {"Exa": "/exa", "Serper": "/serper", "Firecrawl": "/v2"}

SCORES_BY_RANK = tuple(round(1 - 0.02 * rank, 2) for rank in range(MAX_RESULTS))
"""Clients sort by score, and many drop what is under 0.5, so all stay above that."""


class Endpoint(NamedTuple):
    path: str
    methods: tuple[str, ...]
    answer: Answer
    public: bool = False
    """It spends nothing and reveals nothing, so no body is read and no token is needed."""
    report: bool = False
    """A report such as `/usage` is never cancelled, logged as a request, or open to other sites."""


class Format:
    """An API that the gateway serves.

    `error_body` gives the JSON in which its clients read an error, and `quota_status` is the status
    that it has for a spent quota, if it has one of its own.
    """

    def __init__(
        self, error_body: Callable[[SearchError], object], quota_status: int | None = None
    ) -> None:
        self._error_body = error_body
        self._quota_status = quota_status
        self._endpoints: list[Endpoint] = []

    def route(self, path: str, *methods: str, **traits: bool) -> Callable[[Answer], Answer]:
        """A decorator that adds an endpoint. `traits` are the `Endpoint`'s other fields."""

        def add(answer: Answer) -> Answer:
            self._endpoints.append(Endpoint(path, methods, answer, **traits))
            return answer

        return add

    def endpoints(self) -> Sequence[Endpoint]:
        return self._endpoints

    def render_error(self, error: SearchError) -> tuple[int, object]:
        own_status = self._quota_status if error.reason == "quota" else None
        return own_status or error.http_status, self._error_body(error)

    def accepts(self, scope: Scope, body: bytes | None) -> bool:
        """On a path that others share, whether a request is ours. `body` may be unread."""
        return True

    def parse(self, scope: Scope, body: bytes) -> dict[str, Any]:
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
    names |= {name: to_camel(name) for name in ("include_domains", "exclude_domains")}
    return rewritten(message_of(error), lambda field: names.get(field, field), only=["field"])


def present(**fields: object) -> dict[str, Any]:
    """Those of the fields that have a value, for clients that cannot take a null."""
    return {name: value for name, value in fields.items() if value}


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
        # No 5xx, since clients would then retry, and every reader has been tried.
        raise RefusalError(422, result.failed[0].message)
    return result.pages[0]


def refuse_strays(call: Call, signs_by_vendor: Mapping[str, Set[str | bytes]]) -> None:
    """Refuse another vendor's client, before it pays for an answer that it could not read.

    A sign is the name of a field or, in bytes, the name of a header or of the `User-Agent`.
    """
    headers = dict(call.scope["headers"])
    agent = headers.get(b"user-agent", b"").lower().replace(b"/", b" ").partition(b" ")[0]
    shown = {*call.fields, *headers, agent}
    if "query" in shown:
        shown.discard("q")
    for vendor, signs in signs_by_vendor.items():
        if shown & signs:
            base = _SERVED_AT.get(vendor)
            advice = (
                f"serves at POST {base}/search. End the base URL with {base}."
                if base
                else "does not serve. Use a client for Tavily, Exa, Serper, Firecrawl or "
                "SearXNG, or POST /v1/search."
            )
            raise InvalidRequestError(
                f"This request is in {vendor}'s format, which this searchpool gateway {advice}"
            )
