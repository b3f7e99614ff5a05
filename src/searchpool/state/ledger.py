"""The counters and logs that processes share.

An amount that has a cap is charged in the store before it is spent, in one atomic step, and so
never while the store is away. All other writes wait for the next `flush`, so that no search waits
for them.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from searchpool.providers.base import parse_json
from searchpool.state.shared import SharedState
from searchpool.state.store import REFUNDED, Cap, Store, StoreError

MONTH_KEPT_SECONDS = 400 * 86_400
"""A month's counters last through that month and the next twelve."""
LINES_KEPT = 500
STORE_WAIT_SECONDS = 3.0
"""How long a request that must be charged waits for a store that is away."""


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
            name = field if amount >= 0 else REFUNDED + field
            totals[name] += abs(amount)
            unsaved[name] += abs(amount)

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
