"""The gateway's process, from taking the port to the last answer."""

import errno
import logging
import math
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.own_tokens import OWNER, own_tokens
from searchpool.config.schema import ServerSettings
from searchpool.errors import ConfigError, system_reason
from searchpool.launcher import Address, announce, identify, stop, withdraw
from searchpool.server.auth import tokens_required
from searchpool.server.telemetry import start_logging

BACKLOG = 4096
_FILES_PER_SEARCH = 2
_OPEN_FILES = (65_536, 10_240)
"""The limits on open files to try for, in turn. macOS allows only the second."""

log = logging.getLogger(__name__)


def serve(
    home: Home,
    *,
    host: str | None = None,
    port: int | None = None,
    workers: int = 1,
    on_demand: bool = False,
    cache: Path | None = None,
    cache_only: bool = False,
) -> None:
    """Returns when the gateway has been told to stop, and has drained."""
    live = LiveConfig(home, environ=dict(os.environ))
    start_logging(live, home.state_dir / "gateway.log" if on_demand else None)
    settings = live.current().config.server
    address = Address(host or settings.host, settings.port if port is None else port)
    open_files = _allow_many_sockets()
    # Once it has drained, uvicorn raises the signal again. That must still let us clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listening(home, address, on_demand=on_demand) as listener:
        address = address._replace(port=listener.getsockname()[1])
        _greet(address, settings, open_files)
        if sys.stdout.isatty():  # Any other output may be a log, where no token belongs.
            with suppress(ConfigError):  # The gateway reports that it cannot save the token.
                _show_first_search(address.from_here(), own_tokens(home).by_name[OWNER].secret)
        # Imported only now: that takes a second, during which a request can wait at the port.
        from searchpool.pool.cache import CacheFlags
        from searchpool.server.run import run

        run(live, listener, address.host, workers, on_demand, CacheFlags(cache, cache_only))


def _greet(address: Address, settings: ServerSettings, open_files: float) -> None:
    needed = tokens_required(settings, address.host)
    access = "`searchpool tokens show` prints your token" if needed else "No token is needed here"
    log.info("Serving %s. %s.", address.url, access)
    if open_files < _FILES_PER_SEARCH * settings.max_in_flight:
        log.warning(
            "This process may open %d files, enough for about %d searches at once. Raise the hard "
            "limit (`ulimit -Hn`), or lower max_in_flight under [server].",
            open_files,
            open_files // _FILES_PER_SEARCH,
        )


def _show_first_search(address: Address, token: str) -> None:
    """The line is quoted so that every shell takes it. No proxy may be sent the token."""
    curl = "curl.exe" if sys.platform == "win32" else "curl"  # In PowerShell, curl is an alias.
    search = f'"{address.url}/search?q=tide+tables"'
    print(
        f"\n  Address:  {address.url}\n  Token:    {token}\n\n"
        "Give the token as a client's API key. For a first search, run in another terminal:\n\n"
        f'  {curl} --noproxy "*" -H "Authorization: Bearer {token}" {search}\n',
        flush=True,
    )


def _allow_many_sockets() -> float:
    """Raise the limit on open files as far as is allowed, and return it."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return math.inf
    for wanted in _OPEN_FILES:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft < allowed:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
                return allowed
    return soft


@contextmanager
def listening(home: Home, wanted: Address, *, on_demand: bool) -> Iterator[socket.socket]:
    with _take(home, wanted, on_demand) as listener:
        address = Address(*listener.getsockname()[:2]).from_here()
        try:
            announce(home, address)
        except ConfigError as error:
            if on_demand:
                raise
            log.warning("Searches go on, but hosts will not find this gateway. %s", error.message)
        try:
            yield listener
        finally:
            listener.close()
            # A successor may have taken the port while this gateway was draining.
            if not identify(home, address):
                withdraw(home, address)


def _take(home: Home, address: Address, on_demand: bool) -> socket.socket:
    if listener := _bind(address):
        return listener
    holder = identify(home, address.from_here())
    if holder and holder.on_demand and not on_demand:
        stop(holder)  # The one started by hand has the user's environment.
        if listener := _bind(address):
            return listener
    elif holder:
        with suppress(ConfigError):
            announce(home, holder.address)  # Whoever started this process had lost track of it.
        raise ConfigError(f"searchpool is serving {holder.url} already. `searchpool stop` ends it.")
    raise ConfigError(
        f"Port {address.port} on {address.host} is taken by another program. "
        f"Set another port under [server] in {home.config_file}, or pass --port."
    )


def _bind(address: Address) -> socket.socket | None:
    """None if the port is taken."""
    try:
        family, *_, target = min(socket.getaddrinfo(*address, type=socket.SOCK_STREAM))
        listener = socket.create_server(target, family=family, backlog=BACKLOG)
    except (socket.gaierror, UnicodeError):
        raise ConfigError(f"Cannot listen on {address.host!r}: no such address.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return None
        raise ConfigError(
            f"Cannot listen on {address}: {system_reason(error)}. Choose another host or port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
