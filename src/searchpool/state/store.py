"""The few atomic steps that a store offers. The rules built on them live in `scheduling`.

A store holds four kinds of thing, and never a secret or a query:

    records    text by name, where "" means none; every write shows in the feed of changes
    counters   numbers by group and field; a group expires
    attempts   the newest lines of a log, which release 0.1.0 shares
    logs       the newest lines of other logs, by name; a log expires

A counter only grows, so the higher of two readings is always the newer. What is given back is
counted beside it, in a field whose name starts with `REFUNDED`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from searchpool.scheduling.rate import Booking, Limit

ATTEMPTS_KEPT = 1000
LINES_KEPT = 500
REFUNDED = "refunded "
ROUNDING = 1e-6
"""Sums of fractions may be off by less than this."""


class StoreError(Exception):
    """The store cannot be used just now. The message says why, and holds no password."""


class Changes(NamedTuple):
    records: Mapping[str, str]
    cursor: str
    complete: bool
    """These are all the records: no cursor was given, or the store has been emptied since."""
    clock_offset: float = 0.0
    """The store's clock less ours. Every time in a record is on the store's clock."""


class Cap(NamedTuple):
    """A limit on the sum of some counters, less their refunds."""

    fields: tuple[str, ...]
    limit: float

    def used(self, totals: Mapping[str, float]) -> float:
        return sum(totals.get(field, 0) - totals.get(REFUNDED + field, 0) for field in self.fields)

    def allows(self, totals: Mapping[str, float], amount: float) -> bool:
        return self.used(totals) + amount <= self.limit + ROUNDING


class Store(Protocol):
    """Each step connects if need be, takes a bounded time, and raises only `StoreError`.

    A store that has lost its data says so: by a complete `changes`, or by failing every step until
    `changes(None)` is asked for.
    """

    name: str

    async def changes(self, cursor: str | None) -> Changes:
        """The records written since `cursor`. Those written through this object may be left out."""

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> Booking:
        """Apply `pace.book` to a record."""

    async def book_and_sync(
        self, name: str, limit: Limit, within: float, least_turn: float, cursor: str
    ) -> tuple[Booking, Changes]:
        """`book` and then `changes`, for the price of one step."""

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

    async def append(self, lines: Sequence[str]) -> None:
        """Add to the log of attempts, which keeps the newest `ATTEMPTS_KEPT`."""

    async def recent(self) -> list[str]:
        """The log of attempts, newest first."""

    async def keep(self, log: str, lines: Sequence[str], ttl: float) -> None:
        """Add to a log, which keeps its newest `LINES_KEPT`, for `ttl` seconds."""

    async def kept(self, log: str) -> list[str]:
        """The lines of a log, newest first."""

    async def close(self) -> None:
        """Let go of the connection."""
