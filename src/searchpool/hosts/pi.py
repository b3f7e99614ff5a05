"""Pi, whose `web_search` comes from pi-web-access. Its Tavily client is pointed at the gateway."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from searchpool.config.proxies import is_loopback
from searchpool.hosts import Context, Diagnostic, Edit, FixedGateway, Host, is_older
from searchpool.hosts.syntax import ABSENT, Document, Json, Keys
from searchpool.launcher import Address

_FILE = "web-search.json"
_PACKAGE = "pi-web-access"
_FIRST_WITH_LOOPBACK = "0.31.0"
_FIRST_WITH_PLAIN_HTTP = "0.45.0"
_KEY_SLOTS = [f"TAVILY_API_KEY_{number}" for number in range(1, 21)]


class Pi(Host):
    name = "pi"
    title = "Pi"
    syntax = Json()
    flags = ("--provider",)
    uses_gateway = True

    def plan(self, context: Context) -> Iterator[Edit]:
        gateway = FixedGateway(self, context)
        prefix = f"/p/{context.provider}" if context.provider else ""
        settings: dict[Keys, object] = {
            ("provider",): "tavily",
            ("tavilyBaseUrl",): gateway.address.url + prefix,
            # Pi runs this before every search, which is what starts the gateway after a reboot.
            ("tavilyApiKey",): f"!{gateway.start_line()}",
            ("webSearch", "allowedProviders"): ["tavily"],
            # Pi refuses to search at all while these name a provider that is not allowed.
            ("searchProvider",): ABSENT,
            ("searchRouting",): ABSENT,
        }
        if not is_loopback(gateway.address.host):
            settings[("allowHttpBaseUrls",)] = True
        yield Edit(_search_file(context), settings)

    def diagnostics(self, context: Context) -> Iterator[Diagnostic]:
        gateway = FixedGateway(self, context)
        settings = Document.read(_agent_folder(context) / "settings.json", self.syntax)
        yield from _check_packages(settings, gateway.address)
        yield from _check_search_file(Document.read(_search_file(context), self.syntax))
        yield from _check_variables(context.environ)
        yield from _check_proxy(context.environ, settings, gateway.address)
        yield from gateway.diagnostics()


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


def _check_variables(environ: Mapping[str, str]) -> Iterator[Diagnostic]:
    if "TAVILY_BASE_URL" in environ:
        yield Diagnostic(
            "TAVILY_BASE_URL is set, and Pi sends its searches there instead of to the pool.",
            "Unset it in the shell that starts Pi.",
        )
    if slots := [name for name in _KEY_SLOTS if environ.get(name, "").strip()]:
        yield Diagnostic(
            f"Pi finds {', '.join(slots)} in its environment, and so never starts the gateway.",
            "Once those keys are stored in searchpool, unset them in the shell that starts Pi.",
        )


def _check_proxy(
    environ: Mapping[str, str], settings: Document, address: Address
) -> Iterator[Diagnostic]:
    """Pi proxies even loopback requests, and its NO_PROXY takes hosts but no networks."""
    own = settings.get("httpProxy")
    proxy = environ.get("http_proxy", environ.get("HTTP_PROXY", isinstance(own, str) and own))
    variable = "no_proxy" if "no_proxy" in environ else "NO_PROXY"
    exempt = set(re.split(r"[,\s]", environ.get(variable, "")))
    if proxy and not exempt & {"*", address.host, f"[{address.host}]", str(address)}:
        yield Diagnostic(
            f"Pi would ask its HTTP proxy for {address}, which only a local proxy can reach.",
            f"Add {address.host} to {variable} in the shell that starts Pi.",
            certain=False,
        )


def _check_search_file(document: Document) -> Iterator[Diagnostic]:
    try:
        json.loads(document.text or "{}")
    except ValueError:
        yield Diagnostic(
            f"Pi cannot read {document.path}, because it takes only plain JSON.",
            "Remove comments and trailing commas, and save it as UTF-8 without a BOM.",
        )
    # The first of these that is set decides.
    places = ("tools", "webSearch", "enabled"), ("webSearch", "enabled")
    keys = next((keys for keys in places if isinstance(document.get(*keys), bool)), None)
    if keys and not document.get(*keys):
        problem = f"web_search is switched off in {document.path}."
        yield Diagnostic(problem, f"Delete {'.'.join(keys)} there.")


def _check_packages(settings: Document, address: Address) -> Iterator[Diagnostic]:
    """The package or a fork of it may come from npm, a repository or a folder."""
    named = (e.get("source") if isinstance(e, dict) else e for e in settings.get_list("packages"))
    sources = [source for source in named if isinstance(source, str) and _PACKAGE in source]
    if not sources:
        yield Diagnostic(
            f"Pi's web_search comes from {_PACKAGE}, which is not among the user's packages.",
            f"Run: pi install npm:{_PACKAGE}",
            certain=False,  # A project can install it for itself.
        )
    needed = _FIRST_WITH_LOOPBACK if is_loopback(address.host) else _FIRST_WITH_PLAIN_HTTP
    for source in sources:
        version = _version(source, settings.path.parent)
        if version and is_older(version, needed):
            yield Diagnostic(
                f"{_PACKAGE} {version} cannot reach the gateway over plain HTTP, "
                f"which takes version {needed} or later.",
                f"Take it out with `pi remove`, then run: pi install npm:{_PACKAGE}",
            )


def _version(source: str, agent: Path) -> str | None:
    if source.startswith("npm:"):
        folder = agent / "npm/node_modules" / re.sub(r"(?<=.)@.*", "", source.removeprefix("npm:"))
    elif source.startswith("git:") or "://" in source:
        folder = next(agent.glob(f"git/*/*/*{_PACKAGE}*"), agent / "git")
    else:
        folder = agent / Path(source).expanduser()
    manifest = folder / "package.json"
    # Older Pi installs into npm's global folder. Then only a version pinned in `source` is known.
    written = Document.read(manifest, Json()).get("version") if manifest.is_file() else source
    found = re.search(r"(?:^|@v?)(\d+\.\d+\.\d+)", str(written))
    return found[1] if found else None
