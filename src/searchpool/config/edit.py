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
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, cast

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, InlineTable

from searchpool.config import files
from searchpool.config.credentials import Variables, digest, parse_credentials, render_credentials
from searchpool.config.home import Home
from searchpool.config.problems import SettingsError, StaleRevisionError
from searchpool.config.resolve import STATE_URL_VARIABLE, all_keys, bind, resolve
from searchpool.config.schema import Config, parse_config, parse_toml, providers_of
from searchpool.config.snapshot import Key, Snapshot
from searchpool.errors import ConfigError, printable
from searchpool.messages import Message
from searchpool.providers import BUILT_IN
from searchpool.providers.settings import DIRECT, Settings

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

_STRING = r"""(?:"{3}(?s:\\.|[^\\])*?"{3,5}|'{3}(?s:.)*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*')"""
# The strings, comments and line breaks in a TOML list. No setting's list holds anything else.
_TOKEN = re.compile(rf"(?P<string>{_STRING})|(?P<comment>#.*)|\n")
_HEADING = re.compile(
    rf"""
    ^(?P<tail> (?:[ \t]*\#.*\n?)++ (?=[ \t\r]*$) )?  # Comments set apart from what follows them.
    (?P<heading> (?:[ \t\r]*(?:\#.*)?$\n?)*+ )       # The other comments and blank lines.
    (?P<header> [ \t]*\[[^\r\n]* )?
    | {_STRING} | \#.*                               # Skip these, which may look like a header.
    """,
    re.MULTILINE | re.VERBOSE,
)
_MARK = f"#{secrets.token_hex(8)}-"
_MARKED_HEADER = re.compile(rf"^(\n?)(.*){_MARK}(\d+)", re.MULTILINE)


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
    with nullcontext() if dry_run else files.locked(home.config_file):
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
        self._config_text = files.read_text(home.config_file)
        self._credentials_text = files.read_text(home.credentials_file)
        self.stored = parse_credentials(self._credentials_text, home.credentials_file)
        """What `credentials.env` is to hold. Change it in place, since `variables` shares it."""
        self._saved = dict(self.stored)
        self.variables = Variables(self.stored, environ)
        parse_toml(self._config_text, home.config_file)  # tomlkit's error could quote a secret.
        self._toml = TomlEditor(self._config_text.replace("\r\n", "\n"))
        self._unchanged = self._toml.text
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
        return parse_config(self._toml.text, self.home.config_file)

    def snapshot(self) -> Snapshot:
        """What searches would see if this draft were saved."""
        return resolve(self.config(), self.variables)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Check the block's changes now, and undo them if they fail so that others can go on."""
        text, stored = self._toml.text, dict(self.stored)
        try:
            yield
            self.snapshot()
        except ConfigError:
            self._toml.load(text)
            self.stored.clear()
            self.stored.update(stored)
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
        try:
            if value is None:
                self._toml.remove(self._as_written(steps))
            else:
                self._toml.set(self._as_written(steps), 0 if value == {} else value, inline=True)
        except (TOMLKitError, RecursionError):
            advice = "Give text, a number, true or false, or a list."
            raise SettingsError({printable(path): advice}) from None
        match steps:  # A stored variable outranks the config, and would undo the change.
            case ["providers", name, setting] if provider := BUILT_IN.canonical(name):
                self.stored.pop(BUILT_IN[provider].setting_variables.get(setting, ""), None)
            case ["state_url"]:
                self.stored.pop(STATE_URL_VARIABLE, None)

    def table_of(self, provider: str, *, create: bool = True) -> Any:
        return self._toml.table(self._as_written(["providers", provider]), create=create)

    def drop_list(self, provider: str) -> None:
        """Remove a provider's `keys`, which `set` refuses to do for a remote editor."""
        self._toml.remove(self._as_written(["providers", provider, "keys"]))

    def save(self, *, dry_run: bool = False) -> None:
        """Check the whole draft, then write the files that changed. `edit` calls this."""
        config_file, credentials_file = self.home.config_file, self.home.credentials_file
        document = self._toml.text
        config_text = self._config_text
        if document != self._unchanged:
            config_text = document.replace("\n", "\r\n") if "\r\n" in config_text else document
        credentials_text = render_credentials(self._credentials_text, self.stored)
        files.check_writable(config_file, config_text)
        files.check_writable(credentials_file, credentials_text)
        self.snapshot()
        if parse_toml(config_text, config_file) != self._toml.document.unwrap():
            raise ConfigError(Message("unsafe_layout", file=str(config_file)))
        if self.remote:
            self._check_routes()
        if dry_run:
            return
        files.delete_abandoned_copies(credentials_file)
        # Store new secrets before the config names them, and delete old ones only after it stops.
        # A crash between the writes then leaves no entry without its secret.
        if config_text != self._config_text:
            self._save_credentials(self._saved | self.stored)
            files.write_atomically(config_file, config_text or _NOTHING, private=False)
            self._config_text = config_text or _NOTHING
        self._save_credentials(self.stored)

    def _save_credentials(self, variables: Mapping[str, str]) -> None:
        if variables != self._saved:
            text = render_credentials(self._credentials_text, variables)
            files.write_atomically(self.home.credentials_file, text or _NOTHING)
            self._credentials_text, self._saved = text, dict(variables)

    def _check_routes(self) -> None:
        """Refuse to send a secret somewhere new, unless the editor has shown that they know it."""
        ids: dict[str, dict[str, None]] = {}
        for route, key_id in _routes(self.config(), self.variables).items():
            secret, _, setting, _ = route
            if route not in self._first_routes and secret not in self.entered:
                ids.setdefault(setting, {})[key_id] = None
        if ids:
            raise SettingsError({at: Message("secrets_moved", ids=tuple(ids[at])) for at in ids})

    def _as_written(self, steps: list[str]) -> list[str]:
        """The path, with a provider's table under whichever name the user gave it."""
        if steps[0] != "providers" or len(steps) == 1:
            return steps
        provider, tables = _identity(steps[1]), self._toml.table(steps[:1], create=False)
        written = next((name for name in tables if _identity(name) == provider), provider)
        return ["providers", written, *steps[2:]]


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


# Changing TOML without losing its comments


class TomlEditor:
    """A valid TOML text that is being changed, be it our own settings or an agent's.

    tomlkit takes the comments above a header for the end of the table before it, and adds to that
    table below them. So `document` lacks these headings, and has a mark on each header in their
    place. `text` puts them back.
    """

    def __init__(self, text: str) -> None:
        self.load(text)

    def load(self, text: str) -> None:
        self._headings: list[str] = []
        self.document = tomlkit.parse(_HEADING.sub(self._take_heading, text))

    @property
    def text(self) -> str:
        text = self.document.as_string()
        # A header that tomlkit adds for a parent copies the child's mark, so the last one counts.
        places = {int(header[3]): header.start() for header in _MARKED_HEADER.finditer(text)}
        above, waiting = {}, ""
        for number, heading in enumerate(self._headings):
            if number in places:
                above[places[number]], waiting = waiting + heading, ""
            elif "#" in heading:  # It outlives its table, or it ends the file.
                waiting += heading

        def with_heading(header: re.Match[str]) -> str:
            heading = above.get(header.start(), "")
            added_blank_line = "" if heading.startswith("\n") else header[1]
            return added_blank_line + heading + header[2]

        return _MARKED_HEADER.sub(with_heading, text) + waiting

    def table(self, keys: Sequence[str], *, create: bool = True) -> Any:
        table: Any = self.document
        for depth, key in enumerate(keys, 1):
            if key not in table:
                if not create:
                    return {}
                headed = tomlkit.table(is_super_table=depth < len(keys) or None)
                table[key] = headed if self._takes_header(table, keys) else tomlkit.inline_table()
            table = table[key]
            if not isinstance(table, Mapping):
                path = printable(".".join(keys[:depth]))
                raise SettingsError({path: "This is not a table, so it holds no settings."})
        return table

    def set(self, keys: Sequence[str], value: object, *, inline: bool = False) -> None:
        """Set one value. A mapping gets a header if it can, unless it is wanted `inline`."""
        table = self.table(keys[:-1])
        if isinstance(value, Mapping) and (inline or not self._takes_header(table, keys)):
            items, value = value, tomlkit.inline_table()
            value.update(items)
        put(table, keys[-1], value)

    def remove(self, keys: Sequence[str]) -> None:
        """Remove a value, if it is there. Its comments stay where it stood."""
        table, name = self.table(keys[:-1], create=False), keys[-1]
        if name not in table:
            return
        if not isinstance(table[name], dict | AoT):
            # tomlkit cannot put a comment at a given place, so mark the line and find it as text.
            inside = _comments_in(table[name])
            table[name] = mark = secrets.token_hex()
            text = self.text
            line = re.search(rf'^([ \t]*)[^=\n]+=[ \t]*"{mark}"[ \t]*(#.*)?$', text, re.MULTILINE)
            if line and (inside or line[2]):
                kept = "\n".join(line[1] + comment for comment in (*inside, line[2]) if comment)
                self.load(text[: line.start()] + kept + text[line.end() :])
                return
        del table[name]
        if not table:  # A table that had no header of its own has now left the text.
            self.load(self.text)

    def _takes_header(self, parent: object, keys: Sequence[str]) -> bool:
        """Among dotted keys, a [header] would take in the lines below it."""
        dotted = (key.key for key, _ in self.document.body if key and key.is_dotted())
        return not (keys[0] in dotted or isinstance(parent, InlineTable))

    def _take_heading(self, found: re.Match[str]) -> str:
        tail, heading, header = found.groups("")
        ends_file = "#" in heading and found.end() == len(found.string)
        if not (header or ends_file):
            return found[0]
        self._headings.append(heading)
        return f"{tail}{header}{_MARK}{len(self._headings) - 1}" if header else tail


def put(table: Any, name: str, value: object) -> None:
    """Set a value, unless it is equal. A comment in a list moves with its item, or outlives it."""
    old, new = table.get(name), tomlkit.item(value)
    if old is not None and repr(tomlkit.item(old).unwrap()) == repr(new.unwrap()):
        return
    inside = _comments_in(old)
    if inside and isinstance(new, Array):
        new = _with_comments(new, old)
    elif inside:
        new.comment(" ".join([*inside, old.trivia.comment]).strip())
    table[name] = new


def insert_row(rows: Any, position: int, values: Mapping[str, object]) -> None:
    """Add a table to a list of them, whether that is written in brackets or as [[tables]]."""
    row = tomlkit.table() if isinstance(rows, AoT) else tomlkit.inline_table()
    row.update(values)
    if isinstance(rows, AoT):
        row.trivia.indent = "\n"
    elif not rows and "#" not in rows.as_string():
        rows.multiline(True)
    rows.insert(position, row)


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
