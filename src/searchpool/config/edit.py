"""Changes to `config.toml` and `credentials.env`, checked together and then saved together.

For example:

    with edit(home) as draft:
        draft.set("providers.tavily.search_depth", "advanced")
        add_key(draft, "tavily", secret=secret)
"""

import os
import re
import secrets
import tomllib
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from typing import Any, cast

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable, Item

from searchpool.config.credentials import Variables, digest, parse_credentials, render_credentials
from searchpool.config.files import (
    check_writable,
    delete_abandoned_copies,
    locked,
    read_text,
    write_atomically,
)
from searchpool.config.home import Home
from searchpool.config.problems import SettingsError, StaleRevisionError
from searchpool.config.resolve import STATE_URL_VARIABLE, all_keys, bind, resolve
from searchpool.config.schema import Config, parse_config, parse_toml, providers_of
from searchpool.config.snapshot import Key, Snapshot
from searchpool.errors import ConfigError, printable
from searchpool.messages import Message, message_of
from searchpool.providers import BUILT_IN
from searchpool.providers.settings import DIRECT, Settings, check_variable_name

WHOLE_TABLES = ("max_monthly_cost",)
"""Settings whose value is a table that is set as a whole, since an item left out has a meaning."""
_DEEPEST_PATH = 5
_NOTHING = "\n"
"""Written in place of an empty file, which running pools would take for a failed write."""

Route = tuple[str, str, str, str]
"""A secret, its provider, the setting that says where it goes, and that setting's value."""

# Up to the last @, since a password that is not percent-encoded may hold anything.
HIDDEN_PART = re.compile(r"(?<=://).+(?=@)|(?<=\?).+")
"""What may be secret in an address: a user and password, or a key in the query string."""

# The strings, comments and line breaks in a TOML list. No setting's list holds anything else.
_TOKEN = re.compile(r"""(?P<string>"(?:\\.|[^"\\\n])*"|'[^'\n]*')|(?P<comment>#.*)|\n""")


@contextmanager
def edit(
    home: Home,
    environ: Mapping[str, str] = os.environ,
    *,
    revision: str | None = None,
    remote: bool = False,
    dry_run: bool = False,
) -> Iterator["Draft"]:
    """A draft that is saved if the block raises nothing. Other editors wait for it.

    Raises `StaleRevisionError` if `revision` is given and is no longer the file's.
    A `dry_run` makes every check and writes nothing.
    """
    with locked(home.config_file):
        delete_abandoned_copies(home.credentials_file)
        draft = Draft(home, environ, remote=remote)
        if revision is not None and revision != draft.revision:
            raise StaleRevisionError(
                f"{home.config_file} was changed elsewhere. Load it again and repeat your change."
            )
        yield draft
        draft.save(dry_run=dry_run)


class Draft:
    """Both files, in memory. Outside `edit`, it serves to read them or to preview a change.

    A `remote` draft acts for someone who must not learn a secret. A variable that they name is
    never read from the environment, and a secret goes to a new address only if it is `entered`.
    """

    def __init__(
        self, home: Home, environ: Mapping[str, str] = os.environ, *, remote: bool = False
    ) -> None:
        self.home = home
        self.remote = remote
        self._config_text = read_text(home.config_file)
        self._credentials_text = read_text(home.credentials_file)
        self._stored = parse_credentials(self._credentials_text, home.credentials_file)
        self._saved = dict(self._stored)
        self.variables = Variables(self._stored, environ)
        parse_toml(self._config_text, home.config_file)  # tomlkit's error could quote a secret.
        self._document = tomlkit.parse(self._config_text.replace("\r\n", "\n"))
        self._unchanged = self._document.as_string()
        self.entered = set[str]()
        """The secrets that were given to this draft."""
        self._first_routes: dict[Route, str] = {}
        if remote:
            with suppress(ConfigError):  # Invalid settings send no secret, and may be corrected.
                self._first_routes = _routes(self.config(), self.variables)

    @property
    def revision(self) -> str:
        """A digest of `config.toml` as it was read, or last saved."""
        return digest(self._config_text)

    def config(self) -> Config:
        return parse_config(self._document.as_string(), self.home.config_file)

    def snapshot(self) -> Snapshot:
        """What searches would see if this draft were saved."""
        return resolve(self.config(), self.variables)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Check the block's changes now, and undo them if they fail so that others can go on."""
        text, stored = self._document.as_string(), dict(self._stored)
        try:
            yield
            self.snapshot()
        except ConfigError:
            self._document = tomlkit.parse(text)
            self._stored.clear()
            self._stored.update(stored)
            raise

    def set(self, path: str, value: object) -> None:
        """Set a setting by its dotted path. A mapping sets each of its items, and None unsets."""
        steps = path.split(".")
        if len(steps) > _DEEPEST_PATH:
            raise SettingsError({printable(path): "Unknown setting."})
        if isinstance(value, Mapping) and path not in WHOLE_TABLES:
            for name, item in value.items():
                self.set(f"{path}.{name}", item)
            return
        if self.remote and steps[0] == "providers" and steps[2:3] in ([], ["keys"]):
            raise SettingsError({printable(path): "Add, change or remove keys one at a time."})
        if value is None:
            table = self.table(*steps[:-1], create=False)
            if steps[-1] in table:
                self._document = _remove(self._document, table, steps[-1])
        else:
            put(self.table(*steps[:-1]), steps[-1], 0 if value == {} else value, printable(path))
        self._forget_overriding_variable(steps)

    def store(self, name: str, value: str) -> None:
        """Keep a variable in `credentials.env`."""
        try:
            check_variable_name(name)
        except ValueError as error:
            raise SettingsError({"variable": message_of(error)}) from None
        self._stored[name] = value

    def forget(self, name: str) -> None:
        """Delete a variable from `credentials.env`, if it is there."""
        self._stored.pop(name, None)

    def table(self, *steps: str, create: bool = True) -> Any:
        """The table at a path. A provider's is found under whichever name the user gave it."""
        table: Any = self._document
        for depth, step in enumerate(steps):
            if steps[:depth] == ("providers",) and (provider := _identity(step)):
                step = next((name for name in table if _identity(name) == provider), provider)
            if step not in table:
                if not create:
                    return {}
                # Among dotted keys, a [header] would take in the lines below it.
                dotted = any(
                    k and k.is_dotted() and k.key == steps[0] for k, _ in self._document.body
                )
                inline, last = dotted or isinstance(table, InlineTable), depth == len(steps) - 1
                table[step] = tomlkit.inline_table() if inline else tomlkit.table(not last)
            table = table[step]
            if not isinstance(table, Mapping):
                path = printable(".".join(steps[: depth + 1]))
                raise SettingsError({path: "This is not a table, so it holds no settings."})
        return table

    def save(self, *, dry_run: bool = False) -> None:
        """Check the whole draft, then write the files that changed. `edit` calls this."""
        config_file, credentials_file = self.home.config_file, self.home.credentials_file
        document = self._document.as_string()
        config_text = self._config_text
        if document != self._unchanged:
            config_text = document.replace("\n", "\r\n") if "\r\n" in config_text else document
        credentials_text = render_credentials(self._credentials_text, self._stored)
        check_writable(config_file, config_text)
        check_writable(credentials_file, credentials_text)
        self.snapshot()
        if parse_toml(config_text, config_file) != self._document.unwrap():
            raise ConfigError(Message("unsafe_layout", file=str(config_file)))
        if self.remote:
            _check_routes(self._first_routes, _routes(self.config(), self.variables), self.entered)
        if dry_run:
            return
        # Store new secrets before the config names them, and delete old ones only after it stops.
        # A crash between the writes then leaves no entry without its secret.
        if config_text != self._config_text:
            self._save_credentials(self._saved | self._stored)
            write_atomically(config_file, config_text or _NOTHING, private=False)
            self._config_text = config_text or _NOTHING
        self._save_credentials(self._stored)

    def _save_credentials(self, variables: Mapping[str, str]) -> None:
        if variables != self._saved:
            text = render_credentials(self._credentials_text, variables)
            write_atomically(self.home.credentials_file, text or _NOTHING)
            self._credentials_text, self._saved = text, dict(variables)

    def _forget_overriding_variable(self, steps: list[str]) -> None:
        """A stored variable outranks the config, and would leave the change without effect."""
        match steps:
            case ["providers", name, setting] if provider := BUILT_IN.canonical(name):
                self.forget(BUILT_IN[provider].setting_variables.get(setting, ""))
            case ["state_url"]:
                self.forget(STATE_URL_VARIABLE)


# Where secrets are sent


def _routes(config: Config, variables: Variables) -> dict[Route, str]:
    """Each address or proxy of the user's own that a secret goes to, with the id of its key."""
    found, known = {}, providers_of(config)
    for name, (_, keys) in all_keys(config, variables).items():
        usable = [key for key in keys if isinstance(key, Key)]
        if not usable and name not in config.providers:
            continue
        settings = (
            bind(known[name], config, variables).settings
            if keys
            else cast("Settings", config.providers[name])
        )
        proxy = settings.proxy or config.proxy
        proxy_setting = f"providers.{name}.proxy" if settings.proxy else "proxy"
        path = f"providers.{name}"
        ways = {f"{path}.base_url": settings.base_url, proxy_setting: proxy, path: settings.route()}
        held = {part: f"{path}.{setting}" for setting, part in _hidden_parts(settings)}
        for key in usable:
            secret, endpoint = key.credential.secret, key.credential.endpoint
            held |= dict.fromkeys(filter(None, (secret, endpoint)), key.id)
            if endpoint:
                found[secret, name, "endpoint", endpoint] = key.id
        for setting, value in ways.items():
            if value and value != DIRECT:
                found |= {(part, name, setting, value): holder for part, holder in held.items()}
    return found


def _hidden_parts(settings: Settings) -> Iterator[tuple[str, str]]:
    for setting, value in settings:
        if value and setting.endswith("_url"):
            yield from ((setting, part) for part in HIDDEN_PART.findall(value))
    yield from settings.written_secrets()


def _check_routes(
    before: Mapping[Route, str], after: Mapping[Route, str], entered: Set[str]
) -> None:
    """Refuse to send a secret somewhere new, unless the editor has shown that they know it."""
    ids: dict[str, dict[str, None]] = {}
    for route, key_id in after.items():
        secret, _, setting, _ = route
        if route not in before and secret not in entered:
            ids.setdefault(setting, {})[key_id] = None
    if ids:
        raise SettingsError(
            {setting: Message("secrets_moved", ids=tuple(keys)) for setting, keys in ids.items()}
        )


# Changing TOML without losing its comments


def put(table: Any, name: str, value: object, path: str) -> None:
    """Set one value. An equal value is left as it was written."""
    try:
        item = tomlkit.item(list(value) if isinstance(value, tuple) else value)
        if isinstance(value, Mapping):
            (item := tomlkit.inline_table()).update(value)
    except (TOMLKitError, RecursionError):
        raise SettingsError({path: "Give text, a number, true or false, or a list."}) from None
    if name not in table or repr(tomlkit.item(table[name]).unwrap()) != repr(item.unwrap()):
        _replace(table, name, item)


def _replace(table: Any, name: str, new: Item) -> None:
    """Set a value. A comment in a list moves with its item, and stays if the item is removed."""
    old = table.get(name)
    inside = _comments_in(old)
    if inside and isinstance(new, Array):
        new = _with_comments(new, old)
    elif inside:
        new.comment(" ".join([*inside, old.trivia.comment]).strip())
    table[name] = new


def _remove(document: tomlkit.TOMLDocument, table: Any, name: str) -> tomlkit.TOMLDocument:
    """The document without a value of one of its tables. The comments stay where it stood."""
    inside = _comments_in(table[name])
    if not isinstance(table[name], dict):
        # tomlkit cannot put a comment at a given place, so the line is marked and found as text.
        table[name] = mark = secrets.token_hex()
        text = document.as_string()
        line = re.search(rf'^([ \t]*)[^=\n]+=[ \t]*"{mark}"[ \t]*(#.*)?$', text, re.MULTILINE)
        if line and (inside or line[2]):
            kept = "\n".join(line[1] + comment for comment in (*inside, line[2]) if comment)
            return tomlkit.parse(text[: line.start()] + kept + text[line.end() :])
    del table[name]
    return document


def _comments_in(value: object) -> list[str]:
    tokens = _TOKEN.finditer(value.as_string()) if isinstance(value, Array) else ()
    return [token[0] for token in tokens if token["comment"]]


def _with_comments(new: Array, old: Array) -> Array:
    """The new list, one item a line, with the comments that were above and beside the old."""
    above: dict[str | None, list[str]] = {}
    beside: dict[str | None, str] = {}
    waiting: list[str] = []
    on_this_line: str | None = "["
    for token in _TOKEN.finditer(old.as_string()):
        if token["string"]:
            on_this_line = _identity(tomllib.loads(f"item = {token[0]}")["item"])
            above.setdefault(on_this_line, []).extend(waiting)
            waiting = []
        elif not token["comment"]:
            on_this_line = None
        elif on_this_line and on_this_line not in beside:
            beside[on_this_line] = token[0]
        else:
            waiting.append(token[0])

    lines = [f"[  {beside.pop('[', '')}".rstrip()]
    for item in new:
        name = _identity(str(item))
        lines += above.pop(name, [])
        lines.append(f"{tomlkit.item(item).as_string()},  {beside.pop(name, '')}".rstrip())
    lines += [comment for comments in above.values() for comment in comments]
    lines += [*beside.values(), *waiting]
    return tomlkit.array("\n  ".join(lines) + "\n]")


def _identity(item: str) -> str:
    """What to match an item by. The dashboard sends canonical names, and the file may differ."""
    return BUILT_IN.canonical(item) or item.lower()
