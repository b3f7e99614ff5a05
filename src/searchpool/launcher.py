"""Finding this home's gateway, starting one in the background, and stopping it.

A file is only a hint. It may have outlived a crash or a reboot, so the listener is always asked.

Hosts ask before every query, so finding a gateway imports only the standard library.
"""

import hmac
import json
import os
import re
import socket
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from searchpool.config.home import Home, home_arguments
from searchpool.config.own_tokens import proof, read_admin_token

FORMAT = 1


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self}"

    def from_here(self) -> "Address":
        """The address by which this machine reaches a listener that is bound to this one."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)


def announced(home: Home, *, within_seconds: float | None = None) -> list[Address]:
    addresses = []
    with suppress(OSError):
        for file in sorted(_folder(home).iterdir()):
            with suppress(OSError, ValueError, LookupError, TypeError):
                if not within_seconds or abs(time.time() - file.stat().st_mtime) < within_seconds:
                    host = str(json.loads(file.read_bytes())["host"])
                    addresses.append(Address(host, int(file.stem)))
    return addresses


def announce(home: Home, address: Address) -> None:
    from searchpool.config.files import write_atomically

    write_atomically(_file(home, address), json.dumps({"version": FORMAT, "host": address.host}))


def withdraw(home: Home, address: Address) -> None:
    with suppress(OSError):
        _file(home, address).unlink()


def _folder(home: Home) -> Path:
    return home.state_dir / "gateways"


def _file(home: Home, address: Address) -> Path:
    return _folder(home) / f"{address.port}.json"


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


__all__ = [
    "Gateway",
    "GatewayError",
    "command",
    "ensure_listening",
    "ensure_running",
    "find_running",
]


def ensure_running(
    home: Home, *, port: int | None = None, environ: Mapping[str, str] | None = None
) -> Gateway:
    """This home's gateway, started in the background (with `environ`) if there is none.

    A caller that has written the URL down gives its `port`, and no gateway elsewhere will do.
    Raises `GatewayError`.
    """
    if gateway := find_running(home, port):
        return gateway

    return start(home, port, find_running, environ)


def ensure_listening(home: Home, port: int | None) -> None:
    """The same for a host that waits only seconds. It returns before the gateway has loaded."""
    if not takes_requests(home, port):
        start(home, port, takes_requests)


def command(home: Home) -> list[str]:
    """The command that does the same for another program, in any folder and environment."""
    return [sys.executable, "-P", "-m", "searchpool.gateway", *home_arguments(home)]


START_SECONDS = 60
STOP_SECONDS = 60
_POLL_SECONDS = 0.02
_MOST_MESSAGE_CHARS = 2000

Found = TypeVar("Found")
Find = Callable[[Home, int | None], Found | None]


def start(
    home: Home, port: int | None, find: Find[Found], environ: Mapping[str, str] | None = None
) -> Found:
    """Of all who call this at once, one starts a gateway. Each returns what `find` then gives."""
    import filelock

    try:
        home.state_dir.mkdir(0o700, parents=True, exist_ok=True)
        with filelock.FileLock(home.state_dir / ".gateway.lock", START_SECONDS):
            return find(home, port) or _start_alone(home, port, find, environ)
    except filelock.Timeout:
        raise GatewayError("Another process is still starting the gateway. Try again.") from None
    except OSError as error:
        raise GatewayError(
            f"Cannot start the gateway in {home.state_dir}: {error.strerror}."
        ) from None


def stop(gateway: Gateway) -> None:
    """Returns once the port is free. The gateway still answers the requests that it has."""
    try:
        with connect(gateway.address) as connection:
            # The port may have changed hands since the gateway was found. A connection cannot.
            if not challenge(connection, gateway.address, lambda: gateway.admin_token):
                return
            exchange(connection, "POST /admin/stop", f"Authorization: Bearer {gateway.admin_token}")
    except OSError:
        pass  # It may have been leaving already.
    deadline = time.monotonic() + STOP_SECONDS
    while is_listening(gateway.address):
        if time.monotonic() > deadline:
            raise GatewayError(f"The gateway at {gateway.url} is still running. End its process.")
        time.sleep(_POLL_SECONDS)


def _start_alone(
    home: Home, port: int | None, find: Find[Found], environ: Mapping[str, str] | None
) -> Found:
    import subprocess
    import threading

    detached = 0
    if sys.platform == "win32":
        detached = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    for address in announced(home):
        if not is_listening(address):
            withdraw(home, address)
    # -P keeps files in the working folder from standing in for modules.
    command = [sys.executable, "-P", "-m", "searchpool.server", *home_arguments(home)]
    last_words = home.state_dir / "gateway.err"
    with last_words.open("wb") as stderr:
        process = subprocess.Popen(
            command if port is None else [*command, "--port", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd=home.state_dir,
            env=environ,
            start_new_session=True,
            creationflags=detached,
        )
    # A caller that outlives the gateway must not keep it as a zombie.
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        ended = process.returncode is not None
        if found := find(home, port):
            return found
        if ended:
            message = last_words.read_text("utf-8", "replace").strip()[-_MOST_MESSAGE_CHARS:]
            raise GatewayError(message or "The gateway ended at once. Try `searchpool serve`.")
        time.sleep(_POLL_SECONDS)
    process.kill()
    raise GatewayError("The gateway did not start in time. Try `searchpool serve` to see why.")
