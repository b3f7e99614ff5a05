"""The library: `SearchPool` for code that awaits, and `SyncSearchPool` for code that blocks.

An engine belongs to one event loop, but callers' loops come and go, often without warning, and
several may run at once. So the engine has a loop of its own, which serves them all.
"""

import asyncio
import atexit
import concurrent.futures.thread  # noqa: F401 (takes a lock before a fork: ours must run first)
import os
import sys
import threading
import weakref
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar, Unpack

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.schema import Config
from searchpool.errors import UnavailableError
from searchpool.models import FetchResult, PoolStatus, SearchOptions, SearchResult
from searchpool.pool.batch import Batch, SearchOutcome
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.query.request import parse_request

T = TypeVar("T")

_LONGEST_WAIT_TO_FORK = 5.0
"""A worker may itself be waiting for a lock that the forking thread holds."""


class _Call(Generic[T]):
    """A task on a worker's loop, as another thread holds it."""

    task: asyncio.Task[T]

    def __init__(
        self, worker: "Worker", work: Callable[[], Awaitable[T]], on_end: Callable[[], object]
    ) -> None:
        self._worker, self._on_end = worker, on_end
        with worker.lock:
            if worker.stopped:
                raise UnavailableError(
                    "The search pool is closed. Open a new one.", reason="outage"
                )
            worker.post(partial(self._start, work))

    def cancel(self) -> None:
        self._worker.post(lambda: self.task.cancel())

    def _start(self, work: Callable[[], Awaitable[T]]) -> None:
        self.task = asyncio.create_task(self._worker.perform(work))
        self.task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # Or asyncio would log one that no caller stayed for.
        with suppress(RuntimeError):  # The caller's loop is closed.
            self._on_end()


class Worker:
    """The thread on which one engine runs, until its pool is closed or dropped, or Python exits."""

    lock: ClassVar = threading.RLock()
    """Keeps a call from starting as its worker stops, or as the process forks."""
    _alive: ClassVar[set["Worker"]] = set()
    _inherited: ClassVar[list["Worker"]] = []
    """Never used or freed: closing their sockets would take them out of the parent's epoll."""
    _forked: ClassVar = False
    _fork_done: ClassVar = threading.Event()

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._loop = asyncio.new_event_loop()
        self.stopped = False
        self._stopping = asyncio.Event()
        multiprocessing = sys.modules.get("multiprocessing")
        self._in_child = self._forked or bool(multiprocessing and multiprocessing.parent_process())
        self._thread = threading.Thread(target=self._main, name="searchpool", daemon=True)
        self._thread.start()
        self._alive.add(self)

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        ended = asyncio.Event()
        call = _Call(
            self, work, partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set)
        )
        try:
            await ended.wait()
        except asyncio.CancelledError:
            call.cancel()
            await ended.wait()
            raise
        return call.task.result()

    def wait(self, work: Callable[[], Awaitable[T]]) -> T:
        ended = threading.Event()
        call = _Call(self, work, ended.set)
        try:
            ended.wait()
        except BaseException:  # After Ctrl-C, the call to the vendor ends too.
            call.cancel()
            raise
        return call.task.result()

    def send(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.post(lambda: asyncio.create_task(work()))

    def post(self, step: Callable[[], object]) -> None:
        """Takes no lock and never waits: the garbage collector calls this, on any thread."""
        if not self.stopped:
            with suppress(RuntimeError):  # It has stopped meanwhile.
                self._loop.call_soon_threadsafe(step)

    async def perform(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return await work()
        finally:
            if self._in_child:  # Its parent may kill it as soon as it has the result.
                await self.engine.flush()

    def stop(self) -> threading.Thread:
        """Begin to close the engine. The thread ends when that is done."""
        self.post(self._stopping.set)
        self.stopped = True
        return self._thread

    def _main(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            self._loop.close()
            self._alive.discard(self)

    async def _serve(self) -> None:
        await self._stopping.wait()
        await self.engine.close()
        calls = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*calls, return_exceptions=True)

    async def _pause(self, paused: threading.Event, until: threading.Event) -> None:
        await self.engine.close_files()
        paused.set()
        until.wait()

    @classmethod
    def stop_all(cls) -> None:
        with cls.lock:
            threads = [worker.stop() for worker in list(cls._alive)]
        for thread in threads:
            thread.join()

    @classmethod
    def before_fork(cls) -> None:
        """Hold each worker between two steps, where it has no lock and no change half made."""
        cls.lock.acquire()
        cls._fork_done = threading.Event()
        for worker in list(cls._alive):
            if worker.stopped:
                worker._thread.join(_LONGEST_WAIT_TO_FORK)
            else:
                paused = threading.Event()
                worker.send(partial(worker._pause, paused, cls._fork_done))
                paused.wait(_LONGEST_WAIT_TO_FORK)

    @classmethod
    def after_fork_in_parent(cls) -> None:
        cls._fork_done.set()
        cls.lock.release()

    @classmethod
    def after_fork_in_child(cls) -> None:
        cls.lock, cls._forked = threading.RLock(), True
        while cls._alive:
            cls._inherited.append(worker := cls._alive.pop())
            worker.stopped = True


atexit.register(Worker.stop_all)
if sys.platform != "win32":
    os.register_at_fork(
        before=Worker.before_fork,
        after_in_parent=Worker.after_fork_in_parent,
        after_in_child=Worker.after_fork_in_child,
    )


_CALLER = Caller("library")


class SearchPool:
    """Searches the web through every key that is set up.

    Without a `config`, it follows `config.toml` as that is edited. Limits and key health are
    shared with every other pool on the machine. Any event loop, thread or forked child may use it.
    """

    def __init__(self, config: Config | None = None) -> None:
        self._engine = Engine(LiveConfig(Home.find(), config))
        self._started: Worker | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """Raises a `SearchError`; a failure is never an empty result."""
        return await self._worker().run(partial(self._search, query, options))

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
        worker = self._worker()
        return self._outcomes(worker, Batch(worker.engine, _CALLER, requests, options, max_credits))

    async def fetch(
        self,
        urls: str | Sequence[str],
        *,
        query: str | None = None,
        max_chars: int | None = None,
        offset: int = 0,
        provider: str | None = None,
        fresh: bool = False,
    ) -> FetchResult:
        """Read one page or up to 20, as Markdown. One that cannot be read is in `failed`.

        With `query`, a page longer than `max_chars` gives the passages that bear on it. Without,
        it gives `max_chars` from `offset` on. Only a wrong request or set-up raises.
        """
        fields = {"query": query, "max_chars": max_chars, "offset": offset, "provider": provider}
        return await self._worker().run(partial(self._fetch, urls=urls, fresh=fresh, **fields))

    def available(self) -> bool:
        """Whether the pool is open and has a key to search with. Touches no network."""

        async def ask() -> bool:
            return self._engine.available()

        try:
            return self._worker().wait(ask)
        except UnavailableError:
            return False

    async def status(self) -> PoolStatus:
        """Each key's state and quota, as last known. Calls no vendor."""
        worker = self._worker()
        return await worker.run(worker.engine.status)

    async def refresh_usage(self) -> PoolStatus:
        """Ask the vendors how much quota is left, and return the new status."""
        worker = self._worker()
        return await worker.run(worker.engine.refresh_usage)

    async def close(self) -> None:
        """Fail the searches still in flight, and release every connection."""
        await asyncio.to_thread(self._stop().join)

    async def _search(self, query: str, options: SearchOptions) -> SearchResult:
        request = parse_request({"query": query, **options})
        return await self._engine.search(request, _CALLER)

    async def _fetch(self, **fields: object) -> FetchResult:
        return await self._engine.fetch(fields, _CALLER)

    async def _outcomes(self, worker: Worker, batch: Batch) -> AsyncGenerator[SearchOutcome, None]:
        # The requests are read on the caller's thread, to which a database cursor may be tied.
        try:
            while await worker.run(partial(batch.advance, batch.take())):
                while batch.finished:
                    yield batch.finished.popleft()
        finally:
            worker.send(batch.close)

    def _worker(self) -> Worker:
        """This process's worker, started at first use."""
        with Worker.lock:
            if self._started and self._started.stopped and not self._closed:
                self._engine, self._started = Engine(self._engine.live), None
            if self._started is None:
                self._started = Worker(self._engine)
                weakref.finalize(self, self._started.stop).atexit = False
            return self._started

    def _stop(self) -> threading.Thread:
        with Worker.lock:
            self._closed = True
            return self._worker().stop()


class SyncSearchPool:
    """`SearchPool` without `await`. Any thread or forked child may use it."""

    def __init__(self, config: Config | None = None) -> None:
        self._pool = SearchPool(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        return self._pool._worker().wait(partial(self._pool._search, query, options))

    def search_many(
        self,
        requests: Iterable[str | Mapping[str, Any]],
        *,
        max_credits: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> Generator[SearchOutcome, None, None]:
        worker = self._pool._worker()
        return self._outcomes(worker, Batch(worker.engine, _CALLER, requests, options, max_credits))

    def fetch(
        self,
        urls: str | Sequence[str],
        *,
        query: str | None = None,
        max_chars: int | None = None,
        offset: int = 0,
        provider: str | None = None,
        fresh: bool = False,
    ) -> FetchResult:
        fields = {"query": query, "max_chars": max_chars, "offset": offset, "provider": provider}
        return self._pool._worker().wait(
            partial(self._pool._fetch, urls=urls, fresh=fresh, **fields)
        )

    def available(self) -> bool:
        return self._pool.available()

    def status(self) -> PoolStatus:
        worker = self._pool._worker()
        return worker.wait(worker.engine.status)

    def refresh_usage(self) -> PoolStatus:
        worker = self._pool._worker()
        return worker.wait(worker.engine.refresh_usage)

    def close(self) -> None:
        self._pool._stop().join()

    def _outcomes(self, worker: Worker, batch: Batch) -> Generator[SearchOutcome, None, None]:
        try:
            while worker.wait(partial(batch.advance, batch.take())):
                while batch.finished:
                    yield batch.finished.popleft()
        finally:
            worker.send(batch.close)
