"""The cache: an equal request is answered once, in this process and across all that share a store.

If its store fails, a cache keeps results in memory. A recording (`--cache FILE`) or a replay
(`--cache-only`) raises an error instead.

Recordings outlive releases, so the way in which a request is hashed must never change.
"""

import asyncio
import datetime
import hashlib
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from pydantic_core import from_json, to_json

from searchpool.concurrency import SingleFlight, cancel
from searchpool.config.live import LiveConfig
from searchpool.config.schema import MEMORY, Config
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError, InvalidRequestError, RecordingError
from searchpool.messages import from_data, to_data
from searchpool.models import Bill, FailedPage, Page, SearchResult
from searchpool.pool.request import Request
from searchpool.state import open_cache
from searchpool.state.database import Use
from searchpool.state.store import CLAIM_SECONDS, REQUEST_CHARS, CacheStore, Entry, StoreError

T = TypeVar("T")
Answer = SearchResult | Page | FailedPage
A = TypeVar("A", bound=Answer)
Found = tuple[Answer, float]
"""An answer from the store, and when it was stored."""

_STAND_IN_BYTES = 24_000_000
_RETRY_SECONDS = 5.0
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.01, 0.1
_SETTINGS_CHARS = 16
_SETTINGS_IN_KEY = {
    "provider_priority",
    "language_priority",
    "fetch_priority",
    "default_provider",
    "allowed_providers",
    "blocked_domains",
    "max_snippet_chars",
}
_PROVIDER_SETTINGS_NOT_IN_KEY = {"keys", "proxy", "retry", "request_timeout_ms", "price_per_credit"}

_as_json = json.JSONEncoder(sort_keys=True, default=str).encode
log = logging.getLogger(__name__)


class CacheFlags(NamedTuple):
    """`--cache` and `--cache-only`, which outrank the settings."""

    file: Path | None = None
    only: bool = False


class Place(NamedTuple):
    """Where a cache is kept, and how it is used."""

    where: Path | str
    """A file, `MEMORY`, or the address of a Redis."""
    use: Use
    most_bytes: int

    @classmethod
    def of(cls, config: Config, live: LiveConfig, flags: CacheFlags) -> "Place":
        named, most_bytes = config.cache_store, config.cache_max_mb * 1_000_000
        where: Path | str
        use: Use
        if flags.file:
            where, use = flags.file.expanduser().absolute(), "record"
        elif named is None:
            where, use = default_file(live), "default"
        elif named == MEMORY or "://" in named:
            where, use = named, "named"
        else:
            where, use = live.folder / Path(named).expanduser(), "named"
        return cls(where, "replay" if flags.only or config.cache_only else use, most_bytes)

    @property
    def name(self) -> str:
        """For messages. The address of a Redis is not shown, since it may hold a password."""
        return str(self.where) if isinstance(self.where, Path) or self.where == MEMORY else "Redis"


def default_file(live: LiveConfig) -> Path:
    return live.home.state_dir.absolute() / "cache.db"


class Wanted(NamedTuple):
    """One search or one page, as the cache knows it."""

    model: type[SearchResult | Page]
    fields: dict[str, Any]
    """The request's fields that are not at their defaults."""
    fresh: bool = False
    """It takes no other request's answer, though others may take its."""
    namespace: str = ""
    """Answers are never shared between namespaces."""
    continues: bool = False
    """It asks for a later part of a page, so our copy serves even if the site forbids reuse."""


class Cache:
    def __init__(self, place: Place, flights: SingleFlight, clock: Callable[[], float]) -> None:
        self.place = place
        self.records, self.replays = place.use == "record", place.use == "replay"
        self.store = open_cache(*place, clock)
        self._stand_in = open_cache(MEMORY, "named", min(place.most_bytes, _STAND_IN_BYTES), clock)
        self._flights = flights
        self._now = clock
        self._failed_at = -math.inf
        self._last_was_new = False
        self._warnings: set[str] = set()
        self._claims: set[str] = set()
        self._unrecorded: list[Entry] = []
        self._renewer: asyncio.Task[None] | None = None

    async def get_or_make(
        self, request: Request, wanted: Wanted, make: Callable[[], Awaitable[A]]
    ) -> A:
        """The stored answer, or that of an equal request under way, or else a new one.

        Raises `InvalidRequestError` if only the cache may answer, and it cannot.
        """
        cache_keys, caller = _keys_to_try(request, wanted), request.caller
        flight_id = (
            cache_keys[0],
            request.keys,
            request.today,
            caller.batch,
            caller.via,
            # A client that has reached its own cap must not pass that refusal on to another.
            caller.monthly_cost is not None and caller.token_id,
            wanted.continues,
        )
        (answer, stored_at), joined = await self._flights.share(
            object() if wanted.fresh else flight_id,
            partial(self._find_or_make, request, wanted, cache_keys, make),
        )
        if (joined or stored_at) and not isinstance(answer, FailedPage):
            if not wanted.continues:  # Reading on in a page that was just bought saves nothing.
                request.reuses.append(answer.bills)
            answer = _marked_as_cached(answer, stored_at or self._now())
        return cast("A", answer)

    async def has(self, request: Request, wanted: Wanted) -> bool:
        return bool(await self._find(request, wanted, _keys_to_try(request, wanted)))

    async def manage(self, step: Callable[[CacheStore], Awaitable[T]]) -> T:
        """Run a step for which the stand-in in memory will not do."""
        try:
            return await step(self.store)
        except StoreError as error:
            raise ConfigError(f"The cache cannot be used. {error}") from None

    async def close(self) -> None:
        await cancel([self._renewer])
        await self._stand_in.close()
        try:
            await self.store.close()
        except StoreError as error:
            raise RecordingError(f"The recording is not complete. {error}") from None

    async def _find_or_make(
        self,
        request: Request,
        wanted: Wanted,
        cache_keys: list[str],
        make: Callable[[], Awaitable[A]],
    ) -> tuple[Answer, float | None]:
        if self.replays:
            if found := await self._find(request, wanted, cache_keys):
                return found
            raise InvalidRequestError(
                f"This request is not in the cache ({self.place.name}), and only the cache may "
                "answer. Ask exactly as in the recording, or turn off --cache-only or cache_only."
            )
        if not self._ttl(request):
            return await make(), None
        # Buy nothing more while the recording cannot take the answers that were paid for.
        while self._unrecorded:
            unrecorded = self._unrecorded.pop()
            await self._release(unrecorded.key, unrecorded)
        if not wanted.fresh and (found := await self._find_or_claim(request, wanted, cache_keys)):
            return found
        entry = None
        try:
            answer = await make()
            entry = self._entry(request, cache_keys[0], answer)
            return answer, None
        finally:
            await self._release(cache_keys[0], entry)

    async def _find(self, request: Request, wanted: Wanted, cache_keys: list[str]) -> Found | None:
        for key in cache_keys:
            found = None
            if self.replays:
                found = _decode(await self._replay(key), wanted, request.keys.snapshot)
            elif self._ttl(request) and not wanted.fresh:
                found = await self._if_current(await self._get(key), request, wanted)
            if found:
                return found
        return None

    async def _find_or_claim(
        self, request: Request, wanted: Wanted, cache_keys: list[str]
    ) -> Found | None:
        """If another process has claimed the key, wait for its answer for half of the deadline."""
        if len(cache_keys) > 1 and (found := await self._find(request, wanted, cache_keys)):
            return found
        # Most requests are new. A claim that succeeds shows that too, and so spares the look-up.
        if self._last_was_new and await self._claim(cache_keys[0], None):
            return None
        # A request that came through another pool may be the very one that holds the claim.
        patience = 0 if request.caller.via else request.keys.config.deadline_ms / 2000
        pause, give_up_at = _FIRST_POLL_SECONDS, request.clock() + patience
        while True:
            entry = await self._get(cache_keys[0])
            self._last_was_new = entry is None
            found = await self._if_current(entry, request, wanted) if entry else None
            if found or await self._claim(cache_keys[0], entry) or request.clock() >= give_up_at:
                return found
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)

    async def _replay(self, key: str) -> Entry | None:
        """The entry of any age. It may be under other settings, as another machine has its own."""
        entry = await self.manage(lambda store: store.get(key))
        entry = entry or await self.manage(lambda store: store.newest(key[:REQUEST_CHARS]))
        if entry and entry.key != key:
            self._warn(f"{self.place.name} was filled under other settings; its answers are kept.")
        return entry

    async def _if_current(
        self, entry: Entry | None, request: Request, wanted: Wanted
    ) -> Found | None:
        if entry is None or (now := self._now()) >= entry.expires_at:
            return None
        age = abs(now - entry.stored_at)  # The clock may have been put back.
        found = _decode(entry, wanted, request.keys.snapshot) if age < self._ttl(request) else None
        if found and self.records and entry.expires_at < math.inf:
            await self._release(entry.key, entry._replace(expires_at=math.inf))
        site_allows = found[0].max_age if found and isinstance(found[0], Page) else None
        too_old = site_allows is not None and age >= site_allows
        return None if too_old and not (self.records or wanted.continues) else found

    def _ttl(self, request: Request) -> float:
        return math.inf if self.records else request.keys.config.cache_ttl_ms / 1000

    def _entry(self, request: Request, key: str, answer: Answer) -> Entry | None:
        """None for an answer that may be better the next time, such as an empty one."""
        now = self._now()
        expires_at = now + self._ttl(request)
        if request.valid_today_only and not self.records:
            tomorrow = request.today + datetime.timedelta(1)
            expires_at = min(expires_at, time.mktime(tomorrow.timetuple()))
        if isinstance(answer, Page):
            fields = vars(answer)
        elif isinstance(answer, SearchResult) and (answer.sources or self.records):
            sources, messages = [*map(vars, answer.sources)], [*map(to_data, answer.messages)]
            own = {"sources": sources, "messages": messages, "attempts": (), "cost": None}
            fields = vars(answer) | own
        else:
            return None
        try:
            return Entry(key, now, expires_at, to_json(fields))
        except ValueError:  # Half a surrogate pair has no UTF-8.
            return None

    def _get(self, key: str) -> Awaitable[Entry | None]:
        return self._ask(lambda store: store.get(key))

    async def _claim(self, key: str, seen: Entry | None) -> bool:
        if claimed := await self._ask(lambda store: store.claim(key, seen)):
            self._claims.add(key)
            if self._renewer is None or self._renewer.done():
                self._renewer = asyncio.create_task(self._renew_claims())
        return claimed

    async def _release(self, key: str, entry: Entry | None) -> None:
        """End the claim on a key, and store its entry if there is one."""
        self._claims.discard(key)
        try:
            await self._ask(lambda store: store.release(key, entry))
        except RecordingError:
            if entry:
                self._unrecorded.append(entry)
                raise

    async def _renew_claims(self) -> None:
        while True:
            await asyncio.sleep(CLAIM_SECONDS / 3)
            if not self._claims:
                return
            with suppress(RecordingError):  # The requests themselves will meet the fault.
                await self._ask(lambda store: store.renew([*self._claims]))

    async def _ask(self, step: Callable[[CacheStore], Awaitable[T]]) -> T:
        """Run a step on the store, or on the stand-in if the store has just failed."""
        if abs(self._now() - self._failed_at) > _RETRY_SECONDS:
            try:
                return await step(self.store)
            except StoreError as error:
                if self.records:
                    raise RecordingError(f"Results cannot be recorded. {error}") from None
                self._failed_at = self._now()
                self._warn(f"Results are cached in memory only. {error}")
        return await step(self._stand_in)

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("%s", warning)


def _decode(entry: Entry | None, wanted: Wanted, snapshot: Snapshot) -> Found | None:
    """None if the entry is damaged, so that the answer is made again."""
    if entry is None:
        return None
    try:
        fields = from_json(entry.body)
        fields["bills"] = tuple(map(Bill.from_json, fields.get("bills", ())))
        if wanted.model is SearchResult:
            messages = tuple(map(from_data, fields["messages"], fields["notices"]))
            if not snapshot.keyless:  # A key has been added since, as that notice advised.
                messages = tuple(m for m in messages if getattr(m, "code", "") != "keyless")
            fields["notices"] = fields["messages"] = messages
        return wanted.model.model_validate(fields), entry.stored_at
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _marked_as_cached(answer: SearchResult | Page, stored_at: float) -> Answer:
    fetched_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stored_at))
    marks: dict[str, object] = {"cached": True, "fetched_at": fetched_at}
    if isinstance(answer, SearchResult):
        marks |= {"attempts": (), "cost": None}
    return answer.model_copy(update=marks)


def _keys_to_try(request: Request, wanted: Wanted) -> list[str]:
    """The request's key, for which neither the order nor the case of its domains matters.

    Older recordings hashed the domains as written. A hash cannot be migrated, so that key follows.
    """
    rules, written = (request.caller.providers, request.caller.blocked), wanted.fields
    settings = _settings_hash(request.keys.snapshot, wanted.namespace, *rules)
    sorted_domains = written | {
        name: tuple(sorted({domain.lower() for domain in written[name]}))
        for name in ("include_domains", "exclude_domains")
        if name in written
    }
    spellings = [written] if written == sorted_domains else [sorted_domains, written]
    return [_hash(fields) + settings for fields in spellings]


@lru_cache(maxsize=64)
def _settings_hash(
    snapshot: Snapshot, namespace: str, providers: frozenset[str] | None, blocked: frozenset[str]
) -> str:
    """A hash of the settings and client's rules that affect an answer. Keys and rates do not."""
    config, setups = snapshot.config, snapshot.setups
    tables = config.providers | {name: setup.provider.settings for name, setup in setups.items()}
    settings = config.model_dump(mode="json", include=_SETTINGS_IN_KEY, exclude_defaults=True)
    for name, table in tables.items():
        left_out = _PROVIDER_SETTINGS_NOT_IN_KEY
        if own := table.model_dump(mode="json", exclude=left_out, exclude_defaults=True):
            settings[name] = own
    if providers is not None or blocked:
        settings["client rules"] = providers and sorted(providers), sorted(blocked)
    return _hash({namespace: settings})[:_SETTINGS_CHARS]


def _hash(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(_as_json(fields).encode()).hexdigest()[:REQUEST_CHARS]
