"""Starting a gateway in the background, and stopping one."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import filelock

from searchpool.config.home import Home
from searchpool.launcher.addresses import announced, withdraw
from searchpool.launcher.arguments import home_arguments
from searchpool.launcher.find import (
    Gateway,
    GatewayError,
    challenge,
    connect,
    exchange,
    is_listening,
)

START_SECONDS = 60
STOP_SECONDS = 60
_POLL_SECONDS = 0.02
_MOST_MESSAGE_CHARS = 2000

if sys.platform == "win32":
    _DETACHED = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _DETACHED = 0

Found = TypeVar("Found")
Find = Callable[[Home, int | None], Found | None]


def start(
    home: Home, port: int | None, find: Find[Found], environ: Mapping[str, str] | None = None
) -> Found:
    """Of all who call this at once, one starts a gateway. Each returns what `find` then gives."""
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
            creationflags=_DETACHED,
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
