"""The one door to the pool, for the library, the commands and the servers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from searchpool.concurrency import running_clock
from searchpool.config.live import LiveConfig
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError, InvalidRequestError, SearchError, UnavailableError
from searchpool.models import (
    ALL_PROVIDERS,
    Attempt,
    Cost,
    FetchRequest,
    FetchResult,
    PoolStatus,
    ProviderStatus,
    SearchRequest,
    SearchResult,
)
from searchpool.pool.activity import Filter
from searchpool.pool.balances import Balances
from searchpool.pool.budgets import TERMS_RECORDS
from searchpool.pool.cache import Cache, CacheFlags, Place, default_file
from searchpool.pool.core import Pool
from searchpool.pool.keys import KeySet
from searchpool.pool.outlook import LowCreditNotices
from searchpool.pool.request import Caller, Operation, Request
from searchpool.pool.routing import check_allowed, pinned_provider, usual_groups
from searchpool.pool.search import Search, wanted_search
from searchpool.pool.stats import GROUPINGS, Observer, days, log_attempt, months
from searchpool.providers.base import PageQuery
from searchpool.query.blocking import screened
from searchpool.query.request import parse_as
from searchpool.scheduling.rate import CLOCK_SLACK
from searchpool.state import open_store
from searchpool.state.shared import SharedState, check_writable
from searchpool.state.sqlite import SqliteCache, SqliteStore

if TYPE_CHECKING:
    from searchpool.pool.fetch import Fetch
    from searchpool.pool.readers import Readers
    from searchpool.pool.status import Quote, Report
    from searchpool.transport import Transport

T = TypeVar("T")

REFRESH_GRACE_SECONDS = 0.5
_ANY_SIZE = 10**15


class Engine:
    """An engine belongs to the event loop on which it is first used.

    A request that fails raises a `SearchError`.
    """

    def __init__(
        self,
        live: LiveConfig,
        *,
        transport: "Transport | None" = None,
        clock: Callable[[], float] = time.time,
        log: Observer = log_attempt,
        cache: CacheFlags | None = None,
    ) -> None:
        self.live = live
        self.refresh_cut_short = False
        """Closing interrupted a refresh, so some usage figures are still stale."""
        self._open_store = partial(open_store, file=live.home.state_file, clock=clock)
        self._state_url = live.current().config.state_url
        self._shared = SharedState(self._open_store(self._state_url), clock)
        self._shared.on_change = self._record_changed
        self.now = self._shared.now
        self._pool = Pool(self._shared, transport, log)
        self._balances = Balances(self._pool)
        self._low_credit = LowCreditNotices(self._pool)
        self._readers: Readers | None = None
        self._keys: KeySet | None = None
        self._older_keys: WeakSet[KeySet] = WeakSet()
        """The keys of earlier settings, under which some request is still running."""
        self._cache_flags = cache or CacheFlags()
        self._caches: dict[Place, Cache] = {}
        self._cache_of: WeakKeyDictionary[KeySet, Cache] = WeakKeyDictionary()
        self._last_seen = 0.0
        self._first_count = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def search(
        self,
        asked: SearchRequest,
        caller: Caller,
        *,
        vendor_defaults: bool = False,
        snapshot: Snapshot | None = None,
    ) -> SearchResult:
        """A caller that has just read the settings gives its `snapshot`, to spare another look."""
        request = self._request("search", caller, snapshot)

        async def ask_vendors() -> SearchResult:
            search = Search(request, asked, vendor_defaults=vendor_defaults)
            await self._balances.prepare(search.groups)
            return await search.run(self._pool)

        async def find() -> SearchResult:
            wanted = wanted_search(asked, vendor_defaults=vendor_defaults)
            result = await self._cache(request.keys).get_or_make(request, wanted, ask_vendors)
            # A replay ignores the settings, so the rules are checked on whatever comes out.
            if caller.providers is not None:
                check_allowed(caller, *(bill.provider for bill in result.bills))
            if blocked := request.blocked:
                result = screened(result, blocked)
            # Pages are read after the search is cached, since not every caller may read them.
            unread = asked.include_content and tuple(s.url for s in result.sources if not s.content)
            if unread:
                fetch = self._fetch(request, FetchRequest(urls=unread, fresh=asked.fresh))
                return await self._pool.flights.run(partial(fetch.fill, request, result))
            return result

        result = await self._serve(request, find)
        # These are added last, so that they are not cached with the result.
        if not result.cached and (warnings := await self._low_credit.due(request.keys)):
            return result.with_notices(*warnings)
        return result

    async def fetch(
        self, fields: Mapping[str, Any], caller: Caller, *, extract: PageQuery | None = None
    ) -> FetchResult:
        """`fields` are those of a `FetchRequest`, and `extract` the options of Tavily's format."""
        asked, request = parse_as(FetchRequest, fields), self._request("fetch", caller)
        run = partial(self._fetch(request, asked, extract).run, request)
        return await self._serve(request, partial(self._pool.flights.run, run))

    def _fetch(
        self, request: Request, asked: FetchRequest, extract: PageQuery | None = None
    ) -> "Fetch":
        # These are imported here, so that a search does not wait for them.
        from searchpool.pool.fetch import Fetch
        from searchpool.pool.readers import Readers
        from searchpool.reader.download import DirectReader

        self._readers = self._readers or Readers(self._pool, self._balances, DirectReader())
        return Fetch(self._readers, self._cache(request.keys), asked, extract)

    async def test_keys(self, key_id: str | None, caller: Caller, query: str = "") -> list[Attempt]:
        """Make one small call with this key, with each of this provider, or with each of all."""
        from searchpool.pool.key_test import test_keys

        request = self._request("test", caller)
        test = partial(test_keys, self._pool, self._balances, request, key_id, query)
        return await self._serve(request, partial(self._pool.flights.run, test))

    def refused(self, client: str, error: SearchError) -> None:
        """Note a request that a server turned down before it reached the pool."""
        self._pool.stats.ended(self._request("request", Caller(client)), error)
        self._pool.flush_soon()

    async def _serve(self, request: Request, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work within the caller's caps, and note how it ended."""
        pool, caller, budget = self._pool, request.caller, None
        try:
            await self._join_store(request.keys)
            if caller.token_id:
                budget = await pool.budgets.admit(caller, caller.token_id)
            request.start_deadline(request.keys.config.deadline_ms / 1000)
            result = await work()
        except (Exception, asyncio.CancelledError) as error:
            pool.stats.ended(request, error)
            # Refund a failed request, but not a cancelled one, for which the vendor may charge.
            if budget and isinstance(error, Exception):
                budget.add(-1)
                await budget.save()
            raise
        else:
            pool.stats.ended(request, result)
            return result
        finally:
            pool.flush_soon()

    def available(self) -> bool:
        """Whether the pool is open and holds a key that an ordinary search may use."""
        try:
            if self.cache_only:
                return True
            groups = usual_groups(self.keys())
        except SearchError:
            return False
        return any(group.keys for group in groups)

    async def status(self) -> PoolStatus:
        keys, pool = await self._synced_keys(), self._pool
        if keys.config.max_monthly_cost is not None and not self.cache_only:
            await pool.flights.run(lambda: self._balances.ask_first(keys.groups))
        await pool.budgets.sync()
        await pool.flush()
        await pool.ledger.totals(pool.stats.today())
        await pool.budgets.recount(keys.groups, unless_since=0.0)
        if any(g.allowances for g in keys.groups) or keys.config.max_monthly_cost is not None:
            await self._shared.ask(check_writable)
        try:
            replay = (await self.cache_status())["entries"] if self.cache_only else None
        except SearchError as error:
            replay = error
        minutes = await pool.stats.minutes()
        return self._report().status(minutes, self.live.problem, replay)

    def quote(self, asked: SearchRequest) -> list["Quote"]:
        """What a search would cost with each group that may serve it, in their order.

        It asks no vendor and no store, so `credits_left` is as of the last `status`.
        """
        return self._report().quote(asked)

    def refresh_stale_usage(self) -> None:
        """Start fetching the vendors' figures that are stale, as a search does."""
        if not self.cache_only:
            self._balances.refresh_stale(self.keys().groups)

    async def refresh_usage(self) -> PoolStatus:
        keys = await self._synced_keys()
        await self._pool.flights.run(lambda: self._balances.refresh_now(keys.by_id.values()))
        return await self.status()

    async def usage(self, provider: str | None) -> list[ProviderStatus]:
        """This waits for a vendor's first figures. Stale ones are refreshed in the background."""
        keys = await self._synced_keys()
        pinned = pinned_provider(keys, provider or ALL_PROVIDERS)
        if self.cache_only or self._balances.has_asked(keys):
            self.refresh_stale_usage()
            status = await self.status()
        else:
            status = await self.refresh_usage()
        return [each for each in status.providers if pinned in (ALL_PROVIDERS, each.name)]

    async def reset_keys(self, key_id: str | None = None) -> list[str]:
        """Put one key, or all, back in service. Returns their ids."""
        keys = await self._synced_keys()
        chosen = list(keys.by_id.values()) if key_id is None else [keys.find(key_id)]
        for key in chosen:
            await self._pool.health.reset(key)
        if not self.cache_only:
            await self._pool.flights.run(lambda: self._balances.refresh_now(chosen))
        return [key.id for key in chosen]

    async def end_grace(self, provider: str) -> None:
        """Stop a provider's keys at their free credits now, even if they had until next month."""
        await self._synced_keys()
        await self._pool.budgets.end_grace(provider)

    async def spending(self, by: str, month: str | None, day: str | None = None) -> dict[str, Any]:
        """The use of one month or day, by provider, key or client."""
        from searchpool.pool.migration import migrate

        keys, kept = await self._synced_keys(), self.days() if day else self.months()
        if by not in GROUPINGS:
            raise InvalidRequestError("by: Give provider, key or client.")
        if day:
            if (day := kept[0] if day.lower() == "today" else day) not in kept:
                raise InvalidRequestError(f"day: Give today, or one from {kept[-1]} to {kept[0]}.")
            if month:
                raise InvalidRequestError("Give a month or a day, not both.")
        elif (month := month or kept[0]) not in kept:
            raise InvalidRequestError(f"month: Give one from {kept[-1]} to {kept[0]}.")
        await self._pool.flush()
        if month:
            await migrate(self._pool, keys, self.live.home, month)
        rows = await self._pool.stats.spending(by, day or month or "")
        if problem := self._shared.problem:
            raise UnavailableError(f"The totals cannot be read. {problem}", reason="outage")
        return ({"day": day} if day else {"month": month}) | {"rows": rows}

    def days(self) -> list[str]:
        return days(self.now())

    def months(self) -> list[str]:
        return months(self.now())

    async def requests(self, wanted: Filter, limit: int | None = None) -> dict[str, Any]:
        """The rows of the activity log."""
        await self._synced_keys()
        await self._pool.flush()
        rows = await self._pool.stats.activity.read(wanted, limit)
        return rows | {"problem": self._shared.problem}

    async def history(self, hours: int) -> dict[str, Any]:
        await self._pool.flush()
        return await self._pool.stats.series(hours)

    def observe(self, observer: Observer) -> None:
        """Have the record of each call passed to `observer` as the call ends."""
        self._pool.stats.observers.append(observer)

    async def admit_client(self, name: str) -> str | None:
        """The name under which to count a client that has named itself, if there is room."""
        await self._synced_keys()
        return await self._pool.stats.admit_client(name)

    async def used_this_month(self, token_id: str) -> tuple[int, Cost]:
        """A token's requests, and what they cost."""
        return await self._pool.budgets.used_by(token_id)

    async def is_first_use(self, name: str, seconds: float) -> bool:
        """True only for the first to ask about this name within `seconds`, in any process."""
        return await self._pool.budgets.is_first_use(name, seconds)

    @property
    def cache_only(self) -> bool:
        return self._cache(self.keys()).replays

    async def is_cached(self, asked: SearchRequest) -> bool:
        request = self._request("request", Caller(""))
        return await self._cache(request.keys).has(request, wanted_search(asked))

    async def cache_status(self) -> dict[str, Any]:
        config, cache = (keys := self.keys()).config, self._cache(keys)
        contents = await cache.manage(lambda store: store.contents())
        return {
            "store": cache.place.name,
            **contents._asdict(),
            "max_mb": config.cache_max_mb,
            "ttl_ms": config.cache_ttl_ms,
            "cache_only": cache.replays,
        }

    async def clear_cache(self) -> None:
        for cache in self._cache(self.keys()), *self._unused_default_cache():
            await cache.manage(lambda store: store.clear())

    async def flush(self) -> None:
        """Save the counts now."""
        await self._pool.flush()

    def close_files(self) -> None:
        """Call this before a fork: a child would take an open SQLite file's locks for its own."""
        for store in self._shared.store, *(cache.store for cache in self._caches.values()):
            if isinstance(store, SqliteStore | SqliteCache) and store.database.path:
                store.database.close()  # It reconnects at its next step.

    async def close(self, refresh_grace: float = REFRESH_GRACE_SECONDS) -> None:
        """Fail the requests in flight, give a usage refresh a moment, and save the counts."""
        if self._pool.flights.closed:
            return
        await self._pool.flights.close()
        self.refresh_cut_short = await self._balances.close(refresh_grace)
        await self._pool.close()
        if self._readers:
            await self._readers.direct.close()
        for cache in self._unused_default_cache():
            with suppress(ConfigError):
                await cache.manage(lambda store: store.contents())  # This deletes what expired.
        async with AsyncExitStack() as closing:  # Close them all, even if a recording raises.
            for cache in self._caches.values():
                closing.push_async_callback(cache.close)

    def keys(self, snapshot: Snapshot | None = None) -> KeySet:
        """The keys of the current settings."""
        self._pool.flights.check_open()
        keys, now = self._keys, self.now()
        if keys is None or keys.snapshot is not snapshot:
            snapshot = self.live.current()  # The one given may be older than ours.
        clock_went_back = now < self._last_seen - CLOCK_SLACK
        self._last_seen = now
        if keys is None or keys.snapshot is not snapshot or clock_went_back:
            self._older_keys.update([keys] if keys else [])
            keys = self._keys = KeySet(snapshot, self._shared)
            self._pool.budgets.forget_terms()
        return keys

    def _request(
        self, operation: Operation, caller: Caller, snapshot: Snapshot | None = None
    ) -> Request:
        return Request(operation, caller, self.keys(snapshot), self.now(), running_clock().time)

    def _report(self) -> "Report":
        from searchpool.pool.status import Report  # A search does not wait for this import.

        return Report(self._pool, self._request("request", Caller("")))

    def _cache(self, keys: KeySet) -> Cache:
        if (cache := self._cache_of.get(keys)) is None:
            place = Place.of(keys.config, self.live, self._cache_flags)
            cache = self._caches.get(place) or Cache(place, self._pool.flights, self.now)
            self._cache_of[keys] = self._caches[place] = cache
        return cache

    def _unused_default_cache(self) -> list[Cache]:
        """`cache.db`, if another store is in use: it may still hold queries from before."""
        place = Place(file := default_file(self.live), "default", _ANY_SIZE)
        if not file.exists() or any(other.where == file for other in self._caches):
            return []
        self._caches[place] = cache = Cache(place, self._pool.flights, self.now)
        return [cache]

    async def _synced_keys(self) -> KeySet:
        keys = self.keys()
        await self._join_store(keys)
        await self._shared.sync()
        return keys

    async def _join_store(self, keys: KeySet) -> None:
        """Read the shared state from the store that the settings name, unless that is done."""
        if keys is self._keys and keys.config.state_url != self._state_url:
            self._state_url = keys.config.state_url
            await self._shared.move_to(self._open_store(self._state_url))
        if not self._shared.joined:
            await self._shared.sync()
        if keys.is_new:
            async with self._first_count:  # Other requests wait, since they need the counts too.
                if keys.is_new:
                    # This also stores the keys, to tell a replaced secret from a new key.
                    await self._pool.budgets.recount(keys.groups, self.now())
                    keys.is_new = False

    def _record_changed(self, name: str) -> None:
        # Note the time, to detect a clock jump between two requests.
        self._last_seen = max(self._last_seen, self.now())
        if name.startswith(TERMS_RECORDS):
            self._pool.budgets.forget_terms()
        if self._keys:
            self._keys.record_changed(name)
        for keys in self._older_keys or ():
            keys.record_changed(name)
