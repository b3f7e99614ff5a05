"""Hermes. A plugin adds a web backend, which starts the gateway and asks it in Tavily's format.

Hermes's own Tavily backend cannot start the gateway, hides the text of an error, and would need
the variable that holds the user's real key.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from searchpool import launcher
from searchpool.hosts import Change, Context, Copy, Diagnostic, Edit
from searchpool.hosts.mcp_hosts import SERVER, ReplacingHost
from searchpool.hosts.syntax import ABSENT, Document, Keys, read_exactly
from searchpool.hosts.syntax.yaml import Yaml

_BACKEND = Path(__file__).with_name("plugin") / "backend.py"
_ENABLED = ("plugins", "enabled", SERVER)
_MANIFEST = f"""name: {SERVER}
description: Web search through searchpool
kind: backend
provides_web_providers: [{SERVER}]
"""


class _Config(Yaml):
    """Hermes's `config.yaml`, in whose lists of names each name is its own key."""

    def identifies(self, item: Any, key: str) -> bool:
        return bool(item == key)

    def change(self, data: Any, keys: Keys, value: object) -> None:
        if keys == _ENABLED and self.find(data, keys[:-1]) in (ABSENT, None):
            keys, value = keys[:-1], [value]
        super().change(data, keys, value)


class Hermes(ReplacingHost):
    name = "hermes"
    title = "Hermes"
    syntax = _Config()
    servers_table = "mcp_servers"
    uses_gateway = True

    def file(self, context: Context) -> Path:
        local = context.folder("LOCALAPPDATA", "~/AppData/Local") / "hermes"
        folder = context.folder("HERMES_HOME", str(local) if os.name == "nt" else "~/.hermes")
        profile = (read_exactly(folder / "active_profile") or "").strip()
        if profile not in ("", "default"):
            folder = folder / "profiles" / profile
        return folder / "config.yaml"

    def plan_tools(self, context: Context) -> Iterator[Change]:
        config = self.file(context)
        folder = config.parent / "plugins" / SERVER
        settings = {
            "command": [*launcher.command(context.home), "--host", self.name],
            "environment": context.authorities,
            "fetch": context.fetch,
        }
        yield Copy(folder / "plugin.yaml", _MANIFEST)
        yield Copy(folder / "__init__.py", _BACKEND.read_text("utf-8"))
        yield Copy(folder / "settings.json", json.dumps(settings, indent=2))
        uses = ("search_backend", "extract_backend") if context.fetch else ("search_backend",)
        backends: dict[Keys, object] = {("web", use): SERVER for use in uses}
        # From version 0.21, Hermes would send what the pool refuses to other vendors' free tiers.
        yield Edit(config, {_ENABLED: SERVER, **backends, ("web", "keyless_rescue"): False})

    def without_stored_secrets(self, context: Context) -> str:
        advice = super().without_stored_secrets(context)
        # Hermes hands a server only the variables that its entry names.
        naming = f"add NAME: ${{NAME}} for each to mcp_servers.{SERVER}.env in {self.file(context)}"
        return f"{naming} and {advice}" if context.mcp_only else advice

    def check_tools(self, context: Context) -> Iterator[Diagnostic]:
        config = Document.read(self.file(context), self.syntax)
        for keys in ("plugins", "disabled", SERVER), ("agent", "disabled_toolsets", "web"):
            if config.get(*keys) is not ABSENT:
                yield Diagnostic(
                    f"{keys[-1]} is switched off in {config.path}.",
                    f"Take it out of {'.'.join(keys[:-1])} there.",
                )
