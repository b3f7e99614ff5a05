"""One request's way through the cache.

Recordings outlive releases, so the way in which a request is hashed must never change.
"""

import datetime
import hashlib
import json
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Generic, TypeVar

from pydantic_core import from_json, to_json

from searchpool.config.snapshot import Snapshot
from searchpool.pool.cache import Cache
from searchpool.pool.keys import KeySet
from searchpool.pool.operations.base import Cacheable
from searchpool.state.cache import REQUEST_CHARS, Entry
from searchpool.transport import running_clock

T = TypeVar("T")

_SHAPING = {
    "provider_priority",
    "language_priority",
    "fetch_priority",
    "default_provider",
    "allowed_providers",
    "max_snippet_chars",
}
_NOT_SHAPING = {"keys", "proxy", "retry", "request_timeout_ms", "price_per_credit"}
"""Of a provider's table."""
_SETTINGS_CHARS = 16
_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


class Lookup(Generic[T]):
    def __init__(
        self, cache: Cache, operation: Cacheable[T], keys: KeySet, now: Callable[[], float]
    ) -> None:
        settings = _settings_hash(keys.snapshot, operation.scope)
        written = operation.identity()
        self.key = _hash(canonical := _with_domains_in_order(written)) + settings
        # Earlier releases hashed the domains as written, and a hash cannot be migrated.
        self._keys_to_try = [self.key, *([_hash(written) + settings] * (written != canonical))]
        self._cache = cache
        self._operation = operation
        self._keys = keys
        self._now = now
        self._ttl = math.inf if cache.records else keys.config.cache_ttl_ms / 1000

    async def answer(
        self, make: Callable[[float], Awaitable[T]], today: datetime.date, *, waits: bool
    ) -> tuple[T, float | None]:
        """The result, and when it was stored if it is not new. `make` is told the time lost."""
        cache, clock = self._cache, running_clock().time
        if cache.replays:
            return await self.find() or (self._missed(), None)
        if not self._ttl:
            return await make(0), None
        began = clock()
        await cache.catch_up()
        if not self._operation.fresh:
            patience = self._keys.config.deadline_ms / 2000 if waits else 0
            found = await self.find() if len(self._keys_to_try) > 1 else None
            if found := found or await cache.find_or_claim(self.key, self._if_current, patience):
                return found
        entry = None
        try:
            result = await make(clock() - began)
            entry = self._entry(result, today)
            return result, None
        finally:
            await cache.release(self.key, entry)

    async def find(self) -> tuple[T, float] | None:
        """What the cache can answer now, and when that was stored."""
        cache = self._cache
        for key in self._keys_to_try:
            found = None
            if cache.replays:
                found = self._read(await cache.replay(key))
            elif self._ttl and not self._operation.fresh:
                found = await cache.find(key, self._if_current)
            if found:
                return found
        return None

    def reused(self, result: T, stored_at: float) -> T:
        fetched_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stored_at))
        return self._operation.reused(result, fetched_at)

    def _entry(self, result: T, today: datetime.date) -> Entry | None:
        now, records = self._now(), self._cache.records
        expires_at = now + self._ttl
        if self._operation.dated and not records:
            tomorrow = datetime.datetime.combine(today + datetime.timedelta(1), datetime.time())
            expires_at = min(expires_at, tomorrow.timestamp())
        if stored := self._operation.to_cache(result, recording=records):
            with suppress(ValueError):  # Half a surrogate pair has no UTF-8.
                return Entry(self.key, now, expires_at, to_json(stored))
        return None

    def _if_current(self, entry: Entry) -> tuple[T, float] | None:
        now, operation = self._now(), self._operation
        age = abs(now - entry.stored_at)  # The clock may have been put back.
        if now >= entry.expires_at or age >= self._ttl or not (found := self._read(entry)):
            return None
        max_age = operation.max_age(found[0])
        may_be_older = self._cache.records or operation.continues
        return found if max_age is None or may_be_older or age < max_age else None

    def _read(self, entry: Entry | None) -> tuple[T, float] | None:
        if entry:
            with suppress(ValueError, LookupError, TypeError):  # It is then made again.
                return self._operation.from_cache(
                    from_json(entry.body), self._keys
                ), entry.stored_at
        return None

    def _missed(self) -> T:
        return self._operation.missed(
            f"This request is not in the cache ({self._cache.place.name}), and only the cache may "
            "answer. Ask exactly as in the recording, or turn off --cache-only or cache_only."
        )


def _with_domains_in_order(fields: dict[str, Any]) -> dict[str, Any]:
    """Neither the order of a list of domains nor their case changes a request."""
    return fields | {
        name: tuple(sorted({domain.lower() for domain in fields[name]}))
        for name in ("include_domains", "exclude_domains")
        if name in fields
    }


def _hash(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(_as_json(fields).encode()).hexdigest()[:REQUEST_CHARS]


@lru_cache(maxsize=4)
def _settings_hash(snapshot: Snapshot, scope: str) -> str:
    """Of the settings that shape a result, which those of keys and rates do not."""
    config, setups = snapshot.config, snapshot.setups
    tables = config.providers | {name: setup.provider.settings for name, setup in setups.items()}
    shaping = config.model_dump(mode="json", include=_SHAPING, exclude_defaults=True)
    for name, table in tables.items():
        if own := table.model_dump(mode="json", exclude=_NOT_SHAPING, exclude_defaults=True):
            shaping[name] = own
    return _hash({scope: shaping})[:_SETTINGS_CHARS]
