"""Claude Code: the MCP server, and a mod (`register.js`) that answers its built-in web tools.

A mod is a plugin with hooks in JavaScript.
Claude Code skips a mod silently, so `doctor` checks every reason that it could have.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from searchpool import launcher
from searchpool.config.files import read_text
from searchpool.errors import ConfigError
from searchpool.hosts import Change, Context, Copy, Diagnostic, is_older
from searchpool.hosts.mcp_hosts import SERVER, McpHost
from searchpool.hosts.syntax import Document, Json, Keys

MANAGED_FOLDER = Path(
    {
        "darwin": "/Library/Application Support/ClaudeCode",
        "win32": r"C:\Program Files\ClaudeCode",
    }.get(sys.platform, "/etc/claude-code")
)

_FIRST_WITH_MODS = "2.1.287"
_MCP_RULE = f"mcp__{SERVER}"
_MCP_SEARCH = f"{_MCP_RULE}__web_search"
# Each setting with the value that turns the mod off.
_SWITCHES: dict[Keys, bool] = {
    ("disableAllHooks",): True,
    ("enabledPlugins", f"{SERVER}@skills-dir"): False,
}
_MANAGED_SWITCHES: dict[Keys, bool] = {
    ("allowManagedHooksOnly",): True,
    ("pluginConfigs", "cc-plugin-sec-default@builtin", "options", "allowManagedModsOnly"): True,
}
_MANIFEST = {
    "name": SERVER,
    "version": "1.0.0",
    "description": "Answers the web tools from searchpool. Written by `searchpool connect`.",
    "author": {"name": "searchpool"},
}


class ClaudeCode(McpHost):
    name = "claude-code"
    title = "Claude Code"
    flags = ("--fetch", "--mcp-only")
    uses_gateway = True
    # Otherwise the model sees only the tools' names until it looks them up.
    defaults: ClassVar = {"alwaysLoad": True}

    def file(self, context: Context) -> Path:
        return context.folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    def plan(self, context: Context) -> Iterator[Change]:
        yield from super().plan(context)
        if context.mcp_only:
            return
        # Claude Code loads a plugin in the skills folder without any setting or command.
        mod = _folder(context) / "skills" / SERVER
        connection = {
            "command": [*launcher.command(context.home), "--host", self.name, "--call"],
            "env": context.authorities,
            "fetch": context.fetch,
        }
        yield Copy(mod / "hooks/connection.js", f"export const connection = {_json(connection)}")
        yield Copy(mod / "hooks/register.js", read_text(Path(__file__).with_name("register.js")))
        yield Copy(mod / "hooks/hooks.json", _json({"modules": ["./register.js"]}))
        yield Copy(mod / ".claude-plugin/plugin.json", _json(_MANIFEST))

    def without_stored_secrets(self, context: Context) -> str:
        # A gateway that the mod has already started would keep its old environment.
        first = "" if context.mcp_only else ", after `searchpool stop`"
        return f"start the agent from this shell{first}"

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        yield from super().diagnostics(context)
        if not context.mcp_only:
            yield from _check_version(context.environ)
        yield from _check_settings(_folder(context), context)


def _folder(context: Context) -> Path:
    return context.folder("CLAUDE_CONFIG_DIR", "~/.claude")


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _check_version(environ: Mapping[str, str]) -> Iterator[Diagnostic]:
    """Check the `claude` on the PATH. A copy inside an editor or the desktop app is not checked."""
    if not (program := shutil.which("claude", path=environ.get("PATH", ""))):
        return
    try:
        printed = subprocess.check_output(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environ,
            timeout=10,
        )
    except (OSError, subprocess.SubprocessError):
        printed = b""
    if not (found := re.search(r"\d+\.\d+\.\d+", printed.decode(errors="replace"))):
        advice = f"Check that it is {_FIRST_WITH_MODS} or later."
        yield Diagnostic(f"{program} did not tell its version.", advice, certain=False)
    elif is_older(found[0], _FIRST_WITH_MODS):
        yield Diagnostic(
            f"Claude Code {found[0]} loads no mods, so its own search does not use the pool.",
            f"Run `claude update` for {_FIRST_WITH_MODS} or later, or connect with --mcp-only.",
        )


def _check_settings(folder: Path, context: Context) -> Iterator[Diagnostic]:
    """Check the user's, this project's and the managed settings. The last to set a value wins."""
    own, project = folder / "settings.json", Path.cwd() / ".claude"
    files = (
        own,
        project / "settings.json",
        project / "settings.local.json",
        MANAGED_FOLDER / "managed-settings.json",
        *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json")),
    )
    layers = []
    for file in dict.fromkeys(files):
        try:
            if (layer := Document.read(file, Json())).data:
                layers.append(layer)
        except ConfigError as error:
            yield Diagnostic(error.message, "Its settings were not checked.", certain=False)
    tools = [] if context.mcp_only else ["WebSearch", *(["WebFetch"] if context.fetch else [])]
    if tools:
        managed = [layer for layer in layers if layer.path.is_relative_to(MANAGED_FOLDER)]
        yield from _check_switches(layers, _SWITCHES)
        yield from _check_switches(managed, _MANAGED_SWITCHES)
    for layer in layers:
        yield from _check_hooks(layer, tools)
    yield from _check_permissions(layers, [*tools, _MCP_RULE], own)


def _check_switches(layers: list[Document], switches: dict[Keys, bool]) -> Iterator[Diagnostic]:
    for keys, off in switches.items():
        setting = [layer for layer in layers if isinstance(layer.get(*keys), bool)]
        if setting and setting[-1].get(*keys) is off:
            yield Diagnostic(
                f"{'.'.join(keys)} in {setting[-1].path} switches the mod off, so Claude Code's "
                "own search does not use the pool.",
                "Remove that setting, or connect with --mcp-only.",
            )


def _check_hooks(layer: Document, tools: list[str]) -> Iterator[Diagnostic]:
    """Report the user's hooks that keep calls from the pool. `register.js` has the same rules."""
    for event, when in ("PostToolUse", ""), ("PermissionRequest", " unless a rule allows the call"):
        hooks = layer.get_list("hooks", event)
        if left := [tool for tool in tools if any(_matches(hook, tool) for hook in hooks)]:
            names = " and ".join(left)
            yield Diagnostic(
                f"The mod cannot run the {event} hook in {layer.path}, so it leaves {names} to "
                f"Claude Code's built-in tool{when}.",
                f"To use the pool, narrow that hook's matcher so that it leaves out {names}.",
                certain=False,
            )
    hooks = layer.get_list("hooks", "PreToolUse")
    if any(_matches(hook, "WebSearch") and not _matches(hook, _MCP_SEARCH) for hook in hooks):
        outcome = ", so the mod sends the model to WebSearch instead" if tools else ""
        yield Diagnostic(
            f"The PreToolUse hook for WebSearch in {layer.path} does not cover {_MCP_SEARCH}"
            f"{outcome}.",
            "Add that name to its matcher.",
            certain=False,
        )


def _matches(hook: object, tool: str) -> bool:
    """A matcher is empty or `*` for every tool, a list of names, or a regular expression."""
    matcher = str(hook.get("matcher") or "*") if isinstance(hook, dict) else "*"
    if re.fullmatch(r"[\w|, -]+", matcher):
        return tool in re.split("[|, ]+", matcher)
    with suppress(re.error):
        return bool(re.search(matcher, tool))
    return matcher == "*"


def _check_permissions(layers: list[Document], tools: list[str], own: Path) -> Iterator[Diagnostic]:
    rules: list[str] = []
    for layer in layers:
        for kind in "allow", "ask", "deny":
            rules += map(str, layer.get_list("permissions", kind))
        for tool in tools:
            if tool in layer.get_list("permissions", "deny"):
                problem = f"{layer.path} denies {tool}, so the model cannot use it."
                yield Diagnostic(problem, "Remove it from permissions.deny.", certain=False)
    if undecided := [tool for tool in tools if not any(rule.startswith(tool) for rule in rules)]:
        yield Diagnostic(
            f"Without a rule, Claude Code may ask before it uses {' or '.join(undecided)}, and "
            "`claude -p` refuses.",
            f"To allow, add {json.dumps(undecided)[1:-1]} to permissions.allow in {own}.",
            certain=False,
        )
