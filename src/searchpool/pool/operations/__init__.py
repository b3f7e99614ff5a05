"""What a shell can give to `Engine.run`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from searchpool.models import ALL_PROVIDERS, SearchRequest
from searchpool.pool.operations.base import Operation
from searchpool.pool.operations.fanout import FanOut
from searchpool.pool.operations.key_test import KeyTest
from searchpool.pool.operations.search import Search, is_dated
from searchpool.providers.base import PageQuery

if TYPE_CHECKING:
    from searchpool.models import FetchResult

__all__ = ["KeyTest", "Operation", "fetch_for", "is_dated", "search_for"]


def search_for(request: SearchRequest) -> Search:
    merged = (request.provider or "").lower() == ALL_PROVIDERS
    return FanOut(request) if merged else Search(request)


def fetch_for(
    fields: Mapping[str, Any],
    *,
    direct: bool = True,
    one_host: bool = False,
    extract: PageQuery | None = None,
) -> "Operation[FetchResult]":
    """See `Fetch`. Raises `InvalidRequestError`."""
    from searchpool.pool.operations.fetch import Fetch  # A search does not wait for this.

    return Fetch(fields, direct=direct, one_host=one_host, extract=extract)
