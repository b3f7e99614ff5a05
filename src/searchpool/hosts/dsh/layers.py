"""Reading DSH's home: its profiles, and the layers of patches that configure their plugins."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from searchpool.config.files import read_text
from searchpool.errors import ConfigError

PATCH = "cordis.patch.yml"
JS_TAG = "tag:yaml.org,2002:js"
POOL = "web-search-pool"
DOUBAO = "web-search-doubao"
"""`POOL` and `DOUBAO` are the older search plugins that searchpool replaces."""

Reader = Callable[[Path], str]


@dataclass(frozen=True, slots=True)
class Expression:
    """A `!!js` value, which only DSH can evaluate."""

    source: str


@dataclass(frozen=True, slots=True)
class Layer:
    file: Path
    items: list[dict[Any, Any]]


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


class _Constructor(SafeConstructor):
    """A subclass, so that registering DSH's tag does not affect other users of ruamel.yaml."""


_Constructor.add_constructor(JS_TAG, lambda _, node: Expression(node.value))


def parse_yaml(text: str, file: Path) -> object:
    """Parse YAML. An error gives the line's number but not its text, which may be secret."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        raise ConfigError(
            f"{place}: This is not valid YAML. Check its indentation (spaces only) and quotes, "
            "and that no name stands twice. Nothing was changed."
        ) from None


def read_layer(file: Path, read: Reader = read_text) -> Layer:
    items = parse_yaml(read(file), file)
    if items is None:
        return Layer(file, [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ConfigError(f"{file} should be a list of `- id: ...` items. Nothing was changed.")
    return Layer(file, items)


def profile_layers(home: Path, read: Reader = read_text) -> dict[str, list[Layer]]:
    """Each profile's own layers, weakest first: the bundles added to it, then its patch."""
    folders = {file.parent for name in (PATCH, "package.json") for file in _in_profiles(home, name)}
    return {
        folder.name: [read_layer(file, read) for file in (*_bundle_patches(folder), folder / PATCH)]
        for folder in sorted(folders)
    }


def compose(layers: list[Layer]) -> dict[str, Row]:
    """The rows that the layers insert or edit. An edit replaces a row's whole `config`."""
    rows: dict[str, Row] = {}
    for layer in layers:
        for item in layer.items:
            inserted = item.get("insert")
            for fields in inserted if isinstance(inserted, list) else [item]:
                if not isinstance(fields, dict) or not isinstance(fields.get("id"), str):
                    continue
                row = rows.setdefault(fields["id"], Row(fields["id"]))
                row.disabled = fields.get("disabled", row.disabled)
                if inserted:
                    row.name = fields.get("name")
                if "config" in fields:
                    row.config, row.configured_in = fields["config"], layer.file
    return rows


def web_row(layers: list[Layer]) -> Row:
    return compose(layers).get("web") or Row("web")


def old_plugin_of(row: Row) -> str | None:
    """Which old plugin the row is, if any. Its id may be anything, and its name may be a path."""
    name = row.name if isinstance(row.name, str) else ""
    return next((p for p in (POOL, DOUBAO) if row.id == p or f"dsh-{p}" in name), None)


def _in_profiles(home: Path, name: str) -> Iterator[Path]:
    return (home / "profiles").glob(f"[!.]*/{name}")


def _bundle_patches(profile: Path) -> Iterator[Path]:
    """The patches of the bundles added to a profile. DSH's built-in ones are elsewhere."""
    bundles = _manifest_field(profile, "profile", "bundles")
    for name in bundles if isinstance(bundles, list) else ():
        package = profile / "node_modules" / str(name)
        if isinstance(patch := _manifest_field(package, "bundle", "patch"), str):
            yield package / patch


def _manifest_field(package: Path, section: str, field: str) -> object:
    file = package / "package.json"
    try:
        return json.loads(read_text(file) or "{}")["dsh"][section][field]
    except (KeyError, TypeError):
        return None
    except ValueError:
        raise ConfigError(f"{file} is not valid JSON. Nothing was changed.") from None
