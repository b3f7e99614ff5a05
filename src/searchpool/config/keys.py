"""Adding, changing and removing keys in a `Draft`.

A `SettingsError` from here names the argument or field at fault, such as `secret` or `rpm`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from searchpool.config.credentials import TOKEN_PREFIX, digest, split_keys, trim
from searchpool.config.edit import Draft, put
from searchpool.config.key_paste import pasted_endpoint, pasted_keys
from searchpool.config.problems import SettingsError, UnknownKeyError, validated
from searchpool.config.proxies import proxy_variables
from searchpool.config.resolve import (
    ONLY,
    STATE_URL_VARIABLE,
    WAS,
    all_keys,
    bind,
    check_credential,
    discover,
    endpoint_variable,
    entry_variables,
    find_secrets,
    key_revision,
    key_variable,
    keys_for,
    marked,
    uses,
)
from searchpool.config.schema import known_provider, unusable_settings
from searchpool.config.snapshot import BrokenKey, Key
from searchpool.errors import ConfigError, did_you_mean, printable
from searchpool.messages import Message, message_of
from searchpool.models import AttemptCode
from searchpool.providers import PROVIDERS
from searchpool.providers.base import AnyProvider, Credential, CredentialError
from searchpool.providers.settings import KeyEntry


def key_lists(draft: Draft) -> dict[str, "KeyList"]:
    counts = Counter[str]()
    lists = {}
    for name, (entries, keys) in all_keys(draft.config(), draft.variables).items():
        provider = PROVIDERS[name]
        counts.update(name for entry in entries for name in entry_variables(provider, entry))
        lists[name] = KeyList(draft, provider, entries, keys, counts)
    return lists


def checked_entry(fields: Mapping[str, Any]) -> KeyEntry:
    return validated(KeyEntry, fields)


class KeyList:
    """Keeps `entries` and the document in step. `keys` is as it was before any edit."""

    def __init__(
        self,
        draft: Draft,
        provider: type[AnyProvider],
        entries: list[KeyEntry],
        keys: list[Key | BrokenKey],
        counts: Counter[str],
    ) -> None:
        self.provider = provider
        self.entries = entries
        self.keys = keys
        self._draft = draft
        self._uses = counts
        """How many entries, of any provider, read each variable."""

    @property
    def is_written(self) -> bool:
        """Whether the config has the list, as against its being found in the usual variables."""
        return "keys" in self._draft.table("providers", self.provider.name, create=False)

    def write_out(self) -> None:
        """Put a list that was only discovered in the config, so that a missing key is an error."""
        self._rows()

    def position(self, entry: KeyEntry) -> int:
        return next(index for index, other in enumerate(self.entries) if other is entry)

    def is_shared(self, variable: str | None) -> bool:
        return self._uses[variable or ""] > 1

    def is_taken(self, variable: str) -> bool:
        return bool(self._uses[variable] or self._draft.variables.value(variable))

    def free_names(self, usual: str) -> Iterator[str]:
        names = (usual if number == 1 else f"{usual}_{number}" for number in count(1))
        return (name for name in names if not self.is_taken(name))

    def credentials(self, entry: KeyEntry) -> list[Credential]:
        """What an entry gives now, also where an earlier entry gives the same."""
        variables = self._draft.variables
        name = endpoint_variable(self.provider, entry)
        endpoint = variables.value(name, stored_only=entry.stored_only)
        secrets, _ = find_secrets(self.provider, entry, variables)
        return [Credential(s, endpoint) for s in secrets if uses(entry, s)]

    def append(self, entry: KeyEntry) -> None:
        self.insert(len(self.entries), entry)

    def insert(self, position: int, entry: KeyEntry) -> None:
        _insert(self._rows(), position, entry)
        self.entries.insert(position, entry)
        self._uses.update(entry_variables(self.provider, entry))

    def change(self, position: int, changes: Mapping[str, Any]) -> None:
        """Set fields of an entry, where None unsets one. Secrets that it stops reading go."""
        old = self.entries[position]
        fields = {**old.model_dump(exclude_unset=True), **changes}
        new = checked_entry({name: value for name, value in fields.items() if value is not None})
        row, written = self._rows()[position], _as_row(new)
        for name in changes:
            if name in written:
                put(row, name, written[name], name)
            elif name in row:
                del row[name]
        self.entries[position] = new
        self._uses.update(entry_variables(self.provider, new))
        self._release(old)

    def delete(self, position: int) -> None:
        """Delete an entry, and the stored secrets that no other entry reads."""
        rows = self._rows()
        del rows[position]
        if isinstance(rows, AoT) and not rows:  # Or the list would count as not given.
            table = self._draft.table("providers", self.provider.name)
            del table["keys"]
            table["keys"] = []
        self._release(self.entries.pop(position))

    def drop_unwritten(self, entry: KeyEntry) -> None:
        """Leave an entry out of a list that is not written yet. Its variables stay."""
        del self.entries[self.position(entry)]
        self._uses.subtract(entry_variables(self.provider, entry))

    def withdraw(self, position: int, secret: str) -> None:
        """Stop an entry from using one of its variable's keys. The others keep their numbers."""
        self.change(position, {"removed": (*self.entries[position].removed, digest(secret))})

    def _release(self, entry: KeyEntry) -> None:
        for name in entry_variables(self.provider, entry):
            self._uses[name] -= 1
            if not self._uses[name]:
                self._draft.forget(name)

    def _rows(self) -> Any:
        """The list in the document, first written out if it was only discovered."""
        table = self._draft.table("providers", self.provider.name)
        if "keys" not in table:
            table["keys"] = tomlkit.array()
            for position, entry in enumerate(self.entries):
                _insert(table["keys"], position, entry)
        return table["keys"]


def _insert(rows: Any, position: int, entry: KeyEntry) -> None:
    row = tomlkit.table() if isinstance(rows, AoT) else tomlkit.inline_table()
    row.update(_as_row(entry))
    if not rows and not isinstance(rows, AoT) and "#" not in rows.as_string():
        rows.multiline(True)
    rows.insert(position, row)


def _as_row(entry: KeyEntry) -> dict[str, Any]:
    row = entry.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if entry.api_key:
        row["api_key"] = entry.api_key.get_secret_value()
    whole = {n: int(v) for n, v in row.items() if isinstance(v, float) and v.is_integer()}
    return row | whole


_IDS_SUGGESTED_FROM = 20


def list_keys(draft: Draft) -> list[Key | BrokenKey]:
    """Every key that can be edited, those of disabled providers included."""
    return [key for keys in key_lists(draft).values() for key in keys.keys]


def add_key(
    draft: Draft,
    provider: str,
    *,
    secret: str = "",
    endpoint: str = "",
    base_url: str | None = None,
    fields: Mapping[str, Any] | None = None,
    on_skip: Callable[[str], None] = lambda _: None,
) -> list[str]:
    """Add a key beside those in use, and return its id: several, if `secret` holds several.

    `fields` are those of `KeyEntry`. With no `secret`, the entry must be anonymous, name its
    variable, or belong to a provider that takes no key. `on_skip` is told of each of several
    keys that is in the pool already.
    """
    try:
        name = known_provider(provider)
    except ValueError as error:
        raise SettingsError({"provider": str(error)}) from None
    keys = key_lists(draft)[name]
    kind = keys.provider
    secrets, endpoint = pasted_keys(secret, kind), pasted_endpoint(endpoint, kind)
    secret = ",".join(secrets)
    draft.entered.update(secrets, [endpoint])
    given = {field: value for field, value in (fields or {}).items() if value is not None}
    _drop_placeholders(keys)
    given = checked_fields(draft, keys, KeyEntry(), given, secret=secret, endpoint=endpoint)
    entry = checked_entry(given)
    if base_url is not None:
        draft.set(f"providers.{name}.base_url", base_url)
    if kind.relays:
        _prepare_relay(draft, keys)
    first = len(keys.entries)

    if entry.anonymous or kind.key_variable is None:
        _add_keyless(draft, keys, entry, has_secret=bool(secrets))
    elif not secrets and not entry.api_key_env:
        raise SettingsError({"secret": Message("enter_key", title=kind.title)})
    else:
        if kind.endpoint_variable:
            given["endpoint_env"] = entry.endpoint_env or (
                next(keys.free_names(kind.endpoint_variable))
                if endpoint
                else kind.endpoint_variable
            )
            if endpoint:
                draft.store(given["endpoint_env"], endpoint)
        known = _add_secrets(draft, keys, given, secrets)
        for number, new_secret in enumerate(secrets, 1):
            if new_secret in known:
                count, key_id = len(secrets), known[new_secret]
                on_skip(Message("key_skipped", number=number, count=count, id=key_id))

    added = key_lists(draft)[name]
    new = {id(entry) for entry in added.entries[first:]}
    return [key.id for key in added.keys if id(key.entry) in new]


def update_key(
    draft: Draft,
    key_id: str,
    *,
    secret: str = "",
    endpoint: str = "",
    fields: Mapping[str, Any] | None = None,
) -> str:
    """Change one key, and return its id. A blank `secret` or `endpoint` is kept.

    So is any field left out. A field set to None returns to its default.
    """
    keys, key = _find(draft, key_id)
    kind, fields = keys.provider, fields or {}
    secrets, endpoint = pasted_keys(secret, kind), pasted_endpoint(endpoint, kind)
    draft.entered.update(secrets, [endpoint])
    if len(secrets) > 1:
        raise SettingsError({"secret": Message("enter_one_key")})
    if secrets and (key.entry.anonymous or kind.key_variable is None):
        raise SettingsError({"secret": "This entry takes no secret. Add a key instead."})
    if not (secrets or endpoint or fields):
        return key.id
    with sparing_others(draft, key):
        keys, key = _find_alone(draft, key_id)
        position = keys.position(key.entry)
        _update(draft, keys, key, "".join(secrets), endpoint, fields)
        keys = key_lists(draft)[key.provider]
        ids = [other.id for other in keys.keys if other.entry is keys.entries[position]]
    return ids[0] if ids else key.id


def clear_secret(draft: Draft, key_id: str) -> None:
    """Keep a key's entry, but with no secret."""
    keys, key = _find(draft, key_id)
    usual = keys.provider.key_variable
    if key.entry.anonymous or usual is None:
        raise SettingsError({"secret": "This entry has no secret. Remove it instead."})
    with sparing_others(draft, key):
        keys, key = _find_alone(draft, key_id)
        _stop_using(draft, keys, key.credential, keep=key.entry)
        name = key_variable(keys.provider, key.entry)
        changes: dict[str, Any] = {"api_key": None, "removed": history(keys, key) or None}
        if name is None or keys.is_shared(name) or name in draft.variables.environ:
            changes |= {"id": key.id, "api_key_env": next(keys.free_names(usual))}
        keys.change(keys.position(key.entry), changes)
        draft.forget(changes.get("api_key_env") or name or "")


def remove_key(draft: Draft, key_id: str) -> Key | BrokenKey:
    """Stop using a key, wherever its secret comes from, and delete what is stored for it alone."""
    keys, key = _find(draft, key_id)
    with sparing_others(draft, key):
        if key.credential.secret:
            _stop_using(draft, keys, key.credential)
        else:
            keys.delete(keys.position(key.entry))
    # With nothing left to shut out, the usual variables may be found again, as at the start.
    ours = isinstance(key, Key) and key.origin != "environment" and keys.provider.discovered
    if ours and not keys.entries and not discover(keys.provider, draft.variables):
        del draft.table("providers", key.provider)["keys"]
        _drop_implied_tables(draft.table("providers"))
        _drop_implied_tables(draft.table())
    return key


def find_key(draft: Draft, key_id: str, revision: str | None = None) -> Key | BrokenKey:
    """The key with this id. With the `key_revision` that was seen, only if it is still that key."""
    _, key = _find(draft, key_id)
    if revision not in (None, key_revision(key)):
        raise ConfigError(Message("key_changed", id=key.id))
    return key


def _find_alone(draft: Draft, key_id: str) -> tuple[KeyList, Key | BrokenKey]:
    separate(draft, *_find(draft, key_id))
    return _find(draft, key_id)


def _find(draft: Draft, key_id: str) -> tuple[KeyList, Key | BrokenKey]:
    found = {key.id: (keys, key) for keys in key_lists(draft).values() for key in keys.keys}
    if key_id in found:
        return found[key_id]
    # The id is not repeated, since a secret is easily given in its place.
    if not found:
        raise UnknownKeyError(Message("no_keys_yet"))
    few = len(found) <= _IDS_SUGGESTED_FROM
    advice = did_you_mean(key_id, found) if few else "To see them, run: searchpool keys list"
    raise UnknownKeyError(Message("unknown_key", hint=advice))


def _drop_implied_tables(parent: Any) -> None:
    """A table that only `[[providers.NAME.keys]]` named leaves the text with its last entry."""
    for name, table in list(parent.items()):
        if isinstance(table, Table) and not table and table.is_super_table():
            del parent[name]


def _drop_placeholders(keys: KeyList) -> None:
    """An entry that only stands for a missing variable is not worth writing down."""
    if not keys.is_written:
        for key in keys.keys:
            if isinstance(key, BrokenKey) and key.code is AttemptCode.CREDENTIAL_MISSING:
                keys.drop_unwritten(key.entry)


def _prepare_relay(draft: Draft, keys: KeyList) -> None:
    """A team's pool goes before one's own keys, unless an order was chosen."""
    kind, config = keys.provider, draft.config()
    if not bind(kind, config, draft.variables).address:
        raise SettingsError({"base_url": Message("enter_address", title=kind.title)})
    if not keys.entries and "provider_priority" not in config.model_fields_set:
        draft.set("provider_priority", [kind.name, *config.provider_priority])


def _add_keyless(draft: Draft, keys: KeyList, entry: KeyEntry, *, has_secret: bool) -> None:
    if has_secret:
        raise SettingsError({"secret": "This entry takes no secret. Leave it out."})
    if any(other.anonymous == entry.anonymous for other in keys.entries):
        raise SettingsError({"provider": Message("keyless_exists")})
    keys.append(entry)
    if not entry.anonymous and not bind(keys.provider, draft.config(), draft.variables).address:
        raise SettingsError({"base_url": Message("enter_address", title=keys.provider.title)})


def _add_secrets(
    draft: Draft, keys: KeyList, given: dict[str, Any], secrets: list[str]
) -> dict[str, str]:
    """Each secret gets a variable and an entry of its own, unless one name was given for all.

    Returns the ids of those that were there already, by secret.
    """
    entry = checked_entry(given)
    if not secrets:
        if any(key_variable(keys.provider, other) == entry.api_key_env for other in keys.entries):
            raise SettingsError({"api_key_env": Message("variable_read")})
        known = check_duplicates(keys, keys.credentials(entry))
        keys.append(entry)
        return known
    known = check_new_secrets(draft, keys, entry, secrets)
    secrets = [secret for secret in secrets if secret not in known]
    names = keys.free_names(keys.provider.key_variable or "")
    for value in [",".join(secrets)] if entry.id or entry.api_key_env else secrets:
        name = entry.api_key_env or next(names)
        draft.store(name, value)
        keys.append(checked_entry(given | {"api_key_env": name}))
    return known


def _update(
    draft: Draft,
    keys: KeyList,
    key: Key | BrokenKey,
    secret: str,
    endpoint: str,
    fields: Mapping[str, Any],
) -> None:
    position, past = keys.position(key.entry), history(keys, key)
    changes = checked_fields(draft, keys, key.entry, fields, secret=secret, endpoint=endpoint)
    is_renamed = not changes.keys().isdisjoint(("id", *VARIABLE_FIELDS))
    if changes:
        _change_fields(draft, keys, key, changes)
    if endpoint:
        _store_for(draft, keys, position, "endpoint_env", endpoint)
    present = keys.credentials(keys.entries[position])
    if secret and all(secret != credential.secret for credential in present):
        check_new_secrets(draft, keys, keys.entries[position], [secret])
        if len(present) > 1:  # They had no ids to tell them apart by, and would all be lost.
            raise SettingsError({"secret": Message("variable_taken")})
        _store_for(draft, keys, position, "api_key_env", secret)
        if keys.entries[position].api_key_env != key.entry.api_key_env and not is_renamed:
            keys.change(position, {"id": key.id})
    elif endpoint:
        for credential in present:
            check_form(keys, credential)
    if past and (is_renamed or secret or endpoint):
        marks = dict.fromkeys((*keys.entries[position].removed, *past))
        keys.change(position, {"removed": tuple(marks)})


def _change_fields(
    draft: Draft, keys: KeyList, key: Key | BrokenKey, changes: dict[str, Any]
) -> None:
    """Renaming a variable takes its stored value along, or leaves it if the new one has its own."""
    old, left = key.entry, {}
    before = key_variable(keys.provider, old), endpoint_variable(keys.provider, old)
    for field, name in zip(VARIABLE_FIELDS, before, strict=True):
        value = draft.variables.stored.get(name or "")
        if field not in changes:
            continue
        if field == "api_key_env" and marked(old, ONLY):
            changes["removed"] = history(keys, key) or None
            value = value and key.credential.secret
        if name and value:
            renamed = (changes[field] or "").strip()
            if renamed and not keys.is_taken(renamed):
                draft.store(renamed, value)
            elif draft.variables.value(renamed) != value:
                left[name] = draft.variables.stored[name]
    keys.change(keys.position(old), changes)
    for name, value in left.items():
        draft.store(name, value)


def _store_for(draft: Draft, keys: KeyList, position: int, field: str, value: str) -> None:
    """Store half of an entry's credential, under a new name if another entry reads the old one."""
    kind, entry = keys.provider, keys.entries[position]
    if field == "api_key_env":
        name, usual = key_variable(kind, entry), kind.key_variable
        past = tuple(item for item in entry.removed if item.startswith(WAS))
        changes: dict[str, Any] = {"api_key": None} if entry.api_key else {}
        if past != entry.removed:
            changes["removed"] = past or None
    else:
        name, usual, changes = endpoint_variable(kind, entry), kind.endpoint_variable, {}
    if name is None or keys.is_shared(name) or (field == "api_key_env" and marked(entry, ONLY)):
        name = changes[field] = next(keys.free_names(usual or ""))
    if changes:
        keys.change(position, changes)
    draft.store(name, value)


def _stop_using(
    draft: Draft, keys: KeyList, credential: Credential, *, keep: KeyEntry | None = None
) -> None:
    """Take a credential from every entry that gives it, or a duplicate would take its place."""
    for entry in list(keys.entries):
        if credential in keys.credentials(entry):
            spread(draft, keys, entry)
    for position, entry in reversed(list(enumerate(keys.entries))):
        given = keys.credentials(entry)
        if credential not in given:
            continue
        if len(given) > 1:
            keys.withdraw(position, credential.secret)
        elif entry is not keep:
            keys.delete(position)


VARIABLE_FIELDS = ("api_key_env", "endpoint_env")
_MANAGED_FIELDS = ("api_key", "stored_only", "removed")


def checked_fields(
    draft: Draft,
    keys: KeyList,
    old: KeyEntry,
    fields: Mapping[str, Any],
    *,
    secret: str,
    endpoint: str,
) -> dict[str, Any]:
    """The fields that differ from `old`, once it is clear that they take nothing from another."""
    kind = keys.provider
    problems = {printable(n): "This cannot be set here." for n in _MANAGED_FIELDS if n in fields}
    new = checked_entry({name: value for name, value in fields.items() if value is not None})
    changes = {n: fields[n] for n in fields if getattr(new, n, None) != getattr(old, n, None)}
    unusable = unusable_settings(new, kind.name)
    if endpoint and not kind.endpoint_variable:
        unusable.append("endpoint")
    problems |= dict.fromkeys(unusable, f"{kind.title} has no use for it. Leave it out.")
    if changes.get("id") and any(
        key.id == new.id and key.entry is not old
        for other in key_lists(draft).values()
        for key in other.keys
    ):
        problems["id"] = Message("id_taken")
    own = {key_variable(kind, entry) for entry in keys.entries}
    own |= {endpoint_variable(kind, entry) for entry in keys.entries}
    for field, value in zip(VARIABLE_FIELDS, (trim(secret), endpoint), strict=True):
        name = getattr(new, field)
        if name is None or field not in changes:
            continue
        stored = trim(draft.variables.stored.get(name, ""))
        in_use = draft.variables.value(name) if name in own else stored
        if _gives_a_setting(name):
            problems[field] = Message("variable_is_setting")
        elif value and in_use not in ("", value):
            problems[field] = Message("variable_taken")
        elif draft.remote and stored and not value and name not in own:
            problems[field] = Message("variable_foreign")
    if problems:
        raise SettingsError(problems)
    if draft.remote and not changes.keys().isdisjoint(VARIABLE_FIELDS):
        changes["stored_only"] = True
    return changes


def _gives_a_setting(variable: str) -> bool:
    """A "key" stored under such a name could send the real ones through a proxy."""
    own = (name for provider in PROVIDERS.values() for name in provider.setting_variables.values())
    return variable in (STATE_URL_VARIABLE, *own) or bool(proxy_variables({variable: "set"}))


def check_new_secrets(
    draft: Draft, keys: KeyList, entry: KeyEntry, secrets: list[str]
) -> dict[str, str]:
    """The ids of those that are in the pool already, by secret. If all are, they are refused."""
    if keys_for(keys.provider, ",".join(secrets)) != secrets:
        raise SettingsError({"secret": Message("key_is_token", prefix=TOKEN_PREFIX)})
    name = endpoint_variable(keys.provider, entry)
    endpoint = draft.variables.value(name, stored_only=entry.stored_only)
    if name and not endpoint:
        raise SettingsError({"endpoint": Message("enter_endpoint", title=keys.provider.title)})
    credentials = [Credential(secret, endpoint) for secret in secrets]
    for credential in credentials:
        check_form(keys, credential)
    return check_duplicates(keys, credentials)


def check_form(keys: KeyList, credential: Credential) -> None:
    try:
        check_credential(keys.provider, credential)
    except CredentialError as error:
        raise SettingsError({error.field: Message("clause", text=message_of(error))}) from None


def check_duplicates(keys: KeyList, credentials: list[Credential]) -> dict[str, str]:
    known = {key.credential: key.id for key in keys.keys}
    ids = {c.secret: known[c] for c in credentials if c in known}
    if ids and len(ids) == len(credentials):
        raise SettingsError({"secret": Message("key_exists", id=", ".join(ids.values()))})
    return ids


def history(keys: KeyList, key: Key | BrokenKey) -> tuple[str, ...]:
    """The marks by which a key keeps its spend, whatever becomes of its name and secret."""
    earlier = marked(key.entry, WAS)
    if isinstance(key, Key) and any(e.monthly_allowance is not None for e in keys.entries):
        earlier.append(key.fingerprint)
    return tuple(WAS + fingerprint for fingerprint in dict.fromkeys(earlier))


def spread(draft: Draft, keys: KeyList, entry: KeyEntry) -> bool:
    """Make an entry for each of `entry`'s keys, if it has several and they are ours to move."""
    name = key_variable(keys.provider, entry)
    secrets, origin = find_secrets(keys.provider, entry, draft.variables)
    ours = origin == "config" or (origin == "credentials" and not keys.is_shared(name))
    used = [credential.secret for credential in keys.credentials(entry)]
    if not ours or len(secrets) < 2 or not used:
        return False
    named = {key.credential.secret: key for key in keys.keys if key.entry is entry}
    first = keys.position(entry)
    for position, secret in enumerate(used, first):
        key = named.get(secret)
        past = history(keys, key) if key else ()
        own: dict[str, Any] = {"id": key.id if key else None, "removed": past or None}
        if origin == "config" or not name:
            own |= {"api_key": secret, "api_key_env": None}
        elif position == first:
            tokens = [s for s in split_keys(draft.variables.stored[name]) if s not in secrets]
            draft.store(name, ",".join([secret, *tokens]))
        else:
            own |= {"api_key": None, "api_key_env": next(keys.free_names(name))}
            draft.store(own["api_key_env"], secret)
        if position == first:
            keys.change(first, own)
        else:
            keys.insert(position, _like(entry, own))
    return True


def separate(draft: Draft, keys: KeyList, key: Key | BrokenKey) -> None:
    """A variable that is not ours to edit stays as it is, and the key's entry picks from it."""
    entry, secret = key.entry, key.credential.secret
    if not secret or spread(draft, keys, entry) or marked(entry, ONLY):
        return
    if len(find_secrets(keys.provider, entry, draft.variables)[0]) > 1:
        position = keys.position(entry)
        own = {"id": key.id, "removed": (ONLY + digest(secret), *history(keys, key))}
        keys.insert(position + 1, _like(entry, own))
        keys.withdraw(position, secret)


@contextmanager
def sparing_others(draft: Draft, edited: Key | BrokenKey) -> Iterator[None]:
    """Afterwards no other key has moved up to a freed name, and no entry is left emptied."""
    before = {
        (key.provider, key.credential): key.id
        for keys in key_lists(draft).values()
        for key in keys.keys
        if key.credential.secret and key.id != edited.id
    }
    yield
    for keys in key_lists(draft).values():
        for key in keys.keys:
            secrets, _ = find_secrets(keys.provider, key.entry, draft.variables)
            name = before.get((key.provider, key.credential), key.id)
            if name != key.id and len(secrets) == 1:
                keys.change(keys.position(key.entry), {"id": name})
            elif edited.credential.secret in secrets and not keys.credentials(key.entry):
                keys.delete(keys.position(key.entry))


def _like(entry: KeyEntry, own: dict[str, Any]) -> KeyEntry:
    fields = entry.model_dump(exclude_unset=True) | own
    return checked_entry({name: value for name, value in fields.items() if value is not None})
