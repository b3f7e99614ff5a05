"""Pi, whose `web_search` comes from pi-web-access. Its Tavily client is aimed at the gateway."""

import shlex
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from searchpool.config.draft import Draft
from searchpool.config.proxies import is_loopback
from searchpool.errors import ConfigError
from searchpool.hosts import pi_diagnostics
from searchpool.hosts.base import Context, Diagnostic, Host
from searchpool.hosts.changes import Edit, Setting
from searchpool.hosts.document import Document
from searchpool.hosts.syntax import ABSENT
from searchpool.hosts.syntax.jsonc import Json
from searchpool.launcher.addresses import Address

_FILE = "web-search.json"


class Pi(Host):
    name = "pi"
    title = "Pi"
    syntax = Json()
    can_pin = True

    def plan(self, context: Context) -> Iterator[Edit]:
        address = _address(context)
        prefix = f"/p/{context.provider}" if context.provider else ""
        # Pi runs this before every search, which is what starts the gateway after a reboot.
        command = [*context.gateway_command, "--port", str(address.port), "--token"]
        settings = [
            Setting(("provider",), "tavily"),
            Setting(("tavilyBaseUrl",), address.url + prefix),
            Setting(("tavilyApiKey",), f"!{_shell_line(command, context.authorities)}"),
            Setting(("webSearch", "allowedProviders"), ["tavily"]),
            # Pi refuses to search at all while these name a provider that is not allowed.
            Setting(("searchProvider",), ABSENT),
            Setting(("searchRouting",), ABSENT),
        ]
        if not is_loopback(address.host):
            settings.append(Setting(("allowHttpBaseUrls",), True))
        yield Edit(_search_file(context), settings)

    def warm_up(self) -> None:
        # Some installers leave compiling to the first import, and Pi gives a start five seconds.
        import_module("searchpool.server.runner")

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        address = _address(context)
        settings = Document.read(_agent_folder(context) / "settings.json", self.syntax)
        yield from pi_diagnostics.in_packages(settings, address)
        yield from pi_diagnostics.in_search_file(Document.read(_search_file(context), self.syntax))
        yield from pi_diagnostics.in_variables(context.environ)
        yield from pi_diagnostics.in_proxy(context.environ, settings, address)
        yield from pi_diagnostics.in_port(context.home, address)


def _address(context: Context) -> Address:
    server = Draft(context.home, context.environ).config().server
    if not server.port:
        raise ConfigError(
            f"Pi needs the gateway on a fixed port. Set server.port in {context.home.config_file}."
        )
    return Address(server.host, server.port).from_here()


def _agent_folder(context: Context) -> Path:
    return context.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")


def _search_file(context: Context) -> Path:
    """The one file that pi-web-access reads."""
    usual = _agent_folder(context) / _FILE
    if context.environ.get("PI_CODING_AGENT_DIR"):
        return usual
    if xdg := context.environ.get("XDG_CONFIG_HOME"):
        usual = Path(xdg).absolute() / "pi" / _FILE
    older = Path.home() / ".pi" / _FILE
    return older if older.exists() and not usual.exists() else usual


def _shell_line(command: list[str], variables: dict[str, str]) -> str:
    if sys.platform == "win32":
        # Pi uses Git Bash if there is one, else cmd.exe. Both take this form, but no one form
        # sets a variable in both. Python finds authorities in Windows' own store.
        return " ".join('"{}"'.format(word.replace("\\", "/")) for word in command)
    assignments = (f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return " ".join([*assignments, shlex.join(command)])
