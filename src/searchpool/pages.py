"""What a fetch takes and what it gives: the same shapes in the library, `--json` and HTTP."""

from pydantic import Field, field_validator

from searchpool.model import MAX_QUERY_CHARS, Attempt, Model, Paid, Private, Request

MAX_URLS = 20
PASSAGE_CHARS = 20_000


class FetchRequest(Request):
    """Pages to read. A null or an empty string leaves a field unset."""

    subject = "urls"

    urls: tuple[str, ...] = Field(
        min_length=1, max_length=MAX_URLS, fail_fast=True, description="One URL, or a list."
    )
    query: str | None = Field(
        default=None,
        max_length=MAX_QUERY_CHARS,
        description="Of a long page, keep the passages that bear on this.",
    )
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
    cached: bool = False
    fetched_at: str | None = Field(default=None, description="When a cached page was read.")
    bills: Private = ()
    """Its share of the call that read it, which is what each reuse of this saves."""
    max_age: Private = None
    """For how many seconds the site lets a copy be reused, if it said."""
    extras: Private = None
    """Vendor fields that only the gateway's dialects hand on."""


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
