"""DeepSeek Harness (DSH): installing the plugin in `bundle/` as its `web_search`.

Each of DSH's profiles is a list of rows, one for each plugin. Layers of patches insert and edit
them: first those of the profile's bundles, then the profile's own, and last that of DSH's home.
"""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchpool import launcher
from searchpool.config.files import read_text
from searchpool.hosts import Change, Context, Copy, Diagnostic, Edit, Host
from searchpool.hosts.connect import record_file
from searchpool.hosts.syntax import ABSENT, Document, Json, Keys
from searchpool.hosts.syntax.yaml import Yaml

BUNDLE = Path(__file__).with_name("bundle")
POOL = "web-search-pool"
DOUBAO = "web-search-doubao"
"""`POOL` and `DOUBAO` are the older search plugins that searchpool replaces."""

_PATCH = "cordis.patch.yml"
_PROVIDER_ID = "search-pool"
_ROW = "searchpool"
_INSERT = "insert"
_SWITCH = "searchpool-switch"
_CONNECT = "Run: searchpool connect dsh"
# A profile that names one of these search providers is meant to be overridden, so it is no problem.
_EXPECTED = (None, _PROVIDER_ID, "doubao")


@dataclass(slots=True)
class Row:
    """One plugin of a profile, after every layer has been applied."""

    id: str
    name: object = None
    disabled: object = False
    config: object = None
    configured_in: Path | None = None

    @property
    def settings(self) -> dict[Any, Any]:
        return self.config if isinstance(self.config, dict) else {}

    @property
    def configured_by_user(self) -> bool:
        """Whether the row's `config` comes from the user's own file, and not from a bundle."""
        return self.configured_in is not None and "node_modules" not in self.configured_in.parts

    @property
    def old_plugin(self) -> str | None:
        """Which old plugin it is, if any. Its id may be anything, and its name may be a path."""
        name = str(self.name)
        return next((p for p in (POOL, DOUBAO) if p == self.id or f"dsh-{p}" in name), None)


class _PatchSyntax(Yaml):
    """A `cordis.patch.yml`: a list of items that either edit a row by id or `insert` new rows."""

    top_level = list

    def parse(self, text: str) -> Any:
        items = super().parse(text)
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise ValueError("it should be a list of `- id: ...` items")
        return items

    def identifies(self, item: Any, key: str) -> bool:
        if not isinstance(item, Mapping):
            return False
        if key != _INSERT:
            return _INSERT not in item and super().identifies(item, key)
        return super().child(item.get(_INSERT), _ROW) is not ABSENT

    def child(self, parent: Any, key: str) -> Any:
        found = super().child(parent, key)
        return found[_INSERT] if key == _INSERT and found is not ABSENT else found

    def change(self, data: Any, keys: Keys, value: object) -> None:
        """Our row may share its `insert` item with the user's rows. An emptied item is removed."""
        items = [item for item in data if self.identifies(item, keys[0])]
        if keys == (_INSERT, _ROW) and not items:
            keys, value = keys[:1], {_INSERT: [value]}
        super().change(data, keys, value)
        if value is ABSENT and items in ([{_INSERT: []}], [{"id": keys[0]}]) and items[0] in data:
            data.remove(items[0])


class Dsh(Host):
    name = "dsh"
    title = "DeepSeek Harness"
    syntax = _PatchSyntax()
    uses_gateway = True

    def plan(self, context: Context) -> Iterator[Change]:
        home = dsh_home(context)
        plugin = home / "profiles" / ".searchpool"  # Only there can it import DSH's own packages.
        for name, text in _plugin_files().items():
            yield Copy(plugin / name, text)
        yield Copy(home / _SWITCH, read_text(home / _SWITCH) or "on\n")
        for layers in profile_layers(home).values():
            if disabling := _disable_rivals(layers):
                yield Edit(layers[-1].path, disabling)

        patch = patch_in(home)
        web: dict[Keys, object] = {("web", "config", "searchProvider"): _PROVIDER_ID}
        if _web_row([patch]).settings.get("fetchProvider", _PROVIDER_ID) == _PROVIDER_ID:
            web["web", "config", "fetchProvider"] = _PROVIDER_ID  # See reader.js.
        config = {"command": launcher.command(context.home)}
        row = {"id": _ROW, "name": str(plugin / "index.js"), "config": config}
        settings = {**web, (_INSERT, _ROW): row, **_disable_rivals([patch], inserted_only=True)}
        yield Edit(patch.path, settings, own_entry=(_INSERT, _ROW))

    def has_installed_us(self, context: Context) -> bool:
        return bool(_added_plugins(dsh_home(context)))

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        home = dsh_home(context)
        profiles, home_layer = profile_layers(home), patch_in(home)
        if read_text(home / _SWITCH).strip() == "off":
            yield Diagnostic(
                "The pool is switched off, so DeepSeek's own search is used.",
                "Switch it on in DSH's settings, under Search pool.",
                certain=False,
            )
        found: list[Diagnostic] = []
        if not record_file(context.home, self.name).exists():
            added = _added_plugins(home)
            profiles = {name: layers for name, layers in profiles.items() if name in added}
            for folder in added.values():
                found += _check_added_plugin(folder, context.environ)
        for layers in list(profiles.values()) or [[]]:
            found += _check_profile(layers, home_layer)
        yield from dict.fromkeys(found)


def dsh_home(context: Context) -> Path:
    return context.folder("DSH_HOME", "~/.dsh")


def patch_in(folder: Path, name: str = _PATCH) -> Document:
    return Document(folder / name, Dsh.syntax, read_text(folder / name))


def profile_layers(home: Path) -> dict[str, list[Document]]:
    """Each profile's own layers, weakest first. The bundles built into DSH are not among them."""
    files = *home.glob(f"profiles/[!.]*/{_PATCH}"), *home.glob("profiles/[!.]*/package.json")
    return {
        profile.name: [*_bundle_patches(profile), patch_in(profile)]
        for profile in sorted({file.parent for file in files})
    }


def compose(layers: list[Document]) -> dict[str, Row]:
    """The rows that the layers insert or edit. An edit replaces a row's whole `config`."""
    rows: dict[str, Row] = {}
    for layer in layers:
        for item in layer.data:
            inserted = item.get(_INSERT)
            for fields in inserted if isinstance(inserted, list) else [item]:
                if isinstance(fields, dict) and isinstance(fields.get("id"), str):
                    row = rows.setdefault(fields["id"], Row(fields["id"]))
                    row.disabled = fields.get("disabled", row.disabled)
                    if inserted:
                        row.name = fields.get("name")
                    if "config" in fields:
                        row.config, row.configured_in = fields["config"], layer.path
    return rows


def _bundle_patches(profile: Path) -> Iterator[Document]:
    for name in _manifest(profile).get_list("dsh", "profile", "bundles"):
        package = profile / "node_modules" / str(name)
        if isinstance(patch := _manifest(package).get("dsh", "bundle", "patch"), str):
            yield patch_in(package, patch)


def _manifest(package: Path) -> Document:
    return Document.read(package / "package.json", Json())


def _web_row(layers: list[Document]) -> Row:
    return compose(layers).get("web") or Row("web")


def _plugin_files() -> dict[str, str]:
    files = (file for file in sorted(BUNDLE.iterdir()) if file.suffix in (".js", ".json"))
    return {file.name: read_text(file) for file in files}


def _added_plugins(home: Path) -> dict[str, Path]:
    """The folder of each copy that `dsh plugin add` has made, by profile."""
    folders = sorted(home.glob("profiles/*/node_modules/dsh-searchpool"))
    return {folder.parents[1].name: folder for folder in folders}


def _disable_rivals(layers: list[Document], *, inserted_only: bool = False) -> dict[Keys, object]:
    """Disable the old plugins, and a copy of ours from `dsh plugin add`.

    Each is disabled in the layer that adds it, since DSH complains about unknown rows. A row with
    neither a name nor a `config` is only what an earlier `connect` wrote.
    """
    return {
        (row.id, "disabled"): True
        for row in compose(layers).values()
        if row.old_plugin or row.id == "searchpool-bundle"
        if row.name or (row.config and not inserted_only)
    }


def _check_profile(layers: list[Document], home_layer: Document) -> Iterator[Diagnostic]:
    own, final = _web_row(layers), _web_row([*layers, home_layer])
    if final.configured_in and final.settings.get("searchProvider") != _PROVIDER_ID:
        problem = f"The web row in {final.configured_in} displaces the pool as the search provider."
        yield Diagnostic(problem, _CONNECT)
    elif own.configured_by_user and own.settings.get("searchProvider") not in _EXPECTED:
        yield Diagnostic(
            f"The web row in {own.configured_in} asks for another search provider, "
            "but the pool's row outranks it.",
            "Delete its searchProvider line, or run: searchpool disconnect dsh",
            certain=False,
        )
    for row in compose([*layers, home_layer]).values():
        if row.name and row.old_plugin and row.disabled is not True:
            problem = f"The old plugin {row.old_plugin} is enabled, and competes with the pool."
            yield Diagnostic(problem, _CONNECT)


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
