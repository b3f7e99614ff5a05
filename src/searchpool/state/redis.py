"""The store that several machines share: Redis or Valkey. Each step is one script."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from searchpool.scheduling.rate import CLOCK_SLACK, Booking, Limit, Pace
from searchpool.state.redis_link import RedisLink
from searchpool.state.store import (
    ATTEMPTS_KEPT,
    LINES_KEPT,
    REFUNDED,
    ROUNDING,
    Cap,
    Changes,
    StoreError,
)

PREFIX = "searchpool:1:"
"""A release that cannot read this layout takes the next number, and leaves these keys alone."""
RECORD_SECONDS = 62 * 86_400
ATTEMPT_SECONDS = 7 * 86_400
RECEIPT_SECONDS = 600

# KEYS are the records, their feed, and the step's own. ARGV starts with the birth and the last
# write of the data as the caller saw them, which tell if the server has lost any since. Writes are
# numbered by their microsecond, so the feed also says which records are old.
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

# `pace.book`, line for line. A property test holds the two equal.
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

# A command whose answer was lost may have run. So each count leaves a receipt, in KEYS[4], which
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
if fits then redis.call('SET', KEYS[4], 'counted', 'EX', {RECEIPT_SECONDS}) end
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
redis.call('SET', KEYS[4], 'undone', 'EX', {RECEIPT_SECONDS})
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

_APPEND = f"""
if not redis.call('SET', KEYS[4], 'counted', 'NX', 'EX', {RECEIPT_SECONDS}) then return end
redis.call('LPUSH', KEYS[3], unpack(ARGV, 5))
redis.call('LTRIM', KEYS[3], 0, ARGV[3] - 1)
redis.call('PEXPIRE', KEYS[3], ARGV[4])
"""

_RECENT = "return redis.call('LRANGE', KEYS[3], 0, -1)"


class RedisStore:
    name = "redis"

    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self._link = RedisLink(url)
        self._clock = clock
        self._clock_offset = 0.0
        self._seen = ("", "0")
        self._in_doubt: dict[tuple[str, str], str] = {}
        """The amounts of each count that got no answer, by its keys."""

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

    async def append(self, lines: Sequence[str]) -> None:
        await self._push("attempts", lines, ATTEMPTS_KEPT, ATTEMPT_SECONDS)

    async def recent(self) -> list[str]:
        return list(await self._run(_RECENT, keys=["attempts"]))

    async def keep(self, log: str, lines: Sequence[str], ttl: float) -> None:
        await self._push(f"log:{log}", lines, LINES_KEPT, ttl)

    async def kept(self, log: str) -> list[str]:
        return list(await self._run(_RECENT, keys=[f"log:{log}"]))

    async def close(self) -> None:
        with suppress(StoreError):
            await self._undo_doubtful_counts()
        await self._link.close()

    async def _push(self, key: str, lines: Sequence[str], most: int, ttl: float) -> None:
        keys = key, _new_receipt()
        await self._run(_APPEND, most, round(ttl * 1000), *lines[-most:], keys=keys)

    def _read_changes(self, answer: Any, asked_at: float, cursor: str | None) -> Changes:
        born, last, micros, records = answer
        self._seen = (born, last)
        # The server read its clock somewhere between the question and the answer. Moving our
        # estimate no further than that proves keeps a slow answer from spoiling it.
        least, most = micros / 1e6 - self._clock(), micros / 1e6 - asked_at
        self._clock_offset = max(least, min(self._clock_offset, most))
        return Changes(dict(records), last, cursor is None, self._clock_offset)

    async def _undo_doubtful_counts(self) -> None:
        for keys, numbers in list(self._in_doubt.items()):
            await self._run(_UNDO_COUNT, numbers, keys=keys)
            self._in_doubt.pop(keys, None)

    async def _run(self, script: str, *arguments: str | float, keys: Sequence[str] = ()) -> Any:
        # The text goes with every call, so a server that forgets its scripts is no special case.
        names = [PREFIX + key for key in ("records", "feed", *keys)]
        command = "EVAL", _PRELUDE + script, len(names), *names, *self._seen, *arguments
        return await self._link.call(*command)


def _new_receipt() -> str:
    return f"receipt:{os.urandom(8).hex()}"


def _terms(limit: Limit, within: float, least_turn: float) -> str:
    return " ".join(map(repr, (*limit, within, least_turn)))


def _read_booking(answer: Any, limit: Limit) -> Booking:
    start_at, stored, micros = answer
    pace = Pace.decode(stored).under(limit, micros / 1e6)
    return Booking(float(start_at) if start_at else None, pace)
