"""The interface of a provider that can fetch pages. The vendor fetches; searchpool never does."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from searchpool.providers.base import Credential
from searchpool.wire import HttpReply, HttpRequest

_URLS_PER_CREDIT = 5
_NO_TEXT = "No text came back."


@dataclass(frozen=True, slots=True)
class ExtractQuery:
    urls: tuple[str, ...]
    depth: Literal["basic", "advanced"] | None = None
    format: Literal["markdown", "text"] | None = None
    text: str | None = None
    """Keep the passages that bear on this, rather than whole pages."""
    chunks_per_source: int | None = None
    timeout_seconds: float | None = None
    include_images: bool = False
    include_favicon: bool = False

    def failures(self, pages: "list[Page]", reasons: Mapping[str, str]) -> dict[str, str]:
        """Why each URL gave no page: the vendor's `reasons`, and a word for those it left out."""
        failed = {url: reason or _NO_TEXT for url, reason in reasons.items() if url}
        fetched = {page.url for page in pages}
        # A page may come back under the address that it redirects to, and then none is missing.
        if fetched <= set(self.urls):
            return {url: _NO_TEXT for url in self.urls if url not in fetched} | failed
        return failed


@dataclass(frozen=True, slots=True)
class Page:
    url: str
    text: str
    title: str | None = None
    extras: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Extracted:
    pages: list[Page]
    failed: dict[str, str] = field(default_factory=dict)
    """Why each of the other URLs gave no page."""
    credits: float | None = None
    dollars: float | None = None


class Extracts(ABC):
    def extract_credits(self, query: ExtractQuery) -> float:
        """What the pages are expected to cost, in the unit of the vendor's quota."""
        return math.ceil(len(query.urls) / _URLS_PER_CREDIT)

    @abstractmethod
    def extract_request(self, query: ExtractQuery, credential: Credential) -> HttpRequest:
        """The request for the text of `query.urls`."""

    @abstractmethod
    def read_extract(self, reply: HttpReply, query: ExtractQuery) -> Extracted:
        """The pages in a reply of any status and content. Raises only `AttemptError`."""
