"""Each group's latency: learned here at once, and merged into the shared state at each flush."""

from collections import defaultdict
from functools import partial, reduce

from searchpool.pool.groups import KeyGroup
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

    def note(self, group: KeyGroup, event: Event) -> None:
        self._ahead[group.latency_record] = _step(self.of(group), event)
        self._unsaved[group.latency_record].append(event)

    async def flush(self) -> None:
        for name in list(self._unsaved):
            events = self._unsaved.pop(name, [])
            self._ahead.pop(name, None)
            await self._shared.update(name, partial(_replay, events))


def _step(latency: Latency, event: Event) -> Latency:
    return latency.after_hedge() if event is None else latency.after_call(event)


def _replay(events: list[Event], text: str) -> str:
    return reduce(_step, events, Latency.decode(text)).encode()
