"""Each group's latency: learned here at once, and merged into the shared state at each flush."""

from collections import defaultdict
from functools import partial, reduce

from searchpool.model import AttemptCode
from searchpool.pool.keys import KeyGroup
from searchpool.pool.records import AttemptRecord
from searchpool.scheduling.latency import Latency
from searchpool.state.shared import SharedState

Event = float | None
"""The seconds that a call took, or None for a hedge."""


class Latencies:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._unsaved: dict[str, list[Event]] = defaultdict(list)
        self._ahead: dict[str, Latency] = {}

    def of(self, group: KeyGroup) -> Latency:
        name = group.latency_record
        return self._ahead.get(name) or Latency.decode(self._shared.record(name))

    def add(self, group: KeyGroup, record: AttemptRecord) -> None:
        # A lost race counts too, or a provider that has slowed down would never be learned.
        outcome = record.outcome
        if record.operation == "search" and (outcome.code is AttemptCode.OK or outcome.outraced):
            self._note(group, record.seconds)

    def spend_hedge(self, group: KeyGroup) -> None:
        self._note(group, None)

    async def flush(self) -> None:
        for name in list(self._unsaved):
            events = self._unsaved.pop(name, [])
            self._ahead.pop(name, None)
            await self._shared.update(name, partial(_replay, events))

    def _note(self, group: KeyGroup, event: Event) -> None:
        self._ahead[group.latency_record] = _step(self.of(group), event)
        self._unsaved[group.latency_record].append(event)


def _step(latency: Latency, event: Event) -> Latency:
    return latency.after_hedge() if event is None else latency.after_call(event)


def _replay(events: list[Event], text: str) -> str:
    return reduce(_step, events, Latency.decode(text)).encode()
