"""The commands that set agents up: `connect`, `disconnect` and `import`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from searchpool.cli.offers import FreeAllowance, LanguageFirst, make_offers
from searchpool.cli.terminal import can_ask, say, warn
from searchpool.config.edit import Draft, edit
from searchpool.config.home import Home
from searchpool.config.keys import list_keys
from searchpool.config.live import LiveConfig
from searchpool.config.schema import known_provider, providers_of
from searchpool.errors import ConfigError
from searchpool.hosts import HOSTS, find_host
from searchpool.hosts.base import Context, Host
from searchpool.hosts.checks import pin_diagnostics
from searchpool.hosts.connect import Plan, plan_connect, plan_disconnect, record_file
from searchpool.hosts.dsh import dsh_home
from searchpool.hosts.dsh.importing import import_old_plugins
from searchpool.hosts.shell import (
    carry_over,
    find_shell_only,
    remember_proxy,
    restore_proxy,
    stored_proxy,
)

HostName = Annotated[
    str,
    typer.Argument(
        metavar="HOST", help="dsh, pi, claude-code, codex, cursor, opencode, kimi or hermes."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


def connect(
    name: HostName,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Pin Pi's searches to this provider.")
    ] = None,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Replace the agent's page reader too.")
    ] = False,
    mcp_only: Annotated[
        bool, typer.Option("--mcp-only", help="Add the MCP server, and replace nothing.")
    ] = False,
    store_secrets: Annotated[
        bool | None,
        typer.Option(
            "--store-secrets/--no-store-secrets",
            help="Whether to copy secrets that only this shell has into credentials.env. "
            "Default: ask, or without a terminal, do not.",
        ),
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Make an agent search through the pool."""
    host = find_host(name)
    _check_flags(host, fetch, mcp_only)
    context = Context(Home.find(), provider=_pinned(host, provider), fetch=fetch, mcp_only=mcp_only)
    plan_connect(host, context)  # Fail on an unusable file before asking or writing anything.
    for offer in host.offers(context):
        if _can_ask(dry_run) and typer.confirm(offer.question, default=True):
            with _offering_for_new_keys(context.home):
                say("\n".join(offer.accept()))
        else:
            say(offer.otherwise)
    _carry_over(host, context, store_secrets, dry_run)
    plan = plan_connect(host, context)
    _run(plan, dry_run)
    if not plan.writes:
        say(f"{host.title} is already connected.")
    elif not dry_run:
        say(f"{host.title} is connected. Restart it if it is running.")
        say(f"To undo this, run: searchpool disconnect {host.name}")
    if not dry_run:
        host.warm_up()
        for diagnostic in (
            *pin_diagnostics(context.provider, Draft(context.home)),
            *host.diagnostics(context),
        ):
            warn(f"{diagnostic.problem} {diagnostic.fix}")


def disconnect(name: HostName, dry_run: DryRun = False) -> None:
    """Put an agent's settings back as they were."""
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


import_commands = typer.Typer(help="Bring over the keys and settings of other search plugins.")


@import_commands.command()
def dsh(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be imported, and change nothing.")
    ] = False,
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
    if dry_run:
        say("\n".join(import_old_plugins(Draft(home), source).describe(done=False)))
        return
    with _offering_for_new_keys(home, free_allowance=free_allowance, language_first=language_first):
        with edit(home) as draft:
            report = import_old_plugins(draft, source)
        say("\n".join(report.describe(done=True)))


@contextmanager
def _offering_for_new_keys(home: Home, **answers: bool | None) -> Iterator[None]:
    """After the block, make the offers of `keys add` for each key that the block has added."""

    def saved() -> dict[str, str]:
        return {key.id: key.credential.secret for key in list_keys(Draft(home, {}))}

    before = saved()
    yield
    new = [key_id for key_id, secret in saved().items() if before.get(key_id) != secret]
    make_offers(home, new, **answers)


def _check_flags(host: Host, fetch: bool, mcp_only: bool) -> None:
    if fetch and mcp_only:
        problem = "--mcp-only replaces none of the agent's tools. Give one flag or the other."
        raise typer.BadParameter(problem, param_hint="--fetch")
    if fetch and not host.can_fetch:
        instead = " The MCP server has web_fetch without it." if host.can_mcp_only else ""
        problem = f"{host.title}'s page reader cannot be replaced. Leave the flag out.{instead}"
        raise typer.BadParameter(problem, param_hint="--fetch")
    if mcp_only and not host.can_mcp_only:
        problem = f"searchpool cannot add an MCP server to {host.title}. Leave the flag out."
        raise typer.BadParameter(problem, param_hint="--mcp-only")


def _pinned(host: Host, provider: str | None) -> str | None:
    if provider is None:
        return None
    try:
        if not host.can_pin:
            raise ValueError(
                f"{host.title} cannot be pinned alone. "
                "To pin every search, set default_provider in config.toml."
            )
        return known_provider(provider, providers_of(LiveConfig(Home.find()).current().config))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--provider") from None


def _carry_over(host: Host, context: Context, consent: bool | None, dry_run: bool) -> None:
    """Store the variables that only this shell has, since the host will not pass them on."""
    preview = Draft(context.home)
    keyless = preview.snapshot().keyless
    secrets = ", ".join(find_shell_only(preview).secrets)
    if secrets and consent is None and _can_ask(dry_run):
        say(f"Only this shell has {secrets}, and {host.title} may not pass that on.")
        consent = typer.confirm(f"Store in {context.home.credentials_file}?", default=True)
    with nullcontext(preview) if dry_run else edit(context.home) as draft:
        proxy = stored_proxy(draft)
        changes = carry_over(draft, with_secrets=bool(consent))
        if not dry_run:
            remember_proxy(draft, proxy)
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


def _can_ask(dry_run: bool) -> bool:
    return not dry_run and can_ask()
