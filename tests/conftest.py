"""Every test runs in an empty home, sees no real key and can reach nothing but loopback."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.offline import sitecustomize
from tests.support.programs import NOBODY_LISTENS

pytest_plugins = [
    f"tests.support.{name}" for name in ("sim", "site", "gateway", "redis", "company")
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CLAUDE_CODE = "searchpool.hosts.claude_code"
OFFLINE = str(Path(sitecustomize.__file__).parent)
AMBIENT = re.compile(
    r"SEARCHPOOL_|TAVILY_|EXA_|DOUBAO_|CLOUDS_WAY_|DSH_|PI_|.*_API_KEY|.*_PROXY$"
    r"|LANG(CHAIN|SMITH)_"  # These would have LangChain send traces.
    r"|(FORCE_COLOR|NO_COLOR|COLUMNS)$",
    re.IGNORECASE,
)


def pytest_addoption(parser):
    parser.addoption("--live", action="store_true", help="also call vendors whose key is set")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would each command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and not item.config.getoption("--live"):
        pytest.skip("calls a real vendor: pass --live")


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """The folder in `$SEARCHPOOL_HOME`."""
    folder = tmp_path / "home"
    folder.mkdir()
    if not request.node.get_closest_marker("live"):
        for name in [name for name in os.environ if AMBIENT.match(name)]:
            monkeypatch.delenv(name)
        # Child processes inherit this, so a vendor left at its real address is still not called.
        monkeypatch.setenv("HTTPS_PROXY", NOBODY_LISTENS)
        monkeypatch.setenv("PYTHONPATH", OFFLINE, prepend=os.pathsep)
        monkeypatch.setattr(socket, "getaddrinfo", loopback_only(socket.getaddrinfo))
    monkeypatch.setenv("SEARCHPOOL_HOME", str(folder))
    monkeypatch.setenv("PATH", str(Path(__file__).parent / "support/bin"), prepend=os.pathsep)
    monkeypatch.setattr(f"{CLAUDE_CODE}.MANAGED_FOLDER", tmp_path / "managed")
    return folder


def loopback_only(getaddrinfo):
    """A name is only looked up, with no port, to learn whether it is public. None is found."""

    def guarded(host, port, *args, **kwargs):
        if not sitecustomize.is_loopback(host) and port is not None:
            pytest.fail(f"a test tried to reach {host}")
        return sitecustomize.loopback_only(getaddrinfo)(host, port, *args, **kwargs)

    return guarded
