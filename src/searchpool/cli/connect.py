"""The commands that set agents up: `connect`, `disconnect` and `import`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from searchpool.cli.offers import FreeAllowance, LanguageFirst, make_offers
from searchpool.cli.terminal import can_ask, flag, option, say, warn
from searchpool.config.edit import Draft, edit
from searchpool.config.home import Home
from searchpool.config.keys import list_keys
from searchpool.config.schema import known_provider, providers_of
from searchpool.errors import ConfigError
from searchpool.hosts import HOSTS, Context, Host, find_host
from searchpool.hosts.checks import pin_diagnostics
from searchpool.hosts.connect import Plan, plan_connect, plan_disconnect, record_file
from searchpool.hosts.dsh import dsh_home
from searchpool.hosts.dsh.importing import Import
from searchpool.hosts.shell import carry_over, find_shell_only, restore_proxy

HostName = Annotated[str, typer.Argument(metavar="HOST", help=f"One of: {', '.join(HOSTS)}.")]
DryRun = Annotated[bool, flag("--dry-run", "Show the changes, and make none.")]

import_commands = typer.Typer()


def connect(
    name: HostName,
    provider: Annotated[str | None, option("NAME", "Pin Pi's searches to this provider.")] = None,
    fetch: Annotated[bool, flag("--fetch", "Replace the agent's page reader too.")] = False,
    mcp_only: Annotated[
        bool, flag("--mcp-only", "Add the MCP server, and replace nothing.")
    ] = False,
    store_secrets: Annotated[
        bool | None,
        typer.Option(
            help="Whether to copy secrets that only this shell has into credentials.env. "
            "Default: ask, or without a terminal, do not."
        ),
    ] = None,
    dry_run: DryRun = False,
) -> None:
    host, home = find_host(name), Home.find()
    _check_flags(host, provider, fetch, mcp_only)
    pinned = None if provider is None else _known(provider, home)
    context = Context(home, provider=pinned, fetch=fetch, mcp_only=mcp_only)
    plan_connect(host, context)  # Fail on an unusable file before asking or writing anything.
    if host.name == "dsh":
        _offer_import(context, dry_run)
    _carry_over(host, context, store_secrets, dry_run)
    plan = plan_connect(host, context)
    _run(plan, dry_run)
    if not plan.writes:
        say(f"{host.title} is already connected.")
    elif not dry_run:
        say(f"{host.title} is connected. Restart it if it is running.")
        say(f"To undo this, run: searchpool disconnect {host.name}")
    if dry_run:
        return
    if host.uses_gateway:
        # Compile the gateway's bytecode now. Some installers do not, and Pi waits only 5 seconds.
        import_module("searchpool.server.run")
    for found in (*pin_diagnostics(context.provider, Draft(home)), *host.diagnostics(context)):
        warn(f"{found.problem} {found.fix}")


def disconnect(name: HostName, dry_run: DryRun = False) -> None:
    host, home = find_host(name), Home.find()
    plan = plan_disconnect(host, Context(home))
    if plan.record.old is None:
        say(f"{host.title} is not connected.")
        return
    _run(plan, dry_run)
    if not any(record_file(home, other).exists() for other in HOSTS if other != host.name):
        try:
            _show(home.credentials_file, restore_proxy(home, dry_run=dry_run), dry_run)
        except ConfigError as error:
            warn(f"The recorded proxy stays in {home.credentials_file}. {error.message}")
    if not dry_run:
        say(f"{host.title} is disconnected. Restart it if it is running.")


@import_commands.command()
def dsh(
    dry_run: DryRun = False,
    free_allowance: FreeAllowance = None,
    language_first: LanguageFirst = None,
) -> None:
    """Import from DeepSeek Harness's web-search-pool and web-search-doubao plugins.

    Reads $DSH_HOME, or else ~/.dsh, and changes nothing there. What searchpool has already stays.
    """
    home = Home.find()
    source = dsh_home(Context(home))
    if not source.is_dir():
        raise ConfigError(f"There is no folder {source}. Set DSH_HOME to DeepSeek Harness's home.")
    before = _saved_secrets(home)
    with edit(home, dry_run=dry_run) as draft:
        imported = Import(draft, source)
    say("\n".join(imported.report(done=not dry_run)))
    new = [key_id for key_id, key in _saved_secrets(home).items() if before.get(key_id) != key]
    make_offers(home, new, free_allowance=free_allowance, language_first=language_first)


def _saved_secrets(home: Home) -> dict[str, str]:
    return {key.id: key.credential.secret for key in list_keys(Draft(home, {}))}


def _offer_import(context: Context, dry_run: bool) -> None:
    try:
        if not Import(Draft(context.home), dsh_home(context)).imported:
            return
    except ConfigError:
        return  # A broken file that only the import reads must not stop the connection.
    question = "Import the keys and settings of your old DSH search plugins?"
    if can_ask() and not dry_run and typer.confirm(question, default=True):
        dsh()
    else:
        say("To bring over your old search plugins' keys, run: searchpool import dsh")


def _check_flags(host: Host, provider: str | None, fetch: bool, mcp_only: bool) -> None:
    if fetch and mcp_only:
        raise ConfigError("--mcp-only rules out --fetch. Give one flag or the other.")
    if fetch and "--fetch" not in host.flags:
        instead = " The MCP server has web_fetch without it." if "--mcp-only" in host.flags else ""
        raise ConfigError(f"{host.title}'s page reader cannot be replaced. Omit --fetch.{instead}")
    if mcp_only and "--mcp-only" not in host.flags:
        raise ConfigError(f"searchpool cannot add an MCP server to {host.title}. Omit --mcp-only.")
    if provider is not None and "--provider" not in host.flags:
        instead = "To pin every search, set default_provider in config.toml."
        raise ConfigError(f"{host.title} cannot be pinned alone with --provider. {instead}")


def _known(provider: str, home: Home) -> str:
    try:
        return known_provider(provider, providers_of(Draft(home).config()))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--provider") from None


def _carry_over(host: Host, context: Context, consent: bool | None, dry_run: bool) -> None:
    """Store the variables that only this shell has, since the host will not pass them on."""
    preview = Draft(context.home)
    keyless = preview.snapshot().keyless
    secrets = ", ".join(find_shell_only(preview).secrets)
    if secrets and consent is None and can_ask() and not dry_run:
        say(f"Only this shell has {secrets}, and {host.title} may not pass that on.")
        consent = typer.confirm(f"Store in {context.home.credentials_file}?", default=True)
    with edit(context.home, dry_run=dry_run) as draft:
        changes = carry_over(draft, with_secrets=bool(consent), dry_run=dry_run)
    for path, details in changes.items():
        _show(path, details, dry_run)
    if secrets and not consent:
        warn(
            f"Not stored: {secrets}. To search, {host.without_stored_secrets(context)}. "
            "Or connect again with --store-secrets."
        )
    if keyless:
        say("No key is set up, so searches use keyless tiers. See: searchpool keys add")


def _show(path: Path, details: list[str], dry_run: bool) -> None:
    if details:
        say(f"Would change {path}" if dry_run else f"Changed {path}")
        say("\n".join(details), indent=2)


def _run(plan: Plan, dry_run: bool) -> None:
    if not dry_run:
        plan.apply()
    for line in plan.describe(done=not dry_run):
        say(line)
