"""One snapshot of the configuration, laid out for searching and kept in step with shared state."""

from collections.abc import Callable
from functools import partial

from searchpool.config.snapshot import Snapshot
from searchpool.pool.cache import ResultCache
from searchpool.pool.groups import KeyGroup, PooledKey, groups_of
from searchpool.redact import redact
from searchpool.scheduling.health import Health, Rules
from searchpool.scheduling.rotation import Account
from searchpool.state.shared import PACE, SharedState


class KeySet:
    def __init__(self, snapshot: Snapshot, shared: SharedState) -> None:
        self.snapshot = snapshot
        self.config = config = snapshot.config
        self.rules = Rules(
            config.allowed_fails,
            config.cooldown_ms / 1000,
            config.retry_after_fallback_ms / 1000,
            config.quota_exhausted_cooldown_ms / 1000,
        )
        self.groups = [
            group for setup in snapshot.setups.values() for group in groups_of(setup, snapshot)
        ]
        self.members = {m.key.id: m for group in self.groups for m in group.members.values()}
        self.cache = ResultCache(config.cache_ttl_ms / 1000, shared.now)

        self._shared = shared
        self._other_secrets = snapshot.secrets.difference(
            *(member.key.credential.secrets() for member in self.members.values())
        )
        self._loaders: dict[str, Callable[[], None]] = {}
        for group in self.groups:
            for account in group.rotation.accounts:
                self._loaders[PACE + account.name] = partial(self._load_pace, group, account)
            for member in group.members.values():
                self._loaders[member.health_record] = partial(self._load_health, member)
        for load in self._loaders.values():
            load()

    def record_changed(self, name: str) -> None:
        if load := self._loaders.get(name):
            load()

    def redact(self, text: str, member: PooledKey) -> str:
        """Mask every secret that a call with this key could have brought to light."""
        return redact(text, (*member.key.credential.secrets(), *self._other_secrets))

    def _load_pace(self, group: KeyGroup, account: Account) -> None:
        pace = self._shared.pace(PACE + account.name)
        group.rotation.set_pace(account, pace, self._shared.now())

    def _load_health(self, member: PooledKey) -> None:
        health = Health.decode(self._shared.record(member.health_record))
        member.group.rotation.set_health(member.key.fingerprint, health, self._shared.now())
