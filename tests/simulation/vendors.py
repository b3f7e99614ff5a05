"""The vendors' side of a storm. It keeps the true bill, and shares no code with the pool."""

import asyncio
import json
import math
from dataclasses import dataclass, field
from types import SimpleNamespace

import aiohttp

PRICES = {"tavily": 2, "exa": 1}
DOLLARS_A_CREDIT = 0.008

# How a call can end. Only the vendor's own word on a key or an account is left out of these.
FAILURES = ("500", "503", "504", "hang", "firewall", "403", "no route", "reset", "cut", "garbage")
NEVER_BILLED = {"500", "503", "firewall", "403", "no route", "400", "revoked", "spent", "429"}
_ALWAYS_BILLED = {"ok", "cut", "garbage"}
_STATUSES = {"ok": 200, "cut": 200, "garbage": 200, "firewall": 401, "revoked": 401}


def now():
    return asyncio.get_running_loop().time()


@dataclass(eq=False)
class Account:
    provider: str
    rpm: int
    burst: int
    allowance: int | None
    label: str | None = None
    real_limit: tuple[int, int] | None = None
    """So many calls in so many seconds, where that is less than the settings say."""
    tells_the_wait: bool = False
    reports_usage: bool = False
    included: float = math.inf
    """Its plan's credits. Past them, it is on pay-as-you-go."""


@dataclass(eq=False)
class Key:
    id: str
    secret: str
    account: Account
    removed_at: float = math.inf


@dataclass(frozen=True)
class Fault:
    kind: str
    target: object
    """A key, an account or a provider's name."""
    start: float
    end: float
    chance: float = 1.0


@dataclass(eq=False)
class Call:
    key: Key
    query: str
    process: object
    kind: str
    released: float
    """When the pool let it go, before it had connected."""
    start: float
    replied: float
    """When the reply arrived, or would have."""
    billed: int
    wait: float | None = None
    abandoned: float | None = None

    @property
    def end(self):
        return self.replied if self.abandoned is None else self.abandoned

    @property
    def failed(self):
        """In a way that does not say whose fault it is."""
        return self.kind in FAILURES or self.abandoned is not None

    def __str__(self):
        ending = f"{self.kind}{'' if self.abandoned is None else ', abandoned'} at {self.end:.3f}"
        return f"{self.process} calls {self.key.id} for {self.query!r}: {ending}"


@dataclass
class Vendors:
    dice: object
    keys: dict = field(default_factory=dict)
    """By every secret that each has had."""
    faults: list = field(default_factory=list)
    calls: list = field(default_factory=list)

    def take(self, process, secret, query, released):
        key = self.keys[secret]
        kind, wait = self._verdict(key, query)
        slow = {"504": 16, "hang": 1e6, "slow": self.dice.uniform(3, 12)}
        seconds = slow.get(kind, 0) + self.dice.uniform(0.05, 0.4)
        kind = "ok" if kind == "slow" else kind
        billed = kind in _ALWAYS_BILLED or (kind not in NEVER_BILLED and self.dice.random() < 0.7)
        price = PRICES[key.account.provider] * billed
        call = Call(key, query, process, kind, released, now(), now() + seconds, price, wait)
        self.calls.append(call)
        return call

    def usage(self, secret):
        key = self.keys[secret]
        if (limit := key.account.included) < math.inf:
            used = sum(call.billed for call in self.calls if call.key.account is key.account)
            plan = {"plan_usage": min(used, limit), "plan_limit": limit}
            paygo = {"paygo_usage": max(0, used - limit), "paygo_limit": 10_000}
            return _Response(200, _json(account=plan | paygo))
        fault = self._fault(key)
        if not key.account.reports_usage or fault not in (None, "spent", "slow"):
            return _Response(503, b"")
        used = 10_000 if fault == "spent" else 0
        return _Response(200, _json(account={"plan_usage": used, "plan_limit": 10_000}))

    def _fault(self, key):
        for target in key.account.provider, key, key.account:
            for fault in self.faults:
                active = fault.target == target and fault.start <= now() < fault.end
                if active and self.dice.random() < fault.chance:
                    return fault.kind
        return None

    def _verdict(self, key, query):
        account = key.account
        if (fault := self._fault(key)) not in (None, "slow"):
            return fault, None
        if account.real_limit:
            most, window = account.real_limit
            counted = [
                call.start
                for call in self.calls
                if call.key.account is account
                and call.kind != "429"
                and call.start > now() - window
            ]
            if len(counted) >= most:
                wait = math.ceil(counted[-most] + window - now())
                return "429", wait if account.tells_the_wait else None
        kind, _, provider = query.split()[0].partition("@")
        return kind if provider == account.provider else fault or "ok", None


class Session:
    """Stands in for aiohttp's, under the real transport."""

    def __init__(self, vendors, process):
        self._vendors = vendors
        self._process = process

    def request(self, _method, url, *, headers, trace_request_ctx, **_):
        return _Exchange(self._exchange(url, headers, trace_request_ctx))

    async def close(self):
        pass

    async def _exchange(self, url, headers, request):
        secret = headers.get("x-api-key") or headers["Authorization"].split()[1]
        released = now()
        await asyncio.sleep(self._vendors.dice.uniform(0, 0.005))
        if self._process.died_at is not None:
            await asyncio.sleep(1e6)
        if url.endswith("/usage"):
            return self._vendors.usage(secret)
        call = self._vendors.take(self._process, secret, request.json["query"], released)
        if call.kind == "no route":
            call.replied = now()
            address = SimpleNamespace(host="vendor", port=443, ssl=True)
            raise aiohttp.ClientConnectorError(address, ConnectionRefusedError(111, ""))
        if request.on_sent:
            request.on_sent()
        try:
            await asyncio.sleep(call.replied - now())
            await asyncio.sleep(0)  # A reply takes more than one turn of the loop to read.
        except asyncio.CancelledError:
            call.abandoned = now()
            raise
        if call.kind == "reset":
            raise aiohttp.ServerDisconnectedError
        return _reply(call)


class _Exchange:
    def __init__(self, response):
        self._response = response

    async def __aenter__(self):
        return await self._response

    async def __aexit__(self, *_):
        pass


class _Response:
    def __init__(self, status, body, headers=None, *, cut=False):
        self.status, self.ok, self.headers, self.content = status, status < 400, headers or {}, self
        self._body, self._cut = body, cut

    def at_eof(self):
        return self._body is None

    async def readany(self):
        if self._cut:
            raise aiohttp.ClientPayloadError
        body, self._body = self._body, None
        return body


def _reply(call):
    tavily = call.key.account.provider == "tavily"
    status = {**_STATUSES, "spent": 432 if tavily else 402}.get(call.kind) or int(call.kind)
    if call.kind in ("firewall", "garbage"):
        return _Response(status, b"<html>Access denied</html>")
    if status == 200:
        results = [{"url": "https://example.com/", "title": "Title"}]
        return _Response(200, _json(results=results), cut=call.kind == "cut")
    body = _json(detail={"error": "No."}) if tavily else _json(error="No.", requestId="0")
    return _Response(status, body, {"retry-after": str(call.wait)} if call.wait else {})


def _json(**fields):
    return json.dumps(fields).encode()
