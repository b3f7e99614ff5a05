"""Ending the work for a client that has gone."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Scope

T = TypeVar("T")

_HUNG_UP = "searchpool.hung_up"
_WORKER = "searchpool.worker"


def hang_up(scope: Scope) -> None:
    """For the protocol, which knows at once. Learning it through ASGI would take a task."""
    scope[_HUNG_UP] = True
    if worker := scope.get(_WORKER):
        worker.cancel()


async def unless_hung_up(scope: Scope, work: Callable[[], Awaitable[T]]) -> T:
    """The result of `work`. If the client hangs up, cancel it and raise `ClientDisconnect`."""
    if _HUNG_UP in scope:
        raise ClientDisconnect
    worker = scope[_WORKER] = asyncio.current_task()
    try:
        return await work()
    except asyncio.CancelledError:
        if _HUNG_UP in scope and worker and not worker.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        del scope[_WORKER]
