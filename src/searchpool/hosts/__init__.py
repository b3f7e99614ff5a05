"""The agents (hosts) that searchpool can set up as its clients.

A `base.Host` only declares what its files should hold, and reports what it finds wrong. `connect`
works out the writes, applies them, and keeps the record that can undo them.
"""

import pkgutil

from searchpool.errors import ConfigError, did_you_mean
from searchpool.hosts.base import Host

HOSTS = {
    "dsh": "dsh:Dsh",
    "pi": "pi:Pi",
    "claude-code": "claude_code:ClaudeCode",
    "codex": "mcp_hosts:Codex",
    "cursor": "mcp_hosts:Cursor",
    "opencode": "opencode:OpenCode",
    "kimi": "kimi:Kimi",
    "hermes": "hermes:Hermes",
}
"""Each host's class, within this package."""


def find_host(name: str) -> Host:
    place = HOSTS.get(name.lower())
    if place is None:
        raise ConfigError(f"Unknown host. {did_you_mean(name, HOSTS)}")
    kind: type[Host] = pkgutil.resolve_name(f"{__name__}.{place}")
    return kind()
