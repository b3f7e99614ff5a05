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
_PROVIDER_ID = "search-pool"
_ROW = "searchpool"
_INSERT = "insert"
# Only a plugin under profiles/ can import DSH's own packages.
_PLUGIN_FOLDER = Path("profiles", ".searchpool")
_PACKAGE = "dsh-searchpool"
_SWITCH = "searchpool-switch"
_BUNDLE_ROW = "searchpool-bundle"
_WEB_DEFAULTS = {"fetchProvider": "http"}
_PROFILE_NAME = "decodeURIComponent(ctx.baseUrl.split('/').at(-2))"
# A profile that names one of these search providers is meant to be overridden, so it is no problem.
_EXPECTED = (None, _PROVIDER_ID, "doubao")


class _PatchSyntax(Yaml):
    """A `cordis.patch.yml`: a list of items that either edit a row by id or `insert` new rows."""

    def empty(self) -> Any:
        return []

    def identifies(self, item: Any, key: str) -> bool:
        if not isinstance(item, Mapping):
            return False
        if key != _INSERT:
            return _INSERT not in item and super().identifies(item, key)
        return super().child(item.get(_INSERT), _ROW) is not ABSENT

    def child(self, parent: Any, key: str) -> Any:
        found = super().child(parent, key)
        return found[_INSERT] if key == _INSERT and found is not ABSENT else found

    def put(self, text: str, keys: Keys, value: object) -> str:
        """Our row may share its `insert` item with the user's rows. An emptied item is removed."""
        item = keys[:1]
        if keys == (_INSERT, _ROW) and self.find(self.parse(text), item) is ABSENT:
            return super().put(text, item, {_INSERT: [value]})
        changed = super().put(text, keys, value)
        left = self.find(self.parse(changed), item)
        emptied = left is ABSENT if keys[0] == _INSERT else left == {"id": keys[0]}
        if value is ABSENT and emptied and self._stands_alone(text, keys[0]):
            return super().put(text, item, ABSENT)
        return changed

    def _stands_alone(self, text: str, key: str) -> bool:
        items = [item for item in self.parse(text) if self.identifies(item, key)]
        return len(items) == 1 and (key != _INSERT or len(items[0][_INSERT]) == 1)


class Dsh(Host):
    name = "dsh"
    title = "DeepSeek Harness"
    syntax = _PatchSyntax()
    uses_gateway = True

    def plan(self, context: Context) -> Iterator[Change]:
        home = dsh_home(context)
        plugin = home / _PLUGIN_FOLDER
        read = partial(self._without_our_part, read_record(context.home, self.name) or Record())
        profiles, home_layer = profile_layers(home, read), read_layer(home / PATCH, read)

        for name, text in _plugin_files().items():
            yield Copy(plugin / name, text)
        yield Copy(home / _SWITCH, read_text(home / _SWITCH) or "on\n")
        for layers in profiles.values():
            if disabling := _disable_rivals(layers):
                yield Edit(layers[-1].file, disabling)
        row = {
            "id": _ROW,
            "name": str(plugin / "index.js"),
            "config": {"command": launcher.command(context.home)},
        }
        web = {"searchProvider": _PROVIDER_ID} | _other_web_fields(profiles, home_layer)
        yield Edit(
            home / PATCH,
            [
                *(Setting(("web", "config", field), value) for field, value in web.items()),
                Setting((_INSERT, _ROW), row, owned=True),
                *_disable_rivals([home_layer], inserted_only=True),
            ],
        )

    def has_installed_us(self, context: Context) -> bool:
        return bool(_added_plugins(dsh_home(context)))

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        home = dsh_home(context)
        profiles, home_layer = profile_layers(home), read_layer(home / PATCH)
        found = list(_check_switch(home / _SWITCH))
        if not record_file(context.home, self.name).exists():
            added = _added_plugins(home)
            profiles = {name: layers for name, layers in profiles.items() if name in added}
            for folder in added.values():
                found += _check_added_plugin(folder, context.environ)
        for layers in list(profiles.values()) or [[]]:
            found += _check_profile(layers, home_layer)
        yield from dict.fromkeys(found)

    def offers(self, context: Context) -> Iterator[Offer]:
        home = dsh_home(context)

        def accept() -> list[str]:
            with edit(context.home, context.environ) as draft:
                return list(import_old_plugins(draft, home).describe(done=True))

        try:
            worthwhile = import_old_plugins(Draft(context.home, context.environ), home).changed
        except ConfigError:
            return  # A broken file that only the import reads must not stop the connection.
        if worthwhile:
            yield Offer(
                "Import the keys and settings of your old DSH search plugins?",
                accept,
                "To bring over your old search plugins' keys, run: searchpool import dsh",
            )

    def _without_our_part(self, record: Record, file: Path) -> str:
        """The file as it was before `connect`, so that connecting again plans the same changes."""
        text = read_exactly(file)
        for touched in record.files:
            if touched.path == file:
                text = touched.undone(text, self.syntax)
        return text or ""


def dsh_home(context: Context) -> Path:
    return context.folder("DSH_HOME", "~/.dsh")


def _plugin_files() -> dict[str, str]:
    """The text of each file that DSH loads, by name."""
    files = (file for file in sorted(BUNDLE.iterdir()) if file.suffix in (".js", ".json"))
    return {file.name: read_text(file) for file in files}


def _added_plugins(home: Path) -> dict[str, Path]:
    """The folder of each copy that `dsh plugin add` has made, by profile."""
    folders = sorted(home.glob(f"profiles/*/node_modules/{_PACKAGE}"))
    return {folder.parents[1].name: folder for folder in folders}


def _is_rival(row: Row) -> bool:
    """Whether the row is an enabled old plugin, or a copy of ours from `dsh plugin add`."""
    return (row.id == _BUNDLE_ROW or old_plugin_of(row) is not None) and row.disabled is not True


def _disable_rivals(layers: list[Layer], *, inserted_only: bool = False) -> list[Setting]:
    """Disable each rival in the layer that adds it, since DSH complains about unknown rows."""
    return [
        Setting((row.id, "disabled"), True)
        for row in compose(layers).values()
        if _is_rival(row) and (row.name or not inserted_only)
    ]


def _other_web_fields(profiles: dict[str, list[Layer]], home_layer: Layer) -> dict[str, object]:
    """The other settings of each profile's `web` row, which ours replaces and so must repeat."""
    if own := web_row([home_layer]).settings:
        return {name: value for name, value in _WEB_DEFAULTS.items() if name not in own}
    choices: dict[str, dict[str, object]] = {}
    for profile, layers in profiles.items():
        for name, value in web_row(layers).settings.items():
            if name != "searchProvider" and value != _WEB_DEFAULTS.get(name):
                choices.setdefault(str(name), {})[profile] = value
    return _WEB_DEFAULTS | {name: _by_profile(name, chosen) for name, chosen in choices.items()}


def _by_profile(field: str, choices: dict[str, object]) -> object:
    """A `!!js` expression with which DSH picks the running profile's value as it starts."""
    cases = (
        f"{_PROFILE_NAME} === {_js(name)} ? {_js(value)} : " for name, value in choices.items()
    )
    default = _js(_WEB_DEFAULTS[field]) if field in _WEB_DEFAULTS else "undefined"
    return TaggedScalar("".join(cases) + default, style='"', tag=JS_TAG)


def _js(value: object) -> str:
    return f"({value.source})" if isinstance(value, Expression) else json.dumps(value, default=str)


def _check_switch(file: Path) -> Iterator[Diagnostic]:
    if read_text(file).strip() == "off":
        yield Diagnostic(
            "The pool is switched off, so DeepSeek's own search is used.",
            "Switch it on in DSH's settings, under Search pool.",
            certain=False,
        )


def _check_profile(layers: list[Layer], home_layer: Layer) -> Iterator[Diagnostic]:
    own, final = web_row(layers), web_row([*layers, home_layer])
    if final.configured_in and final.settings.get("searchProvider") != _PROVIDER_ID:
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


def _check_added_plugin(folder: Path, environ: Mapping[str, str]) -> Iterator[Diagnostic]:
    """A copy from `dsh plugin add` needs `searchpool` on the PATH, and is never upgraded."""
    if not shutil.which("searchpool", path=environ.get("PATH")):
        yield Diagnostic(
            "The plugin starts the gateway with `searchpool`, which is not on this shell's PATH.",
            "Add its folder to PATH, or run: searchpool connect dsh",
        )
    if any(read_text(folder / name) != text for name, text in _plugin_files().items()):
        yield Diagnostic(
            f"The plugin in {folder} is from another version of searchpool.",
            "Add it again with `dsh plugin`, or run: searchpool connect dsh",
            certain=False,
        )
