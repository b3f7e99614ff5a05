"""Kimi Code. Its Moonshot services point at the gateway, which a hook starts before each call."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tomlkit.items import AoT

from searchpool.config.edit import TomlEditor, insert_row
from searchpool.hosts import Change, Context, Diagnostic, Edit, FixedGateway
from searchpool.hosts.mcp_hosts import ReplacingHost
from searchpool.hosts.syntax import ABSENT, Keys, Syntax, Toml
from searchpool.launcher import START_SECONDS

_HOOK = ("hooks", "searchpool")


class _Config(Toml):
    """Kimi's hooks have no names, so the key `_HOOK` addresses the one that runs our command."""

    def child(self, parent: Any, key: str) -> Any:
        if isinstance(parent, list):
            return next(filter(_is_ours, parent), ABSENT)
        return super().child(parent, key)

    def change(self, toml: TomlEditor, keys: Keys, value: object) -> None:
        if keys != _HOOK:
            super().change(toml, keys, value)
            return
        hooks = toml.document.setdefault("hooks", AoT([]))
        if not isinstance(hooks, list):
            raise ValueError("hooks should be a list")
        for place in reversed(range(len(hooks))):
            if _is_ours(hooks[place]):
                del hooks[place]
        if isinstance(value, Mapping):
            insert_row(hooks, len(hooks), value)
        elif not hooks and isinstance(hooks, AoT):
            del toml.document["hooks"]


class Kimi(ReplacingHost):
    name = "kimi"
    title = "Kimi Code"
    uses_gateway = True

    def file(self, context: Context) -> Path:
        return context.folder("KIMI_CODE_HOME", "~/.kimi-code") / "mcp.json"

    def syntax_of(self, path: Path) -> Syntax:
        return _Config() if path.suffix == ".toml" else self.syntax

    def plan_tools(self, context: Context) -> Iterator[Change]:
        gateway = FixedGateway(self, context)
        # Replace whole tables: a leftover `oauth` or `custom_headers` would send us its secrets.
        tables: dict[Keys, object] = {
            ("services", f"moonshot_{service}"): {
                "base_url": f"{gateway.address.url}/moonshot/{service}",
                "api_key": context.token,
            }
            for service in _services(context)
        }
        hook = {
            "event": "PreToolUse",
            "matcher": "^(WebSearch|FetchURL)$" if context.fetch else "^(WebSearch)$",
            # Status 2 stops the call, and shows the model why the gateway cannot start.
            "command": f"{gateway.start_line()} || exit 2",
            "timeout": START_SECONDS + 10,
        }
        config = self.file(context).with_name("config.toml")
        yield Edit(config, tables | {_HOOK: hook}, own_entry=_HOOK, private=True)

    def check_tools(self, context: Context) -> Iterator[Diagnostic]:
        for service in _services(context):
            for field in ("BASE_URL", "API_KEY"):
                if context.environ.get(name := f"KIMI_WEB_{service.upper()}_{field}", "").strip():
                    yield Diagnostic(
                        f"{name} is set, and outranks the pool's setting in Kimi Code.",
                        "Unset it in the shell that starts Kimi Code.",
                    )
        yield from FixedGateway(self, context).diagnostics()


def _services(context: Context) -> list[str]:
    return ["search", "fetch"] if context.fetch else ["search"]


def _is_ours(hook: object) -> bool:
    return isinstance(hook, Mapping) and "searchpool.gateway" in str(hook.get("command"))
