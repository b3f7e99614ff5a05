"""Tavily's `POST /extract`, to and from the model."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from searchpool.errors import InvalidRequestError, explain
from searchpool.model import MAX_QUERY_CHARS, Model
from searchpool.pool.operations import Extraction
from searchpool.providers.extract import ExtractQuery, Page
from searchpool.query.text import plain

_MOST_URLS = 20


class ExtractBody(Model):
    urls: tuple[str, ...] = Field(min_length=1, max_length=_MOST_URLS, fail_fast=True)
    extract_depth: Literal["basic", "advanced"] | None = None
    format: Literal["markdown", "text"] | None = None
    query: str | None = Field(default=None, max_length=MAX_QUERY_CHARS)
    chunks_per_source: int | None = Field(default=None, ge=1, le=5)
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    include_images: bool = False
    include_favicon: bool = False
    include_usage: bool = False

    @field_validator("urls", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    def for_provider(self) -> ExtractQuery:
        return ExtractQuery(
            urls=tuple(dict.fromkeys(url.strip() for url in self.urls)),
            depth=self.extract_depth,
            format=self.format,
            text=self.query,
            chunks_per_source=self.chunks_per_source,
            # Clients send their own timeout here, which may lie outside Tavily's range.
            timeout_seconds=self.timeout and max(1, min(60, self.timeout)),
            include_images=self.include_images,
            include_favicon=self.include_favicon,
        )


def read_extract(body: Mapping[str, Any]) -> ExtractBody:
    try:
        return ExtractBody.model_validate({n: v for n, v in body.items() if v not in (None, "")})
    except ValidationError as error:
        raise InvalidRequestError(explain(error, ExtractBody.model_fields)) from None


def write_extract(extraction: Extraction) -> dict[str, Any]:
    """The reply, but for `response_time` and `request_id`."""
    extracted = extraction.extracted
    return {
        "results": [_result(page) for page in extracted.pages],
        "failed_results": [
            {"url": plain(url), "error": plain(why)} for url, why in extracted.failed.items()
        ],
        "provider": extraction.provider,
    }


def _result(page: Page) -> dict[str, Any]:
    return {
        "url": plain(page.url),
        "title": plain(page.title or ""),
        "raw_content": plain(page.text),
        "images": [],
        **(page.extras or {}),
    }
