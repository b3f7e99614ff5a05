"""What Windows does differently. Most of these tests run everywhere, but can fail only there."""

import errno
import io
import os
import re
import socket
import sys
import threading

import pytest

from searchpool.cli.batch import source
from searchpool.config import files
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.errors import ConfigError
from searchpool.hosts.connect import Write
from searchpool.launcher import Address
from searchpool.providers.base import AttemptError, HttpRequest
from searchpool.server.serve import listening
from searchpool.state.redis_link import RedisLink
from searchpool.state.store import StoreError
from searchpool.transport import Transport
from tests.support.gateway import PATIENCE
from tests.support.programs import free_port
from tests.support.sim import write_home

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="happens only on Windows")
WITHOUT_CONSOLE = """
import ctypes
from searchpool.__main__ import main
ctypes.windll.kernel32.FreeConsole()
main()
"""


@pytest.fixture
def config(home):
    (file := home / "config.toml").write_text("hedge = true")
    return file


@pytest.fixture
def being_read(config):
    """The config, which a reader keeps open for a moment."""
    closing = threading.Timer(0.3, config.open().close)
    closing.start()
    yield config
    closing.join()


def test_replacing_a_file_waits_for_its_reader(being_read):
    files.write_atomically(being_read, "hedge = false")
    assert being_read.read_text() == "hedge = false"


def test_deleting_an_agents_file_waits_for_its_reader(being_read):
    Write(being_read, "hedge = true", None).make()
    assert not being_read.exists()


@windows_only
def test_a_file_that_stays_open_is_reported_and_kept(config):
    with config.open(), pytest.raises(ConfigError, match=r"config\.toml.*denied"):
        files.write_atomically(config, "hedge = false")
    assert [file.read_text() for file in config.parent.iterdir()] == ["hedge = true"]


def test_a_saved_file_applies_at_once(home, config):
    live = LiveConfig(Home(home, home), environ={})
    assert live.current().config.hedge
    files.write_atomically(config, "hedge = false")
    assert not live.current().config.hedge


async def test_a_vendors_closed_port_is_named():
    transport, request = Transport(), HttpRequest("GET", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(AttemptError, match="refused"):
        await transport.send(request, proxy=None, timeout=60)
    await transport.close()


async def test_the_closed_port_of_redis_is_named():
    link = RedisLink(f"redis://127.0.0.1:{free_port()}", "state_url", timeout=60)
    with pytest.raises(StoreError, match="refused"):
        await link.call("PING")
    await link.close()


def test_why_the_gateway_cannot_listen_is_named(home, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EADDRNOTAVAIL, "a library's own words")

    monkeypatch.setattr(socket, "create_server", refuse)
    with (
        pytest.raises(ConfigError, match="Cannot listen") as caught,
        listening(Home(home, home), Address("127.0.0.1", 0), on_demand=False),
    ):
        pass
    # Wine has no text for this error, so the test cannot ask for one.
    assert not re.search("library|Unknown error", caught.value.message)


@windows_only
def test_workers_stop_where_there_is_no_console_as_in_a_service(sim, home, serve):
    write_home(home, sim)
    served = serve("--workers", "2", command=[sys.executable, "-c", WITHOUT_CONSOLE])
    assert served.admin.post("/admin/stop").is_success
    assert served.process.wait(PATIENCE) == 0, served.log()


class WindowsPipe(io.FileIO):
    """It claims to be seekable, and ignores every seek. Wine's pipes do not."""

    def seekable(self):
        return True

    def tell(self):
        return 0

    def seek(self, *_):
        return 0


def test_a_batch_from_a_pipe_that_claims_to_be_seekable_is_not_lost(monkeypatch, tmp_path):
    reading, writing = os.pipe()
    os.write(writing, b"tides\nharbours\n")
    os.close(writing)
    monkeypatch.setattr(source, "open", lambda *_: WindowsPipe(reading), raising=False)
    with source.opened(tmp_path / "pipe", None) as text:
        assert list(source.raw_lines(text)) == ["tides\n", "harbours\n"]
