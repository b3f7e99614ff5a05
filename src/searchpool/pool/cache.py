"""The cache as the engine uses it: what is still fresh, who makes what is missing, and failures.

While its store fails, a cache keeps results in memory. That is an error only for a recording
or a replay.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from searchpool.config.live import LiveConfig
from searchpool.config.schema import MEMORY, Config
from searchpool.errors import ConfigError, RecordingError
from searchpool.pool.single_flight import cancel
from searchpool.state import open_cache
from searchpool.state.cache import (
    CLAIM_SECONDS,
    REQUEST_CHARS,
    CacheStore,
    Entry,
)
from searchpool.state.database import Use
from searchpool.state.store import StoreError
from searchpool.transport import running_clock

T = TypeVar("T")

_STAND_IN_BYTES = 24_000_000
_RETRY_SECONDS = 5.0
_POLL_SECONDS = 0.01, 0.1

log = logging.getLogger(__name__)


class CacheFlags(NamedTuple):
    """`--cache` and `--cache-only`, which outrank the settings."""

    file: Path | None = None
    only: bool = False


class Place(NamedTuple):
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
        """An address may hold a password."""
        return str(self.where) if isinstance(self.where, Path) or self.where == MEMORY else "Redis"

    def open(self, clock: Callable[[], float]) -> CacheStore:
        return open_cache(self.where, self.use, self.most_bytes, clock)


def default_file(live: LiveConfig) -> Path:
    return live.home.state_dir.absolute() / "cache.db"


class Cache:
    def __init__(self, place: Place, clock: Callable[[], float]) -> None:
        self.place = place
        self.records, self.replays = place.use == "record", place.use == "replay"
        self.store = place.open(clock)
        self._clock = clock
        self._stand_in = open_cache(MEMORY, "named", min(place.most_bytes, _STAND_IN_BYTES), clock)
        self._failed_at = -math.inf
        self._warnings: set[str] = set()
        self._claims: set[str] = set()
        self._unrecorded: list[Entry] = []
        self._renewer: asyncio.Task[None] | None = None

    async def replay(self, key: str) -> Entry | None:
        """Whatever its age. Another machine need not have the settings of the recording."""
        entry = await self.manage(lambda store: store.get(key))
        entry = entry or await self.manage(lambda store: store.newest(key[:REQUEST_CHARS]))
        if entry and entry.key != key:
            self._warn(f"{self.place.name} was filled under other settings; its answers are kept.")
        return entry

    async def find(self, key: str, usable: Callable[[Entry], T | None]) -> T | None:
        """What `usable` makes of the key's entry."""
        return await self._use(await self._ask(lambda store: store.get(key)), usable)

    async def find_or_claim(
        self, key: str, usable: Callable[[Entry], T | None], patience: float
    ) -> T | None:
        """The same, for an entry that another process may be making. After None, call `release`."""
        clock = running_clock().time
        (pause, longest), until = _POLL_SECONDS, clock() + patience
        while True:
            entry = await self._ask(lambda store: store.get(key))
            found = await self._use(entry, usable)
            if found or await self._claim(key, entry) or clock() >= until:
                return found
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest)

    async def release(self, key: str, entry: Entry | None) -> None:
        self._claims.discard(key)
        try:
            await self._ask(lambda store: store.release(key, entry))
        except RecordingError:
            if entry:
                self._unrecorded.append(entry)
                raise

    async def catch_up(self) -> None:
        """Raises while a recording cannot take what was paid for, so that no more is bought."""
        while self._unrecorded:
            entry = self._unrecorded.pop()
            await self.release(entry.key, entry)

    async def manage(self, step: Callable[[CacheStore], Awaitable[T]]) -> T:
        """For whatever cannot do without the store."""
        try:
            return await step(self.store)
        except StoreError as error:
            raise ConfigError(f"The cache cannot be used. {error}") from None

    async def close(self) -> None:
        await cancel(filter(None, [self._renewer]))
        try:
            await self.store.close()
        except StoreError as error:
            raise RecordingError(f"The recording is not complete. {error}") from None

    async def _use(self, entry: Entry | None, usable: Callable[[Entry], T | None]) -> T | None:
        found = usable(entry) if entry else None
        if entry and found and self.records and entry.expires_at < math.inf:
            await self.release(entry.key, entry._replace(expires_at=math.inf))
        return found

    async def _claim(self, key: str, seen: Entry | None) -> bool:
        if claimed := await self._ask(lambda store: store.claim(key, seen)):
            self._claims.add(key)
            if self._renewer is None or self._renewer.done():
                self._renewer = asyncio.create_task(self._renew())
        return claimed

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(CLAIM_SECONDS / 3)
            if not self._claims:
                return
            with suppress(RecordingError):  # The requests themselves will meet the fault.
                await self._ask(lambda store: store.renew([*self._claims]))

    async def _ask(self, step: Callable[[CacheStore], Awaitable[T]]) -> T:
        if abs(self._clock() - self._failed_at) > _RETRY_SECONDS:
            try:
                return await step(self.store)
            except StoreError as error:
                if self.records:
                    raise RecordingError(f"Results cannot be recorded. {error}") from None
                self._failed_at = self._clock()
                self._warn(f"Results are cached in memory only. {error}")
        return await step(self._stand_in)

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("%s", warning)
