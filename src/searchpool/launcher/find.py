"""Finding a running gateway, and making sure that it is ours."""

import hmac
import json
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from searchpool.config.home import Home
from searchpool.launcher.addresses import Address, announced
from searchpool.launcher.own_tokens import proof, read_admin_token

_ANSWER_SECONDS = 3.0
# A listener on this machine accepts at once, but Windows takes 2 s to admit that there is none.
_CONNECT_SECONDS = 0.25
_STARTING_SECONDS = 30
_MOST_REPLY_BYTES = 4096
_CONTENT_LENGTH = re.compile(rb"content-length: ([0-9]+)")


class GatewayError(Exception):
    """The gateway cannot be started or stopped. The message gives the cause and the fix."""


class Gateway(NamedTuple):
    """A listener that has just proved to be this home's gateway."""

    address: Address
    on_demand: bool
    admin_token: str

    def __repr__(self) -> str:
        return f"<Gateway at {self.url}>"

    @property
    def url(self) -> str:
        return self.address.url


def find_all(home: Home, port: int | None = None) -> list[Gateway]:
    """This home's gateways. Those started by hand come first: they have the user's environment."""
    addresses = [address for address in announced(home) if port in (None, address.port)]
    found = [gateway for address in addresses if (gateway := identify(home, address))]
    return sorted(found, key=lambda gateway: gateway.on_demand)


def find_running(home: Home, port: int | None = None) -> Gateway | None:
    return next(iter(find_all(home, port)), None)


def takes_requests(home: Home, port: int | None) -> bool:
    """Whether a request that is sent to `port` will be answered.

    A gateway that has only just taken the port may not answer a challenge yet, but requests queue.
    """
    fresh = announced(home, within_seconds=_STARTING_SECONDS)
    starting = any(address.port == port and is_listening(address) for address in fresh)
    return starting or find_running(home, port) is not None


def identify(home: Home, address: Address) -> Gateway | None:
    """Challenge whatever listens at `address`. It is told nothing but a random number."""
    with suppress(OSError, OverflowError, ValueError), connect(address) as connection:
        # Read only afterwards: a gateway that has lost its file writes a new one when challenged.
        return challenge(connection, address, lambda: read_admin_token(home))
    return None


def challenge(
    connection: socket.socket, address: Address, admin_token: Callable[[], str | None]
) -> Gateway | None:
    """The gateway at the other end, if it shows that it knows the admin token."""
    number = os.urandom(16).hex()
    host, port = connection.getpeername()[:2]
    try:
        reply = json.loads(exchange(connection, f"GET /healthz?challenge={number}"))
        given, on_demand = reply["proof"].encode(), bool(reply["on_demand"])
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None
    token = admin_token()
    if token and hmac.compare_digest(given, proof(token, number, host, port).encode()):
        return Gateway(address, on_demand, token)
    return None


def connect(address: Address) -> socket.socket:
    connection = socket.create_connection(address, _CONNECT_SECONDS)
    connection.settimeout(_ANSWER_SECONDS)
    return connection


def is_listening(address: Address) -> bool:
    try:
        connect(address).close()
    except (OSError, OverflowError, ValueError):
        return False
    return True


def exchange(connection: socket.socket, request: str, *headers: str) -> bytes:
    """The body of a short reply. Importing `http.client` would cost more than all the rest."""
    lines = [f"{request} HTTP/1.1", "Host: localhost", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode())
    reply = b""
    while part := connection.recv(_MOST_REPLY_BYTES - len(reply)):
        reply += part
        head, _, body = reply.partition(b"\r\n\r\n")
        length = _CONTENT_LENGTH.search(head)
        if body and length and len(body) >= int(length[1]):
            return body
    return b""
