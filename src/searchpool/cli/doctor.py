"""`searchpool doctor` and its checks. Each check yields findings."""

import asyncio
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal
from urllib.parse import urlsplit

import typer

from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import AsJson, Styled, print_json, say
from searchpool.cli.views import KEYLESS, replays, why_not_ready
from searchpool.config.edit import Draft
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.proxies import proxy_for
from searchpool.config.snapshot import Key, Snapshot
from searchpool.errors import ConfigError
from searchpool.hosts import Context
from searchpool.hosts.checks import check_host, connected_hosts
from searchpool.messages import counted, redact
from searchpool.models import AttemptCode, PoolStatus
from searchpool.pool.engine import Engine
from searchpool.providers.base import AnyProvider, AttemptError, HttpRequest
from searchpool.transport import Transport

_PROBE_SECONDS = 10
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}

_Finding = tuple[Literal["ok", "warning", "problem"], str]
"""A level and a message. For a warning or a problem, the message includes the fix."""


def doctor(as_json: AsJson = False) -> None:
    home, status = Home.find(), cache(lambda: with_engine(Engine.status, quiet=True))
    checks: dict[str, Callable[[], Iterable[_Finding]]] = {
        "files": lambda: _check_files(home),
        "settings": lambda: _check_settings(home),
        "keys": lambda: _check_keys(status()),
        "money": lambda: _check_money(status()),
        "state": _check_state,
        "network": lambda: asyncio.run(_check_network(LiveConfig(home).current())),
        "hosts": lambda: _check_hosts(home),
    }
    findings, unreadable = list[dict[str, str]](), set[str]()
    for subject, check in checks.items():
        try:
            found = list(check())
        except ConfigError as error:
            # Invalid settings fail every check that reads them, so report them only once.
            found = [] if error.message in unreadable else [("problem", error.message)]
            unreadable.add(error.message)
        findings += ({"subject": subject, "level": level, "message": text} for level, text in found)
        if found and not as_json:
            say(Styled(subject.capitalize(), "bold"))
            for level, text in found:
                say(text, label=Styled(f"{level:9}", _COLOURS[level]), indent=2, wrap=True)

    levels = [finding["level"] for finding in findings]
    if as_json:
        print_json({"ok": "problem" not in levels, "checks": findings})
    else:
        counts = (counted(levels.count(level), level) for level in ("problem", "warning"))
        say(f"\n{', '.join(counts)}.")
    if "problem" in levels:
        raise typer.Exit(2 if unreadable else 1)


def _check_files(home: Home) -> Iterator[_Finding]:
    for file in home.config_file, home.credentials_file:
        # Notepad silently appends `.txt`, and many tools use `.env`.
        near_misses = file.with_name(f"{file.name}.txt"), file.with_name(file.suffix)
        misnamed = next((other for other in near_misses if other.is_file()), None)
        if misnamed and not file.exists():
            yield "warning", f"{misnamed} is not read. Rename it to {file.name}."
        elif not file.exists():
            yield "ok", f"{file} does not exist, and need not."
        elif file == home.credentials_file and os.name == "posix" and file.stat().st_mode & 0o077:
            fix = f"chmod 600 {shlex.quote(str(file))}"
            yield "problem", f"Other users can get at your secrets. Run: {fix}"
        else:
            yield "ok", str(file)
    if home.config_dir.exists() and not os.access(home.config_dir, os.W_OK):
        yield "warning", f"{home.config_dir} is read-only, so keys cannot be added."


def _check_settings(home: Home) -> Iterator[_Finding]:
    snapshot = Draft(home).snapshot()
    yield "ok", f"Valid. Providers, in order: {', '.join(snapshot.setups) or 'none'}."
    for warning in snapshot.warnings:
        yield "warning", warning


def _check_keys(pool: PoolStatus) -> Iterator[_Finding]:
    if pool.caveat:
        yield "warning", pool.caveat
    if replays(pool):
        return
    if pool.keyless and pool.working:
        yield "warning", KEYLESS
    for provider in pool.providers:
        if serving := sum(key.reason is None for key in provider.keys):
            total = counted(len(provider.keys), "key")
            yield "ok", f"{provider.name}: {serving} of {total} in service."
        for key in provider.keys:
            if why := why_not_ready(key):
                lasting = key.reason in ("config", "bad_key")
                yield "problem" if lasting else "warning", f"{key.id}: {why}"
    if pool.problem:
        yield "problem", f"No key can serve. {pool.problem}"


def _check_money(pool: PoolStatus) -> Iterator[_Finding]:
    if pool.outlook and not pool.keyless:
        yield "ok", " ".join(pool.outlook[: 1 if pool.free_searches_low else None])
    for warning in pool.messages:
        if warning.code in ("free_low", "stops_soon", "stops_next_month"):
            yield "warning", warning


def _check_state() -> Iterator[_Finding]:
    pool = with_engine(Engine.status, quiet=True)
    problems: list[_Finding] = [("problem", m) for m in pool.messages if m.code == "not_shared"]
    yield from problems or [("ok", f"Limits are shared through {pool.store}.")]
    try:
        yield "ok", f"The cache is {with_engine(Engine.cache_status, quiet=True)['store']}."
    except ConfigError as error:
        yield "problem", error.message


async def _check_network(snapshot: Snapshot) -> list[_Finding]:
    targets = dict.fromkeys(
        (setup.provider, _server(setup.provider, key))
        for setup in snapshot.setups.values()
        for key in setup.keys
    )
    transport = Transport()
    try:
        return await asyncio.gather(*(_probe(transport, snapshot, *each) for each in targets))
    finally:
        await transport.close()


def _check_hosts(home: Home) -> Iterator[_Finding]:
    for host in connected_hosts(home):
        diagnostics = list(check_host(host, Context(home)))
        for each in diagnostics:
            message = f"{host.name}: {each.problem} {each.fix}"
            yield "problem" if each.certain else "warning", message
        if not diagnostics:
            yield "ok", f"{host.title} is connected."


def _server(provider: AnyProvider, key: Key) -> str:
    if key.entry.anonymous and provider.anonymous_tier:
        provider = provider.anonymous_tier(provider.settings)
    endpoint = key.credential.endpoint
    return _origin(endpoint if "://" in endpoint else provider.address)


def _origin(url: str) -> str:
    """`url` without its password and its path, either of which may be secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


async def _probe(
    transport: Transport, snapshot: Snapshot, provider: AnyProvider, origin: str
) -> _Finding:
    """Send a request with no key and no query. Any reply shows that the vendor is reachable."""
    try:
        proxy = proxy_for(origin, provider.settings.proxy, snapshot)
    except ConfigError as error:
        return "problem", f"{provider.name}: {error.message}"
    through = f", through the proxy {_origin(proxy)}," if proxy else ""
    route = f"{provider.name}: {origin}{through}"
    # This path does not exist. A search route might be billed, and a home page may redirect.
    request = HttpRequest("GET", f"{origin}/searchpool-doctor")
    timeout = min(_PROBE_SECONDS, snapshot.timeout(provider))
    try:
        reply = await transport.send(request, proxy=proxy, timeout=timeout)
    except AttemptError as error:
        cause = redact(error.message, snapshot.secrets)
        if error.unreachable or error.code is AttemptCode.TIMEOUT:
            return "problem", f"{route} cannot be reached: {cause}."
        return "warning", f"{route} answers oddly: {cause}."
    if reply.status in (502, 503, 504):
        return "warning", f"{route} answers HTTP {reply.status}, so it may be down."
    return "ok", f"{route} answers."
