"""Each month's requests, credits, money and savings, by provider, key and client.

A counter's field is a grouping, a row's name, a measure and its unit, with tabs between. No name
holds a tab. Rows go by name, so they outlast the token or key.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from searchpool.errors import InvalidRequestError
from searchpool.models import DIGITS, AttemptCode, Bill
from searchpool.pool.request import AttemptRecord, Caller
from searchpool.state.ledger import MONTH_KEPT_SECONDS, Group, Ledger

GROUPINGS = ("provider", "key", "client")
MONTHS_KEPT = 13
UNATTRIBUTED = "(unattributed)"

_DAY = 86_400
_MOST_CLIENTS = 100
_NAME_CHARS = 40


class Spending:
    """Money is counted at once. Requests are only noted, and added up at the next flush."""

    def __init__(self, ledger: Ledger, clock: Callable[[], float]) -> None:
        self._ledger = ledger
        self._clock = clock
        self._records: list[AttemptRecord] = []
        self._reuses: list[tuple[str, Sequence[Bill]]] = []
        self._served: list[Caller] = []
        self.called, self.served = self._records.append, self._served.append

    def count(self, client: str, bill: Bill, at: float, times: int) -> None:
        """Add a bill to the month of `at`, or with `times` of -1 take it back."""
        self._ledger.add(_group_at(int(at // _DAY)), _amounts(client, bill, times))

    def reused(self, caller: Caller, bills: Sequence[Bill]) -> None:
        self._reuses.append((caller.name, bills))

    def fold(self) -> None:
        amounts: dict[str, float] = defaultdict(float)
        for record in self._records:
            if record.outcome.code is AttemptCode.OK:
                amounts[f"provider\t{record.provider}\trequests\t"] += 1
                amounts[f"key\t{record.key_id}\trequests\t"] += 1
        for (client, bills), times in Counter(self._reuses).items():
            amounts[f"client\t{client}\tcached\t"] += times
            for bill in bills:
                _add(amounts, client, bill, times, counts_as="cached", prefix="saved ")
        for caller, times in Counter(self._served).items():
            amounts[f"client\t{caller.name}\trequests\t"] += times
            if caller.token_id:
                amounts[_token_field(caller.token_id)] += times
        for noted in self._records, self._reuses, self._served:
            noted.clear()
        if amounts:
            self._ledger.add(_group(months(self._clock())[0]), amounts)

    async def admit(self, name: str) -> str | None:
        """A name that a client gave itself, fit to show. None if the month has too many."""
        name = "-".join("".join(filter(str.isprintable, name[:_NAME_CHARS])).split())
        totals = await self._ledger.totals(_group(months(self._clock())[0]))
        clients = {row for row, *_ in _fields(totals, "client")}
        return name if name in clients or len(clients) < _MOST_CLIENTS else None

    async def rows(
        self,
        by: str,
        month: str,
        unitemised: Iterable[Bill],
        token_requests: Mapping[str, float],
        token_names: Mapping[str, str],
    ) -> list[dict[str, Any]]:
        """With what only the counters of allowances and caps hold, such as release 0.1.0's use."""
        totals = defaultdict(float, await self._ledger.totals(_group(month)))
        for bill in unitemised:
            _add(totals, UNATTRIBUTED, bill, 1)
        for token_id, count in token_requests.items():
            more = max(0.0, count - totals[_token_field(token_id)])
            totals[f"client\t{token_names.get(token_id, UNATTRIBUTED)}\trequests\t"] += more
        rows: dict[str, dict[str, Any]] = {}
        for name, measure, unit, amount in _fields(totals, by):
            row = rows.setdefault(name, {"name": name, "requests": 0, "credits": {}, "cost": {}})
            if measure.startswith("saved "):
                row = row.setdefault("saved", {"credits": {}, "cost": {}})
            if unit:
                row.setdefault(measure.removeprefix("saved "), {})[unit] = amount
            else:
                row[measure] = amount
        return list(rows.values())


def months(now: float) -> list[str]:
    """Those that are kept, newest first, in UTC."""
    today = time.gmtime(now)
    counted = (divmod(today.tm_year * 12 + today.tm_mon - 1 - n, 12) for n in range(MONTHS_KEPT))
    return [f"{year}-{month + 1:02}" for year, month in counted]


def checked_month(by: str, month: str | None, now: float) -> str:
    kept = months(now)
    if by not in GROUPINGS:
        raise InvalidRequestError("by: Give provider, key or client.")
    if month and month not in kept:
        raise InvalidRequestError(f"month: Give one from {kept[-1]} to {kept[0]}.")
    return month or kept[0]


def _add(
    amounts: dict[str, float],
    client: str,
    bill: Bill,
    times: int,
    *,
    counts_as: str = "",
    prefix: str = "",
) -> None:
    measures = {f"credits\t{bill.provider}": bill.credits}
    if bill.cost is None:
        measures[f"unpriced\t{bill.provider}"] = bill.credits
    else:
        measures |= {f"cost\t{currency}": amount for currency, amount in bill.cost.items()}
    vendors = f"provider\t{bill.provider}", f"key\t{bill.key_id}"
    for row in *vendors, f"client\t{client}":
        for measure, amount in measures.items():
            amounts[f"{row}\t{prefix}{measure}"] += amount * times
    for row in vendors if counts_as else ():
        amounts[f"{row}\t{counts_as}\t"] += times


@lru_cache(maxsize=256)
def _amounts(client: str, bill: Bill, times: int) -> Mapping[str, float]:
    amounts: dict[str, float] = defaultdict(float)
    _add(amounts, client, bill, times)
    return amounts


def _fields(totals: Mapping[str, float], by: str) -> Iterator[tuple[str, str, str, float]]:
    for field, total in sorted(totals.items()):
        match field.split("\t"):  # A store does not notice a damaged name.
            case grouping, name, measure, unit if grouping == by:
                if amount := round(total, DIGITS - 3):  # A month's sum gathers more error.
                    yield name, measure, unit, int(amount) if amount % 1 == 0 else amount


def _token_field(token_id: str) -> str:
    return f"token\t{token_id}\trequests\t"


@lru_cache(maxsize=1)
def _group_at(day: int) -> Group:
    return _group(months(day * _DAY)[0])


def _group(month: str) -> Group:
    return Group(f"spending:{month}", MONTH_KEPT_SECONDS)
