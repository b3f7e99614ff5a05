"""What the engine needs of an operation, and what it lends to one."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from searchpool.models import Bill
from searchpool.pool.candidates import Tiers
from searchpool.pool.failover import Failover, Priced, VendorCall
from searchpool.pool.keys import KeyGroup, KeySet, PooledKey
from searchpool.pool.request import AttemptRecord, Caller
from searchpool.pool.single_flight import SingleFlight
from searchpool.query.addresses import Address
from searchpool.state.ledger import Ledger

if TYPE_CHECKING:
    from searchpool.reader.download import DirectReader

T = TypeVar("T")
P = TypeVar("P", bound=Priced)


class NewFailover(Protocol):
    def __call__(self, call: VendorCall[P], tiers: Tiers, /) -> Failover[P]:
        """One whose deadline starts now."""


class RunPart(Protocol):
    def __call__(self, part: "Operation[T]", caller: Caller, keys: KeySet, /) -> Awaitable[T]:
        """Through the cache and single flight, and not counted as a request of its own."""


class Services(NamedTuple):
    """The same for every request."""

    refresh_usage: Callable[[Iterable[KeyGroup]], None]
    """Starts fetching whichever of these groups' figures are stale."""
    after_tests: Callable[[Sequence[PooledKey]], Awaitable[None]]
    """Brings up to date the figures of the keys that passed."""
    run_part: RunPart
    flights: SingleFlight
    direct: Callable[[], "DirectReader"]
    glance_at: Callable[[str], Awaitable[list[Address]]]
    ledger: Ledger
    note: Callable[[AttemptRecord], None]
    now: Callable[[], float]


class Context(NamedTuple):
    keys: KeySet
    caller: Caller
    today: datetime.date
    failover: NewFailover
    services: Services
    cache_only: bool


class Operation(ABC, Generic[T]):
    """One request to the pool. It chooses the groups, and makes a result of what they answer."""

    is_search: ClassVar[bool] = False
    name: ClassVar[str] = "test"
    """What Activity calls it."""

    @abstractmethod
    async def run(self, context: Context) -> T:
        """Raises a `SearchError`."""


class Cacheable(Operation[T]):
    """One whose result serves for every equal request, in any process."""

    fresh = False
    """It takes no other request's result, though others may take its."""
    scope = ""
    """What shapes the result besides the request and the settings."""
    dated = False
    """The result holds for today only. `run` sets this."""
    continues = False
    """It reads on in an earlier result, so a copy serves even if its source asks for no reuse."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """The request's fields that are not at their defaults, in one spelling."""

    def max_age(self, result: T) -> float | None:
        """For how many seconds the result's source lets it be reused, if it says."""
        return None

    @abstractmethod
    def to_cache(self, result: T, *, recording: bool) -> dict[str, Any] | None:
        """The whole result as JSON, or None if it is not worth keeping."""

    @abstractmethod
    def from_cache(self, stored: dict[str, Any], keys: KeySet) -> T: ...

    @abstractmethod
    def reused(self, result: T, fetched_at: str) -> T:
        """A result as it goes to a caller for whom no vendor was called."""

    def bills(self, result: T) -> Sequence[Bill] | None:
        """What reusing a result saves. None if it is no answer."""
        return getattr(result, "bills", None)

    @abstractmethod
    def missed(self, why: str) -> T:
        """What the caller gets, or is raised, when only the cache may answer and cannot."""
