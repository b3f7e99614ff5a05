"""Making the pool DSH's `web_search`, through the one patch that outranks every profile's."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from searchpool.config.draft import Draft, edit
from searchpool.config.files import read_text
from searchpool.errors import ConfigError
from searchpool.hosts.base import Context, Diagnostic, Host, Offer
from searchpool.hosts.changes import Change, Copy, Edit, Setting
from searchpool.hosts.document import read_exactly
from searchpool.hosts.dsh import PROVIDER_ID, diagnostics, plugin_files
from searchpool.hosts.dsh.importing import import_old_plugins
from searchpool.hosts.dsh.layers import (
    PATCH,
    Expression,
    Layer,
    Row,
    compose,
    profile_layers,
    read_layer,
    web_row,
)
from searchpool.hosts.dsh.old_plugins import old_plugin_of
from searchpool.hosts.dsh.patch_syntax import INSERT, ROW, PatchSyntax, script
from searchpool.hosts.record import Record, read_record, record_file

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
            "config": {"command": context.gateway_command},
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
        found = list(diagnostics.in_switch(home / _SWITCH))
        if not record_file(context.home, self.name).exists():
            added = _added_plugins(home)
            profiles = {name: layers for name, layers in profiles.items() if name in added}
            for folder in added.values():
                found += diagnostics.in_added_plugin(folder, context.environ)
        for layers in list(profiles.values()) or [[]]:
            found += diagnostics.in_profile(layers, home_layer)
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
