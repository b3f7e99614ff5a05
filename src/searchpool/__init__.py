"""One pool of web-search keys behind every AI agent.

    async with SearchPool() as pool:
        result = await pool.search("tide tables for Qingdao", max_results=5)

The names exported here are the whole public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from searchpool.client import SearchPool, SyncSearchPool
    from searchpool.config.schema import Config
    from searchpool.errors import (
        ConfigError,
        CredentialMissingError,
        InvalidRequestError,
        ProviderError,
        SearchError,
        UnavailableError,
    )
    from searchpool.models import (
        Attempt,
        AttemptCode,
        FetchResult,
        Page,
        PoolStatus,
        SearchResult,
        Source,
    )
    from searchpool.pool.batch import SearchOutcome

__all__ = [
    "Attempt",
    "AttemptCode",
    "Config",
    "ConfigError",
    "CredentialMissingError",
    "FetchResult",
    "InvalidRequestError",
    "Page",
    "PoolStatus",
    "ProviderError",
    "SearchError",
    "SearchOutcome",
    "SearchPool",
    "SearchResult",
    "Source",
    "SyncSearchPool",
    "UnavailableError",
]

_MODULES = ("models", "errors", "config.schema", "client")


def __getattr__(name: str) -> object:
    # Import on first use, so that `--help` and `searchpool.gateway` load no slow library.
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"searchpool.{module}"), name, None):
                return found
    raise AttributeError(f"module 'searchpool' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
