"""The child processes: their limits, and that none is left behind."""

import asyncio
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from searchpool.query.provider import PageText
from searchpool.reader.converter import Converter
from searchpool.reader.document import MEMORY_MEBIBYTES
from tests.reader.pdfs import bomb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes in /proc")

URL = "https://site.example/"
AMPLE = 60


@pytest.fixture
def started(monkeypatch):
    """Every process that is started."""
    processes, popen = [], subprocess.Popen

    def recording(*args, **kwargs):
        processes.append(popen(*args, **kwargs))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", recording)
    return processes


@pytest.fixture
async def converter():
    converter = Converter()
    yield converter
    await converter.close()


def read(converter, text="Hello", seconds=AMPLE):
    return converter.convert(f"<p>{text}".encode(), "text/html", URL, seconds)


async def stall(converter, started):
    """Leaves one child, which will never answer."""
    await read(converter)
    started[0].send_signal(signal.SIGSTOP)


async def reaped(child):
    async with asyncio.timeout(AMPLE):
        while Path(f"/proc/{child.pid}").exists():
            await asyncio.sleep(0.01)


async def test_two_children_share_many_pages_and_end_at_close(converter, started):
    texts = [f"第{number}页" for number in range(20)]
    pages = await asyncio.gather(*(read(converter, text) for text in texts))
    assert pages == [*map(PageText, texts)]
    await converter.close()
    assert [child.returncode for child in started] == [-signal.SIGKILL] * 2


async def test_a_fault_comes_back_as_data_and_costs_no_child(converter, started):
    fault = await converter.convert(b"GIF89a", "image/gif", URL, AMPLE)
    assert (fault.reason.values, fault.final) == ({"type": "image/gif"}, True)
    await read(converter)
    assert len(started) == 1


async def test_a_slow_child_is_killed_and_the_next_page_is_read(converter, started):
    await stall(converter, started)
    # More than a pipe holds, so that the write is stuck too.
    fault = await read(converter, "a" * 2**20, seconds=0.05)
    assert fault.reason.code == "page_too_slow"
    await reaped(started[0])
    assert await read(converter) == PageText("Hello")


async def test_a_page_is_given_cpu_time_and_not_the_time_that_others_take(
    converter, started, monkeypatch
):
    monkeypatch.setattr("searchpool.reader.converter.CPU_SECONDS", 0.3)
    await read(converter)
    started[0].send_signal(signal.SIGSTOP)
    asyncio.get_running_loop().call_later(0.6, started[0].send_signal, signal.SIGCONT)
    assert await read(converter) == PageText("Hello")
    monkeypatch.setattr("searchpool.reader.converter.CPU_SECONDS", 0.01)
    assert (await read(converter, "<p>Tides turn." * 100_000)).reason.code == "page_too_slow"
    assert started[0].returncode == -signal.SIGPROF


async def test_a_page_that_needs_too_much_memory_fails_alone(converter, started):
    await read(converter)
    limits = Path(f"/proc/{started[0].pid}/limits").read_text()
    assert str(MEMORY_MEBIBYTES * 2**20) in limits  # Or the next line would be reckless.
    fault = await converter.convert(bomb(2000), "application/pdf", URL, AMPLE)
    assert fault.reason.code == "page_too_complex"
    assert await read(converter) == PageText("Hello")


async def test_a_child_that_died_while_idle_costs_no_page(converter, started):
    await read(converter)
    started[0].kill()
    started[0].wait()
    assert await read(converter) == PageText("Hello")


async def test_an_idle_child_is_ended(converter, started, monkeypatch):
    monkeypatch.setattr("searchpool.reader.converter.IDLE_SECONDS", 0)
    await read(converter)
    await reaped(started[0])


@pytest.mark.parametrize("command", [("/no/such/python",), (sys.executable, "-c", "import absent")])
async def test_a_child_that_cannot_start_is_not_blamed_on_the_page(converter, monkeypatch, command):
    monkeypatch.setattr("searchpool.reader.converter._COMMAND", command)
    assert (await read(converter)).reason.code == "page_no_converter"


@pytest.mark.parametrize("phase", ["starting", "converting"])
async def test_cancelling_ends_the_child(converter, started, phase):
    if phase == "converting":
        await stall(converter, started)
    task = asyncio.create_task(read(converter))
    for _ in range(10):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await reaped(started[0])
    assert await read(converter) == PageText("Hello")


async def test_a_child_gets_no_secret_and_no_code_from_the_working_directory(
    converter, started, monkeypatch, tmp_path
):
    monkeypatch.setenv("TAVILY_API_KEY", "made-up-key")
    (tmp_path / "lxml.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    assert await read(converter) == PageText("Hello")
    assert b"made-up-key" not in Path(f"/proc/{started[0].pid}/environ").read_bytes()


PARENT = """
import asyncio, sys
import searchpool.reader.download
from searchpool.reader.converter import Converter

async def main():
    converter = Converter()
    await converter.convert(b"<p>Hello", "text/html", "", 60)
    libraries = {"lxml", "trafilatura", "html_to_markdown", "pypdfium2", "w3lib"}
    (child,) = converter._children
    print(child._process.pid, *libraries & set(sys.modules), flush=True)
    sys.stdin.read()

asyncio.run(main())
"""


@pytest.mark.parametrize("ending", ["killed", "exits without closing"])
def test_the_parent_loads_no_library_and_its_child_ends_with_it(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        pid, *libraries = parent.stdout.readline().split()
        child = os.pidfd_open(int(pid))
        if ending == "killed":
            parent.kill()
    ended, _, _ = select.select([child], [], [], AMPLE)
    os.close(child)
    assert ended
    assert not libraries
