"""How long a store on the network may keep one search waiting, over all that search's steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

TIMEOUT_SECONDS = 0.15


@dataclass(slots=True, eq=False)
class StoreTimeout:
    left: float
    ended: bool = False
    """The search is over. Background tasks that it started still see its context."""


_of_search: ContextVar[StoreTimeout | None] = ContextVar("timeout", default=None)


def current_timeout() -> StoreTimeout:
    """That of the search under way. A step outside any search has its own."""
    timeout = _of_search.get()
    return StoreTimeout(TIMEOUT_SECONDS) if timeout is None or timeout.ended else timeout


@contextmanager
def one_search() -> Iterator[None]:
    """Let every step inside, in any task, draw on one `StoreTimeout`."""
    timeout = StoreTimeout(current_timeout().left)
    token = _of_search.set(timeout)
    try:
        yield
    finally:
        timeout.ended = True
        _of_search.reset(token)
