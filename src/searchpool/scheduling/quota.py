"""Quota: counting down a vendor's balance, and which counter a key's spend goes to."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from searchpool.messages import Message, from_data, to_data
from searchpool.scheduling.rate import CLOCK_SLACK

REFRESH_SECONDS = 15.0

TRUSTED_SECONDS = 3600.0
"""Older figures may miss what was spent outside the pool."""

_RETRY_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Meter:
    """Credits used against a limit. No limit means that none is known."""

    used: float = 0
    limit: float | None = None

    @property
    def left(self) -> float | None:
        return None if self.limit is None else max(0, self.limit - self.used)

    def plus(self, credits: float) -> "Meter":
        return Meter(self.used + credits, self.limit)


@dataclass(frozen=True, slots=True)
class Balance:
    account: Meter
    """The plan and pay-as-you-go together, shared by all keys of the account."""
    key: Meter = Meter()
    """The key's own cap."""
    plan: str | None = None
    included: Meter | None = None
    """The part of `account` that costs nothing more, if the vendor says."""

    @property
    def tightest(self) -> Meter:
        """The meter that will run out first."""
        account, key = self.account.left, self.key.left
        key_first = key is not None and (account is None or key < account)
        return self.key if key_first else self.account


@dataclass(frozen=True, slots=True)
class Spend:
    """Credits that the pool itself has counted in one month, for a key and for its account."""

    month: str = ""
    key: float = 0
    account: float = 0


@dataclass(frozen=True, slots=True)
class Usage:
    """The last figures fetched for one key, and the state of their refresh."""

    balance: Balance | None = None
    fetched_at: float = 0.0
    spend: Spend = Spend()
    """The pool's own count when the figures were asked for."""
    tried_at: float = 0.0
    refreshing_until: float = 0.0
    problem: str | None = None

    @classmethod
    def decode(cls, text: str) -> "Usage":
        if not text:
            return cls()
        fields = json.loads(text)
        if balance := fields["balance"]:
            meters = Meter(**balance["account"]), Meter(**balance["key"])
            included = Meter(**balance["included"]) if balance.get("included") else None
            fields["balance"] = Balance(*meters, balance["plan"], included)
        fields["problem"] = from_data(fields.pop("problem_data", None), fields.get("problem"))
        return cls(**fields | {"spend": Spend(**fields["spend"])})

    def encode(self) -> str:
        data = {"problem_data": to_data(self.problem)} if isinstance(self.problem, Message) else {}
        return json.dumps(asdict(self) | data)

    @property
    def shows_limit(self) -> bool:
        return self.balance is not None and self.balance.tightest.limit is not None

    def counted_down(self, spend: Spend) -> Balance | None:
        """The figures, less what the pool has spent since they were fetched."""
        if self.balance is None:
            return None
        before = self.spend if self.spend.month == spend.month else Spend()
        return Balance(
            self.balance.account.plus(max(0, spend.account - before.account)),
            self.balance.key.plus(max(0, spend.key - before.key)),
            self.balance.plan,
        )

    def is_wanted_first(self, month: str, now: float) -> bool:
        """Whether these figures are too old to go by, and newer ones may be had."""
        plan = self.balance and self.balance.included
        current = plan and self.spend.month == month and now - self.fetched_at < TRUSTED_SECONDS
        tried_in_vain = (self.problem or not plan) and 0 <= now - self.tried_at < _RETRY_SECONDS
        return not (current or tried_in_vain)

    def stale_at(self, lifetime: float, now: float) -> float:
        """When the next refresh is due."""
        if max(self.tried_at, self.refreshing_until - REFRESH_SECONDS) > now + CLOCK_SLACK:
            return now
        if self.refreshing_until:
            return self.refreshing_until
        return self.tried_at + (min(lifetime, _RETRY_SECONDS) if self.problem else lifetime)


class Entry(NamedTuple):
    name: str
    """Its entry's id, or else that entry's variable and label. An entry may hold several keys."""
    account: str
    counter: str
    """The fingerprint of the first secret that the entry had this month."""


class Entries(NamedTuple):
    """Which counter each key's spend goes to, so that no edit restarts an allowance.

    A key keeps its counter while its secret stays the same. A new secret takes over the counter of
    the one that it replaced in the same entry. A key that is removed still counts for its account.
    """

    month: str
    seen: Mapping[str, Entry]
    """Every key that one provider has had this month, by fingerprint."""

    @classmethod
    def decode(cls, text: str) -> Self:
        month, seen = json.loads(text or '["", {}]')
        return cls(month, {fingerprint: Entry(*entry) for fingerprint, entry in seen.items()})

    def encode(self) -> str:
        return json.dumps(self, sort_keys=True)

    def following(
        self, month: str, keys: Mapping[str, Entry], earlier: Mapping[str, Sequence[str]]
    ) -> "Entries":
        """These entries once the settings hold `keys`, each of which comes with its own counter.

        `earlier` has the fingerprints that a key had before it was edited.
        """
        seen = self.seen if month == self.month else {}
        known = {
            fingerprint: seen[name]
            for fingerprint in keys
            for name in (*earlier[fingerprint], fingerprint)
            if name in seen
        }
        in_use = {entry.counter for entry in known.values()}
        replaced = defaultdict(list)
        for entry in {e.counter: e for e in seen.values() if e.counter not in in_use}.values():
            replaced[entry.name].append(entry)
        accounts = {entry.account for entry in keys.values()}
        current, renamed = {}, {}
        for fingerprint, entry in keys.items():
            before = known.get(fingerprint) or (replaced[entry.name] or [entry]).pop()
            current[fingerprint] = entry._replace(counter=before.counter)
            if before.account not in accounts:
                renamed[before.account] = entry.account
        # An earlier secret goes wherever its entry has gone.
        by_counter = {entry.counter: entry for entry in current.values()}
        former = {
            fingerprint: by_counter.get(entry.counter)
            or entry._replace(account=renamed.get(entry.account, entry.account))
            for fingerprint, entry in seen.items()
        }
        return Entries(month, former | current)
