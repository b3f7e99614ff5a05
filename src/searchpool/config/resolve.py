"""Turns settings and variables into a `Snapshot` of providers and their keys, with no I/O.

Looking a provider up imports its adapter, so that is done only for one that `_is_mentioned`.
"""

import re
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from searchpool.config import schema
from searchpool.config.credentials import TOKEN_PREFIX, Variables, digest, split_keys
from searchpool.config.problems import SettingsError, validated
from searchpool.config.proxies import is_loopback, proxy_variables, proxy_warnings
from searchpool.config.schema import Config, own_order, providers_of
from searchpool.config.snapshot import BrokenKey, Key, Origin, Setup, Snapshot
from searchpool.messages import Message, message_of
from searchpool.providers import KEYLESS_CHAIN, Registry
from searchpool.providers.base import AnyProvider, Credential, CredentialError
from searchpool.providers.settings import KeyEntry, check_variable_name

ONLY = "only:"
"""In `removed`, marks the digest of the only key in its variable that the entry uses."""
WAS = "was:"
"""In `removed`, marks an earlier fingerprint of the key, whose spend still counts for it."""

_MAX_SECRET_CHARS = 4096
# A reference to a variable: ${A}, $(A), ${env:A}, {env:A}, {{A}}, $A, $env:A or %A%.
_UNEXPANDED = re.compile(
    r"(?:\$[{(]|^\{+) *(?:\w+[:.])?([A-Za-z_]\w*)|^\$(?:env:)?([A-Za-z_]+\d*)$|^%([A-Za-z_]\w*)%$"
)

STATE_URL_VARIABLE = "SEARCHPOOL_STATE_URL"

_PASSWORDS = (re.compile(r"^(?:\w+://|(?!\w+://))[^:]*:(.+)@"), re.compile(r"[?&]password=([^&]+)"))


def resolve(config: Config, variables: Variables) -> Snapshot:
    """What searches see. Raises `SettingsError` if a variable gives a setting a wrong value."""
    order = dict.fromkeys((*config.provider_priority, *(known := providers_of(config))))
    entries = {name: _entries(name, known, config, variables) for name in order}
    pinned = _pinned(config)
    can_search = any(_searches(known[n], entry) for n in order for entry in entries[n])
    is_bare, tier = not (pinned or can_search), KeyEntry.model_construct(anonymous=True)
    chain = _chain(config, entries, is_bare=is_bare)
    keyless = is_bare and any(_searches(known[name], tier) for name in chain)
    in_use = [name for name in order if entries[name] or name in pinned]
    if not own_order(config):  # A team's gateway goes ahead of one's own keys.
        in_use.sort(key=lambda name: not known[name].relays)
    entries |= {name: [*entries[name], tier] for name in chain}

    finder = _KeyFinder(config, variables)
    setups = {}
    for name in dict.fromkeys((*in_use, *chain)):
        if config.allows(name):
            provider = bind(known[name], config, variables)
            if not (keys := finder.keys(provider, entries[name])):
                advice = f"providers.{name}.keys is empty. Run: searchpool keys add {name}"
                keys = [BrokenKey(name, name, KeyEntry(), advice)]
            setups[name] = Setup(
                provider,
                tuple(key for key in keys if isinstance(key, Key)),
                tuple(key for key in keys if isinstance(key, BrokenKey)),
            )

    if state_url := _state_url(config, variables):
        config = config.model_copy(update={"state_url": state_url})
    proxies = proxy_variables(variables.environ)
    if proxies.keys() <= {"no"}:
        proxies = proxy_variables(variables.stored) | proxies
    tables = [config, *config.providers.values(), *(s.provider.settings for s in setups.values())]
    addresses = [
        value
        for table in tables
        for setting, value in table
        if isinstance(value, str) and setting.endswith(schema.ADDRESS_SETTINGS)
    ]
    written = (part for s in setups.values() for _, part in s.provider.settings.written_secrets())
    secrets = finder.secrets.union(_passwords([*addresses, *proxies.values()]), written) - {""}
    with_literal_keys = (n for n in entries if any(entry.api_key for entry in entries[n]))
    warnings = (
        *(Message("secret_in_config", provider=name) for name in with_literal_keys),
        *_unused_keys(known, entries, variables),
        *_unencrypted(setups.values()),
        *proxy_warnings(proxies),
    )
    return Snapshot(config, setups, keyless, proxies, frozenset(secrets), warnings, chain)


def all_keys(
    config: Config, variables: Variables
) -> dict[str, tuple[list[KeyEntry], list[Key | BrokenKey]]]:
    """Every provider's entries and keys, even if it is off. The ids are those of a snapshot."""
    finder = _KeyFinder(config, variables)
    order = dict.fromkeys((*config.provider_priority, *(known := providers_of(config))))
    found = {}
    for name in sorted(order, key=config.allows, reverse=True):
        entries = list(_entries(name, known, config, variables))
        keys = finder.keys(bind(known[name], config, variables), entries) if entries else []
        found[name] = entries, keys
    return found


def bind(provider: type[AnyProvider], config: Config, variables: Variables) -> AnyProvider:
    """An instance of the provider, with its table and the settings that variables give."""
    table = config.providers.get(provider.name)
    data = {name: getattr(table, name) for name in table.model_fields_set} if table else {}
    sources = {}
    for setting, name in provider.setting_variables.items():
        found = variables.candidates(name, stored_only=data.get(setting) is not None)
        if found:
            data[setting] = provider.read_variable(setting, found[0][0])
            sources[f"providers.{provider.name}.{setting}"] = name
    if not sources:  # With nothing to check, do not build the table's validator.
        return provider(table or provider.settings_type.model_construct())
    try:
        return provider(validated(provider.settings_type, data, at=("providers", provider.name)))
    except SettingsError as error:
        problems = error.problems
        for path in problems.keys() & sources.keys():
            problems[path] += f" Correct the variable {sources[path]}, which sets it."
        raise SettingsError(problems) from None


def relevant_variables(config: Config, variables: Variables) -> Variables:
    """`variables` with only that part of the environment on which `resolve` depends."""
    environ, names = variables.environ, {STATE_URL_VARIABLE, *listed_variables(config)}
    names.update(name for name in environ if name.lower().endswith("_proxy"))
    known = providers_of(config)
    for kind in (known[name] for name in known if _is_mentioned(name, config, variables)):
        names.update(variables.names_starting(kind.key_variable) if kind.key_variable else ())
        names.update(filter(None, (kind.endpoint_variable, *kind.setting_variables.values())))
    return Variables(variables.stored, {name: environ[name] for name in names if name in environ})


def listed_variables(config: Config) -> list[str]:
    """The variables that `keys` lists read, once for each use."""
    known = providers_of(config)
    return [
        variable
        for name, settings in config.providers.items()
        for entry in settings.keys or ()
        for variable in entry_variables(known[name], entry)
    ]


def pool_id(snapshot: Snapshot) -> str:
    """An id shared by this machine's processes that relay requests to the same gateway."""
    relays = (setup for setup in snapshot.setups.values() if setup.provider.relays)
    return digest(socket.gethostname(), *(key.fingerprint for s in relays for key in s.keys))


def discover(provider: type[AnyProvider], variables: Variables) -> list[KeyEntry]:
    """An entry for each of the provider's usual variables that holds something."""
    usual = provider.key_variable
    if usual is None:
        return []
    names = [usual]
    for name in variables.names_starting(f"{usual}_") if provider.discovers_suffixes else ():
        with suppress(ValueError):  # An entry cannot list every name.
            names.append(check_variable_name(name))
    has_endpoint = variables.value(provider.endpoint_variable)
    return [
        KeyEntry.model_construct(api_key_env=name, endpoint_env=provider.endpoint_variable)
        for name in names
        if has_endpoint or any(keys_for(provider, text) for text, _ in variables.candidates(name))
    ]


def key_variable(provider: type[AnyProvider], entry: KeyEntry) -> str | None:
    """The variable that an entry reads its secret from, by default the provider's usual one."""
    if entry.anonymous or entry.api_key:
        return entry.api_key_env
    return entry.api_key_env or provider.key_variable


def endpoint_variable(provider: type[AnyProvider], entry: KeyEntry) -> str | None:
    return entry.endpoint_env or provider.endpoint_variable


def entry_variables(provider: type[AnyProvider], entry: KeyEntry) -> list[str]:
    return list(filter(None, (key_variable(provider, entry), endpoint_variable(provider, entry))))


def find_secrets(
    provider: type[AnyProvider], entry: KeyEntry, variables: Variables
) -> tuple[list[str], Origin]:
    """The secrets in an entry's first source that has any, including those in `removed`."""
    literal = entry.api_key.get_secret_value() if entry.api_key else ""
    name = key_variable(provider, entry)
    for text, origin in variables.candidates(name, literal=literal, stored_only=entry.stored_only):
        if secrets := keys_for(provider, text):
            return secrets, origin
    return [], "none"


def find_endpoint(provider: type[AnyProvider], entry: KeyEntry, variables: Variables) -> str:
    return variables.value(endpoint_variable(provider, entry), stored_only=entry.stored_only)


def keys_for(provider: type[AnyProvider], text: str) -> list[str]:
    """The keys in a value. A client token counts as a key only for another pool's gateway."""
    return [key for key in split_keys(text) if provider.relays or not key.startswith(TOKEN_PREFIX)]


def marked(entry: KeyEntry, mark: str) -> list[str]:
    return [item.removeprefix(mark) for item in entry.removed if item.startswith(mark)]


def uses(entry: KeyEntry, secret: str) -> bool:
    only = marked(entry, ONLY)
    return digest(secret) in only if only else digest(secret) not in entry.removed


def key_revision(key: Key | BrokenKey) -> str:
    """A short digest that tells a key apart from another that has since taken its id."""
    return digest(key.provider, key.credential.secret, key.credential.endpoint)[:8]


def check_credential(provider: type[AnyProvider], credential: Credential) -> None:
    """Raise `CredentialError` if the credential cannot be right."""
    for field, part in (("secret", "key"), ("endpoint", "endpoint")):
        text = getattr(credential, field)
        if len(text) > _MAX_SECRET_CHARS:
            problem = Message("secret_too_long", part=part, limit=_MAX_SECRET_CHARS)
            raise CredentialError(problem, field=field)
        if variable := _UNEXPANDED.search(text):
            problem = Message("secret_unexpanded", part=part, variable="".join(variable.groups("")))
            raise CredentialError(problem, field=field)
        if text and not re.fullmatch("[!-~]+", text):  # It has to fit in a header.
            raise CredentialError(Message("secret_not_ascii", part=part), field=field)
    if "://" in credential.secret:
        raise CredentialError(Message("key_is_address"))
    if "***" in credential.secret:
        raise CredentialError(Message("key_is_masked"))
    provider.check(credential)


class _KeyFinder:
    """Resolves the entries of all providers, keeping ids unique and noting every secret seen."""

    def __init__(self, config: Config, variables: Variables) -> None:
        self._variables = variables
        tables = config.providers.values()
        self._taken_ids = {entry.id for table in tables for entry in table.keys or ()}
        self._last_suffix: dict[str, int] = {}
        self._fingerprints: set[str] = set()
        self.secrets: set[str] = set()

    def keys(self, provider: AnyProvider, entries: Sequence[KeyEntry]) -> list[Key | BrokenKey]:
        """The keys of `entries`. A credential that is given twice counts only the first time."""
        picked = {key_variable(type(provider), e) for e in entries if marked(e, ONLY)}
        return [key for entry in entries for key in self._keys_of(provider, entry, picked)]

    def _keys_of(
        self, provider: AnyProvider, entry: KeyEntry, picked: set[str | None]
    ) -> Iterator[Key | BrokenKey]:
        kind = type(provider)
        server = kind.anonymous_tier if entry.anonymous else None
        address = server(provider.settings).address if server else provider.address
        secrets, origin = find_secrets(kind, entry, self._variables)
        if entry.anonymous or kind.key_variable is None:
            secrets = [""]
        endpoint = find_endpoint(kind, entry, self._variables)
        self.secrets.update(secrets, [endpoint])
        only = marked(entry, ONLY)
        used = [
            (number if len(secrets) > 1 and not only else None, secret)
            for number, secret in enumerate(secrets, 1)
            if uses(entry, secret)
        ]
        if secrets and not (used or only) and key_variable(kind, entry) in picked:
            return  # Other entries pick each key. This entry stays for keys that are added later.
        if message := self._missing(provider, entry, bool(used), bool(endpoint)):
            yield BrokenKey(self._id(kind, entry, None), kind.name, entry, message)
            return
        for number, secret in used:
            fingerprint = digest(kind.name, address, secret, endpoint)
            if fingerprint in self._fingerprints:
                continue
            self._fingerprints.add(fingerprint)
            key_id, credential = self._id(kind, entry, number), Credential(secret, endpoint)
            if why := self._unusable(kind, entry, credential):
                yield BrokenKey(key_id, kind.name, entry, why, credential)
            else:
                yield Key(key_id, kind.name, entry, credential, origin, fingerprint)

    def _unusable(
        self, provider: type[AnyProvider], entry: KeyEntry, credential: Credential
    ) -> str | None:
        """What to tell the user, if the credential cannot be right."""
        try:
            if credential.secret:
                check_credential(provider, credential)
            self.secrets.update(credential.secrets())
        except ValueError as error:
            variables = tuple(entry_variables(provider, entry) or ["api_key"])
            why = message_of(error)
            return Message("secret_unusable", title=provider.title, variables=variables, why=why)
        return None

    def _missing(
        self, provider: AnyProvider, entry: KeyEntry, has_secret: bool, has_endpoint: bool
    ) -> str | None:
        """What to tell the user, if a part of the credential is not there."""
        if problem := (kind := type(provider)).problem:
            return problem
        if not (provider.address or kind.endpoint_variable):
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


def _chain(
    config: Config, entries: Mapping[str, Sequence[KeyEntry]], *, is_bare: bool
) -> tuple[str, ...]:
    """The keyless tiers to use although no entry names them."""
    mode = schema.keyless_mode(config)
    if mode == "off" or (mode == "auto" and not is_bare):
        return ()
    return tuple(
        name
        for name in dict.fromkeys((*own_order(config), *KEYLESS_CHAIN))
        if name in KEYLESS_CHAIN and config.allows(name)
        if not any(entry.anonymous for entry in entries[name])
    )


def _entries(
    name: str, known: Registry, config: Config, variables: Variables
) -> Sequence[KeyEntry]:
    """A provider's entries. If the settings ask for it and none is found, it gets a default one."""
    table = config.providers.get(name)
    if table and table.keys is not None:
        return table.keys
    if not _is_mentioned(name, config, variables):
        return []
    provider, is_listed = known[name], _is_listed(name, config)
    is_named = (table or is_listed) and not provider.discovered and config.allows(name)
    # An address or a proxy may be meant for the keyless tier, so it asks for no key.
    written = table.model_fields_set if table else set()
    only_reached = name in KEYLESS_CHAIN and written and written <= {"base_url", "mcp_url", "proxy"}
    is_wanted = (is_named and (is_listed or not only_reached)) or name in _pinned(config)
    is_sought = is_wanted or is_named or provider.discovered or name in config.fetch_priority
    found = discover(provider, variables) if is_sought else []
    return found or ([KeyEntry()] if is_wanted else [])


def _is_listed(provider: str, config: Config) -> bool:
    """Whether the user put the provider in a list of those that search."""
    lists = own_order(config), config.allowed_providers, *config.language_priority.values()
    return provider == config.default_provider or any(provider in (each or ()) for each in lists)


def _is_mentioned(provider: str, config: Config, variables: Variables) -> bool:
    """Whether any setting or variable could set the provider up, judging by names alone."""
    if provider in (*config.providers, *config.fetch_priority) or _is_listed(provider, config):
        return True
    names = *variables.stored, *variables.environ
    return any(_is_named_for(provider, name, ("key", "endpoint")) for name in names)


def _is_named_for(provider: str, variable: str, parts: tuple[str, ...] = ("key",)) -> bool:
    """Compares whole words, so CLOUDS_WAY_KEY is CloudsWay's and EXAMPLE_KEY is not Exa's."""
    name = variable.lower()
    words = name.split("_")
    return provider in (words[0], "".join(words[:2])) and any(part in name for part in parts)


def _searches(provider: type[AnyProvider], entry: KeyEntry) -> bool:
    tier = provider.anonymous_tier if entry.anonymous else None
    return (tier or provider).searches


def _pinned(config: Config) -> set[str]:
    """The providers that searches have to use. If one lacks a key, that is an error."""
    allowed = [name for name in config.allowed_providers or () if name != schema.DIRECT_READER]
    return set(filter(None, (config.default_provider, *(allowed if len(allowed) == 1 else ()))))


def _state_url(config: Config, variables: Variables) -> str | None:
    found = variables.candidates(STATE_URL_VARIABLE, literal=config.state_url or "")
    try:
        return schema.check_state_url(found[0][0]) if found else None
    except ValueError as error:
        fix = f"{error} Correct the variable {STATE_URL_VARIABLE}, which sets it."
        raise SettingsError({"state_url": fix}) from None


def _passwords(addresses: Iterable[str]) -> Iterator[str]:
    """Uses patterns, since an address too malformed to parse still holds its password."""
    for address in addresses:
        for pattern in _PASSWORDS:
            if match := pattern.search(address):
                yield from (match[1], unquote(match[1]))


def _unused_keys(
    known: Registry, entries: Mapping[str, Sequence[KeyEntry]], variables: Variables
) -> Iterator[str]:
    """Warn of stored variables that are named like a provider's key, but that no entry reads."""
    used = {v for n in entries for entry in entries[n] for v in entry_variables(known[n], entry)}
    for variable, value in variables.stored.items():
        for name in entries:
            is_stray = variable not in used and _is_named_for(name, variable)
            if is_stray and known[name].key_variable and keys_for(known[name], value):
                yield Message("variable_unused", variable=variable, provider=name)


def _unencrypted(setups: Iterable[Setup]) -> Iterator[str]:
    for setup in setups:
        credentials = (key.credential for key in setup.keys if key.credential.secret)
        addresses = (urlsplit(each.endpoint or setup.provider.address) for each in credentials)
        if any(url.scheme == "http" and not is_loopback(url.hostname) for url in addresses):
            yield Message("unencrypted", title=setup.provider.title)
