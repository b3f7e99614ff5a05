"""Each group's latency: learned here at once, and merged into the shared state at each flush."""

from collections import defaultdict
from functools import reduce

from searchpool.models import AttemptCode
from searchpool.pool.keys import KeyGroup
from searchpool.pool.request import AttemptRecord
from searchpool.scheduling.latency import Latency
from searchpool.state.shared import SharedState


class Latencies:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._unsaved: dict[str, list[float]] = defaultdict(list)
        self._ahead: dict[str, Latency] = {}

    def of(self, group: KeyGroup) -> Latency:
        name = group.latency_record
        return self._ahead.get(name) or Latency.decode(self._shared.record(name))

    def add(self, group: KeyGroup, record: AttemptRecord) -> None:
        # A lost race counts too, or a provider that has slowed down would never be learned.
        outcome = record.outcome
        if record.operation == "search" and (outcome.code is AttemptCode.OK or outcome.outraced):
            self._ahead[group.latency_record] = self.of(group).after_call(record.seconds)
            self._unsaved[group.latency_record].append(record.seconds)

    async def spend_hedge(self, group: KeyGroup) -> bool:
        """Take one from the budget that all processes share, if there is one."""
        name = group.latency_record
        await self._save(name)
        return await self._shared.update(name, _after_hedge)

    async def flush(self) -> None:
        for name in list(self._unsaved):
            await self._save(name)

    async def _save(self, name: str) -> None:
        self._ahead.pop(name, None)
        if calls := self._unsaved.pop(name, None):
            await self._shared.update(
                name, lambda text: reduce(Latency.after_call, calls, Latency.decode(text)).encode()
            )


def _after_hedge(text: str) -> str:
    latency = Latency.decode(text)
    return latency.after_hedge().encode() if latency.hedges >= 1 else text
