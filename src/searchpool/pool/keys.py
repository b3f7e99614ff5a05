"""The keys of one settings snapshot, in groups, kept in step with the shared state."""

import hashlib
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence, Set
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from searchpool.concurrency import running_clock
from searchpool.config.credentials import digest
from searchpool.config.proxies import proxy_for
from searchpool.config.resolve import pool_id
from searchpool.config.schema import private_domains, providers_of
from searchpool.config.snapshot import BrokenKey, Key, Snapshot
from searchpool.errors import ConfigError, CredentialMissingError, InvalidRequestError, did_you_mean
from searchpool.messages import MASK, redact, rewritten, spellings_to_mask
from searchpool.models import AttemptCode, Cost, priced
from searchpool.providers.base import (
    AnyProvider,
    AttemptError,
    HttpReply,
    HttpRequest,
    Price,
    Session,
)
from searchpool.providers.replies import ReportsUsage
from searchpool.providers.settings import KeyEntry
from searchpool.query.urls import as_filter
from searchpool.scheduling.health import HEALTHY, Health, Rules
from searchpool.scheduling.rate import LearnedRate, Limit
from searchpool.scheduling.rotation import Account, Rotation
from searchpool.state.shared import PACE, SharedState

if TYPE_CHECKING:
    from searchpool.transport import Transport

_LEAST_MINUTE_BURST = 10


class Rates(NamedTuple):
    rpm: float
    burst: int
    qps: float | None


class PooledKey:
    """A key, with its group, its account and the names of its records in the shared state."""

    def __init__(self, key: Key, group: "KeyGroup", account: Account) -> None:
        self.id, self.fingerprint, self.origin = key.id, key.fingerprint, key.origin
        self.entry, self.credential = key.entry, key.credential
        self.group, self.account = group, account
        self.health_record = f"health:{key.fingerprint}"
        self.usage_record = f"usage:{key.fingerprint}"
        self.rate_record = f"rate:{account.name}"
        self._own_price = own = group.provider.own_price(key.entry)
        self.is_free = (group.provider.list_price if own is None else own) == 0
        self._session = Session()

    def cost(self, price: Price) -> Cost | None:
        """The cost at the user's price, else as the vendor stated it, else at the list price."""
        if self._own_price is None and price.stated is not None:
            return price.stated
        per_credit = price.per_credit if self._own_price is None else self._own_price
        return priced(price.credits, per_credit, self.group.provider.currency)

    @property
    def account_keys(self) -> list["PooledKey"]:
        return [self.group.keys[fingerprint] for fingerprint in self.account.keys]

    async def send(self, transport: "Transport", request: HttpRequest, seconds: float) -> HttpReply:
        """Send, and mask the credential in the reply before any of it is cut or passed on."""
        send = partial(transport.send, proxy=self.group.proxy(request.url))
        if request.exchange:
            ends_at = (clock := running_clock().time)() + seconds
            reply = await request.exchange(
                lambda each: send(each, timeout=ends_at - clock()), request, self._session
            )
        else:
            reply = await send(request, timeout=seconds)
        for spelling in self._spellings:
            reply.body = reply.body.replace(spelling, MASK.encode())
        return reply

    def redact(self, cause: str) -> str:
        """Mask every secret that a call with this key could have brought to light."""
        secrets = (*self.credential.secrets(), *self.group.other_secrets)
        return rewritten(cause, partial(redact, secrets=secrets))

    @cached_property
    def _spellings(self) -> list[bytes]:
        return [text.encode() for text in spellings_to_mask(self.credential.secrets())]


class KeyGroup:
    """One provider's keys, or its anonymous tier. A group has one circuit breaker."""

    def __init__(
        self,
        provider: AnyProvider,
        keys: Sequence[Key],
        snapshot: Snapshot,
        other_secrets: Set[str],
        broken_keys: Sequence[BrokenKey] = (),
        *,
        anonymous: bool = False,
    ) -> None:
        self.provider, self.name, self.anonymous = provider, provider.name, anonymous
        self.is_keyless_tier = anonymous and not provider.relays
        """A team's gateway that asks for no token is anonymous too, but it may pay."""
        self.in_chain = anonymous and provider.name in snapshot.chain
        """It is a keyless tier that no entry names, and so serves only when nothing else can."""
        self.config = config = snapshot.config
        self.has_cost_cap = config.max_monthly_cost is not None
        self.other_secrets = other_secrets
        self.broken_keys = broken_keys
        tier = f"{provider.name}{':anonymous' if anonymous else ''}"
        self.latency_record, self.entries_record = f"tempo:{tier}", f"entries:{tier}"
        self.health_record = f"health:{tier}:{digest(provider.address)}"
        self.breaker = HEALTHY
        self.trusts_usage = isinstance(provider, ReportsUsage) and provider.usage_documented
        self.keys: dict[str, PooledKey] = {}
        """By fingerprint."""
        self.rates: dict[str, Rates] = {}
        self.allowances: dict[Account, int] = {}
        self.stop_at_free: set[Account] = set()
        """The accounts whose allowance is the default: the free credits, past which come bills."""
        self._snapshot = snapshot
        self._proxies: dict[str, str | None] = {}

        accounts = [self._open_account(name, held) for name, held in _by_account(keys).items()]
        self.rotation = Rotation(accounts, least_used=config.strategy == "least-used")
        self.rules = Rules(
            config.allowed_fails,
            config.cooldown_ms / 1000,
            config.retry_after_fallback_ms / 1000,
            config.quota_exhausted_cooldown_ms / 1000,
        )
        self.timeout = snapshot.timeout(provider)
        if provider.relays and provider.settings.request_timeout_ms is None:
            self.timeout = math.inf  # Giving up on another pool would pay for two answers.

    @cached_property
    def pool_id(self) -> str:
        return pool_id(self._snapshot)

    def health(self, now: float) -> Health:
        """The provider's circuit breaker."""
        return self.breaker if self.breaker is HEALTHY else self.breaker.seen_at(now)

    def proxy(self, url: str) -> str | None:
        origin = "/".join(url.split("/", 3)[:3])
        if origin not in self._proxies:
            setting = self.provider.settings.proxy
            try:
                self._proxies[origin] = proxy_for(origin, setting, self._snapshot)
            except ConfigError as error:
                raise AttemptError(AttemptCode.ERROR, error.message, local=True) from None
        return self._proxies[origin]

    def _open_account(self, name: str, keys: Sequence[Key]) -> Account:
        entries = [key.entry for key in keys]
        self.rates[name] = rates(entries, self.provider, anonymous=self.anonymous)
        fingerprints = deque(dict.fromkeys(key.fingerprint for key in keys))
        account = Account(name, Limit.of(*self.rates[name]), fingerprints)
        for key in keys:
            self.keys.setdefault(key.fingerprint, PooledKey(key, self, account))
        stated = {entry.monthly_allowance for entry in entries}
        if amounts := [each for each in stated if isinstance(each, int)]:
            self.allowances[account] = min(amounts)
        elif self.provider.bills_past_free() and "unlimited" not in stated:
            self.allowances[account] = self.provider.free_credits
            self.stop_at_free.add(account)
        return account


class KeySet:
    """Every key of one snapshot. A change in the shared state reaches them by `record_changed`."""

    def __init__(self, snapshot: Snapshot, shared: SharedState) -> None:
        self.snapshot, self.config = snapshot, snapshot.config
        self.groups = _groups(snapshot)
        self.search_groups = [group for group in self.groups if group.provider.searches]
        self.by_id = {key.id: key for group in self.groups for key in group.keys.values()}
        self.known = providers_of(self.config)
        self.blocked = as_filter(self.config.blocked_domains)
        self.private_domains = private_domains(self.config)
        self.is_new = True
        self._shared = shared
        self._loaders: dict[str, Callable[[], None]] = {}
        for group in self.groups:
            self._loaders[group.health_record] = partial(self._load_breaker, group)
        for key in self.by_id.values():
            for name in key.rate_record, PACE + key.rate_record:
                self._loaders[name] = partial(self._load_rate, key)
            self._loaders[PACE + key.account.name] = partial(self._load_pace, key)
            self._loaders[key.health_record] = partial(self._load_health, key)
        for load in self._loaders.values():
            load()

    def find(self, key_id: str) -> PooledKey:
        if key := self.by_id.get(key_id):
            return key
        for group in self.groups:
            for broken in group.broken_keys:
                if broken.id == key_id:
                    raise CredentialMissingError(f"{group.name}: {broken.message}")
        hint = did_you_mean(key_id, self.by_id) if self.by_id else "No key is set up."
        raise InvalidRequestError(f"No key has that id. {hint}")

    def record_changed(self, name: str) -> None:
        if load := self._loaders.get(name):
            load()

    def _load_pace(self, key: PooledKey) -> None:
        pace = self._shared.pace(PACE + key.account.name)
        key.group.rotation.set_pace(key.account, pace, self._shared.now())

    def _load_rate(self, key: PooledKey) -> None:
        shared, name = self._shared, key.rate_record
        rate, pace = LearnedRate.decode(shared.record(name)), shared.pace(PACE + name)
        key.group.rotation.set_learned(key.account, rate, pace, shared.now())

    def _load_health(self, key: PooledKey) -> None:
        health = Health.decode(self._shared.record(key.health_record))
        key.group.rotation.set_health(key.fingerprint, health, self._shared.now())

    def _load_breaker(self, group: KeyGroup) -> None:
        group.breaker = Health.decode(self._shared.record(group.health_record))


def rates(entries: Sequence[KeyEntry], provider: AnyProvider, *, anonymous: bool) -> Rates:
    """An account's rates: the lowest that its entries state, else the default."""
    stated = [entry for entry in entries if "rpm" in entry.model_fields_set]
    rpm = min((e.rpm for e in stated), default=provider.default_rpm or entries[0].rpm)
    usual_burst = max(_LEAST_MINUTE_BURST, rpm // 10) if provider.counts_by_minute else rpm
    burst = min((entry.burst for entry in entries if entry.burst), default=int(usual_burst))
    usual_qps = provider.vendor_qps and max(provider.vendor_qps, rpm / 60)
    qps = min((entry.qps for entry in entries if entry.qps), default=usual_qps)
    if anonymous and qps and provider.vendor_qps:
        qps, rpm = min(qps, provider.vendor_qps), min(rpm, provider.vendor_qps * 60)
    return Rates(rpm, burst, qps)


def _groups(snapshot: Snapshot) -> list[KeyGroup]:
    """Each provider's keys, then its anonymous tier. The keyless chain comes last."""
    setups, groups = snapshot.setups.values(), []
    others = snapshot.secrets.difference(*(k.credential.secrets() for s in setups for k in s.keys))
    for setup in setups:
        provider = setup.provider.adapted_to([key.credential for key in setup.keys])
        keyed = [key for key in setup.keys if not key.entry.anonymous]
        anonymous = [key for key in setup.keys if key.entry.anonymous]
        if keyed or setup.broken_keys:
            groups.append(KeyGroup(provider, keyed, snapshot, others, setup.broken_keys))
        if anonymous and provider.anonymous_tier:
            tier = provider.anonymous_tier(provider.settings)
            groups.append(KeyGroup(tier, anonymous, snapshot, others, anonymous=True))
    return sorted(groups, key=lambda group: group.in_chain and 1 + snapshot.chain.index(group.name))


def _by_account(keys: Sequence[Key]) -> dict[str, list[Key]]:
    accounts = defaultdict(list)
    for key in keys:
        name = key.fingerprint
        if key.entry.account and not key.entry.anonymous:
            name = hashlib.sha256(f"{key.provider} {key.entry.account}".encode()).hexdigest()[:32]
        accounts[name].append(key)
    return accounts
