"""Settings, credentials and environment resolved together: all that one search may depend on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from searchpool.config.schema import Config
from searchpool.models import AttemptCode
from searchpool.providers.base import AnyProvider, Credential
from searchpool.providers.settings import KeyEntry

Origin = Literal["credentials", "config", "environment", "none"]


@dataclass(frozen=True, slots=True)
class Key:
    """One usable credential. A provider that takes no key has one of these, with no secret."""

    id: str
    """Unique among all keys of all providers."""
    provider: str
    entry: KeyEntry
    credential: Credential
    origin: Origin
    fingerprint: str
    """A hash of provider, address, secret and endpoint: the key's name in the shared state."""


@dataclass(frozen=True, slots=True)
class BrokenKey:
    """An entry whose secret is missing or cannot be right."""

    id: str
    provider: str
    entry: KeyEntry
    message: str
    """The problem, which names the variable and the fix, but never the value."""
    credential: Credential = field(default_factory=Credential)
    """The malformed credential, if one was found."""

    @property
    def code(self) -> AttemptCode:
        was_found = self.credential.secret or self.credential.endpoint
        return AttemptCode.KEY_RESOLVE_FAILED if was_found else AttemptCode.CREDENTIAL_MISSING


@dataclass(frozen=True, slots=True)
class Setup:
    """A provider that is set up, enabled and allowed. It has at least one key, usable or broken."""

    provider: AnyProvider
    keys: tuple[Key, ...]
    broken_keys: tuple[BrokenKey, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    config: Config
    """The settings, with `state_url` resolved and every provider's name in its canonical form."""
    setups: Mapping[str, Setup]
    """The providers in `provider_priority`, in that order, and then the rest."""
    keyless: bool = False
    """Nothing is set up that can search, so the keyless chain does."""
    proxy_variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment's proxies under the keys `https`, `http`, `all` and `no`."""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Everything to redact: credentials, and passwords in proxy, base and state URLs."""
    warnings: tuple[str, ...] = ()
    """Settings that work but are probably mistakes. `status` and `doctor` show them."""
    chain: tuple[str, ...] = ()
    """The providers whose keyless tier is in `setups` because of `keyless`, in their order."""

    def timeout(self, provider: AnyProvider) -> float:
        """The limit on one attempt, in seconds."""
        own: int | None = provider.settings.request_timeout_ms
        return (self.config.request_timeout_ms if own is None else own) / 1000 or math.inf
