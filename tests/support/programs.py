"""System programs that some tests need."""

import os
import random
import shutil
import socket
import time
from contextlib import suppress

import pytest

NOBODY_LISTENS = "http://127.0.0.1:9"
ONLINE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
"""The environment before each test is cut off from the network. Installers need their index."""


def missing(reason):
    """Skip on a developer's machine, but fail in CI, where a skip would hide a lost test."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(program):
    return shutil.which(program) or missing(f"{program} is not installed")


def free_port():
    """Below the ports that the system hands out, or another test could be given it meanwhile."""
    for port in random.SystemRandom().sample(range(11_000, 20_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail("no port is free between 11000 and 19999")


def wait_for_port(port, process, seconds=60):
    give_up = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < give_up:
        try:
            socket.create_connection(("127.0.0.1", port), timeout=1).close()
        except OSError:
            time.sleep(0.02)
        else:
            return
    pytest.fail(f"{process.args} did not start listening on port {port}")
