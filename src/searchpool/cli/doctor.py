"""What `searchpool doctor` looks at. A check takes the home, and gives its findings."""

import asyncio
import os
import shlex
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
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
from searchpool.hosts.base import Context
from searchpool.hosts.checks import check_host, connected_hosts
from searchpool.messages import counted, redact
from searchpool.models import AttemptCode
from searchpool.pool.engine import Engine
from searchpool.providers.base import AnyProvider, AttemptError, HttpRequest
from searchpool.transport import Transport

_PROBE_SECONDS = 10
# A path that serves nothing: a search route might count the call, and a home page may redirect.
_PROBE_PATH = "/searchpool-doctor"
_GATEWAY_FAULTS = (502, 503, 504)

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}


Level = Literal["ok", "warning", "problem"]


class Finding(NamedTuple):
    level: Level
    message: str
    """Unless all is well, it gives the fix."""


def doctor(as_json: AsJson = False) -> None:
    """Check the files, keys and network, without spending a credit."""
    home, findings = Home.find(), list[tuple[str, Finding]]()
    unreadable = set[str]()
    for subject, check in CHECKS.items():
        try:
            found = list(check(home))
        except ConfigError as error:
            # Wrong settings stop every check that needs them, and are reported at the first.
            found = [] if error.message in unreadable else [Finding("problem", error.message)]
            unreadable.add(error.message)
        findings += [(subject, finding) for finding in found]
        if found and not as_json:
            say(Styled(subject.capitalize(), "bold"))
            for level, message in found:
                say(message, label=Styled(f"{level:9}", _COLOURS[level]), indent=2, wrap=True)

    levels = [finding.level for _, finding in findings]
    if as_json:
        checks = [{"subject": subject, **finding._asdict()} for subject, finding in findings]
        print_json({"ok": "problem" not in levels, "checks": checks})
    else:
        counts = (counted(levels.count(level), level) for level in ("problem", "warning"))
        say(f"\n{', '.join(counts)}.")
    if "problem" in levels:
        raise typer.Exit(2 if unreadable else 1)


def files(home: Home) -> Iterator[Finding]:
    for file in home.config_file, home.credentials_file:
        misnamed = _misnamed(file)
        if misnamed and not file.exists():
            yield Finding("warning", f"{misnamed} is not read. Rename it to {file.name}.")
        elif not file.exists():
            yield Finding("ok", f"{file} does not exist, and need not.")
        elif file == home.credentials_file and _open_to_others(file.stat().st_mode):
            fix = f"chmod 600 {shlex.quote(str(file))}"
            yield Finding("problem", f"Other users can get at your secrets. Run: {fix}")
        else:
            yield Finding("ok", str(file))
    if home.config_dir.exists() and not os.access(home.config_dir, os.W_OK):
        yield Finding("warning", f"{home.config_dir} is read-only, so keys cannot be added.")


def settings(home: Home) -> Iterator[Finding]:
    snapshot = Draft(home).snapshot()
    yield Finding("ok", f"Valid. Providers, in order: {', '.join(snapshot.setups) or 'none'}.")
    for warning in snapshot.warnings:
        yield Finding("warning", warning)


def keys(_: Home) -> Iterator[Finding]:
    pool = with_engine(Engine.status, quiet=True)
    if pool.caveat:
        yield Finding("warning", pool.caveat)
    if replays(pool):
        return
    if pool.keyless and pool.working:
        yield Finding("warning", KEYLESS)
    for provider in pool.providers:
        if serving := sum(key.reason is None for key in provider.keys):
            total = counted(len(provider.keys), "key")
            yield Finding("ok", f"{provider.name}: {serving} of {total} in service.")
        for key in provider.keys:
            if why := why_not_ready(key):
                lasting = key.reason in ("config", "bad_key")
                yield Finding("problem" if lasting else "warning", f"{key.id}: {why}")
    if pool.problem:
        yield Finding("problem", f"No key can serve. {pool.problem}")


def state(_: Home) -> Iterator[Finding]:
    pool = with_engine(Engine.status, quiet=True)
    problems = [Finding("problem", m) for m in pool.messages if m.code == "not_shared"]
    yield from problems or [Finding("ok", f"Limits are shared through {pool.store}.")]
    try:
        yield Finding(
            "ok", f"The cache is {with_engine(Engine.cache_status, quiet=True)['store']}."
        )
    except ConfigError as error:
        yield Finding("problem", error.message)


def network(home: Home) -> list[Finding]:
    snapshot = LiveConfig(home).current()
    targets = dict.fromkeys(
        (setup.provider, _server(setup.provider, key))
        for setup in snapshot.setups.values()
        for key in setup.keys
    )

    async def probe_all() -> list[Finding]:
        transport = Transport()
        try:
            return await asyncio.gather(*(_probe(transport, snapshot, *each) for each in targets))
        finally:
            await transport.close()

    return asyncio.run(probe_all())


def hosts(home: Home) -> Iterator[Finding]:
    for host in connected_hosts(home):
        diagnostics = list(check_host(host, Context(home)))
        for diagnostic in diagnostics:
            level: Level = "problem" if diagnostic.certain else "warning"
            yield Finding(level, f"{host.name}: {diagnostic.problem} {diagnostic.fix}")
        if not diagnostics:
            yield Finding("ok", f"{host.title} is connected.")


CHECKS: dict[str, Callable[[Home], Iterable[Finding]]] = {
    "files": files,
    "settings": settings,
    "keys": keys,
    "state": state,
    "network": network,
    "hosts": hosts,
}


def _misnamed(file: Path) -> Path | None:
    """Notepad adds `.txt` unseen, and other tools read `.env`."""
    names = f"{file.name}.txt", file.suffix
    return next(filter(Path.is_file, map(file.with_name, names)), None)


def _open_to_others(mode: int) -> bool:
    return os.name == "posix" and bool(mode & (stat.S_IRWXG | stat.S_IRWXO))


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
) -> Finding:
    """Any reply to a request that carries no key and no query shows that the way is open."""
    try:
        proxy = proxy_for(origin, provider.settings.proxy, snapshot)
    except ConfigError as error:
        return Finding("problem", f"{provider.name}: {error.message}")
    route = f"{provider.name}: {origin}"
    if proxy:
        route += f", through the proxy {_origin(proxy)},"
    try:
        reply = await transport.send(
            HttpRequest("GET", origin + _PROBE_PATH),
            proxy=proxy,
            timeout=min(_PROBE_SECONDS, snapshot.timeout(provider)),
        )
    except AttemptError as error:
        cause = redact(error.message, snapshot.secrets)
        if error.unreachable or error.code is AttemptCode.TIMEOUT:
            return Finding("problem", f"{route} cannot be reached: {cause}.")
        return Finding("warning", f"{route} answers oddly: {cause}.")
    if reply.status in _GATEWAY_FAULTS:
        return Finding("warning", f"{route} answers HTTP {reply.status}, so it may be down.")
    return Finding("ok", f"{route} answers.")
