"""Find this home's gateway, start one in the background, and stop it.

A gateway announces its address in a file. That file may have outlived a crash or a reboot, so a
listener is trusted only after it has answered a challenge with proof that it knows the admin token.

Hosts look for the gateway before every query, so that path imports only the standard library.
"""

import hmac
import json
import os
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from searchpool.config.home import Home, home_arguments
from searchpool.config.own_tokens import proof, read_admin_token

START_SECONDS = 60
_STOP_SECONDS = 60
_ANY_PORT = 0
_POLL_SECONDS = 0.02
_MOST_MESSAGE_CHARS = 2000

_ANSWER_SECONDS = 3.0
# A local listener accepts at once, but Windows takes 2 s to report that a port is closed.
_CONNECT_SECONDS = 0.25
_STARTING_SECONDS = 30
_MOST_REPLY_BYTES = 4096
_CONTENT_LENGTH = re.compile(rb"content-length: ([0-9]+)")

Found = TypeVar("Found")
Find = Callable[[Home, int | None], Found | None]


class GatewayError(Exception):
    """The gateway cannot be started or stopped. The message gives the cause and the fix."""


class _NotOurGatewayError(ConnectionError):
    """The listener failed the challenge."""


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self}"

    def from_here(self) -> "Address":
        """The address at which this machine reaches a listener that is bound to this address."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)


class Gateway(NamedTuple):
    """A listener that has just proved that it is this home's gateway."""

    address: Address
    on_demand: bool
    admin_token: str

    def __repr__(self) -> str:
        return f"<Gateway at {self.url}>"

    @property
    def url(self) -> str:
        return self.address.url


def command(home: Home) -> list[str]:
    """The command line that finds or starts the gateway, from any folder and environment."""
    return [sys.executable, "-P", "-m", "searchpool.gateway", *home_arguments(home)]


def ensure_running(
    home: Home, *, port: int | None = None, environ: Mapping[str, str] | None = None
) -> Gateway:
    """Return this home's gateway, starting one in the background (with `environ`) if need be.

    A caller that has stored the gateway's URL passes its `port`, and then gateways on other ports
    are ignored. Raises `GatewayError`.
    """
    return find_running(home, port) or _start(home, port, find_running, environ)


def ensure_listening(home: Home, port: int | None) -> None:
    """Like `ensure_running`, but return as soon as the port is bound. Pi waits only seconds."""
    if not _takes_requests(home, port):
        _start(home, port, _takes_requests)


def ensure_running_on_any_port(home: Home) -> Gateway:
    """Like `ensure_running`, but fall back to a free port if the configured one is taken."""
    try:
        return ensure_running(home)
    except GatewayError:
        # If the port was not the cause, the second start raises the same error again.
        return _start(home, _ANY_PORT, lambda home, _: find_running(home))


def find_all(home: Home, port: int | None = None) -> list[Gateway]:
    """This home's gateways, those started by hand first, since they have the user's environment."""
    addresses = [address for address in announced(home) if port in (None, address.port)]
    found = [gateway for address in addresses if (gateway := identify(home, address))]
    return sorted(found, key=lambda gateway: gateway.on_demand)


def find_running(home: Home, port: int | None = None) -> Gateway | None:
    return next(iter(find_all(home, port)), None)


def _takes_requests(home: Home, port: int | None) -> bool:
    """Whether a request that is sent to `port` will be answered.

    A gateway that has only just bound the port cannot answer a challenge yet, but requests to it
    wait in the listen queue.
    """
    fresh = announced(home, within_seconds=_STARTING_SECONDS)
    starting = any(address.port == port and _is_listening(address) for address in fresh)
    return starting or find_running(home, port) is not None


def identify(home: Home, address: Address) -> Gateway | None:
    """Challenge whatever listens at `address`, sending it nothing but a random number."""
    with suppress(OSError, OverflowError, ValueError), _connect(address) as connection:
        # Read the token after the reply, since a challenge makes a gateway rewrite a deleted file.
        return _challenge(connection, address, lambda: read_admin_token(home))
    return None


def _start(
    home: Home, port: int | None, find: Find[Found], environ: Mapping[str, str] | None = None
) -> Found:
    """Start a gateway unless a concurrent caller has, and return what `find` then gives."""
    import filelock

    try:
        home.state_dir.mkdir(0o700, parents=True, exist_ok=True)
        with filelock.FileLock(home.state_dir / ".gateway.lock", START_SECONDS):
            return find(home, port) or _spawn(home, port, find, environ)
    except filelock.Timeout:
        raise GatewayError("Another process is still starting the gateway. Try again.") from None
    except OSError as error:
        raise GatewayError(
            f"Cannot start the gateway in {home.state_dir}: {error.strerror}."
        ) from None


def _spawn(
    home: Home, port: int | None, find: Find[Found], environ: Mapping[str, str] | None
) -> Found:
    """Run the gateway as a detached process, and poll until `find` succeeds or the process ends."""
    import subprocess
    import threading

    detached = 0
    if sys.platform == "win32":
        detached = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    for address in announced(home):
        if not _is_listening(address):
            withdraw(home, address)
    # -P keeps files in the working folder from shadowing modules.
    command = [sys.executable, "-P", "-m", "searchpool.server", *home_arguments(home)]
    error_file = home.state_dir / "gateway.err"
    with error_file.open("wb") as stderr:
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
    # Reap the process, so that it leaves no zombie if the caller outlives it.
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        ended = process.returncode is not None
        if found := find(home, port):
            return found
        if ended:
            message = error_file.read_text("utf-8", "replace").strip()[-_MOST_MESSAGE_CHARS:]
            raise GatewayError(message or "The gateway ended at once. Try `searchpool serve`.")
        time.sleep(_POLL_SECONDS)
    process.kill()
    raise GatewayError("The gateway did not start in time. Try `searchpool serve` to see why.")


def stop(gateway: Gateway) -> None:
    """Stop a gateway and wait until its port is free. It still finishes the requests in flight."""
    try:
        with verified_connection(gateway) as connection:
            _exchange(
                connection, "POST /admin/stop", f"Authorization: Bearer {gateway.admin_token}"
            )
    except _NotOurGatewayError:
        return
    except OSError:
        pass  # The gateway may already have been shutting down.
    deadline = time.monotonic() + _STOP_SECONDS
    while _is_listening(gateway.address):
        if time.monotonic() > deadline:
            raise GatewayError(f"The gateway at {gateway.url} is still running. End its process.")
        time.sleep(_POLL_SECONDS)


def announced(home: Home, *, within_seconds: float | None = None) -> list[Address]:
    """The addresses that gateways have announced, optionally only within the last few seconds."""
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

    write_atomically(_file(home, address), json.dumps({"version": 1, "host": address.host}))


def withdraw(home: Home, address: Address) -> None:
    with suppress(OSError):
        _file(home, address).unlink()


def _folder(home: Home) -> Path:
    return home.state_dir / "gateways"


def _file(home: Home, address: Address) -> Path:
    return _folder(home) / f"{address.port}.json"


@contextmanager
def verified_connection(gateway: Gateway) -> Iterator[socket.socket]:
    """Open a connection on which it is safe to send a token, or raise `OSError`.

    Another program may have taken the port since the gateway was found, so the challenge is
    repeated on the same connection that will carry the token.
    """
    with _connect(gateway.address) as connection:
        if not _challenge(connection, gateway.address, lambda: gateway.admin_token):
            raise _NotOurGatewayError
        yield connection


def _challenge(
    connection: socket.socket, address: Address, admin_token: Callable[[], str | None]
) -> Gateway | None:
    """Return the gateway at the other end, if it proves that it knows the admin token."""
    number = os.urandom(16).hex()
    host, port = connection.getpeername()[:2]
    try:
        reply = json.loads(_exchange(connection, f"GET /healthz?challenge={number}"))
        given, on_demand = reply["proof"].encode(), bool(reply["on_demand"])
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None
    token = admin_token()
    if token and hmac.compare_digest(given, proof(token, number, host, port).encode()):
        return Gateway(address, on_demand, token)
    return None


def _connect(address: Address) -> socket.socket:
    connection = socket.create_connection(address, _CONNECT_SECONDS)
    connection.settimeout(_ANSWER_SECONDS)
    return connection


def _is_listening(address: Address) -> bool:
    try:
        _connect(address).close()
    except (OSError, OverflowError, ValueError):
        return False
    return True


def _exchange(connection: socket.socket, request: str, *headers: str) -> bytes:
    """Send a request and return the short reply's body. `http.client` is too slow to import."""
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
