"""Statistics: a day of counts by the minute, and daily and monthly use by provider, key and client.

Requests and attempts are only noted as they end. `fold` turns them into counts and rows later.

The name of a counter of use is a grouping, a row's name, a measure and its unit, joined by tabs.
Rows go by name, so they outlast the token or the key.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from searchpool.errors import NO_VERDICT, RefusalError, SearchError
from searchpool.models import DIGITS, HOURS_KEPT, AttemptCode, Bill, SearchResult
from searchpool.pool.activity import Activity
from searchpool.pool.request import AttemptRecord, Request
from searchpool.providers.base import utc_day
from searchpool.state.shared import MONTH_KEPT_SECONDS, Group, Ledger

POOL = "*"
"""Stands in for a provider's name in the counts of whole searches."""
MONTHS_KEPT = 13
DAYS_KEPT = 35
GROUPINGS = ("provider", "key", "client")

_DAY = 86_400
_SEARCH_COUNTS = ("answered", "cached", "failed")
_PROVIDER_COUNTS = ("ok", "failed", "ms", "credits")
_CHART_STEPS = 60
_MOST_CLIENTS = 100
_CLIENT_NAME_CHARS = 40

Observer = Callable[[AttemptRecord], None]
Counts = dict[str, float]


class Minute(NamedTuple):
    start: int
    """In epoch seconds."""
    provider: str
    counts: Counts
    """`_SEARCH_COUNTS` for `POOL`. Otherwise `_PROVIDER_COUNTS`, whose `ms` is of the ok calls."""


def log_attempt(record: AttemptRecord) -> None:
    logging.getLogger("searchpool.attempts").info("%s", record.log_line)


class Stats:
    def __init__(self, ledger: Ledger, clock: Callable[[], float], log: Observer) -> None:
        self.observers = [log]
        self.activity = Activity(ledger, clock)
        self._ledger = ledger
        self._clock = clock
        self._attempts: list[AttemptRecord] = []
        self._requests: list[Request] = []
        self._bills = Counter[tuple[int, str, Bill, bool]]()

    def attempted(self, request: Request, record: AttemptRecord) -> None:
        request.attempts.append(record)
        # It is also noted apart, because a shared call can outlive the request that started it.
        self._attempts.append(record)
        for observe in self.observers:
            observe(record)

    def ended(self, request: Request, result: object) -> None:
        """`result` is what the request returned or raised."""
        request.ended_at = self._clock()
        if not isinstance(result, SearchResult):  # No count needs it, and it is large.
            request.result = result
        self._requests.append(request)

    def count_bill(self, client: str, bill: Bill, at: float, paid: bool, times: int = 1) -> None:
        """Note a bill for the day of `at`, or with `times` of -1 take it back."""
        self._bills[int(at // _DAY), client, bill, paid] += times

    def fold_bills(self) -> None:
        while self._bills:
            (day, client, bill, paid), times = self._bills.popitem()
            for period in _periods_on(day) if times else ():
                self._ledger.add(period, bill_counts(client, bill, times, paid=paid))

    def credits_today(self, provider: str) -> float:
        """As far as this process knows, without asking the store."""
        return self._ledger.known(self.today(), f"provider\t{provider}\tcredits\t{provider}")

    def today(self) -> Group:
        return _periods_on(int(self._clock() // _DAY))[0]

    def fold(self) -> None:
        """Give the ledger the counts and rows of all that was noted since the last time."""
        attempts, self._attempts = self._attempts, []
        requests, self._requests = self._requests, []
        for (minute, provider), counts in _by_minute(attempts, requests).items():
            fields = {f"{minute} {provider} {name}": amount for name, amount in counts.items()}
            self._ledger.add(_hour(minute // 60), fields)
        if counts := _by_month(attempts, requests):
            for period in _periods_on(int(self._clock() // _DAY)):
                self._ledger.add(period, counts)
        self.fold_bills()
        self.activity.add(requests)
        for request in requests:
            request.result = None  # An error's traceback holds the request, which makes a cycle.

    async def minutes(self, hours: int = HOURS_KEPT) -> list[Minute]:
        """The counts of each minute in which anything happened, oldest first."""
        this_hour = int(self._clock() // 3600)
        counts: dict[tuple[int, str], Counts] = defaultdict(dict)
        for hour in range(this_hour - min(hours, HOURS_KEPT), this_hour + 1):
            for field, total in (await self._ledger.totals(_hour(hour))).items():
                match field.split():  # A damaged name is skipped.
                    case minute, provider, name if minute.isdecimal():
                        counts[int(minute) * 60, provider][name] = total
        return [Minute(*when_and_who, counts[when_and_who]) for when_and_who in sorted(counts)]

    async def series(self, hours: int) -> dict[str, Any]:
        """The counts of the last `hours` for a chart, each as a list of one figure a step."""
        step = hours * 3600 // _CHART_STEPS
        start = (int(self._clock()) // step + 1 - _CHART_STEPS) * step
        searches = {name: [0.0] * _CHART_STEPS for name in _SEARCH_COUNTS}
        providers: dict[str, dict[str, list[float]]] = defaultdict(
            lambda: {name: [0.0] * _CHART_STEPS for name in _PROVIDER_COUNTS}
        )
        for minute in await self.minutes(hours):
            if 0 <= (at := (minute.start - start) // step) < _CHART_STEPS:
                series = searches if minute.provider == POOL else providers[minute.provider]
                for name, figures in series.items():
                    figures[at] += minute.counts.get(name, 0)
        by_name = dict(sorted(providers.items()))
        return {"start": start, "step": step, "searches": searches, "providers": by_name}

    async def spending(self, by: str, period: str) -> list[dict[str, Any]]:
        """The use of one day or month, with a row for each provider, key or client."""
        rows: dict[str, dict[str, Any]] = {}
        totals = await self._ledger.totals(spending_counters(period))
        for name, measure, unit, amount in _fields(totals, by):
            row = rows.setdefault(
                name, {"name": name, "requests": 0, "credits": {}, "cost": {}, "paid": {}}
            )
            if measure.startswith("saved "):
                row = row.setdefault("saved", {"credits": {}, "cost": {}})
            if unit:
                row.setdefault(measure.removeprefix("saved "), {})[unit] = amount
            else:
                row[measure] = amount
        return list(rows.values())

    async def admit_client(self, name: str) -> str | None:
        """A name that a client gave itself, made fit to show. None if the month has too many."""
        name = "-".join("".join(filter(str.isprintable, name[:_CLIENT_NAME_CHARS])).split())
        totals = await self._ledger.totals(spending_counters(months(self._clock())[0]))
        clients = {row for row, *_ in _fields(totals, "client")}
        return name if name in clients or len(clients) < _MOST_CLIENTS else None


def months(now: float) -> list[str]:
    """The months that have usage figures, newest first, in UTC."""
    today = time.gmtime(now)
    counted = (divmod(today.tm_year * 12 + today.tm_mon - 1 - n, 12) for n in range(MONTHS_KEPT))
    return [f"{year}-{month + 1:02}" for year, month in counted]


def days(now: float) -> list[str]:
    """The days that have usage figures, newest first, in UTC."""
    return [utc_day(now - n * _DAY) for n in range(DAYS_KEPT)]


def spending_counters(period: str) -> Group:
    """`period` is a month or a day, as in `2026-01` or `2026-01-31`."""
    is_day = period.count("-") == 2
    return Group(f"spending:{period}", DAYS_KEPT * _DAY if is_day else MONTH_KEPT_SECONDS)


@lru_cache(maxsize=256)
def bill_counts(
    client: str, bill: Bill, times: int, prefix: str = "", *, paid: bool = False
) -> Mapping[str, float]:
    """What a bill adds to the rows of its provider, its key and its client."""
    measures = {f"credits\t{bill.provider}": bill.credits}
    if bill.cost is None:
        measures[f"unpriced\t{bill.provider}"] = bill.credits
    else:
        for measure in ("cost", "paid") if paid else ("cost",):
            measures |= {f"{measure}\t{currency}": amount for currency, amount in bill.cost.items()}
    return {
        f"{row}\t{prefix}{measure}": amount * times
        for row in _rows_of(client, bill)
        for measure, amount in measures.items()
    }


def _rows_of(client: str, bill: Bill) -> tuple[str, ...]:
    """Each grouping counts every bill, so that their totals agree."""
    return f"provider\t{bill.provider}", f"key\t{bill.key_id}", f"client\t{client}"


def _by_minute(
    attempts: Sequence[AttemptRecord], requests: Sequence[Request]
) -> dict[tuple[int, str], Counts]:
    minutes: dict[tuple[int, str], Counts] = defaultdict(lambda: defaultdict(float))
    for record in attempts:
        outcome = record.outcome
        counts = minutes[int((outcome.started_at + record.seconds) // 60), record.provider]
        counts["credits"] += record.credits
        if outcome.code is AttemptCode.OK:
            counts["ok"] += 1
            counts["ms"] += record.ms
        else:
            counts["failed"] += outcome.code not in NO_VERDICT
    for request in requests:
        result, minute = request.result, int(request.ended_at // 60)
        if request.operation != "search" or isinstance(result, RefusalError):
            continue
        if isinstance(result, SearchError):
            minutes[minute, POOL]["failed"] += 1
        elif not isinstance(result, BaseException):
            minutes[minute, POOL]["cached" if request.is_cached else "answered"] += 1
    return minutes


def _by_month(attempts: Sequence[AttemptRecord], requests: Sequence[Request]) -> Counts:
    """Requests, and what the cache saved. What calls cost was counted as they were sent."""
    counts: Counts = defaultdict(float)
    for record in attempts:
        if record.outcome.code is AttemptCode.OK:
            counts[f"provider\t{record.provider}\trequests\t"] += 1
            counts[f"key\t{record.key_id}\trequests\t"] += 1
            counts[f"client\t{record.caller}\tcalls\t"] += 1
    for request in requests:
        # As in a token's budget, a request that its caller gave up counts, and a failed one not.
        if not isinstance(request.result, Exception):
            counts[f"client\t{request.caller.name}\trequests\t"] += 1
    reuses = Counter(
        (each.caller.name, bill) for each in requests for bills in each.reuses for bill in bills
    )
    for (client, bill), times in reuses.items():
        for row in _rows_of(client, bill):
            counts[f"{row}\tcached\t"] += times
        for field, amount in bill_counts(client, bill, times, "saved ").items():
            counts[field] += amount
    return counts


def _fields(totals: Mapping[str, float], by: str) -> Iterator[tuple[str, str, str, float]]:
    """The row's name, the measure, the unit and the amount of each counter in one grouping."""
    for field, total in sorted(totals.items()):
        match field.split("\t"):  # A damaged name is skipped.
            case grouping, name, measure, unit if grouping == by:
                if amount := round(total, DIGITS - 3):  # A month's sum gathers more float error.
                    yield name, measure, unit, int(amount) if amount % 1 == 0 else amount


@lru_cache(maxsize=1)
def _periods_on(day: int) -> tuple[Group, Group]:
    """The counters of that day, and of its month."""
    return spending_counters(utc_day(day * _DAY)), spending_counters(months(day * _DAY)[0])


def _hour(number: int) -> Group:
    return Group(f"history:{number}", (HOURS_KEPT + 1) * 3600)
