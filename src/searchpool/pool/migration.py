"""Migrating a month that an earlier release counted, so that `usage` shows all of its spend.

Release 0.1.0 counted only the totals of keys and tokens. The next release added the rows that
`usage` shows, and noted beside each total how much of it was in those rows. The rest goes in now.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from searchpool.errors import ConfigError
from searchpool.models import Bill, priced
from searchpool.pool.budgets import ALL_KEYS, Budget, key_counters, token_counters
from searchpool.pool.core import Pool
from searchpool.pool.keys import KeySet
from searchpool.pool.stats import bill_counts, spending_counters
from searchpool.state.store import Cap

_UNATTRIBUTED = "(unattributed)"


async def migrate(
    pool: Pool, keys: KeySet, home: Home, month: str, spent: Mapping[str, float]
) -> None:
    """`spent` has the month's key counters. If several processes call this, only one migrates."""
    ledger, rows, names = pool.ledger, spending_counters(month), {}
    with suppress(ConfigError):  # A damaged tokens.json must not stop searches.
        names = Tokens(home).names()
    counted, requests = await ledger.totals(rows), await ledger.totals(token_counters(month))
    once = Budget(ledger, key_counters(month), (ALL_KEYS,), [Cap((ALL_KEYS,), 1)])
    if not await once.reserve(1):
        return
    for bill in _bills_not_in_rows(pool, keys, spent):
        ledger.add(rows, bill_counts(_UNATTRIBUTED, bill, 1))
    for token_id, count in requests.items():
        if (more := count - counted.get(f"token\t{token_id}\trequests\t", 0)) > 0:
            ledger.add(rows, {f"client\t{names.get(token_id, _UNATTRIBUTED)}\trequests\t": more})
    await ledger.flush()


def _bills_not_in_rows(pool: Pool, keys: KeySet, spent: Mapping[str, float]) -> Iterator[Bill]:
    rest = {name: round(n - spent.get(f"itemised {name}", 0), 6) for name, n in spent.items()}
    owners = {
        name: key
        for key in keys.by_id.values()
        for name in (f"key {key.fingerprint}", pool.budgets.of(key).counters[0])
    }
    for name, credits in rest.items():
        if name.startswith("key ") and credits > 0:
            fingerprint = name.removeprefix("key ")
            dollars = rest.get(f"dollars {fingerprint}", 0)
            stated = priced(1, dollars, "USD") if dollars > 0 else None
            if key := owners.get(name):
                cost = key.cost(credits, key.group.provider.credit_price(), stated)
                yield Bill(key.group.name, key.id, credits, cost)
            else:  # The key is gone and its vendor unknown, so its credits get a row of their own.
                row = f"(key {fingerprint[:8]})"
                yield Bill(row, row, credits, stated)
