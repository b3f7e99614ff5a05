"""The tokens that the gateway knows: the owner's own, and those that were made for clients.

Of a client's token only the hash is kept, in a file that every process follows.
"""

import hashlib
import logging
import re
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field, ValidationError

from searchpool.config import own_tokens
from searchpool.config.credentials import TOKEN_PREFIX
from searchpool.config.files import locked, read_text, write_atomically
from searchpool.config.home import Home
from searchpool.config.live import LiveFile
from searchpool.config.own_tokens import OWNER, OwnToken, OwnTokens
from searchpool.config.problems import SettingsError, validated
from searchpool.config.schema import Domains, Money, parse_config, provider_or_direct, providers_of
from searchpool.errors import ConfigError, InvalidRequestError, did_you_mean, explain
from searchpool.messages import Message, message_of
from searchpool.models import Cost, Model
from searchpool.query.urls import as_filter

Cap = Annotated[int, Field(ge=1, le=10**9)]

_REVOKED_KEPT = 1000

log = logging.getLogger(__name__)


class Limits(Model):
    """What a client may use and see. None is no limit."""

    # A cap that is misspelt in the file must not pass for no cap.
    model_config = ConfigDict(extra="forbid")

    rpm: Cap | None = None
    monthly_budget: Cap | None = None
    monthly_cost: Money | None = None
    providers: tuple[str, ...] | None = Field(default=None, min_length=1)
    blocked_domains: Domains | None = None


class Token(Limits):
    name: str
    sha256: str = Field(repr=False)
    created_at: datetime

    @property
    def rules(self) -> tuple[frozenset[str] | None, frozenset[str]]:
        """The providers that it may use, and the domains that it may not see."""
        return _as_sets(self.providers, self.blocked_domains)

    @property
    def id(self) -> str:
        """Its use is counted under this, so that a new token of the same name starts afresh."""
        return self.sha256[:16]

    def described(self, used_this_month: int, cost: Cost) -> dict[str, Any]:
        fields = self.model_dump(mode="json", exclude={"sha256"}, exclude_none=True)
        return fields | {"used_this_month": used_this_month, "cost_this_month": cost}


class Found(NamedTuple):
    token: Token
    revoked: bool = False
    fetch: bool = False
    """See `OwnToken.fetch`."""


class _TokenFile(Model):
    version: Literal[1]
    tokens: tuple[Token, ...]
    revoked: tuple[Token, ...] = ()
    """The latest revoked tokens, kept so that a refusal can name them."""


class Tokens:
    def __init__(self, home: Home) -> None:
        self.file = home.config_dir / "tokens.json"
        self._home = home
        self._problem: str | None = None
        self._unsaved: OwnTokens | None = None
        self._live = LiveFile(self.file, _by_hash)
        self._live.read()  # The first request may come while the file is being written.

    def own(self) -> OwnTokens:
        """The owner's tokens, for the gateway. If their file was deleted, it is written anew."""
        if self._unsaved is None:
            try:
                return own_tokens.own_tokens(self._home)
            except ConfigError as error:
                log.warning("The owner's tokens cannot be saved. %s", error.message)
                self._unsaved = OwnTokens(own_tokens.new_secret("admin"), {})
        return own_tokens.read_own_tokens(self._home) or self._unsaved

    def all(self) -> tuple[Token, ...]:
        """Every token that is not revoked."""
        own = own_tokens.read_own_tokens(self._home)
        found = _own_by_hash(tuple(own.by_name.items())).values() if own else ()
        return *(each.token for each in found if not each.revoked), *self._read().tokens

    def names(self) -> dict[str, str]:
        """The name of each valid token, by id."""
        return {token.id: token.name for token in self.all()}

    def editable(self) -> set[str]:
        """The names of the clients' tokens. The owner's own have no limits."""
        return {token.name for token in self._read().tokens}

    def create(self, name: str, **limits: object) -> str:
        """Returns the token itself, which cannot be had again. `limits` are those of `Limits`."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise InvalidRequestError(Message("token_name_form"))
        if name == OWNER:
            raise InvalidRequestError(Message("token_is_owners"))
        secret = TOKEN_PREFIX + secrets.token_hex(24)
        now = datetime.now(UTC).replace(microsecond=0)
        token = Token(name=name, sha256=_hash(secret), created_at=now, **self._checked(limits))
        with locked(self.file):
            if name in self.names().values():
                raise InvalidRequestError(Message("token_exists", name=name))
            stored = self._read()
            self._write((*stored.tokens, token), stored.revoked)
        return secret

    def edit(self, name: str, **limits: object) -> None:
        """Replace these limits, or with None lift them. The token and its counts stay."""
        changes = self._checked(limits)
        with locked(self.file):
            self._check_known(name)
            if name not in self.editable():
                raise InvalidRequestError(Message("token_has_no_limits", name=name))
            stored = self._read()
            tokens = (t.model_copy(update=changes) if t.name == name else t for t in stored.tokens)
            self._write(tokens, stored.revoked)

    def revoke(self, name: str) -> None:
        with locked(self.file):
            self._check_known(name)
            own_tokens.revoke(self._home, name)
            stored = self._read()
            if named := [token for token in stored.tokens if token.name == name]:
                others = (token for token in stored.tokens if token not in named)
                self._write(others, (*stored.revoked, *named)[-_REVOKED_KEPT:])

    def find(self, secret: str) -> Found | None:
        """Looks at the files each time, so that revoking takes effect at once.

        The look-up is by hash, so its timing tells nothing about any token.
        """
        reading, digest = self._live.read(), _hash(secret)
        if reading.problem and reading.problem != self._problem:
            log.error("No client token is accepted for now. %s", reading.problem)
        self._problem = reading.problem
        # A broken file has no value, and the edit may have been meant to remove a token.
        found = reading.value.get(digest) if reading.value else None
        return found or _own_by_hash(tuple(self.own().by_name.items())).get(digest)

    def _check_known(self, name: str) -> None:
        if name not in (names := self.names().values()):
            hint = did_you_mean(name, names) if names else Message("no_tokens")
            raise InvalidRequestError(Message("unknown_token", hint=hint))

    def _checked(self, limits: Mapping[str, object]) -> dict[str, Any]:
        """Raises `SettingsError`, which names each wrong one."""
        checked = validated(Limits, limits)
        fields = {name: getattr(checked, name) for name in limits}
        if checked.providers:
            known = providers_of(parse_config(read_text(file := self._home.config_file), file))
            try:
                names = [provider_or_direct(name, known) for name in checked.providers]
            except ValueError as error:
                raise SettingsError({"providers": message_of(error)}) from None
            fields["providers"] = tuple(dict.fromkeys(names))
        return fields

    def _read(self) -> _TokenFile:
        return _parse(read_text(self.file), self.file)

    def _write(self, tokens: Iterable[Token], revoked: tuple[Token, ...]) -> None:
        stored = _TokenFile(version=1, tokens=tuple(tokens), revoked=revoked)
        write_atomically(self.file, stored.model_dump_json(indent=2, exclude_defaults=True) + "\n")


def _parse(text: str, file: Path) -> _TokenFile:
    if not text.strip():
        return _TokenFile(version=1, tokens=())
    try:
        return _TokenFile.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("version",) and problem["type"] == "literal_error":
            raise ConfigError(f"{file} is from a newer searchpool. Upgrade this one.") from None
        cause = explain(error, Token.model_fields)
        raise ConfigError(f"{file}: {cause} Mend the file, or delete it.") from None


def _by_hash(text: str, file: Path) -> dict[str, Found]:
    stored = _parse(text, file)
    valid = {token.sha256: Found(token) for token in stored.tokens}
    return valid | {token.sha256: Found(token, revoked=True) for token in stored.revoked}


@lru_cache(maxsize=1)
def _own_by_hash(by_name: tuple[tuple[str, OwnToken], ...]) -> dict[str, Found]:
    found = {}
    for name, own in by_name:
        created_at = datetime.fromtimestamp(own.created_at, UTC)
        token = Token(name=name, sha256=_hash(own.secret), created_at=created_at)
        found[token.sha256] = Found(token, own.revoked, own.fetch)
    return found


@lru_cache(maxsize=256)
def _as_sets(
    providers: tuple[str, ...] | None, domains: tuple[str, ...] | None
) -> tuple[frozenset[str] | None, frozenset[str]]:
    return None if providers is None else frozenset(providers), as_filter(domains or ())


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
