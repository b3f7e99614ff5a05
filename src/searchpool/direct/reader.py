"""Download a page and convert it, each within its time."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from ipaddress import ip_network

from searchpool.config.proxies import proxy_for
from searchpool.config.snapshot import Snapshot
from searchpool.convert.converter import Converter
from searchpool.convert.frames import CPU_SECONDS
from searchpool.direct.download import Downloader, Route, Visit
from searchpool.errors import ConfigError
from searchpool.messages import Message
from searchpool.query.page import PageFault, PageText
from searchpool.running_time import Timeout, running_clock

_PAGES_AT_ONCE = 64
"""Each may hold 10 MiB until it is converted."""


class DirectReader:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self._downloader = Downloader()
        self._converter = Converter()
        self._room = asyncio.Semaphore(_PAGES_AT_ONCE)

    async def read(
        self, visit: Visit, snapshot: Snapshot, seconds: float, deadline: float
    ) -> PageText | PageFault:
        """The site may take `seconds`. Waiting in our own queues may go on until `deadline`."""
        settings, clock = snapshot.config.direct, running_clock().time
        proxy = partial(proxy_for, provider_proxy=settings.proxy, snapshot=snapshot)
        route = Route([*map(ip_network, settings.allowed_networks)], proxy)
        async with AsyncExitStack() as held:
            try:
                async with Timeout(deadline - clock()):
                    await held.enter_async_context(self._room)
                    file = await self._downloader.download(visit, route, seconds)
            except TimeoutError:
                return PageFault(Message("page_deadline"), final=True)
            except ConfigError as error:
                return PageFault(error.message)
            if isinstance(file, PageFault):
                return file
            return await self._converter.convert(*file, max(CPU_SECONDS, deadline - clock()))

    async def close(self) -> None:
        await self._converter.close()
