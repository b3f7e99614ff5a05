"""The shells' only door to the pool. Private: `SearchPool` is its public face."""

import asyncio
import datetime
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from searchpool.config.live import LiveConfig
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError, SearchError, UnavailableError
from searchpool.models import (
    ALL_PROVIDERS,
    Attempt,
    FetchResult,
    PoolStatus,
    ProviderStatus,
    SearchRequest,
    SearchResult,
)
from searchpool.pool.accounting import Accounting
from searchpool.pool.activity import OUTCOMES, Activity, Filter, calls
from searchpool.pool.balancer import Balancer
from searchpool.pool.cache import Cache, CacheFlags, Place, default_file
from searchpool.pool.caller import Caps
from searchpool.pool.candidates import Tiers
from searchpool.pool.failover import Failover, VendorCall
from searchpool.pool.health import HealthTracker
from searchpool.pool.history import History
from searchpool.pool.keys import KeySet
from searchpool.pool.latency import Latencies
from searchpool.pool.learning import RateLearner
from searchpool.pool.lookup import Lookup
from searchpool.pool.operations import KeyTest, fetch_for, is_dated, search_for
from searchpool.pool.operations.base import Cacheable, Context, Operation, Services
from searchpool.pool.operations.search import Search, SearchCall
from searchpool.pool.quote import Quote, quote
from searchpool.pool.recorder import Observer, Recorder, log_attempt
from searchpool.pool.report import Report
from searchpool.pool.request import AttemptRecord, Caller
from searchpool.pool.routing import eligible_groups, pinned_provider
from searchpool.pool.single_flight import SingleFlight
from searchpool.pool.spending import Spending, checked_month, months
from searchpool.pool.usage import UsageRefresher
from searchpool.providers.base import PageQuery
from searchpool.scheduling.rate import CLOCK_SLACK
from searchpool.state import open_store
from searchpool.state.ledger import Ledger
from searchpool.state.redis_link import redis_answers
from searchpool.state.shared import SharedState, check_writable
from searchpool.transport import Transport

if TYPE_CHECKING:
    from searchpool.reader.download import DirectReader

__all__ = ["OUTCOMES", "CacheFlags", "Engine", "Filter", "Quote", "is_dated", "redis_answers"]

T = TypeVar("T")

REFRESH_GRACE_SECONDS = 0.5
_ANY_SIZE = 10**15


class Engine:
    """Belongs to the event loop on which it is first used."""

    def __init__(
        self,
        live: LiveConfig,
        *,
        transport: Transport | None = None,
        clock: Callable[[], float] = time.time,
        log: Observer = log_attempt,
        cache: CacheFlags | None = None,
    ) -> None:
        self.live = live
        self.refresh_cut_short = False
        """Closing interrupted a refresh, so some usage figures are still stale."""
        self._open_store = partial(open_store, file=live.home.state_file, clock=clock)
        self._state_url = live.current().config.state_url
        self._shared = shared = SharedState(self._open_store(self._state_url), clock)
        shared.on_change = self._record_changed
        self.now = shared.now
        self._transport = transport or Transport()
        self._ledger = ledger = Ledger(shared)
        self._caps = Caps(shared, ledger)
        self._accounting = accounting = Accounting(shared, ledger)
        self._history = History(ledger, shared.now)
        self._activity = Activity(ledger, shared.now)
        self._health = health = HealthTracker(
            shared, accounting, RateLearner(shared, self._history)
        )
        self._latencies = Latencies(shared)
        self._spending = Spending(ledger, shared.now)
        self._recorder = Recorder(
            ledger,
            accounting,
            health,
            self._latencies,
            self._history,
            self._activity,
            self._spending,
            log,
        )
        self._usage = UsageRefresher(shared, accounting, health, self._transport)
        self._flights = SingleFlight()
        self._direct: DirectReader | None = None
        self._services = Services(
            self._usage.poke,
            self._usage.after_tests,
            self._run,
            self._flights,
            self._direct_reader,
            self._transport.glance_at,
            ledger,
            self._recorder.note,
            self.now,
        )
        self._keys: KeySet | None = None
        self._older_keys: WeakSet[KeySet] = WeakSet()
        """Of earlier settings, under which some request still runs."""
        self._cache_flags = cache or CacheFlags()
        self._caches: dict[Place, Cache] = {}
        self._cache_of: WeakKeyDictionary[KeySet, Cache] = WeakKeyDictionary()
        self._last_seen = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def cache_only(self) -> bool:
        return self._cache(self.keys()).replays

    async def search(
        self,
        request: SearchRequest,
        caller: Caller,
        *,
        vendor_defaults: bool = False,
        snapshot: Snapshot | None = None,
    ) -> SearchResult:
        search = search_for(request)
        search.vendor_defaults = vendor_defaults
        return await self._serve(search, caller, snapshot)

    async def fetch(
        self,
        fields: Mapping[str, Any],
        caller: Caller,
        *,
        direct: bool = True,
        one_host: bool = False,
        extract: PageQuery | None = None,
    ) -> FetchResult:
        fetch = fetch_for(fields, direct=direct, one_host=one_host, extract=extract)
        return await self._serve(fetch, caller)

    async def test_keys(self, key_id: str | None, caller: Caller) -> list[Attempt]:
        return await self._serve(KeyTest(key_id), caller)

    async def _serve(
        self, operation: Operation[T], caller: Caller, snapshot: Snapshot | None = None
    ) -> T:
        """Raises a `SearchError`. A shell that has just read the settings gives its `snapshot`."""
        keys = self.keys(snapshot)
        made: list[AttemptRecord] = []
        calls.set(made)
        began = self._last_seen
        try:
            if caller.token_id is None:
                result = await self._run(operation, caller, keys)
            else:
                async with self._caps.counting(caller.token_id, caller):
                    result = await self._run(operation, caller, keys)
        except (Exception, asyncio.CancelledError) as error:
            self._activity.ended(operation.name, caller.name, began, made, error)
            raise
        else:
            self._spending.served(caller)
            self._activity.ended(operation.name, caller.name, began, made, result)
            return result
        finally:
            self._recorder.flush_soon()

    def refused(self, client: str, error: SearchError) -> None:
        """Note a request that a shell turned down before it could `run`."""
        self._activity.ended("request", client, self.now(), [], error)
        self._recorder.flush_soon()

    def quote(self, request: SearchRequest) -> list[Quote]:
        """For each group that may serve, in order. Raises a `SearchError` as a search would.

        It asks no vendor and no store, so `credits_left` is as of the last `status`.
        """
        keys, now, caller = self.keys(), self.now(), Caller("")
        today, failover = datetime.date.fromtimestamp(now), partial(self._failover, caller, 0.0)
        context = Context(keys, caller, today, failover, self._services, cache_only=False)
        parsed, overrides, groups = Search(request).route(context)
        call = SearchCall(context, parsed, overrides)
        report = Report(keys, self._shared, self._accounting, self._latencies)
        usable = (group for tier in call.tiers(groups) for group in tier if group.keys)
        return [quote(call, group, report.credits_left(group), now) for group in usable]

    async def spending(
        self, by: str, month: str | None, token_names: Mapping[str, str]
    ) -> dict[str, Any]:
        """One month's use by provider, key or client. `token_names` is by id."""
        keys = await self._synced_keys()
        month = checked_month(by, month, self.now())
        await self._recorder.flush()
        unitemised = await self._accounting.unitemised(month, keys.by_id.values())
        requests = await self._caps.used_in(month)
        rows = await self._spending.rows(by, month, unitemised, requests, token_names)
        if problem := self._shared.problem:
            raise UnavailableError(f"The totals cannot be read. {problem}", reason="outage")
        return {"month": month, "rows": rows}

    def months(self) -> list[str]:
        """Those that `spending` can give, newest first."""
        return months(self.now())

    async def admit_client(self, name: str) -> str | None:
        """The name under which to count a client that has named itself, if there is room."""
        await self._synced_keys()
        return await self._spending.admit(name)

    def available(self) -> bool:
        """Whether the pool is open and holds a key that an ordinary search may use."""
        try:
            if self.cache_only:
                return True
            keys = self.keys()
            groups = eligible_groups(keys, keys.config.default_provider)
        except SearchError:
            return False
        return any(group.keys for group in groups)

    async def status(self) -> PoolStatus:
        keys = await self._synced_keys()
        await self._accounting.sync()
        await self._recorder.flush()
        await self._accounting.recount(keys.groups, unless_since=0.0)
        if any(group.allowances for group in keys.groups):
            await self._shared.ask(check_writable)
        try:
            replay = (await self.cache_status())["entries"] if self.cache_only else None
        except SearchError as error:
            replay = error
        minutes = await self._history.minutes()
        report = Report(keys, self._shared, self._accounting, self._latencies)
        return report.status(minutes, self.live.problem, replay)

    def refresh_stale_usage(self) -> None:
        """In the background, as a search does."""
        if not self.cache_only:
            self._usage.poke(self.keys().groups)

    async def refresh_usage(self) -> PoolStatus:
        keys = await self._synced_keys()
        await self._flights.run(lambda: self._usage.refresh_now(keys.by_id.values()))
        return await self.status()

    async def usage(self, provider: str | None) -> list[ProviderStatus]:
        """Waits for a vendor's first figures. Stale ones are refreshed in the background."""
        keys = await self._synced_keys()
        pinned = pinned_provider(keys, provider or ALL_PROVIDERS)
        if self.cache_only:
            status = await self.status()
        elif self._usage.has_tried(keys):
            self._usage.poke(keys.groups)
            status = await self.status()
        else:
            status = await self.refresh_usage()
        return [each for each in status.providers if pinned in (ALL_PROVIDERS, each.name)]

    async def reset_keys(self, key_id: str | None = None) -> list[str]:
        """Put one key, or all, back in service. Returns their ids."""
        keys = await self._synced_keys()
        chosen = list(keys.by_id.values()) if key_id is None else [keys.find(key_id)]
        for key in chosen:
            await self._health.reset(key)
        if not self.cache_only:
            await self._flights.run(lambda: self._usage.refresh_now(chosen))
        return [key.id for key in chosen]

    async def is_cached(self, request: SearchRequest) -> bool:
        keys, operation = self.keys(), search_for(request)
        return bool(await Lookup(self._cache(keys), operation, keys, self.now).find())

    async def cache_status(self) -> dict[str, Any]:
        config, cache = (keys := self.keys()).config, self._cache(keys)
        contents = await cache.manage(lambda store: store.contents())
        limits = {"max_mb": config.cache_max_mb, "ttl_ms": config.cache_ttl_ms}
        return {
            "store": cache.place.name,
            **contents._asdict(),
            **limits,
            "cache_only": cache.replays,
        }

    async def clear_cache(self) -> None:
        for cache in self._cache(self.keys()), *self._unused_default_cache():
            await cache.manage(lambda store: store.clear())

    def observe(self, observer: Observer) -> None:
        """Have each `AttemptRecord` passed on as its call ends."""
        self._recorder.observers.append(observer)

    async def recent_attempts(self) -> list[dict[str, Any]]:
        await self._recorder.flush()
        return await self._history.recent()

    async def requests(self, wanted: Filter, limit: int | None = None) -> dict[str, Any]:
        await self._synced_keys()
        await self._recorder.flush()
        return await self._activity.read(wanted, limit) | {"problem": self._shared.problem}

    async def history(self, hours: int) -> dict[str, Any]:
        await self._recorder.flush()
        return await self._history.series(hours)

    async def used_this_month(self, token_id: str) -> int:
        return await self._caps.used_this_month(token_id)

    async def is_first_use(self, name: str, seconds: float) -> bool:
        """True once, in whichever process asks first, for a name that matters for so long."""
        return await self._caps.is_first_use(name, seconds)

    async def flush(self) -> None:
        """Save the counts now."""
        await self._recorder.flush()

    async def close_files(self) -> None:
        """For a fork. A child that inherits an open SQLite file takes its locks for its own."""
        for cache in list(self._caches.values()):
            if isinstance(cache.place.where, Path):
                await cache.store.close()
        if self._shared.store.name == "sqlite":
            await self._shared.store.close()  # It reconnects at its next step.

    async def close(self, refresh_grace: float = REFRESH_GRACE_SECONDS) -> None:
        """Fail the requests in flight, give a usage refresh a moment, and save the counts."""
        if not self._flights.closed:
            await self._flights.close()
            self.refresh_cut_short = await self._usage.close(refresh_grace)
            await self._recorder.close()
            await self._transport.close()
            if self._direct:
                await self._direct.close()
            await self._shared.close()
            for cache in self._unused_default_cache():
                with suppress(ConfigError):
                    await cache.manage(lambda store: store.contents())  # It deletes what expired.
            async with AsyncExitStack() as closing:  # A recording may raise.
                for cache in self._caches.values():
                    closing.push_async_callback(cache.close)

    def keys(self, snapshot: Snapshot | None = None) -> KeySet:
        """Those of this moment's settings. For the pool's own modules."""
        self._flights.check_open()
        keys, now = self._keys, self.now()
        if keys is None or keys.snapshot is not snapshot:
            snapshot = self.live.current()  # The one given may be older than ours.
        clock_went_back = now < self._last_seen - CLOCK_SLACK
        self._last_seen = now
        if keys is None or keys.snapshot is not snapshot or clock_went_back:
            self._older_keys.update([keys] if keys else [])
            keys = self._keys = KeySet(snapshot, self._shared)
        return keys

    async def _run(self, operation: Operation[T], caller: Caller, keys: KeySet) -> T:
        today, cache = datetime.date.fromtimestamp(self._last_seen), self._cache(keys)

        async def make(waited: float = 0.0) -> T:
            await self._join_store(keys)
            failover = partial(self._failover, caller, waited)
            context = Context(keys, caller, today, failover, self._services, cache.replays)
            return await operation.run(context)

        if not isinstance(operation, Cacheable):
            return await self._flights.run(make)

        async def work() -> tuple[T, float | None]:
            await self._join_store(keys)
            # A request that came through another pool may be the very one that holds the claim.
            return await lookup.answer(make, today, waits=not caller.via)

        lookup: Lookup[T] = Lookup(cache, operation, keys, self.now)
        alike = keys, lookup.key, today, caller.budget, caller.via, operation.continues
        flight = object() if operation.fresh else alike
        ended = self._recorder.search_ended if operation.is_search else lambda _: None
        try:
            (result, stored_at), joined = await self._flights.share(flight, work)
        except SearchError:
            ended("failed")
            raise
        if stored_at is None and not joined:
            ended("answered")
            return result
        ended("cached")
        if (bills := operation.bills(result)) is not None:
            self._spending.reused(caller, bills)
        return lookup.reused(result, stored_at or self.now())

    def _cache(self, keys: KeySet) -> Cache:
        if (cache := self._cache_of.get(keys)) is None:
            place = Place.of(keys.config, self.live, self._cache_flags)
            cache = self._caches.get(place) or Cache(place, self.now)
            self._cache_of[keys] = self._caches[place] = cache
        return cache

    def _unused_default_cache(self) -> list[Cache]:
        """`cache.db` may still hold queries from before another store was chosen, or none."""
        place = Place(file := default_file(self.live), "default", _ANY_SIZE)
        if not file.exists() or any(other.where == file for other in self._caches):
            return []
        self._caches[place] = cache = Cache(place, self.now)
        return [cache]

    def _failover(
        self, caller: Caller, waited: float, call: VendorCall[Any], tiers: Tiers
    ) -> Failover[Any]:
        balancer = Balancer(
            tiers, call, caller.budget, self._shared, self._health, self._accounting
        )
        balancer.deadline.at -= waited
        return Failover(call, caller, balancer, self._transport, self._latencies, self._recorder)

    def _direct_reader(self) -> "DirectReader":
        from searchpool.reader.download import DirectReader

        self._direct = self._direct or DirectReader()
        return self._direct

    async def _synced_keys(self) -> KeySet:
        keys = self.keys()
        await self._join_store(keys)
        await self._shared.sync()
        return keys

    async def _join_store(self, keys: KeySet) -> None:
        """Read the store that the settings name, unless that is done."""
        if keys is self._keys and keys.config.state_url != self._state_url:
            self._state_url = keys.config.state_url
            await self._shared.move_to(self._open_store(self._state_url))
        if not self._shared.joined:
            await self._shared.sync()
        if keys.is_new:  # Each edit is noted, so that the next can be told from it.
            keys.is_new = False
            await self._accounting.recount(keys.groups, self.now())

    def _record_changed(self, name: str) -> None:
        # The clock may be wrong only between two requests' starts, and the keys have seen that.
        self._last_seen = max(self._last_seen, self.now())
        if self._keys:
            self._keys.record_changed(name)
        for keys in self._older_keys or ():
            keys.record_changed(name)
