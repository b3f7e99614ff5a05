"""`searchpool demo`: the real gateway and dashboard in a temporary home, with made-up vendors.

Its past is made by the real pool too, which serves some days of requests on a clock that skips
every wait. So every figure in the dashboard comes from the same requests.
"""

import asyncio
import json
import math
import random
import selectors
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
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
from searchpool.config.own_tokens import grant, new_secret
from searchpool.config.tokens import Tokens
from searchpool.errors import SearchError
from searchpool.launcher import Address
from searchpool.models import AttemptCode
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.providers import BUILT_IN
from searchpool.providers.base import AttemptError, HttpReply, HttpRequest, PageQuery, PageResults
from searchpool.query.provider import Hit, PageText, ProviderQuery, ProviderResults
from searchpool.query.request import parse_request
from searchpool.scheduling.quota import Balance, Meter
from searchpool.server import admin
from searchpool.server.app import create_app
from searchpool.server.run import uvicorn_config
from searchpool.server.serve import listening
from searchpool.server.service import Launch
from searchpool.transport import Transport

_HOST = "127.0.0.1"
_DAY = 86_400
_PAST_DAYS = 7
_WIKI, _FORUM = "wiki.corp.example", "forum.example.org"
_SETTINGS = {
    "provider_priority": ["tavily", "exa"],
    "language_priority.zh": ["doubao"],
    "keyless": "fallback",
    "max_monthly_cost": {"USD": 20, "CNY": 50},
    "blocked_domains": ["spam.example.net"],
    "providers.wiki": {"kind": "searxng", "base_url": f"https://{_WIKI}", "domains": [_WIKI]},
}
_KEYS: dict[str, tuple[str, dict[str, Any]]] = {
    "team": ("tavily", {"account": "team", "rpm": 100, "remark": "Shared by the team"}),
    "trial": ("tavily", {"account": "trial", "rpm": 100, "remark": "A small trial plan"}),
    "research": ("exa", {"rpm": 300}),
    "volcengine": ("doubao", {}),
    "serper": ("serper", {"remark": "Paid from the first search"}),
}
_PLANS = {"team": 4000, "trial": 200, "serper": 2500}
_AGENTS = ("claude-code", "pi")
_CLIENTS: dict[str, dict[str, Any]] = {
    "ci": {"rpm": 5, "monthly_budget": 2000, "providers": ["exa"]},
    "bot": {"monthly_cost": {"USD": 5}, "providers": ["serper"], "blocked_domains": [_FORUM]},
}
_USUAL_SECONDS = {"tavily": 0.62, "exa": 0.41, "feedcoop": 0.28}
_TOPICS = ("rate limits", "http caching", "postgres indexes", "向量数据库")
_RESULTS = {
    "docs.example.org": "a guide",
    "blog.example.com": "in practice",
    "spam.example.net": "ten tricks",
    _FORUM: "questions and answers",
    "news.example.net": "what changed",
}

Ready = Callable[[str, str], None]
"""It is called with the gateway's address and its admin token."""


def run(port: int, ready: Ready) -> None:
    """Serve until told to stop, and leave nothing behind."""
    # Being told to end, or losing the terminal, must clean up as Ctrl+C does.
    for name in ("SIGTERM", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, signal.default_int_handler)
    print("Making up a week of searches...", file=sys.stderr)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="searchpool-demo-")))
        home, address = Home(folder, folder), Address(_HOST, port)
        listener = stack.enter_context(listening(home, address, on_demand=False))
        _set_up(home)
        # The real check would read the files of the user's own agents.
        agents = dict.fromkeys(_AGENTS, ())
        stack.enter_context(patch.object(admin, "check_agents", return_value=agents))
        for provider in BUILT_IN.values():
            for adapter in filter(None, (provider, provider.anonymous_tier)):
                for read in read_search, read_pages, read_usage:
                    stack.enter_context(patch.object(adapter, read.__name__, read, create=True))
        world = _World(home)
        world.make_past()
        asyncio.run(_serve(world, listener, ready))


async def _serve(world: "_World", listener: socket.socket, ready: Ready) -> None:
    stop, engine = partial(signal.raise_signal, signal.SIGTERM), world.engine()
    app = create_app(engine, Launch(_HOST, stop=stop, simulated=True))
    traffic = asyncio.create_task(world.keep_asking(engine, math.inf))
    # On a thread, since opening some browsers blocks until they close.
    announcement = Address(*listener.getsockname()).url, app.state.service.access.admin_token()
    threading.Thread(target=ready, args=announcement, daemon=True).start()
    try:
        await uvicorn.Server(uvicorn_config(lambda: app, workers=1, drain_ms=0)).serve([listener])
    finally:
        traffic.cancel()


def _set_up(home: Home) -> None:
    with edit(home, {}) as draft:
        for path, value in _SETTINGS.items():
            draft.set(path, value)
        for key_id, (provider, fields) in _KEYS.items():
            add_key(draft, provider, secret=f"demo-{key_id}", fields={"id": key_id, **fields})
    for agent in _AGENTS:
        grant(home, agent, new_secret(agent))
    for name, limits in _CLIENTS.items():
        Tokens(home).create(name, **limits)


class _SkippingSelector(selectors.SelectSelector):
    """An event loop on this selector, and on its `seconds`, jumps to each timer at once."""

    seconds = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        self.seconds += timeout or 0
        return []


class _World(Transport):
    """The clients and the vendors. As the pool's transport, it sends nothing."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._clock = time.time
        self._present = time.time()
        self._chance = random.Random(0)
        self._spent = Counter[tuple[str, int]]()

    def engine(self) -> Engine:
        return Engine(LiveConfig(self._home, environ={}), transport=self, clock=self._clock)

    def make_past(self) -> None:
        async def serve() -> None:
            async with self.engine() as engine:
                await self.keep_asking(engine, until=self._present - 60)

        skipping, start = _SkippingSelector(), self._present - _PAST_DAYS * _DAY
        with (
            asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(skipping)) as runner,
            patch.object(runner.get_loop(), "time", lambda: skipping.seconds),
            patch.object(self, "_clock", lambda: start + skipping.seconds),
        ):
            runner.run(serve())

    async def keep_asking(self, engine: Engine, until: float) -> None:
        """Now and then, a client makes a few searches. Use has grown, and is lower at night."""
        chance, tokens = self._chance, Tokens(self._home)
        while self._clock() < until:
            days_ago = max(0, self._present - self._clock()) / _DAY
            busy = (1 + 0.6 * math.cos((days_ago - 0.2) * math.tau)) / (1 + days_ago)
            await asyncio.sleep(min(chance.uniform(150, 950) / busy, until - self._clock()))
            caller = Caller.of(chance.choice(tokens.all()))._replace(direct=False)
            at_once = chance.choice((1, 2, 2, 3, 3, 6))
            await asyncio.gather(*(self._ask(engine, caller) for _ in range(at_once)))

    async def _ask(self, engine: Engine, caller: Caller) -> None:
        query = f"{self._chance.choice(_TOPICS)} {self._chance.randrange(4)}"
        if caller.may_use("wiki") and self._chance.random() < 0.06:
            query += f" site:{_WIKI}"
        with suppress(SearchError):  # The dashboard shows it.
            await engine.search(parse_request({"query": query}), caller)

    async def send(self, request: HttpRequest, **_: Any) -> HttpReply:
        """Every reply is the key's balance. Tavily stalls at times, and was down a while ago."""
        key = next((name for name in _PLANS if f"demo-{name}" in str(request.headers)), "")
        account = key, time.gmtime(self._clock()).tm_mon
        balance = json.dumps([self._spent[account], _PLANS.get(key, 1000)])
        seconds = next((s for name, s in _USUAL_SECONDS.items() if name in request.url), 0.35)
        if "tavily.com/search" in request.url:
            if 4 < (self._present - self._clock()) / 3600 < 6:
                await asyncio.sleep(0.1)
                raise AttemptError(AttemptCode.ERROR, "HTTP 503: Service Unavailable")
            seconds *= 10 if self._chance.random() < 0.02 else 1
        if request.on_sent:
            request.on_sent()
        try:
            await asyncio.sleep(seconds * self._chance.uniform(0.8, 1.2))
        finally:  # A vendor also bills a call that the pool has given up on.
            if key and request.method == "POST":
                self._spent[account] += 2 if "advanced" in str(request.json) else 1
        return HttpReply(200, {}, balance.encode())

    async def look_up_briefly(self, host: str) -> list[Any]:
        return [ip_address("1.1.1.1")]  # Every host passes for public.


# These replace the adapters' methods, to find results, pages or a balance in any reply.


def read_search(_: object, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
    path, snippet = quote_plus(query.text), "The demo made up this result. Read it to see a page."
    sites = dict.fromkeys(query.include_domains, "an overview") or _RESULTS
    titles = {f"https://{site}/{path}": f"{query.text}: {what}" for site, what in sites.items()}
    return ProviderResults([Hit(*each, snippet, str(query.today)) for each in titles.items()])


def read_pages(_: object, reply: HttpReply, query: PageQuery) -> PageResults:
    text = Path(__file__).with_name("demo.md").read_text("utf-8")
    unread = "unread_length" if _FORUM in query.urls[0] else None
    return query.for_all(PageText(text, "Staying within a rate limit", unread=unread))


def read_usage(_: object, reply: HttpReply) -> Balance:
    return Balance(meter := Meter(*reply.json()), included=meter)
