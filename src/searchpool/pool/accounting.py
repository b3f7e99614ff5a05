"""What each key and account has spent this month, and what that leaves of its quota."""

import time
from collections import defaultdict
from functools import lru_cache

from searchpool.pool.keys import PooledKey
from searchpool.pool.records import AttemptRecord
from searchpool.providers.base import next_month
from searchpool.scheduling.quota import Balance, Spend, Usage
from searchpool.state.ledger import Group, Ledger
from searchpool.state.shared import SharedState

_DAY = 86_400

_decode_usage = lru_cache(maxsize=4096)(Usage.decode)


class Accounting:
    """Records are added up when a total is wanted, which for most is at the next flush."""

    def __init__(self, shared: SharedState, ledger: Ledger) -> None:
        self._shared = shared
        self._ledger = ledger
        self._records: list[AttemptRecord] = []

    def add(self, key: PooledKey, record: AttemptRecord) -> None:
        self._records.append(record)
        if record.credits < record.prepaid and key.account.paused_until:
            key.group.rotation.pause(key.account, 0.0, self._shared.now())

    def fold(self) -> Group:
        """Bring the ledger up to date, and return the counters of this calendar month, in UTC."""
        month = _month_of(int(self._shared.now() // _DAY))
        if self._records:
            amounts: dict[str, float] = defaultdict(float)
            for record in self._records:
                amounts[f"key {record.fingerprint}"] += record.credits
                amounts[f"account {record.account}"] += record.credits - record.prepaid
                if record.dollars:
                    amounts[f"dollars {record.fingerprint}"] += record.dollars
            self._records.clear()
            self._ledger.add(month, amounts)
        return month

    async def sync(self) -> None:
        """Save this process's spend, and learn that of the others."""
        month = self.fold()
        await self._ledger.flush()
        await self._ledger.totals(month)

    async def prepay(self, key: PooledKey, credits: float) -> bool:
        """Count a call before it is made, unless it would pass the account's allowance."""
        month, field = self.fold(), f"account {key.account.name}"
        if await self._ledger.add_now(month, field, credits) <= key.group.allowances[key.account]:
            return True
        now = self._shared.now()
        key.group.rotation.pause(key.account, next_month(now), now)
        await self._ledger.add_now(month, field, -credits)
        return False

    def spend(self, key: PooledKey) -> Spend:
        month, known = self.fold(), self._ledger.known
        own, account = f"key {key.fingerprint}", f"account {key.account.name}"
        return Spend(month.name, known(month, own), known(month, account))

    def dollars(self, key: PooledKey) -> float:
        return self._ledger.known(self.fold(), f"dollars {key.fingerprint}")

    def usage(self, key: PooledKey) -> Usage:
        """The vendor's last figures."""
        return _decode_usage(self._shared.record(key.usage_record))

    def balance(self, key: PooledKey) -> Balance | None:
        """The same, counted down by what the pool has spent since."""
        usage = self.usage(key)
        return usage.counted_down(self.spend(key)) if usage.balance else None


@lru_cache(maxsize=1)
def _month_of(day: int) -> Group:
    return Group(time.strftime("spent:%Y-%m", time.gmtime(day * _DAY)), 62 * _DAY)
