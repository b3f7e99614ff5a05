"""The agents (hosts) that searchpool can set up as its clients.

A `Host` only declares what its files should hold, and reports what it finds wrong. `connect`
works out the writes, applies them, and keeps the record that can undo them.
"""

import errno
import os
import pkgutil
import shlex
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from searchpool import launcher
from searchpool.config.edit import Draft
from searchpool.config.home import Home
from searchpool.errors import ConfigError, did_you_mean
from searchpool.hosts.syntax import Keys, Syntax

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


@dataclass(frozen=True, slots=True)
class Edit:
    """Some settings in a file that belongs to the user."""

    path: Path
    settings: Mapping[Keys, object]
    """Plain data, or `ABSENT` to remove a setting."""
    own_entry: Keys | None = None
    """The setting that is searchpool's own, which `disconnect` removes even if it was edited."""
    private: bool = False
    """A setting holds a token, so the file is made readable by its owner alone."""


@dataclass(frozen=True, slots=True)
class Copy:
    """A file that searchpool writes whole, and deletes on `disconnect`."""

    path: Path
    text: str


Change = Edit | Copy


@dataclass(frozen=True, slots=True)
class Context:
    """The user's shell, and what they asked for."""

    home: Home
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    provider: str | None = None
    """The provider to which the host's searches are pinned."""
    fetch: bool = False
    """The pool replaces the host's page reader too."""
    mcp_only: bool = False
    """The host gets the MCP server, and keeps its own tools."""
    token: str = field(default="", repr=False)
    """The connection's token, for a host whose settings must hold it."""
    only_required: bool = False
    """The plan leaves out optional settings, since `doctor` does not insist on them."""

    def folder(self, variable: str, default: str) -> Path:
        """The folder that a variable names, or else `default`, which may start with `~`."""
        return Path(self.environ.get(variable) or default).expanduser().absolute()

    @property
    def authorities(self) -> dict[str, str]:
        """The shell's variables that name trusted CA certificates, as a company's proxy needs."""
        names = (name for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if self.environ.get(name))
        return {name: self.environ[name] for name in names}


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """Something that keeps a host from searching through the pool."""

    problem: str
    fix: str
    certain: bool = True
    """False if the user may have meant it, and searches may work all the same."""


class Host(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    syntax: ClassVar[Syntax]
    """How the files of this host's `Edit`s are written."""
    flags: ClassVar[tuple[str, ...]] = ()
    """Those of `--provider`, `--fetch` and `--mcp-only` that `plan` honours."""
    uses_gateway: ClassVar[bool] = False
    """Whether it calls the gateway, and so needs a token, unless it has only the MCP server."""

    @abstractmethod
    def plan(self, context: Context) -> Iterable[Change]:
        """What the host's files should hold, whether or not they do already. Writes nothing."""

    def syntax_of(self, path: Path) -> Syntax:
        """For a host whose files are not all written alike."""
        return self.syntax

    def without_stored_secrets(self, context: Context) -> str:
        """Advice on how the pool can get secrets that the user keeps off the disk."""
        if self.uses_gateway and not context.mcp_only:
            return "keep `searchpool serve` running in this shell"
        return "start the agent from this shell"

    def has_installed_us(self, context: Context) -> bool:
        """Whether the host's own plugin manager has done what `connect` would."""
        return False

    def diagnostics(self, context: Context) -> Iterable[Diagnostic]:
        """Problems to show after `connect` and in `doctor`, other than a plan not applied."""
        return ()


def find_host(name: str) -> Host:
    if not (place := HOSTS.get(name.lower())):
        raise ConfigError(f"Unknown host. {did_you_mean(name, HOSTS)}")
    kind: type[Host] = pkgutil.resolve_name(f"{__name__}.{place}")
    return kind()


class FixedGateway:
    """The gateway, for a host that stores its address and starts it with a shell command."""

    def __init__(self, host: Host, context: Context) -> None:
        self._title, self._context = host.title, context
        server = Draft(context.home, context.environ).config().server
        if not server.port:
            raise ConfigError(
                f"{host.title} needs the gateway on a fixed port. "
                f"Set server.port in {context.home.config_file}."
            )
        self.address = launcher.Address(server.host, server.port).from_here()

    def start_line(self) -> str:
        """A shell command that starts the gateway if need be, and prints a token for searching."""
        home, authorities = self._context.home, self._context.authorities
        command = [*launcher.command(home), "--port", str(self.address.port), "--token"]
        if sys.platform == "win32":
            # Git Bash and cmd.exe share this quoting, but no way to set a variable. None is needed,
            # since Python finds CA certificates in Windows' own store.
            return " ".join('"{}"'.format(word.replace("\\", "/")) for word in command)
        assignments = (f"{name}={shlex.quote(value)}" for name, value in authorities.items())
        return " ".join([*assignments, shlex.join(command)])

    def diagnostics(self) -> Iterator[Diagnostic]:
        home, port = self._context.home, self.address.port
        family = socket.AF_INET6 if ":" in self.address.host else socket.AF_INET
        try:
            socket.create_server(self.address, family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE and not launcher.find_running(home, port):
                yield Diagnostic(
                    f"Another program has port {port}, so {self._title} cannot start the gateway.",
                    f"End it, or set another server.port in {home.config_file} and connect again.",
                )


def is_older(version: str, than: str) -> bool:
    return list(map(int, version.split("."))) < list(map(int, than.split(".")))
