"""The gateway's process, from taking the port to the last answer."""

import logging
import math
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.schema import ServerSettings
from searchpool.errors import ConfigError
from searchpool.launcher.addresses import Address
from searchpool.launcher.own_tokens import OWNER, own_tokens
from searchpool.server.listener import listening
from searchpool.server.logs import start_logging
from searchpool.server.origins import tokens_required

_FILES_PER_SEARCH = 2
_OPEN_FILES = (65_536, 10_240)
"""macOS allows only the second figure."""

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
    # uvicorn raises the signal again once it has drained, and that must unwind, not kill.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listening(home, address, on_demand=on_demand) as listener:
        address = address._replace(port=listener.getsockname()[1])
        _greet(address, settings, open_files)
        if sys.stdout.isatty():  # Anything else may be a log.
            with suppress(ConfigError):  # The gateway reports that it cannot save the token.
                _show_first_search(address.from_here(), own_tokens(home).by_name[OWNER].secret)
        # Only now, since loading takes a second, and a host's first request can wait at the port.
        from searchpool.pool.engine import CacheFlags
        from searchpool.server.runner import run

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
