"""A made-up day and month, written to the demo's state as an earlier process would have."""

import math
import random
import time

from searchpool.config.live import LiveConfig
from searchpool.demo.world import USUAL_SECONDS
from searchpool.models import HOURS_KEPT
from searchpool.pool.accounting import Accounting
from searchpool.pool.history import POOL, History
from searchpool.state import open_store
from searchpool.state.ledger import Ledger
from searchpool.state.shared import SharedState

_SHARES = {"tavily": 0.62, "exa": 0.26, "doubao": 0.12}
_CREDITS = {"tavily": 2}
_SPENT_THIS_MONTH = {"research": (17_430, 122.01), "volcengine": (7_215, 0)}
"""Credits and dollars, for the keys whose vendors report no usage."""
_BUSIEST_MINUTE = 7
_OUTAGE_MINUTES_AGO = range(330, 375)


async def write_past(live: LiveConfig) -> None:
    shared = SharedState(open_store(None, live.home.state_file, time.time), time.time)
    ledger = Ledger(shared)
    month = Accounting(shared, ledger).month()
    _write_day(History(ledger, shared.now), shared.now())
    for key in (key for setup in live.current().setups.values() for key in setup.keys):
        credits, dollars = _SPENT_THIS_MONTH.get(key.id, (0, 0))
        spent = {"key": credits, "account": credits, "dollars": dollars}
        ledger.add(month, {f"{kind} {key.fingerprint}": spent[kind] for kind in spent})
    await ledger.flush()
    await shared.close()


def _write_day(history: History, now: float) -> None:
    """A day with a quiet night, and an outage of the first provider that the next one covers."""
    chance = random.Random(0)
    first, second, *_ = _SHARES
    for ago in range(1, HOURS_KEPT * 60):
        at, outage = now - ago * 60, ago in _OUTAGE_MINUTES_AGO
        busy = 0.56 + 0.34 * math.cos((ago - 200) * math.tau / 1440) + 0.1 * math.sin(ago / 37)
        count = round(_BUSIEST_MINUTE * busy * chance.uniform(0.3, 1.7))
        for name in chance.choices(list(_SHARES), list(_SHARES.values()), k=count):
            if chance.random() < 0.14:
                history.count(POOL, {"cached": 1}, at)
                continue
            if chance.random() < (0.2 if outage and name == first else 0.012):
                history.count(name, {"failed": 1}, at)
            served = second if outage and name == first else name
            ms = 1000 * USUAL_SECONDS[served] * (0.8 + 0.3 * busy) * chance.uniform(0.75, 1.25)
            history.count(served, {"ok": 1, "ms": ms, "credits": _CREDITS.get(served, 1)}, at)
            history.count(POOL, {"answered": 1}, at)
