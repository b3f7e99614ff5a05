"""Import the keys and settings of older DSH plugins, without overwriting any of searchpool's."""

import datetime
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import BaseModel

from searchpool.config.credentials import Variables, split_keys
from searchpool.config.edit import Draft
from searchpool.config.files import read_text
from searchpool.config.keys import add_key, list_keys, update_key
from searchpool.config.problems import SettingsError
from searchpool.config.resolve import bind
from searchpool.config.schema import Config
from searchpool.config.snapshot import BrokenKey, Key
from searchpool.errors import ConfigError
from searchpool.hosts.dsh import DOUBAO, POOL, compose, patch_in, profile_layers
from searchpool.hosts.syntax import Document
from searchpool.hosts.syntax.yaml import Yaml
from searchpool.providers import BUILT_IN
from searchpool.providers.settings import check_variable_name

_FIELDS = ("id", "rpm", "remark")
_SOURCES = ("apiKeyEnv", "apiKey")
_CAMEL_CASE = re.compile(r"[a-z]{1,20}([A-Z][a-z]{1,20}){1,5}")

_DOUBAO = BUILT_IN["doubao"]
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_UNSUPPORTED = {
    "enabled": "The switch is in DSH's settings, under Search pool.",
    "providers.exa.use_autoprompt": "Exa no longer has this option.",
} | dict.fromkeys(("usage", "usage_diagnostic", "usage_refresh_tick"), "Quotas are fetched afresh.")
_BAD_LAYOUT = "This is not laid out as the plugin expects. Check its indentation."

_Path = tuple[object, ...]
_Section = dict[_Path, Any]
"""A plugin's settings as one profile sees them."""


class _NoChangeError(ConfigError):
    """Rolls back a step that would only spell out a default, or repeat an earlier import."""


class Import:
    """Imports into a draft as it is made. Its report holds only names, and never a value."""

    def __init__(self, draft: Draft, dsh_home: Path) -> None:
        self._draft = draft
        self._credentials = _read_credentials(dsh_home)
        self._referred_to = set[str]()
        self.imported: list[str] = []
        """The keys that were added or completed, and the settings."""
        self._unused: dict[str, str] = {}
        """The reason for each item that could not be imported, by label."""

        draft.snapshot()  # Fail now if our own files are wrong, not once for each item.
        pools, doubaos = _read_sections(dsh_home, POOL), _read_sections(dsh_home, DOUBAO)
        card = {*_DOUBAO.setting_variables.values(), _DOUBAO.key_variable}
        if card & self._credentials.keys() and not doubaos:
            doubaos = [{}]
        self._found = bool(pools or doubaos)
        for section in pools:
            self._pool(section)
        for section in doubaos:
            self._doubao(section)
        for name in self._credentials:
            if re.match("TAVILY|EXA_|DOUBAO_SEARCH", name) and name not in self._referred_to:
                advice = "Neither plugin refers to it. To use it, run: searchpool keys add"
                self._unused[_printable(name)] = advice

    def report(self, *, done: bool) -> Iterator[str]:
        verb = "Imported" if done else "Would import"
        yield from (f"{verb} {item}" for item in dict.fromkeys(self.imported))
        if not self._found:
            yield "Found no settings of dsh-web-search-pool or dsh-web-search-doubao."
        elif not self.imported:
            yield "There is nothing new to import."
        if self._unused:
            yield "Not used:"
            yield from (f"  {label}: {reason}" for label, reason in self._unused.items())

    def _pool(self, section: _Section) -> None:
        for path, value in section.items():
            label = _label(POOL, path)
            match path:
                case ("providers", str(provider), "keys") if isinstance(value, list):
                    for number, entry in enumerate(value, 1):
                        self._key(f"{label}, entry {number}", provider, entry)
                case (*_, "keys") | ("providers",) | ("providers", _) | ():
                    self._unused[label] = _BAD_LAYOUT
                case _ if path != ("enabled",) or value is not True:
                    self._setting(label, path, value)

    def _doubao(self, settings: _Section) -> None:
        """Import Doubao's plugin. Its settings card saved into the credentials, which win."""
        entry = {name: settings.pop((name,), None) for name in ("apiKey", "apiKeyEnv")}
        entry["apiKeyEnv"] = entry["apiKeyEnv"] or _DOUBAO.key_variable
        values = {_our_path(path): (_label(DOUBAO, path), v) for path, v in settings.items()}
        for setting, variable in _DOUBAO.setting_variables.items():
            self._referred_to.add(variable)
            if text := self._credentials.get(variable):
                values[setting] = variable, _DOUBAO.read_variable(setting, text)
        for setting, (label, value) in values.items():
            self._setting(label, ("providers", _DOUBAO.name, setting), value)
        self._key(f"{DOUBAO}: key", _DOUBAO.name, entry)

    def _key(self, label: str, provider: str, entry: Any) -> None:
        with self._item(label):
            variable = _variable_of(provider, entry)
            secret = self._credentials.get(variable, entry.get("apiKey") or "")
            self._referred_to.add(variable)
            for name in _unknown_fields(entry):
                self._unused[f"{label}, {_printable(name)}"] = "Unknown setting."
            for key_id in _import_key(self._draft, provider, variable, secret, _fields_of(entry)):
                self.imported.append(f"the {BUILT_IN[provider].title} key {key_id}")
            if variable and not secret and not self._draft.variables.value(variable):
                self._unused[label] = (
                    f"{variable} is in neither DSH's credentials nor the environment. "
                    "Its entry waits for that secret."
                )

    def _setting(self, label: str, old_path: _Path, value: object) -> None:
        path = _our_path(old_path)
        with self._item(label):
            if reason := _UNSUPPORTED.get(path):
                raise ConfigError(reason)
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, str | int | float | datetime.date) for item in items):
                raise ConfigError("Only plain values can be read. Set it in config.toml.")
            before, was_set = _current(self._draft, path)
            self._draft.set(path, value)
            wanted, _ = _current(self._draft, path)
            if wanted == before:
                raise _NoChangeError(path)
            if was_set:
                raise ConfigError(f"searchpool's {path} has another value already, which stays.")
            self._draft.set(path, wanted)
            self.imported.append(f"the setting {path}")

    @contextmanager
    def _item(self, label: str) -> Iterator[None]:
        """Import one item. If it fails, roll it back, list it as unused, and go on."""
        try:
            with suppress(_NoChangeError), self._draft.attempt():
                yield
        except SettingsError as error:
            self._unused[label] = " ".join(error.problems.values())
        except ConfigError as error:
            self._unused[label] = error.message


def _read_sections(home: Path, plugin: str) -> list[_Section]:
    """An old plugin's settings. The web profile is first, since it had the settings card."""
    profiles = sorted(profile_layers(home).items(), key=lambda profile: profile[0] != "web")
    own = [
        row
        for layers in [layers for _, layers in profiles] or [[]]
        for row in compose([*layers, patch_in(home)]).values()
        if row.old_plugin == plugin
    ]
    edited = [row for row in own if row.configured_by_user]
    saved = _read_mapping(home / "settings.yaml").get(plugin)
    if saved is None and not edited:
        # DSH 0.2 renames the file, and moves only the sections of plugins that still load.
        saved = _read_mapping(home / "settings.yaml.imported").get(plugin)
    configs = [row.config for row in edited or own] or [None]
    return [section for config in configs if (section := _by_path(config) | _by_path(saved))]


def _read_credentials(home: Path) -> dict[str, str]:
    """DSH's stored credentials (flat, or under `refs`), which override its `.env` file."""
    store = _read_mapping(home / ".credentials.yaml")
    refs = store.get("refs") if "version" in store else store
    found = dotenv_values(stream=io.StringIO(read_text(home / ".env")), interpolate=False)
    return {
        name: value
        for name, value in (found | (refs if isinstance(refs, dict) else {})).items()
        if isinstance(name, str) and isinstance(value, str) and value.strip()
    }


def _by_path(config: object, at: _Path = ()) -> _Section:
    if config is None:
        return {}
    is_table = not at or (at[0] == "providers" and len(at) < 3)
    if not (is_table and isinstance(config, dict)):
        return {at: config}
    return {
        path: value
        for name, item in config.items()
        for path, value in _by_path(item, (*at, name)).items()
    }


def _read_mapping(file: Path) -> dict[Any, Any]:
    document = Document(file, Yaml(), read_text(file)).data or {}
    if not isinstance(document, dict):
        raise ConfigError(f"{file} should hold lines of the form NAME: value. Nothing was changed.")
    return document


def _variable_of(provider: str, entry: object) -> str:
    """Check an entry, and return the variable that it names. The anonymous tier has none."""
    if provider not in BUILT_IN:
        raise ConfigError("Unknown provider.")
    if not isinstance(entry, dict):
        raise ConfigError("Write the entry as `- apiKeyEnv: NAME`.")
    variable, literal = (entry.get(name) or "" for name in _SOURCES)
    if not isinstance(variable, str) or not isinstance(literal, str):
        raise ConfigError("Write apiKeyEnv and apiKey as plain text, in quotes.")
    variable = variable.strip()
    if variable and _printable(variable) != variable:
        raise ConfigError("apiKeyEnv should name a variable. For a key, run: searchpool keys add")
    # A misspelt apiKeyEnv must not turn a key into the anonymous tier.
    may_be_anonymous = BUILT_IN[provider].anonymous_tier and not (literal or _unknown_fields(entry))
    if not (variable or may_be_anonymous):
        raise ConfigError("The entry has no apiKeyEnv.")
    return variable


def _fields_of(entry: dict[Any, Any]) -> dict[str, Any]:
    given = (name for name in _FIELDS if entry.get(name) not in (None, ""))
    # YAML reads a remark such as 2026 as a number.
    return {name: entry[name] if name == "rpm" else str(entry[name]) for name in given}


def _unknown_fields(entry: dict[Any, Any]) -> list[object]:
    return [name for name in entry if name not in _FIELDS + _SOURCES]


def _import_key(
    draft: Draft, provider: str, variable: str, secret: str, fields: dict[str, Any]
) -> list[str]:
    """Add or complete a key, and return the ids that changed.

    `secret` is empty if DSH's files do not hold it. The entry then only names its variable.
    """
    keys = list_keys(draft)
    if any(key.id == fields.get("id") for key in keys):
        del fields["id"]
    known = [key for key in keys if key.provider == provider and _is_same(key, variable, secret)]
    held = {key.credential.secret for key in known}
    new = ",".join(each for each in split_keys(secret) if each not in held)
    if known and not (new and all(isinstance(key, Key) for key in known)):
        return [known[0].id] if _complete(draft, known[0], fields, secret) else []
    if not variable:
        fields["anonymous"] = True
    elif not new or draft.variables.value(variable) in ("", new):
        fields["api_key_env"] = variable
    return add_key(draft, provider, secret=new, fields=fields)


def _is_same(key: Key | BrokenKey, variable: str, secret: str) -> bool:
    if secret and key.credential.secret:
        return key.credential.secret in split_keys(secret)
    return key.entry.api_key_env == variable if variable else key.entry.anonymous


def _complete(draft: Draft, key: Key | BrokenKey, fields: dict[str, Any], secret: str) -> bool:
    """Fill in the fields that an existing key lacks, and return whether anything changed."""
    lacking = {
        name: value
        for name, value in fields.items()
        if name not in key.entry.model_fields_set and value != getattr(key.entry, name)
    }
    variable = key.entry.api_key_env
    unstored = isinstance(key, BrokenKey) or key.origin == "environment"
    update_key(draft, key.id, fields=lacking)
    if secret and variable and unstored and not draft.stored.get(variable):
        draft.stored[variable] = draft.variables.value(variable) or secret
        return True
    return bool(lacking)


def _current(draft: Draft, path: str) -> tuple[object, bool]:
    """A setting's validated value, ignoring this shell's variables, and whether the user set it."""
    table: BaseModel = draft.config()
    match path.split("."):
        case ["providers", provider, name] if provider in BUILT_IN:
            table = bind(BUILT_IN[provider], draft.config(), Variables(draft.stored, {})).settings
        case [name] if name in Config.model_fields and name not in ("providers", "server"):
            pass
        case _:
            raise ConfigError("Unknown setting.")
    return table.model_dump(mode="json").get(name), name in table.model_fields_set


def _our_path(path: _Path) -> str:
    return ".".join(_WORD_START.sub("_", _printable(step)).lower() for step in path)


def _label(plugin: str, path: _Path) -> str:
    return f"{plugin}: {'.'.join(map(_printable, path))}" if path else plugin


def _printable(name: object) -> str:
    """A name from the user's files, unless it could be a secret in the wrong place."""
    text = str(name)
    try:
        return text if _CAMEL_CASE.fullmatch(text) else check_variable_name(text)
    except ValueError:
        return "[hidden]"
