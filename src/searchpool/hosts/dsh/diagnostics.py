"""What keeps DSH from searching through the pool, however the plugin was installed."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from searchpool.config.files import read_text
from searchpool.hosts.base import Diagnostic
from searchpool.hosts.dsh import PROVIDER_ID, plugin_files
from searchpool.hosts.dsh.layers import Layer, compose, web_row
from searchpool.hosts.dsh.old_plugins import old_plugin_of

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
