"""Adding, changing and removing keys in a `Draft`.

One entry of a `keys` list can give several keys, and a provider with no list finds its keys in the
usual variables. An edit therefore first gives its key an entry of its own, in a list that is
written out (`_editing`). What remains is to change or delete that entry. A secret that lives in
the environment is never copied to a file.

A `SettingsError` from here names the argument or field at fault, such as `secret` or `rpm`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from tomlkit.items import AoT

from searchpool.config import resolve
from searchpool.config.credentials import TOKEN_PREFIX, digest, split_keys
from searchpool.config.edit import Draft, insert_row, put
from searchpool.config.key_paste import pasted_endpoint, pasted_keys
from searchpool.config.problems import SettingsError, UnknownKeyError, validated
from searchpool.config.proxies import PROXY_VARIABLES
from searchpool.config.resolve import ONLY, WAS, endpoint_variable, key_variable, marked
from searchpool.config.schema import known_provider, providers_of, unusable_settings
from searchpool.config.snapshot import BrokenKey, Key
from searchpool.errors import ConfigError, did_you_mean
from searchpool.messages import Message, message_of
from searchpool.providers import BUILT_IN, plugin_names
from searchpool.providers.base import AnyProvider, Credential, CredentialError
from searchpool.providers.settings import KeyEntry

_VARIABLE_FIELDS = {"api_key_env": key_variable, "endpoint_env": endpoint_variable}
"""The fields that name a variable, each with the function that supplies its default."""
_MANAGED_FIELDS = ("api_key", "stored_only", "removed")
_MOST_IDS_SUGGESTED = 20


@dataclass(eq=False)
class KeyList:
    """One provider's `keys` list. Its methods change `entries` and the draft together."""

    draft: Draft
    provider: type[AnyProvider]
    entries: list[KeyEntry]
    keys: list[Key | BrokenKey]
    """The keys that the entries gave when the list was read. Changes do not update them."""
    all_lists: Mapping[str, "KeyList"]

    @property
    def is_written(self) -> bool:
        """Whether `config.toml` has the list. If not, it was found in the usual variables."""
        return "keys" in self.draft.table_of(self.provider.name, create=False)

    def write_out(self) -> Any:
        """Put the list in `config.toml` if it is not there yet, and return its rows."""
        table = self.draft.table_of(self.provider.name)
        if "keys" not in table:
            table["keys"] = []
            for position, entry in enumerate(self.entries):
                insert_row(table["keys"], position, _as_row(entry))
        return table["keys"]

    def insert(self, entry: KeyEntry, after: KeyEntry | None = None) -> KeyEntry:
        position = self.position(after) + 1 if after else len(self.entries)
        insert_row(self.write_out(), position, _as_row(entry))
        self.entries.insert(position, entry)
        return entry

    def change(self, entry: KeyEntry, changes: Mapping[str, Any]) -> KeyEntry:
        """Set an entry's fields, or with None unset them. Returns the entry as it is now."""
        position, changed = self.position(entry), _with_fields(entry, changes)
        row, values = self.write_out()[position], _as_row(changed)
        for name in changes:
            if name in values:
                put(row, name, values[name])
            elif name in row:
                del row[name]
        self.entries[position] = changed
        return changed

    def delete(self, entry: KeyEntry) -> None:
        """Delete an entry, and the stored variables that no other entry reads."""
        position, rows = self.position(entry), self.write_out()
        del rows[position], self.entries[position]
        if isinstance(rows, AoT) and not rows:  # No [[tables]] at all would mean no list.
            table = self.draft.table_of(self.provider.name)
            del table["keys"]
            table["keys"] = []
        for name in set(resolve.entry_variables(self.provider, entry)) - self.readers().keys():
            self.draft.stored.pop(name, None)

    def position(self, entry: KeyEntry) -> int:
        return next(index for index, other in enumerate(self.entries) if other is entry)

    def readers(self) -> Counter[str]:
        """How many entries, of any provider, read each variable."""
        return Counter(name for keys in self.all_lists.values() for name in keys.variables())

    def variables(self) -> list[str]:
        return [n for entry in self.entries for n in resolve.entry_variables(self.provider, entry)]

    def free_names(self, usual: str | None) -> Iterator[str]:
        """Of `usual`, `usual_2` and so on, the variables that are neither set nor read."""
        read = self.readers()
        names = (f"{usual}_{number}".removesuffix("_1") for number in count(1))
        return (name for name in names if not (read[name] or self.draft.variables.value(name)))

    def secrets(self, entry: KeyEntry) -> list[str]:
        """Every secret in an entry's source, including those that it does not use."""
        return resolve.find_secrets(self.provider, entry, self.draft.variables)[0]

    def credentials(self, entry: KeyEntry) -> list[Credential]:
        """The credentials that an entry gives now, including duplicates of an earlier entry's."""
        endpoint = resolve.find_endpoint(self.provider, entry, self.draft.variables)
        return [Credential(s, endpoint) for s in self.secrets(entry) if resolve.uses(entry, s)]


def key_lists(draft: Draft) -> dict[str, KeyList]:
    lists: dict[str, KeyList] = {}
    known = providers_of(config := draft.config())
    for name, (entries, keys) in resolve.all_keys(config, draft.variables).items():
        lists[name] = KeyList(draft, known[name], entries, keys, lists)
    return lists


def list_keys(draft: Draft) -> list[Key | BrokenKey]:
    """Every key that can be edited, including those of disabled providers."""
    return [key for keys in key_lists(draft).values() for key in keys.keys]


def find_key(draft: Draft, key_id: str, revision: str | None = None) -> Key | BrokenKey:
    """The key with this id. If its `key_revision` is given, it must still have that secret."""
    _, key = _find(draft, key_id)
    if revision not in (None, resolve.key_revision(key)):
        raise ConfigError(Message("key_changed", id=key.id))
    return key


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
    """Add the keys in `secret` after those in use, and return their ids.

    `fields` are those of `KeyEntry`. With no `secret`, the entry must be anonymous, name its
    variable, or belong to a provider that takes no key. If only some of the keys are in the pool
    already, `on_skip` gets a message about each of them.
    """
    kind = provider_to_add(draft, provider)
    if kind.problem:
        raise ConfigError(kind.problem)
    keys = key_lists(draft)[kind.name]
    secrets, endpoint = _read_pasted(keys, secret, endpoint)
    if not keys.is_written:  # Do not write out an entry that only reports a missing variable.
        for key in keys.keys:
            if isinstance(key, BrokenKey) and not key.credential.secret:
                del keys.entries[keys.position(key.entry)]
    changes = _checked_changes(keys, KeyEntry(), fields or {}, secrets, endpoint)
    entry = _with_fields(KeyEntry(), changes)
    if base_url is not None:
        draft.set(f"providers.{kind.name}.base_url", base_url)
    if not (kind.endpoint_variable or resolve.bind(kind, draft.config(), draft.variables).address):
        raise SettingsError({"base_url": Message("enter_address", title=kind.title)})
    first_new = len(keys.entries)
    if entry.anonymous or not kind.key_variable:
        _add_keyless(keys, entry, secrets)
    else:
        _add_with_secrets(keys, entry, secrets, endpoint, on_skip)
    return _ids_at(draft, kind.name, slice(first_new, None))


def provider_to_add(draft: Draft, name: str) -> type[AnyProvider]:
    """An installed plugin gets a table in the draft, since only the settings can have it loaded."""
    if not providers_of(draft.config()).canonical(name) and name in plugin_names():
        draft.set(f"providers.{name}.kind", name)
    known = providers_of(draft.config())
    try:
        return known[known_provider(name, known)]
    except ValueError as error:
        raise SettingsError({"provider": str(error)}) from None


def label_apart(draft: Draft, key_ids: Iterable[str]) -> None:
    """Give each of these keys that has no `account` label one of its own."""
    for key_id in key_ids:
        if not (key := find_key(draft, key_id)).entry.account:
            label = f"{key.provider}-{resolve.key_revision(key)[:4]}"
            update_key(draft, key_id, fields={"account": label})


def update_key(
    draft: Draft,
    key_id: str,
    *,
    secret: str = "",
    endpoint: str = "",
    fields: Mapping[str, Any] | None = None,
) -> str:
    """Change one key, and return the id that it has afterwards.

    A blank `secret` or `endpoint` is kept, as is a field that is left out. A field that is set to
    None returns to its default.
    """
    keys, key = _find(draft, key_id)
    secrets, endpoint = _read_pasted(keys, secret, endpoint)
    if len(secrets) > 1:
        raise SettingsError({"secret": Message("enter_one_key")})
    if secrets and (key.entry.anonymous or not keys.provider.key_variable):
        raise SettingsError({"secret": "This entry takes no secret. Add a key instead."})
    if not (secrets or endpoint or fields):
        return key_id
    with _editing(draft, key_id) as (keys, key):
        spend_marks = _spend_marks(keys, key)
        changes = _checked_changes(keys, key.entry, fields or {}, secrets, endpoint)
        renames = changes.keys() & {"id", *_VARIABLE_FIELDS}
        entry = _change_fields(keys, key, changes)
        if endpoint:
            entry = _store(keys, entry, "endpoint_env", endpoint)
        present = keys.credentials(entry)
        if secrets and all(credential.secret != secrets[0] for credential in present):
            _check_new_secrets(keys, entry, secrets)
            if len(present) > 1:  # Keys that lacked their endpoint shared one id. Keep them all.
                raise SettingsError({"secret": Message("variable_taken")})
            entry = _store(keys, entry, "api_key_env", secrets[0])
            entry = keys.change(entry, {"api_key": None, "removed": None})
            if entry.api_key_env != key.entry.api_key_env and not renames:
                entry = keys.change(entry, {"id": key.id})
        elif endpoint:
            _check_forms(keys, present)
        if spend_marks and (secrets or endpoint or renames):
            entry = keys.change(entry, {"removed": (*dict.fromkeys(entry.removed + spend_marks),)})
        position = keys.position(entry)
        ids = _ids_at(draft, key.provider, slice(position, position + 1))
    return ids[0] if ids else key_id


def clear_secret(draft: Draft, key_id: str) -> None:
    """Keep a key's entry, but with no secret."""
    with _editing(draft, key_id) as (keys, key):
        if key.entry.anonymous or not keys.provider.key_variable:
            raise SettingsError({"secret": "This entry has no secret. Remove it instead."})
        _delete_duplicates(keys, key)
        changes: dict[str, Any] = {"api_key": None, "removed": _spend_marks(keys, key) or None}
        name = key_variable(keys.provider, key.entry) or ""
        is_own = keys.readers()[name] == 1
        if is_own:
            draft.stored.pop(name, None)
        if not is_own or name in draft.variables.environ:  # The variable still has the secret.
            unused = next(keys.free_names(keys.provider.key_variable))
            changes |= {"id": key.id, "api_key_env": unused}
        keys.change(key.entry, changes)


def remove_key(draft: Draft, key_id: str) -> Key | BrokenKey:
    """Stop using a key, wherever its secret comes from, and delete what is stored for it alone."""
    with _editing(draft, key_id) as (keys, key):
        _delete_duplicates(keys, key)
        keys.delete(key.entry)
    # An empty list shuts out the usual variables. If they hold nothing, go back to having no list.
    keys = key_lists(draft)[key.provider]
    was_stored = isinstance(key, Key) and key.origin != "environment" and keys.provider.discovered
    if was_stored and not keys.entries and not resolve.discover(keys.provider, draft.variables):
        draft.drop_list(key.provider)
    return key


# Giving a key an entry of its own


@contextmanager
def _editing(draft: Draft, key_id: str) -> Iterator[tuple[KeyList, Key | BrokenKey]]:
    """The key, in an entry that gives no other key. Changing it changes no other key's id."""
    for keys in key_lists(draft).values():
        for key in keys.keys:
            # An id that was numbered to be unique, such as exa-2, would move up to a freed name.
            usual_ids = key.entry.id, key_variable(keys.provider, key.entry), key.provider
            if key.id not in usual_ids and [key.credential.secret] == keys.secrets(key.entry):
                keys.change(key.entry, {"id": key.id})
    keys, key = _find(draft, key_id)
    _separate(keys, key.entry, key.credential.secret)
    yield _find(draft, key_id)
    # The entry that the key was taken from may now give nothing, and would be reported as broken.
    keys = key_lists(draft)[key.provider]
    for other in keys.keys:
        if key.credential.secret in keys.secrets(other.entry) and not keys.credentials(other.entry):
            keys.delete(other.entry)


def _separate(keys: KeyList, entry: KeyEntry, secret: str) -> KeyEntry:
    """Split an entry that has several keys, and return the entry that gives only `secret`."""
    name, draft = key_variable(keys.provider, entry) or "", keys.draft
    secrets, origin = resolve.find_secrets(keys.provider, entry, draft.variables)
    if not secret or len(secrets) == 1 or marked(entry, ONLY):
        return entry
    by_secret = {key.credential.secret: key for key in keys.keys if key.entry is entry}

    def identity(secret: str, *marks: str) -> dict[str, Any]:
        key = by_secret.get(secret)  # A duplicate of an earlier entry's key has no id.
        marks += _spend_marks(keys, key) if key else ()
        return {"id": key.id if key else None, "removed": marks or None}

    if origin == "environment" or (origin == "credentials" and keys.readers()[name] > 1):
        # The variable is not ours to change. The old entry skips the key, and a new one picks it.
        rest = keys.change(entry, {"removed": (*entry.removed, digest(secret))})
        return keys.insert(_with_fields(entry, identity(secret, ONLY + digest(secret))), after=rest)
    names, separated, last = keys.free_names(name), {}, None
    for each in [credential.secret for credential in keys.credentials(entry)]:
        own = identity(each)
        if origin == "config":
            own |= {"api_key": each, "api_key_env": None}
        elif last:
            own |= {"api_key": None, "api_key_env": next(names)}
            draft.stored[own["api_key_env"]] = each
        else:  # The first key keeps the variable, along with any client token in it.
            held = split_keys(draft.stored[name])
            draft.stored[name] = ",".join([each, *(text for text in held if text not in secrets)])
        last = keys.insert(_with_fields(entry, own), last) if last else keys.change(entry, own)
        separated[each] = last
    return separated[secret]


def _spend_marks(keys: KeyList, key: Key | BrokenKey) -> tuple[str, ...]:
    """The `WAS` marks that let a key keep this month's spend when its name or secret changes."""
    fingerprints = marked(key.entry, WAS)
    has_allowance = any(entry.monthly_allowance is not None for entry in keys.entries)
    if isinstance(key, Key) and (has_allowance or keys.provider.bills_past_free()):
        fingerprints.append(key.fingerprint)
    return tuple(WAS + fingerprint for fingerprint in dict.fromkeys(fingerprints))


# The steps of an edit


def _find(draft: Draft, key_id: str) -> tuple[KeyList, Key | BrokenKey]:
    found = {key.id: (keys, key) for keys in key_lists(draft).values() for key in keys.keys}
    if key_id in found:
        return found[key_id]
    # The message does not repeat the id, since a secret is easily given in its place.
    if not found:
        raise UnknownKeyError(Message("no_keys_yet"))
    few = len(found) <= _MOST_IDS_SUGGESTED
    advice = did_you_mean(key_id, found) if few else "To see them, run: searchpool keys list"
    raise UnknownKeyError(Message("unknown_key", hint=advice))


def _ids_at(draft: Draft, provider: str, positions: slice) -> list[str]:
    """The ids of the keys that some of a provider's entries give now."""
    keys = key_lists(draft)[provider]
    wanted = set(map(id, keys.entries[positions]))
    return [key.id for key in keys.keys if id(key.entry) in wanted]


def _read_pasted(keys: KeyList, secret: str, endpoint: str) -> tuple[list[str], str]:
    secrets, endpoint = pasted_keys(secret, keys.provider), pasted_endpoint(endpoint, keys.provider)
    keys.draft.entered.update(secrets, [endpoint])
    return secrets, endpoint


def _add_keyless(keys: KeyList, entry: KeyEntry, secrets: list[str]) -> None:
    if secrets:
        raise SettingsError({"secret": "This entry takes no secret. Leave it out."})
    if any(other.anonymous == entry.anonymous for other in keys.entries):
        raise SettingsError({"provider": Message("keyless_exists")})
    keys.insert(entry)


def _add_with_secrets(
    keys: KeyList,
    entry: KeyEntry,
    secrets: list[str],
    endpoint: str,
    on_skip: Callable[[str], None],
) -> None:
    """Give each secret a variable and an entry, or one for all if the user named that entry."""
    kind = keys.provider
    if not secrets and not entry.api_key_env:
        raise SettingsError({"secret": Message("enter_key", title=kind.title)})
    if usual := kind.endpoint_variable:
        name = entry.endpoint_env or (next(keys.free_names(usual)) if endpoint else usual)
        entry = _with_fields(entry, {"endpoint_env": name})
        if endpoint:
            keys.draft.stored[name] = endpoint
    if not secrets:
        if any(key_variable(kind, other) == entry.api_key_env for other in keys.entries):
            raise SettingsError({"api_key_env": Message("variable_read")})
        _check_duplicates(keys, keys.credentials(entry))
        keys.insert(entry)
        return
    known = _check_new_secrets(keys, entry, secrets)
    for number, secret in enumerate(secrets, 1):
        if secret in known:
            on_skip(Message("key_skipped", number=number, count=len(secrets), id=known[secret]))
    new, names = [s for s in secrets if s not in known], keys.free_names(kind.key_variable)
    for value in [",".join(new)] if entry.id or entry.api_key_env else new:
        name = entry.api_key_env or next(names)
        keys.draft.stored[name] = value
        keys.insert(_with_fields(entry, {"api_key_env": name}))


def _change_fields(keys: KeyList, key: Key | BrokenKey, changes: dict[str, Any]) -> KeyEntry:
    """A stored value moves to its renamed variable, unless that variable is already in use."""
    draft, read = keys.draft, keys.readers()
    picks_one = "api_key_env" in changes and marked(key.entry, ONLY)
    entry = keys.change(key.entry, changes | ({"removed": None} if picks_one else {}))
    for field in changes.keys() & _VARIABLE_FIELDS:
        old, new = _VARIABLE_FIELDS[field](keys.provider, key.entry) or "", getattr(entry, field)
        if new and new != old and (value := draft.stored.get(old)):
            if not (read[new] or draft.variables.value(new)):
                is_picked = picks_one and field == "api_key_env"
                draft.stored[new] = key.credential.secret if is_picked else value
            if read[old] == 1 and draft.stored.get(new) == value:
                del draft.stored[old]
    return entry


def _store(keys: KeyList, entry: KeyEntry, field: str, value: str) -> KeyEntry:
    """Store an entry's secret or endpoint, in a new variable if the old one serves other keys."""
    variable_of = _VARIABLE_FIELDS[field]
    name = variable_of(keys.provider, entry)
    if not name or keys.readers()[name] > 1 or (field == "api_key_env" and marked(entry, ONLY)):
        name = next(keys.free_names(variable_of(keys.provider, KeyEntry())))
        entry = keys.change(entry, {field: name})
    keys.draft.stored[name] = value
    return entry


def _delete_duplicates(keys: KeyList, key: Key | BrokenKey) -> None:
    """Another entry that gives the same credential would put the key back in use."""
    for entry in list(keys.entries):
        if entry is not key.entry and key.credential in keys.credentials(entry):
            keys.delete(_separate(keys, entry, key.credential.secret))


# Checks


def _checked_changes(
    keys: KeyList, old: KeyEntry, fields: Mapping[str, Any], secrets: list[str], endpoint: str
) -> dict[str, Any]:
    """The fields that differ from `old`. They may not take another key's id or variable."""
    kind, draft = keys.provider, keys.draft
    new = _with_fields(KeyEntry(), fields)
    changes = {n: fields[n] for n in fields if getattr(new, n, None) != getattr(old, n, None)}
    problems = {name: "This cannot be set here." for name in _MANAGED_FIELDS if name in fields}
    unusable = unusable_settings(new, kind)
    if endpoint and not kind.endpoint_variable:
        unusable.append("endpoint")
    problems |= dict.fromkeys(unusable, f"{kind.title} has no use for it. Leave it out.")
    ids = {k.id for each in keys.all_lists.values() for k in each.keys if k.entry is not old}
    if changes.get("id") and new.id in ids:
        problems["id"] = Message("id_taken")
    own = keys.variables()
    for field, value in zip(_VARIABLE_FIELDS, (",".join(secrets), endpoint), strict=True):
        if field not in changes or not (name := getattr(new, field)):
            continue
        present = draft.variables.value(name, stored_only=name not in own)
        if _gives_a_setting(name):
            problems[field] = Message("variable_is_setting")
        elif value and present not in ("", value):
            problems[field] = Message("variable_taken")
        elif draft.remote and present and not value and name not in own:
            problems[field] = Message("variable_foreign")
    if problems:
        raise SettingsError(problems)
    if draft.remote and changes.keys() & _VARIABLE_FIELDS:
        changes["stored_only"] = True
    return changes


def _gives_a_setting(variable: str) -> bool:
    """A "key" stored under such a name could send the real keys through a proxy."""
    own = (name for provider in BUILT_IN.values() for name in provider.setting_variables.values())
    return variable in (resolve.STATE_URL_VARIABLE, *own, *PROXY_VARIABLES)


def _check_new_secrets(keys: KeyList, entry: KeyEntry, secrets: list[str]) -> dict[str, str]:
    """Refuse secrets that cannot be keys. Returns the result of `_check_duplicates`."""
    if resolve.keys_for(keys.provider, ",".join(secrets)) != secrets:
        raise SettingsError({"secret": Message("key_is_token", prefix=TOKEN_PREFIX)})
    endpoint = resolve.find_endpoint(keys.provider, entry, keys.draft.variables)
    if endpoint_variable(keys.provider, entry) and not endpoint:
        raise SettingsError({"endpoint": Message("enter_endpoint", title=keys.provider.title)})
    credentials = [Credential(secret, endpoint) for secret in secrets]
    _check_forms(keys, credentials)
    return _check_duplicates(keys, credentials)


def _check_forms(keys: KeyList, credentials: list[Credential]) -> None:
    try:
        for credential in credentials:
            resolve.check_credential(keys.provider, credential)
    except CredentialError as error:
        raise SettingsError({error.field: Message("clause", text=message_of(error))}) from None


def _check_duplicates(keys: KeyList, credentials: list[Credential]) -> dict[str, str]:
    """The ids, by secret, of the credentials that are in the pool. Raises if all of them are."""
    known = {key.credential: key.id for key in keys.keys}
    ids = {c.secret: known[c] for c in credentials if c in known}
    if ids and len(ids) == len(credentials):
        raise SettingsError({"secret": Message("key_exists", id=", ".join(ids.values()))})
    return ids


# Entries as TOML


def _with_fields(entry: KeyEntry, changes: Mapping[str, Any]) -> KeyEntry:
    fields = {**entry.model_dump(exclude_unset=True), **changes}
    return validated(KeyEntry, {name: value for name, value in fields.items() if value is not None})


def _as_row(entry: KeyEntry) -> dict[str, Any]:
    row = entry.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if entry.api_key:
        row["api_key"] = entry.api_key.get_secret_value()
    return {n: int(v) if isinstance(v, float) and v.is_integer() else v for n, v in row.items()}
