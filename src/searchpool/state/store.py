"""The interfaces of the two stores. `sqlite.py` and `redis.py` each implement both.

A `Store` holds three kinds of data, and never a secret or a query:

    records    text by name, where "" means none; every write appears in a feed of changes
    counters   numbers by group and field; a group expires as a whole
    logs       the newest lines, by the name of the log; they expire too

A counter only grows, so the higher of two readings is always the newer. A refund is counted beside
it, in a field whose name starts with `REFUNDED`.

A `CacheStore` holds queries and their results, which is why it is a separate store.

Every method of both connects if need be, takes a bounded time, and raises only `StoreError`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from searchpool.scheduling.rate import Booking, Limit

REFUNDED = "refunded "
ROUNDING = 1e-6
"""A sum of fractions may be off by up to this much."""
REQUEST_CHARS = 32
"""A cache key is a hash of the request, of this length, followed by a hash of the settings."""
CLAIM_SECONDS = 3.0
"""A claim lapses after this long unless it is renewed, so a dead process holds nobody up."""


class StoreError(Exception):
    """The store cannot be used just now. The message says why, and holds no password."""


class Changes(NamedTuple):
    records: Mapping[str, str]
    cursor: str
    complete: bool
    """These are all the records: no cursor was given, or the store has been emptied since."""
    clock_offset: float = 0.0
    """The store's clock minus ours. Every time in a record is on the store's clock."""


class Cap(NamedTuple):
    """A limit on the sum of some counters, minus their refunds."""

    fields: tuple[str, ...]
    limit: float

    def used(self, totals: Mapping[str, float]) -> float:
        return sum(totals.get(field, 0) - totals.get(REFUNDED + field, 0) for field in self.fields)

    def allows(self, totals: Mapping[str, float], amount: float) -> bool:
        return self.used(totals) + amount <= self.limit + ROUNDING


class Store(Protocol):
    """Each method is atomic.

    A store that has lost its data says so, either with a complete `changes`, or by failing every
    call until `changes(None)`.
    """

    name: str

    async def changes(self, cursor: str | None) -> Changes:
        """The records written since `cursor`. This object's own writes may be left out."""

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> Booking:
        """Apply `scheduling.rate.book` to a record."""

    async def book_and_sync(
        self, name: str, limit: Limit, within: float, least_turn: float, cursor: str
    ) -> tuple[Booking, Changes]:
        """`book` and then `changes`, in one round trip."""

    async def swap(self, name: str, old: str, new: str) -> tuple[bool, str]:
        """Write `new` if the record is `old`. Returns whether it was, and the record now."""

    async def count(
        self, group: str, amounts: Mapping[str, float], ttl: float, caps: Sequence[Cap] = ()
    ) -> tuple[bool, dict[str, float]]:
        """Add to some fields unless that would pass a cap, and keep the group for `ttl` seconds.

        Returns whether it added, and the totals of every field concerned. It never adds twice,
        and if it raises or is cancelled, it has added nothing or will take that back.
        """

    async def restore(self, group: str, totals: Mapping[str, float], ttl: float) -> None:
        """Raise each of some fields to at least the total given."""

    async def totals(self, group: str) -> dict[str, float]:
        """Every field of a group."""

    async def keep(self, log: str, lines: Sequence[str], ttl: float, most: int) -> None:
        """Append to a log, and keep its newest `most` lines for `ttl` seconds."""

    async def kept(self, log: str) -> list[str]:
        """The lines of a log, newest first."""

    async def close(self) -> None: ...


class Entry(NamedTuple):
    key: str
    stored_at: float
    expires_at: float
    """Infinite in a recording. Such an entry is never deleted, and only a recording replaces it."""
    body: bytes


class Contents(NamedTuple):
    entries: int
    bytes: int


class CacheStore(Protocol):
    """A process claims a key while it pays for the entry, so that other processes wait for it."""

    async def get(self, key: str) -> Entry | None:
        """The entry, even if it has expired."""

    async def newest(self, request: str) -> Entry | None:
        """The latest entry for a request's hash, under any settings."""

    async def claim(self, key: str, seen: Entry | None) -> bool:
        """False if the key is already claimed, or its entry is no longer `seen`."""

    async def renew(self, keys: Collection[str]) -> None:
        """Extend the claims on these keys by `CLAIM_SECONDS` from now."""

    async def release(self, key: str, entry: Entry | None) -> None:
        """End any claim on the key, and store the entry unless it is too large."""

    async def contents(self) -> Contents:
        """Delete the expired entries, and measure what is left."""

    async def clear(self) -> None: ...

    async def close(self) -> None: ...
