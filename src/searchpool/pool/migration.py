"""Migrating a month that an earlier release counted, so that `usage` shows all of its spend.

Release 0.1.0 counted only the totals of keys and tokens. The next release added the rows that
`usage` shows, and noted beside each total how much of it was in those rows. The rest goes in now.
"""

from contextlib import suppress

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from searchpool.errors import ConfigError
from searchpool.models import Bill, priced
from searchpool.pool.budgets import ALL_KEYS, Budget, key_counters, token_counters
from searchpool.pool.core import Pool
from searchpool.pool.keys import KeySet, PooledKey
from searchpool.pool.stats import bill_counts, spending_counters
from searchpool.providers.base import Price
from searchpool.state.store import Cap

_UNATTRIBUTED = "(unattributed)"
_DONE = "migrated"


async def migrate(pool: Pool, keys: KeySet, home: Home, month: str) -> None:
    """It may run after newer calls were counted. If several processes run it, one migrates."""
    ledger, rows, names = pool.ledger, spending_counters(month), {}
    spent = await ledger.totals(key_counters(month))
    by_key = {name: n for name, n in spent.items() if name.startswith("key ")}
    in_rows = spent.get(ALL_KEYS, 0) + sum(spent.get(f"itemised {name}", 0) for name in by_key)
    if (missing := round(sum(by_key.values()) - in_rows, 6)) <= 0 or _DONE in spent:
        return
    counted, requests = await ledger.totals(rows), await ledger.totals(token_counters(month))
    with suppress(ConfigError):  # With a damaged tokens.json, the clients are only unnamed.
        names = Tokens(home).names()
    if not await Budget(ledger, key_counters(month), (_DONE,), [Cap((_DONE,), 1)]).reserve():
        return

    owners = {
        name: key
        for key in keys.by_id.values()
        for name in (f"key {key.fingerprint}", pool.budgets.of(key).counters[0])
    }
    for name, total in by_key.items():
        key = owners.get(name)
        in_row = counted.get(f"key\t{key.id}\tcredits\t{key.group.name}", 0) if key else 0
        credits = min(missing, round(total - max(in_row, spent.get(f"itemised {name}", 0)), 6))
        if credits > 0:
            missing -= credits
            dollars = spent.get(name.replace("key", "dollars", 1), 0) * credits / total
            ledger.add(rows, bill_counts(_UNATTRIBUTED, _bill(name, key, credits, dollars), 1))
    for token_id, count in requests.items():
        row = f"client\t{names.get(token_id, _UNATTRIBUTED)}\trequests\t"
        in_row = max(counted.get(row, 0), counted.get(f"token\t{token_id}\trequests\t", 0))
        if count > in_row:
            ledger.add(rows, {row: count - in_row})
    await ledger.flush()


def _bill(counter: str, key: PooledKey | None, credits: float, dollars: float) -> Bill:
    stated = priced(1, dollars, "USD") if dollars > 0 else None
    if key is None:  # Its vendor is unknown too, so its credits get a row of their own.
        row = f"({counter[:12]})"
        return Bill(row, row, credits, stated)
    cost = key.cost(Price(credits, key.group.provider.credit_price(), stated))
    return Bill(key.group.name, key.id, credits, cost)
