"""OpenCode. A plugin replaces its web tools, and passes their calls to `searchpool mcp`."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from searchpool.hosts import Change, Context, Copy, Diagnostic
from searchpool.hosts.mcp_hosts import ARGUMENTS, SERVER, ReplacingHost, server_environment
from searchpool.hosts.syntax import Document, Keys, read_exactly
from searchpool.mcp.tools import FETCH, SEARCH, Tool

_SETTINGS = re.compile(r"(?<=^const SETTINGS = ).*", re.MULTILINE)


class OpenCode(ReplacingHost):
    name = "opencode"
    title = "OpenCode"
    environment_field = "environment"

    def file(self, context: Context) -> Path:
        folder = context.folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
        commented = folder / "opencode.jsonc"
        return commented if commented.exists() else folder / "opencode.json"

    def place(self, document: Document) -> Keys:
        # OpenCode 2 also reads version 1's layout, so use the new one only if the file does.
        servers = document.get("mcp", "servers")
        second = isinstance(servers, Mapping) and "type" not in servers
        return ("mcp", "servers", SERVER) if second else ("mcp", SERVER)

    def fields(self, context: Context, entry: Mapping[str, Any]) -> dict[str, object]:
        return {"type": "local", "command": [sys.executable, *ARGUMENTS]}

    def plan_tools(self, context: Context) -> Iterator[Change]:
        path = self.file(context).parent / "plugins" / "searchpool.js"
        # The plugin takes over the variables that the user gave the MCP entry.
        entry = self._entry(Document.read(self.file(context), self.syntax))
        variables = _environment_in(path) or entry.get(self.environment_field)
        settings = {
            "command": [sys.executable, *ARGUMENTS],
            "environment": server_environment(variables, context),
            "search": _described(SEARCH),
            "fetch": _described(FETCH) if context.fetch else None,
        }
        plugin = Path(__file__).with_name("plugin.js").read_text("utf-8")
        yield Copy(path, _SETTINGS.sub(lambda _: json.dumps(settings), plugin))

    def check_tools(self, context: Context) -> Iterator[Diagnostic]:
        if context.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            yield Diagnostic(
                "OPENCODE_PURE is set, so OpenCode loads no plugin.",
                "Unset it in the shell that starts OpenCode.",
            )
        document = Document.read(self.file(context), self.syntax)
        for tool in ("websearch", "webfetch") if context.fetch else ("websearch",):
            if document.get("permission", tool) == "deny" or document.get("tools", tool) is False:
                yield Diagnostic(
                    f"{document.path} denies {tool}, and the plugin obeys that.",
                    f'Set permission.{tool} to "allow" or "ask" there. Remove any tools.{tool}.',
                )


def _described(tool: Tool) -> dict[str, object]:
    return {"name": tool.name, "description": tool.description, "schema": tool.schema}


def _environment_in(plugin: Path) -> object:
    """The variables in the plugin that an earlier `connect` wrote, if there is one."""
    with suppress(ValueError, LookupError, TypeError):
        return json.loads(_SETTINGS.findall(read_exactly(plugin) or "")[0])["environment"]
    return None
