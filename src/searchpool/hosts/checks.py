"""Checks for `doctor`: why a connected host might not search as the command line does."""

from collections.abc import Iterator
from dataclasses import replace

from searchpool.config.edit import Draft
from searchpool.config.home import Home
from searchpool.config.own_tokens import read_own_tokens
from searchpool.errors import ConfigError
from searchpool.hosts import HOSTS, Context, Diagnostic, Host, find_host
from searchpool.hosts.connect import Record, plan_connect, read_stored, record_file
from searchpool.hosts.shell import find_shell_only


def connected_hosts(home: Home) -> list[Host]:
    """The hosts that were connected by `connect` or through their own plugin manager."""
    return [
        host
        for host in map(find_host, HOSTS)
        if record_file(home, host.name).exists() or host.has_installed_us(Context(home))
    ]


def check_host(host: Host, context: Context) -> Iterator[Diagnostic]:
    """Report a host's problems. Only an error in searchpool's own settings is raised."""
    draft = Draft(context.home, context.environ)
    draft.snapshot()
    again = _command(host, context)
    try:
        record = read_stored(Record, record_file(context.home, host.name))
        if record is None and host.has_installed_us(context):
            yield from host.diagnostics(context)
            return
        if record:
            context = replace(
                context,
                provider=record.provider,
                fetch=record.fetch,
                mcp_only=record.mcp_only and "--mcp-only" in host.flags,
                only_required=True,
            )
            again = _command(host, context)
        tokens = read_own_tokens(context.home)
        if host.uses_gateway and not context.mcp_only and tokens and not tokens.valid(host.name):
            yield Diagnostic(f"The token of {host.title} was revoked.", f"Run: {again}")
        elif writes := plan_connect(host, context).writes:
            stale = f"{writes[0].path} does not hold what {host.title} needs now."
            yield Diagnostic(stale, f"Run: {again}")
        if names := find_shell_only(draft).names:
            yield Diagnostic(
                f"Only this shell has {', '.join(names)}, and {host.title} may not pass that on.",
                f"Either {host.without_stored_secrets(context)}, or run: {again} --store-secrets",
                certain=False,
            )
        yield from pin_diagnostics(context.provider, draft)
        yield from host.diagnostics(context)
    except ConfigError as error:
        yield Diagnostic(error.message, f"Then run: {again}")


def _command(host: Host, context: Context) -> str:
    """The command that made this connection."""
    flags = {
        f" --provider {context.provider}": context.provider,
        " --fetch": context.fetch,
        " --mcp-only": context.mcp_only,
    }
    return f"searchpool connect {host.name}{''.join(filter(flags.get, flags))}"


def pin_diagnostics(provider: str | None, draft: Draft) -> Iterator[Diagnostic]:
    """A pinned search never falls back, so it fails for as long as its provider cannot serve."""
    if provider is None:
        return
    snapshot = draft.snapshot()
    setup = snapshot.setups.get(provider)
    if not snapshot.config.allows(provider):
        yield Diagnostic(
            f"Searches are pinned to {provider}, which {draft.home.config_file} rules out.",
            "Allow and enable it there.",
        )
    elif not (setup and setup.keys):
        yield Diagnostic(
            f"Searches are pinned to {provider}, and fail until it has a key.",
            f"Run: searchpool keys add {provider}",
        )
