"""One child process, as its parent sees it."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from searchpool.convert import frames
from searchpool.query.page import PageFault, PageText

_COMMAND = (sys.executable, "-P", "-m", "searchpool.convert.child")
# All that Python may need in order to start. The rest of the environment may hold secrets.
_INHERITED = (
    "SYSTEMROOT",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "PYTHONHOME",
    "PYTHONPYCACHEPREFIX",
    "PYTHONDONTWRITEBYTECODE",
)
_HERE = Path(__file__).absolute().parent


class Child:
    """A process and the thread that talks to it. Not every event loop can do that by itself."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            _COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=_HERE,
            env=_environment(),
            # Out of reach of Ctrl-C, which the parent may well survive.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0)
            | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
        )
        self._requests = cast("IO[bytes]", self._process.stdin)
        self._replies = cast("IO[bytes]", self._process.stdout)
        self._thread = ThreadPoolExecutor(1, "searchpool-convert")
        self._greeting = self._thread.submit(frames.receive, self._replies)
        self._ended: Future[None] | None = None

    @property
    def alive(self) -> bool:
        return not self._ended and self._process.poll() is None

    @property
    def gone(self) -> bool:
        return self._ended is not None and self._ended.done()

    async def ready(self) -> None:
        await asyncio.wrap_future(self._greeting)

    async def ask(self, *request: bytes) -> PageText | PageFault:
        if self._ended:
            raise EOFError
        return await asyncio.wrap_future(self._thread.submit(self._exchange, *request))

    async def used_up_its_cpu_time(self) -> bool:
        """For one that has failed to answer."""
        await asyncio.shield(asyncio.wrap_future(self.end()))
        return sys.platform != "win32" and self._process.returncode == -signal.SIGPROF

    def end(self) -> Future[None]:
        if not self._ended:
            self._process.kill()
            try:
                self._ended = self._thread.submit(self._reap)
            except RuntimeError:  # Python is exiting, and has already ended the thread.
                self._reap()
                self._ended = Future()
                self._ended.set_result(None)
            self._thread.shutdown(wait=False)
        return self._ended

    def _exchange(self, *request: bytes) -> PageText | PageFault:
        frames.send(self._requests, *request)
        return frames.decode(frames.receive(self._replies))

    def _reap(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._replies.close()
        self._process.wait()


def _environment() -> dict[str, str]:
    """The child imports from where the parent does, but not from the working directory."""
    trusted = _HERE.parents[1]
    folders = [
        str(folder)
        for folder in map(Path, sys.path)
        if folder.is_absolute() and not _is_current(folder)
    ]
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {"PYTHONPATH": os.pathsep.join([*folders, str(trusted)])}


def _is_current(folder: Path) -> bool:
    try:
        return folder.samefile(os.curdir)
    except OSError:
        return False
