"""A pool on a fake clock, with scripted vendors in place of the network. No test here waits."""

import asyncio
import functools
import itertools
import json
import selectors
import shutil
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import UTC, datetime
from ipaddress import ip_address

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.schema import Config
from searchpool.errors import SearchError
from searchpool.models import AttemptCode
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.providers.base import AttemptError, HttpReply, PageQuery
from searchpool.query.request import parse_request

START = datetime(2026, 5, 10, 12, tzinfo=UTC).timestamp()
NOWHERE = "http://127.0.0.1:9"
CALLER = Caller("test")
HANG = 1e6
UNREACHABLE = "unreachable"
FIREWALL = "firewall"
CUT = "cut"
_QUERIES = itertools.count(1)
"""For all worlds, since those in one home share a cache."""


class FakeTimeLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of sleeping."""

    def __init__(self):
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                assert timeout is not None, "every task waits, and no timer will wake one"
                loop.seconds += timeout
                return []

        self.seconds = 0.0
        super().__init__(Selector())

    def time(self):
        return self.seconds


def fake_time(test):
    """Run an async test on a `FakeTimeLoop`, and fail it if it leaves a task behind."""

    async def checked(*args, **kwargs):
        await test(*args, **kwargs)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=FakeTimeLoop) as runner:
            runner.run(checked(*args, **kwargs))

    return run


def elapsed():
    return asyncio.get_running_loop().time()


@dataclass
class FakeKey:
    """How the vendor treats one key. `script` is played first, then `status` for ever.

    `status` may be a function of the query.
    """

    id: str
    entry: dict
    status: object = 200
    script: list = field(default_factory=list)
    latency: object = 0.1
    retry_after: int | None = None
    headers: dict = field(default_factory=dict)
    secret: str = ""
    urls: list | None = None
    text: str = "Text"
    usage: dict | None = None
    usage_latency: float = 0.05
    handshakes: list = field(default_factory=list)
    """The seconds that each of the first calls takes to connect."""
    calls: list = field(default_factory=list)
    usage_calls: list = field(default_factory=list)
    cancelled: int = 0

    def __post_init__(self):
        self.secret = f"secret-of-{self.id}"

    def allows(self, most, seconds):
        """Refuse whatever would pass a sliding window, with no word of the wait."""
        self.answered = answered = []

        def status(_):
            if len(answered) >= most and answered[-most] > elapsed() - seconds:
                return 429
            answered.append(elapsed())
            return 200

        self.status = status
        return self

    def has(self, credits, of=1000):
        self.usage = {"account": {"plan_usage": of - credits, "plan_limit": of}}
        return self


def key(id, status=200, latency=0.1, retry_after=None, **entry):
    """A key whose limits are out of the way unless `entry` sets them."""
    entry = {"rpm": 60_000, **entry}
    return FakeKey(id, entry, status, latency=latency, retry_after=retry_after)


class World:
    """`async with World(home, tavily=[key("a")], exa=[key("b")], hedge=False) as world`."""

    def __init__(self, home, *, tavily=(), exa=(), options=None, **settings):
        self.jump = 0.0
        self.keys = {fake.secret: fake for fake in (*tavily, *exa)}
        providers = {
            name: {
                "base_url": NOWHERE,
                "keys": [{"id": k.id, "api_key": k.secret, **k.entry} for k in keys],
                **(options or {}).get(name, {}),
            }
            for name, keys in (("tavily", tavily), ("exa", exa))
            if keys
        } | {"direct": {"enabled": False}}
        live = LiveConfig(Home(home, home), Config(providers=providers, **settings), {})
        self.engine = Engine(live, transport=self, clock=self.clock)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.engine.close()

    def clock(self):
        return START + elapsed() + self.jump

    async def search(self, query=None, **fields):
        """Without a query, one that nobody has asked before."""
        request = parse_request({"query": query or f"q{next(_QUERIES)}", **fields})
        return await self.engine.search(request, CALLER)

    async def fetch(self, **fields):
        return await self.engine.fetch(fields, CALLER)

    async def extract(self, *urls, **options):
        """A fetch as Tavily's `/extract` makes it."""
        return await self.engine.fetch({"urls": urls}, CALLER, extract=PageQuery((), **options))

    async def test_keys(self, key_id=None):
        return await self.engine.test_keys(key_id, CALLER)

    async def outcome(self, query=None, **fields):
        try:
            return await self.search(query, **fields)
        except SearchError as error:
            return error

    async def at_once(self, count, query=None, **fields):
        return await asyncio.gather(*(self.outcome(query, **fields) for _ in range(count)))

    async def in_turn(self, count, **fields):
        return [await self.outcome(**fields) for _ in range(count)]

    async def key_status(self, id):
        status = await self.engine.status()
        return next(k for provider in status.providers for k in provider.keys if k.id == id)

    async def send(self, request, *, proxy, timeout):
        secret = request.headers.get("x-api-key") or request.headers["Authorization"].split()[1]
        fake = self.keys[secret]
        if request.url.endswith("/usage"):
            fake.usage_calls.append(elapsed())
            await _delay(fake, fake.usage_latency, timeout)
            return _reply(200, fake.usage) if fake.usage else _reply(404, {})
        if fake.handshakes:
            await asyncio.sleep(fake.handshakes.pop(0))
        if request.on_sent:
            request.on_sent()
        fake.calls.append(elapsed())
        status = fake.script.pop(0) if fake.script else fake.status
        status = status(request.json.get("query")) if callable(status) else status
        seconds = fake.latency() if callable(fake.latency) else fake.latency
        await _delay(fake, min(seconds, 0.1) if status == 429 else seconds, timeout)
        if status == UNREACHABLE:
            raise AttemptError(AttemptCode.ERROR, "connection refused", unreachable=True)
        if status == CUT:
            return HttpReply(200, {}, b'{"results": [')
        if status == FIREWALL:
            return HttpReply(401, {}, b"<html>Access denied</html>")
        if status != 200:
            # In the form of both vendors' errors.
            body = {"detail": {"error": "refused"}, "error": "refused", "requestId": "0"}
            return _reply(status, body, fake.retry_after, fake.headers)
        urls = [f"https://example.com/{fake.id}"] if fake.urls is None else fake.urls
        results = [
            {"url": url, "title": "Title", "content": fake.text, "text": fake.text} for url in urls
        ]
        if request.url.endswith("/extract"):
            read = request.json["urls"] if fake.urls is None else fake.urls
            results = [{"url": url, "raw_content": "Text"} for url in read]
        return _reply(200, {"results": results}, None, fake.headers)

    async def look_up_briefly(self, host):
        return [ip_address("93.184.216.34")]

    async def close(self):
        pass


def as_if_killed(home):
    """A copy of the state as it is now, so that no later tidying reaches it."""
    return shutil.copytree(home, home.with_name("after-the-kill"))


def busiest(times, seconds):
    """The most of these sorted times that lie within any span of that length."""
    return max((bisect_left(times, at + seconds) - n for n, at in enumerate(times)), default=0)


def codes(outcome):
    return [(attempt.key_id, attempt.code.value) for attempt in outcome.attempts]


async def _delay(fake, seconds, timeout):
    try:
        await asyncio.sleep(min(seconds, timeout))
    except asyncio.CancelledError:
        fake.cancelled += 1
        raise
    if seconds > timeout:
        raise AttemptError(AttemptCode.TIMEOUT, "no reply in time", billed=True)


def _reply(status, body, retry_after=None, headers=()):
    headers = dict(headers) | ({} if retry_after is None else {"retry-after": str(retry_after)})
    return HttpReply(status, headers, json.dumps(body).encode(), START + elapsed())
