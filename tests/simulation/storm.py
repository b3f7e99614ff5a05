"""One seeded storm: several engines share a store on the fake clock, and everything goes wrong.

The engines, their transport and the SQLite store are the real ones. A seed picks the keys, the
traffic and a few kinds of fault, since with every kind at once each would hide the others.
"""

import asyncio
import json
import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from searchpool.config.credentials import Variables
from searchpool.config.home import Home
from searchpool.config.resolve import resolve
from searchpool.config.schema import Config
from searchpool.errors import SearchError
from searchpool.models import SearchRequest
from searchpool.pool.batch import Batch
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.state.store import StoreError
from searchpool.transport import Transport
from tests.simulation.vendors import FAILURES, Account, Fault, Key, Session, Vendors, now
from tests.support.world import NOWHERE, START, FakeTimeLoop

STORM_SECONDS = 60
SERVES_AGAIN_SECONDS = 21
"""After the last fault: the lease of a probe whose process died."""
ALL_BACK_SECONDS = 300
TOKEN_BUDGET = 6

_LOOK_SECONDS = 15
_KINDS = (
    *("provider", "brownout", "key", "revoked", "spent", "limit", "slow", "poison"),
    *("store", "edit", "cancel", "death", "stall", "batch", "token"),
)


@dataclass(eq=False)
class Request:
    query: str
    provider: str | None
    process: object
    start: float
    token: bool = False
    end: float | None = None
    outcome: object = None
    """A result, a `SearchError`, or None if it was cancelled."""

    def __str__(self):
        ending = getattr(self.outcome, "key_id", self.outcome) or "cancelled"
        return f"{self.process} is asked for {self.query!r}, and at {self.end:.3f}: {ending}"


@dataclass
class Rest:
    """A write to the store that sets a key or a provider aside."""

    at: float
    target: object
    cause: str
    seconds: float

    def __str__(self):
        name = getattr(self.target, "id", self.target)
        return f"{name} rests for {self.seconds:.1f} s ({self.cause})"


@dataclass
class Look:
    """What `status` said, and which keys the store's records had nothing against."""

    at: float
    working: bool
    unblamed: list


class Process:
    def __init__(self, storm, number):
        self.number, self.died_at, self.tasks = number, None, []
        transport = _transport(storm, self)
        self.engine = Engine(storm, transport=transport, clock=_clock, log=lambda _: None)
        self.engine._shared.store = _RemoteStore(self.engine._shared.store, storm, self)

    def __str__(self):
        return f"process {self.number}"


class _RemoteStore:
    """The store behind a network that may be slow or down."""

    name = "remote"

    def __init__(self, store, storm, process):
        self._store, self._storm, self._process = store, storm, process
        self._in_order = asyncio.Lock()
        self.close = store.close

    def __getattr__(self, name):
        async def step(*arguments):
            storm, asked_at = self._storm, now()
            async with self._in_order:
                if storm.store_seconds:
                    await asyncio.sleep(storm.dice.uniform(0, storm.store_seconds))
                away = any(start <= now() < end for start, end in storm.store_outages)
                if away or self._process.died_at is not None:
                    raise StoreError("the store is away")
                answer = await getattr(self._store, name)(*arguments)
            storm.store_steps.append((asked_at, now()))
            if name == "swap" and answer[0]:
                storm.note_write(*arguments)
            return answer

        return step


@dataclass
class Storm:
    """Also the engines' settings, in place of a `LiveConfig`."""

    seed: int
    home: Home
    problem = None
    requests: list = field(default_factory=list)
    rests: list = field(default_factory=list)
    store_outages: list = field(default_factory=list)
    store_steps: list = field(default_factory=list)
    """When each was asked for, and answered."""
    stalls: list = field(default_factory=list)
    edits: list = field(default_factory=list)
    """When each account got a new label or secret."""
    batches: list = field(default_factory=list)
    """The `max_credits` and the queries of each."""
    processes: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    looks: list = field(default_factory=list)

    def __post_init__(self):
        self.dice = dice = random.Random(self.seed)
        self.kinds = dice.sample(_KINDS, dice.randint(2, 6))
        self.vendors = Vendors(dice)
        self.store_seconds = dice.choice([0, 0, 0.002])
        self.providers = dice.choice([["tavily"], ["exa"], ["tavily", "exa"], ["tavily", "exa"]])
        self.keys = []
        for provider in self.providers:
            for _ in range(dice.choice([1, 1, 2, 3, 5])):
                self._add_account(provider)
        self.accounts = list(dict.fromkeys(key.account for key in self.keys))
        self.cost_cap = None
        if self.seed % 4 == 3:
            self._make_credits_scarce()
        self._records, self._blamed = {}, {}
        self._publish()

    def current(self):
        return self._snapshot

    async def run(self):
        random.seed(self.seed)
        self.processes = [Process(self, n) for n in range(self.dice.randint(1, 3))]
        # Its store is never slow or away, so its looks throw no dice and change no seed's story.
        watcher = Engine(
            self, transport=_transport(self, SimpleNamespace(died_at=None)), clock=_clock
        )
        watching = asyncio.create_task(self._watch(watcher))
        events = [*self._traffic(), *self._faults()]
        for at, action, *arguments in sorted(events, key=lambda event: event[0]):
            await asyncio.sleep(at - now())
            action(*arguments)
        await asyncio.sleep(STORM_SECONDS - now())
        await asyncio.wait([task for process in self.processes for task in process.tasks])
        self.calm_at = now()

        await asyncio.sleep(SERVES_AGAIN_SECONDS)
        await watching
        await self._look(watcher)
        await watcher.close()
        await self._ask("calm", None)
        await asyncio.sleep(self.calm_at + ALL_BACK_SECONDS - now())
        self.status, self.status_at = await self._any_process().engine.status(), _clock()
        for process in self.processes:
            await process.engine.close()
            for task in process.tasks:
                if not task.cancelled():
                    task.result()

    async def _watch(self, engine):
        for at in range(_LOOK_SECONDS, STORM_SECONDS + 1, _LOOK_SECONDS):
            await asyncio.sleep(at - now())
            await self._look(engine)

    async def _look(self, engine):
        # A key may be blamed, or cleared, while the status is being read.
        before, status = self._unblamed(engine), await engine.status()
        self.looks.append(Look(now(), status.working, before + self._unblamed(engine)))

    def _unblamed(self, engine):
        return [
            self.vendors.keys[key.credential.secret]
            for key in engine.keys().by_id.values()
            if not any(map(self._blamed.get, (key.health_record, key.group.health_record)))
        ]

    def note_write(self, name, old, new):
        if name.startswith("health:"):
            self._blamed[name] = json.loads(new or "{}").get("cause") not in (None, "rate_limit")
        if name.startswith("health:") and new:
            before, after = json.loads(old or "{}"), json.loads(new)
            if after["cause"] and after["since"] != before.get("since"):
                target = self._records.get(name) or name.split(":")[1]
                since = after["since"]
                self.rests.append(
                    Rest(since - START, target, after["cause"], after["until"] - since)
                )

    def story(self):
        """Everything that happened, in order."""
        events = [(each.start, each) for each in (*self.requests, *self.vendors.calls)]
        events += [*((rest.at, rest) for rest in self.rests), *self.notes]
        head = [f"seed {self.seed}: {self.kinds}", *(f"{k.id}: {k.account}" for k in self.keys)]
        return [*head, *(f"{at:8.3f} {what}" for at, what in sorted(events, key=lambda e: e[0]))]

    def _add_account(self, provider):
        dice, size = self.dice, self.dice.choice([1, 1, 1, 2])
        rpm, burst = dice.choice([(30, 3), (120, 10), (600, 60), (600, 60)])
        account = Account(provider, rpm, burst, dice.choice([None, None, 3, 8, 20]))
        account.label = f"label {len(self.keys)}" if size > 1 else None
        account.reports_usage = provider == "tavily" and dice.random() < 0.3
        if "limit" in self.kinds and rpm == 600:
            account.real_limit = dice.choice([(2, 1), (5, 5), (10, 10)])
            account.tells_the_wait = dice.random() < 0.3
        for _ in range(size):
            self.keys.append(Key(f"{provider}{len(self.keys)}", self._new_secret(), account))
            self.vendors.keys[self.keys[-1].secret] = self.keys[-1]

    def _make_credits_scarce(self):
        """Tavily's plans end within the storm, and the pool has a cap in dollars."""
        self.cost_cap = self.dice.choice([0, 0.1, 1000, 1000])
        self.kinds = [kind for kind in self.kinds if kind not in ("edit", "spent")]
        for number, account in enumerate(self.accounts):
            account.label = f"account {number}"
            if account.provider == "tavily":
                account.included = self.dice.choice([0, 6, 20, 60])

    def _new_secret(self):
        return f"secret-{len(self.vendors.keys)}"

    def _publish(self):
        cap = self.cost_cap and {"USD": self.cost_cap}
        providers = {name: {"base_url": NOWHERE, "keys": []} for name in self.providers}
        for key in self._in_use():
            account = key.account
            entry = {"id": key.id, "api_key": key.secret, "account": account.label}
            limits = {"rpm": account.rpm, "burst": account.burst}
            providers[account.provider]["keys"].append(
                entry | limits | {"monthly_allowance": account.allowance}
            )
        self._snapshot = resolve(
            Config(providers=providers, max_monthly_cost=cap), Variables({}, {})
        )
        for setup in self._snapshot.setups.values():
            for key in setup.keys:
                self._records[f"health:{key.fingerprint}"] = self.vendors.keys[
                    key.credential.secret
                ]

    def _in_use(self):
        return [key for key in self.keys if key.removed_at == float("inf")]

    def _traffic(self):
        dice = self.dice
        for _ in range(dice.randint(5, 10)):
            at = dice.uniform(0, STORM_SECONDS - 5)
            spread = dice.choice([0, 0.05, 5])
            for _ in range(dice.choice([1, 1, 2, 4, 14])):
                pinned = dice.choice(self.providers) if dice.random() < 0.1 else None
                yield at + dice.uniform(0, spread), self._ask, self._first_word(), pinned
        if "batch" in self.kinds:
            yield dice.uniform(0, 20), self._start_batch

    def _first_word(self):
        """Such as `500@exa`, for a query that always fails there."""
        if "poison" in self.kinds and self.dice.random() < 0.2:
            kind = self.dice.choice(["500", "500", "400", "403", "reset", "hang"])
            return f"{kind}@{self.dice.choice(self.providers)}"
        return "query"

    def _faults(self):
        dice = self.dice
        for kind in self.kinds * dice.randint(1, 2):
            start = dice.uniform(0, STORM_SECONDS - 5)
            end = min(STORM_SECONDS, start + dice.choice([2, 10, 40]))
            key, provider = dice.choice(self.keys), dice.choice(self.providers)
            if fault := {
                "provider": Fault(
                    dice.choice(FAILURES), provider, start, end, dice.choice([1, 1, 0.3])
                ),
                "brownout": Fault(dice.choice(["504", "hang"]), provider, start / 5, STORM_SECONDS),
                "key": Fault(dice.choice(FAILURES), key, start, end),
                "revoked": Fault("revoked", dice.choice([key, provider]), start, end),
                "spent": Fault("spent", key.account, start, end),
                "slow": Fault("slow", provider, start, end, dice.choice([1, 0.1])),
            }.get(kind):
                self.vendors.faults.append(fault)
                name = getattr(fault.target, "id", fault.target)
                self.notes.append((fault.start, f"until {fault.end:.3f}, {fault.kind} on {name}"))
            elif kind == "store":
                self.store_outages.append((start, end))
                self.notes.append((start, f"until {end:.3f}, the store is away"))
            elif kind == "edit":
                yield from ((at, self._edit, key) for at in (start, end))
            elif kind == "death":
                yield start, self._in_the_next_call, self._kill
            elif kind == "stall":
                yield start, self._in_the_next_call, self._stall

    def _in_the_next_call(self, action):
        """Where it does most harm, unless the storm is over by then."""
        if any(call.abandoned is None and call.replied > now() for call in self.vendors.calls):
            action()
        elif now() < STORM_SECONDS - 1:
            asyncio.get_running_loop().call_later(0.2, self._in_the_next_call, action)

    def _any_process(self):
        return self.dice.choice([each for each in self.processes if each.died_at is None])

    def _ask(self, word, provider):
        process, dice = self._any_process(), self.dice
        token = "token" in self.kinds and word != "calm" and dice.random() < 0.4
        request = Request(f"{word} {len(self.requests)}", provider, process, now(), token)
        caller = Caller("client", "token", None, TOKEN_BUDGET) if token else Caller("client")
        self.requests.append(request)

        async def search():
            operation = SearchRequest(query=request.query, provider=provider)
            try:
                outcome = await process.engine.search(operation, caller)
            except SearchError as error:
                outcome = error
            request.outcome = outcome if process.died_at is None else None

        task = asyncio.create_task(search())
        task.add_done_callback(lambda _: setattr(request, "end", now()))
        process.tasks.append(task)
        if "cancel" in self.kinds and word != "calm" and dice.random() < 0.3:
            delay = dice.choice([0.004, 0.3, 3]) * dice.random()
            asyncio.get_running_loop().call_later(delay, task.cancel)
        return task

    def _start_batch(self):
        process, limit = self._any_process(), self.dice.choice([9, 30, None])
        queries = [f"{self._first_word()} line {len(self.batches)} {n}" for n in range(24)]
        self.batches.append((limit, queries))

        async def run():
            try:
                async for _ in Batch(
                    process.engine, Caller("batch"), queries, {}, limit
                ).outcomes():
                    pass
            except SearchError as error:
                self.notes.append((now(), f"the batch stops: {error}"))

        process.tasks.append(asyncio.create_task(run()))

    def _edit(self, key):
        """Any edit but one of the limits, none of which changes what the vendor knows."""
        account = key.account
        siblings = [other for other in self._in_use() if other.account is account]
        # An entry with a new id and a new secret at once is a new key.
        edit = self.dice.choice(["label", "remove", ("secret", "id")[self.seed % 2]])
        if edit == "label":
            alone = sum(other.account is account for other in self.keys) == 1
            account.label = None if account.label and alone else f"edit {len(self.edits)}"
        elif edit == "secret":
            key.secret = self._new_secret()
            self.vendors.keys[key.secret] = key
        elif edit == "id":
            key.id += "x"
        elif len(siblings) > 1:
            key.removed_at = now()
        if edit in ("label", "secret"):
            self.edits.append((now(), account))
        self.notes.append((now(), f"an edit of {key.id}: {edit}"))
        self._publish()

    def _kill(self):
        process = self._any_process()
        process.died_at = now()
        self.notes.append((now(), f"{process} dies"))
        for task in process.tasks:
            task.cancel()
        process.tasks.append(asyncio.create_task(process.engine.close()))
        self.processes.append(Process(self, len(self.processes)))

    def _stall(self):
        """Every process stops, while replies go on arriving."""
        loop, seconds = asyncio.get_running_loop(), self.dice.choice([2, 25, 50])
        self.stalls.append((now(), now() + seconds))
        self.notes.append((now(), f"a stall of {seconds} s"))
        loop.seconds += seconds


def _transport(storm, process):
    transport, session = Transport(), Session(storm.vendors, process)
    transport._sessions = {(None, False): session, (None, True): session}
    return transport


def _clock():
    return START + now()


def run_storm(seed):
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner(loop_factory=FakeTimeLoop) as loop:
        storm = Storm(seed, Home(Path(folder), Path(folder)))
        loop.run(storm.run())
    return storm
