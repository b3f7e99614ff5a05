"""A pool and the strict simulators of every vendor, on a fake clock and with no sockets.

market = Market(home)
key = market.sim.doubao.add_key(credits=500, paygo=math.inf)
async with market.pool(doubao=[key], max_monthly_cost=0) as pool:
    await pool.search()
"""

import asyncio
import itertools
from ipaddress import ip_address
from urllib.parse import urlsplit

from multidict import CIMultiDict

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.pool.engine import Engine
from searchpool.providers.base import HttpReply
from tests.simulators import Call, Simulator
from tests.support.sim import write_home
from tests.support.world import START, World, elapsed


class Market:
    """Also the transport of its pools, each of which stands for a process."""

    def __init__(self, home, start=START):
        self.home, self.start, self.sim = home, start, Simulator()
        self._ports = dict(zip(itertools.count(1), self.sim.vendors.values()))
        for port, vendor in self._ports.items():
            vendor.origin, vendor.latency = f"http://127.0.0.1:{port}", 0.1

    def pool(self, **settings):
        """The settings are those of `write_home`. With none, the files stay as they are."""
        if settings or not (self.home / "config.toml").exists():
            write_home(self.home, self.sim, **settings)
        pool = World.__new__(World)
        live = LiveConfig(Home(self.home, self.home), environ={})
        pool.engine = Engine(live, transport=self, clock=self.clock, log=lambda _: None)
        return pool

    def clock(self):
        return self.start + elapsed()

    async def send(self, request, *, proxy, timeout):
        url, params = urlsplit(request.url), dict(request.params or {})
        vendor, body = self._ports[url.port], params if request.json is None else request.json
        headers = CIMultiDict(request.headers)
        call = Call(vendor.name, request.method, url.path, body, params, headers, elapsed())
        if request.on_sent:
            request.on_sent()
        reply = vendor.receive(call)
        await asyncio.sleep(vendor.delay(call))
        headers = {name.lower(): value for name, value in reply.headers.items()}
        return HttpReply(reply.status, headers, reply.body, self.clock())

    async def look_up_briefly(self, host):
        return [ip_address("93.184.216.34")]

    async def close(self):
        pass


def billed(key):
    """What the key's account was charged past its included credits, in the vendor's unit."""
    return round(max(0, key.account.used - key.account.credits), 6)
