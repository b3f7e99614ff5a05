"""`searchpool demo`: the real gateway and dashboard in a temporary home, with made-up vendors."""

import asyncio
import itertools
import json
import math
import random
import signal
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import quote_plus

import uvicorn

from searchpool.config.edit import edit
from searchpool.config.home import Home
from searchpool.config.keys import add_key
from searchpool.config.live import LiveConfig
from searchpool.errors import SearchError
from searchpool.launcher import Address
from searchpool.models import HOURS_KEPT, Bill, priced
from searchpool.pool.core import Pool
from searchpool.pool.engine import Engine
from searchpool.pool.keys import KeySet
from searchpool.pool.request import Caller
from searchpool.pool.stats import POOL, Stats, log_attempt
from searchpool.providers import BUILT_IN
from searchpool.providers.base import HttpReply, HttpRequest, PageQuery, PageResults, Price
from searchpool.query.provider import Hit, PageText, ProviderQuery, ProviderResults
from searchpool.query.request import parse_request
from searchpool.scheduling.quota import Balance, Meter
from searchpool.server.app import create_app
from searchpool.server.run import uvicorn_config
from searchpool.server.serve import listening
from searchpool.server.service import Launch, Service
from searchpool.state import open_store
from searchpool.state.shared import SharedState
from searchpool.transport import Transport

_HOST = "127.0.0.1"
_KEYS: dict[str, tuple[str, dict[str, Any]]] = {
    "team": ("tavily", {"account": "team", "rpm": 100, "remark": "Shared by the team"}),
    "trial": ("tavily", {"account": "trial", "remark": "Free plan"}),
    "research": ("exa", {"rpm": 300}),
    "volcengine": ("doubao", {"monthly_allowance": 20_000}),
}
_BALANCES = {"team": Meter(56_240, 150_000), "trial": Meter(996, 1000)}
_NEW_BALANCE = Meter(0, 1000)
_CREDITS_AND_DOLLARS_THIS_MONTH = {"research": (17_430, 122.01), "volcengine": (7_215, 0)}
_USUAL_SECONDS = {"tavily": 0.62, "exa": 0.41, "doubao": 0.28}
_SHARE_OF_SEARCHES = {"tavily": 0.62, "exa": 0.26, "doubao": 0.12}
_TAVILY_CREDITS = 2
_QUERIES = (
    "python asyncio task groups",
    "postgres index-only scans",
    "向量数据库选型",
    "rust borrow checker site:example.org",
    "kubernetes release notes this month",
    "sqlite write-ahead log",
    "http/3 connection migration",
    "大模型推理加速",
)

Ready = Callable[[str, str], None]
"""It is called with the gateway's address and its admin token."""


def run(port: int, ready: Ready) -> None:
    """Serve until told to stop, and leave nothing behind."""
    # Being told to end, or losing the terminal, must clean up as Ctrl+C does.
    for name in ("SIGTERM", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="searchpool-demo-") as folder,
        _made_up_replies(),
    ):
        home = Home(Path(folder), Path(folder))
        with edit(home, {}) as draft:
            draft.set("provider_priority", list(_USUAL_SECONDS))
            draft.set("language_priority.zh", ["doubao"])
            for key_id, (provider, fields) in _KEYS.items():
                add_key(draft, provider, secret=f"demo-{key_id}", fields={"id": key_id, **fields})
        with listening(home, Address(_HOST, port), on_demand=False) as listener:
            asyncio.run(_serve(LiveConfig(home, environ={}), listener, ready))


async def _serve(live: LiveConfig, listener: socket.socket, ready: Ready) -> None:
    await _write_past(live)
    stop = partial(signal.raise_signal, signal.SIGTERM)
    app = create_app(Engine(live, transport=_NoNetwork()), Launch(_HOST, stop=stop, simulated=True))
    service: Service = app.state.service
    traffic = asyncio.create_task(_keep_searching(service))
    # On a thread, since opening some browsers blocks until they close.
    announcement = Address(*listener.getsockname()).url, service.access.admin_token()
    threading.Thread(target=ready, args=announcement, daemon=True).start()
    try:
        await uvicorn.Server(uvicorn_config(lambda: app, workers=1, drain_ms=0)).serve([listener])
    finally:
        traffic.cancel()


class _NoNetwork(Transport):
    """It sends nothing. After a vendor's usual delay, every reply is the balance of the key."""

    def __init__(self) -> None:
        super().__init__()
        self._spent: Counter[str] = Counter()

    async def send(self, request: HttpRequest, **_: Any) -> HttpReply:
        usual = next((s for name, s in _USUAL_SECONDS.items() if name in request.url), 0.3)
        stalls = request.method == "POST" and random.random() < 0.04
        await asyncio.sleep(4 if stalls else usual * random.uniform(0.75, 1.25))
        key = next((k for k in _BALANCES if f"demo-{k}" in str(request.headers)), "")
        if key and request.method == "POST":
            self._spent[key] += _TAVILY_CREDITS
        meter = _BALANCES.get(key, _NEW_BALANCE).plus(self._spent[key])
        return HttpReply(200, {}, json.dumps([meter.used, meter.limit]).encode())

    async def look_up_briefly(self, host: str) -> list[Any]:
        return [ip_address("1.1.1.1")]  # Every host passes for public.


@contextmanager
def _made_up_replies() -> Iterator[None]:
    """Make every adapter find results, pages or a balance in whatever reply it is given."""

    def read_search(_: object, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        url, today = f"https://example.org/{quote_plus(query.text)}", time.strftime("%Y-%m-%d")
        parts = "an introduction", "reference", "questions and answers", "in practice", "a history"
        snippet = "The demo made up this result."
        return ProviderResults(
            [Hit(f"{url}/{n}", f"{query.text}: {x}", snippet, today) for n, x in enumerate(parts)]
        )

    def read_pages(_: object, reply: HttpReply, query: PageQuery) -> PageResults:
        return PageResults({url: PageText(f"The demo made up {url}.") for url in query.urls})

    def read_usage(_: object, reply: HttpReply) -> Balance:
        return Balance(meter := Meter(*reply.json()), included=meter)

    with ExitStack() as patches:
        for provider in BUILT_IN.values():
            for adapter in filter(None, (provider, provider.anonymous_tier)):
                for read in read_search, read_pages, read_usage:
                    patches.enter_context(patch.object(adapter, read.__name__, read, create=True))
        yield


async def _keep_searching(service: Service) -> None:
    """Search as two clients would, until cancelled."""
    service.tokens.create("laptop")
    service.tokens.create("ci", rpm=120, monthly_budget=20_000)
    callers = [*map(Caller.of, service.tokens.all())]
    queries, pins = itertools.cycle(_QUERIES), itertools.cycle([None] * 4 + ["exa"])

    async def search() -> None:
        fields = {"query": next(queries), "fresh": random.random() > 0.14, "provider": next(pins)}
        with suppress(SearchError):  # The dashboard shows it.
            await service.engine.search(parse_request(fields), random.choice(callers))

    await service.engine.refresh_usage()
    await asyncio.gather(*(search() for _ in range(12)))
    while True:
        await asyncio.sleep(random.uniform(3, 9))
        await search()


async def _write_past(live: LiveConfig) -> None:
    """Store a made-up day and month, as an earlier process would have."""
    shared = SharedState(open_store(None, live.home.state_file, time.time), time.time)
    pool, keys = Pool(shared, None, log_attempt), KeySet(live.current(), shared)
    await shared.sync()
    _write_day(pool.stats, shared.now())
    for key_id, (credits, dollars) in _CREDITS_AND_DOLLARS_THIS_MONTH.items():
        key = keys.find(key_id)
        price = Price(credits, key.group.provider.credit_price(), priced(1, dollars, "USD") or None)
        if reservation := await pool.budgets.reserve(key, price, Caller("ci"), may_pay=True):
            pool.budgets.settle(reservation, price)
            bill = Bill(key.group.name, key_id, credits, key.cost(price))
            pool.stats.count_bill("ci", bill, shared.now(), reservation.paid)
    await pool.close()


def _write_day(stats: Stats, now: float) -> None:
    """A day with a quiet night, and an outage of Tavily that Exa covers."""
    chance = random.Random(0)
    for ago in range(1, HOURS_KEPT * 60):
        count = partial(stats.count_minute, at=now - ago * 60)
        busy = 0.56 + 0.34 * math.cos((ago - 200) * math.tau / 1440) + 0.1 * math.sin(ago / 37)
        searches = round(7 * busy * chance.uniform(0.3, 1.7))
        for name in chance.choices(
            [*_SHARE_OF_SEARCHES], [*_SHARE_OF_SEARCHES.values()], k=searches
        ):
            if chance.random() < 0.14:
                count(POOL, {"cached": 1})
                continue
            is_down = name == "tavily" and 330 <= ago < 375
            if chance.random() < (0.2 if is_down else 0.012):
                count(name, {"failed": 1})
            served = "exa" if is_down else name
            ms = 1000 * _USUAL_SECONDS[served] * (0.8 + 0.3 * busy) * chance.uniform(0.75, 1.25)
            credits = _TAVILY_CREDITS if served == "tavily" else 1
            count(served, {"ok": 1, "ms": ms, "credits": credits})
            count(POOL, {"answered": 1})
