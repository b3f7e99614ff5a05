"""DeepSeek Harness (DSH): installing the plugin in `bundle/` as its `web_search`."""

import json
import shutil
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import TaggedScalar

from searchpool import launcher
from searchpool.config.edit import Draft, edit
from searchpool.config.files import read_text
from searchpool.errors import ConfigError
from searchpool.hosts.base import Change, Context, Copy, Diagnostic, Edit, Host, Offer, Setting
from searchpool.hosts.connect import Record, read_record, record_file
from searchpool.hosts.dsh.importing import import_old_plugins
from searchpool.hosts.dsh.layers import (
    JS_TAG,
    PATCH,
    Expression,
    Layer,
    Row,
    compose,
    old_plugin_of,
    profile_layers,
    read_layer,
    web_row,
)
from searchpool.hosts.syntax import ABSENT, Keys, read_exactly
from searchpool.hosts.syntax.yaml import Yaml

BUNDLE = Path(__file__).with_name("bundle")
PROVIDER_ID = "search-pool"


def plugin_files() -> dict[str, str]:
    """The text of each file that DSH loads, by name."""
    files = (file for file in sorted(BUNDLE.iterdir()) if file.suffix in (".js", ".json"))
    return {file.name: read_text(file) for file in files}


ROW = "searchpool"
INSERT = "insert"


def script(source: str) -> TaggedScalar:
    """A value to write that DSH works out as it starts."""
    return TaggedScalar(source, style='"', tag=JS_TAG)


class PatchSyntax(Yaml):
    def empty(self) -> Any:
        return []

    def identifies(self, item: Any, key: str) -> bool:
        if not isinstance(item, Mapping):
            return False
        if key != INSERT:
            return INSERT not in item and super().identifies(item, key)
        return super().child(item.get(INSERT), ROW) is not ABSENT

    def child(self, parent: Any, key: str) -> Any:
        found = super().child(parent, key)
        return found[INSERT] if key == INSERT and found is not ABSENT else found

    def put(self, text: str, keys: Keys, value: object) -> str:
        """Our row may share its `insert` item with the user's rows. An emptied item goes."""
        item = keys[:1]
        if keys == (INSERT, ROW) and self.find(self.parse(text), item) is ABSENT:
            return super().put(text, item, {INSERT: [value]})
        changed = super().put(text, keys, value)
        left = self.find(self.parse(changed), item)
        emptied = left is ABSENT if keys[0] == INSERT else left == {"id": keys[0]}
        if value is ABSENT and emptied and self._stands_alone(text, keys[0]):
            return super().put(text, item, ABSENT)
        return changed

    def _stands_alone(self, text: str, key: str) -> bool:
        items = [item for item in self.parse(text) if self.identifies(item, key)]
        return len(items) == 1 and (key != INSERT or len(items[0][INSERT]) == 1)


# Only a plugin under profiles/ can import DSH's own packages.
_PLUGIN_FOLDER = Path("profiles", ".searchpool")
_PACKAGE = "dsh-searchpool"
_SWITCH = "searchpool-switch"
_BUNDLE_ROW = "searchpool-bundle"
_WEB_DEFAULTS = {"fetchProvider": "http"}
_PROFILE_NAME = "decodeURIComponent(ctx.baseUrl.split('/').at(-2))"


def dsh_home(context: Context) -> Path:
    return context.folder("DSH_HOME", "~/.dsh")


class Dsh(Host):
    name = "dsh"
    title = "DeepSeek Harness"
    syntax = PatchSyntax()
    uses_gateway = True

    def plan(self, context: Context) -> Iterator[Change]:
        home = dsh_home(context)
        plugin = home / _PLUGIN_FOLDER
        read = partial(self._without_our_part, read_record(context.home, self.name) or Record())
        profiles, home_layer = profile_layers(home, read), read_layer(home / PATCH, read)

        for name, text in plugin_files().items():
            yield Copy(plugin / name, text)
        yield Copy(home / _SWITCH, read_text(home / _SWITCH) or "on\n")
        for layers in profiles.values():
            if disabling := _disable_rivals(layers):
                yield Edit(layers[-1].file, disabling)
        row = {
            "id": ROW,
            "name": str(plugin / "index.js"),
            "config": {"command": launcher.command(context.home)},
        }
        web = {"searchProvider": PROVIDER_ID} | _other_web_fields(profiles, home_layer)
        yield Edit(
            home / PATCH,
            [
                *(Setting(("web", "config", field), value) for field, value in web.items()),
                Setting((INSERT, ROW), row, owned=True),
                *_disable_rivals([home_layer], inserted_only=True),
            ],
        )

    def has_installed_us(self, context: Context) -> bool:
        return bool(_added_plugins(dsh_home(context)))

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        home = dsh_home(context)
        profiles, home_layer = profile_layers(home), read_layer(home / PATCH)
        found = list(in_switch(home / _SWITCH))
        if not record_file(context.home, self.name).exists():
            added = _added_plugins(home)
            profiles = {name: layers for name, layers in profiles.items() if name in added}
            for folder in added.values():
                found += in_added_plugin(folder, context.environ)
        for layers in list(profiles.values()) or [[]]:
            found += in_profile(layers, home_layer)
        yield from dict.fromkeys(found)

    def offers(self, context: Context) -> Iterator[Offer]:
        home = dsh_home(context)

        def accept() -> list[str]:
            with edit(context.home, context.environ) as draft:
                return list(import_old_plugins(draft, home).describe(done=True))

        try:
            worthwhile = import_old_plugins(Draft(context.home, context.environ), home).changed
        except ConfigError:
            return  # A file that only the import reads need not stop the connection.
        if worthwhile:
            yield Offer(
                "Import the keys and settings of your old DSH search plugins?",
                accept,
                "To bring over your old search plugins' keys, run: searchpool import dsh",
            )

    def _without_our_part(self, record: Record, file: Path) -> str:
        """So that a second `connect` plans what the first one did."""
        text = read_exactly(file)
        for touched in record.files:
            if touched.path == file:
                text = touched.undone(text, self.syntax)
        return text or ""


def _added_plugins(home: Path) -> dict[str, Path]:
    """The folder of each copy that `dsh plugin add` has made, by profile."""
    folders = sorted(home.glob(f"profiles/*/node_modules/{_PACKAGE}"))
    return {folder.parents[1].name: folder for folder in folders}


def _is_rival(row: Row) -> bool:
    """The old plugins, and this one where `dsh plugin add` has installed it as well."""
    return (row.id == _BUNDLE_ROW or old_plugin_of(row) is not None) and row.disabled is not True


def _disable_rivals(layers: list[Layer], *, inserted_only: bool = False) -> list[Setting]:
    """DSH complains of an edit to a row that it lacks, so each is disabled where it is added."""
    return [
        Setting((row.id, "disabled"), True)
        for row in compose(layers).values()
        if _is_rival(row) and (row.name or not inserted_only)
    ]


def _other_web_fields(profiles: dict[str, list[Layer]], home_layer: Layer) -> dict[str, object]:
    """Our `web` row replaces each profile's whole, so it restates what else they said."""
    if own := web_row([home_layer]).settings:
        return {name: value for name, value in _WEB_DEFAULTS.items() if name not in own}
    choices: dict[str, dict[str, object]] = {}
    for profile, layers in profiles.items():
        for name, value in web_row(layers).settings.items():
            if name != "searchProvider" and value != _WEB_DEFAULTS.get(name):
                choices.setdefault(str(name), {})[profile] = value
    return _WEB_DEFAULTS | {name: _by_profile(name, chosen) for name, chosen in choices.items()}


def _by_profile(field: str, choices: dict[str, object]) -> object:
    cases = (
        f"{_PROFILE_NAME} === {_js(name)} ? {_js(value)} : " for name, value in choices.items()
    )
    default = _js(_WEB_DEFAULTS[field]) if field in _WEB_DEFAULTS else "undefined"
    return script("".join(cases) + default)


def _js(value: object) -> str:
    return f"({value.source})" if isinstance(value, Expression) else json.dumps(value, default=str)


# The old plugins' providers, which the user has meant to replace.
_EXPECTED = (None, PROVIDER_ID, "doubao")


def in_switch(file: Path) -> Iterator[Diagnostic]:
    if read_text(file).strip() == "off":
        yield Diagnostic(
            "The pool is switched off, so DeepSeek's own search is used.",
            "Switch it on in DSH's settings, under Search pool.",
            certain=False,
        )


def in_profile(layers: list[Layer], home_layer: Layer) -> Iterator[Diagnostic]:
    own, final = web_row(layers), web_row([*layers, home_layer])
    if final.configured_in and final.settings.get("searchProvider") != PROVIDER_ID:
        yield Diagnostic(
            f"The web row in {final.configured_in} displaces the pool as the search provider.",
            "Run: searchpool connect dsh",
        )
    elif own.configured_by_user and own.settings.get("searchProvider") not in _EXPECTED:
        yield Diagnostic(
            f"The web row in {own.configured_in} asks for another search provider, "
            "but the pool's row outranks it.",
            "Delete its searchProvider line, or run: searchpool disconnect dsh",
            certain=False,
        )
    for row in compose([*layers, home_layer]).values():
        if row.name and old_plugin_of(row) and row.disabled is not True:
            yield Diagnostic(
                f"The old plugin {old_plugin_of(row)} is enabled, and competes with the pool.",
                "Run: searchpool connect dsh",
            )


def in_added_plugin(folder: Path, environ: Mapping[str, str]) -> Iterator[Diagnostic]:
    """The copy that `dsh plugin add` makes knows no absolute command, and no upgrade reaches it."""
    if not shutil.which("searchpool", path=environ.get("PATH")):
        yield Diagnostic(
            "The plugin starts the gateway with `searchpool`, which is not on this shell's PATH.",
            "Add its folder to PATH, or run: searchpool connect dsh",
        )
    if any(read_text(folder / name) != text for name, text in plugin_files().items()):
        yield Diagnostic(
            f"The plugin in {folder} is from another version of searchpool.",
            "Add it again with `dsh plugin`, or run: searchpool connect dsh",
            certain=False,
        )
