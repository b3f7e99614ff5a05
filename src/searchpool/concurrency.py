"""What asyncio lacks: timeouts that ignore a stalled process, and work that callers share."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterable
from contextlib import suppress
from types import TracebackType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, proxy

from searchpool.errors import UnavailableError

T = TypeVar("T")


_TICK_SECONDS = 0.25
"""How often the clock checks the event loop. A check that is this late means a stall."""


class RunningClock:
    """A clock that stands still while the event loop does, as long as some `Timeout` is open.

    Ctrl-Z, a full pipe or a blocking call stops the loop, while vendors' replies wait to be read.
    By the loop's own clock, those calls would then time out or be hedged, and be paid for twice.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop: asyncio.AbstractEventLoop = proxy(loop)  # So that the loop can be freed.
        self._stalled = 0.0
        self._tick_due: float | None = None
        self._watchers = 0

    def time(self) -> float:
        now = self.loop.time()
        if self._tick_due is not None and now > self._tick_due + _TICK_SECONDS:
            self._stalled += now - self._tick_due
            self._tick_due = now
        return now - self._stalled

    def watch(self, change: int) -> None:
        self._watchers += change
        if self._watchers and self._tick_due is None:
            self._tick_due = self.loop.time() + _TICK_SECONDS
            self.loop.call_at(self._tick_due, self._tick)

    def _tick(self) -> None:
        self.time()
        self._tick_due = None
        self.watch(0)


_clocks: WeakKeyDictionary[asyncio.AbstractEventLoop, RunningClock] = WeakKeyDictionary()


def running_clock() -> RunningClock:
    """The clock of the running event loop."""
    loop = asyncio.get_running_loop()
    return _clocks.get(loop) or _clocks.setdefault(loop, RunningClock(loop))


class Timeout:
    """`asyncio.timeout` on the running clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._clock = running_clock()
        self._timeout = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._clock.watch(+1)
        self._ends_at = self._clock.time() + self._seconds
        self._timer = self._clock.loop.call_later(self._seconds, self._check)

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        self._clock.watch(-1)
        await self._timeout.__aexit__(kind, error, traceback)

    def _check(self) -> None:
        if (left := self._ends_at - self._clock.time()) > _TICK_SECONDS / 2:
            self._timer = self._clock.loop.call_later(left, self._check)
        else:
            self._timeout.reschedule(0)


class _Flight:
    """Callers wait for an event, since `asyncio.shield` would add a turn of the event loop."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self.callers = 0
        self.ended = asyncio.Event()
        self.task = asyncio.create_task(self._run(work))

    async def _run(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        try:
            return await work()
        finally:
            self.ended.set()


class SingleFlight:
    """Callers who want the same thing share one task, which is cancelled when the last leaves."""

    def __init__(self) -> None:
        self.closed = False
        self._flights: dict[Hashable, _Flight] = {}

    def check_open(self) -> None:
        if self.closed:
            raise UnavailableError("The search pool is closed. Open a new one.", reason="outage")

    async def share(
        self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]
    ) -> tuple[T, bool]:
        """The result of `work`, and whether another caller had already started it."""
        self.check_open()
        flight = self._flights.get(key)
        joined = flight is not None and not flight.task.done()
        if flight is None or not joined:
            flight = self._flights[key] = _Flight(work)
        flight.callers += 1
        try:
            await flight.ended.wait()
            return flight.task.result(), joined
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller and not caller.cancelling():
                self.check_open()
            raise
        finally:
            flight.callers -= 1
            if not flight.callers:
                if self._flights.get(key) is flight:
                    del self._flights[key]
                if not flight.task.done():
                    await cancel([flight.task])
                elif not flight.task.cancelled():
                    flight.task.exception()  # Mark it as seen, or asyncio would log it.

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The result of `work`, which is shared with nobody but is cancelled by `close`."""
        return (await self.share(object(), work))[0]

    async def close(self) -> None:
        self.closed = True
        flights = list(self._flights.values())
        await cancel(flight.task for flight in flights)
        for flight in flights:
            flight.ended.set()  # A task that is cancelled before it starts runs nothing.


async def cancel(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    """Cancel whichever of `tasks` still run, and wait until they have cleaned up."""
    if running := [task for task in tasks if task and task.cancel()]:
        await asyncio.gather(*running, return_exceptions=True)
        # Take each cancellation out of its task. It holds frames that hold the task, in a cycle.
        for task in running:
            with suppress(asyncio.CancelledError):
                task.exception()
