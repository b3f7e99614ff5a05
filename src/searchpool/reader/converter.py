"""Converts pages in child processes, which can be killed and cannot stall the event loop.

Parent and child exchange frames: a length, then that many bytes. The child sends an empty frame
when it is ready. A request is a frame of JSON and a frame with the page's body. A reply is a frame
of JSON with the fields of a `PageText` or of a `PageFault`.
"""

import asyncio
import faulthandler
import json
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, cast
from weakref import WeakSet

from searchpool.concurrency import Timeout
from searchpool.messages import Message, from_data, to_data
from searchpool.query.provider import Marks, PageFault, PageText
from searchpool.reader.document import MAX_CHARS, MEMORY_MEBIBYTES, TOO_COMPLEX, to_text

CPU_SECONDS = 10
"""The CPU time allowed for one page. On a busy machine, the elapsed time may be much longer."""
IDLE_SECONDS = 60

_COMMAND = (sys.executable, "-P", "-c", "from searchpool.reader.converter import serve; serve()")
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
_GRACE_SECONDS = 5
_MAX_FRAME_BYTES = 32 * 2**20
_MAX_LABEL_CHARS = 500


class Converter:
    """Starts children as they are needed, and ends idle ones. Use it from one event loop only."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_CHILDREN)
        self._children: WeakSet[_Child] = WeakSet()
        self._idle: dict[_Child, asyncio.TimerHandle] = {}

    async def convert(
        self, body: bytes, content_type: str, url: str, seconds: float
    ) -> PageText | PageFault:
        """The limit of `seconds` starts when a child takes the page, not while it is queued."""
        request = json.dumps([content_type, url, seconds, CPU_SECONDS])
        async with self._slots:
            try:
                child = await self._started()
            except (EOFError, OSError):  # A timeout is an OSError.
                return PageFault(Message("page_no_converter"))
            page = None
            try:
                async with Timeout(seconds):
                    page = decode(await child.ask(request.encode(), body))
            except TimeoutError:
                return PageFault(Message("page_too_slow", seconds=math.ceil(seconds)))
            except (EOFError, OSError, ValueError):
                if await child.used_up_its_cpu_time():
                    return PageFault(Message("page_too_slow", seconds=CPU_SECONDS))
                # The libraries in C++ and Rust abort when they are refused memory.
                return TOO_COMPLEX
            finally:
                if page in (None, TOO_COMPLEX):
                    child.end()
                else:
                    loop = asyncio.get_running_loop()
                    self._idle[child] = loop.call_later(IDLE_SECONDS, child.end)
            return page

    async def close(self) -> None:
        """Ends every child. A conversion that is under way fails."""
        for ended in [child.end() for child in self._children]:
            await asyncio.shield(asyncio.wrap_future(ended))

    async def _started(self) -> "_Child":
        while self._idle:
            # Take the child that was used last, so that under a light load the other expires.
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.alive:
                return child
            child.end()
        self._children.add(child := _Child())
        try:
            async with Timeout(_START_SECONDS):
                await child.ask()  # Its greeting.
        except BaseException:
            child.end()
            raise
        return child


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
        self._ended: Future[None] | None = None

    @property
    def alive(self) -> bool:
        return not self._ended and self._process.poll() is None

    async def ask(self, *request: bytes) -> bytes:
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

    def _exchange(self, *request: bytes) -> bytes:
        _send(self._requests, *request)
        return _receive(self._replies)

    def _reap(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._replies.close()
        self._process.wait()


def _environment() -> dict[str, str]:
    """The child imports from where the parent does, but not from the working directory."""
    folders = [str(f) for f in map(Path, sys.path) if f.is_absolute() and not _is_current(f)]
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {"PYTHONPATH": os.pathsep.join([*folders, str(_HERE.parents[1])])}


def _is_current(folder: Path) -> bool:
    try:
        return folder.samefile(os.curdir)
    except OSError:
        return False


def serve() -> None:
    """The child's whole life. It ends in an `EOFError` once the parent has gone."""
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _limit_resources()
    for library in "w3lib.encoding", "searchpool.reader.html":
        import_module(library)  # Now, so that the first page is not charged for it.
    _send(replies, b"")
    while True:
        # These timers end us even if the parent cannot, and while a library holds the GIL.
        faulthandler.dump_traceback_later(2 * IDLE_SECONDS, exit=True)
        content_type, url, seconds, cpu_seconds = json.loads(_receive(sys.stdin.buffer))
        body = _receive(sys.stdin.buffer)
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        _send(replies, encode(to_text(body, content_type, url)))


def _limit_resources() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(OSError):
            os.nice(5)
        memory = MEMORY_MEBIBYTES * 2**20
        for limit, value in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, memory):
            with suppress(OSError, ValueError):  # macOS refuses, or the limit is already lower.
                resource.setrlimit(limit, (value, value))


def _send(pipe: IO[bytes], *frames: bytes) -> None:
    for frame in frames:
        pipe.write(len(frame).to_bytes(4))
        pipe.write(frame)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    """Raises EOFError if the other side has gone, or has sent a malformed frame."""
    size = int.from_bytes(head := pipe.read(4))
    if len(head) < 4 or size > _MAX_FRAME_BYTES or len(frame := pipe.read(size)) < size:
        raise EOFError
    return frame


def encode(page: PageText | PageFault) -> bytes:
    if isinstance(page, PageFault):
        fields = {"reason": page.reason, "message": to_data(page.reason), "final": page.final}
    else:
        labels = {"title": page.title, "published": page.published}
        fields = {name: str(label)[:_MAX_LABEL_CHARS] for name, label in labels.items() if label}
        fields |= {
            "text": page.text[:MAX_CHARS],
            "marks": page.marks,
            "unread": "unread_length" if len(page.text) > MAX_CHARS else page.unread,
            "moved_to": page.moved_to,
        }
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace")


def decode(frame: bytes) -> PageText | PageFault:
    fields = json.loads(frame)
    if "reason" in fields:
        return PageFault(from_data(fields["message"], fields["reason"]), fields["final"])
    return PageText(**fields | {"marks": fields["marks"] and Marks(*fields["marks"])})
