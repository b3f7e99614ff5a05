"""The store and the cache that several machines share through Redis or Valkey.

Each operation is one Lua script, which makes it atomic.
"""

import json
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from searchpool.scheduling.rate import CLOCK_SLACK, Booking, Limit, Pace
from searchpool.state.redis_link import RedisLink
from searchpool.state.store import (
    CLAIM_SECONDS,
    REFUNDED,
    REQUEST_CHARS,
    ROUNDING,
    Cap,
    Changes,
    Contents,
    Entry,
    StoreError,
)

# A release that changes a layout takes the next number, and leaves the old keys alone.
PREFIX = "searchpool:1:"
_CACHE_PREFIX = "searchpool:cache:1:"

RECORD_SECONDS = 62 * 86_400
_RECEIPT_SECONDS = 600
_BYTES_PER_ENTRY = 500

# The store's scripts. KEYS holds the hash of records, the feed of their changes, and then the
# script's own keys. ARGV starts with the times of the first and the latest write that the caller
# has seen, which reveal whether the server has lost data since. Each write is numbered by its
# microsecond, so the feed also tells which records are old.
_PRELUDE = f"""
local time = redis.call('TIME')
local micros = time[1] * 1e6 + time[2]
local function text(number) return string.format('%.17g', number) end
local born, last = unpack(redis.call('HMGET', KEYS[1], '#born', '#last'))
last = tonumber(last) or 0
if ARGV[1] ~= '' and (ARGV[1] ~= born or last < tonumber(ARGV[2])) then
  return redis.error_reply('ERR its data was lost, and is being put back')
end
local function get(name) return redis.call('HGET', KEYS[1], name) or '' end
local function put(name, value)
  born, last = born or text(micros), math.max(last + 1, micros)
  redis.call('HSET', KEYS[1], name, value, '#born', born, '#last', text(last))
  redis.call('ZADD', KEYS[2], text(last), name)
  redis.call('EXPIRE', KEYS[1], {RECORD_SECONDS})
  redis.call('EXPIRE', KEYS[2], {RECORD_SECONDS})
end
"""

_CHANGES = f"""
if not born then put('writable', '') end
local cursor = ARGV[#ARGV]
if cursor == '0' then
  local old = text(micros - {RECORD_SECONDS}e6)
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], 0, old)) do
    redis.call('HDEL', KEYS[1], name)
    redis.call('ZREM', KEYS[2], name)
  end
end
local records = {{}}
for i, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. cursor, '+inf')) do
  records[i] = {{name, get(name)}}
end
return {{born, text(last), micros, records}}
"""

# This is `scheduling.rate.book`, line for line. A property test keeps the two equal.
_BOOK = f"""
local function numbers(words)
  local list = {{}}
  for word in words:gmatch('%S+') do list[#list + 1] = assert(tonumber(word)) end
  return list
end
local now, stored = micros / 1e6, get(ARGV[3])
local interval, burst, most, window, within, least_turn = unpack(numbers(ARGV[4]))
local pace = numbers(stored == '' and '0 1 0 0 0' or stored)
local written_at, old_interval, full_at, turn, booked = unpack(pace)
local starts = {{unpack(pace, 6)}}
if written_at > now + {CLOCK_SLACK} then
  full_at, booked, starts = 0, 0, {{}}
elseif old_interval ~= interval and written_at ~= 0 then
  full_at = written_at + (full_at - written_at) / old_interval * interval
end
local start_at = math.max(now, full_at - (burst - 1) * interval)
if 0 < most and most <= #starts then
  start_at = math.max(start_at, starts[#starts - most + 1] + window)
end
if start_at - now > within then return {{'', stored, micros}} end
pace = {{
  now, interval, math.max(full_at, start_at) + interval, math.max(turn, least_turn) + interval,
  booked + 1,
}}
if most > 0 then
  for _, start in ipairs(starts) do
    if start + window > now then pace[#pace + 1] = start end
  end
  pace[#pace + 1] = start_at
  while #pace > 5 + most do table.remove(pace, 6) end
end
for i, number in ipairs(pace) do pace[i] = text(number) end
stored = table.concat(pace, ' ')
put(ARGV[3], stored)
return {{text(start_at), stored, micros}}
"""

_BOOK_AND_SYNC = f"return {{(function() {_BOOK} end)(), (function() {_CHANGES} end)()}}"

_SWAP = """
if get(ARGV[3]) ~= ARGV[4] then return {0, get(ARGV[3])} end
put(ARGV[3], ARGV[5])
return {1, ARGV[5]}
"""

# A command whose answer was lost may have run. So each count leaves a receipt in KEYS[4], which
# keeps it from running twice and tells `_UNDO_COUNT` whether there is anything to take back.
_COUNT = f"""
local amounts, receipt, totals = cjson.decode(ARGV[4]), redis.call('GET', KEYS[4]), {{}}
local function total(field)
  totals[field] = redis.call('HGET', KEYS[3], field) or '0'
  return tonumber(totals[field])
end
local fits = not receipt
for _, cap in ipairs(cjson.decode(ARGV[5])) do
  local used = 0
  for _, field in ipairs(cap[1]) do
    used = used + total(field) - total('{REFUNDED}' .. field) + tonumber(amounts[field] or 0)
  end
  fits = fits and used <= cap[2] + {ROUNDING}
end
for field, amount in pairs(amounts) do
  if fits then redis.call('HINCRBYFLOAT', KEYS[3], field, amount) end
  total(field)
end
if fits then redis.call('SET', KEYS[4], 'counted', 'EX', {_RECEIPT_SECONDS}) end
redis.call('PEXPIRE', KEYS[3], ARGV[3])
return {{(fits or receipt == 'counted') and 1 or 0, cjson.encode(totals)}}
"""

_UNDO_COUNT = f"""
if redis.call('GET', KEYS[4]) == 'counted' then
  for field, amount in pairs(cjson.decode(ARGV[3])) do
    local opposite, refunds = field:gsub('^{REFUNDED}', '')
    redis.call('HINCRBYFLOAT', KEYS[3], refunds > 0 and opposite or '{REFUNDED}' .. field, amount)
  end
  if redis.call('TTL', KEYS[3]) < 0 then redis.call('DEL', KEYS[3]) end
end
redis.call('SET', KEYS[4], 'undone', 'EX', {_RECEIPT_SECONDS})
"""

_RESTORE = """
for i = 4, #ARGV, 2 do
  if (tonumber(redis.call('HGET', KEYS[3], ARGV[i])) or 0) < tonumber(ARGV[i + 1]) then
    redis.call('HSET', KEYS[3], ARGV[i], ARGV[i + 1])
  end
end
redis.call('PEXPIRE', KEYS[3], ARGV[3])
"""

_TOTALS = "return redis.call('HGETALL', KEYS[3])"

_KEEP = f"""
if not redis.call('SET', KEYS[4], 'counted', 'NX', 'EX', {_RECEIPT_SECONDS}) then return end
redis.call('LPUSH', KEYS[3], unpack(ARGV, 5))
redis.call('LTRIM', KEYS[3], 0, ARGV[3] - 1)
redis.call('PEXPIRE', KEYS[3], ARGV[4])
"""

_KEPT = "return redis.call('LRANGE', KEYS[3], 0, -1)"

# The cache's scripts. entry:KEY is a hash, and newest:REQUEST holds the key of a request's latest
# entry. The list `order` has each entry's key, time and size, oldest first. `bytes` sums the sizes.
_CACHE_PRELUDE = f"""
local P, CLAIM_MS = '{_CACHE_PREFIX}', {round(CLAIM_SECONDS * 1000)}
local function read(key)
  return {{key, unpack(redis.call('HMGET', P .. 'entry:' .. key, 'at', 'until', 'body'))}}
end
local function drop_oldest(unless_alive)
  local item = redis.call('LINDEX', P .. 'order', 0)
  if not item then return false end
  local key, at, size = string.match(item, '(%S+) (%S+) (%S+)')
  if redis.call('HGET', P .. 'entry:' .. key, 'at') == at then
    if unless_alive then return false end
    redis.call('DEL', P .. 'entry:' .. key, P .. 'newest:' .. key:sub(1, {REQUEST_CHARS}))
  end
  redis.call('LPOP', P .. 'order')
  redis.call('DECRBY', P .. 'bytes', size)
  return true
end
local function bytes() return tonumber(redis.call('GET', P .. 'bytes')) or 0 end
"""
_GET = "return read(ARGV[1])"
_NEWEST = "return read(redis.call('GET', P .. 'newest:' .. ARGV[1]) or '')"
_CLAIM = """
if (redis.call('HGET', P .. 'entry:' .. ARGV[1], 'at') or '') ~= ARGV[2] then return false end
return redis.call('SET', P .. 'claim:' .. ARGV[1], '', 'NX', 'PX', CLAIM_MS)
"""
_RENEW = "for _, key in ipairs(ARGV) do redis.call('PEXPIRE', P .. 'claim:' .. key, CLAIM_MS) end"
_RELEASE = f"""
local key, at, till, body, ms, size, most = unpack(ARGV)
redis.call('DEL', P .. 'claim:' .. key)
if not at then return end
local old = redis.call('HMGET', P .. 'entry:' .. key, 'at', 'size')
if old[1] and redis.call('LREM', P .. 'order', -1, table.concat({{key, unpack(old)}}, ' ')) > 0 then
  redis.call('DECRBY', P .. 'bytes', old[2])
end
for _ = 1, 1000 do
  if not drop_oldest(bytes() + size <= tonumber(most)) then break end
end
redis.call('HSET', P .. 'entry:' .. key, 'at', at, 'until', till, 'body', body, 'size', size)
redis.call('SET', P .. 'newest:' .. key:sub(1, {REQUEST_CHARS}), key, 'PX', ms)
redis.call('PEXPIRE', P .. 'entry:' .. key, ms)
redis.call('RPUSH', P .. 'order', key .. ' ' .. at .. ' ' .. size)
redis.call('INCRBY', P .. 'bytes', size)
local longest = math.max(tonumber(ms), redis.call('PTTL', P .. 'order'))
for _, name in ipairs({{'order', 'bytes'}}) do redis.call('PEXPIRE', P .. name, longest) end
"""
_DROP_SOME = """
for _ = 1, 1000 do
  if not drop_oldest(ARGV[1] == 'expired') then
    return {redis.call('LLEN', P .. 'order'), bytes()}
  end
end
"""


class RedisStore:
    """A `Store` whose times are all on the server's clock."""

    name = "redis"

    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self._link = RedisLink(url, "state_url")
        self._clock = clock
        self._clock_offset = 0.0
        self._seen = ("", "0")
        """The times of the server's first and latest write, as of our last read of the feed."""
        self._in_doubt: dict[tuple[str, str], str] = {}
        """The amounts of each count that got no answer, by its counters' and its receipt's keys."""

    async def changes(self, cursor: str | None) -> Changes:
        if cursor is None:
            self._seen = ("", "0")
            await self._undo_doubtful_counts()
        asked_at = self._clock()
        return self._read_changes(await self._run(_CHANGES, cursor or "0"), asked_at, cursor)

    async def book(self, name: str, limit: Limit, within: float, least_turn: float) -> Booking:
        return _read_booking(await self._run(_BOOK, name, _terms(limit, within, least_turn)), limit)

    async def book_and_sync(
        self, name: str, limit: Limit, within: float, least_turn: float, cursor: str
    ) -> tuple[Booking, Changes]:
        asked_at, terms = self._clock(), _terms(limit, within, least_turn)
        booking, changes = await self._run(_BOOK_AND_SYNC, name, terms, cursor)
        return _read_booking(booking, limit), self._read_changes(changes, asked_at, cursor)

    async def swap(self, name: str, old: str, new: str) -> tuple[bool, str]:
        swapped, current = await self._run(_SWAP, name, old, new)
        return bool(swapped), current

    async def count(
        self, group: str, amounts: Mapping[str, float], ttl: float, caps: Sequence[Cap] = ()
    ) -> tuple[bool, dict[str, float]]:
        await self._undo_doubtful_counts()
        keys = f"counters:{group}", _new_receipt()
        numbers = json.dumps({field: repr(float(amount)) for field, amount in amounts.items()})
        try:
            added, totals = await self._run(
                _COUNT, round(ttl * 1000), numbers, json.dumps(caps), keys=keys
            )
        except BaseException:
            self._in_doubt[keys] = numbers
            raise
        return bool(added), {field: float(total) for field, total in json.loads(totals).items()}

    async def restore(self, group: str, totals: Mapping[str, float], ttl: float) -> None:
        pairs = chain.from_iterable((field, repr(float(n))) for field, n in totals.items())
        await self._run(_RESTORE, round(ttl * 1000), *pairs, keys=[f"counters:{group}"])

    async def totals(self, group: str) -> dict[str, float]:
        flat = await self._run(_TOTALS, keys=[f"counters:{group}"])
        return dict(zip(flat[::2], map(float, flat[1::2]), strict=True))

    async def keep(self, log: str, lines: Sequence[str], ttl: float, most: int) -> None:
        keys = f"log:{log}", _new_receipt()
        await self._run(_KEEP, most, round(ttl * 1000), *lines[-most:], keys=keys)

    async def kept(self, log: str) -> list[str]:
        return list(await self._run(_KEPT, keys=[f"log:{log}"]))

    async def close(self) -> None:
        with suppress(StoreError):
            await self._undo_doubtful_counts()
        await self._link.close()

    def _read_changes(self, answer: Any, asked_at: float, cursor: str | None) -> Changes:
        born, last, micros, records = answer
        self._seen = (born, last)
        # The server read its clock between our request and its reply, which bounds the offset.
        # Move the estimate only as far as those bounds demand, so a slow reply cannot skew it.
        least, most = micros / 1e6 - self._clock(), micros / 1e6 - asked_at
        self._clock_offset = max(least, min(self._clock_offset, most))
        return Changes(dict(records), last, cursor is None, self._clock_offset)

    async def _undo_doubtful_counts(self) -> None:
        for keys, numbers in list(self._in_doubt.items()):
            await self._run(_UNDO_COUNT, numbers, keys=keys)
            self._in_doubt.pop(keys, None)

    async def _run(self, script: str, *arguments: str | float, keys: Sequence[str] = ()) -> Any:
        # EVAL and not EVALSHA, so that a server that has lost its scripts needs no special case.
        names = [PREFIX + key for key in ("records", "feed", *keys)]
        command = "EVAL", _PRELUDE + script, len(names), *names, *self._seen, *arguments
        return await self._link.call(*command)


class RedisCache:
    """A `CacheStore`. Redis itself deletes the entries that expire."""

    def __init__(self, url: str, most_bytes: int) -> None:
        self._link = RedisLink(url, "cache_store")
        self._most_bytes = most_bytes

    async def get(self, key: str) -> Entry | None:
        return _read_entry(await self._run(_GET, key))

    async def newest(self, request: str) -> Entry | None:
        return _read_entry(await self._run(_NEWEST, request))

    async def claim(self, key: str, seen: Entry | None) -> bool:
        return bool(await self._run(_CLAIM, key, repr(float(seen.stored_at)) if seen else ""))

    async def renew(self, keys: Collection[str]) -> None:
        await self._run(_RENEW, *keys)

    async def release(self, key: str, entry: Entry | None) -> None:
        values: tuple[str | int, ...] = ()
        if entry and (size := len(entry.body) + _BYTES_PER_ENTRY) < self._most_bytes / 2:
            at, until = float(entry.stored_at), float(entry.expires_at)
            ms = max(1, math.ceil((until - at) * 1000))
            values = repr(at), repr(until), entry.body.decode(), ms, size, self._most_bytes
        await self._run(_RELEASE, key, *values)

    async def contents(self) -> Contents:
        return await self._drop("expired")

    async def clear(self) -> None:
        await self._drop("all")

    async def close(self) -> None:
        await self._link.close()

    async def _drop(self, which: str) -> Contents:
        """Delete in several scripts, so that Redis can serve other clients in between."""
        while not (left := await self._run(_DROP_SOME, which)):
            pass
        return Contents(*left)

    async def _run(self, script: str, *arguments: str | int) -> Any:
        return await self._link.call("EVAL", _CACHE_PRELUDE + script, 0, *arguments)


def _new_receipt() -> str:
    return f"receipt:{os.urandom(8).hex()}"


def _terms(limit: Limit, within: float, least_turn: float) -> str:
    return " ".join(map(repr, (*limit, within, least_turn)))


def _read_booking(answer: Any, limit: Limit) -> Booking:
    start_at, stored, micros = answer
    pace = Pace.decode(stored).under(limit, micros / 1e6)
    return Booking(float(start_at) if start_at else None, pace)


def _read_entry(fields: list[Any]) -> Entry | None:
    key, at, until, body = fields
    try:
        return Entry(key, float(at), float(until), body.encode()) if body else None
    except (TypeError, ValueError):
        raise StoreError("An entry in Redis is damaged. Run `searchpool cache clear`.") from None
