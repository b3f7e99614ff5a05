"""This process's copy of the shared records, which also stands in when the store is away.

A change is made to the copy first and then offered to the store. These hold throughout:

1. While the store answers, it alone grants a slot or a swap. The copy may be stale or ahead, so it
   decides only what to ask for, and a refusal puts it right.
2. Every write by another process reaches the copy through the feed, in order. `_cursor` is how
   far that has come; None means that the next look takes everything.
3. The feed never overwrites a record with a booking or a swap under way, whose answer is newer.
4. At most one look at the feed is under way. It goes with a booking where there is one.
5. No method raises for a store that fails. It sets `problem`, and from then on nothing waits for
   the store: the copy carries on within this process's share of each limit, and `_rejoin` retries.
6. Joining loses nothing. What the store lacks or missed (`_unpublished`, and any pace that is
   further on here) is published to it, unless another process has written there since.
7. Every time is on the store's clock, which `now` gives.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from searchpool.scheduling.health import Health
from searchpool.scheduling.latency import Latency
from searchpool.scheduling.quota import Entries, Usage
from searchpool.scheduling.rate import Booking, LearnedRate, Limit, Pace, Share, book
from searchpool.state.store import Changes, Store, StoreError

T = TypeVar("T")

PACE = "pace:"
REJOIN_SECONDS = 1.0

_DECODERS: dict[str, Callable[[str], object]] = {
    "pace": lambda text: 1 / Pace.decode(text).interval,  # Its readers divide by this.
    "health": Health.decode,
    "usage": Usage.decode,
    "tempo": Latency.decode,
    "rate": LearnedRate.decode,
    "entries": Entries.decode,
}

log = logging.getLogger(__name__)


class SharedState:
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self.store = store
        self.problem: str | None = None
        """Why the store is not in use, while it is not."""
        self.on_change: Callable[[str], None] = lambda name: None
        self.on_join: list[Callable[[Store], Awaitable[None]]] = []
        """Steps that publish what else this process knows, to a store that may not know it."""
        self._clock = clock
        self._clock_offset = 0.0
        self._records: dict[str, str] = {}
        self._paces: dict[str, Pace] = {}
        self._shares: dict[str, Share] = defaultdict(Share)
        self._cursor: str | None = None
        self._unpublished: set[str] = set()
        self._writes_under_way: Counter[str] = Counter()
        self._corrections: Counter[str] = Counter()
        self._look: asyncio.Event | None = None
        self._cut_off_at = 0.0
        self._rejoining: asyncio.Task[None] | None = None
        self._closed = False

    def now(self) -> float:
        """The time on the store's clock."""
        return self._clock() + self._clock_offset

    @property
    def joined(self) -> bool:
        """Whether the copy has been filled from the store."""
        return self._cursor is not None

    def record(self, name: str) -> str:
        return self._records.get(name, "")

    def pace(self, name: str) -> Pace:
        return self._paces.get(name) or Pace()

    async def sync(self) -> None:
        """Learn what other processes have changed. Callers at the same moment share one look."""
        while self._look:
            await self._look.wait()
            if self.joined or self.problem:
                return
        with self._looking():
            await self.ask(self._catch_up)

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> float | None:
        """Book the next slot on a limit, and `sync`. Returns its time; None if too far off."""
        own = book(self.pace(name), limit, self.now(), within, least_turn)
        self._set_pace(name, own.pace)
        with self._writing(name):
            shared = await self.ask(
                lambda store: self._book(store, name, limit, within, least_turn)
            )
        share, start_at = self._shares[name], (shared or own).start_at
        share.own_bookings += start_at is not None
        if shared:
            share.observe(shared.pace, self.now())
            agreed = start_at and own.start_at and shared.pace.booked == own.pace.booked
            # While other bookings are under way, the copy is rightly ahead of this answer.
            if not (agreed or self._writes_under_way[name]):
                self._set_pace(name, shared.pace)
        elif start_at is not None:
            pace = share.book_for_others(self.pace(name), limit, self.now(), self._cut_off_at)
            self._set_pace(name, pace)
        return start_at

    async def update(self, name: str, change: Callable[[str], str]) -> bool:
        """Apply `change` to a record atomically, and say whether it made a difference."""
        while (new := change(old := self.record(name))) != old:
            self._set_record(name, new)
            corrections = self._corrections[name]
            with self._writing(name):
                answer = await self.ask(lambda store: store.swap(name, old, new))
            if answer is None or not _is_readable(name, answer[1]):
                self._unpublished.add(name)
                return True
            swapped, current = answer
            if swapped:
                return True
            # Changes under way build on one another, so they fail together. Only the first puts
            # the copy right; the rest build on it again, and all succeed in one more round.
            if corrections == self._corrections[name]:
                self._corrections[name] += 1
                self._set_record(name, current)
        return False

    async def ask(self, step: Callable[[Store], Awaitable[T]]) -> T | None:
        """The store's answer, or None if it is away."""
        if self.problem or self._closed:
            return None
        try:
            return await step(self.store)
        except StoreError as error:
            if not (self.problem or self._closed):
                self.problem, self._cut_off_at = str(error), self.now()
                log.warning("Limits are not shared for now: %s", error)
                self._rejoining = asyncio.create_task(self._rejoin())
            return None

    async def wait_for_store(self, seconds: float) -> bool:
        """Whether the store is in use, or comes back within so long."""
        if self._rejoining and self.problem:
            await asyncio.wait([self._rejoining], timeout=seconds)
        return not (self.problem or self._closed)

    async def move_to(self, store: Store) -> None:
        """Use another store from now on. What this process knows is published there."""
        old, self.store, self._cursor = self.store, store, None
        await old.close()

    async def close(self) -> None:
        self._closed = True
        if self._rejoining:
            self._rejoining.cancel()
            await asyncio.wait([self._rejoining])
        await self.store.close()

    async def _rejoin(self) -> None:
        while self.problem:
            await asyncio.sleep(REJOIN_SECONDS)
            self._cursor = None
            try:
                await self._catch_up(self.store)
                await check_writable(self.store)
            except StoreError as error:
                self.problem = str(error)
            else:
                self.problem = None
                log.warning("Limits are shared again.")
        self._cursor = None  # The copy may have changed while we were publishing it.
        await self.sync()

    async def _book(
        self, store: Store, name: str, limit: Limit, within: float, least_turn: float
    ) -> Booking:
        if (look := self._look) or self._cursor is None:
            booking = await store.book(name, limit, within, least_turn)
            if look:  # It may bring news of the key that was booked.
                await look.wait()
            return booking
        with self._looking():
            cursor = self._cursor
            booking, changes = await store.book_and_sync(name, limit, within, least_turn, cursor)
            await self._take_in(store, changes)
        return booking

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        self._writes_under_way[name] += 1
        try:
            yield
        finally:
            self._writes_under_way[name] -= 1

    @contextmanager
    def _looking(self) -> Iterator[None]:
        self._look = look = asyncio.Event()
        try:
            yield
        finally:
            self._look = None
            look.set()

    async def _catch_up(self, store: Store) -> None:
        await self._take_in(store, await store.changes(self._cursor))

    async def _take_in(self, store: Store, changes: Changes) -> None:
        if store is not self.store:
            return
        self._clock_offset = changes.clock_offset
        ours = self._better_known_here(changes) if changes.complete else {}
        for name, text in changes.records.items():
            if not _is_readable(name, text):
                log.warning("The stored record %s is damaged, and starts afresh.", name)
                ours.setdefault(name, self.record(name))
            elif name in ours or self._writes_under_way[name]:
                continue
            elif name.startswith(PACE):
                self._set_pace(name, pace := Pace.decode(text))
                self._shares[name].observe(pace, self.now())
            else:
                self._set_record(name, text)
        self._cursor = changes.cursor
        if ours:
            await self._publish(store, ours, changes)
        if changes.complete:
            for step in self.on_join:
                await step(store)

    async def _publish(self, store: Store, ours: dict[str, str], changes: Changes) -> None:
        """Whoever has written since `changes` wins, and the feed will say so."""
        swaps = (store.swap(name, changes.records.get(name, ""), ours[name]) for name in ours)
        answers = await asyncio.gather(*swaps, return_exceptions=True)
        for name, answer in zip(ours, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            if self.record(name) == ours[name]:
                self._unpublished.discard(name)

    def _better_known_here(self, changes: Changes) -> dict[str, str]:
        """The records that the store has lost, or that changed while it was away."""
        theirs = {name: text for name, text in changes.records.items() if _is_readable(name, text)}
        records = {
            name: text
            for name, text in self._records.items()
            if name in self._unpublished or (text and name not in theirs)
        }
        paces = {
            name: pace.encode()
            for name, pace in self._paces.items()
            if pace.full_at > Pace.decode(theirs.get(name, "")).full_at
        }
        return records | paces

    def _set_pace(self, name: str, pace: Pace) -> None:
        self._paces[name] = pace
        self.on_change(name)

    def _set_record(self, name: str, text: str) -> None:
        if text != self.record(name):
            self._records[name] = text
            self.on_change(name)


async def check_writable(store: Store) -> None:
    """A store may serve only reads."""
    await store.swap("writable", "", "")


def _is_readable(name: str, text: str) -> bool:
    """A store does not notice damage inside a record."""
    try:
        _DECODERS.get(name.partition(":")[0], str)(text)
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
        return False
    return True
