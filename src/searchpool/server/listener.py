"""Getting hold of the port, and telling this home's programs about it."""

import errno
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from searchpool.config.home import Home
from searchpool.errors import ConfigError
from searchpool.launcher.addresses import Address, announce, withdraw
from searchpool.launcher.find import identify
from searchpool.launcher.lifecycle import stop

BACKLOG = 4096

log = logging.getLogger(__name__)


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
            f"Cannot listen on {address}: {os.strerror(error.errno or 0)}. "
            "Choose another host or port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
