"""What a shell can give to `Engine.run`."""

from searchpool.model import ALL_PROVIDERS, SearchRequest
from searchpool.pool.operations.base import Operation
from searchpool.pool.operations.extract import Extract, Extraction
from searchpool.pool.operations.fanout import FanOut
from searchpool.pool.operations.key_test import KeyTest
from searchpool.pool.operations.search import Search

__all__ = ["Extract", "Extraction", "KeyTest", "Operation", "search_for"]


def search_for(request: SearchRequest) -> Search:
    merged = (request.provider or "").lower() == ALL_PROVIDERS
    return FanOut(request) if merged else Search(request)
