"""The interface of a host, and helpers for the hosts that reach the gateway on a fixed port."""

import errno
import os
import shlex
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from searchpool import launcher
from searchpool.config.edit import Draft
from searchpool.config.home import Home
from searchpool.errors import ConfigError
from searchpool.hosts.syntax import Keys, Syntax
from searchpool.launcher import Address

KEEP_SERVING = "keep `searchpool serve` running in this shell"


@dataclass(frozen=True, slots=True)
class Setting:
    keys: Keys
    value: object
    """Plain data, or `ABSENT` to remove the setting."""
    owned: bool = False
    """The entry is searchpool's own, so `disconnect` removes it even if it was edited since."""


@dataclass(frozen=True, slots=True)
class Edit:
    """Some settings in a file that belongs to the user."""

    path: Path
    settings: Sequence[Setting]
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


@dataclass(frozen=True, slots=True)
class Offer:
    """Something that `connect` does first, if the user agrees."""

    question: str
    accept: Callable[[], Iterable[str]]
    """Carries out the offer, and returns the lines to show."""
    otherwise: str
    """Shown when the user declines or cannot be asked: how to do it later."""


class Host(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    syntax: ClassVar[Syntax]
    """How the files of this host's `Edit`s are written."""
    can_pin: ClassVar[bool] = False
    """Whether `plan` honours `Context.provider`."""
    can_fetch: ClassVar[bool] = False
    """Whether `plan` honours `Context.fetch`."""
    can_mcp_only: ClassVar[bool] = False
    """Whether `plan` honours `Context.mcp_only`."""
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
        return KEEP_SERVING

    def warm_up(self) -> None:  # noqa: B027
        """Do slow one-time work now, so that the host's first search does not time out."""

    def has_installed_us(self, context: Context) -> bool:
        """Whether the host's own plugin manager has done what `connect` would."""
        return False

    def diagnostics(self, context: Context) -> Iterable[Diagnostic]:
        """Problems to show after `connect` and in `doctor`, other than a plan not applied."""
        return ()

    def offers(self, context: Context) -> Iterable[Offer]:
        return ()


def fixed_address(context: Context, title: str) -> Address:
    """The gateway's address, for a host that stores it. `title` names the host in the error."""
    server = Draft(context.home, context.environ).config().server
    if not server.port:
        raise ConfigError(
            f"{title} needs the gateway on a fixed port. "
            f"Set server.port in {context.home.config_file}."
        )
    return Address(server.host, server.port).from_here()


def start_line(context: Context, address: Address) -> str:
    """A shell command that starts the gateway if need be, and prints a token for searching."""
    command = [*launcher.command(context.home), "--port", str(address.port), "--token"]
    if sys.platform == "win32":
        # The shell is Git Bash or cmd.exe, which share this quoting but no way to set a variable.
        # None is needed, since Python finds CA certificates in Windows' own store.
        return " ".join('"{}"'.format(word.replace("\\", "/")) for word in command)
    assignments = (f"{name}={shlex.quote(value)}" for name, value in context.authorities.items())
    return " ".join([*assignments, shlex.join(command)])


def port_diagnostics(context: Context, address: Address, title: str) -> Iterator[Diagnostic]:
    if _is_taken(address) and not launcher.find_running(context.home, address.port):
        yield Diagnostic(
            f"Another program has port {address.port}, so {title} cannot start the gateway.",
            f"End it, or set another server.port in {context.home.config_file} and connect again.",
        )


def _is_taken(address: Address) -> bool:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False
