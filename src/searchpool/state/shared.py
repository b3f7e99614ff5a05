"""This process's copy of the shared state, which also stands in while the store is away.

`SharedState` has the records. A change goes to the copy first, and is then offered to the store:

1. While the store answers, only it grants a slot or a swap. The copy may be stale or ahead, so it
   decides only what to ask for, and a refusal corrects it.
2. Every write by another process reaches the copy in order, through the store's feed of changes.
   `_cursor` is our position in the feed. If it is None, the next sync reads every record.
3. The feed never overwrites a record that has a write in flight, whose answer will be newer.
4. At most one sync is in flight. Where it can, it shares a round trip with a booking.
5. No method raises when the store fails. It sets `problem`, and nothing waits for the store after
   that: the copy carries on within this process's share of each limit, while `_rejoin` retries.
6. Joining a store loses nothing. Whatever it lacks or missed is published to it, unless another
   process has written that record since.
7. Every time is on the store's clock, which `now` gives.

`Ledger` has the counters and logs. An amount that has a cap is charged in the store before it is
spent, in one atomic step, and so never while the store is away. All other writes wait for the next
`flush`, so that no search waits for them.
"""

import asyncio
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json

from searchpool.concurrency import cancel
from searchpool.providers.base import parse_json
from searchpool.scheduling.health import Health, Latency
from searchpool.scheduling.quota import Entries, Usage
from searchpool.scheduling.rate import Booking, LearnedRate, Limit, Pace, Share, book
from searchpool.state.store import REFUNDED, Cap, Changes, Store, StoreError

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

MONTH_KEPT_SECONDS = 400 * 86_400
"""A month's counters last through that month and the next twelve."""
LINES_KEPT = 500
STORE_WAIT_SECONDS = 3.0
"""How long a request that must be charged waits for a store that is away."""


class SharedState:
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self.store = store
        self.problem: str | None = None
        """Why the store is not in use, while it is not."""
        self.on_change: Callable[[str], None] = lambda name: None
        self.on_join: list[Callable[[Store], Awaitable[None]]] = []
        """Callbacks that publish other data, such as counters, to a store that may have lost it."""
        self._clock = clock
        self._clock_offset = 0.0
        self._records: dict[str, str] = {}
        self._paces: dict[str, Pace] = {}
        self._shares: dict[str, Share] = defaultdict(Share)
        self._cursor: str | None = None
        self._unpublished: set[str] = set()
        """The records that changed here without the store taking the change."""
        self._writes_in_flight: Counter[str] = Counter()
        self._corrections: Counter[str] = Counter()
        self._sync_done: asyncio.Event | None = None
        """None unless a sync is in flight."""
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
        """Learn what other processes have changed. Concurrent callers share one request."""
        while self._sync_done:
            await self._sync_done.wait()
            if self.joined or self.problem:
                return
        with self._syncing():
            await self.ask(self._catch_up)

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> float | None:
        """Book the next slot on a limit, and `sync`. Returns its time; None if too far off."""
        own = book(self.pace(name), limit, self.now(), within, least_turn)
        self._set_pace(name, own.pace)
        shared = await self._write(name, lambda s: self._book(s, name, limit, within, least_turn))
        share, start_at = self._shares[name], (shared or own).start_at
        share.own_bookings += start_at is not None
        if shared:
            share.observe(shared.pace, self.now())
            agreed = start_at and own.start_at and shared.pace.booked == own.pace.booked
            # While other bookings are in flight, the copy is rightly ahead of this answer.
            if not (agreed or self._writes_in_flight[name]):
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
            answer = await self._write(name, lambda store: store.swap(name, old, new))
            if answer is None or not _is_readable(name, answer[1]):
                self._unpublished.add(name)
                return True
            swapped, current = answer
            if swapped:
                return True
            # Changes in flight build on one another, so they fail together. Only the first failure
            # corrects the copy. The others build on it again, and all succeed in one more round.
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
        """Whether the store is in use, or comes back within `seconds`."""
        if self._rejoining and self.problem:
            await asyncio.wait([self._rejoining], timeout=seconds)
        return not (self.problem or self._closed)

    async def move_to(self, store: Store) -> None:
        """Use another store from now on. What this process knows is published there."""
        old, self.store, self._cursor = self.store, store, None
        await old.close()

    async def close(self) -> None:
        self._closed = True
        await cancel([self._rejoining])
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

    async def _write(self, name: str, step: Callable[[Store], Awaitable[T]]) -> T | None:
        self._writes_in_flight[name] += 1
        try:
            return await self.ask(step)
        finally:
            self._writes_in_flight[name] -= 1

    async def _book(
        self, store: Store, name: str, limit: Limit, within: float, least_turn: float
    ) -> Booking:
        if (sync_done := self._sync_done) or self._cursor is None:
            booking = await store.book(name, limit, within, least_turn)
            if sync_done:  # That sync may bring news of the key that we have booked.
                await sync_done.wait()
            return booking
        with self._syncing():
            cursor = self._cursor
            booking, changes = await store.book_and_sync(name, limit, within, least_turn, cursor)
            await self._apply(store, changes)
        return booking

    @contextmanager
    def _syncing(self) -> Iterator[None]:
        self._sync_done = done = asyncio.Event()
        try:
            yield
        finally:
            self._sync_done = None
            done.set()

    async def _catch_up(self, store: Store) -> None:
        await self._apply(store, await store.changes(self._cursor))

    async def _apply(self, store: Store, changes: Changes) -> None:
        if store is not self.store:  # `move_to` has replaced it meanwhile.
            return
        self._clock_offset = changes.clock_offset
        ours = self._better_known_here(changes) if changes.complete else {}
        for name, text in changes.records.items():
            if not _is_readable(name, text):
                log.warning("The stored record %s is damaged, and starts afresh.", name)
                ours.setdefault(name, self.record(name))
            elif name in ours or self._writes_in_flight[name]:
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
        """If another process has written a record since `changes`, its write stands."""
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
    """Raise `StoreError` if the store answers reads but refuses writes."""
    await store.swap("writable", "", "")


def _is_readable(name: str, text: str) -> bool:
    """Whether a record can be decoded. A store does not notice damage inside one."""
    try:
        _DECODERS.get(name.partition(":")[0], str)(text)
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
        return False
    return True


class Group(NamedTuple):
    """Counters, or the lines of a log, that expire together."""

    name: str
    ttl: float
    lines: int = LINES_KEPT
    """How many of its newest lines a log keeps."""


class Ledger:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        shared.on_join.append(self._put_back)
        self._stored: dict[Group, dict[str, float]] = defaultdict(dict)
        """The totals as the store last reported them, to restore if it loses its data."""
        self._unsaved: dict[Group, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._first_seen: dict[Group, float] = {}
        self._totals: dict[Group, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        """The stored totals plus the amounts that are unsaved or on their way to the store."""
        self._unsaved_lines: dict[Group, list[str]] = defaultdict(list)

    def known(self, group: Group, field: str) -> float:
        """A total minus its refunds, as far as this process knows without asking the store."""
        totals = self._totals[group]
        return totals.get(field, 0.0) - totals.get(REFUNDED + field, 0.0)

    def add(self, group: Group, amounts: Mapping[str, float]) -> None:
        """Count now, and tell the store at the next `flush`."""
        totals, unsaved = self._totals[group], self._unsaved[group]
        for field, amount in amounts.items():
            if amount < 0:
                field, amount = REFUNDED + field, -amount
            totals[field] += amount
            unsaved[field] += amount

    async def charge(
        self, group: Group, amounts: Mapping[str, float], caps: Sequence[Cap]
    ) -> bool | None:
        """Add the amounts unless that would pass a cap. Returns None if the store is away."""

        async def step(store: Store) -> bool:
            added, totals = await store.count(group.name, amounts, group.ttl, caps)
            self._learn(group, totals)
            return added

        return await self._shared.ask(step)

    async def totals(self, group: Group) -> dict[str, float]:
        """Every total of a group minus its refunds, fresh from the store if it is there."""
        if stored := await self._shared.ask(lambda store: store.totals(group.name)):
            self._learn(group, stored)
        fields = (field for field in self._totals[group] if not field.startswith(REFUNDED))
        return {field: self.known(group, field) for field in fields}

    def keep(self, log: Group, line: Mapping[str, Any]) -> None:
        """Add to a log at the next `flush` that reaches the store."""
        lines = self._unsaved_lines[log]
        try:
            lines.append(to_json(line).decode())
        except ValueError:  # Half a surrogate pair has no UTF-8.
            lines.append(json.dumps(line).replace("\\ud", "ud"))
        del lines[: -log.lines]

    async def kept(self, log: Group) -> list[Any]:
        """The lines of all processes, newest first. A damaged line is None."""
        unsaved = self._unsaved_lines.get(log, [])[::-1]
        lines = await self._shared.ask(lambda store: store.kept(log.name)) or []
        return [*map(parse_json, unsaved + lines)]

    async def flush(self) -> None:
        # Shielded, because we could not tell whether a cancelled write had been made.
        await asyncio.shield(self._shared.ask(self._save_all))
        self._forget_old_groups()

    async def _put_back(self, store: Store) -> None:
        """Restore the totals to a store that may have lost them, and save what came since."""
        for group, totals in list(self._stored.items()):
            await store.restore(group.name, totals, group.ttl)
        await self._save_all(store)

    async def _save_all(self, store: Store) -> None:
        for group in list(self._unsaved):
            if amounts := self._unsaved.pop(group, None):
                await self._save(store, group, amounts)
        for log in list(self._unsaved_lines):
            if unsaved := self._unsaved_lines.pop(log, None):
                try:
                    await store.keep(log.name, unsaved, log.ttl, log.lines)
                except StoreError:
                    self._unsaved_lines[log][:0] = unsaved
                    raise

    async def _save(self, store: Store, group: Group, amounts: Mapping[str, float]) -> None:
        try:
            _, saved = await store.count(group.name, amounts, group.ttl)
        except StoreError:
            for field, amount in amounts.items():
                self._unsaved[group][field] += amount
            raise
        self._learn(group, saved)

    def _learn(self, group: Group, stored: Mapping[str, float]) -> None:
        self._stored[group].update(stored)
        unsaved = self._unsaved.get(group, {})
        for field, total in stored.items():
            self._totals[group][field] = total + unsaved.get(field, 0.0)

    def _forget_old_groups(self) -> None:
        now = self._shared.now()
        for group in {*self._totals, *self._unsaved_lines}:
            if self._first_seen.setdefault(group, now) + group.ttl < now:
                del self._first_seen[group]
                self._totals.pop(group, None)
                self._unsaved_lines.pop(group, None)
                self._unsaved.pop(group, None)
                self._stored.pop(group, None)
