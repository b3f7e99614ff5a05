"""What `connect claude-code` writes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from searchpool.config.files import read_text
from searchpool.hosts.base import Context, Diagnostic
from searchpool.hosts.changes import Change, Copy
from searchpool.hosts.claude_code import diagnostics
from searchpool.hosts.mcp_hosts import SERVER, McpHost

_MANIFEST = {
    "name": SERVER,
    "version": "1.0.0",
    "description": "Answers the web tools from searchpool. Written by `searchpool connect`.",
    "author": {"name": "searchpool"},
}


class ClaudeCode(McpHost):
    name = "claude-code"
    title = "Claude Code"
    can_fetch = True
    uses_gateway = True
    # Otherwise the model sees only the tools' names until it looks them up.
    defaults: ClassVar = {"alwaysLoad": True}

    def file(self, context: Context) -> Path:
        return context.folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    def plan(self, context: Context) -> Iterator[Change]:
        yield from super().plan(context)
        if context.mcp_only:
            return
        # A plugin among the skills loads with no setting or command.
        mod = _folder(context) / "skills" / SERVER
        connection = {
            "command": [*context.gateway_command_for(self.name), "--call"],
            "env": context.authorities,
            "fetch": context.fetch,
        }
        yield Copy(mod / "hooks/connection.js", f"export const connection = {_json(connection)}")
        yield Copy(mod / "hooks/register.js", read_text(Path(__file__).with_name("register.js")))
        yield Copy(mod / "hooks/hooks.json", _json({"modules": ["./register.js"]}))
        yield Copy(mod / ".claude-plugin/plugin.json", _json(_MANIFEST))

    def without_stored_secrets(self, context: Context) -> str:
        # The mod's gateway, if it is running already, has another environment.
        first = "" if context.mcp_only else ", after `searchpool stop`"
        return super().without_stored_secrets(context) + first

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        yield from super().diagnostics(context)
        if not context.mcp_only:
            yield from diagnostics.in_version(context.environ)
        yield from diagnostics.in_settings(_folder(context), context)


def _folder(context: Context) -> Path:
    return context.folder("CLAUDE_CONFIG_DIR", "~/.claude")


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
