"""All the vendors, each on a loopback port of its own, served by one background thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from threading import Thread
from typing import Self

from tests.simulators.calls import Call
from tests.simulators.listener import Listener
from tests.simulators.vendor import Vendor
from tests.simulators.vendors.bocha import Bocha
from tests.simulators.vendors.brave import Brave
from tests.simulators.vendors.cloudsway import CloudsWay
from tests.simulators.vendors.doubao import Doubao
from tests.simulators.vendors.exa import Exa
from tests.simulators.vendors.exa_mcp import ExaMcp
from tests.simulators.vendors.firecrawl import Firecrawl
from tests.simulators.vendors.gateway import Gateway
from tests.simulators.vendors.jina import Jina
from tests.simulators.vendors.keenable import Keenable
from tests.simulators.vendors.linkup import Linkup
from tests.simulators.vendors.parallel import Parallel
from tests.simulators.vendors.perplexity import Perplexity
from tests.simulators.vendors.searxng import Searxng
from tests.simulators.vendors.serper import Serper
from tests.simulators.vendors.tavily import Tavily
from tests.simulators.vendors.zhipu import Zhipu
from tests.simulators.web import WebPage


class Simulator:
    """The vendors, by attribute or as `sim["tavily"]`. They listen inside the `with` block."""

    def __init__(self) -> None:
        self.tavily = Tavily()
        self.exa_mcp = ExaMcp()
        self.exa = Exa(self.exa_mcp)
        self.doubao = Doubao()
        self.cloudsway = CloudsWay()
        self.searxng = Searxng()
        self.brave = Brave()
        self.serper = Serper()
        self.zhipu = Zhipu()
        self.bocha = Bocha()
        self.perplexity = Perplexity()
        self.parallel = Parallel()
        self.firecrawl = Firecrawl()
        self.jina = Jina()
        self.linkup = Linkup()
        self.keenable = Keenable()
        self.searchpool = Gateway()
        self.vendors = {v.name: v for v in vars(self).values() if isinstance(v, Vendor)}
        self.web: dict[str, WebPage] = {}
        for vendor in self.vendors.values():
            vendor.web.maps.append(self.web)

    def __getitem__(self, name: str) -> Vendor:
        return self.vendors[name]

    @property
    def calls(self) -> list[Call]:
        calls = [call for vendor in self.vendors.values() for call in vendor.calls]
        return sorted(calls, key=lambda call: call.arrived)

    @property
    def searches(self) -> list[Call]:
        return [call for call in self.calls if call.kind == "search"]

    def __enter__(self) -> Self:
        started: Future[Callable[[], object]] = Future()
        self._thread = Thread(target=self._run, args=[started], name="simulator", daemon=True)
        self._thread.start()
        self._stop = started.result()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        self._thread.join()

    def _run(self, started: Future[Callable[[], object]]) -> None:
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._serve(started))

    async def _serve(self, started: Future[Callable[[], object]]) -> None:
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        async with AsyncExitStack() as listeners:
            try:
                for vendor in self.vendors.values():
                    listener = Listener(vendor)
                    await listener.open()
                    listeners.push_async_callback(listener.close)
            except OSError as error:
                started.set_exception(error)
                return
            started.set_result(lambda: loop.call_soon_threadsafe(stopped.set))
            await stopped.wait()
