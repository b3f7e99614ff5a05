"""What the pool has done: the newest attempts, and a day of counts by the minute."""

from collections import defaultdict
from collections.abc import Callable, Container
from typing import Any, Literal, NamedTuple, get_args

from searchpool.errors import NO_VERDICT
from searchpool.messages import Message, from_data, to_data
from searchpool.models import HOURS_KEPT, AttemptCode
from searchpool.pool.request import AttemptRecord
from searchpool.state.ledger import Group, Ledger

POOL = "*"
"""Stands in for a provider's name in the counts of whole searches."""

PROMPT_SECONDS = 1.0
"""A 429 comes within this time."""

Ending = Literal["answered", "cached", "failed"]

_COUNTS = ("ok", "failed", "ms", "credits")
_STEPS = 60


class Minute(NamedTuple):
    start: int
    """In epoch seconds."""
    provider: str
    counts: dict[str, float]
    """For a provider, `_COUNTS`, with `ms` summed over the ok. For `POOL`, each `Ending`."""


class History:
    def __init__(self, ledger: Ledger, clock: Callable[[], float]) -> None:
        self._ledger = ledger
        self._clock = clock
        self._records: list[AttemptRecord] = []
        self.add = self._records.append

    def fold(self) -> None:
        """Pass the records added so far on to the ledger."""
        minutes: dict[tuple[int, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for record in self._records:
            code, cause, ms = record.outcome.code, record.outcome.detail, record.ms
            at, provider = record.outcome.started_at + record.seconds, record.provider
            line = {"at": at, "provider": provider, "key_id": record.key_id, "code": code, "ms": ms}
            if cause:
                line["message"] = cause
                if isinstance(cause, Message):
                    line["message_data"] = to_data(cause)
            self._ledger.log(line)
            counts = minutes[int(at // 60), provider]
            counts["credits"] += record.credits
            if code is AttemptCode.OK:
                counts["ok"] += 1
                counts["ms"] += ms
            else:
                counts["failed"] += code not in NO_VERDICT
        self._records.clear()
        for (minute, provider), counts in minutes.items():
            self.count(provider, counts, minute * 60)

    def count(self, provider: str, amounts: dict[str, float], at: float | None = None) -> None:
        minute = int((at or self._clock()) // 60)
        fields = {f"{minute} {provider} {name}": amount for name, amount in amounts.items()}
        self._ledger.add(_hour(minute // 60), fields)

    async def recent(self) -> list[dict[str, Any]]:
        """The newest attempts of every process, newest first, each with its time in `at`."""
        lines = await self._ledger.recent()
        for line in lines:
            if data := line.pop("message_data", None):
                line["message"] = from_data(data, line.get("message", ""))
        return lines

    async def calls(self, key_ids: Container[str], since: float) -> list[tuple[float, str]]:
        """The start and the code of each recent call with these keys, oldest first.

        One that was cancelled before a 429 could have come is left out, since it tells nothing.
        """
        self.fold()
        calls = []
        for line in await self._ledger.recent():
            match line:
                case {"at": float(at), "ms": int(ms), "code": str(code), "key_id": str(key_id)}:
                    unknown = code == AttemptCode.CANCELLED and ms < PROMPT_SECONDS * 1000
                    if key_id in key_ids and at >= since and not unknown:
                        calls.append((at - ms / 1000, code))
        return sorted(calls)

    async def minutes(self, hours: int = HOURS_KEPT) -> list[Minute]:
        """The counts of each minute in which anything happened, oldest first."""
        this_hour = int(self._clock() // 3600)
        counts: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
        for hour in range(this_hour - min(hours, HOURS_KEPT), this_hour + 1):
            for field, total in (await self._ledger.totals(_hour(hour))).items():
                match field.split():  # A store does not notice a damaged name.
                    case minute, provider, name if minute.isdecimal():
                        counts[int(minute) * 60, provider][name] = total
        return [Minute(*when_and_who, counts[when_and_who]) for when_and_who in sorted(counts)]

    async def series(self, hours: int) -> dict[str, Any]:
        """The counts of the last `hours`, each as a list with a figure for every step."""
        step = hours * 3600 // _STEPS
        start = (int(self._clock()) // step + 1 - _STEPS) * step
        searches = {name: [0.0] * _STEPS for name in get_args(Ending)}
        providers: dict[str, dict[str, list[float]]] = defaultdict(
            lambda: {name: [0.0] * _STEPS for name in _COUNTS}
        )
        for minute in await self.minutes(hours):
            if 0 <= (at := (minute.start - start) // step) < _STEPS:
                series = searches if minute.provider == POOL else providers[minute.provider]
                for name, figures in series.items():
                    figures[at] += minute.counts.get(name, 0)
        by_name = dict(sorted(providers.items()))
        return {"start": start, "step": step, "searches": searches, "providers": by_name}


def _hour(number: int) -> Group:
    return Group(f"history:{number}", (HOURS_KEPT + 1) * 3600)
