"""The library's two classes: one async pool, and the same behind a thread for code that blocks."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator, Iterable, Mapping
from typing import Any, Self, TypeVar, Unpack

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.schema import Config
from searchpool.model import SearchOptions, SearchResult
from searchpool.pool.batch import Batch, SearchOutcome
from searchpool.pool.caller import Caller
from searchpool.pool.engine import Engine
from searchpool.pool.operations import search_for
from searchpool.query.request import parse_request
from searchpool.status import PoolStatus

T = TypeVar("T")

_CALLER = Caller("library")


class SearchPool:
    """Searches the web through every key that is set up.

    Without a `config`, it follows `config.toml` as that is edited. Limits and key health are
    shared with every other pool on the machine.
    """

    def __init__(self, config: Config | None = None) -> None:
        self._engine = Engine(LiveConfig(Home.find(), config))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """Raises a `SearchError`; a failure is never an empty result."""
        request = parse_request({"query": query, **options})
        return await self._engine.run(search_for(request), _CALLER)

    def search_many(
        self,
        requests: Iterable[str | Mapping[str, Any]],
        *,
        max_credits: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> AsyncGenerator[SearchOutcome, None]:
        """Search as fast as the keys' limits allow, and yield each outcome as it comes.

        `requests` is read as needed. Each is a query, or a mapping whose fields win over
        `options`. Raises a `SearchError` if it has to stop early: at `max_credits`, when no key
        can serve, or in a lasting outage. Leaving the loop cancels the searches in flight.
        """
        return Batch(self._engine, _CALLER, requests, options, max_credits).outcomes()

    def available(self) -> bool:
        """Whether the pool is open and has a key to search with. Touches no network."""
        return self._engine.available()

    async def status(self) -> PoolStatus:
        """Each key's state and quota, as last known. Calls no vendor."""
        return await self._engine.status()

    async def refresh_usage(self) -> PoolStatus:
        """Ask the vendors how much quota is left, and return the new status."""
        return await self._engine.refresh_usage()

    async def close(self) -> None:
        """Fail the searches still in flight, and release every connection."""
        await self._engine.close()


class SyncSearchPool:
    """`SearchPool` without `await`. Any number of threads may share one."""

    def __init__(self, config: Config | None = None) -> None:
        self._pool = SearchPool(config)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="searchpool", daemon=True
        )
        self._thread.start()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        return self._call(self._pool.search(query, **options))

    def search_many(
        self,
        requests: Iterable[str | Mapping[str, Any]],
        *,
        max_credits: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> Generator[SearchOutcome, None, None]:
        return self._outcomes(Batch(self._pool._engine, _CALLER, requests, options, max_credits))

    def available(self) -> bool:
        async def on_the_loop() -> bool:
            return self._pool.available()

        return self._call(on_the_loop())

    def status(self) -> PoolStatus:
        return self._call(self._pool.status())

    def refresh_usage(self) -> PoolStatus:
        return self._call(self._pool.refresh_usage())

    def close(self) -> None:
        with self._lock:
            if not self._loop.is_closed():
                asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def _outcomes(self, batch: Batch) -> Generator[SearchOutcome, None, None]:
        # The requests are read on the caller's thread, to which a database cursor may be tied.
        try:
            while self._call(batch.advance(batch.take())):
                while batch.finished:
                    yield batch.finished.popleft()
        finally:
            if not self._loop.is_closed():
                self._call(batch.close())

    async def _shut_down(self) -> None:
        await self._pool.close()
        callers = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*callers, return_exceptions=True)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if self._loop.is_closed():
                return asyncio.run(work)  # The closed pool gives its usual refusal.
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, so that the call to the vendor ends too.
