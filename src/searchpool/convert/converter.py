"""Converts pages in child processes, which can be killed and cannot stall the event loop."""

import asyncio
import json
import math
from concurrent.futures import Future

from searchpool.convert import frames
from searchpool.convert.process import Child
from searchpool.messages import Message
from searchpool.query.page import PageFault, PageText
from searchpool.running_time import Timeout

_CHILDREN = 2
_START_SECONDS = 60


class Converter:
    """Belongs to one event loop. It starts children as they are needed, and ends idle ones."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_CHILDREN)
        self._children: set[Child] = set()
        self._idle: dict[Child, asyncio.TimerHandle] = {}

    async def convert(
        self, body: bytes, content_type: str, url: str, seconds: float
    ) -> PageText | PageFault:
        """`seconds` counts from when a child takes the page: waiting for one is free."""
        limits = {"seconds": seconds, "cpu_seconds": frames.CPU_SECONDS}
        request = json.dumps({"content_type": content_type, "url": url, **limits})
        async with self._turns:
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
                    return PageFault(Message("page_too_slow", seconds=frames.CPU_SECONDS))
                # The libraries in C++ and Rust abort when they are refused memory.
                return frames.TOO_COMPLEX
            finally:
                self._put_back(child, fit=page not in (None, frames.TOO_COMPLEX))
            return page

    async def close(self) -> None:
        """Ends every child. A conversion that is under way fails."""
        for ended in [self._end(child) for child in list(self._children)]:
            await asyncio.shield(asyncio.wrap_future(ended))

    async def _started(self) -> Child:
        child = self._take()
        try:
            async with Timeout(_START_SECONDS):
                await child.ready()
        except BaseException:
            child.end()
            raise
        return child

    def _take(self) -> Child:
        self._children = {child for child in self._children if not child.gone}
        while self._idle:
            # The one used last, so that a light load lets the other expire.
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.alive:
                return child
            child.end()
        self._children.add(child := Child())
        return child

    def _put_back(self, child: Child, *, fit: bool) -> None:
        if fit:
            loop = asyncio.get_running_loop()
            self._idle[child] = loop.call_later(frames.IDLE_SECONDS, self._end, child)
        else:
            child.end()

    def _end(self, child: Child) -> Future[None]:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        return child.end()
