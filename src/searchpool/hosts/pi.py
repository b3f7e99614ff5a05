"""Pi, whose `web_search` comes from pi-web-access. Its Tavily client is aimed at the gateway."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from searchpool.config.proxies import is_loopback
from searchpool.hosts import pi_diagnostics
from searchpool.hosts.base import Context, Diagnostic, Host
from searchpool.hosts.changes import Edit, Setting
from searchpool.hosts.document import Document
from searchpool.hosts.fixed_port import fixed_address, port_diagnostics, start_line
from searchpool.hosts.syntax import ABSENT
from searchpool.hosts.syntax.jsonc import Json

_FILE = "web-search.json"


class Pi(Host):
    name = "pi"
    title = "Pi"
    syntax = Json()
    can_pin = True
    uses_gateway = True

    def plan(self, context: Context) -> Iterator[Edit]:
        address = fixed_address(context, self.title)
        prefix = f"/p/{context.provider}" if context.provider else ""
        settings = [
            Setting(("provider",), "tavily"),
            Setting(("tavilyBaseUrl",), address.url + prefix),
            # Pi runs this before every search, which is what starts the gateway after a reboot.
            Setting(("tavilyApiKey",), f"!{start_line(context, address)}"),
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
        address = fixed_address(context, self.title)
        settings = Document.read(_agent_folder(context) / "settings.json", self.syntax)
        yield from pi_diagnostics.in_packages(settings, address)
        yield from pi_diagnostics.in_search_file(Document.read(_search_file(context), self.syntax))
        yield from pi_diagnostics.in_variables(context.environ)
        yield from pi_diagnostics.in_proxy(context.environ, settings, address)
        yield from port_diagnostics(context, address, self.title)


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
