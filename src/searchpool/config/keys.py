"""From a provider's `keys` entries, written or discovered, to its keys."""

import re
import socket
from collections.abc import Iterator, Sequence
from typing import Final

from searchpool.config.snapshot import BrokenKey, Key, Origin, Snapshot
from searchpool.config.variables import Variables, digest, split_keys, vendor_keys
from searchpool.messages import Message, message_of
from searchpool.model import AttemptCode
from searchpool.providers.base import AnyProvider, Credential, CredentialError
from searchpool.providers.settings import KeyEntry, check_variable_name

ONLY = "only:"
"""In `removed`, before a digest: the entry uses this one of its variable's keys, and no other."""
WAS = "was:"
"""In `removed`, before a fingerprint that the key has had, whose spend it keeps."""

_MAX_SECRET_CHARS = 4096
_FITS_A_HEADER = re.compile(r"[!-~]+")
# As shells and agents' settings write one: ${A}, $(A), ${env:A}, {env:A}, {{A}}, $A, $env:A, %A%.
_UNEXPANDED = re.compile(
    r"(?:\$[{(]|^\{+) *(?:\w+[:.])?([A-Za-z_]\w*)|^\$(?:env:)?([A-Za-z_]+\d*)$|^%([A-Za-z_]\w*)%$"
)


def keys_for(provider: type[AnyProvider], text: str) -> list[str]:
    """The keys in a value. A client token is a key only to another pool."""
    return split_keys(text) if provider.relays else vendor_keys(text)


def discover(provider: type[AnyProvider], variables: Variables) -> list[KeyEntry]:
    """An entry for each of the provider's usual variables that holds something."""
    usual = provider.key_variable
    if usual is None:
        return []
    names = [usual]
    if provider.discovers_suffixes:
        names += filter(_can_be_listed, variables.names_starting(f"{usual}_"))
    half_a_pair = variables.value(provider.endpoint_variable)
    return [
        KeyEntry(api_key_env=name, endpoint_env=provider.endpoint_variable)
        for name in names
        if half_a_pair or any(keys_for(provider, text) for text, _ in variables.candidates(name))
    ]


def _can_be_listed(name: str) -> bool:
    try:
        check_variable_name(name)
    except ValueError:
        return False
    return True


def key_variable(provider: type[AnyProvider], entry: KeyEntry) -> str | None:
    """The variable that an entry reads its secret from. With no source given, the usual one."""
    if entry.anonymous or entry.api_key:
        return entry.api_key_env
    return entry.api_key_env or provider.key_variable


def endpoint_variable(provider: type[AnyProvider], entry: KeyEntry) -> str | None:
    return entry.endpoint_env or provider.endpoint_variable


def find_secrets(
    provider: type[AnyProvider], entry: KeyEntry, variables: Variables
) -> tuple[list[str], Origin]:
    """The secrets in an entry's first source that has any, those it lists as removed included."""
    literal = entry.api_key.get_secret_value() if entry.api_key else ""
    name = key_variable(provider, entry)
    for text, origin in variables.candidates(name, literal=literal, stored_only=entry.stored_only):
        if secrets := keys_for(provider, text):
            return secrets, origin
    return [], "none"


def marked(entry: KeyEntry, mark: str) -> list[str]:
    return [item.removeprefix(mark) for item in entry.removed if item.startswith(mark)]


def uses(entry: KeyEntry, secret: str) -> bool:
    only = marked(entry, ONLY)
    return digest(secret) in only if only else digest(secret) not in entry.removed


def key_revision(key: Key | BrokenKey) -> str:
    """Tells a key from another that has taken its id."""
    return digest(key.provider, key.credential.secret, key.credential.endpoint)[:8]


def check_credential(provider: type[AnyProvider], credential: Credential) -> None:
    """Raise `CredentialError` if the credential cannot be right."""
    for field, part in (("secret", "key"), ("endpoint", "endpoint")):
        text = getattr(credential, field)
        if len(text) > _MAX_SECRET_CHARS:
            problem = Message("secret_too_long", part=part, limit=_MAX_SECRET_CHARS)
            raise CredentialError(problem, field=field)
        if variable := _UNEXPANDED.search(text):
            name = next(filter(None, variable.groups()))
            problem = Message("secret_unexpanded", part=part, variable=name)
            raise CredentialError(problem, field=field)
        if text and not _FITS_A_HEADER.fullmatch(text):
            raise CredentialError(Message("secret_not_ascii", part=part), field=field)
    if "://" in credential.secret:
        raise CredentialError(Message("key_is_address"))
    if "***" in credential.secret:
        raise CredentialError(Message("key_is_masked"))
    provider.check(credential)


def pool_id(snapshot: Snapshot) -> str:
    """Equal for the processes of a machine that pass requests on to the same place."""
    relays = (setup for setup in snapshot.setups.values() if setup.provider.relays)
    return digest(socket.gethostname(), *(key.fingerprint for s in relays for key in s.keys))


class KeyFinder:
    """Resolves the entries of all providers, keeping ids unique and noting every secret seen."""

    def __init__(self, variables: Variables, chosen_ids: set[str]) -> None:
        self._variables = variables
        self._taken_ids = set(chosen_ids)
        self._last_suffix: dict[str, int] = {}
        self.secrets: set[str] = set()

    def keys(self, provider: AnyProvider, entries: Sequence[KeyEntry]) -> list[Key | BrokenKey]:
        """The keys of `entries`. Of those with the same credential, the first stands for all."""
        seen: set[str] = set()
        picked = {key_variable(type(provider), e) for e in entries if marked(e, ONLY)}
        return [key for entry in entries for key in self._keys_of(provider, entry, seen, picked)]

    def _keys_of(
        self, provider: AnyProvider, entry: KeyEntry, seen: set[str], picked: set[str | None]
    ) -> Iterator[Key | BrokenKey]:
        kind = type(provider)
        server = kind.anonymous_tier if entry.anonymous else None
        address = server(provider.settings).address if server else provider.address
        if entry.anonymous or kind.key_variable is None:
            secrets: list[str] = [""]
            origin: Origin = "none"
        else:
            secrets, origin = find_secrets(kind, entry, self._variables)
        endpoint = self._variables.value(
            endpoint_variable(kind, entry), stored_only=entry.stored_only
        )
        self.secrets.update(secrets, [endpoint])
        only = marked(entry, ONLY)
        used = [
            (number if len(secrets) > 1 and not only else None, secret)
            for number, secret in enumerate(secrets, 1)
            if uses(entry, secret)
        ]
        if secrets and not (used or only) and key_variable(kind, entry) in picked:
            return  # Each key has an entry of its own. This one waits for any that is added.
        if message := self._missing(provider, entry, bool(used), bool(endpoint)):
            key_id = self._id(kind, entry, None)
            yield BrokenKey(key_id, kind.name, entry, AttemptCode.CREDENTIAL_MISSING, message)
            return
        for number, secret in used:
            fingerprint = digest(kind.name, address, secret, endpoint)
            if fingerprint not in seen:
                seen.add(fingerprint)
                key_id = self._id(kind, entry, number)
                credential = Credential(secret, endpoint)
                yield self._checked(
                    kind, Key(key_id, kind.name, entry, credential, origin, fingerprint)
                )

    def _checked(self, provider: type[AnyProvider], key: Key) -> Key | BrokenKey:
        try:
            if key.credential.secret:
                check_credential(provider, key.credential)
            self.secrets.update(key.credential.secrets())
        except ValueError as error:
            names = key_variable(provider, key.entry), endpoint_variable(provider, key.entry)
            variables, why = tuple(filter(None, names)) or ("api_key",), message_of(error)
            message = Message("secret_unusable", title=provider.title, variables=variables, why=why)
            code: Final = AttemptCode.KEY_RESOLVE_FAILED
            return BrokenKey(key.id, key.provider, key.entry, code, message, key.credential)
        return key

    def _missing(
        self, provider: AnyProvider, entry: KeyEntry, has_secret: bool, has_endpoint: bool
    ) -> str | None:
        """What to tell the user, if a part of the credential is not there."""
        kind = type(provider)
        if (kind.key_variable is None or kind.relays) and not provider.address:
            return (
                f"{kind.title} has no address. Set providers.{kind.name}.base_url in config.toml."
            )
        names = [] if has_secret else [key_variable(kind, entry) or "api_key"]
        if not has_endpoint and (name := endpoint_variable(kind, entry)):
            names.append(name)
        if not names:
            return None
        code = "stored_secret_missing" if entry.stored_only else "secret_missing"
        message = Message(code, title=kind.title, variables=tuple(names), provider=kind.name)
        if not has_secret and self._variables.value(names[0], stored_only=entry.stored_only):
            return f"{names[0]} holds only searchpool client tokens or removed keys. {message}"
        return message

    def _id(self, provider: type[AnyProvider], entry: KeyEntry, number: int | None) -> str:
        if entry.id and number is None:
            return entry.id
        unnamed = f"{provider.name}-anonymous" if entry.anonymous else provider.name
        wanted = entry.id or key_variable(provider, entry) or unnamed
        key_id = wanted = f"{wanted}-{number}" if number else wanted
        while key_id in self._taken_ids:
            self._last_suffix[wanted] = self._last_suffix.get(wanted, 1) + 1
            key_id = f"{wanted}-{self._last_suffix[wanted]}"
        self._taken_ids.add(key_id)
        return key_id
