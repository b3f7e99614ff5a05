"""Converts pages in child processes, which can be killed and cannot stall the event loop."""

from __future__ import annotations

import asyncio
import json
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from searchpool.concurrency import Timeout
from searchpool.messages import Message
from searchpool.query.provider import PageFault, PageText
from searchpool.reader.child import CPU_SECONDS, IDLE_SECONDS, TOO_COMPLEX, decode, receive, send

_COMMAND = (sys.executable, "-P", "-c", "from searchpool.reader.child import main; main()")
# A child inherits only what Python may need to start, since other variables may hold secrets.
_INHERITED = (
    "SYSTEMROOT",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "PYTHONHOME",
    "PYTHONPYCACHEPREFIX",
    "PYTHONDONTWRITEBYTECODE",
)
_HERE = Path(__file__).absolute().parent

_CHILDREN = 2
_START_SECONDS = 60


class Converter:
    """Starts children as they are needed, and ends idle ones. Use it from one event loop only."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_CHILDREN)
        self._children: set[_Child] = set()
        self._idle: dict[_Child, asyncio.TimerHandle] = {}

    async def convert(
        self, body: bytes, content_type: str, url: str, seconds: float
    ) -> PageText | PageFault:
        """The limit of `seconds` starts when a child takes the page, not while it is queued."""
        limits = {"seconds": seconds, "cpu_seconds": CPU_SECONDS}
        request = json.dumps({"content_type": content_type, "url": url, **limits})
        async with self._slots:
            try:
                child = await self._started()
            except (EOFError, OSError):  # A timeout is an OSError.
                return PageFault(Message("page_no_converter"))
            page = None
            try:
                async with Timeout(seconds):
                    page = await child.ask(request.encode(), body)
            except TimeoutError:
                return PageFault(Message("page_too_slow", seconds=math.ceil(seconds)))
            except (EOFError, OSError, ValueError):
                if await child.used_up_its_cpu_time():
                    return PageFault(Message("page_too_slow", seconds=CPU_SECONDS))
                # The libraries in C++ and Rust abort when they are refused memory.
                return TOO_COMPLEX
            finally:
                self._put_back(child, reusable=page not in (None, TOO_COMPLEX))
            return page

    async def close(self) -> None:
        """Ends every child. A conversion that is under way fails."""
        for ended in [self._end(child) for child in list(self._children)]:
            await asyncio.shield(asyncio.wrap_future(ended))

    async def _started(self) -> _Child:
        child = self._take()
        try:
            async with Timeout(_START_SECONDS):
                await child.ready()
        except BaseException:
            child.end()
            raise
        return child

    def _take(self) -> _Child:
        self._children = {child for child in self._children if not child.gone}
        while self._idle:
            # Take the child that was used last, so that under a light load the other expires.
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.alive:
                return child
            child.end()
        self._children.add(child := _Child())
        return child

    def _put_back(self, child: _Child, *, reusable: bool) -> None:
        if reusable:
            loop = asyncio.get_running_loop()
            self._idle[child] = loop.call_later(IDLE_SECONDS, self._end, child)
        else:
            child.end()

    def _end(self, child: _Child) -> Future[None]:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        return child.end()


class _Child:
    """A child process, with a thread for its pipes, since some event loops lack subprocesses."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            _COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=_HERE,
            env=_environment(),
            # Its own process group keeps Ctrl-C from the child, since the parent may survive that.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0)
            | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
        )
        self._requests = cast("IO[bytes]", self._process.stdin)
        self._replies = cast("IO[bytes]", self._process.stdout)
        self._thread = ThreadPoolExecutor(1, "searchpool-convert")
        self._greeting = self._thread.submit(receive, self._replies)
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
        """End a child that failed to answer, and tell whether the CPU timer had killed it."""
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
        send(self._requests, *request)
        return decode(receive(self._replies))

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
