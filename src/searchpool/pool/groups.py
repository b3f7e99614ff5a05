"""A group: one provider's keys, or its anonymous tier, ready to be chosen from."""

import hashlib
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from searchpool.config.proxies import proxy_for
from searchpool.config.snapshot import BrokenKey, Key, Setup, Snapshot
from searchpool.errors import ConfigError
from searchpool.model import AttemptCode
from searchpool.providers.base import AnyProvider
from searchpool.providers.settings import KeyEntry
from searchpool.redact import MASK, spellings_to_mask
from searchpool.scheduling.pace import Limit
from searchpool.scheduling.rotation import Account, Rotation
from searchpool.wire import AttemptError

_LEAST_MINUTE_BURST = 10


class Rates(NamedTuple):
    rpm: float
    burst: int
    qps: float | None


class PooledKey:
    """A key in its group."""

    def __init__(self, key: Key, group: "KeyGroup", account: Account) -> None:
        self.key = key
        self.group = group
        self.account = account
        self.health_record = f"health:{key.fingerprint}"
        self.usage_record = f"usage:{key.fingerprint}"

    @property
    def account_members(self) -> list["PooledKey"]:
        return [self.group.members[fingerprint] for fingerprint in self.account.keys]

    def scrub(self, body: bytes) -> bytes:
        """A reply without the credential, before any of it can be cut short or passed on."""
        for spelling in self._spellings:
            body = body.replace(spelling, MASK.encode())
        return body

    @cached_property
    def _spellings(self) -> list[bytes]:
        return [text.encode() for text in spellings_to_mask(self.key.credential.secrets())]


class KeyGroup:
    def __init__(
        self,
        provider: AnyProvider,
        keys: Sequence[Key],
        snapshot: Snapshot,
        *,
        broken_keys: Sequence[BrokenKey] = (),
        anonymous: bool = False,
    ) -> None:
        self.provider = provider
        self.name = provider.name
        self.anonymous = anonymous
        self.broken_keys = broken_keys
        self.latency_record = f"tempo:{provider.name}{':anonymous' if anonymous else ''}"
        self.members: dict[str, PooledKey] = {}
        self.rates: dict[str, Rates] = {}
        self.allowances: dict[Account, int] = {}
        self._snapshot = snapshot
        self._proxies: dict[str, str | None] = {}

        accounts = [self._open_account(name, held) for name, held in _by_account(keys).items()]
        self.rotation = Rotation(accounts, snapshot.config.strategy)

        timeout_ms = provider.settings.request_timeout_ms
        if timeout_ms is None:
            timeout_ms = snapshot.config.request_timeout_ms
        self.timeout: float = timeout_ms / 1000 or math.inf

    def proxy(self, url: str) -> str | None:
        origin = "/".join(url.split("/", 3)[:3])
        if origin not in self._proxies:
            try:
                proxy = proxy_for(origin, self.provider.settings.proxy, self._snapshot)
            except ConfigError as error:
                raise AttemptError(AttemptCode.ERROR, error.message) from None
            self._proxies[origin] = proxy
        return self._proxies[origin]

    def _open_account(self, name: str, keys: Sequence[Key]) -> Account:
        entries = [key.entry for key in keys]
        self.rates[name] = rates(entries, self.provider, anonymous=self.anonymous)
        fingerprints = deque(dict.fromkeys(key.fingerprint for key in keys))
        account = Account(name, Limit.of(*self.rates[name]), fingerprints)
        for key in keys:
            self.members.setdefault(key.fingerprint, PooledKey(key, self, account))
        allowances = [e.monthly_allowance for e in entries if e.monthly_allowance is not None]
        if allowances:
            self.allowances[account] = min(allowances)
        return account


def groups_of(setup: Setup, snapshot: Snapshot) -> list[KeyGroup]:
    """A provider's keyed group, then its anonymous one."""
    provider = setup.provider.adapted_to([key.credential for key in setup.keys])
    keyed = [key for key in setup.keys if not key.entry.anonymous]
    anonymous = [key for key in setup.keys if key.entry.anonymous]
    groups = []
    if keyed or setup.broken_keys:
        groups.append(KeyGroup(provider, keyed, snapshot, broken_keys=setup.broken_keys))
    if anonymous and provider.anonymous_tier:
        tier = provider.anonymous_tier(provider.settings)
        groups.append(KeyGroup(tier, anonymous, snapshot, anonymous=True))
    return groups


def rates(entries: Sequence[KeyEntry], provider: AnyProvider, *, anonymous: bool) -> Rates:
    """An account's rates: the lowest that its entries state, else the default."""
    stated = [entry for entry in entries if "rpm" in entry.model_fields_set] or entries
    rpm = min(entry.rpm for entry in stated)
    usual_burst = max(_LEAST_MINUTE_BURST, rpm // 10) if provider.counts_by_minute else rpm
    burst = min((entry.burst for entry in entries if entry.burst), default=int(usual_burst))
    usual_qps = provider.vendor_qps and max(provider.vendor_qps, rpm / 60)
    qps = min((entry.qps for entry in entries if entry.qps), default=usual_qps)
    if anonymous and qps and provider.vendor_qps:
        qps = min(qps, provider.vendor_qps)
    return Rates(rpm, burst, qps)


def _by_account(keys: Sequence[Key]) -> dict[str, list[Key]]:
    accounts = defaultdict(list)
    for key in keys:
        name = key.fingerprint
        if key.entry.account and not key.entry.anonymous:
            name = hashlib.sha256(f"{key.provider} {key.entry.account}".encode()).hexdigest()[:32]
        accounts[name].append(key)
    return accounts
