"""Single flight: callers who want the same thing share one task, which ends with the last."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterable
from typing import Any, TypeVar

from searchpool.errors import UnavailableError

T = TypeVar("T")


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
                    flight.task.exception()  # Or asyncio would log one that no caller stayed for.

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The result of `work`, shared with nobody."""
        return (await self.share(object(), work))[0]

    async def close(self) -> None:
        self.closed = True
        flights = list(self._flights.values())
        await cancel(flight.task for flight in flights)
        for flight in flights:
            flight.ended.set()  # A task that is cancelled before it starts runs nothing.


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel whichever of `tasks` still run, and wait until they have cleaned up."""
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.gather(*running, return_exceptions=True)
