"""The library: `SearchPool` for async code, and `SyncSearchPool` for blocking code.

An engine belongs to one event loop, but callers' loops come and go, often without warning, and
several may run at once. So each engine runs on a worker thread with a loop of its own.
"""

import asyncio
import atexit
import concurrent.futures.thread  # noqa: F401 (imported first, so its fork hook runs after ours)
import os
import sys
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar, Generic, Self, TypeVar, Unpack

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.schema import Config
from searchpool.errors import UnavailableError
from searchpool.models import FetchResult, PoolStatus, SearchOptions, SearchResult
from searchpool.pool.batch import Batch, Request, SearchOutcome
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.query.request import parse_request

T = TypeVar("T")

_FORK_WAIT_SECONDS = 5.0
"""The wait for a worker to pause is bounded, since it may need a lock of the forking thread."""
_CALLER = Caller("library")


class _Pool:
    """What the two pools share: an engine, and the worker on which it runs."""

    def __init__(self, config: Config | None = None) -> None:
        self._engine = Engine(LiveConfig(Home.find(), config))
        self._started: _Worker | None = None
        self._closed = False

    def available(self) -> bool:
        """Whether the pool is open and has a key to search with. Touches no network."""

        async def ask() -> bool:
            return self._engine.available()

        try:
            return self._worker().wait(ask)
        except UnavailableError:
            return False

    async def _search(self, query: str, options: SearchOptions) -> SearchResult:
        return await self._engine.search(parse_request({"query": query, **options}), _CALLER)

    async def _fetch(self, **fields: object) -> FetchResult:
        return await self._engine.fetch(fields, _CALLER)

    def _worker(self) -> "_Worker":
        """This process's worker, started at first use. In a forked child, it gets a new engine."""
        with _Worker.lock:
            if self._started and self._started.stopped and not self._closed:
                self._engine, self._started = Engine(self._engine.live), None
            if self._started is None:
                self._started = _Worker(self._engine)
                weakref.finalize(self, self._started.stop).atexit = False
            return self._started

    def _stop(self) -> threading.Thread:
        with _Worker.lock:
            self._closed = True
            return self._worker().stop()


class SearchPool(_Pool):
    """Searches the web through every key that is set up.

    Without a `config`, it follows `config.toml` as that is edited. Limits and key health are
    shared with every other pool on the machine. Any event loop, thread or forked child may use it.
    """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """Raises a `SearchError`; a failure is never an empty result."""
        return await self._worker().run(partial(self._search, query, options))

    def search_many(
        self,
        requests: Iterable[Request],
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
        section: str | None = None,
        outline: bool = False,
        max_chars: int | None = None,
        offset: int = 0,
        provider: str | None = None,
        fresh: bool = False,
    ) -> FetchResult:
        """Read one page or up to 20, as Markdown. One that cannot be read is in `failed`.

        With `query`, a page longer than `max_chars` gives the passages that match it. Without,
        it gives `max_chars` from `offset` on. Only a wrong request or set-up raises.
        """
        fields = {"query": query, "max_chars": max_chars, "offset": offset, "provider": provider}
        fields |= {"section": section, "outline": outline}
        return await self._worker().run(partial(self._fetch, urls=urls, fresh=fresh, **fields))

    async def status(self) -> PoolStatus:
        """Each key's state and quota, as last known. Calls no vendor."""
        return await self._worker().run(self._engine.status)

    async def refresh_usage(self) -> PoolStatus:
        """Ask the vendors how much quota is left, and return the new status."""
        return await self._worker().run(self._engine.refresh_usage)

    async def close(self) -> None:
        """Fail the searches still in flight, and release every connection."""
        await asyncio.to_thread(self._stop().join)

    async def _outcomes(
        self, worker: "_Worker", batch: Batch
    ) -> AsyncGenerator[SearchOutcome, None]:
        # The requests are read on the caller's thread, to which a database cursor may be tied.
        try:
            while await worker.run(partial(batch.advance, batch.take())):
                while batch.finished:
                    yield batch.finished.popleft()
        finally:
            worker.send(batch.close)


class SyncSearchPool(_Pool):
    """`SearchPool` without `await`. Any thread or forked child may use it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        return self._worker().wait(partial(self._search, query, options))

    def search_many(
        self,
        requests: Iterable[Request],
        *,
        max_credits: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> Generator[SearchOutcome, None, None]:
        worker = self._worker()
        return self._outcomes(worker, Batch(worker.engine, _CALLER, requests, options, max_credits))

    def fetch(
        self,
        urls: str | Sequence[str],
        *,
        query: str | None = None,
        section: str | None = None,
        outline: bool = False,
        max_chars: int | None = None,
        offset: int = 0,
        provider: str | None = None,
        fresh: bool = False,
    ) -> FetchResult:
        fields = {"query": query, "max_chars": max_chars, "offset": offset, "provider": provider}
        fields |= {"section": section, "outline": outline}
        return self._worker().wait(partial(self._fetch, urls=urls, fresh=fresh, **fields))

    def status(self) -> PoolStatus:
        return self._worker().wait(self._engine.status)

    def refresh_usage(self) -> PoolStatus:
        return self._worker().wait(self._engine.refresh_usage)

    def close(self) -> None:
        self._stop().join()

    def _outcomes(self, worker: "_Worker", batch: Batch) -> Generator[SearchOutcome, None, None]:
        try:
            while worker.wait(partial(batch.advance, batch.take())):
                while batch.finished:
                    yield batch.finished.popleft()
        finally:
            worker.send(batch.close)


class _Worker:
    """The thread on which one engine runs, until its pool is closed or dropped, or Python exits."""

    lock: ClassVar = threading.RLock()
    """Keeps a call from starting as its worker stops, or as the process forks."""
    _alive: ClassVar[set["_Worker"]] = set()
    _inherited: ClassVar[list["_Worker"]] = []
    """The parent's workers, kept alive: closing their sockets would remove them from its epoll."""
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
        """Run `work` on the worker's loop, and await its result on the caller's loop."""
        ended = asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set)
        call = _Call(self, work, wake)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            call.cancel()
            await ended.wait()
            raise
        return call.task.result()

    def wait(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` on the worker's loop, and block until it ends."""
        ended = threading.Event()
        call = _Call(self, work, ended.set)
        try:
            ended.wait()
        except BaseException:  # On Ctrl-C, cancel the call to the vendor too.
            call.cancel()
            raise
        return call.task.result()

    def send(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start `work` on the worker's loop without waiting for it."""
        self.post(lambda: asyncio.ensure_future(work()))

    def post(self, step: Callable[[], object]) -> None:
        """Schedule `step`. This must not lock or wait, since finalizers call it on any thread."""
        if not self.stopped:
            with suppress(RuntimeError):  # The loop has closed in the meantime.
                self._loop.call_soon_threadsafe(step)

    async def perform(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return await work()
        finally:
            if self._in_child:  # The parent may kill this process as soon as it has the result.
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
        self.engine.close_files()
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
        """Pause each worker between two callbacks, so that the child inherits no held lock."""
        cls.lock.acquire()
        cls._fork_done = threading.Event()
        for worker in list(cls._alive):
            if worker.stopped:
                worker._thread.join(_FORK_WAIT_SECONDS)
            else:
                paused = threading.Event()
                worker.send(partial(worker._pause, paused, cls._fork_done))
                paused.wait(_FORK_WAIT_SECONDS)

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


class _Call(Generic[T]):
    """A handle with which another thread starts and cancels a task on a worker's loop."""

    task: asyncio.Task[T]

    def __init__(
        self, worker: _Worker, work: Callable[[], Awaitable[T]], on_end: Callable[[], object]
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
            task.exception()  # Mark it as retrieved, in case the caller has stopped waiting.
        with suppress(RuntimeError):  # The caller's loop is closed.
            self._on_end()


atexit.register(_Worker.stop_all)
if sys.platform != "win32":
    os.register_at_fork(
        before=_Worker.before_fork,
        after_in_parent=_Worker.after_fork_in_parent,
        after_in_child=_Worker.after_fork_in_child,
    )
