"""Agents that start `searchpool mcp` themselves, as a server on standard input and output."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from searchpool.config.edit import Draft
from searchpool.config.proxies import PROXY_VARIABLES
from searchpool.config.resolve import STATE_URL_VARIABLE, listed_variables
from searchpool.hosts import Change, Context, Diagnostic, Edit, Host
from searchpool.hosts.syntax import Document, Json, Keys, Syntax, Toml

SERVER = "searchpool"
# -P keeps the files of the user's project from shadowing modules.
ARGUMENTS = ["-P", "-m", "searchpool", "mcp"]


class McpHost(Host):
    syntax: ClassVar[Syntax] = Json()
    defaults: ClassVar[Mapping[str, object]] = {}
    """Fields of our entry that the user may change."""
    servers_table: ClassVar[str] = "mcpServers"
    environment_field: ClassVar[str] = "env"
    flags: ClassVar[tuple[str, ...]] = ("--mcp-only",)

    @abstractmethod
    def file(self, context: Context) -> Path:
        """The file of the user's global settings, not a project's."""

    def place(self, document: Document) -> Keys:
        """Where our server's entry stands in that file."""
        return self.servers_table, SERVER

    def fields(self, context: Context, entry: Mapping[str, Any]) -> dict[str, object]:
        """The fields of our entry that `connect` always sets."""
        return {"type": "stdio", "command": sys.executable, "args": ARGUMENTS}

    def plan(self, context: Context) -> Iterator[Change]:
        document = Document.read(self.file(context), self.syntax)
        entry, place = self._entry(document), self.place(document)
        variables = server_environment(entry.get(self.environment_field), context)
        entry |= self.fields(context, entry) | {self.environment_field: variables}
        if not context.only_required:
            entry |= {name: value for name, value in self.defaults.items() if name not in entry}
        yield Edit(document.path, {place: entry}, own_entry=place)

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        document = Document.read(self.file(context), self.syntax)
        entry = self._entry(document)
        if entry.get("enabled") is False or entry.get("disabled") is True:
            problem = f"The server is switched off in {document.path}."
            yield Diagnostic(problem, "Switch it on there.")

    def _entry(self, document: Document) -> dict[str, Any]:
        """Our current entry. An entry for an HTTP server is ignored, and so replaced whole."""
        entry = document.get(*self.place(document))
        return dict(entry) if isinstance(entry, Mapping) and "command" in entry else {}


class ReplacingHost(McpHost):
    """An agent whose own web tools the pool replaces, unless it is to have only the MCP server."""

    flags = ("--fetch", "--mcp-only")

    @abstractmethod
    def plan_tools(self, context: Context) -> Iterator[Change]: ...

    @abstractmethod
    def check_tools(self, context: Context) -> Iterator[Diagnostic]: ...

    def plan(self, context: Context) -> Iterator[Change]:
        return super().plan(context) if context.mcp_only else self.plan_tools(context)

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        return super().diagnostics(context) if context.mcp_only else self.check_tools(context)


class Cursor(McpHost):
    name = "cursor"
    title = "Cursor"

    def file(self, context: Context) -> Path:
        return Path.home() / ".cursor" / "mcp.json"


class Codex(McpHost):
    name = "codex"
    title = "Codex"
    syntax = Toml()
    servers_table = "mcp_servers"
    defaults: ClassVar = {"startup_timeout_sec": 30}

    def file(self, context: Context) -> Path:
        return context.folder("CODEX_HOME", "~/.codex") / "config.toml"

    def fields(self, context: Context, entry: Mapping[str, Any]) -> dict[str, object]:
        # Codex hands a server only the variables that are named here.
        draft = Draft(context.home, context.environ)
        keys = (n for n in listed_variables(draft.config()) if n not in draft.stored)
        named = entry["env_vars"] if isinstance(entry.get("env_vars"), list) else []
        wanted = dict.fromkeys((*keys, STATE_URL_VARIABLE, *PROXY_VARIABLES))
        variables = [*named, *(name for name in wanted if name not in named)]
        return {"command": sys.executable, "args": ARGUMENTS, "env_vars": variables}


def server_environment(written: object, context: Context) -> dict[str, object]:
    """The variables already `written`, plus those for CA certificates and for finding this home."""
    home = context.home
    variables = (dict(written) if isinstance(written, Mapping) else {}) | context.authorities
    if home.config_dir == home.state_dir:
        return variables | {"SEARCHPOOL_HOME": str(home.config_dir)}
    variables.pop("SEARCHPOOL_HOME", None)
    return variables | {
        "XDG_CONFIG_HOME": str(home.config_dir.parent),
        "XDG_STATE_HOME": str(home.state_dir.parent),
    }
